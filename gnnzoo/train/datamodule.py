"""The one DataModule: batches sliced from graphs that stay on the training device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch_geometric.data import Batch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.graph_data import GraphData
from gnnzoo.data.store import GraphStore
from gnnzoo.errors import GnnzooError
from gnnzoo.train.unrelaxed import distorted_batch

EVALUATION_BATCH = 128

Collate = Callable[[list[np.ndarray]], Iterator[GraphData]]  # from the graphs of each batch


@dataclass(frozen=True)
class Batches:
    collate: Collate
    count: int
    plan: Callable[[], list[np.ndarray]]  # the graphs of each batch, asked for at each pass

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[GraphData]:
        yield from self.collate(self.plan())


class GraphDataModule(LightningDataModule):
    """`batch_size` counts all devices together, so a recipe means the same on any number."""

    def __init__(
        self,
        train: StructureDataset,
        validation: StructureDataset | None = None,
        test: StructureDataset | None = None,
        *,
        batch_size: int = 32,
        seed: int = 0,
        unrelaxed: bool = False,
    ) -> None:
        super().__init__()
        self.train_set, self.validation_set, self.test_set = train, validation, test
        self.batch_size, self.seed, self.unrelaxed = batch_size, seed, unrelaxed
        self._resident: dict[int, GraphStore] = {}

    def train_dataloader(self) -> Batches:
        graphs = self.train_set.graph_indices
        rank, world = (
            (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        )
        # Equal batches: a last one of one or two graphs would jolt the weights and the norms.
        count = math.ceil(len(graphs) / self.batch_size)
        if len(graphs) // count < world:
            raise GnnzooError(f"train.batch_size is too small to share among {world} devices")

        def plan() -> list[np.ndarray]:
            # The order follows from the epoch alone, so a resumed run sees the same batches.
            epoch = self.trainer.current_epoch if self.trainer else 0
            shuffled = np.random.default_rng([self.seed, epoch]).permutation(graphs)
            return [batch[rank::world] for batch in np.array_split(shuffled, count)]

        def distorted(plan: list[np.ndarray]) -> Iterator[GraphData]:
            store, structures = self._store(self.train_set), self.train_set.structures
            epoch = self.trainer.current_epoch if self.trainer else 0
            rng = np.random.default_rng([self.seed, epoch, 1 + rank])
            return (GraphData.of(distorted_batch(structures, store, x, rng)) for x in plan)

        return Batches(distorted if self.unrelaxed else self._collate(self.train_set), count, plan)

    def val_dataloader(self) -> Batches | list[Batches]:
        return self._in_order(self.validation_set)

    def test_dataloader(self) -> Batches | list[Batches]:
        return self._in_order(self.test_set)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it is there already

    def _in_order(self, dataset: StructureDataset | None) -> Batches | list[Batches]:
        """Every device gets all rows: shards would need padding, which counts some rows twice."""
        if not dataset:
            return []
        batches = np.array_split(dataset.graph_indices, math.ceil(len(dataset) / EVALUATION_BATCH))
        return Batches(self._collate(dataset), len(batches), lambda: batches)

    def _collate(self, dataset: StructureDataset) -> Collate:
        if dataset.transform is None:
            store = self._store(dataset)
            return lambda plan: map(GraphData.of, store.batches(plan))

        def transformed(plan: list[np.ndarray]) -> Iterator[GraphData]:
            for graphs in plan:  # one graph at a time, as PyG's loader does
                batch = [dataset.transform(dataset.get(graph)) for graph in graphs]
                yield Batch.from_data_list(batch).to(self._device)

        return transformed

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def _store(self, dataset: StructureDataset) -> GraphStore:
        key, device = id(dataset.store), self._device  # subsets of one dataset share their store
        if key not in self._resident or self._resident[key].device != device:
            self._resident[key] = dataset.store.to(device)
        return self._resident[key]
