"""The one DataModule: batches sliced from graphs on the training device, or on the host."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch_geometric.data import Batch

from gnnzoo.data.dataset import StructureDataset, check_is_dataset
from gnnzoo.data.graph import Graph, as_batch
from gnnzoo.data.inputs import can_share_graphs
from gnnzoo.data.store import GraphStore
from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log
from gnnzoo.train.unrelaxed import distorted_batch

EVALUATION_BATCH = 128
GOLDEN_RATIO = (1 + 5**0.5) / 2
RESIDENT_SHARE = 0.25  # the most of a GPU's free memory that graphs take; training needs the rest

# From the positions in a dataset of each batch's graphs, to the batches.
Collate = Callable[[list[np.ndarray]], Iterator[Graph]]


@dataclass(frozen=True)
class Batches:
    """A loader: it has a length, and each pass over it yields PyG `Batch` objects."""

    collate: Collate
    count: int
    plan: Callable[[], list[np.ndarray]]  # the graphs of each batch, asked for at each pass

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Graph]:
        yield from self.collate(self.plan())


class _Groups:
    """The graphs of a dataset, grouped by their stored graph with `share`, and else each alone."""

    def __init__(self, dataset: StructureDataset, share: bool) -> None:
        self._count, self._members = len(dataset), []
        if share:
            stored = dataset.store.stored[dataset.graph_indices]
            order = np.argsort(stored, kind="stable")
            self._members = np.split(order, np.flatnonzero(np.diff(stored[order])) + 1)

    def __len__(self) -> int:
        return len(self._members) or self._count

    @property
    def firsts(self) -> np.ndarray:
        """The position in the dataset of each group's first graph."""
        return np.array([group[0] for group in self._members] or range(self._count))

    def positions(self, groups: np.ndarray) -> np.ndarray:
        """Return the positions in the dataset of the graphs in these groups."""
        if not self._members:
            return groups
        # Sorted, so that the rows are in the order in which their batch holds the graphs.
        return np.concatenate([self._members[group] for group in np.sort(groups)])


class GraphDataModule(LightningDataModule):
    """A Lightning DataModule whose loaders yield PyG `Batch` objects on the training device.

    It slices each batch out of one set of tensors, which is much faster than PyG's loader. For a
    dataset with a transform it joins the graphs one by one, as PyG's loader does. Graphs that
    would take over a quarter of a GPU's free memory stay on the host, and are sent as needed.

    Rows that differ only in a further input come in one batch, which holds their graph once. Its
    `y` and `inputs` have an entry for each row, and `row_graph` says which graph that belongs to.

    Args:
        train: The graphs to learn from, in a new order in each epoch.
        validation: The graphs to validate on, if any.
        test: The graphs to test on, if any.
        batch_size: The most graphs in a training batch, over all devices together, so that a
            recipe means the same on any number of them.
        seed: Decides the order of the graphs, together with the epoch.
        unrelaxed: Whether to distort the training structures, as `train.unrelaxed` does.
        thin: Whether large graphs sit out some epochs, as with `train.thin`. A dataset with a
            transform is never thinned.
    """

    def __init__(
        self,
        train: StructureDataset,
        validation: StructureDataset | None = None,
        test: StructureDataset | None = None,
        *,
        batch_size: int = 32,
        seed: int = 0,
        unrelaxed: bool = False,
        thin: bool = False,
    ) -> None:
        super().__init__()
        check_is_dataset(train, validation, test)
        self.train_set, self.validation_set, self.test_set = train, validation, test
        self.batch_size, self.seed, self.unrelaxed = batch_size, seed, unrelaxed
        self._chances = _chances(train) if thin and train.is_packed else None
        self._stores: dict[int, GraphStore] = {}

    def train_dataloader(self) -> Batches:
        """Return the loader of this device's share of each training batch."""
        share = _can_share(self.train_set) and not self.unrelaxed
        groups = _Groups(self.train_set, share)
        chances = np.ones(len(groups))
        if self._chances is not None:
            chances = self._chances[self.train_set.graph_indices[groups.firsts]]
        size = int(chances.sum())
        rank, world = (
            (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        )
        # Equal batches: a last one of one or two graphs would jolt the weights and the norms.
        count = math.ceil(size / self.batch_size)
        if size // count < world:
            raise GnnzooError(f"train.batch_size is too small to share among {world} devices")

        def plan() -> list[np.ndarray]:
            # The order follows from the epoch alone, so a resumed run sees the same batches.
            rng = np.random.default_rng([self.seed, self._epoch])
            shuffled = rng.permutation(_drawn(chances, self._epoch))[:size]
            return [
                groups.positions(batch[rank::world]) for batch in np.array_split(shuffled, count)
            ]

        collate = self._distort(rank) if self.unrelaxed else self._collate(self.train_set, True)
        return Batches(collate, count, plan)

    def val_dataloader(self) -> Batches | list[Batches]:
        """Return the loader of the validation set, or an empty list if there is none."""
        return self._in_order(self.validation_set)

    def test_dataloader(self) -> Batches | list[Batches]:
        """Return the loader of the test set, or an empty list if there is none."""
        return self._in_order(self.test_set)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Return the batch, which is on the device already."""
        return batch

    def _in_order(self, dataset: StructureDataset | None) -> Batches | list[Batches]:
        """Return an unshuffled loader. Each device gets all rows, as shards would repeat some."""
        if not dataset:
            return []
        groups = _Groups(dataset, _can_share(dataset))
        count = math.ceil(len(groups) / EVALUATION_BATCH)
        batches = list(map(groups.positions, np.array_split(np.arange(len(groups)), count)))
        return Batches(self._collate(dataset), count, lambda: batches)

    def _collate(self, dataset: StructureDataset, training: bool = False) -> Collate:
        def sliced(plan: list[np.ndarray]) -> Iterator[Graph]:
            graphs, store = dataset.graph_indices, self._store(dataset, training)
            return map(
                as_batch, store.batches([graphs[part] for part in plan], _can_share(dataset))
            )

        def one_by_one(plan: list[np.ndarray]) -> Iterator[Graph]:
            for part in plan:
                yield Batch.from_data_list([dataset[index] for index in part]).to(self._device)

        return sliced if dataset.is_packed else one_by_one

    def _distort(self, rank: int) -> Collate:
        dataset = self.train_set
        if not dataset.is_packed:
            raise GnnzooError("unrelaxed training builds graphs anew, so it takes no transforms")

        def distorted(plan: list[np.ndarray]) -> Iterator[Graph]:
            store, graphs = self._store(dataset, training=True), dataset.graph_indices
            rng = np.random.default_rng([self.seed, self._epoch, 1 + rank])
            for part in plan:
                batch = as_batch(distorted_batch(dataset.structures, store, graphs[part], rng))
                del batch["pos"], batch["cell"], batch["pbc"]  # those of the relaxed structures
                yield batch

        return distorted

    @property
    def _epoch(self) -> int:
        return self.trainer.current_epoch if self.trainer else 0

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def _store(self, dataset: StructureDataset, training: bool) -> GraphStore:
        key, device = id(dataset.store), self._device  # subsets of one dataset share their store
        if key not in self._stores or self._stores[key].device != device:
            self._stores[key] = _store_for(dataset.store, device)
        if training and self._chances is not None:  # so that the expected loss stays the same
            return self._stores[key].reweighted(1 / self._chances)
        return self._stores[key]


def _chances(train_set: StructureDataset) -> np.ndarray:
    """Return the share of the epochs in which each graph of the set's store is to be drawn.

    A large graph costs more than a small one, but its gradient is about as large. For a given
    time, the gradient is then least noisy if the chance falls as the square root of the cost.
    """
    sizes = train_set.store.counts.sum(axis=0)
    return np.sqrt(np.median(sizes[train_set.graph_indices]) / sizes).clip(max=1)


def _drawn(chances: np.ndarray, epoch: int) -> np.ndarray:
    """Return the indices that take part in an epoch: as many as the chances add up to, within 1."""
    offset = epoch * GOLDEN_RATIO % 1  # which spaces each one's turns evenly over the epochs
    return np.flatnonzero(np.diff(np.floor(chances.cumsum() + offset), prepend=0))


def _can_share(dataset: StructureDataset) -> bool:
    """Return whether a batch of the dataset can hold equal graphs once."""
    has_equal_graphs = dataset.structures.distinct is not None
    return has_equal_graphs and dataset.is_packed and can_share_graphs(dataset.targets)


def _store_for(store: GraphStore, device: torch.device) -> GraphStore:
    """Return the graphs copied to `device` if they leave it room, or else streamed to it."""
    if device.type != "cuda":  # the others share the host's memory, so a copy would double it
        return store.to(device, streamed=True)
    free, _ = torch.cuda.mem_get_info(device)
    is_too_large = store.nbytes > RESIDENT_SHARE * free
    if is_too_large:
        log.info("The graphs take %.1f GB, and are streamed to the GPU", store.nbytes / 1e9)
    return store.to(device, streamed=is_too_large)
