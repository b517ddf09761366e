"""Several distributions on one axes."""

import numpy as np
import pytest
from matplotlib import pyplot
from plot.drawing import NUMBERS, assert_density, ticks, words
from plot.drawing import tidy as tidy

import suffstat as ss

NARROW, WIDE = ss.Normal(mean=0, sd=1), ss.Normal(mean=20, sd=4)


def one_by_one(labels):
    (axes,) = ss.plot.distribution(NARROW, labels=labels[0]).axes
    return ss.plot.distribution(WIDE, labels=labels[1], ax=axes)


@pytest.mark.parametrize(
    "draw",
    [
        lambda labels: ss.plot.distribution([NARROW, WIDE], labels=labels),
        lambda labels: ss.plot.distribution(ss.Normal(mean=[0, 20], sd=[1, 4]), labels=labels),
        one_by_one,
    ],
)
def test_each_has_its_colour_and_name_and_is_in_sight(draw):
    (axes,) = draw(["_old", "new"]).axes
    for line, d in zip(axes.lines, [NARROW, WIDE], strict=True):
        assert_density(line, d)
    assert len({line.get_color() for line in axes.lines}) == 2
    assert axes.get_xlim()[0] < -3 < 32 < axes.get_xlim()[1]
    assert axes.get_ylim()[1] > NARROW.pdf(0)
    assert [text.get_text() for text in axes.get_legend().texts] == [
        "_old\n95% interval: -1.96 to 1.96",
        "new\n95% interval: 12.2 to 27.8",
    ]
    assert axes.get_title("left") == ""


@pytest.mark.parametrize("with_data", [False, True])
def test_two_models_share_axes(with_data):
    axes = pyplot.subplots()[1]
    for rows in NUMBERS[:50], NUMBERS[:50] + 30:
        ss.BayesNormal().fit(rows).plot(axes, data=rows if with_data else None)
    assert len({line.get_color() for line in axes.lines}) == 2
    assert axes.get_xlim()[0] < 3 < 33 < axes.get_xlim()[1]
    assert words(axes.get_legend()).count("95% interval") == 2


def test_cleared_axes_start_afresh():
    (axes,) = ss.plot.distribution(WIDE).axes
    axes.clear()
    ss.plot.distribution(NARROW, ax=axes)
    assert (axes.get_title("left"), axes.get_xlim()[1] < 4) == (repr(NARROW), True)


def test_those_that_are_left_out_are_told_of():
    (axes,) = ss.plot.distribution(ss.Normal(mean=np.arange(1e6), sd=1)).axes
    assert (len(axes.lines), axes.get_title("left")) == (
        8,
        "the first 8 of 1,000,000 distributions",
    )
    model = ss.BayesNormal().fit(NUMBERS[:21], by=["a"] * 20 + ["lone"])
    (axes,) = ss.plot.distribution(model.predictive, labels=model.groups).axes
    assert (len(axes.lines), axes.get_title("left")) == (1, "a\n1 with no answer left out")


def test_categories_are_matched_by_label():
    first = ss.Categorical(prob=[0.2, 0.8], categories=["rain", "sun"])
    second = ss.Categorical(prob=[0.4, 0.6], categories=["snow", "rain"])
    (axes,) = ss.plot.distribution([first, second]).axes
    assert ticks(axes) == ["rain", "sun", "snow"]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([0.2, 0.8, 0, 0.6, 0, 0.4])


@pytest.mark.parametrize(
    ("given", "labels", "cause"),
    [
        ([NARROW, WIDE], ["a"], "1 labels for 2"),
        ([], None, "empty"),
        ([NARROW, 3.0], None, "not a float"),
        ([NARROW, ss.Categorical(prob=[0.5, 0.5])], None, "bars"),
    ],
)
def test_what_cannot_be_overlaid(given, labels, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.plot.distribution(given, labels=labels)
    assert not pyplot.get_fignums()
