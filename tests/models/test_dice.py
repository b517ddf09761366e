import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close

import suffstat as ss

DAY = datetime.date(2020, 1, 1)
PAIRS = [
    (-5, 3),
    (1, 2**62),
    (0.5, 1.5),
    ("a", "b"),
    (False, True),
    (1, "x"),
    ((1, 2), (2, 1)),
    (DAY, DAY.replace(day=2)),
]


@pytest.mark.parametrize(("rare", "common"), PAIRS)
def test_any_labels(rare, common):
    die = ss.Dice().fit([common, None, rare]).partial_fit([common, common])
    assert die.faces.tolist() == [rare, common]
    assert die.n_missing == 1
    close(die.prob, [0.25, 0.75])
    close(die.log_pdf([common, rare]), np.log([0.75, 0.25]))
    assert set(die.sample(100, rng=0).tolist()) == {rare, common}
    assert len(die.table()) == 2


@pytest.mark.parametrize(
    "column",
    [
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        pd.Categorical,
        lambda x: pl.Series(x, dtype=pl.Categorical),
        iter,
    ],
)
def test_any_container(column):
    die = ss.Dice().fit(column(["b", "a", "b"]))
    assert die.table()["face", "count"].rows() == [("a", 1), ("b", 2)]
    close(die.log_pdf("b"), np.log(2 / 3))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "i8", "u8", "f4", ">i4"])
def test_many_rolls_of_any_type(dtype):
    rolls = np.random.default_rng(0).integers(-100 if dtype == "i1" else 0, 127, 600_003)
    faces, counts = np.unique(rolls, return_counts=True)
    summary = ss.Dice().fit(rolls.astype(dtype)).summary
    assert summary.categories.tolist() == faces.tolist()
    assert summary.counts.tolist() == counts.tolist()


def test_declared_faces():
    die = ss.Dice(6)
    close(die.prob, 1 / 6)
    close(die.fit([1, 1, 6, 2]).prob, [0.5, 0.25, 0, 0, 0, 0.25])
    assert die.log_pdf(7) == die.log_pdf(3) == -np.inf
    with pytest.raises(ss.InputError, match=r"row 0: 8 is not among.*fit_counts"):
        die.fit([8, 9, 19, 5, 8, 11])


def test_a_label_never_seen_has_no_score():
    table = ss.Dice().fit(["a"]).score_table(["a", "z"])
    assert table["log_pdf", "note"].rows() == [(0, None), (None, "a label never seen")]


def test_counts():
    close(ss.Dice().fit_counts([1, 0, 3]).prob, [0.25, 0, 0.75])
    for named in ({"b": 3, "a": 1}, pd.Series(list("abbb")).value_counts()):
        assert ss.Dice().fit_counts(named).table()["face", "prob"].rows() == [
            ("a", 0.25),
            ("b", 0.75),
        ]
    close(ss.Dice(3).fit_counts({3: 2}).prob, [0, 0, 1])
    close(ss.Dice().fit_counts([[1, 3], [2, 2]], by=["z", "y"]).prob, [[0.5, 0.5], [0.25, 0.75]])
    for wrong in ([1, -1, 2], [1, 2], [0, 0, 0], [1, np.nan, 1]):
        with pytest.raises(ss.InputError):
            ss.Dice(3).fit_counts(wrong)


def test_samples_follow_the_probabilities():
    die = ss.Dice(5).set_prob([0, 0.2, 0, 0.8, 0])
    close(np.bincount(die.sample(600_000, rng=0), minlength=6)[1:] / 600_000, die.prob, 0.01)
    counts = die.sample_counts(10**12, rng=0)
    assert counts.sum() == 10**12
    close(counts / 1e12, die.prob, 1e-5)


def test_tail_probability_counts_ties():
    close(ss.Dice().fit_counts([1, 5, 2, 2]).tail_probability([1, 2, 3, 4]), [0.1, 1, 0.5, 0.5])
