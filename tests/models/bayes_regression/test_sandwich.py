"""Robust and clustered errors, and the default's choice among them."""

import json
import zipfile

import numpy as np
import polars as pl
import pytest
from catalogue import same_tables
from helpers import close
from scipy import stats
from shops import COLUMNS, assert_matches, reference, shops

import suffstat as ss

FRAME = shops()


def fan(n, rng):
    x = rng.normal(size=(n, 1))
    return x, 1 + 2 * x[:, 0] + rng.normal(size=n) * np.abs(x[:, 0])


@pytest.mark.parametrize("absorb", [None, "shop"])
@pytest.mark.parametrize("n", [240, 9000])
def test_white(n, absorb, tmp_path):
    frame, model = shops(n), ss.BayesRegression(errors="robust")
    plain, wide = (reference(frame, ["x", "z"], absorb, cov_type=x) for x in ("HC1", "HC3"))
    model.fit(list(frame.iter_slices(n // 3)), "y", columns=["x", "z"], absorb=absorb)
    table, pulls = model.table(), np.linalg.pinv(wide.model.exog)[: len(model.terms)]
    close(table["sd"], plain.bse[model.terms], 1e-9)
    dof = np.minimum((pulls**2).sum(axis=1) ** 2 / (pulls**4).sum(axis=1), wide.df_resid)
    close(table["upper"] - table["mean"], stats.t.ppf(0.975, dof) * wide.bse[model.terms], 1e-9)
    model.fit(frame, "y", columns=COLUMNS, absorb=absorb).save(tmp_path / "model")
    loaded, terms = ss.load(tmp_path / "model"), model.terms
    close(loaded.table()["sd"], reference(frame, COLUMNS, absorb, cov_type="HC1").bse[terms], 1e-9)
    wide = reference(frame, COLUMNS, absorb, cov_type="HC3")
    expected = wide.cov_params().loc[terms, terms]
    close(loaded.posterior.marginal("coefficients").scale_matrix, expected, 1e-7)
    if not absorb:
        close(loaded.predictive(frame, noise=False).scale, wide.get_prediction().se_mean, 1e-9)


def test_white_by_group_and_with_weights():
    def fit(frame, **roles):
        return ss.BayesRegression(errors="robust").fit(frame, "y", columns=COLUMNS, **roles)

    repeated = FRAME[np.repeat(np.arange(len(FRAME)), FRAME["w"])].filter(pl.col("side") == "b")
    same_tables(fit(FRAME, by="side", weights="w")["b"].table(), fit(repeated).table())


def test_clusters():
    def ours(**roles):
        return ss.BayesRegression().fit(FRAME, "y", columns=COLUMNS, **roles).table()

    def theirs(name, absorb=None):
        groups = FRAME[name].rank("dense").to_numpy().astype(int)
        return reference(FRAME, absorb=absorb, cov_type="cluster", cov_kwds={"groups": groups})

    assert_matches(ours(cluster="town"), theirs("town"))
    assert_matches(ours(cluster="day", absorb="shop"), theirs("day", "shop"))
    # Shops lie within towns, so their 12 intercepts count as one.
    nested = ours(cluster="town", absorb="shop")
    close(nested["sd"], theirs("town", "shop").bse[:5] * np.sqrt((240 - 17) / (240 - 6)), 1e-9)
    assert set(nested["errors"]) == {"clustered"}
    lone = ours(cluster=[0] * 240)
    assert lone["sd"].is_null().all()
    assert set(lone["note"]) == {"clustered errors need two clusters"}


@pytest.mark.parametrize("roles", [{}, {"cluster": "shop"}, {"absorb": "shop"}], ids=" ".join)
def test_errors_keep_their_digits_beside_a_nearly_collinear_term(roles):
    grid = FRAME.with_columns((pl.col("x", "z") * 1024).round() / 1024)
    tilted = grid.with_columns(z=pl.col("x") + pl.col("z") * 2.0**-26)
    plain, found = (
        ss.BayesRegression(errors="robust")
        .fit(x, "y", columns=COLUMNS, **roles)
        .table()
        .filter(term="z")
        for x in (grid, tilted)
    )
    close(
        found["mean", "sd", "upper"].to_numpy() * 2.0**-26,
        plain["mean", "sd", "upper"].to_numpy(),
        1e-6,
    )


@pytest.mark.parametrize("n", [40, 200])
def test_the_default_covers_when_the_noise_fans_out(n):
    rng = np.random.default_rng(0)
    ends = [
        ss.BayesRegression().fit(*fan(n, rng)).table()["lower", "upper"].row(1) for _ in range(400)
    ]
    assert np.mean([lower < 2 < upper for lower, upper in ends]) >= 0.92


def test_the_default_is_mostly_classical_when_it_does_not():
    rng = np.random.default_rng(0)
    used = [
        ss.BayesRegression().fit(rng.normal(size=(n, 3)), rng.normal(size=n)).table()["errors"][0]
        for n in [300] * 100 + [20_000] * 10
    ]
    assert used[:100].count("robust") <= 8
    assert used[100:] == ["classical"] * 10


def test_a_noisy_level_too_rare_for_the_sample_is_still_found():
    rng = np.random.default_rng(0)
    rare = np.arange(200_000) % 5000 == 17
    y = rng.normal(size=len(rare)) * np.where(rare, 3, 1)
    for column in (rare * 1.0, np.where(rare, "yes", "no")):
        table = ss.BayesRegression().fit({"rare": column, "y": y}, "y").table()
        assert table["sd"][1] == pytest.approx(y[rare].std() / np.sqrt(40), rel=0.01)


def test_rows_that_cannot_be_read_again_say_so():
    x, y = fan(20_000, np.random.default_rng(0))
    whole = ss.BayesRegression().fit(x, y)
    assert set(whole.table()["errors"]) == {"robust"}
    streamed = ss.BayesRegression().fit(iter([x[:9000], x[9000:]]), y)
    late = ss.BayesRegression().partial_fit(x[:3], y[:3]).partial_fit(x[3:], y[3:])
    for model in (streamed, late, whole.merge(whole)):
        assert set(model.table()["errors"]) == {"classical"}
        assert "fit all the rows at once" in model.table()["note"][1]
    strict = ss.BayesRegression(errors="robust").fit(x, y)
    for call in (
        lambda: strict.fit(iter([x]), y),
        lambda: strict.partial_fit(x, y),
        lambda: strict.merge(strict),
    ):
        with pytest.raises(ss.InputError, match="second pass"):
            call()
    same_tables(strict.table(), whole.table())
    assert set(whole.set_params(errors="classical").table()["errors"]) == {"classical"}


def test_a_saved_fit_that_does_not_suit_its_summary_is_refused(tmp_path):
    ss.BayesRegression(errors="robust").fit(FRAME, "y", columns=COLUMNS).save(tmp_path / "whole")
    with zipfile.ZipFile(tmp_path / "whole") as old, zipfile.ZipFile(tmp_path / "odd", "w") as new:
        document = json.loads(old.read("suffstat.json"))
        document["parameters"]["solution"]["centres"]["shape"].reverse()
        new.writestr("suffstat.json", json.dumps(document))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    with pytest.raises(ss.InputError, match="does not suit"):
        ss.load(tmp_path / "odd").predict(FRAME)
