"""Tables of structures as JSON: the layout of Matbench, of matminer and of `gnnzoo fetch`."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.formats.pymatgen_json import material_from_dict

_UNREADABLE = (OSError, EOFError, ValueError, RecursionError, zlib.error)
_PIECE = 1 << 22  # characters read at once
_NOT_SPACE = re.compile(r"[^ \t\n\r]")


@dataclass(frozen=True)
class JsonTable:
    """The cells of a JSON table, by column."""

    columns: dict[str, list[Any]]  # a structure is a `Material`; a faulty one stays a dictionary
    index: list[Any]  # each row's name, or empty
    source: dict[str, Any]  # where the file says that it came from


def is_json_table(path: Path) -> bool:
    """Return whether a file is a JSON table, rather than one structure or a list of them."""
    if not path.name.lower().endswith((".json", ".json.gz")):
        return False
    try:
        with _open(path) as file:
            return bool(re.match(r'\s*{\s*"(index|columns|data|source)"', file.read(200)))
    except _UNREADABLE:
        return False  # the structure reader will give the reason


def read_json_table(path: Path) -> JsonTable:
    """Read what pandas writes with orient="split". No class that the file names is built."""
    try:
        # An infinite coordinate is refused by name when its row is used, not warned about here.
        with _open(path) as file, np.errstate(all="ignore"):
            document = _StreamParser(file).document()
    except _UNREADABLE as error:
        raise GnnzooError(f"{path}: cannot be read as JSON: {error}") from None
    try:
        cells = zip(*document["data"], strict=True)
        columns = dict(zip(map(str, document["columns"]), map(list, cells), strict=True))
    except (KeyError, TypeError, ValueError):
        raise GnnzooError(
            f'{path}: expected {{"columns": [...], "data": [[...], ...]}} with at least one row, '
            'as pandas writes with to_json(orient="split")'
        ) from None
    index = document.get("index")
    fits = isinstance(index, list) and len(index) == len(document["data"])
    return JsonTable(columns, index if fits else [], document.get("source", {}))


def _open(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


class _StreamParser:
    """Parses a table row by row: a large one's text takes a gigabyte, and its dicts several."""

    def __init__(self, file: IO[str]) -> None:
        self.file, self.decoder = file, json.JSONDecoder()
        self.text, self.place, self.dropped = "", 0, 0

    def document(self) -> Any:
        """Return the file's value, with the structures in its "data" as materials."""
        if self._peek() != "{":
            return self._value()
        document = dict(self._member() for _ in self._items("{}"))
        if self._peek():
            raise self._error("Extra data", self.place)
        return document

    def _member(self) -> tuple[str, Any]:
        key = str(self._value())
        self._expect(":")
        if key != "data" or self._peek() != "[":
            return key, self._value()
        rows = (self._value() for _ in self._items("[]"))
        return key, [list(map(_compact, row)) if isinstance(row, list) else row for row in rows]

    def _items(self, brackets: str) -> Iterator[None]:
        """Pass the brackets and commas of a list or an object, and pause before each item."""
        self._expect(brackets[0])
        if self._peek() == brackets[1]:
            self.place += 1
            return
        yield
        while self._expect("," + brackets[1]) == ",":
            yield

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self.decoder.raw_decode(self.text, self.place)
            except json.JSONDecodeError as error:
                if not self._read_more():
                    raise self._error(error.msg, error.pos) from None
            else:
                # A number near the end may go on in the next piece, as 1.5 does after "1.5e-".
                if end + 2 < len(self.text) or not self._read_more():
                    self.place = end
                    return value

    def _expect(self, marks: str) -> str:
        if not (mark := self._peek()) or mark not in marks:
            raise self._error(f"Expecting {' or '.join(map(repr, marks))}", self.place)
        self.place += 1
        return mark

    def _peek(self) -> str:
        """Skip white space, and return the next character, or '' at the end."""
        while not (match := _NOT_SPACE.search(self.text, self.place)):
            self.place = len(self.text)
            if not self._read_more():
                return ""
        self.place = match.start()
        return match[0]

    def _read_more(self) -> bool:
        """At least double the text that is not yet parsed. Return false at the file's end."""
        if piece := self.file.read(max(_PIECE, len(self.text) - self.place)):
            self.dropped += self.place
            self.text, self.place = self.text[self.place :] + piece, 0
        return bool(piece)

    def _error(self, cause: str, place: int) -> ValueError:
        return ValueError(f"{cause} (character {self.dropped + place + 1:,})")


def _compact(cell: Any) -> Any:
    """Return a structure's dictionary as a `Material`, an array's as a list, and others as is."""
    if isinstance(cell, dict) and cell.get("@module") == "numpy" and "data" in cell:
        return cell["data"]
    if (
        not isinstance(cell, dict)
        or "sites" not in cell
        or not ("lattice" in cell or "@class" in cell)
    ):
        return cell
    try:
        return material_from_dict(cell)
    except StructureError:
        return cell  # `as_material` gives the reason, when the row is used
