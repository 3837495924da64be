"""Find the structure files in a folder, and read each run of a program only once.

A run leaves the same structures in several files, such as POSCAR, CONTCAR, OUTCAR and vasprun.xml.
"""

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
    without_suffixes,
)
from gnnzoo.progress import counted, log

# These programs give each run a folder of its own, and one of these files is always in it.
_RUN_FOLDER_FILE = re.compile(r"(incar|oszicar|kpoints|potcar|control\.in)(\.gz|\.bz2|\.xz)?", re.I)
_VASP_WORD = re.compile(r"vasprun|\.xml|outcar|xdatcar|poscar|contcar")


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
        chosen = _without_repeats(keys, names)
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


def _without_repeats(keys: dict[str, str], names: list[str]) -> set[str]:
    """Return which of one folder's structure files to read.

    `keys` has the format of each structure file, and `names` are those of all the folder's files.
    """
    if set(keys.values()) <= FORMATS.keys():
        return set(keys)
    formats = {name: get_format(key) for name, key in keys.items() if get_format(key).in_folders}
    outputs: dict[tuple[str, str], str] = {}
    for name in sorted(formats, key=lambda name: formats[name].output_rank):
        if formats[name].output_rank:
            outputs.setdefault(_run_of(name, formats[name].program), name)
    if outputs and any(map(_RUN_FOLDER_FILE.fullmatch, names)):
        return set(outputs.values())

    # Elsewhere, a file repeats an output of its own program, or a better file of the same name.
    programs = {program for program, _ in outputs}
    output_stems = set(map(_stem, outputs.values()))
    exchanged_stems = {_stem(name) for name in formats if keys[name] in FORMATS}
    return set(outputs.values()) | {
        name
        for name, known in formats.items()
        if known.program not in programs
        and _stem(name) not in output_stems
        and (keys[name] in FORMATS or _stem(name) not in exchanged_stems)
    }


def _run_of(name: str, program: str) -> tuple[str, str]:
    """Return what the outputs of one run share, as `OUTCAR.2` and `vasprun_2.xml` share the 2."""
    if program == "vasp":
        return program, _VASP_WORD.sub("", _stem(name)).strip("._-")
    return program, _stem(name)


def _stem(name: str) -> str:
    return without_suffixes(name).lower().removesuffix("-out")  # CASTEP writes SEED-out.cif
