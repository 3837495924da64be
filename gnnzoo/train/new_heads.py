"""Where the head of a new target starts in fine-tuning, given a sample of the training rows."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.predictor.heads import Head
from gnnzoo.predictor.heads.number import DenseHead
from gnnzoo.predictor.inference import run_batches
from gnnzoo.predictor.labels import labels_of
from gnnzoo.predictor.network import Network
from gnnzoo.progress import log

SAMPLE = 256  # graphs
RELATED = 0.9  # the least correlation, of labels with a parent's output
# With fewer rows a correlation may be chance, and with more a new head is soon learned.
FEWEST_ROWS, MOST_ROWS = 10, 1000


class _Relation(NamedTuple):
    """The line from the outputs of a parent's head to a new target, on the networks' scales."""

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
    features, embedding, labels = _sample(model, new, train_set)
    relations = {}
    is_plain = not (model.card.inputs or parent.card.inputs)
    if is_plain and len(train_set) <= MOST_ROWS and model.card.members <= parent.card.members:
        for index, goals in labels.items():
            if relation := _relation(parent, embedding, goals):
                relations[index] = relation
    if len(relations) < len(new):
        for head, values in features.items():
            _standardise(head.hidden[0], values)
        return
    related = {}
    for index, (_, old, slope, intercept) in relations.items():
        for member, origin in zip(model.members, parent.members, strict=False):
            head = member.heads[index]
            assert isinstance(head, DenseHead)
            head.load_state_dict(origin.heads[old].state_dict())
            head.output.weight.mul_(slope)
            head.output.bias.mul_(slope).add_(intercept)
        ours, theirs = model.card.targets[index].name, parent.card.targets[old].name
        log.info("%s follows the parent's %s, so its head starts from that one", ours, theirs)
        related[ours] = theirs
    model.card = model.card.model_copy(update={"related": related})


def _sample(
    model: Network, new: Sequence[int], train_set: StructureDataset
) -> tuple[dict[DenseHead, Tensor], Tensor, dict[int, Tensor]]:
    """Return what each new head's first layer reads, the embedding, and numbers' scaled labels."""
    heads = [member.heads[index] for member in model.members for index in new]
    by_layer = {x.hidden[0]: x for x in heads if isinstance(x, DenseHead) and x.hidden}
    numbers = [k for k in new if _is_number(model.heads[k])]
    features, embeddings, labels = defaultdict(list), [], defaultdict(list)
    graphs = np.random.default_rng(0).permutation(train_set.graph_indices)[:SAMPLE]
    with ExitStack() as hooks:
        for layer in by_layer:
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda x, read: features[by_layer[x]].append(*read))
            )
        for batch, outputs in run_batches(model, train_set.store, graphs):
            embeddings.append(outputs.embedding)
            for index, (values, weights) in enumerate(labels_of(model.card.targets, batch)):
                if index in numbers:
                    scaled = model.heads[index].scaled(values[:, None], batch)[:, 0]
                    labels[index].append(scaled.where(weights > 0, torch.nan))
    return (
        {head: torch.cat(parts) for head, parts in features.items()},
        torch.cat(embeddings),
        {index: torch.cat(parts) for index, parts in labels.items()},
    )


def _is_number(head: Head) -> bool:
    kind = head.target.kind
    return type(head) is DenseHead and kind.is_single and not kind.level.has_many


def _relation(parent: Network, embedding: Tensor, goals: Tensor) -> _Relation | None:
    """Return how `goals` follow the parent's head that suits them best, or None if none does."""
    found, known = [], goals.isfinite()
    for old, head in enumerate(parent.heads):
        if isinstance(head, DenseHead) and _is_number(head) and known.sum() >= FEWEST_ROWS:
            outputs, _ = head.read(embedding[known].to(parent.device))
            x, y = outputs[:, 0].cpu().double(), goals[known].double()
            # In rank too, as one outlier can make any two columns correlate.
            ranks = [values.argsort().argsort().double() for values in (x, y)]
            least = min(abs(float(torch.stack(pair).corrcoef()[0, 1])) for pair in ((x, y), ranks))
            if least >= RELATED:
                found.append(_Relation(least, old, *np.polyfit(x.numpy(), y.numpy(), 1).tolist()))
    return max(found, default=None)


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
