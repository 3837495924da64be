"""python -m scripts.pretrain NAME DATA

Trains by NAME's recipe in models.toml, scores the model in half precision, and puts it into the
package. The same command resumes.
"""

import argparse
import tomllib
from pathlib import Path

import gnnzoo
from gnnzoo.files import read_json
from gnnzoo.predictor.locating import PRETRAINED
from gnnzoo.train.config_files import parse_assignments
from scripts.pretrain.data import rows_for
from scripts.pretrain.scores import held_out_scores

RECIPES = tomllib.loads(Path(__file__).with_name("models.toml").read_text(encoding="utf-8"))


def with_only(model: gnnzoo.Predictor, names: list[str]) -> gnnzoo.Predictor:
    """The model without the heads that only guided its training."""
    heads = [head for head in model.heads if head.target.name in names]
    intervals = dict(zip(model.card.intervals, model.intervals, strict=True))
    changes = {
        "targets": tuple(head.target for head in heads),
        "scalings": tuple(head.scaler.scaling for head in heads),
        "intervals": {name: found for name, found in model.card.intervals.items() if name in names},
    }
    kept = gnnzoo.Predictor(model.card.model_copy(update=changes))
    modules = [model.encoder, *heads, *(intervals[name] for name in kept.card.intervals)]
    for new, old in zip([kept.encoder, *kept.heads, *kept.intervals], modules, strict=True):
        new.load_state_dict(old.state_dict())
    return kept.eval()


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("name", choices=RECIPES["models"])
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--out", type=Path, help="the run's folder")
    parser.add_argument("--set", action="append", default=[], help="as for gnnzoo train")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--train-only", action="store_true", help="for tuning: read no test row")
    step.add_argument("--trained", action="store_true", help="--out was trained elsewhere")
    options = parser.parse_args()

    recipe = RECIPES["models"][options.name]
    run = RECIPES["runs"][recipe["run"]]
    out = options.out or Path("runs") / "pretrained" / recipe["run"]
    rows = rows_for(options.data, run["data"], recipe["keeps"][0])
    if not options.trained:
        settings = {"split.test": 0} | run["settings"] | parse_assignments(options.set)
        parent = run.get("parent")
        gnnzoo.fit(
            rows.train, run.get("targets"), parent=parent, out=out, settings=settings, jobs=None
        )
    if options.train_only:
        return

    model = with_only(gnnzoo.load(out), recipe["keeps"])
    model.half().float()
    metrics, source = read_json(out / "metrics.json"), RECIPES["data"][run["data"]]
    device = metrics["hardware"]["gpu"] or metrics["hardware"]["cpu"]
    about = {
        "summary": recipe["summary"],
        **source["about"],
        "not for": " ".join(filter(None, [recipe.get("not_for"), source["not_for"]])),
        "trained on": f"{device}, in {metrics['seconds'] / 60:.0f} min",
        "retrain": f"python -m scripts.pretrain {options.name} DATA",
    }
    changes = {
        "data": model.card.data | {"name": run["data"]},
        "matbench_tasks": tuple(sorted({*model.card.matbench_tasks, *run.get("tells", ())})),
        "scores": held_out_scores(model, rows),
        "about": about,
    }
    model.card = model.card.model_copy(update=changes)
    model.save(PRETRAINED / f"{options.name}.safetensors", half=True)


if __name__ == "__main__":
    main()
