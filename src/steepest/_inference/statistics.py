"""The formulas behind R², the standard errors and the t tests, for one fit or a stack of them.

Every array may have a leading axis of fits. A fit has n features and k targets. T, (n, r), is its
inverse root. M, (n + 1, n + 1), leads from its basis to the user's [coef intercept], and is None
without terms.
"""

from collections.abc import Callable

import numpy as np
import scipy  # which loads scipy.special on first use

from steepest._backend import EPS, Array, Numbers, backend_info
from steepest._solvers import tolerances

_RUN_VALUES = 1 << 15  # of a distribution function, which take a thread a few milliseconds


def is_constant_target(total: Array, raw_total: Array) -> Numbers:
    """Whether the norm of what there is to explain is only the rounding of the norm about zero."""
    return total <= EPS * raw_total


def is_perfect_fit(residual_norm: Array, raw_total: Array) -> Numbers:
    """Whether the residuals are only rounding, which no test may divide by."""
    return residual_norm <= tolerances.PERFECT_FIT * raw_total


def unexplained_share(residual_norm: Array, total: Array, raw_total: Array) -> Array:
    """(k,): 1 - R², or NaN for a constant target."""
    total = np.where(is_constant_target(total, raw_total), np.nan, total)
    return np.square(residual_norm / total)


def coefficient_root(
    T: Array, mean: Array, weight: Array | float, intercept: bool, M: Array | None
) -> Array:
    """B, (n + 1, r + intercept): the classical covariance of [coef intercept] is σ² B B'."""
    *fits, n, r = T.shape
    B = np.zeros((*fits, n + 1, r + intercept))
    B[..., :n, :r] = T
    if intercept:
        B[..., n, :r] = -np.einsum("...i,...ij->...j", mean[..., :n], T)
        B[..., n, r] = 1 / np.sqrt(weight)
    return B if M is None else M @ B


def standard_errors(sigma: Array, spreads: Array, intercept: bool) -> Array:
    """(k, n + 1), from the errors per unit of σ, which are (1 or k, n + 1)."""
    errors: Array = sigma[..., None] * spreads
    if not intercept:
        errors[..., -1] = np.nan
    return errors


def t_values(theta: Array, stderr: Array, perfect: Numbers) -> Array:
    """(k, n + 1), where `perfect` is (k,)."""
    return theta / np.where(perfect[..., None] | (stderr == 0), np.nan, stderr)


def p_values(t: Array, df: Numbers | float) -> Array:
    """Two-sided."""
    return _by_threads(lambda t, df: 2 * scipy.special.stdtr(df, -np.abs(t)), t, df)


def t_quantile(df: Numbers | float, level: float) -> Array:
    """Half the width of an interval, in standard errors."""
    return _by_threads(lambda df: -scipy.special.stdtrit(df, (1 - level) / 2), df)


def _by_threads(function: Callable[..., Array], *arguments: Numbers | float) -> Array:
    """For a function of each entry. SciPy's use one thread, but they release the GIL."""
    size = np.size(arguments[0])
    if size <= _RUN_VALUES:
        return function(*arguments)
    from concurrent.futures import ThreadPoolExecutor

    arrays, values = np.broadcast_arrays(*arguments), np.empty(np.shape(arguments[0]))
    step = max(1, _RUN_VALUES * len(values) // size)

    def fill(begin: int) -> None:
        run = slice(begin, begin + step)
        values[run] = function(*(each[run] for each in arrays))

    with ThreadPoolExecutor(backend_info().threads, "steepest") as threads:
        list(threads.map(fill, range(0, len(values), step)))
    return values


def row_norms(rows: Array) -> Array:
    """Along the last axis, at any magnitude."""
    norms: Array = np.sqrt(np.einsum("...j,...j", rows, rows))
    extreme = (norms < tolerances.SMALLEST_NORM) | (norms > tolerances.LARGEST_NORM)
    if extreme.any():
        norms[extreme] = np.hypot.reduce(rows[extreme], axis=-1, initial=0)
    return norms


def complement(A: Array) -> Array:
    """An orthonormal basis of what is at right angles to the independent columns of A."""
    return np.linalg.qr(A, mode="complete")[0][:, A.shape[1] :]


def leverage_error(T: Array, norms: Array, rows: Numbers | int, by_qr: Numbers | bool) -> Array:
    """A bound on the rounding of a leverage. `norms` are those of the features as they were fitted.

    Cholesky loses twice the digits that QR does.
    """
    vif = 1 + np.square(T * norms[..., None]).sum(axis=-1).max(axis=-1, initial=0)
    # Not every fit records its factor, but beyond this limit it cannot have been Cholesky's.
    cheap = rows * T.shape[-2] <= tolerances.CHEAP_PASS
    limit = np.where(cheap, tolerances.CHOLESKY_VIF_WHEN_CHEAP, tolerances.CHOLESKY_VIF)
    growth = np.where(by_qr | (vif > 1 + limit), np.sqrt(vif), vif)
    error: Array = tolerances.LEVERAGE_ROUNDINGS * EPS * growth
    return np.fmin(tolerances.MOST_LEVERAGE_ERROR, error)
