"""Everything that a model has learned, as one object, so that an update is all or nothing."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from suffstat.io.request import NO_NAMES, Names
from suffstat.summaries.ledger import Ledger

Value = TypeVar("Value")


class State:
    """`given` holds parameters that the summary does not imply: set by hand, or PCA's own."""

    __slots__ = ("faded", "given", "ledger", "names", "results")

    def __init__(
        self,
        ledger: Ledger | None = None,
        names: Names = NO_NAMES,
        faded: bool = False,
        given: Mapping[str, Any] | None = None,
    ) -> None:
        self.ledger, self.names, self.faded, self.given = ledger, names, faded, given or {}
        self.results: dict[str, Any] = {}

    def giving(self, **given: Any) -> "State":
        return State(self.ledger, self.names, self.faded, {**self.given, **given})

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self.ledger and self.ledger.settled(), self.names, self.faded, self.given)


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
        value: Value = results[self._name]
        return value

    def __set__(self, model: Any, value: object) -> None:
        raise AttributeError(f"{self._name} is a result, and cannot be assigned")
