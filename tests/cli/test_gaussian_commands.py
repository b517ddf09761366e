import io

import numpy as np
import polars as pl
import pytest
from helpers import close, frame_of

import suffstat as ss

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(90, 3)).cumsum(axis=1)
GAPPY = np.where(RNG.random(ROWS.shape) < 0.1, np.nan, ROWS)


@pytest.fixture
def table(run, tmp_path, monkeypatch):
    """table(*arguments) is what the command prints, in a folder that holds rows.csv."""
    monkeypatch.chdir(tmp_path)
    frame_of(GAPPY).fill_nan(None).with_columns(site=pl.lit("a")).write_csv("rows.csv")

    def call(*arguments):
        status, out, error = run(*arguments, "--format", "csv")
        assert status == 0, error
        return pl.read_csv(io.StringIO(out))

    return call


@pytest.mark.parametrize(
    ("options", "model"),
    [
        (["gaussian"], ss.Gaussian(missing="em")),
        (["gaussian", "--by", "site"], ss.Gaussian(missing="em")),
        (["pca", "--components", "mle"], ss.PCA("mle", missing="em")),
    ],
)
def test_fit_impute_and_score_with_gaps(table, options, model):
    table("fit", options[0], "rows.csv", *options[1:], "--missing", "em", "--save", "m")
    filled, model = table("impute", "m", "rows.csv"), model.fit(GAPPY)
    assert filled.columns == ["x0", "x1", "x2", "site"]
    close(filled[:, :3].to_numpy(), model.impute(GAPPY), 0, 1e-8)
    close(table("score", "m", "rows.csv")["log_pdf"], model.score_table(GAPPY)["log_pdf"], 1e-8)


def test_distance(table):
    p, q = ss.Gaussian().fit(ROWS[:40]), ss.Gaussian().fit(ROWS[40:])
    for name, model in {"p": p, "q": q, "flat": ss.Gaussian().fit(ROWS[:2])}.items():
        model.save(name)
    kl = ss.kl_divergence(p, q), ss.kl_divergence(q, p)
    close(
        table("distance", "p", "q").row(0)[:5],
        [ss.frechet_distance(p, q), *kl, p.entropy, q.entropy],
    )
    assert table("distance", "p", "flat")[0, "note"] == "a covariance is singular"


@pytest.mark.usefixtures("table")
def test_other_models_are_refused(run):
    ss.Dice().fit([1, 2]).save("dice")
    for arguments in (["impute", "dice", "rows.csv"], ["distance", "dice", "dice"]):
        status, _, error = run(*arguments)
        assert status == 2
        assert "gaussian" in error.lower()
