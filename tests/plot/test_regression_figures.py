import numpy as np
import polars as pl
import pytest
from helpers import close
from matplotlib import pyplot
from plot.drawing import JOINT, NUMBERS, assert_density, svg, ticks, words
from plot.drawing import tidy as tidy
from shops import COLUMNS, shops

import suffstat as ss

FRAME = shops()


def fit(prior=None, **roles):
    return ss.BayesRegression(prior).fit(FRAME, "y", **{"columns": COLUMNS} | roles)


def test_coefficients_are_those_of_the_table():
    model = fit()
    (axes,), table = model.plot(level=0.8).axes, model.table(0.8)[1:]
    assert ticks(axes) == table["term"].to_list()
    close(axes.lines[0].get_xdata(), table["mean"])
    close(np.array(axes.collections[0].get_segments())[..., 0], table["lower", "upper"].to_numpy())
    assert ticks(ss.plot.coefficients(model, most=2).axes[0]) == ["x", "z"]


def test_groups_have_a_panel_for_each_term():
    model = fit("empirical", columns="x", by="town")
    intercepts, slopes = model.plot().axes
    order = [model.position(name) for name in ticks(intercepts)]
    close(slopes.lines[0].get_xdata(), model.coef_[order, 0])
    close(slopes.lines[1].get_xdata(), model.prior.mean[1])
    axes = model.plot(data=FRAME).axes[0]
    x, y = axes.lines[1].get_data()
    close(y, model["t0"].predict({"x": x}))


def test_the_line_and_its_bands_are_the_predictions():
    model = fit(columns="x")
    axes = model.plot(data=FRAME, level=0.9).axes[0]
    close(axes.lines[0].get_xydata(), FRAME["x", "y"].to_numpy(), 1e-9)
    x, y = axes.lines[1].get_data()
    close(y, model.predict({"x": x}))
    for band, noise in zip(axes.collections, (False, True), strict=True):
        heights = np.unique(band.get_paths()[0].vertices[:, 1])
        close(heights, np.unique(model.predictive({"x": x}, noise=noise).interval(0.9)), 1e-9)


@pytest.mark.parametrize("roles", [{}, {"absorb": "shop"}])
def test_other_terms_are_taken_out_of_the_points(roles):
    model = fit(**roles)
    axes = ss.plot.line(model, FRAME, "z").axes[0]
    close(np.polyfit(*axes.lines[0].get_data(), 1), np.polyfit(*axes.lines[1].get_data(), 1), 1e-9)
    close(np.polyfit(*axes.lines[1].get_data(), 1)[0], model.coef_[1], 1e-9)
    assert "adjusted" in axes.get_ylabel()


def test_residuals_mark_the_rows_outside_their_intervals():
    model = fit()
    axes = model.plot(data=FRAME, level=0.9).axes[0]
    odd = model.score_table(FRAME).filter(pl.col("tail_probability") < 0.1)
    close(axes.lines[1].get_xydata(), odd["prediction", "residual"].to_numpy())
    assert f"{len(odd)} of 240 rows" in words(axes)


def test_names_stay_text():
    name = r"_cost $\oops$"
    frame = FRAME.rename({"x": name, "y": "$a^$"})
    model = ss.BayesRegression().fit(frame, "$a^$", columns=name)
    assert all(name in svg(figure) for figure in (model.plot(), model.plot(data=frame)))


def test_learning_a_line():
    models = [ss.BayesRegression(JOINT), ss.BayesRegression()]
    figure = ss.plot.learning(models, FRAME, (1, 20), columns="x", y="y", truth=(-8, 2))
    grid = np.reshape(figure.axes, (3, 2))
    assert "improper" in words(grid[0, 1])
    assert "undefined" in words(grid[1, 1])
    assert len({(axes.get_xlim(), axes.get_ylim()) for axes in grid[:, 0]}) == 1
    for model, axes in zip(models, grid[2], strict=True):
        x, y = axes.lines[0].get_data()
        close(y, model.fit(FRAME[:20], "y", columns="x").predict({"x": x}))
        close(axes.lines[-2].get_ydata(), 2 * x - 8)
        drawn = np.array([line.get_ydata()[0] for line in axes.lines[1:21]])
        assert 0.5 < drawn.std() / model.predictive({"x": x[:1]}, noise=False).sd[0] < 1.5


def test_posteriors_share_one_scale_and_a_narrow_one_is_enlarged():
    model = ss.BayesNormal(ss.Normal(mean=0, sd=500), precision=0.25)
    prior, *later = ss.plot.learning(model, NUMBERS, (3, 50, 50_000), truth=3).axes
    assert len({axes.get_xlim() for axes in later}) == 1
    assert "prior" in words(prior)
    assert "a scale of its own" in words(prior)
    assert [len(axes.child_axes) for axes in later] == [0, 0, 1]
    assert_density(later[-1].child_axes[0].lines[0], model.fit(NUMBERS).posterior)
    assert all(axes.lines[-1].get_xdata()[0] == 3 for axes in later)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: ss.plot.coefficients(ss.Gaussian()), "draws a BayesRegression"),
        (lambda: ss.plot.line(fit(), FRAME, "colour"), "no column 'colour'"),
        (lambda: ss.plot.line(fit(columns="colour"), FRAME), "needs a column of numbers"),
        (lambda: ss.plot.residuals(fit(), FRAME.drop("y")), "needs the target"),
        (lambda: ss.plot.residuals(fit(), FRAME[:0]), "nothing to draw"),
        (lambda: ss.plot.learning(fit(), FRAME), "against one number"),
        (lambda: ss.plot.learning(fit(columns="x"), FRAME, truth=1), "intercept"),
        (lambda: ss.plot.learning(ss.BayesPoisson(), [1] * 50, truth=(1, 2)), "each axis"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(draw, message):
    with pytest.raises(ss.InputError, match=message):
        draw()
    assert not pyplot.get_fignums()
