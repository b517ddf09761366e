"""Files of format 1, as its release wrote them. tests/models/test_saving.py checks their tables."""

import datetime

import numpy as np
import polars as pl
import pytest
from catalogue import same_tables
from helpers import ROOT, close

import suffstat as ss

FOLDER = ROOT / "tests" / "models" / "format_1"
LABELS = ["b", "b ", "b ", "a"]


def opened(name):
    return ss.load(FOLDER / f"{name}.suffstat")


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.suffstat")), ids=lambda path: path.stem)
def test_a_migrated_model_is_saved_whole(path, tmp_path):
    model = ss.load(path)
    model.save(tmp_path / "model")
    same_tables(ss.load(tmp_path / "model").table(), model.table(), 0)


def test_names_are_still_remembered():
    model, day = opened("named_trials"), datetime.date(2020, 1, 1)
    before = model["a", day].posterior
    model.partial_fit(pl.DataFrame({"w": [2.0], "s": [3], "t": [10], "day": [day], "site": ["a"]}))
    after = model["a", day].posterior
    close([after.alpha - before.alpha, after.beta - before.beta], [6, 14])


def test_counts_learn_their_dispersion_from_later_rows():
    model = opened("named_exposure")
    assert (model.dispersion == 1).all()
    counts = np.random.default_rng(0).negative_binomial(2, 0.1, 2000)  # Variance 10 × the mean.
    model.partial_fit(pl.DataFrame({"s": counts, "t": 60.0, "site": "a"}))
    close(model["a"].dispersion, 10, rtol=0.15)


def test_discounted_data_still_has_no_evidence():
    with pytest.raises(ss.UndefinedError, match="discounted"):
        _ = opened("discounted_poisson").log_evidence


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("keys", lambda: ss.BayesNormal().fit([1, 2, 3, 4, 5, 7], by=list("bbbbaa"))),
        ("float32_keys", lambda: ss.BayesPoisson().fit([1, 2, 3], by=[0.1, 0.1, 0.7])),
        (
            "categories",
            lambda: ss.BayesCategorical().fit(["true", "true", "x", "true"], by=[1, 1, 2, 2]),
        ),
        (
            "declared",
            lambda: ss.BayesCategorical(ss.Dirichlet(concentration=[5, 2]), ["b", "a"]).fit(LABELS),
        ),
        ("declared_flat", lambda: ss.BayesCategorical(categories=["b", "a"]).fit(LABELS)),
        ("set_prob", lambda: ss.Dice().fit(LABELS).set_prob([0.5, 0.5])),
    ],
)
def test_labels_that_are_now_the_same_are_added(name, expected):
    same_tables(opened(f"changed/{name}").table(), expected().table())


def test_a_pooled_group_adds_the_shares_of_such_labels():
    close(opened("changed/pooled_group").posterior.mean, [0.238425, 0.351312 + 0.410263], 1e-5)


def test_a_pooled_model_is_pooled_anew_from_all_its_rows():
    model = opened("changed/pooled")
    fresh = ss.BayesNormal("empirical").fit(model.summary, by={"site": list("abcdef")})
    assert model.n.tolist() == [10] * 6
    same_tables(model.table(), fresh.table())
