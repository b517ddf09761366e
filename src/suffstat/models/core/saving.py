"""Models to and from the model file."""

import os
from typing import Any

import numpy as np

import suffstat
from suffstat.distributions.distribution import Parameters
from suffstat.errors import InputError
from suffstat.io.request import Names
from suffstat.io.storage import model_file
from suffstat.models.core.model import Model
from suffstat.models.core.state import State
from suffstat.summaries.ledger import Entry, Ledger


def _public(name: str, base: type) -> Any:
    """One of our own classes. A file can name nothing else."""
    found = getattr(suffstat, name) if name in suffstat.__all__ else None
    if not isinstance(found, type) or not issubclass(found, base):
        raise ValueError(f"it names an unknown kind, {name!r}")
    return found


def _name(instance: object) -> str:
    return next(
        kind.__name__ for kind in type(instance).__mro__ if kind.__name__ in suffstat.__all__
    )


def save(model: Model, path: str | os.PathLike[str]) -> None:
    settings = {
        name: {"family": _name(x), "parameters": x.parameters} if isinstance(x, Parameters) else x
        for name, x in model._settings().items()
    }
    state = model._state
    content = {
        "model": _name(model),
        "settings": settings | {"missing": model.missing},
        "names": state.names._asdict(),
        "discounted": state.faded,
        "given": dict(state.given),
        "summary": model.summary._saved() if state.ledger else None,
        "keys": model._keys,
    }
    model_file.write(path, content)


def _finite(value: Any) -> bool:
    return (
        all(map(_finite, value.values()))
        if isinstance(value, dict)
        else bool(np.isfinite(value).all())
    )


def _restored(content: dict[str, Any]) -> Model:
    settings = {
        name: _public(x["family"], Parameters)(**x["parameters"]) if isinstance(x, dict) else x
        for name, x in content["settings"].items()
    }
    model: Model = _public(content["model"], Model)(**settings)
    ledger, keys, names = None, content["keys"], Names(**content["names"])
    model._state = State(given=content["given"])
    if content["summary"] is not None:
        summary = model._accept(model._summary_type(**content["summary"])._checked())
        if summary.batch_shape != (() if keys is None else (len(keys),)):
            raise ValueError("its keys and its summary differ in number")
        if names.columns and len(names.columns) != getattr(summary, "dim", 1):
            raise ValueError("its names and its summary differ in number")
        ledger = Ledger((Entry(summary, keys),))
    given = content["given"]
    if not _finite(given):
        raise ValueError("a parameter is not finite")
    model._state = State(ledger, names, content["discounted"], given)
    return model


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. Nothing in the file is run."""
    import polars as pl

    path = os.path.expanduser(path)
    try:
        if not model_file.is_model(path):
            raise InputError(f"{path}: this is not a suffstat model file")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        return _restored(model_file.read(path))
    except model_file.NewerFormatError as error:
        raise InputError(f"{path}: {error}") from None
    except (Exception, pl.exceptions.PanicException) as error:  # Damage can show as anything.
        raise InputError(f"{path}: this model file is truncated or damaged ({error})") from None
