import gzip
import json

import numpy as np
import pytest
import torch
from lightning import Trainer
from scipy.stats import spearmanr

import gnnzoo
from gnnzoo.predictor.interval import Interval
from tests.samples import TINY, read_csv, salt_table, salts


def noisy(count, generator):
    """Errors whose size follows the first feature."""
    evidence = torch.randn(count, 12, generator=generator)
    sizes = evidence[:, :1].exp()
    return evidence, sizes * torch.randn(count, 1, generator=generator), sizes


@pytest.mark.parametrize(("rows", "most"), [(9, 0.99), (30, 0.975), (400, 0.93)])
def test_nearly_every_calibration_covers_nine_in_ten_however_few_its_rows(rows, most):
    generator, shares = torch.Generator().manual_seed(0), []
    for _ in range(40):
        interval = Interval.fit(noisy(300, generator)[0], *noisy(rows, generator)[:2])
        evidence, errors, _ = noisy(2000, generator)
        shares.append(float((errors.abs() <= interval(evidence)).float().mean()))
    assert np.mean(np.array(shares) >= 0.895) >= 0.8
    assert 0.9 < np.mean(shares) < most


def test_the_atoms_of_one_frame_do_not_count_as_independent():
    generator, shares = torch.Generator().manual_seed(0), []

    def frames(count):
        """Sixty atoms each, whose errors share a size that their features do not tell."""
        sizes = (0.6 * torch.randn(count, generator=generator)).exp().repeat_interleave(60)
        values = torch.randn(60 * count, 7, generator=generator)
        return values[:, :4], values[:, 4:] * sizes[:, None]

    for _ in range(40):
        structures = torch.arange(15).repeat_interleave(60)
        interval = Interval.fit(frames(5)[0], *frames(15), structures=structures)
        evidence, errors = frames(200)
        shares.append(float((errors.abs() <= interval(evidence)).float().mean()))
    assert np.mean(np.array(shares) >= 0.89) >= 0.75
    assert np.mean(shares) < 0.96


@pytest.mark.parametrize("exact", [0.97, 1])
def test_it_has_width_where_nearly_all_errors_are_zero(exact):
    generator = torch.Generator().manual_seed(0)
    evidence, errors, _ = noisy(400, generator)
    errors[: int(400 * exact)] = 0
    assert Interval.fit(evidence, evidence, errors)(evidence).min() >= 1e-4


def test_it_is_wider_where_the_members_disagree():
    generator = torch.Generator().manual_seed(0)
    _, errors, sizes = noisy(400, generator)
    evidence = torch.randn(400, 12, generator=generator)
    interval = Interval.fit(evidence, evidence, errors, spreads=sizes[:, 0])
    assert spearmanr(interval(evidence, None, sizes[:, 0]), sizes).statistic > 0.9


def test_it_is_wider_where_errors_are_larger_and_far_from_the_training_rows():
    generator = torch.Generator().manual_seed(0)
    interval = Interval.fit(noisy(300, generator)[0], *noisy(400, generator)[:2])
    evidence, _, sizes = noisy(500, generator)
    assert spearmanr(interval(evidence), sizes).statistic > 0.9
    assert (interval(30 * evidence) > 3 * interval(evidence)).float().mean() > 0.95


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The labels' noise is a tenth of their size, and half of them lie on the minimum."""
    table, rng = salt_table(200), np.random.default_rng(0)
    table["y"] = np.maximum(np.array(table["y"]) * rng.normal(1, 0.1, 200), 5).tolist()
    table["z"] = [value**3 for value in table["y"]]
    settings = {"split.validation": 0.3, "split.test": 0.3, "train.epochs": 25}
    settings |= {"targets.y.minimum": 5, "targets.z.log": True}
    folder = tmp_path_factory.mktemp("intervals")
    gnnzoo.fit(table, ["y", "z"], "cgcnn", out=folder, settings=TINY | settings)
    return folder


def test_a_users_model_has_intervals_by_every_route(run, cli):
    model, rows, atoms = gnnzoo.load(run), read_csv(run, "predictions.csv"), salts(1)[0]
    tests = [row for row in rows if row["split"] == "test"]
    for name in "yz":
        ends = [[float(row[name + end]) for row in tests] for end in ("_low", "_label", "_high")]
        coverage = np.mean((np.diff(ends, axis=0) >= 0).all(axis=0))
        assert model.card.scores["test"][name]["coverage"] == pytest.approx(coverage)
        assert coverage > 0.75
    atoms.write("a.cif")
    (row,) = cli("predict", run, "a.cif", "--with", run).rows
    assert list(row)[2:8] == ["y", "z", "y_low", "y_high", "z_low", "z_high"]
    low, high = model.predict_interval(atoms)["z"]
    for source in (row, rows[0]):
        assert (low, high) == pytest.approx((float(source["z_low"]), float(source["z_high"])), 1e-3)
    assert low * high == pytest.approx(
        model.predict(atoms)["z"] ** 2, 1e-4
    )  # even in the logarithm
    assert model.predict_interval([atoms] * 3)["y"][0].shape == (3,)


def test_nothing_falls_below_the_minimum(run):
    rows = read_csv(run, "predictions.csv")
    assert min(float(row["y_low"]) for row in rows) == min(float(row["y"]) for row in rows) == 5
    assert all(float(row["y_high"]) > float(row["y_low"]) for row in rows)


def test_too_few_validation_rows_give_no_interval(trained):
    with pytest.raises(gnnzoo.GnnzooError, match="no intervals"):
        gnnzoo.load(trained).predict_interval(salts(1)[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_further_training_drops_the_intervals_until_they_are_calibrated_again(run):
    model, table = gnnzoo.load(run), salt_table(30)
    dataset = gnnzoo.StructureDataset(
        table["structure"], model.card.graph, dict.fromkeys("yz", table["y"])
    )
    module = gnnzoo.PropertyModule(model, gnnzoo.configure("cgcnn").train)
    trainer = Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(module, datamodule=gnnzoo.GraphDataModule(dataset[:20]))
    model.save("further.safetensors")
    assert not gnnzoo.load("further.safetensors").card.intervals
    with pytest.raises(gnnzoo.GnnzooError, match="not trained on"):
        gnnzoo.calibrate(model, dataset[:20], dataset[10:])
    gnnzoo.calibrate(model, dataset[:20], dataset[20:])
    assert list(model.predict_interval(salts(1)[0])) == ["y", "z"]


def test_a_matbench_submission_carries_them(shared_data):
    from matbench.bench import MatbenchBenchmark

    settings = TINY | {"train.epochs": 1, "train.batch_size": 128, "split.validation": 0.1}
    gnnzoo.benchmark(
        "jdft2d", "cgcnn", data_dir=shared_data / "matbench", out="out", settings=settings
    )
    with gzip.open("out/results.json.gz") as file:
        results = MatbenchBenchmark.from_dict(json.load(file)).matbench_jdft2d.results
    row = read_csv("out", "jdft2d", "predictions.csv")[0]
    found = results["fold_0"]["uncertainty"][row["id"]]
    assert found["ci_lower"] < float(row["low"]) < float(row["high"]) < found["ci_upper"]  # 95%
    assert found["ci_upper"] - 1.96 * found["std"] == pytest.approx(float(row["prediction"]), 1e-3)
