"""`gnnzoo predict`: files in, a CSV with one row for each structure out."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gnnzoo.data.sources.pair_table import is_pair_table
from gnnzoo.data.sources.reading import Linker
from gnnzoo.data.sources.source import PairRows
from gnnzoo.data.stream import (
    Change,
    Input,
    list_inputs,
    stream_changed_graphs,
    stream_graphs,
    table_inputs,
    useful_workers,
)
from gnnzoo.data.structures.material import Material
from gnnzoo.data.structures.names import is_structure_file
from gnnzoo.data.tables.reading import is_table_file, read_table
from gnnzoo.data.targets import Target
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.columns import by_column, save_csv, target_cells, target_columns, write_csv
from gnnzoo.predictor.inference import Prediction, infer
from gnnzoo.predictor.predictor import NOT_FINITE, Predictor, load, unseen_elements
from gnnzoo.progress import log, progress_bar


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
) -> int:
    """Write the CSV to `out` or to standard output, and return how many structures failed.

    `inputs` are files, folders, patterns or tables. Several models make an ensemble. A table
    of pairs that has the column `id` gives a submission, those ids and their values, unless `full`.
    `relax_with` is a potential, as for `gnnzoo.relax`, that relaxes each structure first.
    """
    given = [models] if isinstance(models, Predictor | str | os.PathLike) else list(models)
    names = [Path(x) for x in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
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
    to_screen = out is None or Path(out) == Path("-")
    if out and not to_screen:
        _check_out(Path(out), names, columns)

    relaxer = None if relax_with is None else _relaxer(relax_with, device)
    workers = 1 if relaxer else useful_workers(listed, jobs or available_cores())
    records: Iterable[dict] = rows.records(listed, workers, not to_screen, relaxer)
    if pairs:
        records = [_submission(pairs, columns[1:], records)]
    if out and not to_screen:
        save_csv(Path(out), columns, records)
    else:
        write_csv(sys.stdout, columns, records)
    if rows.failures:
        where = "their values are empty" if pairs else "the note column says why"
        log.warning("%d structures have no prediction; %s", rows.failures, where)
    return rows.failures


def _relaxer(model: Any, device: str | None) -> Change:
    # ASE's optimizers are slow to import, and most predictions need none.
    from gnnzoo.workflows.potentials import load_potential
    from gnnzoo.workflows.relax import relax_entry

    return partial(relax_entry, load_potential(model, device))


def _submission(pairs: PairRows, targets: list[str], records: Iterable[dict]) -> dict[str, Any]:
    """The table's ids with their values, in its own order. Notes go to the log."""
    values = {name: np.full(len(pairs.table.lines), np.nan) for name in targets}
    for rows, record in zip(pairs.groups, records, strict=True):
        if record["note"]:
            log.warning("%s: %s", record["id"], record["note"])
        for name in record.keys() & targets:
            values[name][rows] = record[name]
    return {"id": pairs.table.text("id"), **values}


@contextmanager
def _beside(workers: int) -> Iterator[None]:
    """Leave most cores to the workers: reading takes three times as long as the network."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if workers <= 1 else max(1, workers // 3))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _check_out(out: Path, inputs: Sequence[Path], columns: Sequence[str]) -> None:
    if is_structure_file(out) or out.suffix.lower() in (".safetensors", ".xlsx", ".gz"):
        raise GnnzooError(f"--out {out}: the output is plain CSV, so name it .csv")
    if not out.exists():
        return
    if not out.is_file():
        raise GnnzooError(f"--out {out} is not a file; leave --out away for standard output")
    with out.open("rb") as file:
        header = file.readline(10**6)
    ours = rb"(id,formula,.*,note|%s)\s*" % re.escape(",".join(columns).encode())
    is_other_table = re.search(rb"[,;\t]", header) and not re.fullmatch(ours, header)
    if is_other_table or any(path.exists() and out.samefile(path) for path in inputs):
        raise GnnzooError(f"--out {out} is an input or another table, and would be overwritten")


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
        self.seen = set.intersection(*(set(member.card.elements) for member in self.members))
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
        with _beside(workers), progress_bar("Predicting", len(inputs), show) as advance:
            for chunk in chunks:
                by_member = [
                    infer(m, chunk.graphs[m.card.graph]) for m in self.members if chunk.graphs
                ]
                by_row = zip(*by_member, strict=True)
                for entry in chunk.entries:
                    cells = (
                        self._cells(entry.material, next(by_row))
                        if entry.material
                        else self._failure(entry.problem)
                    )
                    yield {"id": entry.id, "formula": entry.formula, **cells}
                advance(chunk.inputs)

    def _failure(self, reason: str) -> dict[str, Any]:
        self.failures += 1
        return {"note": reason}

    def _cells(self, material: Material, predictions: Sequence[Prediction]) -> dict[str, Any]:
        unseen = unseen_elements(material, self.seen)
        if unseen and not self.allow_unseen:
            return self._failure(f"{unseen}; --allow-unseen predicts anyway")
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
