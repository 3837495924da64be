"""A new model, with its scaling and elements taken from the training rows alone."""

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.targets import Target
from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.card import Card, Scaling
from gnnzoo.predictor.head import Head, unscaled
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log
from gnnzoo.train.config import RunConfig


def create(
    config: RunConfig, train_set: StructureDataset, parent: Predictor | None = None
) -> Predictor:
    """Weights are seeded, or the parent's; so is the head of a target that the parent has."""
    if not train_set.targets:
        raise GnnzooError("the training set has no labels")
    kept = [_inherited_head(target, parent) if parent else None for target in train_set.targets]
    fresh = [_fit_scaling(target, train_set) for target in train_set.targets]
    materials = [train_set.structures.materials[row] for row in train_set.row_indices]
    numbers = set(np.concatenate([material.sites.numbers for material in materials]).tolist())
    numbers |= {ATOMIC_NUMBERS[symbol] for symbol in parent.card.elements} if parent else set()
    card = Card(
        architecture=config.architecture,
        arguments=config.arguments,
        graph=config.graph,
        readout=config.readout,
        targets=tuple(train_set.targets),
        scalings=tuple(h.scaling if h else s for h, s in zip(kept, fresh, strict=True)),
        elements=tuple(SYMBOLS[number] for number in sorted(numbers)),
        seed=config.train.seed,
        matbench_tasks=parent.card.matbench_tasks if parent else (),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.train.seed)
        model = Predictor(card)
    if parent:
        model.encoder.load_state_dict(parent.encoder.state_dict())
    for head, old in zip(model.heads, kept, strict=True):
        if old:
            head.load_state_dict(old.state_dict())
    return model


def _inherited_head(target: Target, parent: Predictor) -> Head | None:
    for head in parent.heads:
        old = head.target
        renamed = old.model_copy(update={"name": target.name, "unit": old.unit or target.unit})
        if old.name.casefold() == target.name.casefold() and renamed == target:
            log.info("%s keeps the parent's head", target.name)
            return head
    log.info("%s gets a new head", target.name)
    return None


def _fit_scaling(target: Target, train_set: StructureDataset) -> Scaling:
    rows = train_set.row_indices
    labels = np.hstack([train_set.labels[target][row] for row in rows])
    if np.isnan(labels).all():
        raise GnnzooError(f"no training row has a value for {target.name!r}")
    if target.classes:
        return Scaling()
    sizes = torch.tensor([train_set.structures.materials[row].atom_count for row in rows])
    values = unscaled(target, torch.from_numpy(labels), sizes).numpy()
    return Scaling(shift=float(np.nanmean(values)), scale=float(np.nanstd(values)) or 1.0)
