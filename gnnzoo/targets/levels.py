"""What one value of a target belongs to: a structure, an atom, or a pair of atoms.

A level is independent of a kind. There are numbers of structures and of atoms, and classes of both.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Material
from gnnzoo.tables.writing import escape_formula

if TYPE_CHECKING:
    import pandas as pd


class Level:
    """One value for each structure. The other levels, which have several, extend this one."""

    name = "structure"
    has_many = False  # whether a structure has a list of values
    columns: tuple[str, ...] = ()  # of a CSV file: those that say which atom or pair a row is
    text_columns: tuple[str, ...] = ()  # those of `columns` that hold no numbers
    counts_field = ""  # the field of packed graphs that counts each graph's values

    def count(self, material: Material) -> int:
        """Return how many values `material` has."""
        return 1

    def join(self, by_structure: Sequence[Any]) -> np.ndarray:
        """Return the values of several structures, end to end in one array."""
        return np.concatenate(by_structure) if self.has_many else np.stack(by_structure)

    def chunks(self, labels: Sequence[Any]) -> Sequence[Any]:
        """Return a data set's labels as flat lists: one in all, or one for each structure.

        A structure that has no list of labels gives None.
        """
        return labels if self.has_many else [labels]

    def by_graph(self, labels: Any, rows: np.ndarray, sites: Sequence[np.ndarray]) -> np.ndarray:
        """Return encoded labels end to end in the order of the graphs.

        A disordered structure has several graphs. `rows` holds each graph's structure, and `sites`
        the site of each of its atoms.
        """
        return labels[rows]

    def mean_of_orderings(
        self, values: Sequence[np.ndarray], sites: Sequence[np.ndarray], material: Material
    ) -> np.ndarray:
        """Return the mean of the `values` of a material's graphs, whose atoms lie on `sites`."""
        return sum(values[1:], values[0]) / len(values)

    def cells(self, material: Material) -> dict[str, np.ndarray]:
        """Return the cells of `columns` for each of the values of `material`."""
        return {}

    def from_columns(self, rows: "pd.DataFrame", types: Sequence[str]) -> dict[str, np.ndarray]:
        """Return what `cells` wrote as integers: `atom` with `element`, or `partner` and `type`."""
        return {}

    def first_rows(self, rows: "pd.DataFrame", previous_id: str | None) -> np.ndarray:
        """Return which rows of a CSV file begin a structure. `previous_id` stood before them."""
        return np.ones(len(rows), dtype=bool)

    def describe(self, value: Any, types: Sequence[str]) -> str:
        """Return which atom or pair a row of `from_columns` is, in words."""
        return ""


class AtomLevel(Level):
    """One value for each site of the user's cell."""

    name = "atom"
    has_many = True
    columns = ("atom", "element")
    text_columns = ("element",)
    counts_field = "cell_atom_counts"

    def count(self, material: Material) -> int:
        return len(material.sites)

    def by_graph(self, labels: Any, rows: np.ndarray, sites: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([labels[row][which] for row, which in zip(rows, sites, strict=True)])

    def mean_of_orderings(
        self, values: Sequence[np.ndarray], sites: Sequence[np.ndarray], material: Material
    ) -> np.ndarray:
        """Return the mean for each site, or NaN for a site that no ordering fills."""
        joined, places = np.concatenate(values), np.concatenate(sites)
        totals = np.zeros((len(material.sites), *joined.shape[1:]))
        np.add.at(totals, places, joined)
        with np.errstate(invalid="ignore"):
            return (totals.T / np.bincount(places, minlength=len(totals))).T

    def cells(self, material: Material) -> dict[str, np.ndarray]:
        numbers = material.sites.numbers
        return {"atom": np.arange(len(numbers)), "element": np.array(SYMBOLS)[numbers]}

    def from_columns(self, rows: "pd.DataFrame", types: Sequence[str]) -> dict[str, np.ndarray]:
        return {
            "atom": rows["atom"].astype(np.int32).to_numpy(),
            "element": indices_of(rows["element"], SYMBOLS).astype(np.int8),
        }

    def first_rows(self, rows: "pd.DataFrame", previous_id: str | None) -> np.ndarray:
        return rows["atom"].to_numpy() == 0

    def describe(self, value: Any, types: Sequence[str]) -> str:
        return f"atom {value['atom']} ({SYMBOLS[value['element']]})"


class PairLevel(Level):
    """One value for each pair of atoms that was asked for."""

    name = "pair"
    has_many = True
    columns = ("atom_index_0", "atom_index_1", "type")
    text_columns = ("type",)
    counts_field = "pair_counts"

    def count(self, material: Material) -> int:
        return len(material.pairs.types) if material.pairs else 0

    def by_graph(self, labels: Any, rows: np.ndarray, sites: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([labels[row] for row in rows])

    def cells(self, material: Material) -> dict[str, np.ndarray]:
        if material.pairs is None:
            return {}
        return dict(zip(self.columns, (*material.pairs.atoms, material.pairs.types), strict=True))

    def from_columns(self, rows: "pd.DataFrame", types: Sequence[str]) -> dict[str, np.ndarray]:
        names = rows["type"]
        if "" in types:  # a type that training never saw has no name in the model
            names = names.where(names.isin([escape_formula(name) for name in types]), "")
        return {
            "atom": rows["atom_index_0"].astype(np.int32).to_numpy(),
            "partner": rows["atom_index_1"].astype(np.int32).to_numpy(),
            "type": indices_of(names, types),
        }

    def first_rows(self, rows: "pd.DataFrame", previous_id: str | None) -> np.ndarray:
        return (rows["id"] != rows["id"].shift(fill_value=previous_id)).to_numpy()

    def describe(self, value: Any, types: Sequence[str]) -> str:
        return f"{types[value['type']]}, atoms {value['atom']} and {value['partner']}"


STRUCTURE, ATOM, PAIR = Level(), AtomLevel(), PairLevel()
LEVELS = {level.name: level for level in (STRUCTURE, ATOM, PAIR)}  # from coarse to fine


def indices_of(cells: "pd.Series", names: Sequence[str]) -> np.ndarray:
    """Return each cell's index in `names`. A cell that is none of them is an error."""
    by_cell = {escape_formula(name): index for index, name in enumerate(names)}
    indices = cells.map(by_cell).to_numpy(dtype=float, na_value=-1)
    if (indices < 0).any():
        first = indices.argmin()
        raise GnnzooError(f"row {cells.index[first] + 2} has {cells.iloc[first]!r} as {cells.name}")
    return indices.astype(np.int16)
