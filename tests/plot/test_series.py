import numpy as np
import pytest
from plot.drawing import svg, words
from plot.drawing import tidy as tidy

import suffstat as ss


def test_a_long_series_loses_no_extreme_and_no_alarm():
    values = np.random.default_rng(0).normal(size=50_000)
    values[[20_001, 30_003]] = 40, -30
    monitor = ss.Monitor()
    rows = monitor.watch(values, time=np.arange(50_000))
    (axes,) = monitor.plot(rows.reverse(), below=1e-6).axes
    line, dots = axes.lines
    assert (line.get_ydata().min(), line.get_ydata().max()) == (-30, 40)
    assert len(line.get_ydata()) <= 4000
    assert dots.get_xydata().tolist() == [[20_001, 40], [30_003, -30]]
    band = np.concatenate([path.vertices for path in axes.collections[0].get_paths()])
    assert band[:, 1].max() == rows["upper"].max()


def test_of_many_series_those_with_most_alarms_are_drawn():
    keys, values = np.tile([f"$k_{j}^$" for j in range(9)], 100), np.zeros(900)
    values[-1] = 1
    monitor = ss.Monitor()
    rows = monitor.watch(values, time=(np.arange(900) // 9).astype("M8[D]"), by=keys)
    figure = monitor.plot(rows)
    assert len(figure.axes) == 6
    assert figure.axes[0].get_title("left").endswith("$k_8^$: 1 alarm")
    assert "the 6 of 9 series" in words(figure)
    assert "$k_8^$" in svg(figure)
    with pytest.raises(ss.InputError, match="nothing to draw"):
        ss.plot.alarms(rows[:0], by="group")


def test_a_row_that_was_set_aside_does_not_stretch_the_axis():
    monitor = ss.Monitor()
    rows = monitor.watch(np.sin(np.arange(101.0)), time=[*range(100), 10**6])
    assert monitor.plot(rows).axes[0].get_xlim()[1] < 110
