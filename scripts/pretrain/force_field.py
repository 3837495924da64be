"""DFT8K with copies at force-field geometries, which keep the couplings of the DFT geometry.

Users bring such geometries. A network that has learned both kinds can tell them apart, so its
interval is narrow for one and wide for the other.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from scripts.pretrain.held_out import is_held_out

MOLECULE, AXES = "molecule_name", ["x", "y", "z"]
COPY = "-mmff"  # ends the name of a copy
TRAINING_COPIES = 2000  # more would take accuracy from the DFT geometries


def write_with_copies(source: Path, out: Path) -> None:
    """Write the CHAMPS tables of `source` with copies, and the test pairs' as `test-mmff`."""
    train, test, atoms, shifts = (
        pd.read_csv(source / f"{name}.csv.gz", dtype={MOLECULE: str})
        for name in ("train", "test", "structures", "chemical_shifts")
    )
    is_validation = is_held_out("DFT8K", "validation", train[MOLECULE])
    train["split"] = np.where(is_validation, "validation", "train")
    learned = train[MOLECULE][~is_validation].unique()
    drawn = np.random.default_rng(0).choice(learned, TRAINING_COPIES, replace=False)
    wanted = atoms[atoms[MOLECULE].isin({*drawn, *train[MOLECULE][is_validation], *test[MOLECULE]})]
    moved = pd.concat(map(_relaxed, (rows for _, rows in wanted.groupby(MOLECULE))))

    def copies(table: pd.DataFrame) -> pd.DataFrame:
        rows = table[table[MOLECULE].isin(moved[MOLECULE].unique())]
        return rows.assign(**{MOLECULE: rows[MOLECULE] + COPY})

    tables = {
        "structures": [atoms, copies(moved)],
        "chemical_shifts": [shifts, copies(shifts)],
        "test": [test],
        "test-mmff": [copies(test)],
        "train": [train, copies(train)],  # last, as it marks the folder as whole
    }
    out.mkdir(exist_ok=True)
    for name, parts in tables.items():
        table = pd.concat(parts).drop(columns="id", errors="ignore")
        table.to_csv(out / f"{name}.csv.gz", index=False)


def _relaxed(atoms: pd.DataFrame) -> pd.DataFrame:
    """Return a molecule's atoms after RDKit's MMFF94 has relaxed them, or none if it cannot."""
    from rdkit import Chem
    from rdkit.Chem import AllChem, rdDetermineBonds

    molecule, conformer = Chem.RWMol(), Chem.Conformer(len(atoms))
    for symbol in atoms["atom"]:
        molecule.AddAtom(Chem.Atom(symbol))
    conformer.SetPositions(np.ascontiguousarray(atoms[AXES]))
    molecule.AddConformer(conformer)
    try:
        rdDetermineBonds.DetermineBonds(molecule)
    except ValueError:
        return atoms[:0]
    if AllChem.MMFFOptimizeMolecule(molecule, maxIters=2000) != 0:
        return atoms[:0]
    positions = molecule.GetConformer().GetPositions().round(5)
    return atoms.assign(**dict(zip(AXES, positions.T, strict=True)))
