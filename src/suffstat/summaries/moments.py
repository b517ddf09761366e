"""The count, mean and centred scatter of rows of numbers."""

from collections.abc import Sequence
from math import isqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array
from suffstat.errors import InputError, overflow
from suffstat.keys.codes import Codes
from suffstat.keys.pandas_labels import check_in_step
from suffstat.linalg.cholesky import diagonal, outer
from suffstat.runtime.arguments import checked
from suffstat.runtime.arrays import as_array, as_floats, as_numbers
from suffstat.runtime.compiling import frozen
from suffstat.runtime.gaps import Gaps
from suffstat.runtime.limits import check_room
from suffstat.summaries.kernels.dispatch import gather_grouped, gather_moments
from suffstat.summaries.kernels.states import (
    ORIGIN,
    WEIGHT,
    add_states,
    check_range,
    has_tiny_mean,
    split_state,
    state_size,
)
from suffstat.summaries.summary import Addend, Summary, row_groups, row_weights


class Moments(Summary):
    """The weight n, mean x̄ and scatter S = Σ w (x − x̄)(x − x̄)ᵀ of rows of d numbers.

    With groups, every result has a leading axis for them. Make one with `from_data` or
    `from_stats`; the constructor takes the `state` and `discounts` that `stored` gives.

    >>> total = Moments.from_data([1, 2]) + Moments.from_data([6])
    >>> total
    Moments(n=3, dim=1)
    >>> total.mean, total.scatter
    (array([3.]), array([[14.]]))
    """

    __slots__ = ()

    @classmethod
    def from_data(
        cls, values: ArrayLike, weights: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Summarise values (n,) or (n, d), skipping rows with a gap.

        `weights` are frequencies. `groups` gives each row's group as a number from 0.
        """
        rows = as_numbers(as_array(values))
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.shape[1] == 0:
            raise InputError(f"values must have shape (n,) or (n, d), not {rows.shape}")
        return cls.gather(
            frozen(rows), row_weights(weights, len(rows)), row_groups(groups, len(rows))
        )

    @classmethod
    def from_stats(cls, *, n: ArrayLike, mean: ArrayLike, sd: ArrayLike) -> Self:
        """The summary of one column with a reported size, mean and sd (divisor n − 1).

        Vectors give one group each. Where n is 1 the sd may be NaN.

        >>> Moments.from_stats(n=3, mean=3, sd=2).scatter
        array([[8.]])
        """
        check_in_step(n=n, mean=mean, sd=sd)
        given = (
            checked(n, "n", "finite and not negative"),
            as_floats(mean, "mean"),
            as_floats(sd, "sd"),
        )
        if len({x.shape for x in given} - {()}) > 1 or max(x.ndim for x in given) > 1:
            shapes = ", ".join(str(x.shape) for x in given)
            raise InputError(
                f"n, mean and sd must be numbers or vectors of one length, not {shapes}"
            )
        count, centre, spread = np.broadcast_arrays(*given)
        centre = checked(np.where(count == 0, 0.0, centre), "mean")
        spread = np.where((count <= 1) & np.isnan(spread), 0.0, spread)
        spread = checked(spread, "sd", "finite and not negative")
        with np.errstate(over="ignore"):
            scatter = np.maximum(count - 1, 0) * spread * spread
            in_range = np.isfinite(scatter + count * centre * centre).all()
        if not in_range:
            raise overflow()
        return cls.from_scatter(count, centre[..., None], scatter[..., None, None])

    @classmethod
    def from_scatter(cls, n: Array | float, mean: Array, scatter: Array) -> Self:
        """From the weight n (...), the `mean` (..., d) and the `scatter` (..., d, d), unchecked."""
        state = np.zeros((*mean.shape[:-1], state_size(dim := mean.shape[-1])))
        origin, _, squares = split_state(state, dim)
        state[..., WEIGHT], origin[...], squares[...] = n, mean, scatter.reshape(squares.shape)
        return cls(state)

    @classmethod
    def gather(
        cls, values: Array, weights: Array | None, groups: Codes | None, gaps: Gaps | None = None
    ) -> Self:
        """From a batch's `values`, `weights` and `groups`. Skipped rows are tallied in `gaps`."""
        if groups is None:
            return cls(gather_moments(values, weights, gaps))
        return cls(gather_grouped(values, weights, groups, gaps))

    @property
    def dim(self) -> int:
        """The number of columns, d."""
        return isqrt(self._state.shape[-1] - 1) - 1

    @property
    def n(self) -> Array:
        return self._state[..., WEIGHT][()]

    @property
    def mean(self) -> Array:
        """Shape (d,); NaN where there are no rows."""
        if self._state.ndim == 1 and self._state[WEIGHT] > 0:
            return self.origin
        return frozen(np.where(self._state[..., WEIGHT, None] > 0, self.origin, np.nan))

    @property
    def scatter(self) -> Array:
        """Shape (d, d). Divide by n or n − 1 for a covariance."""
        return split_state(self._state, self.dim)[2]

    @property
    def origin(self) -> Array:
        """The mean, but 0 where there are no rows, so that a weight of 0 can cancel it."""
        return split_state(self._state, self.dim)[0]

    def mean_minus(self, point: ArrayLike) -> Array:
        """x̄ − point, right even where x̄ itself has more digits than one float can hold."""
        origin, remainder, _ = split_state(self._state, self.dim)
        return (origin - np.asarray(point)) + remainder

    def scatter_about(self, point: ArrayLike, count: Array | None = None) -> Array:
        """Σ w (x − point)(x − point)ᵀ = S + n (x̄ − point)(x̄ − point)ᵀ.

        If the point is itself the mean of `count` rows, the pooled scatter has κn/(κ + n) for n.
        """
        weight = self.n if count is None else count * (self.n / (count + self.n))
        return self.scatter + outer(self.mean_minus(point)) * weight[..., None, None]

    def effective(self) -> tuple[Self, Array | float]:
        """The summary of as many whole rows as these faded ones are worth, and its spare dof.

        With factors f, the mean is as sure as that of m = (Σf)² / Σf² rows (Kish). The scatter is a
        weighted sum of χ² terms. The χ² with its mean and variance (Satterthwaite) has more degrees
        of freedom than m − 1, and the difference is returned.
        """
        if self._discounts is None:
            return self, 0.0
        n, (squares, cubes) = self.n, self._discounts.T
        with np.errstate(all="ignore"):
            scale = np.where(squares > 0, n / squares, 1.0)
            dof = (n - 1 / scale) ** 2 / (squares - 2 * cubes / n + scale**-2)
        state, rows = self._state.copy(), n * scale
        state[..., WEIGHT] = rows
        split_state(state, self.dim)[2][...] *= scale[..., None, None]
        return type(self)(state), np.where(rows > 1 + 1e-6, np.fmax(dof - (rows - 1), 0.0), 0.0)

    def select(self, order: Sequence[int]) -> Self:
        """The summary of the columns at the positions `order`."""
        at = np.array(order)
        origin, remainder, scatter = split_state(np.arange(self._state.shape[-1]), self.dim)
        index = np.r_[:ORIGIN, origin[at], remainder[at], scatter[np.ix_(at, at)].ravel()]
        return self._replaced(state=np.take(self._state, index, axis=-1))

    def _is_sound(self) -> bool:
        whole = self.dim > 0 and self._state.shape[-1] == state_size(self.dim)
        return whole and bool(
            (self._state[..., :ORIGIN] >= 0).all() & (diagonal(self.scatter) >= 0).all()
        )

    def check_like(self, other: Self) -> None:
        if other._state.shape[-1] != self._state.shape[-1]:
            raise InputError(f"cannot add data of {other.dim} columns to data of {self.dim}")

    @property
    def adds_safely(self) -> bool:
        return not has_tiny_mean(np.atleast_2d(self._state), self.dim)

    def _fade(self, state: Array, factor: float) -> None:
        state[..., WEIGHT] *= factor
        split_state(state, self.dim)[2][...] *= factor

    @classmethod
    def _sum(cls, addends: Sequence[Addend], groups: int) -> Self:
        dim = addends[0].summary.dim
        size = state_size(dim)
        check_room(groups * size, f"a summary of {groups:,} groups of {dim:,} columns")
        total = np.zeros((groups, size))
        for summary, places, fade in addends:
            addends[0].summary.check_like(summary)
            if not add_states(total, places, summary._state.reshape(-1, size), dim, fade):
                raise overflow()
        is_faded = any(fade != 1 or summary.is_discounted for summary, _, fade in addends)
        return cls(total if is_faded else check_range(total, dim))

    def __repr__(self) -> str:
        return f"Moments({self._heading()}, dim={self.dim})"
