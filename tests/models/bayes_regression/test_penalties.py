"""Conjugate priors and ridge, against dense formulas and SciPy's densities."""

import numpy as np
import pytest
from helpers import close
from scipy import optimize, stats
from shops import COLUMNS, design, reference, shops
from sklearn.linear_model import Ridge

import suffstat as ss

FRAME = shops(60)
MATRIX, Y = design(FRAME).to_numpy(), FRAME["y"].to_numpy()
ROOT = np.random.default_rng(0).normal(size=(6, 9))
PRIOR = ss.NormalInverseGamma(mean=np.arange(6), cov=ROOT @ ROOT.T, shape=2, rate=3)


def test_a_conjugate_prior(tmp_path):
    ss.BayesRegression(PRIOR, errors="classical").fit(FRAME, "y", columns=COLUMNS).save(
        tmp_path / "m"
    )
    model = ss.load(tmp_path / "m")
    cov = np.linalg.inv(np.linalg.inv(PRIOR.cov) + MATRIX.T @ MATRIX)
    close(model.posterior.cov, cov, 1e-8)
    close(model.posterior.mean, cov @ (np.linalg.solve(PRIOR.cov, PRIOR.mean) + MATRIX.T @ Y), 1e-9)
    marginal = stats.multivariate_t(
        MATRIX @ PRIOR.mean, 1.5 * (np.eye(60) + MATRIX @ PRIOR.cov @ MATRIX.T), 4
    )
    close(model.log_evidence, marginal.logpdf(Y), 1e-9)
    # Bayes' rule, at any one value.
    beta, variance = model.posterior.mean + 0.1, 4.0
    likelihood = stats.norm(MATRIX @ beta, 2).logpdf(Y).sum()
    close(
        model.posterior.log_pdf(beta, variance),
        PRIOR.log_pdf(beta, variance) + likelihood - model.log_evidence,
        1e-8,
    )
    with pytest.raises(ss.InputError, match="6 coefficients, but there are 2 terms"):
        model.fit(FRAME, "y", columns="x")


def test_a_posterior_serves_as_the_next_prior():
    first = ss.BayesRegression(errors="classical").fit(FRAME[:30], "y", columns=COLUMNS)
    second = ss.BayesRegression(first.posterior, errors="classical").fit(
        FRAME[30:], "y", columns=COLUMNS
    )
    close(second.table()["sd"], reference(FRAME).bse, 1e-8)
    close(second.table()["mean"], reference(FRAME).params, 1e-8)


def test_a_normal_gamma_speaks_of_each_coefficient():
    prior = ss.NormalGamma(mean=1, count=2, shape=3, rate=4)
    model = ss.BayesRegression(prior).fit(FRAME, "y", columns=[])
    close(model.log_evidence, ss.BayesNormal(prior).fit(Y).log_evidence)
    with pytest.raises(ss.UndefinedError, match="improper"):
        _ = ss.BayesRegression().fit(FRAME, "y", columns=[]).log_evidence


def test_robust_errors_keep_the_priors_share_of_the_doubt():
    model = ss.BayesRegression(PRIOR, errors="robust").fit(FRAME, "y", columns=COLUMNS)
    bread = np.linalg.inv(np.linalg.inv(PRIOR.cov) + MATRIX.T @ MATRIX)
    sizes = model.residuals(FRAME) / (1 - np.diag(MATRIX @ bread @ MATRIX.T))
    meat = (MATRIX.T * sizes**2) @ MATRIX + model.residual_sd**2 * np.linalg.inv(PRIOR.cov)
    close(model.posterior.marginal("coefficients").scale_matrix, bread @ meat @ bread, 1e-7)


@pytest.mark.parametrize(("n", "dim"), [(80, 5), (40, 60), (40, 200)])
def test_ridge_has_the_penalty_of_most_evidence(n, dim):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, 3)) @ rng.normal(size=(3, dim)) + rng.normal(size=(n, dim))
    y = x @ rng.normal(size=dim) / np.sqrt(dim) + rng.normal(size=n) * 2
    x *= 10.0 ** rng.integers(-6, 6, dim)
    model, z = ss.BayesRegression("ridge").fit(x, y), stats.zscore(x)
    basis = np.linalg.qr(np.c_[np.ones(n), np.eye(n)])[0][:, 1:]  # Of all but the intercept.

    def cost(log_penalty):
        kernel = basis.T @ (np.eye(n) + z @ z.T / np.exp(log_penalty)) @ basis
        squares = y @ basis @ np.linalg.solve(kernel, y @ basis)
        return (np.linalg.slogdet(kernel)[1] + (n - 1) * np.log(squares)) / 2

    best = optimize.minimize_scalar(cost, bounds=(-3, 9), options={"xatol": 1e-8})
    close(model.penalty, np.exp(best.x), 1e-5)
    close(model.predict(x), Ridge(model.penalty).fit(z, y).predict(z), 1e-8)
    close(model.r_squared, model.score(x, y), 1e-8)
    fewer = ss.BayesRegression("ridge").fit(x[:, :3], y)
    z = z[:, :3]
    close(model.log_evidence - fewer.log_evidence, cost(np.log(fewer.penalty)) - best.fun, 1e-7)
