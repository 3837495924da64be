"""The first steps of `train` and `sweep`: read, choose targets, configure, keep the usable rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gnnzoo.data import champs
from gnnzoo.data.inputs import INPUT_OPTION, FurtherInput, InputConfig
from gnnzoo.data.label_meaning import ParentTargets
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.formulas import check_fit_formulas
from gnnzoo.data.sources.inputs import choose_inputs
from gnnzoo.data.sources.reading import DataOptions, read_source
from gnnzoo.data.targets import (
    ChosenTargets,
    TargetRequest,
    choose_targets,
    column_names,
)
from gnnzoo.data.usable import BadRow, usable_rows
from gnnzoo.errors import GnnzooError, StructureError, prefixed, unknown
from gnnzoo.matbench.tasks import TASKS, Task
from gnnzoo.predictor.card import Card, check_takes_inputs
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log
from gnnzoo.structures.material import Material, are_formulas
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import normalized_name
from gnnzoo.targets.extensive import is_extensive
from gnnzoo.targets.kind import Purpose
from gnnzoo.targets.target import Target, TargetConfig, graph_settings
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import flatten, format_assignments
from gnnzoo.train.configure import check_encoder, check_settings, data_settings, resolve_config
from gnnzoo.train.inheritance import predicts

# Names of columns; or for a list of structures, their labels by name.
TargetNames = str | Sequence[str] | Mapping[str, Sequence[Any]] | None
Point = dict[str, Any]  # the settings that a sweep lays over the fixed ones, by dotted key
OWN_COLUMNS = ("id", "formula", "split", "note")  # of predictions, which also list the inputs


@dataclass(frozen=True)
class _FixedSettings:
    """All that decides a config, but for a sweep's point."""

    model: str | None
    settings: Mapping[str, Any]
    parent: Card | None
    purpose: Purpose
    same_targets: bool
    targets: dict[str, TargetConfig]  # by column
    graph: Mapping[str, Any]  # what the targets need of it
    inputs: Sequence[FurtherInput]
    formulas: bool  # whether the rows have no structures

    def config_at(self, point: Point) -> RunConfig:
        """Return the config at a point, without building its encoder."""
        settings = {**self.settings, **point, **flatten({"graph": self.graph})}
        config = resolve_config(
            self.model, settings, self.parent, self.purpose, self.same_targets, self.formulas
        )
        if data_settings(point).inputs:
            raise GnnzooError(
                "the settings inputs.* say how the data are read, and cannot be swept"
            )
        targets, columns = dict(self.targets), {name.casefold(): name for name in self.targets}
        for name, swept in data_settings(point).targets.items():
            if (column := columns.get(name.casefold())) is None:
                raise unknown("target", name, targets)
            options = targets[column].model_dump() | swept.model_dump(exclude_unset=True)
            targets[column] = TargetConfig.parse(options, f"targets.{column}")
        inputs = {x.name: InputConfig(kind=x.kind, unit=x.unit or None) for x in self.inputs}
        return config.model_copy(update={"targets": targets, "inputs": inputs})


@dataclass(frozen=True)
class TrainingData:
    """A user's usable rows, and the config that suits them.

    `train` needs `data` and `config`. A sweep gets those of each point from `configure` and
    `labelled`, which read nothing again.
    """

    config: RunConfig
    skipped: list[BadRow]
    _fixed: _FixedSettings
    _rows: LabelledData  # with the labels of the chosen columns alone
    _targets: dict[str, Target]  # by column, as they were read
    _auxiliary: Sequence[champs.AuxiliaryFile]

    @property
    def data(self) -> LabelledData:
        """The rows, with the targets that `config` describes."""
        return self.labelled(self.config)

    @property
    def same_targets(self) -> bool:
        """Whether the parent predicts all of the targets already."""
        return self._fixed.same_targets

    def configure(self, point: Point) -> RunConfig:
        """Return the checked config with a point's settings laid over the user's."""
        config = self._fixed.config_at(point)
        check_encoder(config, self._fixed.purpose)
        return config

    def labelled(self, config: RunConfig) -> LabelledData:
        """Return the rows, with the weights and logarithms that a config from `configure` sets."""
        labels = {}
        for column, target in self._targets.items():
            values = self._rows.labels[target]
            if config.targets[column] != self._fixed.targets[column]:
                target = _adjusted(target, config.targets[column], values)
            labels[target] = values
        all_labels = champs.with_auxiliary(labels, self._auxiliary, config.train.auxiliary_weight)
        return replace(self._rows, labels=all_labels, fields=config.graph.fields)


def read_training_data(
    data: Any,
    targets: TargetNames = None,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    parent: Predictor | None = None,
    options: DataOptions | None = None,
    points: Sequence[Point] = (),
) -> TrainingData:
    """Read a user's data, choose their targets, and return the usable rows with their config.

    `settings` have dotted keys. With a sweep's `points`, the config is that of the first, and the
    rows are those that all of them can use.
    """
    settings, options = settings or {}, options or DataOptions()
    card, first = parent.card if parent else None, points[0] if points else {}
    check_settings(model, {**settings, **first}, card)
    of_data = data_settings(settings)
    split_column = of_data.split.column
    asked = TargetRequest(
        column_names(targets), of_data.targets, reserved=[split_column] if split_column else []
    )

    if isinstance(targets, Mapping):
        data = {"structure": list(data), **targets}
    inherited = [target.name for target in card.outputs] if card else []
    columns = [*(asked.names or list(asked.settings) or inherited)]
    _check_input_names(list(of_data.inputs), [*asked.names, *asked.reserved])
    of_card = card.inputs if card else ()
    columns += of_data.inputs or [each.name for each in of_card]
    if card:
        options = replace(options, formulas=card.graph.composition)
    source, inputs = choose_inputs(read_source(data, options, columns), of_data.inputs, of_card)
    for each in inputs:
        log.info("The model takes %s as a further input, a %s", each.name, each.kind)

    task = _matbench_task(source)
    of_parent = None
    if parent:
        can_answer = {x.name for x in of_card} <= {x.name for x in inputs}
        is_near = partial(predicts, parent) if can_answer else None
        of_parent = ParentTargets(parent.card.outputs, is_near)
    chosen = choose_targets(source, asked, of_parent, [task.target] if task else [])
    check_takes_inputs(chosen.targets.values(), inputs)
    if inputs and not chosen.same_as_parent:
        chosen = _with_extensive(chosen, inputs)
    formulas = are_formulas(source.entries)
    if formulas:
        check_fit_formulas(chosen.targets.values())

    # The layers of a new input start from nothing, so they need the rate of a new target.
    same = chosen.same_as_parent and {x.name for x in inputs} == {x.name for x in of_card}
    graph = graph_settings(chosen.targets.values())
    fixed = _FixedSettings(
        model, settings, card, chosen.purpose, same, chosen.settings, graph, inputs, formulas
    )
    configs = [fixed.config_at(first)]
    check_encoder(configs[0], chosen.purpose)
    for point in points[1:]:
        with prefixed(f"at {format_assignments(point)}"):
            configs.append(fixed.config_at(point))

    rows, skipped = usable_rows(
        chosen.source,
        list(chosen.labels.values()),
        [config.graph for config in configs],
        split_column=split_column,
        skip_invalid=options.skip_invalid,
        inputs=inputs,
    )
    auxiliary = []
    if source.pairs and source.pairs.home and any(c.train.auxiliary_weight for c in configs):
        auxiliary = champs.read_auxiliary(source.pairs.home, rows)
    for target in rows.labels:
        if target.kind.is_categorical:
            log.info("%s has the classes %s", target.name, ", ".join(target.kind.class_names))
    rows = _with_origin(rows, chosen, task)
    return TrainingData(configs[0], skipped, fixed, rows, chosen.targets, auxiliary)


def _check_input_names(names: Sequence[str], taken: Sequence[str]) -> None:
    for name in names:
        if normalized_name(name) in map(normalized_name, (*taken, *OWN_COLUMNS)):
            raise GnnzooError(f"the column {name!r} has another use, so it is no {INPUT_OPTION}")


def _with_extensive(chosen: ChosenTargets, inputs: Sequence[FurtherInput]) -> ChosenTargets:
    """Return the targets, with those marked as extensive that are so at equal further inputs.

    Over all rows, what the inputs do to a label may hide that it grows with the cell.
    """
    rows: dict[tuple, dict[int, Material]] = defaultdict(dict)
    for row, entry in enumerate(chosen.source.entries):
        with suppress(StructureError):  # such a row is reported with the other bad ones
            if material := entry.material:
                rows[tuple(each.value_of(material) for each in inputs)][row] = material
    alike = max(rows.values(), key=len, default={})
    labels, settings = dict(chosen.labels), dict(chosen.settings)
    for column, found in chosen.labels.items():
        target = found.target
        if settings[column].extensive is not None or not target.kind.may_be_extensive:
            continue
        known = [r for r in alike if found.values[r] is not None and r not in found.problems]
        if not known:
            continue
        sizes = target.kind.row_numbers(target.kind.encode([found.values[row] for row in known]))
        materials, description = [alike[row] for row in known], f"{target.name} {target.unit}"
        if is_extensive(materials, sizes.tolist(), description, is_total=False):
            log.info("%s grows with the cell, so it is learned as extensive", column)
            labels[column] = found._replace(target=target.model_copy(update={"extensive": True}))
            settings[column] = settings[column].model_copy(update={"extensive": True})
    return chosen._replace(labels=labels, settings=settings)


def _matbench_task(source: Source) -> Task | None:
    """Return the task that these data are, going by their name, or by their column and size."""
    for task in TASKS.values():
        alike = source.name == task.full_name or len(source.entries) == task.rows
        if alike and task.target.name in source.table.columns:
            return task
    return None


def _with_origin(rows: LabelledData, chosen: ChosenTargets, task: Task | None) -> LabelledData:
    """Return the rows with what the model's card is to say of them: their task and their keys."""
    keys = {"keys": chosen.potential_keys} if chosen.potential_keys else {}
    provenance = {**rows.provenance, **keys}
    return replace(rows, matbench_task=task.name if task else None, provenance=provenance)


def _adjusted(target: Target, given: TargetConfig, labels: Sequence[Any]) -> Target:
    """Return the target under other settings. Its unit stays, since its labels are read already."""
    adjusted = given.applied_to(target).model_copy(update={"unit": target.unit})
    if adjusted.log and not target.log:  # encoding refuses a label that has no logarithm
        for chunk in adjusted.kind.level.chunks(labels):
            adjusted.kind.encode(() if chunk is None else chunk)
    return adjusted
