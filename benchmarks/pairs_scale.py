"""The peak memory of `train` and `predict` on files as large as the CHAMPS competition's.

python -m benchmarks.pairs_scale DATA SCRATCH    # a new folder, which takes about 5 GB

The molecules are the smallest of DFT8K, repeated with a slight rattle; the auxiliary labels are
made up. The default network trains for one epoch.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks.model_tables import RESULTS
from benchmarks.speed.bench import GNNZOO, measured
from gnnzoo.data.champs import COUPLING
from gnnzoo.files import write_json
from gnnzoo.predictor.card import library_versions
from gnnzoo.runs.run import hardware

ROWS, MOLECULES, MOLECULES_WITH_TEST = 4_658_147, 85_003, 130_775
NAME = "dsgdb9nsd_{:06}"
COMMANDS = {
    "train": ["train.csv", "--out=run", "--set=train.epochs=1"],
    "predict": ["run", "test.csv", "--out=submission.csv"],
}


def repeated(table: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
    copies = pd.DataFrame({"molecule_name": names, "copy": map(NAME.format, range(len(names)))})
    return (
        copies.merge(table).drop(columns="molecule_name").rename(columns={"copy": "molecule_name"})
    )


def write_files(source: Path, folder: Path) -> dict[str, int]:
    rng = np.random.default_rng(0)
    atoms, pairs = (pd.read_csv(source / f"{stem}.csv.gz") for stem in ("structures", "train"))
    by_size = atoms.groupby("molecule_name").size().sort_values(kind="stable").index
    counts = pairs.groupby("molecule_name").size().reindex(by_size).dropna()
    pool = counts.index[: np.argmax(counts.expanding().mean() >= ROWS / MOLECULES) + 1]
    names = np.resize(rng.permutation(pool), MOLECULES_WITH_TEST)
    atoms, pairs = repeated(atoms, names), repeated(pairs.drop(columns="id"), names)
    atoms[["x", "y", "z"]] += rng.normal(0, 0.005, (len(atoms), 3))
    first_test = NAME.format(MOLECULES)
    train, test = (rows for _, rows in pairs.groupby(pairs["molecule_name"] >= first_test))
    learned = atoms.loc[atoms["molecule_name"] < first_test, ["molecule_name", "atom_index"]]

    def with_noise(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        return table.assign(**{column: rng.normal(size=len(table)).round(6) for column in columns})

    files = {
        "structures": atoms.round(9),
        "train": train.reset_index(names="id"),
        "test": test.drop(columns=COUPLING).reset_index(names="id"),
        "mulliken_charges": with_noise(learned, ["mulliken_charge"]),
        "magnetic_shielding_tensors": with_noise(learned, [a + b for b in "XYZ" for a in "XYZ"]),
        "scalar_coupling_contributions": with_noise(train.iloc[:, :-1], ["fc", "sd", "pso", "dso"]),
    }
    folder.mkdir(parents=True)
    for stem, table in files.items():
        table.to_csv(folder / f"{stem}.csv", index=False)
    return {stem: len(table) for stem, table in files.items()}


def main(data: str, scratch: str) -> None:
    folder = Path(scratch)
    rows = write_files(Path(data) / "couplings", folder)
    os.environ["GNNZOO_CACHE"] = "cache"
    commands = {}
    for name, arguments in COMMANDS.items():
        seconds, peak = measured([*GNNZOO, name, *arguments, "--structures=structures.csv"], folder)
        commands[name] = {"seconds": round(seconds), "peak_gb": round(peak, 2)}
    assert pd.read_csv(folder / "submission.csv")[COUPLING].count() == rows["test"]
    result = {"rows": rows, "commands": commands, "hardware": hardware()}
    write_json(RESULTS / "pairs_scale.json", result | {"versions": library_versions()})


if __name__ == "__main__":
    typer.run(main)
