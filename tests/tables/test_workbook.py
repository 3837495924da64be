import datetime
import zipfile

import openpyxl
import pytest

from gnnzoo.errors import GnnzooError
from gnnzoo.tables import workbook
from gnnzoo.tables.reading import read_table

ROWS = [["id", "gap"], ["a", 1.5], ["b", 2]]
FORMULAS = [["id", "gap"], ["a", "=1+1"], ["b", "=1-1"]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.xlsx"


def book_of(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def store_results(path, results):
    """Put values beside the formulas, as a spreadsheet does and openpyxl cannot."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            for formula, (kind, value) in results.items():
                stored = f' t="{kind}"><f>{formula}</f><v>{value}</v>'.encode()
                for empty in ("<v></v>", "<v/>", "<v />"):
                    content = content.replace(f"><f>{formula}</f>{empty}".encode(), stored)
            archive.writestr(name, content)


def test_cells_keep_their_meaning(path):
    rows = [["Band gaps"], [], [None, "id", "gap"], [None, 7.0, 1.234], [None, 7, " 2.5 "], []]
    book = book_of(data=[*rows, [None, "1e5"], [None, "d", datetime.date(2024, 5, 1)]])
    book["data"]["B5"].number_format = "000"
    book.save(path)
    table = read_table(path)
    assert (list(table.columns), list(table.lines)) == (["id", "gap"], [4, 5, 7, 8])
    assert table.text("id") == ["7", "007", "1e5", "d"]
    values, reasons = table.numbers("gap")
    assert values[:2].tolist() == [1.234, 2.5]
    assert reasons == {3: "2024-05-01 is a date or time, not a number"}


def test_formulas_give_their_stored_results(path):
    book_of(data=FORMULAS).save(path)
    store_results(path, {"1+1": ("n", 2), "1-1": ("str", "")})
    assert read_table(path).columns["gap"] == [2, None]


@pytest.mark.parametrize("results", [{}, {"1+1": ("n", 0), "1-1": ("n", 0)}])
def test_formulas_never_computed_are_neither_missing_nor_zero(path, results):
    book_of(data=FORMULAS).save(path)
    store_results(path, results)
    reasons = read_table(path).numbers("gap")[1]
    assert list(reasons) == [0, 1]
    assert "=1+1 has no stored value" in reasons[0]


def test_notes_and_hidden_sheets_are_passed_over(path):
    book = book_of(notes=[["Measured in May"], ["by Ada"]], old=FORMULAS, data=ROWS)
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert read_table(path).columns == {"id": ["a", "b"], "gap": [1.5, 2]}


def test_two_tables_are_refused(path):
    book_of(train=ROWS, test=ROWS).save(path)
    with pytest.raises(GnnzooError, match=r"t\.xlsx has data on several sheets \(train, test\)"):
        read_table(path)


def test_a_damaged_workbook(path):
    path.write_text("id,gap\n")
    with pytest.raises(GnnzooError, match="not an xlsx workbook"):
        read_table(path)


def test_the_size_limit(path, monkeypatch):
    book_of(data=ROWS).save(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(GnnzooError, match="limit"):
        read_table(path)
