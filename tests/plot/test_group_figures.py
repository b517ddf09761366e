from datetime import date, time, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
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
    axes, _ = ss.plot.comparison(model, control=0).axes
    assert_density(axes.lines[0], model[0].posterior)
    assert_density(axes.lines[-1], model[11].posterior)
    assert "0 (control)" in words(axes)
    assert "7 largest of 12 groups" in words(axes)


def test_comparison_shows_each_difference_with_its_interval():
    model = ss.BayesBernoulli().fit([30, 45, 20], trials=200, by=["a", "b", "c"])
    _, lower = ss.plot.comparison(model, "b", level=0.8).axes
    table = ss.compare(model, "b", level=0.8).drop_nulls("difference")
    ends = np.array(lower.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, table["difference_lower", "difference_upper"])
    assert ticks(lower) == ["a", "c"]
    assert "difference from b" in words(lower)
    assert len(ss.plot.comparison(model, ax=pyplot.subplots()[1]).axes) == 1


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("k", [date(2024, 1, 1) + timedelta(day) for day in range(12)]),
        ("k", [f"2024-{month:02}" for month in range(1, 13)]),
        ("k", [time(hour) for hour in range(12)]),
        ("k", list(range(8, 20))),
        ("model_year", list(range(1990, 2002))),
    ],
)
def test_intervals_keep_the_order_of_times(name, keys):
    counts = np.random.default_rng(0).permutation(12) + 5
    model = ss.BayesPoisson().fit(pl.DataFrame({name: keys, "x": counts}), by=name)
    (axes,) = ss.plot.intervals(model).axes
    assert ticks(axes) == list(map(str, keys))
    assert axes.yaxis_inverted()
    by_mean = [str(keys[at]) for at in np.argsort(counts)]
    assert ticks(ss.plot.intervals(model, order="mean").axes[0]) == by_mean
    (axes,) = ss.plot.intervals(model, most=4).axes
    assert ticks(axes) == list(map(str, keys[::3]))
    np.testing.assert_allclose(axes.lines[0].get_xdata(), model.table()["mean"])
