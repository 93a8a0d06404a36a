"""The search for NaN and infinity."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import matvec_blocks
from steepest._backend.matrix import Array, Numbers, View


def nan_rows(X: View) -> Numbers:
    """A boolean mask (m,) of the rows that hold a NaN. Infinity does not count."""
    flags = np.zeros(X.rows, bool)
    for rows, block in _suspect_rows(X):
        flags[rows] = np.isnan(block).any(axis=1)
    return flags


def all_finite(X: View) -> bool:
    """Whether X holds neither NaN nor infinity."""
    return all(np.isfinite(block).all() for _, block in _suspect_rows(X))


def _suspect_rows(X: View) -> Iterator[tuple[Numbers, Array]]:
    """The indices and values of the rows whose sum is not finite. BLAS sums faster than isnan."""
    ones = np.ones(X.cols)
    for rows, block in matvec_blocks(X, None, tuning.MATVEC_NUMBERS):
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(block @ ones))
        if len(suspects):
            yield rows.start + suspects, block[suspects]
