import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close

import suffstat as ss

ROWS = np.random.default_rng(0).normal(size=(40, 3)).cumsum(axis=1)
FRAME = pd.DataFrame(ROWS, [f"row {i % 30}" for i in range(40)], ["a", "b", "c"])
FRAME = FRAME.assign(c=(FRAME.c * 100).astype(int), text="x")
GAPPY = FRAME.assign(a=FRAME.a.mask(ROWS[:, 2] > 1), b=FRAME.b.mask(ROWS[:, 2] < -1))
GAPPY = GAPPY[["text", "b", "c", "a"]]
MODELS = [ss.Gaussian, ss.BayesMultivariateNormal, lambda: ss.PCA(1)]


@pytest.fixture(params=MODELS)
def model(request):
    return request.param().fit(FRAME, columns=["a", "b", "c"])


def expected(model):
    return model.impute(GAPPY[["a", "b", "c"]].to_numpy())


def test_a_pandas_frame_keeps_its_index_order_and_other_columns(model):
    before = GAPPY.copy()
    filled = model.impute(GAPPY)
    pd.testing.assert_frame_equal(filled.mask(GAPPY.isna()), before)
    pd.testing.assert_frame_equal(GAPPY, before)
    close(filled[["a", "b", "c"]], expected(model))
    assert np.isfinite(expected(model)).all()
    assert list(model.impute(GAPPY[:0])) == list(GAPPY)


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        (pl.from_pandas, pl.DataFrame),
        (lambda x: pl.from_pandas(x).lazy(), pl.DataFrame),
        (lambda x: pa.Table.from_pandas(x, preserve_index=False), pa.Table),
        (lambda x: pa.RecordBatch.from_pandas(x, preserve_index=False), pa.RecordBatch),
        (lambda x: dd.from_pandas(x, 3, sort=False), dd.DataFrame),
        (lambda x: x.convert_dtypes(), pd.DataFrame),
    ],
)
def test_every_frame_gives_one_of_its_library(model, form, kind):
    filled = model.impute(form(GAPPY))
    assert isinstance(filled, kind)
    filled = pl.DataFrame(filled.compute() if kind is dd.DataFrame else filled)
    assert filled.columns == list(GAPPY)
    close(filled["a", "b", "c"].to_numpy(), expected(model))


def test_other_data_gives_an_array(model, tmp_path):
    GAPPY.to_csv(tmp_path / "rows.csv", index=False)
    rows = GAPPY[["a", "b", "c"]].to_numpy()
    close(model.impute(tmp_path / "rows.csv"), expected(model))
    close(model.impute(da.from_array(rows, (15, 3))).compute(), expected(model))
    close(model.impute([np.nan] * 3), FRAME[["a", "b", "c"]].mean())
    with pytest.raises(ss.InputError, match="row 0, column 'b': the value is infinite"):
        model.impute(GAPPY.assign(b=np.inf))


def test_columns_named_by_numbers_and_the_items_of_lists():
    rows = GAPPY[["a", "b", "c"]].to_numpy()
    model = ss.Gaussian(missing="em")
    close(model.fit(pd.DataFrame(rows)).impute(pd.DataFrame(rows)), model.impute(rows))
    lists = pl.DataFrame({"v": rows})
    filled = model.fit(lists).impute(lists)
    assert filled.columns == ["v[0]", "v[1]", "v[2]"]
    close(filled.to_numpy(), model.impute(rows))


def test_the_gaps_of_a_new_group_stay_null():
    frame = pl.from_pandas(GAPPY)
    model = ss.Gaussian(missing="em").fit(frame, by="text")
    assert model.impute(frame).null_count().row(0) == (0, 0, 0, 0)
    other = frame.with_columns(text=pl.lit("y"))
    assert model.impute(other).equals(other)


def test_a_covariance_from_too_few_rows_fills_nothing():
    for model in (ss.Gaussian(), ss.PCA()):
        with pytest.raises(ss.UndefinedError, match="no density"):
            model.fit(ROWS[:3]).impute([[np.nan, 0, 0]])


@pytest.mark.parametrize("make", MODELS[:2])
def test_conditions_are_given_by_name(make):
    model = make().fit(FRAME, columns=["a", "b", "c"])
    by_position = model.distribution.condition({2: 50, 0: 1})
    for given in (model, model.distribution):
        assert given.condition({"c": 50, "a": 1}) == by_position
        assert given.condition(pd.Series({"c": 50, "a": 1})).names == ("b",)
        with pytest.raises(ss.InputError, match="no column 'd'"):
            given.condition({"d": 0})
    close(model.condition({"c": 50}).marginal("b").mean, model.impute([np.nan, np.nan, 50])[1])
    with pytest.raises(ss.InputError, match="given twice"):
        model.condition({"a": 0, "A": 1})


def test_values_to_condition_on_must_have_shapes_that_fit():
    with pytest.raises(ss.InputError, match="do not fit each other"):
        ss.Gaussian().fit(ROWS).condition({0: [1, 2], 1: [1, 2, 3]})
    with pytest.raises(ss.InputError, match=r"do not fit a batch of \(4,\)"):
        ss.Gaussian().fit(ROWS, by=np.arange(40) % 4).condition({0: [1, 2]})


@pytest.mark.parametrize("gap", [None, pd.NA])
def test_a_pandas_column_of_nothing_but_gaps_is_not_taken_for_text(model, gap):
    filled = model.impute(pd.DataFrame([{"a": gap, "b": 1.0, "c": 2.0}]))
    close(filled, model.impute([[np.nan, 1.0, 2.0]]))
