"""References and shorthands that several test files use."""

import copy
from fractions import Fraction
from functools import reduce
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest

ROOT = Path(__file__).parents[1]
B = np.array([[0, 0], [1, 2], [2, 1], [5, 3]], dtype=float)


def published(name):
    """A data set with published answers. They are not ours to ship, so tests skip without them."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the checkout")
    return path


def close(actual, expected, rtol=1e-11, atol=0.0):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def exact_moments(rows, weights=None):
    """The mean and the scatter, in rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    rows = exact(np.asarray(rows, dtype=float).reshape(len(rows), -1))
    weights = exact(np.ones(len(rows)) if weights is None else np.asarray(weights, dtype=float))
    mean = weights @ rows / weights.sum()
    return mean.astype(float), (((rows - mean).T * weights) @ (rows - mean)).astype(float)


def close_scatter(actual, expected, rtol=1e-12):
    """Each entry right to `rtol` of its two columns' spreads."""
    sd = np.sqrt(np.diag(expected))
    assert (np.abs(actual - expected) <= rtol * np.outer(sd, sd)).all()


def frame_of(data):
    columns = np.asarray(data).reshape(len(data), -1).T
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(columns)})


def _row_by_row(model, data, _):
    step = len(data) // 300 + 1
    for start in range(0, len(data), step):
        model.partial_fit(data[start : start + step])
    return model


def _merged(model, data, _):
    parts = [part for part in np.array_split(data, 3) if len(part)]
    return reduce(type(model).merge, (copy.copy(model).fit(part) for part in parts))


def _grouped(model, data, _):
    return model.fit(np.repeat(data, 2, axis=0), by=["a", "b"] * len(data))["b"]


def _csv(model, data, folder):
    exact = data.astype(float) if data.dtype.kind == "f" else data
    frame_of(exact).write_csv(folder / "data.csv")
    return model.fit(folder / "data.csv")


ROUTES = {
    "fit": lambda model, data, _: model.fit(data),
    "rows": _row_by_row,
    "merge": _merged,
    "groups": _grouped,
    "stream": lambda model, data, _: model.fit(iter(np.array_split(data, 3))),
    "polars": lambda model, data, _: model.fit(frame_of(data)),
    "pandas": lambda model, data, _: model.fit(pd.DataFrame(data)),
    "csv": _csv,
    "dask": lambda model, data, _: model.fit(da.from_array(data, chunks=len(data) // 3 + 1)),
}
