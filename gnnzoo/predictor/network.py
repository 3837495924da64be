"""The encoder and its heads, as one differentiable function of a batch."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnzoo.data.store import Fields, origins_of
from gnnzoo.errors import GnnzooError
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.encoder import Graph
from gnnzoo.models.trial import encode, trial_run
from gnnzoo.nn.linear import use_fast_linear
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.heads import Encoded, Head, make_head
from gnnzoo.predictor.heads.derivatives import differentiable
from gnnzoo.predictor.interval import Interval


class Outputs(NamedTuple):
    heads: list[Tensor]  # for each target, [structures, cell atoms or pairs, columns]
    hidden: list[Tensor]  # for each target, the features that its outputs were read from
    embedding: Tensor  # [structures, width]
    spreads: list[Tensor | None]  # for each target, [rows]: the deviation among several members


class Member(nn.Module):
    """One encoder, with a head for each target."""

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.encoder = build_encoder(card.architecture, card.arguments, card.graph)
        # A trial run finds the widths, so an encoder need not declare them, and may be lazy.
        trial = trial_run(self.encoder, card.graph)
        embedding = trial.atoms if trial.structure is None else trial.structure
        self.embedding_width = embedding.shape[1]
        self.readouts = nn.ModuleList(
            make_head(card, target, scaling, trial)
            for target, scaling in zip(card.targets, card.scalings, strict=True)
        )
        self._spec, self._pool = card.graph, card.readout.pool
        use_fast_linear(self)

    @property
    def heads(self) -> list[Head]:
        return [head for head in self.readouts if isinstance(head, Head)]

    def own_parameters(self) -> list[nn.Parameter]:
        return [*self.encoder.parameters(), *self.readouts.parameters()]

    def encoded(self, batch: Fields, graph: Graph, will_backpropagate: bool = False) -> Encoded:
        if self._spec.differentiable:
            graph = differentiable(graph, self._spec, batch.get("edge_nearest"))
        features = encode(self.encoder, graph)
        pool = graph.max_atoms if self._pool == "max" else graph.mean_atoms
        embedding = pool(features.atoms) if features.structure is None else features.structure
        return Encoded(batch, graph, features, embedding, will_backpropagate)

    def outputs(self, batch: Fields, graph: Graph, will_backpropagate: bool) -> Outputs:
        encoded, heads = self.encoded(batch, graph, will_backpropagate), self.heads
        for head in sorted(heads, key=lambda head: head.is_derived):
            encoded.readings[head] = head(encoded)
        outputs, hidden = zip(*(encoded.readings[head] for head in heads), strict=True)
        return Outputs(list(outputs), list(hidden), encoded.embedding, [None] * len(heads))


class Network(Member):
    """The mean of `card.members` members. It is the first of them itself, and holds the others."""

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.card = card
        self.others = nn.ModuleList(Member(card) for _ in range(card.members - 1))
        self.intervals = nn.ModuleList(
            Interval(c.width, c.types, c.spread) for c in card.intervals.values()
        )

    @property
    def members(self) -> list[Member]:
        return [self, *(other for other in self.others if isinstance(other, Member))]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, batch: Fields) -> Outputs:
        """The members' mean outputs, with the first one's features."""
        first, *others = by_member = self.member_outputs(batch)
        if not others:
            return first
        stacked = [torch.stack(heads) for heads in zip(*(x.heads for x in by_member), strict=True)]
        return first._replace(
            heads=[outputs.mean(dim=0) for outputs in stacked],
            spreads=[outputs.var(dim=0).mean(dim=1).sqrt() for outputs in stacked],
        )

    def member_outputs(self, batch: Fields, each: Callable = map) -> list[Outputs]:
        """The outputs of each member. `each` maps over them, as a pool of threads may."""
        will_backpropagate = torch.is_grad_enabled()

        def run(batch: Fields) -> list[Outputs]:
            arguments = *self.encoder_input(batch), will_backpropagate
            return list(each(lambda member: member.outputs(*arguments), self.members))

        if not self.card.graph.differentiable:
            return run(batch)
        # Forces need autograd even where the caller, as Lightning's validation does, turns it off.
        with torch.inference_mode(False), torch.enable_grad():
            by_member = run({k: v.clone() if _is_inference(v) else v for k, v in batch.items()})
        return by_member if will_backpropagate else list(map(_detached, by_member))

    def encoder_input(self, batch: Fields) -> tuple[Fields, Graph]:
        """The batch, completed if it is a lone graph, and the part of it that an encoder sees."""
        if "batch" not in batch:
            batch = batch | {"batch": torch.zeros_like(batch["z"])}
        origins, spec = origins_of(batch), self.card.graph
        for origin in {id(origin): origin for origin in origins}.values():
            if origin.graph != spec:
                raise GnnzooError(
                    f"these graphs were built with ({origin.graph}), but the model needs ({spec})"
                )
        seen = {name: batch[name] for name in Graph.__dataclass_fields__ if name in batch}
        return batch, Graph(**seen, num_graphs=len(origins))

    def take_weights(self, source: "Network", heads: Mapping[int, int]) -> None:
        """Copy the encoders of `source`, and for each of our `heads` the one that it maps to.

        Where `source` has fewer members, its encoders serve again, under heads that stay as they
        are: exact copies would never come to differ.
        """
        for index, member in enumerate(self.members):
            origin = source.members[index % source.card.members]
            member.encoder.load_state_dict(origin.encoder.state_dict())
            if index < source.card.members:
                for ours, theirs in heads.items():
                    member.heads[ours].load_state_dict(origin.heads[theirs].state_dict())

    def first_member(self) -> "Network":
        """A copy with one member and no intervals, to tell what the others add."""
        with torch.random.fork_rng(devices=[]):
            alone = Network(self.card.model_copy(update={"members": 1, "intervals": {}}))
        alone.take_weights(self, {index: index for index in range(len(self.heads))})
        return alone.to(self.device).eval()


def _detached(outputs: Outputs) -> Outputs:
    heads, hidden = ([x.detach() for x in part] for part in outputs[:2])
    return Outputs(heads, hidden, outputs.embedding.detach(), outputs.spreads)


def _is_inference(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_inference()
