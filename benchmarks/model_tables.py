"""The docs' tables about pretrained models, fine-tuning, potentials and couplings."""

from pathlib import Path
from statistics import fmean

from gnnzoo.files import read_json
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.card_text import card_text, markdown_table
from gnnzoo.predictor.locating import PRETRAINED, pretrained
from gnnzoo.predictor.predictor import read_card

RESULTS = Path(__file__).parent / "results"


def cards() -> dict[str, Card]:
    return {name: read_card(PRETRAINED / f"{name}.safetensors") for name in pretrained()}


def headline(card: Card) -> str:
    scores = card.scores["test"][card.outputs[-1].name]
    if "roc_auc" in scores:
        return f"ROC-AUC {scores['roc_auc']:.3f}"
    if "log_mae" in scores:
        return f"mean ln(MAE) {scores['log_mae']:.2f}"
    if "isotropic_mae" in scores:
        return f"MAE {scores['isotropic_mae']:#.3g}, of a third of the trace"
    words = ["force" * card.graph.differentiable, f"MAE {scores['mae']:#.3g}", scores["unit"]]
    words.append("(unofficial data)" * ("unofficial" in card.about["data"]))
    return " ".join(filter(None, words))


def pretrained_table() -> str:
    rows = [[f"`{name}`", c.about["summary"], headline(c)] for name, c in cards().items()]
    return markdown_table(["Name", "Predicts", "On held-out rows"], rows)


def mean_and_range(errors: list[float]) -> str:
    span = f" ({min(errors):.3g} to {max(errors):.3g})" if len(errors) > 1 else ""
    return f"{fmean(errors):.3g}{span}"


def learning_curves() -> str:
    runs, rows = read_json(RESULTS / "learning_curves.json")["runs"], {}
    for run in runs:
        mark = "" if run.get("official_data", True) else ", unofficial"
        task = f"{run['task']} ({run['unit']}{mark})"
        by_start = rows.setdefault((task, f"{run['rows']:,}"), {})
        by_start.setdefault(run["start"], []).append(run["mae"])
    cells = [[*key, *map(mean_and_range, by_start.values())] for key, by_start in rows.items()]
    return markdown_table(["Task", "Rows", "From scratch", "From `formation-energy`"], cells)


def where(run: dict) -> str:
    return f"{run['seconds'] / 60:.0f} min, {run['hardware']['gpu'] or run['hardware']['cpu']}"


def potentials() -> str:
    rows = [
        [
            element,
            str(run["rows"]["train"]),
            f"{1000 * run['scores']['energy']['mae']:.1f}",
            f"{run['scores']['forces']['mae']:.4f}",
            where(run),
        ]
        for element, run in read_json(RESULTS / "potentials.json").items()
    ]
    header = ["Element", "Training frames", "Energy MAE (meV/atom)", "Force MAE (eV/Å)", "Training"]
    return markdown_table(header, rows)


def silicon() -> str:
    drift, lattice, speed = map(
        read_json(RESULTS / "silicon.json").get, ("drift", "lattice", "speed")
    )
    ours, theirs = speed["steps_per_second"].values()
    rows = {
        f"Drift over 1 ps, {drift['atoms']} atoms, {drift['mean_temperature_K']:,.0f} K": (
            f"{abs(drift['slope_meV_per_atom_ps']):.4f} meV/atom; the largest excursion is "
            f"{drift['largest_excursion_meV_per_atom']:.3f}"
        ),
        f"Relaxed lattice constant, against the set's {lattice['reference_A']} Å": (
            f"{lattice['constant_A']:.4f} Å ({lattice['error_percent']:+.2f}%)"
        ),
        f"Steps a second on {speed['atoms']} atoms, against MACE": (
            f"{ours:.1f} against {theirs:.2f}: {speed['ratio']:.0f} times as fast"
        ),
    }
    return markdown_table(["Test", "Result"], rows.items())


def couplings() -> str:
    names = {"shifts": "With the shifts as an auxiliary target", "no-shifts": "Without them"}
    rows = [
        [
            names[name],
            ", ".join(f"{run['score']:.3f}" for run in found["runs"]),
            f"{fmean(run['score'] for run in found['runs']):.3f}",
            f"{found['ensemble']:.3f}",
        ]
        for name, found in read_json(RESULTS / "couplings.json").items()
    ]
    return markdown_table(["`pairnet`", "Each seed", "Their mean", "Their ensemble"], rows)


def pairs_scale() -> str:
    found = read_json(RESULTS / "pairs_scale.json")
    rows = [
        [
            f"`{name}`",
            f"{found['rows']['train' if name == 'train' else 'test']:,}",
            f"{run['peak_gb']:.1f}",
            f"{run['seconds'] / 60:.0f}",
        ]
        for name, run in found["commands"].items()
    ]
    return markdown_table(["Command", "Pairs", "Peak memory (GB)", "Minutes"], rows)


def domain() -> str:
    found = read_json(RESULTS / "domain.json")
    kinds = {
        "bulk": "Bulk crystals",
        "vacuum": "Slabs, chains and clusters, in 8 Å of vacuum or more",
    }
    rows = []
    for key, name in kinds.items():
        count, refused = found[key]["rows"], max(found[key]["refused"].values())
        error = f"{found[key]['mae_of_refused']:.2f}"
        rows.append([name, f"{count:,}", f"{refused} ({refused / count:.2%})", error])
    header = ["Rows", "Count", "Refused", "MAE of `formation-energy` on those (eV/atom)"]
    seconds = found["seconds"]
    return (
        f"{markdown_table(header, rows)}\n"
        f"On the rows that it answers, its MAE is {found['mae_of_answered']:.3f} eV/atom. The "
        f"checks take {seconds['checks'] / seconds['predict']:.1%} of the\n"
        f"{seconds['predict']:.0f} s that `predict` needs for these rows, on one core of an "
        f"{found['hardware']['cpu']}.\n"
    )


TABLES = {
    "domain": domain,
    "pretrained": pretrained_table,
    "cards": lambda: "\n".join(f"### {name}\n\n{card_text(c)}" for name, c in cards().items()),
    "learning_curves": learning_curves,
    "potentials": potentials,
    "silicon": silicon,
    "couplings": couplings,
    "pairs_scale": pairs_scale,
}
