from itertools import combinations

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from plot.drawing import ticks, words
from plot.drawing import tidy as tidy
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits

import suffstat as ss

DIGITS = load_digits()
CANCER = load_breast_cancer(as_frame=True).frame


def test_scores_by_class_on_chosen_components():
    data, labels = DIGITS.data[:200], DIGITS.target[:200]
    pca = ss.PCA(4).fit(data)
    for rows in (data, sparse.csr_array(data)):
        (axes,) = ss.plot.scores(pca, rows, by=labels, components=(4, 2), loadings=0).axes
        assert [x.get_text() for x in axes.get_legend().get_texts()] == list("0123456789")
        assert len({line.get_color() for line in axes.lines}) == 10
        expected = pca.transform(data[labels == 7])[:, [3, 1]]
        np.testing.assert_allclose(axes.lines[7].get_xydata(), expected)
    assert (axes.get_xlabel()[:3], axes.get_ylabel()[:3]) == ("PC4", "PC2")
    assert "20 largest of 200" in words(ss.plot.scores(pca, data, by=np.arange(200), loadings=0))


def test_the_labels_of_loadings_do_not_overprint():
    pca = ss.PCA(2, standardize=True).fit(CANCER.drop(columns="target"))
    figure = ss.plot.scores(pca, CANCER, by="target", loadings=14)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert len(boxes) == 14
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_named_columns_are_named_bars():
    pca = ss.PCA(2).fit(CANCER.drop(columns="target"))
    assert ticks(ss.plot.components(pca).axes[0]) == list(CANCER)[:30]
    pca = ss.PCA(2).fit(load_digits(as_frame=True).data)
    axes, loadings = ss.plot.components(pca).axes[1], pca.components_[1]
    assert ticks(axes)[0] == pca.feature_names_in_[loadings.argmax()]
    assert [abs(bar.get_width()) for bar in axes.patches] == sorted(abs(loadings))[:-16:-1]


@pytest.mark.parametrize(
    ("data", "shape", "count"),
    [
        (DIGITS.data[0], (8, 8), 1),
        (DIGITS.data[:1], (8, 8), 1),
        (DIGITS.images[0], None, 1),
        (DIGITS.images, None, 8),
        (list(DIGITS.images[:2]), (8, 8), 2),
    ],
)
def test_reconstructions_of_a_row_or_of_images(data, shape, count):
    pca = ss.PCA(5).fit(DIGITS.data)
    panels = ss.plot.reconstructions(pca, data, shape).axes
    assert len(panels) == 2 * count
    np.testing.assert_array_equal(panels[0].images[0].get_array(), DIGITS.images[0])
    rebuilt = pca.inverse_transform(pca.transform(DIGITS.data[:1]))
    np.testing.assert_allclose(panels[count].images[0].get_array().ravel(), rebuilt[0])


@pytest.mark.parametrize("model", [ss.Gaussian(missing="em"), ss.PCA(1, missing="em")])
def test_imputations_are_drawn_against_the_closest_column(model):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    rows[:, 2] += 3 * rows[:, 0]
    rows[:9, 2], rows[20:23, 1] = np.nan, np.nan
    frame = pl.DataFrame(rows, ["a", "$b", "c"])
    first, second = ss.plot.imputations(model.fit(frame), frame).axes
    assert (first.get_xlabel(), first.get_ylabel(), second.get_ylabel()) == ("a", "c", "$b")
    np.testing.assert_array_equal(first.lines[0].get_xydata(), rows[9:, [0, 2]])
    np.testing.assert_allclose(first.lines[1].get_xydata(), model.impute(rows)[:9, [0, 2]])
    assert "9 of 60 filled" in words(first)
    assert ss.plot.imputations(model, frame, columns="$b").axes[0].get_ylabel() == "$b"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda pca: ss.plot.scores(pca, DIGITS.data, components=(0, 1)), "count from 1"),
        (lambda pca: ss.plot.scores(pca, DIGITS.data, components=(1, 3)), "from 1 to 2"),
        (lambda pca: ss.plot.scores(pca, DIGITS.data, by=[1, 2]), "by has 2"),
        (lambda pca: ss.plot.reconstructions(pca, DIGITS.data), "image_shape"),
        (lambda pca: ss.plot.imputations(pca, DIGITS.data), "no gap"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(draw, message):
    with pytest.raises(ss.InputError, match=message):
        draw(ss.PCA(2).fit(DIGITS.data))
    assert not pyplot.get_fignums()
