"""Every model, with data that suits it, for the tests that hold of them all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import suffstat as ss


class Kind(NamedTuple):
    make: Callable
    draw: Callable  # (generator, n) -> data


def numbers(rng, n):
    return rng.normal(3, 2, n)


def rows(rng, n):
    return rng.standard_normal((n, 3)) @ [[2, 1, 0], [0, 1, 0.5], [0, 0, 0.3]] + [1, -2, 5]


def rolls(rng, n):
    return rng.integers(1, 5, n)


def flips(rng, n):
    return rng.integers(0, 2, n)


def counts(rng, n):
    return rng.poisson(4, n)


COV = np.array([[4, 1, 0], [1, 2, 0.5], [0, 0.5, 1]])
NORMAL_WISHART = ss.NormalWishart(mean=[0, 1, 2], count=2, dof=5, scatter=COV)
NORMAL_GAMMA = ss.NormalGamma(mean=1, count=2, shape=3, rate=4)
PROPER = {
    "normal": Kind(lambda: ss.BayesNormal(NORMAL_GAMMA), numbers),
    "normal mean": Kind(lambda: ss.BayesNormal(ss.Normal(mean=1, sd=3), precision=0.3), numbers),
    "normal precision": Kind(lambda: ss.BayesNormal(ss.Gamma(shape=2, rate=5), mean=2), numbers),
    "multivariate": Kind(lambda: ss.BayesMultivariateNormal(NORMAL_WISHART), rows),
    "multivariate mean": Kind(
        lambda: ss.BayesMultivariateNormal(
            ss.MultivariateNormal(mean=[0, 1, 2], cov=COV[::-1, ::-1]), cov=COV
        ),
        rows,
    ),
    "multivariate precision": Kind(
        lambda: ss.BayesMultivariateNormal(ss.Wishart(dof=4, scatter=COV), mean=[1, -1, 4]), rows
    ),
    "bernoulli": Kind(lambda: ss.BayesBernoulli(ss.Beta(alpha=2, beta=0.5)), flips),
    "categorical": Kind(
        lambda: ss.BayesCategorical(ss.Dirichlet(concentration=[1, 0.5, 2, 3]), [4, 1, 2, 3]), rolls
    ),
    "poisson": Kind(lambda: ss.BayesPoisson(ss.Gamma(shape=2, rate=0.5), dispersion=1), counts),
}
GROUPED = PROPER | {
    "reference multivariate": Kind(ss.BayesMultivariateNormal, rows),
    "reference multivariate mean": Kind(lambda: ss.BayesMultivariateNormal(cov=COV), rows),
    "reference multivariate precision": Kind(
        lambda: ss.BayesMultivariateNormal(mean=[1, -1, 4]), rows
    ),
    "jeffreys poisson": Kind(lambda: ss.BayesPoisson(dispersion=1), counts),
    "gaussian": Kind(ss.Gaussian, rows),
    "shrunk gaussian": Kind(lambda: ss.Gaussian(shrinkage="oas"), rows),
    "dice": Kind(lambda: ss.Dice(4), rolls),
    "reference normal": Kind(ss.BayesNormal, numbers),
    "reference mean": Kind(lambda: ss.BayesNormal(precision=0.3), numbers),
    "reference precision": Kind(lambda: ss.BayesNormal(mean=2), numbers),
}
ALL = GROUPED | {"pca": Kind(lambda: ss.PCA(2), rows)}


class LastColumnRegression(ss.BayesRegression):
    """Takes the last column as its target, and so is called as the other models are."""

    def fit(self, data, **options):
        return super().fit(data[:, :-1], data[:, -1], **options)

    def partial_fit(self, data, **options):
        return super().partial_fit(data[:, :-1], data[:, -1], **options)

    def log_pdf(self, data, **options):
        return super().log_pdf(data[:, :-1], data[:, -1], **options)

    def tail_probability(self, data, **options):
        return super().tail_probability(data[:, :-1], data[:, -1], **options)


def regression(*arguments, **settings):
    return Kind(lambda: LastColumnRegression(*arguments, errors="classical", **settings), rows)


LINE_PRIOR = ss.NormalInverseGamma(mean=[3, 0, 1], cov=COV, shape=3, rate=2)
PROPER_REGRESSIONS = {
    "conjugate regression": regression(LINE_PRIOR),
    "conjugate regression through 0": regression(
        ss.NormalInverseGamma(mean=[0, 1], cov=COV[:2, :2], shape=2, rate=5), intercept=False
    ),
}
REGRESSIONS = PROPER_REGRESSIONS | {
    "regression": regression(),
    "regression through 0": regression(intercept=False),
    "ridge": regression("ridge"),
}


def each(kinds):
    return pytest.mark.parametrize("kind", kinds.values(), ids=kinds)


def same_tables(actual, expected, rtol=1e-9):
    assert actual.columns == expected.columns
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs.dtype.is_float():
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol * 1e-2, err_msg=ours.name)
        else:
            assert ours.to_list() == theirs.to_list()
