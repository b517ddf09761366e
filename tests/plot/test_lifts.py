import numpy as np
import pytest
from matplotlib.colors import to_hex
from plot.drawing import ticks, words
from plot.drawing import tidy as tidy

import suffstat as ss
from suffstat.plot.canvas import BLUE, GREY, RED

ARM = np.arange(2000) % 2
NOISE = np.repeat(np.random.default_rng(0).normal(size=1000), 2)
ROWS = {"arm": np.array(["old", "new"])[ARM], "same": 9 + NOISE, "zero": NOISE - NOISE.mean()}
ROWS |= {"up": 9 + NOISE + ARM, "wait": 9 + NOISE + ARM / 2}


def analysed(metrics=("up", "same", "wait", "zero"), **options):
    return ss.experiment(ROWS, "arm", metrics, "old", **options)


@pytest.mark.parametrize("backend", ["polars", "pandas", "pyarrow"])
def test_every_lift_is_drawn_in_the_colour_of_its_verdict(backend):
    (axes,) = ss.plot.lifts(analysed(larger_is_better={"wait": False}, backend=backend)).axes
    table, lines = analysed().drop_nulls("lift"), axes.collections[0]
    ends = np.array(lines.get_segments())[..., 0]
    np.testing.assert_allclose(ends / 100, table["lift_lower", "lift_upper"])
    assert ticks(axes) == ["up, new", "same, new", "wait, new"]
    assert [to_hex(x).upper() for x in lines.get_colors()] == [BLUE, GREY, RED]
    assert "1 left out" in words(axes)


def test_with_no_lift_at_all_the_differences_are_drawn():
    table = analysed("zero")
    (axes,) = ss.plot.lifts(table).axes
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, table["difference_lower", "difference_upper"].drop_nulls())
    assert axes.get_xlabel() == "difference from the control"


def test_of_many_the_clearest_are_drawn():
    (axes,) = ss.plot.lifts(analysed(), most=2).axes
    assert ticks(axes) == ["up, new", "wait, new"]
    assert "2 clearest of 3" in words(axes)


def test_a_table_of_compare_is_drawn_too():
    model = ss.BayesBernoulli().fit([30, 45], trials=200, by=["old", "new"])
    assert ticks(ss.plot.lifts(ss.compare(model, "old")).axes[0]) == ["new"]
    for table, cause in (
        (model, "not a BayesBernoulli"),
        (model.table(), "not a table of compare"),
        (ss.compare(model), "no lift"),
    ):
        with pytest.raises(ss.SuffstatError, match=cause):
            ss.plot.lifts(table)
