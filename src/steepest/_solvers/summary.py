"""All that least squares needs to know of the data, in O(n²) numbers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers, View, backend
from steepest._solvers.algebra import (
    check_room,
    column_norms,
    gram_root,
    invert_upper,
    pivoted_cholesky,
    product,
    triangular_root,
)
from steepest._solvers.statistics import (
    LARGEST_SQUARE,
    SMALLEST_SQUARE,
    are_ordinary,
    column_statistics,
)


class Data(NamedTuple):
    X: View
    Y: Numbers  # (m,) or (m, k)
    weights: Array | None = None

    @property
    def rows(self) -> int:
        """The rows that count."""
        return self.X.rows if self.weights is None else int(np.count_nonzero(self.weights))


@dataclass(slots=True)
class Summary:
    """The moments of Z = [X Y], whose first `features` columns are X's.

    Each mean is `shift + offset`: one float64 would lose a timestamp's low digits. `matrix` is the
    centred cross-products Z' diag(weights) Z or, if `is_root`, a square F with F'F equal to them.
    The cross-products hold 16 - 2 log10(condition) digits, and a root 16 - log10(condition).
    """

    features: int
    rows: int
    weight: float
    shift: Array
    offset: Array
    matrix: Array
    is_root: bool
    eps: Array | float  # the features' relative rounding noise

    def norms(self) -> Array:
        """The centred columns' Euclidean norms."""
        if self.is_root:
            return column_norms(self.matrix)
        return np.sqrt(np.maximum(self.matrix.diagonal(), 0))

    def root(self) -> Array:
        if self.is_root:
            return self.matrix
        unit, norms = self.unit_cross_products()
        return gram_root(unit, EPS) * norms

    def unit_cross_products(self) -> tuple[Array, Array]:
        """The cross-products scaled to a unit diagonal, and the scale of each column."""
        norms = self.norms()
        norms[norms == 0] = 1
        return self.matrix / norms / norms[:, None], norms


def summarise(data: Data) -> Summary:
    """One pass. Raises NotFinite if the data hold NaN or infinity."""
    X, Y, weights = data
    check_room(X.cols + Y.size // X.rows)
    weight, shift, offset, cross = backend().cross_products(X, Y, weights)
    summary = Summary(X.cols, data.rows, weight, shift, offset, cross, False, X.noise())
    squares = cross.diagonal()
    if are_ordinary(squares):
        return summary
    # Beside a mean of ordinary size, a sum of squares that small is a constant column's.
    if squares.max() < LARGEST_SQUARE and np.abs(shift[squares <= SMALLEST_SQUARE]).min() > 1e-80:
        return summary
    _, mean, deviation, _, _ = np.hstack([column_statistics(v, weights) for v in (X, View.of(Y))])
    if squares.max() < LARGEST_SQUARE and not deviation[squares <= SMALLEST_SQUARE].any():
        return summary
    return _summarise_without_squares(summary, data, mean)


def _summarise_without_squares(summary: Summary, data: Data, shift: Array) -> Summary:
    """A blockwise QR of [1 Z], for numbers whose squares are out of range."""
    X, Y, weights = data
    R = np.zeros((0, len(shift) + 1))
    for rows, block in X.blocks(least_rows=4 * len(shift)):
        z = np.column_stack([np.ones(len(block)), block, Y[rows]]) - np.append(0, shift)
        if weights is not None:
            z *= np.sqrt(weights[rows, None])
        R = triangular_root(np.vstack([R, z]))
    return replace(summary, shift=shift, offset=R[0, 1:] / R[0, 0], matrix=R[1:, 1:], is_root=True)


def sharpen(summary: Summary, data: Data) -> Summary:
    """A root as accurate as a QR of the data, from one more pass (Cholesky QR, twice).

    The first Cholesky factor U is rough, but Z U⁻¹ has nearly orthogonal columns, whose
    cross-products lose nothing. Columns that U cannot resolve are only reduced by the others.
    """
    if summary.is_root:
        return summary
    unit, norms = summary.unit_cross_products()
    U, order, rank = pivoted_cholesky(unit, 1e-14)
    U[rank:, rank:] = np.eye(len(U) - rank)
    U *= norms[order]
    T = np.ascontiguousarray(invert_upper(U))
    cross = backend().transformed_cross_products(*data, summary.shift, summary.offset, order, T)
    root = product(gram_root(cross, EPS**2), U)
    return replace(summary, matrix=root[:, np.argsort(order)], is_root=True)
