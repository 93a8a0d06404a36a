"""Stochastic gradient descent on the squared error, one row to a step."""

import numpy as np

from steepest._backend import Array, View, backend, backend_info
from steepest._backend.reference.stochastic import StochasticPlan

_MAX_ROWS = 2**31 - 1  # the shuffle draws 31 bits


def can_descend(X: View) -> bool:
    """The steps wait for each other, so numpy has no pass for them."""
    return X.rows <= _MAX_ROWS and backend_info().backend == "native"


def descend_stochastic(
    X: View, y: Array, weights: Array | None, plan: StochasticPlan, theta: Array
) -> int:
    """Move `theta`, whose last entry is the intercept, and return the number of epochs."""
    passes = backend()
    if plan.shuffle and not (X.by_rows or X.cols == 1):
        # A row drawn from columns costs a cache miss per number, far more than one copy does.
        rows = np.empty((X.rows, X.cols))
        passes.affine(X, rows)
        X = View.of(rows)
    return passes.descend_stochastic(X, y, weights, plan, theta)
