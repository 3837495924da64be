"""Split sites: partly filled positions that lie too close together to be filled at once."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gnnzoo.elements import element_property
from gnnzoo.structures.checks import FULL_OCCUPANCY, MAX_OCCUPANCY, SHORTEST_BOND
from gnnzoo.structures.contacts import close_pairs, overlap_distance
from gnnzoo.structures.geometry import Geometry

_RADII = np.nan_to_num(element_property("covalent_radius"), nan=1.5)
_ANIONS = (8, 9, 17)  # O, F and Cl: close pairs of these are far more often split than bonded
_MAX_EXCHANGES = 5000


def exclusions(
    sites: Geometry, groups: np.ndarray, totals: np.ndarray
) -> Iterator[dict[int, set[int]]]:
    """Yield, for each position, those that cannot be filled with it: the strictest rule first.

    The milder rules are for occupancies that prove a short bond, as in a rotating superoxide ion.

    Args:
        sites: The supercell.
        groups: The index of each site's position, [sites].
        totals: The total occupancy of each site's position, [sites].
    """
    partial = np.flatnonzero(totals < FULL_OCCUPANCY)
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
    """Return the positions to fill in each group, chosen at random and in random order.

    Args:
        kinds: Groups of positions that have the same composition.
        quotas: How many positions of each group are wanted. Fewer come back if no more fit.
        excluded: For each position, those that cannot be filled with it.
        random: The source of random numbers.
    """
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
