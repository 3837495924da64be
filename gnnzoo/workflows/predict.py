"""`gnnzoo predict`: files in, a CSV with one row for each structure out."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.champs.pair_table import is_pair_table
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.sources.reading import Linker
from gnnzoo.data.sources.source import PairRows
from gnnzoo.data.stream import (
    Change,
    Input,
    list_inputs,
    reason_for,
    stream_changed_graphs,
    stream_graphs,
    table_inputs,
    useful_workers,
)
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.formats.paths import is_structure_file
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.inference import NOT_FINITE, Prediction, infer
from gnnzoo.predictor.memory import check_memory
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import log, progress_bar
from gnnzoo.structures.material import Material
from gnnzoo.tables.reading import is_table_file, read_table
from gnnzoo.tables.writing import open_csv, write_csv
from gnnzoo.targets.columns import by_column, target_cells, target_columns
from gnnzoo.targets.target import Target


@cpu_settings()
def predict(
    models: Predictor | PathLike | Sequence[Predictor | PathLike],
    inputs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    structures: PathLike | None = None,
    id_column: str | None = None,
    allow_unseen: bool = False,
    embeddings: bool = False,
    full: bool = False,
    relax_with: Any = None,
    device: str | None = None,
    jobs: int | None = 1,
    overwrite: bool = False,
) -> int:
    """Write the CSV to `out` or to standard output, and return how many structures failed.

    `inputs` are files, folders, patterns or tables. Several models make an ensemble. A table
    of pairs that has the column `id` gives a submission, those ids and their values, unless `full`.
    `relax_with` is a potential, as for `gnnzoo.relax`, that relaxes each structure first.
    A structure outside a model's domain, or the potential's, fails unless `allow_unseen`.
    `out` replaces only earlier, unchanged predictions, unless `overwrite`.
    """
    given = [models] if isinstance(models, Predictor | str | os.PathLike) else list(models)
    names = [Path(x) for x in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    file = None if out is None or Path(out) == Path("-") else Path(out)
    guard = WriteGuard(overwrite, [*names, *given, structures, relax_with])
    if file:
        if is_structure_file(file) or file.suffix.lower() in (".safetensors", ".xlsx", ".gz"):
            raise GnnzooError(f"--out {file}: the output is plain CSV, so name it .csv")
        guard.check(file, "predict")
    members = [model if isinstance(model, Predictor) else load(model) for model in given]
    for member in members if device else ():
        try:
            member.to(device)
        except (RuntimeError, AssertionError) as error:
            raise GnnzooError(f"--device {device}: {error}") from None
    rows = _Rows(members, allow_unseen, embeddings)
    place, pairs, first = Path(structures) if structures else None, None, names[0]
    listed: Sequence[Input]
    if rows.pair_types and len(names) == 1 and is_table_file(first) and first.is_file():
        table = read_table(first)
        if is_pair_table(table) and table.has("id") and not (full or embeddings):
            source = Linker(place, id_column).link("", table, first.parent)
            listed, pairs = source.entries, source.pairs
        else:
            listed = table_inputs(table, first.parent, place, id_column)
    else:
        listed = list_inputs(names, place, id_column)
    columns = ["id", *(target.name for target in rows.targets)] if pairs else rows.columns

    relaxer = None if relax_with is None else _relaxer(relax_with, device, allow_unseen)
    workers = 1 if relaxer else useful_workers(listed, jobs or available_cores())
    records: Iterable[dict] = rows.records(listed, workers, file is not None, relaxer)
    if pairs:
        records = [_submission(pairs, columns[1:], records)]
    if file:
        with guard.replacing(file, "predict") as temporary, open_csv(temporary) as stream:
            write_csv(stream, columns, records)
    else:
        write_csv(sys.stdout, columns, records)
    if rows.failures:
        where = "their values are empty" if pairs else "the note column says why"
        log.warning("%d structures have no prediction; %s", rows.failures, where)
    return rows.failures


def _relaxer(model: Any, device: str | None, allow_unseen: bool) -> Change:
    # ASE's optimizers are slow to import, and most predictions need none.
    from gnnzoo.workflows.potentials import load_potential
    from gnnzoo.workflows.relax import relax_entry

    return partial(relax_entry, load_potential(model, device, allow_unseen))


def _submission(pairs: PairRows, targets: list[str], records: Iterable[dict]) -> dict[str, Any]:
    """The table's ids with their values, in its own order. Notes go to the log."""
    values = {name: np.full(len(pairs.table.lines), np.nan) for name in targets}
    for rows, record in zip(pairs.groups, records, strict=True):
        if record["note"]:
            log.warning("%s: %s", record["id"], record["note"])
        for name in record.keys() & targets:
            values[name][rows] = record[name]
    return {"id": pairs.table.text("id"), **values}


@dataclass
class _Rows:
    members: list[Predictor]
    allow_unseen: bool
    embeddings: bool
    failures: int = 0

    def __post_init__(self) -> None:
        for member in self.members[1:]:
            ours, theirs = (
                [_identity(t) for t in m.card.outputs] for m in (self.members[0], member)
            )
            if ours != theirs:
                raise GnnzooError(f"an ensemble needs equal targets, not {ours} and {theirs}")
        self.targets, self.pair_types = (
            self.members[0].card.outputs,
            self.members[0].card.pair_types,
        )
        self.bounded = set.intersection(*(set(member.card.intervals) for member in self.members))
        width = self.members[0].embedding_width if self.embeddings else 0
        self.embedding_columns = [f"embedding_{index}" for index in range(width)]
        spreads = [f"{c}_spread" for t in self.targets for c in t.columns if len(self.members) > 1]
        middle = [*target_columns(self.targets, self.bounded), *spreads, *self.embedding_columns]
        self.columns = ["id", "formula", *middle, "note"]

    def records(
        self, inputs: Sequence[Input], workers: int, to_file: bool, relaxer: Change | None
    ) -> Iterator[dict]:
        specs = {member.card.graph for member in self.members}
        show = to_file or not sys.stdout.isatty()  # a bar would tear rows on the same screen
        chunks = (
            stream_changed_graphs(inputs, specs, relaxer, self.pair_types)
            if relaxer
            else stream_graphs(inputs, specs, workers, self.pair_types)
        )
        with progress_bar("Predicting", len(inputs), show) as advance:
            for chunk in chunks:
                answers = self._answers(chunk.graphs)
                for entry in chunk.entries:
                    cells = next(answers) if entry.material else self._failure(entry.problem)
                    yield {"id": entry.id, "formula": entry.formula, **cells}
                advance(chunk.inputs)

    def _answers(self, graphs: Mapping[GraphSpec, GraphedStructures]) -> Iterator[dict[str, Any]]:
        """The cells of each row of a chunk."""
        by_member = [m.card.why_unseen(graphs[m.card.graph]) for m in self.members]
        unseen = [next(filter(None, reasons), "") for reasons in zip(*by_member, strict=True)]
        wanted = [row for row, reason in enumerate(unseen) if self.allow_unseen or not reason]
        predictions, problems = self._predictions(graphs, wanted)
        for row, material in enumerate(next(iter(graphs.values())).materials):
            if row in predictions:
                yield self._cells(material, predictions[row], unseen[row])
            else:
                yield self._failure(
                    problems.get(row) or f"{unseen[row]}; --allow-unseen predicts anyway"
                )

    def _predictions(
        self, graphs: Mapping[GraphSpec, GraphedStructures], rows: list[int]
    ) -> tuple[dict[int, tuple[Prediction, ...]], dict[int, str]]:
        """Every member's predictions by row, and the reasons of the rows that have none."""
        if not rows:
            return {}, {}
        try:
            by_member = []
            for member in self.members:
                structures = graphs[member.card.graph]
                chosen = np.flatnonzero(np.isin(structures.graph_rows, rows))
                check_memory(member, structures, chosen)
                by_member.append(infer(member, structures, chosen))
            return dict(zip(rows, zip(*by_member, strict=True), strict=True)), {}
        except Exception as error:  # whatever one structure does, the others are still predicted
            if len(rows) == 1:
                return {}, {rows[0]: reason_for(error)}
        half = len(rows) // 2
        first, second = (self._predictions(graphs, part) for part in (rows[:half], rows[half:]))
        return first[0] | second[0], first[1] | second[1]

    def _failure(self, reason: str) -> dict[str, Any]:
        self.failures += 1
        return {"note": reason}

    def _cells(
        self, material: Material, predictions: Sequence[Prediction], unseen: str
    ) -> dict[str, Any]:
        if not all(prediction.finite for prediction in predictions):
            return self._failure(NOT_FINITE)
        first, means = predictions[0], {}
        cells: dict[str, Any] = {}
        for target in self.targets:
            values = [prediction.values[target.name] for prediction in predictions]
            means[target.name] = sum(values[1:], values[0]) / len(values)
            if len(values) > 1:
                spread = np.std(values, axis=0, ddof=1)
                cells |= by_column(target, spread.max(-1) if target.classes else spread, "_spread")
        bounds = {name: np.mean([p.bounds[name] for p in predictions], 0) for name in self.bounded}
        if self.embeddings:
            cells |= dict(zip(self.embedding_columns, first.embedding, strict=True))
        notes = [*material.notes, *filter(None, [unseen, _disorder_note(material, predictions)])]
        if material.charge and "charge" not in unseen:
            notes.append(f"it has a charge of {material.charge:+g}, which no model sees")
        cells |= target_cells(self.targets, means, bounds, material)
        return cells | {"note": "; ".join(notes)}


def _identity(target: Target) -> tuple[str, ...]:
    return (target.name, target.unit, f"per {target.level}", *target.classes, *(target.types or ()))


def _disorder_note(material: Material, predictions: Sequence[Prediction]) -> str:
    if material.occupancies is None:
        return ""
    spreads = "".join(
        f", {name} spread {np.mean([p.spreads[name] for p in predictions]):.2g}"
        for name in predictions[0].spreads
    )
    return f"disordered: mean of {predictions[0].orderings} ordered supercells{spreads}"
