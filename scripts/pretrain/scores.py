"""A pretrained model's scores on its test rows: as they are, and as users' inputs may be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import gnnzoo
from gnnzoo.data.graphed import make_graphs
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits.learned import seen_labels
from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.inference import infer
from gnnzoo.structures.material import Material
from gnnzoo.targets.scores import Prediction, score_rows
from scripts.pretrain.data import Rows

SCALE = 0.1  # of all lengths, up and down
SMALL_SCALE = 0.01  # for a model of relaxed cells: about what the choice of functional makes
STRAIN = 0.03  # along each axis, up or down
RATTLE = 0.05  # A; the standard deviation of each coordinate


def held_out_scores(model: gnnzoo.Predictor, rows: Rows) -> dict[str, Any]:
    """Return the card's scores, by the rows' description and then by target.

    No row is left out for its geometry, since the domain would drop the hardest ones.
    """
    if not (isinstance(rows.train, dict) and isinstance(rows.test, dict)):
        files = {"test": rows.test, "test, MMFF94 geometries": rows.force_field_test}
        return {
            name: gnnzoo.evaluate(model, file, allow_unseen=True, jobs=None)
            for name, file in files.items()
            if file
        }
    card, materials = model.card, rows.test["structure"]
    by_target = {target: rows.test[target.name] for target in card.targets}
    data = LabelledData("", rows.test["id"], materials, by_target, inputs=card.inputs)
    is_seen = np.any(list(seen_labels(card.learned, data).values()), axis=0)
    # A test row with an element that training lacks gets no prediction, here as anywhere.
    elements = {ATOMIC_NUMBERS[symbol] for symbol in card.elements}
    kept = np.flatnonzero([set(m.composition) <= elements for m in materials] & ~is_seen).tolist()
    labels = {t: t.kind.encode_rows(values, materials) for t, values in data.labels.items()}

    def predicted(structures: Sequence[Material]) -> list[Prediction]:
        return infer(model, make_graphs(structures, card.graph, share=bool(card.inputs)))

    def scores(which: list[int], predictions: list[Prediction]) -> dict[str, Any]:
        found = score_rows(materials, labels, which, predictions)
        for target in (target for target in card.targets if target.log):
            ratios = [p.values[target.name] for p in predictions] / labels[target][which]
            found[target.name]["mae_log10"] = float(np.nanmean(np.abs(np.log10(ratios))))
        return found

    relaxed = [materials[row] for row in kept]
    by_row = dict(zip(kept, predicted(relaxed), strict=True))
    systems = {tuple(material.composition) for material in rows.train["structure"]}
    new = [row for row in kept if tuple(materials[row].composition) not in systems]
    distorted = _distorted(relaxed, card)
    parts = {"unseen chemical systems": new}
    for each in card.inputs:
        for row in kept:
            parts.setdefault(f"{each.name} = {each.value_of(materials[row]):g}", []).append(row)
    if card.graph.composition:  # where metals, which are easy, would flatter the scores
        (gaps,) = labels.values()
        parts["labels above 0"] = [row for row in kept if gaps[row] > 0]
    return {
        "test": scores(kept, list(by_row.values())),
        **{f"test, {name}": scores(x, [by_row[row] for row in x]) for name, x in parts.items()},
        **{f"test, {name}": scores(kept, predicted(moved)) for name, moved in distorted.items()},
    }


def _distorted(relaxed: Sequence[Material], card: Card) -> dict[str, list[Material]]:
    """Return the structures as they may be given to the model, by their description."""
    if card.graph.composition:
        return {}
    takes_rough_cells, rng = card.recipe.get("unrelaxed"), np.random.default_rng(0)
    scale = SCALE if takes_rough_cells else SMALL_SCALE
    scaled = {
        f"{scale:.0%} shorter": [stretched(m, 1 - scale) for m in relaxed],
        f"{scale:.0%} longer": [stretched(m, 1 + scale) for m in relaxed],
    }
    if not takes_rough_cells:
        return scaled
    return scaled | {
        f"strained by {STRAIN:.0%}": [
            stretched(m, 1 + STRAIN * rng.choice([-1, 1], 3)) for m in relaxed
        ],
        f"rattled by {RATTLE} A": [_rattled(m, rng) for m in relaxed],
    }


def stretched(material: Material, factors: float | np.ndarray) -> Material:
    """Return the material with its lengths along x, y and z multiplied by `factors`."""
    sites = material.sites
    moved = replace(sites, positions=sites.positions * factors, cell=sites.cell * factors)
    return replace(material, sites=moved)


def _rattled(material: Material, rng: np.random.Generator) -> Material:
    positions = rng.normal(material.sites.positions, RATTLE)
    return replace(material, sites=replace(material.sites, positions=positions))
