"""The uncertainty of the mean at new rows: σ² |z|², or σ² |S'z|² if the covariance is robust."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._inference.covariance import Sandwich
from steepest._inference.scores import whitened_fit
from steepest._inference.split import Split
from steepest._inference.whitening import Whitening
from steepest._solvers import tolerances
from steepest._solvers.algebra import product

_PASS_WORK = 1 << 22  # multiplications, which repay setting up a pass
_RUN_NUMBERS, _MIN_RUN_ROWS = 1 << 18, 1 << 12  # of the variances that passes write at a time
_BLOCK_NUMBERS = 1 << 18  # of S'z, for several targets at a time


def variances_of_mean(
    fit: Whitening, sandwich: Sandwich | None, X: View, least: float
) -> Iterator[tuple[slice, Array]]:
    """Runs of rows with their variances, (1 or k, rows), in units of σ². NaN where undefined.

    So is one whose root is under `least` times the classical one.
    """
    repays_passes = X.rows > X.cols and X.rows * X.cols * fit.size > _PASS_WORK
    return (_by_passes if repays_passes else _by_blocks)(fit, sandwich, X, least)


def _by_blocks(
    fit: Whitening, sandwich: Sandwich | None, X: View, least: float
) -> Iterator[tuple[slice, Array]]:
    """With each z written out."""
    for rows, centred in fit.centred_blocks(X):
        z = fit.whiten(centred)
        classical = np.einsum("ij,ij->j", z, z)
        variance = classical[None] if sandwich is None else _robust_variances(sandwich.roots, z)
        if least:
            variance[variance < least**2 * classical] = np.nan
        if fit.null.size:
            variance[:, fit.not_estimable(centred, X.noise())] = np.nan
        if sandwich is not None and sandwich.lone.size:
            variance[:, sandwich.rests_on_lone_rows(z, fit.leverage_error)] = np.nan
        yield rows, variance


def _robust_variances(roots: Array, z: Array) -> Array:
    variance, step = np.empty((len(roots), z.shape[1])), 1 + _BLOCK_NUMBERS // max(1, z.size)
    for first in range(0, len(roots), step):
        mapped = roots[first : first + step].swapaxes(1, 2) @ z
        np.einsum("tij,tij->tj", mapped, mapped, out=variance[first : first + step])
    return variance


def _by_passes(
    fit: Whitening, sandwich: Sandwich | None, X: View, least: float
) -> Iterator[tuple[slice, Array]]:
    """As leverages, which keep the rows sparse. Rows in any doubt go to `_by_blocks`."""
    whitened = whitened_fit(fit, np.ones(len(fit.solution.theta))).of_targets(slice(0))
    plain = Split.of(whitened, X if isinstance(X, DesignMatrix) else DesignMatrix(X, []))
    robust = [] if sandwich is None else [Split.of(whitened, plain.X, S) for S in sandwich.roots]
    lone = None
    if sandwich is not None and sandwich.lone.size:
        lone = Split.of(whitened, plain.X, sandwich.lone)
    step = max(_MIN_RUN_ROWS, _RUN_NUMBERS // max(1, len(robust), fit.null.shape[1]))
    for begin in range(0, X.rows, step):
        rows = slice(begin, begin + step)
        classical = plain.leverages(rows)
        variance, doubtful = classical[None], ~np.isfinite(classical)
        if robust:
            variance = np.array([each.leverages(rows) for each in robust])
            doubtful |= (variance < tolerances.CANCELLED_VARIANCE * classical).any(axis=0)
        if lone:
            share = max(tolerances.NEGLIGIBLE_SHARE, fit.leverage_error) / 2
            doubtful |= np.abs(lone.leverages(rows)) > share**2 * classical
        if fit.null.size:
            doubtful |= _may_break_dependence(fit, X.take_rows(rows))
        if (again := np.flatnonzero(doubtful)).size:
            for part, found in _by_blocks(fit, sandwich, X.take_rows(begin + again), least):
                variance[:, again[part]] = found
        yield rows, variance


def _may_break_dependence(fit: Whitening, X: View) -> Numbers:
    """The rows that move along a null direction by half of the least that is allowed."""
    null, n = np.ascontiguousarray(fit.null.T), fit.features
    moves, _ = backend().predict(X, null, np.zeros(len(null)), fit.centre[:n].copy())
    deviation = fit.solution.norms[:n, None] / np.sqrt(fit.solution.weight)
    allowed = tolerances.SAME_DATA * product(np.abs(null), deviation)[:, 0]
    may_break: Numbers = (np.abs(moves) > allowed / 2).any(axis=1)
    return may_break
