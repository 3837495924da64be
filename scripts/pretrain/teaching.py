"""More rows for a small data set: relaxed crystals of mp-114k, labelled by a model of that set.

From a thousand rows a network learns to read bond lengths, or to do without them, but not both.
A teacher that reads them labels many relaxed crystals, and the student sees those distorted.
"""

from pathlib import Path

import numpy as np

import gnnzoo
from scripts.pretrain.data import Rows, Table, rows_for, subset

TAUGHT_ROWS = 6000
LARGEST_CELL = 12  # atoms
SMALLEST_GAP = 0.3  # eV; the phonons are of insulators
REPEATS = 3  # of the rows with true labels


def with_taught_rows(rows: Rows, teacher: gnnzoo.Predictor, folder: Path) -> Rows:
    """Return `rows` with model-labelled training rows, of formulas that `rows` lack."""
    own, pool = rows.train, rows_for(folder, "mp-114k", ["band_gap"]).train
    assert isinstance(own, dict) and isinstance(rows.test, dict) and isinstance(pool, dict)
    known = {material.reduced_formula for material in (*own["structure"], *rows.test["structure"])}
    fitting = [
        material
        for material, gap in zip(pool["structure"], pool["band_gap"], strict=True)
        if gap > SMALLEST_GAP
        and len(material.sites) <= LARGEST_CELL
        and material.reduced_formula not in known
    ]
    (target,) = (target.name for target in teacher.card.outputs)
    labels = gnnzoo.predict_table(teacher, fitting)[target].to_numpy()  # NaN outside its domain
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(labels > 0))[:TAUGHT_ROWS]
    taught: Table = {
        "id": [f"taught-{row}" for row in drawn],
        "structure": [fitting[row] for row in drawn],
        target: labels[drawn].tolist(),
        "split": ["train"] * len(drawn),
    }
    again = subset(own, np.flatnonzero(np.array(own["split"]) == "train").repeat(REPEATS - 1))
    again["id"] = [f"{name}-{row}" for row, name in enumerate(again["id"])]
    return rows._replace(train={key: own[key] + again[key] + taught[key] for key in own})
