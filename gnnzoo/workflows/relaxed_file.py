"""The file of a relaxed structure. It names its origin, and only a rerun may replace it."""

import os
from pathlib import Path

import ase.io
from ase import Atoms

from gnnzoo.data.movable import short_name, structure_hash, with_results
from gnnzoo.data.structures.names import format_of
from gnnzoo.errors import GnnzooError
from gnnzoo.files import WriteGuard

_SUFFIXES = {"cif": ".cif", "poscar": ".vasp", "xyz": ".extxyz"}
_ORIGIN = "gnnzoo_relaxed_from"


def default_out(structure: str) -> Path:
    """In the working folder, and in the input's format where that can be written."""
    suffix = _SUFFIXES.get(format_of(_without_index(structure)) or "", ".extxyz")
    return Path(f"{short_name(structure)}-relaxed{suffix}")


def check_out(out: Path, start: Atoms, guard: WriteGuard) -> None:
    """Refuse now what would be refused after the relaxation."""
    kind = format_of(out)
    if kind not in _SUFFIXES or out.suffix.lower() == ".gz":
        raise GnnzooError(f"--out {out}: name it .extxyz, .xyz, .cif, .vasp, POSCAR or CONTCAR")
    if kind != "xyz" and not start.pbc.all():
        raise GnnzooError(f"--out {out}: that format repeats along every axis; name it .extxyz")
    if kind == "cif" and start.constraints:
        raise GnnzooError(f"--out {out}: a CIF cannot hold fixed atoms; name it .vasp or .extxyz")
    guard.check(out, _origin(start))


def write_relaxed(
    out: Path, atoms: Atoms, start: Atoms, converged: bool, guard: WriteGuard
) -> None:
    atoms = with_results(atoms, **atoms.calc.results)
    title = f"{_origin(start)} converged={'T' if converged else 'F'}\n"
    with guard.replacing(out, _origin(start)) as temporary:
        if format_of(out) == "xyz":
            atoms.info |= {_ORIGIN: _tag(start), "converged": converged}
            ase.io.write(temporary, atoms, format="extxyz")
        elif format_of(out) == "poscar":
            ase.io.write(temporary, atoms, format="vasp", direct=True)
            temporary.write_text(title + temporary.read_text().partition("\n")[2])
        else:
            # A CIF's cell is right-handed, so a left-handed one would come back mirrored.
            atoms.set_cell(atoms.cell.array * atoms.cell.handedness)
            ase.io.write(temporary, atoms, format="cif")
            temporary.write_text(f"# {title}{temporary.read_text()}")


def _origin(start: Atoms) -> str:
    return f"{_ORIGIN}={_tag(start)}"


def _tag(start: Atoms) -> str:
    return f"sha256:{structure_hash(start)}"  # bare digits would be read as a number


def _without_index(structure: str | os.PathLike[str]) -> Path:
    name = os.fspath(structure)
    return Path(name if os.path.lexists(name) else name.rpartition("@")[0] or name)
