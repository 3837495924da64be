"""A new model, with its scaling and domain taken from the training rows alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset, check_is_dataset
from gnnzoo.data.inputs import FurtherInput
from gnnzoo.data.splits.learned import remember
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.domain import Domain, family_limits, fraction_limits
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log
from gnnzoo.structures.material import Material
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import Target, purpose_of, with_learned_types
from gnnzoo.train.config import RunConfig
from gnnzoo.train.edited_graphs import check_edits
from gnnzoo.train.inheritance import inherited_head
from gnnzoo.train.new_heads import start_new_heads


def create(
    config: RunConfig, train_set: StructureDataset, parent: Predictor | None = None
) -> Predictor:
    """Build an untrained model for the targets of a data set.

    Args:
        config: The architecture and its settings, from `gnnzoo.configure`.
        train_set: The training rows. They alone decide the scale of each target and the model's
            domain.
        parent: A model to fine-tune. The new one starts from its encoder, and from its head for
            any target that is the same quantity or follows it closely.

    Returns:
        The model. Its other weights are random, and follow from `config.train.seed`.
    """
    check_is_dataset(train_set)
    if not train_set.targets:
        raise GnnzooError("the training set has no labels")
    kept = [inherited_head(t, parent, train_set) if parent else None for t in train_set.targets]
    inputs = _fit_inputs(train_set, parent.card.inputs if parent else ())
    if parent and (lost := _lost_inputs(parent.card.inputs, inputs)):
        log.warning(
            "The parent's heads need the input %s as it had it. Without such a column, none of "
            "them is kept or compared with", lost[0],
        )  # fmt: skip
        kept = [None] * len(kept)
    fresh = _fit_scalings(train_set)
    scalings = [head.scaling if head else new for head, new in zip(kept, fresh, strict=True)]
    fields = {
        "architecture": config.architecture,
        "arguments": config.arguments,
        "graph": config.graph,
        "readout": config.readout,
        "targets": with_learned_types(train_set.targets, scalings),
        "scalings": scalings,
        "inputs": inputs,
        "members": config.train.members or 1,
        **covered_by(train_set),
        "seed": config.train.seed,
        "matbench_tasks": parent.card.matbench_tasks if parent else (),
        "learned": remember(parent.card.learned if parent else (), train_set),
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.train.seed)
        model = Predictor(Card.parse(fields, "model"))
    if parent:
        heads = {index: parent.heads.index(old) for index, old in enumerate(kept) if old}
        model.take_weights(parent, heads)
        for index in heads:
            _adapt_scaling(model, index, train_set)
        if purpose_of(model.card.targets) == "properties":
            start_new_heads(model, parent, [k for k, old in enumerate(kept) if not old], train_set)
        for target, old in zip(model.card.targets, kept, strict=True):
            log.info("%s %s", target.name, _origin_of_head(target, bool(old), model, parent))
    check_edits(train_set, model.encoder)
    return model


def covered_by(train_set: StructureDataset) -> dict[str, Any]:
    """Return the card's `elements`, its `fractions` and, for structures, its `domain`.

    A parent's do not count, since fine-tuning forgets what it does not see.
    """
    structures, rows = train_set.structures, train_set.row_indices
    numbers = np.unique(np.concatenate([m.sites.numbers for m in _materials(train_set)]))
    names = [target.name for target in train_set.targets if not target.kind.level.has_many]
    elements = tuple(SYMBOLS[number] for number in numbers)
    if train_set.graph.composition:
        return {"elements": elements, "fractions": fraction_limits(_materials(train_set))}
    is_potential = train_set.graph.differentiable  # which is asked for the parts of its frames too
    return {
        "elements": elements,
        "domain": Domain.fit(structures, rows, is_potential, names),
        "fractions": {} if is_potential else family_limits(_materials(train_set)),
    }


def _origin_of_head(target: Target, is_kept: bool, model: Predictor, parent: Predictor) -> str:
    if is_kept:
        return "keeps the parent's head"
    if old := model.card.related.get(target.name):
        return f"follows the parent's {old}, and starts from that head"
    alike = [x.name for x in parent.card.outputs if x.kind.shape == target.kind.shape]
    if target.kind.shape and alike and target.name not in alike:
        return f"gets a new head; if it is the parent's {alike[0]}, give its column that name"
    return "gets a new head"


def _fit_inputs(
    train_set: StructureDataset, of_parent: Sequence[FurtherInput]
) -> list[FurtherInput]:
    """Return the further inputs with the ranges and categories of the training rows."""
    materials, old = _materials(train_set), {_identity(each): each for each in of_parent}
    return [each.fitted_to(materials, old.get(_identity(each))) for each in train_set.inputs]


def _lost_inputs(of_parent: Sequence[FurtherInput], inputs: Sequence[FurtherInput]) -> list[str]:
    """Return the names of the parent's inputs that the new model lacks, or reads differently."""
    scales = {_identity(each): each.scale for each in inputs}
    return [each.name for each in of_parent if scales.get(_identity(each)) != each.scale]


def _identity(further: FurtherInput) -> tuple[str, ...]:
    return further.name.casefold(), further.kind, further.unit


def _fit_scalings(train_set: StructureDataset) -> list[Scaling]:
    labels = {target: _labels(train_set, target) for target in train_set.targets}
    for target, values in labels.items():
        if np.isnan(values).all():
            raise GnnzooError(f"no training row has a value for {target.name!r}")
    materials = _materials(train_set)
    return [target.kind.fit_scaling(labels, materials) for target in labels]


def _adapt_scaling(model: Predictor, index: int, train_set: StructureDataset) -> None:
    """Let the kind of an inherited head move its scaling to the new training rows."""
    head = model.heads[index]

    def residuals() -> np.ndarray:
        predictions = infer(model, train_set.structures, train_set.graph_indices)
        values = head.target.kind.level.join([p.values[head.target.name] for p in predictions])
        return _labels(train_set, head.target) - values

    scaling = head.target.kind.adapt_scaling(head.scaling, _materials(train_set), residuals)
    for member in model.members:
        member.heads[index].scaling = scaling
    model.card = model.card.model_copy(update={"scalings": tuple(h.scaling for h in model.heads)})


def _materials(dataset: StructureDataset) -> list[Material]:
    return [dataset.structures.materials[row] for row in dataset.row_indices]


def _labels(dataset: StructureDataset, target: Target) -> np.ndarray:
    """Return the labels of the rows, or of their atoms or pairs, end to end."""
    labels = dataset.labels[target]
    return target.kind.level.join([labels[row] for row in dataset.row_indices])
