"""VASP's POSCAR and CONTCAR."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import StructureError
from gnnzoo.formats.symbols import NUMBERS, element_of, isotope_masses, isotope_notes, letters
from gnnzoo.formats.text import leading_numbers, read_text, to_floats
from gnnzoo.structures.checks import MAX_SITES, check_site_count, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Constraints, Material


def read_poscar(path: Path) -> Iterator[Callable[[], Material]]:
    """Yield a parser for the one structure of a POSCAR or CONTCAR."""
    yield partial(parse_poscar, read_text(path))


class _Lines:
    """The words of each line in turn, with errors that name the line."""

    def __init__(self, text: str) -> None:
        self.lines = text.rstrip().split("\n", 2 * MAX_SITES)[: 2 * MAX_SITES]
        self.done = 1  # the title

    def peek(self) -> list[str]:
        """Return the words of the next line, without its comment, and stay on that line."""
        line = self.lines[self.done] if self.done < len(self.lines) else ""
        return _words(line)

    def take(self, what: str, numbers: int = 0) -> list[str]:
        """Return the words of the next line, which is `what` and begins with so many numbers."""
        if self.done >= len(self.lines):
            raise StructureError(f"the POSCAR is cut short: line {self.done + 1} should be {what}")
        words = self.peek()
        self.done += 1
        if len(leading_numbers(words)) < numbers:
            raise self.malformed(what)
        return words

    def take_vectors(self, what: str, count: int) -> tuple[np.ndarray, list[list[str]]]:
        """Return the three numbers that begin each of the next lines, and those lines' words."""
        rows = list(map(_words, self.lines[self.done : self.done + count]))
        try:
            vectors = to_floats([word for row in rows for word in row[:3]]).reshape(count, 3)
        except ValueError:
            for _ in range(count):
                self.take(what, 3)  # to name the line
            raise
        self.done += count
        return vectors, rows

    def malformed(self, what: str) -> StructureError:
        """Return the error for the line last taken, which should have been `what`."""
        line = self.lines[self.done - 1].strip()[:60]
        return StructureError(f"line {self.done} of the POSCAR should be {what}, not {line!r}")


def _words(line: str) -> list[str]:
    return line.partition("!")[0].partition("#")[0].split()


def parse_poscar(text: str) -> Material:
    """Return the checked material of a POSCAR's text."""
    lines = _Lines(text)
    scale = np.array(leading_numbers(lines.take("the scale", 1))[:3])
    if len(scale) == 2 or not scale.all() or (len(scale) == 3 and scale.min() < 0):
        raise lines.malformed("one scale, three scales or a negative volume")
    cell, _ = lines.take_vectors("a lattice vector", 3)
    if scale[0] < 0:
        scale = np.cbrt(-scale / (abs(np.linalg.det(cell)) or 1))
    cell *= scale

    # Both lists run over several lines where there are more than twenty species.
    species: list[str] = []
    while (words := lines.peek()) and words[0][0].isalpha():
        species += lines.take("the elements")
    counts = _counts(lines)
    while len(counts) < len(species) and (words := lines.peek()) and words[0].isdecimal():
        counts += _counts(lines)
    if species and len(species) != len(counts):
        raise StructureError(f"the POSCAR names {len(species)} elements for {len(counts)} counts")
    check_site_count(sum(counts))

    mode = "".join(lines.take("Direct or Cartesian")).lower()
    if is_selective := mode.startswith("s"):
        mode = "".join(lines.take("Direct or Cartesian")).lower()
    if not mode.startswith(("d", "f", "c", "k")):
        raise lines.malformed("Direct or Cartesian")
    coordinates, rows = lines.take_vectors("the coordinates of an atom", sum(counts))
    # Velocities follow a blank line or a heading, never the coordinates directly.
    if len(leading_numbers(lines.peek())) >= 3 or "configuration=" in lines.peek():
        raise StructureError(f"the POSCAR has more coordinates than its {sum(counts)} atoms")
    positions = coordinates * scale if mode[0] in "ck" else coordinates @ cell

    symbols = _symbols(species, counts, rows)
    numbers = np.array([element_of(symbol) for symbol in symbols])
    sites = Geometry(numbers, positions, cell)
    constraints = Constraints(np.array(list(map(_free_axes, rows))) if is_selective else None)
    notes, masses = isotope_notes(symbols), isotope_masses(symbols, numbers)
    return checked(Material(sites, notes=notes, site_properties=masses, constraints=constraints))


def _counts(lines: _Lines) -> list[int]:
    counts = leading_numbers(lines.take("the counts of atoms", 1))
    if not all(count >= 0 and count.is_integer() for count in counts):
        raise lines.malformed("the counts of atoms")
    return [int(count) for count in counts]


def _symbols(species: list[str], counts: list[int], rows: list[list[str]]) -> list[str]:
    """Return each atom's symbol, from the line of elements or else from the end of its line."""
    # F alone is fluorine, but three of T and F are the flags of selective dynamics.
    unflagged = (re.sub(r"^(\.?[TF]\S* ?){3}", "", " ".join(row[3:]), flags=re.I) for row in rows)
    tails = list(takewhile(lambda tail: letters(tail) in NUMBERS, unflagged))
    labelled = len(tails) == len(rows)
    if not species:
        if not labelled:
            # The title often lists the elements, but nothing keeps it in step with the counts.
            raise StructureError(
                "it is a VASP 4 file without element symbols; add a line of them above the counts"
            )
        return tails
    symbols = [symbol for symbol, count in zip(species, counts, strict=True) for _ in range(count)]
    for atom, (symbol, tail) in enumerate(zip(symbols, tails, strict=True) if labelled else ()):
        if (number := element_of(symbol)) != NUMBERS[letters(tail)]:
            raise StructureError(
                f"atom {atom + 1} is {SYMBOLS[number]} by the line of elements, "
                f"but {letters(tail)} by its own line"
            )
    return symbols


def _free_axes(words: list[str]) -> list[float]:
    """Return the flags of selective dynamics on an atom's line: 1 for T, 0 for F, else NaN."""
    flags = [word.lstrip(".")[:1].upper() for word in [*words[3:], "", "", ""][:3]]
    return [{"T": 1.0, "F": 0.0}.get(flag, np.nan) for flag in flags]
