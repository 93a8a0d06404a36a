"""Predictions."""

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import matvec_blocks
from steepest._backend.matrix import Array, View


def predict(X: View, w: Array, b: Array, shift: Array | None = None) -> tuple[Array, bool]:
    """(X - shift) w' + b as (m, k), for w (k, n) and b (k,), and whether it is all finite."""
    out = np.empty((X.rows, len(b)))
    finite = True
    growth = max(1, tuning.PREDICT_CACHED_TARGETS // len(b))
    with np.errstate(all="ignore"):
        for rows, block in matvec_blocks(X, shift, tuning.MATVEC_NUMBERS * growth):
            values = np.matmul(block, w.T, out=out[rows])
            values += b
            finite = finite and bool(np.isfinite(values).all())
    return out, finite
