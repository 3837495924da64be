"""An array is the same label however it was written, and what it holds is never guessed wrongly."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from gnnzoo import GnnzooError
from tests.samples import salts
from tests.targets.test_labels import only_target, supercells
from tests.targets.test_potential_labels import labels_of, read

CURVE = np.array([0.5, -1.25, 3e-05, 2.0, 1000.125])
MATRIX = np.array([[2.5, 0.0, 0.0], [0.0, 2.5, 0.0], [0.0, 0.0, 2.5]])


def table_of(cell, count=4):
    return {"structure": salts(count), "y": [cell] * count}


@pytest.mark.parametrize(
    "cell",
    [
        CURVE,
        CURVE[None],
        tuple(CURVE.tolist()),
        pd.Series(CURVE),
        torch.tensor(CURVE),
        json.dumps(CURVE.tolist()),
        str(CURVE),
        repr(CURVE),
        str(list(CURVE)),
        str(tuple(CURVE.tolist())),
        str([str(value) for value in CURVE]),
        "0.5 -1.25 3e-05 2 1000.125",
        "0.5,-1.25,3E-05,2,1000.125",
        "0.5; \N{MINUS SIGN}1.25; 0.00003; 2; 1000.125;",
        "0,5 -1,25 3e-05 2 1000,125",
        "[0,5; -1,25; 0,00003; 2; 1000,125]",
        "[0,5, -1,25, 3e-05, 2,0, 1000,125]",
        "{0.5,\n-1.25, 3e-05, 2, 1000.125}",
    ],
    ids=range(18),
)
def test_every_spelling_of_a_curve_gives_its_numbers(cell):
    np.testing.assert_allclose(labels_of(table_of(cell))["y"], [CURVE] * 4)


@pytest.mark.parametrize(
    "cell",
    [MATRIX, MATRIX.ravel(), str(MATRIX), str(MATRIX.tolist()), "[2.5 0 0; 0 2.5 0; 0 0 2.5]"],
    ids=range(5),
)
def test_every_spelling_of_a_tensor_gives_its_six_components(cell):
    ((target, labels),) = read(table_of(cell)).data.labels.items()
    assert target.kind.columns == ["y_xx", "y_yy", "y_zz", "y_yz", "y_xz", "y_xy"]
    np.testing.assert_allclose(labels, [[2.5, 2.5, 2.5, 0, 0, 0]] * 4)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ([1, 2, 3, 4], "it has 4 values, and most rows have 5"),
        (7.0, "it has 1 values, and most rows have 5"),
        ([1, None, 3, 4, 5], "value 2 of 5 is missing"),
        ("1,2,,4,5", "value 3 of 5 is missing"),
        ([1, 2, 3, 4, np.inf], "value 5 of 5 is infinite"),
        ("[1, 2, x, 4, 5]", "'x' is not a number"),
        ("[1. 2. ... 4. 5.]", "the array was shortened"),
        ("[1, 2, 3, 4, 5", "its brackets do not match"),
        ("1,234.5 2,345.5 3,456.5 4,567.5", "'234.5 2' is not a number"),
        ([[1, 2, 3], [4, 5]], "it is not an array of numbers"),
    ],
    ids=range(10),
)
def test_a_bad_curve_costs_its_row_and_says_why(cell, cause):
    table = table_of(CURVE)
    table["y"][1], table["y"][2] = cell, ""
    table["structure"], table["y"] = salts(6), [*table["y"], CURVE, CURVE]
    found = read(table, skip_invalid=True)
    (skipped,) = found.skipped
    assert skipped.reason.startswith(f"y: {cause}") and found.data.ids == ["0", "3", "4", "5"]


@pytest.mark.parametrize("length", [3, 6, 9, 18, 21, 27, 36, 81])
def test_numbers_that_may_be_a_tensor_are_a_curve_only_on_the_users_word(length):
    table = table_of(100 + 0.1 * np.arange(length))
    with pytest.raises(GnnzooError, match=r"ambiguous.*targets\.y\.kind=curve.*(tensor|vector)"):
        read(table)
    assert only_target(table, "y", {"targets.y.kind": "curve"}).kind.shape == (length,)


def test_six_numbers_are_a_tensor_in_voigt_order_on_the_users_word():
    settings = {"targets.y.kind": "tensor", "targets.y.check": False}
    ((target, labels),) = read(table_of([1, 2, 3, 4, 5, 6]), "y", settings).data.labels.items()
    assert target.kind.value(labels[0]).tolist() == [[1, 6, 5], [6, 2, 4], [5, 4, 3]]


@pytest.mark.parametrize("kind", [None, "tensor", "curve"])
@pytest.mark.parametrize("shape", [(6, 6), (3, 6), (3, 3, 3), (50, 2)])
def test_an_array_of_another_shape_is_refused_by_name(kind, shape):
    with pytest.raises(GnnzooError, match=f"'y' holds {' by '.join(map(str, shape))} numbers"):
        read(table_of(np.ones(shape)), "y", {"targets.y.kind": kind})


@pytest.mark.parametrize("kind", [None, "tensor", "curve"])
def test_a_tensor_of_each_atom_is_refused_by_name(kind):
    cells = supercells()[:4]
    for atoms in cells:
        atoms.arrays["born"] = np.ones((len(atoms), 9))
    with pytest.raises(GnnzooError, match="'born' has a 3 by 3 tensor for each atom"):
        read(cells, "born", {"targets.born.kind": kind})


def test_curves_on_different_grids_or_of_too_many_points_are_refused():
    table = {"structure": salts(4), "y": [np.ones(10 + row) for row in range(4)]}
    with pytest.raises(GnnzooError, match=r"from 10 to 13 values.*interpolate"):
        read(table)
    with pytest.raises(GnnzooError, match="has 10,001 values, and a curve may have 10,000"):
        read(table_of(np.ones(10_001)))


def test_a_curve_may_stand_in_a_column_for_each_point():
    columns = {f"y_{point}": [f"{point},5"] * 4 for point in reversed(range(12))}
    table = {"structure": salts(4), **columns}
    np.testing.assert_allclose(labels_of(table, "y")["y"], [np.arange(12) + 0.5] * 4)
    assert labels_of(table, "y_3") == {"y_3": [3.5] * 4}
    with pytest.raises(GnnzooError, match=r"1 of 4 rows .*\n.*'y_3: high' is not a number"):
        read(table | {"y_3": ["3,5", "high", "3,5", "3,5"]}, "y")
    del table["y_3"]
    with pytest.raises(GnnzooError, match="y_3 is not among them"):
        read(table, "y")


@pytest.mark.parametrize(
    "numbers", [range(1, 13), range(0, 240, 20), ["00", "01", "02", "03", "04"]]
)
def test_a_curves_columns_may_be_numbered_in_any_equal_steps(numbers):
    table = {"structure": salts(4), **{f"y_{number}": [int(number)] * 4 for number in numbers}}
    np.testing.assert_allclose(labels_of(table, "y")["y"][0], list(map(int, numbers)))


def test_a_tensors_component_is_a_plain_number_only_on_the_users_word():
    table = {"structure": salts(4), **{f"y_{x}": [2.5] * 4 for x in ("xx", "yy", "zz")}}
    with pytest.raises(GnnzooError, match="which column to learn: 'y' "):
        read(table)
    with pytest.raises(GnnzooError, match="'y_xx' is a component of a tensor"):
        read(table, "y_xx")
    assert labels_of(table, "y_xx", {"targets.y_xx.kind": "number"}) == {"y_xx": [2.5] * 4}


@pytest.mark.parametrize("names", ["xx yy zz yz xz xy", "XX YX ZX XY YY ZY XZ YZ ZZ"])
def test_a_tensor_may_stand_in_a_column_for_each_component(names):
    values = {"xx": 1, "yy": 2, "zz": 3, "yz": 4, "xz": 5, "xy": 6}
    columns = {f"y_{x}": [values["".join(sorted(x.lower()))]] * 4 for x in names.split()}
    found = labels_of({"structure": salts(4), **columns}, "y", {"targets.y.check": False})
    np.testing.assert_allclose(found["y"], [list(values.values())] * 4)


@pytest.mark.parametrize("array", [CURVE, MATRIX], ids=["curve", "tensor"])
def test_an_array_that_grows_with_the_cell_is_extensive(array):
    cells = supercells()
    assert only_target({"structure": cells, "y": [len(a) * array for a in cells]}).extensive
    assert not only_target({"structure": cells, "y": [array] * len(cells)}).extensive


def test_the_laboratorys_files_are_read_as_what_they_are(shared_data):
    folder = shared_data / "lab"
    spectra = only_target(folder / "phonon-dos.extxyz.gz")
    assert (spectra.kind.name, spectra.length, spectra.minimum) == ("curve", 51, 0)
    oxides = only_target(folder / "oxide-dielectric-born.extxyz.gz", "eps_electronic")
    assert oxides.kind.name == "tensor" and not (oxides.extensive or spectra.extensive)
    with pytest.raises(GnnzooError, match="'elastic_tensor' holds 6 by 6 numbers"):
        read(folder / "elastic_tensor_2015.json.gz", "elastic_tensor")
