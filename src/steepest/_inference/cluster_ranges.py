"""The meats of clusters so many that their sums would rival the data, a range of them at a time.

Each range reads only the rows of its own clusters, so a way still reads every row once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._backend.reference.scores import ScoreSums, WhitenedFit
from steepest._inference.clusters import Coded
from steepest._inference.outer_products import outer_products

# A way's sums may take this share of X and a number a row for each key, or else so many in all.
_SHARE_OF_X, _FEW_SUMS = 0.05, 1 << 20
# About so many rows of a range are listed at a time.
_LISTED_ROWS = 1 << 16


def _most_clusters(fit: WhitenedFit, X: View, clusters: Sequence[Coded]) -> int:
    keys = min(2, len(clusters))  # a third way is their intersection
    sums = max(_FEW_SUMS, X.rows * (_SHARE_OF_X * X.cols + keys))
    return max(1, int(sums / max(1, len(fit.unit) * fit.size)))


def needs_ranges(fit: WhitenedFit, X: View, clusters: Sequence[Coded]) -> bool:
    """Whether the sums of any way are large beside the data."""
    return any(count > _most_clusters(fit, X, clusters) for _, count in clusters)


def add_by_ranges(
    add_rows: Callable[..., None],
    fit: WhitenedFit,
    X: View,
    Y: Any,
    weights: Array | None,
    power: int | None,
    clusters: Sequence[Coded],
) -> tuple[ScoreSums, tuple[Array, ...]]:
    """The sums of all the rows, and each way's meats. `add_rows` is called as `add_scores` is.

    The ways that need no ranges are summed during the reading of the last that does.
    """
    k, q, most = len(fit.unit), fit.size, _most_clusters(fit, X, clusters)
    *earlier, last = (i for i, (_, count) in enumerate(clusters) if count > most)
    meats = {}
    for way in (*earlier, last):
        codes, count = clusters[way]
        ways = [i for i in range(len(clusters)) if i not in earlier] if way == last else [way]
        ranges = -(-2 * count // most)  # half the room is for listing and gathering the rows
        step, own_power = -(-count // ranges), power if way == last else None
        sums = ScoreSums.zeros(fit, own_power, [step if i == way else clusters[i][1] for i in ways])
        table, meats[way] = sums.by_cluster[ways.index(way)], np.zeros((k, q, q))
        for first in range(0, count, step):
            for rows in _rows_between(codes, first or -1, first + step, ranges * _LISTED_ROWS):
                own = [_at(clusters[i][0], rows) - np.int32(first * (i == way)) for i in ways]
                w = None if weights is None else _at(weights, rows)
                add_rows(_at(X, rows), _at(Y, rows), w, fit, sums, own_power, own)
            meats[way] += outer_products(table)
            table[:] = 0
        del table
        meats |= {i: outer_products(sums.by_cluster[ways.index(i)]) for i in ways if i != way}
        sums = replace(sums, by_cluster=())
    return sums, tuple(meats[i] for i in range(len(clusters)))


def _rows_between(codes: Numbers, low: int, high: int, run: int) -> Iterator[slice | Numbers]:
    """The rows with low <= code < high, from so many at a time."""
    for begin in range(0, len(codes), run):
        some = codes[begin : begin + run]
        found = np.flatnonzero((some >= low) & (some < high))
        found += begin
        if len(found):
            are_adjacent = found[-1] - found[0] < len(found)
            yield slice(found[0], found[-1] + 1) if are_adjacent else found


def _at(values: Any, rows: slice | Numbers) -> Any:
    """These rows of an array or a view. The loader gathers those of a plain view."""
    if not isinstance(values, View):
        return values[rows]
    if type(values) is View and not isinstance(rows, slice):
        return values.rows_at(rows)
    return values.take_rows(rows)
