"""The peak memory of `gnnzoo train` on files as large as the CHAMPS competition's.

python -m benchmarks.pairs_scale DATA SCRATCH [SETTING]...

The molecules are the smallest of DFT8K, repeated with a slight rattle; the auxiliary labels are
made up. It trains for one epoch, and predicts every row.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.model_tables import RESULTS
from gnnzoo.files import write_json
from gnnzoo.workflows.hardware import hardware

ROWS, MOLECULES, MOLECULES_WITH_TEST = 4_658_147, 85_003, 130_775


def repeated(table: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
    copies = pd.DataFrame(
        {"molecule_name": names, "copy": [f"dsgdb9nsd_{i:06}" for i in range(len(names))]}
    )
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
    atoms, pairs = repeated(atoms, names), repeated(pairs.drop(columns="id"), names[:MOLECULES])
    atoms[["x", "y", "z"]] += rng.normal(0, 0.005, (len(atoms), 3))
    learned = atoms.loc[
        atoms["molecule_name"] <= pairs["molecule_name"].max(), ["molecule_name", "atom_index"]
    ]

    def with_noise(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        return table.assign(**{column: rng.normal(size=len(table)).round(6) for column in columns})

    files = {
        "structures": atoms.round(9),
        "train": pairs.reset_index(names="id"),
        "mulliken_charges": with_noise(learned, ["mulliken_charge"]),
        "magnetic_shielding_tensors": with_noise(learned, [a + b for b in "XYZ" for a in "XYZ"]),
        "scalar_coupling_contributions": with_noise(pairs.iloc[:, :-1], ["fc", "sd", "pso", "dso"]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for stem, table in files.items():
        table.to_csv(folder / f"{stem}.csv", index=False)
    return {stem: len(table) for stem, table in files.items()}


def main(data: str, scratch: str, *settings: str) -> None:
    folder = Path(scratch)
    rows = write_files(Path(data) / "couplings", folder)
    command = [sys.executable, "-m", "gnnzoo", "train", "train.csv", "--structures=structures.csv"]
    command += [
        "--out=run",
        "--jobs=1",
        *(f"--set={pair}" for pair in ("train.epochs=1", *settings)),
    ]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | {"GNNZOO_CACHE": "cache"}, check=True)
    result = {
        "rows": rows,
        "settings": settings,
        "seconds": round(time.perf_counter() - start),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9, 2),
        "hardware": hardware(),
    }
    write_json(RESULTS / "pairs_scale.json", result)
    print(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
