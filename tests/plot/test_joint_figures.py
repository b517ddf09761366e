import numpy as np
import polars as pl
import pytest
from catalogue import ALL
from matplotlib.path import Path
from plot.drawing import NUMBERS, assert_density, svg, ticks, words
from plot.drawing import tidy as tidy
from sklearn.datasets import load_digits

import suffstat as ss


@pytest.mark.parametrize("make", [ss.Gaussian, ss.BayesMultivariateNormal])
def test_ellipses_hold_their_share_of_draws(make):
    rng = np.random.default_rng(1)
    model = make().fit(ALL["gaussian"].draw(rng, 6))
    draws, axes = model.sample(20_000, rng=0), ss.plot.ellipses(model).axes[3]
    for line, share in zip(axes.lines, (0.5, 0.95), strict=False):
        inside = Path(line.get_xydata()).contains_points(draws[:, 1:])
        assert inside.mean() == pytest.approx(share, abs=0.012)


@pytest.mark.parametrize("make", [ss.Gaussian, ss.BayesMultivariateNormal])
def test_a_singular_covariance_is_a_line(make):
    data = np.c_[NUMBERS[:9], 2 * NUMBERS[:9], np.ones(9)]
    model = make().fit(data)
    figure = ss.plot.ellipses(model, data)
    x, y = figure.axes[0].lines[2].get_data()
    np.testing.assert_allclose(y, 2 * x, atol=1e-5)
    assert "singular" in words(figure)
    assert ss.plot.ellipses(model, data, columns="x2").axes[0].has_data()


def test_one_column_and_many():
    rng = np.random.default_rng(1)
    model = ss.Gaussian().fit(rng.normal(size=(30, 9)))
    assert "the first 3 of 9 columns" in words(ss.plot.ellipses(model, most=3))
    line = ss.plot.ellipses(model, columns=["x4"]).axes[0].lines[0]
    assert_density(line, model.distribution.marginal(4))


def test_columns_are_matched_by_name():
    frame = pl.DataFrame({"a": [1.0, 2, 4, None], "b": [7.0, 5, 9, 3], "k": ["u"] * 4})
    model = ss.Gaussian().fit(frame[:3], by="k")
    points = ss.plot.ellipses(model, frame["k", "b", "a"]).axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(points, [[1, 7], [2, 5], [4, 9]])


def test_bars_show_the_likeliest_with_their_intervals():
    model = ss.BayesCategorical().fit_counts({"a": 1, "b": 30, "c": 9})
    (axes,) = ss.plot.bars(model, ["b", "c", "c", "z"], most=2).axes
    table = model.table()[1:]
    assert ticks(axes) == ["b", "c"]
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], table["mean"])
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, table["lower", "upper"])
    np.testing.assert_allclose(axes.lines[0].get_xdata(), [0.25, 0.5])
    assert "2 likeliest of 3" in words(axes)


def test_many_points_make_a_small_file_and_lose_no_outlier():
    rng = np.random.default_rng(1)
    data = np.r_[rng.normal(size=(200_000, 2)), [[40, 40]]]
    figure = ss.plot.ellipses(ss.Gaussian().fit(data), data)
    assert len(svg(figure)) < 300_000
    assert figure.axes[0].images[0].get_array()[-1, -1, 3] > 0
    assert figure.axes[0].get_xlim()[1] > 40


def test_principal_components():
    digits = load_digits().data[:300]
    pca = ss.PCA(7).fit(digits)
    heights = [bar.get_height() for bar in ss.plot.explained_variance(pca).axes[0].patches]
    np.testing.assert_allclose(heights, pca.explained_variance_ratio_)
    points = ss.plot.scores(pca, digits).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(points, pca.transform(digits)[:, :2])
    image = ss.plot.components(pca, image_shape=(8, 8)).axes[6].images[0].get_array()
    np.testing.assert_allclose(image.ravel(), pca.components_[6])
    figure = ss.plot.reconstructions(pca, digits, image_shape=(8, 8), most=1)
    original, rebuilt = (axes.images[0].get_array().ravel() for axes in figure.axes)
    np.testing.assert_array_equal(original, digits[0])
    assert ((original - rebuilt) ** 2).sum() == pytest.approx(pca.reconstruction_error(digits)[0])
