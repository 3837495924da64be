"""ASE's layout of a structure, `info` and `arrays`: that of its objects, databases and XYZ."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.symbols import element_of, standard_masses
from gnnzoo.structures.checks import check_site_count, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Constraints, Material
from gnnzoo.structures.units import conversion, declared_unit, length_scales

PER_ATOM_RESULTS = (
    "forces",
    "charges",
    "magmoms",
    "energies",
    "stresses",
    "born_effective_charges",
)
FROM_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])  # indexes six components as 3 x 3
_CHARGE_KEYS = ("charge", "total_charge", "tot_charge", "net_charge")
_ASE_TIME = 10.180505710759414  # fs; with it, momenta are in the root of eV times amu


def material_from_atoms(
    atoms: Any, results: Mapping[str, Any], notes: tuple[str, ...] = ()
) -> Material:
    """Return a checked material from ASE's `Atoms`, with a calculator's `results` as properties."""
    check_site_count(len(atoms))
    a, b, c = (bool(flag) for flag in atoms.pbc)
    sites = Geometry(
        np.array(atoms.numbers, dtype=np.int64),
        np.array(atoms.positions, dtype=np.float64),
        np.array(atoms.cell, dtype=np.float64),
        (a, b, c),
    )
    info = dict(atoms.info)
    arrays = {k: v.copy() for k, v in atoms.arrays.items() if k not in ("numbers", "positions")}
    for name, value in results.items():
        # ASE's XYZ reader also puts a column that is named like a total among the results.
        is_column = name in ("energy", "magmom") and np.shape(value)[:1] == (len(atoms),)
        (arrays if is_column or name in PER_ATOM_RESULTS else info)[name] = (
            value.copy() if isinstance(value, np.ndarray) else value
        )
    # Only FixAtoms is asked for its content: not every constraint can give it.
    constraints = [
        c.todict() if (name := type(c).__name__) == "FixAtoms" else {"name": name}
        for c in atoms.constraints
    ]
    return material_from_arrays(sites, info, arrays, notes, constraints)


def material_from_arrays(
    sites: Geometry,
    info: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    notes: tuple[str, ...] = (),
    constraints: Iterable[Mapping[str, Any]] = (),
) -> Material:
    """Return a checked material, with its lengths in angstroms and its stress as 3 x 3.

    Args:
        sites: The atoms and the cell, in the unit of length that `info` declares, if it does.
        info: The values of the whole structure, by name.
        arrays: The values of each atom, by name.
        notes: What the reader has had to interpret so far.
        constraints: ASE's constraints, as their `todict` gives them.
    """
    properties, arrays, held = dict(info), dict(arrays), _constraints(constraints, len(sites))
    if (scales := length_scales(info)) != (1, 1):
        sites = replace(sites, positions=sites.positions * scales[0], cell=sites.cell * scales[1])
    arrays |= masses_and_momenta(sites.numbers, arrays, info)
    charge = _total_charge(sites, info, arrays)
    for name in ("stress", "virial"):
        tensor = properties.get(name)
        if isinstance(tensor, np.ndarray) and tensor.size in (6, 9):
            properties[name] = (
                tensor.ravel()[FROM_VOIGT] if tensor.size == 6 else tensor.reshape(3, 3)
            )
    if not any(sites.periodic) and sites.cell.any():
        notes += ("it has a cell but is not periodic, so it is read as a molecule",)

    occupancies = None
    if isinstance(properties.get("occupancy"), Mapping):
        atoms, numbers, occupancies = _mixed_sites(
            sites.numbers, properties.pop("occupancy"), arrays
        )
        sites = replace(sites, numbers=numbers, positions=sites.positions[atoms])
        arrays = {name: values[atoms] for name, values in arrays.items()}
    elif (column := arrays.get("occupancy")) is not None and column.ndim == 1:
        occupancies = column.astype(np.float64)
    material = checked(Material(sites, occupancies, notes, properties, arrays, constraints=held))
    return replace(material, charge=charge) if charge else material


def masses_and_momenta(
    numbers: np.ndarray,
    arrays: Mapping[str, np.ndarray],
    info: Mapping[str, Any],
    velocity_names: Sequence[str] = ("velo", "vel"),
) -> dict[str, np.ndarray]:
    """Return the columns `masses` and `momenta` in ASE's units, where they need deriving.

    Masses come from a column `mass`. Momenta come from the first column of `velocity_names`,
    which is in A/fs unless `info` declares a unit.
    """
    columns = {}
    masses = arrays.get("masses", arrays.get("mass"))
    if masses is None or not _holds_numbers(masses, ()):
        masses = None
    elif "masses" not in arrays:
        # QUIP writes masses in eV fs^2/A^2, which makes them 103.6 times their amu.
        in_quip_units = (masses > 50 * standard_masses(numbers)).all()
        columns["masses"] = masses = masses / _ASE_TIME**2 if in_quip_units else masses

    name = next((name for name in velocity_names if name in arrays), None)
    if name and "momenta" not in arrays and _holds_numbers(arrays[name], (3,)):
        unit = declared_unit(info, name, "velocity", "velocities") or "A/fs"
        if (factor := conversion(unit, "A/fs")) is None:
            raise StructureError(f"it declares its velocities in {unit!r}, which is no known unit")
        masses = standard_masses(numbers) if masses is None else masses
        columns["momenta"] = masses[:, None] * arrays[name] * factor * _ASE_TIME
    return columns


def _constraints(stored: Iterable[Mapping[str, Any]], count: int) -> Constraints:
    fixed, unsupported = [], []
    for constraint in stored:
        if constraint["name"] == "FixAtoms":
            fixed += [index % count for index in constraint["kwargs"]["indices"]]
        else:
            unsupported.append(constraint["name"])
    return Constraints(~np.isin(np.arange(count), fixed) if fixed else None, tuple(unsupported))


def _total_charge(
    sites: Geometry, info: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> float:
    """Return a key such as `charge`, or else the sum of a molecule's initial charges."""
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
    """Return the atom, element and occupancy of each site. ASE shows only its main element."""
    by_kind = {
        str(kind): [(element_of(symbol), amount) for symbol, amount in mix.items()]
        for kind, mix in occupancy.items()
    }
    ordered = all([amount for _, amount in mix] == [1] for mix in by_kind.values())
    kinds = arrays.get("spacegroup_kinds", arrays.get("tags", range(len(numbers))))
    rows = []
    for atom, (number, kind) in enumerate(zip(numbers, kinds, strict=True)):
        mix = by_kind.get(str(kind), [])
        if ordered or [amount for _, amount in mix] == [1]:
            mix = [(number, 1)]  # the atom may have been substituted since it was read
        elif number not in dict(mix):
            raise StructureError(f"info['occupancy'] does not describe the atom at index {atom}")
        rows += [(atom, element, amount) for element, amount in mix]
    table = np.array(rows, dtype=np.float64).reshape(-1, 3)
    return table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2]


def _holds_numbers(column: np.ndarray, shape: tuple[int, ...]) -> bool:
    return column.dtype.kind in "if" and column.shape[1:] == shape
