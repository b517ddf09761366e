from unittest.mock import Mock

import mpmath
import numpy as np
import pandas as pd
import pytest
from helpers import B, close, frame_of
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import suffstat as ss
from suffstat.io import passes as source_passes


def with_spectrum(n, dim, singular, seed=0):
    rng = np.random.default_rng(seed)
    left = rng.standard_normal((n, len(singular)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return left * singular @ np.linalg.qr(rng.standard_normal((dim, len(singular))))[0].T


def svd_variances(data):
    centred = data - data.mean(axis=0)
    return np.linalg.svd(centred - centred.mean(axis=0), compute_uv=False) ** 2 / (len(data) - 1)


def check_against_svd(model, data):
    expected, found = svd_variances(data)[: model.n_components_], model.explained_variance_
    resolved = expected > 1e-13 * expected[0]
    close(found[resolved], expected[resolved], 1e-8)
    close(found, expected, 1e-8, 1e-20 * expected[0])
    close(model.components_ @ model.components_.T, np.eye(len(found)), 0, 1e-9)
    close(model.transform(data).var(axis=0, ddof=1)[resolved], found[resolved], 1e-7)


SPECTRA = {
    "decaying": lambda k: 1 / np.arange(1, k + 1),
    "flat": lambda k: np.linspace(1, 0.9, k),
    "steep": lambda k: np.maximum(0.2 ** np.arange(k), 1e-11),
    "low rank": lambda k: np.array([3.0, 2, 1]),
    "repeated": lambda k: np.r_[[1.0] * 7, 0.5 / np.arange(1, k - 6)],
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(
    ("n", "dim", "wanted"),
    [
        (200, 12, None),
        (15, 40, None),
        (300, 100, 9),
        (30, 1100, None),
        (60, 1100, 9),
        (1000, 1100, 9),
        (1200, 1030, 9),
    ],
)
def test_every_shape_agrees_with_an_svd(n, dim, wanted, spectrum):
    data = with_spectrum(n, dim, SPECTRA[spectrum](min(n - 1, dim)))
    model = ss.PCA(wanted).fit(data)
    assert model.components_.shape == (wanted or min(n, dim), dim)
    check_against_svd(model, data)


@pytest.mark.parametrize("n", [40, 1100])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, frame_of, pd.DataFrame, np.float32]
)
def test_wide_data_with_an_offset_weights_and_gaps(n, form):
    rng = np.random.default_rng(0)
    data = np.float32(with_spectrum(n, 1200, 1e3 / np.arange(1, 40)) + 1e4).astype(float)
    data[:, 5], weights = 0.5, rng.integers(0, 3, n)
    repeated = np.repeat(data[1:], weights[1:], axis=0)
    data[0, 3], weights[0] = np.nan, 1
    for standardize in (False, True):
        with pytest.warns(ss.SkippedRowsWarning):
            model = ss.PCA(4, standardize=standardize).fit(form(data), weights=weights)
        expected = svd_variances(
            repeated / np.where(repeated.std(axis=0) * standardize, repeated.std(axis=0, ddof=1), 1)
        )
        assert (model.n, model.n_missing) == (len(repeated), 1)
        close(model.explained_variance_, expected[:4], 1e-9)
        close(model.explained_variance_ratio_, expected[:4] / expected.sum(), 1e-9)


@pytest.mark.parametrize("dim", [6, 30])
def test_a_stream_resolves_columns_of_any_scale(dim):
    rng = np.random.default_rng(dim)
    data = rng.standard_normal((80, dim)).cumsum(axis=1) * 10.0 ** rng.uniform(-12, 12, dim)
    with mpmath.workdps(90):
        scatter = mpmath.matrix(ss.Moments.from_data(data).scatter.tolist())
        expected = sorted(
            (float(x) / 79 for x in mpmath.eigsy(scatter, eigvals_only=True)), reverse=True
        )
    close(ss.PCA().partial_fit(data).explained_variance_, expected, 1e-9)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_streams_agree_with_fit(spectrum, batch):
    data = with_spectrum(3000, 20, SPECTRA[spectrum](20)) + 0.1
    whole, model = ss.PCA().fit(data).explained_variance_, ss.PCA()
    for start in range(0, 3000, batch):
        model.partial_fit(data[start : start + batch])
    close(model.explained_variance_, whole, 0, 1e-13 * whole[0])
    assert not model.explained_variance_[whole < 1e-16 * whole[0]].any()


def test_rounding_does_not_pile_up_over_many_updates():
    data, model = np.tile(B * 0.1, (25_000, 1)), ss.PCA()
    for row in data:
        model.partial_fit(row[None])
    close(model.explained_variance_, ss.PCA().fit(data).explained_variance_, 1e-14, 1e-16)


def test_a_second_pass_only_where_needed(monkeypatch):
    def passes(data, wanted):
        monkeypatch.setattr(source_passes, "read", read := Mock(wraps=source_passes.read))
        ss.PCA(wanted).fit(data)
        return read.call_count

    thin = with_spectrum(50, 3, [1, 0.5, 1e-7])
    assert passes(thin, 2) == passes(load_digits().data, None) == passes(B * [1e6, 1e-6], 2) == 1
    assert passes(thin, 3) == 2


def test_a_fit_without_a_summary_says_so():
    data = with_spectrum(10, 1025, [2, 1])
    model = ss.PCA(1).fit(data)
    for call in (
        lambda: model.partial_fit(data),
        lambda: ss.PCA().merge(model),
        lambda: model.summary,
    ):
        with pytest.raises(ss.UndefinedError, match="start with partial_fit"):
            call()
    close(ss.PCA(1).partial_fit(data).explained_variance_, model.explained_variance_)
    assert ss.PCA(1).fit(data[:, :1024]).partial_fit(data[:, :1024]).n == 20


@pytest.mark.parametrize("settings", [{"n_components": 10}, {"n_components": 0.9, "whiten": True}])
def test_it_matches_scikit_learns_exact_solver(settings):
    data = load_digits().data
    ours, theirs = ss.PCA(**settings).fit(data), PCA(**settings, svd_solver="full").fit(data)
    for name in (
        "components_",
        "mean_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "noise_variance_",
        "n_samples_",
        "n_components_",
        "n_features_in_",
    ):
        close(getattr(ours, name), getattr(theirs, name), 1e-10, 1e-11)
    scores = theirs.transform(data)
    close(ours.fit_transform(data), scores, 0, 1e-9)
    close(ours.inverse_transform(scores), theirs.inverse_transform(scores), 0, 1e-9)


def test_components_set_by_hand():
    model = ss.PCA().set_components([[0, 1]], mean=[1, 1])
    close(model.transform(B)[:, 0], B[:, 1] - 1)
    close(model.reconstruction_error(B), (B[:, 0] - 1) ** 2)
    assert not hasattr(model, "explained_variance_")
    close(model.fit(B).set_components([[0, 1]]).explained_variance_, 5 / 3)
    for wrong, cause in (([[1, 1]], "orthonormal"), ([[1, 0, 0]], "shape"), ([1, 0], "matrix")):
        with pytest.raises(ss.InputError, match=cause):
            model.set_components(wrong)


@pytest.mark.parametrize("wanted", [0, 3, 1.0, -1, True, "auto"])
def test_settings_are_checked_at_first_use(wanted):
    model = ss.PCA(wanted)
    with pytest.raises(ss.InputError, match="n_components"):
        model.fit(B)


def test_results_follow_a_change_of_settings():
    data = load_digits().data
    model = ss.PCA(5).fit(data).set_params(n_components=10)
    assert model.n_components_ == len(model.table()) == model.transform(data).shape[1] == 10
    close(model.transform(data), ss.PCA(10).fit_transform(data), 0, 1e-9)
    wide = ss.PCA(1).fit(with_spectrum(10, 1025, [2, 1])).set_params(n_components=2)
    with pytest.raises(ss.NotFittedError, match="fit again"):
        _ = wide.components_


def test_results_that_do_not_exist():
    with pytest.raises(ss.UndefinedError, match="one row"):
        _ = ss.PCA().fit(B[:1]).components_
    with pytest.raises(ss.UndefinedError, match="every column is constant"):
        _ = ss.PCA().fit(np.ones((3, 2))).explained_variance_ratio_


def test_it_works_in_a_pipeline_and_a_search():
    search = GridSearchCV(
        make_pipeline(ss.PCA(), RidgeClassifier()), {"pca__n_components": [2, 30]}
    )
    assert search.fit(*load_digits(return_X_y=True)).best_params_ == {"pca__n_components": 30}


@pytest.mark.parametrize("dim", [5, 200])
def test_reconstruction_error_on_either_route(dim):
    rows = np.random.default_rng(0).normal(1e6, np.arange(1, dim + 1), (300, dim))
    pca = ss.PCA(3, standardize=True).fit(rows)
    scaled = (rows - pca.mean_) / pca.scale_
    rest = scaled - scaled @ pca.components_.T @ pca.components_
    rows[0, -1] = rest[0, -1] = np.nan
    np.testing.assert_allclose(pca.reconstruction_error(rows), (rest**2).sum(axis=1), rtol=1e-11)
