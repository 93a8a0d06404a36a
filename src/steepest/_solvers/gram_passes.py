"""The passes that read the data into a `Gram`: cross-products, CholeskyQR2 and a blockwise QR."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers, View, backend
from steepest._backend.reference.grouped import Preconditioner
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset, targets_to_read
from steepest._solvers.algebra import (
    QR_MATRICES,
    check_memory,
    invert_upper,
    pivoted_cholesky,
    product,
    reduce_blocks,
    root_of_cross_products,
    solve_transposed,
)
from steepest._solvers.gram import Gram
from steepest._solvers.moments import are_ordinary, column_statistics
from steepest._solvers.tolerances import (
    GRAM_RESOLUTION,
    LARGEST_SQUARE,
    SMALLEST_ORDINARY_MEAN,
    SMALLEST_SQUARE,
)


def form_gram(data: Dataset) -> Gram:
    """One pass. Raises NotFinite if the data hold NaN or infinity."""
    X, weights = data.X, data.weights
    n = X.cols
    check_memory(n)
    if not n:
        weight, mean, deviation, _, _ = column_statistics(View.of(data.Y), weights)
        norms, matrix = deviation * np.sqrt(weight), np.zeros((0, len(mean)))
        return Gram(0, data.rows, float(weight[0]), mean, 0 * mean, matrix, norms, True, EPS)

    gram = _cross_products(data)
    if is_in_range(gram):
        return gram
    squares = gram.squares()
    both = X, View.of(data.Y)
    _, mean, deviation, _, _ = np.hstack([column_statistics(each, weights) for each in both])
    if squares.max() < LARGEST_SQUARE and not deviation[squares <= SMALLEST_SQUARE].any():
        return gram
    return _blockwise_qr(gram, data, mean)


def is_in_range(gram: Gram) -> bool:
    """Whether these cross-products are certainly free of overflow, underflow and NaN."""
    squares = gram.squares()
    # Beside a mean of ordinary size, a sum of squares that small is a constant column's.
    return are_ordinary(squares) or bool(
        squares.max() < LARGEST_SQUARE
        and (np.abs(gram.shift[squares <= SMALLEST_SQUARE]) > SMALLEST_ORDINARY_MEAN).all()
    )


def _cross_products(data: Dataset) -> Gram:
    X, sums = data.X, data.known_products()
    if sums is None:
        sums = backend().cross_products(X, targets_to_read(data), data.weights)
    weight, shift, offset, cross, corner = sums
    return Gram(X.cols, data.rows, weight, shift, offset, cross, corner, False, X.noise())


def _side_by_side(blocks: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    matrices, corners = zip(*blocks, strict=True)
    if len(matrices) == 1:
        return matrices[0], corners[0]
    return np.hstack(matrices), np.concatenate(corners)


@np.errstate(all="ignore")
def _blockwise_qr(gram: Gram, data: Dataset, shift: Array) -> Gram:
    """A QR of [1 X Y], a block of rows at a time, for numbers whose squares are out of range."""
    X, Y, weights = data.arrays
    blocks = (
        (np.column_stack([block, Y[rows]]) - shift, None if weights is None else weights[rows])
        for rows, block in X.blocks(0, least_rows=max(4 * X.cols, (1 << 16) // len(shift)))
    )
    R, outside = reduce_blocks(blocks, X.cols, data.targets)
    offset = R[0, 1:] / R[0, 0]
    root = replace(gram, shift=shift, offset=offset, matrix=R[1:, 1:], corner=outside, is_root=True)
    if not (np.isfinite(offset).all() and root.has_finite_norms()):
        raise NotFinite
    return root


class RoughFactor(NamedTuple):
    """The first half of CholeskyQR2 (Fukaya et al.), which gives a root as accurate as a QR's.

    The first Cholesky factor U is rough, but W = X U⁻¹ has nearly orthogonal columns, whose
    cross-products lose nothing. Columns that U cannot resolve are only reduced by the others, and
    so are the targets: Y = W Z + E.
    """

    gram: Gram
    norms: Array
    order: Numbers
    U: Array
    inverse: Array
    Z: Array

    @classmethod
    def of(cls, gram: Gram) -> "RoughFactor":
        n = gram.features
        check_memory(n, QR_MATRICES)
        unit, norms = gram.unit_scaled()
        U, order, rank = pivoted_cholesky(unit[:, :n], GRAM_RESOLUTION)
        Z = np.zeros((n, len(gram.corner)))
        Z[:rank] = solve_transposed(U[:rank, :rank], unit[order[:rank], n:])
        U[rank:, rank:] = np.eye(n - rank)
        U *= norms[order]
        return cls(gram, norms, order, U, invert_upper(U), Z)

    def preconditioner(self, targets: slice = slice(None)) -> tuple[Array, Preconditioner]:
        """The shift and the map that take X and these targets to [W E]."""
        n = self.gram.features
        every = np.arange(len(self.norms))
        columns = np.concatenate([every[:n], every[n:][targets]])
        T = np.zeros((len(columns), len(columns)))
        T.flat[:: len(T) + 1] = 1 / self.norms[columns]
        T[:n, :n] = self.inverse
        T[:n, n:] = -product(self.inverse, self.Z[:, targets])
        pivots = np.concatenate([self.order, every[n : len(columns)]])
        return self.gram.shift[columns], Preconditioner(self.gram.offset[columns], pivots, T)

    def root(self, cross: Array, squares: Array) -> Gram:
        """The second half, from W'[W E] and the diagonal of E'E."""
        n, norms = self.gram.features, self.norms
        root, outside = root_of_cross_products(cross, squares, EPS**2)
        matrix = np.empty(root.shape)
        matrix[:, self.order] = product(root[:, :n], self.U)
        matrix[:, n:] = (product(root[:, :n], self.Z) + root[:, n:]) * norms[n:]
        return self.gram.holding(matrix, outside * norms[n:], is_root=True)


def cholesky_qr2(gram: Gram, data: Dataset) -> Gram:
    """A root as accurate as a QR of the data, from one more pass. See `RoughFactor`."""
    if gram.is_root:
        return gram
    n, factor = gram.features, RoughFactor.of(gram)
    blocks: list[tuple[Array, Array]] = []
    for group, Y in data.target_groups():
        shift, preconditioner = factor.preconditioner(group)
        cross = backend().transformed_cross_products(
            data.X, Y, data.weights, shift, *preconditioner
        )
        blocks.append((cross[:n, n if blocks else 0 :].copy(), cross.diagonal()[n:].copy()))
    return factor.root(*_side_by_side(blocks))
