"""pymatgen's dictionaries, read as data: no class that they name is built."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import masses_and_momenta
from gnnzoo.formats.symbols import NUMBERS, isotope_masses, isotope_notes
from gnnzoo.structures.checks import checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material


def material_from_record(record: Any) -> Material:
    """Return a checked material from a structure's dictionary, or from a record.

    A record holds the structure under the key `structure`. Its other keys become properties.
    """
    if not isinstance(record, Mapping):
        raise StructureError("not a pymatgen structure: it is not a dictionary with 'sites'")
    if "sites" in record or not isinstance(record.get("structure"), Mapping):
        return checked(material_from_dict(record))
    material = checked(material_from_dict(record["structure"]))
    beside = {k: v for k, v in record.items() if k not in ("structure", "@module", "@class")}
    return replace(material, properties={**material.properties, **beside})


def material_from_dict(structure: Mapping[str, Any]) -> Material:
    """Return the material of a Structure's or Molecule's `as_dict()`, not yet `checked`."""
    try:
        sites = [site for site in structure["sites"] for _ in site["species"]]
        species = [entry for site in structure["sites"] for entry in site["species"]]
        symbols = [entry["element"] for entry in species]
        if unknown := set(symbols) - NUMBERS.keys():
            raise StructureError(f"it has the dummy species {min(unknown)!r}, which is no element")
        numbers = np.array([NUMBERS[symbol] for symbol in symbols], dtype=np.int64)
        occupancies = [entry.get("occu", 1) for entry in species]
        arrays = _site_properties(sites)
        if 1 in numbers and "mass" not in arrays:
            arrays = isotope_masses(symbols, numbers) | arrays
        return Material(
            _geometry(numbers, sites, structure.get("lattice")),
            None
            if occupancies.count(1) == len(occupancies)
            else np.array(occupancies, dtype=np.float64),
            isotope_notes(symbols) if 1 in numbers else (),
            dict(structure.get("properties") or {}),
            arrays | masses_and_momenta(numbers, arrays, {}, ["velocities"]),
            charge=_total_charge(structure, species),
        )
    except StructureError:
        raise
    except KeyError as error:
        raise StructureError(f"not a pymatgen structure: {error} is missing") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise StructureError(f"not a pymatgen structure ({error})") from None


def _total_charge(structure: Mapping[str, Any], species: Sequence[Mapping[str, Any]]) -> float:
    """Return the charge that was set. A crystal's sum of oxidation states is only formal."""
    charge = float(structure.get("charge") or 0)
    if not charge or structure.get("lattice") is None:
        return charge
    formal = sum((entry.get("oxidation_state") or 0) * entry.get("occu", 1) for entry in species)
    return 0.0 if abs(charge - formal) < 1e-6 else charge


def _geometry(
    numbers: np.ndarray, sites: Sequence[Mapping[str, Any]], lattice: Mapping[str, Any] | None
) -> Geometry:
    if lattice is None:
        if sites and "abc" in sites[0]:  # a crystal that lost its cell is not a molecule
            raise KeyError("lattice")
        return Geometry(numbers, _vectors(sites, "xyz"), np.zeros((3, 3)), (False, False, False))
    cell = np.array(lattice["matrix"], dtype=np.float64).reshape(3, 3)
    a, b, c = lattice.get("pbc", (True, True, True))
    return Geometry(numbers, _vectors(sites, "abc") @ cell, cell, (bool(a), bool(b), bool(c)))


def _vectors(sites: Sequence[Mapping[str, Any]], key: str) -> np.ndarray:
    return np.array([site[key] for site in sites], dtype=np.float64).reshape(len(sites), 3)


def _site_properties(sites: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Return the site properties that form an array. A number that a site lacks is NaN."""
    stored = [site.get("properties") or {} for site in sites]
    arrays = {}
    for name in dict.fromkeys(name for properties in stored for name in properties):
        values = [_plain(properties.get(name)) for properties in stored]
        try:
            array = np.array(values)
            arrays[name] = array.astype(np.float64) if array.dtype == object else array
        except (TypeError, ValueError):
            continue
    return arrays


def _plain(value: Any) -> Any:
    """Return the `data` of an array that was saved to JSON, and any other value as it is."""
    return value.get("data", value) if isinstance(value, dict) else value
