import io

import numpy as np
import polars as pl
import pytest

import suffstat as ss
from suffstat.cli import main

FIRST = "watch m log.csv --time at --column load --by host"


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Host a jumps at the 500th hour, and b stops after the 550th."""
    monkeypatch.chdir(tmp_path)
    hour, host = np.arange(1200) // 2, np.tile(["a", "=b"], 600)
    load = np.random.default_rng(0).uniform(size=1200) + 50 * (np.arange(1200) == 1000)
    at = np.datetime64("2024-03-01T00:00", "ms") + hour.astype("m8[h]")
    frame = pl.DataFrame({"at": at, "host": host, "load": load}).filter(
        (host == "a") | (hour <= 550)
    )
    frame.write_csv("log.csv")
    return frame


@pytest.fixture
def run(capsys):
    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


def test_a_growing_log_gives_each_incident_once(log, run):
    log[:800].write_csv("log.csv")
    status, out, err = run(FIRST + " --alert-status 3")
    assert (status, out) == (0, "")
    assert err == "800 new rows; 16 too early in their series to score\n0 incidents\n"
    log.write_csv("log.csv")
    status, out, err = run("watch m log.csv --alert-status 3 --format csv")
    table = pl.read_csv(io.StringIO(out), try_parse_dates=True)
    assert status == 3
    assert table.select("host", "start", "direction").rows() == [
        ("a", log["at"][1000], "high"),
        ("'=b", log["at"][1100], "silent"),
    ]
    assert table["lower"][0] < 0.5 < table["upper"][0] < table["worst"][0] == log["load"][1000]
    assert "351 new rows; 800 skipped as already seen" in err
    status, out, err = run(FIRST + " --alert-status 3 --forget-after 1d")
    assert (status, out, err.split(";")[0]) == (0, "", "0 new rows")
    assert list(ss.load("m").n) == [600]


def test_rows_sides_figures_and_dry_runs(log, run, tmp_path):
    status, out, _ = run(FIRST + " --dry-run --side low --silent-after 9d --alert-status 3")
    assert (status, out, (tmp_path / "m").exists()) == (0, "", False)
    status, _, err = run(FIRST + " --rows --output rows.parquet --plot p.svg")
    assert (status, err.splitlines()[-1]) == (0, "1 incident, 1 silent")
    rows = ss.Monitor().watch(log, time="at", by="host", level=0.999)
    assert pl.read_parquet("rows.parquet")["upper"].equals(rows["upper"])
    assert (tmp_path / "p.svg").read_text().startswith("<?xml")
    status, out, _ = run("show m")
    assert (status, "last_time" in out) == (0, True)


def test_totals_choose_the_family(log, run):
    log.with_columns(pl.col("load").ceil(), n=100).write_csv("log.csv")
    assert run(FIRST + " --trials n --half-life 2d --season none")[0] == 0
    assert repr(ss.load("m")).startswith("Monitor(model=BayesBernoulli, half_life=2d, season=None")
    assert run("watch m log.csv --half-life 2d")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("watch other log.csv", "pass --time"),
        ("watch log.csv log.csv --time at", "not a model file"),
        ("watch plain log.csv", "not a monitor"),
        ("watch m log.csv --half-life 1d", "another --half-life"),
        ("watch m log.csv --family poisson", "another --family"),
        ("watch m log.csv --below 0", "--below"),
        ("watch m log.csv --alert-status 2", "--alert-status"),
        ("watch m log.csv --now soon", "not a time"),
        ("watch m log.csv --plot p.txt", ".png"),
        ("watch m log.csv --output m", "same file"),
        ("watch m log.csv bad.csv", "'never' is not a time"),
        ("plot m --output p.png", "keeps no rows"),
    ],
)
def test_a_fault_leaves_the_monitor_as_it_was(line, message, log, run, tmp_path):
    ss.Monitor().fit(log[:100], time="at", by="host").save("m")
    ss.BayesNormal().fit([1, 2]).save("plain")
    (tmp_path / "bad.csv").write_text("at,host,load\nnever,a,1\n")
    before = (tmp_path / "m").read_bytes()
    status, _, err = run(line)
    assert (status, message in err, (tmp_path / "m").read_bytes()) == (2, True, before)


def test_a_row_from_the_future_is_told_of_and_the_next_incident_is_found(log, run):
    typo = log[800].with_columns(pl.col("at").dt.replace(year=2204))
    pl.concat([log[:800], typo]).write_csv("log.csv")
    assert "score; 1 set aside as dated too far ahead" in run(FIRST)[2]
    log[800:].write_csv("log.csv")
    assert run("watch m log.csv")[2] == "351 new rows\n1 incident, 1 silent\n"
    assert run("watch m log.csv --now system")[2].endswith("2 silent\n")
