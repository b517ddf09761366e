import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, frame_of, published
from scipy import special, stats
from sklearn import datasets, mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

import suffstat as ss
from suffstat.models.gaussian_mixture import mixture as fitting
from suffstat.models.gaussian_mixture.em_steps import MixtureSteps, pass_in_memory
from suffstat.models.gaussian_mixture.search import Search
from suffstat.runtime import progress

kinds = pytest.mark.parametrize("covariance", ["full", "shared", "diagonal"])
MEANS = np.array([[0.0, 0.0], [4.0, 5.0], [9.0, -1.0]])


def blobs(n=600, seed=0):
    rng = np.random.default_rng(seed)
    part = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return MEANS[part] + rng.standard_normal((n, 2)) * np.array([1, 1.2, 0.8])[part, None]


def full_matrices(model):
    if model.covariance == "diagonal":
        return np.array([np.diag(x) for x in model.covariances_])
    return np.broadcast_to(model.covariances_, (*model.means_.shape, model.n_features_in_))


def log_joint(model, rows, columns=slice(None)):
    parts = zip(model.weights_, model.means_, full_matrices(model), strict=True)
    return np.transpose(
        [
            np.log(w) + stats.multivariate_normal(m[columns], c[columns][:, columns]).logpdf(rows)
            for w, m, c in parts
        ]
    )


def same(ours, theirs, rtol=1e-9):
    for name in ("weights_", "means_", "covariances_"):
        close(getattr(ours, name), getattr(theirs, name), rtol, rtol)


def test_old_faithful():
    path = published("old_faithful.csv")
    exact = ss.GaussianMixture(2, prior=None, tol=1e-15).fit(path)
    default = ss.GaussianMixture().fit(path)
    covariances = [0.06916767, 0.43516762, 33.69728207, 0.16996844, 0.94060932, 36.04621132]
    for model, rtol in (exact, 2e-7), (default, 2e-2):
        close(model.weights_, [0.35587286, 0.64412714], rtol / 10)
        close(model.means_, [[2.03638845, 54.47851638], [4.28966197, 79.96811517]], rtol / 10)
        close(model.covariances_[:, [0, 0, 1], [0, 1, 1]].ravel(), covariances, rtol)
        assert np.bincount(model.predict(path)).tolist() == [97, 175]
    close([exact.log_likelihood_, exact.bic_], [-1130.263960, 2322.191743], 1e-9)
    close(default.log_likelihood_, -1130.264, 0, 0.02)


@kinds
def test_without_a_prior_it_is_scikit_learns_fixed_point(covariance):
    rows = blobs()
    ours = ss.GaussianMixture(3, covariance, prior=None, tol=1e-14).fit(rows)
    kind = {"full": "full", "shared": "tied", "diagonal": "diag"}[covariance]
    theirs = mixture.GaussianMixture(
        3, covariance_type=kind, reg_covar=0, tol=1e-13, means_init=MEANS, random_state=0
    ).fit(rows)
    same(ours, theirs, 1e-5)
    close(ours.bic_, theirs.bic(rows), 1e-9)


@kinds
@pytest.mark.parametrize("dim", [1, 2, 9])
def test_scores_are_those_of_scipy(covariance, dim):
    rows = datasets.make_blobs(700, dim, centers=3, cluster_std=4, random_state=1)[0]
    model = ss.GaussianMixture(3, covariance).fit(rows)
    new = np.r_[rows, rows[:5] * 30]
    logs = log_joint(model, new)
    close(model.log_pdf(new), special.logsumexp(logs, axis=1))
    close(model.predict_log_proba(new), special.log_softmax(logs, axis=1), 1e-9, 1e-12)
    close(model.predict_proba(new), special.softmax(logs, axis=1), 1e-9, 1e-300)
    assert (model.predict(new) == logs.argmax(axis=1)).all()
    gaps = new[:, None] - model.means_
    squares = np.einsum("nki,kij,nkj->nk", gaps, np.linalg.inv(full_matrices(model)), gaps)
    close(model.mahalanobis(new), np.sqrt(squares), 1e-9)
    close(model.log_likelihood_, model.score(rows) * len(rows))


@kinds
def test_a_row_with_gaps_is_placed_by_its_other_cells(covariance):
    rows = datasets.make_blobs(300, 4, centers=3, cluster_std=4, random_state=1)[0]
    model, gappy = ss.GaussianMixture(3, covariance).fit(rows), rows[:9].copy()
    gappy[:3, 1] = gappy[3:6, [0, 3]] = gappy[6] = np.nan
    found = model.predict_proba(gappy)
    for some, there in (slice(3), [0, 2, 3]), (slice(3, 6), [1, 2]), (slice(7, 9), [0, 1, 2, 3]):
        close(found[some], special.softmax(log_joint(model, rows[some, there], there), 1), 1e-9)
    close(found[6], model.weights_)
    assert (model.predict(gappy) == found.argmax(axis=1)).all()
    assert np.isnan(model.log_pdf(gappy)).tolist() == [True] * 7 + [False] * 2
    assert model.score_table(gappy)["note"].to_list() == ["a value is missing"] * 7 + [None] * 2


@kinds
def test_units_and_offsets_change_nothing(covariance):
    rows, units = (blobs() + 1e9) - 1e9, np.array([1e-60, 1e40])
    model = ss.GaussianMixture(covariance=covariance).fit(rows)
    shifted = ss.GaussianMixture(covariance=covariance).fit(rows + 1e9)
    scaled = ss.GaussianMixture(covariance=covariance).fit(rows * units)
    assert model.n_components_ >= 3
    close(shifted.covariances_, model.covariances_, 1e-9)
    close(shifted.log_pdf(rows + 1e9), model.log_pdf(rows), 1e-9)
    close(scaled.log_pdf(rows * units) + np.log(units).sum(), model.log_pdf(rows), 1e-9)


@kinds
@pytest.mark.parametrize("prior", ["auto", None])
def test_the_objective_never_falls(covariance, prior):
    rows = blobs(2000) * [1, 0.3] @ [[1, 1], [0, 1]]
    start = rows[:5]
    model = ss.GaussianMixture(5, covariance, prior=prior, start=start, tol=1e-11).fit(rows)
    assert model.n_iter_ > 10
    assert (np.diff(model.history_) >= 0).all()
    assert prior or model.history_[-1] == model.log_likelihood_


@kinds
def test_no_component_collapses(covariance):
    rng = np.random.default_rng(0)
    spiked = np.r_[rng.standard_normal((500, 2)), np.full((200, 2), 0.5)]
    ratings = np.c_[rng.integers(1, 6, 700), rng.standard_normal(700)]
    stray = np.r_[blobs(), [[60, 60]]]
    for rows, least in (spiked, 1e-3), (ratings, 0.05), (stray, 0.05):
        model = ss.GaussianMixture(4, covariance).fit(rows)
        assert np.linalg.eigvalsh(full_matrices(model)).min() > least
    with pytest.raises(ss.UndefinedError, match="collapsed"):
        ss.GaussianMixture(4, prior=None).fit(stray)


@kinds
@pytest.mark.parametrize("prior", [True, False])
def test_each_plain_step_climbs(covariance, prior):
    """The history cannot show this, since it keeps only the best point."""
    rng = np.random.default_rng(0)
    rows = np.c_[blobs(), rng.integers(3, size=600) if prior else rng.random(600)]
    found = Search(rows, None, rows.mean(0), rows.var(0), covariance, rng, lambda _: None)
    point = found.of_size(4)
    point = type(point)(point.weights, point.centre, point.offsets / 2, point.covariances)
    steps = MixtureSteps(pass_in_memory(rows, None), found.prior if prior else found.prior.flat())
    objectives = []
    for _ in range(40):
        objective, point = steps.step(point)
        objectives.append(objective)
    assert np.diff(objectives).min() > -1e-9
    assert objectives[-1] > objectives[0] + 10


@kinds
def test_copied_columns_with_wild_values(covariance):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        wild = rng.standard_cauchy(200) ** 3
        rows = np.c_[wild, 3 * wild, rng.normal(1e9 * rng.integers(2, size=200)), wild > 0]
        assert np.isfinite(ss.GaussianMixture(3, covariance).fit(rows).log_pdf(rows)).all()


def test_a_rare_flag_takes_no_component():
    rows = np.c_[blobs(), np.arange(600) == 5]
    close(ss.GaussianMixture(3).fit(rows).means_[:, :2], MEANS, 0, 0.2)


def test_a_tight_cluster_is_not_blurred():
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal(0, 1, (2000, 2)), rng.normal(1e6, 0.01, (500, 2))]
    sds = np.sqrt(ss.GaussianMixture(2).fit(rows).covariances_[:, 0, 0])
    close(sds, [rows[:2000, 0].std(), rows[2000:, 0].std()], 0.02)


@kinds
def test_constant_and_copied_columns_and_few_rows(covariance):
    rows = blobs()
    plain = ss.GaussianMixture(3, covariance).fit(rows)
    padded = np.c_[np.full(600, 0.7), rows]
    model = ss.GaussianMixture(3, covariance).fit(padded)
    close(model.log_pdf(padded), plain.log_pdf(rows), 1e-5)
    assert (model.sample(9, rng=0)[:, 0] == 0.7).all()
    assert model.tail_probability([[0.8, 0, 0], [0.7, 0, 0]]).round().tolist() == [0, 1]
    copied = np.c_[rows, rows.sum(axis=1)]
    found = ss.GaussianMixture(3, covariance).fit_predict(copied)
    assert adjusted_rand_score(found, plain.predict(rows)) > 0.97
    wide = datasets.make_blobs(12, 30, centers=2, random_state=0)
    assert adjusted_rand_score(ss.GaussianMixture(2, covariance).fit_predict(wide[0]), wide[1]) == 1


def test_one_call_finds_many_and_rare_clusters():
    rng = np.random.default_rng(0)
    part = rng.choice(16, 3000, p=np.r_[[0.01] * 8, [0.115] * 8])
    rows = np.c_[np.divmod(rng.permutation(16)[part], 4)] + rng.normal(0, 0.08, (3000, 2))
    for k in (16, "auto"):
        assert adjusted_rand_score(ss.GaussianMixture(k).fit_predict(rows), part) == 1
    assert ss.GaussianMixture().fit(rng.standard_normal((1000, 3))).n_components_ == 1


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_held_out_density_is_above_scikit_learns(name):
    rows = np.random.default_rng(0).permutation(getattr(datasets, f"load_{name}")().data)
    theirs = mixture.GaussianMixture(3, n_init=10, random_state=0).fit(rows[::2])
    assert ss.GaussianMixture(3).fit(rows[::2]).score(rows[1::2]) > theirs.score(rows[1::2])


def test_weights_are_repeats_and_gaps_are_skipped():
    rows, weights = blobs(), np.random.default_rng(1).integers(0, 4, 600)
    repeated = ss.GaussianMixture(3, tol=1e-13).fit(np.repeat(rows, weights, axis=0))
    rows[weights == 0] = np.nan
    same(ss.GaussianMixture(3, tol=1e-13).fit(rows, weights=weights), repeated, 1e-4)
    model = ss.GaussianMixture(3).fit(rows)
    same(model, ss.GaussianMixture(3).fit(rows[weights > 0]))
    assert model.n_missing == np.count_nonzero(weights == 0)


@pytest.mark.parametrize("weighted", [False, True])
def test_every_source_gives_the_same_fit(tmp_path, monkeypatch, weighted):
    monkeypatch.setattr(fitting, "_SAMPLE_ROWS", 500)
    monkeypatch.setattr(fitting, "_HELD_CELLS", 0)
    rows = blobs(4000)
    rows[7] = np.nan
    weights = np.random.default_rng(1).uniform(0, 3, 4000) if weighted else np.ones(4000)
    frame = frame_of(rows).with_columns(w=weights)
    frame[:1500].write_csv(tmp_path / "a.csv")
    frame[1500:].write_csv(tmp_path / "b.csv")
    expected = ss.GaussianMixture(3).fit(rows, weights=weights if weighted else None)
    close(expected.log_likelihood_, np.nansum(weights * expected.log_pdf(rows)))
    for data in frame, frame.lazy(), tmp_path / "*.csv":
        same(ss.GaussianMixture(3).fit(data, weights="w"), expected, 1e-7)
    lazy = dd.from_pandas(frame.to_pandas(), 3)
    model = ss.GaussianMixture(3).fit(lazy, weights="w")
    same(model, expected, 2e-3)  # Its sample, and so its prior, is another.
    close(model.predict_proba(lazy).compute(), model.predict_proba(rows))
    assert (model.predict(da.from_array(rows, (900, 2))).compute() == model.predict(rows)).all()
    close(model.score(lazy), model.score(rows))
    assert model.score_table(lazy).compute()["component"].tolist() == model.predict(rows).tolist()


def test_wild_rows_outside_the_sample_spoil_no_cluster(monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLE_ROWS", 1000)
    rows = blobs(30_000)
    rows[[5, 7777]] = [1e7, 0], [3e6, 5e6]
    close(ss.GaussianMixture().fit(rows).means_[:3], MEANS, 0, 0.05)


def test_threads_change_nothing(monkeypatch):
    rows, fits = blobs(60_000), []
    for threads in "1", "3":
        monkeypatch.setenv("SUFFSTAT_NUM_THREADS", threads)
        fits.append(ss.GaussianMixture(3).fit(rows))
    same(*fits, 0)


@kinds
def test_draws_follow_the_model(covariance):
    model = ss.GaussianMixture(3, covariance).fit(blobs())
    draws = model.sample(40_000, rng=0)
    same(ss.GaussianMixture(3, covariance, start=model.means_).fit(draws), model, 0.04)


@kinds
@pytest.mark.parametrize("n", [4000, 40_000])
def test_tail_probabilities_come_true_on_heavy_tails(covariance, n):
    rng = np.random.default_rng(0)
    rows = rng.standard_t(3, (n + 100_000, 3)) + 9 * rng.integers(2, size=(n + 100_000, 1))
    tails = ss.GaussianMixture(2, covariance).fit(rows[:n]).tail_probability(rows[n:])
    close([np.mean(tails < x) for x in (0.05, 0.2, 0.5)], [0.05, 0.2, 0.5], 0.15)
    assert 0.0004 < np.mean(tails < 0.001) < 0.002


def test_it_says_when_it_has_not_converged_and_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN", 0)
    with pytest.warns(ss.ConvergenceWarning, match="not converged in 3 passes"):
        model = ss.GaussianMixture(6, max_iter=3, verbose=True).fit(blobs())
    assert (model.converged_, model.n_iter_) == (False, 3)
    assert "converged=False" in repr(model)
    assert "pass 3 over 600 rows" in capsys.readouterr().err
    assert ss.GaussianMixture(3).fit(blobs()).converged_
    assert capsys.readouterr().err == ""


@kinds
def test_saved_and_pickled(covariance, tmp_path):
    frame = frame_of(blobs())
    model = ss.GaussianMixture(3, covariance, np.random.default_rng(0), start=MEANS).fit(frame)
    model.save(tmp_path / "m")
    for copy in ss.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert copy.table().equals(model.table())
        assert (copy.log_pdf(frame[:, ::-1]) == model.log_pdf(frame)).all()
        assert (copy.bic_, copy.converged_) == (model.bic_, True)


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"n_components": 0}, blobs(), "n_components"),
        ({"n_components": "many"}, blobs(), "n_components"),
        ({"n_components": 4}, [[1], [2], [2], [3]], "there are 3"),
        ({"n_components": 10**9}, blobs(), "n_components"),
        ({"covariance": "tied"}, blobs(), "'shared'"),
        ({"prior": 3}, blobs(), "prior"),
        ({"n_components": 2, "start": MEANS}, blobs(), r"shape \(2, 2\)"),
        ({"rng": -1}, blobs(), "rng"),
        ({}, iter([blobs()]), "stream"),
        ({}, np.ones((5, 2)), "rows that differ"),
        ({}, [[1, 2], [np.inf, 3]], "row 1, column 0.*infinite"),
        ({"missing": "error"}, [[1, 2], [np.nan, 3]], "row 1, column 0.*missing"),
        ({}, np.empty((0, 2)), "nothing to fit"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(settings, data, message):
    model = ss.GaussianMixture(2).fit(blobs(50))
    before = model.means_
    with pytest.raises(ss.InputError, match=message):
        model.set_params(**settings).fit(data)
    assert (model.means_ == before).all()


def test_verbs_that_cannot_work_say_why():
    model = ss.GaussianMixture(2).fit(blobs(50))
    for call in lambda: model.partial_fit(blobs()), lambda: model.merge(model):
        with pytest.raises(ss.UndefinedError, match="fit it on all the data"):
            call()
    with pytest.raises(ss.InputError, match="no groups"):
        model.fit(blobs(4), by=[1, 1, 2, 2])
    with pytest.raises(ss.InputError, match="too large"):
        model.predict([[1e200, 0]])
    with pytest.raises(ss.NotFittedError):
        ss.GaussianMixture().predict(blobs())


@pytest.mark.filterwarnings("ignore:.*does not inherit from", "ignore::suffstat.SkippedRowsWarning")
def test_in_scikit_learn():
    estimator_checks.check_estimator(ss.GaussianMixture(2), on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency("mixture", ss.GaussianMixture(2))
    search = GridSearchCV(ss.GaussianMixture(), {"n_components": [1, 2, 3]}, cv=2)
    assert search.fit(blobs()).best_params_ == {"n_components": 3}


def test_from_the_command_line(run, tmp_path):
    data, saved, out = tmp_path / "d.csv", tmp_path / "m", tmp_path / "o.csv"
    frame_of(np.r_[blobs(), [[4, -12]]]).with_row_index("id").write_csv(data)
    chosen = "--column", "x0", "--column", "x1", "--components", "3", "--seed", "1"
    assert run("fit", "mixture", data, *chosen, "--covariance", "shared", "--save", saved)[0] == 0
    assert run("show", saved, "--output", out)[0] == 0
    close(pl.read_csv(out)["mean"], MEANS.ravel(), 0, 0.2)
    run("score", saved, data, "--below", "5e-4", "--output", out)
    assert pl.read_csv(out)["id"].to_list() == [600]
    assert run("sample", saved, "--count", "4", "--format", "csv")[1].count("\n") == 5
    assert run("plot", saved, "--output", tmp_path / "p.svg")[0] == 0
    status, _, error = run("update", saved, data)
    assert status != 0
    assert "fit it on all the data" in error


@pytest.mark.parametrize("counts", [[900, 100], [100, 400, 1000, 300, 200]])
def test_the_tail_probability_of_a_repeated_row_includes_its_copies(counts):
    values, shares = np.arange(len(counts))[:, None], np.divide(counts, sum(counts))
    repeated = ss.GaussianMixture(1).fit(values.repeat(counts, axis=0))
    for model in repeated, ss.GaussianMixture(1).fit(values, weights=counts):
        densities = model.log_pdf(values)
        close(model.tail_probability(values), (densities <= densities[:, None]) @ shares, 0.03)


def test_a_histogram_has_the_tails_of_its_rows():
    rows = np.random.default_rng(0).standard_normal((5000, 1)).round(1)
    values, counts = np.unique(rows, axis=0, return_counts=True)
    fits = ss.GaussianMixture(1).fit(values, weights=counts), ss.GaussianMixture(1).fit(rows)
    close(*(model.tail_probability([[0], [1], [2], [3]]) for model in fits), 0.2)


def test_tiny_weights_and_a_repeated_start_are_refused():
    with pytest.raises(ss.SuffstatError, match=r"frequencies.* not to 0\.6"):
        ss.GaussianMixture(3).fit(blobs(), weights=np.full(600, 1e-3))
    with pytest.raises(ss.SuffstatError, match="repeats a mean"):
        ss.GaussianMixture(start=MEANS[[0, 1, 0]]).fit(blobs())


def test_a_saved_start_keeps_its_columns_apart(tmp_path):
    frame, start = (pd.DataFrame(x, columns=["a", "b"]) for x in (blobs(), MEANS))
    ss.GaussianMixture(start=start[["b", "a"]]).fit(frame).save(tmp_path / "model")
    close(ss.load(tmp_path / "model").start, MEANS)


def test_weights_and_copies_give_the_same_tails():
    rows, counts = blobs(200), np.r_[300, np.arange(199) % 3 + 1]
    weighted = ss.GaussianMixture(3, start=MEANS).fit(rows, weights=counts)
    repeated = ss.GaussianMixture(3, start=MEANS).fit(rows.repeat(counts, axis=0))
    close(weighted.tail_probability(rows), repeated.tail_probability(rows), 0, 0.01)
    assert repeated.tail_probability(rows[:1]) > 0.97 * 300 / counts.sum()


def test_a_constant_is_the_same_in_float32():
    model = ss.GaussianMixture(3).fit(rows := np.c_[blobs(), np.full(600, 0.1)])
    close(model.tail_probability(rows.astype(np.float32)), model.tail_probability(rows), 1e-4)
