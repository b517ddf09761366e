import numpy as np
import pandas as pd
import pytest
from catalogue import rows
from helpers import B, close
from scipy import stats
from sklearn.covariance import oas
from sklearn.model_selection import GridSearchCV

import suffstat as ss


@pytest.mark.parametrize("dim", [1, 2, 3, 5, 13, 50, 70, 400])
def test_density_and_distance_agree_with_scipy(dim):
    data = np.random.default_rng(dim).normal(2, 3, (3 * dim + 300, dim))
    model = ss.Gaussian().fit(data)
    close(model.cov, np.atleast_2d(np.cov(data.T, bias=True)), 0, 1e-13)
    expected = stats.multivariate_normal(model.mean, model.cov).logpdf(data)
    for layout in (data, np.asfortranarray(data), np.repeat(data, 2, axis=1)[:, ::2]):
        close(model.log_pdf(layout), expected)
    centred = data - model.mean
    squares = (centred * np.linalg.solve(model.cov, centred.T).T).sum(axis=1)
    close(model.mahalanobis(data) ** 2, squares, 1e-10)
    close(model.tail_probability(data), stats.chi2.sf(squares, dim), 1e-9)
    close(model.score(data), expected.mean())


@pytest.mark.parametrize("dim", [1, 3, 60])
def test_samples_have_the_models_moments(dim):
    model = ss.Gaussian().fit(np.random.default_rng(0).gamma(2, size=(100, dim)).cumsum(axis=1))
    draws, sd = model.sample(200_000, rng=0), model.distribution.sd
    close((draws.mean(axis=0) - model.mean) / sd, 0, 0, 0.01)
    close((np.cov(draws.T) - model.cov) / np.outer(sd, sd), 0, 0, 0.015)
    assert stats.kstest(model.tail_probability(draws), "uniform").pvalue > 1e-3


def test_it_starts_as_the_standard_normal():
    close(ss.Gaussian(2).log_pdf([0, 0]), -np.log(2 * np.pi))
    with pytest.raises(ss.NotFittedError):
        _ = ss.Gaussian().mean
    with pytest.raises(ss.InputError, match="dim=3, but the data has 2"):
        ss.Gaussian(3).fit(B)


def test_parameters_are_read_only():
    model = ss.Gaussian().fit(B)
    for array in (model.mean, model.cov, model.summary.scatter):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError):
        model.mean = [0, 0]


def test_a_parameter_set_by_hand_holds_until_the_next_fit():
    mean = np.array([9.0, 9.0])
    model = ss.Gaussian().fit(B).set_mean(mean)
    mean[0] = 0
    close(model.mean, [9, 9])
    close(model.cov, [[3.5, 1.75], [1.75, 1.25]])
    with pytest.raises(ss.InputError, match="set by hand"):
        ss.Gaussian().merge(model)
    for wrong in ([1, 2, 3], [np.inf, 0], 1):
        with pytest.raises(ss.InputError, match="mean must"):
            model.set_mean(wrong)
    close(model.partial_fit(B).mean, [2, 1.5])


def test_a_row_of_a_frame_is_matched_by_name():
    frame = pd.DataFrame(B, columns=["a", "b"])
    model = ss.Gaussian().fit(frame)
    assert model.log_pdf(frame[["b", "a"]].iloc[1]) == model.log_pdf(B[1])


def test_shrinkage_pulls_the_correlations_in():
    close(ss.Gaussian(shrinkage=0.2).fit(B).cov, [[3.5, 1.4], [1.4, 1.25]])
    data = np.random.default_rng(0).standard_normal((12, 20)).cumsum(axis=1)
    model, sd = ss.Gaussian(shrinkage="oas").fit(data), data.std(axis=0)
    close(model.cov, oas(data / sd)[0] * np.outer(sd, sd))
    assert np.isfinite(model.log_pdf(data)).all()
    for wrong in (1.5, "ledoit"):
        with pytest.raises(ss.InputError, match="shrinkage"):
            ss.Gaussian(shrinkage=wrong).fit(B)


def test_shrinkage_is_offered_only_where_it_helps():
    for data, helps in (([[0, 0], [1, 2], [2, 4]], True), ([[0, 1], [1, 1], [2, 1]], False)):
        with pytest.raises(ss.UndefinedError) as caught:
            ss.Gaussian().fit(data).log_pdf(data)
        assert ("shrinkage" in str(caught.value)) == helps


def test_it_works_in_a_search():
    search = GridSearchCV(ss.Gaussian(), {"shrinkage": [0.0, 0.9]})
    assert search.fit(rows(np.random.default_rng(0), 200)).best_params_ == {"shrinkage": 0.0}


NAMED = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)).cumsum(1), columns=list("abcd"))


def test_correlations_agree_with_pandas_and_with_residuals():
    model = ss.Gaussian().fit(NAMED * [1e-9, 1, 1e9, 1])
    close(model.corr, NAMED.corr())
    others = np.c_[np.ones(60), NAMED[["b", "d"]]]
    residuals = NAMED[["a", "c"]] - others @ np.linalg.lstsq(others, NAMED[["a", "c"]])[0]
    close(model.partial_corr[np.ix_([0, 2], [0, 2])], residuals.corr(), 1e-10)


def test_select_is_a_fit_on_those_columns():
    model, expected = ss.Gaussian(4).fit(NAMED), ss.Gaussian().fit(NAMED[["d", "a"]])
    for part in (model.select(["d", "a"]), model.select([-1, 0])):
        close(part.log_pdf(NAMED), expected.log_pdf(NAMED))
        assert part.partial_fit(NAMED).table()["variable"].to_list() == ["d", "a"]
    close(model.set_mean([1, 2, 3, 4]).select("c").mean, [3])
    for wrong in ([], ["a", "a"], "z", [4]):
        with pytest.raises(ss.InputError, match="column"):
            model.select(wrong)


def test_correlations_and_select_in_groups():
    frame = NAMED.assign(k=np.arange(60) % 3, b=NAMED.b.where(np.arange(60) % 3 > 0, 7.0))
    model = ss.Gaussian().fit(frame, by="k")
    for key, rows_of_key in frame.groupby("k"):
        close(model.corr[key], rows_of_key[list("abcd")].corr())
        close(model.select(["c", "a"]).cov[key], rows_of_key[["c", "a"]].cov(ddof=0))
    close(model.partial_corr[2], ss.Gaussian().fit(NAMED[2::3]).partial_corr)
    assert np.isnan(model.partial_corr[0]).all()
    for name in ("corr", "partial_corr"):
        with pytest.raises(ss.UndefinedError, match="'b'"):
            getattr(model[0], name)
