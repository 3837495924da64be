"""A kind of target that gnnzoo does not know works everywhere once it is registered."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import gnnzoo
from gnnzoo.data.sources.reading import read_source
from gnnzoo.predictor import heads
from gnnzoo.targets import target as registry
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.source import ColumnLabels, LabelColumn
from tests.samples import TINY, label, read_csv, salts

COLUMNS = ["v_0", "v_1", "v_2"]
SETTINGS = TINY | {"targets.v.kind": "vector", "targets.v.unit": "eV", "split.test": 0.2}


class Vector(Kind):
    """As many numbers as the cells have."""

    name = "vector"
    graph_settings = {"vectors": True}

    @property
    def components(self):
        return tuple(map(str, range(self.target.length)))

    @classmethod
    def read(cls, column):
        cells = column.cells
        length = len(cells[0])
        problems = {row: "wrong length" for row, cell in enumerate(cells) if len(cell) != length}
        values = [None if r in problems else np.array(x, float) for r, x in enumerate(cells)]
        return ColumnLabels(values, problems, {"length": length})


class AscendingHead(heads.DenseHead):
    """Sorts its outputs, so that a test can tell that it was used."""

    def forward(self, encoded, needed):
        assert encoded.graph.edge_vector is not None
        found = super().forward(encoded, needed)
        return heads.HeadOutput(found.outputs.sort(dim=1).values, found.hidden)


@pytest.fixture
def vector_kind():
    registry.register_kind(Vector)
    heads.register_head(Vector, AscendingHead)
    yield
    registry.KINDS.pop("vector", None)
    del heads.HEADS[Vector]


def vector_table(count, seed=0):
    structures = salts(count, seed)
    return {"structure": structures, "v": [[x, 2 * x, 3 * x + 1] for x in map(label, structures)]}


def write_table(name, table):
    Path(name).mkdir()
    lines = ["id,v"]
    for index, (atoms, values) in enumerate(zip(*table.values(), strict=True)):
        atoms.write(f"{name}/{index}.cif")
        lines.append(f'{index},"{values}"')
    Path(f"{name}.csv").write_text("\n".join(lines) + "\n")


def test_a_new_kind_goes_from_a_table_to_a_report(vector_kind, reports, cli):
    table = vector_table(100)
    write_table("cifs", table)
    settings = SETTINGS | {"train.epochs": 25}
    gnnzoo.fit("cifs.csv", "v", "cgcnn", structures="cifs", out="run", settings=settings)

    model = gnnzoo.load("run")
    (target,) = model.card.targets
    assert (type(target.kind), target.length, target.unit) == (Vector, 3, "eV")
    assert type(model.heads[0]) is AscendingHead

    rows = [row for row in read_csv("run", "predictions.csv") if row["split"] == "test"]
    predicted, labels, low, high = (
        np.array([[float(row[column + end]) for column in COLUMNS] for row in rows])
        for end in ("", "_label", "_low", "_high")
    )
    np.testing.assert_allclose(labels, [table["v"][int(row["id"])] for row in rows], rtol=1e-5)
    scores = json.loads(Path("run/metrics.json").read_text())["scores"]["test"]["v"]
    assert scores["count"] == labels.size
    assert scores["mae"] == pytest.approx(np.abs(predicted - labels).mean(), rel=1e-3)
    assert scores["mae"] < 0.6 * np.abs(labels - labels.mean(axis=0)).mean()
    assert scores["coverage"] == pytest.approx(np.mean((low <= labels) & (labels <= high)))
    assert "val_mae/v" in read_csv("run", "history.csv")[0]
    page = Path("run/report.html").read_text()
    assert f"{scores['mae']:.4g}" in page and "Worst predictions" in page

    first = f"cifs/{rows[0]['id']}.cif"
    np.testing.assert_allclose(model.predict(first)["v"], predicted[0], rtol=1e-4)
    np.testing.assert_allclose(model.predict_interval(first)["v"], [low[0], high[0]], rtol=1e-3)
    assert model.predict([first, first])["v"].shape == (2, 3)
    (row,) = cli("predict", "run", first).rows
    np.testing.assert_allclose([float(row[c]) for c in COLUMNS], predicted[0], rtol=1e-4)

    others = vector_table(12, seed=1)
    values = model.predict(others["structure"], allow_unseen=True)["v"]
    in_mev = others | {"v": (1000 * np.array(others["v"])).tolist()}
    found = gnnzoo.evaluate(model, in_mev, settings={"targets.v.unit": "meV"}, allow_unseen=True)
    parts = [found["v"], found["v"]["seen"]]  # some of these salts are nearly training rows
    total = sum(part["mae"] * part["count"] for part in parts)
    assert total == pytest.approx(np.abs(values - others["v"]).sum(), rel=1e-4)
    with pytest.raises(gnnzoo.GnnzooError, match="times what the model predicts"):
        gnnzoo.evaluate(model, in_mev, allow_unseen=True)
    shorter = others | {"v": [values[:2] for values in others["v"]]}
    with pytest.raises(gnnzoo.GnnzooError, match="predicts 3 numbers as 'v', but 'v' has 2"):
        gnnzoo.evaluate(model, shorter)

    tuned = gnnzoo.fit(others, parent="run", out="tuned", settings={"train.epochs": 1})
    assert tuned.card.targets == model.card.targets
    assert tuned.card.scalings == model.card.scalings  # it has kept the parent's head

    del registry.KINDS["vector"]
    with pytest.raises(gnnzoo.GnnzooError, match="kind 'vector' is unknown; import the plug-in"):
        gnnzoo.load("run")


def test_a_new_kind_names_its_bad_rows(vector_kind):
    table = vector_table(12)
    table["v"][4] = [1, 2]
    with pytest.raises(gnnzoo.GnnzooError, match=r"1 of 12 rows .*\n.*v: wrong length"):
        gnnzoo.fit(table, "v", "cgcnn", out="run", settings=SETTINGS)


def test_a_new_kind_can_be_logarithmic_and_extensive(vector_kind):
    table = vector_table(8)
    target = gnnzoo.Target(name="v", kind_name="vector", length=3, log=True, extensive=True)
    config = gnnzoo.configure("cgcnn", TINY | {"graph.vectors": True})
    dataset = gnnzoo.StructureDataset(table["structure"], config.graph, {target: table["v"]})
    (head,), batch = gnnzoo.create(config, dataset).heads, dataset.store.batch(np.arange(8))
    scaled = -head.errors(torch.zeros(8, 3), batch["y"], batch)
    assert (scaled.mean(), scaled.std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(head.decode(scaled, batch), table["v"], rtol=1e-5)


def test_a_kind_cannot_take_the_name_of_another():
    with pytest.raises(gnnzoo.GnnzooError, match="named 'number' already"):
        registry.register_kind(type("Impostor", (Kind,), {"name": "number"}))


def test_targets_of_the_built_in_kinds_keep_their_stored_form():
    assert gnnzoo.Target(name="gap", unit="eV").model_dump_json() == (
        '{"name":"gap","unit":"eV","level":"structure","classes":[],"log":false,"extensive":false,'
        '"minimum":null,"weight":null,"role":null,"types":null,"parts":null}'
    )


def test_a_kind_gets_the_text_of_a_matrix_as_lists():
    source = read_source({"structure": salts(3), "v": ["[[1, 0], [0, 2.5]]", "[1, 2]", "[[1,"]})
    assert LabelColumn(source, "v", {}).cells == [[[1, 0], [0, 2.5]], ["1", "2"], "[[1,"]
