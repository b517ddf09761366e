import tracemalloc

import dask.array as da
import numpy as np
import pytest
from helpers import close
from scipy import sparse

import suffstat as ss


def counts(n, dim, density=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((n, dim)) < density) * rng.poisson(300 / np.arange(1, dim + 1) + 1, (n, dim))


def agree(model, expected, data, rtol=1e-9):
    close(model.explained_variance_, expected.explained_variance_, rtol, 1e-18)
    close(model.explained_variance_ratio_, expected.explained_variance_ratio_, rtol, 1e-18)
    close(model.mean_, expected.mean_)
    close(model.components_ @ model.components_.T, np.eye(model.n_components_), 0, 1e-9)
    variances = model.transform(sparse.csr_array(data)).var(axis=0, ddof=1)
    close(variances, model.transform(data).var(axis=0, ddof=1), 1e-8, 1e-15)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("n", "dim", "wanted"),
    [(200, 30, None), (200, 30, "mle"), (90, 1100, 5), (40, 1100, 0.8), (1200, 1030, 3)],
)
def test_every_shape_agrees_with_dense_rows(n, dim, wanted, standardize):
    data = counts(n, dim).astype(float)
    data[:, 1], data[:, 2] = 0.7, 1e9 + np.arange(n) % 9
    weights = np.arange(n) % 3 + 1
    model, expected = (
        ss.PCA(wanted, standardize=standardize).fit(x, weights=weights)
        for x in (sparse.csr_array(data), data)
    )
    agree(model, expected, data)
    close(model.transform(sparse.csr_array(data))[:, :2], expected.transform(data)[:, :2], 0, 1e-6)
    if wanted in (3, 5):
        for verb in (model.score_samples, model.reconstruction_error):
            close(verb(sparse.csr_array(data)), verb(data), 1e-9)
            close(verb(sparse.csr_array(data[:1])), verb(data[:1]), 1e-9)


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda x: [sparse.csr_array(x[:30]), sparse.csr_array(x[30:])],
        lambda x: iter([sparse.csr_array(x[:30]), x[30:]]),
        lambda x: da.from_array(x, (30, 20)).map_blocks(sparse.csr_array),
    ],
)
def test_every_form(form):
    data = counts(100, 20, 0.3).astype(float)
    agree(ss.PCA(4).fit(form(data)), ss.PCA(4).fit(data), data)


def test_batches_add_up_and_the_input_is_unchanged():
    twice = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4, 4]), shape=(3, 2))
    model = ss.PCA().partial_fit(twice[:1]).partial_fit(twice[1:])
    agree(model, ss.PCA().fit(twice), twice.toarray())
    close(model.summary.scatter, ss.Moments.from_data([[2, 4], [4, 0], [0, 0]]).scatter)
    assert (twice.data.tolist(), twice.indices.tolist()) == ([1, 2, 3, 4], [1, 0, 1, 0])


@pytest.mark.parametrize("kind", ["repeated", "low rank", "steep", "zeros"])
def test_awkward_spectra_of_wide_rows(kind):
    data = np.zeros((120, 1100))
    if kind == "repeated":
        data[np.arange(120), np.arange(120) % 6] = 9
        data[:, 6:] = counts(120, 1094) > 0
        data = np.kron(np.eye(6), data[:20, :180])
    elif kind == "low rank":
        data = counts(3, 1100)[np.arange(120) % 3].astype(float)
    elif kind == "steep":
        data = counts(120, 1100) * np.r_[1e7, 1e3, np.ones(1098)]
    model = ss.PCA(8).fit(sparse.csr_array(data))
    expected = np.linalg.svd(data - data.mean(axis=0), compute_uv=False)[:8] ** 2 / 119
    close(model.explained_variance_, expected, 1e-8, 1e-20)
    close(model.components_ @ model.components_.T, np.eye(8), 0, 1e-9)
    close(model.transform(data).var(axis=0, ddof=1), expected, 1e-7, 1e-15)


@pytest.mark.parametrize("dim", [20, 1100])
def test_gaps_and_infinities(dim):
    data = counts(60, dim, 0.2).astype(float)
    data[7, 3] = np.nan
    with pytest.warns(ss.SkippedRowsWarning, match="1 row"):
        model = ss.PCA(2).fit(sparse.csr_array(data))
    agree(model, ss.PCA(2).fit(np.delete(data, 7, axis=0)), data[8:])
    assert model.n_missing == 1
    assert np.isnan(model.transform(sparse.csr_array(data))[:, 0]).nonzero()[0].tolist() == [7]
    for missing in ("error", "em"):
        with pytest.raises(ss.InputError, match=f"row 7, column 3: .*missing='{missing}'"):
            ss.PCA(2, missing=missing).fit(sparse.csr_array(data))
    data[7, 3] = np.inf
    for verb in (model.fit, model.transform):
        with pytest.raises(ss.InputError, match="row 7, column 3: the value is infinite"):
            verb(sparse.csr_array(data))


def test_it_is_never_made_dense():
    data = sparse.random_array((20_000, 30_000), density=1e-4, format="csr", rng=0)  # 4.8 GB dense.
    data = data @ sparse.diags_array(1 / np.arange(1, 30_001))
    ss.PCA(2).fit(data[:50]).score(data[:50])  # Compiling has a cost of its own.
    tracemalloc.start()
    try:
        model = ss.PCA(2).fit(data)
        scores, densities = model.transform(data), model.score_samples(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 32e6
    close(scores.var(axis=0, ddof=1), model.explained_variance_, 1e-9)
    assert np.isfinite(densities).all()


@pytest.mark.parametrize("call", ["transform", "reconstruction_error", "score_samples"])
def test_em_refuses_a_stored_gap_after_the_fit_too(call):
    rows = np.random.default_rng(0).normal(size=(20, 4))
    model = ss.PCA(2, missing="em").fit(rows)
    rows[7, 2] = np.nan
    with pytest.raises(ss.InputError, match=r"row 7, column 2: .*toarray"):
        getattr(model, call)(sparse.csr_array(rows))
