import re
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import AllChem

import gnnzoo
from gnnzoo.formats.paths import read_entries
from tests.samples import TINY, read_csv


def record(smiles, title="", flat=False, hydrogens=True, v3000=False, **properties):
    made = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.Compute2DCoords(made) if flat else AllChem.EmbedMolecule(made, randomSeed=1)
    made = made if hydrogens else Chem.RemoveHs(made)
    made.SetProp("_Name", title)
    data = "".join(f">  <{name}>\n{value}\n\n" for name, value in properties.items())
    return f"{Chem.MolToMolBlock(made, forceV3000=v3000)}{data}$$$$\n"


def entries(text, name="molecules.sdf"):
    Path(name).write_text(text, newline="")
    return list(read_entries(name))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text + "\n\n",
        lambda text: text.replace("$$$$\n", "$$$$\n\n\n"),
        lambda text: text.removesuffix("$$$$\n"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved):
    text = record("CCO", "run 2000", logp=-0.31) + record("c1ccccc1", v3000=True, logp="2.13")
    clean, found = entries(text), entries(saved(text))
    assert [entry.formula for entry in found] == ["H6 C2 O1", "H6 C6"]
    assert found[0].material.properties == {"name": "run 2000", "logp": "-0.31"}
    for ours, theirs in zip(clean, found, strict=True):
        np.testing.assert_array_equal(
            ours.material.sites.positions, theirs.material.sites.positions
        )
        assert not any(theirs.material.sites.periodic)


def test_a_bad_record_costs_only_itself():
    records = [
        record("CCO", flat=True),
        record("CCO", hydrogens=False),
        record("CCO")[:300] + "\n$$$$\n",
        record("[NH4+]"),
    ]
    flat, bare, cut, ion = entries("".join(records))
    assert (
        "flat drawing" in flat.problem and "imply 6" in bare.problem and "cut short" in cut.problem
    )
    assert ion.material.charge == 1


def test_the_default_network_trains_on_an_sd_files_own_values(cli):
    chains = ["C" * length + end for length in range(1, 6) for end in ("", "O")]
    Path("set.sdf").write_text(
        "".join(record(s, f"m{i}", size=len(s)) for i, s in enumerate(chains))
    )
    gnnzoo.fit("set.sdf", out="run", settings=TINY)
    assert [row["size_label"] for row in read_csv("run", "predictions.csv")] == [
        str(len(s)) for s in chains
    ]
    Path("one.mol").write_text(record("CC").removesuffix("$$$$\n"))
    assert cli("predict", "run", "one.mol").rows[0]["size"]


def test_a_flat_molecule_with_real_bond_lengths_is_no_drawing():
    made = Chem.AddHs(Chem.MolFromSmiles("c1cnccn1"))
    AllChem.EmbedMolecule(made, randomSeed=1)
    AllChem.MMFFOptimizeMolecule(made)
    positions = made.GetConformer().GetPositions()
    positions = (positions - positions.mean(axis=0)) @ np.linalg.svd(
        positions - positions.mean(axis=0)
    )[2].T
    made.GetConformer().SetPositions(positions * [1, 1, 0])
    text = Chem.MolToMolBlock(made).replace("3D", "  ")
    assert entries(text)[0].formula == "H4 C4 N2"
    for smiles in ("c1cnccn1", "O=C=O", "Cl", "ClC(Cl)=C(Cl)Cl", "OO", "C"):
        assert "flat drawing" in entries(record(smiles, flat=True))[0].problem


@pytest.mark.parametrize("smiles", ["Cc1ccccn1", "CC#N", "CC=O", "C=C"])
def test_a_bond_order_that_is_too_low_does_not_mean_that_hydrogens_are_missing(smiles):
    made = Chem.MolFromMolBlock(record(smiles), removeHs=False)
    AllChem.MMFFOptimizeMolecule(made)
    right = Chem.MolToMolBlock(made)
    order = "3" if "#" in smiles else "2"
    lower = re.sub(
        rf"^(.{{6}})  {order}(  \d)$", rf"\1  {int(order) - 1}\2", right, count=1, flags=re.M
    )
    (entry,) = entries(lower)
    assert entry.formula == entries(right)[0].formula
    assert "geometry shows none" in entry.material.notes[0]


@pytest.mark.parametrize("smiles", ["CC", "C=C", "c1ccccc1", "OCCO", "O=C1C=CNC(=O)N1", "C#C"])
def test_two_hydrogens_that_are_really_missing_are_still_noticed(smiles):
    made = Chem.RWMol(Chem.MolFromMolBlock(record(smiles), removeHs=False))
    AllChem.MMFFOptimizeMolecule(made)
    hydrogens = {a.GetNeighbors()[0].GetIdx(): a for a in made.GetAtoms() if a.GetSymbol() == "H"}
    polar_first = sorted(hydrogens.values(), key=lambda a: -a.GetNeighbors()[0].GetAtomicNum())
    for index in sorted((atom.GetIdx() for atom in polar_first[:2]), reverse=True):
        made.RemoveAtom(index)
    assert "hydrogens are missing" in entries(Chem.MolToMolBlock(made))[0].problem
