import numpy as np
import polars as pl
import pytest
from helpers import close, frame_of
from matplotlib import pyplot
from plot.drawing import tidy as tidy
from plot.drawing import words
from sklearn import datasets

import suffstat as ss

X, Y = datasets.load_iris(return_X_y=True)
FRAME = frame_of(X).with_columns(kind=pl.Series(["_a", "$b^$", "c"]).gather(Y))


@pytest.mark.parametrize("covariance", ["full", "shared", "diagonal"])
def test_ellipses_hold_their_share(covariance):
    model = ss.GaussianMixture(2, covariance).fit(X[:, 1:3])
    for k, line in enumerate(model.plot(level=0.9).axes[0].lines[1:6:3]):
        close(model.mahalanobis(line.get_xydata())[:, k] ** 2, -2 * np.log(0.1), 1e-9)


def test_classes_are_drawn_on_the_discriminants_with_their_errors():
    model = ss.GaussianClassifier().fit(FRAME, "kind")
    figure = ss.plot.classes(model, FRAME)
    (marks,) = [line for line in figure.axes[0].lines if line.get_marker() == "x"]
    close(marks.get_xydata(), model.transform(FRAME)[[70, 83, 133]], 1e-9)
    assert all(text in words(figure) for text in ("_a", "$b^$", "discriminant 2"))
    assert "3 of 150" in figure.axes[0].get_title("left")
    assert "wrongly" not in model.plot(data=FRAME.drop("kind")).axes[0].get_title("left")


def test_one_column_gives_the_density():
    model = ss.GaussianMixture(3).fit(X[:, 2:3])
    x, height = model.plot(data=X[:, 2:3]).axes[0].lines[-1].get_data()
    close(height, np.exp(model.log_pdf(x[:, None])), 1e-9)


def test_bad_input_is_refused_before_a_figure_is_made():
    model = ss.GaussianMixture(2).fit(X)
    for draw, message in [
        (lambda: ss.plot.classes(model), "not a GaussianMixture"),
        (lambda: ss.plot.clusters(model, X[:, :2]), "4 columns"),
        (lambda: ss.plot.clusters(model, X * np.nan), "nothing to draw"),
        (lambda: ss.plot.clusters(model, columns=["x0", "x1", "x2"]), "one or two"),
    ]:
        with pytest.raises(ss.InputError, match=message):
            draw()
    assert not pyplot.get_fignums()
