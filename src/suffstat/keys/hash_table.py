"""A hash table that numbers 64-bit keys, or texts, in order of first appearance.

Texts are read where Polars keeps them, as Arrow's string views: two words each, which hold the
length and either the whole text (up to 12 bytes) or its start and where the rest lies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from suffstat._types import Array
from suffstat.runtime.compiling import frozen, inlined, kernel
from suffstat.runtime.intrinsics import byte_at, prefetch, word_at
from suffstat.runtime.threads import run, slices, thread_count

if TYPE_CHECKING:
    import polars as pl

U = np.uint64
_LOW, _HALF, _ONE, _EIGHT, _INLINE = U(0xFFFFFFFF), U(32), U(1), U(8), U(12)
_NULL = U(0xFFFFFFFF00000000)  # As a view, no text has it: its length is 0, yet it has bytes.
_BLOCK = 512
_NO_BUFFERS = frozen(np.empty(0, dtype=U))
_LEAST_SHARE = 1 << 17
_PROBE = 1 << 13  # Among m rows of g keys, about m² / 2g are repeats.

# The keys, (n, 1) or (n, 2); the addresses of a text's buffers; and what keeps those alive.
Words = tuple[Array, Array, object]


@kernel
def _mixed(state: Any, word: Any) -> Any:
    product = (state ^ word) * U(0x9E3779B97F4A7C15)
    return product ^ (product >> _HALF)


@inlined
def _differ(first: Any, second: Any, length: Any) -> Any:
    """Whether two texts of more than eight bytes differ."""
    changed, at = word_at(first + length - _EIGHT) ^ word_at(second + length - _EIGHT), U(0)
    while at + _EIGHT < length and not changed:
        changed |= word_at(first + at) ^ word_at(second + at)
        at += _EIGHT
    return changed != 0


@kernel
def _finished(mixed: Any) -> Any:
    return (mixed * U(0xBF58476D1CE4E5B9)) >> _HALF


@kernel
def _hash_block(
    words: Array, width: int, buffers: Array, heads: Array, tails: Array, hashes: Array
) -> None:
    """The two words and the hash of each key. A long text's second word becomes its address."""
    size = len(words) // width
    if width == 1:
        for j in range(size):
            heads[j], tails[j], hashes[j] = words[j], 0, _finished(_mixed(U(0), words[j]))
        return
    for j in range(size):
        heads[j], tails[j] = words[2 * j], words[2 * j + 1]
    for j in range(size):
        hashes[j] = _finished(_mixed(_mixed(U(0), heads[j]), tails[j]))
    for j in range(size if len(buffers) else 0):
        length = heads[j] & _LOW
        if length > _INLINE:
            text, at, mixed = buffers[tails[j] & _LOW] + (tails[j] >> _HALF), U(0), heads[j]
            prefetch(text + U(2048))
            while at + _EIGHT < length:
                mixed = _mixed(mixed, word_at(text + at))
                at += _EIGHT
            tails[j], hashes[j] = text, _finished(_mixed(mixed, word_at(text + length - _EIGHT)))


@kernel
def _insert(
    words: Array,
    width: int,
    buffers: Array,
    table: Array,
    count: int,
    ids: Array,
    firsts: Array,
    row: int,
) -> tuple[int, int]:
    """Number keys while `firsts` has room; returns how many were done, and the count of numbers.

    A slot is (first word, second word, hash << 32 | number + 1).
    """
    mask, large, n = U(len(table) - 1), len(table) > 1 << 16, len(words) // width
    heads, tails, hashes = np.empty(_BLOCK, U), np.empty(_BLOCK, U), np.empty(_BLOCK, U)
    for start in range(0, n, _BLOCK):
        size = min(_BLOCK, n - start)
        if count + size > len(firsts):
            return start, count
        _hash_block(
            words[width * start : width * (start + size)], width, buffers, heads, tails, hashes
        )
        for j in range(size if large else 0):
            slot = U(table.ctypes.data) + U(24) * (hashes[j] & mask)
            prefetch(slot)
            prefetch(slot + U(40))
        for j in range(size if len(table) > 1 << 17 and len(buffers) else 0):
            prefetch(table[hashes[j] & mask, 1])
        for j in range(size):
            head, tail, slot = heads[j], tails[j], hashes[j] & mask
            entry = table[slot, 2]
            while entry and (table[slot, 0] != head or table[slot, 1] != tail):
                long = width == 2 and table[slot, 0] == head and head & _LOW > _INLINE
                same_hash = long and entry >> _HALF == hashes[j]
                if same_hash and not _differ(table[slot, 1], tail, head & _LOW):
                    break
                slot = (slot + _ONE) & mask
                entry = table[slot, 2]
            if not entry:
                firsts[count] = row + start + j
                count += 1
                entry = hashes[j] << _HALF | U(count)
                table[slot, 0], table[slot, 1], table[slot, 2] = head, tail, entry
            ids[U(start + j)] = (entry & _LOW) - _ONE
    return n, count


@kernel
def _move(old: Array, new: Array) -> None:
    mask = U(len(new) - 1)
    for i in range(len(old)):
        if old[i, 2]:
            slot = (old[i, 2] >> _HALF) & mask
            while new[slot, 2]:
                slot = (slot + _ONE) & mask
            new[slot, 0], new[slot, 1], new[slot, 2] = old[i, 0], old[i, 1], old[i, 2]


@kernel
def _renumber(ids: Array, numbers: Array) -> None:
    for i in range(len(ids)):
        ids[i] = numbers[ids[i]]


class _Numbering:
    """A table that grows as keys come. A small one is kept sparse, so that few keys collide."""

    def __init__(self) -> None:
        self._table, self._firsts = np.zeros((0, 3), dtype=U), np.empty(0, dtype=np.int64)
        self.count = 0
        self._owners: list[object] = []  # Of the texts that the table points at.

    def _grow(self, n: int) -> None:
        size = len(self._table)
        size = size * (2 if size == 1 << 18 or size >= 1 << 21 else 4) or 4 << min(
            n.bit_length(), 14
        )
        larger = np.zeros((size, 3), dtype=U)
        longer = np.empty(size // 4 if size < 1 << 19 else size * 5 // 8, np.int64)
        _move(self._table, larger)
        longer[: self.count] = self._firsts[: self.count]
        self._table, self._firsts = larger, longer

    def add(self, arrays: Iterable[Words], ids: Array) -> Array:
        """Fill `ids`, and return the first row of each number that is new."""
        row, known = 0, self.count
        for words, buffers, owner in arrays:
            self._owners.append(owner)
            while len(words):
                keys = words.ravel(), words.shape[1], buffers
                done, self.count = _insert(
                    *keys, self._table, self.count, ids[row:], self._firsts, row
                )
                words, row = words[done:], row + done
                if len(words):
                    self._grow(len(ids))
        return self._firsts[known : self.count]


def _number(keys: Any, words_of: Callable[[Any], Iterable[Words]]) -> tuple[Array, Array]:
    """Each thread numbers its share of the rows; then the first's table takes the others' keys."""
    ids, numbering = np.empty(len(keys), dtype=np.uint32), _Numbering()
    size = max(-(-len(keys) // thread_count()), _LEAST_SHARE)
    if size < len(keys):  # With few repeats, the second step would redo much of the first.
        repeats = _PROBE - len(_Numbering().add(words_of(keys[:_PROBE]), ids[:_PROBE]))
        size = max(size, _PROBE**2 // (repeats + 1))
    if len(shares := slices(len(keys), size)) < 2:
        return ids, numbering.add(words_of(keys), ids)

    def first_rows(rows: slice) -> Array:
        table = _Numbering() if rows.start else numbering
        return rows.start + table.add(words_of(keys[rows]), ids[rows])

    firsts, *others = run(first_rows, shares)
    rows = np.concatenate(others)
    numbers = np.empty(len(rows), dtype=np.uint32)
    firsts = np.concatenate([firsts, rows[numbering.add(words_of(keys[rows]), numbers)]])
    parts = np.split(numbers, np.cumsum([len(part) for part in others]))
    blocks = [
        (ids[rows], part)
        for share, part in zip(shares[1:], parts, strict=False)
        for rows in slices(share.stop, 1 << 20, share.start)
    ]
    run(lambda block: _renumber(*block), blocks)
    return ids, firsts


def number_words(keys: Array) -> tuple[Array, Array]:
    """For a vector of 64-bit values: each row's number, and each number's first row."""

    def words_of(part: Array) -> list[Words]:
        return [(frozen(np.ascontiguousarray(part).view(U)[:, None]), _NO_BUFFERS, None)]

    return _number(keys, words_of)


def _fixed_views(texts: Array) -> Iterator[Words]:
    for rows in slices(len(texts), min(1 << 16, (1 << 31) // texts.itemsize)):
        part = texts[rows]
        words = np.full((len(part), 2), part.itemsize, U)
        words[:, 1] = np.arange(0, part.nbytes, part.itemsize, dtype=U) << _HALF
        yield frozen(words), frozen(np.array([part.ctypes.data], U)), part


def number_fixed_texts(texts: Array) -> tuple[Array, Array]:
    """`number_words` for NumPy's strings of one width, which are compared with their padding."""
    is_long = texts.itemsize > _INLINE
    long_enough = texts.dtype if is_long else "U4" if texts.dtype.kind == "U" else "S16"
    return _number(np.ascontiguousarray(texts, long_enough), _fixed_views)


def _views(texts: pl.Series) -> Iterator[Words]:
    import nanoarrow

    for array in list(nanoarrow.c_array_stream(texts)):
        if array.schema.format != "vu":
            raise TypeError(f"expected string views from Polars, not {array.schema.format}")
        rows, view = slice(array.offset, array.offset + len(array)), array.view()
        words = np.frombuffer(view.buffer(1), dtype=U).reshape(-1, 2)[rows]
        if array.null_count:  # The view under a null may hold anything.
            bits = np.frombuffer(view.buffer(0), dtype=np.uint8)
            valid = np.unpackbits(bits, bitorder="little")[rows]
            words = np.where(valid[:, None], words, _NULL)
        yield frozen(words), frozen(np.array(array.buffers[2:-1], dtype=U)), array


def number_texts(texts: pl.Series) -> tuple[Array, Array]:
    """`number_words` for a Series of strings. Null is a key like any other."""
    return _number(texts, _views)


@kernel
def _are_trimmed_ascii(words: Array, buffers: Array) -> bool:
    for i in range(len(words)):
        head, tail = words[i, 0], words[i, 1]
        length, text = head & _LOW, U(words.ctypes.data) + U(16 * i + 4)
        bits = head >> _HALF | tail  # A short text follows its length, padded with zeros.
        if length > _INLINE:
            text = buffers[tail & _LOW] + (tail >> _HALF)
            bits = word_at(text + length - _EIGHT)
            for at in range(0, np.int64(length) - 8, 8):
                bits |= word_at(text + U(at))
        least_end = min(byte_at(text), byte_at(text + length - _ONE))
        if length and (least_end <= 0x20 or bits & U(0x8080808080808080)):  # 0x20 is the space.
            return False
    return True


def are_trimmed_ascii(texts: pl.Series) -> bool:
    """Whether all are ASCII with no space at either end. Polars takes several times as long."""
    return all(_are_trimmed_ascii(words, buffers) for words, buffers, _ in _views(texts))


@kernel
def _leading_bytes(words: Array, buffers: Array, skip: int, out: Array) -> None:
    for i in range(len(words)):
        head, tail = words[i, 0], words[i, 1]
        length, text = head & _LOW, U(words.ctypes.data) + U(16 * i + 4)
        if length > _INLINE:
            text = buffers[tail & _LOW] + (tail >> _HALF)
        found = U(0)
        for at in range(U(skip), U(skip + 8)):
            found = found << _EIGHT | (U(byte_at(text + at)) if at < length else U(0))
        out[i] = found


def leading_bytes(texts: pl.Series, skip: int) -> Array:
    """Eight bytes of each text, after the first `skip`, as a number that sorts as they do."""
    out, row = np.empty(len(texts), U), 0
    for words, buffers, _ in _views(texts):
        _leading_bytes(words, buffers, skip, out[row:])
        row += len(words)
    return out
