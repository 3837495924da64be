"""Measure gnnzoo beside its peers. Run it on an idle machine."""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

from benchmarks.speed import (
    accuracy,
    baseline,
    commands,
    epochs,
    everything,
    graphs,
    networks,
    scale,
)
from benchmarks.speed.bench import Bench
from gnnzoo.files import write_json
from gnnzoo.predictor.card import library_versions
from gnnzoo.runs.run import hardware

RESULTS = Path(__file__).parents[1] / "results" / "speed.json"
MEASUREMENTS = {
    "course": epochs.against_the_course,
    "cgcnn2": epochs.against_cgcnn2,
    "rattled": epochs.against_cgcnn2_rattled,
    "matgl": epochs.against_matgl,
    "alignn": epochs.against_alignn,
    "alignn-rattled": epochs.against_alignn_rattled,
    "overhead": epochs.overhead,
    "compile": epochs.compiled,
    "graphs": graphs.against_ase,
    "folding": graphs.folding_error,
    "scatter": graphs.against_torch_scatter,
    "predict": partial(commands.many_cifs, threads=1),
    "predict-2": partial(commands.many_cifs, threads=2),
    "startup": commands.one_cif,
    "baseline-graphs": baseline.graphs,
    "baseline-rounding": baseline.rounding,
    "baseline-predict": baseline.default_model,
    "baseline-cgcnn": baseline.imported_cgcnn,
    "baseline-md": networks.dynamics,
    "baseline-step": networks.training_steps,
    "baseline-error": networks.time_to_error,
    "busy": networks.beside_a_busy_process,
    "equal-time": accuracy.in_equal_time,
    "everything": everything.everything,
    "scale": scale.training,
    "stream": scale.predicting,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds matbench*/, mp-35k/, mp-114k/, cgcnn-original/"
    )
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="made if missing")
    parser.add_argument("--baseline", default="cfef878", help="a commit, or its checkout's folder")
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()

    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["GNNZOO_CACHE"] = scratch
            folders = (arguments.data.resolve(), Path(scratch), arguments.peers.absolute())
            rows = MEASUREMENTS[name](Bench(*folders, arguments.rounds, arguments.baseline))
        print(name, json.dumps(rows))
        results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
        results[name] = {"rows": rows, "hardware": hardware(), "versions": library_versions()}
        write_json(arguments.out, results)


if __name__ == "__main__":
    main()
