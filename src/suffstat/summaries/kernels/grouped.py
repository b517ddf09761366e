"""The moments of rows with groups: each row is added to the state of its group.

While rows are being added, a state's remainder and scatter (its lower triangle) hold plain sums
about the origin. That moves to the mean each time that the group's weight has grown sixteenfold, so
the sums cancel by that much at most. `finish_sums` makes proper states of them.
"""

import numpy as np

from suffstat._types import Array
from suffstat.linalg.centring import never_zero
from suffstat.runtime.compiling import inlined, kernel
from suffstat.runtime.intrinsics import add_four, prefetch
from suffstat.summaries.kernels.states import MISSING, ORIGIN, WEIGHT, blend, offsets, two_sum

U = np.uint64
_BLOCK = 256
_AHEAD = 12  # Rows, whose states are fetched before they are needed.
_CACHED_FLOATS = 1 << 16
_RUN_BITS = 6  # Threads that share out the groups take them in runs of 64.
_TINY = 1e-100  # With no smaller value or weight, the weighted square of a step cannot underflow.


@inlined
def _sums_to_state(states: Array, g: int, dim: int) -> None:
    at_sums, at_scatter = offsets(dim)
    weight = states[g, WEIGHT]
    for j in range(dim - 1, -1, -1):  # Downward, since a row needs the sums of those above it.
        total = states[g, U(at_sums + j)]
        shift, diagonal = total / weight if total else 0.0, U(at_scatter + j * (dim + 1))
        for k in range(j):
            lower, upper = U(at_scatter + j * dim + k), U(at_scatter + k * dim + j)
            states[g, lower] -= shift * states[g, U(at_sums + k)]
            states[g, upper] = states[g, lower]
        squares = states[g, diagonal]
        states[g, diagonal] = never_zero(squares - total * shift, squares + abs(total))
        states[g, U(ORIGIN + j)], states[g, U(at_sums + j)] = two_sum(
            states[g, U(ORIGIN + j)], shift
        )


@kernel
def finish_sums(states: Array, dim: int) -> None:
    for g in range(len(states)):
        _sums_to_state(states, g, dim)


@kernel
def _add_with_care(states: Array, g: int, row: Array, new: float) -> int:
    """Add a row, which it overwrites, and move the origin to the mean. 1 if it is unusable."""
    dim, old, check = len(row), states[g, WEIGHT], new * 0.0
    if new == 0:
        return 0
    for j in range(dim):
        check += row[j] * 0.0
    if check != 0:  # A cell or the weight is NaN or infinite.
        states[g, MISSING] += 1
        return 1
    _sums_to_state(states, g, dim)
    total = states[g, WEIGHT] = old + new
    share, kept = new / total, old / total
    at_sums, at_scatter = offsets(dim)
    for j in range(dim):
        at, rest = ORIGIN + j, at_sums + j
        states[g, at], states[g, rest], step = blend(
            states[g, at], states[g, rest], row[j], 0.0, share, kept
        )
        row[j] = step if old else 0.0
    for j in range(dim - 1, -1, -1):  # Welford's update, then back to sums.
        cells, summed = at_scatter + j * dim, total * states[g, at_sums + j]
        for k in range(j + 1):
            added = row[j] * (row[k] * (old * share)) + summed * states[g, at_sums + k]
            states[g, cells + k] += never_zero(added, row[j]) if k == j else added
        states[g, at_sums + j] = summed
    return 0


@inlined
def _magnitude(weight: float) -> np.uint64:
    """This changes as a weight leaves 0, and as it reaches 32, 512, 8192, ... or 2, 1/8, ..."""
    return (np.float64(weight * 0.0625).view(U) >> U(54)) - U(weight == 0)


@inlined
def _origin_stays(old: float, new: float) -> bool:
    return bool(_magnitude(old + new) == _magnitude(old) or (old == 1 and new == 1))


@inlined
def _fetch(address: int | np.int64, size: int) -> None:
    """Start bringing so many bytes, or the first thousand of them, into the cache."""
    prefetch(U(address + size - 8))
    offset = 0
    while offset < min(size, 1024):
        prefetch(U(address + offset))
        offset += 64


@inlined
def _square(weighted: float, step: float) -> float:
    return never_zero(weighted * step, weighted)


@kernel
def add_short_rows(
    values: Array, weights: Array, codes: Array, low: int, states: Array, columns: tuple[int, ...]
) -> int:
    """Add up to four columns to the groups codes − low. Returns the count of unusable rows.

    The length of a tuple is part of its type, so each number of `columns` is compiled by itself.
    """
    dim, skipped, beyond_cache = len(columns), 0, states.size > _CACHED_FLOATS
    row, (at_sums, at_scatter) = np.empty(dim), offsets(dim)
    sums, first, second = U(at_sums), U(at_scatter), U(at_scatter + dim)
    third, fourth = second + U(dim), second + U(2 * dim)
    for i in range(len(values)):
        if dim > 1:
            prefetch(U(np.int64(values.ctypes.data) + values.strides[0] * (i + 64)))
        if beyond_cache:
            coming = codes[min(i + 2 * _AHEAD, len(codes) - 1)] - low
            _fetch(np.int64(states.ctypes.data) + states.strides[0] * coming, states.strides[0])
        g, new = U(codes[i] - low), weights[i] if len(weights) else 1.0
        old, a = states[g, WEIGHT], values[i, 0] - states[g, ORIGIN]
        b = values[i, 1] - states[g, ORIGIN + 1] if dim > 1 else 0.0
        c = values[i, 2] - states[g, ORIGIN + 2] if dim > 2 else 0.0
        d = values[i, 3] - states[g, ORIGIN + 3] if dim > 3 else 0.0
        is_finite = abs(a + b + (c + d) if dim > 1 else a) < np.inf
        if is_finite and _origin_stays(old, new):
            states[g, WEIGHT] = old + new
            states[g, sums] += new * a
            states[g, first] += _square(new * a, a)
            if dim > 1:
                states[g, sums + U(1)] += new * b
                states[g, second] += new * b * a
                states[g, second + U(1)] += _square(new * b, b)
            if dim > 2:
                states[g, sums + U(2)] += new * c
                states[g, third] += new * c * a
                states[g, third + U(1)] += new * c * b
                states[g, third + U(2)] += _square(new * c, c)
            if dim > 3:
                states[g, sums + U(3)] += new * d
                states[g, fourth] += new * d * a
                states[g, fourth + U(1)] += new * d * b
                states[g, fourth + U(2)] += new * d * c
                states[g, fourth + U(3)] += _square(new * d, d)
        elif is_finite and old == 0 and new > 0:
            states[g, WEIGHT] = new
            for j in range(dim):
                states[g, ORIGIN + j] = values[i, j]
        else:
            for j in range(dim):
                row[j] = values[i, j]
            skipped += _add_with_care(states, int(np.int64(g)), row, new)
    return skipped


@kernel
def any_unusual(cells: Array) -> bool:
    """Whether any is NaN, infinite or tiny."""
    found = False
    for i in range(len(cells)):
        found |= ((abs(cells[i]) < _TINY) & (cells[i] != 0)) | (not abs(cells[i]) < np.inf)
    return found


@kernel
def _add_plainly(
    rows: Array, weights: Array, groups: Array, start: int, stop: int, steps: Array, states: Array
) -> int:
    """Add ordinary rows up to one that would move an origin, whose position is returned.

    Columns go four at a time, and the last three at most one by one.
    """
    dim = rows.shape[1]
    at_sums, at_scatter = offsets(dim)
    fours, size, down = dim // 4 * 4, states.strides[0], 8 * dim
    first_state, first_row = np.int64(states.ctypes.data), np.int64(rows.ctypes.data)
    step_at, beyond_cache = np.int64(steps.ctypes.data), states.size > _CACHED_FLOATS
    for i in range(U(start), U(stop)):
        if beyond_cache:
            _fetch(first_state + size * groups[i + U(_AHEAD)], size)
        g, new = U(groups[i]), weights[i]
        old, state = states[g, WEIGHT], first_state + size * groups[i]
        if not (new > _TINY and _origin_stays(old, new)):
            if not (new > _TINY and old == 0):
                return int(np.int64(i))
            for j in range(dim):
                states[g, U(ORIGIN + j)] = rows[i, j]
        states[g, WEIGHT] = old + new
        for j in range(0, fours, 4):
            step, sums = step_at + 8 * j, state + 8 * (at_sums + j)
            add_four(step, first_row + down * np.int64(i) + 8 * j, -1.0, state + 8 * (ORIGIN + j))
            add_four(sums, sums, new, step)
            a, b = new * steps[U(j)], new * steps[U(j + 1)]
            c, d = new * steps[U(j + 2)], new * steps[U(j + 3)]
            at, other = state + 8 * at_scatter + down * j, step_at
            while other <= step:
                add_four(at, at, a, other)
                add_four(at + down, at + down, b, other)
                add_four(at + 2 * down, at + 2 * down, c, other)
                add_four(at + 3 * down, at + 3 * down, d, other)
                at, other = at + 32, other + 32
        before = earlier = 0.0
        for last in range(3):
            m = fours + last
            if m == dim:
                break
            gap, row = rows[i, U(m)] - states[g, U(ORIGIN + m)], at_scatter + m * dim
            weighted = new * gap
            states[g, U(at_sums + m)] += weighted
            for k in range(0, fours, 4):
                add_four(state + 8 * (row + k), state + 8 * (row + k), weighted, step_at + 8 * k)
            states[g, U(row + m)] += weighted * gap
            if last > 0:
                states[g, U(row + m - 1)] += weighted * before
            if last > 1:
                states[g, U(row + m - 2)] += weighted * earlier
            before, earlier = gap, before
    return stop


@kernel
def _add_block(rows: Array, weights: Array, groups: Array, steps: Array, states: Array) -> int:
    done = skipped = 0
    stop = -1 if any_unusual(rows.reshape(-1)) else len(rows)
    while done < len(rows):
        if stop < done:
            stop = done
            while stop < len(rows) and not any_unusual(rows[stop]):
                stop += 1
        done = _add_plainly(rows, weights, groups, done, stop, steps, states)
        if done < len(rows):
            skipped += _add_with_care(states, groups[done], rows[done], weights[done])
            done += 1
    return skipped


@kernel
def take_rows(values: Array, weights: Array, chosen: Array, rows: Array, taken: Array) -> None:
    """Copy the chosen rows, and their weights if there are any, to the start of two arrays."""
    dim, first, (down, across) = values.shape[1], np.int64(values.ctypes.data), values.strides
    for i in range(len(chosen) if len(weights) else 0):
        taken[i] = weights[chosen[i]]
    if dim > 5 and across < down:
        for i in range(len(chosen)):
            _fetch(first + down * np.int64(chosen[min(i + _AHEAD, len(chosen) - 1)]), across * dim)
            row = chosen[i]
            for j in range(U(dim)):
                rows[i, j] = values[row, j]
    else:
        for j in range(dim):
            for i in range(len(chosen)):
                rows[i, j] = values[chosen[i], j]


@kernel
def add_rows(
    values: Array, weights: Array, codes: Array, low: int, states: Array, share: int, shares: int
) -> int:
    """As `add_short_rows`, for any columns, and only the groups in one of 1, 2, 4, ... shares."""
    (n, dim), skipped = values.shape, 0
    block = max(_BLOCK * 16 // max(dim, 16), 8) * shares
    chosen, groups = np.empty(block, U), np.zeros(block + _AHEAD, np.int64)
    rows, row_weights, steps = np.empty((block, dim)), np.ones(block), np.empty(dim)
    for start in range(0, n, block):
        first, count = U(start), min(block, n - start)
        for i in range(U(count)):
            chosen[i], groups[i] = first + i, codes[first + i] - low
        if shares > 1:
            count = 0
            for i in range(min(block, n - start)):
                chosen[U(count)], groups[U(count)] = chosen[i], groups[i]
                count += (groups[i] >> _RUN_BITS) & (shares - 1) == share
        take_rows(values, weights, chosen[:count], rows, row_weights)
        skipped += _add_block(rows[:count], row_weights, groups, steps, states)
    return skipped
