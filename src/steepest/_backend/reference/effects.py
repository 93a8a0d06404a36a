"""Passes that absorb categories as fixed effects.

D holds the dummies of all the categories side by side, and W the weights.
"""

from collections.abc import Sequence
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


def crosstab(first: Levels, second: Levels, weights: Array | None) -> tuple[Compressed, Numbers]:
    """D₁'WD₂ without its zeros, and a label for each level of `second`.

    Levels have the same label if and only if rows of positive weight connect them.
    """
    from scipy.sparse import csgraph, csr_array

    entries = np.ones(len(first.codes)) if weights is None else weights
    table = csr_array((entries, (first.codes, second.codes)), (first.count, second.count))
    table.eliminate_zeros()
    # A graph on the levels of both, the second's first.
    size = first.count + second.count
    starts = np.pad(table.indptr, (second.count, 0))
    graph = csr_array((table.data, table.indices, starts), (size, size))
    labels = csgraph.connected_components(graph, directed=False)[1]
    return (table.data, table.indices, table.indptr), labels[: second.count]


def eliminate(table: Table, totals: Array, sums: Array | None, others: Array | None) -> Array:
    """table' (sums - table others) / totals. One of `sums` and `others` may be None: zero."""
    left = (0 if sums is None else sums) - (0 if others is None else table @ others)
    return np.asarray(table.T @ (left / totals[:, None]))


def back_substitute(table: Table, totals: Array, sums: Array, others: Array) -> Array:
    """(sums - table others) / totals, with a total for each row."""
    return np.asarray((sums - table @ others) / totals[:, None])
