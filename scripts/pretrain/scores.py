"""A pretrained model's scores on its test rows: as they are, and as users' inputs may be."""

from dataclasses import replace
from typing import Any

import numpy as np

import gnnzoo
from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.structures.material import Material
from scripts.pretrain.data import Rows, Table, subset

STRAIN = 0.02  # along each axis, up or down
RATTLE = 0.05  # A; the deviation of each coordinate


def held_out_scores(model: gnnzoo.Predictor, rows: Rows) -> dict[str, Any]:
    if not (isinstance(rows.train, dict) and isinstance(rows.test, dict)):
        return {"test": gnnzoo.evaluate(model, rows.test, allow_unseen=True, jobs=None)}
    # A test row with an element that training lacks gets no prediction, here as anywhere.
    elements = {ATOMIC_NUMBERS[symbol] for symbol in model.card.elements}
    test = subset(rows.test, _where(rows.test, lambda system: set(system) <= elements))
    systems = {tuple(material.composition) for material in rows.train["structure"]}
    rng = np.random.default_rng(0)
    tables = {
        "test": test,
        "test, unseen chemical systems": subset(test, _where(test, lambda s: s not in systems)),
        f"test, strained by {STRAIN:.0%}": _changed(test, _strained, rng),
        f"test, rattled by {RATTLE} A": _changed(test, _rattled, rng),
    }
    return {name: _scores(model, table) for name, table in tables.items()}


def _scores(model: gnnzoo.Predictor, table: Table) -> dict[str, Any]:
    # No row is left out for its geometry, since the domain would drop the hardest ones.
    scores = gnnzoo.evaluate(model, table, allow_unseen=True, jobs=None)
    (target,) = model.card.outputs
    if target.log:
        values = model.predict(table["structure"], allow_unseen=True)[target.name]
        ratios = values / table[target.name]
        scores[target.name]["mae_log10"] = float(np.abs(np.log10(ratios)).mean())
    return scores


def _where(table: Table, wanted: Any) -> np.ndarray:
    return np.flatnonzero([wanted(tuple(material.composition)) for material in table["structure"]])


def _changed(table: Table, change: Any, rng: np.random.Generator) -> Table:
    return table | {"structure": [change(material, rng) for material in table["structure"]]}


def _strained(material: Material, rng: np.random.Generator) -> Material:
    sites, stretch = material.sites, 1 + STRAIN * rng.choice([-1, 1], 3)
    moved = replace(sites, positions=sites.positions * stretch, cell=sites.cell * stretch)
    return replace(material, sites=moved)


def _rattled(material: Material, rng: np.random.Generator) -> Material:
    positions = rng.normal(material.sites.positions, RATTLE)
    return replace(material, sites=replace(material.sites, positions=positions))
