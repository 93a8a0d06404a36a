"""The lab's arguments (X, y, w, b): checking them, and the gradient and descent on them."""

import math
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._errors import NotFinite
from steepest._inputs.arrays import (
    as_coefficients,
    as_column,
    as_features,
    as_nonnegative,
    as_number,
    check_aligned,
    explain_not_finite,
)
from steepest._inputs.values import Names
from steepest._solvers.iterative.gradient_descent import Descent
from steepest._solvers.iterative.objective import Objective


def check_problem(X: Any, y: Any, w: Any, b: Any) -> tuple[View, Names, Numbers, Array, float]:
    """X as a view with its column names, then y, w and b, checked against it."""
    view, names = as_features(X)
    if names:
        check_aligned(X, y=y)
    y = as_column(y, view.rows)
    w = as_coefficients(w, view.cols)
    return view, names, y, w, as_number(b, "b")


def finite_gradient(X: Any, y: Any, w: Any, b: Any) -> Array:
    """[dj_dw, dj_db]."""
    view, names, y, w, b = check_problem(X, y, w, b)
    gradient, cost = backend().gradient(view, y, w, b)
    if not math.isfinite(cost):
        explain_not_finite(view, names, y=y, w=w)
    if not np.isfinite(gradient).all():
        raise OverflowError("the gradient is too large for float64; scale the data first")
    return gradient


def start_descent(
    X: Any, y: Any, w: Any, b: Any, alpha: float | None, steps: int, intercept: bool = True
) -> Descent:
    """A `w` of None is zeros. Without an intercept, b stays where it is."""
    if w is None:
        w = np.zeros(as_features(X)[0].cols)
    view, names, y, w, b = check_problem(X, y, w, b)
    theta = np.concatenate((w, [b]))
    rate = None if alpha is None else as_nonnegative(alpha, "alpha")
    # The step of each parameter is multiplied by its scale.
    scale = 1.0 if intercept else np.append(np.ones(len(w)), 0)
    try:
        return Descent(Objective(view, y), theta, rate, steps, scale)
    except NotFinite:
        explain_not_finite(view, names, y=y, w=w)
