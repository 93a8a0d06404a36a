"""A Gram for the rows of each code, as accurate as a stream's.

Codes that each make one run are slices of the data. Other codes share one pass if they are few and
X is dense. Whatever is left is read through an index, a piece at a time.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, backend
from steepest._backend.centred import median_or_zero
from steepest._backend.matrix import MAX_OFFSET_SQ_RATIO
from steepest._backend.reference.grouped import Preconditioner, grouped_numbers
from steepest._backend.tuning import SHIFT_SAMPLE_ROWS
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._solvers.algebra import check_memory
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import RoughFactor, is_in_range
from steepest._solvers.streaming import are_few, chunk_gram

_MOST_THREAD_NUMBERS = 1 << 20  # beyond this, the bins of a shared pass crowd out its threads
_PROBES_PER_CODE = 4 * SHIFT_SAMPLE_ROWS
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and are in phase with no pattern
_CODES_PER_SCAN = 1 << 16  # they stay in the cache
# A gathered piece has so many numbers, or this share of the rows, or so many rows per column.
_PIECE_NUMBERS, _PIECE_SHARE, _PIECE_ROWS_PER_COLUMN = 1 << 19, 1 / 24, 8


def grams_by_code(
    data: Dataset, codes: Numbers, count: int, null: Array | None = None
) -> list[Gram]:
    """For each code below `count`. Rows of a negative code are left out, and may hold anything.

    Raises NotFinite on NaN or infinity in the others. `null` is as in `Gram`.
    """
    n = data.X.cols
    check_memory(n)
    codes = np.require(codes, np.int32, ["C", "A"])
    if (runs := _runs(codes, count)) is not None:
        return [chunk_gram(rows_of(data, run), null) for run in runs]
    if not _can_share_a_pass(data, count):
        return [_gathered_gram(data, rows, null) for rows in rows_by_code(codes, count)]
    found = _shared_grams(data, codes, count, null)
    return [
        gram or _gathered_gram(data, np.flatnonzero(codes == code), null)
        for code, gram in enumerate(found)
    ]


def rows_by_code(codes: Numbers, count: int) -> Iterator[Numbers]:
    """The indexes of each code's rows, in their order."""
    keys = codes.clip(-1, count).astype(np.min_scalar_type(-count - 1))  # short keys sort by radix
    order = keys.argsort(kind="stable")
    ends = keys[order].searchsorted(np.arange(count + 1, dtype=keys.dtype))
    return (order[ends[code] : ends[code + 1]] for code in range(count))


def _runs(codes: Numbers, count: int) -> list[slice] | None:
    """Each code's rows as one slice, or None if there is a code whose rows lie apart."""
    starts = [0]
    for begin in range(0, len(codes), _CODES_PER_SCAN):
        part = codes[begin : begin + _CODES_PER_SCAN + 1]
        changes = part[1:] != part[:-1]
        if len(starts) + (found := np.count_nonzero(changes)) > 2 * count + 1:
            return None
        if found:
            starts += (begin + 1 + np.flatnonzero(changes)).tolist()
    runs: dict[int, slice] = {}
    for start, end in zip(starts, [*starts[1:], len(codes)], strict=True):
        if start < end and (code := int(codes[start])) >= 0:
            if code in runs:
                return None
            runs[code] = slice(start, end)
    return [runs.get(code, slice(0)) for code in range(count)]


def rows_of(data: Dataset, rows: slice | Numbers) -> Dataset:
    """A problem of its own, for which no dense row of X is copied."""
    X, Y, weights = data.arrays
    X = X.take_rows(rows) if isinstance(rows, slice) else X.rows_at(rows)
    return Dataset(X, Y[rows], None if weights is None else weights[rows])


def _gathered_gram(data: Dataset, rows: Numbers, null: Array | None) -> Gram:
    X = data.X
    width = 1 + (len(X.sparse) if isinstance(X, DesignMatrix) else 0)  # dense rows stay in place
    size = max(
        _PIECE_NUMBERS // (width + data.targets),
        int(_PIECE_SHARE * X.rows),
        _PIECE_ROWS_PER_COLUMN * X.cols,
        1,
    )
    pieces = np.array_split(rows, 1 + len(rows) // size)
    return reduce(add, (chunk_gram(rows_of(data, piece), null) for piece in pieces))


def _can_share_a_pass(data: Dataset, count: int) -> bool:
    X, k = data.X, data.targets
    return (
        not isinstance(X, DesignMatrix)
        and X.cols > 0
        and len(data.target_groups()) == 1  # the pass multiplies the targets with each other too
        and 0 < grouped_numbers(count, X.cols + k) <= _MOST_THREAD_NUMBERS
        and not are_few(X.rows // count, X.cols, k)
    )


def _shared_grams(
    data: Dataset, codes: Numbers, count: int, null: Array | None
) -> list[Gram | None]:
    """One pass, and one more if some are ill conditioned. None for a code that needs more care."""
    n, noise = data.X.cols, data.X.noise()
    shifts = _sample_shifts(data, codes, count)
    products, tallies = backend().grouped_products(*data.arrays, codes, shifts)
    weights, offsets, cross = _centre(products)
    squares = cross.diagonal(axis1=1, axis2=2)
    with np.errstate(all="ignore"):
        is_far = weights[:, None] * offsets**2 > MAX_OFFSET_SQ_RATIO * squares

    grams: list[Gram | None] = [None] * count
    factors: dict[int, RoughFactor] = {}
    for c, (rows, logs, heaviest) in enumerate(tallies.tolist()):
        if is_far[c].any() or are_few(rows, n, data.targets) or weight_unit(heaviest) != 1:
            continue
        moments = float(weights[c]), shifts[c], offsets[c], cross[c, :n], squares[c, n:].copy()
        gram = Gram(n, int(rows), *moments, False, noise, heaviest, null, logs)
        if is_in_range(gram):
            grams[c] = gram
            if not gram.is_well_conditioned():
                factors[c] = RoughFactor.of(gram)
    if factors:
        # The other codes take any map, and their products are dropped.
        maps = {c: factor.preconditioner()[1] for c, factor in factors.items()}
        each = (maps.get(c, maps[min(maps)]) for c in range(count))
        stacked = Preconditioner(*map(np.array, zip(*each, strict=True)))
        _, _, cross = _centre(backend().grouped_products(*data.arrays, codes, shifts, stacked)[0])
        for c, factor in factors.items():
            grams[c] = factor.root(cross[c, :n], cross[c].diagonal()[n:])
    return grams


def _centre(products: Array) -> tuple[Array, Array, Array]:
    """Each code's weight, means and centred cross-products, from the products of [z 1]."""
    weights, sums = products[:, -1, -1], products[:, -1, :-1]
    with np.errstate(all="ignore"):
        scaled = sums / np.sqrt(weights)[:, None]
        cross = np.einsum("ci,cj->cij", -scaled, scaled)
        cross += products[:, :-1, :-1]
        return weights, sums / weights[:, None], cross


def _sample_shifts(data: Dataset, codes: Numbers, count: int) -> Array:
    """For each code the median of a few rows that have weight, or zero if among the middle ones."""
    X, Y, weights = data.arrays
    probes = (np.arange(count * _PROBES_PER_CODE) * _GOLDEN % 1 * X.rows).astype(np.int64)
    if weights is not None:
        probes = probes[weights[probes] > 0]
    probed, rows = codes[probes], np.zeros((count, SHIFT_SAMPLE_ROWS), np.int64)
    for code in range(count):
        own = probes[probed == code]
        if len(own) < SHIFT_SAMPLE_ROWS:
            own = np.flatnonzero(codes == code)
            own = own if weights is None else own[weights[own] > 0]
            own = np.resize(own[:: 1 + len(own) // (2 * SHIFT_SAMPLE_ROWS)], SHIFT_SAMPLE_ROWS)
        rows[code] = own[:SHIFT_SAMPLE_ROWS]
    sample = np.column_stack([X.take_rows(rows.ravel()).block(), Y[rows.ravel()]])
    by_code = sample.reshape(count, SHIFT_SAMPLE_ROWS, -1)
    return np.ascontiguousarray(median_or_zero(by_code.swapaxes(0, 1)))
