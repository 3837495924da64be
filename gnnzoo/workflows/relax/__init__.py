"""`gnnzoo relax`: move atoms and cells downhill until the forces vanish."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnzoo.data.stream import Input, list_inputs, read_inputs
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.formats.paths import read_entries
from gnnzoo.formats.registry import is_structure_file
from gnnzoo.formats.to_ase import naming_structure, read_atoms, to_atoms
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.progress import progress_bar
from gnnzoo.structures.material import Entry
from gnnzoo.workflows.output import Row, as_data_frame, guards_for, with_index_of
from gnnzoo.workflows.potentials import load_potential
from gnnzoo.workflows.relax.files import RelaxedFile, relaxed_names
from gnnzoo.workflows.relax.optimizer import FMAX, STEPS, Relaxation, RelaxSettings, relax_atoms
from gnnzoo.workflows.relax.pool import Attempt, Relaxer

if TYPE_CHECKING:
    import pandas as pd

_RESULTS = ("converged", "steps", "energy", "largest_force", "volume_change")
COLUMNS = ("id", "formula", *_RESULTS, "file", "note", "atoms")


@cpu_settings()
def relax(
    model: Any,
    structure: Any,
    out: PathLike | None = None,
    *,
    fmax: float = FMAX,
    steps: int = STEPS,
    fixed_cell: bool = False,
    device: str | None = None,
    allow_unseen: bool = False,
    overwrite: bool = False,
) -> Relaxation:
    """Relax the atoms and the cell of one structure. `gnnzoo.relax_table` takes many.

    Args:
        model: A gnnzoo potential or its name or path, `"chgnet"`, `"mace:NAME"`, `"mace:FILE"`
            or any ASE calculator.
        structure: A path, or a pymatgen or ASE object, which is left as it is.
        out: An extended XYZ, CIF or POSCAR file for the result, whether or not it converges.
        fmax: The largest force that may be left: on an atom in eV/A, and on the cell in eV/atom
            for a unit of strain.
        steps: The number of steps after which it gives up.
        fixed_cell: Move only the atoms.
        device: A torch device, such as `"cuda"`.
        allow_unseen: Go on when the structure leaves a gnnzoo potential's domain.
        overwrite: Replace `out` even if it is not an unchanged relaxation of the same structure.

    Returns:
        The structure before and after, and whether it converged.
    """
    if isinstance(structure, list | tuple):
        raise GnnzooError("gnnzoo.relax takes one structure, and gnnzoo.relax_table takes a list")
    settings = RelaxSettings.of(fmax, steps, fixed_cell)
    atoms = read_atoms(structure)
    guard = WriteGuard(overwrite, [structure, model])
    file = None if out is None else RelaxedFile(Path(out), atoms, guard)
    potential = load_potential(model, device, allow_unseen)
    with naming_structure(structure), progress_bar("Relaxing", None) as advance:
        result = relax_atoms(potential, atoms, settings, advance)
    if file:
        file.write(result)
    return result


@cpu_settings()
def relax_table(
    model: Any,
    inputs: Any,
    out: PathLike | None = None,
    *,
    fmax: float = FMAX,
    steps: int = STEPS,
    fixed_cell: bool = False,
    device: str | None = None,
    allow_unseen: bool = False,
    jobs: int | None = 1,
    overwrite: bool = False,
) -> "pd.DataFrame":
    """Relax many structures, where one that fails costs only its own row.

    Args:
        model: A potential, as for `gnnzoo.relax`.
        inputs: Files, folders, patterns, tables, or pymatgen or ASE objects; one or a list.
        out: A folder for the results. Each is written as `NAME-relaxed.EXT` when it is done.
        fmax: The largest force that may be left, as for `gnnzoo.relax`.
        steps: The number of steps after which it gives up on a structure.
        fixed_cell: Move only the atoms.
        device: A torch device, such as `"cuda"`.
        allow_unseen: Go on when a structure leaves a gnnzoo potential's domain.
        jobs: How many processes relax at once, if `model` is a name or a path and runs on the
            CPU. None means one a core.
        overwrite: Replace files in `out` that are not unchanged relaxations of the same structures.

    Returns:
        A row for each structure, with `id`, `formula`, `converged`, `steps`, `energy` (eV),
        `largest_force` (eV/A), the relative `volume_change`, the written `file`, a `note` that
        says what went wrong, and the relaxed ASE `atoms`. A DataFrame's column passes on its index.
    """
    settings = RelaxSettings.of(fmax, steps, fixed_cell)
    items, _ = list_inputs(inputs)
    entries = read_inputs(items)
    files = {} if out is None else _output_files(Path(out), items, entries, overwrite)
    attempts = Relaxer(model, device, allow_unseen, jobs, settings).attempts(entries)
    rows = []
    with progress_bar("Relaxing", len(entries)) as advance:
        for index, (entry, attempt) in enumerate(zip(entries, attempts, strict=True)):
            rows.append(_row(entry, attempt))
            if attempt.relaxation and index in files:
                files[index].write(attempt.relaxation)
                rows[-1]["file"] = str(files[index].path)
            advance(1)
    return with_index_of(inputs, as_data_frame(COLUMNS, rows))


def is_one_structure(name: str) -> bool:
    """Return whether `name` is a file of one structure, and no folder, pattern or table."""
    path = Path(name)
    return list_inputs(path)[0] == [path] and len(list(islice(read_entries(path), 2))) == 1


def _output_files(
    folder: Path, inputs: Sequence[Input], entries: Sequence[Entry], overwrite: bool
) -> dict[int, RelaxedFile]:
    """Return the file for each entry that can be relaxed, by its place among the entries."""
    if folder.is_file() or (is_structure_file(folder) and "." in folder.name):
        raise GnnzooError(f"{folder}: there are several structures, so give a folder as the output")
    paths = [folder / name for name in relaxed_names([entry.id for entry in entries])]
    guards = guards_for(paths, inputs, overwrite)
    files = {}
    for index, (entry, path, guard) in enumerate(zip(entries, paths, guards, strict=True)):
        try:
            if entry.material:
                files[index] = RelaxedFile(path, to_atoms(entry.material), guard)
        except StructureError:
            continue  # its row will give the reason
    return files


def _row(entry: Entry, attempt: Attempt) -> Row:
    row = {"id": entry.id, "formula": entry.formula}
    if (result := attempt.relaxation) is None or entry.material is None:
        return row | {"converged": False, "note": attempt.problem}
    after = result.after
    values = (result.converged, result.steps, after.energy, after.largest_force)
    note = "; ".join(filter(None, [attempt.problem, *entry.material.notes, result.note]))
    cells = dict(zip(_RESULTS, (*values, result.volume_change), strict=True))
    return row | cells | {"note": note, "atoms": result.atoms}
