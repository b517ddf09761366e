"""That a monitor's probabilities come true, and that it finds what it should."""

import itertools

import numpy as np
import polars as pl
import pytest
from helpers import published
from scipy import signal, stats

import suffstat as ss
from suffstat.decide.monitoring import deviance

N = 20_000


def watch(values, model=None, step="5m", level=0.95, totals=None, **settings):
    times = np.datetime64("2024-01-01") + np.arange(len(values)) * np.timedelta64(
        step[:-1], step[-1]
    )
    rows = ss.Monitor(model, **settings).watch(values, time=times, level=level, **totals or {})
    return rows.drop("note", "time").select(pl.all().cast(float).fill_null(np.nan))


def alarms(rows):
    return np.flatnonzero(rows["tail_probability"].to_numpy() < 0.001)


def noise(n=3000):
    return np.random.default_rng(0).normal(size=n)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=N),
        lambda rng: rng.standard_t(2, N),
        lambda rng: rng.lognormal(size=N),
        lambda rng: signal.lfilter([1], [1, -0.9], rng.normal(size=N)),
        lambda rng: rng.normal(size=N).cumsum(),
        lambda rng: rng.normal(size=N) + 0.3 * np.arange(N),
        lambda rng: rng.normal(size=N) * (2 + np.sin(np.arange(N) * np.pi / 144)),
    ],
)
def test_probabilities_come_true_whatever_the_errors(draw):
    rows = watch(draw(np.random.default_rng(1)))[N // 10 :]
    tails = rows["tail_probability"].to_numpy()
    assert 0.0003 < np.mean(tails < 0.001) < 0.002
    assert 0.006 < np.mean(tails < 0.01) < 0.014
    # The bins blur the sharp edge under a skewed series, which then alarms less on that side.
    assert 0.035 < np.mean(tails < 0.05) < 0.06
    np.testing.assert_array_equal(
        ~rows["value"].is_between(rows["lower"], rows["upper"]), tails < 0.05
    )


def test_short_series_do_not_alarm_more():
    values = np.random.default_rng(0).standard_t(5, 60_000)
    rows = ss.Monitor().watch(values, time=np.arange(60_000), by=np.arange(60_000) % 1000)
    assert (rows["tail_probability"] < 0.001).mean() < 0.0015


@pytest.mark.parametrize("word", ["exposure", "trials"])
@pytest.mark.parametrize("spread", [0, 0.3])
def test_counts_are_judged_by_their_totals(word, spread):
    rng = np.random.default_rng(0)
    totals = np.floor(10 ** rng.uniform(1, 4, N))
    rates = 0.05 * np.exp(spread * rng.normal(size=N))
    rates[-1], totals[-1] = 0.5, 2000
    counts = (
        rng.binomial(totals.astype(int), rates) if word == "trials" else rng.poisson(totals * rates)
    )
    model = ss.BayesBernoulli() if word == "trials" else ss.BayesPoisson()
    rows = watch(counts, model, totals={word: totals})[N // 10 :]
    tails = rows["tail_probability"].to_numpy()
    assert tails[-1] < 1e-4
    for some in (rows[word] < 100, rows[word] > 1000):
        assert np.mean(tails[some] < 0.001) < 0.003
    assert 0.02 < np.mean(tails < 0.05) < 0.06
    assert (rows["expected"] / rows[word]).median() == pytest.approx(rates.mean(), rel=0.05)
    np.testing.assert_array_equal(
        ~rows["value"].is_between(rows["lower"], rows["upper"]), tails < 0.05
    )


def test_a_count_is_never_more_surprising_than_the_textbook_says():
    tail = watch(np.r_[np.full(2000, 20), 30], ss.BayesPoisson())["tail_probability"][-1]
    assert tail == pytest.approx(2 * stats.poisson.sf(29, 20), rel=0.1)
    assert list(alarms(watch(np.r_[np.zeros(2000), 9], ss.BayesPoisson()))) == [2000]


@pytest.mark.parametrize("row", [3, 20, 200, 1500])
def test_one_wild_value_does_not_spoil_the_baseline(row):
    values = noise()
    clean = watch(values)[row + 300 :]
    values[row] = 1e12
    rows = watch(values)
    assert row in alarms(rows) or row == 3
    rows = rows[row + 300 :]
    assert rows["expected"].abs().max() < 1.5
    assert ((rows["upper"] - rows["lower"]) / (clean["upper"] - clean["lower"])).mean() < 1.15


@pytest.mark.parametrize("size", [8, -100, 1e6])
@pytest.mark.parametrize("settings", [{}, {"half_life": "1h"}, {"season": "1d"}])
def test_a_lasting_shift_alarms_and_then_becomes_the_baseline(size, settings):
    values = noise(4000) + size * (np.arange(4000) >= 2000)
    values[3500] += 15
    rows = watch(values, **settings)
    found = alarms(rows)
    assert {2000, 3500} <= set(found)
    assert len(found[found > 2050]) <= 4
    assert (rows["expected"][2400:] - size).abs().mean() < 0.5


@pytest.mark.parametrize("value", [0.0, 0.7, 1e9])
def test_a_flat_sensor_that_moves_is_flagged(value):
    values = np.full(900, value)
    values[300] += 0.01
    values[600:] += 0.5
    found = alarms(watch(values))
    assert list(found[:2]) == [300, 600]
    assert found[-1] < 620


def test_a_slow_departure_is_flagged_though_no_step_is_large():
    values = signal.lfilter([1], [1, -0.95], noise(5000))
    values[4000:4100] += 25 * np.hanning(100)
    assert np.abs(np.diff(values[4000:4100])).max() < np.abs(np.diff(values[:4000])).max()
    assert np.isin(alarms(watch(values)), range(4000, 4100)).any()


def test_units_do_not_matter():
    tails = watch(noise())["tail_probability"]
    for values in (noise() * 1e-90, noise() * 1e90, noise() + 1e6):
        np.testing.assert_allclose(watch(values)["tail_probability"], tails, rtol=1e-3)


def test_a_half_life_is_in_elapsed_time():
    rng = np.random.default_rng(0)
    times, values = rng.exponential(size=2000).cumsum(), rng.uniform(size=2000)
    expected = ss.Monitor(half_life=30, season=None).watch(values, time=times)["expected"][-1]
    weights = 0.5 ** ((times[-1] - times[:-1]) / 30)
    assert expected == pytest.approx(np.average(values[:-1], weights=weights), rel=1e-9)


def test_seasons_follow_the_wall_clock():
    at = pl.datetime_range(
        pl.datetime(2024, 1, 1),
        pl.datetime(2024, 4, 12),
        "1h",
        time_zone="Europe/Paris",
        eager=True,
    )
    is_open = (at.dt.hour().is_between(9, 17) & (at.dt.weekday() < 6)).to_numpy()
    values, saturday_noon = 30 * is_open + noise(len(at)), 24 * 7 * 10 + 24 * 5 + 12
    values[saturday_noon] += 30  # Ordinary on a weekday.
    monitor = ss.Monitor()
    rows = monitor.watch(values, time=at)
    assert monitor.table()["season"].item() == "7d"
    assert rows["tail_probability"][saturday_noon] < 0.001
    assert (rows["value"] - rows["expected"])[-200:].abs().max() < 6  # Summer time has begun.


def test_a_season_may_be_any_length():
    values = np.tile(20 * noise(10), 60) + noise(600)
    rows = ss.Monitor(season=10).watch(values, time=np.arange(600))
    assert (rows["value"] - rows["expected"])[200:].std() < 1.3


def test_labelled_real_series():
    windows = pl.read_csv(published("monitoring/windows.csv"), try_parse_dates=True)
    rates, caught = [], []
    for (name,), own in windows.group_by("series"):
        data = pl.read_csv(published(f"monitoring/{name}.csv"), try_parse_dates=True)
        rows = ss.Monitor().watch(data, time="timestamp")[int(0.15 * len(data)) :]
        is_alarm = (rows["tail_probability"] < 0.001).to_numpy()
        inside = np.array([rows["timestamp"].is_between(a, b) for _, a, b in own.rows()])
        rates.append(is_alarm[~inside.any(axis=0)].mean())
        caught += [is_alarm[window].any() for window in inside if window.any()]
    assert np.mean(rates) <= 0.002
    assert max(rates) <= 0.01
    assert np.mean(caught) >= 0.6


@pytest.mark.parametrize("column", ["cancelled", "late"])
def test_overdispersed_real_counts(column):
    monitor, path = ss.Monitor(ss.BayesBernoulli()), published("flights_daily.csv")
    rows = monitor.watch(path, time="date", columns=column, by="origin", trials="flights")[165:]
    rates = rows.group_by("origin").agg((pl.col("tail_probability") < 0.001).mean())
    assert rates["tail_probability"].mean() <= 0.002
    assert rates["tail_probability"].max() <= 0.01


@pytest.mark.parametrize("family", [deviance.POISSON, deviance.BINOMIAL])
def test_the_ends_of_a_band_of_counts_are_those_of_a_full_search(family):
    for mean, most in itertools.product([0.001, 0.5, 3.2, 150, 299.9], [0.01, 2, 9]):
        counts = range(301 if family == deviance.BINOMIAL else 600)
        within = [
            x for x in counts if deviance.corrected(family, float(x), float(mean), 300.0) <= most
        ]
        ends = [deviance.furthest(family, x, float(most), float(mean), 300.0) for x in (-1.0, 1.0)]
        assert ends == [within[0], within[-1]]
