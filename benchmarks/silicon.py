"""A silicon potential at work: its energy drift, its lattice constant, and its speed beside MACE.

python -m benchmarks.silicon [MODEL] [--save]    # needs the extra mace, and an idle machine
"""

import argparse
import json
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.build import bulk

import gnnzoo
from benchmarks.untrained_mace import untrained_mace
from gnnzoo.files import write_json
from gnnzoo.predictor.card import library_versions
from gnnzoo.runs.run import hardware
from gnnzoo.workflows.potentials.universal import contained, import_mace

RESULT = Path(__file__).parent / "results" / "silicon.json"
LATTICE = 5.47  # angstroms, of the training set's own ground state
TEMPERATURE = 1000


def silicon(repeats: int, a: float = LATTICE) -> Atoms:
    return bulk("Si", a=a, cubic=True).repeat(repeats)


def drift(model: gnnzoo.Predictor, folder: Path, steps: int) -> dict[str, Any]:
    """At constant energy, after as many steps of Langevin dynamics."""
    warm = gnnzoo.md(model, silicon(2), folder / "warm", temperature=TEMPERATURE, steps=steps)
    log = gnnzoo.md(model, warm.atoms, folder / "nve", ensemble="nve", steps=steps, interval=1).log
    change = 1000 * (log["total_eV"] - log["total_eV"][0]) / len(warm.atoms)
    return {
        "atoms": len(warm.atoms),
        "picoseconds": log["time_fs"][-1] / 1000,
        "mean_temperature_K": log["temperature_K"].mean(),
        "slope_meV_per_atom_ps": np.polyfit(log["time_fs"] / 1000, change, 1)[0],
        "largest_excursion_meV_per_atom": np.abs(change).max(),
    }


def lattice(model: gnnzoo.Predictor) -> dict[str, Any]:
    """From a start that is off the answer, and has no symmetry to hold it up."""
    start = silicon(1, a=5.35)
    start.rattle(0.02, seed=0)
    result = gnnzoo.relax(model, start, fmax=1e-3)
    found = result.atoms.get_volume() ** (1 / 3)
    return {
        "converged": result.converged,
        "constant_A": found,
        "reference_A": LATTICE,
        "error_percent": 100 * (found / LATTICE - 1),
    }


def speed(model: gnnzoo.Predictor, folder: Path, steps: int, rounds: int) -> dict[str, Any]:
    """Both take turns on the same atoms, after a round in which TorchScript compiles MACE."""
    cutoff, atoms = model.card.graph.cutoff, silicon(3)
    atoms.rattle(0.05, seed=0)
    peer = untrained_mace([14], cutoff)
    with contained():
        # Dynamics needs no stress, so MACE is spared it.
        theirs = import_mace("mace.calculators").MACECalculator(
            models=peer, default_dtype="float32", compute_stress=False
        )
    calculators = {"gnnzoo": model.calculator(), "mace": theirs}
    rates: dict[str, list[float]] = {name: [] for name in calculators}
    for turn in range(rounds + 1):
        for name, calculator in calculators.items():
            run = gnnzoo.md(
                calculator, atoms, folder / f"{name}-{turn}", temperature=TEMPERATURE, steps=steps
            )
            if turn:
                rates[name].append(steps / run.seconds)
    return {
        "atoms": len(atoms),
        "cutoff_A": cutoff,
        "threads": torch.get_num_threads(),
        "steps_a_round": steps,
        "parameters": {
            name: sum(values.numel() for values in network.parameters())
            for name, network in (("gnnzoo", model), ("mace", peer))
        },
        "steps_per_second": {name: median(found) for name, found in rates.items()},
        "ratio": median(np.divide(rates["gnnzoo"], rates["mace"])),
        "rounds": rates,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="silicon-potential")
    parser.add_argument("--save", action="store_true", help="write results/silicon.json")
    parser.add_argument("--steps", type=int, default=1000, help="of 1 fs, for the drift")
    parser.add_argument("--timed-steps", type=int, default=10, help="in each round of timing")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = gnnzoo.load(arguments.model)
    import_mace("mace")  # fail now, and not after the dynamics
    with tempfile.TemporaryDirectory() as scratch:
        result = {
            "model": Path(arguments.model).name,
            "drift": drift(model, Path(scratch), arguments.steps),
            "lattice": lattice(model),
            "speed": speed(model, Path(scratch), arguments.timed_steps, arguments.rounds),
            "hardware": hardware(),
            "versions": library_versions()
            | {name: version(name) for name in ("mace-torch", "ase")},
        }
    print(json.dumps(result, indent=2))
    if arguments.save:
        write_json(RESULT, result)


if __name__ == "__main__":
    main()
