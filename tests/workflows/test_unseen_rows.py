"""A score is of rows that neither the model nor an ancestor has learned."""

import json

import numpy as np
import pytest

import gnnzoo
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import SplitConfig
from gnnzoo.data.splits.assignment import split_rows
from gnnzoo.formats.objects import one_material
from tests.data.test_learned import GAPS, SALTS
from tests.data.test_splits import strained
from tests.samples import TINY, read_csv

TABLE = {"structure": SALTS, "gap": GAPS}
BRIEF = {"train.epochs": 1}


def rows_of(folder, *parts):
    rows = read_csv(folder, "predictions.csv")
    return {index for index, row in enumerate(rows) if row["split"] in parts}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """It has learned the first 24 rows, in another unit and under another name."""
    folder = tmp_path_factory.mktemp("parent")
    settings = TINY | {"split.validation": 0, "split.test": 0}
    table = {"structure": SALTS[:24], "nm": 1240 / GAPS[:24]}
    gnnzoo.fit(table, model="cgcnn", out=folder, settings=settings)
    return folder


@pytest.fixture(scope="module")
def child(parent, tmp_path_factory):
    folder = tmp_path_factory.mktemp("child")
    gnnzoo.fit(TABLE, "gap", parent=parent, out=folder, settings=BRIEF)
    return folder


def test_strained_copies_stay_on_one_side():
    structures = [strained(atoms, strain) for strain in (0, 0.002, 0.004) for atoms in SALTS]
    table = {"structure": structures, "gap": np.tile(GAPS, 3)}
    gnnzoo.fit(table, model="cgcnn", out="run", settings=TINY)
    parts = [rows_of("run", part) for part in ("train", "validation", "test")]
    assert [len({row % 40 for row in rows}) for rows in parts] == [32, 4, 4]


@pytest.mark.parametrize("seed", range(10))
def test_no_element_is_held_out_with_its_near_copies(seed):
    structures = [strained(atoms, strain) for atoms in SALTS[:13] for strain in (0, 0.002, 0.004)]
    data = LabelledData("salts", list(map(str, range(39))), list(map(one_material, structures)), {})
    split = split_rows(data, SplitConfig(validation=0.2, test=0.2, seed=seed)).split
    assert {36, 37, 38} <= set(split.train)  # the only rows with rubidium


def test_no_ancestors_row_is_held_out(child):
    held_out = rows_of(child, "validation", "test")
    assert len(held_out) == 8
    assert min(held_out) >= 24
    gnnzoo.fit(TABLE, "gap", parent=child, out="next", settings=BRIEF | {"split.seed": 1})
    assert set() < rows_of("next", "validation", "test") < held_out


def test_folds_test_only_new_rows(parent):
    gnnzoo.fit(TABLE, "gap", parent=parent, out="run", settings=BRIEF | {"split.folds": 2})
    tested = {row["formula"] for row in read_csv("run/cross_validation.csv")}
    assert tested == {row["formula"] for row in read_csv("run/predictions.csv")[24:]}


def test_a_users_own_split_loses_the_learned_rows(parent):
    table = TABLE | {"part": ["train", "test"] * 20}
    gnnzoo.fit(table, "gap", parent=parent, out="run", settings=BRIEF | {"split.column": "part"})
    assert rows_of("run", "test") == set(range(25, 40, 2))


def test_without_new_rows_there_is_no_test_score(parent, capsys):
    table = {"structure": SALTS[:24], "gap": GAPS[:24]}
    model = gnnzoo.fit(table, parent=parent, out="run", settings=BRIEF)
    assert list(model.card.scores) == ["train"]
    assert not model.card.intervals
    assert "Too few rows are new" in capsys.readouterr().err


def test_an_older_parent_may_have_learned_any_row_of_its_data(child):
    old = gnnzoo.load(child)
    old.card = old.card.model_copy(update={"learned": ()})
    old.save("old.safetensors")
    model = gnnzoo.fit(TABLE, "gap", parent="old.safetensors", out="run", settings=BRIEF)
    assert list(model.card.scores) == ["train"]


def test_evaluate_scores_seen_and_unseen_rows_apart(child):
    scores, own = gnnzoo.evaluate(child, TABLE, allow_unseen=True)["gap"], gnnzoo.load(child)
    errors = np.abs(own.predict(SALTS, allow_unseen=True)["gap"] - GAPS)
    seen = np.isin(np.arange(40), list(rows_of(child, "train")))
    assert (scores["count"], scores["seen"]["count"]) == (8, 32)
    assert scores["mae"] == pytest.approx(errors[~seen].mean())
    assert scores["seen"]["mae"] == pytest.approx(errors[seen].mean())


def test_training_rows_alone_give_no_headline_score(child, cli):
    for atoms, gap in zip(SALTS[:5], GAPS[:5], strict=True):
        frame = atoms.copy()
        frame.info["gap"] = gap
        frame.write("seen.extxyz", append=True)
    scores = json.loads(cli("evaluate", child, "seen.extxyz", "--json").out)["gap"]
    assert (scores["count"], scores["mae"], scores["seen"]["count"]) == (0, None, 5)
    lines = cli("evaluate", child, "seen.extxyz").out.splitlines()
    assert [line.split()[1:3] for line in lines[2:]] == [["unseen", "0"], ["seen", "5"]]


def test_evaluate_leaves_out_rows_outside_the_domain(child):
    table = {"structure": [strained(SALTS[0], 0.05), strained(SALTS[0], 4)], "gap": [1.0, 2.0]}
    scores = gnnzoo.evaluate(child, table)["gap"]
    assert (scores["count"], scores["outside_domain"]) == (1, 1)
    with pytest.raises(gnnzoo.GnnzooError, match="every row is outside"):
        gnnzoo.evaluate(child, {name: cells[1:] for name, cells in table.items()})
