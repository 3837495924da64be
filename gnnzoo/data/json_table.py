"""Tables of structures as JSON: the layout of Matbench, of matminer and of `gnnzoo fetch`."""

import gzip
import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from gnnzoo.data.structures.pymatgen_dict import material_from_dict
from gnnzoo.errors import GnnzooError, StructureError

_UNREADABLE = (OSError, EOFError, ValueError, RecursionError, zlib.error)


@dataclass(frozen=True)
class JsonTable:
    columns: dict[str, list[Any]]  # a structure is a `Material`, or a `StructureError`
    index: list[Any]  # each row's name, or empty
    source: dict[str, Any]  # where the file says that it came from


def is_json_table(path: Path) -> bool:
    """As opposed to JSON that holds one structure, or a list of them."""
    if not path.name.lower().endswith((".json", ".json.gz")):
        return False
    try:
        with _open(path) as file:
            return bool(re.match(r'\s*{\s*"(index|columns|data|source)"', file.read(200)))
    except _UNREADABLE:
        return False  # the structure reader will give the reason


def read_json_table(path: Path) -> JsonTable:
    """Read what pandas writes with orient="split". No class that the file names is built."""
    try:
        with _open(path) as file:
            document = json.load(file, object_hook=_compact)
    except _UNREADABLE as error:
        raise GnnzooError(f"{path}: cannot be read as JSON: {error}") from None
    try:
        cells = zip(*document["data"], strict=True)
        columns = dict(zip(map(str, document["columns"]), map(list, cells), strict=True))
    except (KeyError, TypeError, ValueError):
        raise GnnzooError(
            f'{path}: expected {{"columns": [...], "data": [[...], ...]}} with at least one row, '
            'as pandas writes with to_json(orient="split")'
        ) from None
    index = document.get("index")
    fits = isinstance(index, list) and len(index) == len(document["data"])
    return JsonTable(columns, index if fits else [], document.get("source", {}))


def _open(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


def _compact(item: dict[str, Any]) -> Any:
    """Turn each structure into arrays as it is parsed: as dicts, a large set takes gigabytes."""
    if "sites" not in item or not ("lattice" in item or "@class" in item):
        return item
    try:
        return material_from_dict(item)
    except StructureError as error:
        return StructureError(str(error), error.formula)
