"""Read one column as the labels of a target."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.data.structures.material import Entry
from gnnzoo.data.tables.cells import cell_text, is_missing
from gnnzoo.data.tables.table import Table
from gnnzoo.data.targets import Target
from gnnzoo.errors import GnnzooError
from gnnzoo.settings import Settings

MAX_CLASSES = 1000
_LIKE_A_NUMBER = re.compile(r"[<>~≈≤≥(=]?\s*[-+\N{MINUS SIGN}]?[.,]?\d")


class TargetConfig(Settings):
    """What the user says about a column. What is left unsaid is inferred, or the parent's."""

    unit: str | None = None
    log: bool | None = None
    extensive: bool | None = None
    classify: bool | None = None


class Labels(NamedTuple):
    target: Target
    values: list[Any]  # None where a row has none
    problems: dict[int, str]  # by row


def read_labels(
    table: Table, column: str, entries: Sequence[Entry], given: TargetConfig, known: Target | None
) -> Labels:
    """`known` is the target that a model already has for this column."""
    cells = [_as_list(cell) for cell in table.columns[column]]
    per_atom = any(isinstance(cell, list) for cell in cells)
    if per_atom:
        rows, problems = _atom_rows(cells, entries)
        flat = [value for row, cell in enumerate(cells) if row in rows for value in cell]
        owners = [row for row in rows for _ in cells[row]]
        table = Table(table.source, {column: flat}, [table.lines[row] for row in owners])
    else:
        owners, problems = list(range(len(cells))), {}

    classify = given.classify
    if classify is None:
        classify = bool(known.classes) if known else _looks_like_classes(table.columns[column])
    fields = (known.model_dump() if known else {"name": column}) | {
        **given.model_dump(exclude={"classify"}, exclude_none=True),
        "level": "atom" if per_atom else "structure",
    }
    values: list[Any]
    if classify:
        values, fields["classes"] = _class_names(table, column, fields.get("classes", ()))
    else:
        fields["classes"] = ()
        numbers, reasons = table.numbers(column)
        if fields.get("log"):
            reason = "is not positive, so it has no logarithm"
            reasons |= {
                i: f"{numbers[i]:g} {reason}" for i in np.flatnonzero(numbers <= 0).tolist()
            }
        problems |= {owners[index]: reason for index, reason in reasons.items()}
        values = [None if np.isnan(number) else number for number in numbers.tolist()]
    target = Target.parse(fields, f"targets.{column}")
    if per_atom:
        remaining = iter(values)
        by_row = {row: [next(remaining) for _ in cells[row]] for row in rows}
        by_row = {row: v for row, v in by_row.items() if any(x is not None for x in v)}
        values = [by_row.get(row) for row in range(len(cells))]
    return Labels(target, values, {row: f"{column}: {text}" for row, text in problems.items()})


def _as_list(cell: Any) -> Any:
    """Per-atom values come as an array, or in a table's cell as `[0.1, -0.1]`."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, str) and cell.startswith("["):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    return list(cell) if isinstance(cell, tuple) else cell


def _atom_rows(
    cells: list[Any], entries: Sequence[Entry]
) -> tuple[dict[int, None], dict[int, str]]:
    """The rows that hold one value for each atom, and what is wrong with the others."""
    rows: dict[int, None] = {}
    problems = {}
    for row, (cell, entry) in enumerate(zip(cells, entries, strict=True)):
        if is_missing(cell) or entry.material is None:
            continue
        atoms = len(entry.material.sites)
        if not isinstance(cell, list) or len(cell) != atoms:
            count = len(cell) if isinstance(cell, list) else 1
            problems[row] = f"expected a value for each of {atoms} atoms, but found {count}"
        elif any(isinstance(value, list) for value in cell):
            problems[row] = "each atom has a vector, and only single values can be learned"
        else:
            rows[row] = None
    return rows, problems


def _looks_like_classes(cells: Sequence[Any]) -> bool:
    """Words, or only 0 and 1. Text such as `1.2 eV` is a faulty number, and never a class."""
    texts = {cell_text(cell) for cell in cells if not is_missing(cell)}
    if {text.removesuffix(".0") for text in texts} == {"0", "1"}:
        return True
    return bool(texts) and not any(map(_LIKE_A_NUMBER.match, texts))


def _class_names(
    table: Table, column: str, known: Sequence[str]
) -> tuple[list[str | None], tuple[str, ...]]:
    """Each row's class and all classes. Spellings that differ only in letter case are one class."""
    texts = [_class_text(cell) for cell in table.columns[column]]
    spellings = {name.casefold(): name for name in ("True", "False")}
    for text, _ in Counter(filter(None, texts)).most_common():
        spellings.setdefault(text.casefold(), text)
    if set(map(str.casefold, known)) == {"false", "true"}:
        spellings |= {"0": "False", "1": "True"}
    spellings |= {name.casefold(): name for name in known}
    names = [spellings[text.casefold()] if text else None for text in texts]
    found = set(filter(None, names))
    if len(found) > MAX_CLASSES:
        raise GnnzooError(
            f"{table.source}: column {column!r} holds {len(found)} different texts; "
            f"at most {MAX_CLASSES} classes are allowed"
        )
    return names, tuple(known) if found <= set(known) else tuple(sorted(found))


def _class_text(cell: Any) -> str:
    text = cell_text(cell)
    if is_missing(cell) and text.casefold() != "none":  # as a word, "none" can be a class
        return ""
    return re.sub(r"^(\d+)\.0$", r"\1", text)
