"""Pooling the means of rows that are far from Normal."""

import numpy as np
import polars as pl
import pytest
from helpers import close, published

import suffstat as ss


def spending(rng, rows):
    """Like a year's medical bills: a quarter are 0, and the sd is five times the mean."""
    return (rng.random(rows) > 0.23) * rng.lognormal(4, 1.7, rows)


def pooled(values, by, **known):
    table = ss.BayesNormal("empirical", **known).fit(values, by=by).table()
    return table["lower", "mean", "upper"].to_numpy().T


def check_random_groups(values, groups, **known):
    rng, truth, means, covered = np.random.default_rng(0), values.mean(), [], []
    for _ in range(5):
        lower, mean, upper = pooled(values, rng.integers(0, groups, len(values)), **known)
        means.append(mean.mean())
        covered.append(((lower < truth) & (truth < upper)).mean())
        # Not by being wide: narrower than a group's interval would be with the sd known.
        assert np.median(upper - lower) < 4 * values.std() * np.sqrt(groups / len(values))
    close(means, truth, 0.05)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("groups", [10, 30, 200, 1000])
@pytest.mark.parametrize("sign", [1, -1])
def test_random_groups_of_skewed_rows(groups, sign):
    check_random_groups(sign * spending(np.random.default_rng(1), 5574), groups)


@pytest.mark.parametrize(
    ("name", "column", "groups"),
    [
        ("medical_spend.csv", "med", 30),
        ("medical_spend.csv", "med", 200),
        ("medical_spend.csv", "med", 1000),
        ("cookie_cats.csv", "sum_gamerounds", 200),
        ("cookie_cats.csv", "sum_gamerounds", 5000),
        ("nsw.csv", "re74", 30),
    ],
)
def test_random_groups_of_real_rows(name, column, groups):
    check_random_groups(pl.read_csv(published(name))[column].to_numpy() * 1.0, groups)


@pytest.mark.parametrize("groups", [30, 200])
def test_random_groups_of_skewed_rows_whose_sd_is_known(groups):
    values = spending(np.random.default_rng(1), 5574)
    check_random_groups(values, groups, precision=1 / values.var())


@pytest.mark.parametrize("spread", [0.5, 1, 2])
def test_skewed_groups_that_really_differ(spread):
    rng, by = np.random.default_rng(0), np.arange(60_000) // 30
    factor = rng.lognormal(0, spread, 2000)
    values = spending(rng, len(by)) * factor[by]
    truth = factor * 0.77 * np.exp(4 + 1.7**2 / 2)
    lower, mean, upper = pooled(values, by)
    close(mean.mean(), values.mean(), 1e-3)
    assert 0.9 <= ((lower < truth) & (truth < upper)).mean() < 0.98


def test_precise_groups_stay_precise_where_the_sd_grows_with_the_mean():
    rng, by = np.random.default_rng(0), np.arange(2000) // 20
    values = rng.lognormal(0, 2, 100)[by] * rng.normal(1, 0.1, 2000)
    own = ss.BayesNormal().fit(values, by=by).table()["lower", "mean", "upper"].to_numpy().T
    close(pooled(values, by), own, 0.02)


def test_units_do_not_matter_to_skewed_rows():
    values, by = spending(np.random.default_rng(0), 3000), np.arange(3000) % 100
    close(pooled(values * 1e-30 + 1e-25, by) * 1e30 - 1e5, pooled(values, by), 0, 1e-4)
