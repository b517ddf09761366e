import json

import numpy as np
import polars as pl
import pytest

import suffstat as ss

RNG, DAYS = np.random.default_rng(0), np.arange(120)
DATA = pl.DataFrame(
    {
        "day": np.datetime64("2024-01-01") + DAYS // 2,
        "site": ["north", "south"] * 60,
        "visits": 1000,
        "orders": RNG.binomial(1000, np.where((DAYS >= 80) & (DAYS % 2 == 0), 0.2, 0.1)),
    }
)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("data.csv")


@pytest.mark.parametrize(
    ("line", "model", "options"),
    [
        ("--column orders", None, {"columns": "orders"}),
        ("--trials visits", ss.BayesBernoulli(), {"trials": "visits"}),
        ("--exposure visits --dispersion 2", ss.BayesPoisson(dispersion=2), {"exposure": "visits"}),
        ("--column orders --exposure 2", ss.BayesPoisson(), {"columns": "orders", "exposure": 2}),
        ("--column orders --model poisson", ss.BayesPoisson(), {"columns": "orders"}),
    ],
)
def test_it_prints_what_the_function_returns(run, line, model, options):
    command = f"changes data.csv --time day --by site --level 0.8 --format json {line}"
    status, out, err = run(*command.split())
    assert status == 0, err
    rows = json.loads(out)
    assert [(row["site"], row["start"]) for row in rows] == [
        ("north", "2024-01-01"),
        ("north", "2024-02-10"),
        ("south", "2024-01-01"),
    ]
    expected = ss.change_points(DATA, model, time="day", by="site", level=0.8, **options)
    assert [row["lower"] for row in rows] == pytest.approx(expected["lower"].to_list())


def test_it_sums_up_and_draws(run, tmp_path):
    status, out, err = run(
        *["changes", "data.csv", "--trials", "visits", "--by", "site", "--plot", "out.png"]
    )
    assert status == 0
    assert "1 change in 2 series." in out + err
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "--column"),
        ("--column orders --time site", "'north' is not a time"),
        ("--column orders --model normal --trials visits", "--trials does not apply"),
        ("--column orders --dispersion 2", "--dispersion does not apply"),
        ("--column orders --output data.csv", "will not be overwritten"),
        ("--column orders --plot out.gif --output out.csv", ".png"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(run, tmp_path, line, words):
    status, _, err = run("changes", "data.csv", *line.split())
    assert status != 0
    assert words in err
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]
