"""The convex hull of formation energies, over the stable phases of the Materials Project.

The hull is built by the routine behind pymatgen's `PhaseDiagram`, and gives the same numbers. The
class itself would spend ten times as long on its objects, which is most of a screening's time.
"""

import csv
import gzip
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pymatgen.analysis.phase_diagram import get_facets
from scipy.optimize import linprog

from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import StructureError

TABLE_FILE = Path(__file__).with_name("stable_phases.csv.gz")  # by scripts/make_phase_table.py
# The number of facets grows exponentially with the elements. Beyond this many, a linear program
# finds the one that is needed sooner.
MOST_ELEMENTS_FOR_FACETS = 5
SMALLEST_SHARE = 1e-7  # of a phase in a decomposition; less is rounding
SUSPICIOUS_DEPTH = 0.15  # eV/atom; ranking many candidates brings the largest errors to the top


class Phase(NamedTuple):
    """A compound or an element, in its lowest calculated structure."""

    formula: str
    amounts: Mapping[int, float]  # by atomic number
    formation_energy: float  # eV/atom, and 0 or less


class Decomposition(NamedTuple):
    """The mixture of phases that has the lowest energy at some composition."""

    energy: float  # its formation energy in eV/atom, which is the hull's there
    phases: list[Phase]  # the one with most of the atoms first


class PhaseTable:
    """Phases, among which any composition of their elements finds its decomposition."""

    def __init__(self, phases: Sequence[Phase]) -> None:
        self.phases = phases
        self.energies = np.array([phase.formation_energy for phase in phases])
        self.fractions = np.zeros((len(SYMBOLS), len(phases)))
        numbers = [number for phase in phases for number in phase.amounts]
        self.sizes = np.array([len(phase.amounts) for phase in phases], np.uint8)
        columns = np.repeat(np.arange(len(phases)), self.sizes)
        self.fractions[numbers, columns] = [x for phase in phases for x in phase.amounts.values()]
        self.fractions /= self.fractions.sum(axis=0)
        self.contains = (self.fractions > 0).astype(np.uint8)  # [elements, phases]
        self.elements = set(np.flatnonzero(self.contains[:, self.sizes == 1].any(axis=1)).tolist())
        self._facets = lru_cache(maxsize=1024)(self._find_facets)

    def decompose(self, composition: Mapping[int, float]) -> Decomposition:
        """Return the decomposition of `composition`, which holds amounts by atomic number.

        Raises a StructureError if the table lacks one of its elements.
        """
        system = tuple(sorted(composition))
        if missing := [SYMBOLS[number] for number in system if number not in self.elements]:
            raise StructureError(f"the table of stable phases has no {' or '.join(missing)}")
        wanted = np.array([composition[number] for number in system]) / sum(composition.values())
        if 1 < len(system) <= MOST_ELEMENTS_FOR_FACETS:
            facets, inverses = self._facets(system)
            by_facet = inverses @ wanted  # only a facet below the composition has none negative
            below = by_facet.min(axis=1).argmax()
            rows, shares = facets[below], by_facet[below]
        else:
            rows, fractions = self._phases_within(system)
            shares = linprog(self.energies[rows], A_eq=fractions.T, b_eq=wanted).x
        order = [i for i in np.argsort(-shares, kind="stable") if shares[i] > SMALLEST_SHARE]
        energy = float(shares @ self.energies[rows])
        return Decomposition(energy, [self.phases[row] for row in rows[order]])

    def _phases_within(self, system: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the phases with no other elements, and their atomic fractions."""
        shared = self.contains[list(system)].sum(axis=0, dtype=np.uint8)
        rows = np.flatnonzero(shared == self.sizes)
        return rows, self.fractions[np.ix_(np.array(system), rows)].T

    def _find_facets(self, system: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return each facet's phases, and the matrix that turns a composition into their shares."""
        rows, fractions = self._phases_within(system)
        points = np.column_stack([fractions[:, 1:], self.energies[rows]])
        # A point high above the middle closes the hull, and belongs to all of its upper facets.
        top = [*[1 / len(system)] * (len(system) - 1), 1.0]
        facets = get_facets(np.vstack([points, top]))
        facets = facets[facets.max(axis=1) < len(rows)]
        corners = fractions[facets].transpose(0, 2, 1)
        has_area = np.abs(np.linalg.det(corners)) > 1e-14  # the others are the hull's side walls
        return rows[facets[has_area]], np.linalg.inv(corners[has_area])


@cache
def stable_phases() -> PhaseTable:
    """Return the packaged table."""
    lines = gzip.decompress(TABLE_FILE.read_bytes()).decode().splitlines()
    _, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    phases = []
    for formula, elements, amounts, energy in rows:
        numbers = (ATOMIC_NUMBERS[symbol] for symbol in elements.split())
        counts = dict(zip(numbers, map(int, amounts.split()), strict=True))
        phases.append(Phase(formula, counts, float(energy)))
    return PhaseTable(phases)
