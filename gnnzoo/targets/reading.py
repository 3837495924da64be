"""Read one column as the labels of a target."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.data.champs.pair_table import COUPLING
from gnnzoo.data.pairs import ONLY_TYPE
from gnnzoo.data.sources.source import PairRows, Source
from gnnzoo.errors import GnnzooError
from gnnzoo.formats.ase_atoms import PER_ATOM_RESULTS
from gnnzoo.structures.material import Entry
from gnnzoo.structures.units import conversion
from gnnzoo.tables.cells import is_missing
from gnnzoo.tables.table import Table
from gnnzoo.targets.classes import MAX_CLASSES, class_names, looks_like_classes
from gnnzoo.targets.declared import common_unit, declared_units, masked_rows, unit_factors
from gnnzoo.targets.potential.keys import is_energy_key, vector_label
from gnnzoo.targets.target import Target, TargetConfig


class Labels(NamedTuple):
    target: Target
    values: list[Any]  # None where a row has none
    problems: dict[int, str]  # by row
    name: str = ""  # of their column
    has_unit: bool = False  # by the file or the user's word, and not just a model's
    check: bool = True


def read_labels(source: Source, column: str, given: TargetConfig, known: Target | None) -> Labels:
    """`known` is the target that a model already has for this column."""
    role = known.role if known else None
    fields = known.model_dump(exclude={"parts"}) if known else {"name": column, "classes": ()}
    if given.sign and not role:
        raise GnnzooError(
            f"targets.{column}.sign is for the energy, forces and stress of a potential"
        )
    if given.kind and (role or source.pairs):
        raise GnnzooError(f"targets.{column}.kind has no use for a potential or a table of pairs")
    # A potential's labels were converted together, as they had to be for their check.
    factors = None if role else _unit_factors(source, column, given, fields)
    fields |= given.fields_for(role) | ({} if role else {"unit": _spelled(given, fields)})
    if source.pairs:
        values, problems = _pair_labels(source.pairs, source.entries, column, fields)
    elif known and role and known.shape:
        values, problems = _vector_labels(source, column, role)
    else:
        per_atom = _is_per_atom(source, column, given, known)
        classify = {"number": False, "classes": True}.get(given.kind or "", given.classify)
        if known and not known.classes and not classify:
            classify = False  # where a model has a number, words are mistakes and not classes
        values, problems = _plain_labels(source, column, fields, classify, per_atom)
    if factors is not None and not fields["classes"]:
        values = scaled(values, factors)
    for row in np.flatnonzero(masked_rows(source, "energy")) if is_energy_key(column) else ():
        values[row] = None
    target = Target.parse(fields, f"targets.{column}")
    problems = {row: f"{column}: {text}" for row, text in problems.items()}
    has_unit = bool(role or given.unit) or factors is not None
    return Labels(target, values, problems, column, has_unit, given.check is not False)


def scaled(values: Sequence[Any], factors: np.ndarray) -> list[Any]:
    """Each row's number, or numbers, times its factor."""
    return [
        value if value is None or factor == 1 else (np.array(value, float) * factor).tolist()
        for value, factor in zip(values, factors.tolist(), strict=True)
    ]


def _unit_factors(
    source: Source, column: str, given: TargetConfig, fields: dict[str, Any]
) -> np.ndarray | None:
    """What converts each row from its declared unit, if any has one. `fields` gains the unit."""
    is_energy = is_energy_key(column)
    declared = declared_units(source, column, ["energy"] if is_energy else [])
    units = set(filter(None, declared))
    if not units:
        return None
    preferred = fields.get("unit") or ("eV" if is_energy else "")
    fields["unit"] = unit = common_unit(declared, preferred)
    if given.unit and len(units) == 1 and conversion(unit, given.unit) is None:
        return np.ones(len(declared))  # the user's name for a unit that is not known here
    return unit_factors(source, column, declared, given.unit or unit)


def _spelled(given: TargetConfig, fields: dict[str, Any]) -> str:
    """The stated unit; in a model's spelling where the two are one, as `eV/Å` and `eV/A` are."""
    known = fields.get("unit") or ""
    return known if not given.unit or conversion(given.unit, known) == 1 else given.unit


def _vector_labels(source: Source, column: str, role: str) -> tuple[list[Any], dict[int, str]]:
    values: list[Any] = [None] * len(source.entries)
    problems = {}
    for row, entry in enumerate(source.entries):
        try:
            if entry.material:
                values[row] = vector_label(role, source.table.columns[column][row], entry.material)
        except GnnzooError as error:
            problems[row] = str(error)
    return values, problems


def _is_per_atom(source: Source, column: str, given: TargetConfig, known: Target | None) -> bool:
    """Whether the cells are lists with a value for each atom, or else single values."""
    if given.kind in ("number", "per_atom"):
        return given.kind == "per_atom"
    if known and known.role:
        return False
    cells = [_as_list(cell) for cell in source.table.columns[column]]
    lists = {row: cell for row, cell in enumerate(cells) if isinstance(cell, list)}
    if 2 * len(lists) <= sum(not is_missing(cell) for cell in cells):
        return False
    materials = [material for row in lists if (material := source.entries[row].material)]
    sizes = {len(cell) for cell in lists.values()}
    # A database's row does not say which of its arrays are of atoms, so these stand in both.
    is_of_atoms = column in PER_ATOM_RESULTS or any(
        column in m.site_properties and column not in m.properties for m in materials
    )
    if materials and len(sizes) == 1 and not (is_of_atoms or (known and known.level == "atom")):
        (size,) = sizes
        fitting = sum(len(material.sites) == size for material in materials)
        raise GnnzooError(
            f"{source.table.source}: {column!r} is ambiguous: each cell has {size} values, and "
            f"{fitting} of {len(materials)} structures have as many atoms. If they are the atoms' "
            f"values, set targets.{column}.kind=per_atom. If they are components, as of a tensor "
            "or a curve, put each into a column of its own, and give each as a --target"
        )
    return True


def _pair_labels(
    pairs: PairRows, entries: Sequence[Entry], column: str, fields: dict[str, Any]
) -> tuple[list[Any], dict[int, str]]:
    """An array for each molecule. `fields` gains the level and the types."""
    numbers, reasons = pairs.table.numbers(column)
    is_bad = np.isin(np.arange(len(numbers)), list(reasons))
    values, problems, types = [], {}, set()
    for molecule, (rows, entry) in enumerate(zip(pairs.groups, entries, strict=True)):
        values.append(None if np.isnan(numbers[rows]).all() else numbers[rows])
        for row in rows[is_bad[rows]][:1]:
            problems[molecule] = f"line {pairs.table.lines[row]}: {reasons[row]}"
        if entry.material and entry.material.pairs:
            types |= set(entry.material.pairs.types.tolist())
    known = fields.get("types") or ()
    fields["types"] = known if known and types <= set(known) else sorted(types) or [ONLY_TYPE]
    fields["level"] = "pair"
    fields["unit"] = fields["unit"] or ("Hz" if column == COUPLING else "")
    return values, problems


def _plain_labels(
    source: Source, column: str, fields: dict[str, Any], classify: bool | None, per_atom: bool
) -> tuple[list[Any], dict[int, str]]:
    """A number or a class for each structure, or for each atom. `fields` gains which."""
    table, entries = source.table, source.entries
    cells = [_as_list(cell) for cell in table.columns[column]]
    problems: dict[int, str] = {}
    owners = list(range(len(cells)))
    if per_atom:
        problems = {
            row: reason
            for row, entry in enumerate(entries)
            if (reason := _atom_problem(cells[row], table.columns[column][row], entry))
        }
        rows = [r for r in owners if isinstance(cells[r], list) and r not in problems]
        owners = [row for row in rows for _ in cells[row]]
        flat = [value for row in rows for value in cells[row]]
        table = Table(table.source, {column: flat}, [table.lines[row] for row in owners], ",")

    fields |= {"level": "atom" if per_atom else "structure", "types": None}
    if classify is None:
        classify = looks_like_classes(table.columns[column], fields["classes"])
    if classify:
        values, fields["classes"] = _classes(table, column, fields["classes"])
    else:
        fields["classes"] = ()
        values, reasons = _numbers(table, column, positive=bool(fields.get("log")))
        problems |= {owners[index]: reason for index, reason in reasons.items()}
    if per_atom:
        by_row: list[Any] = [[] for _ in cells]
        for row, value in zip(owners, values, strict=True):
            by_row[row].append(value)
        values = [atoms if any(x is not None for x in atoms) else None for atoms in by_row]
    return values, problems


def _numbers(table: Table, column: str, positive: bool) -> tuple[list[Any], dict[int, str]]:
    numbers, reasons = table.numbers(column)
    if reasons and np.isnan(numbers).all():
        reasons[min(reasons)] += f" (if these are classes, set targets.{column}.kind=classes)"
    for index in np.flatnonzero(numbers <= 0).tolist() if positive else ():
        reasons[index] = f"{numbers[index]:g} is not positive, so it has no logarithm"
    return [None if np.isnan(number) else number for number in numbers.tolist()], reasons


def _classes(
    table: Table, column: str, known: tuple[str, ...]
) -> tuple[list[Any], tuple[str, ...]]:
    names = class_names(table.columns[column], known)
    found = set(filter(None, names))
    if found <= set(known):
        return names, known
    if len(found) > MAX_CLASSES or 10 < len(found) == sum(map(bool, names)):
        raise GnnzooError(
            f"{table.source}: column {column!r} holds {len(found)} different texts, so it is "
            f"neither numbers nor classes, of which there may be {MAX_CLASSES}"
        )
    return names, tuple(sorted(found))


def _as_list(cell: Any) -> Any:
    """Per-atom values come as an array, or in a table's cell as Python or NumPy prints one."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, str) and re.fullmatch(r"\[[^\[\]]*\]", cell):
        parts = cell[1:-1].split("," if "," in cell else None)
        return [part.strip().strip("'\"") for part in parts]
    return list(cell) if isinstance(cell, tuple) else cell


def _atom_problem(values: Any, cell: Any, entry: Entry) -> str:
    if is_missing(values) or entry.material is None:
        return ""
    atoms = len(entry.material.sites)
    if not isinstance(values, list) or len(values) != atoms:
        count = len(values) if isinstance(values, list) else "no list"
        return f"expected a value for each of {atoms} atoms, but found {count}"
    if any(isinstance(value, list) for value in values):
        return "each atom has a vector, and only single values can be learned"
    if entry.material.expanded:
        return (
            "this CIF lists only some of its atoms, and programs generate the rest in different "
            "orders; give the structure as a POSCAR or XYZ"
        )
    return ""
