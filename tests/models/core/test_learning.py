"""Weights, discounts and summaries, as every model takes them in."""

import numpy as np
import polars as pl
import pytest
from catalogue import GROUPED, PROPER, each, same_tables
from helpers import close, frame_of

import suffstat as ss


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("make", [ss.PCA, ss.BayesMultivariateNormal])
def test_weights_that_add_up_to_1_are_refused(make, dtype):
    for seed in range(20):  # Their sum rounds to either side of 1.
        rng = np.random.default_rng(seed)
        weights = rng.dirichlet(np.ones(30)).astype(dtype)
        with pytest.raises(ss.SuffstatError, match="weights are frequencies"):
            make().fit(rng.normal(size=(30, 2)), weights=weights).table()


def test_maximum_likelihood_needs_only_the_shares():
    close(ss.Gaussian().fit([[0], [4]], weights=[0.25, 0.75]).cov, [[3]])


@each(PROPER)
def test_a_discounted_summary_has_no_evidence_in_any_model(kind):
    data = kind.draw(np.random.default_rng(0), 30)
    faded = kind.make().fit(data).partial_fit(data, discount=0.5)
    for model in (kind.make().fit(faded.summary), kind.make().fit(data).merge(faded)):
        with pytest.raises(ss.UndefinedError, match="discounted"):
            _ = model.log_evidence


# At 0.5 the history is worth three rows, and a t approximates the truth on the safe side.
@pytest.mark.parametrize(("discount", "least"), [(0.5, 0.01), (0.8, 0.035), (0.95, 0.045)])
def test_a_discount_at_every_row_stays_calibrated(discount, least):
    rng, keys, model = np.random.default_rng(0), np.arange(20_000), ss.BayesNormal()
    for _ in range(60):
        model.partial_fit(rng.normal(size=len(keys)), by=keys, discount=discount)
    tails = model.tail_probability(rng.normal(size=len(keys)), by=keys)
    lower, upper = model.posterior.marginal("mean").interval(0.95)
    assert least <= np.mean(tails < 0.05) <= 0.055
    assert least <= np.mean((lower > 0) | (upper < 0)) <= 0.055
    assert np.mean(model.tail_probability(np.full(len(keys), 30.0), by=keys) < 0.01) > 0.95


def test_a_row_of_gaps_does_not_fade_its_group():
    model = ss.BayesNormal().fit([1, 2, 3, 4], by=list("aabb"))
    model.partial_fit([np.nan, 5], by=["a", "b"], discount=0.5)
    assert (model.n.tolist(), model.n_missing.tolist()) == ([2, 2], [1, 0])
    close(model.summary.mean[:, 0], [1.5, 4.25])


@each(GROUPED)
@pytest.mark.parametrize("kept", [[], ["store"], ["day", "store"]])
def test_a_rollup_is_the_fit_by_fewer_keys(kind, kept):
    frame = frame_of(kind.draw(np.random.default_rng(0), 120)).with_columns(
        store=pl.Series(list("ab") * 60), day=pl.int_range(120) % 3
    )
    columns = [name for name in frame.columns if name.startswith("x")]
    rolled = kind.make().fit(frame, columns=columns, by=["store", "day"]).rollup(by=kept)
    direct = kind.make().fit(frame, columns=columns, by=kept or None)
    same_tables(rolled.table(), direct.table())
    same_tables(rolled.partial_fit(frame).table(), direct.partial_fit(frame).table())


def test_the_rollup_command(run, tmp_path):
    keys = {"store": list("aabb"), "day": [1, 2, 1, 2]}
    ss.BayesPoisson().fit([1, 2, 3, 4], by=keys).save(tmp_path / "m")
    assert run("rollup", tmp_path / "m", "--by", "store", "--save", tmp_path / "stores")[0] == 0
    assert ss.load(tmp_path / "stores").table()["store", "events"].rows() == [("a", 3), ("b", 7)]
    status, _, err = run("rollup", tmp_path / "m", "--by", "till")
    assert (status, "'till'" in err, "'store'" in err) == (2, True, True)


def test_numbers_past_the_range_of_floats_are_refused():
    with pytest.raises(ss.InputError, match="underflow"):
        ss.Gaussian().fit([[1e-170], [3e-170]])
    with pytest.raises(ss.InputError, match="128 bits"):
        ss.BayesNormal().fit([1, 2], by=[2**130, 1])
    with pytest.raises(ss.InputError, match="overflow"):
        ss.Moments.from_stats(n=10, mean=1e200, sd=1)
