"""Filling the gaps of rows under a model of several Normal columns."""

import numpy as np

from suffstat._types import Array
from suffstat.distributions.elliptical import Elliptical
from suffstat.io.batch import Batch
from suffstat.linalg.imputation import imputed
from suffstat.models.core.density_model import DensityModel
from suffstat.models.core.observations import check_width
from suffstat.summaries.moments import Moments


def _under(normal: Elliptical, values: Array, groups: Array | None) -> Array:
    dim = normal.dim
    means, precisions = normal.centre.reshape(-1, dim), normal._precision.reshape(-1, dim, dim)
    return imputed(values, means, precisions, groups)


def filled(model: DensityModel[Moments], batch: Batch) -> Array:
    """The rows, with each gap filled by its mean given the rest of its row."""
    normal, groups = model.next_row, model.groups_of(batch)
    if batch.n_rows == 0:
        return np.empty((0, normal.dim))
    check_width(type(model).__name__, batch.values.shape[1], normal.dim)
    rows = _under(normal, batch.values, groups)
    if groups is not None and model._new_group is not None:
        rows[groups < 0] = _under(model._new_group, rows[groups < 0], None)
    return rows
