"""Tables of structures as JSON: the layout of Matbench, of matminer and of `gnnzoo fetch`."""

import gzip
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnzoo.data.structures.pymatgen_dict import material_from_dict
from gnnzoo.errors import GnnzooError, StructureError


@dataclass(frozen=True)
class JsonTable:
    columns: dict[str, list[Any]]  # a structure is a `Material`, or a `StructureError`
    source: dict[str, Any]  # where the file says that it came from


def read_json_table(path: Path) -> JsonTable:
    """Read what pandas writes with orient="split". No class that the file names is built."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            document = json.load(file, object_hook=_compact)
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise GnnzooError(f"{path}: cannot be read as JSON: {error}") from None
    try:
        cells = zip(*document["data"], strict=True)
        columns = dict(zip(map(str, document["columns"]), map(list, cells), strict=True))
    except (KeyError, TypeError, ValueError):
        raise GnnzooError(
            f'{path}: expected {{"columns": [...], "data": [[...], ...]}} with at least one row, '
            'as pandas writes with to_json(orient="split")'
        ) from None
    return JsonTable(columns, document.get("source", {}))


def _compact(item: dict[str, Any]) -> Any:
    """Turn each structure into arrays as it is parsed: as dicts, a large set takes gigabytes."""
    if "sites" not in item or not ("lattice" in item or "@class" in item):
        return item
    try:
        return material_from_dict(item)
    except StructureError as error:
        return StructureError(str(error), error.formula)
