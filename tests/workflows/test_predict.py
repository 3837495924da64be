from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from ase.build import bulk, molecule
from ase.io import write
from pymatgen.core import Lattice, Structure

import gnnzoo
from gnnzoo.data import stream
from tests.samples import (
    TINY,
    read_csv,
    salt_table,
    salts,
    write_couplings,
    write_salt_folder,
    write_task,
)


def test_one_row_for_each_structure_in_order_and_one_bad_file_costs_one(cli, trained, tmp_path):
    write_salt_folder(tmp_path, 33)
    write("two.xyz", salts(2))
    bulk("Si").write("si.cif")
    Path("bad.cif").write_text("data_x\n_cell_length_a")
    salts(1)[0].write("=1+1.cif")
    result = cli("predict", trained, "two.xyz", "bad.cif", "cifs", "gone.cif", "s*.cif", "=1+1.cif")

    rows = {row["id"]: row for row in result.rows}
    files = [f"cifs/{index:03}.cif" for index in range(33)]
    assert result.out.startswith("id,formula,y,note\n")
    assert list(rows) == [
        "two.xyz@0",
        "two.xyz@1",
        "bad.cif",
        *files,
        "gone.cif",
        "si.cif",
        "'=1+1.cif",
    ]
    assert result.status == 1
    assert [key for key, row in rows.items() if not row["y"]] == ["bad.cif", "gone.cif", "si.cif"]
    assert (rows["si.cif"]["formula"], "never saw Si" in rows["si.cif"]["note"]) == ("Si2", True)
    expected = gnnzoo.load(trained).predict(salts(33))["y"]
    np.testing.assert_allclose(
        [float(rows[file]["y"]) for file in files], expected, atol=1e-4, rtol=0
    )

    allowed = cli("predict", trained, "si.cif", "--allow-unseen")
    assert (allowed.status, bool(allowed.rows[0]["y"])) == (0, True)


def test_workers_and_streaming_change_nothing(trained, tmp_path, monkeypatch):
    write_salt_folder(tmp_path, 20)
    write("frames.xyz", salts(20))
    gnnzoo.predict(trained, ["cifs", "frames.xyz"], "plain.csv")
    monkeypatch.setattr("gnnzoo.data.stream.CHUNK_ITEMS", 2)
    monkeypatch.setattr("gnnzoo.data.stream.CHUNK_BYTES", 2000)
    gnnzoo.predict(trained, ["cifs", "frames.xyz"], "workers.csv", jobs=2)
    plain, workers = (read_csv(n) for n in ("plain.csv", "workers.csv"))
    assert [row["id"] for row in plain] == [row["id"] for row in workers]
    np.testing.assert_allclose(*([float(r["y"]) for r in t] for t in (plain, workers)), rtol=1e-8)


def test_a_long_trajectory_is_read_only_as_far_as_it_is_used(monkeypatch):
    write("frames.xyz", salts(1) * 300)
    seen, read = [], stream.read_entries
    monkeypatch.setattr(stream, "CHUNK_BYTES", 5_000)
    monkeypatch.setattr(
        stream, "read_entries", lambda path: (seen.append(e) or e for e in read(path))
    )
    kind = stream.GraphKind(gnnzoo.GraphSpec(cutoff=3))
    chunk = next(stream.stream_graphs([Path("frames.xyz")], {kind}, 1))
    assert len(seen) == len(chunk.entries) + 1 < 100


def test_a_graph_that_one_model_cannot_have_leaves_the_others_their_values():
    table = gnnzoo.predict_table(["band-gap", "j-coupling"], [bulk("Si"), molecule("CH4")])
    silicon, methane = table.iloc[0], table.iloc[1:]
    assert 0.3 < silicon["band_gap"] < 1
    assert silicon["note"].startswith("no scalar_coupling_constant: pairs are for molecules")
    assert (methane["scalar_coupling_constant"][methane["type"] == "1JHC"] > 100).sum() == 4
    assert table["atom_index_0"].dtype == "Int64"


def test_a_stray_file_among_the_inputs_costs_one_row(cli, trained):
    Path("notes.txt").write_text("to do")
    salts(1)[0].write("a.cif")
    assert [bool(row["y"]) for row in cli("predict", trained, "notes.txt", "a.cif").rows] == [0, 1]


def test_a_table_keeps_its_ids(cli, trained, tmp_path):
    table, cifs = write_salt_folder(tmp_path, 9)
    assert cli("predict", trained, table, "--structures", cifs).rows[7]["id"] == "007"
    assert len(cli("predict", trained, write_task(tmp_path)).rows) == 30


def test_out_never_replaces_an_input(cli, trained, tmp_path):
    table, cifs = write_salt_folder(tmp_path, 3)
    Path("other.csv").write_text("id,measured\na,1\n")
    for out in (table, Path("other.csv"), cifs / "000.cif", trained / "model.safetensors"):
        before = out.read_bytes()
        assert cli("predict", trained, table, "--structures", cifs, "--out", out).status == 2
        assert out.read_bytes() == before


@pytest.mark.parametrize(
    "content",
    [
        "id,formula,measured,note\na,NaCl,1.5,my own\n",
        "id,formula,y,note\na.cif,Li1 O1,1.5,\n",
        "Gaps of March\nid,gap\na,1\n",
        "model:\n  width: 8\n",
        "#!/bin/sh\nsrun vasp\n",
    ],
)
def test_out_replaces_only_its_own_unchanged_output(cli, trained, content):
    salts(1)[0].write("a.cif")
    command, out = ["predict", trained, "a.cif", "--out", "out"], Path("out")
    out.write_text(content)
    assert (cli(*command).status, out.read_text()) == (2, content)
    assert cli(*command, "--overwrite").status == cli(*command).status == 0
    assert read_csv(out)[0]["id"] == "a.cif"


def test_a_submission_never_replaces_true_labels(cli, tmp_path):
    folder = write_couplings(tmp_path / "champs", 2)
    labels = "id,scalar_coupling_constant\n5001,125.3\n"
    Path("answers.csv").write_text(labels)
    result = cli("predict", "j-coupling", folder / "test.csv", "--out", "answers.csv")
    assert (result.status, Path("answers.csv").read_text()) == (2, labels)
    assert "--overwrite" in result.err


def test_a_structure_too_large_for_the_memory_costs_one_row(cli, monkeypatch):
    monkeypatch.setattr("gnnzoo.predictor.memory.free_memory", lambda: 10**9)
    write("cells.xyz", [bulk("Si"), bulk("Si", cubic=True) * 7, bulk("Si") * 2])
    result = cli("predict", "silicon-potential", "cells.xyz")
    rows = {row["id"]: row for row in result.rows}.values()
    assert (result.status, [bool(row["energy"]) for row in rows]) == (1, [True, False, True])
    assert "1.0 GB are free" in list(rows)[1]["note"]


@pytest.mark.parametrize(
    "stage", ["gnnzoo.data.stream.make_graphs", "gnnzoo.predictor.answers.infer"]
)
def test_any_failure_of_one_structure_costs_one_row(cli, trained, monkeypatch, stage):
    write("five.xyz", salts(5))
    expected, works = cli("predict", trained, "five.xyz").rows, resolve_name(stage)

    def fails_on_potassium(first, second, third, **options):
        materials = first if isinstance(first, list) else [second.materials[i] for i in third]
        if any(19 in material.sites.numbers for material in materials):
            raise MemoryError
        return works(first, second, third, **options)

    monkeypatch.setattr(stage, fails_on_potassium)
    rows = cli("predict", trained, "five.xyz").rows
    failed = rows.pop(2)
    assert (failed["y"], failed["note"]) == ("", "it is too large for the memory that is free")
    del expected[2]
    np.testing.assert_allclose(*([float(row["y"]) for row in t] for t in (rows, expected)), 1e-7)


def test_an_ensemble_gives_the_mean_and_the_spread(cli, trained):
    settings = TINY | {"targets.y.unit": "eV"}
    other = gnnzoo.fit(salt_table(30), "y", "schnet", out="other", settings=settings)
    salts(1)[0].write("a.cif")
    values = [model.predict("a.cif")["y"] for model in (gnnzoo.load(trained), other)]
    (row,) = cli("predict", trained, "a.cif", "--with=other", "--embeddings").rows
    assert float(row["y"]) == pytest.approx(np.mean(values))
    assert float(row["y_spread"]) == pytest.approx(np.std(values, ddof=1))
    vector = [float(row[f"embedding_{index}"]) for index in range(8)]
    np.testing.assert_allclose(vector, gnnzoo.load(trained).embed("a.cif"), atol=1e-6)

    gnnzoo.fit(salt_table(30), "y", "cgcnn", out="meV", settings=TINY | {"targets.y.unit": "meV"})
    assert "equal targets" in cli("predict", trained, "a.cif", "--with=meV").err


def test_a_model_of_other_targets_adds_its_columns_from_the_same_graphs(cli, monkeypatch):
    write("two.xyz", salts(2))
    names = ["formation-energy", "band-gap", "is-metal"]
    alone = [cli("predict", name, "two.xyz").rows for name in names]
    built, build = [], stream.make_graphs
    monkeypatch.setattr(stream, "make_graphs", lambda *a, **k: built.append(a) or build(*a, **k))
    result = cli("predict", names[0], "two.xyz", "--with", names[1], "--with", names[2])
    assert result.rows == [a | b | c for a, b, c in zip(*alone, strict=True)]
    assert (result.status, len(built)) == (0, 1)
    assert list(result.rows[0])[2:6:3] == ["formation_energy", "band_gap"]


def test_a_model_that_refuses_a_structure_empties_only_its_own_columns(cli, trained):
    bulk("Si").write("si.cif")
    result = cli("predict", trained, "si.cif", "--with=silicon-potential", "--with", trained)
    assert [(row["y"], row["y_spread"], row["atom"]) for row in result.rows] == [
        ("", "", "0"),
        ("", "", "1"),
    ]
    assert float(result.rows[0]["energy"]) == pytest.approx(-10.8, abs=0.1)
    assert result.status == 1 and "no y: the model never saw Si" in result.rows[0]["note"]


def test_rows_of_atoms_and_rows_of_pairs_do_not_share_a_table():
    with pytest.raises(gnnzoo.GnnzooError, match="cannot share a table"):
        gnnzoo.predict_table(["silicon-potential", "j-coupling"], bulk("Si"))


def test_a_data_frame_has_the_values_of_the_csv_and_a_bad_row_costs_one(cli, trained):
    salts(1)[0].write("a.cif")
    salt = Structure.from_file("a.cif")
    table = gnnzoo.predict_table([trained, "band-gap"], ["a.cif", None, salt, "gone.cif"])
    (row,) = cli("predict", trained, "a.cif", "--with=band-gap").rows
    assert list(table.columns) == list(row)
    assert table["id"].tolist() == ["a.cif", "1", "2", "gone.cif"]
    for column in ("y", "band_gap_high"):
        value = float(row[column])
        np.testing.assert_allclose(table[column], [value, np.nan, value, np.nan], atol=1e-3)
    assert [bool(note) for note in table["note"]] == [False, True, False, True]
    assert "not a structure" in table["note"][1]


def test_a_data_frame_takes_one_structure_none_or_a_column_and_has_a_row_for_each_atom(trained):
    column = pd.Series(salts(2), index=["first", "second"], dtype=object)
    assert gnnzoo.predict_table(trained, column)["id"].tolist() == ["first", "second"]
    assert gnnzoo.predict_table(trained, []).shape == (0, 4)
    forces = gnnzoo.predict_table("silicon-potential", bulk("Si", cubic=True))
    assert forces["atom"].tolist() == list(range(8)) and forces["energy"].nunique() == 1
    whole = gnnzoo.predict_table(trained, column.to_frame())
    assert whole.equals(gnnzoo.predict_table(trained, column))
    with pytest.raises(gnnzoo.GnnzooError, match="DataFrame's column"):
        gnnzoo.load(trained).predict(column.to_frame())


def test_a_mixed_site_lies_between_its_ends_in_any_site_order(cli, trained):
    def salt(cation):
        return Structure.from_spacegroup(
            225, Lattice.cubic(5.6), [cation, "Cl"], [[0] * 3, [0.5] * 3]
        )

    mixed = salt({"Na": 0.6, "K": 0.4})
    mixed.to("mixed.cif")
    (row,) = cli("predict", trained, "mixed.cif").rows
    assert (row["formula"], "spread" in row["note"]) == ("K1.6 Na2.4 Cl4", True)
    reverse = Structure.from_sites(mixed.sites[::-1])
    sodium, potassium, reversed_ = gnnzoo.load(trained).predict([salt("Na"), salt("K"), reverse])[
        "y"
    ]
    assert sodium < float(row["y"]) < potassium
    assert reversed_ == pytest.approx(float(row["y"]), abs=1e-4)


def test_every_shared_structure_file_gives_what_is_expected(cli, trained, shared_data):
    folder = shared_data / "structure-files"
    rows = cli("predict", trained, folder, "--allow-unseen").rows
    for expected in read_csv(folder / "expected.csv"):
        mine = [row for row in rows if Path(row["id"].partition("@")[0]).name == expected["file"]]
        predicted = [row["formula"] for row in mine if row["y"]]
        assert predicted == [expected["composition"]] * int(expected["structures"])


def test_a_table_can_be_assigned_to_the_shuffled_frame_that_it_came_from(trained):
    frame = pd.DataFrame({"structure": pd.Series(salts(4), dtype=object)}).iloc[[3, 0, 2]].copy()
    frame["y"] = gnnzoo.predict_table(trained, frame["structure"])["y"]
    expected = gnnzoo.load(trained).predict(frame["structure"])["y"]
    np.testing.assert_allclose(frame["y"], expected, atol=1e-3)
    relaxed = gnnzoo.relax_table("silicon-potential", frame["structure"], steps=0)
    assert list(relaxed.index) == [3, 0, 2]
