"""The one owner of Cholesky factors, and the judge of whether a covariance has full rank.

Rank is judged on the correlations, so the columns' units play no part.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.errors import listing
from suffstat.runtime.compiling import frozen, inlined, summing_kernel

# Full rank means that the inverse correlation matrix has a trace below 1 / THIN. Rounding in a
# scatter reaches about 1e-14, so a direction with less variance would have under two right digits.
THIN = 1e-12
_WIDEST_KERNEL = 64


@inlined
def factor_corner(matrix: Array, size: int, lower: Array) -> None:
    """Write the factor of matrix[:size, :size] into `lower`, which may be the matrix itself."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]


@summing_kernel
def _factor_stack(matrices: Array, lower: Array, inverse: Array) -> None:
    """Unlike LAPACK's, this goes on past a matrix that fails, leaving it infinite or NaN."""
    for g in range(len(matrices)):
        factor_corner(matrices[g], matrices.shape[1], lower[g])
        for i in range(matrices.shape[1]):
            for j in range(i + 1):
                rest = 1.0 if i == j else 0.0
                for k in range(j, i):
                    rest -= lower[g, i, k] * inverse[g, k, j]
                inverse[g, i, j] = rest / lower[g, i, i]


def _factor(matrices: Array) -> tuple[Array, Array]:
    lower, inverse = np.zeros((2, *matrices.shape))
    if matrices.shape[-1] <= _WIDEST_KERNEL:
        _factor_stack(matrices, lower, inverse)
        return lower, inverse
    from scipy.linalg import lapack

    for index, matrix in enumerate(matrices):
        lower[index], failed = lapack.dpotrf(matrix, lower=1)
        inverse[index] = np.nan if failed else lapack.dtrtri(lower[index], lower=1)[0]
    return lower, inverse


def diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def correlations(matrix: Array) -> tuple[Array, Array]:
    """The standard deviations, and the matrix scaled by them. A constant column stays zero."""
    sd = np.sqrt(diagonal(matrix))
    scale = np.where(sd > 0, sd, 1.0)
    return sd, matrix / scale[..., :, None] / scale[..., None, :]


class Cholesky:
    """matrix = lower lowerᵀ for symmetric matrices (..., d, d); NaN where not of full rank."""

    def __init__(self, matrix: Array, thin: float = THIN) -> None:
        self.matrix, dim = matrix, matrix.shape[-1]
        stack = np.array(matrix, order="C").reshape(-1, dim, dim)
        lower, inverse = _factor(stack)
        with np.errstate(all="ignore"):
            scaled = inverse * np.sqrt(diagonal(stack))[:, None, :]
            full_rank = np.einsum("gij,gij->g", scaled, scaled) * thin < 1
        lower[~full_rank] = inverse[~full_rank] = np.nan
        self.full_rank = full_rank.reshape(matrix.shape[:-2])[()]
        self.lower, self.inverse = lower.reshape(matrix.shape), inverse.reshape(matrix.shape)
        self.log_determinant = 2 * np.log(diagonal(self.lower)).sum(axis=-1)

    def __getitem__(self, index: Any) -> "Cholesky":
        part = object.__new__(Cholesky)
        vars(part).update({name: value[index] for name, value in vars(self).items()})
        return part

    def whiten(self, vectors: Array) -> Array:
        """lower⁻¹ v for vectors (..., d)."""
        return np.einsum("...ij,...j->...i", self.inverse, vectors)

    def quadratic(self, vectors: Array) -> Array:
        """vᵀ matrix⁻¹ v for vectors (..., d)."""
        white = self.whiten(vectors)
        return np.einsum("...i,...i->...", white, white)

    def inverted(self) -> Array:
        """matrix⁻¹."""
        return self.inverse.mT @ self.inverse

    def log_growth(self, added: Array) -> Array:
        """ln|matrix + added| − ln|matrix|, also where `added` is too slight to change the sum."""
        relative = self.inverse @ added @ self.inverse.mT
        slight = np.trace(relative, axis1=-2, axis2=-1) < 0.1
        growth = np.array(Cholesky(self.matrix + added).log_determinant - self.log_determinant)
        growth[slight] = np.log1p(np.linalg.eigvalsh(relative[slight])).sum(axis=-1)
        return growth[()]

    @cached_property
    def root(self) -> Array:
        """R with R Rᵀ = matrix, also for a singular one."""
        singular = ~self.full_rank & np.isfinite(self.matrix).all(axis=(-2, -1))
        if not singular.any():
            return self.lower
        sd, correlation = correlations(self.matrix[singular])
        values, vectors = np.linalg.eigh(correlation)
        lengths = np.sqrt(np.where(values > THIN, values, 0.0))
        root = self.lower.copy()
        root[singular] = sd[..., :, None] * vectors * lengths[..., None, :]
        return root

    def fault(self, names: Sequence[object] | None = None) -> str:
        """Why one matrix is singular, in terms of its columns."""
        names = names or range(len(self.matrix))
        sd, correlation = correlations(self.matrix)
        varying = np.flatnonzero(sd > 0)
        values, vectors = np.linalg.eigh(correlation[np.ix_(varying, varying)])
        thin = vectors[:, values <= len(values) * THIN]
        causes = {
            "constant": np.flatnonzero(sd == 0),
            "linearly dependent": varying[(thin**2).sum(axis=1) > 1e-8],
        }
        return " and ".join(
            f"column{'s' * (len(found) > 1)} {listing(names[j] for j in found)} "
            f"{'are' if len(found) > 1 else 'is'} {cause}"
            for cause, found in causes.items()
            if len(found)
        )


@summing_kernel
def _quadratics(inverses: Array, groups: Array, vectors: Array, out: Array) -> None:
    dim = vectors.shape[1]
    for i in range(len(out)):
        g, total = groups[i], 0.0
        for j in range(dim):
            white = 0.0
            for k in range(j + 1):
                white += inverses[g, j, k] * vectors[i, k]
            total += white * white
        out[i] = total


class RowFactors:
    """Stands in for factor[groups], which would copy a matrix for every row."""

    def __init__(self, factor: Cholesky, groups: Array) -> None:
        self._inverses, self._groups = frozen(factor.inverse), groups

    def quadratic(self, vectors: Array) -> Array:
        out = np.empty(len(vectors))
        _quadratics(self._inverses, self._groups, np.ascontiguousarray(vectors), out)
        return out
