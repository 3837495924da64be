"""`GatedConvolution` in training on a CPU: matrix products by a library, all else by two kernels.

Its plain form is over a hundred small operations, whose overhead is most of a step.
"""

from typing import Any

import torch
from torch import Tensor, from_numpy
from torch.autograd.function import once_differentiable

from gnnzoo.models.zoo.cgcnn import kernels
from gnnzoo.nn.linear import product


def fused(
    layer: Any,
    atoms: Tensor,
    edges: Tensor,
    index: Tensor,
    atom_weight: Tensor,
    edge_weight: Tensor,
) -> Tensor:
    """Return what `layer.plain` does for these arguments, and update its running statistics."""
    linear, first, second = layer.linear, layer.edge_norm, layer.atom_norm
    running = (first.running_mean, first.running_var, second.running_mean, second.running_var)
    constants = [x.contiguous().numpy() for x in (index, atom_weight, edge_weight, *running)]
    vectors = (linear.bias, first.weight, first.bias, second.weight, second.bias)
    return _Fused.apply(constants, atoms.contiguous(), edges, linear.weight, *vectors)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, constants: list, atoms: Tensor, edges: Tensor, weight: Tensor, *vectors: Tensor
    ) -> Tensor:
        width = atoms.shape[1]
        # [receiver or sender, output, input] as one matrix, so that one product serves both.
        of_atoms = weight[:, : 2 * width].reshape(4 * width, width)
        of_edges = weight[:, 2 * width :]
        ends, joined = product(atoms, of_atoms.T), product(edges, of_edges.T)
        arrays = [x.numpy(force=True) for x in (ends, joined, atoms, *vectors)]
        out, ctx.kept = kernels.forward(*arrays, *constants)
        ctx.save_for_backward(atoms, edges, of_atoms, of_edges)
        return from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        atoms, edges, of_atoms, of_edges = ctx.saved_tensors
        arrays = kernels.backward(grad.contiguous().numpy(), *ctx.kept)
        grad_ends, grad_joined, grad_atoms, *grad_vectors = map(from_numpy, arrays)
        grad_of_atoms = product(grad_ends.T, atoms).view(len(of_edges), -1)
        grad_weight = torch.cat([grad_of_atoms, product(grad_joined.T, edges)], dim=1)
        grad_edges = product(grad_joined, of_edges) if ctx.needs_input_grad[2] else None
        grad_atoms += product(grad_ends, of_atoms)
        return None, grad_atoms, grad_edges, grad_weight, *grad_vectors
