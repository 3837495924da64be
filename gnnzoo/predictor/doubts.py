"""The parts of a pretrained model's domain that only a prediction can tell."""

from collections.abc import Sequence

import numpy as np

from gnnzoo.data.graphed import GraphedStructures, make_graphs
from gnnzoo.elements import SYMBOLS
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.network import Network

SURELY_METAL = 0.9  # the probability above which a model of insulators refuses a crystal


def metals(
    classifier: Network, structures: GraphedStructures, rows: Sequence[int]
) -> dict[int, str]:
    """Return a reason for each of `rows` that `classifier`, is-metal, is sure is a metal."""
    materials = [structures.materials[row] for row in rows]
    graphs = make_graphs(materials, classifier.card.graph, share=True)
    chances = (prediction.values["is_metal"][1] for prediction in infer(classifier, graphs))
    return {
        row: f"it is a metal by is-metal ({chance:.0%}), and the model knows only insulators"
        for row, chance in zip(rows, chances, strict=True)
        if chance > SURELY_METAL
    }


def false_zeros(
    model: Network, structures: GraphedStructures, rows: Sequence[int]
) -> dict[int, str]:
    """Return a reason for each of `rows` in the card's `false_zeros` whose interval reaches 0."""
    found = {}
    for row in rows:
        symbols = {SYMBOLS[number] for number in structures.materials[row].composition}
        shared = [sorted(symbols.intersection(group)) for group in model.card.false_zeros]
        if all(shared):
            found[row] = " and ".join(group[0] for group in shared)
    if not found:
        return {}
    graphs = np.flatnonzero(np.isin(structures.graph_rows, list(found)))
    return {
        row: f"its interval reaches 0, a label that many compounds of {pair} had wrongly"
        for (row, pair), each in zip(found.items(), infer(model, structures, graphs), strict=True)
        if any(low <= 0 for low, _ in each.bounds.values())
    }
