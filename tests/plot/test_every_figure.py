import numpy as np
import polars as pl
import pytest
from catalogue import ALL, GROUPED, each
from matplotlib import pyplot
from plot.drawing import JOINT, NUMBERS, VAGUE, assert_density, svg, words
from plot.drawing import tidy as tidy

import suffstat as ss


@each(ALL)
def test_draws_with_and_without_data_and_is_unchanged(kind):
    rng = np.random.default_rng(1)
    data = kind.draw(rng, 60)
    model = kind.make().fit(data)
    before = model.table()
    for figure in (model.plot(), model.plot(data=data, level=0.8)):
        assert figure.axes[0].has_data()
        assert pyplot.fignum_exists(figure.number)
    assert model.table().equals(before)


@each(GROUPED)
def test_draws_groups(kind):
    rng = np.random.default_rng(1)
    keys = np.repeat(["north", "south", "void"], 20)
    model = kind.make().fit(kind.draw(rng, 60), by=keys, weights=1.0 * (keys != "void"))
    text = words(model.plot())
    assert "north" in text
    assert "south" in text


def test_an_unfitted_model_shows_what_it_starts_as():
    for model in (ss.Gaussian(2), ss.Dice(6), ss.BayesCategorical(categories=["a", "b"])):
        assert model.plot().axes[0].has_data()
    assert_density(ss.BayesNormal(JOINT).plot().axes[0].lines[0], JOINT.marginal("mean"))


def test_components_set_by_hand_are_drawn_as_loadings():
    (axes,) = ss.PCA().set_components([[0.6, -0.8]]).plot().axes
    assert [bar.get_width() for bar in axes.patches] == [0.6, -0.8]


def test_names_stay_text():
    name, key = r"_cost $\oops$", r"_$a^$"
    frame = pl.DataFrame({name: NUMBERS[:20], "y": NUMBERS[20:40], "$k$": [key, "b"] * 10})
    grouped, pca = ss.BayesNormal().fit(frame, columns=name, by="$k$"), ss.PCA().fit(frame[:, :2])
    for figure, texts in [
        (ss.plot.intervals(grouped), [name, key, "$k$"]),
        (ss.plot.comparison(grouped, key), [name, key, "$k$"]),
        (ss.Gaussian().fit(frame, by="$k$").plot(), [name, key]),
        (ss.Dice().fit(frame["$k$"]).plot(), [key]),
        (ss.plot.scores(pca, frame), [name]),
    ]:
        drawn = [part.split("</text>")[0] for part in svg(figure).split("<text")[1:]]
        assert all(any(text in part for part in drawn) for text in texts)


def test_given_axes_are_used():
    figure = pyplot.figure()
    left, right = figure.subfigures(1, 2)
    model = ss.BayesNormal(JOINT)
    assert model.plot(ax=left.subplots()) is figure
    assert ss.plot.learning(model, NUMBERS, [5], ax=right.subplots(2)) is figure
    assert len(pyplot.get_fignums()) == 1
    assert all(axes.has_data() for axes in figure.axes)
    with pytest.raises(ss.InputError, match=r"shape \(4, 1\)"):
        ss.plot.learning(model, NUMBERS, ax=figure.axes)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: ss.plot.model("model"), "not a str"),
        (lambda: ss.plot.distribution(JOINT), "marginal"),
        (lambda: ss.plot.distribution(ss.Normal(mean=[[0, 1]], sd=1)), "batch"),
        (lambda: ss.plot.distribution(VAGUE, 95), "level"),
        (lambda: ss.plot.distribution(VAGUE, ax="left"), "one Axes"),
        (lambda: ss.plot.learning([ss.BayesNormal()], [1.0, 2.0]), "2 usable rows"),
        (lambda: ss.plot.learning([ss.BayesNormal()], NUMBERS, show="prior"), "show"),
        (lambda: ss.plot.learning([ss.Dice()], NUMBERS), "not a Dice"),
        (lambda: ss.plot.predictive(ss.BayesNormal(JOINT), [1, np.inf]), "row 1"),
        (lambda: ss.plot.predictive(ss.BayesNormal(JOINT), [np.nan]), "nothing to draw"),
        (lambda: ss.plot.predictive(ss.BayesBernoulli(), [0, 2]), "row 1"),
        (lambda: ss.plot.intervals(ss.BayesBernoulli()), "by="),
        (lambda: ss.plot.posterior(ss.BayesBernoulli().fit([1], by=[7])), r"model\[key\]"),
        (lambda: ss.plot.comparison(ss.BayesBernoulli().fit([1], by=[7]), 8), "no group 8"),
        (lambda: ss.plot.ellipses(ss.Gaussian(2), np.ones((4, 3))), "2 columns"),
        (lambda: ss.plot.components(ss.PCA().fit(np.eye(4)), (3, 3)), "9 pixels"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(draw, message):
    with pytest.raises(ss.InputError, match=message):
        draw()
    assert not pyplot.get_fignums()
