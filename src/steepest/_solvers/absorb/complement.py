"""The normal equations of the dummies, with the largest category eliminated.

With D₁ its dummies and D₂ all the others, C = D₁'WD₂ and B = D₂'WD₂, what is left is the Schur
complement S = B - C'(D₁'WD₁)⁻¹C. Well-mixed levels need only a few products with it, and would
fill its factor in. Weakly connected ones need many, and have a sparse factor. So S is formed and
factored only as far as the steps ahead would pay for.

Work is counted in entries of a sparse matrix that are multiplied by a level's columns.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from steepest._backend import Array, Numbers, backend
from steepest._backend.machine import memory
from steepest._backend.reference.effects import Levels, Table, compressed
from steepest._backend.reference.schur import SparseFactor
from steepest._solvers.tolerances import SCHUR_RIDGE

# What a step of conjugate gradients costs besides its products: for each level, and in all.
_WORK_PER_LEVEL, _WORK_PER_STEP = 40, 50_000
# What it costs to store an entry of S, to sort one of C by column, and to multiply two of C.
_STORING, _SORTING, _MULTIPLYING = 16, 4, 0.25
# Each try at forming or factoring S may cost so many times the last, which bounds the waste.
_GROWTH = 4
# S and the copies that forming and factoring it take, for each entry. Indices have 32 bits.
_ENTRY_BYTES, _MOST_ENTRIES = 256, 2**29


def _upper_blocks(categories: Sequence[Levels], weights: Array | None) -> Table:
    """The part of their D'WD that lies above its diagonal."""
    values, columns, lengths, end = [np.zeros(0)], [np.zeros(0, np.int32)], [np.zeros(1, int)], 0
    for i, levels in enumerate(categories[:-1]):
        shared, places, starts = backend().crosstab(levels, categories[i + 1 :], weights)
        end += levels.count
        values.append(shared)
        columns.append(places + end)
        lengths.append(np.diff(starts))
    lengths.append(np.zeros(categories[-1].count, int))
    starts, size = np.concatenate(lengths).cumsum(dtype=np.int32), end + categories[-1].count
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts), (size, size))


def _table(matrix: Table) -> Table:
    """With the indices that the passes read."""
    return sparse.csr_array(compressed(matrix.tocsr()), matrix.shape)


def _diagonal(values: Array) -> Table:
    places = np.arange(len(values) + 1, dtype=np.int32)
    return sparse.csr_array((values, places[:-1], places), (len(values), len(values)))


def _product(table: Table, effects: Array) -> Array:
    """table @ effects, on the pool."""
    rows = table.shape[0]
    no_sums = np.zeros((rows, effects.shape[1]))
    return backend().back_substitute(table, np.full(rows, -1.0), no_sums, effects)


def _transposed_product(table: Table, effects: Array) -> Array:
    """table' @ effects, on the pool."""
    return backend().eliminate(table, np.ones(len(effects)), effects, None)


class Schur:
    """For two or more categories, the largest first. It is singular."""

    def __init__(self, categories: Sequence[Levels], weights: Array | None) -> None:
        first, *others = categories
        self.size = size = sum(levels.count for levels in others)
        self.C = sparse.csr_array(backend().crosstab(first, others, weights), (first.count, size))
        self.first_totals: Array = _product(self.C, np.ones((size, 1)))[:, 0] / len(others)
        self.totals = _transposed_product(self.C, np.ones((first.count, 1)))[:, 0]
        self._upper = _upper_blocks(others, weights)  # B is this, its transpose and the totals
        self._entries_of_B: int = 2 * self._upper.nnz + size
        self._formed: Table | None = None
        self.precondition_without(np.zeros(size, bool), SCHUR_RIDGE)

    def precondition_without(self, held: Numbers, ridge: float) -> None:
        """Leave these levels out of the factor, and add this share of B's diagonal to it."""
        self._held, self._ridge = held, ridge * self.totals
        self._factor: SparseFactor | None = None
        self._tried = 0.0

    def times(self, effects: Array) -> Array:
        if self._formed is not None:
            return _product(self._formed, effects)
        product = self.totals[:, None] * effects
        if self._upper.nnz:
            product += _product(self._upper, effects) + _transposed_product(self._upper, effects)
        return product + backend().eliminate(self.C, self.first_totals, None, effects)

    def precondition(self, residual: Array) -> Array:
        if self._factor is None:
            return residual / self.totals[:, None]
        return backend().solve_factored(self._factor, residual)

    @property
    def step_work(self) -> float:
        entries = self.C.nnz + self._entries_of_B if self._formed is None else self._formed.nnz
        of_factor = 2 * len(self._factor[0][0]) if self._factor else 0
        return float(entries + of_factor + _WORK_PER_LEVEL * self.size + _WORK_PER_STEP)

    def improve(self, work: float) -> bool:
        """Spend about this much on making steps fewer or cheaper. True if anything changed."""
        if work < _GROWTH * self._tried:
            return False
        most_entries = min(memory() / _ENTRY_BYTES, _MOST_ENTRIES)
        if self._formed is None:
            products = np.square(np.diff(self.C.indptr), dtype=float).sum()
            spare = work - _MULTIPLYING * products - _SORTING * self.C.nnz
            if spare < _STORING * self._entries_of_B:
                return False
            self._formed = self._form(int(min(spare / _STORING, most_entries)))
        self._tried = work
        if self._formed is None:
            return False
        # A factor of e entries takes at least e² / size multiplications.
        self._factorise(self._formed, min(work, most_entries**2 / self.size))
        return True

    def _form(self, most_entries: int) -> Table | None:
        arrays = backend().shared_weights(self.C, self.first_totals, most_entries)
        if arrays is None:
            return None
        half = self._upper - sparse.csr_array(arrays, self._upper.shape)
        return _table(half + half.T + _diagonal(self.totals))

    def _factorise(self, S: Table, most_work: float) -> None:
        if self._held.any():
            kept = _diagonal(1.0 - self._held)
            S = kept @ S @ kept
        ridged = _table(S + _diagonal(self._ridge))
        self._factor = backend().partial_factor(ridged, self._ridge, most_work)
