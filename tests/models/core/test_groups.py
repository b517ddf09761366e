import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import B, close
from hypothesis import given
from hypothesis import strategies as st

import suffstat as ss

DAY, NOON = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 12)
KEYS = [
    (-(2**63), 2**63 - 1),
    (9, 10),
    (0.5, 1.5),
    ("007", "7"),
    (False, True),
    (DAY, DAY.replace(day=3)),
    (NOON, NOON.replace(hour=13)),
]


def sizes(model):
    return dict(zip(model.groups, model.n, strict=True))


@pytest.mark.parametrize(("low", "high"), KEYS)
def test_keys_of_any_type_are_the_same_from_any_source(low, high, tmp_path):
    frame = pl.DataFrame({"key": [high, None, low, high], "x": [1.0, 2, 3, 4]})
    frame.write_csv(tmp_path / "data.csv")
    frame.write_parquet(tmp_path / "data.parquet")
    frame.to_pandas(use_pyarrow_extension_array=True).to_csv(tmp_path / "pandas.csv", index=False)
    model = ss.BayesNormal().fit(frame, by="key")
    assert model.groups == [low, high, None]
    for source in ("data.csv", "data.parquet", "pandas.csv"):
        model.partial_fit(tmp_path / source, again=True)
    model = ss.BayesNormal().fit(tmp_path / "data.csv", by="key").merge(model, again=True)
    assert sizes(model) == {low: 5, high: 10, None: 5}
    assert (model[high].posterior.mean, model[None].n) == (2.5, 5)
    scores = model.score_table(tmp_path / "data.csv")["log_pdf"]
    assert scores.is_not_null().to_list() == [True, False, False, True]


def test_integers_that_a_gap_made_floats_and_text_that_spells_them():
    model = (
        ss.BayesNormal().fit([1, 2], by=pd.Series([7, np.nan])).partial_fit([3], by=np.uint8([7]))
    )
    assert sizes(model) == {7: 2, None: 1}
    assert sizes(model.partial_fit([4, 5], by=["7", "007"])) == {"007": 1, "7": 3, None: 1}
    assert model[7].n == model["7"].n == 3


def test_keys_that_cannot_be_compared_fail_at_once():
    model = ss.BayesNormal().fit([1], by=[DAY])
    for by, cause in (
        ([1], "types"),
        (None, "has 1 key, but the new data has no groups"),
        ([("a", "b")], "2 keys"),
    ):
        with pytest.raises(ss.InputError, match=cause):
            model.partial_fit([1], by=by)
    assert sizes(model) == {DAY: 1}


keys = st.sampled_from([None, 0, 1, -5, 2**40]), st.sampled_from([None, "", "a", "b" * 30])


@given(st.lists(st.lists(st.tuples(*keys, st.integers(0, 9)), max_size=12), min_size=1, max_size=4))
def test_several_keys_against_a_group_by(batches):
    frames = [
        pl.DataFrame(rows, {"i": int, "s": str, "x": int}, orient="row")
        for rows in [[(0, "a", 1)], *batches]
    ]
    model = ss.BayesPoisson().fit(frames[0], by=["i", "s"])
    for frame in frames[1:]:
        model.partial_fit(frame)
    expected = (
        pl.concat(frames)
        .group_by("i", "s")
        .agg(pl.len(), pl.sum("x"))
        .sort("i", "s", nulls_last=True)
    )
    assert model.table()["i", "s", "n", "events"].rows() == expected.rows()


@pytest.mark.parametrize(
    "keys", [lambda x: x, lambda x: x * 2**40, lambda x: pl.Series(x).cast(str)]
)
def test_many_groups_against_a_group_by(keys):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"key": keys(rng.integers(0, 300_000, 2_500_000)), "x": rng.normal(size=2_500_000)}
    )
    expected = (
        frame.group_by("key").agg(pl.len(), pl.mean("x"), var=pl.var("x", ddof=0)).sort("key")
    )
    model = ss.BayesNormal().fit(frame, by="key")
    assert model.groups == expected["key"].to_list()
    close(model.n, expected["len"])
    close(model.summary.mean[:, 0], expected["x"], 0, 1e-14)
    close(model.summary.scatter[:, 0, 0] / model.n, expected["var"], 1e-11, 1e-15)


def test_a_group_without_an_answer_does_not_spoil_the_rest():
    by = ["few", "flat", "flat", "gap", "good", "good"]
    model = ss.BayesNormal().fit([1, 2, 2, None, 3, 5], by=by)
    table = model.table()
    assert table["mean"].to_list() == [None, None, None, 4]
    assert [note and note.split()[0] for note in table["note"]] == ["one", "all", "no", None]
    assert table.drop("group", "n", "n_missing", "note").null_count().row(0) == (3,) * 6
    assert np.isnan(model.sample(3, rng=0)).all(axis=0).tolist() == [True, True, True, False]
    scored = model.score_table([1.0, 1.0, 1.0], by=["few", "good", "new"])
    assert scored["log_pdf"].is_null().to_list() == [True, False, True]
    assert [note and note[:7] for note in scored["note"]] == ["one row", None, "a new g"]
    with pytest.raises(ss.UndefinedError, match="one row"):
        _ = model["few"].posterior


@pytest.mark.parametrize(
    "make", [ss.Gaussian, ss.BayesMultivariateNormal, ss.BayesPoisson, ss.Dice]
)
def test_an_empty_group_in_other_models(make):
    data = np.r_[B, [[np.nan] * 2]]
    data = data if "ian" in make.__name__ or "Multi" in make.__name__ else data[:, 0]
    model = make().fit(data, by=[0, 0, 0, 0, 1])
    assert model.table().group_by("group").agg(pl.col("note").is_null().all()).sort("group")[
        "note"
    ].to_list() == [True, False]
    with pytest.warns(ss.SkippedRowsWarning, match="1 row scored NaN: .*usable rows"):
        assert np.isnan(model.log_pdf(data[:2], by=[0, 1])).tolist() == [False, True]
    assert pd.isna(model.sample(2, rng=0)).reshape(2, 2, -1).all(axis=(0, 2)).tolist() == [
        False,
        True,
    ]


def test_a_discount_fades_only_the_groups_in_the_call_and_only_once():
    model = ss.BayesNormal().fit([1, 1, None], by=["a", "b", "a"])
    model.partial_fit(iter([[1], [1], [1]]), by=["a", "a", "c"], discount=0.5)
    assert sizes(model) == {"a": 2.5, "b": 1, "c": 1}
    assert model.n_missing.tolist() == [1, 0, 0]


def test_many_small_updates():
    model = ss.BayesPoisson().fit(np.zeros(10), by=np.arange(10))
    for step in range(1100):
        model.partial_fit([1], by=[step % 11], discount=0.5 if step == 1099 else 1)
    assert model.summary.events.tolist() == [100] * 10 + [50.5]


def test_a_key_named_like_a_result_is_kept():
    frame = pl.DataFrame({"mean": ["a", "a"], "^n.*$": [1, 1], "x": [1, 3]})
    row = ss.BayesNormal().fit(frame, by=["mean", "^n.*$"]).table().row(0, named=True)
    assert (row["mean"], row["^n.*$"], row["mean_"]) == ("a", 1, 2)


def test_scoring_needs_keys_and_looking_up_needs_a_group():
    model = ss.BayesNormal().fit(B[:, 0], by=[0, 0, 1, 1])
    with pytest.raises(ss.InputError, match="needs its key"):
        model.log_pdf([1.0, 2.0])
    with pytest.raises(KeyError, match="no group 5; the groups are 0, 1"):
        model[5]
    assert 1 in model
    assert 5 not in model


def test_a_notebook_shows_keys_as_text():
    page = ss.BayesBernoulli().fit([1], by=["<script>$x$"])._repr_html_()
    assert "<td>&lt;script&gt;<span>$</span>x<span>$</span></td>" in page
    assert "improper" in ss.BayesNormal()._repr_html_()


@given(
    st.lists(
        st.tuples(st.none() | st.text("aBé😀\uffff7", max_size=2), st.none() | st.integers(-2, 2)),
        min_size=1,
        max_size=20,
    )
)
def test_each_key_finds_its_own_group_and_no_other(keys):
    frame = pl.DataFrame(keys, {"a": pl.String, "b": pl.Int64}, orient="row")
    model = ss.BayesNormal().fit(frame.with_columns(x=1.0), by=["a", "b"])
    for key in [*keys, ("7", 0), ("zz", None), (None, 9)]:
        assert (model[key].n if key in model else 0) == keys.count(key)
    assert ((7, "0") in model) == (("7", 0) in keys)


def test_keys_are_found_across_types_and_the_end_of_summer_time():
    hours = pl.Series([datetime.datetime(2023, 10, 29, hour) for hour in (0, 1)])
    local = hours.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    for keys in (hours, local, hours.dt.cast_time_unit("ns"), [False, True], ["1.0", "a"]):
        model = ss.BayesNormal().fit([0, 0], by=keys, weights=[1, 2])
        assert [model[key].n for key in model.groups] == [1, 2]
    assert model[1].n == 1
    assert ss.BayesNormal().fit([0, 0], by=[False, True], weights=[1, 2])[1].n == 2
    assert np.datetime64(1, "ns") not in ss.BayesNormal().fit([0], by=[1])
