"""Find the structure files in a folder and below it."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from gnnzoo.errors import GnnzooError
from gnnzoo.formats.json_records import may_hold_structures
from gnnzoo.formats.registry import (
    FORMATS,
    bare_name,
    format_by_content,
    format_of,
    get_format,
    has_structure_suffix,
    has_vague_name,
    is_structure_file,
)
from gnnzoo.formats.run_folders import without_repeats
from gnnzoo.progress import counted, log


def possible_structure_files(folder: Path) -> Iterator[Path]:
    """Yield each file in a folder and below it whose name may be a structure's. None is opened."""

    def choose(_: Path, names: list[str]) -> set[str]:
        return {name for name in names if is_structure_file(name) or has_vague_name(name)}

    return _walk(folder, set(), choose)


def distinct_structure_files(folder: Path) -> Iterator[Path]:
    """Yield the structure files in a folder and below it, less those that repeat another."""
    left_out: list[Path] = []

    def choose(home: Path, names: list[str]) -> set[str]:
        keys = {name: key for name in names if (key := format_in_folder(home / name))}
        chosen = without_repeats(home, keys, names)
        left_out.extend(home / name for name in keys if name not in chosen)
        return chosen

    yield from _walk(folder, set(), choose)
    if left_out:
        log.info(
            "%s: leaving out %s for repeating a run or another file, such as %s",
            *(folder, counted(len(left_out), "file"), left_out[0].relative_to(folder)),
        )


def format_in_folder(path: Path) -> str | None:
    """Return the key of the format of a file that nobody named, or None if it is no structure."""
    if not is_structure_file(path) or (key := format_of(path)) is None:
        return format_by_content(path) if has_vague_name(path.name) else None
    if key == "json":
        return key if may_hold_structures(path) else None
    if key in FORMATS or has_structure_suffix(path.name):
        return key
    # A run that never began leaves an empty OUTCAR, and outcar_energies.txt is none at all.
    is_usual_name = bare_name(path.name) in map(str.lower, get_format(key).words)
    return (
        key if is_usual_name and path.is_file() and path.stat().st_size else format_by_content(path)
    )


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts `2.cif` before `10.cif`."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _walk(
    folder: Path, visited: set[Path], choose: Callable[[Path, list[str]], set[str]]
) -> Iterator[Path]:
    """Yield, in natural order, the files that `choose` picks from the names in each folder."""
    if (real := folder.resolve()) in visited:  # links can form a loop
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        raise GnnzooError(f"cannot list the folder {folder}: {error.strerror}") from None
    entries = [entry for entry in entries if not entry.name.startswith(".")]
    chosen = choose(folder, [entry.name for entry in entries if not entry.is_dir()])
    for entry in entries:
        if entry.name in chosen:
            yield folder / entry.name
        elif entry.is_dir():
            yield from _walk(folder / entry.name, visited, choose)
