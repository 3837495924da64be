"""LAMMPS's dumps and data files, which need not state their elements or their units.

ASE alone would take type 1 for hydrogen, any mass for the nearest element, and every file for one
in metal units. It would also give each frame with forces an energy of 0.
"""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import StructureError
from gnnzoo.formats.format import Parser
from gnnzoo.formats.programs.ase_reader import ase_frames, material_of
from gnnzoo.formats.symbols import element_of_mass
from gnnzoo.formats.text import leading_numbers, read_text, split_text
from gnnzoo.structures.checks import check_site_count
from gnnzoo.structures.material import Material

_UNIT_STYLES = ("metal", "real", "si", "cgs", "electron", "micro", "nano")
_NO_UNITS = "it states no units, so its lengths are taken as angstroms"
_BY_MASS = "its elements are told by their masses"
_FRAME = re.compile(r"NUMBER OF ATOMS\s+(\d+)\s.*?ITEM: ATOMS([^\n]*)\n(.*?)(?:ITEM:|\Z)", re.S)
_DUMP_ADVICE = "dump the column element, and name the elements with dump_modify"
_DATA_ADVICE = "write each element after its mass, as in `1 63.546 # Cu`"


def read_lammps_dump(path: Path) -> Iterator[Parser]:
    """Yield a parser for each frame of a text dump."""
    units = None
    for part in split_text(path, "ITEM: TIMESTEP"):
        if part.startswith("ITEM: TIMESTEP"):
            yield partial(_parse_frame, part, units)
        if stated := re.search(r"ITEM: UNITS\s+(\w+)", part):  # it precedes the first frame
            units = stated[1]


def read_lammps_data(path: Path) -> Iterator[Parser]:
    """Yield a parser for the one structure of a data file."""
    yield partial(_parse_data, read_text(path))


def _parse_frame(text: str, units: str | None) -> Material:
    if not (frame := _FRAME.search(text)):
        raise StructureError("the frame is cut short: it has no ITEM: ATOMS")
    check_site_count(count := int(frame[1]))
    names, rows = frame[2].split(), [row.split() for row in frame[3].strip().splitlines()]
    if len(rows) != count or any(len(row) != len(names) for row in rows):
        raise StructureError(f"the frame is cut short: it lacks a whole line for {count} atoms")
    columns: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))

    unknown = [""] * count
    types, masses = columns.pop("type", unknown), columns.pop("mass", None)
    labels = columns.pop("typelabel", types)
    elements = columns.pop("element", ())
    # LAMMPS calls every atom C until it is told otherwise, so anything else counts for more.
    if set(elements) == {"C"} and (masses or labels != types or len(set(types)) > 1):
        elements = ()
    kinds = list(zip(types, elements or labels, masses or unknown, strict=True))
    scale = _mass_scale(units)
    found = {
        kind: _element(kind[0], kind[1], float(kind[2] or "nan") * scale, _DUMP_ADVICE)
        for kind in dict.fromkeys(kinds)
    }
    notes = () if all(name in ATOMIC_NUMBERS for _, name, _ in found) else (_BY_MASS,)
    if set(elements) == {"C"}:
        notes = ("all its atoms are C, which LAMMPS also writes when it was told no element",)

    # ASE takes the type for the atomic number, and keeps a column whose name begins with v_.
    columns["type"] = [str(found[kind]) for kind in kinds]
    columns |= {"v_mass": masses} if masses else {}
    lines = map(" ".join, [columns, *zip(*columns.values(), strict=True)])
    text = text[: frame.start(2)] + " " + "\n".join(lines) + "\n"
    (atoms,) = ase_frames(text, "lammps-dump-text", units=units or "metal")
    if masses:
        _set_species(atoms, atoms.numbers, atoms.arrays.pop("v_mass").ravel() * scale)
    info = {}
    if atoms.calc:
        atoms.calc.results.pop("energy", None)
        # A unit that is not known makes training ask for it: metal has eV/A, and real kcal/mol/A.
        info = {} if units else {"forces_unit": "the units of the LAMMPS run"}
    return _material(atoms, info, notes, units)


def _parse_data(text: str) -> Material:
    if not (count := re.search(r"^\s*(\d+)\s+atoms\b", text, re.M)):
        raise StructureError("it is no LAMMPS data file: it does not give its number of atoms")
    check_site_count(int(count[1]))
    stated = re.match(r".*\bunits *= *(\w+)", text)  # as write_data puts it into the title
    units = stated[1] if stated else None
    scale = _mass_scale(units)
    # With this mapping, ASE leaves each atom's type in place of its atomic number.
    options = {"Z_of_type": range(sys.maxsize), "sort_by_id": False, "units": units or "metal"}
    (atoms,) = ase_frames(text, "lammps-data", **options)
    atoms = atoms[np.argsort(atoms.arrays["id"])]

    masses = {row[0]: row[1:] for row in _section(text, "Masses")}
    labels = {row[0]: row[1] for row in _section(text, "Atom Type Labels")}
    found, notes = {}, []
    for kind in map(str, np.unique(atoms.numbers)):
        mass, *comment = masses.get(kind, ["nan"])
        name = next((x for x in [labels.get(kind, ""), *comment[:1]] if x in ATOMIC_NUMBERS), "")
        found[kind] = _element(kind, name, float(mass) * scale, _DATA_ADVICE)
        if not name:
            notes = [_BY_MASS]
    numbers = [found[str(kind)] for kind in atoms.numbers]
    _set_species(atoms, numbers, atoms.arrays.get("masses"))
    return _material(atoms, {}, tuple(notes), units)


def _section(text: str, title: str) -> list[list[str]]:
    """Return the words of each row of a data file's section, those of its comment included."""
    match = re.search(rf"^ *{title}\b.*\n((?:\s*\d.*\n)*)", text + "\n", re.M)
    rows = [row.replace("#", " ").split() for row in match[1].splitlines()] if match else []
    return [row for row in rows if len(row) > 1 and leading_numbers(row[:1])]


def _element(kind: str, name: str, mass: float, advice: str) -> int:
    """Return the atomic number of a type of atom, from its name or its mass in amu (or NaN)."""
    named, weighed = ATOMIC_NUMBERS.get(name), element_of_mass(mass)
    if named and weighed and named != weighed:
        raise StructureError(
            f"type {kind} is called {name}, but has the mass of {SYMBOLS[weighed]}"
        )
    if number := named or weighed:
        return number
    cause = "it has only a number" if name in ("", kind) else f"{name[:20]!r} is no element"
    if not np.isnan(mass):
        cause = f"no element has the mass {mass:g}"
    raise StructureError(f"the element of type {kind} is not stated: {cause}; {advice}")


def _mass_scale(units: str | None) -> float:
    """Return the factor from a unit style's masses to amu. Reduced units are refused."""
    from ase.calculators.lammps import convert

    if units and units not in _UNIT_STYLES:
        raise StructureError(f"its units are {units}, which do not convert to angstroms")
    return convert(1.0, "mass", units or "metal", "ASE")


def _set_species(atoms: Any, numbers: Any, masses: np.ndarray | None) -> None:
    """Change the elements and the masses, and keep the velocities."""
    velocities = atoms.get_velocities() if atoms.has("momenta") else None
    atoms.numbers = numbers
    if masses is not None:
        atoms.set_masses(masses)
    if velocities is not None:
        atoms.set_velocities(velocities)


def _material(
    atoms: Any, info: dict[str, str], notes: tuple[str, ...], units: str | None
) -> Material:
    notes = notes if units else (*notes, _NO_UNITS)
    return material_of(atoms, info, notes, has_velocities=bool(units))
