"""Whitening that leaves categorical and sparse columns sparse.

A whitened row z = [x s 1] B is dense, however few entries its blocks s have. But the rows of B for
the numbers x and the constant span only a few directions V, and at right angles to those z is s L.
So z = u [V'; L] for u = [z V, s], and the leverage is |z V|² + s L L' s'. The passes sum over u,
and their sums are lifted to z at the end.

The passes compute z V row by row, as they do all of a dense z, which loses only the digits of the
condition. Sums of products of s would lose twice as many. So V also takes every direction in which
the blocks are ill conditioned.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._backend.design_matrix import Sparse
from steepest._backend.reference.scores import (
    BlockScores,
    ScoreSums,
    WhitenedFit,
    block_entries,
)
from steepest._inference.clusters import Coded
from steepest._inference.outer_products import outer_products
from steepest._solvers import tolerances
from steepest._solvers.algebra import pivoted_cholesky, product

_RUN_ENTRIES = 1 << 16  # of the blocks, which are listed at a time
_CELLS_PER_ENTRY = 4  # up to which a table of clusters by columns is quicker than a sparse one
# A pair of entries takes as long as so many products of dense scores. Before its pairs a sparse row
# costs as much as so many of them, and writing out a column costs so many products.
_DENSE_SPEED, _ROW_PAIRS, _COLUMN_PRODUCTS = 50, 80, 70


class Split(NamedTuple):
    """For d dense columns, b columns in blocks, c directions in V, and k targets."""

    X: DesignMatrix
    whole: WhitenedFit  # with the columns in stored order
    dense: WhitenedFit  # from the dense columns to z V
    to_z: Array  # as `BlockScores` has these three
    to_fitted: Array
    inverse: Array
    lift: Array  # (c + b, q): z = u lift

    @classmethod
    def of(cls, fit: WhitenedFit, X: DesignMatrix, root: Array | None = None) -> "Split":
        """Given a root, of the rows z root in place of z."""
        X = _with_awkward_columns_dense(fit, X)
        n, d, rank = X.cols, X.dense.cols, len(fit.whitening)
        names = "shift", "offset", "slopes", "whitening", "raw_norms"
        stored: dict[str, Any] = {name: X.to_stored(getattr(fit, name)) for name in names}
        fit = fit._replace(**stored)
        centre = (fit.shift + fit.offset)[d:n]
        B = np.zeros((n + 1, fit.size))  # the blocks are centred by its last row
        B[:n, :rank] = fit.whitening.T
        B[n, :rank] = -np.einsum("j,jr->r", centre, B[d:n, :rank])
        B[n, rank:] = fit.constant
        if root is not None:
            B = product(B, root)
        V, L = _directions(B, d, fit.raw_norms[d:n])
        to_z, slopes = product(B, V), fit.slopes.T
        kept = np.r_[:d, n : len(fit.shift)]
        dense = fit._replace(
            shift=fit.shift[kept],
            offset=fit.offset[kept],
            slopes=fit.slopes[:, :d].copy(),
            whitening=to_z[:d].T.copy(),
            constant=0.0,
            raw_norms=fit.raw_norms[kept],
        )
        to_fitted = np.vstack([slopes[d:], -np.einsum("j,jk->k", centre, slopes[d:])])
        to_z, to_fitted, inverse = map(np.ascontiguousarray, (to_z[d:], to_fitted, product(L, L.T)))
        return cls(X, fit, dense, to_z, to_fitted, inverse, np.vstack([V.T, L]))

    def blocks(self, X: DesignMatrix, power: int | None = None) -> BlockScores:
        """For a pass over some rows of `self.X`."""
        k, with_meat = len(self.dense.unit), power is not None
        sums = np.zeros((k, len(self.inverse), 3 + with_meat * self.dense.size))
        weights = np.empty((k * with_meat, X.rows))
        return BlockScores(X, self.to_z, self.to_fitted, self.inverse, sums, weights)

    def leverages(self, rows: slice) -> Array:
        """|z|² for these rows, given a fit without targets."""
        X, sums = self.X.take_rows(rows), ScoreSums.zeros(self.dense, None, [])
        h, Y = np.empty(X.rows), np.empty((X.rows, 0))
        backend().add_scores(X.dense, Y, None, self.dense, sums, leverages=h, blocks=self.blocks(X))
        return h

    def parts_of_u(self, rows: slice) -> tuple[Array, Any]:
        """For these rows: z V, and s as a CSR array."""
        from scipy.sparse import csr_array

        X, fit = self.X.take_rows(rows), self.dense
        i, j, values = block_entries(X, slice(None))
        s = csr_array((values, (i, j)), (X.rows, len(self.inverse)))
        along = s @ self.to_z[:-1] + self.to_z[-1]
        if d := X.dense.cols:
            along += product(X.dense.block() - fit.shift[:d] - fit.offset[:d], fit.whitening.T)
        return along, s

    def lifted(self, sums: ScoreSums, blocks: BlockScores, weight: float) -> ScoreSums:
        """The sums over z, but for those by cluster. `weight` is that of the rows."""
        d, n, q = self.X.dense.cols, self.X.cols, self.whole.size
        of_blocks = blocks.sums[0, :, 0] - weight * (self.whole.shift + self.whole.offset)[d:n]
        meat = np.empty((len(sums.meat), q, q))
        for target, weights in enumerate(blocks.meat_weights):
            mixed, sparse = blocks.sums[target, :, 3:], _gram(blocks.X, weights)
            meat[target] = self.lifted_meat(sums.meat[target], mixed, sparse)
        return ScoreSums(
            centred=self.X.to_features(np.r_[sums.centred[:d], of_blocks, sums.centred[d:]]),
            leverage=sums.leverage,
            lone_rows=sums.lone_rows,
            squares=sums.squares,
            gradient=product(np.hstack([sums.gradient, blocks.sums[:, :, 1]]), self.lift),
            g=product(np.hstack([sums.g, blocks.sums[:, :, 2]]), self.lift),
            meat=meat,
            by_cluster=(),
        )

    def lifted_meat(self, dense: Array, mixed: Array, sparse: Array) -> Array:
        """From the three parts of a symmetric sum over u: (c, c), (b, c) and (b, b)."""
        c, lift = len(dense), self.lift
        half = np.empty(lift.shape)
        half[:c] = product(np.hstack([dense, mixed.T]), lift)
        if np.count_nonzero(sparse) == np.count_nonzero(sparse.diagonal()):  # one category
            half[c:] = sparse.diagonal()[:, None] * lift[c:]
        else:
            half[c:] = product(sparse, lift[c:])
        half[c:] += product(mixed, lift[:c])
        return product(lift.T, half)

    def cluster_sums(self, way: Coded, dense: Array, factors: Array) -> Array:
        """(clusters, k, q), from the sums of e z V, and each row's e times its root of weight."""
        sums = np.empty((*dense.shape[:2], self.whole.size))
        for target, each in enumerate(factors.T):
            u = np.hstack([dense[:, target], _table(self.X, way, each)])
            sums[:, target] = product(u, self.lift)
        return sums

    def cluster_meat(self, way: Coded, dense: Array, factors: Array) -> Array:
        """(k, q, q): the outer products of `cluster_sums`, which stay sparse if they are many."""
        (_, count), (_, k, c), b = way, dense.shape, len(self.inverse)
        if count * b <= _CELLS_PER_ENTRY * stored_entries(self.X):
            parts = np.empty((k, c + b, c + b))
            for target, each in enumerate(factors.T):
                u = np.hstack([dense[:, target], _table(self.X, way, each)])
                parts[target] = outer_products(u[:, None])[0]
        else:
            parts = np.zeros((k, c + b, c + b))
            parts[:, :c, :c] = outer_products(dense)
            for target, clusters, S in _sparse_sums(self.X, way, factors):
                parts[target, c:, :c] += mixed_products(S, dense[clusters, target])
                parts[target, c:, c:] += _gram(S, None)
        return np.array([self.lifted_meat(p[:c, :c], p[c:, :c], p[c:, c:]) for p in parts])


def _with_awkward_columns_dense(fit: WhitenedFit, X: DesignMatrix) -> DesignMatrix:
    """Those whose mean dwarfs their spread, and those whose squares would be out of range."""
    norms = fit.raw_norms[: X.cols]
    awkward: Numbers = (norms > tolerances.LARGEST_NORM) | (norms > 0) & (
        norms < tolerances.SMALLEST_NORM
    )
    if fit.constant:  # which is 1 / sqrt(weight)
        of_mean = np.abs(fit.shift[: X.cols]) / fit.constant
        awkward |= of_mean > (1 - tolerances.LEAST_SPARSE_SPREAD) * norms
    awkward = X.to_stored(awkward)
    awkward[: X.dense.cols] = False
    return X.with_dense(np.flatnonzero(awkward)) if awkward.any() else X


def _directions(B: Array, d: int, norms: Array) -> tuple[Array, Array]:
    """V and L. `norms` are those of the blocks' columns."""
    spanned = np.ones(len(B), bool)
    spanned[d:-1] = False
    while True:
        V = np.linalg.qr(B[spanned].T)[0]
        L = B[d:-1] - product(product(B[d:-1], V), V.T)
        L[spanned[d:-1]] = 0
        vif = np.einsum("ij,ij->i", L, L) * norms * norms
        weak = np.flatnonzero(vif > tolerances.SPARSE_SCORES_VIF)
        if not len(weak):
            return V, L
        # Columns that are nearly dependent share a direction, so one of them stands for all.
        scaled = L[weak] * norms[weak, None]
        gram = product(scaled, scaled.T)
        least = max(tolerances.SPARSE_SCORES_VIF, tolerances.GRAM_RESOLUTION * vif.max())
        _, order, rank = pivoted_cholesky(gram, least)
        spanned[d + weak[order[: max(1, rank)]]] = True


def stored_entries(X: DesignMatrix) -> int:
    """The most that its blocks can have."""
    return sum(
        block.stored.stop - block.stored.start if isinstance(block, Sparse) else X.rows
        for block in X.sparse
    )


def pairs_are_quicker(X: DesignMatrix, row_pairs: int) -> bool:
    """Than writing the blocks out, if each row brings the products of so many pairs of rows."""
    pairs = _ROW_PAIRS + row_pairs * (stored_entries(X) / X.rows) ** 2
    return _DENSE_SPEED * pairs < (X.cols - X.dense.cols) * (X.cols + _COLUMN_PRODUCTS)


def only_blocks(X: DesignMatrix) -> DesignMatrix:
    return DesignMatrix(View.of(np.empty((X.rows, 0))), X.sparse)


def mixed_products(X: DesignMatrix, dense: Array, weights: Array | None = None) -> Array:
    """S' diag(weights) dense, for the blocks S."""
    nothing, shift = View.of(np.empty((X.rows, 0))), np.zeros(dense.shape[1])
    return backend().sparse_products(X, nothing, dense, shift, weights)[:, :-1]


def _gram(X: DesignMatrix, weights: Array | None) -> Array:
    places = np.arange(X.cols - X.dense.cols, dtype=np.int64)
    gram = np.zeros((len(places), len(places)))
    if len(places):
        backend().sparse_gram(X, weights, places, gram)
    return gram


def _run_rows(X: DesignMatrix, entries: int) -> int:
    return max(1, entries * X.rows // max(1, stored_entries(X)))


def _table(X: DesignMatrix, way: Coded, factors: Array) -> Array:
    """(clusters, b): the sums of factor × s."""
    (codes, count), b, step = way, X.cols - X.dense.cols, _run_rows(X, _RUN_ENTRIES)
    table = np.zeros((count + 1, b))  # its last row takes the code -1
    for begin in range(0, X.rows, step):
        rows = slice(begin, begin + step)
        i, j, values = block_entries(X, rows)
        np.add.at(table.ravel(), codes[rows][i] * np.intp(b) + j, factors[rows][i] * values)
    return table[:-1]


def _sparse_sums(
    X: DesignMatrix, way: Coded, factors: Array
) -> Iterator[tuple[int, Numbers, DesignMatrix]]:
    """A target, some clusters, and their rows of `_table`, as a sparse block."""
    from scipy.sparse import csc_array

    codes, b, blocks = way[0], X.cols - X.dense.cols, only_blocks(X)
    bounds, order = backend().group_rows(np.ascontiguousarray(codes, np.int32))
    order = np.arange(X.rows) if order is None else order
    clusters = codes[order[bounds[:-1]]]
    if clusters[0] < 0:
        clusters, bounds = clusters[1:], bounds[1:]
    # Each run ends in sums of b × b numbers, which it must repay.
    step = _run_rows(X, max(4 * _RUN_ENTRIES, b * b))
    cuts = np.unique(np.r_[np.searchsorted(bounds, range(bounds[0], X.rows, step)), len(clusters)])
    for first, end in pairwise(cuts):
        rows = order[bounds[first] : bounds[end]]
        i, j, values = block_entries(blocks.take_rows(rows), slice(None))
        owners = np.repeat(np.arange(end - first, dtype=np.int32), np.diff(bounds[first : end + 1]))
        cells, sources = (owners.take(i), j), rows.take(i)
        for target, each in enumerate(factors.T):
            # Each column's entries come in order, so by columns nothing needs a sort.
            S = csc_array((each[sources] * values, cells), (end - first, b)).tocsr()
            block = Sparse(S.indptr, S.indices, S.data, b)
            nothing = View.of(np.empty((block.rows, 0)))
            yield target, clusters[first:end], DesignMatrix(nothing, [block])
