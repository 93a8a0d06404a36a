"""The gradient in two doubles, for iterative refinement."""

import numpy as np

from steepest._backend import tuning
from steepest._backend.double_double import (
    about_centre,
    compensated_sum,
    cut_into_slices,
    sliced_products,
    weigh,
)
from steepest._backend.matrix import Array, Numbers, View, mute


@np.errstate(all="ignore")
def compensated_gradient(
    X: View, Y: Numbers, weights: Array | None, high: Array, low: Array, centre: Array
) -> Array:
    """(k, n + 2): the sums of weights r (X - centre), weights r and weights r².

    r = X w + b - Y, for [w b] = high + low, each (k, n + 1). The arithmetic has about 100
    bits until the sums are rounded.
    """
    n, k = X.cols, len(high)
    Y = Y.reshape(X.rows, k)
    if X.expansion is not None:
        X = X.muted(weights)
    total, error, squares = np.zeros((k, n + 1)), np.zeros((k, n + 1)), np.zeros(k)
    numbers = min(
        X.rows * n // tuning.COMPENSATED_MIN_BLOCKS,
        n * tuning.COMPENSATED_MAX_ROWS,
        tuning.COMPENSATED_MAX_NUMBERS,
    )
    numbers = max(numbers, tuning.COMPENSATED_MIN_NUMBERS)
    for rows, block in X.blocks(numbers, least_rows=tuning.COMPENSATED_MIN_ROWS):
        block_weights = None if weights is None else weights[rows]
        slices, unit = cut_into_slices(block, block_weights)
        pieces = sliced_products(high * unit.T, low * unit.T, slices)
        r, r_low = compensated_sum([-mute(Y[rows], block_weights).T.astype(np.float64), *pieces])
        weighted, weighted_low = weigh(r, r_low, block_weights)
        squares += np.einsum("ij,ij->i", weighted, r)
        pieces = sliced_products(weighted, weighted_low, [part.T for part in slices])
        total, error = compensated_sum([total, error, *(piece * unit.T for piece in pieces)])

    return np.column_stack([about_centre(total, error, centre), total[:, n:], squares])
