"""Residuals and leverages from whitened rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy  # scipy.sparse loads on first use

from steepest._backend import tuning
from steepest._backend.design_matrix import Sparse, sparse_block
from steepest._backend.matrix import Array, Numbers, View

# Fewer rows do not repay numpy's calls.
_MIN_BLOCK_ROWS = 256
# A wide whitening is fetched once for this many rows per column, if that leaves so many blocks.
_ROWS_PER_COLUMN, _MIN_BLOCKS = 2, 64


class RidgePath(NamedTuple):
    """Several fits whose leverages all follow from one whitening.

    With [x y] a row of [X Y] - shift - offset, fit a has the residuals r = y - slopes[a] x and the
    leverage h = weight (base_leverage + shrink[a] · (whitening x)²).
    """

    shift: Array  # (n + k,)
    offset: Array  # (n + k,)
    slopes: Array  # (fits, k, n)
    whitening: Array  # (q, n)
    shrink: Array  # (fits, q)
    base_leverage: float


def leave_one_out(
    X: View,
    Y: Numbers,
    weights: Array | None,
    path: RidgePath,
    out: Array | None = None,
    places: Numbers | None = None,
) -> Array:
    """(fits, k): the sums of weight e², where e = r / (1 - h).

    With `out`, fit a also writes its e, as (m, k), to out[places[a]]. A row of weight zero
    has e = r, and adds nothing to the sums, whatever it holds.
    """
    fits, k, _ = path.slopes.shape
    sums = np.zeros((fits, k))
    with np.errstate(all="ignore"):
        for rows, scores, errors, y in _mapped_blocks(X, Y, path):
            leverage = path.shrink @ np.square(scores, out=scores)
            leverage += path.base_leverage
            if weights is not None:
                leverage = np.where(weights[rows] > 0, leverage * weights[rows], 0)
            errors = errors.reshape(fits, k, -1)
            np.subtract(y, errors, out=errors)
            errors /= np.subtract(1, leverage, out=leverage)[:, None]
            if out is not None:
                out[places, rows] = errors.swapaxes(1, 2)
            if weights is not None:
                errors[..., weights[rows] == 0] = 0  # these may have overflowed
                errors *= np.sqrt(weights[rows])
            sums += np.einsum("aki,aki->ak", errors, errors)
    return sums


def _mapped_blocks(
    X: View, Y: Numbers, path: RidgePath
) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Runs of rows with their whitened x, their slopes times x, and their y, a column for each."""
    n, sparse = X.cols, sparse_block(X)
    slopes = path.slopes.reshape(-1, n)
    if sparse is None:
        for rows, z in centred_blocks(X, Y, path.shift, path.offset, len(slopes)):
            yield rows, path.whitening @ z[:n], slopes @ z[:n], z[n:]
        return
    # A column that is mostly zeros has a small mean, which can be taken from the products.
    is_full = np.bincount(sparse.indices[sparse.stored], minlength=n) > X.rows / 2
    full, thin = np.flatnonzero(is_full), np.flatnonzero(~is_full)
    maps, q = np.ascontiguousarray(np.vstack([path.whitening, slopes]).T), len(path.whitening)
    of_full, of_thin = maps[full], maps[thin]
    of_means = np.einsum("j,jo", (path.shift + path.offset)[thin], of_thin)
    dense, S = (_as_csr(sparse.select(columns)) for columns in (full, thin))
    step = max(_MIN_BLOCK_ROWS, tuning.BLOCK_NUMBERS // maps.shape[1])
    for rows in (slice(begin, begin + step) for begin in range(0, X.rows, step)):
        mapped = S[rows] @ of_thin
        mapped -= of_means
        if len(full):
            mapped += (dense[rows].toarray() - path.shift[full] - path.offset[full]) @ of_full
        y = Y[rows].reshape(len(mapped), -1) - path.shift[n:] - path.offset[n:]
        yield rows, mapped.T[:q], mapped.T[q:], y.T


def _as_csr(block: Sparse) -> Any:
    arrays = block.data, block.indices, block.indptr
    return scipy.sparse.csr_array(arrays, (block.rows, block.cols), np.float64)


def centred_blocks(
    X: View, Y: Numbers, shift: Array, offset: Array, outputs: int
) -> Iterator[tuple[slice, Array]]:
    """Runs of rows as ([X Y] - shift - offset)', short enough for `outputs` more numbers a row."""
    n = X.cols
    for_width = min(_ROWS_PER_COLUMN * n, X.rows // _MIN_BLOCKS)
    length = max(_MIN_BLOCK_ROWS, for_width, tuning.BLOCK_NUMBERS // (n + outputs))
    by_rows = X.by_rows and n >= tuning.GRAM_SHORT_ROW
    for rows, block in X.blocks(0, least_rows=length):
        z = np.empty((len(shift), len(block)), order="F" if by_rows else "C")
        np.subtract(block.T, shift[:n, None], out=z[:n])
        np.subtract(Y[rows].T, shift[n:, None], out=z[n:])
        z -= offset[:, None]
        yield rows, z
