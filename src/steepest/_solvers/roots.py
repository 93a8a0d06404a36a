"""From ill-conditioned cross-products to a root, by reading the rows again.

CholeskyQR2 always serves, but it multiplies every row by a dense n × n matrix, which is slow where
X is mostly zeros. As a rule all but a few columns are well conditioned, and their cross-products
will do. With those as X₁ = Q₁ U, the other columns and the targets are X₁ B + E, and only E needs
the rows: the root is [U, U B; 0, the root of E].
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.design_matrix import DesignMatrix
from steepest._backend.dummies import centre_numbers
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import (
    QR_MATRICES,
    check_memory,
    invert_upper,
    pivoted_cholesky,
    product,
    reduce_blocks,
)
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import cholesky_qr2
from steepest._solvers.moments import column_statistics
from steepest._solvers.tolerances import NULL_PROBES, RANK_FLOOR, SAFE_PIVOT

_BLOCK_NUMBERS = 1 << 19  # of E and the dense columns, at a time
_MOST_SHARE = 1 / 4  # of the columns in E, beyond which CholeskyQR2 is no slower


class Root(NamedTuple):
    gram: Gram
    like_qr: bool  # in accuracy; otherwise most of it is made from the cross-products


def root_from_rows(
    gram: Gram, data: Dataset, most_vif: float | None, close_fit: float = 0.0
) -> Root:
    """The cross-products of columns whose VIF is below `most_vif` may be kept; with None, none.

    A target's residual is measured too if the features leave less than `close_fit` of its squares.
    """
    if most_vif is not None and (root := _by_residuals(gram, data, most_vif, close_fit)):
        return Root(root, like_qr=False)
    return Root(cholesky_qr2(gram, data), like_qr=True)


def _by_residuals(gram: Gram, data: Dataset, most_vif: float, close_fit: float) -> Gram | None:
    """None if CholeskyQR2 is as quick, or if the columns to be kept are ill conditioned too."""
    if gram.is_root or not isinstance(data.X, DesignMatrix):
        return None
    n = gram.features
    check_memory(n, QR_MATRICES)
    unit, norms = gram.unit_scaled()
    U, order, rank = pivoted_cholesky(unit[:, :n], SAFE_PIVOT)
    U, kept, others = U[:rank, :rank], order[:rank], np.r_[order[rank:], n : len(norms)]
    T = invert_upper(U)
    if not rank or np.einsum("ij,ij->i", T, T).max() >= most_vif:
        return None

    root = np.zeros(unit.shape)
    root[:rank, kept] = U
    root[:rank, others] = product(T.T, unit[np.ix_(kept, others)])
    unexplained = gram.corner / norms[n:] / norms[n:] - np.square(root[:, n:]).sum(axis=0)
    outside = np.sqrt(np.maximum(unexplained, 0))

    def combinations() -> Array:
        """V, such that E = [X Y] V' in unit-scaled columns."""
        V = np.zeros((len(others), len(norms)))
        V[:, kept] = -product(T, root[:rank, others]).T
        V[np.arange(len(others)), others] = 1
        return V / norms

    V, cut = combinations(), n - rank
    if (outside**2 < close_fit).any() or not are_null(V[:cut, :n], gram, data):
        if len(others) > _MOST_SHARE * n:
            return None
        # One step of refinement makes E orthogonal to X₁.
        overlap = _cross_products(V, gram, data)[kept] / norms[kept, None]
        root[:rank, others] += product(T.T, overlap)
        root[rank:, others], outside = _root(combinations(), gram, data, cut)
    return gram.holding(root * norms, outside * norms[n:], is_root=True)


def are_null(
    vectors: Array, gram: Gram, data: Dataset, centred: bool = True, floor: float = RANK_FLOOR
) -> bool:
    """Whether |X v| is within the floor for each row v. A few random sums stand for all."""
    if not len(vectors):
        return True
    mix = np.random.default_rng(0).normal(size=(NULL_PROBES, len(vectors)))
    shift = gram.shift[: gram.features] if centred else None
    for v in np.ascontiguousarray(product(mix, vectors))[:, None]:
        values, finite = backend().predict(data.X, v, np.zeros(1), shift)
        if not finite:
            return False
        _, mean, deviation, _, _ = column_statistics(View.of(values), data.weights)
        if math.hypot(deviation[0], 0 if centred else mean[0]) * math.sqrt(gram.weight) > floor:
            return False
    return True


def _residuals(V: Array, gram: Gram, data: Dataset) -> Iterator[tuple[Dataset, Array]]:
    """Blocks of the rows that have weight, with E as their targets, and the mean of all of X.

    The dense columns are shifted first, which keeps the low digits of a timestamp.
    """
    (X, Y, weights), n = data.arrays, gram.features
    assert isinstance(X, DesignMatrix)
    slopes, of_targets = np.ascontiguousarray(V[:, :n]), V[:, n:].T
    step = max(4 * n, _BLOCK_NUMBERS // (len(V) + X.dense.cols))
    for begin in range(0, X.rows, step):
        rows: slice | Numbers = slice(begin, begin + step)
        if weights is not None and not weights[rows].all():
            rows = begin + np.flatnonzero(weights[rows])
            if not len(rows):
                continue
        block, shift = centre_numbers(X.take_rows(rows), gram.shift[:n])
        mean = shift + gram.offset[:n]
        E, _ = backend().predict(block, slopes, -slopes.dot(mean))
        E += (Y[rows].reshape(len(E), -1) - gram.shift[n:] - gram.offset[n:]).dot(of_targets)
        yield Dataset(block, E, None if weights is None else weights[rows]), mean


def _cross_products(V: Array, gram: Gram, data: Dataset) -> Array:
    """X'E, with X centred."""
    n = gram.features
    total = np.zeros((n, len(V)))
    for block, mean in _residuals(V, gram, data):
        weight, shift, offset, cross, _ = backend().cross_products(*block.arrays)
        here = shift + offset
        total += cross[:, n:] + weight * np.outer(here[:n] - mean, here[n:])
    return total


def _root(V: Array, gram: Gram, data: Dataset, features: int) -> tuple[Array, Array]:
    """`reduce_rows` of the centred E, a block at a time."""
    blocks = ((block.Y, block.weights) for block, _ in _residuals(V, gram, data))
    R, outside = reduce_blocks(blocks, features, data.targets)
    return R[1:, 1:], outside
