"""What pooling needs of a family of priors, and work on its groups in blocks.

A prior is a log concentration `t` and a `location`. Many priors are tried at once, so arrays
broadcast to (parameters, priors, groups); only a categorical group has several parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from suffstat._types import Array
from suffstat.distributions.distribution import quietly
from suffstat.runtime.threads import run, slices

Result = TypeVar("Result")

BROADER = 4.0  # The broad prior's variance is at least this many times that of a group's estimate.
# Under a Gamma prior of less shape, a group without events would be sure to have a rate of 0.
LEAST_SHAPE = 0.1
_BLOCK_FLOATS = 1 << 16


class Location(NamedTuple):
    """The location after a step of Newton's method, and Laplace's approximation about it."""

    value: Array
    variance: Array
    log_volume: Array  # Its prior density times its width: what integrating it out multiplies by.
    gain: Array  # The step's squared length, in standard errors.


class Groups(ABC):
    """The groups' statistics, as `data` of shape (statistics, groups), and their formulas."""

    data: Array
    weights: Array  # How much say each group has in the prior, from 0 to 1.

    def __init__(self, data: Array, weights: Array) -> None:
        self.data, self.weights = data, weights

    @cached_property
    def totals(self) -> Array:
        """The weighted sum of each statistic."""
        return np.einsum("sg,g->s", self.data, self.weights)

    def __len__(self) -> int:
        return int(self.data.shape[1])

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.data[:, index], self.weights[index])

    def by_blocks(self, function: Callable[[Self], Result], priors: int) -> list[Result]:
        """`function` of each block of groups, on threads."""
        blocks = slices(len(self), _BLOCK_FLOATS // (priors * len(self.data)))
        return run(quietly(lambda block: function(self[block])), blocks)

    @abstractmethod
    def start(self) -> Array:
        """A location, of shape (parameters,), that a few outlying groups do not move."""

    @abstractmethod
    def limits(self) -> tuple[float, float]:
        """The least t worth trying, and that of a prior as strong as all the data together."""

    @abstractmethod
    def log_hyperprior(self, t: Array) -> Array:
        """The log density of t before the data, up to a constant."""

    @abstractmethod
    def log_evidence(self, t: Array, location: Array) -> Array:
        """Shape (priors, groups), less any term that is the same under every prior."""

    @abstractmethod
    def broad(self, t: Array, location: Array) -> Array:
        """The t of each group's broad prior, which is wide enough to reach that group."""

    @abstractmethod
    def slopes(self, t: Array, location: Array) -> tuple[Array, Array]:
        """Each group's slope of the log evidence along the location, and minus its curvature."""

    @abstractmethod
    def step(self, location: Array, slope: Array, bend: Array, with_prior: bool) -> Location:
        """A step up the totals of `slopes`, and up the location's own prior if `with_prior`."""

    @abstractmethod
    def moments(self, t: Array, location: Location) -> tuple[Array, Array]:
        """Each group's posterior mean and variance, allowing for the location's own variance."""

    @abstractmethod
    def own_moments(self) -> tuple[Array, Array]:
        """The same from each group's rows alone, of shape (parameters, groups)."""
