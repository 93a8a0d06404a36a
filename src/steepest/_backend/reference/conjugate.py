"""Conjugate gradients on the normal equations of categorical and sparse blocks, or of a Gram."""

import math

import numpy as np

from steepest._backend.conjugate_gradients import ConjugateGradients, dots
from steepest._backend.design_matrix import DesignMatrix
from steepest._backend.matrix import Array
from steepest._backend.reference.sparse import sparse_gradient


def sparse_conjugate_steps(
    X: DesignMatrix | Array,
    weights: Array | None,
    columns: Array,
    null: Array,
    b: Array,
    goal: float,
    flat: float,
    most: int,
) -> tuple[Array, Array]:
    """At most so many steps on H x = b, from x = 0. Returns x, and a log with a row for each step.

    `columns` is (4, q): centre, ridge, preconditioner P and gauge. With B = S - 1 centre',
    H = B'W B + diag(ridge) - null' null. A column where P is 0 stays at 0. In place of the
    blocks S, X may be B'W B itself.

    The log holds the step's length, r'P r before it, and √Σ gauge r² after it, for r = b - H x.
    The steps end once that is within `goal`, or before a direction d with d'H d <= flat d'P⁻¹d.
    """
    centre, ridge, preconditioner, gauge = columns
    metric = np.divide(1, preconditioner, out=np.zeros(len(b)), where=preconditioner > 0)

    def times(d: Array) -> Array:
        if isinstance(X, DesignMatrix):
            u = np.full(X.rows, -dots(centre, d))
            product = sparse_gradient(X, d, weights, u)
            product -= centre * (u.sum() if weights is None else dots(weights, u))
        else:
            product = dots(X, d)
        product += ridge * d - dots(null, dots(null.T, d))
        return product

    cg = ConjugateGradients(times, lambda r: preconditioner * r, np.zeros(len(b)), b)
    log: list[tuple[float, float, float]] = []
    while len(log) < most and cg.step(flat=lambda d: flat * float(dots(metric * d, d))):
        left = math.sqrt(dots(gauge * cg.residual, cg.residual))
        log.append((float(cg.length), float(cg.fall / cg.length), left))
        if left <= goal:
            break
    return cg.x, np.array(log).reshape(-1, 3)
