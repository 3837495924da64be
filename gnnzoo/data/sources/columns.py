"""Read one column as the labels of a target."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.data.pairs import ONLY_TYPE
from gnnzoo.data.sources.classes import MAX_CLASSES, class_names, looks_like_classes
from gnnzoo.data.sources.pair_table import COUPLING
from gnnzoo.data.sources.potentials import vector_label
from gnnzoo.data.sources.source import PairRows, Source
from gnnzoo.data.structures.material import Entry
from gnnzoo.data.tables.cells import is_missing
from gnnzoo.data.tables.table import Table
from gnnzoo.data.targets import Target
from gnnzoo.errors import GnnzooError
from gnnzoo.settings import Settings


class TargetConfig(Settings):
    """What the user says about a column. What is left unsaid is inferred, or the parent's."""

    unit: str | None = None
    log: bool | None = None
    extensive: bool | None = None
    classify: bool | None = None
    minimum: float | None = None
    weight: float | None = None
    key: str | None = None  # of a potential's target: its --target, such as energy=E_pbe

    @property
    def target_fields(self) -> dict[str, Any]:
        return self.model_dump(exclude={"classify", "key"}, exclude_none=True)


class Labels(NamedTuple):
    target: Target
    values: list[Any]  # None where a row has none
    problems: dict[int, str]  # by row


def read_labels(source: Source, column: str, given: TargetConfig, known: Target | None) -> Labels:
    """`known` is the target that a model already has for this column."""
    fields = known.model_dump(exclude={"parts"}) if known else {"name": column, "classes": ()}
    fields |= given.target_fields
    if source.pairs:
        values, problems = _pair_labels(source.pairs, source.entries, column, fields)
    elif known and known.role and known.shape:
        found = map(partial(vector_label, known.role), source.table.columns[column], source.entries)
        values = list(found)
        problems = {row: reason for row, reason in enumerate(values) if isinstance(reason, str)}
    else:
        # Where a model has a number, words are mistakes and not classes.
        classify = False if known and not known.classes and not given.classify else given.classify
        values, problems = _plain_labels(source.table, source.entries, column, fields, classify)
    target = Target.parse(fields, f"targets.{column}")
    return Labels(target, values, {row: f"{column}: {text}" for row, text in problems.items()})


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
    fields.setdefault("unit", "Hz" if column == COUPLING else "")
    return values, problems


def _plain_labels(
    table: Table,
    entries: Sequence[Entry],
    column: str,
    fields: dict[str, Any],
    classify: bool | None,
) -> tuple[list[Any], dict[int, str]]:
    """A number or a class for each structure, or for each atom. `fields` gains which."""
    cells = [_as_list(cell) for cell in table.columns[column]]
    per_atom = 2 * sum(isinstance(c, list) for c in cells) > sum(not is_missing(c) for c in cells)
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
        reasons[min(reasons)] += f" (if these are classes, set targets.{column}.classify=true)"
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
