"""A table of cells as the user gave them, read as text or as numbers on request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.tables.cells import cell_text, to_nfc
from gnnzoo.tables.numbers import Notation, is_plain, read_number


@dataclass
class Table:
    """Named columns of cells. A column is found whatever its name's letter case and spacing.

    Attributes:
        source: The file's name, for messages.
        columns: The cells of each column, as they were given.
        lines: Each row's line in the file, for messages.
        separator: That of a text file. A semicolon hints at decimal commas.
        units: Each column's unit, where the file has a row of units.
    """

    source: str
    columns: dict[str, list[object]]
    lines: Sequence[int]
    separator: str | None = None
    units: dict[str, str] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        """Return whether any column matches `name`."""
        return bool(self._matches(name))

    def find(self, name: str) -> str:
        """Return the column that `name` means, in the table's own spelling, or raise."""
        matches = self._matches(name)
        if not matches:
            raise GnnzooError(f"{self.source}: {unknown('column', name, self.columns)}")
        if len(matches) > 1:
            options = " or ".join(map(repr, matches))
            raise GnnzooError(
                f"{self.source}: column {name!r} could be {options}; spell it exactly"
            )
        return matches[0]

    def text(self, column: str) -> list[str]:
        """Return a column's cells as text."""
        return [cell_text(cell) for cell in self.columns[self.find(column)]]

    def numbers(self, column: str) -> tuple[np.ndarray, dict[int, str]]:
        """Return a column as float64 values, [rows], and a reason for each bad row, by index.

        A missing cell is NaN without a reason. A cell that is not a number is NaN with one.
        """
        column = self.find(column)
        cells = self.columns[column]
        if is_plain(cells):
            return np.array(cells, dtype=np.float64), {}
        decimal = self._decimal_mark(column)
        values = np.full(len(cells), np.nan)
        reasons = {}
        for row, cell in enumerate(cells):
            try:
                values[row] = read_number(cell, decimal)
            except GnnzooError as error:
                reasons[row] = str(error)
        return values, reasons

    def _matches(self, name: str) -> list[str]:
        if name in self.columns:
            return [name]
        return [
            column for column in self.columns if normalized_name(column) == normalized_name(name)
        ]

    def _decimal_mark(self, column: str) -> str:
        notation = Notation(self.columns[column])
        decimal = notation.commonest_mark()
        if decimal is None and notation.ambiguous_rows:
            decimal = self._customary_mark(notation)
        row = notation.undecided_row(decimal)
        if row is not None:
            text = cell_text(self.columns[column][row])
            whole, fraction = text[:-4], text[-3:]
            raise GnnzooError(
                f"{self.source}, line {self.lines[row]}: {text!r} in column {column!r} could be "
                f"{whole}.{fraction} or {whole}{fraction}. Save the column without thousands "
                "separators and, if it has decimals, with one mark and four decimal places"
            )
        return decimal or "."

    def _customary_mark(self, notation: Notation) -> str | None:
        """Return the mark that the rest of the file suggests for a column that shows none."""
        cells = chain.from_iterable(column[:1000] for column in self.columns.values())
        elsewhere = Notation(cells).decimal_marks
        if self.separator == "," and not elsewhere[","] > elsewhere["."]:
            return "."
        if elsewhere:
            return next(iter(elsewhere)) if len(elsewhere) == 1 else None
        if self.separator == ";":
            return None if notation.has_whole_numbers else ","
        return "."


def normalized_name(name: str) -> str:
    """Return a column's name without differences of letter case, spacing or Unicode form."""
    return " ".join(to_nfc(name.casefold()).split())
