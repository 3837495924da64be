"""Keep the rows of a source that can be used, and name every other one with its cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gnnzoo.data.graphed import graph_geometries
from gnnzoo.data.inputs import FurtherInput
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.repeats import refuse_further_input, repeated_rows
from gnnzoo.data.sources.formulas import check_fit_formulas
from gnnzoo.data.splits import PART_NAMES
from gnnzoo.errors import GnnzooError, StructureError, option
from gnnzoo.graph.bonds import find_bonds
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import counted, log
from gnnzoo.structures.material import Material, are_formulas
from gnnzoo.tables.source import Source
from gnnzoo.targets.reading import Labels

Check = Callable[[Material], object]  # raises a StructureError if the structure cannot be used


class BadRow(NamedTuple):
    """A row that cannot be used. Its fields are the columns of `skipped.csv`."""

    place: str
    id: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place} ({self.id}): {self.reason}"


def usable_rows(
    source: Source,
    columns: Sequence[Labels],
    graphs: Collection[GraphSpec],
    *,
    split_column: str | None = None,
    skip_invalid: bool = False,
    checks: Sequence[Check] = (),
    inputs: Sequence[FurtherInput] = (),
) -> tuple[LabelledData, list[BadRow]]:
    """Return the rows that have a sound label and suit all `graphs`, and those that were skipped.

    A bad row is an error unless `skip_invalid`. But a molecule whose bonds cannot be assigned is no
    mistake of the user's, and is always skipped. `checks` are further tests of each structure.
    A row with a label must have a value for each of `inputs`.
    """
    if any(graph.composition for graph in graphs):
        check_fit_formulas(column.target for column in columns)
    if are_formulas(source.entries) and not all(graph.composition for graph in graphs):
        raise GnnzooError(
            f"{source.table.source}: its rows are only formulas, and this model needs structures. "
            f"Give the folder that holds them with {option('structures')}, or take a model of "
            "formulas: trees, roost or crabnet"
        )
    problems: dict[int, list[str]] = defaultdict(list)
    for column in columns:
        for row, problem in column.problems.items():
            problems[row].append(problem)
    given_parts = _given_parts(source, split_column) if split_column else []
    parts = [PART_NAMES.get(text.casefold(), "") for text in given_parts]
    # A sweep may have many graphs, but only these settings decide what a row must have.
    distinct = {(x.differentiable, x.fields, x.composition): x for x in graphs}
    checks = [*(partial(graph_geometries, spec=graph) for graph in distinct.values()), *checks]
    bond_checks = [_check_bonds] if any(graph.bonds for graph in graphs) else []

    usable: dict[int, Material] = {}
    unlabelled = unbonded = 0
    for row, entry in enumerate(source.entries):
        if entry.material is None:
            problems[row].insert(0, entry.problem)
        elif reason := _first_failure(checks, entry.material):
            problems[row].insert(0, reason)
        elif row not in problems and all(column.values[row] is None for column in columns):
            unlabelled += 1
        elif reason := _first_failure([each.value_of for each in inputs], entry.material):
            problems[row].append(reason)
        elif parts and not parts[row]:
            problems[row].append(f"{given_parts[row]!r} is not train, validation or test")
        elif row not in problems and (reason := _first_failure(bond_checks, entry.material)):
            problems[row].append(reason)
            unbonded += 1
        elif row not in problems:
            usable[row] = entry.material

    bad = [
        BadRow(
            f"{source.place} {source.table.lines[row]}", source.entries[row].id, "; ".join(texts)
        )
        for row, texts in sorted(problems.items())
    ]
    _report_left_out(source, bad, len(usable), unlabelled, skip_invalid or len(bad) == unbonded)
    fields = sorted({name for graph in graphs for name in graph.fields})
    _check_repeats(source, columns, repeated_rows(usable, fields, inputs), split_column)
    data = LabelledData(
        name=source.name,
        ids=[source.entries[row].id for row in usable],
        materials=list(usable.values()),
        labels={column.target: [column.values[row] for row in usable] for column in columns},
        parts=[parts[row] for row in usable] if parts else None,
        provenance={"source": source.provenance} if source.provenance else {},
        by_formula=any(graph.composition for graph in graphs),
        inputs=tuple(inputs),
    )
    _report_kept(data)
    return data, bad


def _given_parts(source: Source, column: str) -> list[str]:
    """Return each row's cell in the user's column of train, validation and test."""
    if source.pairs is None:
        return source.table.text(column)
    cells = np.array(source.pairs.table.text(column))
    # Pairs of one molecule on both sides would flatter the score; the joined text is refused.
    return [" and ".join(np.unique(cells[rows])) for rows in source.pairs.groups]


def _check_bonds(material: Material) -> None:
    find_bonds(material.sites)


def _first_failure(checks: Sequence[Check], material: Material) -> str | None:
    """Return the message of the first check that refuses the structure, if one does."""
    try:
        for check in checks:
            check(material)
    except StructureError as error:
        return str(error)
    return None


def _check_repeats(
    source: Source, columns: Sequence[Labels], repeated: list[list[int]], split_column: str | None
) -> None:
    skip = {column.name for column in columns} | {"masses", "momenta", "index", "split"}
    if split_column and not source.pairs:
        skip.add(source.table.find(split_column))
    for column in columns:
        kind = column.target.kind
        if column.check and (kind.is_single or kind.is_sequence or kind.turns_with_structure):
            refuse_further_input(source, column.target, column.values, repeated, skip)


def _report_left_out(
    source: Source, bad: list[BadRow], usable: int, unlabelled: int, may_skip: bool
) -> None:
    """Log the rows that are left out; or raise, if they may not be or if no row is left."""
    name = source.table.source
    total = f"{len(source.entries)} {'molecules' if source.pairs else 'rows'}"
    if bad and not (may_skip and usable):
        advice = f"\nFix them, or leave them out with {option('skip_invalid')}." if usable else ""
        listing = "".join(f"\n  {row}" for row in bad)
        raise GnnzooError(f"{name}: {len(bad)} of {total} cannot be used:{listing}{advice}")
    if not usable:
        raise GnnzooError(f"{name}: no row has a label")
    for row in bad:
        log.warning("Skipping %s", row)
    if unlabelled:
        log.info("%s: leaving out %d of %s, which have no label", name, unlabelled, total)


def _report_kept(data: LabelledData) -> None:
    if noted := [row for row, material in enumerate(data.materials) if material.notes]:
        first = f"{data.ids[noted[0]]}: {'; '.join(data.materials[noted[0]].notes)}"
        log.info("Reading left a note on %s, first on %s", counted(len(noted), "structure"), first)
    if data.inputs or all(material.is_formula for material in data.materials):
        return  # such rows often share an id, and the split reports those that are duplicates
    if repeated := [name for name, count in Counter(data.ids).items() if count > 1]:
        examples = ", ".join(repeated[:5])
        log.warning(
            "Several rows, each of which counts, share %s: %s",
            counted(len(repeated), "id"),
            examples,
        )
