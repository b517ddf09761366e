"""Models to and from the model file."""

import os
from collections.abc import Iterator
from typing import Any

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
    keyed, (columns, roles, reading), parameters = model.keyed, model.names, model._state.parameters
    content = {
        "model": _name(model),
        "settings": settings | {"missing": model.missing},
        "columns": columns,
        "roles": [(*role, names) for role, names in roles.items()],
        "reading": reading,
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
    roles = {Role(word, holds): names for word, holds, names in content["roles"]}
    names, keys, keyed = Names(content["columns"], roles, content["reading"]), content["keys"], None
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
        return _restored(upgraded(model_file.read(path)))
    except model_file.CannotOpenError as error:
        raise InputError(f"{path}: {error}") from None
    except (Exception, pl.exceptions.PanicException) as error:  # Damage can show as anything.
        raise InputError(f"{path}: this model file is truncated or damaged ({error})") from None
