from collections import Counter

import pytest
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

import suffstat as ss

labels = st.lists(st.none() | st.integers(-3, 2**63 - 1) | st.text("abA", max_size=2), max_size=30)


@given(labels, labels)
def test_adding_matches_labels(first, second):
    total, expected = (
        ss.Counts.from_data(first) + ss.Counts.from_data(second),
        Counter(first + second),
    )
    assert total.n_missing == expected.pop(None, 0)
    assert dict(zip(total.categories.tolist(), total.counts, strict=True)) == expected


def test_weights_groups_and_discounts():
    counts = ss.Counts.from_data(["a", "b", None, "b"], weights=[1, 2, 3, 4], groups=[0, 0, 1, 1])
    faded = counts.discount(0.5)
    close(faded.counts, [[0.5, 1], [0, 2]])
    assert faded.n_missing.tolist() == [0, 1]
    with pytest.raises(ValueError, match="read-only"):
        counts.counts[0, 0] = 1


def test_text_that_spells_an_integer_is_that_integer():
    total = ss.Counts.from_data([7]) + ss.Counts.from_data(["7", "007"])
    assert dict(zip(total.categories.tolist(), total.counts, strict=True)) == {7: 2, "007": 1}
