"""The model file: a ZIP archive of one JSON document and the arrays that it refers to.

Nothing in it is code, and nothing is compressed, so no file can ask for more memory than its size.
docs/model-file.md describes the format.
"""

import datetime
import io
import json
import os
import zipfile
from decimal import Decimal
from math import prod
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from suffstat._types import Array
from suffstat.errors import InputError
from suffstat.io.storage.atomic import replacing
from suffstat.runtime.polars_pool import need_pool

FORMAT = 2
_DOCUMENT = "suffstat.json"
_NARROW_TYPES = {"float32": "<f4", "uint8": "u1", "int8": "i1"}
_SPELLED: dict[str, tuple[type, Any, Any]] = {  # Labels that JSON has no type for.
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


class CannotOpenError(InputError):
    """The file is whole, but is not for this program."""


class NarrowArray(NamedTuple):
    """An array of float32, uint8 or int8 that is to keep its type. Any other becomes float64."""

    values: Array


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """Save nested dicts and tuples of plain values, float arrays and frames of keys."""
    members: dict[str, Any] = {}

    def member(suffix: str, data: Any) -> str:
        name = f"{len(members)}.{suffix}"
        members[name] = data
        return name

    def encoded(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, dict):
            return {name: encoded(x) for name, x in value.items()}
        if isinstance(value, NarrowArray):
            array, name = value.values, value.values.dtype.name
            data = np.ascontiguousarray(array, _NARROW_TYPES[name]).reshape(-1).view(np.uint8)
            return {"$": "array", "member": member(name, data), "shape": array.shape, "type": name}
        if isinstance(value, tuple | list):
            return [encoded(x) for x in value]
        if isinstance(value, np.ndarray):
            data = np.ascontiguousarray(value, dtype="<f8").reshape(-1).view(np.uint8)
            return {"$": "array", "member": member("f64", data), "shape": value.shape}
        if isinstance(value, pl.DataFrame):
            need_pool("saving the keys of groups")
            value.write_parquet(
                buffer := io.BytesIO(), compression="uncompressed", statistics=False
            )
            return {"$": "keys", "member": member("parquet", buffer.getvalue())}
        for tag, (kind, spell, _) in _SPELLED.items():
            if isinstance(value, kind):
                return {"$": tag, "value": spell(value)}
        raise InputError(f"cannot save the label {value!r}; convert such labels to text")

    document = json.dumps({"format": FORMAT, **encoded(content)}, indent=1)
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, data in {_DOCUMENT: document, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    entry = archive.getinfo(name)
    if (
        entry.compress_type != zipfile.ZIP_STORED
        or max(entry.file_size, entry.compress_size) > most
    ):
        raise ValueError(f"{name} claims {entry.file_size:,} bytes, or is compressed")
    return archive.read(entry)


def _decoded(value: Any, archive: zipfile.ZipFile, size: int) -> Any:
    if isinstance(value, list):
        return tuple(_decoded(x, archive, size) for x in value)
    if not isinstance(value, dict):
        return value
    if "$" not in value:
        return {name: _decoded(x, archive, size) for name, x in value.items()}
    if value["$"] in _SPELLED:
        return _SPELLED[value["$"]][2](value["value"])
    data = _member(archive, value["member"], size)
    if value["$"] == "keys":
        need_pool("loading the keys of groups")
        if pl.scan_parquet(data).select(pl.len()).collect().item() > size:
            raise ValueError("it claims more keys than it has bytes")
        return pl.read_parquet(data)
    kind = np.dtype(_NARROW_TYPES[value["type"]] if "type" in value else "<f8")
    if (needed := kind.itemsize * prod(map(int, value["shape"]))) != len(data):
        raise ValueError(f"an array claims {needed:,} bytes, but has {len(data):,}")
    return np.frombuffer(data, kind).astype(kind.name, copy=False).reshape(value["shape"])


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What `write` saved. A damaged file can raise any error."""
    size = os.path.getsize(path)
    with zipfile.ZipFile(path) as archive:
        document = json.loads(_member(archive, _DOCUMENT, size))
        if document["format"] > FORMAT:
            found = document["format"]
            raise CannotOpenError(f"this file has format {found}, from a newer suffstat; upgrade")
        content: dict[str, Any] = _decoded(document, archive, size)
        return content


def is_model(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as a model file does. The document's name follows a 30-byte header."""
    with open(path, "rb") as stream:
        return stream.read(30 + len(_DOCUMENT))[30:] == _DOCUMENT.encode()
