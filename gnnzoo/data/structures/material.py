"""A structure as its user meant it, whatever it was read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gnnzoo.elements import format_formula
from gnnzoo.graph.geometry import Geometry


@dataclass(frozen=True, eq=False, slots=True)
class Material:
    """The sites of the user's cell, in the user's order. A mixed site stands once per element."""

    sites: Geometry
    occupancies: np.ndarray | None = None  # [sites]; None where every site is full
    notes: tuple[str, ...] = ()  # what the reader had to interpret
    properties: Mapping[str, Any] = field(default_factory=dict)  # stored with the structure
    site_properties: Mapping[str, np.ndarray] = field(default_factory=dict)  # each [sites, ...]

    @property
    def composition(self) -> dict[int, float]:
        """Atoms in the cell, by atomic number."""
        amounts = np.bincount(self.sites.numbers, self.occupancies)
        return {int(number): float(amounts[number]) for number in np.flatnonzero(amounts)}

    @property
    def atom_count(self) -> float:
        return len(self.sites) if self.occupancies is None else float(self.occupancies.sum())

    @property
    def formula(self) -> str:
        return format_formula(self.composition)


@dataclass(frozen=True, slots=True)
class Entry:
    """One structure of an input, or the reason that it cannot be used."""

    id: str
    material: Material | None
    problem: str = ""
    formula: str = ""  # filled whenever the atoms could be read
