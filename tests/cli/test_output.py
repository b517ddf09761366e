"""Whatever happens to the output, the status tells truly whether the model changed."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import suffstat as ss
from suffstat.cli import main

COMMAND = str(Path(sys.executable).with_name("suffstat"))
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"x": [1.0, 2, 4]}).write_csv("day.csv")
    ss.BayesNormal().fit(pl.DataFrame({"x": [3.0, 5]})).save("m")


def shell(line):
    line = line.replace("suffstat", COMMAND)
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)


@pytest.mark.parametrize("ending", ["2>&1 | head -1", "2>&1 | true", ">&-"])
def test_an_update_that_nobody_reads_is_saved(ending):
    assert (shell(f"suffstat update m day.csv {ending}").returncode, ss.load("m").n) == (0, 5)


@needs_full_device
def test_an_update_that_cannot_print_fails_and_saves_nothing():
    done = shell("suffstat update m day.csv > /dev/full")
    assert (done.returncode, ss.load("m").n) == (2, 2)
    assert "m is unchanged" in done.stderr


def test_an_interrupt_after_the_save_is_no_failure(run, monkeypatch):
    save = ss.BayesNormal.save

    def interrupted(model, path):
        save(model, path)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ss.BayesNormal, "save", interrupted)
    assert (run("update", "m", "day.csv")[0], ss.load("m").n) == (0, 5)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_standard_output_by_name_is_appended_to():
    Path("log.txt").write_text("earlier\n")
    assert shell("suffstat show m --format csv --output /dev/stdout >> log.txt").returncode == 0
    assert Path("log.txt").read_text().startswith("earlier\nn,n_missing,")


def test_a_column_of_integers_then_floats_keeps_its_fractions(run):
    pl.DataFrame({"x": [1, 2]}).write_parquet("ints.parquet")
    pl.DataFrame({"x": [1.75]}).write_parquet("floats.parquet")
    assert run("score", "m", "ints.parquet", "floats.parquet", "--output", "o.parquet")[0] == 0
    assert pl.read_parquet("o.parquet")["x"].to_list() == [1, 2, 1.75]


@needs_full_device
def test_a_full_disk_under_parquet_is_one_message():
    pl.DataFrame({"x": np.random.default_rng(0).normal(size=50_000)}).write_csv("long.csv")
    os.symlink("/dev/full", "o.parquet")
    done = shell("suffstat score m long.csv --output o.parquet")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_key_that_the_terminal_cannot_show(monkeypatch, encoding):
    ss.BayesBernoulli().fit([1, 0], by=["日本", "x"]).save("m")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), encoding))
    assert main(["show", "m"]) == 0
    assert rb"\u65e5\u672c" in out.getvalue()


def test_json_of_a_binary_column(run):
    pl.DataFrame({"x": [1.0], "raw": [b"\xff"]}).write_parquet("raw.parquet")
    (row,) = json.loads(run("score", "m", "raw.parquet", "--format", "json")[1])
    assert row["raw"] == r"b'\xff'"


@pytest.mark.parametrize("pattern", ["*.csv", "**/*.csv", "."])
def test_an_output_that_the_next_run_would_read_is_refused(run, pattern):
    status, _, err = run("fit", "normal", pattern, "--output", "out.csv")
    assert (status, os.path.exists("out.csv")) == (2, False)
    assert "would be read as part of" in err


def test_a_file_named_twice_counts_once(run):
    assert run("fit", "normal", "day.csv", "./day.csv", "d*.csv", "--save", "m")[0] == 0
    assert ss.load("m").n == 3


def test_a_save_removes_what_a_killed_one_left():
    dying = "import os, suffstat as ss; os.fsync = lambda _: os._exit(9); ss.Dice(2).save('m')"
    assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
    assert (len(os.listdir()), ss.load("m").n) == (3, 2)
    ss.Dice(2).save("m")
    assert sorted(os.listdir()) == ["day.csv", "m"]
