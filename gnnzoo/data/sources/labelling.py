"""From a source to labelled data, with a list of every row that cannot be used."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.repeats import refuse_further_input, repeated_rows
from gnnzoo.data.sources.source import Source
from gnnzoo.data.splits import PART_NAMES
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.graph.bonds import find_bonds
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import log
from gnnzoo.structures.disorder import orderings
from gnnzoo.structures.material import NOT_WHOLE_ATOMS, Material
from gnnzoo.targets.reading import Labels

NEVER_LABELS = (
    *("formula", "pretty_formula", "composition", "split", "note", "notes", "index"),
    *("masses", "momenta", "units"),
)
_DESCRIBES_LABELS = re.compile(r".+(?<!per)(?<!formula)_units?|config_(\w+_)?weight", re.I)


class BadRow(NamedTuple):
    place: str
    id: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place} ({self.id}): {self.reason}"


def column_names(targets: str | Iterable[str] | None) -> list[str]:
    names = [targets] if isinstance(targets, str) else [] if targets is None else list(targets)
    if not all(isinstance(name, str) for name in names):
        raise GnnzooError('targets are names of columns; give labels by name, as {"gap": [1.2, 0]}')
    return names


def only_label_column(source: Source, split_column: str | None) -> str:
    """The column meant when the user names none: the only one that could hold labels."""
    table = source.table
    others = {*NEVER_LABELS, (split_column or "").casefold()}
    others |= {name.casefold() for name in table.columns if _DESCRIBES_LABELS.fullmatch(name)}
    candidates = [name for name in table.columns if name and name.casefold() not in others]
    if len(candidates) != 1:
        choices = ", ".join(map(repr, candidates)) or "there is none"
        raise GnnzooError(f"{table.source}: say with --target which column to learn: {choices}")
    return candidates[0]


def labelled_rows(
    source: Source,
    columns: Sequence[Labels],
    graph: GraphSpec,
    split_column: str | None = None,
    skip_invalid: bool = False,
    objection: Callable[[Material], str] = lambda material: "",
) -> tuple[LabelledData, list[BadRow]]:
    """The usable rows, and those that were skipped. `objection` may refuse a structure.

    A molecule whose bonds cannot be assigned is no mistake of the user's, and is always skipped.
    """
    problems: dict[int, list[str]] = defaultdict(list)
    for column in columns:
        for row, reason in column.problems.items():
            problems[row].append(reason)
    given_parts = _given_parts(source, split_column) if split_column else []
    main = [column for column in columns if column.target.role != "auxiliary"]
    parts = [PART_NAMES.get(text.casefold(), "") for text in given_parts]

    usable: dict[int, Material] = {}
    unlabelled = unbonded = 0
    for row, entry in enumerate(source.entries):
        if entry.material is None:
            problems[row].insert(0, entry.problem)
        elif graph.differentiable and entry.material.occupancies is not None:
            problems[row].insert(0, NOT_WHOLE_ATOMS)
        elif reason := objection(entry.material) or _why_not(orderings, entry.material):
            problems[row].insert(0, reason)
        elif row not in problems and all(column.values[row] is None for column in main):
            unlabelled += 1
        elif parts and not parts[row]:
            problems[row].append(f"{given_parts[row]!r} is not train, validation or test")
        elif row not in problems and graph.bonds and (reason := _why_not(_bonds, entry.material)):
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
    _report(source, bad, len(usable), unlabelled, skip_invalid or len(bad) == unbonded)
    _check_repeats(source, main, usable, split_column)
    if noted := [row for row, material in usable.items() if material.notes]:
        first = f"{source.entries[noted[0]].id}: {'; '.join(usable[noted[0]].notes)}"
        log.info("%d structures were read with a note, the first being %s", len(noted), first)
    ids = Counter(source.entries[row].id for row in usable)
    if repeated := [name for name, count in ids.items() if count > 1]:
        log.warning(
            "%d ids stand in several rows, each of which counts: %s",
            len(repeated),
            ", ".join(repeated[:5]),
        )
    data = LabelledData(
        name=source.name,
        ids=[source.entries[row].id for row in usable],
        materials=list(usable.values()),
        labels={column.target: [column.values[row] for row in usable] for column in columns},
        parts=[parts[row] for row in usable] if parts else None,
        provenance={"source": source.provenance} if source.provenance else {},
    )
    return data, bad


def _check_repeats(
    source: Source, columns: Sequence[Labels], usable: dict[int, Material], split_column: str | None
) -> None:
    repeated = repeated_rows(usable)
    skip = {column.name for column in columns} | {"masses", "momenta", "index", "split"}
    skip |= {source.table.find(split_column)} if split_column and not source.pairs else set()
    for column in columns:
        if column.check and column.target.level == "structure" and not column.target.shape:
            refuse_further_input(source, column.target, column.values, repeated, skip)


def _given_parts(source: Source, column: str) -> list[str]:
    if source.pairs is None:
        return source.table.text(column)
    cells = np.array(source.pairs.table.text(column))
    # Pairs of one molecule on both sides would flatter the score; the joined text is refused.
    return [" and ".join(np.unique(cells[rows])) for rows in source.pairs.groups]


def _bonds(material: Material) -> None:
    find_bonds(material.sites)


def _why_not(attempt: Callable[[Material], object], material: Material) -> str:
    try:
        attempt(material)
    except StructureError as error:
        return str(error)
    return ""


def _report(source: Source, bad: list[BadRow], usable: int, unlabelled: int, skip: bool) -> None:
    name, total = (
        source.table.source,
        f"{len(source.entries)} {'molecules' if source.pairs else 'rows'}",
    )
    if bad and not (skip and usable):
        advice = "\nFix them, or leave them out with --skip-invalid." if usable else ""
        listing = "".join(f"\n  {row}" for row in bad)
        raise GnnzooError(f"{name}: {len(bad)} of {total} cannot be used:{listing}{advice}")
    if not usable:
        raise GnnzooError(f"{name}: no row has a label")
    for row in bad:
        log.warning("Skipping %s", row)
    if unlabelled:
        log.info("%s: leaving out %d of %s, which have no label", name, unlabelled, total)
