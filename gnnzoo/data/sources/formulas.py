"""Find a table's column of formulas, and refuse the targets that need a structure."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from gnnzoo.data.entries import entry_of_formula
from gnnzoo.errors import GnnzooError, option
from gnnzoo.formats.formula import is_composition
from gnnzoo.structures.material import Material
from gnnzoo.tables.cells import cell_text, is_missing
from gnnzoo.tables.table import Table, normalized_name
from gnnzoo.targets.target import Target

SAMPLE_ROWS = 50  # that decide whether a column holds formulas
_FORMULA_NAME = re.compile(
    r"((pretty|reduced|full|chemical|nominal)[ _-]?)?(formula[es]?|compositions?)([ _-]?pretty)?"
)


def formula_column(table: Table, id_column: str | None, skip: Collection[str] = ()) -> str | None:
    """Return the column that gives each row's formula, or None if the table has none.

    It is `id_column` if that holds formulas, or else one with a name such as `formula`, or else
    one whose cells are mostly compounds. The columns of `skip` have other uses.

    Raises:
        GnnzooError: If two columns could be it, and their formulas differ.
    """
    named = [c for c in table.columns if _FORMULA_NAME.fullmatch(normalized_name(c))]
    asked = [table.find(id_column)] if id_column else []
    for candidates in (asked, named, list(table.columns)):
        samples = {c: _sample(table.columns[c]) for c in candidates if c not in skip}
        found = {c: rows for c, rows in samples.items() if _are_formulas(rows, c in named)}
        if found:
            return _only_one(table, found)
    return None


def _sample(cells: Sequence[Any]) -> dict[int, Material | None]:
    """Return the formulas of some filled cells by row, with None for one that is no formula."""
    rows = range(0, len(cells), len(cells) // SAMPLE_ROWS + 1)
    return {row: _formula_in(cells[row]) for row in rows if not is_missing(cells[row])}


def _formula_in(cell: Any) -> Material | None:
    is_candidate = isinstance(cell, str | dict | Material) or is_composition(cell)
    return entry_of_formula("", cell).material if is_candidate else None


def _are_formulas(sample: dict[int, Material | None], has_usual_name: bool) -> bool:
    """Return whether a column holds formulas. Ids such as S1 and C2 read as lone elements."""
    formulas = [formula for formula in sample.values() if formula]
    if has_usual_name:
        return bool(formulas)
    return 2 * sum(len(formula.sites) > 1 for formula in formulas) > len(sample)


def _only_one(table: Table, samples: dict[str, dict[int, Material | None]]) -> str:
    """Return the first of several columns of formulas, provided that they all agree."""
    first, *others = samples
    for other in others:
        for row, formula in samples[first].items():
            again = samples[other].get(row)
            if formula and again and formula.reduced_formula != again.reduced_formula:
                one, another = (cell_text(table.columns[name][row]) for name in (first, other))
                raise GnnzooError(
                    f"{table.source}: the columns {first!r} and {other!r} both hold formulas, but "
                    f"different ones, as {one} and {another}; choose with {option('id_column')}"
                )
    return first


def check_fit_formulas(targets: Iterable[Target]) -> None:
    """Raise a GnnzooError for a target that a model of formulas cannot have."""
    for target in targets:
        kind = target.kind
        if kind.level.has_many:
            reason = f"it has a value for each {kind.level.name}"
        elif kind.purpose == "potential" or kind.graph_settings:
            reason = "it depends on where the atoms are"
        else:
            continue
        raise GnnzooError(
            f"{target.name!r} cannot be learned from formulas, since {reason}; it needs "
            "structures, and an architecture that reads them"
        )
