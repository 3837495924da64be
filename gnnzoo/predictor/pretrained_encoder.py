"""A trained model's encoder, as a module for a user's own network."""

import copy
import os
from dataclasses import replace

from torch import nn

from gnnzoo.data.base_graph import BaseGraph, checked_batch
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Features
from gnnzoo.models.trial import encode, trial_run
from gnnzoo.predictor.predictor import Predictor, load


class PretrainedEncoder(nn.Module):
    """A copy of a trained model's encoder, without its heads. It starts in evaluation mode.

    Of a model with several members it is the first, which `Predictor.embed` uses too.

    Args:
        model: A loaded model, or anything that `gnnzoo.load` takes.
        fold: Whether to keep the model's folding. Without it the features are the same but take
            longer, and graphs have a node for each atom, with its position.

    Attributes:
        graph: The graphs that it takes, to be given to `StructureDataset`.
        width: The number of a structure's features.
        atom_width: The number of an atom's features.
    """

    def __init__(self, model: str | os.PathLike[str] | Predictor, *, fold: bool = True) -> None:
        super().__init__()
        trained = model if isinstance(model, Predictor) else load(model)
        spec = trained.card.graph
        self.graph: GraphSpec = spec if fold else spec.model_copy(update={"fold": False})
        self.encoder = copy.deepcopy(trained.encoder)
        self.width: int = trained.embedding_width
        self.atom_width: int = trial_run(self.encoder, self.graph).atoms.shape[1]
        self._pool = trained.card.readout.pool
        self.eval()

    def forward(self, graphs: BaseGraph) -> Features:
        """Return the features of a graph or a batch.

        Args:
            graphs: From a `StructureDataset` that was made with `self.graph`.

        Returns:
            `structure` is [structures, width]. `atoms` is [nodes, atom_width], and
            `atoms[graphs.atom_class]` unfolds it to every atom of the cells.
        """
        graph = checked_batch(graphs, self.graph).for_encoder()
        features = encode(self.encoder, graph)
        return replace(features, structure=features.pooled(graph, self._pool))
