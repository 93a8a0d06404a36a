"""The normal equations by Cholesky: X'X + ridge M'M = R'R, and w = R⁻¹ R'⁻¹ X'y."""

import numpy as np

from steepest._backend import EPS, Array
from steepest._solvers.algebra import inverse_cholesky, product
from steepest._solvers.direct.seminormal import Factor
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Dependence
from steepest._solvers.tolerances import MOST_NOISE


def by_cholesky(gram: Gram, mean: Array, options: SolverOptions, most_vif: float) -> Factor | None:
    """None unless every variance inflation is below `most_vif` and the rank is beyond doubt."""
    n = gram.features
    cross = gram.matrix
    if not options.intercept:
        cross = cross + np.outer(gram.weight * mean[:n], mean)
    A = cross[:, :n].copy()
    uncentred_squares = A.diagonal().copy()
    if options.intercept:
        uncentred_squares += gram.weight * mean[:n] ** 2

    varies = (A.diagonal() > EPS**2 * uncentred_squares) & np.isfinite(gram.eps)
    constant = np.flatnonzero(~varies)
    if len(constant):
        if options.M is not None:
            return None
        A[constant] = A[:, constant] = 0
        A[constant, constant] = 1
        uncentred_squares[constant] = 0
    _add_ridge(A, options)
    squares = A.diagonal().copy()

    T = inverse_cholesky(A.T)
    if T is None:
        return None
    variances = np.einsum("ij,ij->i", T, T)
    vif = variances * squares
    # Σ vif is at least 1 / σ_min², and n at least σ_max², of the unit-scaled columns.
    if not (vif.max() < most_vif and float(vif.sum()) * n * options.tol**2 < 1):
        return None
    noise_squares = uncentred_squares * np.where(varies, gram.eps, 0) ** 2
    if not options.ridge and variances.dot(noise_squares) >= MOST_NOISE**2:
        return None

    dependence = None
    if len(constant):
        T = T[:, varies]
        dependence = Dependence(constant=tuple(constant.tolist()))
    w = product(product(cross[:, n:].T, T), T.T)
    return Factor(T, w, np.sqrt(squares), vif, "cholesky", dependence)


def _add_ridge(A: Array, options: SolverOptions) -> None:
    """A += ridge M'M."""
    if not options.ridge:
        return
    if options.M is None:
        A[np.diag_indices_from(A)] += options.ridge
    else:
        A += options.ridge * product(options.M.T, options.M)
