"""The options of a file, and how a model's earlier ones serve as defaults."""

import json
import pickle

import polars as pl
import pytest

import suffstat as ss
from suffstat.io.request import Names, Request
from suffstat.io.sources import tables


def read(source, earlier):
    """The values, and the options that a model would then remember."""
    told = []
    known = Names(columns=("x",))._replace(reading=earlier)
    request = Request("number", known=known, on_file=lambda file, _: told.append(file.options()))
    (table,) = tables(source, request)
    return pl.Series(table[:, :][:, 0], nan_to_null=True).to_list(), json.loads(json.dumps(told[0]))


def test_earlier_options_are_defaults_that_can_be_set_back(saved):
    path = saved("k;x / a;7 / a;1.500 / #b;-1")
    values, earlier = read(ss.File(path, decimal=",", skip=1, gaps=[-1]), None)
    assert (values, earlier) == ([1500, None], {"decimal": ",", "skip": 1, "gaps": [-1]})
    assert read(path, earlier) == (values, earlier)
    assert read(ss.File(path, skip=0, gaps=None), earlier)[0] == [7, 1500, -1]
    assert read(ss.File(path, comment="#"), earlier) == ([1500], earlier | {"comment": "#"})


def test_only_gaps_pass_to_a_file_of_another_format(saved, tmp_path):
    pl.DataFrame({"x": [7, 1, -1]}).write_excel(tmp_path / "book.xlsx")
    _, earlier = read(ss.File(tmp_path / "book.xlsx", skip=1, gaps=[-1]), None)
    assert read(saved("x / 7 / 1 / -1"), earlier) == ([7, 1, None], earlier)
    assert read(tmp_path / "book.xlsx", earlier) == ([1, None], earlier)
    assert read(saved('{"x": 1}', "a.jsonl"), {"encoding": "utf-16"})[0] == [1]


def test_a_file_keeps_its_options_when_it_is_sent_to_another_process():
    file = pickle.loads(pickle.dumps(ss.File("a.csv", quote=None)))
    assert (file.options(), file.quote, file.encoding) == ({"quote": None}, None, "utf-8")


@pytest.mark.parametrize(
    "option",
    [
        {"skip": -1},
        {"header": "1"},
        {"quote": "''"},
        {"delimiter": '"'},
        {"gaps": [None]},
        {"decimal": ";"},
        {"encoding": "x"},
    ],
)
def test_options_that_make_no_sense(option):
    with pytest.raises(ss.InputError, match=next(iter(option))):
        ss.File("a.csv", **option)


def test_the_options_on_the_command_line(saved, run):
    path = saved('k x / - cm / "a 1 / # b / b - / b -999.99 / c ? / c 3')
    options = [
        "--delimiter",
        " ",
        "--skip",
        1,
        "--comment",
        "#",
        "--quote",
        "none",
        "--header",
        "auto",
    ]
    gaps = ["--gaps", "-", "--gaps", "-999.99", "--gaps", "?"]
    status, out, _ = run("fit", "normal", path, *options, *gaps, "--format", "json")
    assert (status, *map(json.loads(out)[0].get, ["n", "n_missing", "mean"])) == (0, 2, 3, 2)
