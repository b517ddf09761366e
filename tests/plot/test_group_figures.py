import numpy as np
from plot.drawing import assert_density, ticks, words
from plot.drawing import tidy as tidy

import suffstat as ss


def test_intervals_show_the_extremes_of_the_table():
    rng = np.random.default_rng(1)
    model = ss.BayesNormal().fit(rng.normal(size=501), by=np.arange(501) // 5)
    (axes,) = ss.plot.intervals(model, 0.9, most=6).axes
    table = model.table(0.9).drop_nulls("mean").sort("mean")[[0, 1, 2, -3, -2, -1]]
    assert ticks(axes) == [str(key) for key in table["group"]]
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, table["lower", "upper"])
    assert "3 highest and 3 lowest of 100 groups" in words(axes)
    assert "1 group with no answer" in words(axes)


def test_pooling():
    model = ss.BayesBernoulli().fit([0, 6], trials=[2, 8], by=["a", "b"])
    points = ss.plot.pooling(model).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(points, [[0, 0.25], [0.75, 0.7]])


def test_comparison_keeps_a_small_control():
    model = ss.BayesPoisson().fit(np.arange(12) + 5, by=np.arange(12), weights=np.arange(1, 13))
    (axes,) = ss.plot.comparison(model, control=0).axes
    assert_density(axes.lines[0], model[0].posterior)
    assert_density(axes.lines[-1], model[11].posterior)
    assert "0 (control)" in words(axes)
    assert "7 largest of 12 groups" in words(axes)
