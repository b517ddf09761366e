"""A table for regressions, and its fit by statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from helpers import close

COLUMNS = ["x", "z", "colour", "size"]


def shops(n=240, seed=0):
    rng = np.random.default_rng(seed)
    x, z, shop = rng.normal(5, 2, n), rng.gamma(9, 1, n), rng.integers(0, 12, n)
    colour, size = rng.choice(["red", "blue", "green"], n), rng.choice(["S", "M"], n)
    y = 1 + 2 * x - z + (colour == "red") + 3 * np.sin(shop) + rng.normal(0, 1, n)
    return pl.DataFrame(
        {"x": x, "z": z, "colour": colour, "size": size, "y": y, "shop": shop}
        | {"town": [f"t{k // 2}" for k in shop], "day": rng.integers(0, 9, n)}
        | {"side": rng.choice(["a", "b"], n), "w": rng.integers(1, 4, n)}
    )


def design(frame, columns=COLUMNS, absorb=None, intercept=True):
    """The dense matrix, with our names for its columns. Absorbed levels come last."""
    data = frame.to_pandas()
    parts = [pd.get_dummies(data[columns], prefix_sep="=", drop_first=True, dtype=float)]
    if absorb:
        parts.append(pd.get_dummies(data[absorb], dtype=float).add_prefix("level "))
    elif intercept:
        parts.insert(0, pd.Series(1.0, data.index, name="intercept"))
    return pd.concat(parts, axis=1)


def reference(frame, columns=COLUMNS, absorb=None, intercept=True, **options):
    matrix = design(frame, columns, absorb, intercept)
    return sm.OLS(frame["y"].to_numpy(), matrix).fit(use_t=True, **options)


def assert_matches(table, fitted, rtol=1e-9):
    terms = table["term"].to_list()
    assert terms == [x for x in fitted.params.index if not x.startswith("level ")]
    close(table["mean"], fitted.params[terms], rtol)
    close(table["sd"], fitted.bse[terms], rtol)
    close(table["lower", "upper"].to_numpy(), fitted.conf_int().loc[terms], rtol)
