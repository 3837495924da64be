"""Choose the files of one folder so that each run of a program is read only once.

A run leaves the same structures in several files, such as POSCAR, CONTCAR, OUTCAR and vasprun.xml,
and people keep copies of those.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gnnzoo.formats.format import Format
from gnnzoo.formats.registry import FORMATS, get_format, without_suffixes
from gnnzoo.formats.text import open_bytes

# These programs give each run a folder of its own, and one of these files is always in it.
_RUN_FOLDER_FILE = re.compile(r"(incar|oszicar|kpoints|potcar|control\.in)(\.gz|\.bz2|\.xz)?", re.I)
_VASP_WORD = re.compile(r"vasprun|\.xml|outcar|xdatcar|poscar|contcar")


def without_repeats(home: Path, keys: Mapping[str, str], names: Sequence[str]) -> set[str]:
    """Return which of the structure files in the folder `home` to read.

    `keys` has the format of each structure file, and `names` are those of all the folder's files.
    """
    if set(keys.values()) <= FORMATS.keys():
        return set(keys)
    formats = {name: get_format(key) for name, key in keys.items() if get_format(key).in_folders}
    outputs = _best_outputs(home, {name: keys[name] for name in formats})
    if outputs and any(map(_RUN_FOLDER_FILE.fullmatch, names)):
        # Where ASE drives a program, each step replaces the output. Its trajectory has them all.
        trajectories = {n: _steps(home / n, formats[n]) for n in formats if keys[n] == "traj"}
        most = max(_steps(home / name, formats[name]) for name in outputs) if trajectories else 0
        return {name for name, steps in trajectories.items() if steps > most} or set(outputs)

    # Elsewhere, a file repeats an output of its own program, or a better file of the same name.
    programs = {formats[name].program for name in outputs}
    output_stems = set(map(_stem, outputs))
    exchanged_stems = {_stem(name) for name in formats if keys[name] in FORMATS}
    return set(outputs) | {
        name
        for name, known in formats.items()
        if known.program not in programs
        and _stem(name) not in output_stems
        and (keys[name] in FORMATS or _stem(name) not in exchanged_stems)
    }


def _best_outputs(home: Path, keys: Mapping[str, str]) -> list[str]:
    """Return the name of one output for each run among these files."""
    formats = {name: get_format(key) for name, key in keys.items() if get_format(key).output_rank}
    ranks: dict[str, float] = {name: known.output_rank for name, known in formats.items()}
    if "vasp-out" in keys.values():
        for name in formats:
            if keys[name] == "vasp-xml" and not _is_whole_xml(home / name):
                ranks[name] = get_format("vasp-out").output_rank + 0.5
    by_run: dict[tuple[str, str], str] = {}
    for name in sorted(formats, key=lambda name: (ranks[name], -(home / name).stat().st_size)):
        by_run.setdefault(_run_of(name, formats[name].program), name)
    outputs = list(by_run.values())
    if len(outputs) < 2:
        return outputs

    # A copy, such as OUTCAR.bak, has a name of its own. Its first energies give it away.
    by_start: dict[object, str] = {}
    has_labels = any(keys[name] in ("vasp-xml", "vasp-out") for name in outputs)
    for name in outputs:
        if not (has_labels and keys[name] == "vasp-xdatcar"):
            by_start.setdefault(_first_energies(home / name, formats[name]) or name, name)
    return list(by_start.values())


def _is_whole_xml(path: Path) -> bool:
    with suppress(Exception), open_bytes(path) as stream:  # reading it will give the reason
        stream.seek(-100, os.SEEK_END)
        return b"</modeling>" in stream.read()
    return False


def _first_energies(path: Path, known: Format) -> tuple[tuple[str, float], ...]:
    """Return the formula and energy of a VASP run's first two steps, or () if it lacks them.

    One is not enough, as runs of dynamics from one structure differ only in their velocities.
    """
    if known.program == "vasp":
        with suppress(Exception):
            steps = [parse() for parse in islice(known.read(path), 2)]
            return tuple((step.formula, round(step.properties["energy"], 6)) for step in steps)
    return ()


def _steps(path: Path, known: Format) -> int:
    """Return how many structures a file has before any damage. None of them is parsed."""
    count = 0
    with suppress(Exception):
        for _ in known.read(path):
            count += 1
    return count


def _run_of(name: str, program: str) -> tuple[str, str]:
    """Return what the outputs of one run share, as `OUTCAR.2` and `vasprun_2.xml` share the 2."""
    if program == "vasp":
        return program, _VASP_WORD.sub("", _stem(name)).strip("._-")
    return program, _stem(name)


def _stem(name: str) -> str:
    return without_suffixes(name).lower().removesuffix("-out")  # CASTEP writes SEED-out.cif
