import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from helpers import close
from scipy import linalg, stats

import suffstat as ss

RNG = np.random.default_rng(0)
FIRST, SECOND = (RNG.normal(size=(50, 3)) @ RNG.normal(size=(3, 3)) + x for x in (0, 1))
P, Q = ss.Gaussian().fit(FIRST), ss.Gaussian().fit(SECOND)


def exact(p, q):
    """(KL, Fréchet) by the textbook formulas, in 60 digits."""
    with mpmath.workdps(60):
        a, b = mpmath.matrix(p.cov.tolist()), mpmath.matrix(q.cov.tolist())
        shift = mpmath.matrix(p.mean.tolist()) - mpmath.matrix(q.mean.tolist())
        ratios, products = (mpmath.eig(x, right=False) for x in (b**-1 * a, a * b))
        kl = (sum(x - 1 - mpmath.log(x) for x in ratios) + (shift.T * b**-1 * shift)[0]) / 2
        spread = sum(a[j, j] + b[j, j] - 2 * mpmath.sqrt(x) for j, x in enumerate(products))
        return float(mpmath.re(kl)), float(mpmath.re(spread + (shift.T * shift)[0]))


def test_kl_is_the_mean_log_ratio_and_entropy_the_mean_surprise():
    draws = P.sample(400_000, rng=0)
    close(ss.kl_divergence(P, Q), (P.log_pdf(draws) - Q.log_pdf(draws)).mean(), 0.01)
    close(P.entropy, stats.multivariate_normal(P.mean, P.cov).entropy())


@pytest.mark.parametrize(("step", "rtol"), [(1, 1e-11), (1e-3, 1e-9), (1e-7, 1e-6)])
def test_both_keep_their_digits_as_the_two_come_close(step, rtol):
    near = ss.Gaussian().fit(FIRST + step * SECOND)
    close([ss.kl_divergence(P, near), ss.frechet_distance(P, near)], exact(P, near), rtol)
    assert ss.kl_divergence(P, P) == 0
    assert 0 <= ss.frechet_distance(P, P) < 1e-25


def test_frechet_is_the_fid_of_streamed_and_merged_features():
    merged = ss.Gaussian().fit(SECOND[:20]).merge(ss.Gaussian().fit(iter([SECOND[20:]])))
    root = linalg.sqrtm(P.cov @ Q.cov).real
    fid = ((P.mean - Q.mean) ** 2).sum() + np.trace(P.cov + Q.cov - 2 * root)
    close([ss.frechet_distance(P, merged), ss.frechet_distance(merged, P)], fid, 1e-10)


def test_offsets_change_neither_and_units_do_not_change_kl():
    units, far = [1e-8, 1, 1e8], [ss.Gaussian().fit(x + 1e9) for x in (FIRST, SECOND)]
    close([ss.kl_divergence(*far), ss.frechet_distance(*far)], exact(P, Q), 1e-5)
    close(
        ss.kl_divergence(*(ss.Gaussian().fit(x * units) for x in (FIRST, SECOND))), exact(P, Q)[0]
    )


def test_a_singular_covariance_has_a_distance_but_no_kl():
    across, up = (ss.MultivariateNormal(mean=[0, 0], cov=np.diag(x)) for x in ([4, 0], [0, 9]))
    close(ss.frechet_distance(across, up), 13)
    few = ss.Gaussian().fit(RNG.normal(size=(5, 30)))
    assert 0 <= ss.frechet_distance(few, few) < 1e-20
    for call in (lambda: ss.kl_divergence(few, few), lambda: few.entropy, lambda: up.entropy):
        with pytest.raises(ss.UndefinedError, match="singular"):
            call()


def test_columns_are_matched_by_name():
    p = ss.Gaussian().fit(pd.DataFrame(FIRST, columns=list("abc")))
    q = ss.PCA().fit(pd.DataFrame(SECOND, columns=list("abc"))[list("cab")])
    for other in (q, pickle.loads(pickle.dumps(q.distribution))):
        close(ss.kl_divergence(p, other), ss.kl_divergence(P, ss.PCA().fit(SECOND)), 1e-9)
    with pytest.raises(ss.InputError, match="no column 'c'"):
        ss.frechet_distance(p, ss.Gaussian().fit(pd.DataFrame(SECOND, columns=list("abd"))))


@pytest.mark.parametrize("divergence", [ss.kl_divergence, ss.frechet_distance])
def test_each_group_has_its_own(divergence):
    keys, weights = np.repeat(["a", "b", "void"], 50), np.repeat([1, 1, 0], 50)
    groups = ss.Gaussian().fit(np.r_[FIRST, SECOND, FIRST][:101], by=keys[:101])
    close(divergence(groups, Q)[:2], [divergence(P, Q), 0], atol=1e-20)
    assert np.isnan(divergence(groups, Q)[2]) == (divergence is ss.kl_divergence)
    with pytest.raises(ss.InputError, match="groups"):
        divergence(groups, ss.Gaussian().fit(np.r_[FIRST, FIRST, FIRST], by=weights))


def test_other_things_are_refused():
    for other, cause in (
        (FIRST, "ndarray"),
        (ss.Gaussian(2), "2"),
        (ss.Beta(alpha=1, beta=1), "Beta"),
    ):
        with pytest.raises(ss.InputError, match=cause):
            ss.kl_divergence(P, other)
    with pytest.raises(ss.NotFittedError):
        ss.kl_divergence(P, ss.Gaussian())
