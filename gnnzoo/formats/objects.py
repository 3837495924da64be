"""Structures from Python: paths, and the objects of pymatgen, ASE and PyTorch Geometric.

Objects are recognised by their attributes, so that none of these libraries has to be imported.
"""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.formats.ase_atoms import material_from_atoms
from gnnzoo.formats.formula import is_composition, material_from_composition, parse_formula
from gnnzoo.formats.json_records import material_from_json
from gnnzoo.formats.paths import find_structure_files, read_entries
from gnnzoo.formats.pymatgen_json import material_from_dict
from gnnzoo.formats.registry import has_structure_suffix
from gnnzoo.structures.checks import check_site_count, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Entry, Material

# A suffix, a frame's index, a folder's separator that is in no fraction, or a pattern.
_PATH_MARKS = re.compile(r"\.[a-z]{2,}\w*$|@-?\d+$|\\|(?<!\d)/|/(?!\d)|\?|^\*|\*$|^~")


def read_structures(path: str | os.PathLike[str]) -> list[Material]:
    """Read every structure of a file or folder, for `predict` or `StructureDataset`.

    Args:
        path: A structure file, such as a CIF, POSCAR, XYZ, ASE trajectory or vasprun.xml; a folder
            of them; or a pattern. `frames.xyz@3` selects one structure, counted from 0.

    Returns:
        The structures, in the file's order. Each has a `formula`, the `notes` of what had to be
        interpreted, and the stored `properties` and `site_properties`.

    Raises:
        GnnzooError: If any structure cannot be read. The message names it and the cause.
    """
    files = find_structure_files([os.fspath(path)])
    return _materials(entry for file in files for entry in read_entries(file))


def _materials(entries: Iterable[Entry]) -> list[Material]:
    materials = []
    for entry in entries:
        if entry.material is None:
            raise StructureError(f"{entry.id}: {entry.problem}", entry.formula)
        materials.append(entry.material)
    return materials


def is_structure_object(obj: Any) -> bool:
    """Return whether `obj` is a material, a pymatgen structure, ASE `Atoms` or a PyG `Data`."""
    marks = ("cart_coords", "get_positions", "to_namedtuple")  # one of each library
    return isinstance(obj, Material) or any(hasattr(obj, name) for name in marks)


def is_single(given: Any) -> bool:
    """Return whether `given` is one path, structure or model, and not a collection of them."""
    if hasattr(given, "columns"):
        raise GnnzooError('give a DataFrame\'s column, such as frame["structure"]')
    # Texts, dictionaries and the libraries' structures are iterable too.
    return (
        isinstance(given, str | Mapping)
        or not isinstance(given, Iterable)
        or is_structure_object(given)
    )


def is_formula_text(given: Any) -> bool:
    """Return whether `given` is text that can only be meant as a formula, and not as a path."""
    if not isinstance(given, str) or os.path.lexists(given) or has_structure_suffix(given):
        return False
    return not _PATH_MARKS.search(given.replace("</sub>", ""))


def one_material(structure: Any, formulas: bool = False) -> Material:
    """Return the material of an object, or of a path that names exactly one structure.

    With `formulas`, text that names no file is read as a formula.
    """
    if isinstance(structure, Material):
        return structure
    if formulas and is_formula_text(structure):
        return parse_formula(structure)
    if not isinstance(structure, str | os.PathLike):
        return as_material(structure)
    materials = _materials(read_entries(os.fspath(structure)))
    if len(materials) != 1:
        raise StructureError(
            f"{structure}: holds {len(materials)} structures; name one, as in {structure}@0"
        )
    return materials[0]


def as_material(obj: Any) -> Material:
    """Return a checked material from a pymatgen object or dictionary, ASE `Atoms` or PyG `Data`."""
    with np.errstate(all="ignore"):  # infinities are refused by name, not warned about
        if isinstance(obj, Material):
            return obj if obj.is_formula else checked(obj)
        if is_composition(obj):
            return material_from_composition(obj)
        if isinstance(obj, Mapping):
            return material_from_json(obj)
        if hasattr(obj, "arrays") and hasattr(obj, "pbc"):
            return material_from_atoms(obj, _stored_results(obj))
        if hasattr(obj, "sites") and hasattr(obj, "cart_coords"):
            return _from_pymatgen(obj)
        if hasattr(obj, "to_namedtuple"):
            return _from_pyg(obj)
    raise StructureError(
        f"a {type(obj).__name__} is not a structure; pass a pymatgen Structure or ASE Atoms"
    )


def _from_pymatgen(structure: Any) -> Material:
    check_site_count(len(structure))
    # `as_dict` is several times slower, for the sake of much that is not needed here.
    lattice = getattr(structure, "lattice", None)
    sites = [
        {
            "species": [_species(kind, occupancy) for kind, occupancy in site.species.items()],
            "properties": site.properties,
            **({"xyz": site.coords} if lattice is None else {"abc": site.frac_coords}),
        }
        for site in structure
    ]
    record = {"sites": sites, "properties": getattr(structure, "properties", None)}
    record["charge"] = getattr(structure, "_charge", None)  # `charge` warns where one was set
    if lattice is not None:
        record["lattice"] = {"matrix": lattice.matrix, "pbc": lattice.pbc}
    return checked(material_from_dict(record))


def _species(kind: Any, occupancy: float) -> dict[str, Any]:
    symbol = getattr(kind, "name", kind.symbol)  # the name of deuterium is D, its symbol H
    return {"element": symbol, "occu": occupancy, "oxidation_state": getattr(kind, "oxi_state", 0)}


def _stored_results(atoms: Any) -> Mapping[str, Any]:
    """Return the calculator's results, unless they are of other atoms. Nothing is computed."""
    results = getattr(atoms.calc, "results", None)
    if not results or (hasattr(atoms.calc, "check_state") and atoms.calc.check_state(atoms)):
        return {}
    return results


def _from_pyg(data: Any) -> Material:
    """Read `z`, `pos`, `cell` and `pbc`, and keep other per-atom tensors as site properties."""
    if hasattr(data, "to_data_list"):
        raise StructureError("a Batch holds several structures; pass batch.to_data_list()")
    values = {
        name: value.detach().cpu().numpy().copy() if hasattr(value, "detach") else value
        for name, value in data.items()
    }
    if "z" not in values or "pos" not in values:
        raise StructureError(
            "a PyG Data needs z and pos, and a crystal its cell too; a folded graph has no "
            "positions, so pass the structure itself"
        )
    try:
        numbers = np.array(values.pop("z"), dtype=np.float64).ravel()
        positions = np.array(values.pop("pos"), dtype=np.float64)
        cell = np.array(values.pop("cell", np.zeros(9)), dtype=np.float64).reshape(3, 3)
        a, b, c = map(bool, np.broadcast_to(np.ravel(values.pop("pbc", cell.any())), 3))
    except (TypeError, ValueError):
        raise StructureError(
            "a PyG Data needs numbers in z and pos, a cell of 3 x 3, and three flags in pbc"
        ) from None
    if (numbers % 1).any():
        raise StructureError("the z of a PyG Data must hold whole atomic numbers")
    sites = Geometry(numbers.astype(np.int64), positions, cell, (a, b, c))
    columns = {
        name: value
        for name, value in values.items()
        if isinstance(value, np.ndarray)
        and value.shape[:1] == numbers.shape
        and not name.startswith("edge_")
    }
    return checked(Material(sites, site_properties=columns))
