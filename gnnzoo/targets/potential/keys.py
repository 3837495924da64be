"""Energies, forces and stresses, found under whichever of the usual keys a file gives them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import Table

SPELLINGS = {
    "energy": ("energy", "total_energy", "totenergy"),
    "forces": ("forces", "force"),
    "stress": ("stress",),
    "virial": ("virial", "virials"),
}
USUAL_KEYS = {
    role: [form.format(name) for name in names for form in ("{}", "ref_{}", "dft_{}", "{}_dft")]
    for role, names in SPELLINGS.items()
}


def potential_keys(
    source: Source, names: Sequence[str], stated: Mapping[str, str] = {}
) -> tuple[dict[str, str], list[str]]:
    """Return the column of each role that is asked for, and the `names` that have no role.

    `stated` holds the columns that the user gave for roles, as in `energy=KEY`. Asking for nothing,
    or for just one of those, also takes whatever the source has under the usual keys.
    """
    table, others = source.table, []
    keys = {role: table.find(key) for role, key in stated.items()}
    takes_all = not names and len(stated) <= 1
    for name in names:
        if found := _meaning(table, name):
            keys.setdefault(*found)
        else:
            others.append(name)
    if takes_all and (forces := _usual(table, "forces") if "forces" not in keys else None):
        keys["forces"] = forces[1]
    # Programs write a stress of zero for a molecule, which has none.
    placed = (e.material for e in source.entries if e.material and not e.material.is_formula)
    has_cells = any(np.isfinite(material.sites.volume) for material in placed)
    if takes_all and has_cells and "forces" in keys and not keys.keys() & {"stress", "virial"}:
        keys |= filter(None, [_usual(table, "stress")])
    if keys and "energy" not in keys:
        keys |= filter(None, [_usual(table, "energy")])
        if (names or stated) and "forces" in keys and "energy" not in keys:
            raise GnnzooError(
                f"{table.source}: forces are learned with an energy, and none is under a usual "
                "key; name it as the target energy=KEY"
            )
    return {role: keys[role] for role in USUAL_KEYS if role in keys}, others


def other_stress_key(table: Table, keys: Mapping[str, str]) -> dict[str, str]:
    """Return {"virial": its column} if the stress is under a usual key, and the reverse."""
    for role, other in (("stress", "virial"), ("virial", "stress")):
        if other not in keys and keys.get(role, "").casefold() in USUAL_KEYS[role]:
            # With several, `REF_stress` goes with `REF_virial`.
            found, form = _usual_columns(table, other), _form(keys[role], role)
            alike = [column for column in found if _form(column, other) == form]
            return {other: (alike or found)[0]} if alike or len(found) == 1 else {}
    return {}


def has_forces(table: Table) -> bool:
    """Return whether the table holds forces under one of the usual keys."""
    return bool(_usual_columns(table, "forces"))


def is_energy_key(name: str) -> bool:
    """Return whether `name` is one of the usual keys of a cell's energy."""
    return name.casefold() in (*USUAL_KEYS["energy"], "free_energy")


def _meaning(table: Table, name: str) -> tuple[str, str] | None:
    """Return the role and the column of a target's name, if that is one of the usual keys."""
    for role, usual in USUAL_KEYS.items():
        if name.casefold() in usual or (role, name) == ("energy", "free_energy"):
            if not table.has(name):
                return _usual(table, role) if name == role else None
            column = table.find(name)
            return (role, column) if role == "energy" or _holds_arrays(table, column) else None
    return None


def _usual(table: Table, role: str) -> tuple[str, str] | None:
    """Return the role and its one column. Failing that, a virial or a free energy will do."""
    found = _usual_columns(table, role)
    if len(found) > 1:
        raise GnnzooError(
            f"{table.source}: the {role} could be {' or '.join(map(repr, found))}; "
            f"choose one with the target {role}=KEY"
        )
    if found:
        return role, found[0]
    if role == "energy" and table.has("free_energy"):
        return role, table.find("free_energy")
    return _usual(table, "virial") if role == "stress" else None


def _usual_columns(table: Table, role: str) -> list[str]:
    return [
        column
        for column in table.columns
        if column.casefold() in USUAL_KEYS[role]
        and (role == "energy" or _holds_arrays(table, column))
    ]


def _form(column: str, role: str) -> str:
    """Return a key without its role: `ref_` for `REF_stress` and for `REF_virials`."""
    return re.sub(f"{role}s?", "", column.casefold())


def _holds_arrays(table: Table, column: str) -> bool:
    """Return whether the cells are vectors or tensors. Single numbers are an ordinary target."""
    column_cells: list[Any] = table.columns[column]
    cells = [cell for cell in column_cells if _is_array(cell) and len(cell)]
    is_stress = column.casefold() not in USUAL_KEYS["forces"]
    return any(_is_array(cell[0]) or (is_stress and len(cell) in (6, 9)) for cell in cells)


def _is_array(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim > 0)
