"""Labels that are arrays of numbers: in one cell, however it was written, or in several columns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.tables.cells import is_missing
from gnnzoo.tables.numbers import is_number, read_number
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import Table, normalized_name

_NUMBER = r"[-+\u2212]?[\d.]+(?:[eE][-+]?\d+)?"
_OPENS_ARRAY = re.compile(
    rf"\s*(?:(?:np\.)?array\(|\[|[({{]?\s*(?:{_NUMBER}[\s,;]+){{2}}{_NUMBER})"
)
# What Python prints around numbers: `array([1., 2.], dtype=float32)` and `np.float64(1.0)`.
_NUMPY_ARRAY = re.compile(r"(?:np\.)?array\((.*\])(?:,\s*(?:shape|dtype)=[^\]]*)?\)", re.S)
_NUMPY_NUMBER = re.compile(r"(?:np\.)?(?:float|int)\d\d\(([^()]*)\)")
_SQUARE_BRACKETS = str.maketrans("(){}", "[][]", "'\"")
_INNERMOST_LIST = re.compile(r"\[([^\[\]]*)\]")
_NOT_AN_ARRAY = "it is not an array of numbers whose rows are equally long"


def looks_like_array(cell: Any) -> bool:
    """Return whether a cell holds several values: as a list, an array, or the text of one."""
    if isinstance(cell, str):
        return bool(_OPENS_ARRAY.match(cell)) and not is_number(cell)
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def read_array(cell: Any) -> np.ndarray | None:
    """Return a cell's numbers in their own shape, without axes of length 1; None if it has none.

    Raises:
        GnnzooError: If it holds anything but finite numbers, or lacks some of them.
    """
    if is_missing(cell):
        return None
    try:
        values = _from_text(cell.strip()) if isinstance(cell, str) else _from_items(cell)
    except GnnzooError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise GnnzooError(_NOT_AN_ARRAY) from None
    if np.isnan(values).all():
        return None
    if not np.isfinite(values).all():
        place = int(np.isfinite(values).argmin())
        cause = "missing" if np.isnan(values.flat[place]) else "infinite"
        raise GnnzooError(f"value {place + 1} of {values.size} is {cause}")
    return np.atleast_1d(values.squeeze())


def read_arrays(cells: Iterable[Any]) -> tuple[dict[int, np.ndarray], dict[int, str]]:
    """Return by row each array that could be read, and why any other filled cell could not."""
    arrays, problems = {}, {}
    for row, cell in enumerate(cells):
        try:
            if (values := read_array(cell)) is not None:
                arrays[row] = values
        except GnnzooError as error:
            problems[row] = str(error)
    return arrays, problems


def shape_text(shape: tuple[int, ...]) -> str:
    """Return a shape in words, such as "6 by 6"."""
    return " by ".join(map(str, shape))


def _from_items(items: Any, decimal: str = ".") -> np.ndarray:
    if decimal == ".":
        try:
            return np.asarray(items, dtype=np.float64)
        except ValueError:
            pass  # the slow way reads more spellings, and names an item that is no number
    cells = np.array(items, dtype=object)
    if any(looks_like_array(cell) for cell in cells.flat):
        raise GnnzooError(_NOT_AN_ARRAY)
    return np.reshape([read_number(cell, decimal) for cell in cells.flat], cells.shape)


def _from_text(text: str) -> np.ndarray:
    if "..." in text or "\N{HORIZONTAL ELLIPSIS}" in text:
        raise GnnzooError(
            "the array was shortened with '...' when it was saved; save `array.tolist()` instead"
        )
    if wrapped := _NUMPY_ARRAY.fullmatch(text):
        text = wrapped[1]
    text = _NUMPY_NUMBER.sub(r"\1", text).translate(_SQUARE_BRACKETS)
    if text.count("[") != text.count("]"):
        raise GnnzooError("its brackets do not match, so it may have been cut short")
    rows = _INNERMOST_LIST.findall(text) or [text]
    if "[" in text and re.search(r"[^\s,;\[\]]", _INNERMOST_LIST.sub("", text)):
        raise GnnzooError(_NOT_AN_ARRAY)
    # Commas are decimal marks where something else parts the numbers, as in "0,5 1,25; 2".
    is_parted = any(re.search(r"\d,?[\s;]+[-+\u2212\d]", row) for row in rows)
    has_marks = re.search(r"\d,\d", text) and not re.search(r"\.|,\d+,\d", text)
    if is_parted and has_marks:
        return _from_items([re.split(r",?[\s;]+", row.strip(" \t\r\n,;")) for row in rows], ",")
    separator = r"\s*[,;]\s*" if "," in text else r"[\s;]+"
    items = [re.split(separator, row.strip(" \t\r\n,;")) for row in rows]
    return _from_items(items)


def with_joined_columns(source: Source, names: Iterable[str]) -> Source:
    """Return `source` with a column of arrays for each of `names` whose numbers stand apart.

    Those are `NAME_0`, `NAME_1` and so on in equal steps, or `NAME_xx` to `NAME_xy`.
    """
    table = source.table
    for name in names:
        if not table.has(name) and (parts := _component_columns(table, name)):
            table = _joined(table, name, parts)
    return source if table is source.table else replace(source, table=table)


def tensor_of(table: Table, column: str) -> str | None:
    """Return `eps` for a column such as `eps_xx` that has siblings such as `eps_yy`, else None."""
    match = re.fullmatch(r"(.+)_[xyz]{2}", normalized_name(column))
    return match[1] if match and len(_by_component(table, match[1], "")) > 1 else None


def _component_columns(table: Table, name: str) -> list[Any]:
    """Return the names of the columns that make up `name`, nested for a tensor; [] if none do."""
    # A run's predictions.csv has the labels of `dos` as `dos_0_label`.
    stem, ending = normalized_name(name), ""
    if not (found := _by_component(table, stem, ending)) and stem.endswith("_label"):
        stem, ending = stem.removesuffix("_label"), "_label"
        found = _by_component(table, stem, ending)
    if len(found) < 2:
        return []
    if all(component.isdecimal() for component in found):
        if len(set(map(int, found))) < len(found):
            raise GnnzooError(f"{table.source}: two columns of {name!r} have the same number")
        found = {str(int(number)): column for number, column in found.items()}
        numbers = sorted(map(int, found))
        if set(numbers) <= {10 * row + column for row in (1, 2, 3) for column in (1, 2, 3)}:
            raise GnnzooError(f"{table.source}: name a tensor's columns {stem}_xx to {stem}_xy")
        steps = range(numbers[0], numbers[-1] + 1, min(np.diff(numbers)))
        wanted: list[Any] = list(map(str, steps[: len(numbers) + 1]))
    else:
        wanted = [[a + b if a + b in found else b + a for b in "xyz"] for a in "xyz"]
    if lacking := [component for component in np.ravel(wanted) if component not in found]:
        raise GnnzooError(
            f"{table.source}: {name!r} stands in several columns, but "
            f"{stem}_{''.join(sorted(lacking[0])) if lacking[0].isalpha() else lacking[0]}{ending} "
            "is not among them"
        )
    return np.vectorize(found.get, otypes=[object])(wanted).tolist()


def _by_component(table: Table, stem: str, ending: str) -> Mapping[str, str]:
    pattern = re.compile(rf"{re.escape(stem)}_(\d+|[xyz]{{2}}){ending}")
    matches = ((pattern.fullmatch(normalized_name(column)), column) for column in table.columns)
    return {match[1]: column for match, column in matches if match}


def _joined(table: Table, name: str, parts: list[Any]) -> Table:
    """Return `table` with the columns `parts` as one. A bad cell stays, for its row's message."""
    names = np.ravel(parts).tolist()
    cells = np.empty((len(table.lines), len(names)), dtype=object)
    for index, part in enumerate(names):
        cells[:, index], problems = table.numbers(part)
        for row in problems:
            cells[row, index] = f"{part}: {table.columns[part][row]}"
    if len(units := {table.units[part] for part in names if part in table.units}) > 1:
        raise GnnzooError(f"{table.source}: the columns of {name!r} differ in their units")
    others = table.columns.keys() - names
    columns = {key: column for key, column in table.columns.items() if key in others}
    columns[name] = cells.reshape(len(cells), *np.shape(parts)).tolist()
    unit = {name: units.pop()} if units else {}
    return replace(table, columns=columns, units=table.units | unit)
