"""The symmetry that a CIF states, as arrays of operations, and the sites that they generate."""

import re
from functools import lru_cache
from typing import NamedTuple

import gemmi
import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.cif.blocks import Items, first_text
from gnnzoo.structures.checks import MAX_OCCUPANCY, MAX_SITES, check_site_count

_TERM = re.compile(r"([+-]?)(\d*\.\d+|\d+\.?)?(?:/([1-9]\d*))?\*?([xyz]?)")
_GRID = 720_720  # divisible by 1 to 16, so that translations are whole numbers on it
_MAX_OPERATIONS = 4096  # a space group has 192 at most, a magnetic supercell some more
_OPERATION_TAGS = (
    "_space_group_symop_magn_operation_xyz",
    "_space_group_symop_operation_xyz",
    "_symmetry_equiv_pos_as_xyz",
    "_symmetry_equiv_pos_as_xyz_",
)
_CENTRING_TAG = "_space_group_symop_magn_centering_xyz"
_NAME_TAGS = (
    "_space_group_name_h-m_alt",
    "_symmetry_space_group_name_h-m",
    "_space_group_name_h-m",
)
_HALL_TAGS = ("_space_group_name_hall", "_symmetry_space_group_name_hall")
_NUMBER_TAGS = ("_space_group_it_number", "_symmetry_int_tables_number")


class Symmetry(NamedTuple):
    """One set of symmetry operations that a CIF may mean."""

    operations: np.ndarray  # [operations, 4, 4]
    origin: str = ""  # the group's full name, where the file leaves a choice of origins
    why_incomplete: str = ""  # why the operations may be too few


def stated_symmetries(items: Items, cell: np.ndarray) -> list[Symmetry]:
    """Return the symmetries that a block allows: two if it names a group with two origins."""
    if first_text(items, "_cell_modulation_dimension") not in ("", "0"):
        raise StructureError("it is a modulated structure, which has no periodic cell")
    listed = next(filter(None, (_triplets(items, tag) for tag in _OPERATION_TAGS)), ())
    name = first_text(items, *_NAME_TAGS) or first_text(items, *_NUMBER_TAGS)
    if listed:
        operations = _group_of(listed, _triplets(items, _CENTRING_TAG))
        candidates = [Symmetry(operations)]
        if name.replace(" ", "") not in ("", "1", "P1") and not _triplets(
            items, _OPERATION_TAGS[0]
        ):
            named = _from_name(name, cell)[:1]
            order = len(named[0].operations) if named else 0
            if order > len(operations) and _fits_cell(named[0].operations, cell):
                reason = f"it lists {len(operations)} of the {order} operations of group {name}"
                candidates = [Symmetry(operations, why_incomplete=reason)]
    else:
        candidates = _from_hall(first_text(items, *_HALL_TAGS))
        # A number alone does not tell Pnma from Pbnm.
        if not candidates and not (name.isdecimal() and 3 <= int(name) <= 74):
            candidates = _from_name(name, cell)
    if not candidates:
        reason = (
            f"the setting of group {name!r} is not known" if name else "it names no space group"
        )
        return [Symmetry(_group_of(()), why_incomplete=f"it lists no operations, and {reason}")]
    if len(candidates[0].operations) > 1 and not _fits_cell(candidates[0].operations, cell):
        raise StructureError("the cell's lengths and angles do not fit its space group")
    return candidates


def expand(
    fractional: np.ndarray,
    numbers: np.ndarray,
    occupancies: np.ndarray,
    operations: np.ndarray,
    cell: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell's fractional coordinates, [sites, 3], and each site's row, [sites].

    A row that repeats an earlier row's site, and is too full to share it, gives no site.
    """
    if len(operations) == 1:
        return fractional, np.arange(len(fractional))
    rotations, shifts = operations[:, :3, :3], operations[:, :3, 3]
    orbits, rows = [], []
    taken: set[tuple[int, float, int]] = set()
    for row, (point, number, occupancy) in enumerate(
        zip(fractional, numbers, occupancies, strict=True)
    ):
        unsplittable = 2 * occupancy > MAX_OCCUPANCY
        steps = rotations @ point + shifts - point
        steps -= np.rint(steps)
        # 0.333 means the special position at 1/3, but a half-filled site may truly lie beside it.
        on_site = np.linalg.norm(steps @ cell, axis=1) < (0.2 if unsplittable else 0.05)
        images = rotations @ (point + steps[on_site].mean(axis=0)) + shifts
        # The odd offset keeps printed decimals away from the edges of the bins.
        bins = np.floor(images * 1e5 + 0.4637).astype(np.int64) % 10**5 @ [10**10, 10**5, 1]
        if unsplittable:
            if (number, occupancy, bins[0]) in taken:
                continue
            taken.update((number, occupancy, place) for place in bins.tolist())
        orbits.append(images[np.sort(np.unique(bins, return_index=True)[1])] % 1)
        rows += [row] * len(orbits[-1])
        if len(rows) > MAX_SITES:
            check_site_count(len(rows) * len(fractional) // (row + 1))
    return np.concatenate(orbits), np.array(rows)


@lru_cache(maxsize=256)
def _group_of(triplets: tuple[str, ...], centrings: tuple[str, ...] = ()) -> np.ndarray:
    """Return the distinct operations such as `-y,x+1/2,z`, identity first: [operations, 4, 4]."""
    if len(triplets) * max(len(centrings), 1) > _MAX_OPERATIONS:
        raise StructureError(f"it has more than {_MAX_OPERATIONS:,} symmetry operations")
    points, shifts = (np.array([_parse(t) for t in ("x,y,z", *ts)]) for ts in (triplets, centrings))
    products = (shifts[:, None] @ points).reshape(-1, 4, 4)
    operations = products[np.sort(np.unique(_keys(products), return_index=True)[1])]
    known = _keys(operations)
    if not all(np.isin(_keys(one @ operations), known).all() for one in operations):
        raise StructureError("symmetry is missing: the listed operations are not a whole group")
    return operations


def _fits_cell(operations: np.ndarray, cell: np.ndarray) -> bool:
    """Return whether the operations keep this cell's lengths and angles, to about a percent."""
    metric, rotations = cell @ cell.T, operations[:, :3, :3]
    change = rotations.transpose(0, 2, 1) @ metric @ rotations - metric
    lengths = np.sqrt(metric.diagonal())
    return bool((np.abs(change) <= 0.025 * np.outer(lengths, lengths)).all())


def _parse(triplet: str) -> np.ndarray:
    # gemmi's own parser takes only multiples of 1/24, and magnetic cells have fifths.
    parts = "".join(triplet.lower().split()).split(",")[:3]  # a fourth part reverses time
    matrix = np.diag([0.0, 0.0, 0.0, 1.0])
    for axis, part in enumerate(parts):
        for text in re.findall(r"[+-]?[^+-]+", part):
            if not (term := _TERM.fullmatch(text)):
                raise StructureError(f"cannot read the symmetry operation {triplet[:40]!r}")
            sign, top, bottom, letter = term.groups()
            value = float(sign + (top or "1")) / float(bottom or 1)
            if not bottom and abs(value * 24 - np.rint(value * 24)) < 0.1:
                value = np.rint(value * 24) / 24
            matrix[axis, "xyz".index(letter) if letter else 3] += value
    if not abs(abs(np.linalg.det(matrix)) - 1) < 1e-6:
        raise StructureError(f"cannot read the symmetry operation {triplet[:40]!r}")
    return matrix


def _keys(operations: np.ndarray) -> np.ndarray:
    """Return a number for each operation, equal for those that differ by a lattice vector."""
    grid = np.rint(operations[:, :3] * _GRID).astype(np.int64)
    grid[:, :, 3] %= _GRID
    return grid.reshape(-1, 12) @ 1_000_003 ** np.arange(12)


def _triplets(items: Items, tag: str) -> tuple[str, ...]:
    return tuple(filter(None, map(gemmi.cif.as_string, items.get(tag, ()))))


def _operations(group: gemmi.GroupOps) -> np.ndarray:
    return _group_of(tuple(operation.triplet() for operation in group))


def _from_hall(symbol: str) -> list[Symmetry]:
    try:
        return [Symmetry(_operations(gemmi.symops_from_hall(symbol)))] if symbol else []
    except RuntimeError:
        return []


def _from_name(name: str, cell: np.ndarray) -> list[Symmetry]:
    """Return the symmetry of a Hermann-Mauguin symbol or a number, for each of its origins."""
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
    return [
        Symmetry(_operations(group.operations()), group.xhm() if len(groups) > 1 else "")
        for group in groups
    ]


def _short_symbol(name: str) -> str:
    """Return `P n m a` for `P 21/n 21/m 21/a`: gemmi knows only monoclinic full symbols."""
    if "-3" in name:
        return re.sub(r"(?<= )\d+/", "", name)
    return re.sub(r"(?<= )21?/", "", name) if name.count("/") == 3 else name
