"""No file's rows are counted twice."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import suffstat as ss
from suffstat.summaries import keyed


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["monday.csv", "tuesday.csv"]):
        rows = np.random.default_rng(seed).normal(size=(50, 2))
        pl.DataFrame(rows, ["x", "y"]).write_csv(name)


def fitted(*paths, column="x"):
    return ss.BayesNormal().fit(list(map(Path, paths)), columns=column)


def test_a_retried_update_is_refused_and_changes_nothing():
    model = fitted("monday.csv").partial_fit("tuesday.csv", discount=0.5)
    before = model.summary
    with pytest.raises(ss.InputError, match=r"^tuesday.csv: the model has already .*again=True"):
        model.partial_fit("tuesday.csv", discount=0.5)
    assert (model.summary, model.n, model.files) == (before, 75, ["monday.csv", "tuesday.csv"])
    assert model.partial_fit("tuesday.csv", again=True).n == 125


def test_a_glob_that_reaches_an_old_file_adds_none_of_its_files():
    model = fitted("tuesday.csv")
    with pytest.raises(ss.InputError, match="already"):
        model.partial_fit("*.csv")
    assert (model.n, model.files) == (50, ["tuesday.csv"])


def test_a_copy_is_known_under_any_name_after_saving():
    fitted("monday.csv").save("m")
    shutil.copy("monday.csv", "copy.csv")
    with pytest.raises(ss.InputError, match=r"this file, as monday\.csv"):
        ss.load("m").partial_fit("copy.csv")


@pytest.mark.parametrize("rows", [2, 50, 600_000])
def test_a_log_that_has_only_grown(rows):
    pl.DataFrame({"x": np.random.default_rng(0).normal(size=rows)}).write_csv("log.csv")
    model, size = fitted("log.csv"), Path("log.csv").stat().st_size
    with open("log.csv", "a") as log:
        log.write("1.5\n")
    with pytest.raises(ss.InputError, match=f"the first {size:,} bytes"):
        model.partial_fit("log.csv")
    with pytest.raises(ss.InputError, match="both models"):
        model.merge(fitted("log.csv"))


def test_new_rows_under_an_old_name_are_taken():
    model = fitted("monday.csv")
    shutil.copy("tuesday.csv", "monday.csv")
    assert model.partial_fit("monday.csv").n == 100


def test_another_column_of_the_file_is_other_data():
    assert fitted("monday.csv").partial_fit("monday.csv", columns="y").n == 100


def test_equal_files_of_two_partitions_are_other_data():
    for arm in "AB":
        Path(f"day/arm={arm}").mkdir(parents=True)
        pl.DataFrame({"paid": [1, 0]}).write_parquet(f"day/arm={arm}/part-0.parquet")
    model = ss.BayesBernoulli().fit("day/arm=A/part-0.parquet", columns="paid")
    assert model.partial_fit("day/arm=B/part-0.parquet").n == 4


def test_a_fit_starts_a_new_history():
    assert fitted("monday.csv").fit("monday.csv", columns="x").files == ["monday.csv"]


def test_models_that_share_a_file_do_not_merge():
    first, second = fitted("monday.csv"), fitted("monday.csv", "tuesday.csv")
    with pytest.raises(ss.InputError, match=r"both models have taken in the file monday\.csv"):
        first.merge(second)
    assert first.merge(second, again=True).n == 150
    assert first.merge(fitted("tuesday.csv")).files == ["monday.csv", "tuesday.csv"]


@pytest.mark.parametrize("make", [ss.Gaussian, ss.PCA, ss.BayesMultivariateNormal])
def test_models_of_several_columns_remember_too(make):
    with pytest.raises(ss.InputError, match="already"):
        make().fit("monday.csv").partial_fit("monday.csv")


def test_the_history_is_bounded(monkeypatch):
    monkeypatch.setattr(keyed, "MOST_FILES", 1)
    assert fitted("monday.csv").partial_fit("tuesday.csv").files == ["tuesday.csv"]


@pytest.mark.parametrize(
    "line", ["update m monday.csv", "merge m m --save m", "merge memory memory --save memory"]
)
def test_the_commands_refuse_and_can_insist(run, line):
    fitted("monday.csv").save("m")
    ss.BayesNormal().fit(np.arange(50)).save("memory")
    path = line.split()[1]
    status, _, err = run(*line.split())
    assert (status, ss.load(path).n) == (2, 50)
    assert "--again" in err
    assert (run(*line.split(), "--again")[0], ss.load(path).n) == (0, 100)


def test_show_lists_the_files(run):
    fitted("monday.csv", "tuesday.csv").save("m")
    listed = pl.read_csv(run("show", "m", "--files", "--format", "csv")[1].encode())
    names = ["monday.csv", "tuesday.csv"]
    assert listed["file", "bytes"].rows() == [(x, Path(x).stat().st_size) for x in names]
