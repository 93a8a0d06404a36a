"""Folds that follow from what each row holds, for rows that may come in any order.

A row's fold is a hash of its values, modulo the count. Chance would leave few rows in very uneven
folds, so those are dealt in turn, in the order of their hashes.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.input_table import InputTable, find_by_name, read_table
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key
from steepest._inputs.sources import rows_in

_MOST_DEALT = 1 << 16  # rows
_RUN = 1 << 15  # rows whose hashes stay in cache
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_NOISY_BITS = 16  # of a number, since an engine's sums vary with the order of their terms
_UNEVEN = 0.1  # a fold may differ from the mean size by this share, and by chance


def first_batches(batches: Iterator[Any]) -> tuple[list[Any], bool]:
    """Those that show whether the rows are few, and whether they are."""
    head, rows = [], 0
    for batch in batches:
        head.append(batch)
        rows += rows_in(batch)
        if rows > _MOST_DEALT:
            return head, False
    return head, True


def dealt_folds(
    batches: Sequence[Any], counted: Sequence[Numbers], names: Sequence[str], count: int, seed: int
) -> list[Numbers]:
    """Of each batch. The rows in the masks are dealt first, so that their folds are even."""
    hashes = np.concatenate([_hashes(batch, names, seed) for batch in batches])
    turns = np.lexsort((hashes, ~np.concatenate(counted))).argsort()
    ends = np.cumsum(list(map(len, counted)))
    return np.split(turns % count, ends[:-1])


def hashed_folds(batch: Any, names: Sequence[str], count: int, seed: int) -> Numbers:
    hashes = _hashes(batch, names, seed)
    hashes >>= 32
    hashes *= np.uint64(count)
    hashes >>= 32
    return hashes.astype(np.int32)


def check_even(sizes: Sequence[int], count: int) -> None:
    """Of the folds that have rows. Equal rows share a fold, so a few common ones upset them."""
    mean = sum(sizes) / count
    slack = _UNEVEN * mean + 6 * math.sqrt(mean)
    if len(sizes) < count or max(abs(size - mean) for size in sizes) > slack:
        raise ValueError(
            f"this source has too few different rows to fit for {count:,} even folds: its rows "
            "may come in any order, so their values choose their folds. Give folds the name of "
            "a column of labels, such as an identifier modulo the count"
        )


def _hashes(batch: Any, names: Sequence[str], seed: int) -> Numbers:
    table = read_table(batch)
    hashes = np.full(table.rows, seed * int(_ODD) % (1 << 64), np.uint64)
    places = find_by_name("the table", sorted(names), table.names or ())
    columns, scratch = [_words(_column(table, j)) for j in places], np.empty(_RUN, np.uint64)
    for start in range(0, table.rows, _RUN):
        run = hashes[start : start + _RUN]
        spare = scratch[: len(run)]
        for words in columns:
            np.add(words[start : start + _RUN], 1 << _NOISY_BITS - 1, out=spare)
            run ^= np.right_shift(spare, _NOISY_BITS, out=spare)
            run *= _ODD
            run ^= np.right_shift(run, 32, out=spare)
    hashes *= _ODD
    return hashes


def _column(table: InputTable, j: int) -> Numbers | Key:
    try:
        return table.select([j]).columns()[0]
    except (TypeError, ValueError):  # dates or huge integers, which may yet serve as a category
        assert table.unread is not None
        return read_key(table.unread[j])


def _words(column: Numbers | Key) -> Numbers:
    """64 bits for each value, whatever type or code it has in this batch."""
    if not isinstance(column, Key):
        return column.astype(np.float64, copy=False).view(np.uint64)
    checksums = [zlib.crc32(name.encode(errors="replace")) for name in column.names()]
    words: Numbers = np.array([*checksums, np.nan]).view(np.uint64)[column.codes]
    return words
