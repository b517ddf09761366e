"""What the tests of figures share."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import suffstat as ss

matplotlib.use("agg")
NUMBERS = np.random.default_rng(0).normal(3, 2, 50_000)
JOINT = ss.NormalGamma(mean=0, count=1, shape=2, rate=2)
VAGUE = ss.Gamma(shape=0.001, rate=0.001)


@pytest.fixture(autouse=True)
def tidy():
    settings = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == settings


def words(artist):
    return "\n".join(text.get_text() for text in artist.findobj(Text))


def svg(figure):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer := io.StringIO(), format="svg")
    return buffer.getvalue()


def assert_density(line, distribution, area=1.0):
    x, y = line.get_data()
    np.testing.assert_allclose(y, distribution.pdf(x), rtol=1e-9)
    assert np.trapezoid(y, x) == pytest.approx(area, abs=0.02)


def ticks(axes):
    return [label.get_text() for label in axes.get_yticklabels()]
