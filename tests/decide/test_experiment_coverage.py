"""Whether an experiment's probabilities come true. As a script, it prints the manual's figures."""

import warnings
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from helpers import published
from statsmodels.datasets import randhie

import suffstat as ss
from suffstat.decide import comparison
from suffstat.decide.experiments import pooled_effects

METRICS = ["yes_or_no", "count", "amount", "ratio/rows"]


def generated(n=100_000):
    rng = np.random.default_rng(1)
    interest = rng.gamma(2, 0.5, n)
    rows = 1 + rng.poisson(3 * interest)
    return pl.DataFrame(
        {
            "yes_or_no": rng.random(n) < 0.1 * interest,
            "count": rng.poisson(2 * interest),
            "amount": interest * rng.lognormal(0, 1, n) * (rng.random(n) < 0.3),
            "ratio": rng.binomial(rows, rng.beta(1, 4, n)),
            "rows": rows,
            "before": interest * rng.lognormal(0, 0.3, n),
        }
    )


def health():
    """The RAND Health Insurance Experiment: visits to a doctor, and what was known beforehand."""
    people = pl.from_pandas(randhie.load_pandas().data)
    visits = pl.col("mdvis")
    return people.select(
        yes_or_no=visits > 5,
        count=visits,
        amount=pl.col("lpi").exp(),
        ratio=visits,
        rows=pl.col("disea") + 1,
        before="disea",
    )


def quiet_experiment(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=ss.SplitMismatchWarning):
        return ss.experiment(*arguments, **options).drop_nulls("difference")


def a_a(people, metrics, n, share, repeats, replace=True, **options):
    """For each metric, how often it (covers, loses, wins). Each repeat is a segment, unpooled."""
    rng = np.random.default_rng(0)
    chosen = np.concatenate([rng.choice(len(people), n, replace) for _ in range(repeats)])
    repeat, place = np.divmod(np.arange(n * repeats), n)
    rows = people[chosen].with_columns(repeat=repeat, arm=place < share * n)
    with (
        patch.object(pooled_effects, "LEAST_SEGMENTS", np.inf),
        patch.object(comparison, "CLEAR_OF_ZERO", 0.0),  # Lifts are not read, and take long.
    ):
        table = quiet_experiment(rows, "arm", metrics, by="repeat", **options)
    chance = pl.col("prob_beats_control")
    rates = table.group_by("metric", maintain_order=True).agg(
        covers=((pl.col("difference_lower") <= 0) & (pl.col("difference_upper") >= 0)).mean(),
        loses=(chance < 0.05).mean(),
        wins=(chance > 0.95).mean(),
    )
    return rates[:, 1:].to_numpy()


@pytest.mark.parametrize(
    ("people", "share", "covariates"), [(generated, 0.5, "before"), (health, 0.2, None)]
)
def test_every_kind_of_metric_covers(people, share, covariates):
    covers = a_a(people(), METRICS, 1000, share, 1000, covariates=covariates)[:, 0]
    assert ((covers >= 0.93) & (covers <= 0.97)).all()


@pytest.mark.parametrize("source", ["generated", "medical_spend.csv"])
def test_a_small_arm_of_skewed_amounts_errs_equally_on_both_sides(source):
    if source == "generated":
        amounts = np.random.default_rng(0).lognormal(0, 1.75, 5000)
    else:
        amounts = pl.read_csv(published(source)).to_series()
    ((covers, loses, wins),) = a_a(
        pl.DataFrame({"x": amounts}), "x", len(amounts), 0.05, 1000, False
    )
    assert 0.93 <= covers <= 0.97
    assert 0.02 <= loses <= 0.08
    assert 0.02 <= wins <= 0.08


def test_a_small_arm_with_a_buyer_or_two_is_not_sure_of_its_mean():
    rng = np.random.default_rng(0)
    spend = pl.DataFrame({"x": rng.lognormal(0, 1.5, 100_000) * (rng.random(100_000) < 0.01)})
    ((covers, loses, wins),) = a_a(spend, "x", 2000, 0.1, 400)
    assert covers >= 0.93
    assert max(loses, wins) <= 0.08


def test_a_long_tailed_covariate_costs_a_small_arm_little_coverage():
    rng = np.random.default_rng(0)
    wealth = rng.lognormal(0, 1.5, 100_000)
    people = pl.DataFrame({x: wealth * rng.lognormal(0, 0.5, 100_000) for x in ("x", "before")})
    ((covers, loses, wins),) = a_a(people, "x", 2000, 0.1, 400, covariates="before")
    assert covers >= 0.91  # The limit that the manual states.
    assert max(loses, wins) <= 0.08


def segmented(rng, lifts, arms=2):
    """Conversions in segments of 100 to 3,000 rows that convert 3% to 40%, and the true effects."""
    sizes, rates = np.exp(rng.uniform(np.log([100, 0.03]), np.log([3000, 0.4]), (len(lifts), 2))).T
    segment = np.repeat(np.arange(len(lifts)), sizes.astype(int))
    arm = rng.integers(arms, size=len(segment))
    paid = rng.random(len(arm)) < (rates[segment] * (1 + lifts[segment] * (arm == 1)))
    table = quiet_experiment(
        {"segment": segment, "arm": arm, "paid": paid}, "arm", "paid", by="segment"
    )
    return table.with_columns(
        truth=(rates * lifts)[table["segment"].to_numpy()] * (table["arm"] == 1).to_numpy()
    )


def pooling(spread, repeats):
    """Of 30 segments: the coverage, the tests in which any misses, the error over the raw error."""
    rng = np.random.default_rng(0)
    lifts = rng.normal(spread, spread, (repeats, 30))
    table = pl.concat(segmented(rng, x).with_columns(repeat=j) for j, x in enumerate(lifts))
    misses = ~pl.col("truth").is_between("difference_lower", "difference_upper")
    error, raw = (
        np.std((table[x] - table["truth"]).to_numpy()) for x in ("difference", "raw_difference")
    )
    with_miss = table.filter(misses)["repeat"].n_unique() / repeats
    return 1 - table.select(misses.mean()).item(), with_miss, error / raw


def test_the_luckiest_of_many_segments_is_no_finding():
    """Unpooled, one of 30 segments would stand out in 79% of tests."""
    assert pooling(0, 40)[1] <= 0.15


def test_pooled_effects_cover_and_are_closer_to_the_truth():
    covers, _, error = pooling(0.2, 30)
    assert 0.93 <= covers <= 0.98
    assert error < 0.7


def test_a_segment_that_really_differs_is_still_found():
    table = segmented(np.random.default_rng(4), np.r_[1.5, np.zeros(19)], arms=3)
    assert table["n"][0] > 500  # Enough rows to tell.
    assert table["note"].str.contains("pooled").all()
    found = table.filter(pl.col("difference_lower") > 0)
    assert found["segment", "arm"].rows() == [(0, 1)]
    assert found["difference"].item() == pytest.approx(found["raw_difference"].item(), rel=0.1)
    assert found["lift_lower"].item() < 1.5 < found["lift_upper"].item()
    assert found["prob_best"].item() > 0.99


if __name__ == "__main__":
    for people in (generated, health):
        for share, covariates in ((0.5, "before"), (0.1, None)):
            rates = a_a(people(), METRICS, 2000, share, 2000, covariates=covariates)
            print(people.__name__, share, covariates, (100 * rates).round(1).tolist())
    for spread in (0, 0.1, 0.2):
        print("30 segments, lifts of", spread, np.round(pooling(spread, 200), 3))
