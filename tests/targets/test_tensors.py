"""A tensor turns with its crystal and has its symmetry, from the file to the report."""

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk
from ase.io import write
from pymatgen.core import Lattice, Structure
from scipy.spatial.transform import Rotation

import gnnzoo
from gnnzoo import GnnzooError
from gnnzoo.graph import building
from gnnzoo.predictor.heads import HeadOutput
from gnnzoo.predictor.heads.tensor import TensorHead
from gnnzoo.report import figures
from gnnzoo.testing.probe import Mismatch
from gnnzoo.testing.tensors import TENSOR_CHECKS
from tests.report.made_up import Page
from tests.samples import ANIONS, CATIONS, TINY, read_csv
from tests.targets.test_potential_labels import labels_of, read

COLUMNS = [f"eps_{a}{b}" if a <= b else f"eps_{b}{a}" for a in "xyz" for b in "xyz"]
TURN = Rotation.from_euler("xyz", [0.3, 1.1, -0.7]).as_matrix()


def turned(atoms, rotation):
    return Atoms(
        atoms.numbers, atoms.positions @ rotation.T, cell=atoms.cell @ rotation.T, pbc=True
    )


def strained_salts(count, seed=0, turn=True):
    """Tetragonal salts, whose tensor is larger along the stretched axis."""
    rng, cells = np.random.default_rng(seed), []
    for index in range(count):
        length, stretch = rng.uniform(4.6, 5.2), rng.uniform(-0.15, 0.15)
        atoms = bulk(CATIONS[index % 4] + ANIONS[index % 3], "rocksalt", a=length)
        atoms.set_cell(atoms.cell * [1, 1, 1 + stretch], scale_atoms=True)
        rotation = Rotation.random(random_state=rng).as_matrix() if turn else np.eye(3)
        cells.append(turned(atoms, rotation))
        tensor = np.diag([0, 0, 6 * stretch]) + (length + rng.normal(0, 0.03)) * np.eye(3)
        cells[-1].info["eps"] = (rotation @ tensor @ rotation.T).ravel()
    return cells


def tensors_of(cells):
    return np.array([atoms.info["eps"].reshape(3, 3) for atoms in cells])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It learns from crystals that all have their axis along z."""
    folder = tmp_path_factory.mktemp("tensors")
    write(folder / "salts.extxyz", strained_salts(160, turn=False))
    settings = TINY | {"train.epochs": 8, "train.members": 2, "train.batch_size": 16}
    settings |= {"model.edge_width": 8, "split.validation": 0.3}
    gnnzoo.fit(folder / "salts.extxyz", out=folder / "run", settings=settings)
    return folder / "run"


def test_it_is_learned_on_folded_graphs_and_holds_in_axes_that_training_never_saw(run):
    model, cells = gnnzoo.load(run), strained_salts(100, seed=1)
    labels, values = tensors_of(cells), model.predict(cells, allow_unseen=True)["eps"]
    assert model.card.graph.fold and values.shape == (100, 3, 3)
    assert np.abs(values - labels)[:, 0, 1].mean() < 0.5 * np.abs(labels[:, 0, 1]).mean()
    low, high = model.predict_interval(cells, allow_unseen=True)["eps"]
    assert ((low <= labels) & (labels <= high)).mean(axis=0).min() > 0.85


def test_a_cell_without_symmetry_turns_its_tensor_and_keeps_its_widths(run):
    model, atoms = gnnzoo.load(run), bulk("NaCl", "rocksalt", a=5) * (2, 1, 1)
    atoms.set_cell(atoms.cell + np.random.default_rng(0).normal(0, 0.2, (3, 3)), scale_atoms=True)
    atoms.rattle(0.1)
    pair = [atoms, turned(atoms, TURN)]
    before, after = model.predict(pair, allow_unseen=True)["eps"]
    assert np.abs(before[np.triu_indices(3, 1)]).min() > 1e-3
    np.testing.assert_allclose(after, TURN @ before @ TURN.T, atol=1e-4)
    low, high = model.predict_interval(pair, allow_unseen=True)["eps"]
    np.testing.assert_allclose(*(high - low), rtol=1e-3)


@pytest.mark.parametrize("stretch", [1, 1.1])
def test_a_disordered_crystal_has_the_symmetry_of_its_average(run, stretch):
    cell = bulk("NaCl", "rocksalt", a=5).cell * [1, 1, stretch] @ TURN.T
    sites = [{"Na": 0.6, "K": 0.4}, {"Cl": 0.7, "F": 0.3}]
    alloy = Structure(Lattice(cell), sites, [[0, 0, 0], [0.5, 0.5, 0.5]]) * (2, 1, 1)
    model = gnnzoo.load(run)
    value = model.predict(alloy, allow_unseen=True)["eps"]
    found = TURN.T @ value @ TURN
    np.testing.assert_allclose(found, np.diag(found.diagonal()[[0, 0, 2]]), atol=1e-8)
    assert (abs(found[2, 2] - found[0, 0]) < 1e-8) == (stretch == 1)
    ends = model.predict_interval(alloy, allow_unseen=True)["eps"]
    np.testing.assert_allclose(np.mean(ends, axis=0), value, atol=1e-8)


def test_the_scores_tell_the_two_parts_apart(run):
    rows = [row for row in read_csv(run, "predictions.csv") if row["split"] == "test"]
    values, labels = (
        np.array([[row[c + end] for c in COLUMNS] for row in rows], float).reshape(-1, 3, 3)
        for end in ("", "_label")
    )

    def parts(tensors):
        thirds = np.trace(tensors, axis1=1, axis2=2) / 3
        rest = tensors - thirds[:, None, None] * np.eye(3)
        return np.abs(thirds).mean(), np.linalg.norm(rest, axis=(1, 2)).mean()

    scores, (isotropic, traceless) = (
        figures.read_run(run).for_target().headline,
        parts(values - labels),
    )
    assert scores.isotropic_mae == pytest.approx(isotropic, rel=1e-2)
    assert scores.traceless_ratio == pytest.approx(traceless / parts(labels)[1], rel=1e-2)
    assert scores.baseline.traceless_error == pytest.approx(parts(labels)[1], rel=1e-3)
    page = Page(gnnzoo.write_report(run))
    assert float(page.row("test")["Isotropic MAE"]) == pytest.approx(isotropic, rel=1e-2)
    assert {"A third of the trace", "Traceless components"} <= set(page.pictures["Parity: eps"])


def test_the_commands_keep_the_axes_of_the_file_and_know_a_turned_training_row(run, cli):
    learned = [row["split"] == "train" for row in read_csv(run, "predictions.csv")].index(True)
    original = strained_salts(160, turn=False)[learned]
    atoms = turned(original, TURN)
    atoms.write("POSCAR")
    (row,) = cli("predict", run, "POSCAR").rows
    expected = TURN @ gnnzoo.load(run).predict(original)["eps"] @ TURN.T
    np.testing.assert_allclose([float(row[c]) for c in COLUMNS], expected.ravel(), atol=1e-3)
    table = {"structure": [atoms], "eps": [TURN @ tensors_of([original])[0] @ TURN.T]}
    assert gnnzoo.evaluate(run, table)["eps"]["seen"]["count"] == 6


def test_a_parent_without_tensors_learns_one_beside_a_number_for_rough_cells(trained):
    cells = strained_salts(40)
    labels = {"eps": tensors_of(cells), "size": [atoms.get_volume() for atoms in cells]}
    settings = {"train.epochs": 1, "train.unrelaxed": True, "split.validation": 0.3}
    model = gnnzoo.fit(cells, labels, parent=trained, out="run", settings=settings)
    assert model.card.intervals.keys() == {"eps", "size"}
    value = model.predict(bulk("NaCl", "rocksalt", a=5), allow_unseen=True)["eps"]
    np.testing.assert_allclose(value, value[0, 0] * np.eye(3), atol=1e-5)


def test_a_tensor_and_a_curve_take_a_further_input_and_are_cross_validated(reports):
    cells, kelvin = strained_salts(12) * 2, np.repeat([100, 400], 12)
    table = {"structure": cells, "T": kelvin, "y": np.outer(kelvin, np.arange(5))}
    table["eps"] = tensors_of(cells) * kelvin[:, None, None]
    settings = TINY | {"split.folds": 2}
    model = gnnzoo.fit(table, ["eps", "y"], "cgcnn", inputs="T", out="run", settings=settings)
    pair = [cells[0], turned(cells[0], TURN)]
    cold, hot = (model.predict(pair, inputs={"T": T}, allow_unseen=True) for T in (100, 400))
    np.testing.assert_allclose(hot["eps"][1], TURN @ hot["eps"][0] @ TURN.T, atol=0.01)
    np.testing.assert_allclose(*hot["y"], atol=0.01)
    assert all(np.abs(hot[name] - cold[name]).max() > 0.01 for name in hot)

    result = figures.read_run("run").for_target("eps")
    traces = figures.parity("run").axes[0].collections[0].get_offsets()[:, 0]
    np.testing.assert_allclose(np.sort(traces), np.sort(table["eps"].trace(0, 1, 2) / 3), rtol=1e-5)
    assert result.headline.isotropic_mae == pytest.approx(
        np.mean([scores.isotropic_mae for scores in result.headline.folds])
    )


def test_a_sweep_ranks_models_of_a_tensor(cli):
    write("salts.extxyz", strained_salts(20))
    fixed = [f"--set={key}={value}" for key, value in TINY.items() if key != "model.width"]
    arguments = ["--model", "schnet", "--grid", "model.width=4,8", "--out", "sweep"]
    outcome = cli("sweep", "salts.extxyz", *arguments, *fixed)
    assert outcome.status == 0 and "MAE of eps" in outcome.out + outcome.err, outcome.err


def test_a_label_that_is_not_symmetric_is_a_bad_row_unless_the_user_takes_its_symmetric_part():
    cells = strained_salts(4, turn=False)
    cells[1].info["eps"][1] = 0.002  # as a calculation leaves it
    cells[2].info["eps"][1] = 2
    with pytest.raises(GnnzooError, match=r"1 of 4 .*\n.*not symmetric: xy is 2, and yx is 0"):
        read(cells)
    labels = labels_of(cells, "eps", {"targets.eps.check": False})["eps"]
    assert [label[5] for label in labels] == [0, 0.001, 1, 0]


def test_labels_in_other_axes_than_their_structures_are_refused():
    cells = strained_salts(12)
    assert len(read(cells).data.ids) == 12
    table = {"structure": strained_salts(12, turn=False), "eps": tensors_of(cells)}
    with pytest.raises(GnnzooError, match=r"lacks its crystal's symmetry.*other axes"):
        read(table, "eps")
    assert len(read(table, "eps", {"targets.eps.check": False}).data.ids) == 12


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (None, {"targets.eps.log": True}, "a tensor has no log or minimum"),
        (None, {"targets.eps.minimum": 0}, "a tensor has no log or minimum"),
        ("roost", {}, "composition cannot have dyads"),
        ("trees", {}, "tensor"),
        ("cgcnn", {"graph.strict_cut": True}, "strict_cut breaks a crystal's symmetry"),
    ],
)
def test_what_would_not_turn_is_refused(model, settings, cause):
    with pytest.raises(GnnzooError, match=cause):
        gnnzoo.fit(strained_salts(12), "eps", model, out="run", settings=settings)


def test_a_formula_has_no_tensor():
    with pytest.raises(GnnzooError, match="a formula has no axes"):
        read({"formula": ["NaCl", "KF", "MgO"], "eps": [np.eye(3)] * 3})


def failed_checks():
    config, failed = gnnzoo.configure("cgcnn", TINY), set()
    for name, check in TENSOR_CHECKS.items():
        try:
            check(config)
        except Mismatch:
            failed.add(name)
    return failed


def test_the_checks_pass_and_fail_for_a_head_that_does_not_turn(monkeypatch):
    assert failed_checks() == set()

    def dense(head, encoded, needed):
        outputs, hidden = head.read(encoded.embedding)
        return HeadOutput(outputs[:, :6], hidden)

    monkeypatch.setattr(TensorHead, "forward", dense)
    assert failed_checks() == {"turning tensors", "symmetry of tensors"}


def test_the_checks_fail_for_a_head_that_is_always_isotropic(monkeypatch):
    monkeypatch.setattr(TensorHead, "_edge_weights", lambda head, encoded: torch.zeros(1))
    assert failed_checks() == {"turning tensors", "symmetry of tensors"}


def test_the_checks_fail_if_one_edge_stands_for_the_directions_of_its_equals(monkeypatch):
    def of_the_first(groups, values, size):
        return values[np.unique(groups, return_index=True)[1]]

    monkeypatch.setattr(building, "group_means", of_the_first)
    assert {"symmetry of tensors", "tensors of equal cells"} <= failed_checks()
