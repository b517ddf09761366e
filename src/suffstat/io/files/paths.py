"""What a path says: the files of a glob or a folder, their formats, and their partition keys."""

import glob
import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from suffstat.errors import InputError

COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zip")
FORMATS = {".parquet": "parquet", ".pq": "parquet", ".npy": "npy", ".csv": "text", ".tsv": "text"}
FORMATS |= dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow")
FORMATS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "json")
FORMATS |= dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook")
_HIDDEN = ("_", ".", "~$")  # Marks, checksums, unfinished output, and Excel's lock files.
_TABLE_LOGS = {"_delta_log": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def format_of(path: str) -> str:
    stem, ending = os.path.splitext(path.lower())
    return FORMATS.get(os.path.splitext(stem)[1] if ending in COMPRESSED else ending, "text")


def fixed_parts(pattern: str) -> int:
    """How many of a path's parts come before its first wildcard."""
    parts = Path(pattern).parts
    fixed = parts if os.path.exists(pattern) else takewhile(lambda x: glob.escape(x) == x, parts)
    return len(list(fixed))


def _in_folder(folder: str) -> list[str]:
    """Spark writes an empty file for a partition that has no rows."""
    paths = glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True)
    return [path for path in paths if os.path.isfile(path) and os.path.getsize(path)]


def files_of(pattern: str) -> list[str]:
    """A file itself, or those of a folder or glob. Hidden names count only if the glob has one."""
    if os.path.exists(pattern) and not os.path.isdir(pattern):
        return [pattern]
    if "\0" in pattern:
        return []
    start = fixed_parts(pattern)

    def is_hidden(path: str) -> bool:
        return any(x.startswith(_HIDDEN) and "=" not in x for x in Path(path).parts[start:])

    found = [pattern] if os.path.isdir(pattern) else glob.glob(pattern, recursive=True)
    files = {file for path in found for file in _in_folder(path) or filter(os.path.isfile, [path])}
    return sorted(files if is_hidden(pattern) else (x for x in files if not is_hidden(x)))


def partition_keys(path: str, start: int = 0) -> dict[str, str | None]:
    """{"arm": "A"} for arm=A/part-0.parquet, from the path's parts after `start`."""
    pairs = [map(unquote, part.split("=", 1)) for part in Path(path).parts[start:-1] if "=" in part]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def refuse_versioned_tables(paths: Iterable[str]) -> None:
    for folder in {above for x in {*map(os.path.dirname, paths)} for above in Path(x, "_").parents}:
        for log, kind in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise InputError(
                    f"{folder} holds a versioned table ({kind}), with its deleted rows; in Python, "
                    "pass a lazy frame of it, such as polars.scan_delta or scan_iceberg gives"
                )
