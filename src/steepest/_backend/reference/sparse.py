"""Passes over categorical and sparse blocks, from which design_passes.py builds the others.

S is the q > 0 columns of X's blocks, as they are stored. W is diag(weights).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import part_of
from steepest._backend.design_matrix import DesignMatrix, Sparse
from steepest._backend.double_double import compensated_sum, extract, two_product, weigh
from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.reference.gram import CrossProducts, cross_products
from steepest._progress import Progress

_SIGNIFICAND_BITS = 53


def sparse_predict(X: DesignMatrix, w: Array, out: Array) -> None:
    """out += S w', for w (k, q) and out (m, k)."""
    slopes = np.ascontiguousarray(w.T)
    with np.errstate(all="ignore"):
        for rows, S in _runs(X, len(w)):
            out[rows] += S @ slopes


def sparse_gradient(X: DesignMatrix, w: Array, weights: Array | None, r: Array) -> Array:
    """r += S w, and then S' W r, in one read of S."""
    total = np.zeros(len(w))
    with np.errstate(all="ignore"):
        for rows, S in _runs(X):
            r[rows] += S @ w
            total += S.T @ (r[rows] if weights is None else r[rows] * weights[rows])
    return total


def sparse_products(
    X: DesignMatrix, dense: View, Y: Numbers, shift: Array, weights: Array | None
) -> Array:
    """S' W [Z - shift, 1], for Z = [dense Y]. `dense` may have no columns."""
    total = np.zeros((X.cols - X.dense.cols, len(shift) + 1))
    with np.errstate(all="ignore"):
        for rows, S in _runs(X, len(shift)):
            z = np.column_stack([_dense_rows(dense, rows), Y[rows], np.ones(S.shape[0])])
            z[:, :-1] -= shift
            total += S.T @ (z if weights is None else z * weights[rows, None])
    return total


def sparse_cross_products(
    X: DesignMatrix, dense: View, Y: Numbers, weights: Array | None
) -> tuple[CrossProducts, Array]:
    """The `cross_products` of [dense Y], and the `sparse_products` about the shifts of those."""
    found = cross_products(dense, Y, weights)
    return found, sparse_products(X, dense, Y, found[1], weights)


def sparse_moments(X: DesignMatrix, weights: Array | None, skip_nan: bool) -> Array:
    """(6, q), of the stored entries: count, skipped weight, Σ w x, Σ w x², least and most.

    The count and the extremes are of those that have weight. Without any, all three are zero.
    """
    q = X.cols - X.dense.cols
    sums, low, high = np.zeros((4, q)), np.full(q, np.inf), np.full(q, -np.inf)
    with np.errstate(all="ignore"):
        for rows, S in _runs(X):
            j, x = S.indices, S.data
            w = np.ones(len(x)) if weights is None else _per_entry(S, weights[rows])
            skipped = np.isnan(x) & skip_nan
            sums[1] += np.bincount(j[skipped], w[skipped], q)
            j, x, w = j[~skipped], x[~skipped], w[~skipped]
            sums[2] += np.bincount(j, w * x, q)
            sums[3] += np.bincount(j, w * x * x, q)
            j, x = j[w > 0], x[w > 0]
            sums[0] += np.bincount(j, minlength=q)
            np.minimum.at(low, j, x)
            np.maximum.at(high, j, x)
    return np.vstack([sums, np.where(sums[0] > 0, [low, high], 0)])


def sparse_gram(X: DesignMatrix, weights: Array | None, places: Numbers, out: Array) -> None:
    """Add S' W S to these rows and columns of `out`."""
    total = np.zeros((len(places), len(places)))
    with np.errstate(all="ignore"):
        for rows, S in _runs(X, numbers=total.size // tuning.SPARSE_GRAM_SUMS_PER_ENTRY):
            weighted = S.copy()
            if weights is not None:
                weighted.data *= _per_entry(S, weights[rows])
            products = (weighted.T.tocsr() @ S).tocoo()
            total[products.row, products.col] += products.data
        for i, place in enumerate(places):  # one triangle, so that the result is symmetric
            out[place, places] += np.append(total[:i, i], total[i, i:])


def sparse_compensated_gradient(
    X: DesignMatrix, y: Numbers, weights: Array | None, high: Array, low: Array
) -> Array:
    """(2, n + 2): [A r]' W r in two doubles, for A = [X.dense S 1], r = A (high + low) - y."""
    from scipy.sparse import csr_array, hstack

    total, error, squares = np.zeros(len(high)), np.zeros(len(high)), 0.0
    with np.errstate(all="ignore"):
        for rows, S in _runs(X, X.dense.cols):
            m = S.shape[0]
            beside = csr_array(_dense_rows(X.dense, rows)), S, csr_array(np.ones((m, 1)))
            A = hstack(beside, format="csr")
            i, j = _per_entry(A, np.arange(m)), A.indices.astype(np.intp)
            pieces = _grouped_products(i, m, A.data, high[j], low[j])
            r, r_low = compensated_sum([-y[rows].astype(np.float64), *pieces])
            weighted, weighted_low = weigh(r, r_low, part_of(weights, rows))
            squares += (weighted * r).sum()
            pieces = _grouped_products(j, len(high), A.data, weighted[i], weighted_low[i])
            total, error = compensated_sum([total, error, *pieces])
    return np.array([np.append(total, squares), np.append(error, 0)])


def _runs(X: DesignMatrix, beside: int = 0, numbers: int = 0) -> Iterator[tuple[slice, Any]]:
    """Runs of rows, each with its S as CSR, short enough for `beside` more numbers a row."""
    from scipy.sparse import csr_array, hstack

    stored = sum(
        block.stored.stop - block.stored.start if isinstance(block, Sparse) else X.rows
        for block in X.sparse
    )
    numbers = max(numbers, tuning.SPARSE_RUN_NUMBERS, X.cols)
    step = max(1, min(numbers // (1 + beside + stored // X.rows), X.rows))
    with Progress("reading the data") as progress:
        for begin in range(0, X.rows, step):
            rows = slice(begin, min(begin + step, X.rows))
            pieces = []
            for block in X.sparse:
                i, j, values = block.take_rows(rows).entries()
                if len(j) and not 0 <= j.min() <= j.max() < block.cols:
                    raise ValueError("a sparse index is out of range")
                counts = np.bincount(i, minlength=rows.stop - begin)
                indptr = np.append(0, counts.cumsum())
                pieces.append(csr_array((values, j, indptr), (len(counts), block.cols)))
            yield rows, hstack(pieces, format="csr") if len(pieces) > 1 else pieces[0]
            progress.update(begin / X.rows)


def _dense_rows(dense: View, rows: slice) -> Array:
    return dense.block(rows) if dense.cols else np.empty((rows.stop - rows.start, 0))


def _per_entry(S: Any, of_rows: Numbers) -> Numbers:
    return np.repeat(of_rows, np.diff(S.indptr))


def _grouped_products(groups: Numbers, count: int, x: Array, high: Array, low: Array) -> list[Any]:
    """Arrays that add up to each group's Σ x (high + low), the large ones exact.

    Numbers on a common grid add without error (Rump, Ogita and Oishi).
    """
    terms, errors = two_product(x, high)
    pieces = []
    for _ in range(2):
        bound = np.bincount(groups, np.abs(terms), count)
        grid = np.ldexp(4.0, np.frexp(bound)[1] - _SIGNIFICAND_BITS)
        pieces.append(np.bincount(groups, extract(terms, grid[groups]), count))
    return [*pieces, np.bincount(groups, terms + errors + x * low, count)]
