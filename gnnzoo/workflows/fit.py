"""`gnnzoo train`: a user's own data in, a model out."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.duplicates import formula_key, near_copy_groups, structure_groups
from gnnzoo.data.fingerprints import tightening_for
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.labelling import BadRow
from gnnzoo.data.splits import Split, SplitConfig, column_split, random_splits
from gnnzoo.elements import SYMBOLS
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import log
from gnnzoo.report.page import check_report, write_report
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.run import Experiment
from gnnzoo.tables.writing import save_csv
from gnnzoo.train.configure import user_settings
from gnnzoo.train.trainer import is_first_process
from gnnzoo.workflows.cross_validation import FOLDS_FILE, cross_validate
from gnnzoo.workflows.training_data import TargetNames, read_training_data

SKIPPED_FILE = "skipped.csv"
DRAWS = 20
COMMON = 3  # rows; a split should leave an element that has so many to training


def fit(
    data: Any,
    targets: TargetNames = None,
    model: str | None = None,
    *,
    structures: PathLike | None = None,
    id_column: str | None = None,
    parent: PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    overwrite: bool = False,
    jobs: int | None = 1,
) -> Predictor:
    """Train on the columns `targets` of `data`, and return the model; its scores are in its card.

    `data` is a path, a matminer name, a DataFrame or dict of columns, or a list of structures,
    which carry their labels or have them in `targets`, by name. Under DDP, only the first process
    returns.
    """
    ancestor, workers = Parent.load(parent), jobs or available_cores()
    labelled, skipped, resolved, *_ = read_training_data(
        data,
        targets,
        model,
        user_settings(config, settings),
        ancestor.model if ancestor else None,
        structures=structures,
        id_column=id_column,
        skip_invalid=skip_invalid,
        workers=workers,
    )
    out = Path(out or Path("runs") / f"{labelled.name}-{resolved.architecture}")
    guard = WriteGuard(overwrite, [data, structures, parent, config])
    if is_first_process(resolved.train):
        check_report(out, guard)
    sized = resolved.sized_for(len(labelled.ids))
    experiment = Experiment(labelled, sized, ancestor, workers, guard=guard)
    split, folds, remarks = split_rows(labelled, resolved.split, ancestor, workers)
    if skipped or folds:  # they write to the folder before the run does
        written = {SKIPPED_FILE: skipped, FOLDS_FILE: folds}
        experiment.claim(split, out, [name for name, content in written.items() if content])
    if skipped and is_first_process(resolved.train):
        save_csv(out / SKIPPED_FILE, BadRow._fields, (row._asdict() for row in skipped))
    if folds:
        remarks["cross_validation"] = cross_validate(experiment, folds, out, jobs)
    experiment.run(split, out, remarks)
    if not is_first_process(resolved.train):
        raise SystemExit(0)
    log.info(
        "The model and its scores are in %s; see %s", out, write_report(out, overwrite=overwrite)
    )
    return load(out)


def split_rows(
    data: LabelledData, config: SplitConfig, parent: Parent | None, workers: int
) -> tuple[Split, list[Split], dict[str, Any]]:
    """The split of the model that is kept, any folds, and a report of the duplicate rows."""
    learned = parent.learned_rows(data, workers) if parent else np.zeros(len(data.ids), dtype=bool)
    folds = []
    if data.parts is not None:
        split = column_split(data.parts, learned)
        wanted = set(data.parts)
    else:
        groups = row_groups(data, config, workers)
        if config.folds:
            folds = random_splits(groups, config, learned)
            # The model that is kept learns from the test rows too.
            config = config.model_copy(update={"folds": None, "test": 0.0})
        split = _split_with_all_elements(data, groups, config, learned)
        wanted = {name for name in ("validation", "test") if getattr(config, name)}
    remarks = _report_copies(data, structure_groups(data.materials, workers), split)
    if parent and learned.any():
        _report_learned(parent, learned, split, wanted)
        remarks["learned_by_parent"] = int(learned.sum())
    return split, folds, remarks


def row_groups(data: LabelledData, config: SplitConfig, workers: int = 1) -> Sequence[Hashable]:
    """A key for each row. A random split keeps the rows of one key together."""
    if config.group == "formula":
        return [formula_key(material) for material in data.materials]
    if config.group == "system":
        return [tuple(material.composition) for material in data.materials]
    return near_copy_groups(data.materials, config, workers, tightening_for(data.labels)).tolist()


def _split_with_all_elements(
    data: LabelledData, groups: Sequence[Hashable], config: SplitConfig, learned: np.ndarray
) -> Split:
    """The first draw that trains on each common element, since a model refuses any other.

    Near-copies may well be all the rows of an element. If no draw does, the first is returned.
    """
    present = np.zeros((len(groups), len(SYMBOLS)), dtype=bool)
    for row, material in enumerate(data.materials):
        present[row, material.sites.numbers] = True
    present = present[:, present.sum(axis=0) >= COMMON]
    for draw in range(DRAWS if config.group == "structure" else 0):
        seeded = config.model_copy(update={"seed": config.seed + (draw << 32)})
        (split,) = random_splits(groups, seeded, learned)
        if present[split.train].any(axis=0).all():
            return split
    return random_splits(groups, config, learned)[0]


def _report_learned(parent: Parent, learned: np.ndarray, split: Split, wanted: set[str]) -> None:
    log.info(
        "%s has learned %d of these %d rows, so they only train; %d others validate and %d test",
        parent.name, learned.sum(), len(learned), len(split.validation), len(split.test),
    )  # fmt: skip
    for part, lost in {"validation": "intervals", "test": "test scores"}.items():
        if part in wanted and not len(getattr(split, part)):
            log.warning(
                "Too few rows are new to %s to leave any for %s, so the model gets no %s. Add "
                "rows that it has not learned, or train without --from", parent.name, part, lost,
            )  # fmt: skip


def _report_copies(data: LabelledData, copies: np.ndarray, split: Split) -> dict[str, Any]:
    """Find the structures that stand in several rows, and those on both sides of the split."""
    counts = Counter(copies.tolist())
    sides: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, rows in split._asdict().items():
        for row in rows:
            if counts[copies[row]] > 1:
                sides[copies[row]][name].append(data.ids[row])
    leaked = [dict(ids) for ids in sides.values() if len(ids) > 1]
    if leaked:
        example = " and ".join(f"{ids[0]} ({name})" for name, ids in leaked[0].items())
        log.warning(
            "%d structures occur on both sides of the split, which flatters the scores: the first "
            "is %s. metrics.json lists them all", len(leaked), example,
        )  # fmt: skip
    elif sides:
        log.info("%d structures have duplicate rows; the split keeps each on one side", len(sides))
    repeated = [[key for ids in found.values() for key in ids] for found in sides.values()]
    return {"duplicates": repeated, "on_both_sides": leaked}
