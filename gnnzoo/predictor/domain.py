"""What a model's training data covered, and which structures lie far outside it.

Lengths and volumes are measured against the size of a structure's own atoms, so that one range
serves all elements. Contacts come from the graphs, which are built anyway.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from gnnzoo.data.cache import release_pages
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.elements import SYMBOLS, element_property
from gnnzoo.errors import StructureError
from gnnzoo.settings import Settings
from gnnzoo.structures.material import Material
from gnnzoo.structures.vacuum import VACUUM, vacuum_widths

SHAPES = ("a molecule or cluster", "a wire", "a slab", "a bulk crystal")  # by repeating directions
PLURALS = ("molecules", "wires", "slabs", "bulk crystals")
# A gap between these widths, in A, may be vacuum or a roomy crystal, so either shape will do.
NARROWEST_VACUUM, WIDEST_LAYER = 5.0, 8.0
FIRST_SHELL = 1.3  # times an atom's nearest distance
LONE = 3.0  # the contact of an atom that has no neighbour within this many bond lengths
OUTLIERS = 0.001  # of the rows, at each end: large databases hold oddities that teach nothing
FEWEST_OF_A_SHAPE = 50  # rows; a dozen slabs among thousands of crystals do not teach slabs
FAMILY_SYSTEMS = 50  # an element that so many chemical systems all have makes them a family
FRACTION_MARGIN = 0.05  # of a formula's atoms, beyond the factor that widens each element's range
GRAPHS_AT_ONCE = 512

_RADII = np.nan_to_num(element_property("covalent_radius"), nan=1.7).astype(np.float32)
_VOLUMES = np.nan_to_num(element_property("molar_volume"), nan=20) / 0.60221  # A^3, condensed
# Noble gases bind by van der Waals forces, at up to this many covalent bond lengths.
_SLACK = np.ones(len(SYMBOLS), np.float32)
_SLACK[[2, 10, 18, 36, 54, 86]] = 5.0, 2.7, 1.8, 1.8, 1.6, 1.5


class UnseenError(StructureError):
    """A structure that is far from all that a model was trained on."""


@dataclass(frozen=True)
class Measures:
    """The numbers by which structures are compared with a domain, one row for each structure.

    A contact is the distance to an atom's nearest neighbour, over the sum of their covalent radii.
    """

    vacuum: np.ndarray  # [rows, 3], as from `vacuum_widths`
    volume: np.ndarray  # over that of its condensed elements
    shortest: np.ndarray  # contact
    longest: np.ndarray  # contact, at most LONE
    coordination: np.ndarray  # the mean size of an atom's first shell, and at least 1
    charge: np.ndarray  # whole numbers
    sites: np.ndarray  # how many

    @classmethod
    def of(cls, structures: GraphedStructures) -> Self:
        """Return the measures of each row of `structures`."""
        if structures.distinct is not None:
            once = vars(cls.of(structures.distinct))
            return cls(**{name: values[structures.distinct_row] for name, values in once.items()})
        materials = structures.materials
        parts = [
            _of_cells(materials[start : start + GRAPHS_AT_ONCE])
            for start in range(0, len(materials), GRAPHS_AT_ONCE)
        ]
        vacuum, volume = (np.concatenate(column) for column in zip(*parts, strict=True))
        charge = np.clip([material.charge for material in materials], -1e6, 1e6).round()
        sites = np.array([len(material.sites) for material in materials])
        return cls(vacuum, volume, *_of_graphs(structures), charge, sites)

    @property
    def is_lone_atom(self) -> np.ndarray:
        """Whether each structure is a single atom in vacuum."""
        return (self.sites == 1) & (self.dimensions(VACUUM) == 0)

    def dimensions(self, vacuum: float) -> np.ndarray:
        """Return how many directions each repeats in, taking a gap of `vacuum` A as empty space."""
        return (self.vacuum < vacuum).sum(axis=1)


class Domain(Settings):
    """The limits within which a model answers: its training rows' ranges, with a margin."""

    dimensions: tuple[int, ...]  # 3 for bulk crystals, 2 for slabs, 1 for wires, 0 for molecules
    volume: tuple[PositiveFloat, PositiveFloat] | None  # None if it saw no bulk crystal
    contacts: tuple[PositiveFloat, PositiveFloat]
    coordination: PositiveFloat  # the highest
    charges: tuple[int, ...] | None  # None where the charge is what it predicts
    lone_atoms: bool = False  # whether it also learned single atoms in vacuum

    @classmethod
    def fit(
        cls, structures: GraphedStructures, rows: np.ndarray, potential: bool, targets: list[str]
    ) -> Self:
        """Return the domain of a model that learns `targets` from `rows` of `structures`.

        A `potential` gets a narrow margin of volume, since in dynamics its errors drive the atoms
        further out. Its rarest frames, such as a dimer, were put there on purpose, so none is an
        outlier. Lone atoms only give the zero of energy, so they widen no range.
        """
        seen, outliers = Measures.of(structures), 0 if potential else OUTLIERS
        charges, is_lone = np.unique(seen.charge[rows]), seen.is_lone_atom[rows]
        rows = rows if is_lone.all() else rows[~is_lone]
        dimensions = seen.dimensions(VACUUM)[rows]
        volumes = seen.volume[rows][dimensions == 3]
        few = np.clip(FEWEST_OF_A_SHAPE, 2 * outliers * len(rows), 10 * outliers * len(rows))
        margin = 1.12 if potential else 1.5
        is_label = any(name.casefold().endswith("charge") for name in targets)
        return cls(
            dimensions=tuple(np.flatnonzero(np.bincount(dimensions) > few).tolist()),
            volume=_limits(volumes, margin, outliers) if len(volumes) else None,
            contacts=(
                _limits(seen.shortest[rows], 1.25, outliers)[0],
                _limits(seen.longest[rows], 1.25, outliers)[1],
            ),
            coordination=_limits(seen.coordination[rows], 1.5, outliers)[1],
            charges=None if is_label else tuple(map(int, charges)),
            lone_atoms=bool(is_lone.any()),
        )

    def reasons_outside(self, found: Measures) -> list[str]:
        """Return for each structure the first limit that it breaks, in words, or ""."""
        fewest, most = found.dimensions(NARROWEST_VACUUM), found.dimensions(WIDEST_LAYER)
        known = np.array(self.dimensions)[:, None]
        fits = (fewest <= known) & (known <= most)
        is_bulk = ~(fits & (known < 3)).any(axis=0)  # with vacuum, a volume means nothing
        smallest, largest = self.volume or (0, math.inf)
        shortest, longest = self.contacts
        charges = found.charge if self.charges is None else self.charges
        shapes = " and ".join(PLURALS[count] for count in reversed(self.dimensions))
        broken = {
            "it has a charge of {charge:+g}, which no training structure had": (
                np.isin(found.charge, charges, invert=True)
            ),
            f"it is {{shape}}, but the model learned from {shapes}": (~fits.any(axis=0)),
            "it is far denser than the training structures: its volume is {volume:.2f} times its "
            f"elements', and the limit is {smallest:.2f}; check its cell and units": (
                is_bulk & (found.volume < smallest)
            ),
            "it is far less dense than the training structures: its volume is {volume:.2f} times "
            f"its elements', and the limit is {largest:.2f}; check its cell and units": (
                is_bulk & (found.volume > largest)
            ),
            "two of its atoms are far closer than in training: {shortest:.2f} bond lengths, and "
            f"the limit is {shortest:.2f}; check its coordinates": found.shortest < shortest,
            "one of its atoms is far more alone than in training: it has no neighbour within "
            f"{longest:.2f} bond lengths; check its coordinates and units": found.longest > longest,
            "its atoms are packed unlike those in training: they have {coordination:.1f} nearest "
            f"neighbours, and the limit is {self.coordination:.1f}": (
                found.coordination > self.coordination
            ),
        }
        table, reasons = np.array(list(broken.values())), [""] * len(most)
        table[1:, found.is_lone_atom & self.lone_atoms] = False  # only its charge can be new
        between = found.dimensions(VACUUM)
        for row in np.flatnonzero(table.any(axis=0)):
            values = {name: column[row] for name, column in vars(found).items()}
            shape = _shape_text(between[row], found.vacuum[row])
            reasons[row] = list(broken)[table[:, row].argmax()].format(shape=shape, **values)
        return reasons


def unseen_elements(material: Material, seen: Collection[str]) -> str:
    """Return a message that names the material's elements outside `seen`, or "" if none is."""
    unseen = [SYMBOLS[number] for number in material.composition if SYMBOLS[number] not in seen]
    return f"the model never saw {', '.join(unseen)} in training" if unseen else ""


def fraction_limits(formulas: Sequence[Material]) -> dict[str, tuple[float, float]]:
    """Return the least and the most of each element that a model of these formulas answers for.

    The margin is wider for an element in few rows. Only one that is in every row has a least.
    """
    numbers = np.concatenate([formula.sites.numbers for formula in formulas])
    fractions = np.concatenate([list(_fractions(formula).values()) for formula in formulas])
    limits = {}
    for number in np.unique(numbers).tolist():
        seen = fractions[numbers == number]
        margin = 1.5 + 30 / len(seen)
        least = seen.min() / margin - FRACTION_MARGIN if len(seen) == len(formulas) else 0
        most = seen.max() * margin + FRACTION_MARGIN
        if least > 0 or most < 1:
            limits[SYMBOLS[number]] = round(max(float(least), 0), 3), round(min(float(most), 1), 3)
    return limits


def family_limits(structures: Sequence[Material]) -> dict[str, tuple[float, float]]:
    """Return the least fraction of each element that all of many structures have, as oxides do."""
    systems = {frozenset(structure.composition) for structure in structures}
    if len(systems) < FAMILY_SYSTEMS or not frozenset.intersection(*systems):
        return {}
    limits = fraction_limits([structure.as_formula() for structure in structures])
    return {symbol: (least, 1.0) for symbol, (least, _) in limits.items() if least}


def unseen_fractions(formula: Material, limits: Mapping[str, tuple[float, float]]) -> str:
    """Return a message on the first element whose fraction is outside `limits`, or ""."""
    fractions = _fractions(formula) if limits else {}
    for symbol, (least, most) in limits.items():
        fraction = fractions.get(symbol, 0)
        if not least <= fraction <= most:
            side, limit = ("less", least) if fraction < least else ("more", most)
            return (
                f"it has far {side} {symbol} than the training rows: {fraction:.1%} of its "
                f"atoms, and the limit is {limit:.1%}"
            )
    return ""


def _fractions(formula: Material) -> dict[str, float]:
    amounts = formula.composition
    total = sum(amounts.values())
    return {SYMBOLS[number]: amount / total for number, amount in amounts.items()}


def _limits(values: np.ndarray, margin: float, outliers: float) -> tuple[float, float]:
    """Return the range of `values`, wider by the factor `margin`, and more if they are few."""
    ordered, left_out = np.sort(values), int(outliers * len(values))
    low, high = float(ordered[left_out]), float(ordered[-1 - left_out])
    margin *= (high / low) ** min(1, 15 / len(values))
    return float(f"{low / margin:.3g}"), float(f"{high * margin:.3g}")


def _shape_text(dimensions: int, vacuum: np.ndarray) -> str:
    if np.isinf(vacuum).all():
        return f"{SHAPES[0]} (it has no periodic cell; a crystal needs a format that keeps one)"
    gaps = vacuum[np.isfinite(vacuum) & (vacuum >= VACUUM)]
    return SHAPES[dimensions] + (f" (with {gaps[0]:.0f} A of vacuum)" if len(gaps) else "")


def _of_cells(materials: Sequence[Material]) -> tuple[np.ndarray, np.ndarray]:
    sites = [material.sites for material in materials]
    vacuum, sizes = vacuum_widths(sites), np.array([len(each.numbers) for each in sites])
    starts = np.cumsum(sizes) - sizes
    volumes = _VOLUMES[np.concatenate([each.numbers for each in sites])]
    for start, material in zip(starts.tolist(), materials, strict=True):
        if material.occupancies is not None:
            volumes[start : start + len(material.occupancies)] *= material.occupancies
    cells = np.abs(np.linalg.det(np.array([each.cell for each in sites])))
    return vacuum, cells / np.add.reduceat(volumes, starts)


def _of_graphs(structures: GraphedStructures) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's shortest and longest contact and coordination, over its orderings."""
    packed = structures.packed
    z, weights, edge_counts = packed["z"], packed["atom_weight"], packed["edge_counts"]
    atom_starts, edge_starts = (
        np.append(0, packed[f"{x}_counts"].cumsum()) for x in ("atom", "edge")
    )
    radii, nearest, shells = _RADII[z], np.full(len(z), np.inf, np.float32), np.zeros(len(z))
    # In pieces, since a training set's edges may take most of the memory already.
    for first in range(0, len(edge_counts), GRAPHS_AT_ONCE):
        last = min(first + GRAPHS_AT_ONCE, len(edge_counts))
        edges = slice(edge_starts[first], edge_starts[last])
        offsets = np.repeat(atom_starts[first:last], edge_counts[first:last])
        senders, receivers = packed["edge_index"][:, edges] + offsets
        contacts = packed["edge_length"][edges] / (radii[senders] + radii[receivers])
        np.minimum.at(nearest, receivers, contacts)
        in_shell = contacts <= FIRST_SHELL * nearest[receivers]
        shells += np.bincount(receivers, packed["edge_weight"][edges] * in_shell, len(z))
        release_pages(packed["edge_length"])
    starts = atom_starts[np.searchsorted(structures.graph_rows, range(len(structures.materials)))]
    coordination = np.add.reduceat(shells * weights, starts) / np.add.reduceat(weights, starts)
    return (
        np.minimum.reduceat(nearest, starts).clip(max=LONE),
        np.maximum.reduceat(nearest / _SLACK[z], starts).clip(max=LONE),
        coordination.clip(min=1),
    )
