"""The first three moments of each metric with its covariates, for one block of rows.

A metric's variables are its value, its denominator (1 if it has none), the covariates with 0 in
their gaps, and for each covariate a mark that is 1 in its gaps. Its state is that of `states`, then
the number of values other than 0 and 1, then Σ dᵢ dⱼ dₖ of the deviations, for i ≥ j ≥ k.
"""

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import inlined, kernel, summing_kernel
from suffstat.summaries.kernels.states import MISSING, ORIGIN, WEIGHT, offsets, two_sum

VALUE, DENOMINATOR, FIRST_COVARIATE = range(3)
NO_COLUMN = -1


@summing_kernel
def _sum_about(values: Array, centre: float) -> tuple[float, float]:
    """Of the deviations, and of their sizes."""
    total = sizes = 0.0
    for i in range(len(values)):
        total += values[i] - centre
        sizes += abs(values[i] - centre)
    return total, sizes


@summing_kernel
def _products(first: Array, second: Array) -> tuple[float, float, float]:
    """Σ a b, Σ a² b and Σ a b²."""
    plain = by_first = by_second = 0.0
    for i in range(len(first)):
        product = first[i] * second[i]
        plain += product
        by_first += product * first[i]
        by_second += product * second[i]
    return plain, by_first, by_second


@summing_kernel
def _triple_product(first: Array, second: Array, third: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i] * third[i]
    return total


@kernel
def _load(column: Array, rows: Array, cap: float, out: Array) -> tuple[int, int, int]:
    """Copy the capped values. Returns how many are gaps, infinite, and other than 0 or 1."""
    for i in range(len(rows)):
        out[i] = column[rows[i]]
    gaps = infinite = others = 0
    for i in range(len(rows)):
        value = out[i]
        gaps += value != value
        infinite += abs(value) == np.inf
        value = out[i] = cap if value > cap else value
        others += (value != 0) & (value != 1)
    return gaps, infinite, others


@kernel
def _centre(values: Array) -> tuple[float, float, bool]:
    """Subtract the mean. Returns it as an origin and a remainder, and whether the values vary."""
    first = values[0]
    total, sizes = _sum_about(values, first)
    shift = total / len(values)
    for i in range(len(values)):
        values[i] = (values[i] - first) - shift
    origin, remainder = two_sum(first, shift)
    return origin, remainder, sizes > 0


@inlined
def _packed(i: int, j: int, k: int) -> int:
    return i * (i + 1) * (i + 2) // 6 + j * (j + 1) // 2 + k


@kernel
def _write_products(deviations: Array, n: int, varies: Array, scatter: Array, third: Array) -> None:
    dim = len(varies)
    for i in range(dim):
        for j in range(i + 1 if varies[i] else 0):
            if varies[j]:
                first, second = deviations[i, :n], deviations[j, :n]
                plain, by_first, by_second = _products(first, second)
                scatter[i * dim + j] = scatter[j * dim + i] = plain
                third[_packed(i, i, j)], third[_packed(i, j, j)] = by_first, by_second
                for k in range(j if j < i else 0):
                    if varies[k]:
                        third[_packed(i, j, k)] = _triple_product(first, second, deviations[k, :n])


@kernel
def _by_group(ids: Array, low: int, groups: int) -> tuple[Array, Array]:
    """The rows in order of their groups, and where each group starts among them."""
    starts = np.zeros(groups + 2, np.uint32)
    for i in range(len(ids)):
        starts[np.uint64(ids[i] - low + 2)] += 1
    for g in range(groups):
        starts[g + 2] += starts[g + 1]
    order = np.empty(len(ids), np.uint32)
    for i in range(len(ids)):
        slot = np.uint64(ids[i] - low + 1)
        order[starts[slot]] = i
        starts[slot] += 1
    return order, starts


@kernel
def _without_gaps(rows: Array, values: Array, denominators: Array) -> Array:
    kept, count = np.empty(len(rows), np.uint32), 0
    for i in range(len(rows)):
        kept[count] = rows[i]
        count += (values[i] == values[i]) & (denominators[i] == denominators[i])
    return kept[:count]


@kernel
def _mark_gaps(values: Array, marks: Array) -> None:
    for i in range(len(values)):
        is_gap = values[i] != values[i]
        marks[i], values[i] = is_gap, 0.0 if is_gap else values[i]


@kernel
def block_states(
    values: Array,
    ids: Array,
    low: int,
    metrics: Array,
    covariates: Array,
    caps: Array,
    states: Array,
) -> bool:
    """Fill the zeroed `states` (groups, metrics, size). False if a value is infinite.

    `metrics` has the columns of each value and denominator, and `caps` a cap for each column.
    """
    count = len(covariates)
    dim, (order, starts) = FIRST_COVARIATE + 2 * count, _by_group(ids, low, len(states))
    at_remainder, at_scatter = offsets(dim)
    at_others = at_scatter + dim * dim
    work = np.empty((dim, len(values)))
    origins, remainders, varies = np.empty(dim), np.empty(dim), np.empty(dim, np.bool_)
    for g in range(len(states)):
        everyone = order[starts[g] : starts[g + 1]]
        covariates_loaded = False  # Metrics without gaps share them.
        for m in range(len(metrics) if len(everyone) else 0):
            rows, state = everyone, states[g, m]
            value, denominator = metrics[m, VALUE], metrics[m, DENOMINATOR]
            is_ratio = denominator != NO_COLUMN
            while True:
                gaps, infinite, others = _load(values[:, value], rows, caps[value], work[VALUE])
                if is_ratio:
                    more = _load(values[:, denominator], rows, caps[denominator], work[DENOMINATOR])
                    gaps, infinite = gaps + more[0], infinite + more[1]
                if infinite:
                    return False
                if not gaps:
                    break
                rows = _without_gaps(rows, work[VALUE], work[DENOMINATOR if is_ratio else VALUE])
            n = len(rows)
            state[MISSING], state[WEIGHT], state[at_others] = len(everyone) - n, n, others
            if n == 0:
                continue
            origins[VALUE], remainders[VALUE], varies[VALUE] = _centre(work[VALUE, :n])
            origins[DENOMINATOR], remainders[DENOMINATOR], varies[DENOMINATOR] = (
                _centre(work[DENOMINATOR, :n]) if is_ratio else (1.0, 0.0, False)
            )
            for c in range(0 if covariates_loaded and n == len(everyone) else count):
                j, mark, column = FIRST_COVARIATE + c, FIRST_COVARIATE + count + c, covariates[c]
                gaps, infinite, _ = _load(values[:, column], rows, caps[column], work[j])
                if infinite:
                    return False
                if gaps:
                    _mark_gaps(work[j, :n], work[mark])
                origins[j], remainders[j], varies[j] = _centre(work[j, :n])
                origins[mark], remainders[mark], varies[mark] = (
                    _centre(work[mark, :n]) if gaps else (0.0, 0.0, False)
                )
            covariates_loaded = n == len(everyone)
            for j in range(dim):
                state[ORIGIN + j], state[at_remainder + j] = origins[j], remainders[j]
            _write_products(work, n, varies, state[at_scatter:], state[at_others + 1 :])
    return True
