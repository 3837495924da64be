"""What the commands for many structures write: a table, and a file for each structure."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.data.sources.linking import FileLink
from gnnzoo.data.stream import Input, TableRow
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.formats.registry import is_structure_file
from gnnzoo.structures.material import Entry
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
    table = pd.DataFrame(cells)
    for column, values in cells.items():  # a failed row would turn the atoms' indices into floats
        if table[column].hasnans and {type(x) for x in values if x is not np.nan} == {int}:
            table[column] = table[column].astype("Int64")
    return table


def with_index_of(inputs: Any, table: "pd.DataFrame") -> "pd.DataFrame":
    """Return `table` with the index of `inputs`, if that is pandas' and has as many rows.

    pandas aligns by index, so `frame["gap"] = table["band_gap"]` would otherwise mix up the rows of
    a frame that was shuffled or filtered.
    """
    has_index = hasattr(inputs, "iloc")
    return table.set_axis(inputs.index) if has_index and len(inputs) == len(table) else table


def guards_for(
    outputs: Iterable[Path], inputs: Iterable[Input], overwrite: bool
) -> list[WriteGuard]:
    """Return a guard for each of many output files, which refuses any that is one of `inputs`."""
    links = (x.link if isinstance(x, TableRow) else x for x in inputs)
    names = (x.path if isinstance(x, FileLink) else x for x in links if not isinstance(x, Entry))
    read = {os.path.realpath(without_index(str(name))) for name in names}
    # One guard for all would compare every output with every input.
    return [WriteGuard(overwrite, [x] if os.path.realpath(x) in read else []) for x in outputs]


def distinct_stems(ids: Sequence[str]) -> list[str]:
    """Return a short name for each structure's id, all different even where case is ignored.

    `a/CONTCAR` and `b/CONTCAR` give `a-CONTCAR` and `b-CONTCAR`. Any that still agree are numbered.
    """
    from gnnzoo.formats.to_ase import short_name

    # A table's id, such as Fe0.5Ni0.5, has no ending to cut off.
    stems = [short_name(x) if is_structure_file(without_index(x)) else Path(x).name for x in ids]
    counts = Counter(stem.casefold() for stem in stems)
    distinct: dict[str, str] = {}
    for name, stem in zip(ids, stems, strict=True):
        if counts[stem.casefold()] > 1 and (folder := Path(name).parent.name.strip(".")):
            stem = f"{folder}-{stem}"
        numbered, number = stem, 1
        while numbered.casefold() in distinct:
            number += 1
            numbered = f"{stem}-{number}"
        distinct[numbered.casefold()] = numbered
    return list(distinct.values())


def without_index(name: str) -> Path:
    """Return the file of `FILE` or of `FILE@INDEX`."""
    return Path(name if os.path.lexists(name) else name.rpartition("@")[0] or name)
