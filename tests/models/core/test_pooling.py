import numpy as np
import polars as pl
import pytest
from catalogue import same_tables
from helpers import close, published
from scipy import stats

import suffstat as ss
from suffstat.models.core.pooling.families import pool_effects, pool_rates, pool_shares


def bernoulli(rng, groups, spread):
    truth = rng.beta(0.2 / spread**2, 0.8 / spread**2, groups)
    trials = rng.integers(2, 60, groups)
    model = ss.BayesBernoulli("empirical").fit(
        rng.binomial(trials, truth), trials=trials, by=np.arange(groups)
    )
    return model, truth, {"alpha": 0.2 / spread**2, "beta": 0.8 / spread**2}


def poisson(rng, groups, spread):
    truth, exposure = rng.gamma(spread**-2, 3 * spread**2, groups), rng.uniform(0.5, 8, groups)
    model = ss.BayesPoisson("empirical").fit(
        rng.poisson(truth * exposure), exposure=exposure, by=np.arange(groups)
    )
    return model, truth, {"shape": spread**-2, "rate": spread**-2 / 3}


def categorical(rng, groups, spread):
    concentration = np.array([0.5, 0.3, 0.15, 0.05]) / spread**2
    truth = rng.dirichlet(concentration, groups)
    model = ss.BayesCategorical("empirical").fit_counts(
        rng.multinomial(rng.integers(2, 80, groups), truth)
    )
    return model, truth.ravel(), {"concentration": concentration}


def rows_of(rng, mean, precision, /, **settings):
    by = np.repeat(np.arange(len(mean)), np.r_[[4] * 5, rng.integers(1, 15, len(mean) - 5)])
    return ss.BayesNormal("empirical", **settings).fit(
        rng.normal(mean[by], precision[by] ** -0.5), by=by
    )


def normal(rng, groups, spread):
    prior = ss.NormalGamma(
        mean=10, count=spread**-2 / 4, shape=1 + spread**-2, rate=4 + 4 * spread**-2
    )
    truth, precision = prior.sample(groups, rng)
    return rows_of(rng, truth, precision), truth, prior.parameters


def known_precision(rng, groups, spread):
    truth = rng.normal(10, 2 * spread, groups)
    return rows_of(rng, truth, np.ones(groups), precision=1), truth, {"mean": 10, "sd": 2 * spread}


def known_mean(rng, groups, spread):
    precision = rng.gamma(1 + spread**-2, 1, groups)
    return (
        rows_of(rng, np.zeros(groups), precision, mean=0),
        precision**-0.5,
        {"shape": 1 + spread**-2, "rate": 1},
    )


def refitted(model, simulate, prior):
    known = {known_precision: {"precision": 1}, known_mean: {"mean": 0}}.get(simulate, {})
    return type(model)(prior, **known).fit(model.summary)


each = pytest.mark.parametrize(
    "simulate", [bernoulli, poisson, categorical, normal, known_precision, known_mean]
)


@each
@pytest.mark.parametrize(("groups", "repeats"), [(8, 60), (30, 30), (1000, 2)])
@pytest.mark.parametrize("spread", [0.02, 0.2, 0.6])
def test_intervals_cover(simulate, groups, repeats, spread):
    rng, inside = np.random.default_rng(groups), []
    for _ in range(repeats):
        model, truth, _ = simulate(rng, groups, spread)
        stem = "sd_" * (simulate is known_mean)
        lower, upper = model.table()[f"{stem}lower", f"{stem}upper"].to_numpy().T
        inside.append(((lower <= truth) & (truth <= upper)).mean())
    assert np.mean(inside) >= 0.92
    # Where the groups differ by less than their rows can show, intervals must allow for more.
    if spread == 0.6 or (spread == 0.2 and groups == 1000):
        assert np.mean(inside) < 0.975


@each
def test_groups_that_do_not_differ_are_pooled_hard(simulate):
    model = simulate(np.random.default_rng(0), 1000, 0.002)[0]
    stem = "sd_" * (simulate is known_mean)
    widths = [
        (table[f"{stem}upper"] - table[f"{stem}lower"]).median()
        for table in (model.table(), refitted(model, simulate, None).table())
    ]
    assert widths[0] < 0.4 * widths[1]


@each
def test_the_true_prior_is_recovered(simulate):
    model, _, truth = simulate(np.random.default_rng(0), 70_000, 0.4)
    for name, value in truth.items():
        close(getattr(model.prior, name), value, 0.05)


@pytest.mark.parametrize("simulate", [bernoulli, poisson, categorical, known_precision, known_mean])
@pytest.mark.parametrize("groups", [20, 200])
def test_the_prior_maximises_the_evidence_where_no_group_stands_apart(simulate, groups):
    models = (simulate(np.random.default_rng(seed), groups, 0.5)[0] for seed in range(3))
    model = next(model for model in models if model.table()["note"].is_null().all())
    for name, value in model.prior.parameters.items():
        for factor in (0.999, 1.001):
            prior = type(model.prior)(**model.prior.parameters | {name: value * factor})
            assert refitted(model, simulate, prior).log_evidence.sum() < model.log_evidence.sum()


def test_the_posteriors_agree_with_quadrature_over_the_whole_hierarchy():
    events, exposure = np.array([3, 9, 14, 6, 21, 11, 4]), np.array([1, 2, 3, 2, 4, 1.5, 1])
    shape, mean = np.geomspace(0.1, 1e5, 300)[:, None, None], np.geomspace(0.5, 50, 300)[:, None]
    likelihood = stats.nbinom.pmf(events, shape, shape / (shape + mean * exposure))
    weight = likelihood.prod(axis=-1, keepdims=True) * shape / (1 + shape) ** 2 * mean**0.5
    given = stats.gamma(shape + events, scale=1 / (shape / mean + exposure))
    first, second = ((weight * given.moment(k)).sum(axis=(0, 1)) / weight.sum() for k in (1, 2))
    posterior = ss.BayesPoisson("empirical").fit(events, exposure=exposure, by=range(7)).posterior
    close(posterior.mean, first, 0.005)
    close(posterior.sd, np.sqrt(second - first**2), 0.01)


@pytest.mark.parametrize("simulate", [poisson, normal])
def test_threads_do_not_matter(simulate, monkeypatch):
    tables = []
    for threads in "13":
        monkeypatch.setenv("SUFFSTAT_NUM_THREADS", threads)
        tables.append(simulate(np.random.default_rng(0), 35_000, 0.3)[0].table())
    assert tables[0].equals(tables[1])


@each
def test_updates_merges_parts_and_files(simulate, tmp_path):
    model = simulate(np.random.default_rng(2), 20, 0.5)[0]
    first, merged = model.prior, model.merge(model)
    assert merged.prior != first
    same_tables(model.partial_fit(model.summary).table(), merged.table())
    same_tables(model[3].table().drop("note"), model.table().filter(group=3).drop("group", "note"))
    for part in (model, model[3]):
        part.save(tmp_path / "model")
        same_tables(ss.load(tmp_path / "model").table(), part.table())
    with pytest.raises(ss.InputError, match="one group of a pooled model"):
        model[3].partial_fit(model.summary[3])


def test_a_large_table_is_made_in_parts_of_one_pooling():
    model = normal(np.random.default_rng(0), 60_000, 0.5)[0]
    close(model.table()["mean"], model.posterior.mean)


def sensors(stuck=False):
    rng, by = np.random.default_rng(0), np.r_[np.repeat(np.arange(30), 20), 30]
    data = np.round(rng.normal(by % 7, 1) * 1024) / 1024
    return (np.r_[data, [0.3] * 49, 0.1 + 0.2], np.r_[by, [31] * 50]) if stuck else (data, by)


def test_equal_variances_do_not_erase_different_means():
    data, by = sensors()
    data[:600] = (np.arange(600) % 2 - 0.5) + by[:600] % 7
    table = ss.BayesNormal("empirical").fit(data, by=by).table()
    close(table["mean"][:30], np.arange(30) % 7, 0, 0.02)
    assert table["lower"][30] < data[-1] < table["upper"][30] < table["lower"][30] + 2.5


def test_equal_means_do_not_erase_different_variances():
    by = np.repeat(np.arange(10), 100)
    table = ss.BayesNormal("empirical").fit((np.arange(1000) % 2 * 2 - 1) * 2.0**by, by=by).table()
    close(table["sd"], 2.0 ** np.arange(10), 0.05)
    close(table["mean"], 0, 0, 1e-9)


def test_a_stuck_sensor_has_no_say_in_the_prior_for_the_spread():
    (data, by), (more, more_by) = sensors(), sensors(stuck=True)
    model = ss.BayesNormal("empirical").fit(more, by=more_by)
    without = ss.BayesNormal("empirical").fit(data, by=by)
    assert model.prior.marginal("precision") == without.prior.marginal("precision")
    assert "no part in choosing the prior" in model.table()["note"][31]
    assert model.table()["note"].null_count() == 31


@pytest.mark.parametrize(("shift", "scale"), [(2**30, 1), (0, 1e-40), (5, 1e6)])
def test_units_do_not_matter(shift, scale):
    data, by = sensors()
    plain, moved = (
        ss.BayesNormal("empirical").fit(x, by=by).table() for x in (data, data * scale + shift)
    )
    for name in ("lower", "upper", "predictive_upper"):
        close((moved[name] - shift) / scale, plain[name], 0, 1e-4)
    plain, moved = (
        ss.BayesPoisson("empirical").fit(by % 7, exposure=x, by=by).table() for x in (1, scale)
    )
    close(moved["upper"] * scale, plain["upper"], 1e-5)


@pytest.mark.parametrize("make", [ss.BayesBernoulli, ss.BayesPoisson])
@pytest.mark.parametrize("value", [0, 1])
def test_groups_that_all_agree(make, value):
    table = make("empirical").fit([value] * 1000, by=np.arange(1000) % 10).table()
    assert (table["lower"] < table["upper"]).all()
    close(table["mean"], value, 0, 0.01)
    close(table["upper"] - table["lower"], 0, 0, 0.25 if value else 0.03)


@pytest.mark.parametrize("make", [ss.BayesBernoulli, ss.BayesPoisson])
@pytest.mark.parametrize("spread", [0, 0.05])
def test_counts_too_large_for_differences_of_log_gammas(make, spread):
    rng, n = np.random.default_rng(0), 10**15
    truth, size = rng.normal(0.3, spread, 10), "trials" if make is ss.BayesBernoulli else "exposure"
    model = make("empirical").fit(rng.binomial(n, truth), by=range(10), **{size: n})
    close(model.posterior.mean, truth, 0, 1e-7)
    close(model.prior.sd, truth.std(), 0.1, 1e-8)


def test_fractional_counts_lie_between_whole_ones():
    events = np.array([2.0, 8, 4, 12, 6, 10, 4])
    for pool in (
        lambda k: pool_rates(events * k, np.full(7, 50 * k)),
        lambda k: pool_shares(np.c_[events, 50 - events] * k),
    ):
        half, between, whole = (pool(k).posterior.sd for k in (0.5, 0.71, 1))
        assert ((half > between) & (between > whole)).all()


def test_effects_with_known_errors():
    """Rubin's eight schools, and a ninth without an estimate."""
    estimates = np.array([28, 8, -3, 7, -1, 1, 18, 12, np.nan])
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18, np.nan])
    between = np.linspace(0, 300, 3000)[1:, None] ** 2
    weights = 1 / (between + errors[:8] ** 2)
    centre = (weights @ estimates[:8] / weights.sum(axis=1))[:, None]
    density = stats.norm.pdf(estimates[:8], centre, weights**-0.5).prod(axis=1)
    density *= np.sqrt(between[:, 0] / weights.sum(axis=1))
    means = np.c_[centre + between * weights * (estimates[:8] - centre), centre]
    close(pool_effects(estimates, errors).posterior.mean, density @ means / density.sum(), 0, 0.05)


def test_a_group_never_seen_gets_the_priors_predictive():
    model = poisson(np.random.default_rng(0), 20, 0.5)[0]
    close(model.log_pdf([2], by=["new"]), ss.BayesPoisson(model.prior).log_pdf(2))


def test_too_few_groups_are_refused():
    with pytest.raises(ss.UndefinedError, match="at least 5 groups"):
        bernoulli(np.random.default_rng(0), 4, 0.5)[0].table()
    with pytest.raises(ss.InputError, match="pass by="):
        ss.BayesNormal("empirical").fit([1, 2])
    with pytest.raises(ss.InputError, match="not 'empirical'"):
        ss.BayesMultivariateNormal("empirical")


def test_rat_tumours():
    tumours, rats = pl.read_csv(published("rat_tumours.csv"))[:, -2:]
    prior = ss.BayesBernoulli("empirical").fit(tumours, trials=rats, by=range(71)).prior
    assert (round(prior.alpha, 4), round(prior.beta, 3)) == (2.3416, 14.115)


def test_efron_and_morris():
    batters = pl.read_csv(published("efron_morris.csv"))
    pooled = (
        ss.BayesBernoulli("empirical").fit(batters["r"], trials=45, by=range(18)).posterior.mean
    )
    assert ((batters["p"] - pooled) ** 2).sum() < 0.3 * ((batters["p"] - batters["y"]) ** 2).sum()
