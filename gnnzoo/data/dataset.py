"""The PyG dataset: structures and their labels as graphs."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, InMemoryDataset

from gnnzoo.data.base_graph import Origin
from gnnzoo.data.graph import Graph, as_graph
from gnnzoo.data.graphed import distinct_rows, graph_geometries, make_graphs
from gnnzoo.data.inputs import FurtherInput, InputConfig, choose_input, input_table, with_values
from gnnzoo.data.sources.formulas import check_fit_formulas
from gnnzoo.data.splits.fingerprints import Fingerprints, fingerprints
from gnnzoo.data.store import GraphStore
from gnnzoo.errors import GnnzooError, StructureError, prefixed
from gnnzoo.formats.objects import one_material
from gnnzoo.graph.fields import LABEL_FIELDS, Packed
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target, pair_types


@dataclass
class _Contents:
    """The graphs of a dataset, which its subsets share.

    They stay in the packed store, from which batches are sliced quickly, until something may edit
    them: a `pre_transform`, or access to `data`. From then on they are in PyG's own storage.
    """

    store: GraphStore
    graphs: np.ndarray  # for each graph of the dataset, its index in the store
    data: Any = None
    slices: dict[str, Tensor] | None = None


class StructureDataset(InMemoryDataset):
    """A PyG dataset of structures, each a `gnnzoo.Graph`.

    An ordered structure is one graph. A disordered one is a graph for each of its orderings, so
    split by structure with `rows`.

    Args:
        structures: pymatgen or ASE objects, or paths. For the graph of a composition, also
            formulas, as text or as pymatgen's `Composition`.
        graph: Which atoms are joined, such as `config.graph` or `model.card.graph`.
        labels: For each `Target`, or just the name of a number, a label for each structure; for a
            target of atoms or pairs, an array for each. None and NaN are masked. The labels
            become the columns of `y`, `atom_y` and `pair_y`.
        inputs: Further inputs, such as `{"T_K": [300, 400]}`, with a value for each structure. Or
            only their names, or a model's `card.inputs`, if the structures hold the values among
            their properties. They become the columns of `inputs`. Equal structures then share one
            stored graph.
        transform: Changes a graph each time that it is loaded.
        pre_transform: Changes each graph once.
        pre_filter: Returns whether to keep a graph. It runs before `pre_transform`. A disordered
            structure is kept only if all its graphs are.
        cache: Whether to keep the graphs in the cache on disk. It holds them as they were built,
            without labels or transforms.
        workers: The most processes to build graphs with.
    """

    def __init__(
        self,
        structures: Iterable[Any],
        graph: GraphSpec,
        labels: Mapping[Any, Sequence[Any]] | None = None,
        *,
        inputs: Mapping[Any, Sequence[Any]] | Sequence[str | FurtherInput] = (),
        transform: Callable[[Graph], Any] | None = None,
        pre_transform: Callable[[Graph], Any] | None = None,
        pre_filter: Callable[[Graph], bool] | None = None,
        cache: bool = True,
        workers: int = 1,
    ) -> None:
        self.graph, self.cache, self.workers = graph, cache, workers
        targets = [Target(name=key) if isinstance(key, str) else key for key in labels or {}]
        if graph.composition:
            check_fit_formulas(targets)
        materials = [one_material(structure, graph.composition) for structure in structures]
        if not materials:
            raise GnnzooError("a dataset needs at least one structure")
        materials, self.inputs = _with_inputs(materials, inputs)
        # The labels of atoms are stored with the atoms, so those cannot be shared.
        share = bool(self.inputs) and not any(target.kind.level.has_many for target in targets)
        try:
            types = pair_types(targets)
            self.structures = make_graphs(materials, graph, types, cache, workers, share)
            of_inputs = input_table(self.inputs, materials)[self.structures.graph_rows]
        except StructureError:
            for row, material in enumerate(materials):  # to name the one at fault, if that is cheap
                with prefixed(f"structure {row}"):
                    graph_geometries(material, graph)
                    input_table(self.inputs, [material])
            raise
        self.labels: dict[Target, Any] = {
            target: target.kind.encode_rows(list(values), self.structures.materials)
            for target, values in zip(targets, (labels or {}).values(), strict=True)
        }
        packed = self.structures.packed | self._label_fields() | self._position_fields()
        if self.inputs:
            packed["inputs"] = of_inputs
        names = (tuple(each.name for each in part) for part in (targets, self.inputs))
        # The graphs as built, on the CPU. It is for gnnzoo's own use, and may change.
        self.store = GraphStore(packed, Origin(graph, *names))
        self._contents = _Contents(self.store, np.arange(len(self.store)))
        super().__init__(None, transform, pre_transform, pre_filter)
        if pre_filter is not None:
            self._filter(pre_filter)
        if pre_transform is not None:
            self._keep_in_pyg([pre_transform(self.get(index)) for index in range(self.len())])

    @property
    def targets(self) -> list[Target]:
        """The targets, in the order of their columns."""
        return list(self.labels)

    @property
    def num_classes(self) -> int:
        """The classes of its one target, if that has any; else what PyG infers from `y`."""
        if self.transform is not None:
            return super().num_classes
        if self.is_packed and len(self.labels) == 1 and self.targets[0].kind.is_categorical:
            return len(self.targets[0].kind.class_names)
        return self._infer_num_classes(getattr(self, "y", None))

    @property
    def graph_indices(self) -> np.ndarray:
        """For each of its graphs, the index among all that were built from the structures."""
        return self._contents.graphs[np.asarray(self.indices(), dtype=np.int64)]

    @property
    def row_indices(self) -> np.ndarray:
        """Which of the original structures it consists of, ascending."""
        return np.unique(self.structures.graph_rows[self.graph_indices])

    @property
    def structure_numbers(self) -> np.ndarray:
        """For each original row, a number that it shares with those that differ only in inputs."""
        materials = self.structures.materials
        if self.structures.distinct_row is not None:
            return self.structures.distinct_row
        return distinct_rows(materials, ())[1] if self.inputs else np.arange(len(materials))

    @property
    def is_packed(self) -> bool:
        """Whether its graphs are still as they were built, so that batches can be sliced."""
        return self._contents.data is None and self.transform is None

    def rows(self, rows: Sequence[int] | np.ndarray) -> Self:
        """Return the subset that holds all graphs of some structures, in their original order.

        Args:
            rows: Positions in the list of structures that the dataset was made from.
        """
        wanted = np.isin(self.structures.graph_rows[self.graph_indices], rows)
        return self.index_select(np.flatnonzero(wanted))

    def copy(self, idx: Any = None) -> Self:
        """Return an independent dataset of the same graphs.

        Args:
            idx: Which graphs to take, as a slice, list or mask. By default all.
        """
        chosen = self if idx is None else self.index_select(idx)
        dataset = copy.copy(self)
        dataset._indices = dataset._data_list = None
        dataset._contents = _Contents(self._contents.store, chosen.graph_indices)
        if self._contents.data is not None and len(chosen):
            dataset._keep_in_pyg([self.get(index).clone() for index in chosen.indices()])
        return dataset

    def to(self, device: torch.device | str | int) -> Self:
        """Move the graphs in place, and return the dataset. A subset leaves its parent behind.

        Args:
            device: Where to, such as "cuda".
        """
        if self._indices is not None:
            self.__dict__.update(vars(self.copy()))
        if self._contents.data is None:
            self._contents.store = self.store.to(torch.device(device))
        else:
            self.data = self._contents.data.to(device)
        return self

    def fingerprints(self) -> Fingerprints:
        """Return the fingerprints of all the original structures, by row."""
        return fingerprints(self.structures.materials, self.workers, self.cache)

    def len(self) -> int:
        """Return the number of graphs in the whole dataset, of which this may be a subset."""
        return len(self._contents.graphs)

    def get(self, idx: int) -> Graph:
        """Return graph `idx` of the whole dataset, before any `transform`."""
        if self._contents.data is not None:
            return super().get(idx)
        return as_graph(self._contents.store.batch(self._contents.graphs[[idx]]))

    def __getattr__(self, key: str) -> Any:
        """Return a field of all graphs, such as `dataset.y`."""
        contents = vars(self).get("_contents")
        if contents and contents.data is None and key in contents.store.tensors and len(self):
            return contents.store.batch(self.graph_indices)[key]
        if contents and contents.data is not None and key in contents.data:
            return Batch.from_data_list([self.get(index) for index in self.indices()])[key]
        raise AttributeError(f"{type(self).__name__} has no attribute {key!r}")

    # `InMemoryDataset` keeps its graphs in these two. Here they are made when first asked for.

    @property
    def _data(self) -> Any:
        return self._unpacked().data

    @_data.setter
    def _data(self, data: Any) -> None:
        self._contents.data = data

    @property
    def slices(self) -> dict[str, Tensor] | None:
        """Where each graph lies in PyG's storage, `data`."""
        return self._unpacked().slices

    @slices.setter
    def slices(self, slices: dict[str, Tensor] | None) -> None:
        self._contents.slices = slices

    def _unpacked(self) -> _Contents:
        if self._contents.data is None:
            self._keep_in_pyg([self.get(index) for index in range(self.len())])
        return self._contents

    def _keep_in_pyg(self, graphs: list[Any]) -> None:
        self.data, self.slices = self.collate(graphs)

    def _filter(self, keeps: Callable[[Graph], bool]) -> None:
        rows = self.structures.graph_rows
        refused = [row for index, row in enumerate(rows) if not keeps(self.get(index))]
        self._contents.graphs = np.flatnonzero(~np.isin(rows, refused))
        if not self.len():
            raise GnnzooError("pre_filter keeps none of the structures")

    def _label_fields(self) -> Packed:
        rows, sites = self.structures.graph_rows, self.structures.graph_sites
        columns: dict[str, list[np.ndarray]] = {}
        for target, values in self.labels.items():
            level = target.kind.level
            by_graph = level.by_graph(values, rows, sites)
            columns.setdefault(LABEL_FIELDS[level.name], []).append(by_graph)
        return {name: np.column_stack(column) for name, column in columns.items()}

    def _position_fields(self) -> Packed:
        if self.graph.fold or self.graph.composition:  # such a node stands for several atoms
            return {}
        geometries = self.structures.geometries
        stored = (self.structures.distinct or self.structures).geometries
        return {
            "pos": np.concatenate([x.positions for x in stored], dtype=np.float32),
            "cell": np.array([x.cell for x in geometries], np.float32),
            "pbc": np.array([x.periodic for x in geometries]),
        }


def _with_inputs(
    materials: list[Material], inputs: Mapping[Any, Sequence[Any]] | Sequence[str | FurtherInput]
) -> tuple[list[Material], tuple[FurtherInput, ...]]:
    """Return the materials with any values that `inputs` holds, and a record of each input."""
    given: list[Any] = [inputs] if isinstance(inputs, str) else list(inputs)
    for key in given if isinstance(inputs, Mapping) else ():
        name, values = getattr(key, "name", key), inputs[key]
        if np.shape(values) != (len(materials),):
            raise GnnzooError(f"the input {name} needs a value for each of {len(materials)} rows")
        materials = [with_values(m, {name: x}) for m, x in zip(materials, values, strict=True)]
    return materials, tuple(
        key if isinstance(key, FurtherInput) else choose_input(key, materials, InputConfig())
        for key in given
    )


def check_is_dataset(*datasets: object) -> None:
    """Raise a GnnzooError unless each is a `StructureDataset`, or None."""
    for dataset in datasets:
        if not isinstance(dataset, StructureDataset | None):
            raise GnnzooError(
                f"expected a gnnzoo.StructureDataset, not a {type(dataset).__name__}; take a part "
                "of one with dataset.rows(indices)"
            )
