"""Forces and stress, from the energy's derivative with respect to each edge's vector."""

import torch
from torch import Tensor

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.attributes import BOND_POWER, FADING_PART
from gnnzoo.graph.neighbors import SOFT_RADIUS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.nn.harmonics import edge_harmonics


def differentiable(graph: BaseGraph, spec: GraphSpec, nearest: Tensor | None) -> BaseGraph:
    """Return the graph with its edges' fields computed again, from vectors that require grad."""
    assert graph.edge_vector is not None
    vectors = graph.edge_vector.detach().requires_grad_()
    graph = graph.replace(edge_vector=vectors, edge_length=vectors.norm(dim=1))
    if nearest is not None:
        graph = graph.replace(edge_fade=_fades(graph, spec, nearest))
    if not (spec.harmonics or spec.angles):
        return graph
    harmonics = edge_harmonics(vectors, max(spec.harmonics, spec.angles))
    if spec.harmonics:
        graph = graph.replace(edge_harmonics=harmonics[:, : (spec.harmonics + 1) ** 2 - 1])
    if spec.angles:
        graph = graph.replace(edge_angles=_angle_summary(graph, harmonics, spec.angles))
    return graph


def forces(graph: BaseGraph, gradient: Tensor) -> Tensor:
    """Return the forces [atoms, 3], from the energy's `gradient` [edges, 3] by edge vectors."""
    # An edge's vector is its sender's position less its receiver's.
    pulls = gradient.new_zeros(len(graph.z), 3).index_add(0, graph.receivers, gradient)
    return pulls.index_add(0, graph.senders, gradient, alpha=-1)


def stress(graph: BaseGraph, gradient: Tensor, volumes: Tensor) -> Tensor:
    """Return the stress [structures, 6] in Voigt order; positive where a cell wants to shrink."""
    assert graph.edge_vector is not None
    outer = gradient[:, :, None] * graph.edge_vector.detach()[:, None]
    sums = outer.new_zeros(graph.num_graphs, 3, 3).index_add(0, graph.batch[graph.receivers], outer)
    sums = (sums + sums.mT) / 2
    voigt = [sums[:, i, j] for i, j in ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))]
    return torch.stack(voigt, dim=1) / volumes[:, None].to(sums.dtype)


def _fades(graph: BaseGraph, spec: GraphSpec, nearest: Tensor) -> Tensor:
    """Return each edge's fade, as `find_soft_edges` and `fade` of `gnnzoo.graph` do in NumPy."""
    assert spec.cutoff is not None and spec.neighbors is not None
    inside = graph.sum_messages((spec.cutoff - graph.edge_length).clamp(min=0), nearest)
    radii = (SOFT_RADIUS * (spec.cutoff - inside / spec.neighbors)).clamp(max=spec.cutoff)
    depth = (1 - graph.edge_length / radii[graph.receivers]) / FADING_PART
    return torch.sin(torch.pi / 2 * depth.clamp(0, 1)) ** 2


def _angle_summary(graph: BaseGraph, harmonics: Tensor, orders: int) -> Tensor:
    """Return what `graph.attributes.angle_summary` does, from the edges' `harmonics`.

    As P_l(a . b) = Y_l(a) . Y_l(b), an edge needs only its receiver's sums of weighted harmonics.
    Pairs of edges would need the largest number of neighbours, which a GPU must be waited for.
    """
    assert graph.edge_fade is not None
    bonds = graph.edge_fade * (graph.edge_length / 10) ** -BOND_POWER
    weights = torch.stack([bonds, graph.edge_fade], dim=1)
    weights = weights / (graph.sum_messages(weights) + 1).index_select(0, graph.receivers)
    harmonics = harmonics[:, None, : (orders + 1) ** 2 - 1].contiguous()
    sums = graph.sum_messages(weights[:, :, None] * harmonics)  # [atoms, 2, harmonics]
    products = sums.index_select(0, graph.receivers) * harmonics
    by_order = products.split([2 * order + 1 for order in range(1, orders + 1)], dim=2)
    moments = torch.stack([terms.sum(dim=2) for terms in by_order], dim=2)
    without_itself = moments - weights[:, :, None]  # an edge's angle to itself has P_l = 1
    return torch.cat([weights[:, :1], without_itself.flatten(1)], dim=1)
