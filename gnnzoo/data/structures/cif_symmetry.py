"""Which symmetry a CIF states: by a list of operations, a Hall symbol, a name or a number."""

import re
from typing import NamedTuple

import gemmi
import numpy as np

from gnnzoo.data.structures.cif_blocks import Items, first_text
from gnnzoo.data.structures.symmetry import fits_cell, operations_of
from gnnzoo.errors import StructureError

_LISTS = (
    "_space_group_symop_magn_operation_xyz",
    "_space_group_symop_operation_xyz",
    "_symmetry_equiv_pos_as_xyz",
    "_symmetry_equiv_pos_as_xyz_",
)
_CENTRINGS = "_space_group_symop_magn_centering_xyz"
_NAMES = ("_space_group_name_h-m_alt", "_symmetry_space_group_name_h-m", "_space_group_name_h-m")
_HALL = ("_space_group_name_hall", "_symmetry_space_group_name_hall")
_NUMBERS = ("_space_group_it_number", "_symmetry_int_tables_number")


class Symmetry(NamedTuple):
    operations: np.ndarray  # [operations, 4, 4]
    origin: str = ""  # the group's full name, where the file leaves a choice of origins
    doubt: str = ""  # why the operations may be too few


def stated_symmetries(items: Items, cell: np.ndarray) -> list[Symmetry]:
    """The readings that the file allows: two where it names a group that has two origins."""
    if first_text(items, "_cell_modulation_dimension") not in ("", "0"):
        raise StructureError("it is a modulated structure, which has no periodic cell")
    listed = next(filter(None, (_triplets(items, tag) for tag in _LISTS)), ())
    name = first_text(items, *_NAMES) or first_text(items, *_NUMBERS)
    if listed:
        operations = operations_of(listed, _triplets(items, _CENTRINGS))
        readings = [Symmetry(operations)]
        if name.replace(" ", "") not in ("", "1", "P1") and not _triplets(items, _LISTS[0]):
            named = _named(name, cell)[:1]
            order = len(named[0].operations) if named else 0
            if order > len(operations) and fits_cell(named[0].operations, cell):
                doubt = f"it lists {len(operations)} of the {order} operations of group {name}"
                readings = [Symmetry(operations, doubt=doubt)]
    else:
        readings = _from_hall(first_text(items, *_HALL))
        # A number alone does not tell Pnma from Pbnm.
        if not readings and not (name.isdecimal() and 3 <= int(name) <= 74):
            readings = _named(name, cell)
    if not readings:
        doubt = f"the setting of group {name!r} is not known" if name else "it names no space group"
        return [Symmetry(operations_of(()), doubt=f"it lists no operations, and {doubt}")]
    if len(readings[0].operations) > 1 and not fits_cell(readings[0].operations, cell):
        raise StructureError("the cell's lengths and angles do not fit its space group")
    return readings


def _triplets(items: Items, tag: str) -> tuple[str, ...]:
    return tuple(filter(None, map(gemmi.cif.as_string, items.get(tag, ()))))


def _operations(group: gemmi.GroupOps) -> np.ndarray:
    return operations_of(tuple(operation.triplet() for operation in group))


def _from_hall(symbol: str) -> list[Symmetry]:
    try:
        return [Symmetry(_operations(gemmi.symops_from_hall(symbol)))] if symbol else []
    except RuntimeError:
        return []


def _named(name: str, cell: np.ndarray) -> list[Symmetry]:
    name = re.sub(r"\(?origin choice (\d)\)?", r":\1", name, flags=re.I)
    # The ICSD marks the first origin with S and the second with Z.
    name = re.sub(r"\s*:?Z$", ":2", re.sub(r"\s*:?S$", ":1", re.sub(r"[_()]", "", name)))
    if name.isdecimal():
        if not 1 <= int(name) <= 230:
            return []
        name = gemmi.find_spacegroup_by_number(int(name)).hm
    a, b, c = cell / np.linalg.norm(cell, axis=1, keepdims=True)
    alpha, gamma = np.degrees(np.arccos([b @ c, a @ b])).round(6)
    short = _short_symbol(name)
    groups = []
    for origin in "12":
        found = (gemmi.find_spacegroup_by_name(n, alpha, gamma, origin) for n in (name, short))
        if (group := next(filter(None, found), None)) and group not in groups:
            groups.append(group)
    return [Symmetry(_operations(g.operations()), g.xhm() * (len(groups) > 1)) for g in groups]


def _short_symbol(name: str) -> str:
    """`P n m a` for `P 21/n 21/m 21/a`: gemmi knows full symbols only where they are monoclinic."""
    if "-3" in name:
        return re.sub(r"(?<= )\d+/", "", name)
    return re.sub(r"(?<= )21?/", "", name) if name.count("/") == 3 else name
