"""The table that `predict`, `relax` or `screen` makes, as a CSV file or as a DataFrame."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.formats.registry import is_structure_file
from gnnzoo.tables.writing import open_csv, write_csv

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]  # cells by column; an array holds one for each atom or pair


class CsvOutput:
    """Where a table goes: to a file, which is checked before any work, or to standard output."""

    def __init__(self, out: PathLike | None, command: str, guard: WriteGuard) -> None:
        self.file = None if out is None or Path(out) == Path("-") else Path(out)
        self.command, self.guard = command, guard
        if self.file is None:
            return
        other_formats = (".safetensors", ".xlsx", ".gz")
        if is_structure_file(self.file) or self.file.suffix.lower() in other_formats:
            raise GnnzooError(f"{self.file}: the output is plain CSV, so name it .csv")
        guard.check(self.file, command)

    @property
    def leaves_room_for_a_bar(self) -> bool:
        """Whether a progress bar can be drawn without tearing rows on the same screen."""
        return self.file is not None or not sys.stdout.isatty()

    def write(self, columns: Sequence[str], rows: Iterable[Row]) -> None:
        """Write the rows as they come."""
        if self.file is None:
            write_csv(sys.stdout, columns, rows)
            return
        with self.guard.replacing(self.file, self.command) as path, open_csv(path) as stream:
            write_csv(stream, columns, rows)


def as_data_frame(columns: Sequence[str], rows: Iterable[Row]) -> "pd.DataFrame":
    """Return the table that `write_csv` would write: arrays give a row for each atom or pair."""
    import pandas as pd  # slow to import, and the command line needs none

    cells: dict[str, list[Any]] = {column: [] for column in columns}
    for row in rows:
        values = [row.get(column, np.nan) for column in columns]
        values = [x.tolist() if isinstance(x, np.ndarray | np.generic) else x for x in values]
        count = max((len(value) for value in values if isinstance(value, list)), default=1)
        for column, value in zip(columns, values, strict=True):
            cells[column] += value if isinstance(value, list) else [value] * count
    return pd.DataFrame(cells)
