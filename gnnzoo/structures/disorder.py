"""Ordered supercells that stand for a structure with mixed or partly filled sites."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.structures.checks import FULL_OCCUPANCY
from gnnzoo.structures.contacts import SAME_POSITION, close_pairs, position_groups
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material
from gnnzoo.structures.split_sites import choose_filled, exclusions

ORDERINGS = 8
MAX_SUPERCELL_ATOMS = 200  # a cell that is larger by itself is not repeated
_MIN_SUPERCELL_ATOMS = 32
_VACANCY = 0

# What a position may hold: (atomic number, occupancy) for each option, a vacancy among them.
_Composition = tuple[tuple[int, float], ...]


class Ordering(NamedTuple):
    """One ordered structure that stands for a material."""

    geometry: Geometry
    sites: np.ndarray  # [atoms]: the site of the material that each atom stems from


def orderings(material: Material) -> list[Ordering]:
    """Return the geometries to average over: up to eight, or one for an ordered material.

    They depend on nothing but the material, and not on the order of its sites.

    Raises:
        StructureError: If partly filled sites lie too close together to hold their occupancies.
    """
    if material.occupancies is None:
        return [Ordering(material.sites, np.arange(len(material.sites)))]
    supercell, source = _supercell(material)
    occupancies = material.occupancies[source]
    groups = position_groups(len(source), close_pairs(supercell, SAME_POSITION))
    options: dict[int, dict[int, int]] = defaultdict(dict)  # position -> element -> site
    for site, (group, number) in enumerate(zip(groups, supercell.numbers.tolist(), strict=True)):
        options[group][number] = site
    positions_of: dict[_Composition, list[int]] = defaultdict(list)
    for group, sites in options.items():
        positions_of[
            _site_composition({number: occupancies[site] for number, site in sites.items()})
        ].append(group)

    wanted = ORDERINGS * np.bincount(supercell.numbers, occupancies)
    totals = np.bincount(groups, occupancies)[groups]
    # Whole sites cannot fall short, so they earn no allowance.
    on_partial_sites = np.bincount(supercell.numbers, occupancies * (totals < FULL_OCCUPANCY))
    allowance = ORDERINGS * (0.05 * on_partial_sites + 0.5)
    for excluded in exclusions(supercell, groups, totals):
        drawn = _draw(positions_of, options, excluded)
        placed = np.bincount(supercell.numbers[np.concatenate(drawn)], minlength=len(wanted))
        if (wanted - placed <= allowance).all() and (placed[wanted > 0] > 0).all():
            return [Ordering(_subset(supercell, atoms), source[atoms]) for atoms in drawn]
    raise StructureError(
        "its partly filled sites lie too close together to hold their occupancies",
        material.formula,
    )


def _subset(sites: Geometry, atoms: np.ndarray) -> Geometry:
    return replace(sites, numbers=sites.numbers[atoms], positions=sites.positions[atoms])


def _site_composition(occupancies: dict[int, float]) -> _Composition:
    """Return what a position holds, with a vacancy for what its occupancies leave open."""
    total = sum(occupancy for _, occupancy in sorted(occupancies.items()))
    # The gap that three occupancies of 0.333 leave is rounding, not a vacancy.
    whole = total >= 1 or (total >= FULL_OCCUPANCY and len(occupancies) > 1)
    if whole:
        occupancies = {number: occupancy / total for number, occupancy in occupancies.items()}
    else:
        occupancies = {**occupancies, _VACANCY: 1 - total}
    return tuple(
        sorted((number, round(float(occupancy), 9)) for number, occupancy in occupancies.items())
    )


def _supercell(material: Material) -> tuple[Geometry, np.ndarray]:
    """Return a supercell with its sites in a canonical order, and the source site of each."""
    sites = material.sites
    basis = sites.cell * np.array(sites.periodic)[:, None]
    fractional = sites.positions @ np.linalg.pinv(basis)
    cells = np.floor(fractional + 1.2345e-6)  # a site on a face belongs to the near one
    positions = sites.positions - cells @ basis
    place = fractional - cells if all(sites.periodic) else positions
    # The odd offset keeps printed decimals away from the edges of the bins.
    order = np.lexsort((sites.numbers, *np.floor(place * 1e4 + 0.4637).T))
    repeats = _repeats(material)
    shifts = np.array(list(np.ndindex(*repeats))) @ basis
    source = np.tile(order, len(shifts))
    repeated = (shifts[:, None] + positions[order]).reshape(-1, 3)
    cell = sites.cell * np.array(repeats)[:, None]
    return Geometry(sites.numbers[source], repeated, cell, sites.periodic), source


def _repeats(material: Material) -> tuple[int, ...]:
    """Return the repeats of a small, compact supercell that holds nearly whole atoms."""
    amounts = np.array(list(material.composition.values())).round(8)
    places = max(amounts.sum(), len(material.sites) / 8)  # nearly empty sites cost time too
    most = max(1, int(MAX_SUPERCELL_ATOMS / places))
    axes = [range(1, min(most, 8) + 1) if flag else [1] for flag in material.sites.periodic]
    candidates = np.array([r for r in product(*axes) if r[0] * r[1] * r[2] <= most])
    cells = candidates.prod(axis=1)
    counts = cells[:, None] * amounts
    in_each = (np.abs(counts - np.rint(counts)) / np.maximum(counts, 1)).max(axis=1)
    total = ORDERINGS * counts
    in_all = (np.abs(total - np.maximum(np.rint(total), 1)) / total).max(axis=1)
    lengths = candidates * np.linalg.norm(material.sites.cell, axis=1)
    lengths = lengths[:, list(material.sites.periodic)]
    stretch = np.log(lengths.max(axis=1) / lengths.min(axis=1)) if lengths.size else 0
    # In units of relative error: doubling the size or the aspect ratio must gain 2%.
    cost = 2 * in_all + 0.5 * in_each + 0.03 * (np.log(cells) + stretch)
    cost += cells * amounts.sum() < _MIN_SUPERCELL_ATOMS
    return tuple(candidates[cost.round(6).argmin()].tolist())


def _draw(
    positions_of: dict[_Composition, list[int]],
    options: dict[int, dict[int, int]],
    excluded: dict[int, set[int]],
) -> list[np.ndarray]:
    """Return the filled sites of each ordering. What one rounds away is owed to the next."""
    random = np.random.default_rng(0)
    owed: dict[int, float] = defaultdict(float)
    unplaced = {number for composition in positions_of for number, _ in composition} - {_VACANCY}
    drawn = []
    for index in range(ORDERINGS):
        # A trace too small to earn an atom still gets one, before the orderings run out.
        urgent = unplaced if len(unplaced) >= ORDERINGS - index else set()
        atoms = [
            _apportion(composition, len(places), owed, urgent)
            for composition, places in positions_of.items()
        ]
        filled = choose_filled(
            list(positions_of.values()), [len(a) for a in atoms], excluded, random
        )
        sites = []
        for numbers, places in zip(atoms, filled, strict=True):
            sites += [options[place][n] for place, n in zip(places, numbers, strict=False)]
            unplaced.difference_update(numbers[: len(places)])
            for number in numbers[len(places) :]:
                owed[number] += 1
        drawn.append(np.array(sorted(sites), dtype=np.int64))
    return [sites for sites in drawn if len(sites)]


def _apportion(
    composition: _Composition, places: int, owed: dict[int, float], urgent: set[int]
) -> list[int]:
    """Return atomic numbers for `places` positions, by largest remainder, the rarest first.

    `owed` carries each element's rounding error between calls. Those in `urgent` are served first.
    """
    exact = {number: occupancy * places for number, occupancy in composition}
    counts = {number: int(amount + 1e-6) for number, amount in exact.items()}
    for number in exact:
        owed[number] += exact[number] - counts[number]
    fractional = [n for n in exact if exact[n] - counts[n] > 1e-6 or not counts[n]]
    fractional.sort(key=lambda n: (n not in urgent, -round(owed[n], 6), -n))
    for number in fractional[: places - sum(counts.values())]:
        counts[number] += 1
        owed[number] -= 1
    counts.pop(_VACANCY, None)
    return [
        number for number in sorted(counts, key=exact.__getitem__) for _ in range(counts[number])
    ]
