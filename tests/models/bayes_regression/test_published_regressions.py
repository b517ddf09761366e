"""Certified and published fits."""

import numpy as np
import polars as pl
import pytest
from helpers import close, published

import suffstat as ss

# The digits that numpy.linalg.lstsq gets right, on centred and scaled columns.
LSTSQ = {"Norris": 13.3, "Pontius": 12.4, "NoInt1": 14.7, "NoInt2": 15.0, "Filip": 7.1}
LSTSQ |= {"Longley": 12.8, "Wampler1": 8.7, "Wampler2": 13.3, "Wampler3": 8.7}
LSTSQ |= {"Wampler4": 7.9, "Wampler5": 5.9}


def nist(name):
    certified = pl.read_csv(published("nist_regression/certified.csv")).filter(name=name)
    data = pl.read_csv(published(f"nist_regression/{name}.csv"), infer_schema_length=None)
    x, intercept = data.drop("y").to_numpy().astype(float), not name.startswith("NoInt")
    if name != "Longley":
        x = x ** np.arange(1, len(certified) + 1 - intercept)
    return ss.BayesRegression(None, intercept, "classical"), x, data["y"].to_numpy(), certified


@pytest.mark.parametrize("name", LSTSQ)
def test_nist(name):
    model, x, y, certified = nist(name)
    table, rtol = model.fit(x, y).table(), 10 ** (1 - LSTSQ[name])
    close(table["mean"], certified["estimate"], rtol)
    close(table["sd"], certified["sd"], rtol, atol=1e-9 * (certified["sd"][0] == 0))
    close(model.r_squared, certified["r_squared"][0], rtol)


def test_filip_is_read_again_and_a_stream_of_it_says_what_it_cannot_tell():
    model, x, y, certified = nist("Filip")
    x, y = np.tile(x, (100, 1)), np.tile(y, 100)
    close(model.fit(x, y).table()["mean"], certified["estimate"], 1e-6)
    lost = model.fit(iter([x]), y).table().filter(pl.col("mean").is_null())
    assert len(lost)
    assert lost["note"].str.contains("too nearly so to tell without a second pass").all()


def assert_printed(table, means, errors, decimals):
    close(table["mean"], means, 0, 0.5 * 10**-decimals)
    close(table["sd"], errors, 0, 0.5 * 10**-decimals)


def test_mtcars():
    model = ss.BayesRegression(errors="classical")
    model.fit(published("mtcars.csv"), "mpg", columns="wt", factors="cyl")
    assert_printed(
        model.table(), [33.9908, -3.2056, -4.2556, -6.0709], [1.8878, 0.7539, 1.3861, 1.6523], 4
    )
    assert (round(model.residual_sd, 3), round(model.r_squared, 4)) == (2.557, 0.8374)


def test_warpbreaks():
    tension = pl.col("tension")
    frame = pl.read_csv(published("warpbreaks.csv")).with_columns(
        tension.cast(pl.Enum(["L", "M", "H"])),
        **{f"B:{level}": (pl.col("wool") == "B") & (tension == level) for level in "MH"},
    )
    model = ss.BayesRegression(errors="classical").fit(frame, "breaks")
    assert model.terms == ["intercept", "B:M", "B:H", "wool=B", "tension=M", "tension=H"]
    means = [44.556, 21.111, 10.556, -16.333, -20.556, -20.000]
    assert_printed(model.table(), means, [3.647, 7.294, 7.294, 5.157, 5.157, 5.157], 3)
    assert (round(model.residual_sd, 2), round(model.r_squared, 4)) == (10.94, 0.3778)


def test_grunfeld():
    model = ss.BayesRegression(errors="classical")
    model.fit(published("grunfeld.csv"), "inv", columns=["value", "capital"], absorb="firm")
    assert_printed(model.table(), [0.110124, 0.310065], [0.011857, 0.017355], 6)
    assert round(188 * model.residual_sd**2, -1) == 523480


@pytest.mark.parametrize(
    ("errors", "cluster", "expected", "decimals"),
    [
        ("classical", None, [0.02835932, 0.02858329], 8),
        ("robust", None, [0.028361, 0.028395], 6),
        ("auto", "firm", [0.06701270, 0.05059573], 8),
        ("auto", "year", [0.0234, 0.0334], 4),
    ],
)
def test_petersen(errors, cluster, expected, decimals):
    model = ss.BayesRegression(errors=errors)
    table = model.fit(published("petersen.csv"), "y", columns="x", cluster=cluster).table()
    close(table["mean"], [0.029680, 1.034833], 0, 5e-7)
    close(table["sd"], expected, 0, 0.5 * 10**-decimals)


def test_sleepstudy():
    model = ss.BayesRegression("empirical").fit(
        published("sleepstudy.csv"), "Reaction", by="Subject"
    )
    assert_printed(model.common_table(), [251.405, 10.467], [6.825, 1.546], 3)
    close(model.prior.cov, [[612.100158, 9.604409], [9.604409, 35.071714]], 2e-5)
    close(model.residual_sd**2, 654.940008, 2e-5)
    assert round(-2 * model.log_evidence, 1) == 1743.6
    for subject, line in {308: [253.6637, 19.666262], 335: [251.0714, -0.2848792]}.items():
        close(model[subject].table()["mean"], line, 0, 2e-4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dyestuff", [1527.5, 19.38, 1764, 2451, 319.7]),
        ("dyestuff2", [5.6656, 0.6784, 0, 13.81, 161.8]),
    ],
)
def test_dyestuff(name, expected):
    model = ss.BayesRegression("empirical").fit(published(f"{name}.csv"), "Yield", by="Batch")
    found = [*model.common_table()["mean", "sd"].row(0), model.prior.cov[0, 0]]
    close([*found, model.residual_sd[0] ** 2, -2 * model.log_evidence], expected, 3e-4)
