"""The divergences of two models, as a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.distributions.divergences import frechet_distance, kl_divergence, paired
from suffstat.errors import UndefinedError
from suffstat.models.core.result_frames import results_table


def _or_nan(compute: Callable[[], Array]) -> Array | float:
    try:
        return compute()
    except UndefinedError:
        return np.nan


def distance_table(p: Any, q: Any) -> pl.DataFrame:
    """A row for each group of the models `p` and `q`."""
    first, second = paired(p, q)
    columns = {
        "frechet_distance": frechet_distance(first, second),
        "kl_first_second": _or_nan(lambda: kl_divergence(first, second)),
        "kl_second_first": _or_nan(lambda: kl_divergence(second, first)),
        "entropy_first": _or_nan(lambda: first.entropy),
        "entropy_second": _or_nan(lambda: second.entropy),
    }
    notes = [
        (np.isnan(columns["frechet_distance"]), "no usable rows"),
        (np.isnan(columns["kl_first_second"]), "a covariance is singular"),
    ]
    keys = q.group_keys if p.group_keys is None else p.group_keys
    return results_table(keys, {}, {}, columns, notes)
