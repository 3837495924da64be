"""python -m scripts.pretrain NAME DATA

Trains the run that NAME comes from, by its recipe in models.toml, after any run that it continues.
Then it sets the intervals and the scores for the weights in half precision, and puts each model of
that run into the package. The same command resumes.
"""

import argparse
import csv
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

import gnnzoo
from gnnzoo.data.splits.fingerprints import formula_fingerprints
from gnnzoo.data.splits.learned import LearnedRows
from gnnzoo.files import read_json
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.domain import NARROWEST_VACUUM, Domain, Measures
from gnnzoo.predictor.locating import PRETRAINED
from gnnzoo.train.config_files import parse_assignments
from gnnzoo.workflows.training_data import read_training_data
from scripts.pretrain.data import Rows, rows_for, subset
from scripts.pretrain.force_field import COPY
from scripts.pretrain.held_out import is_held_out, record_held_out
from scripts.pretrain.scores import held_out_scores
from scripts.pretrain.teaching import with_taught_rows

RECIPES = tomllib.loads(Path(__file__).with_name("models.toml").read_text(encoding="utf-8"))
LOOSEST = 0.004  # the share of mp-114k's crystals, by volume and by contacts, that widen no domain
TRAINING_SAMPLE = 7000  # calibration reads no more training rows than this


def with_only(model: gnnzoo.Predictor, names: list[str]) -> gnnzoo.Predictor:
    """Return the model with the heads, intervals and scores of the targets `names` alone.

    The heads that gate them stay too, as auxiliary targets.
    """
    card = model.card
    if names == [target.name for target in card.targets]:
        return model
    gates = {name: gate for name, gate in card.gates.items() if name in names}
    targets = {
        index: target if target.name in names else target.model_copy(update={"role": "auxiliary"})
        for index, target in enumerate(card.targets)
        if target.name in (*names, *gates.values())
    }
    indices = list(targets)
    changes = {
        "targets": tuple(targets.values()),
        "scalings": tuple(card.scalings[index] for index in indices),
        "gates": gates,
        "intervals": {name: value for name, value in card.intervals.items() if name in names},
        "scores": {rows: {n: scores[n] for n in names} for rows, scores in card.scores.items()},
    }
    kept = gnnzoo.Predictor(card.model_copy(update=changes))
    kept.take_weights(model, dict(enumerate(indices)))
    intervals = dict(zip(card.intervals, model.intervals, strict=True))
    for name, interval in zip(kept.card.intervals, kept.intervals, strict=True):
        interval.load_state_dict(intervals[name].state_dict())
    return kept.eval()


def calibrate(model: gnnzoo.Predictor, run: dict[str, Any], rows: Rows) -> None:
    """Set the intervals, from the validation rows that are on record, and any bulk domain."""
    table = rows.train
    if isinstance(table, dict):
        order = np.random.default_rng(0).permutation(len(table["id"]))
        wanted = is_held_out(run["data"], "validation", table["id"]) | (order < TRAINING_SAMPLE)
        table = subset(table, np.flatnonzero(wanted))
    data = read_training_data(table, run.get("targets"), settings=run["settings"]).data
    if data.parts is None:
        held_out = is_held_out(run["data"], "validation", data.ids)
    else:
        held_out = np.array(data.parts) == "validation"
    if held_out.sum() != model.card.split["rows"]["validation"]:
        raise SystemExit(f"these are not the rows of {run['data']} that validated the model")
    by_name = {target.name: values for target, values in data.labels.items()}

    def dataset(chosen: np.ndarray) -> gnnzoo.StructureDataset:
        rows = np.flatnonzero(chosen)
        labels = {t: [by_name[t.name][row] for row in rows] for t in model.card.targets}
        materials = [data.materials[row] for row in rows]
        graph, inputs = model.card.graph, model.card.inputs
        return gnnzoo.StructureDataset(materials, graph, labels, inputs=inputs, cache=False)

    train_set, unrelaxed = dataset(~held_out), model.card.recipe.get("unrelaxed", False)
    if run.get("favours_copies"):  # or the intervals would be too narrow for those
        held_out &= np.char.endswith(data.ids, COPY) | (np.arange(len(held_out)) % 3 == 0)
    gnnzoo.calibrate(model, train_set, dataset(held_out), unrelaxed=unrelaxed)
    if run.get("bulk_domain"):
        model.card = model.card.model_copy(update={"domain": bulk_domain(train_set)})


def bulk_domain(train_set: gnnzoo.StructureDataset) -> Domain:
    """Return the domain of the rows that are compact crystals.

    Some 2% of mp-114k are chains, clusters and nearly empty cells. They are too odd to teach
    slabs or molecules, but so many that they would admit those, and a cell in the wrong unit.
    """
    found = Measures.of(train_set.structures)
    is_bulk = found.dimensions(NARROWEST_VACUUM) == 3
    loosest = [x > np.quantile(x[is_bulk], 1 - LOOSEST) for x in (found.volume, found.longest)]
    rows = np.flatnonzero(is_bulk & ~np.any(loosest, axis=0))
    return Domain.fit(train_set.structures, rows, potential=False, targets=[])


def with_shorter_record(model: gnnzoo.Predictor, data: Path) -> Card:
    """Return a fine-tuned model's card, with its parent's rows recorded by their formulas alone.

    That still marks each of those rows as learned, in half the bytes.
    """
    names = ["formation_energy", "band_gap", "is_metal"]
    table = rows_for(data, "mp-114k", names).train
    assert isinstance(table, dict)
    table = subset(table, np.flatnonzero(np.array(table["split"]) == "train"))
    labels = {name: np.array(table[name], dtype=float) for name in names}
    record = LearnedRows.of(formula_fingerprints(table["structure"]), labels)
    learned = record.model_copy(update={"of_formulas": True}), model.card.learned[-1]
    return model.card.model_copy(update={"learned": learned})


def ship(model: gnnzoo.Predictor, name: str, trained_on: str) -> None:
    """Put the model `name` into the package, given the network of its run."""
    recipe = RECIPES["models"][name]
    run = RECIPES["runs"][recipe["run"]]
    source = RECIPES["data"][run["data"]]
    about = {
        "summary": recipe["summary"],
        **source["about"],
        **recipe.get("about", {}),
        "not for": " ".join(filter(None, [recipe.get("not_for"), source["not_for"]])),
        "trained on": trained_on,
        "retrain": f"python -m scripts.pretrain {name} DATA",
    }
    kept = with_only(model, recipe["keeps"])
    changes = {
        "data": kept.card.data | {"name": run["data"]},
        "matbench_tasks": tuple(sorted({*kept.card.matbench_tasks, *run.get("tells", ())})),
        "insulators_only": recipe.get("insulators_only", False),
        "false_zeros": tuple(map(tuple, recipe.get("false_zeros", ()))),
        "about": about,
    }
    kept.card = kept.card.model_copy(update=changes)
    kept.save(PRETRAINED / f"{name}.safetensors", half=True, overwrite=True)


def train(name: str, data: Path, out: Path, settings: dict[str, Any], rows: Rows) -> None:
    """Train the run `name` into `out`. A run that it continues is trained beside that folder."""
    run = RECIPES["runs"][name]
    parent = run.get("parent")
    if first := run.get("continues"):
        parent, earlier = out.with_name(first), RECIPES["runs"][first]
        is_same = earlier["data"] == run["data"]
        train(first, data, parent, {}, rows if is_same else rows_for(data, earlier["data"], ()))
    settings = {"split.test": 0} | run["settings"] | settings
    gnnzoo.fit(rows.train, run.get("targets"), parent=parent, out=out, settings=settings, jobs=None)


def training_time(run: dict[str, Any], out: Path) -> str:
    """Return where a run was trained, and how long that took with the run that it continues."""
    folders = [out, *([out.with_name(run["continues"])] if "continues" in run else [])]
    metrics = [read_json(folder / "metrics.json") for folder in folders]
    device = metrics[0]["hardware"]["gpu"] or metrics[0]["hardware"]["cpu"]
    return f"{device}, in {max(1, sum(record['seconds'] for record in metrics) / 60):.0f} min"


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
    rows = rows_for(options.data, run["data"], run.get("targets", recipe["keeps"]))
    if teacher := run.get("teacher"):
        train(teacher, options.data, out.with_name(teacher), {}, rows)
        rows = with_taught_rows(rows, gnnzoo.load(out.with_name(teacher)), options.data)
    if not (options.trained or options.shipped):
        train(recipe["run"], options.data, out, parse_assignments(options.set), rows)
    if options.train_only:
        return

    model = gnnzoo.load(PRETRAINED / f"{options.name}.safetensors" if options.shipped else out)
    for parameter in model.parameters():  # as `save` will round them
        parameter.data = parameter.data.half().to(parameter.dtype)
    if options.shipped:
        names, trained_on = [options.name], model.card.about["trained on"]
    else:
        names = [name for name, other in RECIPES["models"].items() if other["run"] == recipe["run"]]
        trained_on = training_time(run, out)
        if "split.column" not in run["settings"]:
            with (out / "predictions.csv").open(encoding="utf-8") as file:
                ids = [row["id"] for row in csv.DictReader(file) if row["split"] == "validation"]
            record_held_out(run["data"], "validation", ids)
        if "continues" in run:  # it has learned the first run's rows again
            changes = {"parent": None, "learned": model.card.learned[-1:]}
            model.card = model.card.model_copy(update=changes)
    model.card = model.card.model_copy(update={"gates": run.get("gates", {})})
    calibrate(model, run, rows)
    model.card = model.card.model_copy(update={"scores": held_out_scores(model, rows)})
    if "parent" in run and not options.shipped:
        model.card = with_shorter_record(model, options.data)
    for name in names:
        ship(model, name, trained_on)


if __name__ == "__main__":
    main()
