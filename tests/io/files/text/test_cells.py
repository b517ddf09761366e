"""Decimal marks, units, gaps and totals."""

import polars as pl
import pytest
from helpers import close

import suffstat as ss
from suffstat.errors import SkippedRowsWarning


def mean(source, columns="x"):
    return ss.BayesNormal().fit(source, columns=columns).summary.mean


@pytest.mark.parametrize("delimiter", "\t;")
@pytest.mark.parametrize("before", [0, 300])
def test_any_column_is_evidence_of_the_decimal_mark(saved, delimiter, before):
    rows = "A\t2.155\t1 / B\t812\t2 / C\t1.500\t3 / " * (1 + before) + "D\t1.489\t1,5"
    path = saved(f"land\tx\trate / {rows}".replace("\t", delimiter))
    close(mean(path), 1489)
    close(ss.Gaussian().fit(path).mean[0], 1489)


def test_what_is_no_evidence_of_the_decimal_mark(saved):
    close(mean(saved("x\thost / 2.155\t192.168.100.200 / 1.845\t10.0.0.1")), 2)
    close(mean(saved("x\ttags / 2.155\t1,5 / 1.845\t1,2,3")), 2)
    close(mean(saved("x\ty\tz / 2.155\t1,5\t1.5 / 1.845\t2\t2")), 2)


@pytest.mark.parametrize(
    "text",
    ['k,x / a,"1,000,000" / b,"2,000"', "k;x / a;1.000.000 / b;2.000", "x / 1.000.000 / 2.000"],
)
def test_two_marks_in_one_cell_are_thousands(saved, text):
    assert mean(saved(text)) == 501_000


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1.50", "-$2", "$1,200.00", "0"], [1.5, -2, 1200, 0]),
        (["1,50 €", "2 €", "3"], [1.5, 2, 3]),
        (["20%", "7 %", "-1.1%", "0"], [0.2, 0.07, -0.011, 0]),
    ],
)
def test_money_and_percentages(saved, cells, values):
    path = saved("k\tx\ty / " + " / ".join(f"a\t{cell}\t{j}" for j, cell in enumerate(cells)))
    assert ss.Gaussian().fit(path).mean.shape == (2,)
    assert ss.BayesNormal().fit([0, 1]).score_table(path, columns="x")["x"].to_list() == values


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize(("usual", "odd"), [("20%", "20"), ("20", "20%"), ("$5", "€5")])
def test_a_column_has_one_unit(saved, usual, odd):
    with pytest.raises(ss.InputError, match=r"line 202, column 'x'.*unit"):
        mean(saved("k,x / " + f"a,{usual} / " * 200 + f"a,{odd} / " * 100))


@pytest.mark.parametrize("gap", ["?", ":", "***", "-"])
def test_other_spellings_of_a_gap(saved, gap):
    path = saved(f"k,x / a,1 / a,{gap} / {gap},3 / a,NA")
    with pytest.raises(ss.InputError, match=r"line 3.*gaps="):
        mean(path)
    model = ss.BayesNormal().fit(ss.File(path, gaps=[gap]))
    assert (model.summary.mean, model.n_missing) == (2, 2)
    assert ss.BayesCategorical().fit(ss.File(path, gaps=gap), columns="k").n_missing == 1


def test_a_category_spelled_as_a_gap(saved, run):
    path = saved("region / EU / NA / NA / AS")
    with pytest.warns(SkippedRowsWarning, match=r"'NA' as a gap.*gaps=\[\]") as caught:
        assert ss.BayesCategorical().fit([path, saved("region / NA", "more.csv")]).n == 2
    assert len(caught) == 1
    assert ss.BayesCategorical().fit(ss.File(path, gaps=["NA"])).n == 2
    assert ss.BayesCategorical().fit(ss.File(path, gaps=[])).n == 4
    assert "NA" in run("fit", "categorical", path, "--no-gaps")[1]


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize("fill", [-999.99, -99.9, -9999, 9999.9, -32768, 1e20, 9.96921e36])
@pytest.mark.parametrize("ending", ["csv", "ndjson", "parquet"])
def test_a_fill_value_is_not_averaged_in(tmp_path, fill, ending):
    frame = pl.DataFrame({"x": [330.0] * 99 + [fill] + [332.0] * 99})
    frame = frame.cast(pl.Float32) if ending == "parquet" else frame
    getattr(frame, f"write_{ending}")(path := tmp_path / f"data.{ending}")
    with pytest.raises(ss.InputError, match=r"(line 10[01]|row 99), column 'x'.*gaps=\["):
        mean(path)
    model = ss.BayesNormal().fit(ss.File(path, gaps=[fill]))
    assert (model.summary.mean, model.n_missing) == (pytest.approx(331), 1)
    assert ss.BayesNormal().fit(ss.File(path, gaps=[])).n == 199


def test_a_fill_value_is_no_exposure(saved):
    path = saved("x,hours / 1,2 / 2,9999 / 3,2")
    with pytest.raises(ss.InputError, match="line 3, column 'hours': 9999 lies far"):
        ss.BayesPoisson().fit(path, exposure="hours")
    assert ss.BayesPoisson().fit(ss.File(path, gaps=[9999]), exposure="hours").n_missing == 1


def test_a_column_that_is_mostly_gaps_is_not_left_out(saved):
    with pytest.raises(ss.InputError, match=r"line 2, column 'b'.*gaps="):
        ss.Gaussian().fit(saved("a,b / 1,? / 2,? / 3,? / 4,5"))


def test_dotted_dates_and_versions_are_not_numbers(saved):
    assert mean(saved("day;version;x / 01.02.2024;1.2.3;1,5 / 13.02.2024;1.10.0;2,5")) == 2


def test_an_empty_column_is_left_out(saved):
    with pytest.warns(ss.ColumnChoiceWarning, match="left out 'notes' as empty"):
        assert ss.Gaussian().fit(saved("a,b,notes / 1,2, / 3,6,")).mean.tolist() == [2, 4]
    assert ss.Gaussian().fit(saved("a,b,, / 1,2,, / 3,6,,")).mean.tolist() == [2, 4]


def test_what_is_no_fill_value(saved):
    for cells in ("-999 / -700 / 200", "999 / 400 / 650", "99 / 1 / 2", "-998 / 1 / 2"):
        assert ss.BayesNormal().fit(saved(f"x / {cells}")).n == 3
    assert mean(ss.File(saved("k;x / a;1,5 / b;-999,90"), gaps="-999,9")) == 1.5
    with pytest.raises(ss.InputError, match="-9999 lies far"):
        mean(ss.File(saved("x / 1 / -999 / -9999"), gaps=[-999]))


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("g,x / a,1 / b,2 / Total: Account,3 / Total: Search,3", 4),
        ("g,x / a,1 / b,2 / Total: Search,1 / Total: Display,2 / Total,3", 6),
        ("g,x / Total,3 / a,1 / b,2", 2),
        ("g,x / a,1 / b,2 / Total,3 / Source: a survey,", 4),
        ("g,x,clicks / a,0.5,10 / b,0.25,30 / Total,0.31,40", 4),
        ("g,x / a,1 / b,2 / Subtotal,3 / c,4 / d,5 / Subtotal,9", 4),
        ("g,x / North total,3 / a,1 / b,2 / South total,9 / c,4 / d,5", 2),
        ("g,x / a,1 / b,2 / All,3", 4),
        ("g,x / a,33 / b,33 / c,33 / Total,100", 5),
        ("g,x / Total Recall,1 / b,2 / c,4 / 合計,7", 5),
        ("g;x / a;1,5 /  / b;2 / Summe;3,5", 5),
        pytest.param(
            "g,x / " + "a,1 / " * 500 + "Subtotal,500 / " + "b,2 / " * 500, 502, id="long"
        ),
    ],
)
def test_rows_of_totals_are_refused(saved, text, line):
    with pytest.raises(ss.InputError, match=f"line {line}: this row holds the totals"):
        mean(saved(text))


def test_what_is_no_row_of_totals(saved):
    firms = "firm,x / Shell,1 / BP,1 / Total,2 / " + "Shell,1 / Total,3 / " * 20
    assert ss.BayesNormal().fit(saved(firms)).n == 43
    assert mean(saved("firm,year,x / Shell,2020,1 / Total,2020,4 / BP,2021,1")) == 2
    assert mean(ss.File(saved("g,x / a,1 / b,2 / Total,3"), comment="Total")) == 1.5
