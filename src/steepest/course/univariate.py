"""The graded exercise: one feature, a scalar w, and the gradient as (dj_dw, dj_db)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steepest._api import lab
from steepest._api.called_descent import CalledDescent
from steepest._api.lab_problem import finite_gradient, start_descent
from steepest._api.signatures import short_signature
from steepest._inputs.arrays import as_count, as_number
from steepest._solvers.iterative.stepper import Run, Stepper

__all__ = ["compute_cost", "compute_gradient", "gradient_descent"]


@short_signature
def compute_cost(x: ArrayLike, y: ArrayLike, w: float, b: float) -> np.float64:
    """Compute the cost J = Σ(w x + b − y)² / 2m.

    Parameters
    ----------
    x, y : array_like of shape (m,) or (m, 1)
    w, b : float

    Returns
    -------
    numpy.float64

    Examples
    --------
    >>> from steepest.course.univariate import compute_cost
    >>> float(compute_cost([1, 2], [3, 5], 2, 0))
    0.5
    """
    return lab.compute_cost(x, y, as_number(w, "w"), b)


@short_signature
def compute_gradient(
    x: ArrayLike, y: ArrayLike, w: float, b: float
) -> tuple[np.float64, np.float64]:
    """Compute the gradient of the cost, in the opposite order to `steepest.compute_gradient`.

    Parameters
    ----------
    x, y : array_like of shape (m,) or (m, 1)
    w, b : float

    Returns
    -------
    dj_dw, dj_db : numpy.float64

    Examples
    --------
    >>> from steepest.course.univariate import compute_gradient
    >>> dj_dw, dj_db = compute_gradient([1, 2], [3, 5], 2, 0)
    >>> float(dj_dw), float(dj_db)
    (-1.5, -1.0)
    """
    dj_dw, dj_db = finite_gradient(x, y, as_number(w, "w"), b)
    return dj_dw, dj_db


@short_signature
def gradient_descent(
    x: ArrayLike,
    y: ArrayLike,
    w_in: float,
    b_in: float,
    cost_function: Callable[..., Any] | None,
    gradient_function: Callable[..., Any] | None,
    alpha: float | None,
    num_iters: int,
) -> tuple[np.float64, np.float64, list[float], list[np.float64]]:
    """Run batch gradient descent, and print the cost ten times along the way.

    Parameters
    ----------
    x, y : array_like of shape (m,) or (m, 1)
    w_in, b_in : float
        Where to start.
    cost_function, gradient_function : callable or None
        Called as ``f(x, y, w, b)`` at every step; the gradient is (dj_dw, dj_db). With this
        module's own two, or None, the whole descent runs in native code.
    alpha : float or None
        The learning rate; None picks a safe one. One too large warns or raises, as in
        `steepest.gradient_descent`.
    num_iters : int

    Returns
    -------
    w, b : numpy.float64
    J_history : list of float
        The cost after each of the first 100,000 steps.
    w_history : list of numpy.float64
        w after each step that was printed.

    Examples
    --------
    >>> from steepest.course.univariate import compute_cost, compute_gradient, gradient_descent
    >>> w, b, _, _ = gradient_descent([-1, 1], [1, 5], 0, 0, compute_cost, compute_gradient, 0.5, 2)
    Iteration    0: Cost     1.62
    Iteration    1: Cost     0.41
    >>> float(w), float(b)
    (1.5, 2.25)
    """
    steps, w = as_count(num_iters, "num_iters"), as_number(w_in, "w_in")
    cost, gradient = cost_function or compute_cost, gradient_function or compute_gradient
    descent: Stepper
    if cost is compute_cost and gradient is compute_gradient:
        descent = start_descent(x, y, w, b_in, alpha, steps)
    else:
        descent = CalledDescent(x, y, w, b_in, alpha, cost, gradient, dj_db_first=False)

    def parameters() -> tuple[np.float64, np.float64]:
        w, b = descent.parameters()
        return w.flat[0], b

    w_history = []
    with Run(descent, steps, lab.HISTORY_LIMIT) as run:
        for step in lab.printing_steps(steps):
            run.until(step + 1)
            w_history.append(parameters()[0])
            run.print(lab.cost_line(step, descent.cost))
    if alpha is None and steps:
        lab.warn_if_far(x, y, (), descent.cost, cost)
    return *parameters(), run.history, w_history
