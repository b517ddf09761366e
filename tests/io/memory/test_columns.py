"""Which columns a call takes: the items of lists, numbers among categories, and surprises."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import B, close

import suffstat as ss
from suffstat.errors import ColumnChoiceWarning, SkippedRowsWarning
from suffstat.io.request import Request
from suffstat.io.sources import tables

EMBEDDED = pl.DataFrame({"id": [10, 500, 70, 9000], "vector": B.tolist()})


def as_file(kind):
    def write(frame, folder):
        getattr(frame, f"write_{kind}")(folder / f"data.{kind}")
        return folder / f"data.{kind}"

    return write


FORMS = {
    "polars": lambda frame, _: frame,
    "lazy": lambda frame, _: frame.lazy(),
    "arrow": lambda frame, _: frame.to_arrow(),
    "pandas, arrays": lambda frame, _: frame.to_pandas(),
    "pandas, lists": lambda frame, _: pd.DataFrame(frame.to_dict(as_series=False)),
    "dict": lambda frame, _: frame.to_dict(as_series=False),
    "parquet": as_file("parquet"),
    "json lines": as_file("ndjson"),
}


@pytest.fixture(params=FORMS)
def form(request, tmp_path):
    return lambda frame: FORMS[request.param](frame, tmp_path)


@pytest.mark.parametrize("kind", [pl.List(pl.Float64), pl.Array(pl.Float32, 2)])
def test_the_items_of_a_list_are_columns(form, kind):
    data, plain = form(EMBEDDED.cast({"vector": kind})), ss.Gaussian().fit(B)
    for columns in (None, "vector", ["Vector"]):
        model = ss.Gaussian().fit(data, columns=columns)
        close(model.cov, plain.cov)
        close(model.log_pdf(data), plain.log_pdf(B))
    assert model.score_table(data)["id"].cast(int).to_list() == EMBEDDED["id"].to_list()
    close(ss.Gaussian().fit(data, columns=["vector", "id"]).mean, [2, 1.5, 2395])


def test_a_list_of_another_length_is_refused_and_a_null_one_is_a_gap(form):
    model = ss.Gaussian().fit(EMBEDDED)
    with pytest.raises(ss.InputError, match=r"(row 1|line 2).*3 items, not 2"):
        ss.Gaussian().fit(form(pl.DataFrame({"vector": [[1.5, 2], [1.5, 2, 3]]})))
    with pytest.raises(ss.InputError, match="3 items, not 2"):
        model.log_pdf(form(pl.DataFrame({"vector": [[1.5, 2, 3]]})))
    model = ss.Gaussian().fit(form(pl.DataFrame({"vector": [None, *B.tolist()]})))
    assert (model.n, model.n_missing) == (4, 1)


def test_a_wide_list_needs_no_square_summary():
    rows = np.random.default_rng(0).normal(size=(6, 1100))
    close(
        ss.PCA(2).fit(pl.DataFrame({"v": rows})).components_,
        ss.PCA(2).fit(rows).components_,
        atol=1e-12,
    )


def test_lists_that_only_pythons_parser_reads(tmp_path):
    lines = [json.dumps({"v": row}) for row in [*B.tolist(), [np.nan, 1]]]
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines))
    with pytest.warns(SkippedRowsWarning):
        close(ss.Gaussian().fit(path).mean, [2, 1.5])
    path.write_text("\n".join([*lines, '{"v": [1, "a"]}']))
    with pytest.raises(ss.InputError, match="line 6, column 'v': this is not a list of numbers"):
        ss.Gaussian().fit(path)


@pytest.mark.parametrize(
    ("name", "cells", "told"),
    [
        ("user_id", [7, 8, 9, 10], "took 'user_id' as data"),
        ("length", ["12 cm", "3 cm", "4 cm", "1 m"], "left out 'length'"),
        ("dose", ["low", "high", "NA", "5"], "left out 'dose'"),
        ("tokens", [[1, 2], [3], [4], [5]], "left out 'tokens'"),
    ],
)
def test_a_surprising_choice_is_told_once(tmp_path, name, cells, told):
    frame = pl.DataFrame({name: cells, "x": B[:, 0], "y": B[:, 1]})
    for day in range(2):
        (frame.write_parquet if name == "tokens" else frame.write_csv)(tmp_path / str(day))
    with pytest.warns(ColumnChoiceWarning, match=told) as caught:
        ss.Gaussian().fit(tmp_path)
    assert len(caught) == 1
    ss.Gaussian().fit(tmp_path, columns=["x", "y"]).log_pdf(tmp_path)


def test_names_and_dates_are_left_out_in_silence(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "name,day,hour,paid\nA1,2020-01-02,10:00,1\nb,2020-01-03,9:00,3\n"
    )
    assert ss.BayesNormal().fit(path).summary.mean == 2


@pytest.mark.parametrize("make", [*FORMS.values(), as_file("csv")])
@pytest.mark.parametrize("columns", [None, ["x", "paid", "colour"]])
def test_a_mixed_request_takes_numbers_truths_and_categories(tmp_path, make, columns):
    frame = pl.DataFrame({"x": [1, 2], "paid": [True, False], "colour": ["red", "blue"]})
    (table,) = tables(make(frame, tmp_path), Request("rows", columns, mixed=True))
    assert (table.names.labels("rows"), table[:, :].tolist()) == (["colour"], [[1, 1], [2, 0]])


def test_later_files_have_the_categories_of_the_first(tmp_path):
    (tmp_path / "a.csv").write_text("paid,size\nyes,S\nno,M\n")
    (tmp_path / "b.csv").write_text("size,paid\n38,1\n")
    found = list(tables(tmp_path, Request("rows", mixed=True)))
    assert [(x.names.labels("rows"), x[:, :].sum()) for x in found] == [(["size"], 1)] * 2
