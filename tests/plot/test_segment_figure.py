import numpy as np
import polars as pl
from helpers import close
from matplotlib import dates
from plot.drawing import svg, words
from plot.drawing import tidy as tidy

import suffstat as ss

X = np.repeat([0.0, 5.0], 50) + np.random.default_rng(0).normal(size=100)


def test_the_means_and_the_change_are_where_the_table_has_them():
    days = np.datetime64("2024-01-01") + np.arange(100)
    (axes,) = ss.plot.segments(pl.DataFrame({"day": days, "x": X}), time="day").axes
    close(axes.lines[0].get_xydata(), np.column_stack([dates.date2num(days), X]))
    means, _, change, _ = axes.collections
    ends = np.array(means.get_segments())
    close(ends[..., 0].ravel(), dates.date2num(days[[0, 49, 50, 99]]))
    close(ends[..., 1], np.repeat(X.reshape(2, 50).mean(axis=1), 2).reshape(2, 2))
    close(change.get_segments()[0][0, 0], dates.date2num(days[50]))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("day", "x")


def test_a_trend_of_rates_is_their_least_squares_line():
    rng, t = np.random.default_rng(1), np.arange(200)
    exposure = rng.uniform(50, 500, 200)
    counts = rng.poisson((1 + t / 50) * exposure)
    (axes,) = ss.plot.segments(counts, ss.BayesPoisson(), exposure=exposure).axes
    line = np.polyfit(t, counts / exposure, 1, w=exposure**0.5)
    close(axes.collections[0].get_segments()[0][:, 1], np.polyval(line, [0, 199]), atol=0.005)
    assert "no change" in axes.get_title("left")


def test_a_long_series_is_thinned_but_keeps_its_outlier():
    x = np.random.default_rng(2).normal(size=50_001)
    x[12_345] = 40
    drawn = ss.plot.segments(x).axes[0].lines[0].get_xydata()
    assert len(drawn) < 4000
    assert [12_345, 40] in drawn.tolist()


def test_of_many_groups_those_that_changed_are_shown_and_names_stay_text():
    keys = np.repeat([*"abcdefg", "void", r"z$\oops$"], 100)
    values = np.concatenate([np.tile(X[:50], 14), np.full(100, np.nan), X])
    figure = ss.plot.segments(values, by=keys)
    assert len(figure.axes) == 6
    assert "the 6 of 8 series with most changes" in words(figure)
    assert r"z$\oops$: 1 change" in svg(figure)
