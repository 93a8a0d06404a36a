"""A matrix of dense columns, categories held as codes, and sparse rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from steepest._backend.matrix import EPS, EPS32, Array, Expansion, Numbers, View, mute


@dataclass(frozen=True, eq=False)
class Categorical:
    """Dummies: row i has a 1 in column codes[i], or none if that int32 is negative.

    `values` is one column that multiplies the 1. A NaN or infinity among them always shows: in a
    row without a column, it stands in the first.
    """

    codes: Numbers
    cols: int
    values: View | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "codes", np.require(self.codes, np.int32, ["C", "A"]))

    @property
    def rows(self) -> int:
        return len(self.codes)

    def noise(self) -> Array | float:
        return EPS if self.values is None else self.values.noise()

    def muted(self, weights: Array) -> "Categorical":
        return self if self.values is None else replace(self, values=self.values.muted(weights))

    def take_rows(self, rows: slice | Numbers) -> "Categorical":
        values = None if self.values is None else self.values.take_rows(rows)
        return Categorical(self.codes[rows], self.cols, values)

    def select(self, columns: Numbers) -> "Categorical":
        codes = _places(columns, self.cols)[np.maximum(self.codes, -1)]
        return Categorical(codes, len(columns), self.values)

    def entries(self) -> tuple[Numbers, Numbers, Array]:
        """The row, column and value of each stored number."""
        values = np.ones(self.rows) if self.values is None else self.values.block()[:, 0]
        rows = np.flatnonzero((self.codes >= 0) | ~np.isfinite(values))
        return rows, np.maximum(self.codes[rows], 0), values[rows]

    def column(self, j: int) -> Array:
        rows, columns, values = self.entries()
        return np.bincount(rows[columns == j], values[columns == j], self.rows).astype(float)


@dataclass(frozen=True, eq=False)
class Sparse:
    """Canonical CSR, with int32 or int64 indices and float64 or float32 data, read in place.

    `indptr` need not start at zero, so a run of rows shares the arrays of the whole.
    """

    indptr: Numbers
    indices: Numbers
    data: Numbers
    cols: int

    def __post_init__(self) -> None:
        for name in ("indptr", "indices", "data"):
            object.__setattr__(self, name, np.require(getattr(self, name), None, ["C", "A"]))

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def stored(self) -> slice:
        return slice(int(self.indptr[0]), int(self.indptr[-1]))

    def noise(self) -> Array | float:
        return EPS32 if self.data.dtype == np.float32 else EPS

    def muted(self, weights: Array) -> "Sparse":
        data = mute(self.data[self.stored], np.repeat(weights, np.diff(self.indptr)))
        return Sparse(self.indptr - self.indptr[0], self.indices[self.stored], data, self.cols)

    def take_rows(self, rows: slice | Numbers) -> "Sparse":
        if isinstance(rows, slice) and rows.step in (None, 1):
            begin, end, _ = rows.indices(self.rows)
            indptr = self.indptr[begin : max(begin, end) + 1]
            return Sparse(indptr, self.indices, self.data, self.cols)
        starts = self.indptr[:-1][rows]
        lengths = self.indptr[1:][rows] - starts
        indptr = np.append(0, np.cumsum(lengths, dtype=np.int64))
        taken = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        return Sparse(indptr, self.indices[taken], self.data[taken], self.cols)

    def select(self, columns: Numbers) -> "Sparse":
        indices = _places(columns, self.cols).take(self.indices[self.stored])
        is_kept, before = indices >= 0, np.zeros(len(indices) + 1, np.int64)
        np.cumsum(is_kept, out=before[1:])
        indptr, kept = before.take(self.indptr - self.indptr[0]), np.flatnonzero(is_kept)
        return Sparse(indptr, indices[kept], self.data[self.stored][kept], len(columns))

    def entries(self) -> tuple[Numbers, Numbers, Array]:
        """The row, column and value of each stored number."""
        rows = np.repeat(np.arange(self.rows), np.diff(self.indptr))
        return rows, self.indices[self.stored], self.data[self.stored].astype(float, copy=False)

    def column(self, j: int) -> Array:
        entries = self.stored.start + np.flatnonzero(self.indices[self.stored] == j)
        column = np.zeros(self.rows)
        column[np.searchsorted(self.indptr, entries, "right") - 1] = self.data[entries]
        return column


Block = Categorical | Sparse


class DesignMatrix(View):
    """The columns of `dense`, perhaps none, and then those of each block.

    As `blocks` and `order` are members of every `View`, those two arguments are kept as `sparse`
    and `columns`. `columns` holds each feature's index among the stored columns, or is None if they
    are in order. There are no `parts`, so that nothing can take the dense columns for the whole.
    """

    __slots__ = ("columns", "dense", "sparse")

    def __init__(
        self,
        dense: View,
        blocks: Sequence[Block],
        order: Numbers | Sequence[int] | None = None,
        eps: Array | float | None = None,
    ) -> None:
        self.dense = dense
        self.sparse = tuple(block for block in blocks if block.cols)
        self.rows = dense.rows
        self.cols = dense.cols + sum(block.cols for block in blocks)
        self.eps = eps
        self.expansion = self.muting = None
        self.effects = ()
        if any(block.rows != self.rows for block in blocks):
            raise ValueError(f"expected {self.rows} rows in every block")
        self.columns: Numbers | None = None
        if order is not None and not np.array_equal(order, np.arange(self.cols)):
            if not np.array_equal(np.sort(order), np.arange(self.cols)):
                raise ValueError(f"expected an order of all {self.cols} columns")
            self.columns = np.asarray(order, np.int64)

    @property
    def by_rows(self) -> bool:
        return True

    def spans(self) -> list[tuple[slice, Block]]:
        """Each block with its place among the stored columns."""
        ends = list(accumulate((block.cols for block in self.sparse), initial=self.dense.cols))
        return [(slice(ends[k], ends[k + 1]), block) for k, block in enumerate(self.sparse)]

    def stored_features(self) -> Numbers:
        """The feature that each stored column is, as int64."""
        features = np.arange(self.cols) if self.columns is None else np.argsort(self.columns)
        return features.astype(np.int64, copy=False)

    def to_features(self, stored: Array) -> Array:
        """Reorder the last axis, from stored columns to features. Any further entries stay."""
        if self.columns is None:
            return stored
        return stored.take(np.append(self.columns, np.arange(self.cols, stored.shape[-1])), -1)

    def to_stored(self, features: Array) -> Array:
        """The inverse of `to_features`."""
        if self.columns is None:
            return features
        stored = features.copy()
        stored[..., self.columns] = features[..., : self.cols]
        return stored

    def noise(self) -> Array | float:
        if self.eps is not None:
            return self.eps
        pieces: list[View | Block] = [self.dense, *self.sparse]
        each = [np.broadcast_to(piece.noise(), piece.cols) for piece in pieces if piece.cols]
        return self.to_features(np.concatenate(each)) if each else EPS

    def muted(self, weights: Array | None) -> "DesignMatrix":
        if weights is None or weights.all():
            return self
        blocks = [block.muted(weights) for block in self.sparse]
        muted = DesignMatrix(self.dense.muted(weights), blocks, self.columns, self.eps)
        muted.muting = weights
        return muted

    def take_rows(self, rows: slice | Numbers) -> "DesignMatrix":
        blocks = [block.take_rows(rows) for block in self.sparse]
        if self.dense.cols:
            dense = self.dense.take_rows(rows)
        else:
            dense = View.of(np.empty((self.rows, 0))[rows])
        taken = DesignMatrix(dense, blocks, None, self.eps)
        taken.columns = self.columns
        return taken

    def rows_at(self, index: Numbers | None) -> "DesignMatrix":
        """Only the blocks are copied, since the sparse passes read no index."""
        if index is None:
            return self
        blocks = [block.take_rows(index) for block in self.sparse]
        dense = self.dense.rows_at(index) if self.dense.cols else View.of(np.empty((len(index), 0)))
        return DesignMatrix(dense, blocks, self.columns, self.eps)

    def take_columns(self, begin: int, end: int) -> "DesignMatrix":
        return self.select(np.arange(self.cols)[begin:end])

    def select(self, features: Numbers) -> "DesignMatrix":
        wanted = features if self.columns is None else self.columns[features]
        kept = np.sort(wanted)
        blocks = []
        for span, block in self.spans():
            own = kept[(span.start <= kept) & (kept < span.stop)] - span.start
            if len(own):
                blocks.append(block if len(own) == block.cols else block.select(own))
        dense = _select(self.dense, kept[kept < self.dense.cols])
        eps = self.eps[features] if isinstance(self.eps, np.ndarray) else self.eps
        return DesignMatrix(dense, blocks, np.searchsorted(kept, wanted), eps)

    def dense_column(self, j: int) -> Array:
        """A copy of stored column j, which lies in a block."""
        span, block = next((span, block) for span, block in self.spans() if j < span.stop)
        return block.column(j - span.start)

    def with_dense(self, moved: Numbers) -> "DesignMatrix":
        """The same features, with these stored columns copied out of their blocks."""
        parts = self.dense.parts if self.dense.cols else ()
        if self.dense.cols and self.dense.expansion is not None:
            parts = (self.dense.block(),)
        blocks = []
        for span, block in self.spans():
            own = moved[(span.start <= moved) & (moved < span.stop)] - span.start
            if len(own):
                copied = np.zeros((self.rows, len(own)), order="F")
                i, j, values = block.select(own).entries()
                copied[i, j] = values
                parts += (copied,)
            blocks.append(
                block.select(np.delete(np.arange(block.cols), own)) if len(own) else block
            )
        first = np.append(np.arange(self.dense.cols), moved)
        places = np.argsort(np.append(first, np.delete(np.arange(self.cols), first)))
        order = places if self.columns is None else places[self.columns]
        dense = View.of(*parts).muted(self.muting)
        result = DesignMatrix(dense, blocks, order, self.noise())
        result.muting = self.muting
        return result

    def block(self, rows: slice = slice(None)) -> Array:
        """These rows as a dense array. Ask for few at a time, as `blocks` does."""
        found, features = np.zeros((len(range(self.rows)[rows]), self.cols)), self.stored_features()
        if d := self.dense.cols:
            found[:, slice(d) if self.columns is None else features[:d]] = self.dense.block(rows)
        for span, block in self.spans():
            i, j, values = block.take_rows(rows).entries()
            found.ravel()[i * self.cols + features[span].take(j)] = values
        return found


def _places(columns: Numbers, cols: int) -> Numbers:
    """Each column's place among the chosen ones, or -1, with a last -1 for no column."""
    places = np.full(cols + 1, -1, np.int32)
    places[columns] = np.arange(len(columns))
    return places


def _select(dense: View, columns: Numbers) -> View:
    """Some columns, given in rising order."""
    if len(columns) == dense.cols:
        return dense
    if not len(columns):
        return View.of(np.empty((dense.rows, 0)))
    eps = dense.eps[columns] if isinstance(dense.eps, np.ndarray) else dense.eps
    if (old := dense.expansion) is not None:
        inputs = sum(part.shape[1] for part in dense.parts)
        new = Expansion(inputs, [old.terms[j] for j in columns], old.scale, old.shift)
        return View(dense.parts, dense.rows, len(columns), new, eps, dense.muting)
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
    parts = tuple(part for run in runs for part in dense.take_columns(run[0], run[-1] + 1).parts)
    return View(parts, dense.rows, len(columns), None, eps, dense.muting)


def sparse_block(X: View) -> Sparse | None:
    """The one block that a user's sparse matrix consists of, if X is such a matrix."""
    if isinstance(X, DesignMatrix) and len(X.sparse) == 1 and X.columns is None:
        block = X.sparse[0]
        if isinstance(block, Sparse) and not X.dense.cols:
            return block
    return None
