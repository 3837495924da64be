"""From a material to ASE `Atoms`, which relaxation and dynamics move, and back."""

import hashlib
import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms

from gnnzoo.errors import StructureError, prefixed
from gnnzoo.formats.objects import one_material
from gnnzoo.progress import log
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import NOT_WHOLE_ATOMS, Material

# What dynamics or a calculator may read. Stored energies and forces would go stale.
_KEPT_ARRAYS: dict[str, list[tuple[int, ...]]] = {  # with the shapes that one atom's may have
    "masses": [()],
    "momenta": [(3,)],
    "initial_charges": [()],
    "initial_magmoms": [(), (3,)],
}
_KEPT_INFO = ("charge", "spin")


def read_atoms(structure: Any) -> Atoms:
    """Return new `Atoms` from a path or a pymatgen or ASE object, and log the reader's notes."""
    material = one_material(structure)
    for note in material.notes:
        log.warning("Note: %s", note)
    with naming_structure(structure):
        return to_atoms(material)


def to_atoms(material: Material) -> Atoms:
    """Return an ordered material as `Atoms`, with its masses, momenta, charge and fixed atoms."""
    if material.occupancies is not None:
        raise StructureError(NOT_WHOLE_ATOMS, material.formula)
    sites = material.sites
    atoms = Atoms(sites.numbers, sites.positions, cell=sites.cell, pbc=sites.periodic)
    atoms.info = {key: material.properties[key] for key in _KEPT_INFO if key in material.properties}
    if material.charge:
        atoms.info.setdefault("charge", material.charge)
    for name, shapes in _KEPT_ARRAYS.items():
        if (values := material.site_properties.get(name)) is None:
            continue
        usable = values.dtype.kind in "if" and values.shape[1:] in shapes
        if not usable or not np.isfinite(values).all() or (name == "masses" and values.min() <= 0):
            raise StructureError(f"its column {name} does not hold a usable value for each atom")
        atoms.set_array(name, values.astype(np.float64))
    if (fixed := material.fixed_atoms()).any():
        atoms.set_constraint(FixAtoms(mask=fixed))
    return atoms


def geometry_of(atoms: Atoms) -> Geometry:
    """Return the geometry of `atoms`. It shares their positions and cell, without a copy."""
    a, b, c = (bool(flag) for flag in atoms.pbc)
    return Geometry(atoms.numbers.astype(np.int64), atoms.positions, atoms.cell.array, (a, b, c))


def fixed_mask(atoms: Atoms) -> np.ndarray:
    """Return whether each atom is fixed, for atoms whose only constraint is `FixAtoms`."""
    fixed = np.zeros(len(atoms), dtype=bool)
    for constraint in atoms.constraints:
        fixed[constraint.index] = True
    return fixed


def with_results(atoms: Atoms, energy: float, forces: np.ndarray) -> Atoms:
    """Return a copy that answers with this energy and these forces, and writes them to XYZ."""
    copy = atoms.copy()
    copy.calc = SinglePointCalculator(copy, energy=energy, forces=forces)
    return copy


def structure_hash(atoms: Atoms) -> str:
    """Return a short hash of all that the course of a relaxation or dynamics depends on."""
    arrays = [fixed_mask(atoms), *(atoms.arrays[n] for n in _KEPT_ARRAYS if atoms.has(n))]
    parts = [geometry_of(atoms).to_bytes(), *(array.tobytes() for array in arrays)]
    return hashlib.sha256(b"".join([*parts, str(atoms.info).encode()])).hexdigest()[:16]


def short_name(path: str) -> str:
    """Return `NaCl` for `cifs/NaCl.cif.gz`, and `frames-3` for `frames.xyz@3`."""
    match = re.fullmatch(
        r"(.*?)(?:\.[^.@]+)?(?:\.gz|\.bz2|\.xz)?(?:@(\d+))?", Path(path).name, re.S
    )
    assert match
    return "-".join(filter(None, match.groups()))


def naming_structure(structure: Any) -> AbstractContextManager[None]:
    """Return a context that puts the structure's path before any StructureError's message."""
    name = structure if isinstance(structure, str | os.PathLike) else "the structure"
    return prefixed(name, StructureError)
