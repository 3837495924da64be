"""How fine-tuning starts on a target that the parent does not have."""

import numpy as np
import pytest
from ase.build import bulk

import gnnzoo
from gnnzoo.train.optimizers import make_optimizer
from tests.samples import salts

STRUCTURES = salts(30)
NOISE = np.random.default_rng(0).normal(size=30)


@pytest.fixture(scope="module")
def parent():
    return gnnzoo.load("formation-energy")


@pytest.fixture(scope="module")
def energies(parent):
    return parent.predict(STRUCTURES, allow_unseen=True)["formation_energy"]


def started(parent, labels, settings=None):
    """Return the model before its first step, its training rows and its learning rate."""
    config = gnnzoo.configure(settings=settings, parent=parent.card)
    dataset = gnnzoo.StructureDataset(STRUCTURES, config.graph, labels)
    model = gnnzoo.create(config, dataset, parent)
    return model, dataset, make_optimizer(model, config.train, False).defaults["lr"]


def test_a_target_that_follows_the_parents_starts_from_its_head(parent, energies):
    heat = 3 - 96.5 * energies  # in another unit, and with the other sign
    model, _, rate = started(parent, {"heat": [np.nan, *heat[1:]]})
    assert model.card.related == {"heat": "formation_energy"} and rate == pytest.approx(6e-4, 1e-3)
    np.testing.assert_allclose(model.predict(STRUCTURES)["heat"], heat, rtol=1e-3)
    assert started(parent, {"heat": heat}, {"train.learning_rate": 0.01})[2] == 0.01


def test_a_rate_that_is_set_over_a_runs_config_has_its_effect(parent, energies):
    stored = gnnzoo.configure(parent=parent.card).model_dump(mode="json")
    stored["train"]["learning_rate"] *= 10
    assert started(parent, {"heat": energies}, stored)[2] == pytest.approx(6e-3, 1e-3)


def test_further_members_follow_too_but_are_no_copies(parent, energies):
    model, dataset, _ = started(parent, {"heat": energies}, {"train.members": 3})
    spreads = model(dataset.store.batch(dataset.graph_indices)).spreads[0]
    assert model.card.related and 0 < spreads.min() < spreads.max() < 0.3


def test_gaps_follow_where_most_rows_are_metals():
    parent, metals = gnnzoo.load("band-gap"), ["Cu", "Al", "Fe", "Ni", "Au", "W", "Na", "Ag", "Pd"]
    structures = [*STRUCTURES[:6], *map(bulk, metals)]
    gaps = 1.3 * parent.predict(structures, allow_unseen=True)["band_gap"]
    config = gnnzoo.configure(parent=parent.card)
    dataset = gnnzoo.StructureDataset(structures, config.graph, {"measured": gaps})
    assert gnnzoo.create(config, dataset, parent).card.related == {"measured": "band_gap"}


def test_a_run_is_compared_with_the_output_that_its_target_follows(energies):
    table = {"structure": STRUCTURES, "measured": (energies + 0.02).tolist()}
    model = gnnzoo.fit(table, parent="formation-energy", settings={"train.epochs": 1})
    of_parent = model.card.scores["test"]["measured"]["baselines"]["parent"]
    assert of_parent["mae"] == pytest.approx(0.02, abs=1e-4)


def test_a_logarithm_drops_the_parents_minimum_of_0():
    table = {"structure": STRUCTURES, "band_gap": np.linspace(3, 6, 30).tolist()}
    settings = {"train.epochs": 1, "targets.band_gap.log": True}
    (target,) = gnnzoo.fit(table, parent="band-gap", settings=settings).card.targets
    assert target.log and target.minimum is None


def test_one_unrelated_target_makes_all_start_afresh(parent, energies):
    model, _, rate = started(parent, {"heat": energies, "y": NOISE})
    assert not model.card.related and rate == pytest.approx(4.2e-3)


def test_a_fresh_head_reads_the_parents_features_as_if_standardised(parent):
    model, dataset, _ = started(parent, {"y": NOISE})
    embedding = model(dataset.store.batch(dataset.graph_indices)).embedding
    inputs = model.heads[0].hidden[0](embedding)
    assert inputs.mean(dim=0).abs().max() < 0.1  # what is left is the layer's own small bias
    assert 0.3 < inputs.std(dim=0).mean() < 0.7  # torch's initial weights give 1 / sqrt(3)


def test_few_rows_get_a_stronger_weight_decay(parent):
    new, same = (gnnzoo.configure(parent=parent.card, same_targets=x) for x in (False, True))
    assert [new.sized_for(n).train.weight_decay for n in (10, 50, 5000)] == [1, 0.8, 0.1]
    assert same.sized_for(50).train.weight_decay == 0.1
    without = gnnzoo.configure(settings={"train.weight_decay": 0}, parent=parent.card)
    assert without.sized_for(50).train.weight_decay == 0
