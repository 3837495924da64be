"""ASE's layout of a structure, which its objects, its databases and extended XYZ share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.structures.checks import checked
from gnnzoo.structures.constraints import free_in_ase
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material
from gnnzoo.structures.motion import motion_columns
from gnnzoo.structures.symbols import element_of
from gnnzoo.structures.units import length_scales

PER_ATOM_RESULTS = (
    "forces",
    "charges",
    "magmoms",
    "energies",
    "stresses",
    "born_effective_charges",
)
_CHARGE_KEYS = ("charge", "total_charge", "tot_charge", "net_charge")
FROM_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])


def material_from_arrays(
    sites: Geometry,
    info: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    notes: tuple[str, ...] = (),
    constraints: Iterable[Mapping[str, Any]] = (),
) -> Material:
    """A checked material from per-structure `info` and per-atom `arrays`."""
    properties, arrays, free = dict(info), dict(arrays), free_in_ase(constraints, len(sites))
    if (scales := length_scales(info)) != (1, 1):
        sites = replace(sites, positions=sites.positions * scales[0], cell=sites.cell * scales[1])
    arrays |= motion_columns(sites.numbers, arrays, info)
    charge = _total_charge(sites, info, arrays)
    for name in ("stress", "virial"):
        tensor = properties.get(name)
        if isinstance(tensor, np.ndarray) and tensor.size in (6, 9):
            properties[name] = (
                tensor.ravel()[FROM_VOIGT] if tensor.size == 6 else tensor.reshape(3, 3)
            )
    if not any(sites.periodic) and sites.cell.any():
        notes += ("it has a cell but is not periodic, so it is read as a molecule",)

    shares = None
    if isinstance(properties.get("occupancy"), Mapping):
        atoms, numbers, shares = _mixed_sites(sites.numbers, properties.pop("occupancy"), arrays)
        sites = replace(sites, numbers=numbers, positions=sites.positions[atoms])
        arrays = {name: values[atoms] for name, values in arrays.items()}
    elif (column := arrays.get("occupancy")) is not None and column.ndim == 1:
        shares = column.astype(np.float64)
    material = checked(Material(sites, shares, notes, properties, arrays, free=free))
    return replace(material, charge=charge) if charge else material


def _total_charge(
    sites: Geometry, info: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> float:
    """The value of a key such as `charge`; failing that, a molecule's initial charges, summed."""
    for key, value in info.items():
        if str(key).lower() in _CHARGE_KEYS and isinstance(value, Real) and value == value:
            return float(value)
    initial = arrays.get("initial_charges")
    if initial is None or initial.dtype.kind not in "if" or any(sites.periodic):
        return 0.0
    return float(np.nansum(initial).round())  # partial charges are rounded in files


def _mixed_sites(
    numbers: np.ndarray, occupancy: Mapping[Any, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Atom, element and share of each site. ASE's atoms show only the main element of each."""
    by_kind = {
        str(kind): [(element_of(symbol), share) for symbol, share in mix.items()]
        for kind, mix in occupancy.items()
    }
    ordered = all([share for _, share in mix] == [1] for mix in by_kind.values())
    kinds = arrays.get("spacegroup_kinds", arrays.get("tags", range(len(numbers))))
    rows = []
    for atom, (number, kind) in enumerate(zip(numbers, kinds, strict=True)):
        mix = by_kind.get(str(kind), [])
        if ordered or [share for _, share in mix] == [1]:
            mix = [(number, 1)]  # the atom may have been substituted since it was read
        elif number not in dict(mix):
            raise StructureError(f"info['occupancy'] does not describe the atom at index {atom}")
        rows += [(atom, element, share) for element, share in mix]
    table = np.array(rows, dtype=np.float64).reshape(-1, 3)
    return table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2]
