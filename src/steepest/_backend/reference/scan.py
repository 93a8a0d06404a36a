"""What reading asks of the data: the rows with NaN or infinity, the others, and their weights."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import matvec_blocks
from steepest._backend.matrix import Array, Numbers, View

_WEIGHTS_PER_RUN = 1 << 15  # few enough to stay in the cache
_WEIGHTS_PER_PRODUCT = 16


def nan_rows(X: View) -> Numbers:
    """A boolean mask (m,) of the rows that hold a NaN. Infinity does not count."""
    flags = np.zeros(X.rows, bool)
    for rows, block in _suspect_rows(X):
        flags[rows] = np.isnan(block).any(axis=1)
    return flags


def all_finite(X: View) -> bool:
    """Whether X holds neither NaN nor infinity."""
    return all(np.isfinite(block).all() for _, block in _suspect_rows(X))


def skip_rows(values: Numbers, skips: Numbers) -> Numbers:
    """A copy in the same type and order, less some rows. The k-th follows skips[k] kept rows."""
    return np.delete(values, skips + np.arange(len(skips)), axis=0)


def tally_weights(weights: Array) -> tuple[float, int, float] | None:
    """The largest weight, how many are above zero, and the sum of the logarithms of those.

    None if a weight is negative, infinite or NaN.
    """
    heaviest = float(weights.max(initial=0))
    if not (weights.min(initial=0) >= 0 and heaviest < np.inf):
        return None
    starts = range(0, len(weights), _WEIGHTS_PER_RUN)
    logs = sum(_sum_of_logs(weights[i : i + _WEIGHTS_PER_RUN]) for i in starts)
    return heaviest, int(np.count_nonzero(weights > 0)), float(logs)


def _sum_of_logs(weights: Array) -> float:
    """Of those above zero. Products spare most of the logarithms, where they stay in range."""
    if len(weights) == _WEIGHTS_PER_RUN:
        with suppress(FloatingPointError), np.errstate(all="raise"):
            return float(np.log(weights.reshape(_WEIGHTS_PER_PRODUCT, -1).prod(axis=0)).sum())
    return float(np.log(weights[weights > 0]).sum())


def _suspect_rows(X: View) -> Iterator[tuple[Numbers, Array]]:
    """The indices and values of the rows whose sum is not finite. BLAS sums faster than isnan."""
    ones = np.ones(X.cols)
    for rows, block in matvec_blocks(X, None, tuning.MATVEC_NUMBERS):
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(block @ ones))
        if len(suspects):
            yield rows.start + suspects, block[suspects]
