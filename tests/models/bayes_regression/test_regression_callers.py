"""The regression as its callers meet it: with bad input, from scikit-learn, and from a shell."""

import warnings

import polars as pl
import pytest
from catalogue import same_tables
from helpers import close
from shops import COLUMNS, shops
from sklearn.utils import estimator_checks

import suffstat as ss

FRAME = shops()
X, Y = FRAME["x", "z"].to_numpy(), FRAME["y"].to_numpy()


def classical():
    return ss.BayesRegression(errors="classical")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X), "requires y"),
        (lambda m: m.fit(X, Y[1:]), "y has 239 values"),
        (lambda m: m.fit(X[:, 0], Y), "Reshape"),
        (lambda m: m.fit(X, 1), "a value for each row"),
        (lambda m: m.fit(X, Y, factors="x0"), "an array has no names"),
        (lambda m: m.fit(FRAME, "colour", columns="x"), "numbers are needed in 'colour'"),
        (lambda m: m.fit(FRAME, "y", columns=["x", "y"]), "cannot also be among"),
        (lambda m: m.fit(FRAME, "y", columns="x", cluster=["shop", "day"]), "takes one column"),
        (lambda m: m.fit(FRAME, "y", columns=[], absorb="shop"), "no term to fit"),
        (lambda m: m.fit(FRAME, "y", factors=[1, 2]), "names of columns"),
        (lambda m: m.fit({"id": range(6000), "y": range(6000)}, "y", factors="id"), "absorb="),
        (lambda m: m.partial_fit(FRAME, absorb="shop"), "only some of the data has absorb="),
        (lambda m: m.predict(X), "has the factors 'colour', 'size'"),
        (lambda m: m.predict(FRAME, by="side"), "no groups"),
        (lambda m: m.log_pdf(FRAME.drop("y")), "needs the target"),
        (lambda m: m.merge(classical().fit(FRAME, "w", columns=COLUMNS)), "differ in y"),
        (lambda m: m.merge(classical().fit(FRAME, "y", columns=["x", "z"])), "the factors"),
        (lambda m: ss.BayesRegression("lasso").fit(X, Y), "prior must be"),
        (lambda m: ss.BayesRegression(errors="HC9").fit(X, Y), "errors must be"),
        (lambda m: ss.BayesRegression("empirical").fit(X, Y), "pass by="),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    model = classical().fit(FRAME, "y", columns=COLUMNS)
    before = model.summary
    with pytest.raises(ss.InputError, match=message):
        call(model)
    assert model.summary == before


def test_numbers_spoiled_by_a_word_are_pointed_out():
    frame = FRAME.with_columns(FRAME["x"].round(1).cast(pl.String).scatter(3, "?"))
    with pytest.warns(ss.ColumnChoiceWarning, match=r"took 'x' as a factor .* '\?'"):
        classical().fit(frame, "y", columns="x")


def test_scikit_learn_takes_it_for_a_regressor():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not inherit from")
        warnings.simplefilter("ignore", ss.SkippedRowsWarning)
        estimator_checks.check_estimator(ss.BayesRegression(), on_skip=None)
        estimator_checks.check_dataframe_column_names_consistency("it", ss.BayesRegression())


def test_the_command_fits_updates_and_scores(run, tmp_path):
    first, second, saved = tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "model"
    FRAME[:150].write_csv(first)
    FRAME[150:].write_csv(second)
    roles = [
        "--target",
        "y",
        "--column",
        "x",
        "--column",
        "colour",
        "--factor",
        "w",
        "--absorb",
        "shop",
        "--cluster",
        "town",
    ]
    assert (
        run("fit", "regression", first, *roles, "--save", saved, "--plot", tmp_path / "a.png")[0]
        == 0
    )
    status, out, _ = run("update", saved, second, "--format", "csv")
    expected = ss.BayesRegression().fit(
        FRAME, "y", columns=["x", "colour"], factors="w", absorb="shop", cluster="town"
    )
    assert status == 0
    same_tables(pl.read_csv(out.encode()), expected.table())
    out = run("score", saved, second, "--below", 0.2, "--side", "high", "--format", "csv")[1]
    scored = expected.score_table(FRAME[150:], level=0.8)
    close(
        pl.read_csv(out.encode())["y"], scored.filter(pl.col("y") > pl.col("predictive_upper"))["y"]
    )
