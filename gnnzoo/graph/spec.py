"""The settings that decide a graph."""

from typing import Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from gnnzoo.settings import Settings

MAX_CUTOFF = 20.0  # A; a dense solid has thousands of neighbours an atom by then


class GraphSpec(Settings):
    """Which atoms are joined, and what the edges carry.

    `cutoff` alone is a radius graph. `neighbors` joins each atom to its nearest ones and the rest
    of their last shell, within `cutoff` if that is set too. Neither joins all pairs of a molecule.
    `composition` is the graph of a formula, and needs no structure.

    Args:
        cutoff: The radius in angstroms, at most 20.
        neighbors: How many nearest atoms to join.
        fold: Merge equal atoms, and equal edges, into weighted ones.
        vectors: Give edges their vectors. They cannot be folded.
        triplets: List pairs of consecutive edges, with the cosines of their angles.
        both_ways: Join two atoms in both directions if either is among the other's `neighbors`.
        soft: Make no cut at the last neighbour. Each atom gets a radius of its own, towards which
            its edges fade.
        angles: The orders in each soft edge's summary of its angles.
        harmonics: The top degree of each edge's spherical harmonics, from which a network can
            learn angles.
        strict_cut: Give every atom exactly `neighbors` edges, as imported CGCNN checkpoints expect.
        bonds: For all pairs of a molecule: add its bonds, and every path of two or three of them.
        differentiable: For forces: whatever edges carry can be computed again from their vectors.
        dyads: For a tensor target: give each edge the mean outer product of the directions that it
            stands for. Encoders do not see it, and it folds.
        fields: The names of further fields, which `gnnzoo.register_field` defines.
        composition: Have a node for each element, whose `atom_weight` is its fraction. Every node
            is joined to every node, itself too, by an edge without a length whose `edge_weight` is
            the sender's fraction. A structure gives the graph of its formula.
    """

    cutoff: float | None = Field(default=None, gt=0, le=MAX_CUTOFF)
    neighbors: int | None = Field(default=None, ge=1, le=1000)
    fold: bool = False
    vectors: bool = False
    triplets: bool = False
    both_ways: bool = False
    soft: bool = False
    angles: int = Field(default=0, ge=0, le=12)
    harmonics: int = Field(default=0, ge=0, le=4)
    strict_cut: bool = False
    bonds: bool = False
    differentiable: bool = False
    dyads: bool = False
    fields: tuple[str, ...] = ()
    composition: bool = False

    @model_serializer(mode="wrap")
    def _without_empty_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave the newer keys out where they are unused, so that stored files and hashes hold."""
        newer = ("dyads", "fields", "composition")
        return {key: x for key, x in serialize(self).items() if key not in newer or x}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        geometric = [key for key, value in self if value and key not in ("fold", "composition")]
        if self.composition and self.dyads:
            raise ValueError(
                "a tensor turns with its crystal, but the graph of a composition cannot have "
                "dyads or any other direction; choose an architecture that reads structures"
            )
        if self.composition and geometric:
            raise ValueError(f"the graph of a composition cannot have {geometric[0]}")
        if self.fold and (self.vectors or (self.triplets and self.harmonics)):
            raise ValueError("a graph with vectors, or triplets and harmonics, cannot be folded")
        if self.strict_cut and (self.cutoff is None or self.neighbors is None or self.vectors):
            raise ValueError("strict_cut needs a cutoff and neighbors, and gives no vectors")
        if self.soft + self.strict_cut + self.both_ways > 1:
            raise ValueError("choose one of soft, strict_cut and both_ways")
        if self.soft and (self.cutoff is None or self.neighbors is None):
            raise ValueError("a soft graph needs a cutoff and neighbors")
        if self.angles and not self.soft:
            raise ValueError("angles need a soft graph, or they would jump as neighbours change")
        if self.strict_cut and (self.harmonics or self.triplets):
            raise ValueError("strict_cut gives no harmonics or triplets: padding has no direction")
        if self.strict_cut and self.dyads:
            raise ValueError(
                "strict_cut breaks a crystal's symmetry, so it gives no dyads for a tensor; set "
                "graph.strict_cut=false"
            )
        if self.bonds and (self.cutoff or self.neighbors or not self.vectors):
            raise ValueError("bonds go with vectors and all pairs: no cutoff, and no neighbors")
        if self.differentiable and not self.vectors:
            raise ValueError("a differentiable graph needs vectors")
        return self

    @property
    def molecules_only(self) -> bool:
        """Whether it joins all pairs of atoms, of which a crystal has infinitely many."""
        return self.cutoff is None and self.neighbors is None and not self.composition

    @property
    def key(self) -> str:
        """A text that is equal for two specs exactly when they build the same graphs."""
        return self.model_dump_json()
