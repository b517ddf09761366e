import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ROUTES, close, close_scatter, frame_of, published
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import GridSearchCV

import suffstat as ss
from suffstat.models.core.incomplete import fixed_point, incomplete_rows


def em(**settings):
    return ss.Gaussian(missing="em", **settings)


def rows(n=300, dim=4, seed=0):
    return np.random.default_rng(seed).normal(1, 2, (n, dim)).cumsum(axis=1)


def with_gaps(data, share=0.25, seed=1):
    return np.where(np.random.default_rng(seed).random(data.shape) < share, np.nan, data)


def same_fit(model, reference, rtol=1e-8):
    close((model.mean - reference.mean) / reference.distribution.sd, 0, 0, rtol)
    close_scatter(model.cov, reference.cov, rtol)


def seen_parts(model, data):
    for row in data:
        seen = ~np.isnan(row)
        yield seen, row[seen] - model.mean[seen], model.cov[np.ix_(seen, seen)]


def test_the_apples():
    model = em().fit(published("apple.csv"))
    close(model.mean, [14.722222, 49.333333], 0, 1e-6)
    close(model.cov, [[89.533951, -90.696729], [-90.696729, 114.694955]], 0, 1e-6)
    close(model.log_likelihoods[-1] + 15 * np.log(2 * np.pi), -74.217476, 0, 1e-6)


def test_air_quality_and_littles_test():
    path = published("airquality.csv")
    model = em().fit(path, columns=["Ozone", "Solar.R", "Wind", "Temp"])
    close(model.mean, [41.871173, 184.846806, 9.957516, 77.882353], 0, 1e-6)
    upper = [1044.018643, 942.529842, -64.635928, 209.563503, 8090.701661, -17.335380]
    upper += [238.073311, 12.330417, -15.172318, 89.005767]
    close(model.cov[np.triu_indices(4)], upper, 0, 1e-6)
    close(model.log_pdf(path).sum(), -2326.697383, 0, 1e-6)
    data = pd.read_csv(path)
    model = em().fit(data)
    close(model.log_likelihoods[-1], -3123.979285, 0, 1e-6)
    patterns = [part for _, part in data.groupby(list(data.isna().to_numpy().T))]
    chi_square = sum(len(part) * model.mahalanobis(part.mean()) ** 2 for part in patterns)
    close(chi_square, 35.1061288689702, 2e-6)


def test_one_column_with_gaps_has_the_closed_form_of_a_regression():
    data = rows(200, 2)
    data[data[:, 0] > 1.5, 1] = np.nan  # Skipping these rows would bias both means.
    x, line = data[:, 0], stats.linregress(*data[~np.isnan(data[:, 1])].T)
    noise = np.nanvar(data[:, 1] - line.slope * x)
    model = em().fit(data)
    close(model.mean, [x.mean(), line.intercept + line.slope * x.mean()], 1e-9)
    close(model.cov[1], [line.slope * x.var(), noise + line.slope**2 * x.var()], 1e-9)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6])
def test_the_likelihood_has_no_slope_at_the_fit(share):
    data = with_gaps(rows(400, 5), share)
    model, by_mean, by_cov = em().fit(data), np.zeros(5), np.zeros((5, 5))
    for seen, centred, cov in seen_parts(model, data):
        inverse = np.linalg.inv(cov)
        by_mean[seen] += inverse @ centred
        by_cov[np.ix_(seen, seen)] += np.outer(inverse @ centred, inverse @ centred) - inverse
    close(np.r_[by_mean, by_cov.ravel()], 0, 0, 1e-6)
    empty = np.isnan(data).all(axis=1).sum()
    assert (model.n, model.n_missing) == (400 - empty, empty)


@pytest.mark.parametrize("share", [0.1, 0.2])
@pytest.mark.parametrize("table", [load_wine, load_breast_cancer])
def test_on_real_tables_the_likelihood_never_falls_and_the_filling_beats_the_mean(table, share):
    truth = table().data
    data = with_gaps(truth, share)
    model = em().fit(data)
    history = model.log_likelihoods
    assert len(history) > 5
    assert np.diff(history).min() > -1e-11 * abs(history[-1])
    close(history[-1], model.log_pdf(data).sum())
    errors = ((model.impute(data) - truth) / truth.std(axis=0))[np.isnan(data)]
    assert np.sqrt((errors**2).mean()) < 0.85


@pytest.mark.parametrize(("table", "share"), [(load_wine, 0.55), (load_breast_cancer, 0.3)])
def test_a_likelihood_with_no_maximum_gets_a_prior_and_says_so(table, share):
    truth = table().data
    data = with_gaps(truth, share)
    with pytest.warns(ss.ConvergenceWarning, match="no maximum; a prior worth one row"):
        model = em().fit(data)
    assert np.diff(model.log_likelihoods).min() > -1e-11 * abs(model.log_likelihoods[-1])
    assert np.linalg.eigvalsh(model.corr)[0] > 1e-3
    assert np.isfinite(model.score(truth))


def test_rows_on_a_plane_are_completed_though_none_is_whole():
    truth = rows(300, 3) @ rows(3, 20, seed=1)
    data = with_gaps(truth, 0.3)
    close(em().fit(data).impute(data), truth, 0, 1e-3)


def test_an_offset_and_units_change_nothing():
    data = with_gaps(np.round(rows() * 1024) / 1024)  # So that adding 1e9 rounds nothing.
    plain, far, units = em().fit(data), em().fit(data + 1e9), np.array([1e-60, 1, 1e6, 1e60])
    close(far.cov, plain.cov, 1e-9)
    close(far.summary.mean_minus(1e9), plain.mean, 1e-9)
    close(far.impute(data + 1e9) - 1e9, plain.impute(data), 0, 1e-6)
    close(far.log_pdf(data + 1e9), plain.log_pdf(data), 0, 1e-6)
    close(em().fit(data * units).cov / np.outer(units, units), plain.cov, 1e-9)


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize("way", ["groups", "polars", "pandas", "csv", "dask"])
def test_every_source_gives_one_fit(way, held, monkeypatch, tmp_path):
    data = with_gaps(rows(60, 3), 0.1)
    expected = em().fit(data)
    if not held:
        monkeypatch.setattr(incomplete_rows, "HELD_FLOATS", 10)
    model = ROUTES[way](em(), data, tmp_path)
    same_fit(model, expected)
    assert model.n == expected.n


def test_on_a_dask_cluster():
    from distributed import Client, LocalCluster

    frame = pd.DataFrame(with_gaps(rows(60, 3), 0.1), columns=list("abc"))
    expected, lazy = em().fit(frame), dd.from_pandas(frame, 2)
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, dashboard_address=None, **local) as cluster, Client(cluster):
        same_fit(model := em().fit(lazy), expected)
        close(model.impute(lazy).compute(), expected.impute(frame), 0, 1e-7)


def test_many_blocks_and_any_number_of_threads(monkeypatch):
    data = with_gaps(rows(60_000, 6), 0.1)
    model = em().fit(data)
    same_fit(em().fit(iter(np.array_split(data, 7))), model)
    monkeypatch.setenv("SUFFSTAT_NUM_THREADS", "1")
    assert em().fit(data).summary == model.summary


def test_a_stream_too_long_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(incomplete_rows, "HELD_FLOATS", 10)
    with pytest.raises(ss.InputError, match="write it to a file"):
        em().fit(iter([with_gaps(rows())]))
    assert em().fit(iter([rows()])).n == 300


def test_weights_are_repeated_rows():
    data, weights = with_gaps(rows()), np.arange(300.0) % 4
    weights[1] = np.nan
    model = em().fit(data, weights=weights)
    same_fit(model, em().fit(np.repeat(data, np.nan_to_num(weights).astype(int), axis=0)))
    same_fit(em().fit(data, weights=weights / np.nansum(weights)), model)
    assert model.n_missing == 1 + (np.isnan(data).all(axis=1) & (weights > 0)).sum()


@pytest.mark.parametrize("form", ["files", "dask"])
def test_groups_equal_a_loop(form, tmp_path):
    data, keys = with_gaps(rows(400, 3), 0.2), np.repeat(["d", "a", "c", "b"], 100)
    data[:100] = rows(100, 3) + 1e6
    frame = frame_of(data).with_columns(k=keys)
    frame[:250].write_parquet(tmp_path / "1.parquet")
    frame[250:].write_parquet(tmp_path / "2.parquet")
    source = tmp_path / "*.parquet" if form == "files" else dd.from_pandas(frame.to_pandas(), 2)
    model = em().fit(source, by="k")
    scores, filled = model.log_pdf(frame), model.impute(frame)[:, :3].to_numpy()
    for key in "abcd":
        own = data[keys == key]
        same_fit(model[key], alone := em().fit(own))
        close(scores[keys == key], alone.log_pdf(own), 1e-7)
        close(filled[keys == key], alone.impute(own), 0, 1e-6)


def test_a_group_with_too_few_values_keeps_its_complete_rows():
    data = np.r_[with_gaps(rows(50, 2), 0.1), [[1, np.nan], [np.nan, 2], [3, np.nan]]]
    with pytest.warns(ss.SkippedRowsWarning, match="3 rows with gaps, in 1 group"):
        model = em().fit(data, by=[0] * 50 + [1] * 3)
    assert model.table()["note"].to_list() == [None, None, "no usable rows", "no usable rows"]
    assert model.n_missing[1] == 3


def test_rows_with_gaps_are_scored_by_their_other_cells():
    data = with_gaps(rows(80, 5), 0.3)
    data[0] = np.nan
    model = em().fit(data)
    table = model.score_table(data)
    assert table[0, "note"] == "a value is missing"
    found = zip(table[1:].rows(named=True), model.mahalanobis(data[1:]), strict=True)
    for (row, distance), (seen, centred, cov) in zip(
        found, seen_parts(model, data[1:]), strict=True
    ):
        inverse = np.linalg.inv(cov)
        close(distance**2, centred @ inverse @ centred, 1e-10)
        close(row["log_pdf"], stats.multivariate_normal(cov=cov).logpdf(centred))
        close(row["tail_probability"], stats.chi2.sf(distance**2, seen.sum()), 1e-10)
        oddest = np.argmax(np.abs(inverse @ centred) / np.sqrt(np.diag(inverse)))
        assert row["top_column"] == f"x{np.flatnonzero(seen)[oddest]}"
    close(model.log_pdf(da.from_array(data, (30, 5))).compute(), model.log_pdf(data))
    assert model.log_pdf(data[1]) == model.log_pdf(data)[1]


def test_tail_probabilities_of_new_rows_with_gaps_are_uniform():
    model = em().fit(with_gaps(rows(5000)))
    tails = model.tail_probability(with_gaps(rows(3000, seed=7), 0.4))
    assert stats.kstest(tails[~np.isnan(tails)], "uniform").pvalue > 0.01


def test_a_total_and_a_constant_are_filled_exactly_and_have_no_density():
    parts = rows(300, 2)
    truth = np.c_[parts, parts.sum(axis=1), np.full(300, 0.7)]
    data = with_gaps(truth, 0.15)
    model = em().fit(data)
    determined = np.isnan(data[:, :3]).sum(axis=1) < 2
    close(model.impute(data)[determined], truth[determined], 0, 1e-6)
    assert (model.mean[3], model.cov[3].any()) == (0.7, False)
    with pytest.raises(ss.UndefinedError, match="3 is constant and columns 0, 1, 2 are linearly"):
        model.log_pdf(data)


def test_shrinkage_serves_fewer_rows_than_columns():
    truth = load_digits().data[:40]
    data = with_gaps(truth, 0.1)
    with pytest.raises(ss.InputError, match=r"too few.*shrinkage"):
        em().fit(data)
    errors = [x - truth for x in (em(shrinkage="oas").fit(data).impute(data), np.nanmean(data, 0))]
    ours, by_mean = ((x[np.isnan(data)] ** 2).mean() for x in errors)
    assert ours < 0.7 * by_mean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"a": [1.0, 2, 4], "b": [np.nan] * 3}, "'b' has no values"),
        ({"a": [1, 2, 4] + [None] * 3, "b": [None] * 3 + [1, 2, 4]}, "no row has both 'a' and 'b'"),
        ([[np.nan, np.nan]], "nothing to fit"),
        (np.empty((0, 2)), "nothing to fit"),
        ([[1, 2], [np.nan, np.inf]], "row 1, column 1: the value is infinite"),
    ],
)
def test_what_the_cells_cannot_settle_is_refused(data, cause):
    model = em().fit(rows())
    with pytest.raises(ss.InputError, match=cause):
        model.fit(data)
    assert model.n == 300


def test_it_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(fixed_point, "MOST_STEPS", 2)
    with pytest.warns(ss.ConvergenceWarning, match="not converged after 2 passes"):
        em().fit(with_gaps(rows()))


def test_rows_can_be_added_exactly_until_gaps_are_filled():
    whole, gappy = rows(seed=5), with_gaps(rows())
    model = em().fit(whole[:100]).merge(em().fit(whole[100:]))
    assert len(model.log_likelihoods) == 0
    same_fit(model.partial_fit(gappy), em().fit(np.r_[whole, gappy]))
    grouped = em().fit(gappy, by=np.arange(300) % 2)
    for call in (
        lambda: model.partial_fit(whole),
        lambda: em().fit(whole).merge(model),
        lambda: model.select([0, 1]).partial_fit(whole[:, :2]),
        lambda: grouped[0].partial_fit(whole),
        grouped.rollup,
    ):
        with pytest.raises(ss.UndefinedError, match="all the rows or files at once"):
            call()


def test_it_is_saved_and_pickled(tmp_path):
    data = frame_of(with_gaps(rows())).with_columns(k=pl.int_range(300) % 2)
    model = em().fit(data, by="k")
    model.save(tmp_path / "model")
    for copy in (ss.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.score_table(data).equals(model.score_table(data))
        np.testing.assert_array_equal(copy.log_likelihoods, model.log_likelihoods)
        with pytest.raises(ss.UndefinedError, match="EM has filled"):
            copy.partial_fit(data)


@pytest.mark.parametrize("model", [ss.Gaussian, ss.PCA])
@pytest.mark.parametrize("verb", ["fit", "partial_fit"])
def test_the_warning_about_skipped_rows_names_it(model, verb):
    with pytest.warns(ss.SkippedRowsWarning, match="missing='em'"):
        getattr(model(), verb)(with_gaps(rows()))


def test_it_works_in_a_search():
    search = GridSearchCV(em(), {"shrinkage": [0.0, 0.9]}).fit(with_gaps(rows()))
    assert search.best_params_ == {"shrinkage": 0.0}
