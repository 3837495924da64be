"""The encoder and its heads, as one differentiable function of a batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnnzoo.data.batching import Fields, origins_of
from gnnzoo.errors import GnnzooError
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.encoder import Graph
from gnnzoo.models.trial import encode, trial_run
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.derivatives import differentiable
from gnnzoo.predictor.heads import Encoded, Head, make_head
from gnnzoo.predictor.interval import Interval


class Outputs(NamedTuple):
    heads: list[Tensor]  # for each target, [structures, cell atoms or pairs, columns]
    evidence: list[Tensor]  # for each target, the features that its outputs were read from
    embedding: Tensor  # [structures, width]


class Network(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        self.encoder = build_encoder(card.architecture, card.arguments, card.graph)
        # A trial run finds the widths, so an encoder need not declare them, and may be lazy.
        trial = trial_run(self.encoder, card.graph)
        self.embedding_width = (trial.atoms if trial.structure is None else trial.structure).shape[
            1
        ]
        self.readouts = nn.ModuleList(
            make_head(card, target, scaling, trial)
            for target, scaling in zip(card.targets, card.scalings, strict=True)
        )
        self.intervals = nn.ModuleList(Interval(c.width, c.types) for c in card.intervals.values())

    @property
    def heads(self) -> list[Head]:
        return [head for head in self.readouts if isinstance(head, Head)]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, batch: Fields) -> Outputs:
        will_backpropagate = torch.is_grad_enabled()
        if not self.card.graph.differentiable:
            return self._outputs(batch, will_backpropagate)
        # Forces need autograd even where the caller, as Lightning's validation does, turns it off.
        with torch.inference_mode(False), torch.enable_grad():
            batch = {k: v.clone() if _is_inference(v) else v for k, v in batch.items()}
            outputs = self._outputs(batch, will_backpropagate)
        if will_backpropagate:
            return outputs
        heads, evidence = ([x.detach() for x in part] for part in outputs[:2])
        return Outputs(heads, evidence, outputs.embedding.detach())

    def _graph_of(self, batch: Fields) -> Graph:
        origins, spec = origins_of(batch), self.card.graph
        for origin in {id(origin): origin for origin in origins}.values():
            if origin.graph != spec:
                raise GnnzooError(
                    f"these graphs were built with ({origin.graph}), but the model needs ({spec})"
                )
        seen = {name: batch[name] for name in Graph.__dataclass_fields__ if name in batch}
        graph = Graph(**seen, num_graphs=len(origins))
        return (
            differentiable(graph, spec, batch.get("edge_nearest")) if spec.differentiable else graph
        )

    def encoded(self, batch: Fields, will_backpropagate: bool = False) -> Encoded:
        if "batch" not in batch:
            batch = batch | {"batch": torch.zeros_like(batch["z"])}
        graph = self._graph_of(batch)
        features = encode(self.encoder, graph)
        pool = graph.max_atoms if self.card.readout.pool == "max" else graph.mean_atoms
        embedding = pool(features.atoms) if features.structure is None else features.structure
        return Encoded(batch, graph, features, embedding, will_backpropagate)

    def _outputs(self, batch: Fields, will_backpropagate: bool) -> Outputs:
        encoded, heads = self.encoded(batch, will_backpropagate), self.heads
        for head in sorted(heads, key=lambda head: head.is_derived):
            encoded.readings[head] = head(encoded)
        outputs, evidence = zip(*(encoded.readings[head] for head in heads), strict=True)
        return Outputs(list(outputs), list(evidence), encoded.embedding)


def _is_inference(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_inference()
