"""Where the head of a new target starts in fine-tuning, given a sample of the training rows."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.predictor.heads import DenseHead, Head
from gnnzoo.predictor.inference import run_batches
from gnnzoo.predictor.labels import labels_of
from gnnzoo.predictor.network import Network

SAMPLE = 256  # graphs
# The least correlations of labels with a parent's output. One outlier can give the first alone.
LINEAR, IN_RANK = 0.85, 0.7
# With fewer rows a correlation may be chance, and with more a new head is soon learned.
FEWEST_ROWS, MOST_ROWS = 10, 1000
NUDGE = 0.05  # of the weights' spread: members that were exact copies would never come to differ


class _Sample(NamedTuple):
    """What some training rows show. Values are on the networks' scales, by their head's place."""

    features: dict[DenseHead, Tensor]  # what each new head's first layer reads
    labels: dict[int, Tensor]  # of the new targets that are numbers
    outputs: dict[int, Tensor]  # of the parent's numbers


class _Relation(NamedTuple):
    """The line from the outputs of a parent's head to a new target."""

    correlation: float  # without its sign
    old: int  # the place of that head
    slope: float
    intercept: float


@torch.no_grad()
def start_new_heads(
    model: Network, parent: Network, new: Sequence[int], train_set: StructureDataset
) -> None:
    """Set the weights of the heads at the places `new`, in a model with the parent's encoder.

    If each of their targets follows one of the parent's, as measured values follow computed ones,
    they start from those heads, and `card.related` says so. Otherwise each starts afresh.
    """
    if not new:
        return
    may_follow = len(train_set) <= MOST_ROWS and not (model.card.inputs or parent.card.inputs)
    sample = _sample(model, parent, new, train_set, may_follow)
    relations = {k: x for k, y in sample.labels.items() if (x := _relation(sample.outputs, y))}
    if len(relations) < len(new):
        for head, features in sample.features.items():
            _standardise(head.hidden[0], features)
        return
    for index, relation in relations.items():
        _take_head(model, parent, index, relation)
    ours, theirs = model.card.targets, parent.card.targets
    related = {ours[index].name: theirs[x.old].name for index, x in relations.items()}
    model.card = model.card.model_copy(update={"related": related})


def _sample(
    model: Network, parent: Network, new: Sequence[int], rows: StructureDataset, may_follow: bool
) -> _Sample:
    heads = [member.heads[index] for member in model.members for index in new]
    by_layer = {x.hidden[0]: x for x in heads if isinstance(x, DenseHead) and x.hidden}
    features, labels, outputs = (defaultdict[Any, list[Tensor]](list) for _ in _Sample._fields)
    graphs = np.random.default_rng(0).permutation(rows.graph_indices)[:SAMPLE]
    with ExitStack() as hooks:
        for layer in by_layer:
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda x, read: features[by_layer[x]].append(*read))
            )
        for batch, found in run_batches(model, rows.store, graphs):
            for index, (values, weights) in enumerate(labels_of(model.card.targets, batch)):
                if index in new and _is_number(model.heads[index]):
                    scaled = model.heads[index].scaled(values[:, None], batch)[:, 0]
                    labels[index].append(scaled.where(weights > 0, torch.nan))
            for old, head in enumerate(parent.heads if may_follow else ()):
                if isinstance(head, DenseHead) and _is_number(head):
                    read, _ = head.read(found.embedding.to(parent.device))
                    outputs[old].append(head.clamped(read.cpu(), batch)[:, 0])
    return _Sample._make(
        {key: torch.cat(parts) for key, parts in each.items()}
        for each in (features, labels, outputs)
    )


def _is_number(head: Head) -> bool:
    return type(head) is DenseHead and head.target.kind.is_single


def _relation(outputs: dict[int, Tensor], labels: Tensor) -> _Relation | None:
    """Return how `labels` follow the parent's output that suits them best, or None if none does."""
    from scipy.stats import pearsonr, spearmanr  # slow to import

    found, known = [], labels.isfinite()
    for old, values in outputs.items() if known.sum() >= FEWEST_ROWS else ():
        x, y = values[known].double().numpy(), labels[known].double().numpy()
        with warnings.catch_warnings(action="ignore"):  # of a constant, whose correlation is NaN
            linear, in_rank = (abs(test(x, y).statistic) for test in (pearsonr, spearmanr))
        if linear >= LINEAR and in_rank >= IN_RANK:
            found.append(_Relation(linear, old, *np.polyfit(x, y, 1).tolist()))
    return max(found, default=None)


def _take_head(model: Network, parent: Network, index: int, relation: _Relation) -> None:
    """Give each member the parent's head in the place `index`, with the relation's line in it."""
    generator = torch.Generator().manual_seed(model.card.seed or 0)
    for number, member in enumerate(model.members):
        head, origin = member.heads[index], parent.members[number % parent.card.members]
        assert isinstance(head, DenseHead)
        head.load_state_dict(origin.heads[relation.old].state_dict())
        weight = head.output.weight.mul_(relation.slope)
        head.output.bias.mul_(relation.slope).add_(relation.intercept)
        if number >= parent.card.members:
            weight.add_(NUDGE * weight.std() * torch.randn(weight.shape, generator=generator))


def _standardise(layer: nn.Module, features: Tensor) -> None:
    """Scale a linear layer as if each of its `features` had the mean 0 and the spread 1.

    A parent's features have offsets and unlike sizes, which a few rows would be spent on undoing.
    """
    assert isinstance(layer, nn.Linear)
    variance, mean = torch.var_mean(features, dim=0, correction=0)
    # The floor keeps a feature that hardly varies in these rows from being blown up.
    floor = 0.1 * variance.mean() + 0.01 * mean.square().mean() + 1e-8
    layer.weight.div_((variance + floor).sqrt())
    layer.bias.sub_(layer.weight @ mean)
