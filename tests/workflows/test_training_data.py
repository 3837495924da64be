"""Read, choose targets, configure: what is refused before the data, and what follows from them."""

import json
import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gnnzoo
from gnnzoo.graph import plugin_fields
from gnnzoo.train.config_files import read_config_file, to_yaml
from gnnzoo.workflows.training_data import read_training_data
from tests.samples import TINY, metal_frames, molecules, salt_table, salts, write_couplings


@pytest.fixture
def applied_field(monkeypatch):
    monkeypatch.setattr(plugin_fields, "_registry", {})
    plugin_fields.register_field("applied_field", level="structure")(lambda m: m.properties["B"])
    yield
    del plugin_fields.FIELDS["applied_field"]


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (None, {"train.epoch": 3}, "did you mean 'train.epochs'"),
        (None, {"train.epochs": 0}, "greater than 0"),
        (None, {"graph.cutof": 3}, "did you mean 'graph.cutoff'"),
        (None, {"model.widht": 3}, "did you mean 'model.width'"),
        (None, {"targets.y.logg": True}, "did you mean 'targets.y.log'"),
        (None, {"split.test": 0.95}, "no rows to train on"),
        ("cgcnn", {"model.width": 0}, "greater than 0"),
        ("cgcn", {}, "did you mean 'cgcnn'"),
    ],
)
def test_a_mistake_in_the_settings_is_named_before_the_data_are_read(model, settings, message):
    with pytest.raises(gnnzoo.GnnzooError, match=message):
        gnnzoo.fit("no such file", model=model, settings=settings)


def test_a_bad_value_is_judged_by_the_architecture_that_the_data_choose():
    table = write_couplings(Path("champs"), 2) / "train.csv"
    with pytest.raises(gnnzoo.GnnzooError, match=r"model\.edge_width=0: .*greater than 0"):
        read_training_data(table, settings={"model.edge_width": 0})


def test_each_point_gets_the_data_that_train_would_read_without_reading_them_again():
    table = write_couplings(Path("champs"), 4, auxiliary=True) / "train.csv"
    weight = "targets.scalar_coupling_constant.weight"
    points = [{"train.auxiliary_weight": share, weight: 2} for share in (0, 0.3)]
    expected = [read_training_data(table, settings=point) for point in points]
    training = read_training_data(table, points=points)
    shutil.rmtree("champs")
    training = pickle.loads(pickle.dumps(training))
    for point, alone in zip(points, expected, strict=True):
        config = training.configure(point)
        assert config == alone.config
        assert training.labelled(config).sha256() == alone.data.sha256()
    assert [len(alone.data.labels) for alone in expected] == [1, 9]


@pytest.mark.parametrize("order", [("schnet", "pairnet"), ("pairnet", "schnet")])
def test_the_rows_suit_every_point_in_whatever_order(order):
    structures = molecules(4)
    structures[2].numbers[1] = 9  # methanol's oxygen becomes a fluorine with two bonds
    points = [{"model.name": name} for name in order]
    training = read_training_data(structures, {"y": [1.0, 2.5, 3.0, 4.0]}, points=points)
    assert [row.id for row in training.skipped] == ["2"]


def test_rows_that_differ_in_a_plugin_field_are_different_inputs(applied_field):

    def read(strengths, settings):
        structures = [atoms.copy() for atoms in salts(12) for _ in strengths]
        for atoms, strength in zip(structures, strengths * 12, strict=True):
            atoms.info["B"] = strength
        labels = {"y": np.arange(len(structures)) // 2 + np.tile([0, 3.0], 12)}
        table = {"structure": structures, "state": ["off", "on"] * 12, **labels}
        return read_training_data(table, "y", "cgcnn", settings).data

    with pytest.raises(gnnzoo.GnnzooError, match="'state' explains"):
        read([0.0, 1.0], {})
    with_field = {"graph.fields": ["applied_field"]}
    assert read([0.0, 1.0], with_field).sha256() != read([0.0, 2.0], with_field).sha256()


def test_unrelaxed_is_refused_where_the_geometry_must_stay_as_given():
    settings = {"train.unrelaxed": True}
    with pytest.raises(gnnzoo.GnnzooError, match="energy and forces belong to the geometry"):
        gnnzoo.fit(metal_frames(4), settings=settings)
    with pytest.raises(gnnzoo.GnnzooError, match="pairs belong to the geometry"):
        gnnzoo.configure("schnet", settings, purpose="pairs")
    with pytest.raises(gnnzoo.GnnzooError, match="other bonds"):
        gnnzoo.configure("pairnet", settings)


def test_unrelaxed_is_inherited_only_for_the_parents_own_targets():
    settings = TINY | {"train.unrelaxed": True, "model.envelope": True, "train.epochs": 1}
    parent = gnnzoo.fit(salt_table(12), "y", "schnet", out="parent", settings=settings).card
    child = partial(gnnzoo.configure, parent=parent, same_targets=True)
    assert child().train.unrelaxed
    assert not child(same_targets=False).train.unrelaxed
    assert not child(settings={"train.unrelaxed": False}).train.unrelaxed
    assert not child(purpose="potential").train.unrelaxed
    older = parent.model_copy(update={"recipe": {}})
    assert not child(parent=older).train.unrelaxed


def test_an_unfinished_run_from_before_unrelaxed_existed_goes_on():
    first = gnnzoo.fit(salt_table(12), "y", "cgcnn", out="run", settings=TINY)
    record = json.loads(Path("run/run.json").read_text())
    del record["config"]["train"]["unrelaxed"]
    Path("run/run.json").write_text(json.dumps(record))
    Path("run/config.yaml").write_text(to_yaml(record["config"]))
    Path("run/metrics.json").unlink()  # it marks a run as finished
    again = gnnzoo.fit(salt_table(12), out="run", config="run/config.yaml")
    assert "train.unrelaxed" not in read_config_file(Path("run/config.yaml"))
    assert again.card.scores == first.card.scores


def test_a_child_has_its_parents_plugin_fields_and_no_others(trained, applied_field):
    plain, fields = gnnzoo.load(trained).card, ("applied_field",)
    with pytest.raises(gnnzoo.GnnzooError, match=r"graph\.fields is \[\] in the parent"):
        gnnzoo.configure(None, {"graph.fields": fields}, parent=plain)
    graph = plain.graph.model_copy(update={"fields": fields})
    assert gnnzoo.configure(parent=plain.model_copy(update={"graph": graph})).graph.fields == fields
