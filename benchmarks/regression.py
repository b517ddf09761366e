"""Regression with its default settings, beside the fastest peer for each kind of fit."""

import warnings

import numpy as np
import polars as pl

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated


def linear(n, dim, fan=False):
    rng, x = np.random.default_rng(1), correlated(n, dim)
    noise = rng.standard_normal(n) * (1 + np.abs(x[:, 0] - x[:, 0].mean()) if fan else 1)
    return x, 1 + x @ rng.standard_normal(dim) + noise


def panel(n, groups):
    """Three numbers, a key in no order, and a target with an intercept for each key."""
    (x, y), rng = linear(n, 3), np.random.default_rng(2)
    key = rng.integers(0, groups, n)
    columns = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "key": key}
    return pl.DataFrame(columns | {"y": y + rng.standard_normal(groups)[key]})


@case("Regression", "fit and table, 4M × 10", 10, 4_000_000, 10)
@case("Regression", "fit and table, 300,000 × 100", 4, 300_000, 100)
@case("Regression", "fit and table, 1,000 × 5", 1, 1000, 5)
def one_table(n, dim):
    import statsmodels.api as sm
    from sklearn.linear_model import Ridge

    x, y = linear(n, dim)
    peers = {"scikit-learn Ridge": lambda: Ridge(1e-12, solver="cholesky").fit(x, y).coef_}
    if n <= 1000:  # Here only statsmodels gives the table too; on many rows it is far slower.
        peers = {"statsmodels": lambda: _with_intervals(sm.OLS(y, sm.add_constant(x)).fit())}
    return Race(
        lambda: ss.BayesRegression().fit(x, y).table(),
        peers,
        lambda ours, theirs: close(ours["mean"][1:], theirs),
    )


def _with_intervals(fitted):
    lower, upper = fitted.conf_int().T
    columns = {"mean": fitted.params, "sd": fitted.bse, "lower": lower, "upper": upper}
    return pl.DataFrame(columns)["mean"][1:]


@case("Regression", "uneven noise, so robust errors, 1M × 10", 2)
def robust():
    import statsmodels.api as sm

    x, y = linear(1_000_000, 10, fan=True)
    constant = sm.add_constant(x)
    return Race(
        lambda: ss.BayesRegression().fit(x, y).table(),
        {"statsmodels": lambda: sm.OLS(y, constant).fit(method="qr", cov_type="HC1").bse},
        lambda ours, theirs: close(ours["sd"], theirs),
    )


@case("Regression", "predict, 4M × 10", 1)
def predict():
    from sklearn.linear_model import Ridge

    x, y = linear(4_000_000, 10)
    model, peer = ss.BayesRegression().fit(x, y), Ridge(1e-12, solver="cholesky").fit(x, y)
    return Race(lambda: model.predict(x), {"scikit-learn": lambda: peer.predict(x)}, close)


# The bound for many groups is 64 MB and three summaries of 42 MB.
@case("Regression", "by=, 6M × 3, 1,000 groups", 3, 1000)
@case("Regression", "by=, 6M × 3, 200,000 groups", 8, 200_000, memory=190)
def grouped(groups):
    import polars_ds as pds

    frame = panel(6_000_000, groups)
    line = pds.lin_reg("a", "b", "c", target="y", add_bias=True).alias("line")
    return Race(
        lambda: ss.BayesRegression().fit(frame, "y", by="key").coef_,
        {"polars-ds": lambda: frame.group_by("key").agg(line)},
        lambda ours, theirs: close(
            ours, theirs.sort("key")["line"].list.to_array(4).to_numpy()[:, :3], 1e-7
        ),
    )


@case("Regression", "absorb=, 6M × 3, 200,000 levels", 8, 6_000_000, 200_000, False)
@case("Regression", "absorb= and cluster=, 1M × 3, 20,000 levels", 4, 1_000_000, 20_000, True)
def absorbed(n, levels, clustered):
    import pyfixest

    frame, roles = panel(n, levels), {"absorb": "key"} | ({"cluster": "key"} if clustered else {})
    data, errors = frame.to_pandas(), {"CRV1": "key"} if clustered else "iid"
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return Race(
        lambda: ss.BayesRegression().fit(frame, "y", **roles).table(),
        {"pyfixest": lambda: pyfixest.feols("y ~ a + b + c | key", data, errors, **lean)},
        lambda ours, theirs: (close(ours["mean"], theirs.coef()), close(ours["sd"], theirs.se())),
    )


@case("Regression", "two factors of 50 and 200 levels, 1M × 3", 2)
def factors():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    frame = panel(1_000_000, 200).with_columns(
        pl.format("k{}", "key").alias("key"),
        kind=pl.Series(np.random.default_rng(3).integers(0, 50, 1_000_000)).cast(pl.String) + "th",
    )
    x, y = frame.drop("y").to_pandas(), frame["y"].to_numpy()
    coder = make_column_transformer((OneHotEncoder(), ["key", "kind"]), remainder="passthrough")
    sparse = make_pipeline(coder, Ridge(1e-9, solver="sparse_cg", tol=1e-8))
    return Race(
        lambda: ss.BayesRegression().fit(frame, "y").table(),
        {"scikit-learn, sparse": lambda: sparse.fit(x, y)[-1].coef_[-3:]},
        lambda ours, theirs: close(ours["mean"][1:4], theirs, 1e-5),
    )


@case("Regression", 'prior="empirical", a random slope, 1,000 groups of 50', 50)
def mixed():
    import statsmodels.api as sm

    rng, key = np.random.default_rng(0), np.repeat(np.arange(1000), 50)
    lines, x = [3, 2] + rng.standard_normal((1000, 2)) * [2, 0.5], rng.normal(1, 1, (50_000, 1))
    y = lines[key, 0] + lines[key, 1] * x[:, 0] + rng.standard_normal(50_000)
    design = sm.add_constant(x)

    def ours():
        model = ss.BayesRegression("empirical").fit(x, y, by=key)
        return model.table(), model.prior

    def theirs():
        with warnings.catch_warnings(action="ignore"):
            return sm.MixedLM(y, design, key, design).fit(method="lbfgs")

    def check(found, fitted):
        close(found[1].mean, fitted.fe_params, 1e-5)
        close(found[1].cov, fitted.cov_re, 1e-3)  # As near as the peer's search comes.

    return Race(ours, {"statsmodels MixedLM": theirs}, check)
