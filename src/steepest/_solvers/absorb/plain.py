"""The forms in which a `DesignMatrix` has effects taken from it, without a dense copy."""

from collections.abc import Sequence

import numpy as np

from steepest._backend import Array, Categorical, DesignMatrix, Numbers, View, backend
from steepest._backend.matrix import Effects, Expansion
from steepest._backend.reference.effects import Levels
from steepest._backend.within_matrix import WithinMatrix, keeps_digits, level_table
from steepest._solvers.tolerances import LARGEST_SQUARE, SMALLEST_SQUARE

# A copy of so few numbers stays in cache, and is quicker than setting up the sparse passes.
FEW_NUMBERS = 1 << 17


def within(X: View, categories: Sequence[Levels], effects: Sequence[Array]) -> View:
    """X less its effects, which are the first columns of `effects`, subtracted as it is read.

    The first category goes first, so a large constant cancels before anything is rounded.
    """
    subtracted = tuple(
        Effects(np.ascontiguousarray(levels.codes), _with_contiguous_rows(values[:, : X.cols]))
        for levels, values in zip(categories, effects, strict=True)
    )
    if isinstance(X, DesignMatrix) and _stays_sparse(X):
        return WithinMatrix(X, tuple(Effects(c, np.ascontiguousarray(v)) for c, v in subtracted))
    X = as_plain(X)
    return View(X.parts, X.rows, X.cols, X.expansion, X.eps, X.muting, X.effects + subtracted)


def _with_contiguous_rows(values: Array) -> Array:
    return values if values.strides[1] == values.itemsize else np.ascontiguousarray(values)


def _stays_sparse(X: DesignMatrix) -> bool:
    is_plain = all(isinstance(block, Categorical) and block.values is None for block in X.sparse)
    return not is_plain and X.rows * X.cols > FEW_NUMBERS


@np.errstate(all="ignore")
def level_means(
    X: View, levels: Levels, weights: Array | None, totals: Array, out: Array
) -> Numbers:
    """Write the effects of a single category on the blocks, from their entries alone.

    Returns a mask of the features that this settles. The others must be refined against the rows.
    """
    settled = np.zeros(X.cols, bool)
    if isinstance(X, DesignMatrix) and _stays_sparse(X):
        sums = level_table(X, *levels, weights)
        np.divide(sums, totals[:, None], out=out)
        in_blocks = X.stored_features()[X.dense.cols :]
        explained = np.einsum("lj,lj->j", sums, out)[in_blocks]
        squares = backend().sparse_moments(X, weights, False)[3]
        in_range = (squares > SMALLEST_SQUARE) & (squares < LARGEST_SQUARE)
        settled[in_blocks] = in_range & keeps_digits(explained, squares - explained)
    return settled


def as_plain(X: View) -> View:
    """A category's dummies are zeros less an effect of -1, so they are never written out.

    Sparse columns, and dummies that a number multiplies, have no such form and are copied. So X
    must then have few rows or few columns.
    """
    if not isinstance(X, DesignMatrix):
        return X
    stored = np.arange(X.cols) if X.columns is None else X.columns
    places = np.argsort(stored)
    dummies = []
    for span, block in X.spans():
        if not isinstance(block, Categorical) or block.values is not None:
            return View((X.block(),), X.rows, X.cols, eps=X.noise())
        values = np.zeros((1 + block.cols, X.cols))  # the first level is for rows without a 1
        values[1 + np.arange(block.cols), places[span]] = -1
        dummies.append(Effects(np.maximum(block.codes, -1) + 1, values))
    parts, expansion = _among_zeros(X.dense, stored)
    return View(parts, X.rows, X.cols, expansion, X.noise(), X.dense.muting, tuple(dummies))


def _among_zeros(dense: View, stored: Numbers) -> tuple[tuple[Numbers, ...], Expansion | None]:
    """The parts and expansion of these columns of `dense`, which are zero past its last."""
    if (old := dense.expansion) is not None:
        zero = sum(part.shape[1] for part in dense.parts)
        terms = [old.terms[j] if j < dense.cols else ((zero, 1),) for j in stored]
        scale = None if old.scale is None else np.append(old.scale, 1)
        shift = None if old.shift is None else np.append(old.shift, 0)
        return (*dense.parts, _zeros(dense.rows, 1)), Expansion(zero + 1, terms, scale, shift)
    is_dense = stored < dense.cols
    breaks = np.diff(is_dense) | (is_dense[1:] & (np.diff(stored) != 1))
    parts: list[Numbers] = []
    for run in np.split(stored, np.flatnonzero(breaks) + 1):
        if run[0] < dense.cols:
            parts += dense.take_columns(run[0], run[-1] + 1).parts
        else:
            parts.append(_zeros(dense.rows, len(run)))
    return tuple(parts), None


def _zeros(rows: int, cols: int) -> Numbers:
    return np.broadcast_to(0.0, (rows, cols))
