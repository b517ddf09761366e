"""Models to and from the model file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

import suffstat
from suffstat.distributions.distribution import Parameters
from suffstat.errors import InputError
from suffstat.io.storage import model_file
from suffstat.models.core.learning import accepted
from suffstat.models.core.migration import upgraded, with_keys_joined
from suffstat.models.core.model import Model
from suffstat.models.core.state import State
from suffstat.summaries.keyed import KeyedSummary, SeenFile
from suffstat.summaries.names import Names, Role


class Storable(ABC):
    """What is saved in a model file but is no `Model`, since its state is not a sum of rows."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """All that it holds, as the plain data that a model file takes."""

    @classmethod
    @abstractmethod
    def restored(cls, content: dict[str, Any]) -> Self:
        """The inverse of `stored`. Any error is taken to mean that the `content` is damaged."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to one file at `path`, all or nothing. `suffstat.load` reads it."""
        model_file.write(path, {"model": _name(self), "stored": self.stored()})


def stored_names(names: Names) -> dict[str, Any]:
    roles = [(*role, columns) for role, columns in names.roles.items()]
    return {"columns": names.columns, "roles": roles, "reading": names.reading}


def restored_names(content: dict[str, Any]) -> Names:
    roles = {Role(word, holds): columns for word, holds, columns in content["roles"]}
    return Names(content["columns"], roles, content["reading"])


def _descendants(base: type) -> Iterator[type]:
    kind: type
    for kind in base.__subclasses__():
        yield from (kind, *_descendants(kind))


def _name(instance: object) -> str:
    """A subclass of one of our public classes is saved as that; a new one, under its full name."""
    kinds = type(instance).__mro__
    ours = (kind for kind in kinds if kind.__module__.startswith("suffstat."))
    public = next((kind.__name__ for kind in ours if kind.__name__ in suffstat.__all__), None)
    return public or f"{kinds[0].__module__}.{kinds[0].__qualname__}"


def _named(name: str, base: type) -> Any:
    """A file can name only a model or a distribution that is already defined; none is imported."""
    if name in suffstat.__all__:
        found = [getattr(suffstat, name)]
    else:
        found = [x for x in _descendants(base) if f"{x.__module__}.{x.__qualname__}" == name]
    if not found or not isinstance(found[-1], type) or not issubclass(found[-1], base):
        raise model_file.CannotOpenError(f"it names an unknown kind, {name!r}; import that first")
    return found[-1]


def save(model: Model[Any], path: str | os.PathLike[str]) -> None:
    settings = {
        name: {"family": _name(x), "parameters": x.parameters} if isinstance(x, Parameters) else x
        for name, x in model.settings.items()
    }
    keyed, parameters = model.keyed, model._state.parameters
    content = {
        "model": _name(model),
        "settings": settings | {"missing": model.missing},
        **stored_names(model.names),
        "files": keyed.files if keyed else (),
        "parameters": parameters and parameters._asdict(),
        "summary": keyed and keyed.summary.stored(),
        "keys": model.group_keys,
    }
    model_file.write(path, content)


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, np.ndarray) or bool(np.isfinite(value).all())


def _restored(content: dict[str, Any]) -> Model[Any]:
    settings = {
        name: _named(x["family"], Parameters)(**x["parameters"]) if isinstance(x, dict) else x
        for name, x in content["settings"].items()
    }
    model: Model[Any] = _named(content["model"], Model)(**settings)
    names, keys, keyed = restored_names(content), content["keys"], None
    if not _is_finite(content["parameters"]):
        raise ValueError("a parameter is not finite")
    parameters = content["parameters"] and model.parameters_type(**content["parameters"])
    model._state = State(None, parameters, names)
    if content["summary"] is not None:
        summary = accepted(model, model.observations.summary_type.restored(content["summary"]))
        if summary.batch_shape != (() if keys is None else (len(keys),)):
            raise ValueError("its keys and its summary differ in number")
        model.observations.check_names(summary, names)
        keyed = KeyedSummary.of(summary, keys, names, tuple(SeenFile(*x) for x in content["files"]))
        keyed = with_keys_joined(keyed) if content["format"] == 1 else keyed
    model._state = State(keyed, parameters, names)
    return model


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote at `path`, of whichever class. Nothing in the file is run."""
    import polars as pl

    path = os.path.expanduser(path)
    try:
        if not model_file.is_model(path):
            raise InputError(f"{path}: this is not a suffstat model file")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        content = upgraded(model_file.read(path))
        if "stored" in content:
            return _named(content["model"], Storable).restored(content["stored"])
        return _restored(content)
    except model_file.CannotOpenError as error:
        raise InputError(f"{path}: {error}") from None
    except (Exception, pl.exceptions.PanicException) as error:  # Damage can show as anything.
        raise InputError(f"{path}: this model file is truncated or damaged ({error})") from None
