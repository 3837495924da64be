"""Errors after 50 and 200 rows: from scratch, and fine-tuned from `formation-energy`.

python -m benchmarks.learning_curves DATA [--validate] [--set KEY=VALUE]...

The rows are drawn from fold 0's training rows, and scored on its test rows. The measured
enthalpies have no folds, so a fifth of their formulas test. For tuning, `--validate` scores on
other training rows, and saves nothing.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.model_tables import RESULTS
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split, SplitConfig
from gnnzoo.data.splits.assignment import split_rows
from gnnzoo.files import write_json
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.runs.execute import execute
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.records import Metrics
from gnnzoo.runs.run import Run
from gnnzoo.train.config_files import parse_assignments
from gnnzoo.train.configure import configure
from gnnzoo.workflows.training_data import read_training_data

ENTHALPIES = "expt-formation-enthalpy"
VALIDATION_ROWS = 400


def rows_of(name: str, folder: Path) -> tuple[LabelledData, np.ndarray]:
    """Return a data set, and its test rows."""
    if name in TASKS:
        task = TASKS[name]
        data = load_task(task, next(folder.glob(f"matbench*/{task.file_name}")))
        return data, task.test_rows(np.array(data.labels[task.target]))[0]
    settings = {"targets.e_form_expt.unit": "eV/atom"}
    data = read_training_data(folder / "lab" / f"{name}.extxyz.gz", settings=settings).data
    return data, split_rows(data, SplitConfig(test=0.2, group="formula")).split.test


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/learning-curves"))
    parser.add_argument("--tasks", nargs="+", default=["phonons", "log_gvrh", ENTHALPIES])
    parser.add_argument("--sizes", nargs="+", type=int, default=[50, 200])
    parser.add_argument("--starts", nargs="+", default=["scratch", "formation-energy"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--validate", action="store_true")
    options = parser.parse_args()

    records = []
    for task in options.tasks:
        data, test = rows_of(task, options.data)
        rest = np.setdiff1d(np.arange(len(data.ids)), test)
        for size, start, seed in np.ndindex(len(options.sizes), len(options.starts), options.seeds):
            rows, name = options.sizes[size], options.starts[start]
            parent = None if name == "scratch" else Parent.load(name)
            settings = {"train.seed": seed} | parse_assignments(options.set)
            config = configure(settings=settings, parent=parent and parent.model.card)
            drawn = np.random.default_rng(seed).permutation(rest)
            scored = np.sort(drawn[rows : rows + VALIDATION_ROWS]) if options.validate else test
            folder = options.out / task / f"{Path(name).stem}-{rows}-{seed}"
            split = Split(np.sort(drawn[:rows]), test[:0], scored)
            execute([Run(data, config.sized_for(rows), split, RunFolder(folder), parent)], folder)
            metrics = Metrics.read(folder).as_dict()
            (found,) = metrics["scores"]["test"].values()
            record = {"task": task, "rows": rows, "start": name, "seed": seed}
            records.append(record | {"mae": found["mae"], "unit": found["unit"]} | data.provenance)
            print(*record.values(), f"{found['mae']:.4g}", flush=True)
    if not options.validate:
        write_json(
            RESULTS / "learning_curves.json", {"runs": records, "hardware": metrics["hardware"]}
        )


if __name__ == "__main__":
    main()
