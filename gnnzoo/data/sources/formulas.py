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
    r"((pretty|reduced|full|chemical|nominal)[ _-]?)?(formula[es]?|compositions?|compound)"
    r"([ _-]?pretty)?"
)
Sample = dict[int, Material | None]


def formula_column(table: Table, id_column: str | None, skip: Collection[str] = ()) -> str | None:
    """Return the column that gives each row's formula, or None if the table has none.

    It is `id_column` if that holds formulas, or else one with a name such as `formula`, or else
    one whose cells are mostly formulas. The columns of `skip` have other uses.

    Raises:
        GnnzooError: If two columns could be it, and their formulas differ.
    """
    named = [c for c in table.columns if _FORMULA_NAME.fullmatch(normalized_name(c))]
    asked = [table.find(id_column)] if id_column else []
    steps = (asked, _mostly), (named, _any), (asked, _any_compound), (table.columns, _mostly)
    for candidates, qualifies in steps:
        samples = {c: _sample(table.columns[c]) for c in candidates if c not in skip}
        if found := {c: rows for c, rows in samples.items() if qualifies(table.columns[c], rows)}:
            return _only_one(table, found)
    return None


def _sample(cells: Sequence[Any]) -> Sample:
    """Return the formulas of some filled cells by row, with None for one that is no formula."""
    rows = range(0, len(cells), len(cells) // SAMPLE_ROWS + 1)
    return {row: _formula_in(cells[row]) for row in rows if not is_missing(cells[row])}


def _formula_in(cell: Any) -> Material | None:
    is_candidate = isinstance(cell, str | dict | Material) or is_composition(cell)
    return entry_of_formula("", cell).material if is_candidate else None


def _any(cells: Sequence[Any], sample: Sample) -> bool:
    return any(sample.values())


def _any_compound(cells: Sequence[Any], sample: Sample) -> bool:
    return any(formula and len(formula.sites) > 1 for formula in sample.values())


def _mostly(cells: Sequence[Any], sample: Sample) -> bool:
    """Return whether most are compounds or symbols. Ids such as S1 and C2 read as elements too."""
    found = [x and (len(x.sites) > 1 or cell_text(cells[k]).isalpha()) for k, x in sample.items()]
    return 2 * sum(map(bool, found)) > len(sample)


def _only_one(table: Table, samples: dict[str, Sample]) -> str:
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
