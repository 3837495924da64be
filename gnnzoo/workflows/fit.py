"""`gnnzoo train`: a user's own data in, a model out."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.duplicates import formula_key, structure_groups
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.columns import Labels, TargetConfig, read_labels
from gnnzoo.data.sources.labelling import BadRow, column_names, labelled_rows, only_label_column
from gnnzoo.data.sources.reading import read_source
from gnnzoo.data.sources.source import Source
from gnnzoo.data.splits import Split, SplitConfig, column_split, random_splits
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.columns import save_csv
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import log
from gnnzoo.train.config import RunConfig
from gnnzoo.train.configure import configure
from gnnzoo.train.trainer import is_first_process
from gnnzoo.workflows.cross_validation import cross_validate
from gnnzoo.workflows.parent import Parent
from gnnzoo.workflows.run import Experiment

SKIPPED_FILE = "skipped.csv"


def fit(
    data: Any,
    targets: str | Sequence[str] | Mapping[str, Sequence[Any]] | None = None,
    model: str | None = None,
    *,
    structures: PathLike | None = None,
    id_column: str | None = None,
    parent: PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    jobs: int | None = 1,
) -> Predictor:
    """Train on the columns `targets` of `data`, and return the model; its scores are in its card.

    `data` is a path, a matminer name, a DataFrame or dict of columns, or a list of structures,
    which carry their labels or have them in `targets`, by name. Under DDP, only the first process
    returns.
    """
    ancestor = Parent.load(parent)
    card = ancestor.model.card if ancestor else None
    resolved = configure(model, settings, config=config, parent=card)
    if isinstance(targets, Mapping):
        data = {"structure": list(data), **targets}
    names = column_names(resolved.targets if targets is None else targets)
    workers = jobs or available_cores()
    inherited = [target.name for target in card.targets] if card else []
    source = read_source(data, structures, id_column, names or inherited, workers)
    names = names or [name for name in inherited if source.table.has(name)]
    names = names or [only_label_column(source, resolved.split.column)]
    resolved = resolved.model_copy(update={"targets": _target_settings(source, names, resolved)})
    task = _matbench_task(source)
    columns = _label_columns(source, resolved.targets, task, card)
    labelled, skipped = labelled_rows(source, columns, resolved.split.column, skip_invalid)
    labelled = replace(labelled, matbench_task=task)
    for target in labelled.labels:
        if target.classes:
            log.info("%s has the classes %s", target.name, ", ".join(target.classes))

    out = Path(out or Path("runs") / f"{labelled.name}-{resolved.architecture}")
    experiment = Experiment(labelled, resolved.sized_for(len(labelled.ids)), ancestor, workers)
    copies = structure_groups(labelled.materials, workers)
    groups = _groups(labelled, copies, resolved.split)
    folds = random_splits(groups, resolved.split) if resolved.split.folds else []
    split = _final_split(labelled, groups, resolved)
    remarks: dict[str, Any] = _report_copies(labelled, copies, split)
    experiment.claim(split, out, [SKIPPED_FILE] if skipped else [])
    if skipped and is_first_process(resolved.train):
        save_csv(out / SKIPPED_FILE, BadRow._fields, (row._asdict() for row in skipped))
    if folds:
        remarks["cross_validation"] = cross_validate(experiment, folds, out, jobs)
    experiment.run(split, out, remarks)
    if not is_first_process(resolved.train):
        raise SystemExit(0)
    log.info("The model and its scores are in %s", out)
    return load(out)


def _target_settings(
    source: Source, names: list[str], config: RunConfig
) -> dict[str, TargetConfig]:
    """The user's settings for each target, under its column's own spelling."""
    find, unsaid = source.table.find, TargetConfig()
    columns = dict.fromkeys(map(find, names), unsaid)
    given = {find(name): options for name, options in config.targets.items() if options != unsaid}
    for column in given.keys() - columns.keys():
        raise GnnzooError(f"targets.{column} is set, but {column!r} is not a --target")
    return columns | given


def _label_columns(
    source: Source, settings: Mapping[str, TargetConfig], task: str | None, parent: Card | None
) -> list[Labels]:
    known = [*([TASKS[task].target] if task else []), *(parent.targets if parent else [])]
    by_name = {target.name.casefold(): target for target in known}
    return [
        read_labels(source.table, column, source.entries, given, by_name.get(column.casefold()))
        for column, given in settings.items()
    ]


def _matbench_task(source: Source) -> str | None:
    """The task that these data are, going by their name or by their column and size."""
    for task in TASKS.values():
        alike = source.name == task.full_name or len(source.entries) == task.rows
        if alike and task.target.name in source.table.columns:
            return task.name
    return None


def _groups(data: LabelledData, copies: np.ndarray, config: SplitConfig) -> Sequence[Hashable]:
    if config.group == "formula":
        return [formula_key(material) for material in data.materials]
    if config.group == "system":
        return [tuple(material.composition) for material in data.materials]
    return copies.tolist()


def _final_split(data: LabelledData, groups: Sequence[Hashable], config: RunConfig) -> Split:
    if data.parts is None:
        # After cross-validation, the model that is kept learns from the test rows too.
        no_test = {"folds": None, "test": 0.0} if config.split.folds else {}
        return random_splits(groups, config.split.model_copy(update=no_test))[0]
    return column_split(data.parts)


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
