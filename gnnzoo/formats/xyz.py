"""Plain and extended XYZ, a frame at a time."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import material_from_arrays
from gnnzoo.formats.symbols import element_of, isotope_masses, isotope_notes
from gnnzoo.formats.text import check_size, leading_numbers, open_text, to_float, to_floats
from gnnzoo.structures.checks import MAX_SITES, check_site_count
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

_MAX_LINE = 10_000_000
_MAX_BLANK_LINES = 1000
_PLAIN_COLUMNS = "species:S:1:pos:R:3"
_COLUMN = re.compile(r"(?<![^:])([^:]+):([SRIL]):([1-9]\d{0,5})(?::|$)", re.I)
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}
_CONVERTERS: dict[str, Callable[[Sequence[str]], np.ndarray]] = {
    "S": np.array,
    "R": to_floats,
    "I": lambda words: np.array(list(map(int, words))),
    "L": lambda words: np.array([_BOOLEANS[word.lower()] for word in words]),
}
# The comment line: pairs of key=value.
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_VALUE = rf"{_QUOTED}|'[^']*'|\{{[^{{}}]*\}}|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\S*"
# Spaces may follow the sign only if they precede it: `a= b=1` has an empty value.
_PAIR = re.compile(rf"({_QUOTED}|[^\s=]+)(?:(?:\s+=\s*|=(?:\s+(?=[^\s=]+(?:\s|$)))?)({_VALUE}))?")
# Without leading zeros, and without NaN, which is also a formula.
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eEdD][+-]?\d+)?|nan|-?inf")
_INTEGER = re.compile(r"[+-]?\d{1,18}")
_JMOL_CELL = re.compile(r"\bunitcell\s*(\[[^\]]*\]?)")  # how Chargemol gives a crystal's cell
_LAMMPS_COMMENT = re.compile(r"\s*Atoms\. Timestep:")
_NAMING_KEY = re.compile(r"(?:.*[_-])?(?:id|name|formula)", re.I)


def read_xyz(path: Path) -> Iterator[Callable[[], Material]]:
    """Yield a parser for each frame of a plain or extended XYZ file."""
    with open_text(path) as stream:
        header = _next_filled_line(stream)
        if not header:
            raise StructureError("the file is empty")
        if not _is_count(header):
            raise StructureError(f"an XYZ frame begins with its atom count, not {header[:40]!r}")
        while header:
            count = int(header)
            if count > 20 * MAX_SITES:  # too long even to pass over
                check_site_count(count)
            comment = _line(stream)
            # Reading up to the next count, whatever this one says, finds the next frame again.
            rows: list[str] = []
            size = 0
            while (header := _next_filled_line(stream)) and not _is_count(header):
                rows.append(header)
                check_size(size := size + len(header))
                if len(rows) > 20 * MAX_SITES:
                    check_site_count(len(rows))
            yield partial(_parse_frame, count, comment, rows)


def _is_count(line: str) -> bool:
    return len(line) < 20 and line.isdecimal()


def _line(stream: TextIO) -> str:
    line = stream.readline(_MAX_LINE)
    if len(line) == _MAX_LINE:
        raise StructureError(f"a line is longer than the limit of {_MAX_LINE // 10**6} MB")
    return line


def _next_filled_line(stream: TextIO) -> str:
    """Return the next line that is not blank, stripped, or '' at the end of the file."""
    for _ in range(_MAX_BLANK_LINES):
        line = _line(stream)
        if not line or not line.isspace():
            return line.strip()
    raise StructureError(f"it has more than the limit of {_MAX_BLANK_LINES:,} blank lines in a row")


def _parse_frame(count: int, comment: str, rows: list[str]) -> Material:
    check_site_count(count)
    notes: tuple[str, ...] = ()
    if len(rows) > count and _is_prose(rows[count:]):
        rows, notes = rows[:count], (f"the text after its {count} atoms is ignored",)
    if len(rows) != count:
        cause = "is cut short" if len(rows) < count else "is too long"
        raise StructureError(f"the frame {cause}: it has {len(rows)} lines for {count} atoms")
    info = _parse_comment(comment)
    arrays = _columns(rows, info.pop("properties", None))
    symbols = [str(name) for name in arrays.pop("species", arrays.pop("Z", np.array([]))).tolist()]
    positions = arrays.pop("pos", np.array([]))
    if not symbols or positions.shape != (count, 3):
        raise StructureError("its Properties lack species:S:1 or pos:R:3")
    if _LAMMPS_COMMENT.match(comment) and symbols[0].isdecimal():
        raise StructureError(
            "LAMMPS wrote it with numbered types, which are no atomic numbers; name the elements "
            "with dump_modify"
        )
    numbers = np.array([int(name) if name.isdecimal() else element_of(name) for name in symbols])

    lattice = info.pop("lattice", None)
    if lattice is None and (jmol := _JMOL_CELL.search(comment)):
        lattice = _value(jmol[1])
        if _is_array(lattice, 9, "if"):
            info.setdefault("pbc", lattice.reshape(3, 3).any(axis=1))
    if lattice is None and re.search(r"\blattice\s*[=:]", comment, re.I):
        lattice = ""  # a crystal whose cell cannot be read must not pass for a molecule
    if lattice is not None and not _is_array(lattice, 9, "if"):
        raise StructureError("its Lattice is not nine numbers in quotes")
    cell = np.zeros((3, 3)) if lattice is None else lattice.astype(np.float64).reshape(3, 3)
    pbc = info.pop("pbc", lattice is not None)
    if not isinstance(pbc, bool) and not _is_array(pbc, 3, "bi"):
        raise StructureError('its pbc is not three flags, such as "T T F"')
    a, b, c = (bool(flag) for flag in np.broadcast_to(pbc, 3))
    if lattice is None and (a or b or c):
        raise StructureError("it is periodic by its pbc, but has no Lattice")
    sites = Geometry(numbers, positions.astype(np.float64), cell, (a, b, c))
    if "mass" not in arrays:
        arrays = isotope_masses(symbols, numbers) | arrays
    return material_from_arrays(sites, info, arrays, notes + isotope_notes(symbols))


def _is_prose(rows: list[str]) -> bool:
    """Return whether the lines after a frame's atoms hold neither further atoms nor a cell."""
    bare_vectors = 0
    for first, *others in map(str.split, rows):
        is_name = first.isdecimal() or not leading_numbers([first])
        if is_name and len(leading_numbers(others)) >= 3:
            return False
        bare_vectors += len(others) == 2 and len(leading_numbers([first, *others])) == 3
    return bare_vectors < 3


def _is_array(value: Any, size: int, kinds: str) -> bool:
    return isinstance(value, np.ndarray) and value.size == size and value.dtype.kind in kinds


def _columns(rows: list[str], declared: Any) -> dict[str, np.ndarray]:
    """Return the per-atom columns by name. `declared` is the comment's `Properties`, or None."""
    layout = str(_PLAIN_COLUMNS if declared is None else declared)
    if _COLUMN.sub("", layout):
        raise StructureError(f"cannot read Properties={layout[:60]}")
    columns = [(name, kind.upper(), int(width)) for name, kind, width in _COLUMN.findall(layout)]
    total = sum(width for _, _, width in columns)
    table = [row.split() for row in rows]
    for atom, words in enumerate(table):
        if len(words) < total or (declared is not None and len(words) > total):
            raise StructureError(f"atom {atom + 1} has {len(words)} columns instead of {total}")
    arrays, by_column = {}, zip(*table, strict=False)
    for name, kind, width in columns:
        try:
            values = np.column_stack([_CONVERTERS[kind](next(by_column)) for _ in range(width)])
        except (ValueError, KeyError) as error:
            raise StructureError(f"its column {name} has a bad value ({error})") from None
        name = name.lower() if name.lower() in ("species", "pos") else name
        arrays[name] = values if width > 1 else values[:, 0]
    return arrays


def _parse_comment(line: str) -> dict[str, Any]:
    """Return the values by key, with Lattice, Properties and pbc in lower case."""
    info: dict[str, Any] = {}
    for pair in _PAIR.finditer(line):
        if pair[2] is not None:
            key, text = _unquoted(pair[1]), _unquoted(pair[2])
            key = key.lower() if key.lower() in ("lattice", "properties", "pbc") else key
            info[key] = text if _NAMING_KEY.fullmatch(key) else _value(text)
    return info


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text


def _value(text: str) -> Any:
    """Return a comment's value as a number, a flag or an array of these, or else as text."""
    if text.startswith("_JSON "):
        value = json.loads(text.removeprefix("_JSON "))
        try:
            return np.array(value, dtype=np.float64) if isinstance(value, list) else value
        except (TypeError, ValueError):
            return value
    # A bare 1,5 may be a decimal comma, so only a comma among spaces or brackets separates.
    words = re.findall(r"[^\s,\[\]{}]+", text) if re.search(r"[\s\[{]", text) else [text]
    if "," in text and not re.search(r",\s|[\[{]", text):
        return text
    values: list[Any]
    if words and all(_NUMBER.fullmatch(word) for word in words):
        whole = all(_INTEGER.fullmatch(word) for word in words)
        values = [int(word) if whole else to_float(word) for word in words]
    elif words and all(word.lower() in _BOOLEANS for word in words):
        values = [_BOOLEANS[word.lower()] for word in words]
    else:
        return text
    return values[0] if len(values) == 1 else np.array(values)
