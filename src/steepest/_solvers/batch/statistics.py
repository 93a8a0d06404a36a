"""R² and standard errors of many fits at once, each as a `Model` would have them.

M is (g, n + 1, n + 1), from each fit's basis to the user's coefficients, or None without terms.
"""

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._solvers import tolerances
from steepest._solvers.batch.solutions import Details, Solutions
from steepest._solvers.options import SolverOptions


@np.errstate(all="ignore")
def r2(fits: Solutions, details: Details, options: SolverOptions, M: Array | None) -> Array:
    """With an intercept, this does not read the roots."""
    n = fits.theta.shape[2] - 1
    total, of_mean = details.norms[:, n:], np.sqrt(details.weight)[:, None] * details.mean[:, n:]
    if not options.intercept:
        about_mean = _has_constant(fits, details, options.ridge, M)
        total = np.where(about_mean[:, None], total, np.hypot(total, of_mean))
    unexplained = np.square(_residual_norm(fits, details) / total)
    unexplained[total <= EPS * np.abs(of_mean)] = np.nan
    return 1 - unexplained


@np.errstate(all="ignore")
def stderr(fits: Solutions, details: Details, options: SolverOptions, M: Array | None) -> Array:
    if options.ridge:
        return np.full(fits.theta.shape, np.nan)
    roots, n = details.roots, fits.theta.shape[2] - 1
    kept = (np.arange(n) < fits.rank[:, None])[:, None]
    centre = details.mean[:, None, :n] * options.intercept
    moves, of_mean = _moves(roots * kept, -centre, M), details.weight**-0.5 * options.intercept
    norms = _norms(moves)
    norms[:, n] = np.hypot(norms[:, n], of_mean) if options.intercept else np.nan
    divisor = fits.rows - fits.rank - options.intercept
    if details.meat is not None and details.decay_counts is not None:
        unit = np.pad(moves, [(0, 0), (0, 0), (0, 1)])
        unit[:, n, n] = of_mean
        unit /= norms[:, :, None]
        norms *= np.sqrt(np.einsum("gij,gij->gi", unit @ details.meat, unit))
        divisor = details.decay_counts[:, 1]

    short = np.flatnonzero(fits.rank < n)
    null = roots[short] * ~kept[short]
    moved = null_moves(null, centre[short], None if M is None else M[short]) != 0
    if M is None:
        moved[:, n] &= ~are_unit_vectors(null)  # the slopes of constants are held at zero
    norms[short] = np.where(moved.any(axis=2), np.nan, norms[short])

    sigma = _residual_norm(fits, details) / np.sqrt(np.where(divisor > 0, divisor, np.nan))[:, None]
    errors: Array = sigma[:, :, None] * norms[:, None]
    return errors


def null_moves(null: Array, centre: Array, M: Array | None) -> Array:
    """How each null direction moves the user's [coef intercept], or 0 if only by rounding.

    `null` is (g, n, d), and `centre` (g, 1, n).
    """
    moves = _moves(null, -centre, M)
    terms = _moves(np.abs(null), np.abs(centre), None if M is None else np.abs(M))
    return np.where(np.abs(moves) > tolerances.ESTIMABLE * terms, moves, 0)


def _moves(directions: Array, to_intercept: Array, M: Array | None) -> Array:
    """Column j moves [coef intercept] along direction j of the slopes."""
    moves = np.concatenate([directions, to_intercept @ directions], axis=1)
    return moves if M is None else M @ moves


def are_unit_vectors(columns: Array) -> Numbers:
    found: Numbers = (np.count_nonzero(columns, axis=-2) == 1) & (columns.sum(axis=-2) == 1)
    return found


def _residual_norm(fits: Solutions, details: Details) -> Array:
    return fits.residual_norm * (fits.weight_unit / details.weight_unit)[:, None]


def _norms(rows: Array) -> Array:
    """Along the last axis, at any magnitude."""
    norms: Array = np.sqrt(np.einsum("...j,...j", rows, rows))
    extreme = (norms < tolerances.SMALLEST_NORM) | (norms > tolerances.LARGEST_NORM)
    norms[extreme] = np.hypot.reduce(rows[extreme], axis=-1, initial=0)
    return norms


def _has_constant(fits: Solutions, details: Details, ridge: float, M: Array | None) -> Numbers:
    """Whether the features can make a constant, as _inference/constant.py decides it."""
    n, root_weight = fits.theta.shape[2] - 1, np.sqrt(details.weight)[:, None]
    mean, deviation = details.mean[:, :n], details.norms[:, :n] / root_weight
    found: Numbers = n > fits.rows if ridge else fits.rank == fits.rows
    found |= (deviation < EPS * np.abs(mean)).any(axis=1)

    # A bound on the share of 1 that the features explain rules out most fits.
    T, penalty, unpenalised = details.roots, None, 1.0
    if ridge:
        penalty = T if M is None else M[:, :n, :n] @ T
        penalty = penalty * (np.sqrt(ridge) / details.weight_unit)[:, None, None]
        unpenalised = 1 - np.einsum("gij,gij->g", penalty, penalty)
    u = np.einsum("gi,gij->gj", mean * root_weight, T)
    at = np.flatnonzero(~found & (np.einsum("gj,gj->g", u, u) > unpenalised / 2))
    if not len(at):
        return found
    mean, deviation, root_weight = mean[at], deviation[at], root_weight[at]
    rank, kept = fits.rank[at], (np.arange(n) < fits.rank[at, None])[:, None]

    T = T[at] * kept
    vif = 1 + np.square(_norms(T) * np.hypot(mean, deviation) * root_weight).max(axis=1, initial=0)
    cheap = fits.rows[at] * n <= tolerances.CHEAP_PASS
    limit = np.where(cheap, tolerances.CHOLESKY_VIF_WHEN_CHEAP, tolerances.CHOLESKY_VIF)
    growth = np.where((vif > 1 + limit) | (rank < n), np.sqrt(vif), vif)
    error = np.fmin(tolerances.MOST_LEVERAGE_ERROR, tolerances.LEVERAGE_ROUNDINGS * EPS * growth)
    if penalty is not None:  # the inverse root of X'X alone
        penalty = np.nan_to_num(penalty[at] * kept)
        shares, V = np.linalg.eigh(np.eye(n) - penalty.swapaxes(1, 2) @ penalty)
        shares = np.where(shares > 10 * error[:, None], shares, np.inf)
        T, error = T @ V / np.sqrt(shares)[:, None], error / shares.min(axis=1, initial=1)

    # Regress 1 on the features. |u|² is the share of it that they explain.
    T *= root_weight[:, None]
    u = np.einsum("gi,gij->gj", mean, T)
    parts = np.abs(np.einsum("gij,gj->gi", T, u)) * deviation
    room = (1 + tolerances.SAME_DATA) * parts.sum(axis=1) + error
    cancels = 2 * parts.max(axis=1, initial=0) <= room
    found[at] = cancels & (1 - np.square(u).sum(axis=1) <= error)
    return found
