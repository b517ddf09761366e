"""A spread whose square underflows is refused by every route, and a constant column by none."""

import array_api_strict
import numpy as np
import pytest
from helpers import close

import suffstat as ss

ROUTES = {
    "one column": (1, lambda x, w: ss.Gaussian().fit(x, weights=w)),
    "several": (3, lambda x, w: ss.Gaussian().fit(x, weights=w)),
    "wide": (700, lambda x, w: ss.Gaussian().fit(x, weights=w)),
    "grouped, one column": (1, lambda x, w: ss.Gaussian().fit(x, weights=w, by=[0] * len(x))[0]),
    "grouped": (3, lambda x, w: ss.Gaussian().fit(x, weights=w, by=[0] * len(x))[0]),
    "grouped, six": (6, lambda x, w: ss.Gaussian().fit(x, weights=w, by=[0] * len(x))[0]),
    "grouped, sorted": (500, lambda x, w: ss.Gaussian().fit(x, weights=w, by=[0] * len(x))[0]),
    "device": (3, lambda x, w: ss.Gaussian().fit(array_api_strict.asarray(x), weights=w)),
}


def fitted(route, column, weights=None):
    dim, fit = ROUTES[route]
    rows = np.random.default_rng(0).normal(size=(len(column), dim))
    rows[:, -1] = column
    return fit(rows, weights)


@pytest.mark.parametrize("route", ROUTES)
def test_a_spread_that_underflows_is_refused(route):
    rare = np.r_[np.zeros(600), 1e-200, np.zeros(9)]
    for column in ([1e-170, 3e-170], [-1e-170, 1e-170], [1e-160, 3e-160], [0, 5e-324], rare):
        for weights in (None, np.full(len(column), 2.0)):
            with pytest.raises(ss.InputError, match="underflow"):
                fitted(route, column, weights)
    close(fitted(route, [1e-150, 3e-150]).summary.scatter[-1, -1], 2e-300)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("value", [0.0, 1e-170, 1e-158, 0.1])
def test_a_constant_column_has_no_spread(route, value):
    for first, weight in [(value, 1.0), (3e-170, 0.0), (5.3, 0.0)]:
        summary = fitted(route, [first] + [value] * 70, [weight] + [0.7] * 70).summary
        assert (summary.mean[-1], summary.scatter[-1, -1]) == (value, 0)


def test_wide_principal_components():
    with pytest.raises(ss.InputError, match="underflow"):
        ss.PCA(1).fit(np.random.default_rng(0).normal(size=(5, 3000)) * 1e-170)


def test_tiny_values_among_ordinary_ones_are_fitted():
    values = np.exp(-np.arange(2_000_000) / 1000)
    close(ss.Gaussian().fit(values[:, None]).summary.scatter[0, 0], values.var() * len(values))


def test_sums_of_constants():
    low, high = ss.Moments.from_data([1e-170]), ss.Moments.from_data([3e-170])
    assert (low + low).scatter == 0
    with pytest.raises(ss.InputError, match="underflow"):
        low + high


@pytest.mark.parametrize(("old", "new"), [(1e-170, 3e-170), (1e-170, 0), (0, 1e-170)])
def test_a_spread_that_underflows_between_two_models_is_refused_at_once(old, new):
    model = ss.BayesNormal().fit([old, 1, 2], by=["a", "b", "b"])
    with pytest.raises(ss.InputError, match="underflow"):
        model.merge(ss.BayesNormal().fit([new, 3], by=["a", "b"]))
    with pytest.raises(ss.InputError, match="underflow"):
        model.partial_fit([new], by=["a"])
    assert model.n.tolist() == [1, 2]


def test_a_spread_may_be_discounted_away():
    total, zero = ss.Moments.from_data([1e-3, 2e-3]), ss.Moments.from_data([0.0])
    for _ in range(1200):
        total = total.discount(0.5) + zero
    assert total.scatter < 1e-300
