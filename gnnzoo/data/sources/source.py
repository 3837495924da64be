"""What every kind of data set is first read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.objects import as_material
from gnnzoo.formats.paths import read_entries
from gnnzoo.structures.material import Entry, Material
from gnnzoo.tables.table import Table


class PairRows(NamedTuple):
    """The table of pairs that a source of molecules was made from."""

    table: Table
    groups: Sequence[np.ndarray]  # each entry's rows in it, in the order of its pairs
    home: Path | None  # the table's folder


@dataclass(frozen=True)
class Source:
    name: str
    entries: Sequence[Entry]  # one for each row of the table
    table: Table  # the columns that may hold labels or a split
    place: str = "row"  # what `table.lines` counts
    provenance: Mapping[str, Any] = field(default_factory=dict)
    pairs: PairRows | None = None


def entry_of_file(name: str, path: str) -> Entry:
    """The one structure of a file, under the id `name`."""
    entries = read_entries(path)
    entry = next(entries)
    if next(entries, None):
        return Entry(name, None, f"{path} holds several structures; name one, as in {path}@0")
    problem = entry.problem and f"{path}: {entry.problem}"
    return replace(entry, id=name, problem=problem)


def entry_of_object(name: str, structure: Any) -> Entry:
    """`structure` may also be the error that reading it gave."""
    try:
        if isinstance(structure, StructureError):
            raise structure
        material = as_material(structure)
    except StructureError as error:
        return Entry(name, None, str(error), error.formula)
    return Entry(name, material, formula=material.formula)


def stored_columns(entries: Sequence[Entry]) -> dict[str, list[Any]]:
    """The values that are stored with the structures themselves, as columns."""
    stored = [_stored(entry.material) for entry in entries]
    names = dict.fromkeys(name for values in stored for name in values)
    return {name: [values.get(name) for values in stored] for name in names}


def _stored(material: Material | None) -> dict[str, Any]:
    return {**material.site_properties, **material.properties} if material else {}
