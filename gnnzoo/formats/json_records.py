"""JSON files of structures, in the layouts of pymatgen, ASE, ALIGNN and MatDeepLearn.

All are read as data: no class that they name is built.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import material_from_arrays
from gnnzoo.formats.ase_db import declared_units, material_from_row
from gnnzoo.formats.pymatgen_json import material_from_record
from gnnzoo.formats.symbols import element_of, isotope_notes
from gnnzoo.formats.text import read_start, read_text
from gnnzoo.structures.checks import check_site_count
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

_STRUCTURE_KEY = re.compile(r'"(sites|lattice|lattice_mat|positions|numbers|cell)"\s*:\s*[\[{]')
_MATDEEPLEARN_SITES = ("atomic_numbers", "positions", "cell", "pbc")


def read_json(path: Path) -> Iterator[Callable[[], Material]]:
    """Yield a parser for each structure of a JSON file: one, a list, or an ASE database."""
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise StructureError(f"the JSON is cut short or malformed ({error})") from None
    if isinstance(content, dict) and ("ids" in content or _is_ase_row(content.get("1"))):
        units = declared_units(content.get("metadata") or {})
        for key in content.get("ids", [1]):
            yield partial(_from_ase, content.get(str(key)), units)
        return
    is_list = isinstance(content, list) and any(isinstance(item, dict) for item in content)
    for record in content if is_list else [content]:
        yield partial(material_from_json, record)


def may_hold_structures(path: Path) -> bool:
    """Return False for a whole JSON file that is surely something else, such as settings."""
    start = read_start(path)
    if _STRUCTURE_KEY.search(start):
        return True
    try:
        json.loads(start)
    except (ValueError, RecursionError):
        return True  # it is long or damaged, and reading it will tell
    return False


def material_from_json(record: Any) -> Material:
    """Return the checked material of one record, whichever library's layout it has."""
    if not isinstance(record, Mapping) or "sites" in record or "structure" in record:
        return material_from_record(record)
    atoms = record.get("atoms")
    try:
        if isinstance(atoms, Mapping) and "lattice_mat" in atoms:
            return _from_jarvis(atoms, {k: v for k, v in record.items() if k != "atoms"})
        if "lattice_mat" in record:
            return _from_jarvis(record, {})
        if "atomic_numbers" in record:
            return _from_matdeeplearn(record)
        if _is_ase_row(record):
            return _from_ase({**record, "data": record.get("info")}, {})
    except StructureError:
        raise
    except KeyError as error:
        raise StructureError(f"its structure lacks the key {error}") from None
    except (TypeError, ValueError) as error:
        raise StructureError(f"its structure is malformed ({error})") from None
    return material_from_record(record)


def _is_ase_row(record: Any) -> bool:
    return isinstance(record, Mapping) and "numbers" in record and "positions" in record


def _from_ase(row: Any, units: Mapping[str, Any]) -> Material:
    if not _is_ase_row(row):
        raise StructureError("not a row of an ASE database: it lacks 'numbers' or 'positions'")
    return material_from_row(_with_arrays(row), units)


def _with_arrays(value: Any) -> Any:
    """Return a JSON value with the arrays and cells that ASE encoded in it as NumPy arrays."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(_with_arrays, value))
    if not isinstance(value, dict):
        return value
    if "__ndarray__" in value:
        shape, _, numbers = value["__ndarray__"]
        return np.array(numbers).reshape(shape)
    if value.get("__ase_objtype__") == "cell":
        return _with_arrays(value["array"])
    return {key: _with_arrays(item) for key, item in value.items()}


def _from_jarvis(atoms: Mapping[str, Any], info: dict[str, Any]) -> Material:
    """Read the `Atoms` of JARVIS, which ALIGNN's `id_prop.json` holds."""
    check_site_count(len(symbols := atoms["elements"]))
    cell = np.array(atoms["lattice_mat"], dtype=np.float64).reshape(3, 3)
    coordinates = np.array(atoms["coords"], dtype=np.float64).reshape(len(symbols), 3)
    positions = coordinates if atoms["cartesian"] else coordinates @ cell
    sites = Geometry(np.array(list(map(element_of, symbols))), positions, cell)
    return _with_labels(sites, info, isotope_notes(symbols))


def _from_matdeeplearn(record: Mapping[str, Any]) -> Material:
    """Read a record of MatDeepLearn's `data.json`, whose label `y` may be a list of one."""
    numbers = np.array(record["atomic_numbers"], dtype=np.int64).ravel()
    cell = np.array(record.get("cell") or np.zeros(9), dtype=np.float64).reshape(3, 3)
    a, b, c = map(bool, np.broadcast_to(record.get("pbc", cell.any()), 3))
    sites = Geometry(numbers, np.array(record["positions"], dtype=np.float64), cell, (a, b, c))
    info = {key: value for key, value in record.items() if key not in _MATDEEPLEARN_SITES}
    while isinstance(info.get("y"), list) and len(info["y"]) == 1:
        info["y"] = info["y"][0]
    return _with_labels(sites, info)


def _with_labels(sites: Geometry, info: dict[str, Any], notes: tuple[str, ...] = ()) -> Material:
    """Return the checked material, with forces among the values of its atoms."""
    arrays = {}
    if isinstance(info.get("forces"), list) and len(info["forces"]) == len(sites):
        arrays["forces"] = np.array(info.pop("forces"), dtype=np.float64)
    return material_from_arrays(sites, info, arrays, notes)
