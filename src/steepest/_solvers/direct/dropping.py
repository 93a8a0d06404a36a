"""Of all the solutions w + N c, where N holds the null vectors, the one that R's `lm` gives.

A feature is dropped if the earlier ones explain it, which is if it is the last that some null
vector moves. Exactly one solution has the user's coefficients, M w, at zero for all of those.
"""

from dataclasses import replace

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers.algebra import product
from steepest._solvers.direct.seminormal import NullProjection
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution, null_directions
from steepest._solvers.tolerances import ESTIMABLE, PROJECTIONS


def drop_redundant(solution: Solution, options: SolverOptions) -> Solution:
    """The same fitted values, from only the features that the earlier ones do not explain."""
    slopes, M = solution.theta[:, :-1], options.M
    n = slopes.shape[1]
    null = null_directions(solution.dependence, n)
    if not null.size:
        return solution
    mean, norms = solution.mean[:n], solution.norms[:n]
    if not options.intercept:
        norms = np.hypot(norms, np.sqrt(solution.weight) * mean)
    dropped = _last_moved(_without_slight_entries(null, norms), M)

    w = to_zero(slopes, dropped, null, M)
    coef = w if M is None else product(w, M.T)
    coef[:, dropped] = 0
    intercepts = solution.theta[:, -1] + (slopes - w) @ (mean * options.intercept)
    return replace(
        solution,
        theta=np.column_stack([w, intercepts]),
        user_coef=None if M is None else coef,
        dropped_features=dropped,
    )


def to_zero(w: Array, dropped: Numbers, null: Array, M: Array | None) -> Array:
    """Each row of w, moved along the null vectors until the dropped entries of M w are zero."""
    rows = np.equal.outer(np.flatnonzero(dropped), range(len(null))).astype(float)
    if M is not None:  # its rows may be all but parallel, so each is freed of the others' terms
        rows[:, ~dropped] = np.linalg.solve(
            M[np.ix_(dropped, dropped)], M[np.ix_(dropped, ~dropped)]
        )
    projection = NullProjection(null, np.linalg.solve(product(rows, null), rows).astype(float))
    for _ in range(PROJECTIONS):
        w = projection(w)
    return w


def _without_slight_entries(null: Array, norms: Array) -> Array:
    """To drop a feature that has next to no share in a dependence would leave a near one."""
    shares = np.abs(null) * np.where(norms > 0, norms, 1)[:, None]
    largest = shares.max(axis=0)
    return np.where(shares > ESTIMABLE * largest, null / largest, 0)


def _last_moved(null: Array, M: Array | None) -> Numbers:
    """The pivots of Gaussian elimination on M N, from its last row up. `null` is overwritten."""
    found = np.zeros(len(null), bool)
    for j in reversed(range(len(null))):
        moves = null[j] if M is None else _moves(M[j], null)
        moving = np.flatnonzero(moves)
        if not moving.size:
            continue
        found[j] = True
        pivot = np.abs(moves).argmax()
        support = np.flatnonzero(null[:, pivot])
        block = np.ix_(support, moving)
        before = null[block]
        # This also clears the pivot's own vector, which is then used up.
        after = before - np.outer(null[support, pivot], moves[moving] / moves[pivot])
        null[block] = np.where(np.abs(after) > ESTIMABLE * np.abs(before), after, 0)
    return found


def _moves(row: Array, null: Array) -> Array:
    """How each null vector moves one of the user's coefficients; 0 if only by rounding."""
    used = np.flatnonzero(row)
    terms = row[used, None] * null[used]
    moves = terms.sum(axis=0)
    return np.where(np.abs(moves) > ESTIMABLE * np.abs(terms).sum(axis=0), moves, 0)
