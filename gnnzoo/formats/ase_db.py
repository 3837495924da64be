"""ASE's SQLite databases, opened read-only: ASE's own `connect` may write to the file."""

import gzip
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import material_from_arrays
from gnnzoo.formats.text import GZIP_MAGIC, read_limited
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
            units = _declared_units(database) if "information" in tables else {}
            for row in database.execute("SELECT * FROM systems ORDER BY id"):
                yield partial(_parse_row, dict(row), units)
    except sqlite3.Error as error:
        raise StructureError(f"it cannot be read as an ASE database ({error})") from None


def _connect(path: Path) -> sqlite3.Connection:
    with path.open("rb") as stream:
        header = stream.read(20)
    if header.startswith(GZIP_MAGIC):
        with gzip.open(path) as unpacked:
            content = b"".join(read_limited(unpacked.read))
        database = sqlite3.connect(":memory:", check_same_thread=False)
        if content:
            database.deserialize(content)
        return database
    # In write-ahead mode even a reader creates files, unless it is told that nobody writes.
    idle_log = header[18:19] == b"\x02" and not Path(f"{path}-wal").exists()
    address = f"{path.resolve().as_uri()}?mode=ro&immutable={int(idle_log)}"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


def _declared_units(database: sqlite3.Connection) -> dict[str, Any]:
    """Return the units that SchNetPack writes into the metadata, as keys `NAME_unit`."""
    found = database.execute("SELECT value FROM information WHERE name = 'metadata'").fetchone()
    metadata = json.loads(found["value"]) if found else {}
    units = dict(metadata.get("_property_unit_dict") or {})
    if metadata.get("_distance_unit"):
        units["positions"] = metadata["_distance_unit"]
    return {f"{name}_unit": unit for name, unit in units.items()}


def _parse_row(row: dict[str, Any], units: dict[str, Any]) -> Material:
    numbers = np.frombuffer(row["numbers"] or b"", "<i4").astype(np.int64)
    check_site_count(len(numbers))
    a, b, c = (bool(row["pbc"] & bit) for bit in (1, 2, 4))
    cell = _floats(row["cell"]).reshape(3, 3)
    sites = Geometry(numbers, _floats(row["positions"]).reshape(-1, 3), cell, (a, b, c))

    info = units | _stored_data(row["data"])
    arrays = {
        name: value
        for name, value in info.items()
        if isinstance(value, np.ndarray) and value.shape[:1] == numbers.shape
    }
    for name in _PER_ATOM:
        if row[name]:
            values = _floats(row[name]).reshape(len(numbers), -1)
            arrays[name] = values[:, 0] if values.shape[1] == 1 else values
    info |= {
        name: row[name] for name in ("energy", "free_energy", "magmom") if row[name] is not None
    }
    info |= {name: _floats(row[name]) for name in ("stress", "dipole") if row[name]}
    info |= json.loads(row["key_value_pairs"] or "{}")
    return material_from_arrays(sites, info, arrays, (), json.loads(row["constraints"] or "[]"))


def _floats(blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, "<f8").astype(np.float64)


def _stored_data(stored: bytes | str | None) -> dict[str, Any]:
    """Decode a row's `data`. ASE's decoders build only arrays and a fixed few of its classes."""
    from ase.db.core import bytes_to_object
    from ase.io.jsonio import decode

    data = stored and (bytes_to_object(stored) if isinstance(stored, bytes) else decode(stored))
    return data if isinstance(data, dict) else {}
