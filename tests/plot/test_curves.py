import numpy as np
import polars as pl
import pytest
from plot.drawing import JOINT, NUMBERS, VAGUE, assert_density, svg, words
from plot.drawing import tidy as tidy

import suffstat as ss


@pytest.mark.parametrize(
    "d",
    [
        ss.Normal(mean=1e9, sd=1e-3),
        ss.StudentT(loc=0, scale=1, dof=3),
        ss.Gamma(shape=0.5, rate=1e-6),
        ss.Beta(alpha=0.5, beta=0.5),
        ss.Beta(alpha=3e8, beta=7e8),
        ss.RootInverseGamma(shape=3, rate=1e-20),
        ss.NegativeBinomial(shape=1e9, mean=1e9),
    ],
    ids=repr,
)
def test_a_curve_is_the_density_and_its_interval_is_shaded(d):
    (axes,) = ss.plot.distribution(d, 0.8).axes
    assert_density(axes.lines[0], d)
    x = axes.collections[0].get_paths()[0].vertices[:, 0]
    assert d.cdf(x.max()) - d.cdf(x.min()) == pytest.approx(0.8, abs=1e-3)


def test_masses_stand_on_whole_numbers():
    d = ss.NegativeBinomial(shape=5, mean=4)
    x, y = ss.plot.distribution(d).axes[0].lines[0].get_data()
    np.testing.assert_array_equal(x, np.arange(len(x)))
    assert y.sum() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    "d",
    [
        ss.StudentT(loc=0, scale=1, dof=1),
        VAGUE,
        VAGUE.predictive(mean=5),
        VAGUE.predictive_count(),
        VAGUE.marginal("sd"),
        ss.Gamma(shape=1e-9, rate=1),
        ss.Beta(alpha=1, beta=1e-5),
    ],
    ids=repr,
)
def test_awkward_shapes_stay_in_sight(d):
    (axes,) = ss.plot.distribution(d).axes
    (left, right), (_, top), (x, y) = axes.get_xlim(), axes.get_ylim(), axes.lines[0].get_data()
    assert 1e-6 < right - left < 1e4
    assert ((y > top / 100) & (y < top) & (x >= left) & (x <= right)).any()


def test_an_offset_keeps_its_digits():
    assert "1000000003.3" in svg(ss.plot.distribution(ss.Normal(mean=1e9 + 3.3, sd=1e-3)))


def test_a_sharp_posterior_fills_its_panel():
    model = ss.BayesNormal(JOINT).fit(NUMBERS)
    (axes,) = ss.plot.posterior(model, parameter="sd").axes
    belief = model.posterior.marginal("sd")
    assert_density(axes.lines[0], belief)
    assert np.ptp(axes.get_xlim()) < 10 * belief.sd
    assert "of the prior is off the axis" in words(axes)


def test_a_histogram_is_a_density_of_the_named_and_weighted_column(tmp_path):
    frame = pl.DataFrame({"other": [0, 0, 0], "x": [1.0, 2.0, 9.0], "w": [1, 1, 8]})
    frame.write_csv(path := tmp_path / "rows.csv")
    model = ss.BayesNormal().fit(frame, columns="x", weights="w")
    for data, share in ((path, 0.8), (frame.drop("w"), 1 / 3)):
        (axes,) = ss.plot.predictive(model, data).axes
        assert_density(axes.lines[0], model.predictive)
        heights, edges, _ = axes.patches[0].get_data()
        assert (heights * np.diff(edges))[edges[1:] > 9].sum() == pytest.approx(share)
        assert axes.get_xlabel() == "x"


def test_counts_are_predicted_for_their_own_trials():
    frame = pl.DataFrame({"hits": [2, 30], "tries": [10, 50]})
    model = ss.BayesBernoulli().fit(frame, columns="hits", trials="tries")
    x, y = ss.plot.predictive(model, frame).axes[0].lines[0].get_data()
    assert x @ y == pytest.approx(30 * model.posterior.mean, rel=1e-2)


@pytest.mark.parametrize("show", ["posterior", "predictive"])
def test_each_panel_is_a_fit_on_the_first_rows(show):
    models = [
        ss.BayesNormal(ss.Normal(mean=-5, sd=1), precision=0.25).fit([100.0]),
        ss.BayesNormal(ss.Gamma(shape=3, rate=1), mean=3),
    ]
    before = [(repr(model), model.posterior) for model in models]
    grid = np.reshape(ss.plot.learning(models, NUMBERS, (3, 50_000), show).axes, (3, 2))
    assert [(repr(model), model.posterior) for model in models] == before
    for (row, column), axes in np.ndenumerate(grid):
        model = ss.BayesNormal(**models[column].settings)
        model.partial_fit(NUMBERS[: (0, 3, 50_000)[row]])
        assert_density(axes.lines[0], getattr(model, show))


def test_counts():
    rng = np.random.default_rng(1)
    for model in (ss.BayesBernoulli(), ss.BayesPoisson(VAGUE)):
        data = rng.integers(0, 2, 50)
        last = ss.plot.learning([model], data).axes[-1]
        assert_density(last.lines[0], model.fit(data).posterior)


def test_contours_follow_the_joint_density():
    axes = ss.plot.learning([ss.BayesNormal(JOINT)], NUMBERS, [10]).axes[1]
    belief, contours = ss.BayesNormal(JOINT).fit(NUMBERS[:10]).posterior, axes.collections[1]
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        np.testing.assert_allclose(belief.pdf(*path.vertices.T), level, rtol=0.03)


def test_panels_with_no_density_say_so():
    first, second, third = ss.plot.learning([ss.BayesNormal()], NUMBERS, (1, 5)).axes
    assert "improper" in words(first)
    assert "undefined" in words(second)
    assert third.has_data()
