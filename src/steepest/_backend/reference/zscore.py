"""The z-score and its kin: one pass measures the columns, and one maps them."""

from functools import partial

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import column_groups, must_mute, part_of
from steepest._backend.centred import about_the_mean, sample_shifts
from steepest._backend.matrix import Array, Numbers, View


def statistics(X: View, weights: Array | None, skip_nan: bool) -> Array:
    """(5, n): total weight, mean, variance, and the extremes of the rows that have weight."""
    if groups := column_groups(X):
        return np.hstack([statistics(part, weights, skip_nan) for _, part in groups])
    measure = partial(_statistics_about, X, weights, skip_nan)
    with np.errstate(all="ignore"):
        found = about_the_mean(measure, sample_shifts(X, weights))[0]
    if must_mute(X, weights, found[:3]):
        return statistics(X.muted(weights), weights, skip_nan)
    return found


def affine(
    X: View,
    out: Numbers,
    shift: Array | None = None,
    divisor: Array | None = None,
    factor: Array | None = None,
    offset: Array | None = None,
) -> bool:
    """out = (X - shift) / divisor * factor + offset; True if all of it is finite.

    The last pair, or both pairs, may be left out. `out` is float64 or float32, has contiguous
    rows or columns, and is either X's own memory or apart from it.
    """
    maps = shift, divisor, factor, offset
    if groups := column_groups(X):
        each_finite = [
            affine(part, out[:, columns], *(part_of(values, columns) for values in maps))
            for columns, part in groups
        ]
        return all(each_finite)
    functions = np.subtract, np.divide, np.multiply, np.add
    steps = [(f, a[None]) for f, a in zip(functions, maps, strict=True) if a is not None]
    finite = True
    with np.errstate(all="ignore"):
        for rows, block in X.blocks():
            if X.by_rows and rows.start == 0:
                # numpy broadcasts slowly over short rows.
                steps = [(f, np.tile(values, (len(block), 1))) for f, values in steps]
            result = out[rows] if out.dtype == np.float64 else np.empty_like(block)
            for function, values in steps:
                block = function(block, values[: len(block)], out=result)
            finite = finite and bool(np.isfinite(block).all())
            if not steps or out.dtype != np.float64:
                out[rows] = block
    return finite


def _statistics_about(
    X: View, weights: Array | None, skip_nan: bool, shift: Array
) -> tuple[Array, Array, Array]:
    """The corrected two-pass algorithm (Chan-Golub-LeVeque): variance = E[d²] - E[d]².

    d is X - shift. Returns the statistics, then E[d] and the variance.
    """
    blocks = X.blocks(least_rows=tuning.MOMENTS_ROWS)
    parts = [_moments(block, shift, part_of(weights, rows), skip_nan) for rows, block in blocks]
    each = np.ascontiguousarray(np.transpose(parts, (1, 2, 0)))  # for pairwise sums
    weight, total, squares = each[:3].sum(axis=2)
    offset = total / weight
    variance = np.maximum(squares / weight - offset**2, 0)
    low, high = each[3].min(axis=1), each[4].max(axis=1)
    return np.array([weight, shift + offset, variance, low, high]), offset, variance


def _moments(block: Array, shift: Array, weights: Array | None, skip_nan: bool) -> list[Array]:
    x = block if block.shape[1] >= tuning.MOMENTS_SHORT_ROW else np.asfortranarray(block)
    d = x - shift
    if weights is None and not skip_nan:
        count = np.full(len(shift), float(len(x)))
        return [count, _pairwise_sum(d), _pairwise_sum(np.square(d, out=d)), x.min(0), x.max(0)]
    w = np.broadcast_to(1.0 if weights is None else weights[:, None], x.shape)
    if skip_nan:
        w, d = np.where(np.isnan(x), 0, w), np.where(np.isnan(x), 0, d)
    low, high = x.min(0, where=w > 0, initial=np.inf), x.max(0, where=w > 0, initial=-np.inf)
    return [_pairwise_sum(w), _pairwise_sum(w * d), _pairwise_sum(w * d * d), low, high]


def _pairwise_sum(a: Array) -> Array:
    """Column sums by halves: numpy sums pairwise only along contiguous memory."""
    total: Array = np.zeros(a.shape[1])
    while len(a) > tuning.PAIRWISE_BASE_ROWS and not a.flags.f_contiguous:
        half, odd = divmod(len(a), 2)
        total += a[-1] if odd else 0
        a = a[:half] + a[half : 2 * half]
    total += a.sum(axis=0)
    return total
