"""What all distributions share, with SciPy as the reference at ordinary parameters."""

import pickle

import numpy as np
import pytest
from helpers import close
from scipy import stats

import suffstat as ss

SCALARS = [
    ss.Normal(mean=1, precision=3),
    ss.StudentT(loc=1, scale=2, dof=7),
    ss.Gamma(shape=2.5, rate=3),
    ss.RootInverseGamma(shape=6, rate=3),
    ss.Categorical(prob=[0.2, 0.5, 0.3], categories=[-1, 2, 5]),
]
COV = [[2, 0.5], [0.5, 1]]
OTHERS = [ss.MultivariateNormal(mean=[1, 2], cov=COV)]
JOINT = [ss.NormalGamma(mean=1, count=2, shape=3, rate=4)]


def each(distributions):
    return pytest.mark.parametrize("one", distributions, ids=lambda one: type(one).__name__)


@each(SCALARS)
def test_scalars_agree_with_scipy(one):
    peer, areas = one.to_scipy(), np.array([0.001, 0.3, 0.6, 0.99])
    x = np.r_[one.quantile(areas), -3, 0, 0.25, np.nan]
    close(x[:4], peer.ppf(areas))
    close(one.interval(0.9), peer.interval(0.9))
    close([one.mean, one.var, one.sd], [peer.mean(), peer.var(), peer.std()])
    close(one.log_pdf(x), (getattr(peer, "logpdf", None) or peer.logpmf)(x))
    close(one.cdf(x), peer.cdf(x))
    close(one.sf(x), peer.sf(x), atol=1e-15)
    assert one.pdf(one.mode) >= one.pdf(one.quantile(np.linspace(0.01, 0.99, 99))).max() * (
        1 - 1e-12
    )
    assert one.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert one.pdf([-np.inf, np.inf]).tolist() == [0, 0]


@each(SCALARS)
def test_draws_follow_the_cdf(one):
    draws, points = one.sample(600_000, rng=0), one.quantile([0.01, 0.25, 0.5, 0.9])
    close((draws[:, None] <= points).mean(axis=0), one.cdf(points), 0, 0.003)


@each(SCALARS + OTHERS + JOINT)
def test_parameters_are_frozen_checked_and_readable(one):
    assert type(one)(**one.parameters) == one == pickle.loads(pickle.dumps(one))
    assert eval(repr(one), {type(one).__name__: type(one)}) == one
    with pytest.raises(TypeError):
        type(one)(*one.parameters.values())
    for name, value in one.parameters.items():
        with pytest.raises(AttributeError):
            setattr(one, name, value)
        for wrong in (np.multiply(value, np.nan), "text"):
            with pytest.raises(ss.InputError, match=name):
                type(one)(**one.parameters | {name: wrong})


@each(SCALARS + OTHERS)
@pytest.mark.parametrize("n", [3, 40_000])
def test_a_batch_broadcasts(one, n):
    name, value = next(iter(one.parameters.items()))
    other = np.flip(value) if np.ndim(value) else value / 2
    batch = type(one)(**one.parameters | {name: [value, other]})
    assert (batch.batch_shape, batch[0]) == ((2,), one)
    x = one.sample(n, rng=0)
    assert batch.sample(n, rng=0).shape == (n, 2, *x.shape[1:])
    close(batch.log_pdf(x[:, None]), np.c_[one.log_pdf(x), batch[1].log_pdf(x)])
    close(batch[np.zeros(n, int)].log_pdf(x), one.log_pdf(x))


def test_a_moment_that_does_not_exist():
    with pytest.raises(ss.UndefinedError, match="no mean"):
        _ = ss.StudentT(loc=0, scale=1, dof=1).mean
    close(ss.StudentT(loc=0, scale=1, dof=[1, 2, 4]).var, [np.nan, np.nan, 2])


def test_a_normal_names_its_spread():
    assert ss.Normal(mean=0, sd=2) == ss.Normal(mean=0, var=4) == ss.Normal(mean=0, precision=0.25)
    for spreads in ({}, {"sd": 1, "var": 1}, {"sd": 0}):
        with pytest.raises(ss.InputError):
            ss.Normal(mean=0, **spreads)


def test_gamma_at_zero():
    close(ss.Gamma(shape=[0.5, 1, 2], rate=3).pdf(0), [np.inf, 3, 0])


def test_normal_gamma_draws_have_its_marginals():
    draws = JOINT[0].sample(20_000, rng=0)
    for name, values in {**draws._asdict(), "sd": draws.precision**-0.5}.items():
        assert stats.kstest(values, JOINT[0].marginal(name).cdf).pvalue > 1e-3
