from pathlib import Path

import pytest

from gnnzoo import GnnzooError, configure, load
from gnnzoo.train.config_files import parse_assignments, to_yaml


def resolve(*assignments, model="cgcnn"):
    return configure(model, parse_assignments(assignments))


def test_values_are_typed_as_people_mean_them():
    config = resolve("train.learning_rate=1e-3", "graph.neighbors=null", "targets.No.unit=1")
    assert config.train.learning_rate == 0.001
    assert config.graph.neighbors is None
    assert config.targets["No"].unit == "1"
    assert parse_assignments(["a=No", "b=007"]) == {"a": "No", "b": "007"}


def test_a_written_config_reads_back_the_same():
    config = resolve("train.learning_rate=1e-5", "split.column='1e5'", "targets.E.f.log=true")
    Path("config.yaml").write_text(to_yaml(config.model_dump(mode="json")))
    assert configure(config="config.yaml") == config


def test_set_overrides_the_file_which_overrides_the_architecture():
    Path("c.yaml").write_text("model: schnet\ntrain:\n  epochs: 3\n  seed: 4\nsplit:\n")
    config = configure(settings={"train.epochs": 5}, config="c.yaml")
    assert (config.architecture, config.train.epochs, config.train.seed) == ("schnet", 5, 4)
    assert config.graph.fold


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.epoch=3", "did you mean 'train.epochs'"),
        ("trian.epochs=3", "did you mean 'train.epochs'"),
        ("epochs=3", "did you mean 'train.epochs'"),
        ("model.widht=3", "did you mean 'model.width'"),
        ("model.cutoff=3", "did you mean 'graph.cutoff'"),
        ("model.width=0", "model.width=0: .*greater than 0"),
        ("train.epochs=many", "train.epochs='many'"),
        ("train.learning_rate=nan", "finite"),
        ("graph.cutoff=500", "less than or equal to 20"),
        ("graph.cutoff=null", "cgcnn needs a graph.cutoff"),
        ("model.name=schnet", "the settings say"),
        ("train.epochs", "expected key=value"),
    ],
)
def test_mistakes_are_named(assignment, message):
    with pytest.raises(GnnzooError, match=message):
        resolve(assignment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epochs: 1}\ntrain: {seed: 1}", "stands twice"),
        ("train: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("- a", "expected sections"),
    ],
)
def test_bad_files_are_named(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(GnnzooError, match=f"c.yaml: .*{message}"):
        configure(config="c.yaml")


def test_the_default_networks_epochs_and_members_follow_the_data():
    recipes = [configure().sized_for(n).train for n in (636, 4764, 10_987, 18_928, 10**5)]
    assert [recipe.epochs for recipe in recipes] == [60, 20, 21, 37, 20]
    assert [recipe.members for recipe in recipes] == [4, 4, 3, 2, 1]
    assert configure("schnet").sized_for(636).train.members == 1


def test_a_large_set_has_its_own_defaults_but_for_what_the_user_sets():
    config = configure(settings={"model.depth": 3, "train.thin": False})
    small, large = config.sized_for(49_999), config.sized_for(50_000)
    assert (small.model["width"], small.train.learning_rate) == (96, 6e-3)
    assert (large.model["width"], large.train.learning_rate) == (160, 4e-3)
    assert (large.model["depth"], large.train.thin) == (3, False)
    assert configure().sized_for(50_000).train.thin
    assert small.sized_for(50_000) == small


def test_fine_tuning_and_potentials_keep_their_defaults_on_a_large_set():
    potential = configure("origami", purpose="potential")
    parent = load("formation-energy").card
    parent = parent.model_copy(update={"arguments": parent.arguments | {"width": 32}})
    for config in potential, configure(parent=parent):
        assert config.sized_for(10**5).model == config.model


def test_the_batch_size_follows_the_data_unless_it_is_set():
    assert [resolve().sized_for(n).train.batch_size for n in (50, 1265, 10**4)] == [8, 32, 128]
    assert resolve("train.batch_size=5").sized_for(1000).train.batch_size == 5
