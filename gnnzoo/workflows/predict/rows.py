"""Run several models on a chunk of structures, and join their answers into one row for each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.inputs import values_for_all, with_values
from gnnzoo.data.stream import Chunk, GraphKind
from gnnzoo.errors import GnnzooError, StructureError, option
from gnnzoo.files import PathLike
from gnnzoo.predictor.answers import Answer, infer_rows
from gnnzoo.predictor.inference import check_device
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.structures.material import Material
from gnnzoo.tables.writing import check_unique
from gnnzoo.targets.columns import target_cells, target_columns
from gnnzoo.targets.scores import Prediction
from gnnzoo.targets.target import Target
from gnnzoo.workflows.output import Row


@dataclass(frozen=True)
class Ensemble:
    """Targets that the same models predict. There is often just one such model."""

    targets: list[Target]
    members: tuple[int, ...]  # places in the list of all models
    with_intervals: set[str]  # the targets for which every member has an interval

    @property
    def columns(self) -> list[str]:
        """The columns of the targets, and those of their spreads if there are several members."""
        columns = target_columns(self.targets, self.with_intervals)
        if len(self.members) > 1:
            columns += [f"{name}_spread" for target in self.targets for name in target.kind.columns]
        return columns

    def cells(self, material: Material, predictions: Sequence[Prediction]) -> Row:
        """Return the cells of `columns`, from a prediction by each member."""
        cells: Row = {}
        means = {}
        for target in self.targets:
            values = [prediction.values[target.name] for prediction in predictions]
            means[target.name] = sum(values[1:], values[0]) / len(values)
            if len(values) > 1:
                cells |= target.kind.spread_cells(values)
        bounds = {
            name: np.mean([prediction.bounds[name] for prediction in predictions], axis=0)
            for name in self.with_intervals
        }
        return cells | target_cells(self.targets, means, bounds, material)


class RowPredictor:
    """Several models as one source of rows. `failures` counts the rows that lack a value.

    `further_inputs` holds values for all rows, which take the place of the rows' own.
    """

    def __init__(
        self,
        models: Sequence[Predictor | PathLike],
        device: str | None = None,
        allow_unseen: bool = False,
        embeddings: bool = False,
        further_inputs: Mapping[str, Any] | None = None,
    ) -> None:
        if not models:
            raise GnnzooError("no model was given")
        self.models = [model if isinstance(model, Predictor) else load(model) for model in models]
        if device:
            check_device(device)
            for model in self.models:
                model.to(device)
        self.device, self.allow_unseen, self.failures = device, allow_unseen, 0
        self.ensembles = _ensembles(self.models)
        self.targets = [target for ensemble in self.ensembles for target in ensemble.targets]
        self.graph_kinds = set(map(_graph_kind, self.models))  # each is built only once
        self.reads_formulas = any(kind.spec.composition for kind in self.graph_kinds)
        inputs = [each for model in self.models for each in model.card.inputs]
        self.inputs = {each.name: each for each in inputs}
        self.input_kinds = {each.name: each.kind for each in inputs}
        self.given = values_for_all(further_inputs, inputs)
        self.pair_types = max(model.card.pair_types for model in self.models)
        width = self.models[0].embedding_width if embeddings else 0
        self.embedding_columns = [f"embedding_{index}" for index in range(width)]
        # Ensembles share the columns that say which atom or pair a row is.
        values = dict.fromkeys(name for ensemble in self.ensembles for name in ensemble.columns)
        self.columns = ["id", "formula", *self.inputs, *values, *self.embedding_columns, "note"]
        check_unique(self.columns)

    def rows(self, chunk: Chunk) -> Iterator[Row]:
        """Yield a row for each entry of the chunk, in order."""
        answers = zip(*(self._answers(model, chunk) for model in self.models), strict=True)
        # Unlike those of the entries, the materials of a model of pairs have their pairs.
        paired = {}
        for kind in (kind for kind in chunk.graphs if kind.pair_types):
            paired = dict(zip(chunk.places(kind), chunk.graphs[kind].materials, strict=True))
        for place, entry in enumerate(chunk.entries):
            if entry.material is None:
                self.failures += 1
                cells = {"note": entry.problem}
            else:
                cells = self._cells(paired.get(place, entry.material), next(answers))
                cells |= self._input_cells(entry.material)
            yield {"id": entry.id, "formula": entry.formula, **cells}

    def _input_cells(self, material: Material) -> Row:
        cells: Row = {}
        for name, each in self.inputs.items():
            with suppress(StructureError):  # the note says why
                cells[name] = each.value_of(with_values(material, self.given))
        return cells

    def _answers(self, model: Predictor, chunk: Chunk) -> list[Answer]:
        """Return the model's answer for each entry of the chunk that has a material."""
        kind = _graph_kind(model)
        answers = {place: Answer(None, reason) for place, reason in chunk.problems[kind].items()}
        if kind in chunk.graphs:
            found = self._graph_answers(model, chunk.graphs[kind])
            answers |= zip(chunk.places(kind), found, strict=True)
        return [answers[place] for place in sorted(answers)]

    def _graph_answers(self, model: Predictor, structures: GraphedStructures) -> list[Answer]:
        """Return the model's answer for each of the structures."""
        materials = [with_values(material, self.given) for material in structures.materials]
        structures = replace(structures, materials=materials)
        unseen = model.why_unseen(structures)
        unusable = list(map(model.card.why_unusable, materials))
        allowed = [row for row, reason in enumerate(unseen) if self.allow_unseen or not reason]
        wanted = [row for row in allowed if not unusable[row]]
        found = dict(zip(wanted, infer_rows(model, structures, wanted), strict=True))
        advice = f"{option('allow_unseen')} predicts anyway"
        return [
            Answer(found[row].prediction, found[row].note or reason)
            if row in found
            else Answer(None, unusable[row] or f"{reason}; {advice}")
            for row, reason in enumerate(unseen)
        ]

    def _cells(self, material: Material, answers: Sequence[Answer]) -> Row:
        """Return a structure's values and note. An ensemble gives values only if all of it does."""
        cells: Row = {}
        answered: dict[int, Prediction] = {}
        missing: dict[str, list[str]] = defaultdict(list)  # the names of targets, by reason
        for ensemble in self.ensembles:
            predictions = {i: p for i in ensemble.members if (p := answers[i].prediction)}
            if failed := [answers[i].note for i in ensemble.members if i not in predictions]:
                missing[failed[0]] += [target.name for target in ensemble.targets]
            else:
                cells |= ensemble.cells(material, list(predictions.values()))
                answered |= predictions
        if missing:
            self.failures += 1
        if not answered:
            return {"note": next(iter(missing))}
        if self.embedding_columns and 0 in answered:
            cells |= zip(self.embedding_columns, answered[0].embedding, strict=True)
        notes = [f"no {' or '.join(names)}: {reason}" for reason, names in missing.items()]
        unseen = next(filter(None, (answers[index].note for index in answered)), "")
        of_orderings = [p for i, p in answered.items() if not self.models[i].card.graph.composition]
        notes += [*material.notes, unseen, _disorder_note(material, of_orderings)]
        if material.charge and "charge" not in unseen:
            notes.append(f"it has a charge of {material.charge:+g}, which no model sees")
        return cells | {"note": "; ".join(filter(None, notes))}


def _graph_kind(model: Predictor) -> GraphKind:
    return GraphKind(model.card.graph, model.card.pair_types)


def _ensembles(models: Sequence[Predictor]) -> list[Ensemble]:
    """Group the models' targets by which models predict them, and refuse what cannot be joined."""
    targets: dict[str, Target] = {}
    members: dict[str, list[int]] = defaultdict(list)
    for index, model in enumerate(models):
        for target in model.card.outputs:
            first = targets.setdefault(target.name, target)
            if first.kind.identity != target.kind.identity:
                raise GnnzooError(
                    "models that predict the same name are averaged, and an ensemble needs equal "
                    f"targets, not {first.kind.identity} and {target.kind.identity}"
                )
            members[target.name].append(index)
    for name, indices in members.items():
        needs = {tuple(sorted(each.name for each in models[i].card.inputs)) for i in indices}
        if len(needs) > 1:
            listed = " and ".join(str(list(names)) for names in sorted(needs))
            raise GnnzooError(
                f"the models of {name} would be averaged, but they take different inputs: {listed}"
            )
    levels = {target.kind.level.name for target in targets.values() if target.kind.level.has_many}
    if len(levels) > 1 or len({model.card.pair_types for model in models} - {()}) > 1:
        raise GnnzooError(
            "these models cannot share a table, since their rows stand for different atoms or "
            "pairs; predict with each alone"
        )
    groups: dict[tuple[int, ...], list[Target]] = defaultdict(list)
    for name, target in targets.items():
        groups[tuple(members[name])].append(target)
    return [
        Ensemble(
            group,
            indices,
            {t.name for t in group if all(t.name in models[i].card.intervals for i in indices)},
        )
        for indices, group in groups.items()
    ]


def _disorder_note(material: Material, predictions: Sequence[Prediction]) -> str:
    if material.occupancies is None or not predictions:
        return ""
    spreads = defaultdict(list)
    for prediction in predictions:
        for name, spread in prediction.spreads.items():
            spreads[name].append(spread)
    listed = "".join(f", {name} spread {np.mean(values):.2g}" for name, values in spreads.items())
    return f"disordered: mean of {predictions[0].orderings} ordered supercells{listed}"
