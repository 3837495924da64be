"""The encoder and its heads, as one differentiable function of a batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnnzoo.data.batching import Fields, Origin
from gnnzoo.errors import GnnzooError
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.encoder import Graph
from gnnzoo.models.trial import encode, trial_run
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.head import Head


class Outputs(NamedTuple):
    heads: list[Tensor]  # for each target, [structures or cell atoms, 1 or classes]
    embedding: Tensor  # [structures, width]


class Network(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        self.encoder = build_encoder(card.architecture, card.arguments, card.graph)
        # A trial run finds the widths, so an encoder need not declare them, and may be lazy.
        trial = trial_run(self.encoder, card.graph)
        pooled = trial.atoms if trial.structure is None else trial.structure
        self.embedding_width = pooled.shape[1]
        widths = {"atom": trial.atoms.shape[1], "structure": self.embedding_width}
        self.readouts = nn.ModuleList(
            Head(widths[target.level], card.readout, target, scaling)
            for target, scaling in zip(card.targets, card.scalings, strict=True)
        )

    @property
    def heads(self) -> list[Head]:
        return [head for head in self.readouts if isinstance(head, Head)]

    @property
    def device(self) -> torch.device:
        return self.heads[0].output.weight.device

    def forward(self, batch: Fields) -> Outputs:
        origins = origins_of(batch)
        for origin in {id(origin): origin for origin in origins}.values():
            if origin.graph != self.card.graph:
                raise GnnzooError(
                    f"these graphs were built with ({origin.graph}), "
                    f"but the model needs ({self.card.graph})"
                )
        seen = {name: batch[name] for name in Graph.__dataclass_fields__ if name in batch}
        if "batch" not in seen:
            seen["batch"] = torch.zeros_like(batch["z"])
        graph = Graph(**seen, num_graphs=len(origins))
        atoms, embedding = self._encode(graph)
        outputs = [
            head(atoms)[batch["atom_class"]] if head.target.level == "atom" else head(embedding)
            for head in self.heads
        ]
        return Outputs(outputs, embedding)

    def _encode(self, graph: Graph) -> tuple[Tensor, Tensor]:
        features = encode(self.encoder, graph)
        atoms = features.atoms
        if features.structure is not None:
            return atoms, features.structure
        if self.card.readout.pool == "max":
            return atoms, graph.max_atoms(atoms)
        return atoms, graph.mean_atoms(atoms)


def origins_of(batch: Fields) -> list[Origin]:
    return batch["origin"] if isinstance(batch["origin"], list) else [batch["origin"]]
