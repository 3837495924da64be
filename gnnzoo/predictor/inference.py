"""Run a network over graphs, and average each structure's orderings."""

from collections.abc import Iterator

import numpy as np
import torch

from gnnzoo.data.base_graph import PlainGraph
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.inputs import can_share_graphs
from gnnzoo.data.store import GraphStore, lone_batch
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.fields import Packed
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.network import Network, Outputs
from gnnzoo.targets.scores import Prediction

BATCH_ITEMS = {"cpu": 16_384, "cuda": 131_072}  # atoms, edges and triplets together
NOT_FINITE = "the model's output is not a finite number"


def check_device(device: str) -> None:
    """Raise a GnnzooError unless torch can compute on `device`, such as "cuda"."""
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise GnnzooError(f"the device {device!r} cannot be used: {error}") from None


def infer(
    network: Network, structures: GraphedStructures, graphs: np.ndarray | None = None
) -> list[Prediction]:
    """Return a prediction for each row that `graphs` belong to; by default, for all rows.

    `graphs` holds ascending indices, with all the orderings of each of its rows.
    """
    if graphs is None:
        graphs = np.arange(len(structures.graph_rows))
    with cpu_settings():
        results = _by_graph(network, structures, graphs)
    rows, counts = np.unique(structures.graph_rows[graphs], return_counts=True)
    predictions = []
    for row, count in zip(rows, counts, strict=True):
        indices, embeddings, *by_target = zip(*(next(results) for _ in range(count)), strict=True)
        values, bounds, spreads, finite = {}, {}, {}, True
        for target, parts in zip(network.card.targets, by_target, strict=True):
            kind = target.kind
            sites = [structures.graph_sites[index] for index in indices]
            mean = kind.mean_of_orderings(parts, sites, structures.materials[row])
            if count > 1 and not kind.level.has_many:
                spreads[target.name] = float(np.std(parts, axis=0, ddof=1)[..., 0].max())
            values[target.name] = mean[..., 0]
            if target.name in network.card.intervals:
                bounds[target.name] = mean[..., 1], mean[..., 2]
            if not kind.may_be_undefined:
                finite = finite and all(np.isfinite(part).all() for part in parts)
        if network.card.gates:
            _apply_gates(network.card, values, bounds)
        embedding = sum(embeddings) / count
        predictions.append(Prediction(values, bounds, embedding, int(count), spreads, finite))
    return predictions


def _apply_gates(card: Card, values: dict[str, np.ndarray], bounds: dict[str, tuple]) -> None:
    """Move each gated number to its minimum where its gate says so, as a metal's gap to 0.

    The interval keeps its upper end, since the gate may be wrong.
    """
    for target in card.targets:
        if (gate := card.gates.get(target.name)) and values[gate][1] > values[gate][0]:
            values[target.name] = lowest = np.array(target.minimum, dtype=float)
            if target.name in bounds:
                bounds[target.name] = lowest, bounds[target.name][1]


def infer_lone(network: Network, packed: Packed) -> list[np.ndarray]:
    """Return each target's values for a single graph, from a network in evaluation mode.

    Dynamics asks at every step, and for a small cell `infer` would spend a fifth of it on batching.
    """
    batch = lone_batch(packed, network.card.graph)
    with cpu_settings():
        pairs = zip(network.heads, _outputs(network, batch).heads, strict=True)
    values = [(head.target.kind.level, head.decode(out.cpu(), batch)) for head, out in pairs]
    return [(x if level.has_many else x[0]).numpy() for level, x in values]


def run_batches(
    network: Network, store: GraphStore, graphs: np.ndarray
) -> Iterator[tuple[PlainGraph, Outputs]]:
    """Yield each batch, on the CPU, with the network's outputs for it in evaluation mode."""
    was_training = network.training
    network.eval()
    try:
        size = BATCH_ITEMS.get(network.device.type, BATCH_ITEMS["cpu"])
        share = can_share_graphs(network.card.targets)
        for batch in store.batches_of_bounded_size(graphs, size, share):
            yield batch, _outputs(network, batch)
    finally:
        network.train(was_training)


def _outputs(network: Network, batch: PlainGraph) -> Outputs:
    with torch.no_grad():
        return network(batch.to(network.device))


def _by_graph(
    network: Network, structures: GraphedStructures, graphs: np.ndarray
) -> Iterator[tuple]:
    """Return for each graph its index, its embedding, and then each target's values.

    The values have a last axis that holds the value, and then any interval's two ends.
    """
    store = network.store_of(structures, graphs)
    intervals = dict(zip(network.card.intervals, network.intervals, strict=True))
    columns: list[list[np.ndarray]] = [[] for _ in range(1 + len(network.heads))]
    for batch, outputs in run_batches(network, store, graphs):
        columns[0].append(outputs.embedding.cpu().numpy())
        for index, head in enumerate(network.heads):
            ends = [outputs.heads[index].cpu().double()]
            if interval := intervals.get(head.target.name):
                types, spreads = head.row_types(batch), outputs.spreads[index]
                # Around an output far below the minimum, both ends would be cut back to it.
                centre = head.clamped(ends[0], batch)
                hints = head.error_hints(centre, batch)
                half = interval(outputs.hidden[index], types, spreads, hints).cpu()
                ends += [centre - half, centre + half]
            values = [head.decode(end, batch) for end in ends]
            columns[1 + index].append(np.stack(values, axis=-1))

    embeddings, *decoded = (np.concatenate(column) for column in columns)
    by_target = [
        np.split(values, np.cumsum(structures.packed[level.counts_field][graphs])[:-1])
        if (level := target.kind.level).has_many
        else values
        for target, values in zip(network.card.targets, decoded, strict=True)
    ]
    return zip(graphs, embeddings, *by_target, strict=True)
