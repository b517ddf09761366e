"""Levels that a group or a batch lacks, that fade away, or that lie in one cluster."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import suffstat as ss


def colours(n=300):
    rng = np.random.default_rng(0)
    x, (colour, side, shop) = rng.normal(size=n), rng.integers(0, [[3], [2], [4]], (3, n))
    y = x + np.array([0, 2, 5])[colour] + rng.normal(size=n)
    names = np.array(["blue", "green", "red"])[colour]
    return pl.DataFrame({"x": x, "colour": names, "side": side, "shop": shop, "y": y})


@pytest.mark.parametrize("roles", [{}, {"absorb": "shop"}], ids=["plain", "absorbed"])
def test_a_group_without_the_first_level_is_not_measured_from_another(roles):
    frame = colours().filter((pl.col("side") == 0) | (pl.col("colour") != "blue"))
    rows, roles = frame.filter(side=1), roles | {"columns": ["x", "colour"]}
    model = ss.BayesRegression(errors="classical").fit(frame, "y", by="side", **roles)
    alone = ss.BayesRegression(errors="classical").fit(rows, "y", **roles)
    lacking = model.table().filter(pl.col("side") == 1, pl.col("term") != "x")
    assert lacking["mean"].is_null().all()
    assert lacking["note"].str.contains("no row has 'colour=blue'").all()
    assert model.table().filter(side=0)["mean"].is_not_null().all()
    assert_allclose(model[1].coef_, [alone.coef_[0], np.nan, np.nan])
    assert np.isnan(model.intercept_).mean() == 0.5
    assert_allclose(model.predict(rows), alone.predict(rows))


def test_a_batch_whose_factor_is_all_gaps_changes_no_coefficient():
    model = ss.BayesRegression().fit(colours(), "y")
    before = model.coef_
    with pytest.warns(ss.SkippedRowsWarning):
        model.partial_fit(colours().with_columns(colour=pl.lit(None, pl.String)))
    assert_allclose(model.coef_, before)


def stream(days, levels_a_day, rows_a_level, **roles):
    """Each day has levels of its own, and noise of sd 1."""
    rng, model, n = np.random.default_rng(1), ss.BayesRegression(), levels_a_day * rows_a_level
    for day in range(days):
        x, level = rng.normal(size=n), np.arange(n) // rows_a_level + day * levels_a_day
        rows = pl.DataFrame({"x": x, "level": level, "y": x + rng.normal(size=n)})
        model.partial_fit(rows, "y", columns=["x"], discount=0.8, **roles)
    return model, rows


def test_absorbed_levels_that_have_faded_do_not_swell_the_noise(tmp_path):
    model, last = stream(30, 500, 2, absorb="level")
    assert model.residual_sd == pytest.approx(1, abs=0.03)
    # The newest levels' means are those of two whole rows.
    line = model.predictive(last, noise=False).scale
    assert line.min() == pytest.approx(model.residual_sd / np.sqrt(2), rel=1e-3)
    model.save(tmp_path / "model.ss")
    assert ss.load(tmp_path / "model.ss").residual_sd == model.residual_sd


def test_levels_of_a_factor_that_have_faded_do_not_swell_the_noise():
    model, _ = stream(40, 12, 3, factors="level")
    assert model.residual_sd == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("roles", [{}, {"absorb": "level"}], ids=["plain", "absorbed"])
def test_clusters_that_have_faded_give_no_degrees_of_freedom(roles):
    from scipy import stats

    slope = stream(50, 1, 20, cluster="level", **roles)[0].table().row(-1, named=True)
    worth = (1 + 0.8) / (1 - 0.8)
    reach = (slope["upper"] - slope["mean"]) / slope["sd"]
    assert reach == pytest.approx(stats.t.ppf(0.975, worth - 1), rel=1e-4)


@pytest.mark.parametrize(
    ("term", "lacking"),
    [
        (pl.col("shop") == 2, ["z"]),
        (pl.col("shop") != 2, ["intercept", "z"]),
        (pl.col("shop") < 2, []),
        (pl.col("shop").clip(0, 2).cast(pl.String), ["intercept", "z=1", "z=2"]),
        (pl.col("shop").clip(1, 3).cast(pl.String), ["z=2", "z=3"]),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("roles", [{}, {"absorb": "side"}], ids=["plain", "absorbed"])
def test_a_term_that_rests_on_one_cluster_has_no_clustered_error(term, lacking, roles):
    frame = colours().with_columns(z=term)
    model = ss.BayesRegression().fit(frame, "y", columns=["x", "z"], cluster="shop", **roles)
    table, lacking = model.table(), [name for name in lacking if name in model.terms]
    assert table.filter(pl.col("sd").is_null())["term"].to_list() == lacking
    assert table.filter(pl.col("note").str.contains("one cluster"))["term"].to_list() == lacking
    assert table["mean"].is_not_null().all()
