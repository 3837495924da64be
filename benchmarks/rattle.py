"""How far a 0.001 A rattle moves the test predictions of the finished folds of a phonons run.

python -m benchmarks.rattle DATA_DIR runs/origami
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

import gnnzoo
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.structures.material import Material


def rattled(material: Material, rng: np.random.Generator) -> Material:
    positions = material.sites.positions
    return Material(replace(material.sites, positions=rng.normal(positions, 0.001)))


def main(data_dir: Path, out: Path) -> None:
    task, rng = TASKS["phonons"], np.random.default_rng(0)
    data = load_task(task, data_dir / task.file_name)
    labels, moves, errors = np.array(data.labels[task.target]), [], []
    for fold, rows in enumerate(task.test_rows(labels)):
        if not (folder := out / task.name / f"fold_{fold}").exists():
            continue
        model = gnnzoo.load(folder)
        still = [data.materials[row] for row in rows]
        before, after = (
            model.predict(materials, allow_unseen=True)[task.target.name]
            for materials in (still, [rattled(material, rng) for material in still])
        )
        moves.extend(np.abs(after - before))
        errors.extend(np.abs(before - labels[rows]))
    share = np.mean(moves) / np.mean(errors)
    print(f"mean {np.mean(moves):.2f}, largest {np.max(moves):.1f}: {share:.1%} of the MAE")


if __name__ == "__main__":
    typer.run(main)
