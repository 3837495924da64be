"""pymatgen's dictionary form of a structure, read as data: no class that it names is built."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gnnzoo.data.structures.material import Material
from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.errors import StructureError
from gnnzoo.graph.geometry import Geometry


def material_from_dict(structure: Mapping[str, Any]) -> Material:
    try:
        cell = np.array(structure["lattice"]["matrix"], dtype=np.float64).reshape(3, 3)
        sites = [(site, species) for site in structure["sites"] for species in site["species"]]
        numbers = np.array([ATOMIC_NUMBERS[species["element"]] for _, species in sites])
        fractional = np.array([site["abc"] for site, _ in sites], dtype=np.float64).reshape(-1, 3)
        occupancies = np.array([species["occu"] for _, species in sites], dtype=np.float64)
    except (KeyError, TypeError, ValueError) as error:
        raise StructureError(f"not a pymatgen structure ({error!r})") from None
    return Material(
        Geometry(numbers, fractional @ cell, cell),
        None if (occupancies == 1).all() else occupancies,
    )
