"""The notes of the table, and above all why a term has no coefficient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array, Notes
from suffstat.errors import listing
from suffstat.models.bayes_regression.solution import Solution
from suffstat.models.bayes_regression.terms import Terms

if TYPE_CHECKING:
    import polars as pl

_LEAST_PART = 1e-6  # Of the largest: a smaller part in a relation is rounding.


def _cause(terms: Terms, partners: Array, is_absent: bool, in_doubt: bool) -> str:
    if is_absent:
        return "no row has this level"
    if not partners.any():
        if terms.absorbs:
            return "constant within each absorbed level, so collinear with them"
        return "constant, so collinear with the intercept" if terms.centred else "always 0"
    names = listing([terms.inner_names[j] for j in terms.order if partners[j]], 8)
    doubt = ", or too nearly so to tell without a second pass over the rows" * in_doubt
    return f"collinear with {names}{' and the absorbed levels' * terms.absorbs}{doubt}"


def _collinear(
    terms: Terms, solution: Solution, spreads: Array
) -> Iterator[tuple[Array, int, str]]:
    """(groups, term, why) for the terms that are left out. `spreads` are the columns' lengths."""
    kept = solution.kept
    for term in np.flatnonzero(~kept.all(axis=0)):
        groups = np.flatnonzero(~kept[:, term])
        parts = np.abs(solution.relations[groups, term]) * spreads[groups, :-1]
        partners = parts > _LEAST_PART * parts.max(axis=1, keepdims=True)
        partners[:, term] = False
        is_level = term < terms.n_indicators
        absent = terms.level_counts[groups, terms.chosen[term]] == 0 if is_level else groups < 0
        in_doubt = (solution.cancelled[groups, term] > 1) & (not is_level)
        cases = np.column_stack([partners, absent, in_doubt])
        packed = np.packbits(cases, axis=1)
        _, firsts, which = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        for case, row in enumerate(cases[firsts]):
            yield groups[which == case], int(term), _cause(terms, row[:-2], *map(bool, row[-2:]))


def term_notes(
    terms: Terms, solution: Solution, spreads: Array, undefined: Notes, remarks: Notes
) -> pl.Series:
    """For each term of each group: why the group has no answer, or the term; or else a remark."""
    import polars as pl

    texts: list[str | None] = [None]
    which = np.zeros((len(solution.dof), 1 + terms.size), dtype=np.uint32)

    def of_groups(notes: Notes) -> list[tuple[Array, int | slice, str]]:
        return [(np.broadcast_to(x, len(which)), slice(None), why) for x, why in reversed(notes)]

    own = [(groups, 1 + term, why) for groups, term, why in _collinear(terms, solution, spreads)]
    baseless: list[tuple[Array, Any, str]] = [
        (groups[:, None], places, f"no row has {base!r}, from which this is measured")
        for groups, places, base in terms.lacking_bases
    ]
    alone: list[tuple[Array, Any, str]] = []
    if solution.term_dof is not None and solution.error_dof is not None:
        rows, columns = np.nonzero((solution.term_dof == 0) & (solution.error_dof > 0)[:, None])
        alone.append((rows, columns, "it rests on one cluster, so it has no clustered error"))
    for groups, term, why in [*of_groups(remarks), *alone, *own, *baseless, *of_groups(undefined)]:
        which[groups, term] = len(texts)
        texts.append(why)
    return pl.Series(texts, dtype=pl.String).gather(which[:, terms.shown].ravel())
