"""Dicts and frames whose columns are of awkward types."""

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
