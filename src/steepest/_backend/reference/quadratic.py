"""Descent on a quadratic, which needs no rows."""

import math

import numpy as np

from steepest._backend.matrix import Array


def descend_quadratic(
    hessian: Array,
    slope: Array,
    cost: float,
    cancellation_tol: float,
    d: Array,
    gradient: Array,
    rates: Array,
    grad_tol_sq: float,
    costs: Array,
) -> int:
    """As `descend`, for J(d) = cost + d·(slope + H d / 2).

    Unless `cancellation_tol` is 0, it also stops once
    J < cancellation_tol (cost + sum(H_jj d_j²)), where J has begun to cancel.
    """
    diagonal = hessian.diagonal().copy()
    with np.errstate(all="ignore"):
        move = rates * gradient
        for step in range(len(costs)):
            d -= move
            np.add(slope, hessian.dot(d), out=gradient)
            move = rates * gradient
            costs[step] = new_cost = cost + d.dot(slope + gradient) / 2
            accurate = cancellation_tol == 0 or new_cost >= cancellation_tol * (
                cost + d.dot(diagonal * d)
            )
            if not accurate or not math.isfinite(new_cost) or move.dot(gradient) <= grad_tol_sq:
                return step + 1
    return len(costs)
