"""The functions of the course's multiple-variable lab: same names, arguments and return order."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest._api.called_descent import CalledDescent
from steepest._api.lab_problem import check_problem, finite_gradient, reject, start_descent
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array, backend
from steepest._errors import ConvergenceWarning, warn
from steepest._inputs.arrays import (
    as_coefficients,
    as_count,
    as_features,
    as_nonnegative,
    as_number,
    as_numbers,
    check_finite,
    matrix_names,
)
from steepest._inputs.matrix_reader import DENSE_OR_SPARSE, NO_VALUES, Matrix
from steepest._inputs.read import read
from steepest._inputs.values import is_frame, is_sparse
from steepest._solvers.iterative.stepper import Run, Stepper
from steepest._solvers.tolerances import FAR_FROM_MINIMUM

HISTORY_LIMIT = 100_000


def printing_steps(steps: int) -> range:
    """The ten or so steps after which the labs print a line."""
    return range(0, steps, math.ceil(steps / 10) or 1)


def cost_line(step: int, cost: float) -> str:
    return f"Iteration {step:4d}: Cost {cost:8.2f}   "


@short_signature
def compute_cost(X: DataLike, y: DataLike, w: DataLike, b: float) -> np.float64:
    """Compute the cost J = Σ(w·x + b − y)² / 2m.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, 1)
    w : array_like of shape (n,)
    b : float

    Returns
    -------
    numpy.float64

    Examples
    --------
    >>> from steepest import compute_cost
    >>> float(compute_cost([[1, 2], [3, 4]], [3, 5], [1, 1], 0))
    1.0
    """
    view, targets, w, b = check_problem(X, y, w, b)
    cost = backend().cost(view, targets, w, b)
    if not math.isfinite(cost):
        reject(read(DENSE_OR_SPARSE, X, y), w)
    return np.float64(cost)


@short_signature
def compute_gradient(X: DataLike, y: DataLike, w: DataLike, b: float) -> tuple[np.float64, Array]:
    """Compute the gradient of the cost.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, 1)
    w : array_like of shape (n,)
    b : float

    Returns
    -------
    dj_db : numpy.float64
    dj_dw : ndarray of shape (n,)

    Examples
    --------
    >>> from steepest import compute_gradient
    >>> dj_db, dj_dw = compute_gradient([[1, 2], [3, 4]], [3, 5], [1, 1], 0)
    >>> float(dj_db), dj_dw
    (1.0, array([3., 4.]))
    """
    rows: Any = X if hasattr(X, "shape") else as_numbers(X, "X")
    if len(rows.shape) == 1:
        raise ValueError(
            "X must be 2-D. For 1-D x use steepest.course.univariate.compute_gradient, whose "
            "results come in the other order: (dj_dw, dj_db)"
        )
    gradient = finite_gradient(rows, y, w, b)
    return gradient[-1], gradient[:-1]


@short_signature
def gradient_step(
    X: DataLike, y: DataLike, w: DataLike, b: float, alpha: float
) -> tuple[Array, np.float64, np.float64]:
    """Take one step of gradient descent, in one read of X.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, 1)
    w : array_like of shape (n,)
    b : float
    alpha : float
        The learning rate.

    Returns
    -------
    w : ndarray of shape (n,)
    b : numpy.float64
    cost : numpy.float64
        At the old `w` and `b`.

    Examples
    --------
    >>> from steepest import gradient_step
    >>> w, b, cost = gradient_step([[1, 2], [3, 4]], [3, 5], [1, 1], 0, alpha=0.125)
    >>> w, float(b), float(cost)
    (array([0.625, 0.5  ]), -0.125, 1.0)
    """
    view, targets, old_w, b = check_problem(X, y, w, b)
    alpha = as_nonnegative(alpha, "alpha")
    new_w, new_b, cost, finite = backend().step(view, targets, old_w, b, alpha)
    if not finite:
        raise start_descent(X, y, w, b, alpha, 0).overflow()  # which first checks the data
    return new_w, np.float64(new_b), np.float64(cost)


@short_signature
def predict(x: DataLike, w: DataLike, b: float) -> Any:
    """Predict w·x + b for one example or for many.

    Parameters
    ----------
    x : array_like of shape (n,), or array_like, sparse matrix or data frame of shape (m, n)
        With one weight, a longer 1-D `x` is m examples.
    w : array_like of shape (n,)
    b : float

    Returns
    -------
    numpy.float64 for one example, else ndarray of shape (m,)

    Examples
    --------
    >>> from steepest import predict
    >>> float(predict([1, 2], [3, 4], 5))
    16.0
    >>> predict([[1, 2], [0, 1]], [3, 4], 5)
    array([16.,  9.])
    """
    w = as_numbers(w, "w")
    is_table = is_frame(x) and hasattr(type(x), "columns")
    rows: Any = x if is_table or is_sparse(x) else as_numbers(x, "x")
    one_row = not is_table and rows.ndim < 2 and (w.size > 1 or math.prod(rows.shape) == 1)
    view = as_features(rows.reshape((1, -1)) if one_row else rows, "x")
    w = as_coefficients(w, view.cols)
    values, finite = backend().predict(view, w[None], np.array([as_number(b, "b")]))
    if not finite:
        check_finite(view, "x", matrix_names(rows, "x"))
        reject(Matrix(view, NO_VALUES), w)
    return values[0, 0] if one_row else values[:, 0]


@short_signature
def gradient_descent(
    X: DataLike,
    y: DataLike,
    w_in: DataLike,
    b_in: float,
    cost_function: Callable[..., Any] | None = None,
    gradient_function: Callable[..., Any] | None = None,
    alpha: float | None = None,
    num_iters: int = 1000,
    *,
    tol: float | None = None,
    verbose: bool = True,
) -> tuple[Array, np.float64, list[float]]:
    """Run batch gradient descent.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, 1)
    w_in : array_like of shape (n,)
    b_in : float
        Where to start. Neither is changed.
    cost_function, gradient_function : callable, optional
        Called as ``f(X, y, w, b)`` at every step. Leave them out, or pass `compute_cost` and
        `compute_gradient`, to run the whole descent in native code.
    alpha : float, optional
        The learning rate. By default, half the largest rate that is stable on these data.
    num_iters : int, default 1000
    tol : float, optional
        The course's automatic convergence test: stop after the first step that lowers the cost by
        less than this. The length of `J_history` then tells how many steps were taken.
    verbose : bool, default True
        Print the cost ten times along the way.

    Returns
    -------
    w : ndarray of shape (n,)
    b : numpy.float64
    J_history : list of float
        The cost after each of the first 100,000 steps.

    Warns
    -----
    DivergenceWarning
        If `alpha` is too large. The message gives the largest stable rate.
    ConvergenceWarning
        If `alpha` is left out and the descent ends far from the minimum, or if `num_iters` steps
        do not meet `tol`.

    Raises
    ------
    DivergenceError
        If it is so large that the cost overflows.

    Examples
    --------
    >>> from steepest import gradient_descent
    >>> X, y = [[-1.0], [0.0], [1.0]], [1.0, 3.0, 5.0]
    >>> w, b, J_history = gradient_descent(X, y, [0.0], 0.0, alpha=0.5, verbose=False)
    >>> w.round(6), float(b.round(6)), len(J_history)
    (array([2.]), 3.0, 1000)
    """
    steps = as_count(num_iters, "num_iters")
    descent: Stepper
    if cost_function in (None, compute_cost) and gradient_function in (None, compute_gradient):
        descent = start_descent(X, y, w_in, b_in, alpha, steps)
    else:
        callables = cost_function or compute_cost, gradient_function or compute_gradient
        descent = CalledDescent(X, y, w_in, b_in, alpha, *callables)
    if tol is not None:
        tol = as_nonnegative(tol, "tol")
        if isinstance(descent, CalledDescent):
            descent.measure_cost()
    with Run(descent, steps, HISTORY_LIMIT, tol) as run:
        for step in printing_steps(steps) if verbose else ():
            run.until(step + 1)
            if run.done > step:
                run.print(cost_line(step, descent.cost))
    w, b = descent.parameters()
    if tol is not None and steps and not run.converged:
        warn(
            f"the cost still fell by tol={tol:g} or more at step {steps:,}; raise num_iters, or "
            "scale the features (zscore_normalize_features)",
            ConvergenceWarning,
        )
    elif alpha is None and steps:
        warn_if_far(X, y, np.shape(w), descent.cost, cost_function or compute_cost)
    return w, b, run.history


def warn_if_far(
    X: Any, y: Any, shape: tuple[int, ...], reached: float, cost_function: Callable[..., Any]
) -> None:
    """Warn if the cost is clearly lower at the least-squares answer, for w of this shape."""
    # These load SciPy, which `import steepest` does without.
    from steepest._solvers.iterative.by_steps import IterationSettings
    from steepest._solvers.least_squares import least_squares
    from steepest._solvers.options import SolverOptions

    zeros = np.zeros(math.prod(shape))
    data = read(DENSE_OR_SPARSE, X, y)
    # Conjugate gradients are not slowed by the features' scales.
    iteration = IterationSettings("cg", max_iter=50, tol=1e-6)
    best = least_squares(data, SolverOptions(), iteration).theta[0]

    def cost(w: Array, b: Any) -> float:
        return float(np.asarray(cost_function(X, y, w.reshape(shape)[()], b)).item())

    least = cost(best[:-1], best[-1])
    cost_at_mean = cost(zeros, data.Y.mean(dtype=np.float64))
    scales = np.abs([least, cost_at_mean, cost(zeros, 0.0)])
    if reached - least > scales @ FAR_FROM_MINIMUM:
        warn(
            f"gradient descent ended far from the minimum: the cost is {reached:.6g}, and can fall "
            f"to {least:.6g}. Scale the features (zscore_normalize_features), raise num_iters, or "
            "use steepest.fit",
            ConvergenceWarning,
        )
