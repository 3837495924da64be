"""The output of Quantum ESPRESSO's pw.x, a step at a time: ASE alone takes quadratic time."""

import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gnnzoo.errors import StructureError
from gnnzoo.formats.format import Parser
from gnnzoo.formats.programs.ase_reader import CUT_SHORT, UNCONVERGED, ase_frames, material_of
from gnnzoo.formats.text import split_text
from gnnzoo.structures.material import Material

_START = "Program PWSCF"
_ENERGY = re.compile(r"^!+ +total energy", re.M)
_HEADER_LINE = re.compile(
    r"^.*(?:celldm\(1\)|number of atom|crystal axes:|a\([123]\) =|positions \(alat|tau\().*\n", re.M
)
_THRESHOLD = re.compile(r"(?:scf )?convergence threshold *= *([\d.E+-]+)")
_ACCURACY = re.compile(r"estimated scf accuracy *< *([\d.E+-]+)")
_RESTARTED = "the run was restarted at positions that it does not print"
_SPECIES = re.compile(r"^ +(\S+) +([\d.]+) +[\d.]+ +\S+ ?\( ?[\d.]+\)", re.M)


def read_espresso_output(path: Path) -> Iterator[Parser]:
    """Yield a parser for each step of an output of pw.x, or of several that were joined."""
    header, cell, charge, threshold = "", "", 0.0, math.inf
    for part in split_text(path, rf"{_START}|^CELL_PARAMETERS|^ATOMIC_POSITIONS"):
        if part.startswith(_START):
            summary = part.partition("number of k points")[0].partition("Crystallographic axes")[0]
            header, cell = "".join([f"{_START}\n", *_HEADER_LINE.findall(summary)]), ""
            charge, stated = _charge(summary), _THRESHOLD.search(summary)
            threshold = float(stated[1]) if stated else math.inf
            yield partial(_parse_step, header, part, charge, threshold)
        elif part.startswith("CELL_PARAMETERS"):
            cell = "\n".join(part.split("\n", 4)[:4]) + "\n\n"
        elif header and not _is_final_geometry(part):
            positions = re.split(r"\n\s*\n|\nEnd final", part, maxsplit=1)[0]
            yield partial(_parse_step, f"{header}{cell}{positions}\n\n", part, charge, threshold)


def _is_final_geometry(part: str) -> bool:
    """Return whether these positions end a run, and nothing was computed for them."""
    is_end = "End final coordinates" in part or "JOB DONE" in part
    return is_end and not _ENERGY.search(part) and "convergence NOT" not in part


def _parse_step(geometry: str, part: str, charge: float, threshold: float) -> Material:
    """Return the material of a `geometry` in the output's form, with the results in `part`.

    `threshold` is the accuracy, in Ry, to which the run was to converge.
    """
    # A hybrid functional prints an energy for each outer iteration, and ASE would take the first.
    *earlier, after = _ENERGY.split(part)
    results = f"!    total energy{after}" if earlier else ""
    # With scf_must_converge=.false., every step claims to have converged. The 2 is for rounding.
    accuracy = _ACCURACY.search(results)
    unsound = ""
    if "convergence NOT achieved" in part or (accuracy and float(accuracy[1]) > 2 * threshold):
        unsound = UNCONVERGED
    elif "positions from file used" in part.partition("site n.")[2]:
        unsound = _RESTARTED
    if not (unsound or "Forces acting" in results or "JOB DONE" in part):
        raise StructureError(CUT_SHORT)
    frames = ase_frames(geometry + results, "espresso-out", results_required=bool(results))
    return material_of(frames[-1], {"charge": charge}, unsound=unsound)


def _charge(summary: str) -> float:
    """Return the valence of all atoms less the number of electrons, or 0 if either is not given."""
    electrons = re.search(r"number of electrons *= *([\d.]+)", summary)
    valences = dict(_SPECIES.findall(summary))
    labels = re.findall(r"(\S+) +tau\(", summary)
    if not electrons or not labels or not valences.keys() >= set(labels):
        return 0.0
    return round(sum(float(valences[label]) for label in labels) - float(electrons[1]), 2)
