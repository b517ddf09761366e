import numpy as np
import pytest
from catalogue import COV, NORMAL_GAMMA, NORMAL_WISHART, PROPER, rows
from helpers import close
from scipy import integrate, stats

import suffstat as ss

ONE_COLUMN = [
    ({"prior": NORMAL_GAMMA}, {"prior": ss.NormalWishart(mean=[1], count=2, dof=6, scatter=[[8]])}),
    (
        {"prior": ss.Normal(mean=1, var=9), "precision": 0.5},
        {"prior": ss.MultivariateNormal(mean=[1], cov=[[9]]), "cov": [[2]]},
    ),
    (
        {"prior": ss.Gamma(shape=2, rate=5), "mean": 2},
        {"prior": ss.Wishart(dof=4, scatter=[[10]]), "mean": [2]},
    ),
    ({}, {}),
    ({"precision": 0.5}, {"cov": [[2]]}),
    ({"mean": 2}, {"mean": [2]}),
]


@pytest.mark.parametrize(("scalar", "vector"), ONE_COLUMN)
def test_with_one_column_it_is_bayes_normal(scalar, vector):
    data = np.array([[1.2], [3.4], [0.7], [2.9]])
    one, many = ss.BayesNormal(**scalar).fit(data), ss.BayesMultivariateNormal(**vector).fit(data)
    for name in many.table().drop("variable", "note").columns:
        close(many.table()[name], one.table()[name])
    close(many.log_pdf(data), one.log_pdf(data))
    close(many.tail_probability(data), one.tail_probability(data))
    if "prior" in scalar:
        close(many.log_evidence, one.log_evidence)


@pytest.mark.parametrize("name", ["multivariate", "multivariate mean", "multivariate precision"])
def test_bayes_rule_holds_at_any_parameter(name):
    data, model = rows(np.random.default_rng(0), 6), PROPER[name].make()
    for seed in range(3):
        drawn = model.fit(data).posterior.sample(1, rng=seed)
        point = [x[0] for x in drawn] if name == "multivariate" else [drawn[0]]
        mean = [1, -1, 4] if "precision" in name else point[0]
        cov = COV if "mean" in name else np.linalg.inv(point[-1])
        joint = (
            model.prior.log_pdf(*point) + stats.multivariate_normal(mean, cov).logpdf(data).sum()
        )
        close(model.posterior.log_pdf(*point) + model.log_evidence, joint, 1e-10)


def test_an_unknown_mean_against_quadrature():
    data, cov, axis = [[1, 2], [0, 3]], COV[:2, :2], np.linspace(-12, 12, 601)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    joint = stats.multivariate_normal([0, 1], 3).pdf(grid) * np.prod(
        [stats.multivariate_normal(x, cov).pdf(grid) for x in data], axis=0
    )
    evidence = integrate.simpson(integrate.simpson(joint, x=axis), x=axis)
    model = ss.BayesMultivariateNormal(
        ss.MultivariateNormal(mean=[0, 1], cov=3 * np.eye(2)), cov=cov
    ).fit(data)
    close(model.log_evidence, np.log(evidence))
    close(model.posterior.pdf(grid), joint / evidence, 1e-10)


@pytest.mark.parametrize("known", [True, False])
def test_an_unknown_precision_against_quadrature(known):
    """Over the precision's Cholesky factor [[a, 0], [b, c]], whose Jacobian is 4a²c."""
    data, scatter, mean = np.array([[1, 2], [0, -1.5], [0.5, 1]]), COV[:2, :2], np.array([0.2, 0])
    axes = np.linspace(0.04, 4, 100), np.linspace(-5, 5, 126), np.linspace(0.04, 5, 125)
    a, b, c = np.meshgrid(*axes, indexing="ij")
    precision = np.moveaxis([[a * a, a * b], [a * b, b * b + c * c]], (0, 1), (-2, -1))
    # Given the precision, the rows are jointly Normal; an unknown mean correlates them.
    between = np.eye(3) + (0 if known else 1 / 2)
    squares = (data - mean).T @ np.linalg.solve(between, data - mean)
    likelihood = (
        (a * c / (2 * np.pi)) ** 3
        / np.linalg.det(between)
        * np.exp(-(precision * squares).sum(axis=(-2, -1)) / 2)
    )
    prior = (a * c) ** 3 * np.exp(-(precision * scatter).sum(axis=(-2, -1)) / 2)
    evidence = (prior * likelihood * a * a * c).sum() / (prior * a * a * c).sum()
    if known:
        model = ss.BayesMultivariateNormal(ss.Wishart(dof=6, scatter=scatter), mean=mean)
    else:
        model = ss.BayesMultivariateNormal(
            ss.NormalWishart(mean=mean, count=2, dof=6, scatter=scatter)
        )
    close(model.fit(data).log_evidence, np.log(evidence), 1e-6)
    weights = prior * likelihood * a * a * c
    close(
        model.posterior.marginal("precision").mean,
        np.tensordot(weights, precision, 3) / weights.sum(),
        1e-6,
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([[1, 2, 3], [0, 1, 5]], "more than 3 usable rows"),
        (np.c_[np.eye(6)[:, :2], np.ones(6)], "column 2 is constant"),
    ],
)
def test_few_rows_or_a_constant_column_need_a_proper_prior(data, cause):
    assert np.isfinite(ss.BayesMultivariateNormal(NORMAL_WISHART).fit(data).log_pdf(data)).all()
    with pytest.raises(ss.UndefinedError, match=cause):
        ss.BayesMultivariateNormal().fit(data).log_pdf(data)


@pytest.mark.parametrize("make", [ss.Gaussian, ss.BayesMultivariateNormal])
def test_impute_gives_conditional_means(make):
    rng = np.random.default_rng(0)
    data, by = rng.normal(size=(300, 5)).cumsum(axis=1) * [1e5, 1, 1, 1e-5, 1], np.arange(300) % 2
    gappy = np.where(rng.random(data.shape) < 0.4, np.nan, data)
    model = make().fit(data, by=by)
    filled = model.impute(gappy, by=by)
    close(filled[by == 0], model[0].impute(gappy[by == 0]))
    for row, found, key in zip(gappy, filled, by.tolist(), strict=True):
        seen, joint = (
            ~np.isnan(row),
            getattr(model[key], "distribution", None) or model[key].predictive,
        )
        assert (found[seen] == row[seen]).all()
        if not seen.all():
            close(
                found[~seen], joint.condition({j: row[j] for j in np.flatnonzero(seen)}).mode, 1e-9
            )
    assert np.isnan(model.impute([[np.nan] * 5], by=[7])).all()
    with pytest.raises(ss.InputError, match="infinite"):
        model[0].impute([[np.inf, np.nan, 0, 0, 0]])
