"""Comparing, pooling and flagging."""

from functools import partial

import numpy as np
import polars as pl
from scipy import special

import suffstat as ss
from benchmarks import formulas
from benchmarks.harness import Race, case, close
from benchmarks.tables import as_text, readings

decisions = partial(case, "Decisions")
MILLION = 10**6


def arms(name, count):
    rng = np.random.default_rng(0)
    n = np.floor(10 ** rng.uniform(0.5, 9, count))
    if name == "Normal":
        return ss.BayesNormal().fit(ss.Moments.from_stats(n=n, mean=rng.normal(100, n**-0.5), sd=1))
    return ss.BayesBernoulli().fit(rng.binomial(n.astype(int), 0.1), trials=n, by=range(count))


@decisions("`compare` with a control, 100 Normal arms", 1, "Normal", 100)
@decisions("`compare` with a control, 100 Bernoulli arms", 1, "Bernoulli", 100)
@decisions("`compare` with a control, 2 Normal arms", 1, "Normal", 2)
@decisions("`compare` with a control, 2 Bernoulli arms", 1, "Bernoulli", 2)
def compare(name, count):
    """The peer simulates, and so has two or three digits right."""
    model, rng = arms(name, count), np.random.default_rng(0)
    belief, size = model.family.marginal(model.posterior), (100_000, count)

    def peer():
        if name == "Normal":
            draws = belief.loc + belief.scale * rng.standard_t(belief.dof, size)
        else:
            draws = rng.beta(belief.alpha, belief.beta, size)
        best = np.bincount(draws.argmax(axis=1), minlength=count) / len(draws)
        loss = draws.max(axis=1).mean() - draws.mean(axis=0)
        gains, control = draws.T[1:] - draws.T[0], np.abs(draws.T[0])
        ends = [np.quantile(x, [0.025, 0.5, 0.975], axis=1) for x in (gains, gains / control)]
        return best, loss, (gains > 0).mean(axis=1), ends

    return Race(
        lambda: ss.compare(model, control=0),
        {"NumPy, 100,000 draws": peer},
        lambda table, peer: np.testing.assert_allclose(table["prob_best"], peer[0], atol=0.005),
    )


def pooled(name, spread):
    """The summary of a million groups, and their true means."""
    rng, by = np.random.default_rng(0), np.arange(MILLION)
    n = rng.integers(2, 400, MILLION)
    if name == "Bernoulli":
        truth = rng.beta(0.2 / spread**2, 0.8 / spread**2, MILLION)
        return ss.BayesBernoulli().fit(rng.binomial(n, truth), trials=n, by=by).summary, truth
    if name == "Poisson":
        truth, exposure = rng.gamma(spread**-2, spread**2, MILLION), rng.uniform(1, 50, MILLION)
        return ss.BayesPoisson().fit(
            rng.poisson(truth * exposure), exposure=exposure, by=by
        ).summary, truth
    if name == "Categorical":
        truth = rng.dirichlet(np.array([0.5, 0.3, 0.15, 0.05]) / spread**2, MILLION)
        return ss.Counts.from_counts(rng.multinomial(n, truth)), truth
    truth, precision = ss.NormalGamma(
        mean=10, count=spread**-2, shape=spread**-2, rate=spread**-2
    ).sample(MILLION, rng)
    n = n // 20 + 2
    sd = np.sqrt(rng.chisquare(n - 1) / (n - 1) / precision)
    return ss.Moments.from_stats(n=n, mean=rng.normal(truth, (n * precision) ** -0.5), sd=sd), truth


def pooling(name, spread):
    summary, truth = pooled(name, spread)

    def check(posterior, _):
        sd = (posterior.marginal("mean") if name == "Normal" else posterior).sd
        error = np.sqrt((((posterior.mean - truth) / sd) ** 2).mean())
        assert abs(error - 1) < 0.02 if spread > 0.1 else error < 1.1, error

    model = getattr(ss, f"Bayes{name}")("empirical")
    return Race(lambda: model.fit(summary).posterior, {}, check, budget=3.0)


for family in ("Bernoulli", "Poisson", "Normal", "Categorical"):
    for spread, how in ((0.4, "differ"), (1e-4, "do not differ")):
        decisions(f"pooling 1M {family} groups that {how}", 1, family, spread, memory=None)(pooling)


@decisions("`score_table`, 10M rows in 10,000 groups", 3, memory=None)
def score():
    model = ss.BayesNormal().fit(readings(MILLION, 10_000, as_text), by="key")
    rows, t = readings(10**7, 10_000, as_text, seed=1), model.predictive
    peak = formulas.t_peak(t.dof, t.scale)
    baselines = pl.DataFrame({"key": model.groups, **t.parameters, "peak": peak})

    def peer():
        joined = rows.join(baselines, on="key", maintain_order="left")
        x, dof, loc, scale, peak = joined["x", "dof", "loc", "scale", "peak"].to_numpy().T
        return rows.with_columns(
            log_pdf=formulas.t_log_pdf(x, dof, loc, scale, peak),
            tail_probability=2 * special.stdtr(dof, -np.abs(x - loc) / scale),
        )

    return Race(
        lambda: model.score_table(rows),
        {"Polars join, scipy.special": peer},
        lambda ours, peer: close(ours[peer.columns[2:]], peer[:, 2:]),
    )
