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
class Features:
    """What an encoder returns. A bare tensor stands for `Features(atoms=tensor)`.

    Args:
        atoms: [atoms, any width]
        structure: [structures, any width], if the encoder pools for itself.
        edges: [edges, any width], for the heads of pair targets.
        auxiliary: By name, guesses [atoms] with a spread near 1. Each takes the place of the head
            of the auxiliary target of that name.
    """

    atoms: Tensor
    structure: Tensor | None = None
    edges: Tensor | None = None
    auxiliary: Mapping[str, Tensor] = field(default_factory=dict)

    def pooled(self, graph: BaseGraph, pool: str = "mean") -> Tensor:
        """Return each structure's features: the encoder's own, or else those of its atoms, pooled.

        Args:
            graph: The batch that these are the features of.
            pool: "mean" or "max".
        """
        if self.structure is not None:
            return self.structure
        return graph.max_atoms(self.atoms) if pool == "max" else graph.mean_atoms(self.atoms)


class Readout(Settings):
    """The head of each target: pooling, then `depth` hidden layers, then a linear map.

    Args:
        pool: How a structure's features follow from its atoms', unless the encoder pools itself.
        width: The features of each hidden layer.
        depth: The number of hidden layers.
        activation: What follows each hidden layer; "ssp" is SchNet's shifted softplus.
        activate_input: Whether the activation also comes before the first layer.
    """

    pool: Literal["mean", "max"] = "mean"
    width: int = Field(default=128, ge=1)
    depth: int = Field(default=1, ge=0)
    activation: Literal["softplus", "silu", "ssp"] = "silu"
    activate_input: bool = False


class Encoder(nn.Module):
    """The base class of an architecture: it turns a `Graph` into features.

    The typed keyword arguments of `__init__` are its `model.*` settings, except that those named
    `cutoff`, `angles` and `harmonics` are given the graph's.

    Attributes:
        default_graph: The graph that it gets, unless the `graph.*` settings say otherwise. With
            `GraphSpec(composition=True)` it reads formulas, and its "atoms" are their elements.
        default_readout: The shape of its heads.
        default_recipe: Values for the `train.*` settings.
        potential_settings: Settings, by dotted key, that override those when it learns forces.
        large_set_settings: The same, of `model.*` and `train.*`, for 50,000 structures or more.
        foldable: True promises that it reads no vectors, and weights every reduction.
        smooth: True promises that its output is continuous as an edge crosses the cutoff, so that
            it can give forces. `__init__` may set it, where it depends on an argument.
        needs_pyg: False promises that it uses none of the methods of PyG's `Data`. It can then
            predict without the seconds that importing PyG takes.
    """

    default_graph: ClassVar[GraphSpec] = GraphSpec(cutoff=5.0)
    default_readout: ClassVar[Readout] = Readout()
    default_recipe: ClassVar[Mapping[str, Any]] = {}
    potential_settings: ClassVar[Mapping[str, Any]] = {}
    large_set_settings: ClassVar[Mapping[str, Any]] = {}
    foldable: ClassVar[bool] = False
    smooth: bool = False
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
