"""Run a network over graphs, and average each structure's orderings."""

from collections.abc import Iterator

import numpy as np
import torch

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.store import Fields, GraphStore, Origin
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.fields import FIELDS, Packed
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.domain import unseen_elements as unseen_elements
from gnnzoo.predictor.network import Network, Outputs
from gnnzoo.targets.scores import Prediction as Prediction

BATCH_ITEMS = {"cpu": 16_384, "cuda": 131_072}  # atoms, edges and triplets together


def check_device(device: str) -> None:
    """Raise a GnnzooError unless torch can compute on `device`, such as "cuda"."""
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise GnnzooError(f"the device {device!r} cannot be used: {error}") from None


def infer(
    network: Network, structures: GraphedStructures, graphs: np.ndarray | None = None
) -> list[Prediction]:
    """One prediction for each row of the given graphs, which ascend; by default, of all."""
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
            if target.level == "atom":
                sites = np.concatenate([structures.graph_sites[index] for index in indices])
                size = len(structures.materials[row].sites)
                mean = _mean_by_site(np.concatenate(parts), sites, size)
            else:
                mean = sum(parts) / count
                if count > 1:
                    spreads[target.name] = float(np.std(parts, axis=0, ddof=1)[..., 0].max())
            values[target.name] = mean[..., 0]
            if target.name in network.card.intervals:
                bounds[target.name] = mean[..., 1], mean[..., 2]
            if target.role != "stress":  # a molecule has none
                finite = finite and all(np.isfinite(part).all() for part in parts)
        embedding = sum(embeddings) / count
        predictions.append(Prediction(values, bounds, embedding, int(count), spreads, finite))
    return predictions


def infer_lone(network: Network, packed: Packed) -> list[np.ndarray]:
    """Each target's values for a single graph, from a network that is in evaluation mode.

    Dynamics asks at every step, and for a small cell `infer` would spend a fifth of it on batching.
    """
    batch: Fields = {name: torch.from_numpy(packed[name]) for name in FIELDS if name in packed}
    batch |= {name: index.long() for name, index in batch.items() if FIELDS[name].points_to}
    batch |= {"batch": torch.zeros_like(batch["z"]), "origin": Origin(network.card.graph)}
    with cpu_settings():
        pairs = zip(network.heads, _outputs(network, batch).heads, strict=True)
    values = [(head.target.level, head.scaler.decode(out.cpu(), batch)) for head, out in pairs]
    return [(x[0] if level == "structure" else x).numpy() for level, x in values]


def run_batches(
    network: Network, store: GraphStore, graphs: np.ndarray
) -> Iterator[tuple[Fields, Outputs]]:
    """Each batch, on the CPU, with the outputs that the network gives it in evaluation mode."""
    was_training = network.training
    network.eval()
    try:
        size = BATCH_ITEMS.get(network.device.type, BATCH_ITEMS["cpu"])
        for batch in store.batches_of_bounded_size(graphs, size):
            yield batch, _outputs(network, batch)
    finally:
        network.train(was_training)


def _outputs(network: Network, batch: Fields) -> Outputs:
    device = network.device
    with torch.no_grad():
        return network({name: _moved(value, device) for name, value in batch.items()})


def _moved(value: object, device: torch.device) -> object:
    if not isinstance(value, torch.Tensor):
        return value
    is_too_wide = device.type == "mps" and value.dtype == torch.float64
    return (value.float() if is_too_wide else value).to(device)


def _by_graph(
    network: Network, structures: GraphedStructures, graphs: np.ndarray
) -> Iterator[tuple]:
    """For each graph: its index, its embedding, then each target's values.

    These have a last axis that holds the value, and then any interval's two ends.
    """
    store = GraphStore(structures.packed, Origin(network.card.graph))
    intervals = dict(zip(network.card.intervals, network.intervals, strict=True))
    columns: list[list[np.ndarray]] = [[] for _ in range(1 + len(network.heads))]
    for batch, outputs in run_batches(network, store, graphs):
        columns[0].append(outputs.embedding.cpu().numpy())
        for index, head in enumerate(network.heads):
            ends = [outputs.heads[index].cpu().double()]
            if interval := intervals.get(head.target.name):
                types, spreads = batch.get("pair_type"), outputs.spreads[index]
                half = interval(outputs.hidden[index], types, spreads).cpu()
                # Around an output far below the minimum, both ends would be cut back to it.
                centre = head.scaler.raised(ends[0], batch)
                ends += [centre - half, centre + half]
            values = [head.scaler.decode(end, batch) for end in ends]
            columns[1 + index].append(np.stack(values, axis=-1))

    embeddings, *decoded = (np.concatenate(column) for column in columns)
    counts = {"atom": "cell_atom_counts", "pair": "pair_counts"}
    by_target = [
        np.split(values, np.cumsum(structures.packed[counts[target.level]][graphs])[:-1])
        if target.level in counts
        else values
        for target, values in zip(network.card.targets, decoded, strict=True)
    ]
    return zip(graphs, embeddings, *by_target, strict=True)


def _mean_by_site(values: np.ndarray, sites: np.ndarray, size: int) -> np.ndarray:
    """NaN for a site that no ordering fills."""
    totals = np.zeros((size, *values.shape[1:]))
    np.add.at(totals, sites, values)
    with np.errstate(invalid="ignore"):
        return (totals.T / np.bincount(sites, minlength=size)).T


NOT_FINITE = "the model's output is not a finite number"
