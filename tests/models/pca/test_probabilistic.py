import dask.array as da
import numpy as np
import pytest
from helpers import close, frame_of
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import suffstat as ss
from suffstat.models.core.incomplete import incomplete_rows


def factor_rows(n, dim, count=3, seed=0):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(count, dim)) * np.arange(count, 0, -1)[:, None]
    return rng.normal(size=(n, count)) @ loadings + rng.normal(5, 0.5, (n, dim))


def with_gaps(data, share=0.2):
    return np.where(np.random.default_rng(1).random(data.shape) < share, np.nan, data)


@pytest.mark.parametrize(("dim", "count"), [(6, 1), (6, 5), (6, None), (120, 4)])
def test_it_matches_scikit_learn(dim, count):
    data, new = np.split(factor_rows(320, dim), [300])
    ours, theirs = ss.PCA(count, whiten=True).fit(data), PCA(count, svd_solver="full").fit(data)
    close(ours.get_covariance(), theirs.get_covariance(), 0, 1e-10)
    close(ours.get_precision(), theirs.get_precision(), 0, 1e-10)
    close(ours.score_samples(new), theirs.score_samples(new), 1e-10)
    close(ours.score(da.from_array(new, (7, dim))), theirs.score(new), 1e-10)
    close(ss.PCA(count).fit(data + 1e9).score_samples(new + 1e9), ours.score_samples(new), 1e-5)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("n", "dim"), [(100, 8), (20, 100), (20, 1030)])
def test_the_density_is_that_of_its_covariance_which_keeps_the_total(n, dim, standardize):
    data = factor_rows(n, dim) * np.linspace(1, 9, dim)
    model = ss.PCA(2, standardize=standardize).fit(data)
    cov, scaled = model.get_covariance(), data / model.scale_
    close((np.diag(cov) / model.scale_**2).sum(), scaled.var(axis=0, ddof=1).sum())
    normal = stats.multivariate_normal(
        model.mean_, stats.Covariance.from_cholesky(np.linalg.cholesky(cov))
    )
    close(model.score_samples(data), normal.logpdf(data), 1e-9)


def test_a_thin_noise_keeps_its_digits():
    data = load_breast_cancer().data
    close(ss.PCA(29).fit(data).score_samples(data), ss.PCA().fit(data).score_samples(data), 0, 1e-6)


@pytest.mark.parametrize("sd", [1e-6, 8e-7, 5e-7])
def test_a_noise_too_thin_for_any_one_direction_is_found_in_their_sum(sd):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 80)) + rng.normal(0, sd, (300, 80))
    values = np.linalg.svdvals(data - data.mean(axis=0)) ** 2 / 299
    values[3:] = values[3:].mean()
    expected = -(np.log(2 * np.pi * values).sum() + 80 * 299 / 300) / 2
    close(ss.PCA(3).fit(data).score(data), expected, 0, 0.05)


def test_with_no_noise_left_there_is_no_density():
    digits = load_digits().data
    with pytest.raises(ss.UndefinedError, match="at most n_components=60"):
        ss.PCA().fit(digits).score(digits)
    assert np.isfinite(ss.PCA(60).fit(digits).score(digits))
    assert "log_pdf" not in ss.PCA(61).fit(digits).score_table(digits[:2]).columns


@pytest.mark.parametrize("table", [load_iris, load_wine, load_diabetes])
def test_mle_chooses_as_scikit_learn_does_on_real_tables(table):
    data = table().data
    expected = PCA("mle", svd_solver="full").fit(data).n_components_
    assert ss.PCA("mle").fit(data).n_components_ == expected
    assert ss.PCA("mle").partial_fit(data * 1e-30).n_components_ == expected


def test_mle_is_not_misled_by_constant_columns_or_as_many_columns_as_rows():
    data = factor_rows(40, 40)
    assert ss.PCA("mle").fit(data).n_components_ == 3
    assert ss.PCA("mle").fit(np.c_[data[:, :20], np.ones(40)]).n_components_ == 3
    assert ss.PCA("mle").fit(data[:, :4] @ data[:4, :9]).n_components_ == 4  # No noise at all.
    digits = load_digits().data
    model = ss.PCA("mle").fit(digits)
    assert model.n_components_ == PCA("mle").fit(digits[:, digits.any(axis=0)]).n_components_
    assert np.isfinite(model.score(digits))


def test_mle_on_weak_factors_ties_and_too_few_rows():
    for seed in range(12):
        data = np.random.default_rng(seed).normal(size=(60, 12)) * np.linspace(1, 1 + seed / 3, 12)
        assert ss.PCA("mle").fit(data).n_components_ == PCA("mle").fit(data).n_components_
    axes = np.diag([9, 9, 1, 1, 1, 1])
    assert ss.PCA("mle").fit(np.tile(np.r_[axes, -axes], (9, 1))).n_components_ == 2
    for dim in (20, 1100):
        with pytest.raises(ss.UndefinedError, match="as many rows"):
            ss.PCA("mle").fit(factor_rows(10, dim))


@pytest.mark.parametrize(
    ("missing", "n", "dim"), [("skip", 300, 10), ("em", 300, 10), ("skip", 30, 200)]
)
def test_a_search_finds_the_number_of_factors(missing, n, dim):
    data = with_gaps(factor_rows(n, dim), 0.2 * (missing == "em"))
    search = GridSearchCV(ss.PCA(missing=missing), {"n_components": [1, 2, 3, 8]}, cv=3)
    assert search.fit(data).best_params_ == {"n_components": 3}


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_mle_does_not_take_filled_gaps_for_evidence(share, tmp_path):
    ss.PCA("mle", missing="em").fit(with_gaps(factor_rows(1000, 20), share)).save(tmp_path / "m")
    assert ss.load(tmp_path / "m").n_components_ == 3


def test_with_gaps_the_axes_are_those_of_the_likeliest_covariance():
    data = with_gaps(factor_rows(300, 6))
    model, full = ss.PCA(2, missing="em").fit(data), ss.Gaussian(missing="em").fit(data)
    values, vectors = np.linalg.eigh(full.cov * full.n / (full.n - 1))
    close(model.explained_variance_, values[:-3:-1])
    close(np.abs(model.components_ @ vectors[:, :-3:-1]), np.eye(2), 0, 1e-10)
    close(model.set_params(n_components=None).impute(data), full.impute(data), 0, 1e-9)


@pytest.mark.parametrize(("n", "dim"), [(200, 6), (40, 90), (30, 1030)])
def test_rows_with_gaps_are_filled_transformed_and_scored(n, dim):
    data = with_gaps(factor_rows(n, dim) * np.linspace(1, 3, dim))
    data[0], data[1] = np.nan, 1.0
    model = ss.PCA(3, standardize=True, missing="em").fit(data)
    assert (model.n, model.n_missing) == (n - 1, 1)
    filled, scores = model.impute(data), model.score_samples(data)
    for at in np.flatnonzero(np.isnan(data).any(axis=1))[1:3]:
        seen = np.flatnonzero(~np.isnan(data[at]))
        given = model.distribution.condition(dict(zip(seen, data[at, seen], strict=True)))
        close(np.delete(filled[at], seen), given.mean, 1e-8)
        close(scores[at], model.distribution.marginal(seen).log_pdf(data[at, seen]), 1e-9)
    close(model.transform(data), model.transform(filled), 0, 1e-9)
    close(model.reconstruction_error(data)[1:], model.reconstruction_error(filled)[1:], 1e-9)
    assert np.isnan([scores[0], model.reconstruction_error(data)[0]]).all()
    assert np.isnan(model.set_params(missing="skip").transform(data[np.isnan(data).any(1)])).all()


def test_with_few_rows_the_components_themselves_are_the_likeliest():
    data = with_gaps(factor_rows(25, 20), 0.3)
    model = ss.PCA(3, missing="em").fit(data)
    cov, by_mean, by_cov, total = (
        model.get_covariance() * 24 / 25,
        np.zeros(20),
        np.zeros((20, 20)),
        0,
    )
    for row in data - model.mean_:
        seen = np.ix_(*[np.flatnonzero(~np.isnan(row))] * 2)
        inverse, centred = np.linalg.inv(cov[seen]), row[~np.isnan(row)]
        by_mean[~np.isnan(row)] += inverse @ centred
        by_cov[seen] += np.outer(inverse @ centred, inverse @ centred) - inverse
        total += stats.multivariate_normal(cov=cov[seen]).logpdf(centred)
    close([*by_mean, *(by_cov @ model.components_.T).flat, np.trace(by_cov)], 0, 0, 1e-4)
    close(model.log_likelihoods[-1], total, 1e-10)
    assert np.diff(model.log_likelihoods).min() > -1e-11 * abs(total)


@pytest.mark.parametrize("dim", [20, 1030])
def test_few_rows_by_any_source_with_weights_and_an_offset(dim, tmp_path, monkeypatch):
    data = with_gaps(np.round(factor_rows(16, dim) * 1024) / 1024)
    weights = np.arange(16) % 2 + 1
    repeated = np.repeat(data, weights, axis=0)
    expected = ss.PCA(2, missing="em").fit(data, weights=weights)
    np.save(tmp_path / "rows.npy", repeated)
    monkeypatch.setattr(incomplete_rows, "HELD_FLOATS", 10)
    sources = [repeated + 1e9, tmp_path / "rows.npy", frame_of(repeated)]
    for source in [*sources, da.from_array(repeated, (12, dim))]:
        model = ss.PCA(2, missing="em").fit(source)
        close(model.explained_variance_, expected.explained_variance_, 1e-6)
        close(model.components_, expected.components_, 0, 1e-6)
    model.save(tmp_path / "model")
    close(ss.load(tmp_path / "model").impute(data), model.impute(data))
    with pytest.raises(ss.InputError, match="n_components to a small whole number"):
        ss.PCA(missing="em").fit(data)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_rows_that_lie_in_a_plane_are_filled_exactly_and_the_likelihood_never_falls(count):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 40))
    model = ss.PCA(count, missing="em").fit(data := with_gaps(truth))
    assert np.diff(model.log_likelihoods).min() > -1e-3
    close(model.impute(data), truth, 0, 1e-6)


def test_components_that_the_cells_cannot_settle_are_refused():
    noise = np.random.default_rng(0).normal(size=(12, 40))
    with pytest.raises(ss.UndefinedError, match="could fit any values exactly"):
        ss.PCA(9, missing="em").fit(with_gaps(noise, 0.3))
    data = with_gaps(factor_rows(40, 30) * np.r_[1e8, np.ones(29)])
    with pytest.raises(ss.UndefinedError, match="standardize=True"):
        ss.PCA(3, missing="em").fit(data)
    assert ss.PCA(3, standardize=True, missing="em").fit(data).explained_variance_[2] > 1
    with pytest.raises(ss.InputError, match="data that can be read again"):
        ss.PCA(3, missing="em").fit(iter([with_gaps(noise)]))


def test_a_pipeline_learns_from_rows_with_gaps():
    data, labels = load_wine(return_X_y=True)
    pipeline = make_pipeline(ss.PCA(4, standardize=True, missing="em"), RidgeClassifier())
    data = with_gaps(data)
    assert cross_val_score(pipeline, data, labels, cv=3).mean() > 0.88
    data[0] = np.nan
    assert pipeline.fit(data, labels).score(data, labels) > 0.88


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
@pytest.mark.parametrize("model", [ss.PCA, ss.Gaussian])
def test_scikit_learns_checks_with_em(model):
    estimator_checks.check_estimator(model(missing="em"), on_skip=None)
