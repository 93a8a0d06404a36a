"""Piecewise polynomials of one variable, such as a basis of splines."""

import numpy as np

from steepest._backend.matrix import Array, Numbers


def evaluate_pieces(
    x: Array, points: Array, columns: Numbers, coefficients: Array, cols: int
) -> Array:
    """(cols, rows). An x that is not finite goes into every column as it is.

    Piece k is for the x that have k `points` at or below them. In `columns[k]` it has
    `coefficients[k]` for the powers of (x - points[max(k - 1, 0)]) / the points' range, and in the
    others it is 0.
    """
    pieces = np.searchsorted(points, x, side="right")
    rows, out = np.arange(len(x)), np.zeros((cols, len(x)))
    with np.errstate(all="ignore"):
        u = (x - points[np.maximum(pieces - 1, 0)]) / (points[-1] - points[0])
        for at in range(columns.shape[1]):
            *lower, values = (each.take(pieces) for each in coefficients[:, at].T)
            for coefficient in reversed(lower):
                values = values * u + coefficient
            out[columns[pieces, at], rows] = values
    lacking = ~np.isfinite(x)
    out[:, lacking] = x[lacking]
    return out
