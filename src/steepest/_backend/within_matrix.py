"""A `DesignMatrix` less the effects of absorbed categories, in which the zeros stay unwritten."""

from collections.abc import Iterator

import numpy as np

from steepest._backend.design_matrix import Categorical, DesignMatrix
from steepest._backend.matrix import MAX_OFFSET_SQ_RATIO, Array, Effects, Numbers, View

# Rows are written out in runs of so many numbers, and the blocks' entries listed so many at a time.
_RUN_NUMBERS, _RUN_ENTRIES = 1 << 18, 1 << 15
_MIN_RUN_ROWS = 256


class WithinMatrix(View):
    """X - D E, for the dummies D of the categories and their effects E on the columns of `raw`.

    It is dense, but it equals [X D] [I; -E], and that first factor is sparse. Like a
    `DesignMatrix` it has no `parts`.
    """

    __slots__ = ("raw",)

    def __init__(self, raw: DesignMatrix, effects: tuple[Effects, ...]) -> None:
        self.raw, self.effects = raw, effects
        self.rows, self.cols = raw.rows, raw.cols
        self.expansion, self.eps, self.muting = None, raw.eps, raw.muting

    @property
    def by_rows(self) -> bool:
        return True

    def noise(self) -> Array | float:
        return self.raw.noise()

    def muted(self, weights: Array | None) -> "WithinMatrix":
        return WithinMatrix(self.raw.muted(weights), self.effects)

    def take_rows(self, rows: slice | Numbers) -> "WithinMatrix":
        effects = tuple(Effects(np.ascontiguousarray(c[rows]), v) for c, v in self.effects)
        return WithinMatrix(self.raw.take_rows(rows), effects)

    def rows_at(self, index: Numbers | None) -> "WithinMatrix":
        return self if index is None else self.take_rows(index)

    def take_columns(self, begin: int, end: int) -> "WithinMatrix":
        return self.select(np.arange(self.cols)[begin:end])

    def select(self, features: Numbers) -> "WithinMatrix":
        effects = tuple(Effects(c, values.take(features, axis=1)) for c, values in self.effects)
        return WithinMatrix(self.raw.select(features), effects)

    def block(self, rows: slice = slice(None)) -> Array:
        return self.take_rows(rows).written().block()

    def written(self) -> View:
        """A view that the tile loader reads. Any blocks are written out, so take few rows."""
        raw = self.raw
        X = View.of(raw.block()) if raw.sparse or raw.columns is not None else raw.dense
        return View(X.parts, X.rows, X.cols, X.expansion, X.eps, X.muting, self.effects)

    def runs(self, least_rows: int = 0) -> Iterator[tuple[slice, View]]:
        """Each run of rows, `written`."""
        step = max(least_rows, _MIN_RUN_ROWS, _RUN_NUMBERS // max(1, self.cols))
        if not self.raw.sparse and self.raw.columns is None:
            step = self.rows
        for begin in range(0, self.rows, step):
            rows = slice(begin, begin + step)
            yield rows, self.take_rows(rows).written()

    def dense_features(self) -> Numbers:
        """In stored order, so that `written` copies nothing of their selection."""
        return self.raw.stored_features()[: self.raw.dense.cols]

    @np.errstate(all="ignore")
    def squares_of_effects(self, weights: Array | None) -> Array:
        """(n,): the weighted sum of the squares of all that is subtracted from each column."""
        squares = np.zeros(self.cols)
        for codes, values in self.effects:
            totals = np.bincount(codes, weights, len(values))
            squares += np.einsum("l,lj,lj->j", totals, values, values)
        return squares

    def beside_dummies(self) -> DesignMatrix:
        """[X D]."""
        raw = self.raw
        dummies = [Categorical(codes, len(values)) for codes, values in self.effects]
        joined = DesignMatrix(raw.dense, [*raw.sparse, *dummies])
        if raw.columns is not None:
            joined.columns = np.append(raw.columns, np.arange(raw.cols, joined.cols))
        return joined


def level_table(X: DesignMatrix, codes: Numbers, count: int, weights: Array | None) -> Array:
    """(count, n): D'WX for one category, from the blocks' entries. Dense columns get zeros."""
    table = np.zeros((count, X.cols))
    cells, features = table.ravel(), X.stored_features()
    for span, block in X.spans():
        stored = slice(0, X.rows) if isinstance(block, Categorical) else block.stored
        entries = stored.stop - stored.start
        step = max(1, _RUN_ENTRIES * X.rows // max(1, entries))
        for begin in range(0, X.rows, step):
            rows = slice(begin, begin + step)
            i, j, values = block.take_rows(rows).entries()
            places = codes[rows][i] * np.intp(X.cols) + features[span][j]
            with np.errstate(all="ignore"):
                values = values if weights is None else values * weights[rows][i]
                if len(cells) <= _RUN_ENTRIES:  # each sum is long, and rounds less run by run
                    cells += np.bincount(places, values, len(cells))
                else:
                    np.add.at(cells, places, values)
    return table


def keeps_digits(of_effects: Array, within: Array) -> Numbers:
    """Where taking the effects' squares from a column's loses at most a digit. NaN is a no."""
    with np.errstate(all="ignore"):
        return np.asarray((of_effects <= MAX_OFFSET_SQ_RATIO * within) & np.isfinite(within))
