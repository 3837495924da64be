"""Time the trees' descriptors of formulas against matminer's Magpie preset, a third of them.

python -m benchmarks.descriptors matbench_expt_gap.json.gz
"""

import gzip
import json
import time
from pathlib import Path

import numpy as np
import typer
from matminer.featurizers.composition import ElementProperty
from pymatgen.core import Composition

from gnnzoo.models.trees.composition import Shares, describe_formulas

MATMINER_ROWS = 500


def main(file: Path) -> None:
    formulas = [
        Composition(row[0]) for row in json.loads(gzip.decompress(file.read_bytes()))["data"]
    ]
    magpie = ElementProperty.from_preset("magpie", impute_nan=True)
    start = time.process_time()
    terms = [(row, e.Z, x) for row, formula in enumerate(formulas) for e, x in formula.items()]
    ours = describe_formulas(Shares.of(*map(np.array, zip(*terms, strict=True))))
    middle = time.process_time()
    theirs = np.array([magpie.featurize(formula) for formula in formulas[:MATMINER_ROWS]])
    seconds = middle - start, time.process_time() - middle
    for name, found, took in zip(("gnnzoo", "matminer"), (ours, theirs), seconds, strict=True):
        print(f"{name}: {found.shape[1]} descriptors of {len(found) / took:,.0f} formulas a second")


if __name__ == "__main__":
    typer.run(main)
