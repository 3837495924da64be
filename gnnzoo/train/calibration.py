"""Give a trained model its intervals, from rows that it was not trained on."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.data.dataset import StructureDataset, check_is_dataset
from gnnzoo.errors import GnnzooError
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.card import Calibration
from gnnzoo.predictor.inference import run_batches
from gnnzoo.predictor.interval import FEWEST_ROWS, Interval
from gnnzoo.predictor.labels import graph_of_each, labels_of
from gnnzoo.predictor.network import Network
from gnnzoo.progress import log
from gnnzoo.targets.target import Target
from gnnzoo.train.edited_graphs import check_edits
from gnnzoo.train.unrelaxed import distorted_copy

# The most values that calibration reads. More would cost time and memory, and change little.
SAMPLE_SIZES = {"structure": 5000, "atom": 60_000, "pair": 60_000}


class _Sample(NamedTuple):
    """What calibration knows of some structures, atoms or pairs that have a label."""

    hidden: Tensor  # [rows, width]
    errors: Tensor  # [rows, components], on the network's scale
    types: Tensor  # [rows], of pairs
    spreads: Tensor  # [rows], among the members
    rows: Tensor  # [rows]: the dataset's row that each belongs to
    hints: Tensor  # [rows, components, hints], of a curve or tensor; else it has no components


@cpu_settings()
def calibrate(
    model: Network,
    train_set: StructureDataset,
    held_out: StructureDataset,
    *,
    unrelaxed: bool = False,
) -> None:
    """Set the 90% interval of each number that a model predicts, in place.

    Args:
        model: The trained model.
        train_set: The rows that it learned. An interval widens for features unlike theirs.
        held_out: Labelled rows that it did not learn. A target needs 9 of them.
        unrelaxed: Whether the model was trained with `train.unrelaxed`. The held-out structures
            are then distorted in the same ways, so that the intervals hold for rough cells too.
    """
    check_is_dataset(train_set, held_out)
    for dataset in (train_set, held_out):
        check_edits(dataset, model.encoder)
    same_rows = np.intersect1d(train_set.row_indices, held_out.row_indices)
    if train_set.store is held_out.store and len(same_rows):
        raise GnnzooError("intervals must be calibrated on rows that the model was not trained on")
    rows, structure_of = held_out.row_indices, held_out.structure_numbers
    counts = {
        target.name: len({structure_of[row] for row in rows if not np.isnan(labels[row]).all()})
        for target, labels in held_out.labels.items()
    }
    numbers = [target for target in model.card.outputs if target.kind.has_interval]
    wanted = [target for target in numbers if counts.get(target.name, 0) >= FEWEST_ROWS]
    if len(held_out) and (names := [target.name for target in numbers if target not in wanted]):
        needed = (
            f"{FEWEST_ROWS} validation {'rows' if model.card.graph.composition else 'structures'}"
        )
        log.info("No interval for %s: that takes %s", ", ".join(names), needed)
    forget_calibration(model)
    if not wanted:
        return
    if unrelaxed:
        held_out, structure_of = distorted_copy(held_out), structure_of[rows]
    seen, unseen = (_samples(model, part, wanted) for part in (train_set, held_out))
    found, has_spread = {}, model.card.members > 1
    for target in wanted:
        sample = unseen[target]
        by_type = [sample.types == number for number in range(len(target.kind.type_names))]
        components = sample.hints.shape[1]
        interval = Interval.fit(
            seen[target].hidden,
            sample.hidden,
            sample.errors,
            by_type,
            sample.spreads if has_spread else None,
            torch.from_numpy(structure_of)[sample.rows],
            sample.hints if components else None,
            by_structure=bool(model.card.inputs),
        )
        model.intervals.append(interval.to(model.device))
        found[target.name] = Calibration(
            rows=counts[target.name],
            width=sample.hidden.shape[1],
            types=len(by_type),
            spread=has_spread,
            components=components,
        )
    model.card = model.card.model_copy(update={"intervals": found})


def forget_calibration(model: Network) -> None:
    """Remove a model's intervals, which hold only for the weights that they were set with."""
    model.intervals = nn.ModuleList()
    model.card = model.card.model_copy(update={"intervals": {}})


def _samples(
    model: Network, dataset: StructureDataset, targets: list[Target]
) -> dict[Target, _Sample]:
    """Return for each target a random sample of the rows that have its label."""
    graphs = np.random.default_rng(0).permutation(dataset.graph_indices)
    rows = torch.from_numpy(dataset.structures.graph_rows[graphs])
    kept: dict[Target, list[list[Tensor]]] = {target: [] for target in targets}
    missing = {target: SAMPLE_SIZES[target.kind.level.name] for target in targets}
    for batch, outputs in run_batches(model, dataset.store, graphs):
        for index, (labels, weights) in enumerate(labels_of(model.card.targets, batch)):
            target, head = model.card.targets[index], model.heads[index]
            if missing.get(target, 0) <= 0:
                continue
            known, spreads, types = weights > 0, outputs.spreads[index], head.row_types(batch)
            predicted = head.clamped(outputs.heads[index].cpu(), batch)
            hints = head.error_hints(predicted, batch)
            sample = _Sample(
                outputs.hidden[index].cpu(),
                head.errors_to_cover(head.errors(predicted, labels, batch)),
                torch.zeros(len(known)) if types is None else types,
                torch.zeros(len(known)) if spreads is None else spreads.cpu(),
                rows[graph_of_each(target.kind.level.name, batch)],
                torch.zeros(len(known), 0) if hints is None else hints.float(),
            )
            kept[target].append([column[known] for column in sample])
            missing[target] -= int(known.sum())
        rows = rows[len(outputs.embedding) :]
        if max(missing.values()) <= 0:
            break
    return {t: _Sample._make(map(torch.cat, zip(*kept[t], strict=True))) for t in targets}
