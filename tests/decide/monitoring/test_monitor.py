"""What a monitor does with rows: their order, repeats, gaps, sources and faults."""

import copy
import datetime as dt
import itertools
import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import suffstat as ss
from suffstat.io.storage import model_file

SCORES = ["expected", "lower", "upper", "tail_probability"]
NAMES = {"time": "at", "columns": "load", "by": "host"}
START = dt.datetime(2024, 3, 1)


def hosts(hours=400, seed=0, ties=1):
    rng, n = np.random.default_rng(seed), 3 * hours
    hour = np.arange(n) // (3 * ties)
    return pl.DataFrame(
        {
            "at": np.datetime64(START) + hour.astype("m8[h]"),
            "host": np.tile(["c", "a", "b"], hours),
            "load": 10 + 3 * np.sin(hour * np.pi / 12) + rng.normal(size=n),
        }
    )


def watched(data, **options):
    monitor = ss.Monitor(**options)
    return monitor, monitor.watch(data, **NAMES)


def same(first, second):
    assert_frame_equal(first, second, check_exact=True)


def saved(monitor, folder):
    monitor.save(folder / "m")
    return (folder / "m").read_bytes()


def test_a_row_is_scored_by_its_own_past_only():
    data = hosts()
    rows, changed = watched(data)[1], data.with_row_index()
    later_or_other = (pl.col("index") >= 900) | (pl.col("host") != "a")
    changed = changed.with_columns(load=pl.col("load") + 50 * later_or_other).drop("index")
    first, second = (x[:903].filter(host="a") for x in (rows, watched(changed)[1]))
    same(first.select(SCORES[:3]), second.select(SCORES[:3]))
    same(first[:-1], second[:-1])
    assert second["tail_probability"][-1] < 1e-4
    alone = ss.Monitor().watch(data.filter(host="a"), time="at", columns="load")
    same(alone, rows.filter(host="a"))


@pytest.mark.parametrize("ties", [1, 4])
def test_the_state_is_the_same_however_the_rows_are_cut(ties, tmp_path):
    data = hosts(ties=ties)
    whole, rows = watched(data)
    monitor, parts = ss.Monitor(), []
    for start, stop in itertools.pairwise([0, 1, 2, 2, 7, 30, 500, 503, 1001, len(data)]):
        parts.append(monitor.watch(data[start:stop], **NAMES))
        monitor.save(tmp_path / "m")
        monitor = ss.load(tmp_path / "m")
    same(pl.concat(parts), rows)
    assert saved(monitor, tmp_path) == saved(whole, tmp_path)


def test_rows_come_in_any_order_and_keep_it(tmp_path):
    data = hosts()
    whole, rows = watched(data)
    order = np.random.default_rng(0).permutation(len(data))
    same(watched(data[order])[1], rows[order])
    late, early = data[600:], data[:600]
    late.write_parquet(tmp_path / "1.parquet"), early.write_parquet(tmp_path / "2.parquet")
    for source in ([late, early], iter([late, early]), str(tmp_path / "*.parquet")):
        monitor, found = watched(source)
        same(found, pl.concat([rows[600:], rows[:600]]))
        same(monitor.table(), whole.table())
    monitor, _ = watched(data[:300])
    monitor.watch([late, early[300:]])  # The first attempt learns `late`, and must be undone.
    same(monitor.table(), whole.table())


@pytest.mark.parametrize("ties", [1, 4])
@pytest.mark.parametrize("cut", [600, 605, 612])
def test_a_growing_log_and_a_retried_job_count_nothing_twice(ties, cut):
    data = hosts(ties=ties)
    whole, rows = watched(data)
    monitor, _ = watched(data[:cut])
    grown = monitor.watch([data[:603], data[603:]])
    same(grown[cut:], rows[cut:])
    assert grown["note"][:cut].str.contains("already seen").all()
    assert grown["tail_probability"][:cut].null_count() == monitor.n_skipped.sum() == cut
    assert monitor.watch(data[cut:], below=1.0).is_empty()
    same(monitor.table().drop("n_skipped"), whole.table().drop("n_skipped"))


def test_batches_that_all_have_one_time_are_told_from_their_retries():
    monitor, batches = ss.Monitor(), np.random.default_rng(0).normal(size=(3, 5))
    for count, batch in enumerate(batches, 1):
        for values in (batch, batch[::-1]):
            monitor.partial_fit(values, time=np.zeros(5))
        assert monitor.n == monitor.n_skipped == 5 * count
    monitor.partial_fit([*batches.ravel(), 7.0], time=np.zeros(16))
    assert (monitor.n, monitor.n_skipped) == (16, 30)


def test_gaps_are_counted_and_can_be_filled_later():
    monitor = ss.Monitor()
    rows = monitor.watch({"t": [1, None, 2, 3], "x": [1.0, 2.0, 3.0, None]}, time="t")
    assert [note.split()[1] for note in rows["note"]] == ["first", "time", "first", "value"]
    monitor.watch({"t": [3], "x": [4.0]})
    assert (monitor.n, monitor.n_missing, monitor.n_skipped) == (3, 2, 0)
    for data in ({"t": [1, None], "x": [1.0, 2.0]}, {"t": [1, 2], "x": [1.0, None]}):
        with pytest.raises(ss.InputError, match=r"row 1.*missing='error'"):
            ss.Monitor(ss.BayesNormal(missing="error")).watch(data, time="t")


def test_a_first_call_without_any_time_does_not_fix_the_clock():
    monitor = ss.Monitor(half_life="1d")
    monitor.watch(hosts(2).with_columns(at=pl.lit(None, pl.String)), **NAMES)
    assert monitor.table()["last_time"].null_count() == 3
    assert monitor.silent().is_empty()
    same(monitor.watch(hosts()), watched(hosts(), half_life="1d")[1])


def test_every_source_gives_the_same_scores(tmp_path):
    data = hosts(100)
    scores = watched(data)[1].select(SCORES)
    data.write_csv(tmp_path / "a.csv")
    unix = data.with_columns(pl.col("at").dt.epoch("s"))
    sources = [data.to_pandas(), data.to_arrow(), data.lazy(), tmp_path / "a.csv", unix]
    for source in [*sources, dd.from_pandas(data.to_pandas(), npartitions=3)]:
        assert_frame_equal(watched(source)[1].select(SCORES), scores, rel_tol=1e-5)
    monitor, arrays = ss.Monitor(), {name: data[name].to_numpy() for name in data.columns}
    rows = monitor.watch(arrays["load"], time=arrays["at"], by=arrays["host"], backend="pandas")
    assert list(rows.columns[:3]) == ["group", "value", "time"]
    np.testing.assert_array_equal(rows[SCORES], scores)
    assert len(monitor.incidents(rows, below=0.1)) > 0


def test_keys_match_whatever_their_type_and_threads_change_nothing(monkeypatch):
    rng, n = np.random.default_rng(0), 40_000
    data = pl.DataFrame(
        {"at": np.arange(n), "host": 3 * rng.integers(0, 50, n), "load": rng.random(n)}
    )
    monkeypatch.setenv("SUFFSTAT_NUM_THREADS", "1")
    whole, rows = watched(data)
    monkeypatch.setenv("SUFFSTAT_NUM_THREADS", "3")
    monitor, _ = watched(data[:20])
    later = monitor.watch(data[20:].with_columns(pl.col("host").cast(pl.String)))
    same(later.select(SCORES), rows[20:].select(SCORES))
    same(monitor.table(), whole.table())
    assert monitor.group_keys["host"].to_list() == list(range(0, 150, 3))


def test_a_failed_call_a_score_table_and_a_copy_leave_it_as_it_was(tmp_path):
    data = hosts()
    monitor, _ = watched(data[:600])
    before, newcomer = saved(monitor, tmp_path), data[700:703].with_columns(host=pl.lit("z"))
    with pytest.raises(ss.InputError, match="infinit"):
        monitor.watch([data[600:700], newcomer, data[703:].with_columns(load=np.inf)])
    with pytest.raises(ss.InputError, match="backend"):
        monitor.watch(data[600:], backend="excel")
    scored = monitor.score_table(data[600:])
    for twin in (copy.copy(monitor), pickle.loads(pickle.dumps(monitor))):
        same(twin.watch(data[600:]), scored)
    assert saved(monitor, tmp_path) == before


def test_the_table_says_what_the_next_row_will_be_told():
    data = hosts()
    monitor, _ = watched(data[:-3])
    table, rows = monitor.table(0.99), monitor.watch(data[-3:], level=0.99).sort("host")
    same(table.select(SCORES[:3]), rows.select(SCORES[:3]))
    assert table["season"].to_list() == ["1d"] * 3
    assert table["last_time"].to_list() == [data["at"][-4]] * 3
    assert repr(monitor) == "Monitor(model=BayesNormal, groups=3, n=1200)"


def test_monitors_of_different_series_merge():
    data = hosts()
    first, second = watched(data.filter(host="b"))[0], watched(data.remove(host="b"))[0]
    same(first.merge(second).table(), watched(data)[0].table())
    same(ss.Monitor().merge(first).table(), first.table())
    with pytest.raises(ss.InputError, match="share a series"):
        first.merge(first)
    with pytest.raises(ss.InputError, match="differ in season"):
        first.merge(ss.Monitor(season=None))


def test_incidents_are_runs_of_alarms():
    data = hosts().with_columns(expected=pl.lit("a column of the user's"))
    load = data["load"].to_numpy().copy()
    load[[901, 904]], load[1100] = [50, 900], -40
    monitor, rows = watched(data.with_columns(load=load).reverse())
    found = monitor.incidents(rows, 1e-4)
    assert found.select("host", "start", "end", "alarms", "direction", "worst").rows() == [
        ("a", data["at"][901], data["at"][904], 2, "high", 900),
        ("b", data["at"][1100], data["at"][1100], 1, "low", -40),
    ]
    assert found["upper"][0] == rows.filter(load=900)["upper"].item()
    assert monitor.incidents(rows, 1e-4, "low")["host"].to_list() == ["b"]
    assert monitor.incidents(rows, 1e-200).columns == found.columns


def test_incidents_of_an_unknown_series_go_by_the_usual_step():
    hours = np.tile(np.arange(50), 3) * np.repeat([1, 1, 1000], 50)
    monitor = ss.Monitor().fit(np.zeros(150), time=hours, by=np.repeat([1, 2, 3], 50))
    values = np.isin(np.arange(400), [200, 300]) * 1.0
    rows = monitor.score_table(values, time=np.arange(400), by=np.full(400, 4))
    assert monitor.incidents(rows)["start"].to_list() == [200, 300]


def test_a_series_is_silent_only_past_its_own_gaps():
    at, host = pl.col("at"), pl.col("host")
    data = hosts(24 * 16 + 20)  # It ends on a Sunday evening.
    closed = (host == "a") & (at.dt.weekday() > 5)
    monitor, _ = watched(
        data.remove(closed | ((host == "b") & (at > at.max() - dt.timedelta(0.5))))
    )
    assert monitor.silent().select("host", "silent_for", "usual_step").rows() == [
        ("b", "12h", "1h")
    ]
    assert monitor.silent(after="1d")["host"].to_list() == ["a"]
    assert len(monitor.silent(now="2024-04-01")) == 3
    assert monitor.forget("1d").group_keys["host"].to_list() == ["b", "c"]


def test_a_young_series_takes_little_room_and_a_damaged_file_is_refused(tmp_path):
    young = ss.Monitor().fit(np.zeros(1000), time=np.zeros(1000, "M8[D]"), by=np.arange(1000))
    assert len(saved(young, tmp_path)) < 1_000_000
    content = young.stored()
    content["state"]["series"]["level"] = np.zeros((3, 4))
    model_file.write(tmp_path / "m", {"model": "Monitor", "stored": content})
    with pytest.raises(ss.InputError, match="damaged"):
        ss.load(tmp_path / "m")


@pytest.mark.parametrize(
    "length", ["1d 12h", "36 hours", dt.timedelta(1.5), np.timedelta64(36, "h")]
)
def test_lengths_of_time(length):
    assert watched(hosts(10), half_life=length)[0].table()["half_life"][0] == "1.5d"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ss.Monitor(ss.Gaussian()), "not Gaussian"),
        (lambda: ss.Monitor(ss.BayesNormal(precision=1)), "drop precision="),
        (lambda: ss.Monitor(ss.BayesNormal().fit([1, 2])), "unfitted"),
        (lambda: ss.Monitor(half_life="7 fortnights"), "length of time"),
        (lambda: ss.Monitor(half_life="-7d"), "length of time"),
        (lambda: ss.Monitor(season=0), "positive"),
        (lambda: ss.Monitor().table(), "no data"),
        (lambda: ss.Monitor().watch([1.0]), "pass time="),
        (lambda: ss.Monitor().watch([1.0], time=[1, 2]), "time has 2 values"),
        (lambda: ss.Monitor().watch([1e200], time=[1]), "too large"),
        (lambda: ss.Monitor().watch([1], time=[1], trials=2), "BayesBernoulli"),
        (lambda: ss.Monitor(ss.BayesBernoulli()).watch([3], time=[1], trials=2), "impossible"),
        (
            lambda: (
                ss.Monitor(ss.BayesPoisson()).fit([3], time=[1], exposure=2).watch([3], time=[2])
            ),
            "pass exposure=",
        ),
        (lambda: ss.Monitor(half_life="7d").watch([1.0], time=[1]), "plain numbers"),
        (lambda: watched(hosts(2), half_life=7), "no unit"),
        (lambda: watched(hosts(2))[0].watch([1.0], time=[START]), "has 1 key"),
        (lambda: watched(hosts(2))[0].watch([1.0], time=[1], by=["a"]), "earlier ones were"),
        (lambda: watched(hosts(2))[0].incidents(hosts(2)), "frame that watch returned"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ss.SuffstatError, match=message):
        call()


@pytest.mark.parametrize("model", [ss.BayesNormal, ss.BayesPoisson, ss.BayesBernoulli])
@pytest.mark.parametrize("settings", [{}, {"half_life": "1s", "season": "1h"}])
def test_erratic_series_keep_a_usable_state(model, settings, tmp_path):
    """Each of 100 series leaps among a few extreme values, at steps from nothing to a year."""
    rng, shape = np.random.default_rng(0), (300, 100)

    def leaping(choices):
        chosen = rng.integers(0, 3, shape) * (rng.random(shape) < rng.random(100) ** 4)
        return np.take_along_axis(rng.choice(choices, (3, 100)), chosen, axis=0)

    times = leaping([0, 1, 10**6, 3600 * 10**6, 3 * 10**13]).cumsum(axis=0).astype("M8[us]")
    values, totals = leaping([0, 1e-300, -1e-20, 1, 1.1, 1e20, -1e149]), {}
    if model is not ss.BayesNormal:
        values = leaping([0, 1, 5, 1e6, 1e15])
        totals = {"trials": (values + leaping([0, 1, 1e12])).ravel().clip(1)}
    if model is ss.BayesPoisson:
        totals = {"exposure": leaping([1e-12, 1, 1e12]).ravel()}
    monitor = ss.Monitor(model(), **settings)
    rows = monitor.watch(
        values.ravel(), time=times.ravel(), by=np.tile(np.arange(100), 300), **totals
    )
    learned = rows.remove(pl.col("note").str.starts_with("set aside"))
    scores = learned.filter(pl.int_range(pl.len()).over("group") >= 8).select(SCORES).to_numpy()
    assert len(scores) > 25_000
    assert not np.isnan(scores).any()
    assert ((scores[:, 1] <= scores[:, 2]) & (scores[:, 3] >= 0) & (scores[:, 3] <= 1)).all()
    monitor.save(tmp_path / "m")
    same(ss.load(tmp_path / "m").table(), monitor.table())
