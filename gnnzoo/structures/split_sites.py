"""Partly filled positions that lie too close to be filled together, and a choice among them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gnnzoo.elements import element_property
from gnnzoo.structures.checks import FULL, MAX_OCCUPANCY, SHORTEST_BOND
from gnnzoo.structures.contacts import close_pairs, overlap_distance
from gnnzoo.structures.geometry import Geometry

_RADII = np.nan_to_num(element_property("covalent_radius"), nan=1.5)
_ANIONS = (8, 9, 17)  # O, F and Cl: close pairs of these are far more often split than bonded
_MAX_EXCHANGES = 5000


def exclusions(
    sites: Geometry, groups: np.ndarray, totals: np.ndarray
) -> Iterator[dict[int, set[int]]]:
    """For each position, those that it excludes: first by the strictest rule, then by milder ones.

    The milder ones are for occupancies that prove a short bond, as in a rotating superoxide ion.
    `groups` [sites] names each site's position, and `totals` [sites] how full that is.
    """
    partial = np.flatnonzero(totals < FULL)
    if not len(partial):
        yield {}
        return
    numbers = sites.numbers[partial]
    subset = Geometry(numbers, sites.positions[partial], sites.cell, sites.periodic)
    first, second, distances = close_pairs(subset, max(2.0, 1.5 * _RADII[numbers].max()))
    one, other = numbers[first], numbers[second]
    first, second = groups[partial[first]], groups[partial[second]]
    # Positions whose occupancies sum to more than 1 must at times be filled together.
    can_exclude = (first != second) & (totals[first] + totals[second] <= MAX_OCCUPANCY)

    bond = _RADII[one] + _RADII[other]
    usual = np.where(one == other, 0.75, 0.7) * bond  # just below a triple bond
    usual[np.isin(one, _ANIONS) & np.isin(other, _ANIONS)] = 2.0
    usual[(one == 1) & (other == 1)] = 1.3  # those of a water molecule are 1.5 A apart
    least = np.maximum(np.clip(0.7 * bond, SHORTEST_BOND, 1.3), overlap_distance(one, other))
    previous = -1
    for scale in (1.0, 0.8, 0.6, 0.0):
        split = can_exclude & (distances < np.maximum(scale * usual, least))
        if split.sum() != previous:
            previous = split.sum()
            excluded = defaultdict(set)
            for a, b in zip(first[split].tolist(), second[split].tolist(), strict=True):
                excluded[a].add(b)
                excluded[b].add(a)
            yield dict(excluded)


def choose_filled(
    kinds: list[list[int]],
    quotas: list[int],
    excluded: dict[int, set[int]],
    random: np.random.Generator,
) -> list[list[int]]:
    """For each kind of position, a random choice of its quota, or as many as fit, shuffled."""
    places = np.concatenate(kinds)
    kind_of = np.repeat(np.arange(len(kinds)), [len(kind) for kind in kinds])
    index_of = {place: index for index, place in enumerate(places.tolist())}
    rivals = [[index_of[rival] for rival in excluded.get(place, ())] for place in index_of]
    filled = np.zeros(len(places), dtype=bool)
    blockers = np.zeros(len(places))
    lacking = np.array(quotas)

    def toggle(index: int) -> None:
        change = -1 if filled[index] else 1
        filled[index] ^= True
        blockers[rivals[index]] += change
        lacking[kind_of[index]] -= change

    for index in random.random(len(places)).argsort():
        if lacking[kind_of[index]] and not blockers[index]:
            toggle(index)

    # Random filling jams before dense patterns are complete, so the atoms left over push in
    # where they displace the fewest.
    best, fewest = filled.copy(), lacking.sum()
    for _ in range(min(_MAX_EXCHANGES, 20 * len(excluded))):
        if not fewest:
            break
        open_places = np.flatnonzero(~filled & (lacking[kind_of] > 0))
        noise = random.random(len(open_places)) * (4 if random.random() < 0.1 else 0.99)
        index = open_places[(blockers[open_places] + noise).argmin()]
        for rival in rivals[index]:
            if filled[rival]:
                toggle(rival)
        toggle(index)
        if lacking.sum() < fewest:
            best, fewest = filled.copy(), lacking.sum()

    chosen: list[list[int]] = [[] for _ in kinds]
    for index in random.random(len(places)).argsort():
        if best[index]:
            chosen[kind_of[index]].append(int(places[index]))
    return chosen
