"""Arrays of other libraries. PyTorch, CuPy and JAX are used where installed, on a GPU if any."""

import numpy as np
import pytest

import suffstat as ss

MODELS = [
    ss.Gaussian,
    ss.BayesMultivariateNormal,
    lambda **settings: ss.PCA(2, whiten=True, **settings),
]


def close(actual, expected, rtol=1e-11):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol * 1e-2)


def host(array):
    is_jax = "jax" in type(array).__module__  # Its DLPack export would round to float32.
    return np.asarray(array) if is_jax else np.from_dlpack(array, device="cpu")


@pytest.fixture(params=["array_api_strict", "torch", "cupy", "jax"])
def put(request):
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda x: library.asarray(x, device="cuda" if library.cuda.is_available() else "cpu")
    if request.param == "array_api_strict":  # An array on this device refuses to become NumPy's.
        return lambda x: library.asarray(x, device=library.Device("device1"))
    if request.param == "cupy":
        return library.asarray

    def as_jax(x):
        with library.enable_x64(True):  # Only while it is made: the fit must switch it on itself.
            return library.numpy.asarray(x)

    return as_jax


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize(("n", "dim", "dtype"), [(50, 3, "f8"), (9000, 300, "f4"), (50, 3, "i4")])
def test_results_are_those_of_the_host_and_stay_on_the_device(put, make, n, dim, dtype):
    data = (10 * np.random.default_rng(0).normal(size=(n, dim)).cumsum(axis=1) + 1e6).astype(dtype)
    there, local = put(data), make().fit(data)
    model = make().fit(there[: n // 2, :]).partial_fit(there[n // 2 :, :])
    assert type(model.summary.scatter) is np.ndarray
    close(model.summary.scatter, local.summary.scatter)
    close(model.summary.mean_minus(1e6), local.summary.mean_minus(1e6))
    for name in ("log_pdf", "mahalanobis", "tail_probability", "transform", "reconstruction_error"):
        if hasattr(model, name):
            found = getattr(model, name)(there)
            assert (type(found), found.device, host(found).dtype) == (
                type(there),
                there.device,
                "f8",
            )
            close(host(found), getattr(local, name)(data), 1e-8)


@pytest.mark.filterwarnings("ignore::suffstat.SkippedRowsWarning")
def test_weights_gaps_and_infinities(put):
    data, weights = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40.0) % 3
    data[0, 0], data[1, 1], data[:, 2], weights[2] = 1e12, np.nan, 0.7, np.nan
    found, expected = (
        ss.Gaussian().fit(f(data), weights=f(weights)).summary for f in (put, np.asarray)
    )
    assert (found.n, found.n_missing, found.scatter[2, 2]) == (expected.n, 2, 0)
    close(found.scatter, expected.scatter)
    model = ss.PCA(1).fit(put(data))
    assert np.flatnonzero(np.isnan(host(model.transform(put(data))))).tolist() == [1]
    with pytest.raises(ss.InputError, match=r"row 1, column 1.*missing"):
        ss.Gaussian(missing="error").fit(put(data))
    data[30, 1] = np.inf
    for call in (model.fit, model.transform):
        with pytest.raises(ss.InputError, match="row 30, column 1: the value is infinite"):
            call(put(data))
    with pytest.raises(ss.InputError, match="cannot hold"):
        ss.Gaussian().fit(put(np.eye(2, dtype=np.int64) + 2**60))


def test_a_thin_direction_and_one_row(put):
    thin = np.tile([[1, 1], [-1, -1], [2.0**-30, -(2.0**-30)], [-(2.0**-30), 2.0**-30]], (5, 1))
    np.testing.assert_allclose(
        ss.PCA().fit(put(thin)).explained_variance_[1], 9.13012355777267e-19, 1e-6
    )
    close(float(ss.Gaussian(2).log_pdf(put(np.zeros(2)))), -np.log(2 * np.pi))


def test_other_models_copy_to_the_host(put):
    assert ss.BayesNormal().fit(put(np.array([1.0, 3.0]))).posterior.mean == 2


def test_a_device_without_float64_is_refused():
    strict = pytest.importorskip("array_api_strict")
    with pytest.raises(ss.InputError, match="no float64"):
        ss.Gaussian().fit(
            strict.ones((3, 2), dtype=strict.float32, device=strict.Device("no_float64"))
        )
