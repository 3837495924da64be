"""A batch's labels, one target at a time."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.fields import LABEL_FIELDS
from gnnzoo.targets.target import Target


def labels_of(targets: Sequence[Target], batch: BaseGraph) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each target's labels, and each row's weight, which is 0 for a missing label."""
    names = tuple(target.name for target in targets)
    if (found := batch.origins[0].targets) != names:
        raise GnnzooError(f"the labels are {list(found)}, but the model predicts {list(names)}")
    used = dict.fromkeys(LABEL_FIELDS, 0)
    for target in targets:
        kind = target.kind
        level, shape = kind.level.name, kind.shape
        start = used[level]
        used[level] += shape[0] if shape else 1
        labels, weights = batch[LABEL_FIELDS[level]][:, start : used[level]], batch["row_weight"]
        if kind.level.has_many:
            weights = weights[graph_of_each(level, batch)]
        weights = weights * ~labels.isnan().any(dim=1)
        # The stand-in 1 is valid as a class and in a logarithm.
        yield (labels if shape else labels[:, 0]).nan_to_num(1.0), weights


def graph_of_each(level: str, batch: BaseGraph) -> Tensor:
    """Return the graph of each structure, cell atom or pair in a batch."""
    if level == "structure":
        return torch.arange(len(batch["row_weight"]))
    return batch["batch"][batch["atom_class"] if level == "atom" else batch["pair_index"][0]]
