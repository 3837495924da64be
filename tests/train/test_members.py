import copy
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback

import gnnzoo
from gnnzoo.files import read_json, write_json
from gnnzoo.models.zoo.origami import Origami
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.interval import Interval
from gnnzoo.predictor.migrations import migrated_arguments
from gnnzoo.runs.folder import RunFolder
from gnnzoo.train import member_threads
from tests.samples import TINY, salt_table

SETTINGS = TINY | {"train.epochs": 3, "split.validation": 0.3}


def fit(out, members, model="schnet", **options):
    settings = SETTINGS | {"train.members": members}
    return gnnzoo.fit(salt_table(40), "y", model, out=out, settings=settings, **options)


def test_each_member_trains_as_it_would_alone_and_the_file_holds_their_mean():
    alone, three, structures = fit("one", 1), fit("three", 3), salt_table(40)["structure"]
    for ours, theirs in zip(alone.own_parameters(), three.own_parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)
    predictions = []
    for member in three.members:
        alone.encoder.load_state_dict(member.encoder.state_dict())
        alone.readouts.load_state_dict(member.readouts.state_dict())
        predictions.append(alone.predict(structures)["y"])
    assert np.std(predictions, axis=0).min() > 1e-4
    assert three.predict(structures)["y"] == pytest.approx(np.mean(predictions, axis=0), 1e-5)
    single, several = (read_json(run / "metrics.json") for run in map(Path, ("one", "three")))
    assert several["members"] == 3 and three.card.intervals["y"].spread
    assert several["one_member_scores"]["test"]["y"]["mae"] == pytest.approx(
        single["scores"]["test"]["y"]["mae"], 1e-2
    )


def test_threads_change_no_weight(monkeypatch):
    in_turn = fit("a", 2)
    monkeypatch.setattr(member_threads, "available_cores", lambda: 2)
    side_by_side = fit("b", 2)
    assert read_json(Path("b/metrics.json"))["threads"] == 2
    torch.testing.assert_close(in_turn.state_dict(), side_by_side.state_dict(), atol=0, rtol=0)


def test_members_that_draw_random_numbers_take_turns(monkeypatch):
    monkeypatch.setattr(member_threads, "available_cores", lambda: 2)
    for function, count in ((torch.ones, 2), (torch.rand, 1)):
        threads = member_threads.MemberThreads(2)
        assert [len(x) for x in threads.map(function, [1, 2])] == [1, 2]
        assert threads.count == count
        threads.close()


def test_fine_tuning_keeps_the_parents_members_or_adds_some_that_differ():
    fit("parent", 2)
    table, settings = salt_table(70), {"train.epochs": 1, "split.validation": 0}
    assert gnnzoo.fit(table, parent="parent", out="a", settings=settings).card.members == 2
    more = gnnzoo.fit(table, parent="parent", out="b", settings=settings | {"train.members": 3})
    first, _, third = (member.heads[0].output.weight for member in more.members)
    assert not torch.allclose(first, third)


@pytest.mark.parametrize(("asked", "used"), [(None, 1), ("2", 2)])
def test_operations_run_on_one_thread_unless_more_are_asked_for(monkeypatch, asked, used):
    """Threads that spin at every operation make an epoch 20 times slower beside a busy program."""
    monkeypatch.setenv("OMP_NUM_THREADS", asked) if asked else monkeypatch.delenv("OMP_NUM_THREADS")
    seen, before = [], torch.get_num_threads()
    table, config = salt_table(40), gnnzoo.configure("schnet", TINY)
    dataset = gnnzoo.StructureDataset(table["structure"], config.graph, {"y": table["y"]})
    model = gnnzoo.create(config, dataset)
    model.encoder.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        trainer = Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False)
        trainer.fit(gnnzoo.PropertyModule(model, config.train), gnnzoo.GraphDataModule(dataset))
        gnnzoo.calibrate(model, dataset[:20], dataset[20:])
        model.predict(table["structure"][0])
        assert set(seen) == {used} and torch.get_num_threads() == 2
        model.encoder.register_forward_hook(lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False).fit(
                gnnzoo.PropertyModule(model, config.train), gnnzoo.GraphDataModule(dataset)
            )
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def trained_by_hand(settings, callbacks=None):
    table, config = salt_table(40), gnnzoo.configure("schnet", TINY | settings)
    dataset = gnnzoo.StructureDataset(table["structure"], config.graph, {"y": table["y"]})
    model = gnnzoo.create(config, dataset)
    options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False}
    Trainer(max_epochs=1, callbacks=callbacks, **options).fit(
        gnnzoo.PropertyModule(model, config.train), gnnzoo.GraphDataModule(dataset, batch_size=8)
    )
    return model


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_members_keep_the_rate_and_decay_of_one_alone(optimizer):
    settings = {"train.optimizer": optimizer, "train.loss": "mse"}
    alone, first = (trained_by_hand(settings | {"train.members": n}) for n in (1, 2))
    torch.testing.assert_close(alone.own_parameters(), first.own_parameters(), atol=1e-4, rtol=0)


def test_a_callback_can_copy_the_module_while_it_trains(monkeypatch):
    monkeypatch.setattr(member_threads, "available_cores", lambda: 2)
    kept = []
    keep = LambdaCallback(on_train_epoch_end=lambda _, module: kept.append(copy.deepcopy(module)))
    model = trained_by_hand({"train.members": 2}, [keep])
    torch.testing.assert_close(kept[0].model.state_dict(), model.state_dict())


def test_a_spread_that_hardly_varies_gives_a_finite_interval():
    steps = torch.linspace(0, 1, 30)
    evidence, spreads, errors = torch.ones(30, 64), 1e-3 * (1 + steps / 10), (3 * steps).exp()
    interval = Interval.fit(evidence, evidence, errors[:, None], spreads=spreads)
    widths = interval(evidence, None, spreads)[:, 0]
    assert (widths >= errors).float().mean() >= 0.9 and widths.max() < 3 * errors.max()


def test_a_thread_gets_its_setting_back_while_another_still_predicts(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    entered, done, before = threading.Event(), threading.Event(), torch.get_num_threads()

    @cpu_settings()
    def predict():
        entered.set()
        done.wait()

    other = threading.Thread(target=predict)
    torch.set_num_threads(2)
    with cpu_settings():
        other.start()
        entered.wait()
    restored = torch.get_num_threads()
    done.set()
    other.join()
    torch.set_num_threads(before)
    assert restored == 2


def test_subclasses_of_the_former_origami_still_build(private_registry):
    @gnnzoo.register("inheriting")
    class Inheriting(Origami):
        pass

    @gnnzoo.register("narrow")
    class Narrow(Origami):
        def __init__(self, angles: int, width: int = 8):
            super().__init__(angles, width, 1)

    assert gnnzoo.configure("narrow").arguments == {"width": 8}
    stored = {"width": 8}
    assert migrated_arguments("inheriting", stored) == stored | {"gate": False, "edge_sum": False}
    assert migrated_arguments("narrow", stored) == migrated_arguments("absent", stored) == stored


def test_a_former_origami_run_is_known_by_the_settings_that_rebuild_it():
    former = {"model.gate": False, "model.edge_sum": False, "graph.harmonics": 0}
    config = gnnzoo.configure("origami", former | {"train.members": 1})
    stored = config.model_dump(mode="json")
    for section, key in (name.split(".") for name in (*former, "train.members")):
        del stored[section][key]
    write_json(Path("run.json"), {"config": stored, "inputs": {}})
    RunFolder(Path()).check_owner(config, {})
    with pytest.raises(gnnzoo.GnnzooError, match="gate is False there and True here"):
        RunFolder(Path()).check_owner(gnnzoo.configure("origami"), {})
