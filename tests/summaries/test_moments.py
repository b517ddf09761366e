import pickle

import numpy as np
import pytest
from helpers import B, close, close_scatter, exact_moments
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import suffstat as ss

awkward = st.floats(-1e60, 1e60).map(lambda x: x if abs(x) > 1e-60 else 0.0)
weights_ = st.sampled_from([0, 1e-12, 0.1, 1, 3, 1e12])


@given(st.data(), st.integers(1, 40), st.integers(1, 5), st.booleans())
def test_any_floats_and_weights_against_fractions(data, n, dim, grouped):
    rows = data.draw(arrays(float, (n, dim), elements=awkward))
    weights = np.r_[1, data.draw(arrays(float, n - 1, elements=weights_))]
    found = (
        ss.Moments.from_data(rows, weights, np.zeros(n, int))[0]
        if grouped
        else ss.Moments.from_data(rows, weights)
    )
    mean, scatter = exact_moments(rows, weights)
    close_scatter(found.scatter, scatter)
    assert (
        np.abs(found.mean - mean) <= 1e-14 * (np.abs(mean) + np.sqrt(np.diag(scatter) / found.n))
    ).all()


@pytest.mark.parametrize("dim", [1, 2, 3, 4, 5, 13, 41, 100, 641])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: x[::-1], np.float32])
def test_every_width_and_layout_over_several_chunks(dim, layout):
    rng = np.random.default_rng(dim)
    rows = layout(rng.standard_normal((700_001 // dim + 1500, dim)) + 1000)
    rows[rng.integers(len(rows), size=5), 0] = np.nan
    complete = rows[~np.isnan(rows[:, 0])].astype(float) - 1000
    found = ss.Moments.from_data(rows)
    assert (found.n, found.n_missing) == (len(complete), len(rows) - len(complete))
    close(found.mean_minus(1000), complete.mean(axis=0), 0, 1e-14)
    close_scatter(found.scatter, np.atleast_2d(np.cov(complete.T, bias=True)) * found.n)
    assert (found.scatter == found.scatter.T).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("dim", "groups"),
    [(2, 5), (4, 5), (4, 50_000), (5, 5), (7, 5), (9, 20_000), (14, 900), (14, 5)],
)
def test_groups_by_every_route_against_a_loop(dim, groups, weighted, monkeypatch):
    rng = np.random.default_rng(dim)
    rows = rng.standard_normal((100_000, dim)) + np.linspace(1e9, 1e9 + 50, 100_000)[:, None]
    key = np.r_[groups - 1, (groups * rng.random(len(rows) - 1) ** 4).astype(int)]
    weights = rng.choice([0, 2**-7, 1, 7], len(rows)) if weighted else np.ones(len(rows))
    rows[rng.integers(len(rows), size=300), rng.integers(dim, size=300)] = np.nan
    weights[rng.integers(len(rows), size=50 * weighted)] = np.nan
    found = ss.Moments.from_data(rows, weights if weighted else None, key)
    has_gap = np.isnan(rows.sum(axis=1) + weights) & (weights != 0)
    assert (found.n_missing == np.bincount(key, has_gap)).all()
    for g in (0, 1, 4, 70 % groups):
        used = (key == g) & ~has_gap & (weights > 0)
        some, each = rows[used] - 1e9, weights[used]
        close(found[g].n, each.sum())
        close(found[g].mean_minus(1e9), each @ some / each.sum(), 1e-13)
        close_scatter(found[g].scatter, np.cov(some.T, aweights=each, bias=True) * each.sum())
    assert (found.scatter == found.scatter.mT).all()
    monkeypatch.setenv("SUFFSTAT_NUM_THREADS", "5")
    assert ss.Moments.from_data(rows, weights if weighted else None, key) == found
    rows[77_777, 1], weights[77_777] = np.inf, 1
    with pytest.raises(ss.InputError, match="infinite"):
        ss.Moments.from_data(rows, weights, key)


@pytest.mark.parametrize("groups", [None, np.zeros(5001, int)])
@pytest.mark.parametrize("dim", [1, 2, 6])
def test_a_far_first_row_costs_no_digits(dim, groups):
    rows = np.r_[[[1e12] * dim], np.random.default_rng(0).standard_normal((5000, dim))]
    weights = np.r_[1e-30, np.ones(5000)]
    found, (mean, scatter) = (
        ss.Moments.from_data(rows, weights, groups),
        exact_moments(rows, weights),
    )
    close(found.mean.ravel(), mean, 1e-13, 1e-15 * (dim > 2))  # One of six means is near 0.
    close_scatter(found.scatter, scatter, 1e-13)


@pytest.mark.parametrize("groups", [None, [0, 0]])
@pytest.mark.parametrize("dim", [1, 6, 700])
def test_overflow_is_an_error(dim, groups):
    for times in (1, 200):
        with pytest.raises(ss.InputError, match="overflow"):
            ss.Moments.from_data(
                [[1e200] * dim, [-1e200] * dim] * times, None, groups and groups * times
            )


def test_a_summary_too_large_for_memory_is_refused():
    with pytest.raises(ss.InputError, match="2,000,000 columns would need 32,000"):
        ss.Moments.from_data(np.ones((2, 2_000_000)))


def test_groups_are_a_leading_axis():
    grouped = ss.Moments.from_data(B, groups=[0, 2, 2, 0])
    assert (grouped.batch_shape, grouped.n.tolist()) == ((3,), [2, 0, 2])
    assert np.isnan(grouped.mean[1]).all()
    close(sum(grouped[g] for g in range(3)).scatter, [[14, 7], [7, 5]])
    close((grouped + grouped.discount(0.5)).scatter, 1.5 * grouped.scatter)
    for other in (grouped[0], ss.Moments.from_data(B[:, 0], groups=[0, 1, 2, 2])):
        with pytest.raises(ss.InputError, match="cannot add"):
            grouped + other


def test_it_is_immutable():
    summary = pickle.loads(pickle.dumps(ss.Moments.from_data(B)))
    with pytest.raises(AttributeError):
        summary.n = 3
    with pytest.raises(ValueError, match="read-only"):
        summary.scatter[0, 0] = 3


@pytest.mark.parametrize(
    "wrong", [{"n": -1}, {"sd": -1}, {"mean": np.nan}, {"n": [2, 3], "sd": [1, 2, 3]}]
)
def test_reported_statistics_are_checked(wrong):
    with pytest.raises(ss.InputError):
        ss.Moments.from_stats(**{"n": 3, "mean": 0, "sd": 1} | wrong)


@pytest.mark.parametrize("n", [3, 600_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_column_skips_gaps_but_never_an_infinity(n, weighted):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(1e9, 1, n), rng.integers(1, 4, n) * 1.0 if weighted else None
    x[: n // 2] = np.nan
    found = ss.Moments.from_data(x, weights)
    kept = np.repeat(x[n // 2 :] - 1e9, weights[n // 2 :].astype(int) if weighted else 1)
    assert (found.n, found.n_missing) == (len(kept), n // 2)
    close(found.scatter / found.n, kept.var())
    assert ss.Moments.from_data(x * np.nan, weights).n_missing == n
    for rows in (slice(None), n // 2, -1):
        for weight in (1.0, np.nan) if weighted else (None,):
            spoiled = x.copy()
            spoiled[rows] = np.inf
            with pytest.raises(ss.InputError, match="infinite"):
                ss.Moments.from_data(spoiled, weight and np.full(n, weight))


@pytest.mark.parametrize("groups", [None, [0, 0]])
@pytest.mark.parametrize("dim", [1, 2, 6, 700])
def test_rows_whose_weights_are_all_missing_are_skipped(dim, groups):
    found = ss.Moments.from_data(np.eye(2, dim), [np.nan] * 2, groups)
    assert (found.n, found.n_missing) == (0, 2)
    assert (found + ss.Moments.from_data(np.eye(2, dim), None, groups)).n == 2
