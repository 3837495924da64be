"""The pairs of atoms that a model is asked about. They are queries, and no part of the graph."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.errors import StructureError
from gnnzoo.graph.bonds import FARTHEST, find_bonds
from gnnzoo.graph.fields import Packed
from gnnzoo.structures.material import Material, Pairs
from gnnzoo.targets.pair import ONLY_TYPE

_COUPLING = re.compile(rf"([1-{FARTHEST - 1}])J([A-Z][a-z]?)([A-Z][a-z]?)")


def coupling(name: str) -> tuple[int, int, int] | None:
    """Return what a type such as 3JHC means: the bonds between two atoms, and their elements."""
    match = _COUPLING.fullmatch(name)
    if not match or not {match[2], match[3]} <= ATOMIC_NUMBERS.keys():
        return None
    return int(match[1]), ATOMIC_NUMBERS[match[2]], ATOMIC_NUMBERS[match[3]]


def with_pairs(material: Material, types: Sequence[str]) -> Material:
    """Return the molecule with the pairs that it lists, or else with every coupling of `types`."""
    if not types:
        return material
    types = [name for name in types if name]
    if any(material.sites.periodic) or material.occupancies is not None:
        raise StructureError("pairs are for molecules, and the structure is periodic or disordered")
    if material.pairs is None:
        return replace(material, pairs=_couplings(material, types))
    if foreign := sorted(set(material.pairs.types.tolist()) - set(types)):
        cause = "the table has no column type" if foreign == [ONLY_TYPE] else f"not {foreign[0]}"
        raise StructureError(f"the model knows the types {', '.join(types)}, and {cause}")
    return material


def pair_fields(materials: Sequence[Material], types: Sequence[str]) -> Packed:
    """Return the pairs of molecules from `with_pairs` as packed fields."""
    asked = [(material.sites.positions, material.pairs) for material in materials if material.pairs]
    order = np.argsort(types)
    names = np.concatenate([pairs.types for _, pairs in asked])
    vectors = np.concatenate([np.subtract(*positions[pairs.atoms]) for positions, pairs in asked])
    return {
        "pair_index": np.concatenate([pairs.atoms for _, pairs in asked], axis=1),
        "pair_length": np.linalg.norm(vectors, axis=1).astype(np.float32),
        "pair_type": order[np.searchsorted(types, names, sorter=order)],
        "pair_counts": np.array([len(pairs.types) for _, pairs in asked]),
    }


def _couplings(material: Material, types: Sequence[str]) -> Pairs:
    apart, numbers = find_bonds(material.sites).apart, material.sites.numbers
    found = np.full(apart.shape, -1)
    for index, name in enumerate(types):
        if (meaning := coupling(name)) is None:
            raise StructureError(
                f"{name} is not a coupling such as 3JHC, so a table must name the pairs"
            )
        bonds, first, second = meaning
        fits = (apart == bonds) & (numbers[:, None] == first) & (numbers == second)
        found[np.triu(fits) if first == second else fits] = index
    atoms = np.array(np.nonzero(found >= 0))
    if not atoms.size:
        raise StructureError(f"it has no pair of the types {', '.join(types)}")
    return Pairs(atoms, np.array(types)[found[found >= 0]])
