"""The checks that every structure passes, whether it came from a file or from Python."""

import math
from dataclasses import replace

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import StructureError
from gnnzoo.structures.contacts import Contacts, close_pairs, overlap_distance, position_groups
from gnnzoo.structures.geometry import Geometry, normals_and_volume
from gnnzoo.structures.material import Material

MAX_SITES = 50_000  # the cell of MIL-101, a giant among frameworks, has about 16,000
MAX_DENSITY = 1.0  # atoms a cubic angstrom; diamond has 0.18
MAX_LENGTH = 1e6  # angstroms, of a coordinate or a cell edge
MAX_OCCUPANCY = 1.05  # up to here, an excess over 1 is taken for rounding
FULL_OCCUPANCY = 0.9985  # three occupancies of 0.333 fill a site
SHORTEST_BOND = 0.6  # angstroms; H2 has 0.74
_LONGEST_OVERLAP = 0.8  # angstroms; the largest value of `overlap_distance`
_ATOMIC_NUMBERS = frozenset(range(1, len(SYMBOLS)))


def checked(material: Material, prefer_repeats: bool = False) -> Material:
    """Return the material with repeated sites merged and rounded occupancies put right.

    Args:
        material: A structure as it was parsed.
        prefer_repeats: Equal occupancies of one element at one position are added up where they
            fit, as for Fe2+ and Fe3+. If true, they count as one site listed twice even then.

    Raises:
        StructureError: If atoms overlap, the cell is flat, or a value is out of its limits.
    """
    _check_atoms(material)
    try:
        volume = _checked_volume(material.sites)
        _check_density(material.atom_count / volume, slack=8)  # repeats are not yet merged
        material = _without_empty_sites(material)
        contacts = close_pairs(material.sites, _LONGEST_OVERLAP)
        if material.occupancies is not None or len(contacts.first):
            material = _check_contacts(_merge_repeats(material, contacts, prefer_repeats))
        _check_density(material.atom_count / volume)
    except StructureError as error:
        raise StructureError(str(error), error.formula or material.formula) from None
    return material


def check_site_count(count: int) -> None:
    """Raise a StructureError unless a structure may have `count` sites."""
    if count < 1:
        raise StructureError("it has no atoms")
    if count > MAX_SITES:
        raise StructureError(f"it has {count:,} atoms, above the limit of {MAX_SITES:,}")


def _check_atoms(material: Material) -> None:
    numbers, occupancies = material.sites.numbers, material.occupancies
    check_site_count(len(numbers))
    if not _ATOMIC_NUMBERS.issuperset(numbers.tolist()):
        raise StructureError("it has a dummy atom, which is not an element")
    if material.sites.positions.shape != (len(numbers), 3):
        raise StructureError("it does not have three coordinates for each atom")
    if occupancies is not None and not (np.isfinite(occupancies) & (occupancies >= 0)).all():
        raise StructureError("an occupancy is negative or not a number")


def _checked_volume(sites: Geometry) -> float:
    """Return the cell's volume, which is infinite unless all three axes are periodic."""
    for name, values in (("cell length", sites.cell), ("coordinate", sites.positions)):
        if not np.abs(values).max() <= MAX_LENGTH:
            raise StructureError(f"a {name} is not a number, or is above {MAX_LENGTH:,.0f} A")
    if all(sites.periodic):
        basis, volume = sites.cell, abs(normals_and_volume(sites.cell)[1])
        squared = volume**2
    else:
        basis, volume = sites.cell[list(sites.periodic)], math.inf
        squared = np.linalg.det(basis @ basis.T)
    if not squared > 1e-13 * math.prod(math.hypot(*row) for row in basis.tolist()) ** 2:
        raise StructureError("the cell has no volume: its vectors are zero or lie in one plane")
    return volume


def _check_density(density: float, slack: float = 1) -> None:
    if density > MAX_DENSITY * slack:
        raise StructureError(
            f"its density of {density:.3g} atoms per cubic angstrom is above the limit of "
            f"{MAX_DENSITY:g}; are its lengths in angstroms?"
        )


def _without_empty_sites(material: Material) -> Material:
    occupancies = material.occupancies
    if occupancies is None or occupancies.all():
        return material
    check_site_count(int(np.count_nonzero(occupancies)))
    return _with_occupancies(material, occupancies, ["sites of occupancy 0 are left out"])


def _merge_repeats(material: Material, contacts: Contacts, prefer_repeats: bool) -> Material:
    """Leave each element once at each position, with occupancies that sum to 1 at most."""
    numbers = material.sites.numbers
    occupancies = _occupancies(material).copy()
    groups = position_groups(len(numbers), contacts)
    overfull = np.bincount(groups, occupancies)[groups] > MAX_OCCUPANCY + 1e-9
    notes, listed = [], set()
    firsts: dict[tuple[int, int], int] = {}
    for site in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        place, symbol = (groups[site], numbers[site]), SYMBOLS[numbers[site]]
        first = firsts.setdefault(place, site)
        listing = (*place, round(occupancies[site], 3))
        if listing in listed and (overfull[site] or prefer_repeats):
            occupancies[site] = 0
            notes.append(f"a site of {symbol} is listed twice and read once")
        elif first != site:
            occupancies[first] += occupancies[site]
            occupancies[site] = 0
            notes.append(f"shares of {symbol} at one position are added up")
        listed.add(listing)

    totals = np.bincount(groups, occupancies)[groups]
    if totals.max() > MAX_OCCUPANCY + 1e-9:
        sharing = (groups == groups[totals.argmax()]) & (occupancies > 0)
        names = " and ".join(SYMBOLS[number] for number in numbers[sharing][:4])
        cause = "atoms overlap" if sharing.sum() > 1 else "an occupancy is above 1"
        raise StructureError(f"{cause}: one position holds {names}, {totals.max():.4g} in all")
    if totals.max() > 1 + 1e-6:
        notes.append(f"an occupancy of {totals.max():.6g} is read as 1")
    occupancies = np.where(totals > 1 + 1e-9, occupancies / totals, occupancies)
    return _with_occupancies(material, occupancies, notes)


def _check_contacts(material: Material) -> Material:
    """Refuse overlapping atoms, and note a contact that is shorter than any bond."""
    numbers = material.sites.numbers
    first, second, distances = contacts = close_pairs(material.sites, _LONGEST_OVERLAP)
    groups = position_groups(len(numbers), contacts)
    totals = np.bincount(groups, _occupancies(material))[groups]
    mixed = (groups[first] == groups[second]) & (first != second)
    split = (np.maximum(totals[first], totals[second]) < FULL_OCCUPANCY) & (first != second)
    split &= totals[first] + totals[second] <= MAX_OCCUPANCY
    distances = np.where(mixed | split, np.inf, distances)
    overlapping = distances < overlap_distance(numbers[first], numbers[second])
    if not (overlapping | (distances < SHORTEST_BOND)).any():
        return material
    pair = np.lexsort((distances, ~overlapping))[0]
    one, other = (f"{SYMBOLS[numbers[i]]} (site {i + 1})" for i in (first[pair], second[pair]))
    contact = f"{one} and {other} are {distances[pair]:.2f} A apart"
    if overlapping[pair]:
        raise StructureError(f"atoms overlap: {contact}")
    note = f"{contact}, closer than any bond"
    return replace(material, notes=tuple(dict.fromkeys([*material.notes, note])))


def _occupancies(material: Material) -> np.ndarray:
    return np.ones(len(material.sites)) if material.occupancies is None else material.occupancies


def _with_occupancies(material: Material, occupancies: np.ndarray, notes: list[str]) -> Material:
    """Return the material with these occupancies, less the sites where they are 0."""
    kept, sites = occupancies > 0, material.sites
    return Material(
        replace(sites, numbers=sites.numbers[kept], positions=sites.positions[kept]),
        None if (occupancies[kept] > 1 - 1e-6).all() else occupancies[kept],
        tuple(dict.fromkeys([*material.notes, *notes])),
        material.properties,
        {name: values[kept] for name, values in material.site_properties.items()},
        constraints=material.constraints,
        charge=material.charge,
    )
