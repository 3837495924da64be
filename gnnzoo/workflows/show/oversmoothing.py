"""Oversmoothing: how alike the atoms' features become from layer to layer, in any encoder.

Hooks read what goes into each layer, and not what comes out: an encoder often adds a layer's
output to the features itself, so that only the next layer sees them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.fields import FIELDS
from gnnzoo.models.encoder import Encoder
from gnnzoo.models.trial import encode
from gnnzoo.report.figures.canvas import BLUE, INK, ORANGE, add_legend, new_figure, style_axes


class Oversmoothing(NamedTuple):
    """The mean cosine similarity of two atoms' features, over the whole cell; NaN if it has none.

    Attributes:
        stages: Where each was measured: "input", then the number of each layer.
        all_pairs: [stages], over all pairs of atoms.
        unlike_elements: [stages], over the pairs of different elements.
    """

    stages: list[str]
    all_pairs: np.ndarray
    unlike_elements: np.ndarray


def measure_oversmoothing(encoder: Encoder, graph: BaseGraph) -> Oversmoothing:
    """Return the encoder's oversmoothing on the graph of one structure, folded or not."""
    stages = layer_features(encoder, graph)
    weights, numbers = graph.atom_weight.cpu().double().numpy(), graph.z.cpu().numpy()
    means = [_mean_cosines(x.cpu().double().numpy(), weights, numbers) for x in stages.values()]
    return Oversmoothing(list(stages), *np.array(means).T)


def smoothing_figure(found: Oversmoothing, title: str = "") -> Figure:
    """Return a figure of the oversmoothing after each layer."""
    figure = new_figure(title)
    draw_smoothing(figure.subplots(), found)
    return figure


def draw_smoothing(axes: Axes, found: Oversmoothing) -> None:
    """Draw the oversmoothing after each layer on `axes`."""
    axes.set_title("Oversmoothing", fontsize=9.5, color=INK)
    if np.isnan(found.all_pairs).all():
        axes.text(0.5, 0.5, "One atom has no other to compare with", ha="center", color="0.4")
        axes.set_axis_off()
        return
    style_axes(axes, "after layer", "mean cosine similarity")
    curves = [  # in a cell of two atoms they coincide, so the upper one is dashed and smaller
        (found.all_pairs, BLUE, "o-", 6.5, "all pairs"),
        (found.unlike_elements, ORANGE, "o--", 4, "pairs of different elements"),
    ]
    entries = [
        (axes.plot(values, line, color=colour, markersize=size, clip_on=False)[0], name)
        for values, colour, line, size, name in curves
        if not np.isnan(values).all()
    ]
    axes.axhline(1, color="0.6", linewidth=0.8, linestyle=":")
    lowest = np.nanmin([found.all_pairs, found.unlike_elements])
    axes.set_ylim(min(0, lowest - 0.05), 1.03)
    count = len(found.stages)
    step = count // 9 + 1
    ticks = [*range(0, max(count - step, 0), step), count - 1]
    axes.set_xticks(ticks, [found.stages[tick] for tick in ticks])
    add_legend(axes, entries, loc="best")


def _mean_cosines(
    features: np.ndarray, weights: np.ndarray, numbers: np.ndarray
) -> tuple[float, float]:
    """Return the mean cosine over all pairs of atoms, and over those of different elements.

    Sums of unit vectors give both without listing pairs. A folded atom counts by its weight.
    """
    units = features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-30)
    by_element = (np.unique(numbers)[:, None] == numbers) * weights  # [elements, atoms]
    sums, counts = by_element @ units, by_element.sum(axis=1)
    total, pairs = np.square(sums.sum(axis=0)).sum(), counts.sum() ** 2
    with_itself = weights @ np.square(units).sum(axis=1)
    others, unlike = pairs - counts.sum(), pairs - np.square(counts).sum()
    return (
        (total - with_itself) / others if others else np.nan,
        (total - np.square(sums).sum()) / unlike if unlike else np.nan,
    )


@dataclass
class _Call:
    """One call of a module, with the calls that it made."""

    module: nn.Module
    reads: Tensor | None = None  # the first features of atoms among its arguments
    gives: Tensor | None = None
    sees_edges: bool = False
    inner: list["_Call"] = field(default_factory=list)


def layer_features(encoder: Encoder, graph: BaseGraph) -> dict[str, Tensor]:
    """Return the atoms' features [atoms, width] before the first layer, and after each."""
    whole = _traced(encoder, _unambiguous(graph))
    lists = [list(module) for module in encoder.modules() if isinstance(module, nn.ModuleList)]
    layers = _passing_messages(whole.inner) or _first_stack(whole.inner, lists)
    embedding = next((call.gives for call in whole.inner if call.gives is not None), None)
    found = [call.reads for call in layers] or [embedding]
    names = [*(str(index or "input") for index in range(len(found))), str(len(layers) or "output")]
    features = zip(names, [*found, whole.gives], strict=True)
    return {name: x[: len(graph.z)] for name, x in features if x is not None}


def _passing_messages(calls: Sequence[_Call]) -> list[_Call]:
    """Return the outermost modules that take atoms and edges, and give atoms."""
    layers = []
    for call in calls:
        inner = _passing_messages(call.inner)
        is_layer = call.sees_edges and call.reads is not None and call.gives is not None
        # One that holds several of a kind is a whole stack, such as PyG's GCN.
        is_stack = len({type(layer.module) for layer in inner}) < len(inner)
        layers += [call] if is_layer and not is_stack else inner
    return layers


def _first_stack(calls: Sequence[_Call], lists: Sequence[list[nn.Module]]) -> list[_Call]:
    """Return the calls of the first ModuleList that reads atoms, where no layer takes edges."""
    reading = [call for call in calls if call.reads is not None]
    for call in reading:
        for members in lists:
            if call.module in members:
                return [other for other in reading if other.module in members]
    return []


def _traced(encoder: Encoder, graph: BaseGraph) -> _Call:
    """Run the encoder, and return the tree of its modules' calls."""
    atoms, edges = len(graph.z), len(graph.edge_length)
    stack = [_Call(encoder)]

    def of_atoms(values: Sequence[Any]) -> Tensor | None:
        for x in values:
            if isinstance(x, Tensor) and x.is_floating_point() and x.shape[:-1] == (atoms,):
                return x.clone()  # it may be changed in place later
        return None

    def enter(module: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        given = list(_leaves([args, kwargs]))
        sees_edges = any(
            isinstance(x, BaseGraph)
            or (isinstance(x, Tensor) and (x.shape[:1] == (edges,) or x.shape == (2, edges)))
            for x in given
        )
        stack[-1].inner.append(call := _Call(module, of_atoms(given), None, sees_edges))
        stack.append(call)

    def leave(module: nn.Module, args: tuple, output: Any) -> None:
        stack.pop().gives = of_atoms(list(_leaves(output)))

    with ExitStack() as undo, torch.no_grad():
        for module in encoder.modules():
            undo.callback(setattr, module, "training", module.training)
            if module is not encoder and not isinstance(module, torch.jit.ScriptModule):
                undo.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                undo.enter_context(module.register_forward_hook(leave))
        stack[0].gives = encode(encoder.eval(), graph).atoms
    return stack[0]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple) and not isinstance(value, BaseGraph):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _unambiguous(graph: BaseGraph) -> BaseGraph:
    """Return the graph, padded so that its count of atoms differs from its other counts.

    Atoms' features are recognised by their number of rows. The padding is a second structure of
    lone atoms, which changes nothing in the first.
    """
    indices = (graph.edge_index, graph.triplet_index, graph.angle_index, graph.dihedral_index)
    taken = {1, 2, *(index.shape[1] for index in indices if index is not None)}
    extra = next(k for k in range(len(taken) + 1) if len(graph.z) + k not in taken)
    if not extra:
        return graph
    added = {"atom": extra, "graph": 1}
    padded = {
        name: torch.cat([graph[name], graph[name][[0] * added[field.item]]])
        for name, field in FIELDS.items()
        if name in graph and field.item in added
    }
    padded["batch"][-extra:] = 1
    return graph.replace(**padded, origin=graph.origins * 2)
