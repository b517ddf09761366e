"""Everything that a model has learned, as one object, so that an update is all or nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from suffstat.summaries.keyed import KeyedSummary
from suffstat.summaries.names import NO_NAMES, Names

Value = TypeVar("Value")


class State:
    """A keyed summary, and any `parameters` that it does not imply.

    `parameters` is None, or of the NamedTuple type that the model names in `parameters_type`:
    values set by hand, or found by further passes. A model with no summary has `names` too.
    """

    __slots__ = ("keyed", "names", "parameters", "results")

    def __init__(
        self,
        keyed: KeyedSummary[Any] | None = None,
        parameters: Any = None,
        names: Names = NO_NAMES,
    ) -> None:
        self.keyed, self.parameters = keyed, parameters
        self.names = names if keyed is None else keyed.names
        self.results: dict[str, Any] = {}

    def having(self, parameters: Any) -> State:
        """The same data with other parameters, and none of the results worked out so far."""
        return State(self.keyed, parameters, self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self.keyed, self.parameters, self.names)


BLANK = State()  # Shared by all new models, so it must never hold a result.


class result(Generic[Value]):
    """A read-only property of a model, worked out once for each state."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, model: Any, owner: type | None = None) -> Value:
        if model is None:
            return self  # type: ignore[return-value]
        if model._state is BLANK:
            model._state = State()
        results = model._state.results
        if self._name not in results:
            results[self._name] = self._compute(model)
        return results[self._name]

    def __set__(self, model: Any, value: object) -> None:
        raise AttributeError(f"{self._name} is a result, and cannot be assigned")
