"""The coefficients and the predictions that the own rows of one of many fits leave open.

Along a null direction, the slopes move and the fitted values do not. A direction that is null in
all the rows, such as that of a full set of dummies, is a matter of coding. Every fit settles it as
`fit` does, by the shortest slopes, so their coefficients compare. Any other leaves the coefficients
that it moves undetermined.
"""

from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._inference.dependence import breaks_dependence, null_moves
from steepest._solvers import tolerances
from steepest._solvers.batch.general import in_runs
from steepest._solvers.batch.solutions import Solutions
from steepest._solvers.result import Solution, null_directions
from steepest._solvers.span import Span

_GATHERED_NUMBERS = 1 << 20  # of the null spaces that are copied for the rows at hand


class NullSpaces(NamedTuple):
    """Of s fits, each in its own basis."""

    null: Array  # (s, n, d), filled up with columns of zeros
    mean: Array  # (s, n)
    deviation: Array  # (s, n)

    @classmethod
    def among(cls, fits: Solutions, which: Numbers | slice) -> "NullSpaces":
        details, n = fits.details, fits.features
        assert details is not None
        deviation = details.norms[which, :n] / np.sqrt(details.weight[which])[:, None]
        return cls(details.null_spaces(fits.rank, which), details.mean[which, :n], deviation)

    @np.errstate(all="ignore")
    def are_broken(self, rows: Array, fits: Numbers, noise: Array | float) -> Numbers:
        """Whether each row breaks a dependence of the rows of its own fit."""
        broken = np.empty(len(rows), bool)
        step = max(1, _GATHERED_NUMBERS // max(1, self.null[0].size))
        for begin in range(0, len(rows), step):
            run = slice(begin, begin + step)
            null, mean, deviation = (
                self if len(self.null) == 1 else (each[fits[run]] for each in self)
            )
            centred = (rows[run] - mean)[:, None]  # one row for each fit
            broken[run] = breaks_dependence(centred, null, mean, deviation, noise)[:, 0]
        return broken


@np.errstate(all="ignore")
def open_rows(solution: Solution, X: View) -> Numbers:
    """The rows of X, which is expanded, whose predictions one of many fits leaves open."""
    broken, n = np.zeros(X.rows, bool), X.cols
    if solution.dependence is None:
        return broken
    null = null_directions(solution.dependence, n)
    mean, deviation = solution.mean[:n], solution.norms[:n] / np.sqrt(solution.weight)
    for rows, block in X.blocks():
        broken[rows] = breaks_dependence(block - mean, null, mean, deviation, X.noise())
    return broken


def common_moves(whole: Solutions, span: Span | None, intercept: bool) -> Array:
    """(n + 1, d): how the null directions of the fit of all the rows move [coef intercept]."""
    ((_, _, _, M),) = in_runs(whole, span)
    moves: Array = _moves(whole, intercept, M)[0]
    return moves


def shorten_along(fits: Solutions, span: Span, intercept: bool, common: Array) -> None:
    """Make the user's slopes shortest along `common_moves`, and each fit's own follow them."""
    common = common / np.abs(common[:-1]).max(axis=0)
    to_steps = (common @ np.linalg.pinv(common[:-1])).T
    for _, some, details, M in in_runs(fits, span):
        steps = np.nan_to_num(some.theta[..., :-1] @ to_steps)
        own, moves = (np.nan_to_num(_moves(some, intercept, each)) for each in (None, M))
        size = np.abs(moves[:, :-1]).max(axis=1, keepdims=True, initial=0)
        size[size == 0] = 1
        some.theta[:] -= steps
        to_own = (own / size) @ np.linalg.pinv(moves[:, :-1] / size)
        details.theta[:] -= steps[..., :-1] @ to_own.swapaxes(1, 2)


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
    return null_moves(spaces.null, spaces.mean * intercept, M)
