"""Rows and cells, against Python's own csv, whichever of the two readers takes a chunk."""

import csv
import io
import os
import threading

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import suffstat as ss
from suffstat.io.files.text import chunks
from suffstat.io.files.text.splitting import Dialect

CELLS = st.sampled_from(["a", "b", "", '"a"', '"a,b"', '5"', '"', '""', '"a""b"', ' "a"'])


@settings(max_examples=600)
@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=4), min_size=1, max_size=3),
    st.sets(st.integers(0, 2), min_size=1),
)
@example([["a", "b"], ["a", "b", "a", "b"]], {0})
@example([["a", "b", "a"], ['"a,b"', "a"]], {0, 1, 2})
def test_polars_is_believed_only_where_it_agrees_with_python(rows, wanted):
    text = "".join(",".join(row) + "\n" for row in rows)
    columns = Dialect(",", '"', None).columns(
        text.encode(), 3, dict.fromkeys(wanted, pl.String), False
    )
    if columns is not None:
        right = list(csv.reader(io.StringIO(text), skipinitialspace=True))
        assert {len(row) for row in right} == {3}
        assert [x.fill_null("").to_list() for x in columns] == [
            [x[j] for x in right] for j in wanted
        ]


@pytest.mark.parametrize("text", ['"a,b",1,\n"c",2,x\r\n', 'a,1,5" disk\nb,2,6" disk\n'])
def test_ordinary_quotes_and_gaps_do_not_need_the_slow_reader(text):
    assert Dialect(",", '"', None).columns(text.encode(), 3, {1: pl.Float64}, False)[0].sum() == 3


@pytest.mark.usefixtures("_chunks")
@settings(max_examples=20)
@given(
    st.lists(st.text('ab ,"\né5#', max_size=40).map("x{}x".format), min_size=1, max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_cells_are_those_that_python_wrote(tmp_path, notes, quoting, end):
    with open(tmp_path / "data.csv", "w", newline="", encoding="utf-8") as out:
        rows = [("x", "note"), *enumerate(notes * 12)]
        csv.writer(out, quoting=quoting, lineterminator=end).writerows(rows)
    model = ss.BayesNormal().fit([0, 1, 3])
    scored = model.score_table(ss.File(tmp_path / "data.csv", quote='"'), columns="x")
    assert scored["x", "note"].rows() == rows[1:]


def test_numbers_are_rounded_as_python_rounds_them(saved):
    rng = np.random.default_rng(0)
    cells = [f"{x:.{digits}f}" for digits in range(25) for x in 10 ** rng.uniform(-3, 12, 40)]
    model = ss.BayesNormal().fit([0, 1, 3])
    for mark in ".,":
        path = saved("k;x\n" + "\n".join(f"a;{x.replace('.', mark)}" for x in cells))
        found = model.score_table(ss.File(path, decimal=mark), columns="x")["x"]
        assert found.to_list() == list(map(float, cells))


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize("rows", ["1,a / 2,b,c,d", "1,a,b,c / 2,b", "1,a,b, / 2,b,c", '1,"a,b"'])
def test_rows_of_the_wrong_length_are_found_in_columns_that_are_not_used(saved, rows):
    with pytest.raises(ss.InputError, match="line 202: the header has 3 cells"):
        ss.BayesNormal().fit(saved("x,a,b / " + "1,a,b / " * 200 + rows), columns="x")


def test_a_row_that_starts_like_compressed_data(saved):
    assert ss.BayesNormal().fit(saved("k,x / x^,1 / b,3")).summary.mean == 2


def test_a_cell_beyond_the_limit_of_pythons_reader(saved):
    before = csv.field_size_limit()
    path = saved(f'x,note / 1,"{"a" * 200_000}\nb" / 3,c')
    assert (ss.BayesNormal().fit(path).summary.mean, csv.field_size_limit()) == (2, before)


@pytest.mark.usefixtures("_chunks")
def test_ditto_marks_are_not_quotes_around_whole_rows(saved):
    path = saved('x\tnote / 1\tdry / 2\t" / 3\t" / 4\twet / 5\twet')
    with pytest.raises(ss.InputError, match=r"line 3: a quote .*quote=None"):
        ss.BayesNormal().fit(path)
    assert ss.BayesNormal().fit(ss.File(path, quote=None)).n == 5
    assert ss.BayesNormal().fit(ss.File(path, quote='"')).n == 4
    assert ss.BayesNormal().fit(saved('x,note / 1,"Dear A\nwell, no" / 2,b')).n == 2
    other = ss.File(saved("k,x / 'a,b',1 / c,3"), quote="'")
    assert ss.BayesNormal().fit(other, by="k").groups == ["a,b", "c"]


@pytest.mark.usefixtures("_chunks")
def test_comments(saved):
    path = saved("day,x / mon,1 / #tue,900 / wed,3")
    assert ss.BayesNormal().fit(path).summary.mean == pytest.approx(904 / 3)
    assert ss.BayesNormal().fit(ss.File(path, comment="#")).summary.mean == 2
    text = '# so,"it / ' * 150 + 'day,x / "#1",1 /  # a,"b / "c\n# d",2 / ' + "e,3 / # f / " * 50
    assert ss.BayesNormal().fit(ss.File(saved(text), comment="#")).n == 52
    with pytest.raises(ss.InputError, match="line 256, column 'x'"):
        ss.BayesNormal().fit(ss.File(saved(text + "g,h"), comment="#"))
    with pytest.raises(ss.InputError, match=r"line 3: .*--comment"):
        ss.BayesNormal().fit(saved("day,x / mon,1 / # late / wed,3"))


@pytest.mark.usefixtures("_chunks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_in_one_column_an_empty_line_between_values_is_a_gap(saved, end):
    path = saved(("x\n" + "1\n\n\n3\n" * 100 + "\n" * 200).replace("\n", end).encode())
    model = ss.BayesNormal().fit(path)
    assert (model.n, model.n_missing) == (200, 200)
    with pytest.raises(ss.InputError, match="line 3"):
        ss.BayesNormal(missing="error").fit(path)


def test_a_number_that_is_half_written_is_left_for_next_time(saved, monkeypatch):
    path = saved(b"x\n997.1\n997.5\n99")
    assert ss.BayesNormal().fit(path).n == 3

    def write_on(_):
        with open(path, "ab") as log:
            log.write(b"7.3\n")

    monkeypatch.setattr(chunks.time, "sleep", write_on)
    model = ss.BayesNormal().fit(path)
    assert (model.n, model.summary.mean) == (2, pytest.approx(997.3))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_to_its_end(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["x\n1\n3"], daemon=True).start()
    assert ss.BayesNormal().fit(pipe).summary.mean == 2
