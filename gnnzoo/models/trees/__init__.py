"""The model `trees`. Its encoder computes descriptors and learns nothing; its heads are the trees.

`composition` and `structure` hold the descriptors, and `ensemble` the arrays that store trees.
`predictor/heads/trees.py` blends the ensembles, and `train/trees/` grows them.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.models.encoder import Encoder, Features
from gnnzoo.models.trees.composition import Shares, describe_formulas
from gnnzoo.models.trees.ensemble import MOST_TREES, as_half
from gnnzoo.models.trees.structure import describe_structures


class Trees(Encoder):
    """Extra trees and boosted trees on matminer's descriptors; the default for formulas.

    They read any graph. `train/trees_config.py` has the two that they get by default.

    Args:
        trees: The number of extra trees. None means a million over the number of training rows,
            within 100 and 1,000.
        rounds: The number of boosted trees. Fewer take larger steps, and 0 turns boosting off.
        depth: The most splits from a boosted tree's root to a leaf. Extra trees grow in full.
        feature_share: The share of the descriptors that an extra tree tries at each split. A
            boosted tree tries half as many.
        balanced: Whether each class counts the same, however few rows it has. That suits balanced
            accuracy; with false, a rare class gets the low probabilities that it has in the data.
    """

    foldable = True
    needs_pyg = False

    def __init__(
        self,
        trees: Annotated[int, Field(ge=1, le=MOST_TREES)] | None = None,
        rounds: Annotated[int, Field(ge=0, le=MOST_TREES)] = 500,
        depth: Annotated[int, Field(ge=1, le=32)] = 7,
        feature_share: Annotated[float, Field(gt=0, le=1)] = 0.5,
        balanced: bool = True,
    ) -> None:
        super().__init__()
        self.trees, self.rounds, self.depth = trees, rounds, depth
        self.feature_share, self.balanced = feature_share, balanced

    def forward(self, graph: BaseGraph) -> Features:
        """Return each structure's descriptors. Its atoms have no features."""
        amounts = graph.atom_weight.cpu().numpy().astype(np.float64)
        atoms = Shares.of(graph.batch.cpu().numpy(), graph.z.cpu().numpy().astype(int), amounts)
        groups = [describe_formulas(atoms)]
        if graph.edge_length is not None:
            groups.append(describe_structures(graph, atoms))
        descriptors = torch.from_numpy(as_half(np.column_stack(groups))).to(graph.z.device)
        return Features(atoms=descriptors.new_zeros(len(graph.z), 0), structure=descriptors)
