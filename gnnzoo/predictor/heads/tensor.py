"""The head of a symmetric 3 by 3 tensor."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.formats.ase_atoms import FROM_VOIGT
from gnnzoo.nn import EdgeLinear, GaussianBasis, cosine_envelope, mlp
from gnnzoo.predictor.heads.head import Encoded, ErrorLoss, Head, HeadOutput, HeadSetup
from gnnzoo.predictor.heads.number import DenseHead
from gnnzoo.targets.tensor import IDENTITY, MANDEL

LENGTH_GAUSSIANS = 24
EDGE_WIDTH = 64
CHANNELS = 8  # sums over the edges, which the structure's features then mix


class TensorHead(DenseHead):
    """A number times the identity, plus a learned weight times n n^T - I / 3 for each edge.

    The weights are read from features that no rotation changes, and only the directions n turn. So
    with any encoder the sum turns with the crystal, and equal edges give it the crystal's symmetry.
    A folded edge holds the mean n n^T of the edges that it stands for, so folding changes nothing.

    Outputs are Mandel's components, whose norm is the tensor's.
    """

    identity: Tensor
    mandel: Tensor

    def __init__(self, setup: HeadSetup) -> None:
        super().__init__(setup, outputs=1 + CHANNELS)
        spec, trial = setup.card.graph, setup.trial
        self._cutoff = None if spec.neighbors else spec.cutoff
        inputs = LENGTH_GAUSSIANS + (1 + 2 * spec.angles if spec.angles else 0)
        inputs += 0 if trial.edges is None else trial.edges.shape[1]
        self.basis = GaussianBasis(-0.4, 2.2, LENGTH_GAUSSIANS, scale=0.16)  # ln of 0.7 to 9 A
        self.norm = nn.LayerNorm(trial.atoms.shape[1])
        self.join = EdgeLinear(trial.atoms.shape[1], inputs, EDGE_WIDTH)
        self.gate = nn.Linear(inputs, EDGE_WIDTH)
        self.weights = mlp([EDGE_WIDTH, EDGE_WIDTH, CHANNELS], nn.SiLU)
        for name, values in {"identity": IDENTITY, "mandel": MANDEL}.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput] = {}) -> HeadOutput:
        graph, dyads = encoded.graph, encoded.batch["edge_dyad"]
        outputs, hidden = self.read(encoded.embedding)
        mixtures = (1 + outputs[:, 1:])[graph.batch[graph.receivers]]
        weights = (self._edge_weights(encoded) * mixtures).sum(dim=1, keepdim=True)
        fade = graph.edge_fade
        if self._cutoff:
            fade = cosine_envelope(graph.edge_length, self._cutoff)
        sums = graph.mean_atoms(graph.sum_messages(weights * dyads, fade))
        return HeadOutput(outputs[:, :1] * self.identity + sums * self.mandel, hidden)

    def loss(
        self, outputs: Tensor, labels: Tensor, batch: BaseGraph, error_loss: ErrorLoss
    ) -> Tensor:
        """Return the mean of the losses of the two parts, which no choice of axes changes."""
        isotropic, traceless = _parts(self.errors(outputs, labels, batch))
        return (error_loss(isotropic) + error_loss(traceless)) / 2

    def errors_to_cover(self, errors: Tensor) -> Tensor:
        """Return the largest error that each component has in any axes.

        So an interval holds however the user's crystal is turned. On the diagonal that is the
        largest principal value, and off it half of their range.
        """
        identity, mandel = errors.new_tensor(IDENTITY), errors.new_tensor(MANDEL)
        principal = torch.linalg.eigvalsh((errors / mandel)[:, torch.from_numpy(FROM_VOIGT)])
        lowest, highest = principal[:, :1], principal[:, 2:]
        return mandel * torch.where(identity > 0, highest.maximum(-lowest), (highest - lowest) / 2)

    def error_hints(self, outputs: Tensor, batch: BaseGraph) -> Tensor:
        """Return the predicted size for the diagonal, and the anisotropy for it and the rest."""
        isotropic, traceless = _parts(outputs)
        sizes = (isotropic + self.scaling.shift / self.scaling.scale).abs()
        identity = outputs.new_tensor(IDENTITY)
        hints = [sizes.outer(identity), traceless.outer(identity), traceless.outer(1 - identity)]
        return torch.stack(hints, dim=2)

    def _edge_weights(self, encoded: Encoded) -> Tensor:
        """Return [edges, channels], from each edge's two atoms and its geometry."""
        graph, features = encoded.graph, encoded.features
        inputs = [self.basis(graph.edge_length.log())]
        if graph.edge_angles is not None:
            inputs.append(4 * graph.edge_angles)
        if features.edges is not None:
            inputs.append(features.edges)
        edges = torch.cat(inputs, dim=1)
        joined = self.join(self.norm(features.atoms), edges, graph.edge_index)
        return self.weights(nn.functional.silu(joined) * self.gate(edges))


def _parts(tensors: Tensor) -> tuple[Tensor, Tensor]:
    """Return a third of the trace, and the traceless part's norm, of Mandel's [rows, 6]."""
    diagonal, rest = tensors.split(3, dim=1)
    isotropic = diagonal.mean(dim=1)
    return isotropic, torch.cat([diagonal - isotropic[:, None], rest], dim=1).norm(dim=1)
