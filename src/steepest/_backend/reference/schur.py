"""Forming the Schur complement of the largest absorbed category, and factoring it."""

import heapq
import math
from typing import TypeAlias

import numpy as np

from steepest._backend.matrix import Array, Numbers
from steepest._backend.reference.effects import Compressed, Table, compressed, growing_rows

# L's columns below the diagonal, in the order of elimination; that order; and each level's pivot.
SparseFactor: TypeAlias = tuple[Compressed, Numbers, Array]

_RUN_PRODUCTS = 1 << 22  # that are summed between two looks at the size


def shared_weights(table: Table, totals: Array, most_entries: int) -> Compressed | None:
    """An H with H + H' = table' (table / totals), or None if it proves to have more entries."""
    from scipy.sparse import csr_array, vstack

    lengths = np.diff(table.indptr)
    halves = table.data / np.repeat(2 * totals, lengths)
    shares, columns = csr_array((halves, table.indices, table.indptr), table.shape), table.T.tocsr()
    step = math.ceil(_RUN_PRODUCTS * table.shape[1] / (1 + np.square(lengths, dtype=float).sum()))
    runs, entries = [], 0
    for begin in range(0, table.shape[1], step):
        runs.append(columns[begin : begin + step] @ shares)
        if (entries := entries + runs[-1].nnz) > most_entries:
            return None
    return compressed(vstack(runs, format="csr"))


def partial_factor(S: Table, floors: Array, most_work: float) -> tuple[SparseFactor, bool]:
    """L D L' for a symmetric S, by minimum degree, and whether it is whole.

    It stops once the rest looks like taking it past `most_work` multiplications, and keeps only
    the diagonal of that rest. No pivot is below its floor.
    """
    size, pivots, least = S.shape[0], S.diagonal().tolist(), floors.tolist()
    rows: list[dict[int, float]] = []
    for i, span in enumerate(map(slice, S.indptr, S.indptr[1:])):
        entries = zip(S.indices[span].tolist(), S.data[span].tolist(), strict=True)
        rows.append({j: value for j, value in entries if j != i})

    queue = sorted((len(rows[i]), i) for i in range(size))
    columns: dict[int, dict[int, float]] = {}
    stopped = False
    while len(columns) < size:
        degree, pivot = heapq.heappop(queue)
        if pivot in columns or degree != len(top := rows[pivot]):
            continue
        stopped |= degree**2 * (size - len(columns) - 2 * degree / 3) > most_work
        pivots[pivot] = max(pivots[pivot], least[pivot])
        columns[pivot] = {} if stopped else {i: value / pivots[pivot] for i, value in top.items()}
        for i, factor in columns[pivot].items():
            row = rows[i]
            del row[pivot]
            pivots[i] -= factor * top[i]
            for j, value in top.items():
                if j != i:
                    row[j] = row.get(j, 0) - factor * value
            most_work -= len(row)
            heapq.heappush(queue, (len(row), i))
    order = np.array(list(columns), np.int32)
    return (growing_rows(list(columns.values())), order, np.array(pivots)), not stopped


def solve_factored(factor: SparseFactor, right: Array) -> Array:
    """(L D L')⁻¹ right."""
    from scipy.sparse import csc_array, identity
    from scipy.sparse.linalg import splu

    (values, columns, starts), order, pivots = factor
    places, size = np.argsort(order).astype(np.int32), len(order)
    L = csc_array((values, places[columns], starts), (size, size)) + identity(size, format="csc")
    triangle = splu(L, "NATURAL", diag_pivot_thresh=0)  # it is its own factor
    found: Array = triangle.solve(triangle.solve(right[order]) / pivots[order, None], "T")
    return found[places]
