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
    ss.Beta(alpha=2.5, beta=4),
    ss.BetaBinomial(alpha=2.5, beta=4, trials=20),
    ss.NegativeBinomial(shape=2.5, mean=4),
    ss.Categorical(prob=[0.2, 0.5, 0.3], categories=[-1, 2, 5]),
]
COV = [[2, 0.5], [0.5, 1]]
OTHERS = [
    ss.MultivariateNormal(mean=[1, 2], cov=COV),
    ss.MultivariateT(loc=[1, 2], scale_matrix=COV, dof=9),
    ss.Dirichlet(concentration=[2, 0.5, 3]),
    ss.Wishart(dof=6, scatter=COV),
]
JOINT = [
    ss.NormalGamma(mean=1, count=2, shape=3, rate=4),
    ss.NormalWishart(mean=[1, 2], count=2, dof=5, scatter=COV),
]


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


@each(OTHERS)
def test_draws_have_the_stated_moments(one):
    draws = one.sample(400_000, rng=0)
    close((draws.mean(axis=0) - one.mean) / one.sd, 0, 0, 0.01)
    close(draws.var(axis=0), one.var, 0.02)


def test_vector_densities_agree_with_scipy():
    _, t, dirichlet, wishart = OTHERS
    x = t.sample(5, rng=0)
    close(t.log_pdf(x), stats.multivariate_t([1, 2], COV, 9).logpdf(x))
    close(t.tail_probability(x), stats.f.sf(t.mahalanobis(x) ** 2 / 2, 2, 9))
    x = dirichlet.sample(5, rng=0)
    close(dirichlet.log_pdf(x), stats.dirichlet([2, 0.5, 3]).logpdf(x.T))
    close(
        dirichlet.pdf([[0.5, 0.6, 0.1], [1.1, -0.2, 0.1], [0, 0.5, 0.5], [0.5, 0, 0.5]]),
        [0, 0, 0, np.inf],
    )
    close(ss.Dirichlet(concentration=[1, 1, 2]).pdf([0, 0.5, 0.5]), 3)
    x, peer = wishart.sample(5, rng=0), stats.wishart(6, np.linalg.inv(COV))
    close(wishart.log_pdf(x), peer.logpdf(x.T))
    close(wishart.mode, peer.mode())
    assert not wishart.pdf([[[1, 2], [2, 1]], [[1, 0.5], [0, 1]]]).any()


def test_normal_wishart_draws_and_density():
    joint = JOINT[1]
    mean, precision = joint.sample(20_000, rng=0)
    assert stats.kstest(joint.marginal("mean").tail_probability(mean), "uniform").pvalue > 1e-3
    squares = 2 * np.einsum("ni,nij,nj->n", mean - [1, 2], precision, mean - [1, 2])
    assert stats.kstest(squares, stats.chi2(2).cdf).pvalue > 1e-3
    given = stats.multivariate_normal([1, 2], np.linalg.inv(2 * precision[0])).logpdf(mean[0])
    close(
        joint.log_pdf(mean, precision)[0], given + joint.marginal("precision").log_pdf(precision[0])
    )


@pytest.mark.parametrize("dof", [None, 0.7, 30])
def test_a_joint_density_is_its_marginal_times_its_conditional(dof):
    rng = np.random.default_rng(0)
    centre, matrix = rng.normal(size=4), np.cov(rng.normal(size=(4, 9)) * [[1e6], [1], [1e-6], [1]])
    joint = (
        ss.MultivariateT(loc=centre, scale_matrix=matrix, dof=dof)
        if dof
        else ss.MultivariateNormal(mean=centre, cov=matrix)
    )
    for x in joint.sample(5, rng=0):
        parts = joint.marginal([3, 0]).log_pdf(x[[3, 0]]) + joint.condition(
            {3: x[3], 0: x[0]}
        ).log_pdf(x[1:3])
        close(parts, joint.log_pdf(x), 1e-8)
        close(joint.marginal(1).log_pdf(x[1]), joint.marginal([1]).log_pdf(x[[1]]))
    for wrong in ([4], [0, 0], [], [0.5]):
        with pytest.raises(ss.InputError, match="positions"):
            joint.marginal(wrong)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.999])
@pytest.mark.parametrize(
    ("family", "ends"),
    [(ss.Normal, ends) for ends in [(3, 8), (-1e300, 1e308)]]
    + [(ss.Gamma, ends) for ends in [(3, 8), (1e-200, 3e-200), (1e-9, 1e9), (1e9, 1e9 + 1)]]
    + [
        (ss.Beta, ends)
        for ends in [
            (0.1, 0.3),
            (1e-12, 3e-12),
            (1e-9, 1 - 1e-9),
            (0.5, 0.5 + 1e-7),
            (0.9999, 0.99999),
        ]
    ],
)
def test_from_interval(family, ends, level):
    found = family.from_interval(*ends, level=level)
    close([found.cdf(ends[0]), found.sf(ends[1])], (1 - level) / 2, 1e-5)
    close(found.interval(level), ends, 1e-10)


@pytest.mark.parametrize(
    ("family", "ends"), [(ss.Normal, (2, 1)), (ss.Gamma, (0, 1)), (ss.Beta, (0.5, 1))]
)
def test_an_interval_that_no_member_has(family, ends):
    with pytest.raises(ss.InputError, match=r"lower|upper"):
        family.from_interval(*ends)


def test_from_guess_is_as_if_the_rows_had_been_seen():
    seen = ss.BayesNormal().fit([1, 3, 5]).posterior
    assert ss.NormalGamma.from_guess(mean=3, sd=2, count=3) == seen
    assert ss.NormalGamma.from_guess(mean=3, sd=2, count=1).shape == 0.5


@pytest.mark.parametrize(
    "batch",
    [
        ss.Gamma(shape=[1, 1.3, 40, 1e9], rate=2),
        ss.Beta(alpha=[1, 2.5, 1e6], beta=[1, 40, 3]),
        ss.StudentT(loc=1, scale=2, dof=[2, 7, 1e4]),
    ],
)
def test_many_draws_of_a_batch_have_each_its_own_distribution(batch):
    for areas in batch.cdf(batch.sample(200_000, rng=0)).T:
        assert stats.kstest(areas, "uniform").pvalue > 1e-3


def test_many_quantiles_at_once_are_those_of_scipy():
    rng = np.random.default_rng(0)
    counts, areas = ss.NegativeBinomial(shape=2.5, mean=40), rng.random(50_000)
    assert (counts.quantile(areas) == counts.to_scipy().ppf(areas)).all()
    repeated = ss.Beta(alpha=rng.integers(1, 9, (500, 2)), beta=rng.integers(1, 9, (500, 2)))
    close(repeated.interval(0.9), repeated.to_scipy().interval(0.9))
