"""What dependent features leave open, for one fit or for a stack of them.

Along a null direction, the slopes move and the fitted values do not. Every array may have a leading
axis of fits. `null` is (n, d), and may be filled up with columns of zeros.
"""

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers import tolerances
from steepest._solvers.batch.solutions import are_unit_vectors


def null_moves(null: Array, centre: Array, M: Array | None) -> Array:
    """(n + 1, d): how each direction moves the user's [coef intercept]; 0 if only by rounding."""
    centre = centre[..., None, :]
    moves = np.concatenate([null, -centre @ null], axis=-2)
    terms = np.concatenate([np.abs(null), np.abs(centre) @ np.abs(null)], axis=-2)
    if M is not None:
        moves, terms = M @ moves, np.abs(M) @ terms
    return np.where(np.abs(moves) > tolerances.ESTIMABLE * terms, moves, 0)


def redundant_coefficients(null: Array, centre: Array, M: Array | None) -> Numbers:
    """(n + 1,): those of [coef intercept] that have no standard error."""
    moved = null_moves(null, centre, M) != 0
    if M is None:
        moved[..., -1, :] &= ~are_unit_vectors(null)  # the slopes of constants are held at zero
    redundant: Numbers = moved.any(axis=-1)
    return redundant


def breaks_dependence(
    centred: Array, null: Array, mean: Array, deviation: Array, noise: Array | float
) -> Numbers:
    """Which of these rows, (m, n), break a dependence of the fitted rows, so are not estimable.

    `mean` and `deviation` are those of the fitted rows, and `noise` is the features' rounding.
    """
    rounding = 2 * tolerances.MEAN_ROUNDINGS * noise * np.hypot(mean, deviation)
    slack = tolerances.SAME_DATA * deviation + rounding
    allowed = (tolerances.SAME_DATA * np.abs(centred) + slack[..., None, :]) @ np.abs(null)
    return np.asarray((np.abs(centred @ null) > allowed).any(axis=-1))
