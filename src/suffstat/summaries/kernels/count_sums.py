"""Sums of counts and of the trials or exposure behind them, with each row checked."""

from collections.abc import Callable

import numpy as np
from scipy import special

from suffstat._types import Array
from suffstat.errors import CellError, overflow
from suffstat.keys.codes import NO_GROUPS, Codes
from suffstat.runtime.compiling import frozen, inlined, kernel, summing_kernel
from suffstat.runtime.gaps import INFINITE, NO_WEIGHTS, checked_weights
from suffstat.runtime.intrinsics import MANY_GROUPS, prefetch_row
from suffstat.runtime.threads import run, slices
from suffstat.special.log_gamma import deviance, log_peak_of_counts
from suffstat.summaries.kernels import row_spread
from suffstat.summaries.kernels.dispatch import CHUNK_CELLS, chunks
from suffstat.summaries.kernels.labels import count_values
from suffstat.summaries.kernels.row_spread import COUNTS, LARGEST, SPREAD_SIZE, TOTALS, plain_spread

# A row of sums: rows skipped, weight, counts, and the failures or else the exposure.
MISSING, WEIGHT, COUNT, REST = range(4)
_BLOCK = 1 << 15
_LOG_FACTORIALS = special.gammaln(np.arange(1, 129))
_CACHED_ROWS = 1 << 11  # These are still in the nearest cache when they are read again.


@inlined
def _possible(count: float, total: float, are_trials: bool) -> bool:
    whole = (count >= 0) & (count < np.inf) & (count == np.floor(count))
    if are_trials:
        return bool(whole & (count <= total) & (total == np.floor(total)))
    return bool(whole & ((total > 0) | (count == 0)))


@summing_kernel
def _add_plain(values: Array, totals: Array, are_trials: bool, out: Array) -> bool:
    """The vectorised case: no weights, groups or gaps. False, with nothing added, if there are."""
    counts, rest, faults = 0.0, 0.0, 0
    if len(totals):
        for i in range(len(values)):
            count = np.float64(values[i, 0])
            total = np.float64(totals[i])
            faults += not (_possible(count, total, are_trials) & (total >= 0))
            counts += count
            rest += _less(total, count * are_trials)
    else:
        for i in range(len(values)):
            count = np.float64(values[i, 0])
            faults += not _possible(count, 1.0, are_trials)
            counts += count
        rest = len(values) - counts * are_trials
    if faults or not rest < np.inf:
        return False
    out[0, WEIGHT] += len(values)
    out[0, COUNT] += counts
    out[0, REST] += rest
    return True


@kernel
def _less(total: float, count: float) -> float:
    """Apart, so that failures are not summed as all trials less all successes, which cancels."""
    return total - count


@kernel
def _add(
    values: Array, totals: Array, weights: Array, ids: Array, low: int, are_trials: bool, out: Array
) -> int:
    """Returns the first impossible row, or −1."""
    for i in range(len(values)):
        if len(out) > MANY_GROUPS:
            prefetch_row(out, ids[min(i + 24, len(ids) - 1)] - low)
        g = np.uint64(ids[i] - low if len(ids) else 0)
        count, total = np.float64(values[i, 0]), totals[i] if len(totals) else 1.0
        weight = weights[i] if len(weights) else 1.0
        if weight == 0:
            continue
        if np.isnan(count + total + weight):
            out[g, MISSING] += 1
        elif _possible(count, total, are_trials):
            out[g, WEIGHT] += weight
            out[g, COUNT] += weight * count
            out[g, REST] += weight * (total - count * are_trials)
        else:
            return i
    return -1


def _impossible(count: float, total: float | None, word: str) -> str:
    if np.isinf(count):
        return INFINITE
    if count < 0 or count % 1:
        return f"a count must be a whole number of 0 or more, not {count:g}"
    if word == "exposure":
        return f"a count of {count:g} is impossible with no exposure"
    if total is None:
        return f"expected 0 or 1, not {count:g}; for counts of successes, give their trials"
    return f"{count:.15g} successes are impossible in {total:.15g} trials"


def _by_block(
    n: int, shape: tuple[int, ...], add: Callable[[slice, Array], None], step: int
) -> Array:
    """Arrays of `shape`, one for each task, to which add(rows, array) has added blocks of rows."""
    tasks = chunks(n, max(2 * CHUNK_CELLS, 4 * shape[0]), int(np.prod(shape)))
    parts = np.zeros((max(len(tasks), 1), *shape))

    @np.errstate(all="ignore")
    def work(task: int) -> None:
        for rows in slices(tasks[task].stop, step, tasks[task].start):
            add(rows, parts[task])

    run(work, range(len(tasks)))
    return parts


def _summed(parts: Array) -> Array:
    with np.errstate(all="ignore"):
        sums = parts[0] if len(parts) == 1 else parts.sum(axis=0)
    if not -1e300 < sums.min(initial=0.0) <= sums.max(initial=0.0) < 1e300:
        raise overflow()
    return sums


def sum_counts(
    values: Array, totals: Array | None, weights: Array | None, groups: Codes | None, word: str
) -> Array:
    """A row of sums for each group, from counts (n, 1). Without `totals`, each is 1."""
    are_trials = word == "trials"

    def add(rows: slice, out: Array) -> None:
        counts, given = values[rows], NO_WEIGHTS if totals is None else frozen(totals[rows])
        if groups is None and weights is None and _add_plain(counts, given, are_trials, out):
            return
        sizes = checked_weights(totals, rows, word)
        where = (NO_GROUPS, 0) if groups is None else (groups.ids[rows], groups.low)
        row = _add(counts, sizes, checked_weights(weights, rows), *where, are_trials, out)
        if row >= 0:
            total = sizes[row] if len(sizes) else None
            raise CellError(_impossible(float(counts[row, 0]), total, word), rows.start + row)

    shape = 1 if groups is None else len(groups.labels), 4
    return _summed(_by_block(len(values), shape, add, 2 * CHUNK_CELLS))


def rates_of(counts: Array, totals: Array) -> Array:
    return counts / np.where(totals > 0, totals, 1.0)


@kernel
def _plain_blocks(
    values: Array, totals: Array, are_trials: bool, sums: Array, spreads: Array
) -> bool:
    """The sums and the spread of each block, so that memory is read once. False if not plain."""
    for block in range(len(sums)):
        rows = slice(block * _CACHED_ROWS, (block + 1) * _CACHED_ROWS)
        if not _add_plain(values[rows], totals[rows], are_trials, sums[block : block + 1]):
            return False
        spreads[block, COUNTS] = sums[block, COUNT]
        spreads[block, TOTALS] = sums[block, REST] + sums[block, COUNT] * are_trials
        plain_spread(values[rows], totals[rows], spreads[block])
    return True


def _plain_sums_and_spread(
    values: Array, totals: Array | None, are_trials: bool
) -> tuple[Array, Array] | None:
    blocks = -(-len(values) // _CACHED_ROWS)
    sums, spreads = np.zeros((blocks, 4)), np.zeros((blocks, SPREAD_SIZE))

    def work(some: slice) -> bool:
        rows = slice(some.start * _CACHED_ROWS, some.stop * _CACHED_ROWS)
        given = NO_WEIGHTS if totals is None else frozen(totals[rows])
        return _plain_blocks(values[rows], given, are_trials, sums[some], spreads[some])

    if not all(run(work, slices(blocks, 2 * CHUNK_CELLS // _CACHED_ROWS))):
        return None
    spread = np.zeros((1, SPREAD_SIZE))
    row_spread.add_spreads(spread, np.zeros(blocks, np.intp), spreads, 1.0)
    return _summed(sums)[None], _summed(spread[None])


def sums_and_spread(
    values: Array, totals: Array | None, weights: Array | None, groups: Codes | None, word: str
) -> tuple[Array, Array]:
    """`sum_counts`, and a row of the spread for each group."""
    are_trials = word == "trials"
    is_plain = groups is None and weights is None
    if is_plain and (found := _plain_sums_and_spread(values, totals, are_trials)):
        return found
    sums = sum_counts(values, totals, weights, groups, word)
    counts, sizes = sums[:, COUNT], sums[:, REST] + sums[:, COUNT] * are_trials
    rates = rates_of(counts, sizes)

    def add(rows: slice, out: Array) -> None:
        where = (NO_GROUPS, 0) if groups is None else (groups.ids[rows], groups.low)
        given = checked_weights(totals, rows, word), checked_weights(weights, rows)
        row_spread.add_residuals(values[rows], *given, *where, rates, out)

    parts = _by_block(len(values), (len(sums), SPREAD_SIZE), add, 2 * CHUNK_CELLS)
    spread = _summed(parts)
    spread[:, LARGEST] = parts[:, :, LARGEST].max(axis=0)
    spread[:, COUNTS], spread[:, TOTALS] = counts, sizes
    return sums, spread


@kernel
def _add_at(out: Array, ids: Array, low: int, terms: Array) -> None:
    for i in range(len(terms)):
        if np.isfinite(terms[i]):
            out[np.uint64(ids[i] - low)] += terms[i]


@kernel
def _add_small_fits(
    counts: Array, ids: Array, low: int, rates: Array, log_factorials: Array, out: Array
) -> None:
    """The textbook formula, whose terms do not cancel at small counts. A rate has its log too."""
    for i in range(len(counts)):
        g, count = np.uint64(ids[i] - low), counts[i]
        out[g] += count * rates[g, 1] - rates[g, 0] - log_factorials[np.uint64(count)]


def poisson_fit(
    values: Array, exposure: Array | None, weights: Array | None, groups: Codes | None, rates: Array
) -> Array:
    """Each group's Poisson log likelihood at its rate, for rows that `sum_counts` has checked."""
    plain = weights is None and exposure is None and values.dtype.kind != "f"
    with_logs = np.stack([rates, np.log(rates + (rates == 0))], axis=1)

    def log_mass(counts: Array, means: Array) -> Array:
        return log_peak_of_counts(counts) - deviance(counts, means)

    def add(rows: slice, out: Array) -> None:
        counts = values[rows, 0]
        top = int(counts.max()) if plain else np.inf
        if groups is not None and top < len(_LOG_FACTORIALS):
            where = groups.ids[rows], groups.low
            _add_small_fits(frozen(counts), *where, with_logs, _LOG_FACTORIALS, out)
            return
        if groups is None and top < 4096:
            count_values(frozen(counts), 0, seen := np.empty(int(top) + 1))
            (distinct,) = np.nonzero(seen)
            out += (seen[distinct] * log_mass(distinct.astype(np.float64), rates[0])).sum()
            return
        means = rates[0] if groups is None else rates[groups.ids[rows].astype(np.intp) - groups.low]
        terms = log_mass(
            counts.astype(np.float64), means if exposure is None else means * exposure[rows]
        )
        if exposure is not None:  # A count of 0 has a finite term whatever its exposure is.
            terms[np.isnan(exposure[rows])] = np.nan
        if weights is not None:
            terms *= weights[rows]
        if groups is not None:
            _add_at(out, groups.ids[rows], groups.low, terms)
        else:
            total = terms.sum()
            out += total if np.isfinite(total) else terms[np.isfinite(terms)].sum()

    return _summed(
        _by_block(len(values), rates.shape, add, CHUNK_CELLS if plain and not groups else _BLOCK)
    )
