"""python -m scripts.pretrain NAME DATA

Trains by NAME's recipe in models.toml. Then it records, for the weights in half precision, the
model's domain, the rows that it learned, its intervals and its scores, and puts it into the
package. The same command resumes.
"""

import argparse
import csv
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

import gnnzoo
from gnnzoo.data.sources.reading import DataOptions
from gnnzoo.data.splits.learned import remember
from gnnzoo.files import read_json
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.locating import PRETRAINED
from gnnzoo.train.config_files import parse_assignments
from gnnzoo.train.configure import user_settings
from gnnzoo.train.creation import covered_by
from gnnzoo.workflows.training_data import read_training_data
from scripts.pretrain.data import Rows, rows_for
from scripts.pretrain.held_out import is_held_out, record_held_out
from scripts.pretrain.scores import held_out_scores

RECIPES = tomllib.loads(Path(__file__).with_name("models.toml").read_text(encoding="utf-8"))


def with_only(model: gnnzoo.Predictor, names: list[str]) -> gnnzoo.Predictor:
    """The model without its intervals, and without the heads that only guided its training."""
    indices = [index for index, target in enumerate(model.card.targets) if target.name in names]
    changes = {
        "targets": tuple(model.card.targets[index] for index in indices),
        "scalings": tuple(model.card.scalings[index] for index in indices),
        "intervals": {},
    }
    kept = gnnzoo.Predictor(model.card.model_copy(update=changes))
    kept.take_weights(model, dict(enumerate(indices)))
    return kept.eval()


def describe_from_rows(model: gnnzoo.Predictor, run: dict[str, Any], rows: Rows) -> None:
    """Set the model's domain, learned rows, intervals and scores, from the rows of its `run`."""
    parent = gnnzoo.load(run["parent"]) if "parent" in run else None
    data = read_training_data(
        rows.train,
        run.get("targets"),
        None,
        user_settings(None, run["settings"]),
        parent,
        DataOptions(workers=available_cores()),
    ).data
    held_out = is_held_out(run["data"], "validation", data.ids)
    if (~held_out).sum() != model.card.split["rows"]["train"]:
        raise SystemExit(f"these are not the rows of {run['data']} that the model was trained on")

    def split(names: Collection[str]) -> list[gnnzoo.StructureDataset]:
        labels = {target: values for target, values in data.labels.items() if target.name in names}
        dataset = gnnzoo.StructureDataset(
            data.materials, model.card.graph, labels, workers=available_cores()
        )
        return [dataset.rows(np.flatnonzero(part)) for part in (~held_out, held_out)]

    # Its encoder has also learned the labels of the heads that it did not keep.
    train_set, _ = split([target.name for target in data.labels])
    learned = remember(parent.card.learned if parent else (), train_set)
    model.card = model.card.model_copy(update=covered_by(train_set) | {"learned": learned})
    gnnzoo.calibrate(model, *split([target.name for target in model.card.targets]))
    model.card = model.card.model_copy(update={"scores": held_out_scores(model, rows)})


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("name", choices=RECIPES["models"])
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--out", type=Path, help="the run's folder")
    parser.add_argument("--set", action="append", default=[], help="as for gnnzoo train")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--train-only", action="store_true", help="for tuning: read no test row")
    step.add_argument("--trained", action="store_true", help="--out was trained elsewhere")
    step.add_argument("--shipped", action="store_true", help="keep the package's weights")
    options = parser.parse_args()

    recipe = RECIPES["models"][options.name]
    run = RECIPES["runs"][recipe["run"]]
    out = options.out or Path("runs") / "pretrained" / recipe["run"]
    rows = rows_for(options.data, run["data"], recipe["keeps"][0])
    if not (options.trained or options.shipped):
        settings = {"split.test": 0} | run["settings"] | parse_assignments(options.set)
        parent = run.get("parent")
        gnnzoo.fit(
            rows.train, run.get("targets"), parent=parent, out=out, settings=settings, jobs=None
        )
    if options.train_only:
        return

    path = PRETRAINED / f"{options.name}.safetensors"
    model = with_only(gnnzoo.load(path if options.shipped else out), recipe["keeps"])
    model.half().float()
    if options.shipped:
        trained_on = model.card.about["trained on"]
    else:
        metrics = read_json(out / "metrics.json")
        device = metrics["hardware"]["gpu"] or metrics["hardware"]["cpu"]
        trained_on = f"{device}, in {metrics['seconds'] / 60:.0f} min"
        with (out / "predictions.csv").open(encoding="utf-8") as file:
            ids = [row["id"] for row in csv.DictReader(file) if row["split"] == "validation"]
        record_held_out(run["data"], "validation", ids)
    describe_from_rows(model, run, rows)

    source = RECIPES["data"][run["data"]]
    about = {
        "summary": recipe["summary"],
        **source["about"],
        "not for": " ".join(filter(None, [recipe.get("not_for"), source["not_for"]])),
        "trained on": trained_on,
        "retrain": f"python -m scripts.pretrain {options.name} DATA",
    }
    changes = {
        "data": model.card.data | {"name": run["data"]},
        "matbench_tasks": tuple(sorted({*model.card.matbench_tasks, *run.get("tells", ())})),
        "about": about,
    }
    model.card = model.card.model_copy(update=changes)
    model.save(path, half=True)


if __name__ == "__main__":
    main()
