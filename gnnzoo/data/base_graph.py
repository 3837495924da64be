"""What every graph and batch offers, written once and without PyG.

`gnnzoo.Graph` adds it to PyG's `Data`. `PlainGraph` adds it to a dict, for prediction, since
importing PyG takes longer than all the rest of predicting one structure.
"""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from gnnzoo.errors import GnnzooError
from gnnzoo.graph.fields import BUILT_IN_FIELDS, FIELDS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.nn.moments import Moments
from gnnzoo.nn.reductions import maximum, weighted_mean, weighted_sum


@dataclass(frozen=True)
class Origin:
    """What a graph was made for. It travels with the graph, so that another model can refuse it."""

    graph: GraphSpec = field(repr=False)  # it would fill the screen whenever a graph is printed
    targets: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # the names of the further inputs


class BaseGraph:
    """The fields of one graph or a batch of them, and their reductions. Lengths are in angstroms.

    A field that the graph's `GraphSpec` leaves out is None. The reductions give the whole cell's
    value, whether or not the graph is folded.
    """

    z: Tensor  # [atoms]: atomic numbers
    batch: Tensor  # [atoms]: the structure of each atom, ascending
    edge_index: Tensor  # [2, edges]: sender, receiver
    edge_length: Tensor  # [edges]; None for a composition
    atom_weight: Tensor  # [atoms]: how many atoms of the cell each stands for, or its fraction
    edge_weight: Tensor  # [edges]: how many edges into its receiver each stands for
    edge_vector: Tensor | None  # [edges, 3]: from the receiver to the sender
    edge_fade: Tensor | None  # [edges], of a soft graph: from 1 to 0 at the radius
    edge_angles: Tensor | None  # [edges, 1 + 2 * angles]: see `gnnzoo.graph.attributes`
    edge_harmonics: Tensor | None  # [edges, (harmonics + 1)^2 - 1]: see `moment_norms`
    triplet_index: Tensor | None  # [2, triplets]: the edges k -> j and j -> i
    triplet_cosine: Tensor | None  # [triplets]: as built; see `triplet_cosines`
    triplet_weight: Tensor | None  # [triplets]: how many into its j -> i each stands for
    edge_bond: Tensor | None  # [edges, 4], int8: bonds apart, order, aromatic, in a ring
    angle_index: Tensor | None  # [3, paths]: the edge between its ends, then its two bonds
    dihedral_index: Tensor | None  # [4, paths]: the same for paths of three bonds

    if TYPE_CHECKING:  # `Data` and `dict` both have these

        def __getitem__(self, name: str, /) -> Any: ...
        def __contains__(self, name: object, /) -> bool: ...
        def items(self) -> Iterable[tuple[str, Any]]: ...
        def get(self, name: str, default: Any = None, /) -> Any: ...

    @property
    def _fields(self) -> dict[str, Any]:
        """The dict that holds the fields."""
        raise NotImplementedError

    def _holding(self, fields: dict[str, Any]) -> Self:
        """Return a graph of the same class that holds `fields`."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name in self._fields or name in BUILT_IN_FIELDS:
            return self._fields.get(name)
        raise AttributeError(
            f"the graph has no field {name!r}; to give it one in training and in prediction, "
            "use gnnzoo.register_field and GraphSpec(fields=...)"
        )

    def replace(self, **fields: Any) -> Self:
        """Return a graph with these fields added or replaced. It shares the other tensors."""
        return self._holding(self._fields | fields)

    def for_encoder(self) -> Self:
        """Return the part that an encoder may see: no labels, positions or queries."""
        visible = {
            name: values
            for name, values in self._fields.items()
            if name not in FIELDS or not FIELDS[name].hidden
        }
        return self._holding(visible)

    @property
    def origins(self) -> list[Origin]:
        """The `Origin` of each graph."""
        origin = self._fields["origin"]
        return origin if isinstance(origin, list) else [origin]

    @property
    def num_graphs(self) -> int:
        """The number of graphs."""
        return len(self.origins)

    @property
    def senders(self) -> Tensor:
        """[edges]: the atom that each edge comes from."""
        return self.edge_index[0]

    @property
    def receivers(self) -> Tensor:
        """[edges]: the atom that each edge goes to, ascending."""
        return self.edge_index[1]

    @property
    def edge_cell_weight(self) -> Tensor:
        """[edges]: how many edges of the whole cell each stands for."""
        return self.edge_weight * self.atom_weight.index_select(0, self.receivers)

    def sum_messages(self, messages: Tensor, strengths: Tensor | None = None) -> Tensor:
        """Sum the edges into each atom.

        Args:
            messages: [edges, ...]
            strengths: [edges]: a further factor on each message, such as its fade.

        Returns:
            [atoms, ...]
        """
        weights = self.edge_weight if strengths is None else self.edge_weight * strengths
        return weighted_sum(messages, weights, self.receivers, len(self.z))

    def mean_messages(self, messages: Tensor) -> Tensor:
        """Average `messages` [edges, ...] into each atom: [atoms, ...], zero where it has none."""
        return weighted_mean(messages, self.edge_weight, self.receivers, len(self.z))

    def mean_atoms(self, values: Tensor) -> Tensor:
        """Average `values` [atoms, ...] over each structure: [structures, ...]."""
        return weighted_mean(values, self.atom_weight, self._atom_graphs, self.num_graphs)

    def mean_edges(self, values: Tensor) -> Tensor:
        """Average `values` [edges, ...] over each structure: [structures, ...]."""
        return weighted_mean(values, self.edge_cell_weight, self._edge_graphs, self.num_graphs)

    def max_atoms(self, values: Tensor) -> Tensor:
        """Take the maximum of `values` [atoms, ...] over each structure: [structures, ...]."""
        return maximum(values, self._atom_graphs, self.num_graphs)

    def max_edges(self, values: Tensor) -> Tensor:
        """Take the maximum of `values` [edges, ...] over each structure: [structures, ...]."""
        return maximum(values, self._edge_graphs, self.num_graphs)

    def moment_norms(self, features: Tensor) -> Tensor:
        """Tell how each feature is spread over the directions of an atom's edges.

        Edges count by their fade. It needs `GraphSpec.harmonics`; see `gnnzoo.nn.Moments`.

        Args:
            features: [edges, width]

        Returns:
            [atoms, width]: the squared norm of each feature's moment.
        """
        assert self.edge_harmonics is not None, "moments need graph.harmonics"
        fade, weights = self.edge_fade, self.edge_weight
        sources = self.edge_harmonics, fade, weights, self.edge_index
        # Every layer shares one `Moments`, but a transform or `to` may have replaced its sources.
        known, moments = vars(self).get("_moments", ((), None))
        if moments is None or any(map(operator.is_not, known, sources)):
            weights = weights if fade is None else weights * fade
            moments = Moments(self.edge_harmonics * weights[:, None], self.receivers, len(self.z))
            vars(self)["_moments"] = sources, moments
        return moments.squared_norms(features)

    def triplet_cosines(self) -> Tensor:
        """Return the cosine of each angle k-j-i [triplets]; from the vectors, if there are any."""
        assert self.triplet_cosine is not None, "cosines need graph.triplets"
        if self.edge_vector is None:
            return self.triplet_cosine
        directions = self.edge_vector / self.edge_length[:, None]
        incoming, outgoing = directions[self.triplet_index]
        return -(incoming * outgoing).sum(dim=1)  # autocast would round a `vecdot` to 16 bits

    @property
    def _atom_graphs(self) -> Tensor:
        """`batch`, which in PyG a single graph lacks."""
        return self._fields["batch"] if "batch" in self._fields else torch.zeros_like(self.z)

    @property
    def _edge_graphs(self) -> Tensor:
        return self._atom_graphs.index_select(0, self.receivers)


class PlainGraph(BaseGraph, dict[str, Any]):  # type: ignore[misc]
    """A batch as a dict of its fields, with an `origin` for each graph."""

    @property
    def _fields(self) -> dict[str, Any]:
        return self

    def _holding(self, fields: Mapping[str, Any]) -> Self:
        return type(self)(fields)

    def to(self, device: torch.device | str) -> Self:
        """Return the batch on `device`."""
        lacks_float64 = torch.device(device).type == "mps"
        moved = {
            name: (x.float() if lacks_float64 and x.dtype == torch.float64 else x).to(device)
            for name, x in self.items()
            if isinstance(x, Tensor)
        }
        return self.replace(**moved)


def checked_batch(graphs: Any, spec: GraphSpec) -> BaseGraph:
    """Return a graph or a batch as a batch, after checking that gnnzoo built it by `spec`."""
    if not isinstance(graphs, BaseGraph) or "origin" not in graphs:
        raise GnnzooError(
            f"this {type(graphs).__name__} was not built by gnnzoo, so its edges may not be those "
            "that the model learned from. Give structures to model.predict, which also takes a "
            "Data with z and pos, or load gnnzoo.StructureDataset(structures, model.card.graph)"
        )
    for origin in {id(origin): origin for origin in graphs.origins}.values():
        if origin.graph != spec:
            raise GnnzooError(
                f"these graphs were built with ({origin.graph}), but the model needs ({spec})"
            )
    return graphs if "batch" in graphs else graphs.replace(batch=torch.zeros_like(graphs.z))
