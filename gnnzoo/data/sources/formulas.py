"""Text that may be a chemical formula."""

import re
from collections.abc import Sequence

from gnnzoo.data.structures.material import Entry
from gnnzoo.data.tables.table import Table
from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.progress import log


def elements_in(text: str) -> set[int]:
    """The atomic numbers that a formula names; none if the text is anything else."""
    if not re.fullmatch(r"([A-Z][a-z]?|[\d.() ])+", text):
        return set()
    symbols = re.findall(r"[A-Z][a-z]?", text)
    known = all(symbol in ATOMIC_NUMBERS for symbol in symbols)
    return {ATOMIC_NUMBERS[symbol] for symbol in symbols} if known else set()


def compare_formulas(table: Table, entries: Sequence[Entry]) -> None:
    """Only a warning, since a name such as YBCO also reads as a formula."""
    if not table.has("formula"):
        return
    differing = [
        f"{entry.id} is {entry.formula}, not {text}"
        for entry, text in zip(entries, table.text("formula"), strict=True)
        if entry.material and elements_in(text) not in (set(), set(entry.material.composition))
    ]
    if differing:
        log.warning(
            "%s: %d structures have other elements than their row's formula: %s",
            *(table.source, len(differing), "; ".join(differing[:5])),
        )
