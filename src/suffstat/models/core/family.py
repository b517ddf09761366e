"""The mathematics of a conjugate model, apart from all that handles data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from suffstat._types import Array, Notes
from suffstat.distributions.distribution import Parameters
from suffstat.distributions.student_t import StudentT
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import REALS, Observations
from suffstat.summaries.keyed import S

if TYPE_CHECKING:
    from suffstat.models.core.conjugate import Conjugate
    from suffstat.models.core.pooling.families import Pooled

Prior = TypeVar("Prior", bound=Parameters)
Predictive = TypeVar("Predictive", bound=Parameters)
MORE_DATA = "; add data, or pass prior="


def centre(distribution: Any) -> Array:
    """The mean, or the centre of a Student t, which may have no mean."""
    return distribution.loc if isinstance(distribution, StudentT) else distribution.mean


class Family(Generic[Prior, S]):
    """A prior type, and how observations update it. The defaults suit one column of real numbers.

    known: the parameters that are not learned. They go to the prior's `update`, `predictive` and
        `log_evidence` as keywords, and to the model's constructor when it is loaded.
    """

    prior_type: type[Prior]
    observations: Observations[Any] = REALS
    # The one number that figures draw and `compare` compares; None if there is no such number.
    unknown: ClassVar[str | None] = "mean"
    default_name: ClassVar[str] = "reference"
    prior_hint: ClassVar[str] = ""  # The end of the error for a prior of another type.
    # For prior="empirical": from the groups' summary, their prior and their posteriors.
    pool: Callable[[Any], Pooled[Prior]] | None = None

    def __init__(self, **known: Any) -> None:
        self.known: Mapping[str, Any] = known

    def update(self, prior: Any, data: S) -> Prior:
        """The posterior. `prior` is None for the improper default."""
        prior = self.improper(data) if prior is None else prior
        return prior.update(data, **self.known)

    def predictive(self, belief: Any) -> Any:
        """The next observation, under a prior or a posterior."""
        return belief.predictive(**self.known)

    def log_evidence(self, prior: Any, data: S) -> Array:
        """log p(data)."""
        return prior.log_evidence(data, **self.known)

    def improper(self, data: S) -> Prior:
        """The default prior's parameters, unchecked. Only a family that has one defines this."""
        raise NotImplementedError

    def needs(self, data: S) -> Notes:
        """The groups whose data has not yet made the default prior's posterior proper."""
        return [(data.n == 0, "no usable rows" + MORE_DATA)]

    def constant(self, data: S) -> Array | None:
        """Where that is because all of a group's rows are equal, their value; elsewhere NaN."""
        return None

    def marginal(self, belief: Any, parameter: str | None = None) -> Any:
        """What a prior or a posterior says of one `parameter`: the `unknown`, unless named."""
        return belief.marginal(parameter or self.unknown)

    def raw_estimate(self, data: Any) -> Array:
        """What each group's own data says of the unknown; not finite where it says nothing."""
        return np.asarray(data.mean)[..., 0]

    def raw_columns(self, data: S) -> dict[str, Array]:
        """What a pooled model's table shows of each group's own data, beside the pooled result."""
        return {"raw_mean": np.where(data.n > 0, self.raw_estimate(data), np.nan)}

    def centre_minus(self, model: Conjugate[Prior, Any, S], origin: float) -> Array:
        """The posterior's centre less `origin`. A family may keep digits that the centre lacks."""
        return centre(self.marginal(model.posterior)) - origin

    def table_columns(self, model: Conjugate[Prior, Any, S], level: float) -> TableColumns:
        """The results that `table` shows."""
        belief = self.marginal(model.posterior)
        lower, upper = belief.interval(level)
        return TableColumns({"mean": centre(belief), "lower": lower, "upper": upper})
