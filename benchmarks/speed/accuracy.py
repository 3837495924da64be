"""The error that a peer reaches in the time that gnnzoo's defaults take."""

import json
from pathlib import Path

import numpy as np

from benchmarks.speed.bench import GNNZOO, ROOT, Bench
from gnnzoo.files import read_json
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS


def in_equal_time(bench: Bench) -> list[dict]:
    """On fold 0 of phonons, where MEGNet leads the board."""
    task = TASKS["phonons"]
    data = load_task(task, bench.data / "matbench" / task.file_name)
    labels = np.array(data.labels[task.target])
    test = task.test_rows(labels)[0]
    for name, rows in {"train": np.setdiff1d(np.arange(task.rows), test), "test": test}.items():
        cells = [data.materials[row].sites for row in rows]
        records = [
            [sites.cell.tolist(), sites.numbers.tolist(), sites.positions.tolist(), label]
            for sites, label in zip(cells, labels[rows].tolist(), strict=True)
        ]
        (bench.scratch / f"{name}.json").write_text(json.dumps(records))
    out = ROOT / "runs" / "equal-time"  # it stays, so that `benchmarks.rattle` can use it
    bench.run(
        *GNNZOO,
        "bench",
        task.name,
        "--folds=0",
        "--data-dir",
        bench.data / "matbench",
        "--out",
        out,
    )
    ours = read_json(out / task.name / "summary.json")["folds"][0]
    worker = Path(__file__).with_name("peer_training.py")
    bench.run(bench.peer_program("python"), worker, ours["seconds"])
    peer = read_json(bench.scratch / "peer.json")
    return [{"peer": peer, "mae": ours["score"], "minutes": round(ours["seconds"] / 60, 1)}]
