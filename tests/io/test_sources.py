"""Frames, streams and the files that are not text."""

import datetime
import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from catalogue import same_tables
from helpers import B, close

import suffstat as ss
from suffstat.io import batching
from suffstat.io.memory import lazy_frames

FRAME = pl.DataFrame(
    {
        "key": list("ababab"),
        "x": [1, 2, 4, 7, 3, 3],
        "y": [0.5, 1e-12 / 3, 2, 1, 8, 5],
        "w": [1, 2, 1, 3, 1, 1],
    },
)
ROLES = {"columns": ["x", "y"], "by": "key", "weights": "w"}


def written(suffix, write):
    def make(folder):
        write(folder / f"data{suffix}")
        return str(folder / f"data{suffix}")

    return make


def halves(folder):
    FRAME[:3].write_csv(folder / "part[1].csv")
    FRAME[3:, ::-1].write_parquet(folder / "part[2].parquet")
    return folder


SOURCES = {
    "pandas": lambda _: FRAME.to_pandas(),
    "pandas, nullable": lambda _: FRAME.to_pandas().convert_dtypes(),
    "pandas, arrow": lambda _: FRAME.to_pandas(use_pyarrow_extension_array=True),
    "pandas, objects": lambda _: FRAME.to_pandas().astype(object),
    "pandas, categories": lambda _: FRAME.to_pandas().astype({"key": "category"}),
    "polars, lazy": lambda _: FRAME.lazy(),
    "polars, chunks": lambda _: pl.concat([FRAME[:1], FRAME[1:]], rechunk=False),
    "polars, decimals": lambda _: FRAME.cast({"x": pl.Decimal(9, 2), "key": pl.Enum(["b", "a"])}),
    "arrow": lambda _: FRAME.to_arrow(),
    "arrow batch": lambda _: FRAME.to_arrow().to_batches()[0],
    "arrow reader": lambda _: FRAME.to_arrow().to_reader(2),
    "dict": lambda _: FRAME.to_dict(as_series=False),
    "records": lambda _: FRAME.to_numpy(structured=True),
    "iterator": lambda _: FRAME.iter_slices(4),
    "list of frames": lambda _: [FRAME[:0], FRAME[:2].to_pandas(), FRAME[2:]],
    "parquet": written(".parquet", FRAME.write_parquet),
    "json lines": written(".jsonl", FRAME.write_ndjson),
    "xlsx": written(".xlsx", FRAME.write_excel),
    "npy": written(".npy", lambda path: np.save(path, FRAME.to_numpy(structured=True))),
    "glob": lambda folder: halves(folder) / "part*",
    "list of paths": lambda folder: [str(path) for path in sorted(halves(folder).iterdir())],
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_model(source, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_frames, "BATCH_BYTES", 128)
    model = ss.Gaussian().fit(SOURCES[source](tmp_path), **ROLES)
    expected = ss.Gaussian().fit(FRAME, **ROLES)
    same_tables(model.table(), expected.table(), 1e-13)
    close(model.log_pdf(SOURCES[source](tmp_path)), expected.log_pdf(FRAME))
    scored = model.score_table(SOURCES[source](tmp_path))
    assert scored["key"].to_list() == FRAME["key"].to_list()


def test_a_long_frame_is_read_in_blocks(monkeypatch):
    monkeypatch.setattr(batching, "_BATCH_CELLS", 512)
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    frame, weights, by = pl.DataFrame(rows), np.arange(2000) % 3, np.arange(2000) // 700
    model, plain = (ss.Gaussian().fit(x, weights=weights, by=by) for x in (frame, rows))
    close(model.cov, plain.cov)
    close(model.log_pdf(frame, by=by), plain.log_pdf(rows, by=by))
    frame[1500, 1] = np.inf
    with pytest.raises(ss.InputError, match="row 1500, column 'column_1'"):
        ss.Gaussian().fit(frame)


def test_nulls_of_every_library():
    for column in (
        pd.Series([1, None, 3], dtype="Int64"),
        pl.Series([1, None, 3]),
        pa.array([1, None, 3]),
    ):
        for data in (
            column,
            pa.table({"x": [1, None, 3]}),
            pd.DataFrame({"x": pd.Series([1, pd.NA, 3], dtype="Int64")}),
        ):
            model = ss.BayesNormal().fit(data)
            assert (model.n, model.n_missing, model.posterior.mean) == (2, 1, 2)
    for truths in (pl.Series([True, None]), pd.Series([True, None], dtype="boolean")):
        for data in (truths, truths.to_frame()):
            assert ss.BayesBernoulli().fit(data).table()["n", "n_missing", "successes"].rows() == [
                (1, 1, 1)
            ]
    for long in (
        pl.Series([2**60 + 1, None]),
        pd.Series([2**60 + 1, None], dtype="Int64"),
        pa.array([2**60 + 1, None]),
    ):
        with pytest.raises(ss.InputError, match="cannot hold"):
            ss.BayesNormal().fit(long)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FRAME, "numbers are needed in 'key'"),
        ([[1, 2], [3]], "rows of one length"),
        ([[1, 2], [3, "4"]], "row 1, column 1: '4' is not a number"),
        (B * 1j, "real numbers"),
        (np.zeros((2, 2), "datetime64[s]"), "real numbers"),
        (np.zeros((2, 2, 2)), "one or two dimensions"),
        (object(), "not a number"),
        ("nowhere/*.csv", "there is no file"),
        ("https://example.invalid/data.csv", "only local files"),
    ],
)
def test_data_that_cannot_be_read(data, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.Gaussian().fit(data)


@pytest.mark.parametrize("suffix", [".parquet", ".npy", ".xlsx", ".jsonl", ".csv.gz"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, suffix):
    (tmp_path / f"data{suffix}").write_text("x,y\n1,2\n")
    with pytest.raises(ss.InputError, match=f"data{suffix}"):
        ss.Gaussian().fit(tmp_path / f"data{suffix}")


def test_npy(tmp_path):
    np.save(tmp_path / "rows.npy", np.asfortranarray(B, ">f4"))
    close(ss.Gaussian().fit(tmp_path / "rows.npy").mean, [2, 1.5])
    assert ss.BayesNormal().fit(tmp_path / "rows.npy", columns="x1").posterior.mean == 1.5
    np.save(tmp_path / "pickled.npy", np.array([None]))
    with pytest.raises(ss.InputError, match="numbers or text"):
        ss.BayesNormal().fit(tmp_path / "pickled.npy")


def test_a_wide_file_needs_no_summary(tmp_path):
    rows = np.random.default_rng(0).normal(size=(6, 200_000))
    np.save(tmp_path / "wide.npy", rows)
    close(ss.PCA(2).fit(tmp_path / "wide.npy").components_, ss.PCA(2).fit(rows).components_)


def test_workbooks(tmp_path):
    def fit(last, second_sheet=("notes",), **options):
        with xlsxwriter.Workbook(
            tmp_path / "book.xlsx", {"default_date_format": "yyyy-mm-dd"}
        ) as book:
            sheet, day = book.add_worksheet("data"), datetime.date(2020, 1, 2)
            rows = [["Report"], [], ["day", "x"], *[[day, 1]] * 1100, [], [day, "NA"]]
            for at, row in enumerate(rows, 1):
                sheet.write_row(at, 1, row)
            sheet.write(len(rows) + 1, 1, day)
            sheet.write(len(rows) + 1, 2, *last)
            book.add_worksheet("other").write_row(0, 0, second_sheet)
        return ss.BayesNormal().fit(
            ss.File(tmp_path / "book.xlsx", **options), columns="x", by="day"
        )

    assert fit([" 1 "]).table()["day", "n", "n_missing"].rows() == [("2020-01-02", 1101, 1)]
    for last in (["n.d."], ["=1/0", None, "#DIV/0!"]):
        with pytest.raises(ss.InputError, match=r"book\.xlsx, line 1107, column 'x'.*not a number"):
            fit(last)
    with pytest.raises(ss.InputError, match="--sheet"):
        fit([1], ("day", "x"))
    assert fit([1], ("day", "x"), sheet="data").n == 1101


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_stored_number_is_not_read_by_the_decimal_mark_of_text(tmp_path, decimal):
    cells = [1.234, "2,5", 0.1 + 0.2, "1.234,5"]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x", *cells])
    (tmp_path / "plain.jsonl").write_text('{"x": 1.234}')

    def values(name):
        file = ss.File(tmp_path / name, decimal=decimal)
        return ss.BayesNormal().fit([0, 1]).score_table(file)["x"].to_list()

    assert values("book.xlsx") == pytest.approx([1.234, 2.5, 0.3, 1234.5], rel=1e-15)
    assert values("plain.jsonl") == [1.234]
    (tmp_path / "rows.jsonl").write_text('{"x": "1.234,5"}\n{"x": 1.234}')
    assert values("rows.jsonl") == [1234.5, 1.234]


def test_an_error_names_its_own_file_among_many_that_are_read_together(tmp_path):
    for day in range(6):
        (tmp_path / f"{day}.csv").write_text(f"w,x\n1,2\n\n{-1 if day == 4 else 1},3\n")
    (tmp_path / "2.csv").write_text("x,w\n20,1\n")
    with pytest.raises(ss.InputError, match=r"4\.csv, line 4, weights"):
        ss.BayesNormal().fit(tmp_path / "*.csv", columns="x", weights="w")
    assert ss.BayesNormal().fit(tmp_path / "*.csv", columns="x").summary.mean == 45 / 11


def test_a_lazy_frame_computes_only_the_columns_that_are_used():
    frame = pl.LazyFrame({"x": [1.0, 3.0], "text": ["a", "b"]})
    model = ss.BayesNormal().fit(frame.with_columns(pl.col("text").cast(int)), columns="x")
    assert model.summary.mean == 2
    assert model.score_table(frame).columns[:2] == ["x", "text"]


def test_wide_files_need_no_square_summary_however_they_are_named(tmp_path):
    rows = np.random.default_rng(0).normal(size=(6, 1100))
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path, part in zip(paths, np.split(rows, 2), strict=True):
        pl.DataFrame(part).write_csv(path)
    for named in (paths, list(map(str, paths)), tmp_path / "*.csv"):
        pca = ss.PCA(2).fit(named)
        np.testing.assert_allclose(pca.components_, ss.PCA(2).fit(rows).components_, atol=1e-12)
        with pytest.raises(ss.UndefinedError, match="no d x d summary"):
            _ = pca.summary


@pytest.mark.parametrize("spellings", [("1", "1.0"), ("true", "True")])
def test_keys_match_however_the_files_are_ordered_and_batched(tmp_path, spellings):
    plain, other = spellings
    paths = [tmp_path / f"{j}.csv" for j in range(4)]
    for path, keys in zip(paths, [[plain, "A"], [other], [other, "A"], ["A"]], strict=True):
        path.write_text("k,x\n" + "".join(f"{key},1\n" for key in keys))
    for order in itertools.permutations(paths):
        updated = ss.BayesNormal()
        for path in order:
            _ = updated.partial_fit(path, by="k").n
        for model in (updated, ss.BayesNormal().fit(list(order), by="k")):
            assert (len(model.groups), model[plain].n, model[other].n) == (2, 3, 3)


def test_number_types_of_arrow_and_of_pandas_on_arrow():
    odd = {
        "wide": pa.array([Decimal("1.5"), None, Decimal(2)], pa.decimal256(10, 2)),
        "whole": pa.array([1, None, 4]),
        "flag": pa.array([True, None, False]),
    }
    for data in (pa.table(odd), pa.table(odd).to_pandas(types_mapper=pd.ArrowDtype)):
        assert ss.Gaussian().fit(data).mean.tolist() == [1.75, 2.5, 0.5]
    long = pd.DataFrame({"x": [2**53 + 1, None], "y": [0.5, 1]}, dtype=object)
    with pytest.raises(ss.InputError, match=r"2\*\*53"):
        ss.Gaussian().fit(long.convert_dtypes(dtype_backend="pyarrow"))


def test_a_long_integer_typed_as_text_in_a_workbook_is_not_rounded(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x", 1e20, "9007199254740993"])
    with pytest.raises(ss.InputError, match=r"line 3.*2\*\*53"):
        ss.BayesNormal().fit(tmp_path / "book.xlsx")
