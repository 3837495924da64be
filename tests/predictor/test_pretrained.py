"""The shipped models: what they were recorded to predict, and what any textbook says."""

import json
import shutil
import tomllib

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, diamond111, fcc111, molecule, mx2

import gnnzoo
from benchmarks.tables import ROOT
from gnnzoo.data.graphed import make_graphs
from gnnzoo.formats.objects import as_material
from gnnzoo.predictor.domain import Measures
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.locating import PRETRAINED
from gnnzoo.predictor.predictor import read_card
from scripts.pretrain import __main__ as pretrain
from scripts.pretrain.data import Rows
from scripts.pretrain.scores import held_out_scores
from scripts.record_pretrained import RECORD, predictions
from tests.samples import TINY, salt_table, write_task

SALT, COPPER, DIAMOND, LEAD = (
    bulk("NaCl", "rocksalt", a=5.69),
    bulk("Cu"),
    bulk("C"),
    bulk("Pb", a=5.05),
)
RECIPES = tomllib.loads((ROOT / "scripts" / "pretrain" / "models.toml").read_text())["models"]


def value(name, structure):
    return next(iter(gnnzoo.load(name).predict(structure).values()))


def test_all_models_are_there_in_25_mb():
    assert gnnzoo.pretrained() == sorted(RECIPES)
    assert sum(path.stat().st_size for path in PRETRAINED.iterdir()) < 25e6


@pytest.mark.parametrize("name", RECIPES)
def test_a_model_predicts_what_it_did_and_has_a_whole_card(name, cli):
    expected, found = json.loads(RECORD.read_text())[name], predictions(name)
    assert found.keys() == expected.keys()
    for target, values in found.items():
        np.testing.assert_allclose(values, expected[target], rtol=1e-3, atol=1e-3)
    card = cli("list", name).out
    for heading in ("Elements", "Data", "Credit", "Licence", "Theory", "Not for", "Retrain"):
        assert f"**{heading}:**" in card
    assert "**Domain:**" in card or "**Formulas:**" in card


def test_list_names_them_and_each_ones_target_is_the_third_column(cli):
    listing = cli("list").out
    assert all(name in listing for name in (*RECIPES, "origami"))
    header = list(cli("predict", "band-gap", ROOT / "demo" / "NaCl.cif").rows[0])
    assert header == ["id", "formula", "band_gap", "band_gap_low", "band_gap_high", "note"]


def test_rock_salt_is_a_stable_insulator_and_copper_a_metal():
    assert value("formation-energy", SALT) == pytest.approx(-2.1, abs=0.15)
    assert value("formation-energy", COPPER) == pytest.approx(0, abs=0.1)
    assert 4 < value("band-gap", SALT) < 6 and 0 <= value("band-gap", COPPER) < 0.05
    assert value("is-metal", [SALT, COPPER]).tolist() == ["False", "True"]
    assert gnnzoo.load("band-gap").predict_interval(COPPER)["band_gap"][0] == 0


def test_diamond_is_stiffer_than_lead_and_rings_higher_than_salt():
    for name in ("shear-modulus", "bulk-modulus"):
        diamond, lead = value(name, [DIAMOND, LEAD])
        assert 300 < diamond < 650 and 2 < lead < 60  # GPa
    assert value("phonon-peak", DIAMOND) > 1000 > 350 > value("phonon-peak", SALT) > 150
    salt, silicon = value("refractive-index", [SALT, bulk("Si")])
    assert 1.4 < salt < 1.8 and silicon > 3


@pytest.mark.parametrize("scale", [0.9, 1.1])
def test_a_cell_of_the_wrong_size_gets_the_relaxed_crystals_values(scale):
    rough = bulk("NaCl", "rocksalt", a=5.69 * scale)
    assert value("formation-energy", rough) == pytest.approx(-2.1, abs=0.1)
    assert value("band-gap", rough) == pytest.approx(value("band-gap", SALT), abs=0.5)
    assert value("relaxed-volume", rough * 2) == pytest.approx(8 * SALT.get_volume(), rel=0.08)


@pytest.mark.parametrize(
    "name", ["shear-modulus", "bulk-modulus", "refractive-index", "phonon-peak"]
)
def test_the_fine_tuned_models_take_rough_cells_too(name):
    relaxed, *rough = value(name, [bulk("MgO", "rocksalt", a=4.25 * x) for x in (1, 0.9, 1.1)])
    assert rough == pytest.approx([relaxed] * 2, rel=0.1)


def test_a_hybrid_functionals_gap_is_wider():
    crystals = [bulk("Si", a=5.47), bulk("MgO", "rocksalt", a=4.25)]
    assert (value("hse-band-gap", crystals) > 1.2 * value("band-gap", crystals)).all()
    assert value("hse-band-gap", crystals) == pytest.approx([1.2, 6.3], abs=0.6)


def test_measured_gaps_follow_from_formulas():
    model, measured = gnnzoo.load("expt-band-gap"), {"GaAs": 1.42, "CdS": 2.42, "ZnS": 3.6}
    low, high = model.predict_interval(list(measured))["expt_band_gap"]
    assert (low > 0).all() and (low < list(measured.values())).all()
    assert (high > list(measured.values())).all()
    assert model.predict("Ni3Al") == {"expt_band_gap": 0}


def test_no_gap_of_zero_is_given_where_the_data_have_false_metals():
    table = gnnzoo.predict_table(
        "expt-band-gap", ["NiO", "Fe<sub>2</sub>O<sub>3</sub>", "LiFePO4", "Ni"]
    )
    assert table["expt_band_gap"].isna().tolist() == [True, False, True, False]
    assert "Ni and O" in table["note"][0]
    assert table["expt_band_gap"][1] == pytest.approx(2.2, abs=0.3)


def test_a_heat_capacity_rises_to_that_of_dulong_and_petit():
    model, temperatures = gnnzoo.load("heat-capacity"), {"T_K": [25, 100, 300, 800]}
    salt, magnesia = (
        model.predict(crystal, inputs=temperatures)["heat_capacity"]
        for crystal in (bulk("NaCl", "rocksalt", a=5.6), bulk("MgO", "rocksalt", a=4.21))
    )
    assert (np.diff(salt) > 0).all() and (magnesia < salt).all()
    assert salt[-1] == pytest.approx(3 * units.kB * units.mol / units.J, abs=0.3)
    assert magnesia[2] == pytest.approx(37.2 / 2, rel=0.1)  # as measured


def test_magnesias_phonons_reach_higher_than_salts():
    frequencies = np.arange(0, 1001, 20)
    salt = value("phonon-dos", bulk("NaCl", "rocksalt", a=5.6))
    magnesia = value("phonon-dos", bulk("MgO", "rocksalt", a=4.21))
    assert salt[frequencies > 320].max() < 0.1
    assert 340 <= frequencies[magnesia.argmax()] <= 480


def test_an_oxides_dielectric_tensor_has_its_symmetry():
    magnesia = value("dielectric-tensor", bulk("MgO", "rocksalt", a=4.21))
    np.testing.assert_allclose(magnesia, magnesia[0, 0] * np.eye(3), atol=1e-4)
    assert magnesia[0, 0] == pytest.approx(3.1, abs=0.3)
    xx, yy, zz = np.diag(
        value("dielectric-tensor", bulk("BeO", "wurtzite", a=2.7, c=4.38, u=0.378))
    )
    assert xx == pytest.approx(yy, abs=1e-4) and xx != pytest.approx(zz, abs=1e-3)
    with pytest.raises(gnnzoo.GnnzooError, match="far less O"):
        value("dielectric-tensor", bulk("Si"))


def test_a_model_of_insulators_refuses_a_metal():
    nitride, oxide = bulk("TiN", "rocksalt", a=4.25), bulk("TiO", "rocksalt", a=4.29)
    models = ["refractive-index", "phonon-peak", "heat-capacity", "phonon-dos"]
    table = gnnzoo.predict_table(models, [nitride, SALT], further_inputs={"T_K": 300})
    assert table["note"][0].startswith("it is a metal") and table["note"][1] == ""
    assert table[["refractive_index", "heat_capacity"]].isna().sum(axis=1).tolist() == [2, 0]
    with pytest.raises(gnnzoo.GnnzooError, match="knows only insulators"):
        value("dielectric-tensor", oxide)
    assert gnnzoo.load("phonon-peak").predict(nitride, allow_unseen=True)["phonon_peak"] > 0


@pytest.mark.parametrize("name", ["refractive-index", "phonon-dos"])
def test_a_structure_that_is_metal_fails_on_costs_a_model_of_insulators_one_row(name, monkeypatch):
    def fails_on_sodium(network, structures, graphs):
        rows = structures.graph_rows[graphs]
        if any(11 in structures.materials[row].sites.numbers for row in rows):
            raise MemoryError
        return infer(network, structures, graphs)

    monkeypatch.setattr("gnnzoo.predictor.answers.infer", fails_on_sodium)
    crystals = [SALT, bulk("TiN", "rocksalt", a=4.25), bulk("MgO", "rocksalt", a=4.25)]
    failed, metal, sound = gnnzoo.predict_table(name, crystals)["note"]
    assert "too large" in failed and metal.startswith("it is a metal") and sound == ""


def test_a_formula_in_place_of_a_file_is_told_what_the_model_needs():
    notes = gnnzoo.predict_table("band-gap", ["Fe2O3", "POSCAR"])["note"]
    assert "needs a structure" in notes[0] and notes[1] == "there is no such file"


def test_no_metal_has_a_gap():
    substitutions = {
        "Sr": "Na,K,Ca,Ba,La,Ag,Tl,Pb,Bi,Cd",
        "Ti": "Sc,V,Cr,Mn,Fe,Co,Ni,Nb,Mo,Ru,W,Ge,Sn,Sb",
        "O": "O,F",
    }
    table = gnnzoo.screen(
        ROOT / "demo" / "SrTiO3.cif", substitutions, with_models=["band-gap", "is-metal"]
    )
    metals = table[table["is_metal"].astype(str) == "True"].dropna(subset="band_gap")
    assert 50 < len(metals) < 250 and (table["band_gap"] > 1).sum() > 20
    assert not metals[["band_gap", "band_gap_low"]].any(axis=None)
    assert metals["band_gap_high"].max() > 0.5  # some are hard to call


def test_the_gate_is_no_part_of_a_prediction():
    model = gnnzoo.load("band-gap")
    assert list(model.predict(SALT)) == ["band_gap"] and model.predict_proba(SALT) == {}


def test_couplings_at_force_field_geometries_are_in_their_wider_intervals(shared_data):
    files = shared_data.parent / "faults" / "domain"
    rough, relaxed = (
        gnnzoo.evaluate("j-coupling", files / "pairs.csv", structures=structures)[
            "scalar_coupling_constant"
        ]
        for structures in (files / "mmff.csv", shared_data / "couplings" / "structures.csv.gz")
    )
    assert min(rough["coverage"], relaxed["coverage"]) > 0.85
    assert rough["interval_width"] > 1.3 * relaxed["interval_width"]


def test_an_interval_widens_for_a_crystal_that_is_far_from_relaxed():
    crushed = SALT * 2
    crushed.set_cell(crushed.cell * 0.75, scale_atoms=True)
    crushed.rattle(0.3, seed=0)
    low, high = gnnzoo.load("formation-energy").predict_interval(
        [SALT, crushed], allow_unseen=True
    )["formation_energy"]
    assert (high - low)[1] > 1.5 * (high - low)[0]


@pytest.mark.parametrize(
    ("structure", "reason"),
    [
        (Atoms("Fe"), "no periodic cell"),
        (molecule("O2"), "no periodic cell"),
        (Atoms("MgO", bulk("MgO", "rocksalt", a=4.25).positions), "no periodic cell"),
        (fcc111("Cu", (1, 1, 3), vacuum=10, periodic=True), "a slab"),
        (bulk("NaCl", "rocksalt", a=30), "15 A of vacuum"),
        (bulk("NaCl", "rocksalt", a=5.64 / units.Bohr), "far less dense"),
    ],
)
def test_what_is_no_bulk_crystal_has_no_formation_energy(structure, reason):
    with pytest.raises(gnnzoo.GnnzooError, match=reason):
        value("formation-energy", structure)


def test_roomy_and_layered_crystals_are_in_the_domain():
    sites = [(0, 0, 0.25), (0, 0, 0.75), (1 / 3, 2 / 3, 0.25), (2 / 3, 1 / 3, 0.75)]
    graphite = Atoms("C4", scaled_positions=sites, cell=[2.47, 2.47, 7.8, 90, 90, 120], pbc=True)
    assert value("formation-energy", [bulk("Cs"), graphite]) == pytest.approx(0, abs=0.2)
    # Its data lack the noble gases, but nothing else about their solids is refused.
    card, gases = (
        read_card("formation-energy"),
        [bulk("Xe", "fcc", a=6.7), bulk("He", "fcc", a=4.2)],
    )
    measures = Measures.of(make_graphs(map(as_material, gases), card.graph))
    assert card.domain.reasons_outside(measures) == ["", ""]


def test_a_monolayer_has_no_refractive_index():
    with pytest.raises(gnnzoo.GnnzooError, match="it is a slab"):
        value("refractive-index", mx2("MoS2", vacuum=10))


def test_an_element_that_only_the_parent_saw_has_no_number():
    urania = bulk("UO2", "fluorite", a=5.47)
    assert value("formation-energy", urania) < -3
    with pytest.raises(gnnzoo.GnnzooError, match="never saw U"):
        value("phonon-peak", urania)


def test_a_charged_silicon_cell_has_no_energy():
    atoms = bulk("Si")
    atoms.calc = gnnzoo.load("silicon-potential").calculator()
    assert atoms.get_potential_energy() == pytest.approx(-10.85, abs=0.05)
    atoms.info["charge"] = 1
    with pytest.raises(gnnzoo.GnnzooError, match=r"charge of \+1"):
        atoms.get_potential_energy()


@pytest.mark.parametrize("a", [3.08, 3.4])  # the second has diamond's density
def test_bcc_silicon_is_neither_relaxed_nor_heated(cli, a):
    bulk("Si", "bcc", a=a, cubic=True).write("bcc.cif")
    for command in ("relax", "md"):
        result = cli(command, "silicon-potential", "bcc.cif")
        assert result.status and "--allow-unseen" in result.err
    result = cli("predict", "band-gap", "bcc.cif", "--relax-with", "silicon-potential")
    assert (result.status, result.rows[0]["band_gap"]) == (1, "")
    allowed = gnnzoo.relax("silicon-potential", "bcc.cif", steps=1, allow_unseen=True)
    assert allowed.steps == 1


def test_silicon_takes_a_vacancy_a_surface_and_its_test_frames(shared_data):
    vacancy, surface = (bulk("Si", cubic=True) * 2)[1:], diamond111("Si", (1, 1, 6), vacuum=8)
    frames = gnnzoo.read_structures(shared_data / "forces" / "Si-test.extxyz.gz")
    assert np.isfinite(value("silicon-potential", [vacancy, surface, *frames])).sum() == 27


def test_silicon_relaxes_to_its_lattice_constant():
    relaxed = gnnzoo.relax("silicon-potential", bulk("Si", a=5.3))
    assert relaxed.converged and (4 * relaxed.atoms.get_volume()) ** (1 / 3) == pytest.approx(
        5.47, 0.01
    )


def test_ethanes_coupling_follows_the_karplus_curve():
    model, ethane, couplings = gnnzoo.load("j-coupling"), molecule("C2H6"), {}
    for angle in range(0, 181, 15):
        ethane.set_dihedral(2, 0, 1, 5, angle, indices=[5, 6, 7])
        row = model.pairs(ethane).index((2, 5, "3JHH"))
        couplings[angle] = model.predict(ethane)["scalar_coupling_constant"][row]
    assert min(couplings, key=couplings.get) in (75, 90, 105)
    assert couplings[90] < 2 and min(couplings[0], couplings[180]) > 9
    assert (np.diff([couplings[angle] for angle in (0, 30, 60, 90)]) < 0).all()
    assert (np.diff([couplings[angle] for angle in (90, 120, 150, 180)]) > 0).all()


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("formation-energy", "mp_e_form"),
        ("band-gap", "mp_gap"),
        ("band-gap", "mp_is_metal"),
        ("is-metal", "mp_gap"),
        ("shear-modulus", "log_gvrh"),
        ("bulk-modulus", "log_kvrh"),
        ("refractive-index", "dielectric"),
        ("phonon-peak", "phonons"),
        ("hse-band-gap", "mp_gap"),
        ("phonon-dos", "phonons"),
        ("heat-capacity", "phonons"),
        ("phonon-peak", "mp_e_form"),  # through its parent
    ],
)
def test_bench_refuses_a_parent_that_knows_the_labels(name, task):
    with pytest.raises(gnnzoo.GnnzooError, match=f"{name} was trained on the labels of"):
        gnnzoo.benchmark(task, parent=name)


def test_a_score_from_a_pretrained_parent_is_marked(tmp_path):
    write_task(tmp_path)
    settings = {"train.epochs": 1}
    found = gnnzoo.benchmark(
        "phonons", parent="formation-energy", folds=[0], data_dir=".", settings=settings
    )
    assert found["phonons"]["pretrained"] == "formation-energy"


def test_a_users_own_run_of_the_same_name_comes_first(trained, cli):
    shutil.copytree(trained, "band-gap")
    outcome = cli("predict", "band-gap", ROOT / "demo" / "NaCl.cif")
    assert "y" in outcome.rows[0] and "not the pretrained model" in outcome.err


def test_the_retraining_script_keeps_a_heads_interval_and_scores(tmp_path, monkeypatch):
    table = salt_table(60) | {"id": list(map(str, range(60)))}
    table |= {"z": [y * y for y in table["y"]], "split": ["train"] * 30 + ["validation"] * 30}
    run = {"data": "salts", "targets": ["y", "z"], "settings": TINY | {"split.column": "split"}}
    model = gnnzoo.fit(table, run["targets"], out=tmp_path / "run", settings=run["settings"])
    test = salt_table(12, seed=6) | {"id": list(map(str, range(12)))}
    test |= {"z": [y * y for y in test["y"]]}
    test["structure"][0] = bulk("LiK", "rocksalt", a=6)  # a system that training lacks
    rows = Rows(*(t | {"structure": list(map(as_material, t["structure"]))} for t in (table, test)))
    monkeypatch.setattr(pretrain, "is_held_out", lambda *given: np.array(given[2], int) >= 30)
    pretrain.calibrate(model, run, rows)
    model.card = model.card.model_copy(update={"scores": held_out_scores(model, rows)})

    kept = pretrain.with_only(model, ["z"])
    found, expected = (x.predict_interval(test["structure"]) for x in (kept, model))
    assert list(found) == ["z"]
    np.testing.assert_allclose(found["z"], expected["z"], rtol=1e-3, atol=1e-3)
    assert kept.card.scores["test, 1% longer"].keys() == {"z"}
