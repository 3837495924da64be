"""The encoder and its heads, as one differentiable function of a batch."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph, Origin, checked_batch
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.inputs import can_share_graphs, input_table
from gnnzoo.data.store import GraphStore
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.encoder import Features
from gnnzoo.models.registry import TREES
from gnnzoo.models.trial import encode, trial_run
from gnnzoo.nn.linear import use_fast_linear
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.conditioning import Conditioner, InputColumns
from gnnzoo.predictor.heads import Encoded, Head, HeadOutput, HeadSetup, make_head
from gnnzoo.predictor.heads.derivatives import differentiable
from gnnzoo.predictor.interval import Interval


class Outputs(NamedTuple):
    """What a network makes of a batch. Each list has an entry for each target."""

    heads: list[Tensor]  # [structures, cell atoms or pairs, columns], on the network's scale
    hidden: list[Tensor]  # the features that those outputs were read from
    embedding: Tensor  # [structures, width]
    spreads: list[Tensor | None]  # [rows]: the standard deviation among several members


class Member(nn.Module):
    """One encoder, with a head for each target."""

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.encoder = build_encoder(card.architecture, card.arguments, card.graph)
        # A trial run finds the widths, so an encoder need not declare them, and may be lazy.
        trial = trial_run(self.encoder, card.graph)
        embedding = trial.atoms if trial.structure is None else trial.structure
        self.embedding_width: int = embedding.shape[1]
        self.input_columns = InputColumns(card.inputs) if card.inputs else None
        self.conditioner: Conditioner | None = None
        if self.input_columns and card.architecture == TREES:  # they split on the inputs themselves
            self.embedding_width += len(self.input_columns.meanings)
            trial = replace(trial, structure=embedding.new_zeros(2, self.embedding_width))
        elif self.input_columns:
            read = {"structure": embedding}
            if not can_share_graphs(card.targets):
                read |= {n: x for n in ("atoms", "edges") if (x := getattr(trial, n)) is not None}
            widths = {name: features.shape[1] for name, features in read.items()}
            self.conditioner = Conditioner(len(self.input_columns.meanings), widths)
        self.readouts = nn.ModuleList(
            make_head(HeadSetup(target, scaling, card, trial))
            for target, scaling in zip(card.targets, card.scalings, strict=True)
        )
        self._spec, self._pool = card.graph, card.readout.pool
        self._order = _in_order(self.heads)
        use_fast_linear(self)

    @property
    def heads(self) -> list[Head]:
        """The head of each target, in the card's order."""
        return [head for head in self.readouts if isinstance(head, Head)]

    def own_parameters(self) -> list[nn.Parameter]:
        """Return the parameters of this member, without those of any others that it holds."""
        parts = self.encoder, self.readouts, self.conditioner
        return [parameter for part in parts if part for parameter in part.parameters()]

    def encoded(
        self, batch: BaseGraph, graph: BaseGraph, will_backpropagate: bool = False
    ) -> Encoded:
        """Run the encoder on `graph`, the part of `batch` that it may see."""
        if self._spec.differentiable:
            graph = differentiable(graph, self._spec, batch.get("edge_nearest"))
        features = encode(self.encoder, graph)
        embedding = features.pooled(graph, self._pool)
        if "row_graph" in batch:
            embedding = embedding.index_select(0, batch["row_graph"])
        if self.input_columns:
            features, embedding = self._with_inputs(
                graph, features, embedding, self.input_columns(batch)
            )
        return Encoded(batch, graph, features, embedding, will_backpropagate)

    def _with_inputs(
        self, graph: BaseGraph, features: Features, embedding: Tensor, columns: Tensor
    ) -> tuple[Features, Tensor]:
        """Return the features and the embedding under each row's scaled further inputs."""
        if self.conditioner is None:
            return features, torch.cat([embedding, columns.to(embedding.dtype)], dim=1)
        changed = {}
        for name in self.conditioner.blocks.keys() - {"structure"}:
            owners = graph.batch if name == "atoms" else graph.batch[graph.receivers]
            changed[name] = self.conditioner(name, getattr(features, name), columns[owners])
        return replace(features, **changed), self.conditioner("structure", embedding, columns)

    def outputs(self, batch: BaseGraph, graph: BaseGraph, will_backpropagate: bool) -> Outputs:
        """Run the encoder and then every head."""
        encoded, heads = self.encoded(batch, graph, will_backpropagate), self.heads
        done: dict[int, HeadOutput] = {}
        for index, needed in self._order:
            done[index] = heads[index](encoded, {heads[other]: done[other] for other in needed})
        found = [done[index] for index in range(len(heads))]
        outputs, hidden = [x.outputs for x in found], [x.hidden for x in found]
        return Outputs(outputs, hidden, encoded.embedding, [None] * len(heads))


class Network(Member):
    """The mean of `card.members` members.

    It is the first member itself, and holds the others, so that a model of one member has plain
    weight keys such as `encoder.*`.
    """

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.card: Card = card
        self.others = nn.ModuleList(Member(card) for _ in range(card.members - 1))
        self.intervals = nn.ModuleList(
            Interval(c.width, c.types, c.spread, c.components) for c in card.intervals.values()
        )

    @property
    def members(self) -> list[Member]:
        """All the members, this one first."""
        return [self, *(other for other in self.others if isinstance(other, Member))]

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    def forward(self, batch: BaseGraph) -> Outputs:
        """Run the network on graphs, differentiably. `Predictor.predict` takes structures.

        Args:
            batch: A graph or a batch from a `StructureDataset` that was built with `card.graph`.

        Returns:
            The members' mean outputs, on the network's scale, with the first member's features.
            `heads[i].decode(outputs.heads[i], batch)` gives target `i` in its unit.
        """
        first, *others = by_member = self.member_outputs(batch)
        if not others:
            return first
        stacked = [torch.stack(heads) for heads in zip(*(x.heads for x in by_member), strict=True)]
        return first._replace(
            heads=[outputs.mean(dim=0) for outputs in stacked],
            spreads=[outputs.var(dim=0).mean(dim=1).sqrt() for outputs in stacked],
        )

    def member_outputs(self, batch: BaseGraph, each: Callable = map) -> list[Outputs]:
        """Return the outputs of each member. `each` maps over them, as a pool of threads may."""
        will_backpropagate = torch.is_grad_enabled()
        batch = checked_batch(batch, self.card.graph)

        def run(batch: BaseGraph) -> list[Outputs]:
            arguments = batch, batch.for_encoder(), will_backpropagate
            return list(each(lambda member: member.outputs(*arguments), self.members))

        if not self.card.graph.differentiable:
            return run(batch)
        # Forces need autograd even where the caller, as Lightning's validation does, turns it off.
        with torch.inference_mode(False), torch.enable_grad():
            copies = {k: v.clone() for k, v in batch.items() if _is_inference(v)}
            by_member = run(batch.replace(**copies) if copies else batch)
        return by_member if will_backpropagate else list(map(_detached, by_member))

    def store_of(self, structures: GraphedStructures, graphs: np.ndarray) -> GraphStore:
        """Return a store of the structures' graphs, of which `graphs` have this model's inputs."""
        packed, inputs = structures.packed, self.card.inputs
        if inputs:
            values = np.zeros((len(structures.graph_rows), len(inputs)))
            materials = [structures.materials[row] for row in structures.graph_rows[graphs]]
            values[graphs] = input_table(inputs, materials)
            packed = packed | {"inputs": values}
        return GraphStore(packed, Origin(self.card.graph, (), tuple(each.name for each in inputs)))

    def encoder_input(self, batch: BaseGraph) -> tuple[BaseGraph, BaseGraph]:
        """Return the checked batch, and the part of it that an encoder sees."""
        batch = checked_batch(batch, self.card.graph)
        return batch, batch.for_encoder()

    def take_weights(self, source: "Network", heads: Mapping[int, int]) -> None:
        """Copy the encoders of `source`, and the heads that `heads` maps our indices to.

        The layers of the further inputs come with the heads, which were trained behind them.
        Where `source` has fewer members, its encoders are used again, but its heads are not:
        members that were exact copies would never come to differ.
        """
        for index, member in enumerate(self.members):
            origin = source.members[index % source.card.members]
            member.encoder.load_state_dict(origin.encoder.state_dict())
            if index < source.card.members:
                for ours, theirs in heads.items():
                    member.heads[ours].load_state_dict(origin.heads[theirs].state_dict())
            if heads and member.conditioner and origin.conditioner:
                assert member.input_columns and origin.input_columns
                places = {x: place for place, x in enumerate(origin.input_columns.meanings)}
                columns = [places.get(meaning) for meaning in member.input_columns.meanings]
                member.conditioner.take_weights(origin.conditioner, columns)

    def first_member(self) -> "Network":
        """Return a copy with one member and no intervals, to tell what the others add."""
        with torch.random.fork_rng(devices=[]):
            alone = Network(self.card.model_copy(update={"members": 1, "intervals": {}}))
        alone.take_weights(self, {index: index for index in range(len(self.heads))})
        return alone.to(self.device).eval()


def _in_order(heads: list[Head]) -> list[tuple[int, list[int]]]:
    """Return each head's index with those of the heads that it needs. Those that need none lead."""
    needs = [[k for k, other in enumerate(heads) if head.needs(other.target)] for head in heads]
    return sorted(enumerate(needs), key=lambda entry: bool(entry[1]))


def _detached(outputs: Outputs) -> Outputs:
    heads, hidden = ([x.detach() for x in part] for part in outputs[:2])
    return Outputs(heads, hidden, outputs.embedding.detach(), outputs.spreads)


def _is_inference(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_inference()
