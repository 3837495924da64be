"""The parts of a pretrained model's domain that only a prediction can tell."""

from gnnzoo.data.graphed import GraphedStructures, make_graphs
from gnnzoo.elements import SYMBOLS
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.predictor.answers import infer_rows
from gnnzoo.predictor.network import Network

SURELY_METAL = 0.9  # the probability above which a model of insulators refuses a crystal


def refused_metals(
    classifier: Network, spec: GraphSpec, structures: GraphedStructures, rows: list[int]
) -> dict[int, str]:
    """Return a reason for each of `rows` that `classifier`, is-metal, is sure is a metal.

    `spec` is that of the graphs of `structures`, which serve again if it is the classifier's too.
    """
    if spec == classifier.card.graph:
        answers = infer_rows(classifier, structures, rows)
    else:
        materials = [structures.materials[row] for row in rows]
        graphs = make_graphs(materials, classifier.card.graph, share=True)
        answers = infer_rows(classifier, graphs, list(range(len(rows))))
    return {
        row: f"it is a metal by is-metal ({chance:.0%}), and the model knows only insulators"
        for row, (prediction, _) in zip(rows, answers, strict=True)
        if prediction and (chance := prediction.values["is_metal"][1]) > SURELY_METAL
    }


def refused_zeros(model: Network, structures: GraphedStructures, rows: list[int]) -> dict[int, str]:
    """Return a reason for each of `rows` in the card's `false_zeros` whose interval reaches 0."""
    found = {}
    for row in rows:
        symbols = {SYMBOLS[number] for number in structures.materials[row].composition}
        shared = [sorted(symbols.intersection(group)) for group in model.card.false_zeros]
        if all(shared):
            found[row] = " and ".join(group[0] for group in shared)
    answers = infer_rows(model, structures, list(found))
    return {
        row: f"its interval reaches 0, a label that many compounds of {pair} had wrongly"
        for (row, pair), (prediction, _) in zip(found.items(), answers, strict=True)
        if prediction and any(low <= 0 for low, _ in prediction.bounds.values())
    }
