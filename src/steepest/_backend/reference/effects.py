"""Passes that absorb categories as fixed effects.

D holds the dummies of all the categories side by side, and W the weights.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steepest._backend.matrix import Array, Numbers, View

Table: TypeAlias = Any  # SciPy's csr_array, of float64 with int32 indices
Compressed: TypeAlias = tuple[Array, Numbers, Numbers]  # its data, indices and indptr

EFFECT_COLUMNS = 8  # the most that a pass takes at once: a level's sums then fill one cache line


class Levels(NamedTuple):
    """A category. Each of its levels has a row of positive weight."""

    codes: NDArray[np.int32]  # each row's level, in range(count)
    count: int  # type: ignore[assignment]


class SortedRows(NamedTuple):
    """The rows of positive weight, in the order of the first category's levels."""

    starts: Numbers  # of each level's rows, and then their number
    columns: Numbers  # for each row in turn, its level in each other category
    weights: Array | None
    ways: int  # the number of other categories
    cols: int  # the number of their levels, which are numbered in turn


def level_sums(
    X: View,
    Y: Numbers | None,
    weights: Array | None,
    shift: Array,
    categories: Sequence[Levels],
    effects: Array | None,
) -> tuple[Array, Array]:
    """D'WR and the column sums of W|R|, for R = [X Y] - shift - D effects."""
    starts = np.cumsum([0, *(levels.count for levels in categories)])
    sums, sizes = np.zeros((len(shift), starts[-1])), np.zeros(len(shift))
    for rows, block in X.blocks():
        places = [c.codes[rows] + start for c, start in zip(categories, starts, strict=False)]
        with np.errstate(all="ignore"):
            values = (block if Y is None else np.column_stack([block, Y[rows]])) - shift
            if effects is not None:
                for place in places:
                    values -= effects.take(place, axis=0)
            if weights is not None:
                values *= weights[rows, None]
            for j, column in enumerate(np.ascontiguousarray(values.T)):
                sizes[j] += np.abs(column).sum()
                for place in places:
                    np.add.at(sums[j], place, column)
    return np.ascontiguousarray(sums.T), sizes


def crosstab(first: Levels, others: Sequence[Levels], weights: Array | None) -> Compressed:
    """D₁'WD₂ without its zeros, where D₂ holds the dummies of all the others."""
    from scipy.sparse import csr_array, hstack

    entries = np.ones(len(first.codes)) if weights is None else weights
    each = [csr_array((entries, (first.codes, c)), (first.count, count)) for c, count in others]
    table = hstack(each, format="csr")
    table.eliminate_zeros()
    return compressed(table)


def compressed(table: Table) -> Compressed:
    indices, starts = (a.astype(np.int32, copy=False) for a in (table.indices, table.indptr))
    return table.data, indices, starts


def growing_rows(rows: Sequence[Mapping[int, float]]) -> Compressed:
    """From each row's values by column."""
    values = np.array([value for row in rows for value in row.values()], float)
    columns = np.array([column for row in rows for column in row], np.int32)
    return values, columns, np.cumsum([0, *map(len, rows)], dtype=np.int32)


def eliminate(table: Table, totals: Array, sums: Array | None, others: Array | None) -> Array:
    """table' (sums - table others) / totals. One of `sums` and `others` may be None: zero."""
    left = (0 if sums is None else sums) - (0 if others is None else table @ others)
    return np.asarray(table.T @ (left / totals[:, None]))


def back_substitute(table: Table, totals: Array, sums: Array, others: Array) -> Array:
    """Overwrites `sums` with (sums - table others) / totals, and returns it."""
    sums -= table @ others
    sums /= totals[:, None]
    return sums


def sort_rows(
    first: Levels, others: Sequence[Levels], weights: Array | None
) -> tuple[Numbers, Numbers, Array | None]:
    """The arrays of `SortedRows`. The sort is stable."""
    order = np.argsort(first.codes, kind="stable")
    order = order if weights is None else order[weights[order] > 0]
    starts = np.searchsorted(first.codes[order], np.arange(first.count + 1)).astype(np.int32)
    columns = np.column_stack([codes[order] for codes, _ in others])
    columns += np.cumsum([0, *(count for _, count in others[:-1])], dtype=np.int32)
    return starts, columns.ravel(), None if weights is None else weights[order]


def eliminate_sorted(
    rows: SortedRows, totals: Array, sums: Array | None, others: Array | None
) -> Array:
    """D₂'W(D₁ means + D₂ others), where means = (sums - D₁'WD₂ others) / totals.

    One of `sums` and `others` may be None: zero.
    """
    by_level, D = _as_matrices(rows)
    effects = None if others is None else D @ others
    left = (0 if sums is None else sums) - (0 if effects is None else by_level @ effects)
    fitted = by_level.T @ (left / totals[:, None])
    if effects is not None:
        fitted += effects if rows.weights is None else effects * rows.weights[:, None]
    return np.asarray(D.T @ fitted)


def back_substitute_sorted(rows: SortedRows, totals: Array, sums: Array, others: Array) -> Array:
    """Overwrites `sums` with those means, and returns it."""
    by_level, D = _as_matrices(rows)
    return back_substitute(by_level, totals, sums, D @ others)


def _as_matrices(rows: SortedRows) -> tuple[Table, Table]:
    """D₁'W and D₂."""
    from scipy.sparse import csr_array

    m, ways = rows.starts[-1], rows.ways
    places, ones = np.arange(m + 1, dtype=np.int32), np.ones(m * ways)
    weights = ones[:m] if rows.weights is None else rows.weights
    by_level = csr_array((weights, places[:-1], rows.starts), (len(rows.starts) - 1, m))
    return by_level, csr_array((ones, rows.columns, places * ways), (m, rows.cols))
