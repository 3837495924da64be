"""A new model, with its scaling and domain taken from the training rows alone."""

from typing import Any

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.learned import remember
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.card import Card, Scaling
from gnnzoo.predictor.domain import Domain
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.predictor.scaler import Scaler
from gnnzoo.progress import log
from gnnzoo.targets.target import Target, pair_types
from gnnzoo.train.config import RunConfig
from gnnzoo.train.inheritance import inherited_head
from gnnzoo.train.scalings import fit_scaling, labels_in, with_references


def create(
    config: RunConfig, train_set: StructureDataset, parent: Predictor | None = None
) -> Predictor:
    """Weights are seeded, or the parent's; so is the head of a target that the parent has."""
    if not train_set.targets:
        raise GnnzooError("the training set has no labels")
    kept = [inherited_head(t, parent, train_set) if parent else None for t in train_set.targets]
    fresh = [fit_scaling(target, train_set) for target in train_set.targets]
    scalings = [h.scaler.scaling if h else s for h, s in zip(kept, fresh, strict=True)]
    fields = {
        "architecture": config.architecture,
        "arguments": config.arguments,
        "graph": config.graph,
        "readout": config.readout,
        "targets": _with_learned_types(train_set.targets, scalings),
        "scalings": scalings,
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
            if model.heads[index].target.role == "energy":
                _move_references(model, index, train_set)
    return model


def covered_by(train_set: StructureDataset) -> dict[str, Any]:
    """The card's `elements` and `domain`. A parent's do not count, as fine-tuning forgets them."""
    structures, rows = train_set.structures, train_set.row_indices
    numbers = np.unique(np.concatenate([structures.materials[row].sites.numbers for row in rows]))
    names = [target.name for target in train_set.targets if target.level == "structure"]
    return {
        "elements": tuple(SYMBOLS[number] for number in numbers),
        "domain": Domain.fit(structures, rows, train_set.graph.differentiable, names),
    }


def _with_learned_types(targets: list[Target], scalings: list[Scaling]) -> list[Target]:
    """A type without a training label keeps its place but loses its name, so it is unknown."""
    pairs = [s for t, s in zip(targets, scalings, strict=True) if t.types and t.role is None]
    known = [name if all(name in s.groups for s in pairs) else "" for name in pair_types(targets)]
    if lost := set(pair_types(targets)) - {"", *known}:
        log.warning(
            "No training row has the type %s, so the model lacks it", ", ".join(sorted(lost))
        )
    return [t.model_copy(update={"types": tuple(known)}) if t.types else t for t in targets]


def _move_references(model: Predictor, index: int, train_set: StructureDataset) -> None:
    """Other data may have another zero of energy, or other elements."""
    head = model.heads[index]
    predictions = infer(model, train_set.structures, train_set.graph_indices)
    errors = labels_in(train_set, head.target) - [p.values[head.target.name] for p in predictions]
    scaling = with_references(head.scaler.scaling, train_set, errors)
    for member in model.members:
        member.heads[index].scaler = Scaler(head.target, scaling)
    scalings = tuple(head.scaler.scaling for head in model.heads)
    model.card = model.card.model_copy(update={"scalings": scalings})
