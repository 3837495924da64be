"""Corrections of what ASE reads from the rarer formats. Each changes the frames in place."""

import re
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.symbols import element_of_atom_name, element_of_mass
from gnnzoo.structures.units import conversion

_BOHR, _HARTREE = conversion("Bohr", "A") or 1, conversion("Hartree", "eV") or 1
_DENSEST = 0.2  # atoms a cubic angstrom; diamond has 0.18


def abinit_cell(frames: list[Any], text: str) -> None:
    """Set the cell that ABINIT prints in Bohr. ASE takes `rprim`, without its scale `acell`."""
    vectors = re.findall(r"^ *R\([123]\)=(.*?)G\(", text, re.M)[-3:]
    if len(vectors) != 3:
        raise StructureError("it does not print its lattice vectors R(1) to R(3)")
    frames[0].cell = np.array([vector.split() for vector in vectors], dtype=float) * _BOHR


def aenet_labels(frames: list[Any], text: str) -> None:
    """Read an XSF of aenet, which has an energy, and forces in eV/A in place of Hartree/A."""
    energy = re.search(r"#\s*total energy\s*=\s*(\S+)\s*eV", text)
    if energy and len(frames) == 1 and frames[0].calc:
        results = frames[0].calc.results
        results |= {"energy": float(energy[1]), "forces": results["forces"] / _HARTREE}


def gaussian_forces(frames: list[Any], text: str) -> None:
    """Drop the forces if only rotated positions are printed: forces are in the input's axes."""
    if not re.search("(Input|Z-Matrix) orientation:", text):
        for atoms in frames:
            atoms.calc.results.pop("forces", None)


def gpaw_free_energy(frames: list[Any], text: str) -> None:
    """Add the free energy, which ASE finds but does not count among the results."""
    for atoms in frames:
        terms = getattr(atoms.calc, "energy_contributions", {})
        extrapolated = terms.get("extrapolated", terms.get("zero kelvin"))
        if "free energy" in terms and extrapolated is not None:
            results = atoms.calc.results  # its energy may include a dispersion correction
            results["free_energy"] = results["energy"] + terms["free energy"] - extrapolated


def qbox_units(frames: list[Any], text: str) -> None:
    """Convert Qbox's atomic units, which ASE leaves as they are, and drop the stress."""
    for atoms in frames:
        atoms.set_cell(atoms.cell * _BOHR, scale_atoms=True)
        results = atoms.calc.results
        atoms.calc.results = {
            "energy": results["energy"] * _HARTREE,
            "forces": results["forces"] * _HARTREE / _BOHR,
        }


def runner_lengths(frames: list[Any], text: str) -> None:
    """Refuse a file in angstroms, as n2p2 allows, which has shrunk when read as Bohr."""
    densities = [len(atoms) / atoms.cell.volume for atoms in frames if atoms.cell.rank == 3]
    if densities and np.median(densities) > _DENSEST:
        raise StructureError("its lengths are not in RuNNer's Bohr; convert it to extended XYZ")


def elements_by_mass(frames: list[Any], text: str) -> None:
    """Refuse a mass that is not one element's. ASE takes the nearest."""
    for mass in set(frames[0].get_masses().tolist()):
        if not element_of_mass(mass):
            raise StructureError(f"its elements are not stated: no element has the mass {mass:g}")


def gromacs_elements(frames: list[Any], text: str) -> None:
    """Set the elements from the atoms' whole names. ASE takes ZN for nitrogen."""
    if len(frames[0]) != int(text.split("\n", 2)[1]):
        raise StructureError("it is cut short, or holds several frames")
    frames[0].numbers = list(map(element_of_atom_name, frames[0].arrays["atomtypes"].tolist()))


def gromos_elements(frames: list[Any], text: str) -> None:
    """Set the elements from the atoms' whole names."""
    rows = text.partition("POSITION\n")[2].partition("END")[0].splitlines()
    frames[0].numbers = [element_of_atom_name(row.split()[2]) for row in rows]


def dl_poly_elements(frames: list[Any], text: str) -> None:
    """Set the elements from the atoms' whole names."""
    names = re.findall(r"^ *([A-Za-z]\S*)", text.split("\n", 2)[2], re.M)
    numbers = iter(element_of_atom_name(name) for name in names if name != "timestep")
    for atoms in frames:
        atoms.numbers = [number for _, number in zip(atoms.numbers, numbers, strict=False)]


def as_crystal(frames: list[Any], text: str) -> None:
    """Make a format of crystals periodic, and give its occupancies their usual name."""
    for atoms in frames:
        atoms.pbc = atoms.cell.any(axis=1)
        if atoms.has("occupancies"):
            atoms.arrays["occupancy"] = atoms.arrays["occupancies"]
