"""How many real crystals the pretrained models refuse for their domain, and what checking costs.

python -m benchmarks.domain CRYSTALS.extxyz.gz    # with the key formation_energy_per_atom
"""

import gzip
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

import gnnzoo
from benchmarks.model_tables import RESULTS
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.files import write_json
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.domain import WIDEST_LAYER, Measures
from gnnzoo.predictor.predictor import read_card
from gnnzoo.runs.run import hardware

MODELS = ("formation-energy", "band-gap", "is-metal")
SHARE = 0.1  # of the file's frames


def write_sample(crystals: Path, out: Path) -> None:
    rng = np.random.default_rng(0)
    with gzip.open(crystals, "rt") as lines, out.open("w") as sample:
        for count in lines:
            frame = [count, *(next(lines) for _ in range(int(count) + 1))]
            if rng.random() < SHARE:
                sample.writelines(frame)


def refusals(sample: Path) -> dict:
    """The rows with and without vacuum that each model refuses, elements aside, and its errors."""
    model = gnnzoo.load(MODELS[0])
    structures = gnnzoo.StructureDataset(gnnzoo.read_structures(sample), model.card.graph)
    materials, found = structures.structures.materials, Measures.of(structures.structures)
    domains = {name: read_card(name).domain for name in MODELS}
    refused = {name: np.array(d.reasons_outside(found)) != "" for name, d in domains.items() if d}
    labels = [
        material.properties.get("formation_energy_per_atom", np.nan) for material in materials
    ]
    errors = np.abs(model.predict(materials, allow_unseen=True)["formation_energy"] - labels)
    has_vacuum = found.dimensions(WIDEST_LAYER) < 3
    return {
        kind: {
            "rows": int(rows.sum()),
            "refused": {name: int(mask[rows].sum()) for name, mask in refused.items()},
            "mae_of_refused": float(np.nanmean(errors[rows & refused[MODELS[0]]])),
        }
        for kind, rows in {"bulk": ~has_vacuum, "vacuum": has_vacuum}.items()
    } | {"mae_of_answered": float(np.nanmean(errors[~refused[MODELS[0]]]))}


def cost(sample: Path) -> dict:
    """The processor seconds of `predict` after its start, and of its checks, elements included."""
    model, check, seconds = gnnzoo.load(MODELS[0]), Card.why_unseen, []

    def timed(card: Card, structures: GraphedStructures) -> list[str]:
        start = time.process_time()
        reasons = check(card, structures)
        seconds.append(time.process_time() - start)
        return reasons

    with patch.object(Card, "why_unseen", timed):
        start = time.process_time()
        gnnzoo.predict(model, sample, sample.with_suffix(".csv"))
        return {"predict": time.process_time() - start, "checks": sum(seconds)}


def main(crystals: Path) -> None:
    """Measure the refusals and their cost, and write the result."""
    with tempfile.TemporaryDirectory() as folder:
        write_sample(crystals, file := Path(folder, "sample.extxyz"))
        results = refusals(file) | {"seconds": cost(file), "hardware": hardware()}
    write_json(RESULTS / "domain.json", results)


if __name__ == "__main__":
    typer.run(main)
