import json
from datetime import UTC, date, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from helpers import close, published
from scipy import stats
from scipy.signal import lfilter
from statsmodels.datasets import nile

import suffstat as ss

STEPS = np.repeat([0.0, 5.0, 1.0], 60) + np.random.default_rng(0).normal(size=180)


def starts(*arguments, **options):
    return ss.change_points(*arguments, **options)["start"].to_list()[1:]


def each_row(series, model=None, **totals):
    """The table of the rows of a matrix as groups, and the number of changes in each."""
    by = np.repeat(np.arange(len(series)), series.shape[1])
    table = ss.change_points(
        series.ravel(), model, by=by, **{word: x.ravel() for word, x in totals.items()}
    )
    return table, np.bincount(table["group"]) - 1


def autoregression(rng, correlation, shape):
    return lfilter([1], [1, -correlation], rng.normal(size=(shape[0], shape[1] + 200)))[:, 200:]


def f1(annotations, found, margin=5):
    """As van den Burg and Williams (2020) define it: 0 is a change, and each is matched once."""

    def matches(truth):
        left = {0, *found}
        for point in sorted(truth):
            if near := [x for x in left if abs(x - point) <= margin]:
                left.remove(min(near, key=lambda x: (abs(x - point), x)))
        return len(found) + 1 - len(left)

    marked = [{0, *points} for points in annotations]
    precision = matches(set().union(*marked)) / (len(found) + 1)
    recall = np.mean([matches(points) / len(points) for points in marked])
    return 2 * precision * recall / (precision + recall)


def test_the_nile_fell_after_1898():
    flows = nile.load_pandas().data
    table = ss.change_points(flows, time="year")
    assert table["start", "end", "n"].rows() == [(1871, 1898, 28), (1899, 1970, 72)]
    close(table["mean"], [1097.75, 849.972222], 1e-8)
    first = flows["volume"][:28]
    close(table["lower", "upper"].row(0), stats.t.interval(0.95, 27, 1097.75, stats.sem(first)))
    assert table["probability"][0] is None
    assert table["probability"][1] > 0.9
    assert 1895 <= table["start_lower"][1] < 1899 < table["start_upper"][1] <= 1903


def test_the_coal_mines_became_safer_in_1892():
    table = ss.change_points(published("coal_disasters.csv"), ss.BayesPoisson(), time="year")
    assert table["start", "events", "exposure"].rows() == [(1851, 127, 41), (1892, 64, 71)]


def test_the_well_log_agrees_with_its_annotators():
    marked = json.loads(published("changepoint_annotations.json").read_text())["well_log"].values()
    assert f1(marked, []) == pytest.approx(0.237, abs=5e-4)  # As published.
    assert f1(marked, starts(published("well_log.csv"))) >= 0.8


NO_CHANGE = {
    "white": lambda rng, shape, t: rng.normal(size=shape),
    "AR(1)": lambda rng, shape, t: autoregression(rng, 0.7, shape),
    "random walk": lambda rng, shape, t: rng.normal(size=shape).cumsum(axis=1),
    "line": lambda rng, shape, t: rng.normal(size=shape) + 8 * t,
    "line and AR(1)": lambda rng, shape, t: autoregression(rng, 0.7, shape) + 30 * t,
    "growth": lambda rng, shape, t: rng.normal(size=shape) + np.exp(5 * t),
    "outliers": lambda rng, shape, t: rng.normal(size=shape) + 1e6 * (rng.random(shape) < 0.02),
    "heavy tails": lambda rng, shape, t: rng.standard_t(3, shape),
    "rounded": lambda rng, shape, t: np.round(rng.normal(0, 0.4, shape)),
    "season": lambda rng, shape, t: rng.normal(size=shape) + 9 * (np.arange(len(t)) % 24 < 8),
}


@pytest.mark.parametrize("n", [120, 1000])
@pytest.mark.parametrize("name", NO_CHANGE)
def test_what_is_no_change_is_seldom_taken_for_one(name, n):
    series = NO_CHANGE[name](np.random.default_rng(1), (60, n), np.arange(n) / n)
    assert np.mean(each_row(series)[1] > 0) <= 0.1


@pytest.mark.parametrize("name", NO_CHANGE)
def test_a_step_is_found_through_it(name):
    series = NO_CHANGE[name](np.random.default_rng(2), (20, 400), np.arange(400) / 400)
    series[:, 250:] += 15
    table, changes = each_row(series)
    assert table["start"].is_between(249, 251).sum() == 20
    assert changes.sum() <= 23


def test_changes_of_spread_and_of_slope():
    rng, t = np.random.default_rng(3), np.arange(600)
    table = ss.change_points(rng.normal(size=600) * np.where(t < 400, 1, 4))
    close(table["start"], [0, 400], atol=4)
    close(table["sd"], [1, 4], 0.1)
    assert table["slope"].null_count() == 2
    table = ss.change_points(rng.normal(size=600) + np.abs(t - 200) * 0.5)
    close(table["start"], [0, 200], atol=4)
    close(table["slope"], [-0.5, 0.5], 0.01)


def test_a_huge_change_that_takes_two_rows_hides_no_other():
    x = STEPS.copy()
    x[150:] += np.r_[400, np.full(29, 1000)]
    close(starts(x), [60, 120, 150], atol=1)


def test_a_long_series_keeps_its_short_and_its_slight_changes():
    x = np.random.default_rng(4).normal(size=60_000)
    x[10_001:10_006] += 9
    x[35_000:] += 0.15
    first, second, third = starts(x)
    assert (first, second) == (10_001, 10_006)
    assert abs(third - 35_000) < 600


def test_two_hundred_changes():
    rng = np.random.default_rng(5)
    levels = np.cumsum(rng.choice([-1, 1], 201) * rng.uniform(2, 4, 201))
    close(starts(np.repeat(levels, 100) + rng.normal(size=20_100)), np.arange(1, 201) * 100, atol=6)


def test_the_intervals_cover():
    rng = np.random.default_rng(6)
    series = autoregression(rng, 0.6, (300, 400))
    table, changes = each_row(series)
    whole = table.filter(changes[table["group"]] == 0)
    assert 0.91 < ((whole["lower"] < 0) & (whole["upper"] > 0)).mean() < 0.99
    table, changes = each_row(rng.normal(size=(300, 400)) + (np.arange(400) >= 150))
    later = table.filter(changes[table["group"]] == 1).drop_nulls("probability")
    assert len(later) > 280
    assert 0.92 < ((later["start_lower"] <= 150) & (later["start_upper"] >= 150)).mean() < 0.995


@pytest.mark.parametrize(("factor", "shift"), [(1e-120, 0), (-1e120, 0), (1, 1e12), (1.8, 32)])
def test_units_do_not_matter(factor, shift):
    x = np.repeat([0.0, 1.2], 50) + np.random.default_rng(7).normal(size=100)
    plain, other = ss.change_points(x), ss.change_points(x * factor + shift)
    assert len(plain) == 2
    assert other["start", "start_lower"].equals(plain["start", "start_lower"])
    close(other["probability"][1], plain["probability"][1], 1e-3)


def test_series_with_no_noise():
    table = ss.change_points([3] * 20 + [4] * 20)
    assert table["start", "mean", "lower"].rows() == [(0, 3, None), (20, 4, None)]
    assert "equal" in table["note"][0]
    for x in (np.ones(50), np.arange(500) * 0.1, np.arange(99.0) ** 2, np.eye(50)[20]):
        assert starts(x) == []
    stuck = np.r_[STEPS[:60], np.full(60, 0.25), STEPS[:60]]
    close(starts(stuck), [60, 120], atol=1)  # Row 120 happens to be near the stuck value.


@pytest.mark.parametrize("stay", [6, 50, 2000])
@pytest.mark.parametrize("prices", [[9.99, 12.99], [9.99, 12.99, 11.49, 11.99], [1, 2, 1]])
def test_every_move_of_a_price_is_a_change(prices, stay):
    table = ss.change_points(np.repeat(prices, stay))
    assert table["start"].to_list() == list(range(0, stay * len(prices), stay))
    assert table["probability"].min() > 0.99


def test_a_blip_a_rounded_trend_and_values_carried_forward_are_no_moves():
    assert starts([1] * 50 + [7] + [1] * 50 + [2] * 50) == [101]
    assert starts(np.arange(600) // 15) == []
    assert starts(np.repeat(np.random.default_rng(15).normal(size=60).cumsum(), 7)) == []
    daily, weekly = ss.change_points(np.repeat(STEPS, 7)), ss.change_points(STEPS)
    close(daily["start"], 7 * weekly["start"])
    close(daily["upper"] - daily["lower"], weekly["upper"] - weekly["lower"], 0.01)


@pytest.mark.parametrize("draw", [stats.lognorm(1.5), stats.gamma(0.3), stats.cauchy()])
def test_long_tails_in_a_long_series_are_no_change(draw):
    assert np.mean(each_row(draw.rvs((40, 5000), random_state=16))[1] > 0) <= 0.03


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_noisy_days_and_quiet_nights_are_no_change(correlation):
    time = np.datetime64("2024-01-01T00:00") + np.arange(2000) * np.timedelta64(10, "m")
    is_day = np.arange(2000) % 144 < 70
    for x in autoregression(np.random.default_rng(17), correlation, (3, 2000)) * (1 + 3 * is_day):
        assert starts(x, time=time) == []
        x[1200:] += 20
        close(np.searchsorted(time, np.array(starts(x, time=time), time.dtype)), [1200], atol=1)


def test_every_december_is_no_change():
    days = np.arange("2015-01-01", "2021-01-01", dtype="M8[D]")
    is_december = days.astype("M8[M]").astype(int) % 12 == 11
    assert starts(np.random.default_rng(18).normal(5 * is_december), time=days) == []


@pytest.mark.parametrize("model", [ss.BayesNormal(), ss.BayesPoisson()])
@pytest.mark.parametrize("shared_sd", [0, 2])
def test_the_interval_covers_when_rows_of_one_time_share_its_luck(model, shared_sd):
    rng = np.random.default_rng(19)
    counts = rng.poisson(np.repeat(rng.normal(20, shared_sd, (200, 40)), 30, axis=1))
    table, changes = each_row(counts, model, time=np.indices(counts.shape)[1] // 30)
    whole = table.filter(changes[table["group"]] == 0)
    assert len(whole) > 180
    assert 0.91 < ((whole["lower"] < 20) & (whole["upper"] > 20)).mean() < 0.99


@pytest.mark.parametrize("n", range(1, 14))
def test_short_series(n):
    table = ss.change_points(STEPS[:n] / 10 + 100 * (np.arange(n) >= n // 2))
    assert table["start"].to_list() == ([0, n // 2] if n >= 6 else [0])
    assert ("too little" in (table["note"][0] or "")) == (n < 6)


def test_outliers_are_counted_and_stay_in_the_mean():
    x = STEPS.copy()
    x[[0, 30, 31, 32, 179]] = 1e9
    table = ss.change_points(x)
    assert table["start", "n_outliers"].rows() == [(0, 4), (60, 0), (120, 1)]
    close(table["mean"], x.reshape(3, 60).mean(axis=1))


def test_counts_follow_their_rate_and_not_their_exposure():
    rng = np.random.default_rng(8)
    exposure = rng.lognormal(3, 0.5, (40, 300)) * np.where(np.arange(300) < 100, 1, 20)
    rates = rng.gamma(10, 0.1, exposure.shape)  # Overdispersed.
    counts, model = rng.poisson(rates * exposure), ss.BayesPoisson()
    assert np.mean(each_row(counts, model, exposure=exposure)[1] > 0) <= 0.1
    assert each_row(counts, ss.BayesPoisson(dispersion=1), exposure=exposure)[1].min() > 0
    rates[:, 200:] *= 2
    table, changes = each_row(rng.poisson(rates * exposure), model, exposure=exposure)
    assert np.mean(changes == 1) >= 0.9
    assert table["start"].is_between(197, 203).sum() >= 38
    assert model.keyed is None


def test_successes_out_of_trials():
    rng = np.random.default_rng(9)
    trials, shares = rng.integers(50, 5000, (40, 200)), rng.beta(20, 180, (40, 200))
    model = ss.BayesBernoulli()
    assert np.mean(each_row(rng.binomial(trials, shares), model, trials=trials)[1] > 0) <= 0.1
    shares[:, 120:] += 0.06
    table, _ = each_row(rng.binomial(trials, shares), model, trials=trials)
    assert table["start"].is_between(117, 123).sum() >= 38
    assert table["trials"].sum() == trials.sum()


def test_rare_events_and_single_trials():
    rng = np.random.default_rng(10)
    counts = rng.poisson(0.01, 20_000)
    assert starts(counts, ss.BayesPoisson()) == starts(counts * 0, ss.BayesPoisson()) == []
    counts[12_345:12_365] = 30
    assert starts(counts, ss.BayesPoisson()) == [12_345, 12_365]
    works = rng.random(6000) < np.where(np.arange(6000) < 4000, 0.99, 0.9)
    table = ss.change_points(works, ss.BayesBernoulli())
    assert len(table) == 2
    assert table["start_lower"][1] <= 4000 <= table["start_upper"][1]
    assert starts([False] * 51 + [True] * 50, ss.BayesBernoulli()) == [51]


def test_a_known_precision_and_a_prior():
    assert starts(STEPS, ss.BayesNormal(precision=1)) == [60, 120]
    assert starts(STEPS, ss.BayesNormal(precision=1e-3)) == []
    model = ss.BayesNormal(ss.Normal(mean=0, precision=60), precision=1)
    close(ss.change_points(STEPS, model)["mean"], STEPS.reshape(3, 60).mean(axis=1) / 2)


def test_times_in_any_order_and_form():
    days = pl.date_range(date(2024, 1, 1), date(2024, 6, 28), eager=True)
    frame = pl.DataFrame({"day": days, "x": STEPS}).sample(fraction=1, shuffle=True, seed=0)
    assert starts(frame, time="day") == [days[60], days[120]]
    text = frame.with_columns(pl.col("day").dt.strftime("%d/%m/%Y"))
    assert starts((text[k : k + 1] for k in range(180)), time="day") == [days[60], days[120]]
    hours = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=k) for k in range(180)]
    assert starts(STEPS, time=pl.Series(hours)) == [hours[60], hours[120]]


def test_rows_of_one_time_stay_together():
    rng, time = np.random.default_rng(11), np.repeat(np.arange(60), 25)
    table = ss.change_points(rng.normal(size=1500) + (time >= 40), time=time)
    assert table["start", "end", "n"].rows() == [(0, 39, 1000), (40, 59, 500)]


def test_a_pause_in_a_trend_is_no_change():
    time = np.r_[0:100, 300:400]
    x = 0.3 * time + np.random.default_rng(12).normal(size=200)
    assert starts(x, time=time) == []
    assert starts(x) == [100]


def test_the_seasons_of_the_calendar_are_no_change():
    first = datetime(2024, 3, 1)
    time = pl.datetime_range(first, first + timedelta(60), "20m", time_zone="CET", eager=True)
    at_work = time.dt.hour().is_between(9, 16) & (time.dt.weekday() < 6)
    x = 8 * at_work.to_numpy() + np.random.default_rng(13).normal(size=len(time))
    assert starts(x, time=time) == []
    x[3000:] += 50
    assert starts(x, time=time) == [time[3000]]


def test_groups_are_series_of_their_own_and_gaps_are_counted():
    x = np.column_stack([STEPS, np.full(180, np.nan), STEPS[::-1] * 1e6])
    x[[0, 59, 70], 0] = np.nan
    frame = pl.DataFrame({"start": ["c", "b", "a"] * 180, "x": x.ravel()})
    table = ss.change_points(frame, by="start")
    assert table["start"].to_list() == list("aaabccc")
    assert table.row(3, named=True)["note"] == "no usable rows"
    assert table["n_missing"].to_list() == [0, 0, 0, 180, 2, 1, 0]
    assert table["n"].sum() + table["n_missing"].sum() == len(frame)
    for key, column in (("c", 0), ("a", 2)):
        part, alone = table.filter(pl.col("start") == key), ss.change_points(x[:, column])
        assert part["start_"].to_list() == alone["start"].to_list()
        close(part["upper"], alone["upper"])
    time = np.where(np.arange(180) == 5, np.nan, np.arange(180))
    assert ss.change_points(STEPS, time=time)["n_missing"].sum() == 1


def test_every_source_gives_the_same(tmp_path):
    frame = pl.DataFrame({"k": [1, 2] * 90, "t": np.arange(180), "x": STEPS})
    frame[:70].write_csv(tmp_path / "a.csv")
    frame[70:].write_parquet(tmp_path / "b.parquet")
    for options in ({"time": "t", "by": "k"}, {"columns": "x"}):
        expected = ss.change_points(frame, **options)
        assert len(expected) in (3, 6)
        for data in (
            frame.to_pandas(),
            frame.lazy(),
            frame.iter_slices(7),
            [tmp_path / "a.csv", tmp_path / "b.parquet"],
            dd.from_pandas(frame.to_pandas(), npartitions=20),
        ):
            table = ss.change_points(data, **options)
            assert table["start", "end", "n"].equals(expected["start", "end", "n"])
            close(table["lower"], expected["lower"])
    assert list(ss.change_points(STEPS, backend="pandas")["start"]) == [0, 60, 120]


def test_threads_do_not_matter(monkeypatch):
    x = autoregression(np.random.default_rng(14), 0.5, (1, 9000))[0] + np.repeat([0, 1, 0], 3000)
    tables = []
    for threads in "14":
        monkeypatch.setenv("SUFFSTAT_NUM_THREADS", threads)
        tables.append(ss.change_points(x))
    assert len(tables[0]) == 3
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("data", "model", "options", "words"),
    [
        ([], None, {}, "no rows"),
        ([np.nan] * 9, None, {}, "no row has"),
        ([1, np.inf, 2], None, {}, "row 1"),
        ([1e200, -1e200] * 9, None, {}, "too large"),
        (STEPS * 1e-200, None, {}, "too little"),
        (np.ones((9, 2)), None, {}, "one column"),
        ([1, np.nan], ss.BayesNormal(missing="error"), {}, "missing"),
        ([1, 2], ss.BayesNormal(missing="error"), {"time": [1, np.nan]}, "row 1, time"),
        ([1, 2], None, {"time": ["2024-01-01", "soon"]}, "row 1, time: 'soon'"),
        ([1, 2], None, {"time": [1]}, "time has 1 values"),
        ([1, -2], ss.BayesPoisson(), {}, "row 1"),
        ([1, 5], ss.BayesBernoulli(), {"trials": 4}, "row 1"),
        ([1, 2], None, {"exposure": 2}, "pass BayesPoisson"),
        ([1, 2], None, {"penalty": 2}, "penalty= does not apply"),
        ([1, 2], None, {"level": 95}, "level"),
        ([1, 2], ss.Gaussian(), {}, "not Gaussian"),
        ([1, 2], ss.BayesPoisson, {}, "not the class"),
        ([1, 2], ss.BayesNormal(mean=0), {}, "known mean"),
        ([1, 2], ss.BayesNormal("empirical"), {}, "empirical"),
    ],
)
def test_bad_input_is_named(data, model, options, words):
    with pytest.raises(ss.SuffstatError, match=words):
        ss.change_points(data, model, **options)
