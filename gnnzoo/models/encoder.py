"""The contract between an architecture and the rest of gnnzoo."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.settings import Settings


@dataclass(frozen=True)
class Graph(BaseGraph):
    """Going away: use `BaseGraph`."""

    z: Tensor
    batch: Tensor
    edge_index: Tensor
    edge_length: Tensor
    atom_weight: Tensor
    edge_weight: Tensor
    num_graphs: int = 0
    edge_vector: Tensor | None = None
    edge_fade: Tensor | None = None
    edge_angles: Tensor | None = None
    edge_harmonics: Tensor | None = None
    triplet_index: Tensor | None = None
    triplet_cosine: Tensor | None = None
    triplet_weight: Tensor | None = None
    edge_bond: Tensor | None = None
    angle_index: Tensor | None = None
    dihedral_index: Tensor | None = None

    @property
    def _fields(self) -> dict[str, Any]:
        return vars(self)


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
    # False promises that it uses only what `BaseGraph` has, and none of `Data`'s methods. It can
    # then predict without the seconds that importing PyG takes.
    needs_pyg: ClassVar[bool] = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A promise about the base class's code says nothing about what a subclass adds.
        cls.foldable, cls.smooth = (vars(cls).get(name, False) for name in ("foldable", "smooth"))
        cls.needs_pyg = vars(cls).get("needs_pyg", True)

    def forward(self, graph: Any) -> Tensor | Features:
        """Return the features of a batch: a tensor [atoms, width], or `Features`.

        Args:
            graph: A `gnnzoo.Graph` without labels and positions.
        """
        raise NotImplementedError
