"""Whatever has a name or a label is matched by it, and never silently by position."""

import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import close

import suffstat as ss

FRAME = pd.DataFrame(
    {"k": list("aabb"), "x": [1.0, 2, 4, 8], "w": [1, 1, 5, 5], "y": [3.0, 1, 7, 2]}
)


def test_counts_with_labels():
    close(ss.Dice(3).fit_counts(pd.Series({3: 90, 2: 9, 1: 1})).prob, [0.01, 0.09, 0.9])
    close(ss.Dice().fit_counts(pd.Series({0: 90, 1: 10})).log_pdf([0, 1]), np.log([0.9, 0.1]))
    close(ss.Dice(2).fit_counts(pd.Series([3, 1])).prob, [0.75, 0.25])
    model = ss.BayesCategorical(categories=[5, 1]).fit_counts(pd.crosstab(FRAME["k"], FRAME["w"]))
    assert model.table()["k", "category", "count"].rows() == [
        ("a", 5, 0),
        ("a", 1, 2),
        ("b", 5, 2),
        ("b", 1, 0),
    ]


def test_a_models_own_columns_named_in_another_order():
    model = ss.Gaussian().fit(FRAME, columns=["x", "y"])
    close(model.log_pdf(FRAME, columns=["y", "x"]), model.log_pdf(FRAME))
    close(model.log_pdf(FRAME.rename(columns={"x": "z"}), columns=["y", "z"]), model.log_pdf(FRAME))
    close(
        model.log_pdf([FRAME[["y", "x"]].iloc[0], FRAME[["x", "y"]].iloc[1]]),
        model.log_pdf(FRAME[:2]),
    )
    close(model.partial_fit(FRAME, columns=["y", "x"]).mean, [3.75, 3.25])
    grouped = (
        ss.BayesNormal().fit(FRAME, columns="x", by=["k", "w"]).partial_fit(FRAME, by=["w", "k"])
    )
    assert grouped.groups == [("a", 1), ("b", 5)]


def test_parameters_with_labels():
    die, null = ss.BayesCategorical(categories=["a", "b"]).fit(list("abbb")), {"b": 0.9, "a": 0.1}
    assert die.log_bayes_factor(pd.Series(null)) == die.log_bayes_factor(null)
    close(ss.Dice(2).set_prob(pd.Series({2: 0.7, 1: 0.3})).prob, [0.3, 0.7])
    rows, turned = FRAME[["x", "y"]], FRAME[["y", "x"]]
    model = ss.Gaussian().fit(rows).set_mean(turned.mean()).set_cov(turned.cov())
    close([*model.mean, *model.cov.ravel()], [*rows.mean(), *rows.cov().to_numpy().ravel()])
    close(
        ss.PCA().fit(rows).set_components(pd.DataFrame({"y": [1], "x": [0]})).components_, [[0, 1]]
    )
    prior = ss.NormalWishart(mean=turned.mean(), count=1, dof=3, scatter=turned.cov())
    assert ss.BayesMultivariateNormal(prior).fit(turned).n == 4
    for call in (
        lambda: model.set_mean(pd.Series({"x": 0, "z": 1})),
        lambda: ss.Dirichlet(concentration=pd.Series(null)),
        lambda: ss.BayesMultivariateNormal(prior).fit(rows),
        lambda: ss.BayesMultivariateNormal(mean=turned.mean()).fit(rows),
    ):
        with pytest.raises(ss.InputError, match="labelled"):
            call()


def test_series_whose_indexes_differ_are_not_paired():
    turned = FRAME[::-1]
    for call in (
        lambda: ss.BayesNormal().fit(turned["x"], by=FRAME["k"]),
        lambda: ss.BayesNormal().fit(turned["x"], by=[turned["k"], FRAME["w"]]),
        lambda: ss.BayesNormal().fit(turned["x"], by={"k": FRAME["k"]}),
        lambda: ss.BayesNormal().fit([1, 2, 3, 4], by={"k": turned["k"], "w": FRAME["w"]}),
        lambda: ss.BayesNormal().fit([1, 2, 3, 4], by=[*[FRAME["k"]] * 9, turned["w"]]),
        lambda: ss.BayesPoisson().fit(turned["w"], exposure=FRAME["x"]),
        lambda: ss.Moments.from_stats(n=FRAME["w"], mean=turned["x"], sd=1),
    ):
        with pytest.raises(ss.InputError, match="different indexes"):
            call()


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, None],
        [True, False, None],
        [1e-5, 10.5, 2],
        [datetime.date(2024, 1, day) for day in (1, 2, 3)],
    ],
)
def test_one_frame_saved_in_several_formats(labels, tmp_path):
    frame = pd.DataFrame({"k": labels, "x": [1, 2, 3]})
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.to_parquet(tmp_path / "data.parquet")
    paths = [str(tmp_path / "data.csv"), str(tmp_path / "data.parquet")]
    model = ss.BayesNormal().fit(paths, columns="x", by="k")
    assert model.n.tolist() == [2, 2, 2]
    assert ss.BayesNormal().fit(paths[0], columns="x", by="k")[labels[0]].summary.mean == 1
    assert set(ss.Dice().fit(paths, columns="k").summary.counts) == {2}
    assert np.isfinite(ss.Dice().fit(paths[0], columns="k").log_pdf(labels[:2])).all()


def test_text_that_only_looks_like_a_number_stays_apart(tmp_path):
    for keys in (
        ["1.1", "1.10"],
        ["12e3", "120e2"],
        ["1700000000.123456789", "1700000000.123456788"],
    ):
        (tmp_path / "data.csv").write_text("k,x\n" + "".join(f"{key},1\n" for key in keys))
        assert ss.BayesNormal().fit(tmp_path / "data.csv", by="k").groups == sorted(keys)
    assert (
        len(ss.BayesNormal().fit([1, 2], by=[2**60 + 1, 2**60 + 2]).partial_fit([3], by=[0.5]).n)
        == 3
    )


def test_pandas_own_kinds_of_key():
    times = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-01", "2024-02-01", "2024-02-01"]))
    bins, paris = pd.cut(FRAME["x"], [0, 3, 10]), times.dt.tz_localize("Europe/Paris")
    for by, key in [
        (bins, bins[0]),
        (times.dt.to_period("M"), "2024-01"),
        (times, np.datetime64("2024-01-01")),
        (times, "2024-01-01"),
        (pd.MultiIndex.from_frame(FRAME[["k", "w"]]), ["a", 1]),
    ]:
        assert ss.BayesNormal().fit(FRAME["x"], by=by)[key].summary.mean == 1.5
    close(ss.Dice().fit(bins).prob, 0.5)
    model = (
        ss.BayesNormal()
        .fit(FRAME["x"], by=paris)
        .partial_fit(FRAME["x"], by=paris.dt.tz_convert("UTC"))
    )
    assert model.n.tolist() == [4, 4]
    with pytest.raises(ss.InputError, match="types"):
        model.partial_fit(FRAME["x"], by=times)


def test_weights_and_totals_do_not_silently_become_one():
    model = ss.BayesPoisson().fit(FRAME, columns="w", exposure="x")
    with pytest.raises(ss.InputError, match="takes exposure from the column 'x'"):
        model.partial_fit(FRAME["w"])
    assert model.partial_fit(FRAME["w"], exposure=1).summary.exposure == 19
    assert ss.BayesBernoulli().fit(FRAME, columns="w", trials=10, weights=2).n == 80


def test_an_arm_with_no_trials_has_the_prior():
    assert ss.BayesBernoulli().fit([0, 5], trials=[0, 8], by=[3, 7]).table()[
        "group", "mean"
    ].rows() == [(3, 0.5), (7, 0.6)]


def test_the_command_reads_its_own_csv(run, tmp_path):
    ss.BayesBernoulli().fit({"k": ["-b", "=c"], "x": [1, 0]}, by="k").save(tmp_path / "m")
    run("sample", tmp_path / "m", "--output", tmp_path / "drawn.csv")
    assert run("update", tmp_path / "m", tmp_path / "drawn.csv", "--trials", "2")[0] == 0
    assert ss.load(tmp_path / "m").table()["k", "n"].rows() == [("-b", 21), ("=c", 21)]
