"""Products with the blocks of D'WD, for two or more categories with the largest first.

With D₁ its dummies and D₂ all the others, the blocks are A = D₁'WD₁, C = D₁'WD₂ and B = D₂'WD₂.
Where many rows share a pair of levels, cross-tables hold them in few entries. Otherwise each pair
of categories would take 12 bytes a row, so the rows are sorted instead, in 4 bytes a category.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from steepest._backend import Array, Numbers, backend, backend_info
from steepest._backend.reference.effects import Levels, SortedRows, Table

# So many rows show how often pairs of levels repeat.
_SAMPLED_ROWS = 1 << 12
# An entry of a cross-table counts as so many of the sorted rows, being slower and larger.
_TABLE_ENTRY = 1.5


class Products(ABC):
    """Effects and sums have a row for each level of the first category, or of all the others."""

    entries: int  # that a product with S reads

    def __init__(self, categories: Sequence[Levels], weights: Array | None) -> None:
        self.categories, self.weights = categories, weights
        self.starts = np.cumsum([0, 0, *(levels.count for levels in categories[1:])])
        self.size = int(self.starts[-1])
        count = categories[0].count
        sums = self._back_substitute(-np.ones(count), np.zeros((count, 1)), np.ones((self.size, 1)))
        self.first_totals: Array = sums[:, 0] / (len(categories) - 1)
        self.totals: Array = self._reduce(np.ones(count), np.ones((count, 1)))[:, 0]

    @abstractmethod
    def times(self, effects: Array) -> Array:
        """(B - C'A⁻¹C) effects."""

    def reduce(self, sums: Array) -> Array:
        """C'A⁻¹ sums."""
        return self._reduce(self.first_totals, sums)

    def back_substitute(self, sums: Array, effects: Array) -> Array:
        """Overwrites `sums` with A⁻¹(sums - C effects), and returns it."""
        return self._back_substitute(self.first_totals, sums, effects)

    def table(self, category: int, later: Sequence[int]) -> Table:
        """The weight that its levels share with those of these categories, side by side."""
        others = [self.categories[j] for j in later]
        return _crosstab(self.categories[category], others, self.weights)

    def levels_of(self, others: Sequence[int]) -> Numbers:
        spans = [np.arange(self.starts[j], self.starts[j + 1], dtype=np.int32) for j in others]
        return np.concatenate(spans)

    def evenly(self) -> "Products":
        """With a weight of 1 on every row that counts."""
        assert self.weights is not None
        return self._with_ones(None if self.weights.all() else np.sign(self.weights))

    @abstractmethod
    def _with_ones(self, weights: Array | None) -> "Products": ...

    @abstractmethod
    def _reduce(self, totals: Array, sums: Array) -> Array: ...

    @abstractmethod
    def _back_substitute(self, totals: Array, sums: Array, effects: Array) -> Array: ...


def products_of(categories: Sequence[Levels], weights: Array | None) -> Products:
    """In the form that is quicker to read, which in numpy is always the tables."""
    if len(categories) > 2 and backend_info().backend == "native":
        in_rows, in_tables = len(categories[0].codes) * (len(categories) - 1), 0.0
        for i, j in combinations(range(len(categories)), 2):
            in_tables += _TABLE_ENTRY * _shared_pairs(categories[i], categories[j]) * (1 + (i > 0))
            if in_tables > in_rows:
                return _BySortedRows(categories, weights)
    return _ByTables(categories, weights)


def _shared_pairs(larger: Levels, smaller: Levels) -> float:
    """About how many pairs of their levels share a row, to judge by a few of the larger's."""
    rows, cells = len(larger.codes), larger.count * smaller.count
    if cells <= _SAMPLED_ROWS or rows <= _SAMPLED_ROWS:
        return min(rows, cells)
    last = larger.count - 1 - larger.count * _SAMPLED_ROWS // rows
    sample = np.flatnonzero(larger.codes >= last)[: 4 * _SAMPLED_ROWS]
    pairs = np.sort(larger.codes[sample].astype(np.int64) * smaller.count + smaller.codes[sample])
    return min(cells, rows * (1 + int(np.count_nonzero(np.diff(pairs)))) / len(sample))


class _ByTables(Products):
    """Each category but the last has a table against all the later ones."""

    def __init__(self, categories: Sequence[Levels], weights: Array | None) -> None:
        self._tables = [
            _crosstab(levels, categories[i + 1 :], weights)
            for i, levels in enumerate(categories[:-1])
        ]
        self.entries = self._tables[0].nnz + 2 * sum(table.nnz for table in self._tables[1:])
        super().__init__(categories, weights)

    def times(self, effects: Array) -> Array:
        found = backend().eliminate(self._tables[0], self.first_totals, None, effects)
        found += self.totals[:, None] * effects
        for i, table in enumerate(self._tables[1:], 1):
            own, later = slice(*self.starts[i : i + 2]), slice(self.starts[i + 1], None)
            found[own] += table_times(table, effects[later])
            found[later] += backend().eliminate(table, np.ones(table.shape[0]), effects[own], None)
        return found

    def table(self, category: int, later: Sequence[int]) -> Table:
        table = self._tables[category]
        if category + len(later) == len(self._tables):
            return table
        return table[:, self.levels_of(later) - self.starts[category + 1]]

    def _with_ones(self, weights: Array | None) -> Products:
        return _ByTables(self.categories, weights)

    def _reduce(self, totals: Array, sums: Array) -> Array:
        return backend().eliminate(self._tables[0], totals, sums, None)

    def _back_substitute(self, totals: Array, sums: Array, effects: Array) -> Array:
        return backend().back_substitute(self._tables[0], totals, sums, effects)


class _BySortedRows(Products):
    def __init__(
        self, categories: Sequence[Levels], weights: Array | None, rows: SortedRows | None = None
    ) -> None:
        if rows is None:
            first, *others = categories
            size = sum(levels.count for levels in others)
            rows = SortedRows(*backend().sort_rows(first, others, weights), len(others), size)
        self._rows, self.entries = rows, len(rows.columns)
        super().__init__(categories, weights)

    def times(self, effects: Array) -> Array:
        return backend().eliminate_sorted(self._rows, self.first_totals, None, effects)

    def _with_ones(self, weights: Array | None) -> Products:
        return _BySortedRows(self.categories, weights, self._rows._replace(weights=None))

    def _reduce(self, totals: Array, sums: Array) -> Array:
        return backend().eliminate_sorted(self._rows, totals, sums, None)

    def _back_substitute(self, totals: Array, sums: Array, effects: Array) -> Array:
        return backend().back_substitute_sorted(self._rows, totals, sums, effects)


def _crosstab(own: Levels, others: Sequence[Levels], weights: Array | None) -> Table:
    shape = own.count, sum(levels.count for levels in others)
    return sparse.csr_array(backend().crosstab(own, others, weights), shape)


def table_times(table: Table, effects: Array) -> Array:
    """table @ effects, on the pool."""
    rows = table.shape[0]
    no_sums = np.zeros((rows, effects.shape[1]))
    return backend().back_substitute(table, np.full(rows, -1.0), no_sums, effects)
