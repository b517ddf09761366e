"""Pooling where one group plainly differs, or where events are rare."""

import numpy as np
import pytest
from helpers import close

import suffstat as ss


def bernoulli(events, size, prior="empirical"):
    return ss.BayesBernoulli(prior).fit(events, trials=size, by=range(len(events)))


def poisson(events, size, prior="empirical"):
    return ss.BayesPoisson(prior).fit(events, exposure=size, by=range(len(events)))


def categorical(events, size, prior="empirical"):
    rest = size - np.asarray(events)
    # From the last group back, so that leaving out the first changes no other.
    first = np.random.default_rng(1).binomial(rest[::-1], 0.4)[::-1]
    return ss.BayesCategorical(prior).fit_counts(np.c_[events, first, rest - first])


def intervals(model, stem=""):
    """Of each group; for a categorical model, of its first category."""
    table = model.table()[:: 3 if isinstance(model, ss.BayesCategorical) else 1]
    return table[f"{stem}lower", f"{stem}upper"].to_numpy().T


def normal(rng, means, sds, rows=10, **known):
    by = np.repeat(np.arange(len(means)), rows)
    return ss.BayesNormal("empirical", **known).fit(rng.normal(means[by], sds[by]), by=by)


counted = pytest.mark.parametrize("fit", [bernoulli, poisson, categorical])


@counted
@pytest.mark.parametrize(
    ("events", "size", "others"), [(50, 100, 0.05), (0, 1000, 0.05), (50, 100, 0.001), (50, 100, 0)]
)
def test_a_group_that_plainly_differs_keeps_its_own_answer(fit, events, size, others):
    data = np.r_[events, np.random.default_rng(0).binomial(100, others, 1000)]
    sizes = np.r_[size, [100] * 1000]
    model = fit(data, sizes)
    lower, upper = intervals(model)
    own = intervals(fit(data, sizes, None))[:, 0]
    close([lower[0], upper[0]], own, 0, 0.5 * np.ptp(own))
    assert "too far" in model.table()["note"][0]
    # The others are pooled as if it were not there.
    close(np.median(upper), np.median(intervals(fit(data[1:], 100))[1]), 0.05)


@pytest.mark.parametrize("known", [{}, {"precision": 1}])
@pytest.mark.parametrize("far", [50, 1e12])
def test_a_group_far_from_the_rest_keeps_its_own_mean(known, far):
    data, by = np.random.default_rng(0).normal(20, 1, 5000), np.arange(5000) // 10
    model = ss.BayesNormal("empirical", **known)
    table = model.fit([*data, far - 1, far, far + 1], by=[*by, 999, 999, 999]).table()
    close(table["lower", "mean", "upper", "sd"].row(-1), [far - 1.13, far, far + 1.13, 1], 0, 0.05)
    assert "too far" in table["note"][-1]
    assert table["note"].null_count() >= 498
    close(table["mean"][:-1].std(), 0, 0, 0.1)


@pytest.mark.parametrize("known", [{}, {"mean": 0}])
@pytest.mark.parametrize("sd", [3, 0.1])
def test_a_group_keeps_its_own_spread(known, sd):
    model = normal(np.random.default_rng(0), np.zeros(1000), np.r_[sd, [1] * 999], 30, **known)
    own = ss.BayesNormal(**known).fit(model.summary)
    close(model.table()["sd"][0], own.table()["sd"][0], 1e-3)
    close(model.table()["sd"].median(), 1, 0.02)


def test_a_very_far_group_does_not_hide_a_nearer_one():
    model = normal(np.random.default_rng(0), np.r_[1e9, 2.5, [0] * 100], np.ones(102))
    close(model.posterior.mean[1], model.summary.mean[1, 0])


@pytest.mark.parametrize("known", [{}, {"precision": 1}])
@pytest.mark.parametrize("groups", [12, 200])
def test_an_answer_moves_smoothly_with_the_data(known, groups):
    rng, found = np.random.default_rng(0), []
    means, sd = rng.normal(0, 1, groups), np.sqrt(rng.chisquare(9, groups) / 9)
    for means[0] in np.arange(2, 7, 0.1):
        summary = ss.Moments.from_stats(n=10, mean=means / np.sqrt(10), sd=sd)
        table = ss.BayesNormal("empirical", **known).fit(summary).table()
        found.append(table["lower", "mean", "upper"].to_numpy()[:2] * np.sqrt(10))
    assert np.abs(np.diff(found, axis=0)).max() < 0.8  # Standard errors; a switch would jump by 4.
    assert found[0][0, 1] < 1.3
    close(found[-1][0, 1], 6.9, 0.02)


@pytest.mark.parametrize("groups", [8, 100])
@pytest.mark.parametrize("family", ["bernoulli", "poisson", "categorical", "mean", "known", "sd"])
def test_a_lone_outlying_group_is_covered(family, groups):
    rng, lone, covered = np.random.default_rng(0), np.arange(groups) == 0, []
    for _ in range(40):
        if family in ("mean", "known"):
            known = {"precision": 1} if family == "known" else {}
            truth, bounds = 2, intervals(normal(rng, 2.0 * lone, np.ones(groups), **known))
        elif family == "sd":
            truth, bounds = 3, intervals(normal(rng, 0 * lone, 1 + 2 * lone, mean=0), "sd_")
        else:
            fit = {"bernoulli": bernoulli, "poisson": poisson, "categorical": categorical}[family]
            truth, bounds = 0.25, intervals(fit(rng.binomial(100, np.where(lone, 0.25, 0.05)), 100))
        covered.append(bounds[0, 0] < truth < bounds[1, 0])
    assert np.mean(covered) >= 0.85


@counted
@pytest.mark.parametrize(("groups", "repeats"), [(5, 25), (8, 25), (300, 4)])
@pytest.mark.parametrize("size", [100, 1000])
def test_rare_events_are_covered(fit, groups, repeats, size):
    rng, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        truth = rng.gamma(3, 0.001 / 3, groups)
        lower, upper = intervals(fit(rng.binomial(size, truth), size))
        covered.append(((lower < truth) & (truth < upper)).mean())
    assert np.mean(covered) >= 0.92


@counted
@pytest.mark.parametrize("groups", [5, 8, 1000])
@pytest.mark.parametrize("events", [0, 1, 50])
def test_no_interval_is_tighter_than_all_the_empty_groups_together_allow(fit, groups, events):
    upper = intervals(fit([events] + [0] * groups, 100))[1, 1]
    together, alone = (intervals(fit([0], n, None))[1, 0] for n in (100 * (groups + 1), 100))
    assert together <= upper < alone


@pytest.mark.parametrize("fit", [bernoulli, poisson])
def test_one_success_makes_no_winner(fit):
    assert 1 / 6 < ss.compare(fit([1, 0, 0, 0, 0, 0], 100))["prob_best"][0] < 0.5


@pytest.mark.parametrize("share", [0.001, 0.1])
def test_steady_categories_do_not_hide_one_that_varies(share):
    rng, covered = np.random.default_rng(0), []
    for _ in range(5):
        truth = rng.gamma(2, share / 2, 200)
        counts = rng.multinomial(1000, np.c_[truth, np.outer(1 - truth, [1 / 9] * 9)])
        table = ss.BayesCategorical("empirical").fit_counts(counts).table()[::10]
        lower, upper = table["lower", "upper"].to_numpy().T
        covered.append(((lower < truth) & (upper > truth)).mean())
    assert np.mean(covered) >= 0.92
