"""A whole experiment, beside tea-tasting on the same Polars frame."""

from functools import partial

import numpy as np
import polars as pl
import tea_tasting as tt

import suffstat as ss
from benchmarks.harness import Race, case

experiments = partial(case, "Experiments")
MEANS = ["paid", "orders", "revenue", "sessions"]


def users(n, as_text):
    """A row for each user, with what they spent beforehand."""
    rng = np.random.default_rng(0)
    arm, interest = rng.permutation(n) % 2, rng.gamma(2, 0.5, n)
    sessions = 1 + rng.poisson(3 * interest)
    orders = rng.binomial(sessions, 0.2 + 0.01 * arm)
    return pl.DataFrame(
        {
            "arm": pl.Series(["control", "new"])[arm] if as_text else arm,
            "paid": (orders > 0).astype(int),
            "orders": orders,
            "revenue": orders * rng.lognormal(3, 0.5, n),
            "sessions": sessions,
            "before": interest * rng.lognormal(3, 0.5, n),
        }
    )


@experiments("the same, 10,000 rows", 0.5, 10**4, False)
@experiments("the same, 1M rows", 2, 10**6, False)
@experiments("the same, with the arms as text", 3, 10**7, True)
@experiments("`experiment`, 10M rows, 5 metrics, one covariate", 3, 10**7, False)
def experiment(n, as_text):
    frame = users(n, as_text)
    metrics = {name: tt.Mean(name, "before") for name in MEANS}
    metrics["orders/sessions"] = tt.RatioOfMeans("orders", "sessions", "before")
    peer = tt.Experiment(metrics, variant="arm")

    def check(table, results):
        """The peer has one slope for both arms, so the two agree only to a part of the error."""
        for row in table.drop_nulls("difference").rows(named=True):
            theirs = results[row["metric"]]
            ends = [theirs.effect_size_ci_lower, theirs.effect_size_ci_upper]
            ours = [row["difference_lower"], row["difference_upper"]]
            np.testing.assert_allclose(ours, ends, rtol=0, atol=0.01 * np.ptp(ends))

    return Race(
        lambda: ss.experiment(frame, "arm", list(metrics), covariates="before"),
        {"tea-tasting": lambda: peer.analyze(frame)},
        check,
    )
