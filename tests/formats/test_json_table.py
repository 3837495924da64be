import json

import pytest
from ase.build import bulk
from pymatgen.io.ase import AseAtomsAdaptor

from gnnzoo import GnnzooError
from gnnzoo.formats import json_table
from gnnzoo.formats.objects import as_material

SALT = json.loads(AseAtomsAdaptor.get_structure(bulk("NaCl", "rocksalt", 5.64)).to_json())
ROWS = [[SALT, 1.5e-7, "a ] b"], [SALT, -2, None]]
TABLE = {"scale": 1.25e-9, "index": [7, 8], "data": ROWS, "columns": ["structure", "y", "text"]}


@pytest.mark.parametrize("piece", [1, 7, 14, 16, 10**6])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_table_is_the_same_wherever_its_pieces_end(tmp_path, monkeypatch, piece, indent):
    monkeypatch.setattr(json_table, "_PIECE", piece)
    (tmp_path / "table.json").write_text(json.dumps(TABLE, indent=indent))
    table = json_table.read_json_table(tmp_path / "table.json")
    assert [material.formula for material in table.columns.pop("structure")] == ["Na1 Cl1"] * 2
    assert table.columns == {"y": [1.5e-7, -2], "text": ["a ] b", None]}
    assert table.index == [7, 8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(TABLE)[:-200], "cannot be read as JSON"),
        (json.dumps(TABLE) + "{}", "Extra data"),
        ('{"data": [[1] [2]]}', r"Expecting ',' or '\]' \(character 15\)"),
        ('{"data": ' + "[" * 100_000, "cannot be read as JSON"),
        ('{"columns": ["y"], "data": []}', "at least one row"),
        ("[1, 2]", "at least one row"),
    ],
    ids=["cut short", "two tables", "no comma", "nested", "no rows", "a list"],
)
def test_a_malformed_table_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(json_table, "_PIECE", 5)
    (tmp_path / "table.json").write_text(text)
    with pytest.raises(GnnzooError, match=f"table.json: .*{message}"):
        json_table.read_json_table(tmp_path / "table.json")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("lattice", "reason"),
    [({}, "'matrix' is missing"), ({"matrix": [[float("inf")] * 3] * 3}, "not a number")],
)
def test_a_faulty_structure_gives_its_reason_when_it_is_used(tmp_path, lattice, reason):
    rows = [[SALT], [SALT | {"lattice": lattice}]]
    (tmp_path / "table.json").write_text(json.dumps({"columns": ["structure"], "data": rows}))
    sound, faulty = json_table.read_json_table(tmp_path / "table.json").columns["structure"]
    assert as_material(sound).formula == "Na1 Cl1"
    with pytest.raises(GnnzooError, match=reason):
        as_material(faulty)
