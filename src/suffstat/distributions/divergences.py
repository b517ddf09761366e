"""How far one Gaussian is from another."""

from typing import Any, Protocol, TypeAlias

import numpy as np

from suffstat._types import Array
from suffstat.distributions.distribution import quietly
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.distributions.normal import Normal
from suffstat.errors import InputError, UndefinedError, listing
from suffstat.linalg.cholesky import diagonal
from suffstat.summaries.names import match


class Fitted(Protocol):
    """A model with a distribution of rows, such as a Gaussian or a PCA."""

    @property
    def distribution(self) -> Any: ...
    @property
    def groups(self) -> list[Any] | None: ...


GaussianLike: TypeAlias = Fitted | MultivariateNormal | Normal


def _normal(given: GaussianLike) -> MultivariateNormal:
    if isinstance(given, Normal):
        mean, var = np.asarray(given.mean), np.asarray(given.var)
        return MultivariateNormal.unchecked(mean=mean[..., None], cov=var[..., None, None])
    found = given.distribution if hasattr(type(given), "distribution") else given  # type: ignore[union-attr]
    if not isinstance(found, MultivariateNormal):
        raise InputError(
            "expected a Gaussian, a PCA, a MultivariateNormal or a Normal, "
            f"not a {type(found).__name__}"
        )
    return found


def paired(p: GaussianLike, q: GaussianLike) -> tuple[MultivariateNormal, MultivariateNormal]:
    """The two distributions, with the columns of `q` in the order of those of `p`."""
    first, second = _normal(p), _normal(q)
    if first.dim != second.dim:
        raise InputError(f"p has {first.dim} columns, but q has {second.dim}")
    keys, others = getattr(p, "groups", None), getattr(q, "groups", None)
    if keys is not None and others is not None and keys != others:
        raise InputError(
            f"p has the groups {listing(keys, 6)}, but q has {listing(others, 6)}; "
            "compare those that they share, with p[key] and q[key]"
        )
    try:
        np.broadcast_shapes(first.batch_shape, second.batch_shape)
    except ValueError:
        shapes = f"{first.batch_shape} and {second.batch_shape}"
        raise InputError(f"the batches of p and q have the shapes {shapes}") from None
    if first.names and second.names and first.names != second.names:
        order = [second.names.index(name) for name in match(first.names, second.names)]
        second = second.marginal(order)
    return first, second


def _squares(matrices: Array) -> Array:
    return np.einsum("...ij,...ij->...", matrices, matrices)


def _singular_values(matrices: Array) -> Array:
    """By the faster way where it keeps their digits, as it does unless some are very small."""
    scale = np.abs(matrices).max() or 1.0
    squares = np.linalg.eigvalsh((scaled := matrices / scale) @ scaled.mT)
    if (squares[..., 0] > 1e-10 * squares[..., -1]).all():
        return np.sqrt(squares) * scale
    return np.linalg.svdvals(matrices)


@quietly
def kl_divergence(p: GaussianLike, q: GaussianLike) -> Array:
    """KL(p ‖ q) in nats: the mean of log p(x) − log q(x) over draws x from p.

    p, q: each a fitted Gaussian or PCA, a MultivariateNormal or a Normal, of full rank. Named
        columns are matched by name. With groups there is a result for each, NaN if it is singular.

    >>> kl_divergence(Normal(mean=0, sd=1), Normal(mean=3, sd=1))
    np.float64(4.5)
    """
    first, second = paired(p, q)
    for word, normal in ("p", first), ("q", second):
        if not normal.batch_shape and not normal.factor.full_rank:
            raise UndefinedError(
                f"the covariance of {word} is singular: {normal.factor.fault(normal.names)}; "
                "frechet_distance does not need full rank"
            )
    # As a sum of terms that are each 0 or more, it keeps its digits when p is close to q.
    change = second.factor.inverse @ (first.factor.lower - second.factor.lower)
    excess, ratio = diagonal(change), diagonal(first.factor.lower) / diagonal(second.factor.lower)
    logs = np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(ratio))
    shift = second.factor.quadratic(first.mean - second.mean)
    return ((_squares(change) + shift) / 2 + (excess - logs).sum(axis=-1))[()]


def frechet_distance(p: GaussianLike, q: GaussianLike) -> Array:
    """‖μp − μq‖² + tr(Σp + Σq − 2 (Σp Σq)^½), which for image features is the FID.

    As the FID is, this is a square: its root is the 2-Wasserstein distance.

    p, q: as in `kl_divergence`, but a singular covariance will do.

    >>> frechet_distance(Normal(mean=0, sd=1), Normal(mean=3, sd=5))
    np.float64(25.0)
    """
    first, second = paired(p, q)
    roots, others = (np.nan_to_num(normal.factor.root) for normal in (first, second))
    cross, total = others.mT @ roots, first.var.sum(axis=-1) + second.var.sum(axis=-1)
    spread = total - 2 * _singular_values(cross).sum(axis=-1)
    if np.any(spread < 1e-5 * total):  # It has cancelled. Turn one root onto the other instead.
        left, _, right = np.linalg.svd(cross)
        spread = _squares(roots - others @ left @ right) + 0 * total  # NaN stays NaN.
    return (((first.mean - second.mean) ** 2).sum(axis=-1) + spread)[()]
