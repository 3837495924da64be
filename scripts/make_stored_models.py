"""Add a tiny model file, with its predictions, for each architecture that the tests lack one of.

Files that exist are never rewritten: they stand for those that users hold.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ase.io import read

import gnnzoo
from gnnzoo.predictor.model_file import FORMAT_VERSION
from tests.samples import metal_frames, molecules, write_couplings

STORED = Path(__file__).parents[1] / "tests" / "predictor" / "stored"
STRUCTURES = STORED / "structures.xyz"
SETTINGS = {
    "model": {"width": 4, "depth": 1},
    "readout": {"width": 4},
    "train": {"epochs": 10},
    "split": {"validation": 0.4, "test": 0},
}
FURTHER_SETTINGS = {
    "alignn": {"model.input_width": 4},
    "cartnet": {"model.gaussians": 8},
    "crabnet": {"model.heads": 2},
    "dimenetpp": {"model.triplet_width": 2, "model.output_width": 4, "model.spherical": 3},
    "origami": {"model.edge_width": 4, "train.members": 2},
    "painn": {"model.moment_width": 2},
    "pairnet": {"model.edge_width": 4, "model.depth": 2},
    "roost": {"model.heads": 2, "model.head_width": 2, "model.output_width": 32},
}


def recorded_predictions(model: gnnzoo.Predictor) -> dict[str, list[float]]:
    structures: list[Any] = gnnzoo.read_structures(STRUCTURES)
    if model.card.pair_types or model.card.graph.differentiable:
        structures = molecules(3) if model.card.pair_types else metal_frames(2)

    def flat(values: Any) -> np.ndarray:
        return np.concatenate([np.ravel(value) for value in values])

    found = {
        name: flat(values) for name, values in model.predict(structures, allow_unseen=True).items()
    }
    for name, (low, high) in (
        model.predict_interval(structures, allow_unseen=True).items()
        if model.card.intervals
        else ()
    ):
        found[f"{name}_width"] = flat(high) - flat(low)
    return {name: values.tolist() for name, values in found.items()}


def training_data(name: str, folder: Path) -> Any:
    if name == "painn":
        return metal_frames(24, seed=1)
    if name == "pairnet":
        return write_couplings(folder, 24, auxiliary=True) / "train.csv"
    if name in ("crabnet", "roost"):
        stored = [atoms.get_chemical_formula() for atoms in read(STRUCTURES, ":")]
        formulas = [f"{formula}Li{extra}" for formula in stored for extra in range(1, 7)]
        return {"formula": formulas, "y": [10 + row % 7 for row in range(len(formulas))]}
    structures = [atoms.copy() for atoms in read(STRUCTURES, ":") * 6]
    for seed, atoms in enumerate(structures):
        atoms.rattle(0.1, seed)
    return {"structure": structures, "y": [10 + row % 7 for row in range(len(structures))]}


def main() -> None:
    for name in gnnzoo.architectures():
        path = STORED / f"v{FORMAT_VERSION}" / f"{name}.safetensors"
        if path.exists():
            continue
        with tempfile.TemporaryDirectory() as folder:
            data, out = training_data(name, Path(folder)), Path(folder) / "run"
            settings = SETTINGS | FURTHER_SETTINGS.get(name, {})
            model = gnnzoo.fit(data, model=name, out=out, settings=settings)
        model.save(path)
        path.with_suffix(".json").write_text(json.dumps(recorded_predictions(model)) + "\n")


if __name__ == "__main__":
    main()
