"""A new model, with its scaling and elements taken from the training rows alone."""

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.targets import Target, pair_types
from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.card import Card, Scaling
from gnnzoo.predictor.heads import Head
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.predictor.scaler import Scaler
from gnnzoo.progress import log
from gnnzoo.train.config import RunConfig
from gnnzoo.train.scalings import fit_scaling, labels_in, with_references


def create(
    config: RunConfig, train_set: StructureDataset, parent: Predictor | None = None
) -> Predictor:
    """Weights are seeded, or the parent's; so is the head of a target that the parent has."""
    if not train_set.targets:
        raise GnnzooError("the training set has no labels")
    kept = [_inherited_head(target, parent) if parent else None for target in train_set.targets]
    fresh = [fit_scaling(target, train_set) for target in train_set.targets]
    materials = [train_set.structures.materials[row] for row in train_set.row_indices]
    numbers = set(np.concatenate([material.sites.numbers for material in materials]).tolist())
    numbers |= {ATOMIC_NUMBERS[symbol] for symbol in parent.card.elements} if parent else set()
    scalings = [h.scaler.scaling if h else s for h, s in zip(kept, fresh, strict=True)]
    fields = {
        "architecture": config.architecture,
        "arguments": config.arguments,
        "graph": config.graph,
        "readout": config.readout,
        "targets": _with_learned_types(train_set.targets, scalings),
        "scalings": scalings,
        "elements": [SYMBOLS[number] for number in sorted(numbers)],
        "seed": config.train.seed,
        "matbench_tasks": parent.card.matbench_tasks if parent else (),
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.train.seed)
        model = Predictor(Card.parse(fields, "model"))
    if parent:
        model.encoder.load_state_dict(parent.encoder.state_dict())
    for head, old in zip(model.heads, kept, strict=True):
        if old:
            head.load_state_dict(old.state_dict())
            if head.target.role == "energy":
                _move_references(model, head, train_set)
    return model


def _with_learned_types(targets: list[Target], scalings: list[Scaling]) -> list[Target]:
    """A type without a training label keeps its place but loses its name, so it is unknown."""
    pairs = [s for t, s in zip(targets, scalings, strict=True) if t.types and t.role is None]
    known = [name if all(name in s.groups for s in pairs) else "" for name in pair_types(targets)]
    if lost := set(pair_types(targets)) - {"", *known}:
        log.warning(
            "No training row has the type %s, so the model lacks it", ", ".join(sorted(lost))
        )
    return [t.model_copy(update={"types": tuple(known)}) if t.types else t for t in targets]


def _inherited_head(target: Target, parent: Predictor) -> Head | None:
    for head in parent.heads:
        old = head.target
        free = {"name": target.name, "unit": old.unit or target.unit, "weight": target.weight}
        if old.name.casefold() == target.name.casefold() and old.model_copy(update=free) == target:
            log.info("%s keeps the parent's head", target.name)
            return head
    log.info("%s gets a new head", target.name)
    return None


def _move_references(model: Predictor, head: Head, train_set: StructureDataset) -> None:
    """Other data may have another zero of energy, or other elements."""
    predictions = infer(model, train_set.structures, train_set.graph_indices)
    errors = labels_in(train_set, head.target) - [p.values[head.target.name] for p in predictions]
    head.scaler = Scaler(head.target, with_references(head.scaler.scaling, train_set, errors))
    scalings = tuple(head.scaler.scaling for head in model.heads)
    model.card = model.card.model_copy(update={"scalings": scalings})
