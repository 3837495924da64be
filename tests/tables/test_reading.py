import gzip
from pathlib import Path

import pytest

from gnnzoo.errors import GnnzooError
from gnnzoo.tables import delimited
from gnnzoo.tables.reading import is_table_file, read_table

CLEAN = "id,formula,gap\n007,NaN,1.5\n1e5,No,-0.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name)

    return write_and_read


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "semicolons": SEMICOLONS,
    "declared": "sep=;\n" + SEMICOLONS,
    "title": "Band gaps\n\n" + CLEAN,
    "padded title": "Band gaps,,\nYear,2024,\n" + CLEAN,
    "wide title": "Gaps, measured, by Ada\n\n" + CLEAN,
    "commas in titles": "Gaps, measured\nBy Ada, in May\n" + SEMICOLONS,
    "comments": "# a, b, c\n" + CLEAN + "# the end\n",
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": ",id,,formula,gap,\n,007,,NaN,1.5,\n,1e5,,No,-0.25,\n",
    "trailing separators": "id,formula,gap\n007,NaN,1.5,\n1e5,No,-0.25,\n",
    "header again": CLEAN.replace("1e5", "\ufeffID,formula,gap\n1e5"),
    "units": CLEAN.replace("007", ",,eV\n007"),
    "no units": CLEAN.replace("007", ",,-\n007"),
    "equal columns": "id,formula,gap,id\n007,NaN,1.5,007\n1e5,No,-0.25,1e5\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_forms_of_one_table(read, form):
    table = read(SAME_AS_CLEAN[form])
    assert list(table.columns) == ["id", "formula", "gap"]
    assert (table.text("id"), table.text("formula")) == (["007", "1e5"], ["NaN", "No"])
    assert table.numbers("gap")[0].tolist() == [1.5, -0.25]


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "t.csv.gz").columns == read(CLEAN).columns
    with pytest.raises(GnnzooError, match="damaged gzip"):
        read(gzip.compress(CLEAN.encode())[:-9], "t.csv.gz")


def test_lines_are_those_of_the_file(read):
    assert list(read('Title\n\nid,note\na,"two\nlines"\n\nb,1\n').lines) == [4, 7]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("id,note\na,x;y\nb,x;z\n", {"id": ["a", "b"], "note": ["x;y", "x;z"]}),
        ("id;gap, eV\na;1,5\n", {"id": ["a"], "gap, eV": ["1,5"]}),
        (",id\n0,a\n1,b\n", {"column 1": ["0", "1"], "id": ["a", "b"]}),
        ("#,id\n1,a\n", {"#": ["1"], "id": ["a"]}),
        ("id,300\n#1,2\n#b,3\n", {"id": ["#1", "#b"], "300": ["2", "3"]}),
        ("x,gap\na,failed\nb,1\n", {"x": ["a", "b"], "gap": ["failed", "1"]}),
        ("x,gap\na,\nb,\nc,\n", {"x": ["a", "b", "c"], "gap": ["", "", ""]}),
        ("x,metal\na,metal\nb,no\n", {"x": ["a", "b"], "metal": ["metal", "no"]}),
        ("To do\n\nfile\na.cif\nb.cif\n", {"file": ["a.cif", "b.cif"]}),
    ],
)
def test_no_row_or_column_is_mistaken(read, content, columns):
    assert read(content).columns == columns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,gap\n", "no rows"),
        ("a,1.5\nb,2.5\n", "no header: line 1"),
        ("a.cif\nb.cif\n", "no header"),
        ("mp-1,metal\nmp-22,insulator\n", "no header"),
        ("NaCl,insulator\nCuZn,metal\n", "no header"),
        ("id,gap\na,1\nb,1,5\n", "line 3: 3 cells where the table has 2"),
        ("id,gap,note\na,1,5,\nb,2,5,\n", "line 2: 4 cells"),
        ("id,name,gap,note\na,x, y,1.5,\nb,z,2.5,\n", "line 3: 4 cells"),
        ("id,gap,energy\na,1,2\nb,3\n", "line 3: 2 cells"),
        ('id,gap\na,1\n"b,2\nc,3\n', "line 3: a double quote"),
        ("id,gap,gap\na,1,2\n", "two different columns are named 'gap'"),
        ("id,gap,energy\na,1,2\nid,energy,gap\nb,3,4\n", "line 3: a second header"),
        (CLEAN + "Total,,1.25\n", "line 4: 'Total'"),
        ("id,\xc5\na,1\n".encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"PK\x03\x04\0", "xlsx"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(GnnzooError, match=rf"t\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("0041,1.0\n50,2\n", {"id": ["0041", "50"], "target": ["1.0", "2"]}),
        ("sample,1.0,\n", {"id": ["sample"], "target": ["1.0"]}),
        ("a,1,2\n", {"id": ["a"], "target_1": ["1"], "target_2": ["2"]}),
        ("a,\nb,2\nc,3\n", {"id": ["a", "b", "c"], "target": ["", "2", "3"]}),
        ("a,metal\nb,no\n", {"id": ["a", "b"], "target": ["metal", "no"]}),
        ("halite,failed\nb,2\n", {"id": ["halite", "b"], "target": ["failed", "2"]}),
        ("crystal,gap\n41,1.0\n", {"crystal": ["41"], "gap": ["1.0"]}),
        ("cif_id,kind\na,metal\n", {"cif_id": ["a"], "kind": ["metal"]}),
    ],
)
def test_cgcnn_id_prop(read, tmp_path, content, columns):
    (tmp_path / "halite.cif").touch()
    assert read(content, "id_prop.csv").columns == columns


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_TEXT_BYTES"])
def test_limits_count_the_unpacked_text(read, monkeypatch, limit):
    monkeypatch.setattr(delimited, limit, 500)
    with pytest.raises(GnnzooError, match="past the limit"):
        read(gzip.compress(b"id,gap\n" + b"a,1\n" * 1000), "t.csv.gz")


def test_files_that_cannot_be_read(read, tmp_path):
    with pytest.raises(GnnzooError, match=r"cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(GnnzooError, match=r"Save it as \.xlsx"):
        read("", "t.xls")


def test_table_files_by_name():
    assert all(is_table_file(Path(name)) for name in ["a.CSV", "a.tsv.gz", "a.txt", "a.xlsx"])
    assert not any(is_table_file(Path(name)) for name in ["a.json.gz", "a.cif.txt", "POSCAR.txt"])
