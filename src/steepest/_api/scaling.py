"""Feature scaling. Each scaler is two passes: statistics, then an affine map."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array, Numbers, View, backend
from steepest._inputs.arrays import as_count, as_numbers
from steepest._inputs.matrix_reader import DENSE
from steepest._inputs.read import read
from steepest._inputs.values import Names, is_frame
from steepest._solvers.moments import Statistics, column_statistics

_HALF_LARGEST = 8e307  # just under half of the largest float64

# From a table's statistics: the shift, the divisor, and the columns that scale to zeros.
Rule = Callable[[Statistics], tuple[Array, Array, Numbers]]


@short_signature
def zscore_normalize_features(
    X: DataLike, *, ddof: int = 0, out: Numbers | None = None
) -> tuple[Any, Array, Array]:
    """Scale each column to mean 0 and standard deviation 1.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n) or (m,)
    ddof : int, default 0
        The variance divides by m − ddof.
    out : ndarray of float64 or float32, shaped like X, optional
        Where to write the result. ``out=X`` scales in place.

    Returns
    -------
    X_norm : ndarray shaped like X, or a frame if X is one
        ``(X - mu) / sigma``. A constant column becomes zeros.
    mu, sigma : ndarray of shape (n,)
        A constant column has sigma 1. Both are scalars for 1-D X.

    Examples
    --------
    >>> from steepest import zscore_normalize_features
    >>> X_norm, mu, sigma = zscore_normalize_features([[1, 7], [5, 7]])
    >>> X_norm
    array([[-1.,  0.],
           [ 1.,  0.]])
    >>> mu, sigma
    (array([3., 7.]), array([2., 1.]))
    """
    ddof = as_count(ddof, "ddof")

    def rule(stats: Statistics) -> tuple[Array, Array, Numbers]:
        if not ddof:
            return stats.mean, stats.deviation, stats.constant
        if (rows := stats.weight[0]) <= ddof:
            raise ValueError(f"ddof is {ddof}, so X needs more than its {rows:.0f} rows")
        return stats.mean, stats.deviation * np.sqrt(rows / (rows - ddof)), stats.constant

    return _scale(X, rule, out)


@short_signature
def mean_normalize_features(X: DataLike) -> tuple[Any, Array, Array]:
    """Centre each column on its mean and divide it by its range.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n) or (m,)

    Returns
    -------
    X_norm : ndarray shaped like X, or a frame if X is one
        ``(X - mu) / span``. A constant column becomes zeros.
    mu, span : ndarray of shape (n,)
        The span is max − min, or 1 for a constant column.

    Examples
    --------
    >>> from steepest import mean_normalize_features
    >>> mean_normalize_features([0, 1, 2, 5])[0]
    array([-0.4, -0.2,  0. ,  0.6])
    """
    return _scale(X, lambda stats: (stats.mean, stats.span, stats.constant))


@short_signature
def minmax_normalize_features(X: DataLike) -> tuple[Any, Array, Array]:
    """Scale each column to run from 0 to 1.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n) or (m,)

    Returns
    -------
    X_norm : ndarray shaped like X, or a frame if X is one
        ``(X - low) / span``. A constant column becomes zeros.
    low, span : ndarray of shape (n,)
        The minimum, and max − min or 1 for a constant column.

    Examples
    --------
    >>> from steepest import minmax_normalize_features
    >>> minmax_normalize_features([2, 3, 6])[0]
    array([0.  , 0.25, 1.  ])
    """
    return _scale(X, lambda stats: (stats.low, stats.span, stats.constant))


@short_signature
def max_normalize_features(
    X: DataLike, *, by: Literal["max", "range"] = "max"
) -> tuple[Any, Array]:
    """Divide each column by its largest magnitude or by its range, without centring it.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n) or (m,)
    by : {"max", "range"}, default "max"

    Returns
    -------
    X_norm : ndarray shaped like X, or a frame if X is one
        ``X / divisor``.
    divisor : ndarray of shape (n,)
        ``max |x|`` or max − min, and 1 where that is zero.

    Examples
    --------
    >>> from steepest import max_normalize_features
    >>> max_normalize_features([1, -4, 2])[0]
    array([ 0.25, -1.  ,  0.5 ])
    """
    if by not in ("max", "range"):
        raise ValueError(f"by must be 'max' or 'range', not {by!r}")

    def rule(stats: Statistics) -> tuple[Array, Array, Numbers]:
        size = np.maximum(-stats.low, stats.high) if by == "max" else stats.span * ~stats.constant
        return np.zeros(len(size)), np.where(size > 0, size, 1), np.zeros(len(size), bool)

    scaled, _, divisor = _scale(X, rule)
    return scaled, divisor


def _scale(X: Any, rule: Rule, out: Numbers | None = None) -> tuple[Any, Any, Any]:
    if not is_frame(X):
        X = as_numbers(X, "X")
    data = read(DENSE, X)
    view, names = data.X, data.names
    flat = X.ndim == 1 if names is None else view.cols == 1 and not hasattr(type(X), "columns")
    shape = (view.rows,) if flat else (view.rows, view.cols)
    if out is not None:
        _check_out(out, shape)
    with data:
        stats = column_statistics(view)
    shift, divisor, constant = rule(stats)
    _check_range(stats, shift, divisor, names)
    zeroing: tuple[Array, ...] = ()  # a factor and an offset, applied after the division
    if np.count_nonzero(constant):
        divisor[constant] = 1
        zeroing = 1.0 - constant, np.zeros(view.cols)

    result = (
        out
        if out is not None and _can_write_directly(out, view)
        else empty_like(view).reshape(shape)
    )
    backend().affine(view, result[:, None] if flat else result, shift, divisor, *zeroing)
    if out is not None:
        if out is not result:
            out[...] = result
        result = out
    elif names:
        from steepest._inputs import frames

        result = frames.like(X, result)
    return (result, shift[0], divisor[0]) if flat else (result, shift, divisor)


def _check_range(stats: Statistics, shift: Array, divisor: Array, names: Names) -> None:
    """Refuse a column in which the difference of two finite values overflows."""
    highest, lowest = stats.high[stats.high.argmax()], stats.low[stats.low.argmin()]  # quick if few
    if highest <= _HALF_LARGEST and lowest >= -_HALF_LARGEST:
        return
    with np.errstate(over="ignore"):
        fits = np.isfinite([divisor, stats.high - shift, stats.low - shift]).all(axis=0)
    if not fits.all():
        j = int(fits.argmin())
        column = repr(names[j]) if names else j
        raise OverflowError(f"the range of column {column} of X is too large for float64")


def empty_like(view: View, dtype: Any = np.float64) -> Numbers:
    """An array of the view's shape, in its memory order."""
    return np.empty((view.rows, view.cols), dtype, "C" if view.by_rows else "F")


def _check_out(out: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(out, np.ndarray) or out.dtype not in (np.float64, np.float32):
        raise TypeError("out must be a numpy array of float64 or float32")
    if out.shape != shape:
        raise ValueError(f"out must have X's shape, {shape}, but has {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")


def _can_write_directly(out: Numbers, view: View) -> bool:
    """Whether the pass can write to `out` as it reads: contiguous runs, and X itself or apart."""
    target = View.of(out).parts[0]
    runs = target.strides[0] == out.itemsize or (view.cols > 1 and out.strides[1] == out.itemsize)
    layout = (target.ctypes.data, target.strides, target.dtype)
    return (
        runs
        and out.flags.aligned
        and all(
            not np.may_share_memory(part, out)
            or (
                part.shape == target.shape
                and (part.ctypes.data, part.strides, part.dtype) == layout
            )
            for part in view.parts
        )
    )
