"""`python -m benchmarks.change_accuracy` prints the tables of docs/change-points.md."""

import numpy as np
from scipy.signal import lfilter

import suffstat as ss

SERIES, LENGTHS = 300, (50, 100, 500, 2000)


def autoregression(rng, correlation, n):
    return lfilter([1], [1, -correlation], rng.normal(size=n + 200))[200:]


def stairs(t, changes):
    return (t * (changes + 1)).astype(int) % 2


# For each, the true number of changes and the series at the times t, which run from 0 to 1.
KINDS = {
    "white noise": (0, lambda rng, t: rng.normal(size=len(t))),
    "AR(1), correlation 0.7": (0, lambda rng, t: autoregression(rng, 0.7, len(t))),
    "random walk": (0, lambda rng, t: rng.normal(size=len(t)).cumsum()),
    "slow random walk under noise": (
        0,
        lambda rng, t: rng.normal(rng.normal(0, 0.2, len(t)).cumsum()),
    ),
    "a line that rises by 5 sds": (0, lambda rng, t: rng.normal(5 * t)),
    "exponential growth": (0, lambda rng, t: rng.normal(np.exp(5 * t))),
    "2% of outliers": (0, lambda rng, t: rng.normal(50 * (rng.random(len(t)) < 0.02))),
    "Student t, 3 dof": (0, lambda rng, t: rng.standard_t(3, len(t))),
    "lognormal": (0, lambda rng, t: rng.lognormal(size=len(t))),
    "counts, dispersion 6": (0, lambda rng, t: rng.poisson(rng.gamma(2, 5, len(t)))),
    "a step of 1 sd": (1, lambda rng, t: rng.normal(stairs(t, 1))),
    "a step of 2 sds": (1, lambda rng, t: rng.normal(2 * stairs(t, 1))),
    "3 steps of 1 sd, up and down": (3, lambda rng, t: rng.normal(stairs(t, 3))),
    "3 steps of 2 sds, up and down": (3, lambda rng, t: rng.normal(2 * stairs(t, 3))),
    "a step of 4 sds in a trend": (1, lambda rng, t: rng.normal(10 * t + 4 * stairs(t, 1))),
    "the sd triples": (1, lambda rng, t: rng.normal(0, 1 + 2 * stairs(t, 1))),
    "counts, from 3 to 6": (1, lambda rng, t: rng.poisson(3 + 3 * stairs(t, 1))),
}


def share_right(rng, name, n):
    truth, make = KINDS[name]
    x = np.concatenate([make(rng, np.arange(n) / n) for _ in range(SERIES)])
    model = ss.BayesPoisson() if name.startswith("counts") else None
    table = ss.change_points(x, model, by=np.repeat(np.arange(SERIES), n))
    return np.mean(np.bincount(table["group"]) - 1 == truth)


def claims(rng):
    """For each change that is found in a mixed series: its probability, and whether it is there."""
    n, count = rng.choice([50, 100, 200, 500]), rng.choice([0, 0, 1, 1, 2, 3])
    places = np.sort(rng.choice(np.arange(5, n - 5), count, replace=False))
    x = autoregression(rng, rng.choice([0, 0, 0.4, 0.7]), n)
    x += rng.normal(0, 2, count + 1).cumsum()[np.searchsorted(places, np.arange(n), "right")]
    x += (rng.random() < 0.25) * rng.normal(0, 4) * np.arange(n) / n
    found = ss.change_points(x)["probability", "start_lower", "start_upper"].rows()[1:]
    return [(p, ((places >= low - 5) & (places <= high + 5)).any()) for p, low, high in found]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, (truth, _) in KINDS.items():
        shares = " | ".join(f"{share_right(rng, name, n):.0%}" for n in LENGTHS)
        print(f"| {name} | {truth} | {shares} |", flush=True)
    stated, true = np.array([claim for _ in range(2500) for claim in claims(rng)]).T
    for low, high in [(0.5, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1)]:
        at = (stated > low) & (stated <= high)
        print(f"| {low} to {high} | {at.sum()} | {stated[at].mean():.3f} | {true[at].mean():.3f} |")
