"""`gnnzoo screen`: from prototypes to a list of candidates, ranked by their stability."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gnnzoo.data.hull import SUSPICIOUS_DEPTH, stable_phases
from gnnzoo.data.stream import CHUNK_ITEMS, as_list, list_inputs, read_inputs
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.progress import counted, log, progress_bar
from gnnzoo.structures.material import Entry, Material
from gnnzoo.workflows.output import CsvOutput, Row, as_data_frame
from gnnzoo.workflows.predict import Models, predicted_rows
from gnnzoo.workflows.predict.rows import RowPredictor
from gnnzoo.workflows.screen.candidates import (
    VOLUME_MODEL,
    Candidate,
    build_structures,
    list_candidates,
    parse_substitutions,
)
from gnnzoo.workflows.screen.files import CandidateFiles, PlotFile

if TYPE_CHECKING:
    from gnnzoo.workflows.relax.pool import Relaxer

ENERGY_MODEL, ENERGY = "formation-energy", "formation_energy"  # the model, and its target
STABILITY = "e_above_hull"
_ENDS = ("", "_low", "_high")
HULL_COLUMNS = (*(STABILITY + end for end in _ENDS), "decomposes_to")


@cpu_settings()
def screen(
    inputs: Any,
    substitute: Mapping[str, str | Iterable[str]] | Iterable[str] | None = None,
    *,
    with_models: Models = (),
    further_inputs: Mapping[str, Any] | None = None,
    relax_with: Any = None,
    keep_volume: bool = False,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    write: PathLike | None = None,
    structures: PathLike | None = None,
    id_column: str | None = None,
    allow_unseen: bool = False,
    device: str | None = None,
    jobs: int | None = 1,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Rank crystals by their predicted energy above the convex hull of the known stable phases.

    Args:
        inputs: Files, folders, patterns, tables, or pymatgen or ASE objects; one or a list.
        substitute: The elements to try in the place of each element, such as
            `{"Sr": ["Ca", "Ba"], "Ti": ["Zr", "Hf"]}`. Every combination is a candidate.
        with_models: Further models, such as `"band-gap"`, whose targets are added as columns.
        further_inputs: The values of any inputs that those models take, such as `{"T_K": 300}`.
        relax_with: A potential, as for `gnnzoo.relax`, that relaxes each candidate first.
        keep_volume: Do not scale the candidates to their predicted volumes.
        out: A CSV file for the table, or `"-"` for standard output.
        plot: A PNG, SVG or PDF file for the grid of candidates, coloured by stability.
        write: A folder for the candidates' structures, as CIF files.
        structures: The folder or file that a table's rows name.
        id_column: The column of a table that names each row's structure.
        allow_unseen: Also give a number for a candidate outside a model's domain.
        device: A torch device, such as `"cuda"`.
        jobs: How many processes build graphs or relax candidates. None means one a core.
        overwrite: Replace files that are not earlier, unchanged outputs of `screen`.

    Returns:
        A row for each candidate, the most stable first. It has the columns of `predict_table`,
        and `e_above_hull` in eV/atom (negative below the hull), the ends `e_above_hull_low` and
        `e_above_hull_high` of its 90% interval, and the phases that it `decomposes_to`. With
        `write`, `file` names its structure. A candidate without a value comes last, and its `note`
        says why. The table's `attrs["failures"]` counts the candidates that lack any value.
    """
    substitutions = parse_substitutions(() if substitute is None else substitute)
    models = [ENERGY_MODEL, *as_list(with_models)]
    items, _ = list_inputs(inputs, structures, id_column)
    candidates = list_candidates(read_inputs(items), substitutions)

    guard = WriteGuard(overwrite, [*as_list(inputs), *models, structures, relax_with])
    table_file = None if out is None else CsvOutput(out, "screen", guard)
    plot_file = None if plot is None else PlotFile(Path(plot), guard)
    files = None if write is None else CandidateFiles(Path(write), candidates, items, overwrite)
    predictor = RowPredictor(models, device, allow_unseen, further_inputs=further_inputs)
    if many := [target.name for target in predictor.targets if target.kind.level.has_many]:
        raise GnnzooError(
            f"a candidate has one row, but {many[0]} has a value for each atom or pair; "
            "write the candidates as structures, and predict it from those"
        )

    relaxer = None
    if relax_with is not None:
        from gnnzoo.workflows.relax.pool import Relaxer  # ASE's optimisers are slow to import

        relaxer = Relaxer(relax_with, device, allow_unseen, jobs)
    # A cell of the wrong size may well lie outside the domain of the model that corrects it.
    volume_model = None if keep_volume else RowPredictor([VOLUME_MODEL], device, allow_unseen=True)
    entries = _structures(candidates, volume_model, relaxer)

    rows = list(predicted_rows(predictor, entries, jobs=jobs))
    for row, entry in zip(rows, entries, strict=True):
        if entry.material and ENERGY in row:
            row |= _hull_cells(row, entry.material)
    columns = [*predictor.columns[:-1], *HULL_COLUMNS, "note"]
    if files:
        columns.insert(-1, "file")
        for row, file in zip(rows, files.write(entries), strict=True):
            row["file"] = file
    rows.sort(key=lambda row: row.get(STABILITY, math.inf))

    table = as_data_frame(columns, rows)
    wanted = {STABILITY, *predictor.columns}
    table.attrs["failures"] = failures = sum(not wanted <= row.keys() for row in rows)
    if plot_file:  # first, since a pipe that closes early, as into `head`, ends the process
        plot_file.write(table)
    if table_file:
        table_file.write(columns, rows)
    if failures:
        log.warning("A value is missing for %s; the note says why", counted(failures, "candidate"))
    return table


def _structures(
    candidates: Sequence[Candidate], volume_model: RowPredictor | None, relaxer: "Relaxer | None"
) -> list[Entry]:
    """Return the structure for which each candidate is predicted, or why there is none."""
    entries: list[Entry] = []
    with progress_bar("Building candidates", len(candidates)) as advance:
        for start in range(0, len(candidates), CHUNK_ITEMS):
            entries += build_structures(candidates[start : start + CHUNK_ITEMS], volume_model)
            advance(len(entries) - start)
    if relaxer is None:
        return entries
    relaxed = []
    with progress_bar("Relaxing", len(entries)) as advance:
        for entry in relaxer.relaxed_entries(entries):
            relaxed.append(entry)
            advance(1)
    return relaxed


def _hull_cells(row: Row, material: Material) -> Row:
    """Return the cells of `HULL_COLUMNS`, and the note, for a row that has a formation energy."""
    try:
        hull, phases = stable_phases().decompose(material.composition)
    except StructureError as error:
        return {"note": _joined(f"no {STABILITY}: {error}", row["note"])}
    cells: Row = {STABILITY + end: row[ENERGY + end] - hull for end in _ENDS if ENERGY + end in row}
    cells["decomposes_to"] = " + ".join(phase.formula for phase in phases)
    if len(phases) == 1:
        # It stays in the hull: a structure that is not its ground state would turn into that.
        known = f"{phases[0].formula} is a known stable phase, so this is measured against itself"
        cells["note"] = _joined(f"{known} ({hull:.3f} eV/atom)", row["note"])
    elif cells[STABILITY] < -SUSPICIOUS_DEPTH:
        doubt = "a value this far below the hull is more likely an error than a discovery"
        cells["note"] = _joined(doubt, row["note"])
    return cells


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
