import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ase.db import connect
from ase.io import write
from pymatgen.core import Lattice, Structure

import gnnzoo
from tests.samples import (
    TINY,
    TINY_ARGUMENTS,
    label,
    read_csv,
    salt_table,
    salts,
    write_salt_folder,
)

LEARN = TINY | {"train.epochs": 40, "train.learning_rate": 0.02, "model.width": 16}


def fit(data, targets=None, out="run", settings=None, **options):
    return gnnzoo.fit(data, targets, "cgcnn", out=out, settings=TINY | (settings or {}), **options)


def test_every_kind_of_source_gives_the_same_model(tmp_path):
    table, cifs = write_salt_folder(tmp_path)
    frame = pd.read_csv(table, dtype={"id": str})
    structures = salts(24)
    for atoms, y in zip(structures, frame.y, strict=True):
        atoms.info["y"] = y
        connect("set.db").write(atoms, y=y)
    write("set.extxyz", structures)
    frame.to_excel("labels.xlsx", index=False)
    Path("de.csv").write_text(
        "\ufeffSalts;\n\n"
        + frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    )
    frame.assign(id="cifs\\" + frame.id + ".cif").to_csv("paths.tsv", sep="\t")

    expected = fit(table, structures=cifs).predict(structures)["y"]
    sources = {
        "xlsx": ("labels.xlsx", cifs),
        "semicolons": ("de.csv", cifs),
        "paths": ("paths.tsv", None),
        "frame of ids": (frame, cifs),
        "frame of objects": (frame.assign(structure=pd.Series(structures, dtype=object)), None),
        "list": (structures, None),
        "xyz": ("set.extxyz", None),
        "db": ("set.db", None),
    }
    for name, (data, folder) in sources.items():
        (found,) = fit(data, "y", out=name, structures=folder).predict(structures).values()
        np.testing.assert_allclose(found, expected, atol=2e-3, err_msg=name)
    assert read_csv("run/predictions.csv")[7]["id"] == "007"


def test_the_original_cgcnn_folder_trains_unchanged(shared_data, cli):
    folder = shared_data / "cgcnn-original" / "sample-regression"
    assert cli("train", folder, "--out=run", *TINY_ARGUMENTS).status == 0
    assert len(read_csv("run/predictions.csv")) == 10
    scores = json.loads(cli("evaluate", "run", folder, "--json", "--allow-unseen").out)["target"]
    assert (scores["count"], scores["seen"]["count"]) == (2, 8)


def test_rows_find_vasp_runs_and_frames_of_one_file():
    structures = salts(12)
    for index, atoms in enumerate(structures):
        Path(f"vasp/s{index}").mkdir(parents=True)
        atoms.write(f"vasp/s{index}/CONTCAR")
        atoms.info["name"] = f"s{index}"
    write("all.xyz", structures[::-1])
    tables = {
        "vasp": {"run": [f"s{index}" for index in range(12)]},
        "all.xyz": {"run": [f"s{index}" for index in range(12)]},
        ".": {"file": [f"all.xyz@{11 - index}" for index in range(12)]},
    }
    for number, (place, table) in enumerate(tables.items()):
        fit(table | {"y": np.arange(12.0)}, "y", out=f"run{number}", structures=place)
        formulas = [row["formula"] for row in read_csv(f"run{number}/predictions.csv")]
        assert formulas == ["{}1 {}1".format(*atoms.symbols) for atoms in structures]


def test_two_columns_that_name_different_files_are_ambiguous(tmp_path):
    _, cifs = write_salt_folder(tmp_path)
    names = [f"{index:03}" for index in range(24)]
    table = {"code": names, "file": names[::-1], "y": np.arange(24.0)}
    with pytest.raises(gnnzoo.GnnzooError, match="--id-column"):
        fit(table, "y", structures=cifs)
    fit(table, "y", structures=cifs, id_column="file")
    assert read_csv("run/predictions.csv")[0]["id"] == "023"


def test_all_bad_rows_are_listed_before_training(cli, tmp_path):
    table, cifs = write_salt_folder(tmp_path)
    (cifs / "001.cif").write_text("nonsense")
    (cifs / "002.cif").unlink()
    (cifs / "003.vasp").write_text("")
    lines = table.read_text().splitlines()
    lines[5], lines[6] = "004,1.2 eV", "005,"
    table.write_text("\n".join(lines) + "\n=cmd,1\n")
    train = ["train", table, "--structures", cifs, "--out=run", *TINY_ARGUMENTS]

    stopped = cli(*train)
    assert stopped.status == 2
    for text in (
        "5 of 25 rows",
        "line 3 (001)",
        "line 4 (002): no structure",
        "could be",
        "1.2 eV",
    ):
        assert text in stopped.err
    assert not Path("run").exists()

    assert "1 of 25 rows, which have no label" in cli(*train, "--skip-invalid").err
    assert [row["id"] for row in read_csv("run/skipped.csv")] == [
        "001",
        "002",
        "003",
        "004",
        "'=cmd",
    ]
    assert len(read_csv("run/predictions.csv")) == 19


def test_the_target_must_be_clear():
    table = salt_table(12) | {"z": np.arange(12.0)}
    with pytest.raises(gnnzoo.GnnzooError, match="--target which column to learn: 'y', 'z'"):
        fit(table)
    with pytest.raises(gnnzoo.GnnzooError, match="two columns of the output"):
        fit(table | {"note": table["z"]}, "note")
    with pytest.raises(gnnzoo.GnnzooError, match="not a --target"):
        fit(table, "y", settings={"targets.z.log": True})
    with pytest.raises(gnnzoo.GnnzooError, match="12 of 12 rows"):
        fit(table | {"z": ["1.5 eV", "2 eV"] * 6}, "z")


def test_masked_classes_logarithmic_extensive_and_per_atom_targets_together(cli):
    cells = [atoms * (1 + index % 2, 1, 1) for index, atoms in enumerate(salts(60))]
    table = {
        "structure": cells,
        "kind": [
            ("Oxide", "oxide")[i % 2] if 8 in a.numbers else "none" for i, a in enumerate(cells)
        ],
        "wide": [10.0 ** (a.numbers[0] / 4) if i % 5 else None for i, a in enumerate(cells)],
        "mass": [atoms.get_masses().sum() for atoms in cells],
        "charge": [[1.0, -1.0] * (len(atoms) // 2) for atoms in cells],
    }
    settings = LEARN | {"targets.wide.log": True, "targets.mass.extensive": True}
    model = fit(table, ["kind", "wide", "mass", "charge"], settings=settings)
    assert model.card.scores["train"]["wide"]["count"] < model.card.scores["train"]["mass"]["count"]

    oxide = cells[6]
    one, eight = model.predict(oxide), model.predict(oxide * 2)
    assert one["kind"].lower() == "oxide"
    assert model.predict_proba(cells[1])["kind"]["none"] > 0.8
    assert np.log10(one["wide"]) == pytest.approx(19 / 4, abs=0.4)
    assert one["mass"] == pytest.approx(oxide.get_masses().sum(), rel=0.15)
    assert (eight["mass"], eight["wide"]) == pytest.approx((8 * one["mass"], one["wide"]), rel=1e-4)
    np.testing.assert_allclose(eight["charge"], [1, -1] * 8, atol=0.3)

    oxide.write("a.cif")
    rows = cli("predict", "run", "a.cif").rows
    assert [(row["atom"], row["element"]) for row in rows] == [("0", "K"), ("1", "O")]
    assert list(rows[0])[:6] == ["id", "formula", "kind", "wide", "mass", "charge"]


def test_equal_atoms_may_have_unequal_labels():
    cells = [atoms * (2, 1, 1) for atoms in salts(20)]
    for atoms in cells:
        atoms.arrays["spin"] = np.array([1.5, 0.25, -1.5, 0.25])
    write("spins.xyz", cells)
    assert (
        fit("spins.xyz", "spin", settings=LEARN).card.scores["train"]["spin"]["mae"] >= 0.75 - 1e-6
    )


def test_disordered_structures_train_as_one_row_each():
    def alloy(share):
        species = [{"Na": share, "K": 1 - share}, "Cl"]
        return Structure(Lattice.cubic(3.4), species, [[0, 0, 0], [0.5, 0.5, 0.5]])

    shares = np.linspace(0.1, 0.9, 12)
    table = {"structure": list(map(alloy, shares)), "mass": 74.5 - 16 * shares}
    model = fit(table, settings={"targets.mass.extensive": True})
    rows = read_csv("run/predictions.csv")
    assert (len(rows), rows[0]["formula"]) == (12, "K0.9 Na0.1 Cl1")
    assert float(rows[0]["mass"]) == pytest.approx(model.predict(alloy(0.1))["mass"], rel=1e-5)
    assert 50 < float(rows[0]["mass"]) < 85


@pytest.mark.parametrize("group", ["formula", "system"])
def test_grouped_splits_keep_a_formula_on_one_side(group):
    fit(salt_table(48), settings={"split.group": group})
    assert len({(row["formula"], row["split"]) for row in read_csv("run/predictions.csv")}) == 12


def test_duplicates_stay_on_one_side_and_are_reported_in_a_users_split(capsys):
    table = salt_table(20)
    table = {
        "structure": table["structure"] + [a * 2 for a in table["structure"]],
        "y": table["y"] * 2,
    }
    fit(table)
    sides = [row["split"] for row in read_csv("run/predictions.csv")]
    assert sides[:20] == sides[20:]

    parts = ["Train"] * 19 + ["val"] + ["train"] * 19 + ["TEST"]
    fit(table | {"set": parts}, out="mine", settings={"split.column": "set"})
    assert "Both sides" in capsys.readouterr().err
    metrics = json.loads(Path("mine/metrics.json").read_text())
    assert metrics["on_both_sides"] == [{"validation": ["19"], "test": ["39"]}]
    assert metrics["rows"] == {"train": 38, "validation": 1, "test": 1}


def test_cross_validation_tests_each_row_once():
    model = fit(salt_table(24), settings={"split.folds": 3})
    rows = read_csv("run/cross_validation.csv")
    assert sorted(int(row["id"]) for row in rows) == list(range(24))
    error = np.mean([abs(float(row["y"]) - float(row["y_label"])) for row in rows])
    assert model.card.scores["cross-validation"]["y"]["mae"] == pytest.approx(error)


def test_fine_tuning_at_rate_zero_equals_the_parent(trained):
    table = salt_table(30, seed=5)
    table["y"] = [1000 + value for value in table["y"]]
    settings = {"train.learning_rate": 0, "train.epochs": 2}
    child, parent = gnnzoo.fit(table, parent=trained, settings=settings), gnnzoo.load(trained)
    np.testing.assert_equal(child.predict(salts(5)), parent.predict(salts(5)))
    assert child.card.targets[0].unit == "eV"


def test_fine_tuning_another_target_keeps_the_encoder(trained):
    structures = salts(48)[::4]  # lithium salts only
    table = {"structure": structures, "other": [label(atoms) for atoms in structures]}
    child = gnnzoo.fit(
        table, parent=trained, settings={"train.learning_rate": 0, "train.epochs": 1}
    )
    np.testing.assert_equal(child.embed(structures), gnnzoo.load(trained).embed(structures))
    assert child.card.scalings[0].shift < 100
    with pytest.raises(gnnzoo.GnnzooError, match=r"graph\.cutoff is 4\.5 in the parent"):
        gnnzoo.fit(table, parent=trained, settings={"graph.cutoff": 6})


def test_naming_a_unit_keeps_the_parents_head_and_config_yaml_repeats_a_run():
    table = salt_table(20) | {"z": np.arange(20.0)}
    parent = fit(table["structure"], {"y": table["y"]})
    settings = {"train.learning_rate": 0, "train.epochs": 1, "targets.y.unit": "eV"}
    child = gnnzoo.fit(table, parent="run", out="child", settings=settings)
    again = gnnzoo.fit(table, config="run/config.yaml", out="again")
    assert child.predict(salts(1)[0]) == parent.predict(salts(1)[0]) == again.predict(salts(1)[0])


def test_evaluate_scores_what_predict_gives(trained):
    table = salt_table(15, seed=9)
    errors = gnnzoo.load(trained).predict(table["structure"])["y"] - table["y"]
    renamed = {"structure": table["structure"], "measured": table["y"]}
    for scores in (gnnzoo.evaluate(trained, table), gnnzoo.evaluate(trained, renamed, "measured")):
        assert scores["y"]["mae"] == pytest.approx(np.abs(errors).mean())
    with pytest.raises(gnnzoo.GnnzooError, match="give one --target"):
        gnnzoo.evaluate(trained, renamed)
    table["structure"][3].numbers[0] = 37
    scores = gnnzoo.evaluate(trained, table)["y"]
    assert (scores["count"], scores["outside_domain"]) == (14, 1)
    assert scores["mae"] == pytest.approx(np.abs(np.delete(errors, 3)).mean())
