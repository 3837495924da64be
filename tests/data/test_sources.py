"""A label must never reach another structure or atom, nor be read as another kind of value."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from ase.build import bulk

from gnnzoo import GnnzooError, Target
from gnnzoo.data.sources.reading import DataOptions, read_source
from gnnzoo.targets.reading import read_labels
from gnnzoo.targets.target import TargetConfig
from tests.samples import salts


def write(name, atoms):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    atoms.write(name)


def source(text, name="t.csv", **options):
    Path(name).write_text(text)
    return read_source(name, DataOptions(**options))


@pytest.fixture
def numbered():
    for index, atoms in enumerate(salts(4)):
        write(f"{index}.vasp", atoms)


@pytest.mark.parametrize(
    "text",
    [
        "No,file,y\n1,3.cif,0.5\n2,1.cif,1.5\n",
        ",id,y\n0,003,0.5\n1,002,1.5\n",
        "id,file\n1,a.cif\n",
    ],
)
def test_row_numbers_never_stand_in_for_names_that_are_not_found(numbered, text):
    with pytest.raises(GnnzooError, match="no column names a structure"):
        source(text)


def test_a_cgcnn_folder_of_classes_with_numbers_for_ids(numbered):
    entries = source("0,1\n1,0\n2,1\n3,1\n", "id_prop.csv").entries
    assert [entry.formula for entry in entries] == ["Li1 O1", "Na1 F1", "K1 Cl1", "Mg1 O1"]


def test_a_file_beside_the_table_does_not_override_the_given_folder():
    write("relaxed/batch/a.vasp", bulk("Cu"))
    write("a.vasp", bulk("Al"))
    write("b.vasp", bulk("Al"))
    entries = source("file\na.vasp\nb.vasp\nrelaxed/batch/a.vasp\n", structures="relaxed").entries
    assert [entry.formula for entry in entries] == ["Cu1", "", "Cu1"]


def test_letter_case_is_ignored_except_between_compounds():
    write("Co.vasp", bulk("Co"))
    write("mp-30.vasp", bulk("Cu"))
    entries = source("id,y\nCO,1.5\nco,2.5\nMP-30,3.5\n").entries
    assert [entry.formula for entry in entries] == ["", "Co2", "Cu1"]


def test_a_formula_column_that_disagrees_is_reported(numbered, capsys):
    source("file,formula\n0.vasp,Li2O\n1.vasp,CsCl\n")
    assert "other elements than 1 structure:" in capsys.readouterr().err


def test_a_dataframes_index_gives_the_ids():
    frame = pd.DataFrame({"structure": pd.Series(salts(5), dtype=object), "y": range(5)})
    assert [entry.id for entry in read_source(frame.iloc[[4, 2]]).entries] == ["4", "2"]


def labels(cells, known=None, kind=None):
    rows = read_source({"structure": salts(len(cells)), "y": cells})
    return read_labels(rows, "y", TargetConfig(kind=kind), known)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["\N{EN DASH}1.25", "\N{EN DASH}0.5"], [-1.25, -0.5]),
        (["[0.4 -0.4]", "[0.5, nan]"], [[0.4, -0.4], [0.5, None]]),
        (["0", "1.0", "None"], ["0", "1", None]),
        ([True, "FALSE", None], ["True", "False", None]),
        (["FM", "none", "fm", "FM", "n/a"], ["FM", "none", "FM", "FM", None]),
    ],
)
def test_columns_as_people_write_them(cells, values):
    kind = "per_atom" if isinstance(values[0], list) else None
    assert labels(cells, kind=kind).values == values


@pytest.mark.parametrize("cell", ["=B2/2", "#REF!", "np.float64(1.5)", "<0.1", "1.2 eV"])
def test_faulty_numbers_are_bad_rows_and_not_classes(cell):
    found = labels([cell, cell + "0"])
    assert (found.target.classes, list(found.problems)) == ((), [0, 1])


def test_a_parents_classes_apply_only_to_a_column_of_classes():
    parent = Target(name="y", classes=("0", "1"))
    assert labels([0.1, 0.4], parent).target.classes == ()
    assert labels([True, True], parent).values == ["1", "1"]


def test_per_atom_values_need_a_file_that_lists_every_atom():
    shutil.copy(Path(__file__).parents[2] / "demo" / "NaCl.cif", "expanded.cif")
    write("listed.cif", bulk("NaCl", "rocksalt", 5.64, cubic=True))
    found = read_source({"file": ["expanded.cif", "listed.cif"], "y": [[1, -1] * 4] * 2})
    problems = read_labels(found, "y", TargetConfig(kind="per_atom"), None).problems
    assert list(problems) == [0]
    assert "different orders" in problems[0]
