"""Watching many series, beside the moving mean and sd that one would otherwise write in Polars."""

from functools import partial

import numpy as np
import polars as pl

import suffstat as ss
from benchmarks.harness import Race, case

monitoring = partial(case, "Monitoring")
MILLION = 10**6
HALF_LIFE = 50  # In rows of a series, which come every 5 minutes.


def metrics(n, keys, order):
    """Each series is Gaussian noise about a mean of its own."""
    rng = np.random.default_rng(0)
    step, key = np.divmod(np.arange(n), keys)
    if order == "by key":
        key, step = np.divmod(np.arange(n), n // keys)
    elif order == "mixed":
        key = rng.permuted(key.reshape(-1, keys), axis=1).ravel()
    time = np.datetime64("2024-01-01", "us") + step * np.timedelta64(5, "m")
    return pl.DataFrame({"time": time, "key": key, "value": key % 97 + rng.standard_normal(n)})


def moving(frame):
    value = pl.col("value")
    return frame.with_columns(
        expected=value.ewm_mean(half_life=HALF_LIFE).shift().over("key"),
        sd=value.ewm_std(half_life=HALF_LIFE).shift().over("key"),
    )


GIVEN, NO_SEASON = {"half_life": f"{5 * HALF_LIFE}m", "season": None}, {"season": None}


@monitoring(
    "`Monitor.watch`, 2M rows, one series, with seasons", 1, 2, 1, "by time", {}, memory=None
)
@monitoring("the same, with seasons", 1, 10, 10_000, "by time", {}, memory=None)
@monitoring("the same, sorted by key", 1, 10, 10_000, "by key", NO_SEASON, memory=None)
@monitoring("the same, a given half-life", 2, 10, 10_000, "mixed", GIVEN, memory=None)
@monitoring(
    "`Monitor.watch`, 10M rows, 10,000 keys, no season",
    2,
    10,
    10_000,
    "mixed",
    NO_SEASON,
    memory=None,
)
def watch(millions, keys, order, settings):
    frame = metrics(millions * MILLION, keys, order)

    def check(rows, reference):
        is_late = (frame["time"] > frame["time"].median()).to_numpy()
        ours, theirs = (x["expected"].to_numpy()[is_late] for x in (rows, reference))
        # The two differ only in the rows that a monitor leaves out as wild, and in their memories.
        assert np.abs(ours - theirs).mean() < (0.02 if "half_life" in settings else 0.1)
        tails = rows["tail_probability"].to_numpy()[is_late]
        assert 0.04 < np.mean(tails < 0.05) < 0.06
        assert np.mean(tails < 0.001) < 0.002

    return Race(
        lambda: ss.Monitor(**settings).watch(frame, time="time", columns="value", by="key"),
        {"Polars": lambda: moving(frame)},
        check,
    )
