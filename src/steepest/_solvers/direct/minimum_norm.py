"""Of all the solutions w + N c, where N holds the null vectors, the one of least |M w|."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from steepest._backend import Array
from steepest._solvers.algebra import column_norms, product
from steepest._solvers.direct.augmented import AugmentedSystem
from steepest._solvers.direct.seminormal import Factor, NullProjection
from steepest._solvers.tolerances import LEAST_PREDICTION_TOL, PREDICTION_MARGIN, PROJECTIONS


def take_minimum_norm(
    factor: Factor, null: Array, M: Array | None, system: AugmentedSystem, prediction_tol: Array
) -> Factor:
    """In the user's units, or else in unit-scaled columns, but never at the expense of the fit.

    The cut directions are null only to within the cut-off, so a very long step along them changes
    the predictions.
    """
    allowed = np.maximum(
        PREDICTION_MARGIN * prediction_tol, LEAST_PREDICTION_TOL * system.target_norms
    )
    unit_scaled = np.diag(np.where(system.norms > 0, system.norms, 1))
    for metric in M, unit_scaled:
        projection = null_projection(null, metric)
        w = factor.w
        for _ in range(PROJECTIONS):
            w = projection(w)
        prediction_change = column_norms(product(system.A, (w - factor.w).T))
        if (prediction_change <= allowed).all():
            return replace(factor, w=w, projection=projection)
    return factor


def null_projection(null: Array, M: Array | None) -> NullProjection:
    """LU with pivoting, M N = L U, gives the span a well-conditioned basis (Peters-Wilkinson)."""
    L, U = scipy.linalg.lu(null if M is None else M @ null, permute_l=True)
    pseudoinverse = np.linalg.solve(L.T @ L, L.T)
    if M is None:
        return NullProjection(L, pseudoinverse)
    basis = scipy.linalg.solve_triangular(U, null.T, trans="T").T
    return NullProjection(basis, pseudoinverse @ M)
