"""Residuals and leverages from whitened rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend.matrix import Array, Numbers, View

# A block and what is made of it stay in the level 2 cache.
_BLOCK_NUMBERS = 1 << 16
# Fewer rows do not repay numpy's calls.
_MIN_BLOCK_ROWS = 256
# A wide whitening is fetched once for this many rows per column, if that leaves so many blocks.
_ROWS_PER_COLUMN, _MIN_BLOCKS = 2, 64
# numpy broadcasts slowly over rows shorter than this.
_SHORT_ROW = 16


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
    fits, k, n = path.slopes.shape
    sums = np.zeros((fits, k))
    with np.errstate(all="ignore"):
        for rows, z in centred_blocks(X, Y, path.shift, path.offset, fits * k):
            scores = path.whitening @ z[:n]
            leverage = path.shrink @ np.square(scores, out=scores)
            leverage += path.base_leverage
            if weights is not None:
                leverage = np.where(weights[rows] > 0, leverage * weights[rows], 0)
            errors = (path.slopes.reshape(-1, n) @ z[:n]).reshape(fits, k, -1)
            np.subtract(z[n:], errors, out=errors)
            errors /= np.subtract(1, leverage, out=leverage)[:, None]
            if out is not None:
                out[places, rows] = errors.swapaxes(1, 2)
            if weights is not None:
                errors[..., weights[rows] == 0] = 0  # these may have overflowed
                errors *= np.sqrt(weights[rows])
            sums += np.einsum("aki,aki->ak", errors, errors)
    return sums


def centred_blocks(
    X: View, Y: Numbers, shift: Array, offset: Array, outputs: int
) -> Iterator[tuple[slice, Array]]:
    """Runs of rows as ([X Y] - shift - offset)', short enough for `outputs` more numbers a row."""
    n = X.cols
    for_width = min(_ROWS_PER_COLUMN * n, X.rows // _MIN_BLOCKS)
    length = max(_MIN_BLOCK_ROWS, for_width, _BLOCK_NUMBERS // (n + outputs))
    for rows, block in X.blocks(0, least_rows=length):
        z = np.empty((len(shift), len(block)), order="F" if X.by_rows and n >= _SHORT_ROW else "C")
        np.subtract(block.T, shift[:n, None], out=z[:n])
        np.subtract(Y[rows].T, shift[n:, None], out=z[n:])
        z -= offset[:, None]
        yield rows, z
