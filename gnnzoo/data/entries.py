"""Make a row's entry from a file or an object. A bad structure becomes the entry's problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gnnzoo.errors import StructureError
from gnnzoo.formats.formula import parse_formula
from gnnzoo.formats.objects import as_material
from gnnzoo.formats.paths import read_entries
from gnnzoo.structures.material import Entry, Material
from gnnzoo.tables.cells import cell_text


def entry_of_file(name: str, path: str) -> Entry:
    """Return the entry of a file's one structure, under the id `name`."""
    entries = read_entries(path)
    entry = next(entries)
    if next(entries, None):
        return Entry(name, None, f"{path} holds several structures; name one, as in {path}@0")
    problem = entry.problem and f"{path}: {entry.problem}"
    return replace(entry, id=name, problem=problem)


def entry_of_object(name: str, structure: Any) -> Entry:
    """Return the entry of a pymatgen, ASE or gnnzoo object, under the id `name`."""
    try:
        material = as_material(structure)
    except StructureError as error:
        return Entry(name, None, str(error), error.formula)
    return Entry(name, material, formula=material.formula)


def entry_of_formula(name: str, formula: Any) -> Entry:
    """Return the entry of a formula, under the id `name`.

    It is text, a pymatgen `Composition`, or amounts by symbol, as JSON stores a `Composition`.
    """
    if isinstance(formula, dict) and "sites" not in formula:
        formula = " ".join(
            f"{key}{x}" for key, x in formula.items() if not str(key).startswith("@")
        )
    if isinstance(formula, Mapping | Material):
        return entry_of_object(name, formula)
    try:
        material = parse_formula(cell_text(formula))
    except StructureError as error:
        return Entry(name, None, str(error))
    return Entry(name, material, formula=material.formula)


def property_columns(entries: Sequence[Entry]) -> dict[str, list[Any]]:
    """Return the values that are stored with the structures themselves, as columns."""
    stored = [_stored(entry.material) for entry in entries]
    names = dict.fromkeys(name for values in stored for name in values)
    return {name: [values.get(name) for values in stored] for name in names}


def _stored(material: Material | None) -> dict[str, Any]:
    return {**material.site_properties, **material.properties} if material else {}
