import json
import re

import mpmath as mp
import numpy as np
import polars as pl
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
    for control, effect in (("gate_40", "the control by +0.0082"), ("gate_30", "it by -0.0082")):
        assert f"differs from {effect}" in run("compare", tmp_path / "m", "--control", control)[1]


def test_a_rise_from_a_negative_control_is_a_positive_lift():
    row = ss.compare(normals(1e6, [-10, -8], 1), control=0).row(1, named=True)
    close([row["difference"], row["lift"]], [2, 0.2], 1e-6)
    assert 0.199 < row["lift_lower"] < 0.2 < row["lift_upper"] < 0.201


@pytest.mark.parametrize(
    ("key", "value", "note"), [("c", None, "no usable rows"), (None, 1, "key is missing")]
)
@pytest.mark.parametrize("kind", [ss.BayesBernoulli, ss.BayesPoisson])
def test_a_stray_row_is_no_arm(kind, key, value, note):
    rows = pl.DataFrame({"k": ["a", "b"] * 200 + [key], "x": [1] * 21 + [0] * 379 + [value]})
    table, clean = (ss.compare(kind().fit(x, by="k"), "a") for x in (rows, rows[:-1]))
    is_stray = table["k"].eq_missing(key)
    assert table.filter(is_stray)["prob_best"].item() is None
    assert note in table.filter(is_stray)["note"].item()
    close(table.filter(~is_stray)["prob_best"], clean["prob_best"])


SEGMENTS = pl.DataFrame(
    {
        "place": ["rural", "rural", "town", "town", "sea", "moor", "moor"],
        "arm": ["new", "old", "new", "old", "old", "new", "odd"],
        "paid": [310, 300, 70, 50, 5, 9, 8],
    }
)


@pytest.mark.parametrize("by", [["place", "arm"], ["arm", "place"]])
def test_within_compares_each_segment_with_its_own_control(by):
    model = ss.BayesBernoulli(dispersion=1).fit(SEGMENTS, trials=1000, by=by)
    table = ss.compare(model, "old", within="place")
    for place in ("rural", "town"):
        rows = SEGMENTS.filter(place=place).drop("place")
        alone = ss.compare(ss.BayesBernoulli(dispersion=1).fit(rows, trials=1000, by="arm"), "old")
        close(table.filter(place=place)[:, 2:-1], alone[:, 1:-1])
    assert "no other arm" in table.filter(place="sea")["note"].item()
    moor = table.filter(place="moor")
    assert moor["difference"].is_null().all()
    assert "no control" in moor["note"][0]
    close(moor["prob_best"].sum(), 1, 1e-9)
    for within, cause in ((by, "leave a key"), ("colour", "colour")):
        with pytest.raises(ss.InputError, match=cause):
            ss.compare(model, within=within)


def test_the_command_has_a_sentence_for_each_segment(run, tmp_path):
    SEGMENTS.write_csv(path := tmp_path / "s.csv")
    options = "--column paid --trials 1000 --by place --by arm --within place --control old"
    status, out, _ = run("fit", "bernoulli", path, *options.split(), "--plot", tmp_path / "p.png")
    assert status == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "town: new is most likely the best" in out
    assert "sea: there is nothing to compare." in out


@pytest.mark.parametrize("columns", [None, 80, 60])
def test_the_printed_table_fits_and_has_no_idle_digits(run, tmp_path, monkeypatch, columns):
    if columns:
        for name, value in (("TTY_COMPATIBLE", "1"), ("COLUMNS", columns), ("TERM", "xterm")):
            monkeypatch.setenv(name, str(value))
    model = ss.BayesBernoulli().fit([900, 1900, 950], trials=17294, by=["old", "new", "other"])
    model.save(tmp_path / "m")
    out = re.sub(r"\x1b\[\d*m", "", run("compare", tmp_path / "m", "--control", "old")[1])
    *table, sentence = out.splitlines()
    assert max(map(len, table)) <= (columns or 100)
    assert sentence.startswith("new is most likely the best, with probability over 99.99%")
    for cell in (" 17294 ", ">99.99%", "+0.058 (+0.052 to +0.064)", "+111% (+96% to +128%)"):
        assert cell in "\n".join(table)
    assert not re.search(r"[1-9]\d{5}", out)


def test_counts_are_whole_and_an_estimated_prior_is_short(run, tmp_path):
    counts = [900, 1900, 950, 1200, 1400]
    ss.BayesBernoulli("empirical").fit(counts, trials=17294, by=list("abcde")).save(tmp_path / "m")
    for command in ("compare", "show"):
        _, out, err = run(command, tmp_path / "m", "--format", "csv")
        assert out.splitlines()[1].startswith("a,17294,")
        assert re.search(r"prior is Beta\(alpha=[\d.]{2,7}, beta=[\d.]{2,7}\)", err)
    ss.BayesBernoulli().fit([1, 0], weights=[2.5, 3], by=["a", "b"]).save(tmp_path / "m")
    assert "a,2.5," in run("compare", tmp_path / "m", "--format", "csv")[1]


def test_within_takes_names_in_any_container_and_is_offered_when_forgotten():
    rows = {"city": list("aabb"), "arm": list("xyxy"), "paid": [3, 5, 7, 9]}
    model = ss.BayesBernoulli().fit(rows, columns="paid", trials=20, by=["city", "arm"])
    expected = ss.compare(model, "x", within="city")
    assert ss.compare(model, "x", within=np.array(["city", "city"])).equals(expected)
    for within, words in ((None, "pass it as within="), (1, "no column"), (1.5, "names of")):
        with pytest.raises(ss.SuffstatError, match=words):
            ss.compare(model, "x", within=within)
