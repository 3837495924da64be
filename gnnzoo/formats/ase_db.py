"""ASE's databases. SQLite files are opened read-only: ASE's own `connect` may write to them."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import PER_ATOM_RESULTS, material_from_arrays
from gnnzoo.formats.text import is_compressed, open_bytes, read_limited
from gnnzoo.structures.checks import check_site_count
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

_PER_ATOM = (
    "forces",
    "charges",
    "magmoms",
    "initial_charges",
    "initial_magmoms",
    "masses",
    "momenta",
)
_NUMBERS = ("energy", "free_energy", "magmom")
_ARRAYS = ("stress", "dipole")


def read_ase_db(path: Path) -> Iterator[Callable[[], Material]]:
    """Yield a parser for each row of an ASE database, in the order of their ids."""
    try:
        with closing(_connect(path)) as database:
            database.row_factory = sqlite3.Row
            # A view of that name would be a query of the file's choosing.
            listing = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            tables = {row["name"] for row in listing}
            if "systems" not in tables:
                raise StructureError("it is not an ASE database: it has no table of systems")
            units = declared_units(_metadata(database)) if "information" in tables else {}
            for row in database.execute("SELECT * FROM systems ORDER BY id"):
                yield partial(_parse_row, dict(row), units)
    except sqlite3.Error as error:
        raise StructureError(f"it cannot be read as an ASE database ({error})") from None


def _connect(path: Path) -> sqlite3.Connection:
    with path.open("rb") as stream:
        header = stream.read(20)
    if is_compressed(header):
        with open_bytes(path) as unpacked:
            content = b"".join(read_limited(unpacked.read))
        database = sqlite3.connect(":memory:", check_same_thread=False)
        if content:
            database.deserialize(content)
        return database
    # In write-ahead mode even a reader creates files, unless it is told that nobody writes.
    idle_log = header[18:19] == b"\x02" and not Path(f"{path}-wal").exists()
    address = f"{path.resolve().as_uri()}?mode=ro&immutable={int(idle_log)}"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


def _metadata(database: sqlite3.Connection) -> dict[str, Any]:
    found = database.execute("SELECT value FROM information WHERE name = 'metadata'").fetchone()
    return json.loads(found["value"]) if found else {}


def declared_units(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the units that SchNetPack writes into a database's metadata, as keys `NAME_unit`."""
    units = dict(metadata.get("_property_unit_dict") or {})
    if metadata.get("_distance_unit"):
        units["positions"] = metadata["_distance_unit"]
    return {f"{name}_unit": unit for name, unit in units.items()}


def material_from_row(row: Mapping[str, Any], units: Mapping[str, Any]) -> Material:
    """Return the checked material of a decoded row of an SQLite or JSON database."""
    numbers = np.array(row["numbers"], dtype=np.int64)
    check_site_count(len(numbers))
    a, b, c = map(bool, np.broadcast_to(row.get("pbc", False), 3))
    cell = np.array(row.get("cell", np.zeros(9)), dtype=np.float64).reshape(3, 3)
    positions = np.array(row["positions"], dtype=np.float64).reshape(-1, 3)
    sites = Geometry(numbers, positions, cell, (a, b, c))

    info = dict(units)
    for name, value in (row.get("data") or {}).items():
        info[name] = _without_leading_axis(name, value, len(numbers), units)
    arrays = {
        name: value
        for name, value in info.items()
        if isinstance(value, np.ndarray) and value.shape[:1] == numbers.shape
    }
    for name in _PER_ATOM:
        if row.get(name) is not None:
            values = np.array(row[name], dtype=np.float64).reshape(len(numbers), -1)
            arrays[name] = values[:, 0] if values.shape[1] == 1 else values
    info |= {name: row[name] for name in _NUMBERS if row.get(name) is not None}
    info |= {name: np.array(row[name]) for name in _ARRAYS if row.get(name) is not None}
    info |= row.get("key_value_pairs") or {}
    return material_from_arrays(sites, info, arrays, (), row.get("constraints") or ())


def _without_leading_axis(name: str, value: Any, atoms: int, units: Mapping[str, Any]) -> Any:
    """Return a whole structure's value without the axis of length 1 that SchNetPack gives it."""
    if not isinstance(value, np.ndarray) or value.shape[:1] != (1,):
        return value
    # For a lone atom, the axis may as well be that of the atoms.
    is_total = "energy" in name.lower() or (f"{name}_unit" in units and value.size == 1)
    if atoms == 1 and (name in PER_ATOM_RESULTS or not is_total):
        return value
    return value.item() if value.size == 1 else value[0]


def _parse_row(stored: dict[str, Any], units: dict[str, Any]) -> Material:
    blobs = ("cell", "positions", *_PER_ATOM, *_ARRAYS)
    row = {name: stored[name] for name in _NUMBERS}
    row |= {name: _floats(stored[name]) for name in blobs if stored[name]}
    row |= {name: json.loads(stored[name] or "null") for name in ("key_value_pairs", "constraints")}
    row["numbers"] = np.frombuffer(stored["numbers"] or b"", "<i4")
    row["pbc"] = [stored["pbc"] & bit for bit in (1, 2, 4)]
    row["data"] = _stored_data(stored["data"])
    return material_from_row(row, units)


def _floats(blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, "<f8").astype(np.float64)


def _stored_data(stored: bytes | str | None) -> dict[str, Any]:
    """Decode a row's `data`. ASE's decoders build only arrays and a fixed few of its classes."""
    from ase.db.core import bytes_to_object
    from ase.io.jsonio import decode

    data = stored and (bytes_to_object(stored) if isinstance(stored, bytes) else decode(stored))
    return data if isinstance(data, dict) else {}
