"""Errors after 50, 200 and 1,000 rows: from scratch, and fine-tuned from `formation-energy`.

python -m benchmarks.learning_curves DATA [--validate] [--set KEY=VALUE]...

The rows are drawn from fold 0's training rows, and scored on its test rows. For tuning,
`--validate` scores on other training rows, and saves nothing.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.model_tables import RESULTS
from gnnzoo.data.splits import Split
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


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/learning-curves"))
    parser.add_argument("--tasks", nargs="+", default=["phonons", "log_gvrh"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[50, 200, 1000])
    parser.add_argument("--starts", nargs="+", default=["scratch", "formation-energy"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--validate", action="store_true")
    options = parser.parse_args()

    records = []
    for task in (TASKS[name] for name in options.tasks):
        data = load_task(task, next(options.data.glob(f"matbench*/{task.file_name}")))
        test = task.test_rows(np.array(data.labels[task.target]))[0]
        rest = np.setdiff1d(np.arange(len(data.ids)), test)
        for size, start, seed in np.ndindex(len(options.sizes), len(options.starts), options.seeds):
            rows, name = options.sizes[size], options.starts[start]
            if seed and rows >= 1000:  # these take the longest, and vary the least
                continue
            parent = None if name == "scratch" else Parent.load(name)
            settings = {"train.seed": seed} | parse_assignments(options.set)
            config = configure(settings=settings, parent=parent and parent.model.card)
            drawn = np.random.default_rng(seed).permutation(rest)
            scored = np.sort(drawn[rows : rows + 800]) if options.validate else test
            folder = options.out / task.name / f"{Path(name).stem}-{rows}-{seed}"
            split = Split(np.sort(drawn[:rows]), test[:0], scored)
            execute([Run(data, config.sized_for(rows), split, RunFolder(folder), parent)], folder)
            metrics = Metrics.read(folder).as_dict()
            found = metrics["scores"]["test"][task.target.name]
            record = {"task": task.name, "rows": rows, "start": name, "seed": seed}
            records.append(record | {"mae": found["mae"], "unit": found["unit"]} | data.provenance)
            print(*record.values(), f"{found['mae']:.4g}", flush=True)
    if not options.validate:
        write_json(
            RESULTS / "learning_curves.json", {"runs": records, "hardware": metrics["hardware"]}
        )


if __name__ == "__main__":
    main()
