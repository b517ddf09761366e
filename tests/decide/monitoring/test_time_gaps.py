"""Mistyped times, outages and silences."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import suffstat as ss

HOUR, DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
PAST = np.datetime64("2020-01-01", "us") + np.arange(300) * HOUR
LIVE = np.datetime64("now", "us") - np.arange(300, 0, -1) * HOUR
VALUES = np.random.default_rng(0).normal(size=300)


def unix(times):
    return times.astype("M8[s]").astype(np.int64)


@pytest.mark.parametrize(
    ("times", "row", "wrong"),
    [
        (PAST, 100, PAST[100:101] + 366 * DAY),
        (PAST, 100, PAST[100:102] + np.array([366, 1200]) * DAY),
        (PAST, 0, PAST[:1] + 70_000 * DAY),
        (LIVE, 1, LIVE[1:2] + 30 * DAY),
        (LIVE, 100, LIVE[100:130] + 30 * DAY),
        (unix(LIVE), 100, 1000 * unix(LIVE[100:103])),
        (unix(LIVE), 290, unix(LIVE[290:291] + 20 * HOUR)),
        (np.arange(300), 100, [1000]),
    ],
)
def test_a_mistyped_time_changes_no_other_row_however_they_are_cut(times, row, wrong, tmp_path):
    data = pl.DataFrame({"t": times.copy(), "x": VALUES})
    data = data.with_columns(data["t"].scatter(row + np.arange(len(wrong)), pl.Series(wrong)))
    is_right = data["t"] == pl.Series(times)
    whole, cut, growing = ss.Monitor(), ss.Monitor(), ss.Monitor()
    rows = whole.watch(data, time="t")
    assert_frame_equal(rows.filter(is_right), ss.Monitor().watch(data.filter(is_right), time="t"))
    assert rows.remove(is_right)["note"].str.starts_with("set aside").all()
    assert (whole.n, whole.n_missing) == (300 - len(wrong), len(wrong))
    for start in range(0, 300, 60):
        cut.partial_fit(data[start : start + 60], time="t")
        for _ in range(2):
            growing.partial_fit(data[: start + 60], time="t")
    whole.save(tmp_path / "whole"), cut.save(tmp_path / "cut")
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "cut").read_bytes()
    assert_frame_equal(*(x.table().drop("n_missing", "n_skipped") for x in (whole, growing)))


def test_a_mistyped_time_neither_silences_nor_forgets_the_other_series():
    monitor = ss.Monitor().fit(VALUES, time=PAST, by=np.arange(300) % 2)
    monitor.partial_fit([0.0, 0.0], time=PAST[:2] + 70_000 * DAY, by=[1, 2])
    assert monitor.silent().is_empty()
    assert list(monitor.forget("1d").n) == [150, 150]


@pytest.mark.parametrize(("days", "lost"), [(170, 0), (400, 1)])
def test_a_series_comes_back_from_an_outage(days, lost):
    times, monitor = PAST + days * DAY * (np.arange(300) >= 280), ss.Monitor()
    monitor.fit(VALUES[:280], time=times[:280])
    for row in np.repeat(np.arange(280, 300), 2):  # A row a job, each of them retried.
        monitor.partial_fit(VALUES[[row]], time=times[[row]])
    assert monitor.n == ss.Monitor().fit(VALUES, time=times).n == 300 - lost


@pytest.mark.parametrize("days", [5, 9000])
def test_a_simulation_may_run_into_the_future(days):
    assert ss.Monitor().fit(VALUES, time=LIVE + days * DAY).n == 300


def test_one_outage_does_not_excuse_the_next():
    times = PAST + 30 * DAY * (np.arange(300) >= 100)
    assert len(ss.Monitor().fit(VALUES, time=times).silent(now=times[-1] + 6 * HOUR)) == 1


def test_a_shop_with_a_row_a_minute_may_close_every_weekend():
    times = np.arange("2024-01-01", "2024-01-27", dtype="M8[m]")
    times = times[np.is_busday(times.astype("M8[D]"))]
    monitor = ss.Monitor().fit(np.zeros(len(times)), time=times)
    assert [len(monitor.silent(now=x)) for x in ("2024-01-29", "2024-02-01")] == [0, 1]


def test_a_clock_that_was_not_yet_set_does_not_hide_unix_times():
    times = unix(PAST) * (np.arange(300) > 0)
    assert ss.Monitor(half_life="1d").fit(VALUES, time=times).table()["half_life"][0] == "1d"


def test_silence_by_the_computers_clock():
    ago = [dt.datetime.now(dt.UTC) - dt.timedelta(hours=hours) for hours in (2, 1)]
    local = [x.astimezone().replace(tzinfo=None) for x in ago]
    for times in (ago, local, [x.timestamp() for x in ago]):
        monitor = ss.Monitor().fit([1.0, 2.0], time=pl.Series(times))
        assert [len(monitor.silent("system", after)) for after in ("50m", "70m")] == [1, 0]
    with pytest.raises(ss.InputError, match="'system' is the present"):
        monitor.silent("2024-01-01")
    with pytest.raises(ss.InputError, match="not those of a calendar"):
        ss.Monitor().fit([1.0], time=[1]).silent("system")
