"""Exact least squares: factor the summary, then refine against the data if that gains digits."""

import math

import numpy as np

from steepest._backend import EPS, Array, backend
from steepest._backend.slicing import two_sum
from steepest._solvers.algebra import column_norms
from steepest._solvers.dual import solve_dual
from steepest._solvers.factor import Factor, Options, apply_inverse, by_cholesky, by_qr
from steepest._solvers.solution import Solution
from steepest._solvers.summary import Data, Summary, sharpen, summarise

CHEAP_PASS = 1 << 17  # numbers; up to here a pass is nearly free, and every digit is won
PROMISE = 1e-11  # the relative error of any coefficient on larger data
# Of an entry of the summary, relative to its columns' norms. Rows that repeat round alike, so the
# errors of a long sum need not cancel.
_ROUNDING = 16 * EPS

# Standard errors from a Cholesky factor lose the digits of the variance inflation.
_INFLATION_WHEN_CHEAP, _INFLATION = 1e4, 1e7


def fit_exact(data: Data, options: Options) -> Solution:
    if options.M is None and data.X.cols > data.rows:
        return solve_dual(data, options)
    return solve(summarise(data), options, data)


def solve(summary: Summary, options: Options, data: Data | None = None) -> Solution:
    """Without `data`, as for a stream, the answer is as good as the summary."""
    n = summary.features
    mean = summary.shift + summary.offset
    cheap = summary.rows * n <= CHEAP_PASS
    factor = None
    if summary.is_root:
        data = None if _is_extreme(summary) else data
    else:
        factor = by_cholesky(summary, mean, options, _INFLATION_WHEN_CHEAP if cheap else _INFLATION)
    if factor is None:
        summary = summary if data is None else sharpen(summary, data)
        factor = by_qr(summary, mean, options)

    w = factor.w
    theta = np.zeros((len(w), n + 1))
    theta[:, :n] = w
    if options.intercept:
        theta[:, n] = mean[n:] - w.dot(mean[:n])
    norms = summary.norms()
    residual = None
    if data is not None:
        theta, residual = _refine(theta, summary, mean, norms, factor, options, data, cheap)
    if residual is None:
        residual = _residual_norm(summary, mean, w, options)
    T = factor.inverse_root
    return Solution(
        theta,
        factor.solver,
        T.shape[1],
        summary.rows,
        summary.weight,
        mean,
        norms,
        residual,
        T,
        factor.dependence,
    )


def _is_extreme(summary: Summary) -> bool:
    """Whether products of the data would leave float64's range."""
    norms = summary.norms()
    return bool((np.abs(np.log10(norms[norms > 0])) > 100).any())


def _residual_norm(summary: Summary, mean: Array, w: Array, options: Options) -> Array:
    combination = np.vstack([w.T, -np.eye(len(w))])
    if summary.is_root:
        centred = column_norms(summary.matrix @ combination)
    else:
        squares = np.einsum(
            "ik,ik->k", np.einsum("ij,jk", summary.matrix, combination), combination
        )
        centred = np.sqrt(np.maximum(squares, 0))
    if options.intercept:
        return centred
    level: Array = math.sqrt(summary.weight) * (mean @ combination)
    return np.hypot(centred, level)


def _refine(
    high: Array,
    summary: Summary,
    mean: Array,
    norms: Array,
    factor: Factor,
    options: Options,
    data: Data,
    cheap: bool,
) -> tuple[Array, Array | None]:
    """Newton steps with a compensated gradient, on coefficients held as high + low.

    `error` bounds the error of the predictions, relative to the size of their terms.
    """
    n, T = summary.features, factor.inverse_root
    ridge, intercept, M, _ = options
    condition = math.sqrt(factor.inflation.sum()) + 1
    error = _ROUNDING * condition
    contraction = min(0.25, error if summary.is_root else error * condition)
    if not cheap and _is_promised(high, error, summary, mean, norms, factor, options, False):
        return high, None

    centre = summary.shift[:n] if intercept else np.zeros(n)
    low = np.zeros(high.shape)
    while True:
        sums = backend().compensated_gradient(*data, high, low, centre)
        gradient, total, squares = sums[:, :n], sums[:, n], sums[:, n + 1]
        if intercept:
            gradient = gradient - total[:, None] * summary.offset[:n]
        pull: Array | float = 0.0
        if ridge:
            pull = ridge * (high[:, :n] if M is None else high[:, :n] @ M.T @ M)
        step = apply_inverse(T, gradient + pull if ridge else gradient)
        if ridge and M is None and factor.dependence:
            step[:, factor.dependence.constant] = 0
        squares = squares - np.einsum("ij,ij->i", step, gradient - pull if ridge else gradient)
        step = factor.shortest(step)
        low[:, :n] -= step
        if intercept:
            level = total / summary.weight
            low[:, n] -= level - step.dot(mean[:n])
            squares -= level * total
        error *= contraction
        theta = high + low
        if error * condition < 1e-22 or (
            not cheap and _is_promised(theta, error, summary, mean, norms, factor, options, True)
        ):
            return theta, np.sqrt(np.maximum(squares, 0))
        high, low = two_sum(high, low)


def _is_promised(
    theta: Array,
    error: float,
    summary: Summary,
    mean: Array,
    norms: Array,
    factor: Factor,
    options: Options,
    refined: bool,
) -> bool:
    """Whether every coefficient, the intercept and the residual norm are within `PROMISE`."""
    n, w = summary.features, theta[:, :-1]
    size = np.linalg.norm(w * factor.norms, axis=1) + norms[n:]
    if not options.intercept:
        size += math.sqrt(summary.weight) * np.abs(mean[n:])
    reach = np.sqrt(factor.inflation) / np.where(factor.norms > 0, factor.norms, 1)
    if factor.dependence:
        reach[list(factor.dependence.constant)] = 0
    if (np.outer(error * size, reach) > PROMISE * np.abs(w)).any():
        return False
    if options.intercept:
        bound = error * size * np.linalg.norm(np.einsum("i,ij", mean[:n], factor.inverse_root))
        if not refined:
            bound += EPS * (
                np.abs(w) @ np.abs(mean[:n]) + np.abs(mean[n:]) + size / summary.weight**0.5
            )
        if (bound > PROMISE * np.abs(theta[:, n])).any():
            return False
    if refined:
        return True
    # The residual is what is left of sums of this size, or of their squares.
    share = _residual_norm(summary, mean, w, options) / np.where(size > 0, size, 1)
    return bool((PROMISE * (share if summary.is_root else share**2) >= _ROUNDING).all())
