"""Small inputs that are easy to get wrong. The values are from exact or 80-digit arithmetic."""

from itertools import permutations

import numpy as np
import pytest
from helpers import B, close
from sklearn.datasets import load_breast_cancer

import suffstat as ss

PCA_OF_B = [4.6899101285649, 0.3100898714351]
E = 2.0**-30
THIN = np.tile([[1, 1], [-1, -1], [E, -E], [-E, E]], (5, 1))


def test_variance_at_an_offset(route):
    close(route(ss.Gaussian(), 1e9 + np.array([[0.1], [0.2], [0.4]])).cov, 0.0155555497275467)


@pytest.mark.parametrize("rows", [B + 1e9, np.float32(B + 1e4)], ids=["offset", "float32"])
def test_pca_at_an_offset(route, rows):
    close(route(ss.PCA(), np.tile(rows, (5, 1))).explained_variance_, PCA_OF_B)


def test_posterior_at_an_offset(route):
    model = ss.BayesNormal(prior=ss.NormalGamma(mean=1e9 + 1, count=2, shape=2, rate=1))
    close(route(model, 1e9 + np.array([1.0, 2, 4])).posterior.rate, 4.4)


@pytest.mark.parametrize("rows", [np.full((100_000, 2), 1000.1, np.float32), np.full((7, 1), 0.7)])
def test_a_constant_has_no_variance_at_all(route, rows):
    model = route(ss.Gaussian(), rows)
    assert not model.cov.any()
    assert (model.mean == rows[0]).all()


@pytest.mark.parametrize(
    ("rows", "variance"), [(np.int8(25 * B), 2187.5), (np.int64(1e9 * B), 3.5e18)]
)
def test_integers_do_not_overflow(route, rows, variance):
    close(route(ss.Gaussian(), rows).cov[0, 0], variance)


def test_integers_beyond_float64_are_refused(route):
    with pytest.raises(ss.InputError, match="float64 cannot hold"):
        route(ss.Gaussian(), np.int64(B) + 2**60)


def test_a_long_integer_beside_floats_is_refused():
    with pytest.raises(ss.InputError, match=r"row 1.*float64 cannot hold"):
        ss.BayesNormal().fit([0.5, 2**60 + 1])


def test_density_with_far_apart_scales():
    model = ss.Gaussian(2).set_cov(np.diag([1e6, 1e-6]))
    close(model.log_pdf([0, 2e-3]), -3.83787706640935)


def test_distance_with_far_apart_scales(route):
    rows = B * [1e6, 1e-6]
    close(route(ss.Gaussian(), rows).mahalanobis(rows[1]) ** 2, 2.95238095238095)


def test_breast_cancer_has_full_rank(route):
    rows = load_breast_cancer().data
    model = route(ss.Gaussian(), rows)
    assert np.isfinite(model.log_pdf(rows)).all()
    close((model.mahalanobis(rows) ** 2).mean(), 30, 1e-9)


def test_pca_with_far_apart_scales(route):
    rows = np.array([[0, 0, 1], [1, 2, 0], [2, 1, 4], [5, 3, 2], [3, 3, 3]]) * [1e-6, 1, 1e6]
    variances = route(ss.PCA(), np.tile(rows, (6, 1))).explained_variance_
    close(variances, [2068965517241.4, 1.38620689655354, 7.13947503859067e-13], 1e-8)


def test_fit_resolves_a_thin_direction(tmp_path):
    np.savetxt(tmp_path / "thin.csv", THIN, delimiter=",", header="a,b", comments="")
    for data in (THIN, THIN.tolist(), tmp_path / "thin.csv"):
        model = ss.PCA(whiten=True).fit(data)
        close(model.explained_variance_, [1.05263157894737, 9.13012355777267e-19], 1e-6)
        close(model.transform(data).std(axis=0, ddof=1), 1, 1e-6)


def test_a_stream_gives_a_thin_direction_no_variance():
    model = ss.PCA(whiten=True).fit(iter([THIN]))
    close(model.explained_variance_, [1.05263157894737, 0])
    with pytest.raises(ss.UndefinedError, match="cannot whiten component 2"):
        model.transform(THIN)


def test_one_sign_for_all_row_orders(route):
    for rows in permutations([[0.1, 0.9], [0.3, 0.7], [0.8, 0.2], [0.6, 0.4]]):
        close(route(ss.PCA(1), np.array(rows)).components_, [[0.5**0.5, -(0.5**0.5)]])


@pytest.mark.parametrize("first", [1, 2])
def test_batches_forget_nothing(first):
    start, model = [[3, 0], [-3, 0]], ss.PCA(1)
    for batch in [start[:first], start[first:], *[[[0, 2], [0, -2]]] * 3]:
        model.partial_fit(batch)
    close(model.explained_variance_, 24 / 7)
    close(model.components_, [[0, 1]], atol=1e-15)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[0, 0], [1, 2], [2, 4], [5, 10]], "columns .*0.*1.* are linearly dependent"),
        ([[0, 1, 2], [1, 0, 5], [3, 3, 4]], "linearly dependent; add rows"),
        ([[1, 2]], "columns .*0.*1.* are constant"),
        ([[0, 0.7], [1, 0.7], [3, 0.7]], "column '?x?1'? is constant"),
        ([[0, 0, 1], [1, 2, 5], [2, 4, 2], [5, 10, 3]], "columns '?x?0'?, '?x?1'? are linearly"),
    ],
)
def test_a_singular_fit_has_no_density(route, rows, cause):
    rows = np.array(rows, dtype=float)
    model = route(ss.Gaussian(), rows)
    for method in (model.log_pdf, model.mahalanobis, model.tail_probability):
        with pytest.raises(ss.UndefinedError, match=cause):
            method(rows)
    close(model.mean, rows.mean(axis=0))
    draws = model.sample(50, rng=0) - model.mean
    assert np.linalg.matrix_rank(draws, 1e-9) == np.linalg.matrix_rank(model.cov, 1e-9)


@pytest.mark.parametrize(
    ("cov", "cause"),
    [
        ([[2, 9], [0, 2]], "symmetric"),
        (np.array([[1, 3], [3, 1]]) * 1e-10, "negative eigenvalue"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([[0, 1e-20], [1e-20, 1]], "negative eigenvalue"),
        ([[-1, 0], [0, 1]], "negative variance"),
    ],
)
def test_a_bad_covariance_is_refused(cov, cause):
    for build in (ss.Gaussian(2).set_cov, lambda cov: ss.MultivariateNormal(mean=[0, 0], cov=cov)):
        with pytest.raises(ss.InputError, match=cause):
            build(cov)


@pytest.mark.parametrize("prob", [[0.2, 0.2, 0.1], [1.5, -0.5], [np.nan, 1]])
def test_bad_probabilities_are_refused(prob):
    for build in (ss.Dice(len(prob)).set_prob, lambda prob: ss.Categorical(prob=prob)):
        with pytest.raises(ss.InputError, match="prob must"):
            build(prob)


def test_float32_probabilities_are_accepted():
    close(ss.Dice(4).set_prob(np.float32([1, 1, 1, 0]) / 3).prob, [1 / 3, 1 / 3, 1 / 3, 0])


@pytest.mark.parametrize("by", [None, [0, 1]])
@pytest.mark.parametrize("model", [ss.BayesNormal, ss.Dice])
def test_a_negative_weight_is_refused(model, by):
    with pytest.raises(ss.InputError, match=r"row 1, weights.*not negative"):
        model().fit([1, 2], weights=[1, -1], by=by)


def test_a_gap_is_skipped_and_counted(route):
    model = route(ss.BayesNormal(), np.array([1, np.nan, 2, 4]))
    assert (model.n, model.n_missing) == (3, 1)
    close(model.posterior.mean, 7 / 3)


def test_an_empty_batch_changes_nothing():
    for model, data in [
        (ss.Gaussian(), B),
        (ss.PCA(), B),
        (ss.BayesNormal(), B[:, 0]),
        (ss.Dice(), B[:, 0]),
    ]:
        before = model.fit(data).summary
        for empty in ([], data[:0], iter([])):
            assert model.partial_fit(empty, discount=0.5).summary == before


def test_large_shapes_and_far_tails():
    close(ss.Gamma(shape=1e12, rate=1).log_pdf(1e12), -14.734449091169)
    close(ss.StudentT(loc=0, scale=1, dof=3).log_pdf(1e160), -1472.45812378848)
    close(ss.Normal(mean=0, sd=1).cdf(-10), 7.61985302416053e-24)
    vague = ss.BayesNormal(prior=ss.Gamma(shape=0.001, rate=0.001), mean=0)
    assert vague.predictive.quantile(0.975) == np.inf


def test_narrow_integers_do_not_wrap(route):
    model = ss.BayesBernoulli(ss.Beta(alpha=101, beta=1))
    assert route(model, np.ones(200, np.uint8)).posterior.alpha == 301
    assert model.fit(np.uint8([200]), trials=np.uint8([200])).posterior.alpha == 301


@pytest.mark.parametrize("by", [None, ["a", "b"]])
def test_impossible_totals_are_refused(by):
    with pytest.raises(ss.InputError, match="row 1: 7 successes are impossible in 2 trials"):
        ss.BayesBernoulli().fit([1, 7], trials=2, by=by)
    with pytest.raises(ss.InputError, match=r"impossible in 2\.5 trials"):
        ss.BayesBernoulli().fit([1, 1], trials=[1, 2.5], by=by)
    with pytest.raises(ss.InputError, match="impossible with no exposure"):
        ss.BayesPoisson().fit([0, 1], exposure=0, by=by)
    with pytest.raises(ss.InputError, match="exposure must be finite and not negative"):
        ss.BayesPoisson().fit([0, 1], exposure=[1, -1], by=by)


@pytest.mark.parametrize("count", [2.5, -1])
@pytest.mark.parametrize("model", [ss.BayesPoisson, ss.BayesBernoulli])
def test_an_impossible_count_is_refused(route, model, count):
    with pytest.raises(ss.InputError, match="whole number of 0 or more"):
        route(model(), np.array([1, 0, count]))
    with pytest.raises(ss.InputError, match="whole number of 0 or more"):
        model().fit([1]).log_pdf(count)


def test_large_counts():
    close(ss.BayesBernoulli(ss.Beta(alpha=1e15, beta=3e15)).log_pdf(True), -1.38629436111989)
    close(ss.BayesPoisson(ss.Gamma(shape=3e15, rate=1e15)).log_pdf(2), -1.49592260322373)
    close(ss.Beta(alpha=1e12, beta=1e12).log_pdf(0.5), 13.9362927955994)
    t = ss.MultivariateT(loc=[0, 0], scale_matrix=np.eye(2), dof=1e16)
    close(t.log_pdf([2, 1]), -4.33787706640935)


def test_tiny_shapes_can_be_sampled():
    draws = ss.Dirichlet(concentration=[0.001] * 3).sample(1000, rng=0)
    close(draws.sum(axis=1), 1)
    close(draws.mean(axis=0), 1 / 3, 0.15)


def test_a_mode_at_the_edge():
    assert ss.Beta(alpha=0.5, beta=3).mode == 0


def test_one_rate_is_shared_over_an_exposure():
    model = ss.BayesPoisson(ss.Gamma(shape=3, rate=2))
    close(model.predictive_for(exposure=3).pdf(0), 0.064)
    close(np.exp(model.log_pdf(0, exposure=3)), 0.064)
