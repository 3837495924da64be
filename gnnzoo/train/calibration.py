"""Give a trained model its intervals, from rows that it was not trained on."""

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.targets import Target
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.card import Calibration
from gnnzoo.predictor.inference import run_batches
from gnnzoo.predictor.interval import FEWEST_ROWS, Interval
from gnnzoo.predictor.labels import labels_of
from gnnzoo.predictor.network import Network
from gnnzoo.progress import log

# Of each kind of value. More would cost time and memory, and change little.
ENOUGH = {"structure": 5000, "atom": 60_000, "pair": 60_000}


def calibrate(model: Network, train_set: StructureDataset, held_out: StructureDataset) -> None:
    """Set the 90% interval of each number that `model` predicts, in place."""
    same_rows = np.intersect1d(train_set.row_indices, held_out.row_indices)
    if train_set.store is held_out.store and len(same_rows):
        raise GnnzooError("intervals must be calibrated on rows that the model was not trained on")
    counts = {
        target.name: sum(not np.isnan(labels[row]).all() for row in held_out.row_indices)
        for target, labels in held_out.labels.items()
    }
    numbers = [target for target in model.card.outputs if not target.classes]
    wanted = [target for target in numbers if counts.get(target.name, 0) >= FEWEST_ROWS]
    if len(held_out) and (names := [target.name for target in numbers if target not in wanted]):
        log.info("No interval for %s: that takes %d validation rows", ", ".join(names), FEWEST_ROWS)
    forget_calibration(model)
    if not wanted:
        return
    seen, unseen = (_evidence(model, rows, wanted) for rows in (train_set, held_out))
    found = {}
    for target in wanted:
        evidence, errors, row_types = unseen[target]
        by_type = [row_types == number for number in range(len(target.types or ()))]
        interval = Interval.fit(seen[target][0], evidence, errors, by_type)
        model.intervals.append(interval.to(model.device))
        found[target.name] = Calibration(
            rows=counts[target.name], width=evidence.shape[1], types=len(by_type)
        )
    model.card = model.card.model_copy(update={"intervals": found})


def forget_calibration(model: Network) -> None:
    """Intervals hold for the weights that they were calibrated with, and for no others."""
    model.intervals = nn.ModuleList()
    model.card = model.card.model_copy(update={"intervals": {}})


def _evidence(
    model: Network, dataset: StructureDataset, targets: list[Target]
) -> dict[Target, list[Tensor]]:
    """Each target's evidence, scaled errors and types, on a sample of the rows with its label."""
    graphs = np.random.default_rng(0).permutation(dataset.graph_indices)
    kept: dict[Target, list[list[Tensor]]] = {target: [] for target in targets}
    missing = {target: ENOUGH[target.level] for target in targets}
    for batch, outputs in run_batches(model, dataset.store, graphs):
        labelled = labels_of(model.card.targets, batch)
        readings = zip(model.heads, outputs.heads, outputs.evidence, labelled, strict=True)
        for head, out, evidence, (labels, weights) in readings:
            if missing.get(head.target, 0) > 0:
                errors, known = head.scaler.errors(out.cpu(), labels, batch), weights > 0
                types = batch["pair_type"] if head.target.types else torch.zeros(len(known))
                kept[head.target].append([x[known] for x in (evidence.cpu(), errors, types)])
                missing[head.target] -= int(known.sum())
        if max(missing.values()) <= 0:
            break
    return {t: [torch.cat(column) for column in zip(*kept[t], strict=True)] for t in targets}
