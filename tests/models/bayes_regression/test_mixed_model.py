"""Groups that borrow from each other, against the dense formulas of the mixed model."""

import numpy as np
import pytest
from catalogue import same_tables
from helpers import close
from scipy import linalg

import suffstat as ss


def lines(sizes, spread, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    by = np.repeat(np.arange(len(sizes)), sizes)
    truth = [3, 2] + rng.normal(size=(len(sizes), 2)) * spread
    x = rng.normal(1, 2, (len(by), 1))
    return x, truth[by, 0] + truth[by, 1] * x[:, 0] + noise * rng.normal(size=len(by)), by, truth


def dense(x, y, by, cov, variance):
    """−2 ln of the restricted likelihood; the groups' coefficients; and their errors."""
    fixed = np.c_[np.ones(len(y)), x]
    random = linalg.block_diag(*(fixed[by == g] for g in np.unique(by)))
    count = random.shape[1] // 2
    between = np.kron(np.eye(count), cov)
    inverse = np.linalg.inv(variance * np.eye(len(y)) + random @ between @ random.T)
    information = fixed.T @ inverse @ fixed
    estimator = np.linalg.solve(information, fixed.T @ inverse)
    left = np.eye(len(y)) - fixed @ estimator
    cost = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
    cost += y @ left.T @ inverse @ left @ y + (len(y) - 2) * np.log(2 * np.pi)
    each = np.tile(estimator, (count, 1)) + between @ random.T @ inverse @ left
    miss = each @ random - np.eye(2 * count)
    return cost, each @ y, np.sqrt(np.diag(miss @ between @ miss.T + variance * each @ each.T))


@pytest.mark.parametrize("spread", [(2, 0.5), (2, 0), (0, 0), (300, 0.01)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_best_fit_with_groups_of_one_row_and_variances_of_0(spread, seed):
    x, y, by, _ = lines([1, 1, 2, 2, 3, 5, 8, 8, 13, 20], spread, seed)
    model = ss.BayesRegression("empirical").fit(x, y, by=by)
    cov, variance = model.prior.cov, model.residual_sd[0] ** 2
    cost, means, errors = dense(x, y, by, cov, variance)
    close(-2 * model.log_evidence, cost, 1e-9)
    close(model.table()["mean"], means, 1e-6)
    close(model.table()["sd"], errors, 1e-6)
    rng = np.random.default_rng(0)
    values, vectors = np.linalg.eigh(cov)
    root = vectors * np.sqrt(np.maximum(values, 0))
    for step in 10.0 ** rng.uniform(-3, 0, 30):
        other = root + step * rng.normal(size=(2, 2)) * (np.sqrt(np.diag(cov))[:, None] + 0.1)
        assert (
            dense(x, y, by, other @ other.T, variance * np.exp(step * rng.normal()))[0]
            > cost - 1e-7
        )


def test_offsets_units_and_batches_change_nothing(tmp_path):
    x, y, by, _ = lines([6] * 30, (2, 0.5))
    x, y = np.round(x * 1024) / 1024, np.round(y * 1024) / 1024
    plain, moved = ss.BayesRegression("empirical").fit(x, y, by=by), ss.BayesRegression("empirical")
    for start in range(2):
        moved.partial_fit((x[start::2] + 1e9) * 2.0**40, y[start::2] - 1e9, by=by[start::2])
    close(moved.coef_ * 2.0**40, plain.coef_, 1e-6)
    close(moved.log_pdf((x + 1e9) * 2.0**40, y - 1e9, by=by), plain.log_pdf(x, y, by=by), 1e-6)
    plain[7].save(tmp_path / "model")
    same_tables(ss.load(tmp_path / "model").table(), plain.table().filter(group=7).drop("group"))
    with pytest.raises(ss.InputError, match="one group of a pooled model"):
        plain[7].partial_fit(x, y)
    twice = ss.BayesRegression("empirical").fit(np.c_[x, 2 * x], y, by=by)
    close(twice.coef_[:, 0], plain.coef_[:, 0], 1e-6)
    assert twice.table()["note"][2] == "collinear with 'x0'"


def test_intervals_cover_and_a_new_group_is_scored_by_the_prior():
    x, y, by, truth = lines(np.arange(6000) % 6 + 1, (2, 0.5))
    seen = by < 3000
    model = ss.BayesRegression("empirical").fit(x[seen], y[seen], by=by[seen])
    lower, upper = model.table()["lower", "upper"].to_numpy().T
    assert np.mean(
        (lower < truth[:3000].ravel()) & (truth[:3000].ravel() < upper)
    ) == pytest.approx(0.95, abs=0.012)
    scored = model.score_table(x[~seen], y[~seen], by=by[~seen])
    assert set(scored["note"]) == {"a new group, scored by the prior"}
    assert (scored["tail_probability"] < 0.05).mean() == pytest.approx(0.05, abs=0.012)


def test_intervals_cover_when_the_spread_is_hard_to_tell_from_0():
    inside = []
    for seed in range(60):
        x, y, by, truth = lines([5] * 40, (0.2, 0.06), seed)
        lower, upper = (
            ss.BayesRegression("empirical").fit(x, y, by=by).table()["lower", "upper"].to_numpy().T
        )
        inside.append((lower < truth.ravel()) & (truth.ravel() < upper))
    assert 0.93 < np.mean(inside) < 0.99


def test_groups_that_fit_exactly_or_all_have_one_row():
    x, y, by, truth = lines([5] * 20, (2, 0.5), noise=0)
    model = ss.BayesRegression("empirical").fit(x, y, by=by)
    close(model.coef_[:, 0], truth[:, 1], 1e-8)
    close(model.prior.cov, np.cov(truth.T), 1e-4)
    model.fit(x, y, by=np.arange(100))
    assert not model.prior.cov.any()
    assert "no group has two rows" in model.table()["note"][0]
