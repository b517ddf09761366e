"""Dicts and frames whose columns are of awkward types."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from helpers import close

import suffstat as ss

DAYS = pd.date_range("2020-01-01", periods=2).repeat(2)
ODD = {
    "complex": np.array([1, 1, 2j, 2j]),
    "period": DAYS.to_period("D"),
    "interval": pd.cut([1, 1, 5, 5], 2).astype("interval"),
    "sparse dates": pd.arrays.SparseArray(DAYS),
}


def test_a_dict_of_series_whose_indexes_differ_is_refused():
    x = pd.Series([1.0, 2, 3, 4])
    with pytest.raises(ss.InputError, match="'y' and column 'x' have different indexes"):
        ss.Gaussian().fit({"x": x, "y": (2 * x).iloc[::-1]})
    assert ss.Gaussian().fit({"x": x, "y": 2 * x}).cov[0, 1] == 2.5


def test_a_dict_of_lists_of_several_types():
    close(ss.BayesNormal().fit({"x": [1, 2.5, 3]}).summary.mean, 6.5 / 3)
    assert ss.BayesNormal().fit({"x": np.ma.masked_equal([1, -9999, 3], -9999)}).summary.mean == 2
    for cells, cause in ([1, 2.5, "a"], "'a' is not a number"), ([2**60 + 1, 2.5], r"2\*\*53"):
        with pytest.raises(ss.InputError, match=cause):
            ss.BayesNormal().fit({"x": cells})


@pytest.mark.parametrize("kind", ODD)
def test_a_column_that_is_not_real_numbers(kind):
    frame = pd.DataFrame({"odd": ODD[kind], "x": [1.0, 3, 10, 30]})
    for options in ({}, {"columns": "odd"}, {"columns": "x", "weights": "odd"}):
        with pytest.raises(ss.InputError, match="numbers are needed in 'odd'"):
            ss.Gaussian().fit(frame, **options)
    model = ss.BayesNormal().fit(frame, by="odd")
    assert sorted(model.summary.mean[:, 0]) == [2, 20]
    assert len(model.score_table(frame)) == 4


def test_a_sparse_column_of_numbers():
    assert (
        ss.BayesNormal().fit(pd.DataFrame({"x": pd.arrays.SparseArray([0, 0, 6.0])})).summary.mean
        == 2
    )


def test_keys_whose_index_differs_are_refused():
    x, keys = pd.Series([1.0, 2, 3, 4]), pd.Series(list("aabb")).iloc[::-1]
    for data, by in (x, {"k": keys}), ({"x": x}, keys), ({"x": x}, {"k": keys}):
        with pytest.raises(ss.InputError, match="different indexes"):
            ss.BayesNormal().fit(data, by=by)


def test_a_list_of_masked_rows():
    rows = list(np.ma.masked_equal([[1.0, 2], [-9999, 3], [3, 8]], -9999))
    with pytest.warns(ss.SkippedRowsWarning):
        model = ss.Gaussian().fit(rows)
    assert (model.mean.tolist(), model.n_missing) == ([2, 5], 1)


def test_keys_in_units_of_seven_days():
    weeks = DAYS.to_numpy().astype("datetime64[7D]")
    for data, by in ([1.0, 2, 3, 4], weeks), ({"x": [1.0, 2, 3, 4], "week": weeks}, "week"):
        assert ss.BayesNormal().fit(data, by=by).groups == [date(2019, 12, 26), date(2020, 1, 2)]


def test_a_list_of_dicts_is_a_table():
    model = ss.BayesNormal().fit([{"k": "a"}, {"k": "a", "x": 1}, {"x": 2.5, "k": "a"}], by="k")
    assert (model.summary.mean, model.n_missing) == (1.75, 1)


def test_a_column_of_truths_is_ones_and_zeros():
    frame = {"paid": [True, False, True, True], "x": [1.0, 2, 3, 6]}
    assert ss.Gaussian().fit(frame).mean.tolist() == [0.75, 3]
    assert ss.BayesNormal().fit(frame, columns="paid").summary.mean == 0.75
    assert ss.BayesNormal().fit(frame, weights="paid").n == 3
    assert ss.BayesBernoulli().fit(frame, columns="paid").summary.counts.tolist() == [1, 3]
