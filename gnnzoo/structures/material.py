"""`Material`: a structure as its author meant it, whatever it was read from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.elements import SYMBOLS, format_formula
from gnnzoo.errors import StructureError
from gnnzoo.structures.geometry import Geometry, Stoichiometry

NOT_WHOLE_ATOMS = "it is disordered, and forces act only on whole atoms; give an ordered supercell"
SHARED_PLACE = "two of its atoms share one place"
# Per-atom columns that say which atoms may move: extended XYZ's, and pymatgen's.
_FREE_COLUMNS = ("move_mask", "selective_dynamics")
_WHOLE_ATOMS = "only whole atoms can be fixed"


class Pairs(NamedTuple):
    """The pairs of atoms that a pair target is asked for."""

    atoms: np.ndarray  # [2, pairs], counted from 0
    types: np.ndarray  # [pairs], as text


class Constraints(NamedTuple):
    """The constraints that a file states. They are only judged once atoms are to move."""

    free: np.ndarray | None = None  # [atoms] or [atoms, 3]: 1 is free, 0 fixed, NaN unreadable
    unsupported: tuple[str, ...] = ()  # the names of ASE's constraints other than FixAtoms


NO_CONSTRAINTS = Constraints()


@dataclass(frozen=True, eq=False, slots=True)
class Material:
    """A crystal, slab or molecule, with the cell and the order of sites that its author gave.

    It may also be a bare formula. Each element is then one site without a position, and its
    amount is that site's occupancy.

    Attributes:
        sites: The elements, positions and cell. A mixed site is listed once for each element.
        occupancies: Each site's occupancy, [sites], or None if every site is full.
        notes: What the reader had to interpret, such as a site that was listed twice.
        properties: The values stored with the structure, such as its energy, by name.
        site_properties: The values stored with its sites, such as forces: each [sites, ...].
        expanded: Whether symmetry generated sites, so that their order is not the file's.
        constraints: Which atoms the file holds in place. See `fixed_atoms`.
        pairs: The pairs of atoms that a pair target is asked for, if any.
        charge: The total charge of the cell or molecule, in elementary charges.
    """

    sites: Geometry
    occupancies: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    properties: Mapping[str, Any] = field(default_factory=dict)
    site_properties: Mapping[str, np.ndarray] = field(default_factory=dict)
    expanded: bool = False
    constraints: Constraints = NO_CONSTRAINTS
    pairs: Pairs | None = None
    charge: float = 0.0

    @classmethod
    def from_amounts(cls, amounts: Mapping[int, float], notes: tuple[str, ...] = ()) -> "Material":
        """Return a bare formula.

        Args:
            amounts: Each element's amount, by atomic number. All must be positive.
            notes: What the reader had to interpret.
        """
        numbers = np.array(sorted(amounts), np.int64)
        counts = np.array([amounts[number] for number in sorted(amounts)], np.float64)
        return cls(Stoichiometry(numbers, counts / counts.sum()), counts, notes)

    @property
    def is_formula(self) -> bool:
        """Whether it is a bare formula, which has no positions and no cell."""
        return isinstance(self.sites, Stoichiometry)

    def as_formula(self) -> "Material":
        """Return the bare formula of the whole cell, with the same notes and `properties`."""
        if self.is_formula:
            return self
        formula = Material.from_amounts(self.composition, self.notes)
        return replace(formula, properties=self.properties, charge=self.charge)

    @property
    def composition(self) -> dict[int, float]:
        """The number of atoms in the cell by atomic number, weighted by occupancy."""
        amounts = np.bincount(self.sites.numbers, self.occupancies)
        (numbers,) = amounts.nonzero()
        return dict(zip(numbers.tolist(), amounts[numbers].astype(float).tolist(), strict=True))

    @property
    def atom_count(self) -> float:
        """The number of atoms in the cell, weighted by occupancy."""
        return len(self.sites) if self.occupancies is None else float(self.occupancies.sum())

    @property
    def formula(self) -> str:
        """The formula of the whole cell, such as `Na4 Cl4`."""
        return format_formula(self.composition, 8 if self.is_formula else 4)  # dopants in ppm

    @property
    def reduced_formula(self) -> str:
        """Each element's fraction to three digits, such as `Fe0.4 O0.6`.

        A formula's multiples share it, and so do `Fe2O3` and `Fe0.667O`.
        """
        # The odd factor keeps simple fractions, such as 3/16, off the steps of the rounding.
        factor = 1.0000137 / self.atom_count
        shares = sorted(self.composition.items(), key=lambda item: SYMBOLS[item[0]])
        return " ".join(f"{SYMBOLS[number]}{amount * factor:.3g}" for number, amount in shares)

    def fixed_atoms(self) -> np.ndarray:
        """Return whether each atom is held in place: [atoms] of bool.

        Raises:
            StructureError: If a constraint does anything else than fix whole atoms.
        """
        free, unsupported = self.constraints
        if unsupported:
            raise StructureError(f"it has the constraint {unsupported[0]}; {_WHOLE_ATOMS}")
        if free is None:
            columns = self.site_properties
            free = next((columns[name] for name in _FREE_COLUMNS if name in columns), None)
        elif np.isnan(free).any():
            atom = np.isnan(free).nonzero()[0][0] + 1
            raise StructureError(f"atom {atom} lacks the three T or F of selective dynamics")
        if free is not None and free.dtype.kind not in "bif":
            raise StructureError("the flags that fix its atoms are not true or false")
        if free is None or free.all():
            return np.zeros(len(self.sites), dtype=bool)
        fixed = free.reshape(len(free), -1) == 0
        if (partly := fixed.any(axis=1) & ~fixed.all(axis=1)).any():
            atom = partly.argmax() + 1
            raise StructureError(
                f"atom {atom} is fixed along some axes and not others; {_WHOLE_ATOMS}"
            )
        if len(fixed) != len(self.sites):
            raise StructureError("it has fixed atoms and lists a site twice; remove the repeat")
        return fixed[:, 0]


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of an input: a structure with its id, or the reason that it cannot be used."""

    id: str
    material: Material | None  # None if it cannot be used
    problem: str = ""  # why it cannot be used
    formula: str = ""  # filled whenever the atoms could be read


def are_formulas(entries: Iterable[Entry]) -> bool:
    """Return whether the entries that could be read are all bare formulas, and there are any."""
    return {entry.material.is_formula for entry in entries if entry.material} == {True}
