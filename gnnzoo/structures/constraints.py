"""Which atoms a structure holds in place. A fault in that matters only once atoms are to move."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.structures.material import Material

_MASKS = ("move_mask", "selective_dynamics")  # of extended XYZ, and of pymatgen; true is free
_WHOLE_ATOMS = "only whole atoms can be fixed"


def fixed_atoms(material: Material) -> np.ndarray:
    """[atoms] of flags."""
    masks = [material.site_properties[name] for name in _MASKS if name in material.site_properties]
    free, count = (
        masks[0] if material.free is None and masks else material.free,
        len(material.sites),
    )
    if free is None:
        return np.zeros(count, dtype=bool)
    if isinstance(free, str):
        raise StructureError(free)
    if free.dtype.kind not in "bif":
        raise StructureError("the flags that fix its atoms are not true or false")
    held = free.reshape(len(free), -1) == 0
    if (partly := held.any(axis=1) & ~held.all(axis=1)).any():
        raise StructureError(
            f"atom {partly.argmax() + 1} is fixed along some axes and not others; {_WHOLE_ATOMS}"
        )
    if held.any() and len(held) != count:
        raise StructureError("it has fixed atoms and lists a site twice; remove the repeat")
    return held[:, 0] if held.any() else np.zeros(count, dtype=bool)


def free_in_poscar(rows: Sequence[Sequence[str]]) -> np.ndarray | str:
    """From the words of each atom's line, under selective dynamics."""
    flags = [[word.lstrip(".")[:1].upper() for word in row[3:6]] for row in rows]
    for atom, three in enumerate(flags):
        if len(three) < 3 or not set(three) <= {"T", "F"}:
            return f"atom {atom + 1} lacks the three T or F of selective dynamics"
    return np.array(flags) == "T"


def free_in_ase(constraints: Iterable[Mapping[str, Any]], count: int) -> np.ndarray | str | None:
    """From constraints as ASE stores them."""
    fixed = []
    for constraint in constraints:
        if constraint["name"] != "FixAtoms":
            return f"it has the constraint {constraint['name']}; {_WHOLE_ATOMS}"
        fixed += [index % count for index in constraint["kwargs"]["indices"]]
    return ~np.isin(np.arange(count), fixed) if fixed else None
