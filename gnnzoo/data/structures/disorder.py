"""Ordered supercells that stand for a structure with mixed or partly filled sites."""

from typing import NamedTuple

import numpy as np

from gnnzoo.data.structures.material import Material
from gnnzoo.errors import StructureError
from gnnzoo.graph.geometry import Geometry


class Ordering(NamedTuple):
    geometry: Geometry
    sites: np.ndarray  # [atoms]: the site of the material that each atom stems from


def orderings(material: Material) -> list[Ordering]:
    """The geometries to average over: just one for an ordered material."""
    if material.occupancies is not None:
        raise StructureError("it has mixed or partly filled sites", material.formula)
    return [Ordering(material.sites, np.arange(len(material.sites)))]
