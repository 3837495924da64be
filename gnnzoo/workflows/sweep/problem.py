"""What all runs of a sweep share: the data, their split, and the settings that are not swept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.labelling import BadRow
from gnnzoo.data.splits import Split
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.files import PathLike
from gnnzoo.matbench.loading import task_file
from gnnzoo.matbench.tasks import Task
from gnnzoo.progress import log
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.run import Experiment
from gnnzoo.targets.target import Target, TargetConfig
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import flatten
from gnnzoo.train.configure import Purpose, configure
from gnnzoo.train.trainer import process_count
from gnnzoo.workflows.benchmark import checked_folds, refuse_leak, refuse_learned_rows, task_config
from gnnzoo.workflows.fit import split_rows
from gnnzoo.workflows.sweep.criterion import Criterion
from gnnzoo.workflows.sweep.space import Point
from gnnzoo.workflows.task_run import TaskRun, load_experiment
from gnnzoo.workflows.training_data import TargetNames, read_training_data

AUXILIARY_WEIGHT = "train.auxiliary_weight"


@dataclass(frozen=True)
class Problem:
    data: LabelledData
    splits: dict[int | None, Split]  # by Matbench fold, or under None; none has a test row
    model: str | None
    settings: dict[str, Any]  # the user's, less those that are swept
    read_with: RunConfig
    parent: Parent | None
    purpose: Purpose = "properties"
    same_targets: bool = False
    skipped: Sequence[BadRow] = ()
    remarks: dict[str, Any] = field(default_factory=dict)

    @property
    def is_task(self) -> bool:
        return None not in self.splits

    @cached_property
    def criterion(self) -> Criterion:
        targets = tuple(
            target
            for target in self.data.labels
            if target.role != "auxiliary"
            and all(self._validation_labels(target, split).size for split in self.splits.values())
        )
        if not targets:
            raise GnnzooError(
                f"{self.data.name}: a sweep chooses on validation rows, and there are none; set "
                "split.validation above 0, or mark some in the split's column"
            )
        return Criterion(targets)

    def warn_of_missing_classes(self) -> None:
        """Without a rare class, a model that never predicts it has a perfect score."""
        for target, split in product(self.criterion.targets, self.splits.values()):
            found = self._validation_labels(target, split) if target.classes else ()
            if missing := [name for k, name in enumerate(target.classes) if k not in found]:
                log.warning(
                    "No validation row has %s=%s, so the choice ignores it; raise split.validation",
                    target.name,
                    " or ".join(missing),
                )

    def config(self, point: Point) -> RunConfig:
        """Every setting at a point, checked."""
        settings = self.settings | point
        if self.is_task:
            config = _task_config(self.model, settings, self.parent)
        else:
            card = self.parent.model.card if self.parent else None
            config = configure(
                self.model,
                settings,
                parent=card,
                purpose=self.purpose,
                same_targets=self.same_targets,
            )
            config = config.model_copy(update={"targets": self._target_settings(point)})
        if process_count(config.train) > 1:
            raise GnnzooError("each run of a sweep takes one device; --jobs runs several at once")
        if config.graph.bonds and not self.read_with.graph.bonds:
            raise GnnzooError("bonds decide which rows can be used, so list their model first")
        return config

    def as_resolved(self, point: Point, config: RunConfig) -> Point:
        """The values as the config holds them, so that a cutoff of 4 and one of 4.0 are one."""
        resolved = flatten(config.model_dump(mode="json"))
        by_lower_case = {key.casefold(): value for key, value in resolved.items()}
        return {key: resolved.get(key, by_lower_case.get(key.casefold())) for key in point}

    def experiment(self, config: RunConfig, seed: int | None = None) -> Experiment:
        if seed is not None:
            train = config.train.model_copy(update={"seed": seed})
            config = config.model_copy(update={"train": train})
        return Experiment(self._data_for(config), config.sized_for(len(self.data.ids)), self.parent)

    def _validation_labels(self, target: Target, split: Split) -> np.ndarray:
        given = [self.data.labels[target][row] for row in split.validation]
        arrays = [given] if target.level == "structure" else given
        values = np.concatenate([[], *(target.encode(a).ravel() for a in arrays if a is not None)])
        return values[~np.isnan(values)]

    def _target_settings(self, point: Point) -> dict[str, TargetConfig]:
        targets = dict(self.read_with.targets)
        columns = {column.casefold(): column for column in targets}
        for key in filter(_is_of_target, point):
            name, _, option = key.removeprefix("targets.").rpartition(".")
            if (column := columns.get(name.casefold())) is None:
                raise unknown("target", name, targets)
            options = targets[column].model_dump() | {option: point[key]}
            targets[column] = TargetConfig.parse(options, f"targets.{column}")
        return targets

    def _data_for(self, config: RunConfig) -> LabelledData:
        """The labels as they would have been read with this config."""
        given = {column.casefold(): options for column, options in config.targets.items()}
        weight, read_weight = config.train.auxiliary_weight, self.read_with.train.auxiliary_weight
        labels = {}
        for target, values in self.data.labels.items():
            changes: dict[str, Any] = {} if weight else {"parts": None}
            if target.role == "auxiliary":
                if not weight:
                    continue
                changes["weight"] = (target.weight or 0) * (weight / read_weight)
            elif options := given.get(target.name.casefold()):
                changes |= options.fields_for(target.role)
            changed = Target.parse(target.model_dump() | changes, f"targets.{target.name}")
            if changed.log and not target.log:  # refuses a label that has no logarithm
                for part in [values] if target.level == "structure" else values:
                    changed.encode(() if part is None else part)
            labels[changed] = values
        return replace(self.data, labels=labels)


def task_problem(
    task: Task,
    model: str | None,
    settings: dict[str, Any],
    first: Point,
    parent: Parent | None,
    *,
    folds: Sequence[int] | None,
    data_dir: PathLike | None,
) -> Problem:
    """The rows are those of `bench --validate`."""
    folds = checked_folds([0] if folds is None else folds)
    config = _task_config(model, settings | first, parent)
    refuse_leak(task, parent)
    file = task_file(task, Path(data_dir) if data_dir else None)
    run = TaskRun(task, file, config, parent=None, validate=True, folder=Path())
    try:
        refuse_learned_rows(run, parent)
        run.warn_if_unofficial()
        splits: dict[int | None, Split] = {fold: run.split(fold) for fold in folds}
        return Problem(run.experiment.data, splits, model, settings, config, parent)
    finally:
        load_experiment.cache_clear()


def data_problem(
    source: Any,
    targets: TargetNames,
    model: str | None,
    settings: dict[str, Any],
    first: Point,
    parent: Parent | None,
    *,
    structures: PathLike | None,
    id_column: str | None,
    skip_invalid: bool,
    workers: int,
) -> Problem:
    """The rows are those of `train`, less its test rows."""
    if settings.get("split.folds"):
        raise GnnzooError(
            "split.folds makes every row a test row, and a sweep uses none; "
            "set split.folds=null, and raise split.validation for a steadier choice"
        )
    # The labels are read once and plainly; each point then puts its own options on them.
    plain = {key: value for key, value in first.items() if not _is_of_target(key)}
    if AUXILIARY_WEIGHT in plain:
        plain[AUXILIARY_WEIGHT] = 1.0
    data, skipped, config, purpose, same_targets = read_training_data(
        source,
        targets,
        model,
        settings | plain,
        parent.model if parent else None,
        structures=structures,
        id_column=id_column,
        skip_invalid=skip_invalid,
        workers=workers,
    )
    split, _, remarks = split_rows(data, config.split, parent, workers)
    splits: dict[int | None, Split] = {None: split._replace(test=split.test[:0])}
    return Problem(
        data, splits, model, settings, config, parent, purpose, same_targets, skipped, remarks
    )


def _task_config(
    model: str | None, settings: Mapping[str, Any], parent: Parent | None
) -> RunConfig:
    config = task_config(model, dict(settings), parent, validate=True)
    if not isinstance(config, RunConfig):
        raise GnnzooError(f"{model} is a baseline for `bench`, and a sweep trains networks")
    return config


def _is_of_target(key: str) -> bool:
    return key.startswith("targets.")
