"""Features that are well conditioned but for exact dependencies, by Cholesky with pivoting.

Cross-products cannot tell a dependence from a near one, but one look at the rows can. If X v is
mere rounding for each null vector v, the Gram's factor is all that a QR would have found.
"""

import math

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import (
    QR_MATRICES,
    certain_cholesky,
    check_memory,
    invert_upper,
    pivoted_cholesky,
    product,
)
from steepest._solvers.direct.minimum_norm import null_projection
from steepest._solvers.direct.seminormal import Factor, NullProjection
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Dependence
from steepest._solvers.roots import are_null
from steepest._solvers.tolerances import (
    GRAM_ROUNDING,
    LEAST_PREDICTION_TOL,
    MOST_NOISE,
    PROJECTIONS,
    RANK_FLOOR,
    REDUNDANT_VIF,
    SAFE_PIVOT,
)


def by_pivoted_cholesky(
    gram: Gram, mean: Array, options: SolverOptions, data: Dataset
) -> Factor | None:
    """None unless the rank, and the way to the minimum norm, are beyond doubt."""
    if gram.is_root or options.ridge or options.M is not None:
        return None
    n = gram.features
    check_memory(n, QR_MATRICES)
    uncentred = gram.squares() + gram.weight * mean**2
    squares = gram.squares() if options.intercept else uncentred
    varies = (squares[:n] > EPS**2 * uncentred[:n]) & np.isfinite(gram.eps)
    norms = np.sqrt(np.where(varies, squares[:n], 0))
    scale = varies / (norms + ~varies)
    cross = gram.matrix
    if not options.intercept:
        cross = cross + np.outer(gram.weight * mean[:n], mean)
    unit = cross[:, :n] * scale
    unit *= scale[:, None]

    U, order, rank = pivoted_cholesky(unit, SAFE_PIVOT)
    if not 0 < rank < np.count_nonzero(varies):
        return None
    largest = math.sqrt(np.abs(unit, out=unit).sum(axis=0).max())  # >= the singular values
    kept, inverse = order[:rank], invert_upper(U[:rank, :rank])
    vif = np.zeros(n)
    vif[kept] = np.einsum("ij,ij->i", inverse, inverse)
    noise = np.where(varies, gram.eps, 0) * np.sqrt(uncentred[:n]) * scale
    cutoff = np.maximum(noise, options.tol * largest)
    if not (vif.max() < REDUNDANT_VIF and vif.dot(cutoff**2) < MOST_NOISE**2):
        return None

    null = _null_vectors(U[:rank], order, inverse, varies)
    directions = (null / np.linalg.norm(null, axis=0)).T * scale
    if not are_null(directions, gram, data, options.intercept, RANK_FLOOR * largest):
        return None
    null *= scale[:, None]
    T = np.zeros((n, rank))
    T[kept] = inverse
    T *= scale[:, None]
    basic = w = product(product(cross[:, n:].T, T), T.T)
    projection = projection_off(null)
    for _ in range(PROJECTIONS):
        w = projection(w)
    # The directions are null only to within rounding, so a very long step would change the fit.
    change = RANK_FLOOR * largest * np.linalg.norm((w - basic) * norms, axis=1)
    if not (change <= LEAST_PREDICTION_TOL * np.sqrt(squares[n:])).all():
        return None
    groups = tuple(tuple(np.flatnonzero(v).tolist()) for v in null.T)
    dependence = Dependence(tuple(np.flatnonzero(~varies).tolist()), groups, null)
    return Factor(T, w, norms, vif, "qr", dependence, projection)


def projection_off(null: Array) -> NullProjection:
    """As a rule the vectors are far from parallel, and need no better basis."""
    cross = product(null.T, null)
    found = certain_cholesky(cross.T, cross.diagonal().copy(), REDUNDANT_VIF)
    if found is None:
        return null_projection(null, None)
    orthonormal = product(null, found.inverse_root)
    return NullProjection(orthonormal, orthonormal.T)


def _null_vectors(U: Array, order: Numbers, inverse: Array, varies: Numbers) -> Array:
    """(n, d), in unit-scaled columns: each cut column that varies, made from those that are kept.

    Entries within the Gram's rounding are zeroed, since unscaling could blow them up.
    """
    rank = len(inverse)
    cut = rank + np.flatnonzero(varies[order[rank:]])
    shares = product(inverse, U[:, cut])
    # An error e in the kept columns' products with a cut one changes its shares by T T' e.
    sensitivity = np.einsum("ij,ij->i", inverse, inverse)
    error = np.sqrt(sensitivity * sensitivity.max())[:, None] * (1 + np.abs(shares).sum(axis=0))
    null = np.zeros((len(order), len(cut)))
    null[order[:rank]] = np.where(np.abs(shares) > GRAM_ROUNDING * error, -shares, 0)
    null[order[cut], np.arange(len(cut))] = 1
    return null
