"""The centred cross-products of [X Y], from one read."""

from typing import TypeAlias

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import must_mute
from steepest._backend.centred import about_the_mean, sample_shifts
from steepest._backend.matrix import Array, Numbers, View, mute
from steepest._backend.reference.scan import nan_rows

CrossProducts: TypeAlias = tuple[float, Array, Array, Array, Array]  # see `cross_products`


def cross_products(X: View, Y: Numbers, weights: Array | None) -> CrossProducts:
    """Of Z = [X Y]: total weight, means as shift + offset, and centred products.

    Those are X' diag(weights) Z, and the diagonal of Y' diag(weights) Y.
    """

    def measure(shift: Array) -> tuple[CrossProducts, Array, Array]:
        weight, offset, cross, corner = _centred_products(X, Y, weights, shift, X.cols)
        variance = np.append(cross.diagonal(), corner) / weight
        return (weight, shift, offset, cross, corner), offset, variance

    with np.errstate(all="ignore"):
        centres = np.append(sample_shifts(X, weights), sample_shifts(View.of(Y), weights))
        return about_the_mean(measure, centres)[0]


def complete_cross_products(
    X: View, Y: Numbers, weights: Array | None, incomplete: Numbers
) -> CrossProducts | None:
    """Add to the mask the rows where X, Y or the weights hold a NaN.

    It may also give the `cross_products` of the other rows, if they are finite and came from the
    same read. In numpy they would cost a read of their own.
    """
    for view in X, View.of(Y), *([] if weights is None else [View.of(weights)]):
        incomplete |= nan_rows(view)
    return None


@np.errstate(all="ignore")
def residual_products(
    X: View, Y: Numbers, weights: Array | None, shift: Array, theta: Array
) -> Array:
    """(n + 2, k): the sums of weights r (X - shift), weights r and weights r², in plain float64.

    r = (X - shift) w + b - (Y - shift), for each row [w b] of theta. The shift is of [X Y].
    """
    n, k = X.cols, len(theta)
    Y, sums = Y.reshape(X.rows, k), np.zeros((n + 2, k))
    for rows, block in X.blocks(least_rows=tuning.GRAM_EXTRA_ROWS):
        x = block - shift[:n]
        r = x @ theta[:, :n].T + theta[:, n] - (Y[rows] - shift[n:])
        weighted = r if weights is None else r * weights[rows, None]
        sums[:n] += x.T @ weighted
        sums[n] += weighted.sum(axis=0)
        sums[n + 1] += np.einsum("ij,ij->j", weighted, r)
    if must_mute(X, weights, sums[n:]):
        return residual_products(X.muted(weights), mute(Y, weights), weights, shift, theta)
    return sums


def transformed_cross_products(
    X: View,
    Y: Numbers,
    weights: Array | None,
    shift: Array,
    offset: Array,
    order: Numbers,
    T: Array,
) -> Array:
    """The centred cross-products of ([X Y] - shift - offset)[:, order] T; T is upper."""
    transform = np.zeros((len(T) + 1, len(T) + 1))
    transform[order, :-1] = T
    transform[-1] = np.append(-offset[order] @ T, 1)
    with np.errstate(all="ignore"):
        return _centred_products(X, Y, weights, shift, len(T), transform)[2]


def _centred_products(
    X: View,
    Y: Numbers,
    weights: Array | None,
    shift: Array,
    kept: int,
    transform: Array | None = None,
) -> tuple[float, Array, Array, Array]:
    """Sum the products of [X - shift, Y - shift, 1]; the ones' give the offsets to take out.

    Returns the weight, the offsets, the first `kept` rows, and the rest of the diagonal.
    """
    n, p = X.cols, len(shift)
    Y = Y.reshape(X.rows, -1)
    # One symmetric product is the quicker, unless most of it would be thrown away.
    is_thin = p > 2 * kept + 1
    total, squares = np.zeros((kept + 1 if is_thin else p + 1, p + 1)), np.zeros(p - kept)
    buffer = None
    share = X.rows // tuning.GRAM_MIN_BLOCKS + tuning.GRAM_EXTRA_ROWS
    by_rows = X.by_rows and n >= tuning.GRAM_SHORT_ROW
    for rows, block in X.blocks(least_rows=min(tuning.GRAM_ROWS_PER_COLUMN * len(total), share)):
        if buffer is None:
            buffer = np.empty((len(block), p + 1), order="C" if by_rows else "F")
        z = buffer[: len(block)]
        np.subtract(block, shift[:n], out=z[:, :n])
        np.subtract(Y[rows], shift[n:], out=z[:, n:p])
        z[:, p] = 1
        if weights is not None:
            z *= np.sqrt(weights[rows, None])
        if transform is not None:
            z = z @ transform
        if is_thin:
            total += np.column_stack([z[:, :kept], z[:, p]]).T @ z
            squares += np.einsum("ij,ij->j", z[:, kept:p], z[:, kept:p])
        else:
            total += z.T @ z
    if must_mute(X, weights, total[-1]):
        X, Y = X.muted(weights), mute(Y, weights)
        return _centred_products(X, Y, weights, shift, kept, transform)
    weight = total[-1, p]
    offset = total[-1, :p] / weight
    cross = np.outer(offset[:kept], offset)
    cross *= -weight
    cross += total[:kept, :p]
    corner = (squares if is_thin else total.diagonal()[kept:p]) - offset[kept:] ** 2 * weight
    return float(weight), offset, cross, corner
