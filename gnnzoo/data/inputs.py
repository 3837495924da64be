"""Structures handed over from Python, as objects or as paths."""

import os
from typing import Any

from gnnzoo.data.structures.material import Material
from gnnzoo.data.structures.objects import as_material
from gnnzoo.data.structures.reading import read_entries
from gnnzoo.errors import StructureError


def read_structures(path: str | os.PathLike[str]) -> list[Material]:
    """Every structure of a file, in a form that `predict` and `StructureDataset` take."""
    materials = []
    for entry in read_entries(os.fspath(path)):
        if entry.material is None:
            raise StructureError(f"{entry.id}: {entry.problem}", entry.formula)
        materials.append(entry.material)
    return materials


def one_material(structure: Any) -> Material:
    if isinstance(structure, Material):
        return structure
    if not isinstance(structure, str | os.PathLike):
        return as_material(structure)
    materials = read_structures(structure)
    if len(materials) != 1:
        raise StructureError(
            f"{structure}: holds {len(materials)} structures; name one, as in {structure}@0"
        )
    return materials[0]
