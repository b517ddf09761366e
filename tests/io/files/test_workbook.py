"""What a spreadsheet shows is what is read."""

import datetime
import zipfile

import pandas as pd
import pytest
import xlsxwriter

import suffstat as ss


@pytest.fixture
def book(tmp_path):
    def write(*rows, hidden=()):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "hh:mm"}) as out:
            sheet = out.add_worksheet()
            for at, row in enumerate(rows):
                for column, cell in enumerate(row):
                    sheet.write(at, column, *(cell if isinstance(cell, tuple) else [cell]))
            (other := out.add_worksheet("lists")).write_column(0, 0, hidden)
            other.hide()
        return tmp_path / "book.xlsx"

    return write


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    frame = pd.DataFrame({"site": [*"AAABBB"], "rep": [*"abcabc"], "x": [1, 2, 3, 10, 20, 30]})
    frame.set_index(["site", "rep"]).to_excel(
        tmp_path / "a.xlsx", engine="xlsxwriter", startrow=2, startcol=1
    )
    model = ss.BayesNormal().fit(tmp_path / "a.xlsx", by="site")
    assert model.table()["site", "mean"].rows() == [("A", 2), ("B", 20)]


def test_formulas_that_were_never_calculated(book):
    path = book(["a", "x"], [1, "=A2*2"], [3, "=A3*2"])
    for columns in (None, "x"):
        with pytest.raises(ss.InputError, match="formulas in 'x' were never calculated"):
            ss.Gaussian().fit(path, columns=columns)
    assert ss.BayesNormal().fit(path, columns="a").summary.mean == 2
    path = book(["a", "x"], [0, ("=A2*2", None, 0)], [3, ("=A3*2", None, 6)])
    assert ss.BayesNormal().fit(path, columns="x").summary.mean == 3


def test_a_workbook_whose_checksum_fails(book, tmp_path):
    with (
        zipfile.ZipFile(book(["x"], [1234], [1])) as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    path = tmp_path / "b.xlsx"
    assert ss.BayesNormal().fit(path).n == 2
    path.write_bytes(path.read_bytes().replace(b"<v>1234<", b"<v>9234<"))
    with pytest.raises(ss.InputError, match="CRC"):
        ss.BayesNormal().fit(path)


def test_a_hidden_sheet_is_read_only_by_name(book):
    path = book(["x"], [1], [3], hidden=["x", 7])
    assert ss.BayesNormal().fit(path).summary.mean == 2
    assert ss.BayesNormal().fit([path, ss.File(path, sheet="lists")]).n == 3


def test_a_time_of_day_as_a_key(book):
    path = book(["hour", "x"], [datetime.time(8), 1], [datetime.time(17, 30), 2])
    assert list(map(str, ss.BayesNormal().fit(path, by="hour").groups)) == ["08:00:00", "17:30:00"]


def test_the_options_and_guards_of_text_hold_too(book):
    path = book(
        ["k", "x"], [None, "cm"], ["a", 1], ["# old", 900], ["b", "?"], ["c", -999], ["d", 3]
    )
    model = ss.BayesNormal().fit(ss.File(path, skip=1, comment="#", gaps=["?", -999]))
    assert (model.summary.mean, model.n_missing) == (2, 2)
    with pytest.raises(ss.InputError, match="line 2: this row holds the totals"):
        ss.BayesNormal().fit(
            book(["k", "x", "n"], ["Total", 0.4, 3], ["a", 0.2, 1], ["b", 0.5, 2]), columns="x"
        )
    assert ss.BayesNormal().fit(book(["x"], [1], [], [3])).n_missing == 1
    with pytest.raises(ss.InputError, match="no rows"):
        ss.BayesNormal().fit(book(["x"]))


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as out:
        pd.DataFrame({"About": ["Sales by day"]}).to_excel(out, sheet_name="Notes", index=False)
        pd.DataFrame({"x": [1, 3]}).to_excel(out, sheet_name="Sales", index=False)
    assert ss.BayesNormal().fit(path).summary.mean == 2
