"""Random draws on threads: one stream for each block of a fixed size."""

from collections.abc import Callable
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from suffstat._types import Array, Seed
from suffstat.runtime.arguments import generator, whole
from suffstat.runtime.compiling import kernel
from suffstat.runtime.limits import check_room
from suffstat.runtime.threads import run_blas, slices

_BLOCK_CELLS = 1 << 18
_KERNEL_CELLS = 1 << 13  # Handing a Generator to a kernel costs as much as this many draws save.


def draw(
    fill: Callable[[np.random.Generator, Array], object],
    n: int,
    shape: tuple[int, ...],
    rng: Seed,
    dtype: DTypeLike = np.float64,
) -> Array:
    """An array (n, *shape) whose blocks of rows are each filled by fill(generator, block)."""
    source = generator(rng)
    check_room(whole(n, "n") * prod(shape), f"{n:,} draws", copies=1)
    out: Array = np.empty((n, *shape), dtype=dtype)
    blocks = slices(n, _BLOCK_CELLS // max(prod(shape), 1))

    def work(task: tuple[slice, np.random.Generator]) -> None:
        with np.errstate(all="ignore"):
            fill(task[1], out[task[0]])

    streams = [source] * len(blocks)
    if len(blocks) > 1:
        seeds = np.random.SeedSequence(source.integers(1 << 63, size=4)).spawn(len(blocks))
        streams = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
    run_blas(work, list(zip(blocks, streams, strict=True)))
    return out


@kernel
def _fill_normal(source: np.random.Generator, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source.standard_normal()


def fill_normal(source: np.random.Generator, out: Array) -> Array:
    """Fill a C-ordered array with standard normal draws: NumPy's, which Numba inlines."""
    if out.size < _KERNEL_CELLS:
        return source.standard_normal(out=out)
    with source.bit_generator.lock:
        _fill_normal(source, out.reshape(-1))
    return out


@kernel
def _invert(uniforms: Array, cumulative: Array, out: Array) -> None:
    """`searchsorted`, with 256 searches side by side so that their waits for memory overlap."""
    for start in range(0, len(out), 256):
        for g, edges in enumerate(cumulative):
            points, found = uniforms[start : start + 256, g], out[start : start + 256, g]
            size, total = len(edges), edges[-1]
            while size > 1:
                half = size // 2
                for i in range(len(found)):
                    found[i] += half * (edges[np.uint64(found[i] + half - 1)] <= points[i] * total)
                size -= half


def draw_positions(source: np.random.Generator, cumulative: Array, n: int) -> Array:
    """Positions (n, groups), drawn by each group's cumulative probabilities."""
    out = np.zeros((n, len(cumulative)), dtype=np.intp)
    _invert(source.random(out.shape), cumulative, out)
    return out
