"""VASP's vasprun.xml, OUTCAR and XDATCAR, an ionic step at a time.

ASE parses each step under a short header. So memory stays flat, a bad step costs one row, and a
step that is incomplete or unconverged is noticed, which ASE alone would give as sound.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gnnzoo.errors import StructureError
from gnnzoo.formats.format import Parser
from gnnzoo.formats.poscar import parse_poscar
from gnnzoo.formats.programs.ase_reader import CUT_SHORT, UNCONVERGED, ase_frames, material_of
from gnnzoo.formats.text import leading_numbers, split_text
from gnnzoo.structures.material import Material
from gnnzoo.structures.units import conversion

_KBAR = conversion("kbar", "eV/A^3") or 1
_XML_HEADER = re.compile(
    r'<atominfo>.*?</atominfo>|<structure name="initialpos".*?</structure>', re.S
)
_XML_SPECIES = re.compile(r"<rc><c> *(\d+)</c><c>[^<]*</c><c>[^<]*</c><c> *([\d.]+)</c>")
_ITERATION = r"Iteration[ \d*]+\( *(\d+)\)"
_BANDS = re.compile(r"band No\..*\n(?: +\d+ +[-\d].*\n)*+")  # most of a step's lines
# Steps that a machine-learned force field made have ML before this heading, and are left out.
_ENERGIES = re.compile(r"FREE ENERGIE OF THE ION(?<!ML FREE ENERGIE OF THE ION)(?:.*\n){5}")


class _Run(NamedTuple):
    """What the start of an output says of all its steps."""

    header: str  # the part that ASE needs
    max_iterations: float  # NELM
    is_self_consistent: bool
    has_stress: bool  # with ISIF=1, only its trace is right
    charge: float
    pressure: float = 0.0  # eV/A^3; times the volume, it is taken off each energy

    def material(self, step: str, name: str, iterations: int) -> Material:
        """Return the material of a step's text, in the format that ASE calls `name`."""
        (atoms,) = ase_frames(self.header + step, name)
        if not self.has_stress:
            atoms.calc.results.pop("stress", None)
        if self.pressure:
            for key in atoms.calc.results.keys() & {"energy", "free_energy"}:
                atoms.calc.results[key] -= self.pressure * atoms.cell.volume
        unsound = ""
        if not self.is_self_consistent:
            unsound = "its charge density was held fixed (ICHARG is above 9)"
        # VASP 5 claims to have reached EDIFF even when it only ran out of iterations.
        elif iterations >= self.max_iterations or "EDIFF was not reached" in step:
            unsound = f"{UNCONVERGED} in {iterations} iterations"
        elif "hard stop" in step:
            unsound = UNCONVERGED
        return material_of(atoms, {"charge": self.charge}, unsound=unsound)


def read_vasprun(path: Path) -> Iterator[Parser]:
    """Yield a parser for each ionic step of a vasprun.xml."""
    # Rows of eigenvalues and densities of states can fill gigabytes.
    parts = split_text(path, "<calculation>", omit=r"<r>.*\n *(?:<r>.*\n *)*+")
    start = next(parts)
    sections = _XML_HEADER.findall(start)
    if len(sections) != 2:
        raise StructureError("it is cut short before its first structure, or is no vasprun.xml")
    settings = start.partition("<parameters>")[2]
    header = f"<modeling><kpoints/>{''.join(sections)}"
    valence = sum(int(count) * float(z) for count, z in _XML_SPECIES.findall(sections[0]))
    # Unlike an OUTCAR's, the energy of each step here includes the work against PSTRESS.
    pressure = (_setting(settings, "PSTRESS") or 0) * _KBAR
    run = _run_of(header, settings, valence)._replace(pressure=pressure)
    for part in parts:
        yield partial(_parse_calculation, run, part)


def read_outcar(path: Path) -> Iterator[Parser]:
    """Yield a parser for each ionic step of an OUTCAR."""
    parts = split_text(path, _ITERATION)
    start = next(parts)
    species = re.findall(r"^ *(?:POTCAR:|ions per type).*\n", start, re.M)
    if not species:
        raise StructureError("it is cut short before its first structure, or is no OUTCAR")
    # A step without a stress may not repeat the cell.
    cells = re.findall(r"direct lattice vectors(?:.*\n){4}", start)
    counts, valences = (_numbers_after(start, name) for name in ("ions per type", "ZVAL"))
    valence = sum(count * z for count, z in zip(counts, valences, strict=False))
    settings = start.rpartition("Startparameter")[2]  # advice above it may name settings too
    run = _run_of("".join([*species, "Iteration\n", *cells[-1:]]), settings, valence)

    is_whole = False
    for part in parts:
        if energies := _ENERGIES.search(part):
            # At this heading ASE would look for eigenvalues, which the header cannot explain.
            step = _BANDS.sub("", part[: energies.end()]).replace("spin component", "")
            iterations = re.findall(_ITERATION, part[:40])[0]
            yield partial(run.material, step, "vasp-out", int(iterations))
        is_whole = bool(energies) or "General timing" in part
    if not is_whole:
        raise StructureError(CUT_SHORT)


def read_xdatcar(path: Path) -> Iterator[Parser]:
    """Yield a parser for each frame of an XDATCAR. With its header, a frame is a POSCAR."""
    parts = split_text(path, r"^ *(?:Direct|Cartesian) +configuration")
    header = next(parts)
    for part in parts:
        count = int(sum(leading_numbers(header.rstrip().rpartition("\n")[2].split())))
        lines = part.split("\n", count + 1)
        yield partial(_parse_xdatcar_frame, header + "\n".join(lines[: count + 1]))
        # Where the cell changes, the next frame's header follows the coordinates.
        if len(lines) > count + 1 and lines[-1].strip():
            header = lines[-1]


def _parse_xdatcar_frame(text: str) -> Material:
    try:
        return parse_poscar(text)
    except StructureError as error:
        raise StructureError(str(error).replace("POSCAR", "frame"), error.formula) from None


def _parse_calculation(run: _Run, text: str) -> Material:
    step, end, _ = text.partition("</calculation>")
    if not end:
        raise StructureError(CUT_SHORT)
    # The pieces alternate: what lies around the electronic iterations, and an iteration.
    pieces = re.split("</?scstep>", step)
    iterations = pieces[1::2]
    # Only the first and last iteration list all terms. Any after those are of a linear response.
    detailed = [index for index, iteration in enumerate(iterations) if "alphaZ" in iteration]
    iterations = iterations[: detailed[-1] + 1] if len(detailed) > 1 else iterations
    last = f"<scstep>{iterations[-1]}</scstep>" if iterations else ""
    step = "".join([*pieces[::2], last, end, "</modeling>"])
    return run.material(step, "vasp-xml", len(iterations))


def _run_of(header: str, settings: str, valence: float) -> _Run:
    electrons = _setting(settings, "NELECT")
    return _Run(
        header,
        _setting(settings, "NELM") or float("inf"),
        (_setting(settings, "ICHARG") or 0) < 10,
        _setting(settings, "ISIF") != 1,
        round(valence - electrons, 3) if valence and electrons else 0.0,
    )


def _setting(text: str, name: str) -> float | None:
    """Return a setting of an OUTCAR or of the parameters of a vasprun.xml, or None."""
    match = re.search(rf'\b{name}(?:">| *=) *(-?[\d.]+)', text)
    return float(match[1]) if match else None


def _numbers_after(text: str, name: str) -> list[float]:
    """Return the numbers of the last line of the form `name = 1 2 3`."""
    lines = re.findall(rf"^ *{name} *=(.*)", text, re.M)
    return leading_numbers(lines[-1].split()) if lines else []
