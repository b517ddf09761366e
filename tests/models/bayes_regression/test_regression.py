"""Least squares, by every way that data can come."""

import pickle

import array_api_strict as xp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import same_tables
from helpers import close
from shops import COLUMNS, assert_matches, design, reference, shops

import suffstat as ss

FRAME = shops()
X, Y = FRAME["x", "z"].to_numpy(), FRAME["y"].to_numpy()
ROLES = [
    {},
    {"absorb": "shop"},
    {"cluster": "shop"},
    {"absorb": "shop", "cluster": "day", "by": "side", "weights": "w"},
]


def classical(**settings):
    return ss.BayesRegression(errors="classical", **settings)


def test_the_default_prior_gives_the_classical_results():
    model, fitted = classical().fit(FRAME, "y", columns=COLUMNS), reference(FRAME)
    assert_matches(model.table(), fitted)
    close([model.intercept_, *model.coef_], fitted.params)
    close([model.r_squared, model.residual_sd**2], [fitted.rsquared, fitted.scale])
    close(model.posterior.marginal("coefficients").scale_matrix, fitted.cov_params(), 1e-9)
    new = shops(50, seed=1).with_columns(x=pl.col("x") * 10)
    expected = fitted.get_prediction(design(new)).summary_frame(alpha=0.2)
    scored = model.score_table(new, level=0.8)
    close(model.predict(new), expected["mean"])
    close(scored["predictive_lower"], expected["obs_ci_lower"])
    close(scored["residual"], new["y"] - expected["mean"].to_numpy(), 1e-9)
    close(model.predictive(new, noise=False).scale, expected["mean_se"])
    close(scored["log_pdf"], model.predictive(new).to_scipy().logpdf(new["y"]), 1e-9)
    assert "residual" not in model.score_table(new.drop("y")).columns
    assert model.score(FRAME) == pytest.approx(fitted.rsquared)


def test_without_an_intercept_the_first_factor_keeps_every_level():
    assert_matches(
        classical(intercept=False).fit(FRAME["x", "z"], Y).table(),
        reference(FRAME, ["x", "z"], intercept=False),
    )
    model = classical(intercept=False).fit(FRAME, "y", columns=COLUMNS)
    assert model.terms == ["x", "z", "colour=blue", "colour=green", "colour=red", "size=S"]
    close(model.predict(FRAME), reference(FRAME).fittedvalues, 1e-9)


def _in_parts(model, frame, folder, **roles):
    for part in frame.sort("colour", descending=True).iter_slices(37):
        model.partial_fit(part, "y", **roles)
    return model


def _merged(model, frame, folder, **roles):
    first, second = frame.filter(pl.col("colour") == "red"), frame.filter(pl.col("colour") != "red")
    turned = roles | {"columns": roles["columns"][::-1]}
    return model.fit(first, "y", **roles).merge(
        type(model)(**model.settings).fit(second, "y", **turned)
    )


def _saved(model, frame, folder, **roles):
    model.fit(frame[:100], "y", **roles).save(folder / "model")
    return pickle.loads(pickle.dumps(ss.load(folder / "model"))).partial_fit(frame[100:])


def _csv(model, frame, folder, **roles):
    frame.write_csv(folder / "rows.csv")
    return model.fit(folder / "rows.csv", "y", **roles)


WAYS = {
    "parts": _in_parts,
    "merge": _merged,
    "saved": _saved,
    "csv": _csv,
    "stream": lambda model, frame, _, **roles: model.fit(frame.iter_slices(70), "y", **roles),
    "pandas": lambda model, frame, _, **roles: model.fit(frame.to_pandas(), "y", **roles),
    "lazy": lambda model, frame, _, **roles: model.fit(frame.lazy(), "y", **roles),
    "dask": lambda model, frame, _, **roles: model.fit(
        dd.from_pandas(frame.to_pandas(), 3), "y", **roles
    ),
}


@pytest.mark.parametrize("roles", ROLES, ids=" ".join)
@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_gives_the_same(way, roles, tmp_path):
    errors = "auto" if "cluster" in roles else "classical"
    whole = ss.BayesRegression(errors=errors).fit(FRAME, "y", columns=COLUMNS, **roles)
    model = WAYS[way](ss.BayesRegression(errors=errors), FRAME, tmp_path, columns=COLUMNS, **roles)
    same_tables(model.table(), whole.table())
    close(model.predict(FRAME), whole.predict(FRAME), 1e-9)


@pytest.mark.parametrize("roles", ROLES[:3], ids=" ".join)
def test_groups_weights_and_discounts(roles):
    def fit(frame, **more):
        errors = "auto" if "cluster" in roles else "classical"
        return ss.BayesRegression(errors=errors).fit(frame, "y", columns=COLUMNS, **roles, **more)

    grouped, is_b = fit(FRAME, by="side"), FRAME["side"] == "b"
    alone = fit(FRAME.filter(is_b))
    same_tables(grouped.table().filter(pl.col("side") == "b").drop("side"), alone.table())
    same_tables(grouped["b"].table(), alone.table())
    close(grouped.log_pdf(FRAME)[is_b], alone.log_pdf(FRAME.filter(is_b)), 1e-9)
    same_tables(grouped.rollup().table(), fit(FRAME).table())
    repeated = FRAME[np.repeat(np.arange(len(FRAME)), FRAME["w"])]
    same_tables(fit(FRAME, weights="w").table(), fit(repeated).table())

    newer, before = shops(90, seed=2).with_columns(side=pl.lit("b")), grouped["a"].table()
    faded = grouped.partial_fit(newer, discount=0.25)
    weighted = fit(pl.concat([FRAME.filter(is_b), newer]), weights=[0.25] * is_b.sum() + [1] * 90)
    close(faded["b"].coef_, weighted.coef_, 1e-9)
    same_tables(faded["b"].table(), alone.partial_fit(newer, discount=0.25).table())
    same_tables(faded["a"].table(), before)


def test_absorbed_levels_are_dummies():
    model = classical().fit(FRAME, "y", columns=COLUMNS, absorb="shop")
    fitted = reference(FRAME, absorb="shop")
    assert_matches(model.table(), fitted)
    assert model.levels()["shop"].to_list() == list(range(12))
    close(model.intercept_, fitted.params[-12:])
    close(model.r_squared, fitted.rsquared)
    expected = fitted.get_prediction().summary_frame()
    close(model.score_table(FRAME)["predictive_upper"], expected["obs_ci_upper"])
    both = classical().fit(FRAME, "y", columns=["x"], absorb=["shop", "day"])
    days = FRAME.with_columns(pl.col("day").cast(pl.String))
    assert_matches(both.table(), reference(days, ["x", "day"], "shop"))


def test_huge_differences_between_levels_cost_no_digits():
    grid = FRAME.with_columns((pl.col("x", "y") * 1024).round() / 1024)
    moved = grid.with_columns(pl.col("x", "y") + pl.col("shop") * 2.0**36)
    model = classical()
    for part in moved.iter_slices(100):
        model.partial_fit(part, "y", columns="x", absorb="shop")
    same_tables(
        model.table(), classical().fit(grid, "y", columns="x", absorb="shop").table(), 1e-11
    )


def test_the_type_of_a_column_chooses_the_base():
    order = ["red", "green", "unseen", "blue"]
    for frame in (
        FRAME.with_columns(pl.col("colour").cast(pl.Enum(order))),
        FRAME.to_pandas().astype({"colour": pd.CategoricalDtype(order)}),
    ):
        model = classical().fit(frame, "y", columns="colour")
        assert model.partial_fit(FRAME).terms == ["intercept", "colour=green", "colour=blue"]
    numbers = FRAME.to_pandas().astype({"w": pd.CategoricalDtype([3, 1, 2])})
    assert classical().fit(numbers, "y", columns="w").terms == ["intercept", "w=1", "w=2"]
    assert classical().fit(FRAME, "y", columns="w", factors="w").terms == [
        "intercept",
        "w=2",
        "w=3",
    ]


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_collinear_term_is_null_and_the_rest_are_served(offset):
    frame = FRAME.with_columns(x=pl.col("x") + offset, red=pl.col("colour") == "red", one=1.5)
    frame = frame.with_columns(both=pl.col("x") + 2 * pl.col("z"))
    model = classical().fit(frame, "y", columns=[*COLUMNS, "both", "red", "one"])
    table, plain = model.table(), classical().fit(frame, "y", columns=COLUMNS)
    assert dict(table.filter(pl.col("mean").is_null())["term", "note"].rows()) == {
        "both": "collinear with 'x', 'z'",
        "red": "collinear with 'colour=red'",
        "one": "constant, so collinear with the intercept",
    }
    same_tables(table.drop_nulls("mean"), plain.table())
    close(model.log_pdf(frame), plain.log_pdf(frame), 1e-9)
    absorbed = classical().fit(FRAME, "y", columns=["x", "town"], absorb="shop").table()
    assert absorbed["note"].str.contains("within each absorbed level").sum() == 5


def test_many_nested_levels_with_weights():
    rng = np.random.default_rng(0)
    city = rng.integers(0, 200, 30_000)
    frame = pl.DataFrame({"city": city, "land": city // 20, "y": rng.normal(city)})
    model = classical().fit(frame, "y", factors=["city", "land"], weights=np.full(len(city), 0.1))
    assert np.isnan(model.coef_).sum() == 9
    close(model.predict(frame), frame.select(pl.col("y").mean().over("city"))["y"], 0, 1e-8)
    close(
        classical().fit(frame["city", "y"], "y", factors="city").predict(frame),
        model.predict(frame),
        0,
        1e-8,
    )


@pytest.mark.parametrize("roles", ROLES[:3], ids=" ".join)
@pytest.mark.parametrize("column", ["x", "y", "colour", "shop"])
def test_gaps_are_skipped_and_counted_or_refused(column, roles):
    columns = COLUMNS if roles else [*COLUMNS, "shop"]
    gappy = FRAME.with_columns(FRAME[column].scatter([4, 9], None))
    with pytest.warns(ss.SkippedRowsWarning, match=f"skipped 2 rows.*'{column}'"):
        model = classical().fit(gappy, "y", columns=columns, **roles)
    expected = classical().fit(gappy.drop_nulls(), "y", columns=columns, **roles)
    assert model.n_missing == 2
    same_tables(model.table().drop("n_missing"), expected.table().drop("n_missing"))
    with pytest.raises(ss.InputError, match=f"row 4, (column ')?{column}.*missing"):
        classical(missing="error").fit(gappy, "y", columns=columns, **roles)
    if column != "shop" or "cluster" not in roles:
        assert model.score_table(gappy)["note"][3:5].to_list() == [None, "a value is missing"]


def test_a_batch_may_lack_a_factor_altogether():
    blank = FRAME[:2].with_columns(colour=pl.lit(None, pl.String))
    with pytest.warns(ss.SkippedRowsWarning):
        model = classical().partial_fit(blank, "y", columns=COLUMNS)
    assert_matches(model.partial_fit(FRAME).table(), reference(FRAME))


def test_new_levels_and_groups_have_no_prediction():
    model = classical().fit(FRAME, "y", columns=COLUMNS, by="side", absorb="shop")
    new = FRAME[:4].with_columns(
        colour=pl.Series(["pink", "red", "red", "red"]),
        shop=pl.Series([0, 99, 0, 0]),
        side=pl.Series(["a", "a", "c", "a"]),
    )
    scored = model.score_table(new)
    assert scored["note"].to_list() == [*["a level never seen"] * 2, "a new group", None]
    assert scored["prediction"].is_null().to_list() == [True, True, True, False]
    with pytest.warns(ss.SkippedRowsWarning, match=r"3 rows scored NaN: a level never seen \(2\)"):
        model.predict(new)


def test_groups_with_too_few_rows_are_null_and_say_why():
    x, y = np.array([[0.0], [1], [2], [0], [1], [5]]), [1, 2, 4, 1, 3, 7]
    table = ss.BayesRegression().fit(x, y, by=list("aaabbc")).table()
    close(table["mean"], [5 / 6, 1.5, 1, 2, np.nan, np.nan])
    assert table["sd"].is_null().to_list() == [False] * 2 + [True] * 4
    assert table["note"][2] == "no rows are left over to measure the noise"
    assert table["note"][4] == "too few rows for 2 terms"
    with pytest.raises(ss.UndefinedError, match=r"too few rows for 3 terms.*ridge"):
        ss.BayesRegression().fit(X[:2], Y[:2]).predict(X)


@pytest.mark.parametrize("errors", ["classical", "robust"])
def test_arrays_on_a_device_and_in_dask(errors):
    frame = shops(9000)
    x, y = frame["x", "z"].to_numpy(), frame["y"].to_numpy()
    expected, device = ss.BayesRegression(errors=errors).fit(x, y), xp.Device("device1")
    there = xp.asarray(x, device=device)
    model = ss.BayesRegression(errors=errors).fit(there, xp.asarray(y, device=device))
    same_tables(model.table(), expected.table())
    assert model.predict(there).device == device
    close(np.from_dlpack(model.predict(there), device="cpu"), expected.predict(x))
    lazy = da.from_array(x, chunks=(2000, 2))
    model = ss.BayesRegression(errors=errors).fit(lazy, da.from_array(y, chunks=2000))
    same_tables(model.table(), expected.table())
    close(model.predict(lazy).compute(), expected.predict(x))


@pytest.mark.parametrize("roles", ROLES, ids=" ".join)
@pytest.mark.parametrize("columns", [["x", "z"], [*COLUMNS, "day"]], ids=len)
def test_a_long_frame_is_read_where_it_lies(columns, roles):
    frame, model = shops(70_000), ss.BayesRegression(errors="robust")
    expected = model.fit(list(frame.iter_slices(40_000)), "y", columns=columns, **roles).table()
    for data in (frame, frame.to_pandas()):
        same_tables(model.fit(data, "y", columns=columns, **roles).table(), expected)
    with pytest.raises(ss.InputError, match=r"row 69000, column 'z'.*infinite"):
        model.fit(
            frame.with_columns(frame["z"].scatter(69_000, np.inf)), "y", columns=columns, **roles
        )


def test_large_arrays_with_a_gap_a_constant_and_a_drift():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=300_000), np.arange(300_000) * 1e6, np.arange(300_000) > 200_000]
    y = x @ [1, 1e-11, 2] + rng.normal(size=len(x))
    y[250_000] = np.nan
    with pytest.warns(ss.SkippedRowsWarning):
        model = classical().fit(x, y)
    kept = ~np.isnan(y)
    scaled = (x[kept] - x[kept].mean(axis=0)) / x.std(axis=0)
    close(model.coef_ * x.std(axis=0), np.linalg.lstsq(scaled, y[kept])[0], 1e-10)
    y[250_001] = np.inf
    for call in (model.fit, model.log_pdf):
        with pytest.raises(ss.InputError, match=r"row 250001, y: .*infinite"):
            call(x, y)
