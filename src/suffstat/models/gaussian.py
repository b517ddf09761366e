"""The multivariate Gaussian, by maximum likelihood."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.distributions.elliptical import covariance
from suffstat.distributions.multivariate_normal import MultivariateNormal
from suffstat.errors import InputError, UndefinedError
from suffstat.io.request import Request
from suffstat.keys.pandas_labels import in_order
from suffstat.linalg.cholesky import correlations
from suffstat.models.core.estimator import Estimator
from suffstat.models.core.model import Faults, Missing
from suffstat.models.core.multivariate import RowModel
from suffstat.models.core.state import result
from suffstat.runtime.arguments import checked, single, whole
from suffstat.runtime.arrays import as_array
from suffstat.runtime.limits import check_room
from suffstat.summaries.moments import Moments


class Gaussian(Estimator, RowModel):
    """The mean x̄ and the covariance S/n of rows of numbers.

    dim: the number of columns. With it, the model is the standard normal until it is fitted.
    shrinkage: the share, from 0 to 1, by which to pull the correlations toward 0, or "oas" to
        choose it from the data. The variances stay, so the columns' units do not matter.

    >>> Gaussian().fit([[0, 0], [1, 2], [2, 1], [5, 3]]).cov
    array([[3.5 , 1.75],
           [1.75, 1.25]])
    """

    def __init__(
        self,
        dim: int | None = None,
        shrinkage: float | Literal["oas"] | None = None,
        *,
        missing: Missing = "skip",
    ) -> None:
        self.dim, self.shrinkage, self.missing = dim, shrinkage, missing

    def _settings(self) -> dict[str, Any]:
        return {"dim": self.dim, "shrinkage": self.shrinkage}

    def _described(self) -> dict[str, Any]:
        return ({"dim": self.summary.dim} if self._state.ledger else {}) | super()._described()

    def fit(
        self, data: Any, y: Any = None, *, columns: Any = None, by: Any = None, weights: Any = None
    ) -> Self:
        """Start afresh from rows (n, d). `y` is ignored; scikit-learn passes it."""
        self._fit(data, Request("rows", columns, by, weights))
        return self._note_caller(data, y)

    def partial_fit(
        self,
        data: Any,
        y: Any = None,
        *,
        columns: Any = None,
        by: Any = None,
        weights: Any = None,
        discount: float = 1.0,
    ) -> Self:
        """Add rows. A `discount` below 1 first fades the older data of the groups among them."""
        self._check_names(data)
        super().partial_fit(data, columns=columns, by=by, weights=weights, discount=discount)
        return self._note_caller(data, y)

    def _accept(self, summary: Moments) -> Moments:
        if self.dim is not None and summary.dim != whole(self.dim, "dim", 1):
            raise InputError(
                f"this Gaussian has dim={self.dim}, but the data has {summary.dim} columns"
            )
        if self.shrinkage is not None and self.shrinkage != "oas":
            single(self.shrinkage, "shrinkage (unless it is 'oas')", "between 0 and 1")
        return summary

    @property
    def n_features_in_(self) -> int:
        given = self._state.given
        if self._state.ledger is None and (given or self.dim is not None):
            return len(next(iter(given.values()))) if given else whole(self.dim, "dim", 1)
        return int(self.summary.dim)

    @result
    def distribution(self) -> MultivariateNormal:
        """The fitted MultivariateNormal; a batch of them, if there are groups."""
        dim = self.n_features_in_
        if self._state.ledger is None:
            check_room(dim * dim, f"the covariance of {dim:,} columns")
            mean, cov = np.zeros(dim), np.eye(dim)
        else:
            data = self._accept(self.summary)
            if not data.batch_shape and data.n == 0:
                raise UndefinedError("no usable rows have been seen")
            with np.errstate(all="ignore"):
                mean, cov = data.mean, self._shrunk(data.scatter / data.n[..., None, None], data.n)
        return MultivariateNormal.unchecked(**{"mean": mean, "cov": cov, **self._state.given})

    def _shrunk(self, cov: Array, n: Array) -> Array:
        if not self.shrinkage:
            return cov
        share: Array = self.shrinkage
        off_diagonal = 1 - np.eye(cov.shape[-1])
        if self.shrinkage == "oas":  # Chen, Wiesel, Eldar and Hero (2010), for a trace of d.
            sd, correlation = correlations(cov)
            dim = (sd > 0).sum(axis=-1)
            squares = ((correlation * off_diagonal) ** 2).sum(axis=(-2, -1))
            share = np.fmin((squares + dim + dim**2) / ((n + 1) * squares), 1.0)[..., None, None]
        return cov * (1 - share * off_diagonal)

    @property
    def mean(self) -> Array:
        """Shape (d,), read-only."""
        return self.distribution.mean

    @property
    def cov(self) -> Array:
        """Shape (d, d), with divisor n, read-only."""
        return self.distribution.cov

    def _set(self, name: str, value: Array, ndim: int) -> Self:
        if self._keys is not None:
            raise InputError(f"cannot set the {name} of a model with groups")
        started = self.dim is not None or self.__sklearn_is_fitted__()
        shape = (self.n_features_in_ if started else len(value),) * ndim
        if value.shape != shape:
            raise InputError(f"{name} must have shape {shape}, not {value.shape}")
        self._state = self._state.giving(**{name: value})
        return self

    def set_mean(self, mean: ArrayLike) -> Self:
        """Use this mean (d,) until the next `fit` or `partial_fit`."""
        return self._set(
            "mean", checked(in_order(mean, self._state.names.columns, "mean"), "mean", ndim=1), 1
        )

    def set_cov(self, cov: ArrayLike) -> Self:
        """Use this symmetric, positive semidefinite (d, d) until the next fit or update."""
        return self._set(
            "cov",
            covariance(in_order(cov, self._state.names.columns, "cov", square=True), "cov"),
            2,
        )

    def _faults(self) -> Faults:
        singular = ~self.distribution.factor.full_rank
        return [
            *super()._faults(),
            (singular, "the covariance is singular, so there is no density"),
        ]

    def sample(self, n: int, rng: Seed = None) -> Array:
        """n rows, of shape (n, d). A singular covariance will do."""
        return self.distribution.sample(n, rng)

    @result
    def _next(self) -> MultivariateNormal:
        normal = self.distribution
        if normal.batch_shape or normal.factor.full_rank:
            return normal
        advice = "drop one of them"
        if "cov" not in self._state.given:
            advice = "add rows, or " * bool(self.n <= normal.dim) + advice
            advice += ", or use Gaussian(shrinkage='oas')" * bool(normal.var.all())
        cause = normal.factor.fault(self._state.names.columns)
        raise UndefinedError(
            f"the covariance is singular, so there is no density: {cause}; {advice}"
        )

    def mahalanobis(self, data: Any, *, columns: Any = None, by: Any = None) -> Array:
        """Each row's distance from the mean in units of the covariance; not its square."""
        return self._evaluate("_distance", data, self._asking(columns, by))

    def score(self, data: Any, y: Any = None, *, columns: Any = None, by: Any = None) -> float:
        """The mean log density of the rows that have one."""
        self._check_names(data)
        scores = np.atleast_1d(as_array(self.log_pdf(data, columns=columns, by=by)))
        scored = ~np.isnan(scores)
        if not scored.any():
            raise InputError("there is no row to score")
        return float((scores if scored.all() else scores[scored]).mean())

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        normal = self.distribution
        names = self._variables(normal.dim)
        covariances = {f"cov_{name}": normal.cov[..., j] for j, name in enumerate(names)}
        return {"variable": names}, {"mean": normal.mean, "sd": normal.sd, **covariances}
