import datetime
from decimal import Decimal
from math import nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gnnzoo.errors import GnnzooError
from gnnzoo.tables.cells import is_missing
from gnnzoo.tables.table import Table
from gnnzoo.tables.writing import escape_formula


def table(cells, separator=None, **others):
    return Table("t.csv", {"gap": cells, **others}, list(range(2, len(cells) + 2)), separator)


def test_columns_are_found_whatever_their_case_and_spaces():
    found = table([], **{"Band  Gap": [], "T": [], "t": [], "Ef": [], "EF": []})
    assert [found.find(name) for name in (" band gap", "T", "t")] == ["Band  Gap", "T", "t"]
    assert found.has("GAP") and not found.has("gaps")
    with pytest.raises(GnnzooError, match=r"t\.csv.*did you mean 'gap'"):
        found.find("gaps")
    with pytest.raises(GnnzooError, match="'Ef' or 'EF'"):
        found.find("ef")


def test_text_is_what_a_spreadsheet_shows():
    cells = ["007", "1e5", "NaN", 7.0, np.float32(0.1), 12, True, None, nan, pd.NA]
    assert table(cells).text("gap") == ["007", "1e5", "NaN", "7", "0.1", "12", "True", "", "", ""]


@pytest.mark.parametrize("text", ["=A1", "+x", "-1", "@x", "'=x", "''-", "'quoted'", "a=b", ""])
def test_text_that_we_wrote_reads_back(text):
    assert not escape_formula(text).startswith(("=", "+", "-", "@"))
    assert table([escape_formula(text)]).text("gap") == [text]


def test_the_quick_route_for_plain_numbers_agrees_with_the_careful_one():
    def outcome(cells, separator):
        try:
            values, reasons = table(cells, separator).numbers("gap")
        except GnnzooError as error:
            return str(error)
        return np.nan_to_num(values[:3], nan=-7).tolist(), reasons

    texts = ["1.234", "-12.500", "0.5", "7", "2.", "1e-05", "1.5E+3", "1e999", "1,5", "1_0", "inf"]
    for cells in np.random.default_rng(0).choice(texts, (300, 3)).tolist():
        for separator in ",;":  # an empty cell closes the quick route
            assert outcome(cells, separator) == outcome([*cells, ""], separator)


def test_missing_cells():
    missing = ["", " NA ", "n/a", "NaN", "None", "null", "#N/A", "-", "\u2014", None, nan, pd.NA]
    values, reasons = table(missing).numbers("gap")
    assert np.isnan(values).all() and not reasons
    assert not any(map(is_missing, ["Na", "No", "0", 0, False, np.array([nan, 1.0]), []]))


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.234", "5"], ",", [1.234, 5]),
        (["1.234", "2.500"], "\t", [1.234, 2.5]),
        (["1,234", "2,500"], ";", [1.234, 2.5]),
        (["1,234", "0,5", "-1,5e-3"], ",", [1.234, 0.5, -0.0015]),
        (["1.234", "0.125"], ";", [1.234, 0.125]),
        (["1,234", "12,345.5"], ",", [1234, 12345.5]),
        (["1.234", "1.234.567,5"], ";", [1234, 1234567.5]),
        (["1\u202f234,5", "1'234,5", "\u22122"], ";", [1234.5, 1234.5, -2]),
        ([".5", "+2.", "1E3"], ",", [0.5, 2, 1000]),
        ([1, np.float32(0.5), Decimal("2.5"), np.array(3.0), "4"], None, [1, 0.5, 2.5, 3, 4]),
    ],
)
def test_notations(cells, separator, expected):
    values, reasons = table(cells, separator).numbers("gap")
    assert values.dtype == np.float64
    assert (values.tolist(), reasons) == (expected, {})


@pytest.mark.parametrize(
    ("cells", "separator", "others"),
    [
        (["987", "1,234"], ",", []),
        (["987", "1,234"], ";", []),
        (["0.5", "1,234"], ",", []),
        (["0,5", "1.234"], ";", []),
        (["", "1.234"], ";", []),
        (["", "1.234"], "\t", ["0,5"]),
        (["", "1,234"], ";", ["0.5"]),
    ],
)
def test_a_number_with_two_readings_stops(cells, separator, others):
    with pytest.raises(GnnzooError, match=r"t\.csv, line 3: .* could be 1\.234 or 1234\. Save"):
        table(cells, separator, other=others).numbers("gap")


def test_other_columns_settle_the_mark():
    assert table(["1.234"], ";", other=["0.5"]).numbers("gap")[0] == 1.234
    assert table(["1,234"], "\t", other=["0,5"]).numbers("gap")[0] == 1.234


def test_every_bad_cell_has_a_reason():
    bad = [
        ("<0.1", "'<0.1' is not a number"),
        ("1.2 eV", "not a number"),
        ("1_000", "not a number"),
        (True, "not a number"),
        ("inf", "finite"),
        ("1e999", "finite"),
        (-np.inf, "finite"),
        ("#DIV/0!", "spreadsheet error"),
        ("1.234.567", "decimal mark is a point"),
        (datetime.datetime(2024, 5, 1), "2024-05-01 is a date"),
        (np.zeros(3), "not one number"),
    ]
    values, reasons = table([cell for cell, _ in bad] + ["0.5", "2.25"]).numbers("gap")
    assert_array_equal(values, [nan] * len(bad) + [0.5, 2.25])
    assert list(reasons) == list(range(len(bad)))
    for row, (_, reason) in enumerate(bad):
        assert reason in reasons[row]
