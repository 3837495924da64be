"""Run a network over graphs, and average each structure's orderings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from gnnzoo.data.batching import GraphStore, Origin
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.predictor.network import Network


@dataclass(frozen=True, slots=True)
class Prediction:
    """For one structure. A value is [], or [sites] per atom; classes add a last axis."""

    values: dict[str, np.ndarray]
    embedding: np.ndarray  # [width]
    orderings: int
    spreads: dict[str, float]  # the standard deviation over orderings, where there are several
    finite: bool


def infer(
    network: Network, structures: GraphedStructures, graphs: np.ndarray | None = None
) -> list[Prediction]:
    """One prediction for each row of the given graphs, which ascend; by default, of all."""
    if graphs is None:
        graphs = np.arange(len(structures.graph_rows))
    results = _by_graph(network, structures, graphs)
    rows, counts = np.unique(structures.graph_rows[graphs], return_counts=True)
    predictions = []
    for row, count in zip(rows, counts, strict=True):
        indices, embeddings, *by_target = zip(*(next(results) for _ in range(count)), strict=True)
        values, spreads = {}, {}
        for target, parts in zip(network.card.targets, by_target, strict=True):
            if target.level == "atom":
                sites = np.concatenate([structures.graph_sites[index] for index in indices])
                size = len(structures.materials[row].sites)
                values[target.name] = _mean_by_site(np.concatenate(parts), sites, size)
            else:
                values[target.name] = sum(parts) / count
                if count > 1:
                    spreads[target.name] = float(np.std(parts, axis=0, ddof=1).max())
        finite = all(np.isfinite(part).all() for parts in by_target for part in parts)
        predictions.append(Prediction(values, sum(embeddings) / count, int(count), spreads, finite))
    return predictions


def _by_graph(
    network: Network, structures: GraphedStructures, graphs: np.ndarray
) -> Iterator[tuple]:
    """For each graph: its index, its embedding, then its decoded output for each target."""
    store = GraphStore(structures.packed, Origin(network.card.graph))
    columns: list[list[np.ndarray]] = [[] for _ in range(1 + len(network.heads))]
    device, was_training = network.device, network.training
    network.eval()
    try:
        with torch.no_grad():
            for batch in store.batches_of_bounded_size(graphs):
                cell_size = batch.pop("cell_size")
                outputs = network(
                    {k: v if k == "origin" else v.to(device) for k, v in batch.items()}
                )
                columns[0].append(outputs.embedding.cpu().numpy())
                for column, head, out in zip(columns[1:], network.heads, outputs.heads):  # noqa: B905
                    column.append(head.decode(out.cpu(), cell_size).numpy())
    finally:
        network.train(was_training)

    embeddings, *decoded = (np.concatenate(column) for column in columns)
    ends = np.cumsum(structures.packed["cell_atom_counts"][graphs])[:-1]
    by_target = [
        np.split(values, ends) if target.level == "atom" else values
        for target, values in zip(network.card.targets, decoded, strict=True)
    ]
    return zip(graphs, embeddings, *by_target, strict=True)


def _mean_by_site(values: np.ndarray, sites: np.ndarray, size: int) -> np.ndarray:
    """NaN for a site that no ordering fills."""
    totals = np.zeros((size, *values.shape[1:]))
    np.add.at(totals, sites, values)
    with np.errstate(invalid="ignore"):
        return (totals.T / np.bincount(sites, minlength=size)).T
