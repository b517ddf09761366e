"""Whether the arms have the sizes that were planned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.decide.segments import Layout
from suffstat.errors import InputError, SplitMismatchWarning, listing, warn
from suffstat.runtime.arguments import positive

Split = Mapping[Any, float] | Sequence[float]
MISMATCH = 0.01  # A p-value below this is a mismatch.


def _planned(layout: Layout, split: Split | None) -> tuple[list[object], Array, Array]:
    """The planned arms, their shares, and their places in the layout: −1 if they have no rows."""
    positions = np.flatnonzero(layout.is_arm)
    names = layout.arm_keys.to_series()[positions].to_list()
    if isinstance(split, Mapping):
        found = [layout.arms.position(name) for name in split]
        if left := [name for name, at in zip(names, positions, strict=True) if at not in found]:
            raise InputError(f"split= has no share for {listing(left)}")
        positions = np.array([-1 if at is None else at for at in found])
        names, split = list(split), list(split.values())
    shares = np.ones(len(names)) if split is None else positive(split, "split", 1)
    if shares.shape != (len(names),):
        raise InputError(f"split= needs one share for each of {listing(names)}, in that order")
    return names, shares / shares.sum(), positions


def _p_values(counts: Array, shares: Array) -> Array:
    """Pearson's test, of each row of counts."""
    expected = counts.sum(axis=-1, keepdims=True) * shares
    expected[expected == 0] = np.nan  # A segment of none but strays.
    return special.chdtrc(len(shares) - 1, ((counts - expected) ** 2 / expected).sum(axis=-1))


def check_split(
    layout: Layout, split: Split | None, n: Array, segments: Sequence[str]
) -> tuple[Array, Array]:
    """For each group, the p-value of its segment's split, and whether a mismatch touches it.

    `n` has the rows of each group, and `segments` the name of its segment. Warns of a mismatch.
    """
    names, shares, positions = _planned(layout, split)
    counts = np.zeros((layout.n_segments, len(layout.arm_keys) + 1))
    counts[layout.segment, layout.arm] = n
    counts = counts[:, positions]
    p_values = _p_values(counts, shares)
    worst = int(np.nanargmin(p_values))
    where = f" in {segments[int((layout.segment == worst).argmax())]}"
    suspects = [("", counts.sum(axis=0), MISMATCH), (where, counts[worst], MISMATCH / len(counts))]
    for place, sizes, threshold in suspects:  # The worst of many segments is held to less.
        if (p_value := _p_values(sizes, shares)) < threshold:
            found = ", ".join(
                f"{name!r} has {size:,.0f} (planned: {100 * share:.3g}%)"
                for name, size, share in zip(names[:8], sizes, shares, strict=False)
            )
            chance = f"p = {p_value:.2g}" if p_value > 1e-300 else "p < 1e-300"
            warn(
                f"the split{place} does not match the plan, {chance}: {found}. If the plan was "
                "another, pass split= (--split); if not, find where rows were lost or misassigned",
                SplitMismatchWarning,
            )
            is_mismatched = (p_values < threshold) | (not place)
            return p_values[layout.segment], is_mismatched[layout.segment]
    return p_values[layout.segment], np.zeros(len(n), dtype=bool)
