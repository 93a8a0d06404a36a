"""The coefficients and the predictions that a fit's own rows leave open.

Along a null direction, the slopes move and the fitted values do not. A direction that is null in
all the rows, such as that of a full set of dummies, is a matter of coding. Every fit settles it as
`fit` does, by the shortest slopes, so their coefficients compare. Any other leaves the coefficients
that it moves undetermined.
"""

from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.batch.general import empty_solutions, in_runs, put, solve_one
from steepest._solvers.batch.solutions import Solutions
from steepest._solvers.batch.statistics import null_moves
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.span import Span

_GATHERED_NUMBERS = 1 << 20  # of the null spaces that are copied for the rows at hand


class NullSpaces(NamedTuple):
    """Of s fits, each in its own basis."""

    null: Array  # (s, n, d), filled up with columns of zeros
    mean: Array  # (s, n)
    deviation: Array  # (s, n)

    @classmethod
    def of(cls, null: Array, mean: Array, norms: Array, weight: Array) -> "NullSpaces":
        """`mean` and `norms` may have the targets' after the features'."""
        n = null.shape[1]
        return cls(null, mean[:, :n], norms[:, :n] / np.sqrt(weight)[:, None])

    @classmethod
    def among(cls, fits: Solutions, which: Numbers | slice) -> "NullSpaces":
        details, rank = fits.details, fits.rank[which]
        assert details is not None
        n = details.roots.shape[1]
        least = int(rank.min(initial=n))
        is_null = np.arange(least, n) >= rank[:, None, None]
        null = np.where(is_null, details.roots[which, :, least:], 0)
        return cls.of(null, details.mean[which], details.norms[which], details.weight[which])

    @np.errstate(all="ignore")
    def are_broken(self, rows: Array, fits: Numbers, noise: Array | float) -> Numbers:
        """Whether each row breaks a dependence of the rows of its fit, which say nothing of it."""
        same, broken = tolerances.SAME_DATA, np.empty(len(rows), bool)
        step = max(1, _GATHERED_NUMBERS // max(1, self.null[0].size))
        for run in (slice(i, i + step) for i in range(0, len(rows), step)):
            null, mean, deviation = (
                self if len(self.null) == 1 else (each[fits[run]] for each in self)
            )
            centred = rows[run] - mean
            rounding = 2 * tolerances.MEAN_ROUNDINGS * noise * np.hypot(mean, deviation)
            slack = same * (np.abs(centred) + deviation) + rounding
            moved, allowed = np.abs(centred[:, None] @ null), slack[:, None] @ np.abs(null)
            broken[run] = (moved > allowed).any(axis=(1, 2))
        return broken


def open_rows(solution: Solution, X: View) -> Numbers:
    """The rows of X, which is expanded, whose predictions one of many fits leaves open."""
    broken, found = np.zeros(X.rows, bool), solution.dependence
    if found is None:
        return broken
    null = np.equal.outer(range(X.cols), found.constant).astype(float)
    null = null if found.null is None else np.hstack([null, found.null])
    moments = solution.mean[None], solution.norms[None], np.array([solution.weight])
    spaces = NullSpaces.of(null[None], *moments)
    for rows, block in X.blocks():
        broken[rows] = spaces.are_broken(block, np.zeros(len(block), int), X.noise())
    return broken


def common_moves(data: Dataset, span: Span | None, options: SolverOptions) -> Array:
    """(n + 1, d): how the directions that are null in all the rows move [coef intercept].

    There are none if the rows are too few to show a dependence.
    """
    solution, basis = solve_one(data, span, options)
    if solution.solver == "dual" or solution.rows <= (solution.rank or 0) + options.intercept:
        return np.zeros((solution.theta.shape[1], 0))
    fits = empty_solutions(1, data, span, "roots")
    put(fits, 0, solution, basis, options)
    ((_, _, _, M),) = in_runs(fits, span)
    moves: Array = _moves(fits, options.intercept, M)[0]
    return moves


@np.errstate(all="ignore")
def undetermined(fits: Solutions, span: Span | None, intercept: bool, common: Array) -> Numbers:
    """(g, n + 1), for fits with roots. `common` is from `common_moves`."""
    found = np.empty((len(fits.rows), len(common)), bool)
    if common.size:
        common = common / np.abs(common[:-1]).max(axis=0)
        slopes = common[:-1]
        shares = np.linalg.solve(slopes.T @ slopes, slopes.T)  # which keeps every exact zero
    for run, some, _, M in in_runs(fits, span):
        moves = _moves(some, intercept, M)
        terms = np.abs(moves)
        if common.size:  # what is left of each move once the slopes are made shortest again
            terms += np.abs(common) @ (np.abs(shares) @ terms[:, :-1])
            moves -= common @ (shares @ moves[:, :-1])
        found[run] = (np.abs(moves) > tolerances.ESTIMABLE * terms).any(axis=2)
    return found


def _moves(fits: Solutions, intercept: bool, M: Array | None) -> Array:
    spaces = NullSpaces.among(fits, slice(None))
    return null_moves(spaces.null, spaces.mean[:, None] * intercept, M)
