"""The radial distribution of a trajectory, for each pair of elements."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from ase import Atoms
from vesin import NeighborList

from gnnzoo.data.movable import geometry_of
from gnnzoo.data.structures.vacuum import repeating_directions
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError


class RadialDistribution(NamedTuple):
    distances: np.ndarray  # [bins], the middle of each, in angstroms
    curves: dict[str, np.ndarray]  # [bins] for each pair, named as in "Na-Cl"
    is_bulk: bool  # if so g(r); else the second element's atoms around one of the first, per A


def radial_distribution(
    frames: Sequence[Atoms], cutoff: float = 8.0, bins: int = 160
) -> RadialDistribution:
    """Every periodic image counts, so the cutoff may exceed the cell.

    A slab or a molecule has no density to divide by, so it gets plain counts.
    """
    if not frames or any(not np.array_equal(f.numbers, frames[0].numbers) for f in frames):
        raise GnnzooError("a radial distribution needs one or more frames of the same atoms")
    is_bulk = len(repeating_directions(geometry_of(frames[0]))) == 3
    numbers, kinds, amounts = np.unique(frames[0].numbers, return_inverse=True, return_counts=True)
    edges = np.linspace(0, cutoff, bins + 1)
    counts = np.zeros((len(numbers), len(numbers), bins))
    search = NeighborList(cutoff=cutoff, full_list=True, n_threads=1)
    for frame in frames:
        sites = geometry_of(frame)
        first, second, lengths = search.compute(sites.positions, sites.cell, sites.periodic, "ijd")
        shells = np.minimum(lengths * (bins / cutoff), bins - 1).astype(int)
        np.add.at(counts, (kinds[first], kinds[second], shells), sites.volume if is_bulk else 1)
    counts /= len(frames) * amounts[:, None, None]
    counts /= amounts[:, None] * 4 / 3 * np.pi * np.diff(edges**3) if is_bulk else np.diff(edges)
    curves = {
        f"{SYMBOLS[numbers[a]]}-{SYMBOLS[numbers[b]]}": counts[a, b]
        for a, b in combinations_with_replacement(range(len(numbers)), 2)
    }
    return RadialDistribution((edges[1:] + edges[:-1]) / 2, curves, is_bulk)
