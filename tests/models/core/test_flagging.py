"""Tail probabilities of new rows, and evidence against a fixed value."""

import json

import mpmath as mp
import numpy as np
import polars as pl
import pytest
from catalogue import COV
from helpers import close, published
from scipy import stats

import suffstat as ss

GROUPS = 20_000
BY = np.tile(np.arange(GROUPS), 5)


@pytest.mark.parametrize("dim", [None, 3])
def test_tail_probabilities_are_uniform_for_groups_of_five(dim):
    rng = np.random.default_rng(0)
    noise = (
        rng.multivariate_normal(np.zeros(3), COV, (6, GROUPS))
        if dim
        else rng.normal(size=(6, GROUPS, 1))
    )
    *old, new = noise * rng.uniform(1, 9, (GROUPS, 1)) + rng.normal(0, 50, (GROUPS, 1))
    model = (ss.BayesMultivariateNormal if dim else ss.BayesNormal)().fit(
        np.concatenate(old), by=BY
    )
    tails = model.score_table(new, by=np.arange(GROUPS))["tail_probability"]
    assert stats.kstest(tails, "uniform").pvalue > 0.01


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "categorical"])
def test_discrete_tail_probabilities_are_conservative(name):
    rng, totals = np.random.default_rng(0), {}
    if name == "bernoulli":
        model, totals = ss.BayesBernoulli(), {"trials": 30}
        *old, new = rng.binomial(30, rng.random(GROUPS), (6, GROUPS))
    elif name == "poisson":
        model, totals = ss.BayesPoisson(ss.Gamma(shape=2, rate=0.2)), {"exposure": 2.5}
        *old, new = rng.poisson(2.5 * model.prior.sample(GROUPS, rng), (6, GROUPS))
    else:
        model = ss.BayesCategorical(categories=range(6))
        *old, new = ss.Categorical(prob=model.prior.sample(GROUPS, rng)).sample(6, rng)
    tails = model.fit(np.concatenate(old), by=BY, **totals).tail_probability(
        new, by=np.arange(GROUPS), **totals
    )
    for level in (0.01, 0.05, 0.2, 0.5):
        assert (tails <= level).mean() <= level
    assert (tails <= 0.5).mean() > 0.25


@mp.workdps(350)
def test_tails_are_right_down_to_1e_300():
    def beta(a, b, x):
        return mp.betainc(a, b, 0, x, regularized=True)

    for dof, t in [(4, 1e74), (17, 7), (200, 400), (1000, 54), (20_000, 37)]:
        model = ss.BayesNormal(ss.Gamma(shape=dof / 2, rate=dof / 2), mean=0)
        close(model.tail_probability(t), float(beta(dof / 2, 0.5, dof / (dof + mp.mpf(t) ** 2))))
    close(ss.Gaussian(2).tail_probability([37, 0]), float(mp.exp(-(mp.mpf(37) ** 2) / 2)))
    model = ss.BayesMultivariateNormal(ss.Wishart(dof=5, scatter=4 * np.eye(2)), mean=[0, 0])
    close(model.tail_probability([1e75, 0]), 16e-300)
    close(ss.BayesPoisson(ss.Gamma(shape=1, rate=1)).tail_probability(995), 2.0**-994)
    close(
        ss.BayesBernoulli(ss.Beta(alpha=1, beta=500)).tail_probability(500, trials=500),
        float(2 / mp.binomial(1000, 500)),
    )


@pytest.mark.parametrize("by", [None, "site"])
@pytest.mark.parametrize("make", [ss.Gaussian, ss.BayesMultivariateNormal])
def test_top_column_is_the_oddest_given_the_others(make, by):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 3))) * [1, 1e6, 1e-6]
    model = make().fit(
        pl.DataFrame(rows, list("abc")).with_columns(site=1), columns=list("abc"), by=by
    )
    new = pl.DataFrame(
        {"c": [0, 3e-6, None], "id": list("xyz"), "b": [3e6, 0, 0], "a": [3, 3, 3], "site": 1},
        strict=False,
    )
    table = model.score_table(new)
    assert table["top_column"].to_list() == ["c", "b", None]
    assert table.select(new.columns).equals(new)


def test_the_command_keeps_the_rows_below_a_probability(run, tmp_path):
    (tmp_path / "new.csv").write_text("id,site,x\n007,a,1.1\n008,a,90\n009,b,90\n")
    ss.BayesNormal().fit(pl.DataFrame({"site": "a", "x": [1.0, 1.2, 0.9, 1.1]}), by="site").save(
        tmp_path / "m"
    )
    _, out, err = run(
        "score", tmp_path / "m", tmp_path / "new.csv", "--below", "0.001", "--format", "json"
    )
    assert [row["id"] for row in json.loads(out)] == ["008", "009"]  # The second has no score.
    assert "1 of the rows have no score" in err


def test_a_bayes_factor_is_a_ratio_of_evidences():
    coin = ss.BayesBernoulli().fit([7, 70], trials=[10, 100], by=["a", "b"])
    close(coin.log_bayes_factor(0.5), coin.log_evidence - coin.n * np.log(0.5))
    counts = ss.BayesPoisson(ss.Gamma(shape=2, rate=1)).fit([3, 9], exposure=[1, 2])
    close(
        counts.log_bayes_factor(2), counts.log_evidence - stats.poisson.logpmf([3, 9], [2, 4]).sum()
    )
    die = ss.BayesCategorical().fit_counts({"a": 5, "b": 1})
    close(die.log_bayes_factor({"b": 0.75, "a": 0.25}), die.log_evidence - np.log(0.25**5 * 0.75))
    fair = ss.BayesBernoulli().fit(5e14, trials=1e15).log_bayes_factor(0.5)
    close(fair, -np.log(2e15 / np.pi) / 2)
    with pytest.raises(ss.UndefinedError, match="improper"):
        ss.BayesPoisson().fit([1]).log_bayes_factor(1)
    for wrong in ([1, 0], [0.2, 0.2], [0.2, 0.3, 0.5], "fair"):
        with pytest.raises(ss.InputError, match="null"):
            die.log_bayes_factor(wrong)


@pytest.mark.parametrize(
    ("name", "column", "factor"),
    [("dice_wolf.csv", "white", 114.611472), ("dice_labby.csv", "count", -15.303732)],
)
def test_real_dice(run, name, column, factor):
    counts = pl.read_csv(published(name))[column]
    close(ss.BayesCategorical().fit_counts(counts).log_bayes_factor("uniform"), factor, 0, 5e-7)
    line = (
        "fit",
        "categorical",
        published(name),
        "--column",
        "face",
        "--weights",
        column,
        "--null",
        "uniform",
    )
    assert f"{factor:.6f}" in run(*line)[1]
    row = json.loads(run(*line, "--format", "json")[1])[0]
    for suffix, strength in (("weaker", 0.1), ("stronger", 10)):
        model = ss.BayesCategorical(ss.Dirichlet(concentration=strength)).fit_counts(counts)
        close(row[f"log_bayes_factor_{suffix}"], model.log_bayes_factor("uniform"))


@pytest.mark.parametrize("by", [None, ["a"] * 4])
def test_a_flat_history_flags_any_other_value(by):
    model = ss.BayesNormal().fit([0, 0, 0, 0], by=by)
    table = model.score_table([1e6, 0], by=by and by[:2])
    assert table["tail_probability"].to_list() == [0, 1]
    assert table["note"].str.contains("equal").all()


def test_an_alert_list_keeps_the_rows_that_have_no_score(run, tmp_path):
    history = pl.DataFrame({"k": ["flat"] * 4 + ["one"], "x": [0, 0, 0, 0, 5]})
    ss.BayesNormal().fit(history, by="k").save(tmp_path / "m")
    (tmp_path / "new.csv").write_text("k,x\nflat,1e6\nflat,0\none,5\nnew,1\n")
    out = run("score", tmp_path / "m", tmp_path / "new.csv", "--below", 0.001, "--format", "csv")[1]
    assert pl.read_csv(out.encode())["k", "x"].rows() == [("flat", 1e6), ("one", 5), ("new", 1)]


def test_bare_scores_that_are_nan_come_with_their_cause():
    data = np.c_[np.random.default_rng(0).normal(size=20), np.zeros(20)]
    keys = np.arange(20) % 2
    model = ss.Gaussian(shrinkage="oas").fit(data, by=keys)
    for method in (model.mahalanobis, model.log_pdf, model.tail_probability):
        with pytest.warns(ss.SkippedRowsWarning, match="20 rows scored NaN: .*(singular|constant)"):
            method(data, by=keys)
