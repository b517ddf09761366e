import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from catalogue import same_tables
from helpers import ROOT, close
from hypothesis import given, settings
from hypothesis import strategies as st

import suffstat as ss
from suffstat.cli import priors

SENSORS = ROOT / "examples" / "simulated_sensors.csv"
COMMAND = [Path(sys.executable).with_name("suffstat")]
DATA = pl.DataFrame(
    {
        "key": list("aaaabbbb"),
        "x": [1.5, 2, 4, 3, 7, 9, 8, 5],
        "k": [0, 1, 3, 1, 2, 2, 0, 3],
        "t": [3] * 8,
    }
)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("data.csv")


@pytest.fixture
def table(run):
    def call(line, *more):
        status, out, err = run(*line.split(), *more, "--format", "json")
        assert status == 0, err
        return pl.DataFrame(json.loads(out), infer_schema_length=None)

    return call


FITS = {
    "normal --column x --by key --weights t": lambda: ss.BayesNormal().fit(
        DATA, columns="x", by="key", weights="t"
    ),
    "normal --column x --mean -1 --prior gamma(shape=1,rate=2)": lambda: ss.BayesNormal(
        ss.Gamma(shape=1, rate=2), mean=-1
    ).fit(DATA["x"]),
    "normal --column x --precision 2 --prior Normal.from_interval(-3,8,level=0.9)": lambda: (
        ss.BayesNormal(ss.Normal.from_interval(-3, 8, 0.9), precision=2).fit(DATA["x"])
    ),
    "multivariate-normal --column x --column k --cov [[2,1],[1,2]]": lambda: (
        ss.BayesMultivariateNormal(cov=[[2, 1], [1, 2]]).fit(DATA["x", "k"])
    ),
    "bernoulli --column k --trials t --prior beta(alpha=2,beta=8)": lambda: ss.BayesBernoulli(
        ss.Beta(alpha=2, beta=8)
    ).fit(DATA["k"], trials=3),
    "poisson --column k --exposure x --by key --by t": lambda: ss.BayesPoisson().fit(
        DATA, columns="k", exposure="x", by=["key", "t"]
    ),
    "categorical --column key --category b --category a --category c": lambda: ss.BayesCategorical(
        categories=list("bac")
    ).fit(DATA["key"]),
    "gaussian --by key --weights t --shrinkage 0.5": lambda: ss.Gaussian(shrinkage=0.5).fit(
        DATA, by="key", weights="t"
    ),
    "dice --column t --faces 4": lambda: ss.Dice(4).fit(DATA["t"]),
    "pca --components 2 --standardize": lambda: ss.PCA(2, standardize=True).fit(DATA.drop("key")),
}


@pytest.mark.parametrize("line", FITS)
def test_the_commands_are_the_library(table, line):
    name, options = line.split(" ", 1)
    model = FITS[line]()
    same_tables(table(f"fit {name} data.csv {options} --level 0.8 --save m"), model.table(0.8))
    same_tables(table("show m"), model.table())
    same_tables(table("merge m m --again --save twice"), model.merge(model).table())
    same_tables(table("update m data.csv --again"), table("show twice"))
    same_tables(table("show m"), table("show twice"))
    same_tables(
        table("score m data.csv").drop(DATA.columns),
        ss.load("m").score_table(DATA, level=0.95).drop(DATA.columns),
    )
    if name != "pca":
        draws = table("sample m --count 3 --seed 1")
        assert len(draws) == 3 * len(model.groups or [0])
        assert draws[-1, -1] == ss.load("m").sample(3, rng=1).flat[-1]


def test_alerts_say_what_was_expected(run, table):
    model = ss.BayesNormal().fit(DATA, columns="x", by="key")
    model.save("m")
    Path("new.csv").write_text("key,x\na,90\na,3\nb,-90\n")
    alerts = table("score m new.csv --below 0.01")
    assert alerts["key", "expected", "side"].rows() == [("a", 2.625, "high"), ("b", 7.25, "low")]
    close(alerts["lower", "upper"].to_numpy().T, model.predictive.interval(0.99))
    assert table("score m new.csv --below 0.01 --side low")["x"].cast(float).to_list() == [-90]
    line = "score", "m", "new.csv", "--alert-status", 3, "--below"
    assert (run(*line, 0.01)[0], run(*line, 1e-9)[0]) == (3, 0)


def test_the_range_of_a_count_suits_its_trials(table):
    table("fit bernoulli data.csv --column k --trials t --by key --save m")
    Path("new.csv").write_text("key,k,t\na,5,10\nb,5,900\nnew,5,10\na,1,10\n")
    model = ss.load("m")
    counts = [model[key].predictive_for(trials=t) for key, t in [("a", 10), ("b", 900)]]
    counts += [ss.BayesBernoulli().predictive_for(trials=10), counts[0]]
    found = table("score m new.csv --level 0.8")["expected", "lower", "upper"]
    close(found, [(count.mean, *count.interval(0.8)) for count in counts])


def test_show_ranks_pooled_groups_beside_their_raw_estimates(table):
    hits, trials = np.array([2, 1, 30, 12, 0, 45]), np.array([3, 20, 100, 90, 4, 100])
    model = ss.BayesBernoulli("empirical").fit(hits, trials=trials, by=np.arange(6))
    model.save("m")
    top = table("show m --top 2")
    assert top["group"].to_list() == np.argsort(-model.posterior.mean)[:2].tolist()
    close(top["raw_mean"], (hits / trials)[top["group"]])
    assert table("show m --sort n --reverse --top 3")["group"].to_list() == [0, 4, 1]


def test_transform_keeps_the_other_columns(table):
    table("fit pca data.csv --column x --column k --components 1 --save m")
    scores = table("transform m data.csv")
    assert scores.columns == ["key", "t", "pc1"]
    close(scores["pc1"], ss.PCA(1).fit_transform(DATA["x", "k"])[:, 0])


def test_results_and_remarks_go_apart(run):
    status, out, err = run(
        "fit", "normal", SENSORS, "--by", "sensor", "--weights", "humidity", "--format", "csv"
    )
    assert status == 0
    assert pl.read_csv(out.encode()).shape == (4, 10)
    assert "using the column 'temperature'" in err
    assert "prior=reference" in err
    assert "n_missing=1" in err
    assert "skipped 1 row" in run("fit", "gaussian", SENSORS)[2]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_output_files_keep_every_digit(run, suffix):
    assert run(
        "fit", "normal", "data.csv", "--column", "x", "--by", "key", "--output", f"out.{suffix}"
    )[:2] == (0, "")
    read = {"tsv": lambda x: pl.read_csv(x, separator="\t"), "jsonl": pl.read_ndjson}.get(
        suffix
    ) or getattr(pl, f"read_{suffix}")
    same_tables(read(f"out.{suffix}"), ss.BayesNormal().fit(DATA, columns="x", by="key").table(), 0)


def test_standard_input(table, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"y\n1\n3\n")))
    assert table("fit normal -")["mean"].item() == 2


def test_a_table_is_cut_and_shows_enough_digits(run):
    pl.DataFrame({"key": np.arange(500) // 2, "x": 1e9 + np.arange(500) / 1e4}).write_csv(
        "long.csv"
    )
    _, out, err = run("fit", "normal", "long.csv", "--by", "key")
    assert "of 250 rows" in err
    mean, lower, upper = map(float, out.splitlines()[2].split()[3:6])
    assert lower < mean < upper


def test_users_text_stays_text(run):
    keys = ["=1+1", "@x", "-2", "[bold]b[/]", "\x1b[31mred", ":smile:"]
    pl.DataFrame({"=key[/]": keys, "x": [1] * 6}).write_csv("odd.csv")
    line = "fit", "bernoulli", "odd.csv", "--by", "=key[/]"
    out = run(*line)[1]
    assert all(text in out for text in ("=key[/]", "[bold]b[/]", r"\x1b[31mred", ":smile:"))
    written = pl.read_csv(run(*line, "--format", "csv")[1].encode())["'=key[/]"]
    assert set(written) == {"'=1+1", "'@x", *keys[2:]}
    assert "\x1b" not in run(*line, "--column", "\x1b[2J")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit normal absent.csv", "there is no file 'absent.csv'"),
        ("fit normal", "name a file"),
        ("fit weibull data.csv", "weibull"),
        ("fit normal data.csv", "choose one of 'x', 'k', 't'"),
        ("fit normal data.csv --column key --save m", "line 2, column 'key': 'a' is not a number"),
        ("fit normal data.csv --column t", "all values are equal"),
        ("fit normal data.csv --column x --level 95 --save m", "level must be"),
        ("fit normal data.csv --column x --trials t", "--trials does not apply"),
        ("fit normal data.csv --column x --components 2", "--components does not apply"),
        ("fit pca data.csv --by key", "--by does not apply"),
        (
            "fit normal data.csv --column x --prior beta(alpha=1,beta=1)",
            "takes a NormalGamma prior",
        ),
        ("fit poisson data.csv --prior gamma(1,2)", "takes shape=, rate="),
        ("fit poisson data.csv --prior gamma(shape=open('x','w'),rate=1)", "only numbers"),
        ("fit normal data.csv --column x --save data.csv", "will not be overwritten"),
        ("fit normal data.csv --column x --output data.csv", "will not be overwritten"),
        ("fit normal data.csv --column x --save m --output out.pdf", "--output must end in"),
        ("fit normal data.csv --column x --encoding klingon", "no text encoding"),
        ("update m data.csv absent.csv", "there is no file"),
        ("update m data.csv --discount 2", "discount must be"),
        ("update m data.csv --output nowhere/out.csv", "folder does not exist"),
        ("show data.csv", "not a suffstat model"),
        ("show m --sort median", "no column 'median'"),
        ("score m data.csv --alert-status 3", "needs --below"),
        ("merge m", "two or more"),
        ("score m data.csv absent.csv --output out.parquet", "there is no file"),
        ("transform m data.csv", "needs a PCA"),
        ("sample m --count -1", "count"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(run, line, message):
    def files():
        return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}

    ss.BayesNormal().fit(DATA, columns="x").save("m")
    before = files()
    status, out, err = run(*line.split())
    assert (status, out, err.count("error: ")) == (2, "", 1)
    assert message in err
    assert files() == before


def test_a_model_with_no_result_yet_is_still_saved(run):
    status, _, err = run("fit", "normal", "data.csv", "--column", "t", "--save", "m")
    assert (status, ss.load("m").n) == (0, 8)
    assert "no result yet" in err


def test_updates_at_once_are_all_counted():
    ss.BayesNormal().fit("data.csv", columns="x").save("m")
    updates = [
        subprocess.Popen(
            [*COMMAND, "update", "m", "data.csv", "--again"], stdout=subprocess.DEVNULL
        )
        for _ in range(3)
    ]
    assert [update.wait() for update in updates] == [0] * 3
    assert ss.load("m").n == 32


def test_a_closed_pipe_ends_quietly():
    ss.BayesNormal().fit(DATA["x"]).save("m")
    line = [*COMMAND, "sample", "m", "--count", "1000000000", "--format", "csv"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"x\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


WORDS = [
    "beta",
    "gamma",
    "dirichlet",
    "wishart",
    ".from_interval",
    "alpha=",
    "beta=",
    "shape=",
    "rate=",
    "concentration=",
    "level=",
    "1e999",
    "9" * 400,
    "**",
    "lambda",
    *"()[],.-'1 \0\n",
]


@settings(max_examples=500)
@given(
    st.sampled_from(
        ["beta(alpha=1,beta=2)", "normal.from_interval(1,2)", "wishart(dof=3,scatter=[[1]])"]
    ),
    st.integers(0, 28),
    st.integers(0, 3),
    st.lists(st.sampled_from(WORDS), max_size=3),
)
def test_any_prior_text_gives_a_distribution_or_a_clear_error(text, at, length, words):
    try:
        prior = priors.prior(text[:at] + "".join(words) + text[at + length :])
    except ss.InputError:
        return
    assert all(np.isfinite(x).all() for x in prior.parameters.values())
