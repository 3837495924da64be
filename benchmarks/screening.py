"""How fast `gnnzoo screen` is beside CHGNet, and how well it tells stable crystals.

OMP_NUM_THREADS=1 python -m benchmarks.screening DATA PHASES.csv.gz

DATA is the folder that `scripts.pretrain` reads, and PHASES what `scripts.make_phase_table` reads.
"""

import math
import tempfile
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import typer
from ase.io import read

import gnnzoo
from benchmarks.model_tables import RESULTS
from gnnzoo.files import read_json, write_json
from gnnzoo.nn.cpu import processor_name
from gnnzoo.predictor.card_text import markdown_table
from gnnzoo.structures.material import Material
from scripts.pretrain.scores import stretched

FILE = RESULTS / "screening.json"
PROTOTYPE = Path(__file__).parents[1] / "demo" / "SrTiO3.cif"
EXAMPLE = {"Sr": "Ca,Ba,Pb", "Ti": "Zr,Hf,Sn"}
THOUSAND = {
    "Sr": "Li,Na,K,Rb,Cs,Ca,Sr,Ba,La,Pb",
    "Ti": "Mg,Al,Sc,Ti,Zr,Nb,Ta,Zn,Ge,Sn",
    "O": "H,N,O,S,Se,Te,F,Cl,Br,I",
}
SAMPLE = 40  # of the candidates, that CHGNet relaxes


def speed(sample: int = SAMPLE) -> dict:
    """Return the CPU seconds of screening 1,000 perovskites, and of relaxing some with CHGNet."""
    from gnnzoo.workflows.potentials import load_potential

    screen = gnnzoo.screen  # imports are left out on both sides
    began = time.process_time()
    table = screen(PROTOTYPE, THOUSAND)  # which loads its models and its table
    seconds = time.process_time() - began
    answered = int(table["e_above_hull"].notna().sum())
    result = {"candidates": len(table), "answered": answered, "seconds": seconds, "sample": sample}

    calculator, starts = load_potential("chgnet").calculator, defaultdict(list)
    ids = np.random.default_rng(0).choice(sorted(table["id"]), sample, replace=False)
    with tempfile.TemporaryDirectory() as folder:
        for name in ids:
            replacements = name.split()[-len(THOUSAND) :]
            for start, keep in (("prototype", True), ("predicted", False)):
                written = screen(PROTOTYPE, replacements, keep_volume=keep, write=folder)
                starts[start].append(read(written["file"][0]))
    gnnzoo.relax(calculator, PROTOTYPE, steps=1)  # the first call is slower
    for start, structures in starts.items():
        began = time.process_time()
        relaxed = gnnzoo.relax_table(calculator, structures)
        result[start] = {
            "seconds_each": (time.process_time() - began) / sample,
            "steps": float(relaxed["steps"].mean()),
            "converged": int(relaxed["converged"].sum()),
        }
    return result


def hull_energies_without_own_formula(materials: list[Material], phases_file: Path) -> np.ndarray:
    """Return the hull at each composition once its formula is taken out; NaN if there is none."""
    from gnnzoo.data.hull import PhaseTable, stable_phases
    from scripts.make_phase_table import read_phases

    by_system = defaultdict(list)
    for phase in read_phases(phases_file):
        by_system[tuple(sorted(phase.amounts))].append(phase)
    energies = np.full(len(materials), np.nan)
    for row, material in enumerate(materials):
        composition = material.composition
        if len(composition) == 1 or not stable_phases().elements.issuperset(composition):
            continue
        energies[row], found = stable_phases().decompose(composition)
        if len(found) == 1:  # taking it out may uncover phases that the packaged table lacks
            sizes = range(1, len(composition) + 1)
            systems = (s for size in sizes for s in combinations(sorted(composition), size))
            others = [p for s in systems for p in by_system[s] if p.amounts != found[0].amounts]
            energies[row] = PhaseTable(others).decompose(composition).energy
    return energies


def at_prototype_volumes(materials: list[Material]) -> list[Material]:
    """Give each the volume of a random other crystal with as many atoms of each element, if any.

    So SrTiO3 may get the volume of CsPbI3, as it would from a substitution.
    """
    rng, groups = np.random.default_rng(0), defaultdict(list)
    for row, material in enumerate(materials):
        counts = sorted(map(int, material.composition.values()))
        groups[tuple(count // math.gcd(*counts) for count in counts)].append(row)
    per_atom = [material.sites.volume / len(material.sites) for material in materials]
    scaled = list(materials)
    for rows in groups.values():
        shuffled = rng.permutation(rows)
        for row, other in zip(shuffled, np.roll(shuffled, 1), strict=True):
            scaled[row] = stretched(materials[row], (per_atom[other] / per_atom[row]) ** (1 / 3))
    return scaled


def stability(test: dict[str, list], phases_file: Path) -> dict:
    """Return the scores of "stable or not". A crystal without a prediction counts as not stable."""
    from sklearn.metrics import precision_recall_fscore_support

    hull = hull_energies_without_own_formula(test["structure"], phases_file)
    labels = np.array(test["formation_energy"])
    rows = np.flatnonzero(np.isfinite(hull + labels))
    hull, labels, relaxed = hull[rows], labels[rows], [test["structure"][row] for row in rows]
    rough = at_prototype_volumes(relaxed)
    ratios = np.array(
        [a.sites.volume / b.sites.volume for a, b in zip(rough, relaxed, strict=True)]
    )
    result = {
        "rows": len(rows),
        "stable": float(np.mean(labels <= hull)),
        "length_error": float(np.abs(np.cbrt(ratios) - 1).mean()),
        "cases": {},
    }
    for name, materials, keep in [
        ("Relaxed", relaxed, False),
        ("At a prototype's volume", rough, False),
        ("The same, with `--keep-volume`", rough, True),
    ]:
        table = gnnzoo.screen(materials, keep_volume=keep)
        predicted = table["formation_energy"].to_numpy()[table["id"].astype(int).argsort()]
        scores = precision_recall_fscore_support(
            labels <= hull, predicted <= hull, average="binary"
        )
        result["cases"][name] = {
            **dict(zip(("precision", "recall", "f1"), map(float, scores[:3]), strict=True)),
            "mae": float(np.nanmean(np.abs(predicted - labels))),
            "refused": int(np.isnan(predicted).sum()),
        }
    return result


def example() -> list[dict]:
    """Return the rows of the manual's example."""
    table = gnnzoo.screen(PROTOTYPE, EXAMPLE, with_models="band-gap")
    columns = ["formula", "e_above_hull", "e_above_hull_low", "e_above_hull_high", "decomposes_to"]
    return table[[*columns, "band_gap"]].to_dict("records")


def as_markdown(rows: list[dict[str, str]]) -> str:
    return markdown_table(list(rows[0]), (list(row.values()) for row in rows))


def example_table() -> str:
    return as_markdown(
        [
            {name: f"{x:z.2f}" if isinstance(x, float) else x for name, x in row.items()}
            for row in read_json(FILE)["example"]
        ]
    )


def speed_table() -> str:
    found = read_json(FILE)
    run = found["speed"]
    ways = {"`gnnzoo screen`": run["seconds"]} | {
        f"CHGNet, from {words} ({run[key]['steps']:.0f} steps each)": (
            run[key]["seconds_each"] * run["candidates"]
        )
        for key, words in (("prototype", "SrTiO3's cell"), ("predicted", "the predicted volume"))
    }
    rows = [
        {
            f"{run['candidates']:,} cubic perovskites": name,
            "Seconds": f"{seconds:.1f}",
            "Candidates a second": f"{run['candidates'] / seconds:.3g}",
            "Times as long": f"{seconds / run['seconds']:.0f}",
        }
        for name, seconds in ways.items()
    ]
    return (
        f"{as_markdown(rows)}\nEach ran on one core of an {found['cpu']}, without the time for "
        f"imports. CHGNet relaxed a random\n{run['sample']} of the candidates, and its times are "
        f"scaled up from those. `screen` gave {run['answered']:,} of them a value.\n"
    )


def stability_table() -> str:
    found = read_json(FILE)["stability"]
    rows = [
        {
            "Cells": name,
            "F1": f"{case['f1']:.2f}",
            "Precision": f"{case['precision']:.2f}",
            "Recall": f"{case['recall']:.2f}",
            "MAE (eV/atom)": f"{case['mae']:.3f}",
            "Refused": str(case["refused"]),
        }
        for name, case in found["cases"].items()
    ]
    share = found["stable"]
    return (
        f"{as_markdown(rows)}\nOf the {found['rows']:,} crystals, {share:.0%} are stable, so "
        f"calling all of them stable has an F1 of {2 * share / (1 + share):.2f}.\nAt a prototype's "
        f"volume, lengths are off by {found['length_error']:.0%} on average.\n"
    )


TABLES = {
    "screening_example": example_table,
    "screening_speed": speed_table,
    "screening_stability": stability_table,
}


def main(data: Path, phases_file: Path) -> None:
    from scripts.pretrain.data import mp_114k

    result = {"cpu": processor_name(), "speed": speed(), "example": example()}
    write_json(FILE, result | {"stability": stability(mp_114k(data).test, phases_file)})
    print(*(table() for table in TABLES.values()), sep="\n")


if __name__ == "__main__":
    typer.run(main)
