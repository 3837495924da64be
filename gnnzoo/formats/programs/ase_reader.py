"""The one call to ASE, and the way from its `Atoms` to a checked material.

ASE gets a text and the name of a format, never the user's path. So it guesses no format, reads no
neighbouring file, and cannot take a name such as `a@0` or `postgresql://...` for an instruction.
"""

import io
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import PER_ATOM_RESULTS, material_from_atoms
from gnnzoo.formats.format import Parser
from gnnzoo.formats.text import read_text
from gnnzoo.structures.material import Material

UNCONVERGED = "its electrons did not converge"
CUT_SHORT = "the run is cut short: its last step is incomplete"
# Whatever else ASE stores is a detail of the program, such as each atom's id and type.
_KEPT_ARRAYS = re.compile(
    r"numbers|positions|masses|initial_\w+|occupancy|spacegroup_kinds|[cfv]_.+"
)
_KEPT_RESULTS = (*PER_ATOM_RESULTS, "stress", "magmom", "dipole", "dielectric_tensor")


@dataclass(frozen=True)
class AseReader:
    """The reader of a format whose whole text goes to ASE. Patterns are regular expressions.

    Attributes:
        name: ASE's name of the format.
        options: The keywords for ASE's function.
        refused: For each pattern that ASE would misread or follow, the reason to give.
        unconverged: The pattern by which the program says that its results are unsound.
        charge: The pattern whose first group is the total charge.
        repair: Corrects ASE's frames in place, given the file's text.
        note: What had to be assumed, for every structure of the format.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    unconverged: str = ""
    charge: str = ""
    repair: Callable[[list[Any], str], None] | None = None
    note: str = ""

    def __call__(self, path: Path) -> Iterator[Parser]:
        """Yield a parser for each structure of a file."""
        yield from self.parsers(read_text(path).rstrip() + "\n")

    def parsers(self, text: str) -> list[Parser]:
        """Return a parser for each structure of a file's text."""
        for pattern, reason in self.refused.items():
            if re.search(pattern, text, re.M):
                raise StructureError(reason)
        frames = ase_frames(text, self.name, **self.options)
        if self.repair:
            with ase_errors(self.name):
                self.repair(frames, text)
        charge = re.search(self.charge, text, re.M) if self.charge else None
        build = partial(
            material_of,
            info={"charge": float(charge[1]) if charge else 0.0},
            notes=(self.note,) if self.note else (),
            unsound=UNCONVERGED if self.unconverged and re.search(self.unconverged, text) else "",
        )
        return [partial(build, atoms) for atoms in frames]


def ase_frames(text: str, name: str, **options: Any) -> list[Any]:
    """Return the `Atoms` that ASE reads from `text`, in the format that it calls `name`."""
    import ase.io  # slow to import, and the usual formats do without it
    from ase.io.formats import ioformats

    if name not in ioformats:
        raise StructureError(f"the installed ASE does not know the format {name}; upgrade it")
    read = partial(ase.io.iread, format=name, parallel=False, **options)
    with ase_errors(name):
        if ioformats[name].acceptsfd:
            return list(read(_Text(text)))
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "input")).write_text(text, errors="replace")
            return list(read(copy))


@contextmanager
def ase_errors(name: str) -> Iterator[None]:
    """Silence ASE's warnings, and turn whatever it raises into a StructureError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (StructureError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise StructureError(
            f"it is cut short, or ASE cannot read it as {name}" + (f" ({cause})" if cause else "")
        ) from None


def material_of(
    atoms: Any,
    info: Mapping[str, Any] = {},
    notes: tuple[str, ...] = (),
    unsound: str = "",
    has_velocities: bool = False,
) -> Material:
    """Return the checked material of a program's frame. Its `energy` is that of its forces.

    Args:
        atoms: The frame, as ASE read it.
        info: Values to store with it. A `charge` of 0 is left out.
        notes: What the reader has had to interpret so far.
        unsound: Why the frame's results must not be used, if they must not.
        has_velocities: Whether ASE is known to have converted the velocities rightly.
    """
    stored = getattr(atoms.calc, "results", {})
    results = {name: stored[name] for name in _KEPT_RESULTS if stored.get(name) is not None}
    # With smeared occupations, forces are the derivatives of the free energy.
    energies = [
        float(x) for name in ("free_energy", "energy") if (x := stored.get(name)) is not None
    ]
    if energies:
        results["energy"] = energies[0]
    if len(set(energies)) == 2:
        results["energy_0K"] = energies[1]
    if not np.isfinite(energies).all():
        unsound = unsound or UNCONVERGED
    if unsound:
        results, notes = {}, (*notes, f"{unsound}, so its energy, forces and stress are left out")
    if "forces" in results and np.shape(results["forces"]) != (len(atoms), 3):
        raise StructureError("it is cut short: it does not have a force for each atom")
    for name in PER_ATOM_RESULTS:
        if name in results and len(results[name]) != len(atoms):
            del results[name]

    atoms.arrays = {
        name: values
        for name, values in atoms.arrays.items()
        if _KEPT_ARRAYS.fullmatch(name) or (has_velocities and name == "momenta")
    }
    atoms.info = {key: value for key, value in atoms.info.items() if key == "occupancy"}
    atoms.info |= {key: value for key, value in info.items() if key != "charge" or value}
    return material_from_atoms(atoms, results, notes)


class _Text(io.StringIO):
    """A text as a file for ASE, some of whose readers would wait at its end for ever."""

    name = str(Path(os.devnull, "input"))  # ASE looks beside a file; nothing lies beside this one
    reads_at_end = 0

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        self.reads_at_end += not line
        if self.reads_at_end > 1000:
            raise EOFError("it ends too early")
        return line
