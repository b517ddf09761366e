"""Change points. The peers are told the noise's variance and its form, and find the mean alone."""

from functools import partial

import numpy as np
import ruptures
from scipy.signal import lfilter
from skchange.detectors import PELT

import suffstat as ss
from benchmarks.harness import Race, case

# The search needs a whole series at once, so the bound on memory does not apply.
changes = partial(case, "Change points", memory=None)


def steps(n, count, seed=0):
    """Unit noise about levels that move by 2 to 4, at uneven places; and those places."""
    rng = np.random.default_rng(seed)
    length = n / (count + 1)
    places = np.rint((np.arange(1, count + 1) + rng.uniform(-0.3, 0.3, count)) * length)
    levels = np.cumsum(rng.choice([-1, 1], count + 1) * rng.uniform(2, 4, count + 1))
    return levels[np.searchsorted(places, np.arange(n), "right")] + rng.normal(size=n), places


def by_ruptures(x):
    return ruptures.KernelCPD("linear").fit_predict(x, pen=3 * np.log(len(x)))[:-1]


def by_skchange(x):
    return PELT(penalty=3 * np.log(len(x))).fit_predict(x[:, None])


PEERS = {"ruptures `KernelCPD`": by_ruptures, "skchange `PELT`": by_skchange}


@changes("`change_points`, 20,000 rows, 2 changes", 1, 20_000, 2, "ruptures `KernelCPD`")
@changes("`change_points`, 100,000 rows, 200 changes, again", 10, 100_000, 200, "skchange `PELT`")
@changes("`change_points`, 100,000 rows, 200 changes", 1, 100_000, 200, "ruptures `KernelCPD`")
def one_series(n, count, peer):
    x, places = steps(n, count)

    def check(table, theirs):
        for reference in (places, theirs):
            np.testing.assert_allclose(table["start"][1:], reference, atol=10)

    return Race(lambda: ss.change_points(x), {peer: lambda: PEERS[peer](x)}, check)


@changes("`change_points(by=)`, 300 series of 1,000 rows, 2 changes each", 1)
def groups():
    series, places = zip(*(steps(1000, 2, seed) for seed in range(300)), strict=True)
    x, by = np.concatenate(series), np.repeat(np.arange(300), 1000)

    def check(table, _):
        found = table.drop_nulls("probability")
        errors = np.abs(found["start"].to_numpy()[:, None] - np.array(places)[found["group"]])
        assert (errors.min(axis=1) <= 10).sum() >= 598
        assert len(found) <= 610

    peers = {"ruptures `KernelCPD`, in a loop": lambda: list(map(by_ruptures, series))}
    return Race(lambda: ss.change_points(x, by=by), peers, check)


@changes("`change_points`, 1M rows of AR(1), no change", 0.5, 0.7)
@changes("`change_points`, 1M rows, no change", 0.5, 0.0)
def no_change(correlation):
    """A ratio of 1 is time in proportion to the length."""
    x = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=10**6))

    def check(table, _):
        assert len(table) == 1

    peers = {"itself on each tenth": lambda: list(map(ss.change_points, x.reshape(10, -1)))}
    return Race(lambda: ss.change_points(x), peers, check, in_means=False)
