"""Targets of pairs, in the files of the CHAMPS competition."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk, molecule
from ase.io import write

import gnnzoo
from gnnzoo.data.sources.reading import read_source
from gnnzoo.predictor.inference import infer
from gnnzoo.targets.scores import score_rows
from gnnzoo.workflows.training_data import read_training_data
from tests.samples import COUPLING_TYPES, molecules, read_csv, write_couplings

J = "scalar_coupling_constant"
SMALL = {"model.width": 16, "model.depth": 2, "readout.width": 16, "train.batch_size": 4}
PAIRNET = SMALL | {"model.edge_width": 8, "readout.depth": 2, "train.learning_rate": 0.02}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The competition's files, and under `run` a model of them."""
    folder = write_couplings(tmp_path_factory.mktemp("champs"), 48, auxiliary=True)
    settings = PAIRNET | {"train.epochs": 14, "split.validation": 0.2}
    gnnzoo.fit(folder / "train.csv", out=folder / "run", settings=settings)
    return folder


def edited(home, name, change):
    header, *lines = (home / name).read_text().splitlines()
    Path(name).write_text("\n".join([header, *change(lines)]) + "\n")
    return name


def test_a_run_splits_by_molecule_and_scores_by_type(home):
    rows = read_csv(home, "run", "predictions.csv")
    assert (
        len({(row["id"], row["split"]) for row in rows}) == len({row["id"] for row in rows}) == 48
    )
    card = gnnzoo.load(home / "run").card
    assert (card.architecture, card.pair_types) == ("pairnet", COUPLING_TYPES)
    assert card.scalings[0].groups["1JHC"][0] > 10 * card.scalings[0].groups["3JHH"][0]
    scores = card.scores["train"]
    for name in ("1JHC", "2JHH", "3JHH"):
        assert scores[J]["types"][name]["r2"] > 0.5
    assert min(scores[name]["r2"] for name in ("mulliken_charge", "shielding_low", "fc")) > 0.5


def test_each_type_has_intervals_calibrated_on_its_own_errors(home):
    model, data = gnnzoo.load(home / "run"), read(home / "train.csv")
    target, rng = next(iter(data.labels)), np.random.default_rng(0)
    materials = data.materials * 8
    # One type's errors get a heavy tail, which their mean size does not show.
    labels = [
        values + rng.normal(size=len(values)) ** np.where(material.pairs.types == "3JHH", 5, 1)
        for material, values in zip(materials, model.predict(materials)[J], strict=True)
    ]
    others = {t: values * 8 for t, values in data.labels.items()}
    dataset = gnnzoo.StructureDataset(materials, model.card.graph, others | {target: labels})
    gnnzoo.calibrate(model, dataset.rows(range(48)), dataset.rows(range(48, 240)))
    model.save("calibrated.safetensors")
    predictions = infer(gnnzoo.load("calibrated.safetensors"), dataset.structures)
    materials, rows = dataset.structures.materials, range(240, 384)
    by_type = score_rows(materials, dataset.labels, rows, predictions[240:])[J]["types"]
    for name in ("1JHC", "2JHH", "3JHH"):
        assert 0.86 < by_type[name]["coverage"] < 0.96


def test_the_submission_keeps_the_tables_ids_and_order_and_gets_the_competitions_score(home, cli):
    shuffle = np.random.default_rng(0).permutation
    arguments = [edited(home, "test.csv", shuffle), "--structures", home / "structures.csv"]
    for _ in range(2):  # a submission may replace an earlier one
        assert cli("predict", home / "run", *arguments, "--out", "submission.csv").status == 0
    submitted = read_csv("submission.csv")
    assert list(submitted[0]) == ["id", J]
    assert [row["id"] for row in submitted] == [row["id"] for row in read_csv("test.csv")]

    values, errors = {int(row["id"]) - 5000: float(row[J]) for row in submitted}, {}
    trained = {r["id"] for r in read_csv(home, "run", "predictions.csv") if r["split"] == "train"}
    for row in read_csv(home, "train.csv"):
        if row["molecule_name"] not in trained:
            errors.setdefault(row["type"], []).append(abs(values[int(row["id"])] - float(row[J])))
    expected = np.mean([np.log(np.mean(found)) for found in errors.values()])
    scores = json.loads(cli("evaluate", home / "run", home / "train.csv", "--json").out)
    assert scores[J]["log_mae"] == pytest.approx(expected, abs=1e-4)
    assert f"{J}_low" in cli("predict", home / "run", *arguments, "--full").rows[0]


def test_the_order_of_a_pairs_atoms_does_not_matter_and_models_average(home, cli):
    def swapped(lines):
        return [",".join(np.array(line.split(","))[[0, 1, 3, 2, 4]]) for line in lines]

    shutil.copy(home / "structures.csv", ".")
    gnnzoo.fit(
        home / "train.csv", model="schnet", out="other", settings=SMALL | {"train.epochs": 1}
    )

    def values(*arguments):
        return np.array([float(row[J]) for row in cli("predict", *arguments).rows])

    first, second = (values(model, home / "test.csv") for model in (home / "run", "other"))
    turned = edited(home, "test.csv", swapped)
    np.testing.assert_allclose(values(home / "run", turned), first, atol=1e-4)
    np.testing.assert_allclose(values("other", turned), second, atol=1e-4)
    np.testing.assert_allclose(
        values("other", turned, "--with", home / "run"), (first + second) / 2, atol=1e-4
    )


def test_a_molecule_alone_gets_every_coupling(home, cli):
    model, ethane = gnnzoo.load(home / "run"), molecule("C2H6")
    kinds = [kind for _, _, kind in model.pairs(ethane)]
    assert {k: kinds.count(k) for k in set(kinds)} == {"1JHC": 6, "2JHC": 6, "2JHH": 6, "3JHH": 9}
    write("all.xyz", [ethane, molecule("CH3"), bulk("C"), molecule("N2")])
    outcome = cli("predict", home / "run", "all.xyz")
    *couplings, radical, crystal, nitrogen = outcome.rows
    found = [(int(r["atom_index_0"]), int(r["atom_index_1"]), r["type"]) for r in couplings]
    assert (outcome.status, found) == (1, model.pairs(ethane))
    assert list(model.predict(ethane)) == [J]
    assert [float(row[J]) for row in couplings] == pytest.approx(model.predict(ethane)[J], abs=1e-4)
    assert "odd number of electrons" in radical["note"] and "periodic" in crystal["note"]
    assert "no pair of the types" in nitrogen["note"]


def test_a_molecule_without_bonds_costs_only_its_own_rows(home, cli):
    # Methanol's oxygen becomes a fluorine with two bonds.
    edited(
        home,
        "structures.csv",
        lambda lines: [x.replace("mol_002,1,O", "mol_002,1,F") for x in lines],
    )
    outcome = cli("predict", home / "run", home / "test.csv", "--structures", "structures.csv")
    lost = [row["molecule_name"] == "mol_002" for row in read_csv(home, "test.csv")]
    assert (outcome.status, [row[J] == "" for row in outcome.rows]) == (1, lost)
    assert "mol_002: its bonds cannot be assigned" in outcome.err
    settings = PAIRNET | {"train.epochs": 1}
    gnnzoo.fit(home / "train.csv", structures="structures.csv", out="run", settings=settings)
    assert [row["id"] for row in read_csv("run", "skipped.csv")] == ["mol_002"]


def test_a_type_without_a_training_label_is_never_predicted(home):
    edited(
        home,
        "train.csv",
        lambda lines: [x.rpartition(",")[0] + "," if "1JHN" in x else x for x in lines],
    )
    options = {"structures": home / "structures.csv", "settings": PAIRNET | {"train.epochs": 1}}
    model = gnnzoo.fit("train.csv", **options)
    kinds = {kind for _, _, kind in model.pairs(molecule("H3CNH2"))}
    assert "2JHN" in kinds and "1JHN" not in kinds
    assert gnnzoo.predict(model, home / "test.csv", "out.csv") == 8  # the methylamines


def read(table, settings=None):
    return read_training_data(table, settings=settings).data


def test_auxiliary_files_are_read_and_contributions_sum_to_the_coupling(home):
    data = read(home / "train.csv")
    labels = {target.name: np.concatenate(values) for target, values in data.labels.items()}
    for name, eigenvalue in (("shielding_low", 1), ("shielding_middle", 3), ("shielding_high", 5)):
        np.testing.assert_allclose(labels[name], eigenvalue * labels["mulliken_charge"])
    np.testing.assert_allclose(sum(labels[name] for name in ("fc", "sd", "pso", "dso")), labels[J])
    assert len(read(home / "train.csv", {"train.auxiliary_weight": 0}).labels) == 1

    model = gnnzoo.load(home / "run")
    dataset = gnnzoo.StructureDataset(
        data.materials[:1], model.card.graph, {t: v[:1] for t, v in data.labels.items()}
    )
    assert all(field.is_contiguous() for field in dataset.store.tensors.values())
    values = infer(model, dataset.structures)[0].values
    np.testing.assert_allclose(
        sum(values[name] for name in ("fc", "sd", "pso", "dso")), values[J], rtol=1e-5
    )


def test_what_is_guessed_midway_is_fed_onward(home):
    model, atoms = gnnzoo.load(home / "run"), molecules(1)[0]
    before = model.predict(atoms)[J]
    model.encoder.midway[-1][-1].bias.data[0] += 3
    assert np.abs(model.predict(atoms)[J] - before).max() > 1e-3


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("0,mol_000,1,5,1JHC,1", "line 2: an atom index must be a whole number from 0 to 4"),
        ("0,mol_000,1,x,1JHC,1", "line 2: an atom index must be"),
        ("0,mol_000,1,1,2JHH,1", "line 2: it pairs an atom with itself"),
        ("0,mol_000,2,1,1JHC,1", "line 2: its type is 1JHC, but its atoms are H and H"),
        ("0,mol_000,1,0,1JHC,big", "line 2: 'big' is not a number"),
        ("0,mol_999,1,0,1JHC,1", r"\(mol_999\): no structure of this name"),
    ],
)
def test_a_bad_row_is_named(home, row, reason):
    shutil.copy(home / "structures.csv", ".")
    with pytest.raises(gnnzoo.GnnzooError, match=reason):
        read(edited(home, "train.csv", lambda lines: [row, *lines[1:]]))


def test_a_split_that_cuts_through_a_molecule_is_refused(home):
    rows = read_csv(home, "train.csv")
    table = {name: [row[name] for row in rows] for name in rows[0]}
    table["part"] = ["test"] + ["train"] * (len(rows) - 1)
    with pytest.raises(gnnzoo.GnnzooError, match="'test and train' is not train, validation"):
        gnnzoo.fit(table, J, structures=home / "structures.csv", settings={"split.column": "part"})


def test_a_table_of_atoms_may_be_shuffled_but_not_incomplete(home):
    shutil.copy(home / "test.csv", ".")
    expected = read_source(home / "test.csv").entries
    edited(home, "structures.csv", lambda lines: np.random.default_rng(0).permutation(lines[1:]))
    broken, *found = read_source("test.csv").entries
    assert "atom_index does not run from 0" in broken.problem
    assert [e.material.sites.to_bytes() for e in found] == [
        e.material.sites.to_bytes() for e in expected[1:]
    ]
