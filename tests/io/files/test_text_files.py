"""A file as people save it gives the clean file's result, or an error that names the cause."""

import csv
import gzip
import io
import json
import pickle

import numpy as np
import polars as pl
import pytest
from catalogue import same_tables
from helpers import close
from hypothesis import given, settings
from hypothesis import strategies as st

import suffstat as ss
from suffstat.io.files import delimited
from suffstat.io.files.text import chunks

CLEAN = "site,level\nnorth,1.5\nsouth,1200.25\nnorth,\nnorth,-3\nsouth,4\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "semicolons and decimal commas": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200"),
    "spaced thousands": GERMAN.replace("1200", "1\u00a0200"),
    "quoted thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1200.25", '"1200,25"'),
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("1.5\n", "1.5\r").replace("-3\n", "-3\r\n"),
    "no last line break": CLEAN.rstrip(),
    "titles": "Levels, 2020, by site\nlevel\n\n" + CLEAN,
    "padded titles": "Report,\n,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\nnorth", "\n\n,\n  \nnorth") + "\n\n",
    "NA": CLEAN.replace("north,\n", "north,NA\n"),
    "N/A": CLEAN.replace("north,\n", "north, N/A \n"),
    "spaces": CLEAN.replace(",", " , ").replace("\nn", " \n n"),
    "space before quotes": 'level, site\n1.5, "north"\n1200.25,south\n,north\n-3,north\n4,south',
    "upper-case names": CLEAN.replace("level", "LEVEL"),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "quoted line break": CLEAN.replace("\n", ',"a\n,""b"""\n'),
    "inch marks": CLEAN.replace("\n", ',5" disk\n'),
    "inch marks beside quotes": CLEAN.replace("\n", ',5" disk,"a,b"\n'),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.fixture
def fit(tmp_path):
    def call(text, name="data.csv", model=ss.BayesNormal, columns="level", by="site", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return model().fit(ss.File(tmp_path / name, **options), columns=columns, by=by)

    return call


def expected():
    frame = {
        "site": ["north", "south", "north", "north", "south"],
        "level": [1.5, 1200.25, None, -3, 4],
    }
    return ss.BayesNormal().fit(pl.DataFrame(frame), by="site").table()


@pytest.mark.parametrize("form", SAVED)
def test_forms_of_one_table(fit, form):
    same_tables(fit(SAVED[form]).table(), expected())


@pytest.mark.parametrize(
    "form", ["titles", "padded titles", "separator line", "semicolons and decimal commas", "tabs"]
)
def test_the_header_is_found_without_names(fit, form):
    close(fit(SAVED[form], columns=None, by=None).posterior.mean, 1202.75 / 4)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp932"])
def test_other_encodings_are_named_not_guessed(fit, encoding):
    text = CLEAN.replace("north", "北").encode(encoding)
    assert fit(text, encoding=encoding).groups == ["south", "北"]
    with pytest.raises(ss.InputError, match=r"not utf-8 text.*--encoding"):
        fit(text)


def test_gzip(fit):
    packed = gzip.compress(CLEAN.encode())
    same_tables(fit(packed, "data.csv.gz").table(), expected())
    with pytest.raises(ss.InputError, match=r"data\.csv\.gz: .*ended"):
        fit(packed[:-12], "data.csv.gz")


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,12 cm", "line 64, column 'level': '12 cm' is not a number"),
        ("a,inf", "line 64, column 'level': the value is infinite"),
        ("a,1152921504606846977", "line 64, column 'level': float64 cannot hold"),
        ("a", "line 64: the header has 2 cells, but this row has 1"),
        ("a,1,", "line 64: the header has 2 cells, but this row has 3"),
        ('a,"1,5"', "line 64, column 'level': '1,5' leaves the decimal mark in doubt.*--decimal"),
        ('"a,1', "line 64: this row does not end.*quote"),
    ],
)
def test_a_fault_is_told_by_file_line_and_column(fit, row, message):
    with pytest.raises(ss.InputError, match=rf"data\.csv, {message}"):
        fit('site,level\n"two\nlines",1\n' + "a,1.5\n\n" * 30 + row + "\na,2\n")


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [("1.234", ",", 1234), ("1.234", ".", 1.234), ("1,234", ",", 1.234), ("1,234", ".", 1234)],
)
def test_an_ambiguous_mark_is_not_guessed(fit, cell, decimal, value):
    with pytest.raises(ss.InputError, match="--decimal"):
        fit(f"site;level\na;{cell}\n")
    assert fit(f"site;level\na;{cell}\n", decimal=decimal).summary.mean == value


def test_one_column(fit):
    model = fit('y\n1\n\n""\n2\nNA\n', columns=None, by=None)
    assert (model.n, model.n_missing) == (2, 3)
    with pytest.raises(ss.InputError, match="--decimal"):
        fit("y\n1,5\n2,5\n", columns=None, by=None)
    assert fit("y\n1,5\n2,5\n", columns=None, by=None, decimal=",").summary.mean == 2


def test_a_file_without_a_header(fit):
    with pytest.raises(ss.InputError, match="--header"):
        fit("1.5,2\n3,4\n", model=ss.Gaussian, columns=None, by=None)
    close(fit("1.5,2\n3,4\n", model=ss.Gaussian, columns=None, by=None, header=0).mean, [2.25, 3])


def test_a_decimal_after_many_integers(fit):
    close(fit("site,level\n" + "a,1\n" * 100_000 + "a,2.6\n").summary.mean, 100_002.6 / 100_001)


@pytest.mark.usefixtures("_chunks")
def test_keys_stay_as_they_are_spelled(fit):
    model = fit("site,level\n" + "7,1\n" * 90 + "007,1\nNA,1\n,1\n 7,1\n")
    assert dict(zip(model.groups, model.n, strict=True)) == {"007": 1, "7": 91, "NA": 1, None: 1}
    assert fit("site,level\n10,1\n9,1\n").groups == [9, 10]


@pytest.mark.parametrize("names", [("*", "^a.*$"), ("^a.*$", "*")])
@pytest.mark.parametrize("text", [CLEAN, GERMAN])
def test_names_are_never_patterns(fit, names, text):
    model = fit(
        text.replace("site", names[0]).replace("level", names[1]), by=names[0], columns=names[1]
    )
    assert model.merge(model, again=True).table().get_column(names[0]).to_list() == [
        "north",
        "south",
    ]


@pytest.mark.usefixtures("_chunks")
def test_a_row_of_totals_is_not_an_observation(fit):
    rows = "site,level\n" + "a,1.5\n" * 40
    with pytest.raises(ss.InputError, match="line 42: this row holds the totals"):
        fit(rows + "Grand Total,60\n\n", by=None)
    assert fit(rows + "total,2\n", by=None).n == fit(rows + "b,60\n", by=None).n == 41


def test_yes_and_no(fit):
    model = fit("site,level\na,TRUE\na,false\na, yes\na,No\na,1\na,NA\n", model=ss.BayesBernoulli)
    assert model.table()["n", "n_missing", "successes"].rows() == [(5, 1, 3)]


def test_columns_that_are_unknown_or_named_twice(fit):
    with pytest.raises(ss.InputError, match="no column 'height'; the columns are 'site', 'level'"):
        fit(CLEAN, columns="height")
    with pytest.raises(ss.InputError, match="2 columns are named 'level'"):
        fit("site,level,level\na,1,2\n")
    assert fit("site,Level,level\na,1,2\n").summary.mean == 2


def test_a_line_with_no_end_is_refused(fit, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(chunks, "LONGEST_ROW", 5000)
    monkeypatch.setattr(delimited, "LONGEST_ROW", 5000)
    for start in ("", CLEAN):
        with pytest.raises(ss.InputError, match="does not end within"):
            fit(start + "x" * 10_000)
    with pytest.raises(ss.InputError, match="line 7: this row does not end"):
        fit(CLEAN + '"' + "x\n" * 10_000 + '",1\n')


@pytest.mark.usefixtures("_chunks")
def test_json_lines(fit):
    values = np.random.default_rng(0).normal(size=20) * 1e-7
    lines = [json.dumps({"site": 7, "level": x}) for x in values.tolist()]
    lines += ["", '{"site": "7", "level": NaN}', '{"site": 7}', '{"level": "2", "site": "007"}']
    model = fit("\ufeff" + "\r\n".join(lines), "data.jsonl")
    assert (model.groups, model.n_missing.tolist()) == (["007", "7"], [0, 2])
    close(model[7].summary.mean, values.mean(), 1e-14)
    for last, message in [
        ('{"level": true}', "column 'level': 'true' is not"),
        ('{"level": [1]}', "is not a number"),
        ('{"level"', "not JSON"),
        ("[]", "an object"),
    ]:
        with pytest.raises(ss.InputError, match=rf"data\.jsonl, line 25.*{message}"):
            fit("\n".join([*lines, last]), "data.jsonl")


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.integers(11, 60),
            st.integers(0, 2),
            st.sampled_from([*'",;\n\r\t x-\\\0é\ufeff', "", '""', "\r\n"]),
        ),
        max_size=3,
    )
)
def test_a_mangled_file_gives_its_plain_reading_or_a_clear_error(tmp_path_factory, edits):
    text = CLEAN
    for at, length, new in edits:
        text = text[:at] + new + text[at + length :]
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(text.encode())
    try:
        model = ss.BayesNormal().fit(path, columns="level", by="site")
    except ss.InputError:
        return
    rows = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))[1:]
    values = [
        float(row[1].replace(" ", "").replace(",", "."))
        for row in rows
        if len(row) > 1 and row[1].strip()
    ]
    assert model.n.sum() == len(values)
    close(np.nansum(model.summary.mean[:, 0] * model.n), sum(values), atol=1e-12)


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize("delimiter", "\t;")
def test_a_point_that_could_mark_thousands_is_never_read_two_ways(fit, delimiter):
    def text(*cells):
        return "\n".join(f"{a}{delimiter}{b}" for a, b in [("site", "level"), *enumerate(cells)])

    padding = ["7"] * 60
    for first in ("1.234", "1.5"):
        with pytest.raises(ss.InputError, match="decimal mark"):
            fit(text(*padding, first, *padding, "2,5", *padding))
    found = fit(text(*padding, "1.234,5", *padding, "1.234", "2,5", *padding)).summary.mean
    assert found[found != 7].tolist() == [1234.5, 1234, 2.5]


@pytest.mark.usefixtures("_chunks")
def test_yes_and_no_are_values_but_not_weights(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("won,w\n" + "TRUE,2\nno,1\nNA,1\n1,1\n" * 50)
    plain, weighted = (ss.BayesBernoulli().fit(path, columns="won", weights=w) for w in (None, "w"))
    assert (plain.summary.counts.tolist(), plain.n_missing) == ([50, 100], 50)
    assert weighted.summary.counts.tolist() == [50, 150]
    path.write_text(path.read_text() + "yes,yes\n")
    with pytest.raises(ss.InputError, match="line 202, column 'w': 'yes' is not a number"):
        ss.BayesBernoulli().fit(path, columns="won", weights="w")


@pytest.mark.usefixtures("_chunks")
def test_a_presumed_point_holds_even_where_its_fractions_are_zero(fit):
    for first in ("1.000", " 1.000"):
        rows = [*["a\t7"] * 30, f"a\t{first}", *["a\t7"] * 200, "a\t1,5"]
        with pytest.raises(ss.InputError, match="decimal mark"):
            fit("\n".join(["site\tlevel", *rows]))


def test_a_stray_quote_does_not_swallow_rows(fit):
    with pytest.raises(ss.InputError, match="line 3: a quote is left open"):
        fit('site,level\na,1\n"b,2\nc,3\n"d",4\n')


def test_a_column_with_spaces_between_thousands_is_numeric(fit):
    model = fit("x;y;phone\n1 234,5;2;555 123 4567\n", model=ss.Gaussian, columns=None, by=None)
    assert model.mean.tolist() == [1234.5, 2]


def test_json_floats_may_be_large_but_integers_may_not(fit):
    assert fit('{"site": 1, "level": 6.02e23}', "data.jsonl").summary.mean == 6.02e23
    with pytest.raises(ss.InputError, match=r"2\*\*53"):
        fit('{"site": 1, "level": 9007199254740993}', "data.jsonl")


@pytest.mark.parametrize("stem", ["a-long-sensor-name", "ein längerer Name"])
def test_a_model_keeps_none_of_the_files_other_cells(fit, stem):
    rows = [f"{stem}-{j},{j},SECRET" for j in range(20)]
    model = fit("\n".join(["site,level,note", *rows]))
    assert b"SECRET" not in pickle.dumps(model) + pickle.dumps(model.table())
