"""CASTEP's outputs, and the SHELX-style .res files that AIRSS and others write."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from gnnzoo.errors import StructureError
from gnnzoo.formats.format import Parser, failing
from gnnzoo.formats.programs.ase_reader import (
    CUT_SHORT,
    AseReader,
    ase_errors,
    ase_frames,
    material_of,
)
from gnnzoo.formats.text import leading_numbers, split_text
from gnnzoo.structures.material import Material

_NO_PRESSURE = 0.1  # GPa; what a relaxation at zero pressure leaves


def _repair_results(frames: list[Any], text: str) -> None:
    """Add the dispersion energy, which the forces include, and drop forces that were zeroed."""
    for atoms in frames:
        results = atoms.calc.results
        # ASE misspells these keys, and so passes over them itself.
        corrected = {
            key.partition("_with_disp")[0]: x for key, x in results.items() if "_with_disp" in key
        }
        if corrected:
            results["free_energy"] = corrected.get("free_energy", corrected.get("energy"))
            results["energy"] = corrected.get("energy_zero")
        elif "energy_zero_without_dispersion_correction" not in results:
            results["energy"] = None  # it would only differ by the correction of the basis set
        if atoms.constraints:
            results.pop("forces", None)


_OUTPUT = AseReader(
    "castep-castep",
    refused={
        r"output +(length unit *: *(?! |A *$)|energy unit *: *(?! |eV *$)"
        r"|force unit *: *(?! |eV/A *$)|pressure unit *: *(?! |GPa *$))": (
            "its output units are not A, eV and GPa; give its .geom or .md file"
        ),
    },
    unconverged="has not reached the groundstate",
    charge=r"net charge of system *: *(\S+)",
    repair=_repair_results,
)


def read_castep_output(path: Path) -> Iterator[Parser]:
    """Yield a parser for each step of each run in a .castep file. CASTEP appends its runs."""
    runs = split_text(path, "Welcome to .*CASTEP", omit=r"(?<=\S) +(?=\n)")
    next(runs)
    for run in runs:
        try:
            if "Finalisation time" not in run:
                raise StructureError("the run is cut short; give its .geom or .md file")
            # An unconverged step has another heading, for which ASE would lose the structure.
            yield from _OUTPUT.parsers(run.replace("Current total energy", "Final energy"))
        except StructureError as error:
            yield failing(error)


def read_castep_steps(path: Path) -> Iterator[Parser]:
    """Yield a parser for each step of a .geom or .md file."""
    parts = pairwise(chain(split_text(path, r"^ *\n"), [""]))
    for step, following in ((part, after) for part, after in parts if "<--" in part):
        # A blank line ends a step, and its forces come last.
        if not following and not 0 < step.count("<-- R") == step.count("<-- F"):
            raise StructureError(CUT_SHORT)
        yield partial(_parse_step, step)


def read_res(path: Path) -> Iterator[Parser]:
    """Yield a parser for each structure of a .res file. AIRSS packs many into one."""
    for part in split_text(path, "^TITL"):
        if re.search(r"^(TITL|CELL)", part, re.M):
            yield partial(_parse_res, part)


def _parse_step(text: str) -> Material:
    (atoms,) = ase_frames(f"END header\n\n{text.strip()}\n\n", "castep-md")
    return material_of(atoms, has_velocities=True)


def _parse_res(text: str) -> Material:
    from ase.io.res import Res

    if re.search(r"^(SYMM|LATT +(?! |-1\b))", text, re.M):
        raise StructureError("it lists only the atoms that symmetry does not give; save it as CIF")
    if not (listing := re.search(r"^SFAC.*\n((?:.*\n)*?)END", text, re.M)):
        raise StructureError("it is cut short: it lacks SFAC or END")
    rows = [row.split() for row in listing[1].splitlines() if len(row.split()) >= 6]
    rows = [row for row in rows if row[1].isdecimal() and len(leading_numbers(row[2:6])) == 4]
    if any(float(row[5]) % 10 != 1 for row in rows):  # SHELX adds 10 to a value that is fixed
        raise StructureError("it has partly filled sites; save it as CIF")
    # ASE passes over a row with an exponent, without a word.
    plain = [" ".join([*row[:2], *(f"{float(x):.12f}" for x in row[2:6])]) for row in rows]
    with ase_errors("res"):
        parsed = Res.from_string("\n".join([text[: listing.start()], "SFAC", *plain]))
    info = {"name": parsed.name} if parsed.name else {}
    if parsed.energy is not None:
        # The title's value is an enthalpy, which is the energy only without pressure.
        name = "energy" if abs(parsed.pressure) <= _NO_PRESSURE else "enthalpy"
        info |= {name: parsed.energy, "pressure": parsed.pressure}
    return material_of(parsed.atoms, info)
