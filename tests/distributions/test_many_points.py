"""Large arrays take shortcuts, which must agree with the points taken a few at a time."""

import numpy as np
import pytest
from helpers import close

import suffstat as ss

RNG = np.random.default_rng(0)
COUNTS = [
    ss.NegativeBinomial(shape=2.5, mean=40),
    ss.NegativeBinomial(shape=0.01, mean=0.2),
    ss.NegativeBinomial(shape=1e12, mean=30),
    ss.BetaBinomial(trials=100, alpha=2.5, beta=4),
    ss.BetaBinomial(trials=3, alpha=1, beta=1),
]


def in_parts(function, *arrays):
    parts = zip(*(np.array_split(x, len(x) // 200) for x in arrays), strict=True)
    return np.concatenate([function(*part) for part in parts])


@pytest.mark.parametrize("distribution", COUNTS, ids=repr)
def test_counts_from_a_table(distribution):
    whole = distribution.sample(3000, RNG)
    odd = whole.astype(float)
    odd[1:8] = np.nan, -1, 0.5, 1e15, np.inf, -np.inf, 700
    for x in (whole, odd):
        for method in (distribution.log_pdf, distribution.cdf, distribution.tail_probability):
            close(method(x.reshape(-1, 2)).ravel(), in_parts(method, x), 1e-12)


@pytest.mark.parametrize("distribution", COUNTS, ids=repr)
def test_quantiles_from_a_table(distribution):
    q = np.r_[RNG.random(3000), 0.25, 0.5, 0.75, 1e-12, distribution.cdf([0, 1, 2])]
    assert (distribution.quantile(q) == in_parts(distribution.quantile, q)).all()
    ends = distribution.interval(q[:3000])
    assert (ends[1] == in_parts(lambda level: distribution.interval(level)[1], q[:3000])).all()


@pytest.mark.parametrize("shape", [1e-8, 0.3, 1, 12, 1e3, 1e15])
def test_counts_that_each_have_their_own_total(shape):
    totals = RNG.integers(0, 999, 6000)
    for one in (
        ss.NegativeBinomial(shape=shape, mean=0.3),
        ss.BetaBinomial(trials=1, alpha=shape, beta=4),
    ):
        for sizes in (totals, totals + 1):
            x = RNG.binomial(sizes, 0.3)
            expected = in_parts(lambda n, k: one.over(n).log_pdf(k), sizes, x)  # noqa: B023
            close(one.over(sizes).log_pdf(x), expected, 1e-12, 1e-12)


def test_a_quantile_is_the_first_count_whose_exact_area_reaches_it():
    shape, mean = 10 ** RNG.uniform(1, 8, (2, 4000))
    counts = ss.NegativeBinomial(shape=shape, mean=mean)
    for q in (RNG.uniform(0.4, 0.5, 4000), 10 ** RNG.uniform(-200, -1, 4000)):
        k = counts.quantile(q)
        assert ((counts.cdf(k - 1) < q) & (q <= counts.cdf(k))).all()
        on_a_step = np.minimum(counts.cdf(k), 0.5)
        assert (counts.quantile(on_a_step) == k).all()
    end = counts.interval(1 - 2**-20)[1]
    assert ((counts.sf(end) <= 2**-21) & (counts.sf(end - 1) > 2**-21)).all()


@pytest.mark.parametrize("model", [ss.BayesNormal(), ss.BayesPoisson()], ids=repr)
def test_many_rows_in_groups_are_scored_as_a_few_are(model):
    x, key = RNG.poisson(4, 40_000), np.arange(40_000) % 7
    many, few = (model.fit(x, by=key).score_table(x[:n], by=key[:n]) for n in (None, 50))
    close(many[:50].drop("note", strict=False), few.drop("note", strict=False))
