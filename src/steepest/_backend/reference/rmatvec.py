"""The product of X' with a vector."""

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import matvec_blocks
from steepest._backend.matrix import Array, Numbers, View


def rmatvec(X: View, v: Numbers, shift: Array | None = None) -> Array:
    """(X - shift)'v as (n,), for v (m,) of any readable type and layout."""
    total = np.zeros(X.cols)
    with np.errstate(all="ignore"):
        for rows, block in matvec_blocks(X, shift, tuning.MATVEC_NUMBERS):
            total += np.ascontiguousarray(v[rows], np.float64) @ block
    return total
