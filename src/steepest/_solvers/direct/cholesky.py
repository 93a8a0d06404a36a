"""The normal equations by Cholesky: X'X + ridge M'M = R'R, and w = R⁻¹ R'⁻¹ X'y."""

import numpy as np

from steepest._backend import EPS, Array
from steepest._solvers.algebra import certain_cholesky, product
from steepest._solvers.direct.own_ridges import OwnRidges
from steepest._solvers.direct.seminormal import Factor
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Dependence


def by_cholesky(
    gram: Gram, mean: Array, options: SolverOptions, most_vif: float, ridges: Array | None = None
) -> Factor | None:
    """None unless every variance inflation is below `most_vif` and the rank is beyond doubt.

    `ridges` gives each target its own, and then the options have the least of them.
    """
    n = gram.features
    cross = gram.matrix
    if not options.intercept:
        cross = cross + np.outer(gram.weight * mean[:n], mean)
    A = cross[:, :n]
    uncentred_squares = A.diagonal().copy()
    if options.intercept:
        uncentred_squares += gram.weight * mean[:n] ** 2

    varies = (A.diagonal() > EPS**2 * uncentred_squares) & np.isfinite(gram.eps)
    constant = np.flatnonzero(~varies)
    if len(constant):
        if options.M is not None:
            return None
        A = A.copy()
        A[constant] = A[:, constant] = 0
        A[constant, constant] = 1
        uncentred_squares[constant] = 0
    own = None
    if ridges is not None:
        A = A.copy()
        A[constant, constant] = A.diagonal().max()  # which leaves the condition as it is
        if (own := OwnRidges.of(A, ridges)) is None:
            return None
    if options.ridge and options.M is not None:
        A = A + options.ridge * product(options.M.T, options.M)
    squares = A.diagonal() + (options.ridge if options.M is None else 0)

    noise_squares = uncentred_squares * np.where(varies, gram.eps, 0) ** 2
    noise = None if options.ridge else noise_squares
    found = certain_cholesky(A.T, squares, most_vif, noise, diagonal=squares)
    if found is None:
        return None
    T, vif = found
    # Σ vif is at least 1 / σ_min², and n at least σ_max², of the unit-scaled columns.
    if not float(vif.sum()) * n * options.tol**2 < 1:
        return None

    dependence = None
    if len(constant):
        T = T[:, varies]
        dependence = Dependence(constant=tuple(constant.tolist()))
    right = cross[:, n:].T
    w = own.solve(right * varies) * varies if own else product(product(right, T), T.T)
    return Factor(T, w, np.sqrt(squares), vif, "cholesky", dependence, own_ridges=own)
