"""Record what each pretrained model predicts, for the tests. A recorded model is left as it is."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ase.build import bulk, molecule

import gnnzoo

RECORD = Path(__file__).parents[1] / "tests" / "predictor" / "stored" / "pretrained.json"


def predictions(name: str) -> dict[str, list[float]]:
    model = gnnzoo.load(name)
    structures: list[Any] = [
        bulk("MgO", "rocksalt", a=4.25),
        bulk("Si"),
        bulk("ZnS", "wurtzite", a=3.85),
    ]
    if model.card.pair_types:
        structures = [molecule("H3CNH2")]
    elif model.card.graph.differentiable:
        structures = [bulk("Si")]
        structures[0].rattle(0.1, seed=0)
    elif "O" in model.card.fractions:
        structures = [structures[0], bulk("ZnO", "wurtzite", a=3.25)]
    inputs = {each.name: sum(each.range) / 8 for each in model.card.inputs}
    found = model.predict(structures, inputs=inputs)
    classes = model.predict_proba(structures, inputs=inputs)
    found |= {target: shares["True"] for target, shares in classes.items()}
    if model.card.intervals:
        intervals = model.predict_interval(structures, inputs=inputs)
        found |= {f"{target}_high": ends[1] for target, ends in intervals.items()}
    return {
        target: [float(f"{x:.6g}") for x in np.ravel(values)] for target, values in found.items()
    }


if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    record |= {name: predictions(name) for name in gnnzoo.pretrained() if name not in record}
    RECORD.write_text(
        "{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in record.items()) + "\n}\n"
    )
