"""The first three moments of each metric with its covariates, and how they add.

A metric's variables are its value, its denominator (1 if it has none), the covariates, and for each
covariate a mark that is 1 in its gaps. Those gaps hold the mean of the state's other rows: any
fixed number would make the results depend on the covariate's origin.

A state is that of `states`, then the number of values other than 0 and 1, then Σ dᵢ dⱼ dₖ of the
deviations, for i ≥ j ≥ k.
"""

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import kernel, summing_kernel
from suffstat.summaries.kernels.group_runs import take_rows
from suffstat.summaries.kernels.states import MISSING, ORIGIN, WEIGHT, blend, offsets, two_sum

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
def _load(column: Array, cap: float, out: Array) -> tuple[int, int, int]:
    """Copy the capped values. Returns how many are gaps, infinite, and other than 0 or 1."""
    gaps = infinite = others = 0
    for i in range(len(column)):
        value = column[i]
        gaps += value != value
        infinite += abs(value) == np.inf
        value = out[i] = cap if value > cap else value
        others += (value != 0) & (value != 1)
    return gaps, infinite, others - gaps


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


@kernel
def _packed(i: int, j: int, k: int) -> int:
    """Where among the third moments that of these variables is, in whichever order they come."""
    high, low = max(i, j, k), min(i, j, k)
    middle = i + j + k - high - low
    return high * (high + 1) * (high + 2) // 6 + middle * (middle + 1) // 2 + low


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
def _complete_rows(values: Array, denominators: Array) -> Array:
    kept, count = np.empty(len(values), np.uint32), 0
    for i in range(len(values)):
        kept[count] = i
        count += (values[i] == values[i]) & (denominators[i] == denominators[i])
    return kept[:count]


@kernel
def _fill_gaps(values: Array, marks: Array) -> None:
    first, total, count = 0.0, 0.0, 0
    for i in range(len(values)):
        marks[i] = values[i] != values[i]
        if not marks[i]:
            first = first if count else values[i]
            total, count = total + (values[i] - first), count + 1
    mean = first + total / max(count, 1)
    for i in range(len(values)):
        values[i] = mean if marks[i] else values[i]


@kernel
def _move_gaps(state: Array, dim: int, j: int, mark: int, by: float) -> None:
    """Add `by` to what fills the gaps of variable j, which thus gains `by` times its mark."""
    at_remainder, at_scatter = offsets(dim)
    scatter, third = state[at_scatter:], state[at_scatter + dim * dim + 1 :]
    state[ORIGIN + j], rest = two_sum(state[ORIGIN + j], by * state[ORIGIN + mark])
    state[at_remainder + j] += rest
    for a in range(dim):
        scatter[j * dim + a] += by * scatter[mark * dim + a]
    for a in range(dim):
        scatter[a * dim + j] += by * scatter[a * dim + mark]
    # The binomial expansions, each before the terms that it reads are changed.
    with_marks = 3 * third[_packed(j, mark, mark)] + by * third[_packed(mark, mark, mark)]
    third[_packed(j, j, j)] += by * (3 * third[_packed(j, j, mark)] + by * with_marks)
    for a in range(dim):
        if a != j:
            with_marks = 2 * third[_packed(j, mark, a)] + by * third[_packed(mark, mark, a)]
            third[_packed(j, j, a)] += by * with_marks
    for a in range(dim):
        for b in range(a + 1):
            if a != j and b != j:
                third[_packed(j, a, b)] += by * third[_packed(mark, a, b)]


@kernel
def _fill_alike(total: Array, part: Array, dim: int) -> None:
    """Move the gaps of two states to the mean of both."""
    count, at_remainder = (dim - FIRST_COVARIATE) // 2, offsets(dim)[0]
    for j in range(FIRST_COVARIATE, FIRST_COVARIATE + count):
        mark, rest = j + count, at_remainder + j
        a = total[WEIGHT] * (1 - total[ORIGIN + mark])  # The rows with no gap.
        b = part[WEIGHT] * (1 - part[ORIGIN + mark])
        if 0 < a + b < total[WEIGHT] + part[WEIGHT]:
            apart = (part[ORIGIN + j] - total[ORIGIN + j]) + (part[rest] - total[rest])
            _move_gaps(total, dim, j, mark, apart * (b / (a + b)))
            _move_gaps(part, dim, j, mark, -apart * (a / (a + b)))


@kernel
def _add(total: Array, part: Array, steps: Array) -> None:
    """Parts of a and b rows, whose means lie δ apart, have the third moment (Pébay)

    Tᵃ + Tᵇ + δᵢ δⱼ δₖ ab(a − b)/n² + the three terms like δᵢ (a Sᵇⱼₖ − b Sᵃⱼₖ)/n.

    `part` is changed too.
    """
    dim, a, b = len(steps), total[WEIGHT], part[WEIGHT]
    at_remainder, at_scatter = offsets(dim)
    at_others = at_scatter + dim * dim
    total[MISSING] += part[MISSING]
    if a == 0 or b == 0:
        for j in range(WEIGHT, len(total) if b else 0):
            total[j] = part[j]
        return
    _fill_alike(total, part, dim)
    share, kept = b / (a + b), a / (a + b)
    total[WEIGHT] += b
    total[at_others] += part[at_others]
    for j in range(dim):
        at, rest = ORIGIN + j, at_remainder + j
        total[at], total[rest], steps[j] = blend(
            total[at], total[rest], part[at], part[rest], share, kept
        )
    at = at_others + 1
    for i in range(dim):
        for j in range(i + 1):
            for k in range(j + 1):
                ij, ik, jk = (
                    at_scatter + i * dim + j,
                    at_scatter + i * dim + k,
                    at_scatter + j * dim + k,
                )
                total[at] += (
                    part[at]
                    + steps[i] * steps[j] * steps[k] * a * share * (kept - share)
                    + steps[i] * (kept * part[jk] - share * total[jk])
                    + steps[j] * (kept * part[ik] - share * total[ik])
                    + steps[k] * (kept * part[ij] - share * total[ij])
                )
                at += 1
    for j in range(dim):
        for k in range(dim):
            at = at_scatter + j * dim + k
            total[at] += part[at] + steps[j] * steps[k] * a * share


@kernel
def add_metric_states(totals: Array, places: Array, parts: Array, dim: int) -> None:
    """Add parts[i], of shape (metrics, size), to totals[places[i]]. `parts` is changed."""
    steps = np.empty(dim)
    for i in range(len(parts)):
        for m in range(parts.shape[1]):
            _add(totals[places[i], m], parts[i, m], steps)


@kernel
def _add_rows(
    columns: Array,
    rows: tuple[int, int],
    metrics: Array,
    covariates: Array,
    caps: Array,
    work: Array,
    totals: Array,
) -> bool:
    """Add the `rows`, a start and a stop, to one group's `totals`. False if one is infinite."""
    (start, stop), count, dim = rows, len(covariates), len(work)
    at_remainder, at_scatter = offsets(dim)
    at_others, size = at_scatter + dim * dim, stop - start
    origins, remainders, varies = np.empty(dim), np.empty(dim), np.empty(dim, np.bool_)
    state, steps, kept = np.empty(totals.shape[1]), np.empty(dim), np.empty(0, np.uint32)
    covariates_loaded = False  # Metrics without gaps share them.
    for m in range(len(metrics)):
        value, denominator, n = metrics[m, VALUE], metrics[m, DENOMINATOR], size
        last = VALUE if denominator == NO_COLUMN else DENOMINATOR
        gaps, infinite, others = _load(columns[value, start:stop], caps[value], work[VALUE])
        if last == DENOMINATOR:
            more = _load(columns[denominator, start:stop], caps[denominator], work[DENOMINATOR])
            gaps, infinite = gaps + more[0], infinite + more[1]
        if infinite:
            return False
        if gaps:
            kept = _complete_rows(work[VALUE, :size], work[last, :size])
            n = len(kept)
        totals[m, MISSING] += size - n
        if n == 0:
            continue
        origins[DENOMINATOR], remainders[DENOMINATOR], varies[DENOMINATOR] = 1.0, 0.0, False
        for j in range(last + 1):
            if n < size:
                take_rows(work[j], kept, work[j])
            origins[j], remainders[j], varies[j] = _centre(work[j, :n])
        for c in range(0 if covariates_loaded and n == size else count):
            j, mark, column = FIRST_COVARIATE + c, FIRST_COVARIATE + count + c, covariates[c]
            gaps, infinite, _ = _load(columns[column, start:stop], caps[column], work[j])
            if infinite:
                return False
            if n < size:
                take_rows(work[j], kept, work[j])
            if gaps:
                _fill_gaps(work[j, :n], work[mark])
            origins[j], remainders[j], varies[j] = _centre(work[j, :n])
            origins[mark], remainders[mark], varies[mark] = (
                _centre(work[mark, :n]) if gaps else (0.0, 0.0, False)
            )
        covariates_loaded = n == size
        state.fill(0.0)
        state[WEIGHT], state[at_others] = n, others
        for j in range(dim):
            state[ORIGIN + j], state[at_remainder + j] = origins[j], remainders[j]
        _write_products(work, n, varies, state[at_scatter:], state[at_others + 1 :])
        _add(totals[m], state, steps)
    return True


@kernel
def add_runs(
    columns: Array, edges: Array, metrics: Array, covariates: Array, caps: Array, totals: Array
) -> bool:
    """Add `columns` (d, n), in the order and with the `edges` that `runs_by_group` gave.

    `metrics` has the columns of each value and denominator, and `caps` a cap for each column.
    `totals` is (groups, metrics, size). False if a value is infinite.
    """
    longest = 0
    for run in range(len(edges) - 1):
        longest = max(longest, edges[run + 1] - edges[run])
    work = np.empty((FIRST_COVARIATE + 2 * len(covariates), longest))
    for run in range(len(edges) - 1):
        rows, total = (edges[run], edges[run + 1]), totals[run % len(totals)]
        if rows[0] < rows[1] and not _add_rows(
            columns, rows, metrics, covariates, caps, work, total
        ):
            return False
    return True
