"""The encoder and its heads, as one differentiable function of a batch."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph, checked_batch
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.trial import encode, trial_run
from gnnzoo.nn.linear import use_fast_linear
from gnnzoo.predictor.card import Card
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
        return [*self.encoder.parameters(), *self.readouts.parameters()]

    def encoded(
        self, batch: BaseGraph, graph: BaseGraph, will_backpropagate: bool = False
    ) -> Encoded:
        """Run the encoder on `graph`, the part of `batch` that it may see."""
        if self._spec.differentiable:
            graph = differentiable(graph, self._spec, batch.get("edge_nearest"))
        features = encode(self.encoder, graph)
        embedding = features.pooled(graph, self._pool)
        return Encoded(batch, graph, features, embedding, will_backpropagate)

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

    def encoder_input(self, batch: BaseGraph) -> tuple[BaseGraph, BaseGraph]:
        """Return the checked batch, and the part of it that an encoder sees."""
        batch = checked_batch(batch, self.card.graph)
        return batch, batch.for_encoder()

    def take_weights(self, source: "Network", heads: Mapping[int, int]) -> None:
        """Copy the encoders of `source`, and the heads that `heads` maps our indices to.

        Where `source` has fewer members, its encoders are used again, but its heads are not:
        members that were exact copies would never come to differ.
        """
        for index, member in enumerate(self.members):
            origin = source.members[index % source.card.members]
            member.encoder.load_state_dict(origin.encoder.state_dict())
            if index < source.card.members:
                for ours, theirs in heads.items():
                    member.heads[ours].load_state_dict(origin.heads[theirs].state_dict())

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
