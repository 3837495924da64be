"""Tell from a column of lists whether it holds the values of atoms, curves or tensors."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.formats.ase_atoms import PER_ATOM_RESULTS
from gnnzoo.progress import log
from gnnzoo.structures.material import Material
from gnnzoo.tables.cells import is_missing
from gnnzoo.targets.arrays import looks_like_array, read_arrays
from gnnzoo.targets.source import LabelColumn, as_list

SAMPLE = 2000  # rows
# What a flat list of each length may be. Learned as a curve, it would not turn with the crystal.
TENSOR_LENGTHS = {
    3: "a vector or a tensor's diagonal",
    6: "a tensor in Voigt order",
    9: "a 3 by 3 tensor",
    18: "a 3 by 6 tensor",
    21: "half of a 6 by 6 tensor",
    27: "a 3 by 3 by 3 tensor",
    36: "a 6 by 6 tensor",
    81: "a 3 by 3 by 3 by 3 tensor",
}


def kind_of_lists(column: LabelColumn, expects_atoms: bool) -> str | None:
    """Return "per_atom", "curve" or "tensor"; or None if most cells hold a single value.

    `expects_atoms` says that a model has this target for each atom.

    Raises:
        GnnzooError: If the lists could be more than one of these.
    """
    source, cells = column.source, column.source.table.columns[column.name]
    rows = [row for row, cell in enumerate(cells) if looks_like_array(cell)]
    if not rows or 2 * len(rows) <= sum(not is_missing(cell) for cell in cells):
        return None
    rows = [row for row in rows if source.entries[row].material]
    if expects_atoms or not rows or _is_stored_by_atom(column):
        return "per_atom"

    rows = rows[:: len(rows) // SAMPLE + 1]
    arrays = read_arrays(cells[row] for row in rows)[0]
    lists = [arrays.get(index, as_list(cells[row])) for index, row in enumerate(rows)]
    lengths = [0 if isinstance(values, str) else len(values) for values in lists]
    atoms = [_atom_count(source.entries[row].material) for row in rows]
    fitting = int(np.equal(lengths, atoms).sum())
    fits_atoms = 2 * fitting > len(rows)
    if fits_atoms and len(set(lengths)) > 1:
        return "per_atom"

    shapes = Counter(array.shape for array in arrays.values())
    shape = shapes.most_common(1)[0][0] if shapes else (lengths[0],)
    if len(shape) > 1 and 2 not in shape:
        return "tensor"  # which refuses any other than 3 by 3
    if shape == (9,) and not fits_atoms and _are_symmetric(list(arrays.values())):
        log.info("%s has nine numbers that are symmetric, so it is a 3 by 3 tensor", column.name)
        return "tensor"
    is_one_length = len(shape) == 1 and (2 * shapes[shape] > len(rows) or len(set(lengths)) == 1)
    if is_one_length and (fits_atoms or shape[0] in (1, 2, *TENSOR_LENGTHS)):
        raise _ambiguity(column, shape[0], f"{fitting} of {len(rows)}")
    if is_one_length:
        log.info("%s has %d values in each row, so it is a curve", column.name, shape[0])
    return "curve"


def refuse_arrays_of_atoms(column: LabelColumn) -> None:
    """Raise if each atom has a tensor or a curve, such as its Born charges."""
    if not _is_stored_by_atom(column):
        return
    cells = column.source.table.columns[column.name]
    first = next((cell for cell in cells if isinstance(cell, np.ndarray) and cell.ndim > 1), None)
    if first is not None and (size := first[0].size) > 3:
        found = "a 3 by 3 tensor" if size == 9 else f"{size} numbers"
        raise GnnzooError(
            f"{column.source.table.source}: {column.name!r} has {found} for each atom, and only a "
            "whole structure can have a tensor or a curve. Learn one number for each atom "
            "instead, such as a third of the trace"
        )


def _is_stored_by_atom(column: LabelColumn) -> bool:
    name, materials = column.name, (entry.material for entry in column.source.entries)
    # A database's row does not say which of its arrays are of atoms, so these stand in both.
    return name in PER_ATOM_RESULTS or any(
        m and name in m.site_properties and name not in m.properties for m in materials
    )


def _atom_count(material: Material | None) -> int:
    return -1 if material is None or material.is_formula else len(material.sites)


def _are_symmetric(arrays: Sequence[np.ndarray]) -> bool:
    """Return whether most lists of nine are symmetric matrices, as a smooth curve never is."""
    matrices = np.reshape([array for array in arrays if array.size == 9], (-1, 3, 3))
    breaches = np.abs(matrices - matrices.swapaxes(1, 2)).max(axis=(1, 2))
    return bool(np.mean(breaches < 0.1 * matrices.std(axis=(1, 2))) > 0.5)


def _ambiguity(column: LabelColumn, length: int, fitting: str) -> GnnzooError:
    """Return the error for flat lists of one `length`, which `fitting` structures' atoms match."""
    setting = f"targets.{column.name}.kind"
    message = (
        f"{column.source.table.source}: {column.name!r} is ambiguous: each cell has {length} "
        f"values, and {fitting} structures have as many atoms. If they are the atoms' values, set "
        f"{setting}=per_atom. If they stay the same when the structure turns, as the points of a "
        f"curve do, set {setting}=curve"
    )
    if length in (6, 9):
        order = "as xx, yy, zz, yz, xz, xy" if length == 6 else "row by row"
        message += f". If they are a symmetric 3 by 3 tensor, {order}, set {setting}=tensor"
    elif length in TENSOR_LENGTHS:
        message += f". They may also be {TENSOR_LENGTHS[length]}, which is not supported"
    return GnnzooError(message)
