"""The lab's arguments (X, y, w, b): checking them, and the gradient and descent on them."""

import math
from typing import Any, NoReturn

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._inputs.arrays import as_coefficients, as_nonnegative, as_number, bare_view
from steepest._inputs.matrix_reader import DENSE_OR_SPARSE, Matrix
from steepest._inputs.read import read
from steepest._inputs.values import is_readable
from steepest._solvers.iterative.gradient_descent import Descent
from steepest._solvers.iterative.objective import Objective


def check_problem(X: Any, y: Any, w: Any, b: Any) -> tuple[View, Numbers, Array, float]:
    """X as a view, then y, w and b, checked against it.

    Bare arrays are not wrapped in a `Dataset`, which would take as long as a small step does.
    """
    view = bare_view(X)
    if view is None or not (is_readable(y) and y.shape == (view.rows,)):
        view, y, _ = read(DENSE_OR_SPARSE, X, y).arrays
    return view, y, as_coefficients(w, view.cols), as_number(b, "b")


def reject(data: Matrix, w: Array) -> NoReturn:
    """Say why a result is not finite. The data are blamed before w."""
    if not (finite := np.isfinite(w)).all():
        data.explain()
        at = int(finite.argmin())
        raise ValueError(f"w contains {w[at]} at index {at}") from None
    data.fail()


def finite_gradient(X: Any, y: Any, w: Any, b: Any) -> Array:
    """[dj_dw, dj_db]."""
    view, targets, w, b = check_problem(X, y, w, b)
    gradient, cost = backend().gradient(view, targets, w, b)
    if not math.isfinite(cost):
        reject(read(DENSE_OR_SPARSE, X, y), w)
    if not np.isfinite(gradient).all():
        raise OverflowError("the gradient is too large for float64; scale the data first")
    return gradient


def start_descent(
    X: Any, y: Any, w: Any, b: Any, alpha: float | None, steps: int, intercept: bool = True
) -> Descent:
    """A `w` of None is zeros. Without an intercept, b stays where it is."""
    data = read(DENSE_OR_SPARSE, X, y)
    w = np.zeros(data.X.cols) if w is None else as_coefficients(w, data.X.cols)
    theta = np.concatenate((w, [as_number(b, "b")]))
    rate = None if alpha is None else as_nonnegative(alpha, "alpha")
    # The step of each parameter is multiplied by its scale.
    scale = 1.0 if intercept else np.append(np.ones(len(w)), 0)
    if not np.isfinite(w).all():
        reject(data, w)
    with data:
        return Descent(Objective(data.X, data.Y), theta, rate, steps, scale)
