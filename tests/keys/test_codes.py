import numpy as np
import polars as pl
import pytest

import suffstat as ss
from suffstat.keys.codes import encode
from suffstat.keys.label_columns import as_labels
from suffstat.keys.ordering import key_order

RNG = np.random.default_rng(0)
NUMBERS = (3000 * RNG.random(400_000) ** 3).astype(int)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("prefix", ["", "é", "a text that is too long for a view "])
def test_labels_are_numbered_in_order_of_appearance(prefix, threads, monkeypatch):
    monkeypatch.setenv("SUFFSTAT_NUM_THREADS", threads)
    numbers = np.r_[NUMBERS, 5000:5100]  # Some appear only in the last thread's rows.
    for column in (prefix + pl.Series(numbers).cast(pl.String), pl.Series(numbers << 40)):
        codes = encode(column)
        assert codes.labels.equals(column.unique(maintain_order=True))
        assert codes.labels[codes.ids].equals(column)


@pytest.mark.parametrize("dtype", ["U1", "U3", "U4", "U9", ">U5", "S2", "S12", "S13"])
def test_numpy_strings_of_any_width(dtype):
    texts = np.array(["", "a", "ab", "a b", "ab" * 9, "ab" * 4 + "c"], dtype)[NUMBERS % 6][::-1]
    assert as_labels(texts).to_list() == texts.tolist()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_zeros_are_one_key_and_so_are_gaps(dtype):
    keys = np.array([0.0, -0.0, np.nan, -np.nan, 0.1, np.inf], dtype)
    model = ss.BayesNormal().fit(np.arange(6), by=keys)
    assert dict(zip(model.groups, model.n, strict=True)) == {0: 2, 0.1: 1, np.inf: 1, None: 2}


@pytest.mark.parametrize("prefix", ["", "é", "shared by all, é"])
def test_many_texts_are_ordered_by_their_bytes(prefix):
    letters = ["a", "\0", "è", "é", "bbbbbbb"]
    words = {
        prefix + "".join(letters[j] for j in RNG.integers(5, size=n % 12)) for n in range(60_000)
    }
    texts = pl.Series(RNG.permutation(np.array(sorted(words), object)).tolist())
    assert len(texts) > 1 << 14
    assert texts[key_order(texts.to_frame())].to_list() == sorted(words, key=str.encode)


def test_an_array_of_texts_is_tidied_like_a_list():
    model = ss.Dice().fit(np.array(["no", "yes", " yes"])[NUMBERS % 3])
    assert model.summary.counts.tolist() == [(NUMBERS % 3 == 0).sum(), (NUMBERS % 3 > 0).sum()]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([3, None, -1, 3, None]),
        pl.Series([2**40, None, 0]),
        pl.Series([255, None, 0], dtype=pl.UInt8),
        pl.Series([2**64 - 2, None], dtype=pl.UInt64),
        pl.Series([None, None], dtype=pl.Int32),
        pl.Series([True, None, False]),
        pl.Series([7, None, 9]).cast(pl.Date),
        pl.Series([7, None, 10**15]).cast(pl.Datetime("us", "Asia/Tokyo")),
        pl.Series(["b", None, "a"], dtype=pl.Enum(["a", "b"])),
        pl.Series(["b", None, "a"], dtype=pl.Categorical),
    ],
    ids=lambda column: str(column.dtype),
)
def test_null_is_one_label_among_stored_integers(column):
    codes = encode(column)
    assert codes.labels[codes.positions()].to_list() == column.to_list()
    assert codes.labels.null_count() == 1
