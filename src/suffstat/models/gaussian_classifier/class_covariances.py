"""The covariances of the classes: the textbook's where the rows suffice, and steadied otherwise."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.distributions.normal_mixture import Covariance
from suffstat.errors import UndefinedError
from suffstat.linalg.cholesky import Cholesky, diagonal
from suffstat.models.core.learning import FREQUENCIES, about_one
from suffstat.models.gaussian import Gaussian
from suffstat.summaries.moments import Moments

Shrinkage: TypeAlias = float | Literal["oas"] | None
# With fewer degrees of freedom for each column, a covariance has an inverse but no use for it.
_DOF_PER_COLUMN = 1.5
_SINGULAR = "with shrinkage=0 {} is singular; leave shrinkage as None"


class Estimate(NamedTuple):
    covariances: Array  # As `NormalMixture` takes them.
    is_steadied: bool


def _shrunk(covariances: Array, dof: Array, shrinkage: Shrinkage) -> Array:
    """With the correlations pulled toward 0, as `Gaussian` does it."""
    if not shrinkage:
        return covariances
    origin = np.zeros(covariances.shape[-1])
    summaries = (
        Moments.from_scatter(n, origin, n * covariance)
        for covariance, n in zip(covariances, np.maximum(dof, 2.0), strict=True)
    )
    return np.stack([Gaussian(shrinkage=shrinkage).fit(summary).cov for summary in summaries])


def _suffice(covariances: Array, dof: Array, varying: Array, shrinkage: Shrinkage) -> bool:
    if covariances.ndim == 2:
        return bool((covariances[:, varying] > 0).all())
    if shrinkage is None and dof.min() < _DOF_PER_COLUMN * varying.sum():
        return False
    return bool(Cholesky(covariances + np.diag(~varying)).full_rank.all())


def _dof(counts: Array) -> Array:
    """Weights that were scaled to add up to 1 in a class leave none, however they round."""
    return np.where(about_one(counts), 0.0, np.maximum(counts - 1, 0))


def _divided(scatters: Array, dof: Array) -> Array:
    return (scatters.T / np.where(dof > 0, dof, np.inf)).T


def pooled(scatters: Array, counts: Array, overall: Array, shrinkage: Shrinkage) -> Estimate:
    """ΣS / Σ(n − 1), from scatters (k, d, d) or (k, d), and the columns' `overall` variances.

    A column that is flat within every class gets one row's worth of its overall variance.
    """
    dof, varying = _dof(counts).sum(keepdims=True), overall > 0
    if not dof.any() and scatters.any():
        raise UndefinedError(f"{FREQUENCIES} or less in every class; see priors='equal'")
    own = _divided(scatters.sum(axis=0, keepdims=True), dof)
    asked = own if own.ndim == 2 else _shrunk(own, dof, shrinkage)
    if _suffice(asked, dof, varying, shrinkage):
        return Estimate(asked, False)
    if shrinkage == 0:
        raise UndefinedError(_SINGULAR.format("the pooled covariance"))
    if own.ndim == 2:
        return Estimate(np.where(own > 0, own, overall / (dof + 1)), True)
    own = own + np.diag(np.where(diagonal(own[0]) > 0, 0.0, overall / (dof + 1)))
    steadied = _shrunk(own, dof, shrinkage or "oas")
    if not _suffice(steadied, dof, varying, 0):  # Among very many rows, OAS leaves a copy a copy.
        steadied = _shrunk(own, dof, 1e-6)
    return Estimate(steadied, True)


def estimated(
    covariance: Covariance, scatters: Array, counts: Array, overall: Array, shrinkage: Shrinkage
) -> Estimate:
    """S / (n − 1) of each class, unless it is shared.

    If any class lacks the rows for that, all of them borrow κ rows of the pooled covariance Ψ:
    (S + κΨ) / (n − 1 + κ), which is the update of a Wishart prior. κ is d, or 1 if diagonal.
    """
    if covariance == "shared":
        return pooled(scatters, counts, overall, shrinkage)
    dof, varying, is_full = _dof(counts), overall > 0, covariance == "full"
    borrowed = varying.sum() if is_full else 1
    own = _shrunk(_divided(scatters, dof), dof, is_full and shrinkage)
    if _suffice(own, dof, varying, shrinkage):
        return Estimate(own, False)
    if shrinkage == 0:
        raise UndefinedError(_SINGULAR.format("the covariance of a class"))
    common, dof = pooled(scatters, counts, overall, None).covariances, dof + borrowed
    steadied = _divided(scatters + borrowed * common, dof)
    return Estimate(_shrunk(steadied, dof, is_full and shrinkage), True)
