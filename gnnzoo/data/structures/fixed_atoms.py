"""Which atoms a structure holds in place. Predictions have no use for this, so readers drop it."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.structures.ase_db import _connect
from gnnzoo.data.structures.limits import read_text
from gnnzoo.data.structures.material import Material
from gnnzoo.data.structures.names import format_of
from gnnzoo.errors import StructureError

_MASKS = ("move_mask", "selective_dynamics")  # of extended XYZ, and of pymatgen; true is free
_WHOLE_ATOMS = "only whole atoms can be fixed"


def fixed_atoms(material: Material, origin: Any) -> np.ndarray:
    """[atoms] of flags. `origin` is the path or the object that the material was read from."""
    free = next(
        (material.site_properties[n] for n in _MASKS if n in material.site_properties), None
    )
    count = len(material.sites)
    if isinstance(origin, str | os.PathLike):
        path, index = _file_and_index(os.fspath(origin))
        if format_of(path) == "poscar":
            free = _poscar_flags(path)
        elif format_of(path) == "db":
            free = _left_free(_database_constraints(path, index), count)
    elif constraints := getattr(origin, "constraints", None):
        free = _left_free((constraint.todict() for constraint in constraints), len(origin))
    if free is None:
        return np.zeros(count, dtype=bool)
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


def _file_and_index(name: str) -> tuple[Path, int]:
    file, _, index = name.rpartition("@")
    is_frame = file and index.isdecimal() and not os.path.lexists(name)
    return (Path(file), int(index)) if is_frame else (Path(name), 0)


def _poscar_flags(path: Path) -> np.ndarray | None:
    """The flags of selective dynamics, of a file that the reader has accepted."""
    lines = [line.split("!")[0].split("#")[0].split() for line in read_text(path).split("\n")]
    mode = next(
        number
        for number in range(6, len(lines))
        if lines[number][0][0].isalpha() and lines[number - 1][0][0].isdecimal()
    )
    if lines[mode][0][0] not in "sS":
        return None
    count = sum(int(word) for line in lines[5:mode] for word in line if word.isdecimal())
    rows = lines[mode + 2 : mode + 2 + count]
    flags = [[word.lstrip(".")[:1].upper() for word in row[3:6]] for row in rows]
    for atom, three in enumerate(flags):
        if len(three) < 3 or not set(three) <= {"T", "F"}:
            raise StructureError(f"atom {atom + 1} lacks the three T or F of selective dynamics")
    return np.array(flags) == "T"


def _database_constraints(path: Path, index: int) -> list[dict[str, Any]]:
    with closing(_connect(path)) as database:
        query = "SELECT constraints FROM systems ORDER BY id LIMIT 1 OFFSET ?"
        (text,) = database.execute(query, [index]).fetchone()
    return json.loads(text or "[]")


def _left_free(constraints: Iterable[Mapping[str, Any]], count: int) -> np.ndarray:
    free = np.ones(count, dtype=bool)
    for constraint in constraints:
        if constraint["name"] != "FixAtoms":
            raise StructureError(f"it has the constraint {constraint['name']}; {_WHOLE_ATOMS}")
        free[constraint["kwargs"]["indices"]] = False
    return free
