"""The normal equations of the dummies, with the largest category eliminated.

With D₁ its dummies and D₂ all the others, C = D₁'WD₂ and B = D₂'WD₂, what is left is the Schur
complement S = B - C'(D₁'WD₁)⁻¹C. Well-mixed levels need only a few products with it, and would
fill its factor in. Weakly connected ones need many, and have a sparse factor. So S is formed and
factored only as far as the steps ahead would pay for. A single well-mixed category fills in the
factor of weakly connected categories, so the first stages factor only tightly linked blocks.

Work is counted in entries of a sparse matrix that are multiplied by a level's columns.
"""

import numpy as np
from scipy import sparse

from steepest._backend import Array, Numbers, backend
from steepest._backend.machine import memory
from steepest._backend.reference.effects import Table, compressed
from steepest._backend.reference.schur import SparseFactor
from steepest._cached import cached_property
from steepest._solvers.absorb.links import Blocks, coarser_blocks
from steepest._solvers.absorb.products import Products, table_times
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


class Schur:
    """For two or more categories, the largest first. It is singular."""

    def __init__(self, products: Products) -> None:
        self.products, self.size, self.totals = products, products.size, products.totals
        self._forms: dict[Blocks, Table] = {}
        self._formed: Table | None = None  # S itself
        self._held, self._ridge = np.zeros(self.size, bool), SCHUR_RIDGE * self.totals
        self._factor: SparseFactor | None = None
        self._factored = 0  # the stages whose factor was whole
        self._least_work = 0.0  # of the next try

    def precondition_without(self, held: Numbers, ridge: float) -> None:
        """Leave these levels out of the factor, and add this share of B's diagonal to it."""
        if np.array_equal(held, self._held):  # the factor serves, and is made anew if it is slow
            self._factored = max(0, self._factored - 1)
        else:
            self._factor, self._factored, self._least_work = None, 0, 0.0
        self._held, self._ridge = held.copy(), ridge * self.totals

    def times(self, effects: Array) -> Array:
        if self._formed is None:
            return self.products.times(effects)
        return table_times(self._formed, effects)

    def precondition(self, residual: Array) -> Array:
        if self._factor is None:
            return residual / self.totals[:, None]
        return backend().solve_factored(self._factor, residual)

    @property
    def step_work(self) -> float:
        entries = self.products.entries if self._formed is None else self._formed.nnz
        of_factor = 2 * len(self._factor[0][0]) if self._factor else 0
        return float(entries + of_factor + _WORK_PER_LEVEL * self.size + _WORK_PER_STEP)

    def improve(self, work: float) -> bool:
        """Spend about this much on making steps fewer or cheaper. True if anything changed."""
        if work < max(self._least_work, _LEAST_STEPS * self.step_work):
            return False
        if self._factored == len(self._stages):
            return False
        blocks, was_formed = self._stages[self._factored], self._formed is not None
        if blocks not in self._forms:
            if (form := self._form(blocks, work)) is None:
                return False
            self._forms[blocks] = form
        self._formed = self._forms.get(self._stages[-1])
        self._least_work = _GROWTH * work
        factor, is_whole = self._factorise(self._forms[blocks], work)
        # A part of a factor may leave out the very links that the last whole one holds.
        if not is_whole and self._factored:
            return was_formed != (self._formed is not None)
        self._factor = factor
        self._factored += is_whole
        return True

    @cached_property
    def _stages(self) -> list[Blocks]:
        return coarser_blocks(self.products)

    def _form(self, blocks: Blocks, work: float) -> Table | None:
        """The complement without the links between blocks, unless it takes more than this work."""
        shared, half = [], sparse.csr_array((self.size, self.size))
        for block in blocks:
            for k, category in enumerate(block[:-1], 1):
                table = self.products.table(category, block[k:])
                columns = self.products.levels_of(block[k:])
                if category == 0:
                    shared.append((table, columns))
                else:
                    half += self._placed(table, self.products.levels_of([category]), columns)
        products = sum(np.square(np.diff(C.indptr), dtype=float).sum() for C, _ in shared)
        spare = work - _MULTIPLYING * products - _SORTING * sum(C.nnz for C, _ in shared)
        if (lacking := _STORING * (2 * half.nnz + self.size) - spare) > 0:
            self._least_work = work + lacking
            return None
        self._least_work = _GROWTH * work
        most_entries = int(min(spare / _STORING, _most_entries()))
        for C, levels in shared:
            room = most_entries - half.nnz
            if (arrays := backend().shared_weights(C, self.products.first_totals, room)) is None:
                return None
            half -= self._placed(sparse.csr_array(arrays, (len(levels),) * 2), levels, levels)
        return _table(half + half.T + diagonal_table(self.totals))

    def _placed(self, part: Table, rows: Numbers, columns: Numbers) -> Table:
        """A matrix like S with this part at these levels, which rise."""
        starts = part.indptr[np.searchsorted(rows, np.arange(self.size + 1))]
        return sparse.csr_array((part.data, columns[part.indices], starts), (self.size, self.size))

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
