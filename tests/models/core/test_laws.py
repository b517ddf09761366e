"""Laws that every model obeys, whatever its formulas."""

import numpy as np
import polars as pl
import pytest
from catalogue import (
    ALL,
    GROUPED,
    LINE_PRIOR,
    PROPER,
    PROPER_REGRESSIONS,
    REGRESSIONS,
    each,
    numbers,
    rows,
    same_tables,
)
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

import suffstat as ss

generators = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.integers(8, 60)


@each(ALL | REGRESSIONS)
@given(generators, sizes, st.floats(0, 1))
def test_merged_equals_whole(kind, rng, n, where):
    data, cut = kind.draw(rng, n), round(where * n)
    merged = kind.make().partial_fit(data[:cut]).merge(kind.make().partial_fit(data[cut:]))
    same_tables(merged.table(), kind.make().fit(data).table())


@each(ALL | REGRESSIONS)
@given(generators, sizes, st.integers(1, 9))
def test_batches_in_any_order_equal_whole(kind, rng, n, parts):
    data, model = kind.draw(rng, n), kind.make()
    for batch in np.array_split(rng.permutation(data), parts):
        model.partial_fit(batch)
    same_tables(model.table(), kind.make().fit(data).table())


@each(ALL | REGRESSIONS)
@given(generators, sizes)
def test_weights_equal_repeated_rows(kind, rng, n):
    data, weights = kind.draw(rng, n), np.r_[[1] * 6, rng.integers(0, 4, n - 6)]
    repeated = kind.make().fit(np.repeat(data, weights, axis=0))
    same_tables(kind.make().fit(data, weights=weights).table(), repeated.table())


@each(ALL | REGRESSIONS)
@given(generators, sizes, st.floats(0.1, 1))
def test_a_discount_is_a_weight_on_the_old_rows(kind, rng, n, discount):
    data = kind.draw(rng, 2 * n)
    faded = kind.make().fit(data[:n]).partial_fit(data[n:], discount=discount)
    weights = np.array([discount] * n + [1] * n)
    close(faded.n, weights.sum())
    if not isinstance(faded, ss.BayesNormal | ss.BayesMultivariateNormal | ss.BayesRegression):
        same_tables(faded.table(), kind.make().fit(data, weights=weights).table())
        return
    # These count the faded rows as the whole rows that they are worth.
    worth = kind.make().fit(data, weights=weights * weights.sum() / (weights**2).sum())
    if faded.prior != "ridge":  # Its penalty follows the dof, of which faded rows have more.
        close(faded.table()["mean"], worth.table()["mean"], 1e-9, 1e-11)
    ours, theirs = (getattr(x.summary, "moments", x.summary) for x in (faded, worth))
    close(ours.effective()[0].scatter, theirs.scatter, 1e-9, 1e-11)


@each(GROUPED | REGRESSIONS)
@given(
    generators,
    sizes,
    st.lists(st.integers(-(2**62), 2**62), min_size=1, max_size=4, unique=True),
    st.booleans(),
)
def test_grouped_equals_a_loop(kind, rng, n, keys, as_text):
    keys = [f"k{key}" for key in keys] if as_text else keys
    by = rng.permutation(np.repeat(keys, n))
    data, weights = kind.draw(rng, len(by)), rng.uniform(1, 2, len(by))
    model = kind.make().fit(data[:n], by=by[:n], weights=weights[:n])
    model.partial_fit(data[n:], by=by[n:], weights=weights[n:])
    assert model.groups == sorted(keys)
    scores, tails = model.log_pdf(data, by=by), model.tail_probability(data, by=by)
    for key in keys:
        alone = kind.make().fit(data[by == key], weights=weights[by == key])
        same_tables(model.table().filter(pl.col("group") == key).drop("group"), alone.table())
        same_tables(model[key].table(), alone.table())
        close(scores[by == key], alone.log_pdf(data[by == key]), 1e-9)
        close(tails[by == key], alone.tail_probability(data[by == key]), 1e-9)


@each(PROPER | PROPER_REGRESSIONS)
@given(generators, sizes)
def test_evidence_equals_chained_predictives(kind, rng, n):
    data, model, total = kind.draw(rng, n), kind.make(), 0.0
    for at in range(n):
        total += model.log_pdf(data[at : at + 1])[0]
        model.partial_fit(data[at : at + 1])
    close(kind.make().fit(data).log_evidence, total)


shifts = st.sampled_from([0, -3, 2**20, 2**40])
powers = st.integers(-200, 200)


def on_a_grid(data):
    """Values to which the shifts add without rounding."""
    return np.round(data * 1024) / 1024


@given(generators, sizes, shifts, powers)
def test_an_interval_moves_with_the_data(rng, n, shift, power):
    data, scale = on_a_grid(numbers(rng, n)), 2.0**power
    plain, moved = (ss.BayesNormal().fit(x).table() for x in (data, (data + shift) * scale))
    close(moved["sd"] / scale, plain["sd"])
    for name in ("mean", "lower", "upper", "predictive_upper"):
        close(moved[name] / scale, plain[name] + shift, 1e-14, 1e-13)


@given(generators, sizes, shifts, st.lists(powers, min_size=3, max_size=3))
def test_a_gaussian_moves_with_each_column(rng, n, shift, power):
    data, scale = on_a_grid(rows(rng, n)), 2.0 ** np.array(power)
    for shrinkage in (None, "oas"):
        plain = ss.Gaussian(shrinkage=shrinkage).fit(data)
        moved = ss.Gaussian(shrinkage=shrinkage).fit((data + shift) * scale)
        close(moved.cov / np.outer(scale, scale), plain.cov, 1e-11, 1e-13)
    scaled = ss.Gaussian(shrinkage="oas").fit(data * scale)
    close(scaled.log_pdf(data * scale) + np.log(scale).sum(), plain.log_pdf(data), 1e-10)


@given(generators, sizes, shifts, powers)
def test_pca_moves_with_the_data(rng, n, shift, power):
    data, scale = on_a_grid(rows(rng, n)), 2.0**power
    plain, moved = ss.PCA().fit(data), ss.PCA().fit((data + shift) * scale)
    close(moved.explained_variance_ / scale**2, plain.explained_variance_)
    close(moved.components_, plain.components_, 0, 1e-9)


@pytest.mark.parametrize("settings", [{}, {"errors": "robust"}, {"prior": "ridge"}], ids=str)
@given(generators, sizes, shifts, st.lists(powers, min_size=3, max_size=3))
def test_slopes_move_with_each_column(settings, rng, n, shift, power):
    data, scale = on_a_grid(rows(rng, n)), 2.0 ** np.array(power)
    plain, moved = (
        ss.BayesRegression(**settings).fit(x[:, :2], x[:, 2])
        for x in (data, (data + shift) * scale)
    )
    for name in ("mean", "sd", "lower"):
        close(moved.table()[name][1:] * scale[:2] / scale[2], plain.table()[name][1:], 1e-8, 1e-11)
    far = (data + shift) * scale
    close(
        moved.residuals(far[:, :2], far[:, 2]) / scale[2],
        plain.residuals(data[:, :2], data[:, 2]),
        0,
        1e-9,
    )


def test_a_line_covers_draws_from_the_prior():
    rng, groups = np.random.default_rng(0), 20_000
    truth, variance = LINE_PRIOR.sample(groups, rng)
    x, by = rng.normal(1, 2, (3 * groups, 2)), np.tile(np.arange(groups), 3)
    y = truth[by, 0] + (truth[by, 1:] * x).sum(axis=1) + rng.normal(0, variance[by] ** 0.5)
    model = ss.BayesRegression(LINE_PRIOR, errors="classical").fit(
        x[groups:], y[groups:], by=by[groups:]
    )
    lower, upper = model.table(0.9)["lower", "upper"].to_numpy().T
    assert abs(((lower < truth.ravel()) & (truth.ravel() < upper)).mean() - 0.9) < 0.01
    assert (
        abs((model.tail_probability(x[:groups], y[:groups], by=by[:groups]) < 0.1).mean() - 0.1)
        < 0.01
    )


@pytest.mark.parametrize("name", ["normal", "normal mean", "normal precision", "reference normal"])
@given(generators, st.integers(2, 6))
def test_intervals_cover_at_their_rate(name, rng, n):
    model, groups = ALL[name].make(), 20_000
    mean, precision = np.full(groups, 2.0), np.full(groups, 0.3)
    if name == "normal":
        mean, precision = model.prior.sample(groups, rng)
    elif name == "normal mean":
        mean = model.prior.sample(groups, rng)
    elif name == "normal precision":
        precision = model.prior.sample(groups, rng)
    *data, fresh = rng.normal(mean, precision**-0.5, (n + 1, groups))
    table = model.fit(np.ravel(data), by=np.tile(np.arange(groups), n)).table(0.9)
    truths = {"predictive_": fresh} | (
        {"sd_": precision**-0.5} if "sd_lower" in table else {"": mean}
    )
    for stem, truth in truths.items():
        inside = (table[f"{stem}lower"].to_numpy() < truth) & (
            truth < table[f"{stem}upper"].to_numpy()
        )
        assert abs(inside.mean() - 0.9) < 0.01  # 4.7 standard errors.


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "categorical", "multivariate"])
def test_intervals_cover_draws_from_the_prior(name):
    model, rng, groups = PROPER[name].make(), np.random.default_rng(0), 20_000
    truth, by = model.prior.sample(groups, rng), np.arange(groups)
    if name == "bernoulli":
        model.fit(rng.binomial(7, truth), trials=7, by=by)
    elif name == "poisson":
        model.fit(rng.poisson(2.5 * truth), exposure=2.5, by=by)
    elif name == "categorical":
        model.fit_counts(rng.multinomial(7, truth), by=by)
    else:
        truth, precision = truth
        model.fit(
            ss.MultivariateNormal(mean=truth, cov=np.linalg.inv(precision)).sample(1, rng)[0], by=by
        )
    lower, upper = model.table(0.9)["lower", "upper"].to_numpy().T
    assert abs(((lower < truth.ravel()) & (truth.ravel() < upper)).mean() - 0.9) < 0.01
