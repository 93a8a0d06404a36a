"""The normal equations of the dummies, with the largest category eliminated.

With D₁ its dummies and D₂ all the others, C = D₁'WD₂ and B = D₂'WD₂, what is left is the Schur
complement S = B - C'(D₁'WD₁)⁻¹C. Well-mixed levels need only a few products with it, and would
fill its factor in. Weakly connected ones need many, and have a sparse factor. So S is formed and
factored only as far as the steps ahead would pay for. A single well-mixed category fills in the
factor of weakly connected categories, so the first stages factor only tightly linked blocks.

Work is counted in entries of a sparse matrix that are multiplied by a level's columns.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from steepest._backend import Array, Numbers, backend
from steepest._backend.machine import memory
from steepest._backend.reference.effects import Levels, Table, compressed
from steepest._backend.reference.schur import SparseFactor
from steepest._cached import cached_property
from steepest._solvers.absorb.links import Blocks, coarser_blocks
from steepest._solvers.tolerances import SCHUR_RIDGE

# What a step of conjugate gradients costs besides its products: for each level, and in all.
_WORK_PER_LEVEL, _WORK_PER_STEP = 40, 50_000
# What it costs to store an entry of S, to sort one of C by column, and to multiply two of C.
_STORING, _SORTING, _MULTIPLYING = 48, 4, 0.25
# What one of `partial_factor`'s multiplications costs.
_FACTORING = 0.5
# Finding the blocks and forming any of them takes as long as so many steps.
_LEAST_STEPS = 10
# Each try at forming or factoring S may cost so many times the last, which bounds the waste.
_GROWTH = 4
# S and the copies that forming and factoring it take, for each entry. Indices have 32 bits.
_ENTRY_BYTES, _MOST_ENTRIES = 256, 2**29


def _table(matrix: Table) -> Table:
    """With the indices that the passes read."""
    return sparse.csr_array(compressed(matrix.tocsr()), matrix.shape)


def diagonal_table(values: Array) -> Table:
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
        self._counts = counts = [levels.count for levels in categories]
        self._rows = len(categories[0].codes) if weights is None else np.count_nonzero(weights)
        self.size = size = sum(counts[1:])
        self._tables = [
            sparse.csr_array(
                backend().crosstab(levels, categories[i + 1 :], weights),
                (levels.count, sum(counts[i + 1 :])),
            )
            for i, levels in enumerate(categories[:-1])
        ]
        self.C = self._tables[0]  # the others are the part of B above its diagonal
        self.first_totals: Array = _product(self.C, np.ones((size, 1)))[:, 0] / (len(counts) - 1)
        self.totals = _transposed_product(self.C, np.ones((counts[0], 1)))[:, 0]
        self._forms: dict[Blocks, Table] = {}
        self._formed: Table | None = None  # S itself
        self.precondition_without(np.zeros(size, bool), SCHUR_RIDGE)

    def precondition_without(self, held: Numbers, ridge: float) -> None:
        """Leave these levels out of the factor, and add this share of B's diagonal to it."""
        self._held, self._ridge = held, ridge * self.totals
        self._factor: SparseFactor | None = None
        self._factored = 0  # the stages whose factor was whole
        self._tried = 0.0

    def times(self, effects: Array) -> Array:
        if self._formed is not None:
            return _product(self._formed, effects)
        product = backend().eliminate(self.C, self.first_totals, None, effects)
        product += self.totals[:, None] * effects
        for table in self._tables[1:]:
            end = self.size - table.shape[1]
            own = slice(end - table.shape[0], end)
            product[own] += _product(table, effects[end:])
            product[end:] += _transposed_product(table, effects[own])
        return product

    def precondition(self, residual: Array) -> Array:
        if self._factor is None:
            return residual / self.totals[:, None]
        return backend().solve_factored(self._factor, residual)

    @property
    def step_work(self) -> float:
        unformed = self.C.nnz + 2 * sum(table.nnz for table in self._tables[1:])
        entries = unformed if self._formed is None else self._formed.nnz
        of_factor = 2 * len(self._factor[0][0]) if self._factor else 0
        return float(entries + of_factor + _WORK_PER_LEVEL * self.size + _WORK_PER_STEP)

    def improve(self, work: float) -> bool:
        """Spend about this much on making steps fewer or cheaper. True if anything changed."""
        if work < max(_GROWTH * self._tried, _LEAST_STEPS * self.step_work):
            return False
        if self._factored == len(self._stages):
            return False
        blocks, was_formed = self._stages[self._factored], self._formed is not None
        if blocks not in self._forms:
            if (form := self._form(blocks, work)) is None:
                return False
            self._forms[blocks] = form
        self._formed = self._forms.get(self._stages[-1])
        self._tried = work
        factor, is_whole = self._factorise(self._forms[blocks], work)
        # A part of a factor may leave out the very links that the last whole one holds.
        if not is_whole and self._factored:
            return was_formed != (self._formed is not None)
        self._factor = factor
        self._factored += is_whole
        return True

    @cached_property
    def _stages(self) -> list[Blocks]:
        totals = np.concatenate([self.first_totals, self.totals])
        return coarser_blocks(self._tables, totals, self._rows)

    def _form(self, blocks: Blocks, work: float) -> Table | None:
        """The complement without the links between blocks, unless it takes more than this work."""
        shared = [self._within(0, block) for block in blocks if 0 in block]
        upper = [self._within(i, b) for i in range(1, len(self._tables)) for b in blocks if i in b]
        products = sum(np.square(np.diff(C.indptr), dtype=float).sum() for C in shared)
        spare = work - _MULTIPLYING * products - _SORTING * sum(C.nnz for C in shared)
        if spare < _STORING * (2 * sum(table.nnz for table in upper) + self.size):
            return None
        self._tried = work
        most_entries = int(min(spare / _STORING, _most_entries()))
        half = _stacked(upper, self.size)
        for C in shared:
            arrays = backend().shared_weights(C, self.first_totals, most_entries - half.nnz)
            if arrays is None:
                return None
            half = half - sparse.csr_array(arrays, half.shape)
        return _table(half + half.T + diagonal_table(self.totals))

    def _within(self, category: int, block: frozenset[int]) -> Table:
        """The category's table, with zeros for the categories outside the block."""
        table, later = self._tables[category], range(category + 1, len(self._counts))
        if block.issuperset(later):
            return table
        if block.isdisjoint(later):
            return sparse.csr_array(table.shape)
        wanted = np.repeat([j in block for j in later], self._counts[category + 1 :])
        kept = np.flatnonzero(wanted[table.indices])
        starts = np.searchsorted(kept, table.indptr).astype(np.int32)
        return sparse.csr_array((table.data[kept], table.indices[kept], starts), table.shape)

    def _factorise(self, S: Table, work: float) -> tuple[SparseFactor, bool]:
        if self._held.any():
            kept = diagonal_table(1.0 - self._held)
            S = kept @ S @ kept
        ridged = _table(S + diagonal_table(self._ridge))
        # A factor of e entries takes at least e² / size multiplications.
        most_work = min(work / _FACTORING, _most_entries() ** 2 / self.size)
        return backend().partial_factor(ridged, self._ridge, most_work)


def _most_entries() -> float:
    return min(memory() / _ENTRY_BYTES, _MOST_ENTRIES)


def _stacked(tables: Sequence[Table], size: int) -> Table:
    """A square matrix with these tables one below the other, at its right edge."""
    moved = [
        sparse.csr_array((t.data, t.indices + (size - t.shape[1]), t.indptr), (t.shape[0], size))
        for t in tables
    ]
    rest = sparse.csr_array((size - sum(table.shape[0] for table in tables), size))
    return sparse.vstack([*moved, rest], format="csr")
