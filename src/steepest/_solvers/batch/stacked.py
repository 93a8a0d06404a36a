"""A fit for each key of a `GramStack`.

A key's root is a few rows with its centred cross-products, so the pass over groups of rows fits it
through the origin. The means then give the intercept. The general solver takes the fits in doubt.
"""

from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.reference.groups import GroupRuns
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._progress import Progress
from steepest._solvers import tolerances
from steepest._solvers.batch.general import (
    as_the_dual,
    cap_ranks,
    empty_solutions,
    forget,
    part,
    put,
)
from steepest._solvers.batch.group_pass import (
    FOR_FEATURES,
    FOR_PENALTIES,
    FOR_TERMS,
    MOST_FEATURES,
    room_for_the_pass,
    run_pass_again,
    with_penalty,
)
from steepest._solvers.batch.singular import solve_singular
from steepest._solvers.batch.solutions import FitStatistics, Solutions
from steepest._solvers.gram_stack import GramStack
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, substitution
from steepest._solvers.span import Span

_RUN_NUMBERS = 1 << 19  # in the roots of the keys that are solved together


class Bases(NamedTuple):
    """The `Basis` of each key."""

    terms: Span
    scale: Array  # (g, inputs)
    shift: Array


def solve_stack(
    stack: GramStack,
    bases: Bases | None,
    options: SolverOptions,
    statistics: FitStatistics,
    min_rows: int = 1,
) -> Solutions:
    """With their errors and their details. A key with fewer than `min_rows` rows gets NaN.

    The slopes of a fit of short rank may be the shortest in the basis, and not in the user's units.
    """
    count, n, p = len(stack.rows), stack.features, stack.root.shape[1]
    inputs = View((), 0, n if bases is None else bases.scale.shape[1])
    like, span = Dataset(inputs, np.empty((0, p - n))), None if bases is None else bases.terms
    unit = weight_unit(float(stack.heaviest.max()))
    solutions = empty_solutions(count, like, span, "details", unit)
    step = max(1, _RUN_NUMBERS // ((n + 2) * p))
    with Progress("fitting the groups") as progress:
        for begin in range(0, count, step):
            run = slice(begin, min(begin + step, count))
            fits = part(solutions, run)
            certain, M = np.zeros(len(fits.rows), bool), None
            if bases is not None:
                M = substitution(bases.terms, bases.scale[run], bases.shift[run])
            if n <= MOST_FEATURES:
                certain = _solve_run(stack, run, M, options, fits)
            fits.rows[:] = stack.rows[run]
            if bases is None:
                as_the_dual(fits, fits.details, options)
            too_few = fits.rows < min_rows
            forget(fits, fits.details, np.flatnonzero(too_few | ~certain))
            _add_statistics(fits, M, options, statistics)
            for i in (begin + np.flatnonzero(~certain & ~too_few)).tolist():
                basis = bases and Basis(inputs.cols, bases.terms, bases.scale[i], bases.shift[i])
                of_slopes = None if M is None else M[i - begin, :-1, :-1]
                solution = least_squares(stack.gram(i), options._replace(M=of_slopes))
                if options.ridge and of_slopes is not None:
                    _clear_idle_slopes(solution, of_slopes)
                put(solutions, i, solution, basis, options, statistics)
                progress.update(i / count)
            progress.update(run.stop / count)
    if bases is not None and solutions.details is not None:
        solutions.details.scale, solutions.details.shift = bases.scale, bases.shift
    return solutions


@np.errstate(all="ignore")
def _solve_run(
    stack: GramStack, run: slice, M: Array | None, options: SolverOptions, fits: Solutions
) -> Numbers:
    """Fill in all but the statistics. Returns a mask of the fits that are beyond doubt."""
    details, n, unit, intercept = fits.details, stack.features, fits.weight_unit, options.intercept
    assert details is not None
    rows, weight = stack.rows[run], stack.weights(unit, run)
    mean, root_weight = stack.shift[run] + stack.offset[run], np.sqrt(weight)[:, None]

    # Each root gains a row: its mean if there is no intercept, and else zeros, lest it be empty.
    bounds = stack.bounds[run.start : run.stop + 1]
    root, bounds = stack.root[bounds[0] : bounds[-1]], bounds - bounds[0]
    root = np.insert(root if unit == 1 else root / unit, bounds[1:], 0, axis=0)
    bounds += np.arange(len(bounds))
    norms = np.sqrt(np.add.reduceat(root * root, bounds[:-1]))
    if not intercept:
        root[bounds[1:] - 1] = root_weight * mean
    data = Dataset(View.of(root[:, :n]), root[:, n:])
    certain = _fit_roots(data, GroupRuns(bounds), rows - intercept, options, M, fits)

    # The pass saw no means, so it knows neither their size nor the rounding that comes with it.
    uncentred = np.hypot(norms, root_weight * mean)
    certain &= (uncentred < tolerances.LARGEST_NORM).all(axis=1)
    certain &= ((uncentred > tolerances.SMALLEST_NORM) | (mean == 0)).all(axis=1)
    certain &= weight > tolerances.SMALLEST_NORM
    if not options.ridge:
        rounding = np.broadcast_to(stack.eps, (len(stack.rows), n))[run] * uncentred[:, :n]
        T = details.inverse_roots(fits.rank)
        spreads = np.sqrt(np.einsum("gij,gij->gi", T, T))
        certain &= np.square(spreads * rounding).sum(axis=1) < tolerances.PLAIN_NOISE**2
        rounding += tolerances.SVD_ROUNDING * uncentred[:, :n]  # as much as the QRs left
        _clean_null_vectors(details.roots, fits.rank, spreads, rounding)
        fits.residual_norm[rows == fits.rank + intercept] = 0

    if intercept:
        fits.theta[..., n] = mean[:, n:] - np.einsum("gkj,gj->gk", fits.theta[..., :n], mean[:, :n])
    details.theta[:], details.weight[:] = fits.theta, weight
    details.mean[:], details.norms[:] = mean, norms
    details.log_weights[:] = stack.log_weights[run]
    if_uniform = stack.heaviest[run] / unit / unit * rows
    details.uniform_weights[:] = np.isclose(if_uniform, weight, rtol=1e-9, atol=0)
    if M is not None:
        fits.theta[:] = np.einsum("gij,gkj->gki", M, fits.theta)
    return certain


def _fit_roots(
    data: Dataset,
    groups: GroupRuns,
    freedom: Numbers,
    options: SolverOptions,
    M: Array | None,
    fits: Solutions,
) -> Numbers:
    """Fit through the origin rows that stand for `freedom` others. Returns a mask of the certain.

    The fits get only their slopes, ranks, residual norms and roots.
    """
    room = room_for_the_pass(fits, fits.details)._replace(stderr=None)
    ridge = options.ridge_in(fits.weight_unit)
    limits = FOR_FEATURES if M is None else FOR_TERMS
    if ridge and M is not None:
        groups = with_penalty(groups, ridge, M)
        return backend().fit_groups(*data.arrays, groups, 0, False, FOR_PENALTIES, room)
    certain = backend().fit_groups(*data.arrays, groups, ridge, False, limits, room)
    if not ridge and data.X.cols and len(doubtful := np.flatnonzero(~certain)):
        certain[run_pass_again(data, groups, doubtful, False, None, room)] = True
        room.rows[:] = freedom
        if len(doubtful := doubtful[~certain[doubtful]]):
            certain[solve_singular(data, groups, doubtful, False, room)] = True
    return certain


def _clear_idle_slopes(solution: Solution, M: Array) -> None:
    """Terms that are zero have slopes of exactly 0, unless the ridge ties them to other terms.

    No rows are left to refine them by, and the way back would magnify their rounding.
    """
    n = len(M)
    idle = (solution.norms[:n] == 0) & (solution.mean[:n] == 0)
    if not (M[:, idle].any(axis=1) & M[:, ~idle].any(axis=1)).any():
        solution.theta[:, np.flatnonzero(idle)] = 0


def _clean_null_vectors(roots: Array, rank: Numbers, spreads: Array, rounding: Array) -> None:
    """Rounding E moves entry j of a null vector v by up to spreads[j] |E v|. Any less is 0."""
    n = roots.shape[1]
    short = np.flatnonzero(rank < n)
    sizes = np.abs(own := roots[short])
    errors = spreads[short, :, None] * (rounding[short, None] @ sizes)
    own[(sizes < errors) & (np.arange(n) >= rank[short, None, None])] = 0
    roots[short] = own


def _add_statistics(
    fits: Solutions, M: Array | None, options: SolverOptions, statistics: FitStatistics
) -> None:
    assert fits.details is not None and fits.stderr is not None
    fits.r2[:] = statistics.r2(fits, fits.details, M)
    fits.stderr[:] = statistics.stderr(fits, fits.details, M)
    cap_ranks(fits, options)
