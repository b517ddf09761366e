"""One rule says when two labels are the same: for keys and categories, in any batch or source."""

import datetime as dt
import multiprocessing
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close

import suffstat as ss
from suffstat.keys.matching import tidy

DAY, NOON = dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 12)
SAME = [
    ("b", "b ", "\u00a0b\t"),
    ("café", "cafe\u0301"),
    (True, "true", "True", "TRUE"),
    (7, 7.0, "7", "7.0", " 7"),
    (1e-5, "0.00001", "1e-05"),
    (1e-7, "1e-07", "1e-7"),
    (1e22, "1e+22"),
    (0.1, np.float32(0.1), "0.1"),
    (DAY, dt.datetime(2020, 1, 2), "2020-01-02", "2020-01-02T00:00:00.000000"),
    (NOON, "2020-01-02 12:00", "2020-01-02T12:00:00", np.datetime64("2020-01-02T12", "ns")),
    (NOON.replace(tzinfo=dt.UTC), "2020-01-02T13:00:00+0100", "2020-01-02T12:00:00Z"),
    ("2020-01-02 12:00:00+00:00", "2020-01-02 13:00:00+01:00"),
    (dt.time(8), "08:00:00"),
    (pd.Period("2020-01"), "2020-01"),
    (pd.Interval(0, 3), "(0, 3]"),
]
APART = [
    ("b", "B"),
    (" ", "\n"),
    ("007", 7),
    ("1.10", 1.1),
    ("12e3", 12000),
    ("true", "1"),
    ("9007199254740993", 2.0**53),
    ("0.10000000000000001", 0.1),
    ("2020-01-02 12:00:00.000000001", NOON),
    ("2020-01-02 12:00:00Z", NOON),
    ("2020-02-30", "2020-03-01"),
]
NAMES = [f"name {j}" for j in range(300)]  # Enough for Polars to pick out the candidates.


def group_sizes(*batches):
    model = ss.BayesNormal()
    for keys in batches:
        model.partial_fit(np.zeros(len(keys)), by=keys)
    return model.n.tolist()


def category_sizes(*batches):
    model = ss.Dice()
    for labels in batches:
        model.partial_fit(labels)
    return model.summary.counts.tolist()


@pytest.mark.parametrize("sizes", [group_sizes, category_sizes])
@pytest.mark.parametrize(
    ("labels", "count"), [(x, 2) for x in SAME] + [(x, 1) for x in APART], ids=ascii
)
def test_labels_are_matched_alike_wherever_they_meet(sizes, labels, count):
    for first, second in permutations(labels, 2):
        assert max(sizes([first], [second])) == count
        assert max(sizes([first], ["unknown"], [second])) == count
        assert max(sizes([first, second, "unknown"])) == count
        assert max(sizes([*NAMES, first, second])) == count


@pytest.mark.parametrize("labels", SAME + APART, ids=ascii)
def test_a_label_is_looked_up_by_the_same_rule(labels):
    for first, second in permutations(labels, 2):
        assert (second in ss.BayesNormal().fit([0], by=[first])) == (labels in SAME)
        die = ss.Categorical(prob=[1], categories=[first])
        assert die.pdf([second]) == (labels in SAME)


def test_the_spelling_shown_does_not_depend_on_the_order():
    labels = ["True", "true", "1.0", "1", "b ", "2020-01-02 00:00", "2020-01-02"]
    for order in (labels, labels[::-1]):
        shown = ["1", "2020-01-02", "b", "true"]
        assert ss.BayesNormal().fit(np.zeros(7), by=order).groups == shown
        assert ss.Dice().fit(order).summary.categories.tolist() == shown


@pytest.mark.parametrize("length", [1, 3, 4, 8, 11, 12, 13, 16, 17, 30])
def test_one_untidy_key_among_plain_ones(length):
    word = "x" * length
    accented = [
        (f"{word[:j]}e\u0301{word[j:]}", f"{word[:j]}é{word[j:]}") for j in range(length + 1)
    ]
    for key, expected in [(f" {word}", word), (f"{word}\t", word), *accented]:
        assert tidy(pl.DataFrame({"k": [*NAMES, None, key]}))[-1, 0] == expected


def test_long_and_short_columns_are_trimmed_alike():
    texts = [
        None,
        "",
        *(f"{chr(j)}" for j in range(0x3001)),
        *(f"{chr(j)}{j}x" for j in range(0x3001)),
    ]
    keys = pl.DataFrame({"k": texts})
    assert tidy(keys).equals(pl.concat([tidy(part) for part in keys.iter_slices(100)]))


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["b ", "cafe\u0301"]),
        pl.Series([0.1, 2.7], dtype=pl.Float32),
        pl.Series([NOON, NOON.replace(hour=0)]),
        pl.Series([NOON, NOON.replace(month=7)]).dt.replace_time_zone("Europe/Paris"),
    ],
)
def test_one_frame_as_parquet_and_as_csv(keys, tmp_path):
    frame = pl.DataFrame({"k": keys, "x": [1, 2]})
    frame.write_csv(csv := tmp_path / "data.csv")
    frame.write_parquet(parquet := tmp_path / "data.parquet")
    for first, second in permutations([csv, parquet]):
        model = ss.BayesNormal().fit(first, columns="x", by="k")
        assert model.partial_fit(second).n.tolist() == [2, 2]
        model.partial_fit({"k": ["unknown"], "x": [1]})
        model.partial_fit(first, again=True).partial_fit(second, again=True)
        assert model.n.tolist() == [4, 4, 1]
        assert ss.Dice().fit(first, columns="k").partial_fit(second).n == 4
        assert len(ss.Dice().fit(first, columns="k").partial_fit(second).prob) == 2


@pytest.mark.parametrize("unit", ["7D", "W", "6h", "10ms", "M"])
def test_numpy_times_in_any_unit(unit):
    times = np.array(["2020-01-02", "2020-03-05"], dtype=f"datetime64[{unit}]")
    for keys in (times, list(times), np.ma.array(times)):
        groups = ss.BayesNormal().fit([1, 2], by=keys).groups
        assert (np.array(groups, dtype="datetime64[us]") == times).all()


def test_an_integer_too_long_for_a_key():
    model = ss.BayesNormal().fit([1], by=[1])
    for keys in ([2**130], [1, -(2**130)], ["a", 2**130], np.array([2**130])):
        with pytest.raises(ss.InputError, match="128 bits"):
            model.partial_fit(np.ones(len(keys)), by=keys)
    assert 2**130 not in model
    assert model.partial_fit([1], by=[2**100]).groups == [1, 2**100]


def test_periods_and_intervals_as_key_columns(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 4, 8]})
    frame["month"] = pd.PeriodIndex(["2020-01", "2020-01", "2020-02", None], freq="M")
    frame["range"] = pd.IntervalIndex.from_breaks([0, 3, 10])[[0, 0, 1, 1]]
    frame["bin"] = pd.cut(frame["x"], [0, 3, 10])
    frame.to_csv(tmp_path / "data.csv", index=False)
    for name in ("month", "range", "bin"):
        ss.BayesNormal().fit(frame, columns="x", by=name).save(tmp_path / "model")
        model = ss.load(tmp_path / "model").partial_fit(tmp_path / "data.csv")
        close([model[frame[name][0]].n, model[frame[name][0]].summary.mean[0]], [4, 1.5])


def mixed_keys():
    labels = [[*NAMES, "b ", "cafe\u0301", "1.0", "True"], ["b", "café", "1", "true"], [1], [True]]
    return [
        group_sizes(*labels),
        category_sizes(*labels),
        group_sizes([NOON], ["2020-01-02 12:00"], [DAY], ["unknown"]),
        group_sizes(np.float32([0.1, 1]), ["0.1", "1e-05"], [1]),
    ]


def _child(expected):
    assert mixed_keys() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_keys_are_matched_after_a_fork():
    child = multiprocessing.get_context("fork").Process(target=_child, args=(mixed_keys(),))
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
