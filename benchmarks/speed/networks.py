"""Dynamics and training beside an earlier commit of gnnzoo, and training beside a busy process."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import ase.io
import pandas as pd

from benchmarks.speed.bench import GNNZOO, ROOT, Bench, comparison, to_ase

STEPS = {1: 100, 3: 20}  # by the repeats of silicon's cubic cell
FORMER_ORIGAMI = {
    "model.width": 64,
    "model.depth": 4,
    "model.gate": False,
    "model.edge_sum": False,
    "graph.harmonics": 0,
    "train.members": 1,
}
BATCH, BATCHES = 128, 10
EPOCH_LADDER = (10, 14, 20, 28)


def dynamics(bench: Bench) -> list[dict]:
    """Whole steps of `md`: checks, graph, network, integrator and log."""
    checkouts, sizes = bench.checkouts(), list(STEPS.items())
    rounds = [
        [_work(bench, checkout, "dynamics", sizes)[0] for checkout in checkouts]
        for _ in range(bench.rounds)
    ]
    return [
        comparison(
            f"{steps} steps of `md` with `silicon-potential`, on {8 * repeats**3} atoms",
            [theirs[index] for theirs, _ in rounds],
            [ours[index] for _, ours in rounds],
        )
        for index, (repeats, steps) in enumerate(sizes)
    ]


def training_steps(bench: Bench) -> list[dict]:
    """Both sides train the baseline's origami. A round is an epoch."""
    materials, labels = bench.log_gvrh(BATCH * BATCHES)
    crystals = list(map(to_ase, materials))
    for atoms, label in zip(crystals, labels, strict=True):
        atoms.info["y"] = label
    ase.io.write(bench.scratch / "crystals.extxyz", crystals)
    batch = {"train.batch_size": BATCH}
    theirs, ours = (
        _work(bench, checkout, "epochs", "crystals.extxyz", settings, bench.rounds)[0]
        for checkout, settings in zip(
            bench.checkouts(), (batch, batch | FORMER_ORIGAMI), strict=True
        )
    )
    work = f"{BATCHES} training steps of the baseline's `origami`; log_gvrh, batch {BATCH}"
    return [comparison(work, theirs, ours)]


def time_to_error(bench: Bench, task: str = "log_gvrh") -> list[dict]:
    """The baseline's default run, against the shortest of one member that does as well. Once."""
    data = str(bench.data / "matbench-rebuilt")

    def run(checkout: Path, settings: dict, out: str, like: str | None = None) -> tuple[Any, float]:
        shutil.rmtree(bench.scratch / "graphs", ignore_errors=True)  # each builds its own
        return _work(bench, checkout, "validation_error", task, data, settings, out, like)

    goal, theirs = run(bench.checkouts()[0], {}, "theirs")
    for epochs in EPOCH_LADDER:
        settings = {"train.members": 1, "train.epochs": epochs}
        error, ours = run(ROOT, settings, f"ours-{epochs}", like="theirs")
        if error <= goal:
            break
    outcome = "reaches" if error <= goal else "falls short of"
    work = (
        f"One member {outcome} the baseline's validation error on {task} in {epochs} epochs "
        f"({error:.4f} against {goal:.4f}), whole process"
    )
    return [comparison(work, [theirs], [ours])]


def beside_a_busy_process(bench: Bench) -> list[dict]:
    """Epochs of the demo's task with default threads, against one thread. It needs two cores."""
    settings = {"train.members": 1, "train.epochs": bench.rounds + 1}
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    shell = [*GNNZOO, "bench", "dielectric", "--folds", 0, "--data-dir", ROOT / "demo", *options]
    call = f"'dielectric', folds=[0], data_dir={str(ROOT / 'demo')!r}, settings={settings}"
    python = [sys.executable, "-c", f"import torch, gnnzoo; gnnzoo.benchmark({call})"]

    def epochs(command: list, threads: int | None) -> list[float]:
        bench.run(*command, threads=threads)
        (history,) = bench.scratch.glob("runs/*/dielectric/fold_0/history.csv")
        seconds = pd.read_csv(history)["seconds"].tolist()
        shutil.rmtree(bench.scratch / "runs")
        return seconds[1:]

    ways = {"the shell": shell, "Python, with torch imported first": python}
    work = "An epoch with default threads beside a busy process, against one thread; from"
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            one = epochs(shell, threads=1)
            return [comparison(f"{work} {way}", one, epochs(ways[way], None)) for way in ways]
        finally:
            busy.kill()


def _work(bench: Bench, checkout: Path, function: str, *arguments: object) -> tuple[Any, float]:
    """What a function of the worker returns with that gnnzoo, and its process's seconds."""
    worker = Path(__file__).with_name("network_worker.py")
    command = [sys.executable, worker, function, json.dumps(arguments)]
    seconds, _ = bench.run(*command, checkout=checkout)
    return json.loads((bench.scratch / "timed.json").read_text()), seconds
