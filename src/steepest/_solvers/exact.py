"""Exact least squares: factor the summary, then refine against the data if that gains digits."""

import math
import sys
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from steepest._solvers.algebra import check_range
from steepest._solvers.dual import solve_dual
from steepest._solvers.factor import Options, by_cholesky, by_qr
from steepest._solvers.refine import Estimate
from steepest._solvers.solution import Solution
from steepest._solvers.summary import Data, Summary, sharpen, summarise

CHEAP_PASS = 1 << 17  # numbers; up to here a pass is nearly free, and every digit is won
_MOST_TARGETS = 256  # in one summary, which also holds their products with each other

# Standard errors from a Cholesky factor lose the digits of the variance inflation.
_INFLATION_WHEN_CHEAP, _INFLATION = 1e4, 1e7


def fit_exact(data: Data, options: Options) -> Solution:
    if data.weights is not None and not 1e-30 < (largest := data.weights.max()) < 1e30:
        return _fit_with_ordinary_weights(data, options, 2.0 ** (math.frexp(largest)[1] // 2))
    if options.M is None and data.X.cols > data.rows:
        return solve_dual(data, options)
    if len(groups := target_groups(data)) > 1:
        return join_targets(fit_exact(group, options) for group in groups)
    return solve(summarise(data), options, data)


def target_groups(data: Data) -> list[Data]:
    """The data, split by targets if there are too many for one summary."""
    size = max(_MOST_TARGETS, data.X.cols)
    if data.Y.ndim == 1 or data.Y.shape[1] <= size:
        return [data]
    return [data._replace(Y=data.Y[:, j : j + size]) for j in range(0, data.Y.shape[1], size)]


def join_targets(solutions: Iterable[Solution]) -> Solution:
    """One solution from those of several groups of targets on the same features."""
    first = next(solutions := iter(solutions))
    n = first.theta.shape[1] - 1
    parts = [(first.theta, first.mean, first.norms, first.residual_norm)]
    parts += ((s.theta, s.mean[n:], s.norms[n:], s.residual_norm) for s in solutions)
    theta, mean, norms, residual_norm = map(np.concatenate, zip(*parts, strict=True))
    return replace(first, theta=theta, mean=mean, norms=norms, residual_norm=residual_norm)


def _fit_with_ordinary_weights(data: Data, options: Options, unit: float) -> Solution:
    """Weights such as likelihoods can be anywhere in the range. They are about `unit`²."""
    assert data.weights is not None
    ridge = min(options.ridge / unit / unit, sys.float_info.max)
    found = fit_exact(
        data._replace(weights=data.weights / unit / unit), options._replace(ridge=ridge)
    )
    return replace(
        found,
        weight=found.weight * unit * unit,
        norms=found.norms * unit,
        residual_norm=found.residual_norm * unit,
        inverse_root=None if found.inverse_root is None else found.inverse_root / unit,
    )


def solve(summary: Summary, options: Options, data: Data | None = None) -> Solution:
    """Without `data`, as for a stream, the answer is as good as the summary."""
    mean, norms = summary.shift + summary.offset, summary.norms()
    cheap = summary.rows * summary.features <= CHEAP_PASS
    factor = None
    if not summary.is_root:
        factor = by_cholesky(summary, mean, options, _INFLATION_WHEN_CHEAP if cheap else _INFLATION)
    elif (np.abs(np.log10(norms[norms > 0])) > 100).any():
        data = None  # products of such data would leave float64's range
    if factor is None:
        summary = summary if data is None else sharpen(summary, data)
        with np.errstate(over="ignore", invalid="ignore"):
            factor = by_qr(summary, mean, options)
        check_range(factor.w, factor.inverse_root)

    estimate = Estimate(summary, mean, norms, factor, options)
    if data is not None:
        estimate.refine(data, to_the_limit=cheap)
        if cheap and estimate.condition > 1e5 and not options.ridge:
            estimate.refine_inverse(data)
    return Solution(
        estimate.theta,
        factor.solver,
        factor.inverse_root.shape[1],
        summary.rows,
        summary.weight,
        mean,
        norms,
        estimate.residual_norm(),
        factor.inverse_root,
        factor.dependence,
    )
