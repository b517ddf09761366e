"""Counts that vary more than a Poisson or a binomial allows."""

import numpy as np
import polars as pl
import pytest
from catalogue import same_tables
from helpers import close, published

import suffstat as ss

SPLITS = 400


def rounds_played(rng):
    """Long-tailed, as the rounds that each player of a game plays."""
    return ss.BayesPoisson, np.floor(rng.lognormal(2.8, 1.6, 2000)), None


def days_absent(rng):
    return ss.BayesPoisson, rng.negative_binomial(1.1, 0.06, 146), None


def claims(rng):
    exposure = rng.lognormal(4, 1.2, 64)
    return ss.BayesPoisson, rng.poisson(exposure * rng.gamma(8, 0.02, 64)), exposure


def cancellations(rng):
    """Few on most days, and many in a storm."""
    flights = rng.integers(230, 380, 365)
    return ss.BayesBernoulli, rng.binomial(flights, rng.beta(0.3, 10, 365)), flights


def germination(rng):
    seeds = rng.integers(4, 82, 21)
    return ss.BayesBernoulli, rng.binomial(seeds, rng.beta(6, 6, 21)), seeds


def table(name, make, counts, totals=None, **only):
    def read(_):
        frame = pl.read_csv(published(name)).filter(**only or {counts: pl.col(counts)})
        return make, frame[counts].to_numpy(), totals and frame[totals].to_numpy()

    read.__name__ = name
    return read


TABLES = [
    rounds_played,
    days_absent,
    claims,
    cancellations,
    germination,
    table("cookie_cats.csv", ss.BayesPoisson, "sum_gamerounds"),
    table("quine.csv", ss.BayesPoisson, "Days"),
    table("flights_daily.csv", ss.BayesBernoulli, "cancelled", "flights", origin="EWR"),
    table("orobanche.csv", ss.BayesBernoulli, "y", "n"),
]


def sized(make, totals, rows=slice(None)):
    word = "exposure" if make is ss.BayesPoisson else "trials"
    return {} if totals is None else {word: totals[rows]}


@pytest.mark.parametrize("draw", TABLES)
def test_halves_of_one_table_have_no_winner_and_few_odd_rows(draw):
    rng = np.random.default_rng(0)
    make, counts, totals = draw(rng)
    splits = SPLITS if len(counts) < 10_000 else SPLITS // 4
    winners, alarms = 0, []
    for _ in range(splits):
        half = rng.permutation(len(counts)) % 2 == 0
        model = make().fit(counts, by=half, **sized(make, totals))
        winners += ss.compare(model)["prob_best"].max() > 0.975
        held_out = np.flatnonzero(~half)[:1000]
        tails = model[True].tail_probability(counts[held_out], **sized(make, totals, held_out))
        alarms.append(np.mean(tails < 0.001))
    assert 0.01 <= winners / splits <= 0.08
    assert np.mean(alarms) <= 0.005


def test_the_textbook_finds_winners_where_there_are_none():
    rng = np.random.default_rng(0)
    _, counts, _ = rounds_played(rng)
    fits = (ss.BayesPoisson(dispersion=1).fit(counts, by=rng.random(2000) < 0.5) for _ in range(40))
    assert np.mean([ss.compare(fit)["prob_best"].max() > 0.975 for fit in fits]) > 0.7


@pytest.mark.parametrize("rows", [2, 5, 20, 100])
@pytest.mark.parametrize("make", [ss.BayesPoisson, ss.BayesBernoulli])
def test_rows_that_suit_the_model_cost_little_width(make, rows):
    rng, ratios = np.random.default_rng(rows), []
    for _ in range(SPLITS):
        totals = rng.integers(10, 60, rows)
        counts = rng.poisson(0.2 * totals) if make is ss.BayesPoisson else rng.binomial(totals, 0.2)
        fits = (make(dispersion=x).fit(counts, **sized(make, totals)) for x in ("auto", 1))
        ours, textbook = (np.ptp(fit.posterior.interval(0.95)) for fit in fits)
        ratios.append(ours / textbook)
    assert min(ratios) == 1
    assert np.mean(ratios) <= 1.05


@pytest.mark.parametrize(
    ("make", "data", "roles"),
    [
        (ss.BayesBernoulli, [0, 1, 1, 1, 0, 1] * 50, {}),
        (ss.BayesBernoulli, [1, 90, 40], {"trials": 100, "by": list("abc")}),
        (ss.BayesPoisson, [0, 900, 40], {"by": list("abc")}),
        (ss.BayesPoisson, np.repeat(range(5), [109, 65, 22, 3, 1]), {}),  # The horse kicks.
    ],
)
def test_rows_that_agree_or_cannot_tell_give_the_textbook(make, data, roles):
    model = make().fit(data, **roles)
    assert np.all(model.dispersion == 1)
    same_tables(model.table(), make(dispersion=1).fit(data, **roles).table(), 0)


@pytest.mark.parametrize("draw", [days_absent, claims, cancellations])
def test_it_streams_merges_weighs_and_saves(draw, tmp_path):
    make, counts, totals = draw(np.random.default_rng(1))
    keys = np.arange(len(counts)) % 3

    def part(rows):
        return {"data": counts[rows], "by": keys[rows], **sized(make, totals, rows)}

    whole = make().fit(**part(slice(None)))
    assert (whole.dispersion > 1.5).all()
    streamed = make()
    for row in range(len(counts)):
        streamed.partial_fit(**part(slice(row, row + 1)))
    merged = make().fit(**part(slice(9))).merge(make().fit(**part(slice(9, None))))
    whole.save(tmp_path / "model")
    for model in (streamed, merged, ss.load(tmp_path / "model")):
        same_tables(model.table(), whole.table())
    weighted = make().fit(**part(slice(None)), weights=np.full(len(counts), 2))
    same_tables(weighted.table(), whole.merge(whole).table())
    close(whole[1].posterior.sd, whole.posterior.sd[1])


def test_it_is_the_ratio_of_the_variances():
    counts = np.random.default_rng(0).negative_binomial(3, 0.25, 100_000)
    model = ss.BayesPoisson().fit(counts)
    close(model.dispersion, counts.var(ddof=1) / counts.mean(), 1e-6)
    close(model.posterior.sd, counts.std() / np.sqrt(len(counts)), 1e-3)
    close(model.predictive.sd, counts.std(), 1e-3)


def test_a_stated_dispersion_divides_the_information():
    model = ss.BayesPoisson(ss.Gamma(shape=1, rate=1), dispersion=4).fit([8, 12], exposure=2)
    assert model.posterior == ss.Gamma(shape=1 + 20 / 4, rate=1 + 4 / 4)
    for bad in (0.5, "yes", np.inf):
        with pytest.raises(ss.InputError, match="dispersion"):
            ss.BayesBernoulli(dispersion=bad)


@pytest.mark.parametrize("prior", [None, "empirical"])
def test_small_groups_lean_on_the_others(prior):
    rng = np.random.default_rng(0)
    rates = rng.gamma(10, 3, 2000)
    keys = np.repeat(np.arange(2000), rng.integers(1, 5, 2000))
    counts = rng.poisson(rates[keys] * rng.gamma(5, 0.2, len(keys)))
    lower, upper = ss.BayesPoisson(prior).fit(counts, by=keys).posterior.interval(0.95)
    assert 0.92 <= np.mean((lower < rates) & (rates < upper)) <= 0.98


def test_one_wild_group_does_not_widen_the_calm_ones():
    rng = np.random.default_rng(0)
    counts = np.r_[rng.poisson(20, 3000), rng.negative_binomial(1, 0.05, 100)]
    found = ss.BayesPoisson().fit(counts, by=np.arange(3100) // 100).dispersion
    assert found[:-1].max() < 1.1
    assert found[-1] > 10


def test_huge_counts_keep_their_spread():
    counts = 1e14 + np.round(np.random.default_rng(0).normal(0, 3e7, 5000))
    close(ss.BayesPoisson().fit(counts).dispersion, counts.var(ddof=1) / 1e14, 1e-4)
