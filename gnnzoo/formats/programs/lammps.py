"""LAMMPS's dumps and data files, which need not state their elements or their units.

ASE alone would take type 1 for hydrogen, any mass for the nearest element, and every file for one
in metal units. It would also give each frame with forces an energy of 0. A dump's columns must be
taken apart to check all that, so ASE is left only their units.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import material_from_arrays
from gnnzoo.formats.format import Parser
from gnnzoo.formats.programs.ase_reader import ase_frames, material_of
from gnnzoo.formats.symbols import element_of_mass, standard_masses
from gnnzoo.formats.text import leading_numbers, read_text, split_text, to_floats
from gnnzoo.structures.checks import check_site_count
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

_UNIT_STYLES = ("metal", "real", "si", "cgs", "electron", "micro", "nano")
_NO_UNITS = "it states no units, so its lengths are taken as angstroms"
_BY_MASS = "its elements are told by their masses"
_ALL_CARBON = "all its atoms are C, which LAMMPS also writes when it was told no element"
_FRAME = re.compile(
    r"NUMBER OF ATOMS\s+(\d+)\s+ITEM: BOX BOUNDS(.*)\n((?:.*\n){3})\s*ITEM: ATOMS(.*)\n"
)
_POSITIONS = ("", "s", "u", "su")  # after x, y and z; s is scaled, and u unwrapped
_DUMP_ADVICE = "dump the column element, and name the elements with dump_modify"
_CFG_ADVICE = "name the elements with dump_modify"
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


def cfg_elements(frames: list[Any], text: str) -> None:
    """Check the elements of a CFG file, which LAMMPS may have written, against its masses."""
    atoms = frames[0]
    names, masses = list(atoms.symbols), atoms.get_masses().tolist()
    if set(names) == {"C"} and {round(mass) for mass in masses} - {12, 13}:
        names = [""] * len(atoms)
    kinds = zip(names, masses, strict=True)
    atoms.numbers = [_element(f"{mass:g}", name, mass, _CFG_ADVICE) for name, mass in kinds]


def _parse_frame(text: str, units: str | None) -> Material:
    if not (frame := _FRAME.search(text)):
        raise StructureError("the frame is cut short: it lacks its box or ITEM: ATOMS")
    check_site_count(count := int(frame[1]))
    names, body = frame[4].split(), text[frame.end() :].partition("ITEM:")[0]
    if len(words := body.split()) != count * len(names):
        raise StructureError(f"the frame is cut short: it lacks a whole line for {count} atoms")
    if not body.rstrip(" ").endswith("\n"):
        raise StructureError("its last line has no end, so its last number may be cut short")
    columns = {name: words[place :: len(names)] for place, name in enumerate(names)}
    ids = to_floats(columns["id"]) if "id" in columns else np.arange(count)
    order = ids.argsort(kind="stable")

    def values(*wanted: str) -> np.ndarray:
        return np.column_stack([to_floats(columns[name]) for name in wanted])[order]

    def has(*wanted: str) -> bool:
        return all(name in columns for name in wanted)

    numbers, notes = _dumped_elements(columns, count, units)
    flags = frame[2].split()[-3:] or ["ff"] * 3
    cell = _cell(frame[2].split(), to_floats(frame[3].split()).reshape(3, -1))
    cell *= (length := _scale("distance", units))
    style = next((end for end in _POSITIONS if has(f"x{end}", f"y{end}", f"z{end}")), None)
    if style is None:
        raise StructureError("it has no positions; dump the columns x, y and z")
    positions = values(f"x{style}", f"y{style}", f"z{style}")
    positions = positions @ cell if "s" in style else positions * length
    a, b, c = ("p" in flag for flag in flags)
    sites = Geometry(numbers[order], positions, cell, (a, b, c))

    arrays = {name: values(name)[:, 0] for name in names if re.fullmatch("[cfv]_.+", name)}
    info, masses = {}, standard_masses(sites.numbers)
    if has("mass"):
        arrays["masses"] = masses = values("mass")[:, 0] * _scale("mass", units)
    if has("q"):
        arrays["initial_charges"] = values("q")[:, 0] * _scale("charge", units)
    if units and has("vx", "vy", "vz"):
        arrays["momenta"] = masses[:, None] * values("vx", "vy", "vz") * _scale("velocity", units)
    if has("fx", "fy", "fz"):
        arrays["forces"] = values("fx", "fy", "fz") * _scale("force", units)
        # A unit that is not known makes training ask for it: metal has eV/A, and real kcal/mol/A.
        info = {} if units else {"forces_unit": "the units of the LAMMPS run"}
    return material_from_arrays(sites, info, arrays, notes if units else (*notes, _NO_UNITS))


def _cell(heading: list[str], box: np.ndarray) -> np.ndarray:
    """Return the cell of a dump's three lines of BOX BOUNDS, whose other words are `heading`."""
    if "abc" in heading:  # a general triclinic box lists its vectors
        return box[:, :3]
    xy, xz, yz = box[:, 2] if box.shape[1] > 2 else (0, 0, 0)
    # The bounds are those of a rectangular box around the tilted one.
    x, y, z = box[:, 1] - box[:, 0] - (abs(xy) + abs(xz), abs(yz), 0)
    return np.array([[x, 0, 0], [xy, y, 0], [xz, yz, z]])


def _dumped_elements(
    columns: Mapping[str, list[str]], count: int, units: str | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the atomic numbers of a dump's rows, and the notes on how they were found."""
    unknown = [""] * count
    types, masses = columns.get("type", unknown), columns.get("mass")
    labels, elements = columns.get("typelabel", types), columns.get("element", [])
    # LAMMPS calls every atom C until it is told otherwise, so anything else counts for more.
    if set(elements) == {"C"} and (masses or labels != types):
        elements = []
    if set(elements) == {"C"} and len(set(types)) > 1:
        raise StructureError(f"{_ALL_CARBON}; {_DUMP_ADVICE}, or dump the column mass")
    kinds = list(zip(types, elements or labels, masses or unknown, strict=True))
    scale = _scale("mass", units)
    found = {
        kind: _element(kind[0], kind[1], float(kind[2] or "nan") * scale, _DUMP_ADVICE)
        for kind in dict.fromkeys(kinds)
    }
    notes = () if all(name in ATOMIC_NUMBERS for _, name, _ in found) else (_BY_MASS,)
    if set(elements) == {"C"}:
        notes = (_ALL_CARBON,)
    return np.array([found[kind] for kind in kinds]), notes


def _parse_data(text: str) -> Material:
    if not (count := re.search(r"^\s*(\d+)\s+atoms\b", text, re.M)):
        raise StructureError("it is no LAMMPS data file: it does not give its number of atoms")
    check_site_count(int(count[1]))
    stated = re.match(r".*\bunits *= *(\w+)", text)  # as write_data puts it into the title
    units = stated[1] if stated else None
    scale = _scale("mass", units)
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
    velocities = atoms.get_velocities() if atoms.has("momenta") else None
    atoms.numbers = [found[str(kind)] for kind in atoms.numbers]
    if velocities is not None:
        atoms.set_velocities(velocities)  # without Masses, the momenta were those of the types
    notes += [] if units else [_NO_UNITS]
    return material_of(atoms, {}, tuple(notes), has_velocities=bool(units))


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


@cache
def _scale(quantity: str, units: str | None) -> float:
    """Return the factor from a unit style to ASE's unit. Reduced units are refused."""
    from ase.calculators.lammps import convert

    if units and units not in _UNIT_STYLES:
        raise StructureError(f"its units are {units}, which do not convert to angstroms")
    return convert(1.0, quantity, units or "metal", "ASE")
