"""The contract between an architecture and the rest of gnnzoo."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from gnnzoo.graph.spec import GraphSpec
from gnnzoo.nn.moments import Moments
from gnnzoo.nn.reductions import maximum, weighted_mean, weighted_sum
from gnnzoo.settings import Settings


@dataclass(frozen=True)
class Graph:
    """All that an encoder sees of a batch: no positions and no labels. Lengths are in angstroms.

    Its reductions give the whole cell's value, whether or not the graph is folded.
    """

    z: Tensor  # [atoms]: atomic numbers
    batch: Tensor  # [atoms]: the structure of each atom, ascending
    num_graphs: int
    edge_index: Tensor  # [2, edges]: sender, receiver
    edge_length: Tensor  # [edges]
    atom_weight: Tensor  # [atoms]: how many atoms of the cell each stands for
    edge_weight: Tensor  # [edges]: how many edges into its receiver each stands for
    edge_vector: Tensor | None = None  # [edges, 3]: from the receiver to the sender
    edge_fade: Tensor | None = None  # [edges], of a soft graph: from 1 to 0 at the radius
    edge_angles: Tensor | None = None  # [edges, 1 + 2 * angles]: see `graph.attributes`
    edge_harmonics: Tensor | None = None  # [edges, (harmonics + 1)^2 - 1]: see `moment_norms`
    triplet_index: Tensor | None = None  # [2, triplets]: the edges k -> j and j -> i
    triplet_cosine: Tensor | None = None  # [triplets]: as built; see `triplet_cosines`
    triplet_weight: Tensor | None = None  # [triplets]: how many into its j -> i each stands for
    # Of a graph with bonds; see `graph.paths`. Bonds apart, then order, aromatic, in a ring.
    edge_bond: Tensor | None = None  # [edges, 4], int8
    angle_index: Tensor | None = None  # [3, paths]: the edge between its ends, then its bonds
    dihedral_index: Tensor | None = None  # [4, paths]: the same for paths of three bonds

    @cached_property
    def senders(self) -> Tensor:
        return self.edge_index[0]

    @cached_property
    def receivers(self) -> Tensor:
        return self.edge_index[1]

    @cached_property
    def edge_cell_weight(self) -> Tensor:
        """[edges]: how many edges of the whole cell each stands for."""
        return self.edge_weight * self.atom_weight[self.receivers]

    def sum_messages(self, messages: Tensor, strengths: Tensor | None = None) -> Tensor:
        """Sum the edges into each atom, times `strengths` [edges]. [edges, ...] -> [atoms, ...]"""
        weights = self.edge_weight if strengths is None else self.edge_weight * strengths
        return weighted_sum(messages, weights, self.receivers, len(self.z))

    def mean_messages(self, messages: Tensor) -> Tensor:
        """Average the edges into each atom; zero where it has none."""
        return weighted_mean(messages, self.edge_weight, self.receivers, len(self.z))

    def mean_atoms(self, values: Tensor) -> Tensor:
        """Average over each structure's atoms. [atoms, ...] -> [structures, ...]"""
        return weighted_mean(values, self.atom_weight, self.batch, self.num_graphs)

    def mean_edges(self, values: Tensor) -> Tensor:
        """Average over each structure's edges. [edges, ...] -> [structures, ...]"""
        structures = self.batch[self.receivers]
        return weighted_mean(values, self.edge_cell_weight, structures, self.num_graphs)

    def max_atoms(self, values: Tensor) -> Tensor:
        return maximum(values, self.batch, self.num_graphs)

    def max_edges(self, values: Tensor) -> Tensor:
        return maximum(values, self.batch[self.receivers], self.num_graphs)

    def moment_norms(self, features: Tensor) -> Tensor:
        """How each feature is spread over the directions of an atom's edges: see `nn.Moments`.

        Edges count by their fade. [edges, width] -> [atoms, width], as squares.
        """
        return self._moments.squared_norms(features)

    @cached_property
    def _moments(self) -> Moments:
        assert self.edge_harmonics is not None, "moments need graph.harmonics"
        weights = self.edge_weight if self.edge_fade is None else self.edge_weight * self.edge_fade
        return Moments(self.edge_harmonics * weights[:, None], self.receivers, len(self.z))

    def triplet_cosines(self) -> Tensor:
        """[triplets]: the cosine of the angle k-j-i; from the vectors, if there are any."""
        if self.edge_vector is None:
            assert self.triplet_cosine is not None, "cosines need graph.triplets"
            return self.triplet_cosine
        assert self.triplet_index is not None, "cosines need graph.triplets"
        directions = self.edge_vector / self.edge_length[:, None]
        incoming, outgoing = directions[self.triplet_index]
        return -torch.linalg.vecdot(incoming, outgoing)


@dataclass(frozen=True)
class Features:
    """What an encoder returns. A bare tensor stands for `Features(atoms=tensor)`."""

    atoms: Tensor  # [atoms, any width]
    structure: Tensor | None = None  # [structures, any width]; replaces the pooled atoms
    edges: Tensor | None = None  # [edges, any width], for the heads of pair targets
    # [atoms] each, near unit spread. One stands in for the head of an auxiliary target of its name.
    auxiliary: Mapping[str, Tensor] = field(default_factory=dict)


class Readout(Settings):
    """The head of each target: pooling, then `depth` hidden layers, then a linear map."""

    pool: Literal["mean", "max"] = "mean"
    width: int = Field(default=128, ge=1)
    depth: int = Field(default=1, ge=0)
    activation: Literal["softplus", "silu", "ssp"] = "silu"
    activate_input: bool = False


class Encoder(nn.Module):
    """An architecture: it turns a `Graph` into features.

    The typed keyword arguments of `__init__` are its `model.*` settings, except that those named
    `cutoff`, `angles` and `harmonics` are given the graph's.
    """

    default_graph: ClassVar[GraphSpec] = GraphSpec(cutoff=5.0)
    default_readout: ClassVar[Readout] = Readout()
    default_recipe: ClassVar[Mapping[str, Any]] = {}  # values for the `train.*` keys
    # Dotted keys that go over those defaults when it learns forces.
    potential_settings: ClassVar[Mapping[str, Any]] = {}
    # True promises that it reads only elements and lengths, and weights every reduction.
    foldable: ClassVar[bool] = False
    # True promises that its output is continuous as an edge crosses the cutoff, so that it can
    # give forces. `__init__` may set it, where it depends on an argument.
    smooth: bool = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A promise about the base class's code says nothing about what a subclass adds.
        cls.foldable, cls.smooth = (vars(cls).get(name, False) for name in ("foldable", "smooth"))

    def forward(self, graph: Graph) -> Tensor | Features:
        raise NotImplementedError
