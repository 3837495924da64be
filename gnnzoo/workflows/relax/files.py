"""Name and write the files of relaxed structures."""

from collections.abc import Sequence
from pathlib import Path

import ase.io
from ase import Atoms

from gnnzoo.errors import GnnzooError
from gnnzoo.files import WriteGuard
from gnnzoo.formats.registry import format_of
from gnnzoo.formats.to_ase import structure_hash, with_results
from gnnzoo.workflows.output import distinct_stems, without_index
from gnnzoo.workflows.relax.optimizer import Relaxation

_SUFFIXES = {"cif": ".cif", "poscar": ".vasp", "xyz": ".extxyz"}
_ORIGIN = "gnnzoo_relaxed_from"


class RelaxedFile:
    """The file for the relaxed form of `start`. It replaces only an earlier such file.

    What would be refused after the relaxation is refused here, before it.
    """

    def __init__(self, path: Path, start: Atoms, guard: WriteGuard) -> None:
        self.path, self.format, self.guard = path, format_of(path), guard
        if self.format not in _SUFFIXES or path.suffix.lower() in (".gz", ".bz2", ".xz"):
            raise GnnzooError(f"{path}: name it .extxyz, .xyz, .cif, .vasp, POSCAR or CONTCAR")
        if self.format != "xyz" and not start.pbc.all():
            raise GnnzooError(f"{path}: that format repeats along every axis; name it .extxyz")
        if self.format == "cif" and start.constraints:
            raise GnnzooError(f"{path}: a CIF cannot hold fixed atoms; name it .vasp or .extxyz")
        self.start_hash = f"sha256:{structure_hash(start)}"  # bare digits would read as a number
        self.origin = f"{_ORIGIN}={self.start_hash}"
        guard.check(path, self.origin)

    def write(self, result: Relaxation) -> None:
        """Write the last good step, with a title that says whether it converged."""
        atoms = with_results(result.atoms, **result.atoms.calc.results)
        title = f"{self.origin} converged={'T' if result.converged else 'F'}\n"
        with self.guard.replacing(self.path, self.origin) as temporary:
            if self.format == "xyz":
                atoms.info |= {_ORIGIN: self.start_hash, "converged": result.converged}
                ase.io.write(temporary, atoms, format="extxyz")
            elif self.format == "poscar":
                ase.io.write(temporary, atoms, format="vasp", direct=True)
                temporary.write_text(title + temporary.read_text().partition("\n")[2])
            else:
                # A CIF's cell is right-handed, so a left-handed one would come back mirrored.
                atoms.set_cell(atoms.cell.array * atoms.cell.handedness)
                ase.io.write(temporary, atoms, format="cif")
                temporary.write_text(f"# {title}{temporary.read_text()}")


def relaxed_names(ids: Sequence[str]) -> list[str]:
    """Return a file name for each structure, such as `NaCl-relaxed.cif` for `cifs/NaCl.cif`.

    It has the input's format where that can be written, and is otherwise extended XYZ.
    """
    suffixes = (_SUFFIXES.get(format_of(without_index(name)) or "", ".extxyz") for name in ids)
    stems = distinct_stems(ids)
    return [f"{stem}-relaxed{suffix}" for stem, suffix in zip(stems, suffixes, strict=True)]
