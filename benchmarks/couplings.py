"""What the auxiliary target and an ensemble each gain on the couplings' test molecules.

python -m benchmarks.couplings DATA [--set KEY=VALUE]...    # a finished run is only scored
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gnnzoo
from benchmarks.model_tables import RESULTS
from gnnzoo.data.champs.pair_table import COUPLING
from gnnzoo.files import write_json
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.records import Metrics
from gnnzoo.train.config_files import parse_assignments

RECIPES = {"shifts": {}, "no-shifts": {"train.auxiliary_weight": 0}}
SEEDS = (0, 1, 2)


def score(models: list[Path], test: Path) -> float:
    """From the submission, as the competition would."""
    with tempfile.TemporaryDirectory() as folder:
        assert gnnzoo.predict(models, test, Path(folder) / "submission.csv", allow_unseen=True) == 0
        submitted = pd.read_csv(Path(folder) / "submission.csv", index_col="id")
    truth = pd.read_csv(test, index_col="id")
    return float(
        np.log((submitted[COUPLING] - truth[COUPLING]).abs().groupby(truth["type"]).mean()).mean()
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/couplings"))
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    train, test = (options.data / "couplings" / f"{part}.csv.gz" for part in ("train", "test"))
    common = {"split.validation": 0.03, "split.test": 0} | parse_assignments(options.set)
    results = {}
    for name, settings in RECIPES.items():
        folders = [options.out / f"{name}-{seed}" for seed in SEEDS]
        runs = []
        for seed, out in zip(SEEDS, folders, strict=True):
            if not RunFolder(out).is_finished():
                gnnzoo.fit(train, out=out, settings=common | settings | {"train.seed": seed})
            metrics, card = Metrics.read(out).as_dict(), gnnzoo.load(out).card
            run = {"score": score([out], test), "arguments": card.arguments, "recipe": card.recipe}
            runs.append(run | {key: metrics[key] for key in ("seconds", "hardware", "versions")})
        results[name] = {"runs": runs, "ensemble": score(folders, test)}
    write_json(RESULTS / "couplings.json", results)


if __name__ == "__main__":
    main()
