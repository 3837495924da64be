"""A data set as it was read: a table, and a structure for each of its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.structures.material import Entry
from gnnzoo.tables.table import Table


class PairRows(NamedTuple):
    """The table with a row for each pair of atoms, which a source of molecules was made from."""

    table: Table
    groups: Sequence[np.ndarray]  # each molecule's rows in the table, in the order of its pairs
    home: Path | None  # the table's folder
    usual_units: Mapping[str, str]  # by column: the unit that the table's format implies


@dataclass(frozen=True)
class Source:
    """What every kind of data set is read into, before any column is chosen as a target."""

    name: str
    entries: Sequence[Entry]  # one for each row of the table
    table: Table  # the columns that may hold labels or a split
    place: str = "row"  # what `table.lines` counts, for messages
    provenance: Mapping[str, Any] = field(default_factory=dict)
    pairs: PairRows | None = None
