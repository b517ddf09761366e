import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import same_tables
from helpers import close, frame_of, published
from scipy import special, stats
from sklearn import datasets
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import suffstat as ss

kinds = pytest.mark.parametrize("covariance", ["shared", "full", "diagonal"])
X, Y = datasets.load_wine(return_X_y=True)
NAMES = np.array(["barolo", "grignolino", "barbera"])[Y]


def test_the_iris_discriminants():
    frame = pl.read_csv(published("iris.csv"))
    rows, species = frame[:, :4].to_numpy(), frame["Species"].to_numpy()
    for covariance, virginica, left_out in [
        ("shared", [0.746772, 0.856608, 0.270612], [71, 84, 134]),
        ("full", [0.664056, 0.845652, 0.395039], [69, 71, 84, 134]),
    ]:
        model = ss.GaussianClassifier(covariance, priors="equal").fit(frame, "Species")
        assert (np.flatnonzero(model.predict(frame) != species) + 1).tolist() == [71, 84, 134]
        close(model.predict_proba(frame)[[70, 83, 133], 2], virginica, 0, 1e-6)
        guesses = cross_val_predict(model, rows, species, cv=LeaveOneOut())
        assert (np.flatnonzero(guesses != species) + 1).tolist() == left_out
        assert model.fit(rows[:, :2], species).score(rows[:, :2], species) == 0.8
    model = ss.GaussianClassifier().fit(rows[:, :2], species)
    counts = confusion_matrix(species, model.predict(rows[:, :2]))
    assert counts.tolist() == [[49, 1, 0], [0, 36, 14], [0, 15, 35]]
    first = [-0.8293776, -1.5344731, 2.2012117, 2.8104603]
    second = [0.02410215, 2.16452123, -0.93192121, 2.83918785]
    close(model.fit(rows, species).scalings_.T, [first, second], 0, 1e-7)
    close(model.explained_variance_ratio_, [0.9912, 0.0088], 0, 5e-5)


@kinds
def test_it_is_bayes_rule(covariance):
    covs = np.array([np.cov(X[k == Y].T) for k in range(3)])
    counts = np.bincount(Y)
    if covariance == "shared":
        covs[:] = np.tensordot(counts - 1, covs, 1) / (len(X) - 3)
    covs *= np.eye(13) if covariance == "diagonal" else 1
    means = np.array([X[k == Y].mean(axis=0) for k in range(3)])
    logs = np.transpose([stats.multivariate_normal(means[k], covs[k]).logpdf(X) for k in range(3)])
    for priors, shares in (None, counts), ([0.1, 0.2, 0.7], [1, 2, 7]), ("equal", [1, 1, 1]):
        model = ss.GaussianClassifier(covariance, priors=priors).fit(X, Y)
        close(model.predict_proba(X), special.softmax(logs + np.log(shares), axis=1), 1e-7)
    gaps = X[:, None] - means
    squares = np.einsum("nki,kij,nkj->nk", gaps, np.linalg.inv(covs), gaps)
    close(model.mahalanobis(X) ** 2, squares, 1e-9)


@kinds
def test_every_route_gives_the_same_model(covariance, tmp_path):
    def make():
        return ss.GaussianClassifier(covariance)

    frame = frame_of(X).with_columns(group=NAMES)
    frame.write_csv(tmp_path / "d.csv")
    expected, pieces, lazy = make().fit(X, NAMES), make(), dd.from_pandas(frame.to_pandas(), 4)
    for start in range(0, len(X), 7):
        pieces.partial_fit(X[start : start + 7], NAMES[start : start + 7])
    expected.save(tmp_path / "m")
    for model in [
        pieces,
        make().fit(frame[:70], "group").merge(make().fit(frame[70:, ::-1], "group")),
        make().fit(frame[:70], "group").partial_fit(frame[70:]),
        make().fit(iter([frame[:1], frame[1:]]), "group"),
        make().fit(tmp_path / "d.csv", "group"),
        make().fit(lazy, "group"),
        make().fit(da.from_array(X, (50, 13)), NAMES),
        ss.load(tmp_path / "m"),
    ]:
        same_tables(model.table(), expected.table())
        close(model.predict_log_proba(X), expected.predict_log_proba(X), 1e-9, 1e-12)
    model = make().fit(lazy, "group")
    assert model.predict(lazy).compute().tolist() == expected.predict(X).tolist()
    assert model.score(lazy) == model.score(tmp_path / "d.csv") == expected.score(X, NAMES)
    assert model.score_table(lazy).compute()["prediction"].tolist() == model.predict(X).tolist()


@kinds
@pytest.mark.parametrize("every", [1, 9], ids=["textbook", "steadied"])
def test_units_offsets_and_weights(covariance, every):
    rows, labels, units = (X[::every] + 1e9) - 1e9, Y[::every], np.logspace(-60, 60, 13)
    model = ss.GaussianClassifier(covariance)
    expected = model.fit(rows, labels).mahalanobis(rows)
    close(model.fit(rows + 1e9, labels).mahalanobis(rows + 1e9), expected, 1e-9)
    close(model.fit(rows * units, labels).mahalanobis(rows * units), expected, 1e-9)
    weights = np.arange(len(rows)) % 3
    expected = model.fit(np.repeat(rows, weights, 0), np.repeat(labels, weights)).mahalanobis(rows)
    close(model.fit(rows, labels, weights=weights).mahalanobis(rows), expected, 1e-9)


@pytest.mark.parametrize(
    ("covariance", "least"), [("shared", 0.9), ("full", 0.94), ("diagonal", 0.84)]
)
def test_the_digits_need_no_settings(covariance, least):
    rows, labels = datasets.load_digits(return_X_y=True)
    assert cross_val_score(ss.GaussianClassifier(covariance), rows, labels).mean() > least
    model = ss.GaussianClassifier(covariance).fit(rows[:100], labels[:100])  # Ten rows a class.
    assert model.score(rows[100:], labels[100:]) > 0.7
    usual = model.mahalanobis(rows[100:]).min(axis=1)
    noise = model.mahalanobis(np.random.default_rng(0).uniform(0, 16, (50, 64))).min(axis=1)
    assert noise.min() > np.quantile(usual, 0.95)


@kinds
def test_flat_directions_and_lone_rows(covariance):
    model = ss.GaussianClassifier(covariance)
    telling = np.c_[np.random.default_rng(0).normal(size=len(Y)), Y]
    assert model.fit(telling, Y).score(telling, Y) == 1
    assert model.table()["note"].str.contains("steadied").all()
    assert model.fit(X[[0, 60, 140]], [0, 1, 2]).predict(X[[140, 0]]).tolist() == [2, 0]
    copied = np.c_[X, X[:, 0]]
    assert model.fit(copied, Y).score(copied, Y) > 0.97
    with pytest.raises(ss.UndefinedError, match="shrinkage=0"):
        ss.GaussianClassifier(covariance, 0).fit(telling, Y).predict(telling)
    padded = np.c_[X, np.full(len(X), 0.7)]
    close(model.fit(padded, Y).mahalanobis(padded), model.fit(X, Y).mahalanobis(X), 1e-9)
    scored = model.fit(padded, Y).score_table(padded[:1] + np.eye(14)[13])
    assert scored["note"][0] == "it differs in a column that was constant"


def test_shrinkage_is_that_of_gaussian():
    own = ss.GaussianClassifier("full", 0.3).fit(X, Y).covariances_[0]
    close(own, ss.Gaussian(shrinkage=0.3).fit(X[Y == 0]).cov * 59 / 58)
    naive = ss.GaussianClassifier("diagonal").fit(X, Y).predict_proba(X)
    close(ss.GaussianClassifier("full", 1).fit(X, Y).predict_proba(X), naive, 1e-9)


def test_diagonal_covariances_cost_d_a_class():
    rows = np.random.default_rng(0).normal(size=(20, 50_000)) + np.arange(20)[:, None] % 2
    model = ss.GaussianClassifier("diagonal").fit(rows, np.arange(20) % 2)
    assert model.summary.size <= 2 * 5 * 50_000
    close(model.covariances_[1], rows[1::2].var(axis=0, ddof=1))
    assert model.predict(rows[:2]).tolist() == [0, 1]


@kinds
def test_gaps_in_rows_and_labels(covariance):
    rows, labels = X.copy(), NAMES.astype(object)
    rows[3, 2], labels[5] = np.nan, None
    with pytest.warns(ss.SkippedRowsWarning):
        model = ss.GaussianClassifier(covariance).fit(rows, labels)
    kept = np.delete(np.arange(len(X)), [3, 5])
    expected = ss.GaussianClassifier(covariance).fit(X[kept], NAMES[kept])
    assert model.classes_.tolist() == ["barbera", "barolo", "grignolino"]
    assert (model.n.sum(), model.n_missing.sum()) == (176, 2)
    close(model.predict_proba(X), expected.predict_proba(X), 1e-9)
    assert model.predict(rows)[3] == "barolo"
    assert model.score(X, labels) == np.delete(model.predict(X) == NAMES, 5).mean()
    strict = ss.GaussianClassifier(covariance, missing="error")
    with pytest.raises(ss.InputError, match=r"row 5, y.*missing"):
        strict.fit(X, labels)
    with pytest.raises(ss.InputError, match=r"row 3, column 2.*missing"):
        strict.fit(X, Y).predict(rows)


@pytest.mark.parametrize(
    "labels",
    [Y == 2, Y * 10**12 - 5, Y.astype(float), NAMES, pd.Categorical(NAMES), list(NAMES)],
    ids=["bool", "sparse", "float", "text", "categorical", "list"],
)
def test_predictions_are_labels(labels):
    assert (ss.GaussianClassifier().fit(X, labels).predict(X) == np.asarray(labels)).all()


@kinds
def test_a_discount_follows_a_class_that_moves(covariance):
    rng, model = np.random.default_rng(0), ss.GaussianClassifier(covariance)
    for step in range(60):
        rows = rng.normal(size=(200, 1)) + np.tile([[0], [5 if step < 30 else 9]], (100, 1))
        model.partial_fit(rows, [0, 1] * 100, discount=0.5)
    close(model.means_.ravel(), [0, 9], 0, 0.2)
    close(model.covariances_, 1, 0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X), "requires y"),
        (lambda m: m.fit(X, X[:, 0]), "continuous"),
        (lambda m: m.fit(X, Y[1:]), "y has 177 values"),
        (lambda m: m.fit(X, np.c_[Y, Y]), "one column of classes"),
        (lambda m: m.partial_fit(X[:, 1:], Y), "12 features"),
        (lambda m: m.predict(X[0]), "1 dimension"),
        (lambda m: m.predict(X * np.inf), "row 0.*infinite"),
        (lambda m: m.merge(ss.GaussianClassifier("diagonal").fit(X, Y)), "diagonal"),
        (lambda m: m.rollup(), "its classes"),
        (lambda m: ss.GaussianClassifier("tied").fit(X, Y), "'shared'"),
        (lambda m: ss.GaussianClassifier(shrinkage=2).fit(X, Y), "shrinkage"),
        (lambda m: ss.GaussianClassifier(priors=[0.5, 0.6]).fit(X, Y), "add up to 1"),
        (lambda m: ss.GaussianClassifier(priors=[0.5, 0.5]).fit(X, Y).predict(X), "has 2 values"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    model = ss.GaussianClassifier().fit(X, Y)
    before = model.summary
    with pytest.raises(ss.InputError, match=message):
        call(model)
    assert model.summary == before


@kinds
@pytest.mark.filterwarnings("ignore:.*does not inherit from", "ignore::suffstat.SkippedRowsWarning")
def test_check_estimator(covariance):
    model = ss.GaussianClassifier(covariance)
    estimator_checks.check_estimator(model, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency("classifier", model)


def test_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(ss.GaussianClassifier(), ss.GaussianClassifier())
    grid = {"gaussianclassifier-2__covariance": ["shared", "full", "diagonal"]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, scoring="roc_auc_ovr")
    assert search.fit(X, NAMES).best_score_ > 0.99
    scores = search.best_estimator_[0].transform(X)
    assert list(scores) == ["ld0", "ld1"]
    close(ss.GaussianClassifier().fit(scores, Y).covariances_, np.eye(2), 0, 1e-12)


def test_from_the_command_line(run, tmp_path):
    first, second, saved, out = (tmp_path / x for x in ("a.csv", "b.csv", "m", "o.csv"))
    frame = frame_of(X).with_columns(wine=Y)
    frame[::2].write_csv(first)
    frame[1::2].write_csv(second)
    assert run("fit", "classifier", first, "--target", "wine", "--save", saved)[0] == 0
    assert run("update", saved, second, "--output", out)[0] == 0
    close(pl.read_csv(out)["mean"][:13], X[Y == 0].mean(axis=0))
    assert "already" in run("update", saved, second)[2]
    frame.drop("wine").write_csv(first)
    assert run("score", saved, first, "--output", out)[0] == 0
    assert pl.read_csv(out)["prediction"].to_list() == Y.tolist()
    assert run("plot", saved, "--output", tmp_path / "p.svg")[0] == 0
    assert "--target" in run("fit", "classifier", first)[2]


@kinds
@pytest.mark.parametrize("total", [1e-6, 1, 1 + 1e-12])
def test_weights_that_leave_no_class_a_second_row_are_refused(covariance, total):
    with pytest.raises(ss.SuffstatError, match="weights are frequencies"):
        ss.GaussianClassifier(covariance).fit(X, Y, weights=total / np.bincount(Y)[Y]).predict(X)


@kinds
def test_rounding_gives_a_class_of_weight_one_no_degree_of_freedom(covariance):
    weights = (np.where(Y == 0, total / np.sum(Y == 0), 1) for total in (1 - 1e-12, 1 + 1e-12))
    fits = (ss.GaussianClassifier(covariance).fit(X, Y, weights=w) for w in weights)
    close(*(model.covariances_ for model in fits), 1e-9)


PADDED = np.array([" z", "a ", "e\u0301"])[Y]  # Trimming would change each, and their order.


@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.Categorical, pl.Series])
def test_a_prediction_equals_its_label_as_it_was_written(holder):
    model, plain = ss.GaussianClassifier().fit(X, holder(PADDED)), ss.GaussianClassifier().fit(X, Y)
    assert model.classes_.tolist() == sorted(set(PADDED))
    assert (model.predict(X) == PADDED).all()
    assert model.score(X, PADDED) == 1
    assert model.score_table(X)["prediction"].to_list() == PADDED.tolist()
    close(model.predict_proba(X), plain.predict_proba(X), 1e-9)


@pytest.mark.parametrize("library", [pd, pl])
def test_spellings_last_through_updates_merges_and_files(library, tmp_path):
    frame = library.DataFrame({f"x{j}": x for j, x in enumerate(X.T)} | {"y": PADDED})
    first, rest = (ss.GaussianClassifier().fit(part, "y") for part in (frame[:50], frame[50:]))
    first.save(tmp_path / "model")
    for model in first.merge(rest), ss.load(tmp_path / "model").partial_fit(frame[50:]):
        assert (model.predict(frame) == PADDED).all()
        assert "wrongly" not in ss.plot.classes(model, frame).axes[0].get_title("left")
    assert first.fit(frame, ["y"]).classes_[0] == " z"
    assert first.fit(X, np.char.strip(PADDED)).classes_[0] == "a"
