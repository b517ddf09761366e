import json

import mpmath as mp
import numpy as np
import pytest
from helpers import close, published
from scipy import integrate, special, stats

import suffstat as ss


def belief(model):
    return model.family.marginal(model.posterior)


def normals(n, mean, sd, **settings):
    return ss.BayesNormal(**settings).fit(ss.Moments.from_stats(n=n, mean=mean, sd=sd))


MODELS = {
    "few trials": ss.BayesBernoulli().fit([0, 3, 2], trials=3, by=[0, 1, 2]),
    "jeffreys": ss.BayesBernoulli(ss.Beta(alpha=0.5, beta=0.5)).fit(
        [0, 0, 9], trials=[5, 500, 9], by=[0, 1, 2]
    ),
    "a million times narrower": ss.BayesBernoulli().fit(
        [1, 4e11, 40], trials=[3, 1e12, 90], by=[0, 1, 2]
    ),
    "rates": ss.BayesPoisson().fit([0, 7, 3e12], exposure=[1, 2, 1e12], by=[0, 1, 2]),
    "three rows": normals([3, 1e12, 5], [50, 50.5, 49], [0.5, 1, 2]),
    "known precision": normals([3, 40, 5], [-20, -20.5, -19], 1, precision=1),
}


def over(distribution, function, *others):
    """E[function(x)], by adaptive quadrature over normal scores, split at the others' bulk."""
    cuts = special.ndtri(distribution.cdf(np.concatenate([*others, [0.0]])))
    points = sorted({*np.clip(cuts, -7.5, 7.5).round(12), -3, 0, 3})

    def integrand(z):
        x = distribution.ppf(special.ndtr(z)) if z < 0 else distribution.isf(special.ndtr(-z))
        return function(x) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    return integrate.quad(
        integrand, -8, 8, points=points, limit=300, epsabs=1e-9, full_output=True
    )[0]


def bulk(distribution):
    return distribution.ppf([0, 1e-9, 0.5, 1 - 1e-9, 1])


@pytest.mark.parametrize("name", MODELS)
def test_against_adaptive_quadrature(name):
    model = MODELS[name]
    arms = [belief(model)[j].to_scipy() for j in range(3)]
    table, control = ss.compare(model, control=0, level=0.9), arms[0]
    for j, row in enumerate(table.rows(named=True)):
        arm, (one, other) = arms[j], arms[:j] + arms[j + 1 :]
        close(
            row["prob_best"],
            over(arm, lambda x, a=one, b=other: a.cdf(x) * b.cdf(x), bulk(one), bulk(other)),
            0,
            1e-7,
        )
        if j == 0:
            assert row["lift"] is row["difference"] is row["prob_beats_control"] is None
            continue
        close(row["prob_beats_control"], over(arm, control.cdf, bulk(control)), 0, 1e-7)
        for column, area in (("difference_lower", 0.05), ("difference_upper", 0.95)):
            d = row[column]
            close(
                over(control, lambda x, d=d, arm=arm: arm.cdf(x + d), bulk(arm) - d), area, 0, 1e-6
            )
        for column, area in (("lift", 0.5), ("lift_lower", 0.05), ("lift_upper", 0.95)):
            sign = np.sign(control.mean())  # Lift is over the control's size.
            r, area = 1 + sign * row[column], area if sign > 0 else 1 - area
            within = over(
                control,
                lambda x, r=r, arm=arm: (arm.cdf if x > 0 else arm.sf)(r * x),
                bulk(arm) / r,
            )
            close(within, area, 0, 1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("larger", [True, False])
def test_against_draws(name, larger):
    table, sign = ss.compare(MODELS[name], larger_is_better=larger), 1 if larger else -1
    draws = sign * belief(MODELS[name]).sample(1_000_000, rng=0)
    close(table["prob_best"], np.bincount(draws.argmax(axis=1), minlength=3) / 1e6, 0, 2e-3)
    close(table["prob_best"].sum(), 1, 1e-9)
    close(
        table["expected_loss"], (draws.max(axis=1, keepdims=True) - draws).mean(axis=0), 0.03, 1e-5
    )
    best = sign * table["mean"].to_numpy() + table["expected_loss"].to_numpy()
    close(best, best[0], 1e-9, 1e-12)


@pytest.mark.parametrize("n", [3, 1e3, 1e12])
def test_two_rates_have_a_closed_form(n):
    events = np.array([n, np.floor(n + n**0.5)])
    chance = ss.compare(ss.BayesPoisson().fit(events, by=[0, 1]))["prob_best"][1]
    close(chance, ss.Beta(alpha=events[0] + 0.5, beta=events[1] + 0.5).cdf(0.5), 0, 1e-8)


def test_rates_within_a_rounding_of_one_or_zero():
    sure = ss.BayesBernoulli().fit([1e12, 3e12], trials=[1e12, 3e12], by=[0, 1])
    close(ss.compare(sure)["prob_best"], [0.25, 0.75], 1e-8)
    vague = ss.BayesPoisson(ss.Gamma(shape=0.001, rate=0.001)).fit(
        [0, 0], exposure=[1, 100], by=[0, 1]
    )
    expected = mp.betainc(0.001, 0.001, 0, 100.001 / 101.002, regularized=True)
    close(ss.compare(vague, control=1)["prob_beats_control"][0], float(expected), 1e-8)


def test_the_loss_of_a_heavy_tail():
    """Against a constant at its centre, a t with 2 dof loses E|t| / 2 = scale / √2."""
    close(ss.compare(normals([3, 1e18], 0, [3**0.5, 1]))["expected_loss"], 0.5**0.5, 1e-8)


@pytest.mark.parametrize(("shift", "scale"), [(1000, 1), (0, 0.001), (2**40, 1), (0, 1e-100)])
def test_units_do_not_matter(shift, scale):
    rng, by = np.random.default_rng(0), np.arange(400) % 2
    data = np.round(rng.normal(0.3 * by) * 1024) / 1024
    plain, moved = (
        ss.compare(ss.BayesNormal().fit(x, by=by), 0) for x in (data, data * scale + shift)
    )
    close(moved["prob_best"], plain["prob_best"], 1e-9)
    for name in ("expected_loss", "difference", "difference_lower"):
        close(moved[name] / scale, plain[name], 1e-7)


def test_what_does_not_exist_is_null_with_a_note():
    table = ss.compare(ss.BayesNormal().fit([-1, 1, 3, 4, 6, 9], by=list("aabbbc")), control="a")
    assert table["prob_best"].is_null().to_list() == [False, False, True]
    assert table["expected_loss", "lift"].null_count().row(0) == (3, 3)
    assert table["difference_upper"][1] > 0
    assert "no expected loss; the control is not clear of zero" in table["note"][1]
    assert "one row" in table["note"][2]


def test_a_hundred_arms():
    model = ss.BayesBernoulli().fit([50] * 100, trials=1000, by=np.arange(100))
    close(ss.compare(model)["prob_best"], 0.01, 1e-8)
    loss = (
        stats.beta(51, 951).expect(
            lambda x: 100 * x * stats.beta.cdf(x, 51, 951) ** 99, lb=0.02, ub=0.12
        )
        - 51 / 1002
    )
    close(ss.compare(model)["expected_loss"], loss, 1e-7)


@pytest.mark.parametrize(
    ("model", "control", "cause"),
    [
        (ss.BayesNormal().fit([1, 2]), None, "two or more groups"),
        (ss.Dice().fit([1, 2], by=[0, 1]), None, "needs a BayesBernoulli"),
        (ss.BayesBernoulli().fit([0] * 501, by=range(501)), None, "at most 500"),
        (MODELS["rates"], "A", "no group 'A'"),
    ],
)
def test_refusals(model, control, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.compare(model, control)


def test_cookie_cats(run, tmp_path):
    line = (
        "fit",
        "bernoulli",
        published("cookie_cats.csv"),
        "--column",
        "retention_7",
        "--by",
        "version",
    )
    _, out, err = run(*line, "--compare", "--format", "json", "--save", tmp_path / "m")
    first, second = json.loads(out)
    close(first["prob_best"], 0.999223, 0, 5e-7)
    close(second["expected_loss"], 0.00820173, 0, 5e-9)
    assert "gate_30 is most likely the best, with probability 99.92%" in err
    assert (
        "differs from the control by +0.0082"
        in run("compare", tmp_path / "m", "--control", "gate_40")[1]
    )
