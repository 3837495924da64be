"""The PyG dataset: structures and their labels as graphs."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from torch_geometric.data import InMemoryDataset

from gnnzoo.data.fingerprints import Fingerprints, fingerprints
from gnnzoo.data.graph_data import GraphData
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.labelled import encoded
from gnnzoo.data.store import GraphStore, Origin
from gnnzoo.errors import GnnzooError
from gnnzoo.formats.objects import one_material
from gnnzoo.graph.fields import LABEL_FIELDS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.targets.target import Target, pair_types


class StructureDataset(InMemoryDataset):
    """Graphs of `structures`: pymatgen or ASE objects, or paths.

    `labels` maps a `Target`, or just the name of a number, to one label for each structure (for
    a target of atoms or pairs, one array); None and NaN are masked. Labels are the columns of
    `y`, `atom_y` and `pair_y`. An ordered structure is one graph. A disordered one is a graph for
    each of its orderings, so split by structure with `rows`.
    """

    def __init__(
        self,
        structures: Iterable[Any],
        graph: GraphSpec,
        labels: Mapping[Any, Sequence[Any]] | None = None,
        *,
        transform: Callable[[GraphData], GraphData] | None = None,
        cache: bool = True,
        workers: int = 1,
    ) -> None:
        super().__init__(transform=transform)
        self.graph, self.cache, self.workers = graph, cache, workers
        targets = [Target(name=key) if isinstance(key, str) else key for key in labels or {}]
        materials = list(map(one_material, structures))
        if not materials:
            raise GnnzooError("a dataset needs at least one structure")
        self.structures = GraphedStructures.of(
            materials, graph, cache, workers, pair_types(targets)
        )
        self.labels: dict[Target, Any] = {
            target: encoded(target, list(values), self.structures.materials)
            for target, values in zip(targets, (labels or {}).values(), strict=True)
        }
        names = tuple(target.name for target in self.labels)
        self.store = GraphStore(self.structures.packed | self._label_fields(), Origin(graph, names))

    @property
    def targets(self) -> list[Target]:
        return list(self.labels)

    @property
    def graph_indices(self) -> np.ndarray:
        """The graphs of the store that this dataset, which may be a subset, consists of."""
        return np.asarray(self.indices(), dtype=np.int64)

    @property
    def row_indices(self) -> np.ndarray:
        """Which of the original structures it consists of, ascending."""
        return np.unique(self.structures.graph_rows[self.graph_indices])

    def rows(self, rows: Sequence[int] | np.ndarray) -> Self:
        """The subset that holds all graphs of these structures, in their original order."""
        wanted = np.isin(self.structures.graph_rows[self.graph_indices], rows)
        return self.index_select(np.flatnonzero(wanted))

    def copy(self, idx: Any = None) -> Self:
        """The same subset, or its graphs at `idx`. They are shared, as they never change."""
        return copy.copy(self) if idx is None else self.index_select(idx)

    def fingerprints(self) -> Fingerprints:
        """The fingerprints of all the original structures, by row."""
        return fingerprints(self.structures.materials, self.workers, self.cache)

    def len(self) -> int:
        return len(self.store)

    def get(self, idx: int) -> GraphData:
        fields = self.store.batch(np.array([idx]))
        del fields["batch"]
        return GraphData.of(fields | {"origin": self.store.origin})

    def __getattr__(self, key: str) -> Any:
        """A field of all graphs, such as `dataset.y`."""
        if "store" in self.__dict__ and key in self.store.tensors:
            return self.store.batch(self.graph_indices)[key]
        raise AttributeError(f"{type(self).__name__} has no attribute {key!r}")

    def _label_fields(self) -> dict[str, np.ndarray]:
        rows, sites = self.structures.graph_rows, self.structures.graph_sites
        columns: dict[str, list[np.ndarray]] = {}
        for target, values in self.labels.items():
            if target.level == "structure":
                by_graph = [values[rows]]
            elif target.level == "atom":
                by_graph = [values[row][which] for row, which in zip(rows, sites, strict=True)]
            else:
                by_graph = values
            columns.setdefault(LABEL_FIELDS[target.level], []).append(np.concatenate(by_graph))
        return {name: np.column_stack(column) for name, column in columns.items()}
