"""The functions of the course's multiple-variable lab: same names, arguments and return order."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steepest._backend import Array, Numbers, View, backend
from steepest._errors import DivergenceError, DivergenceWarning, NotFinite, warn
from steepest._inputs.arrays import (
    Names,
    as_coefficients,
    as_column,
    as_count,
    as_matrix,
    as_nonnegative,
    as_number,
    as_numbers,
    check_aligned,
    check_finite,
    explain_not_finite,
    is_frame,
)
from steepest._progress import Progress
from steepest._solvers.descent import Descent, advice, safe_rate
from steepest._solvers.objective import Objective

HISTORY_LIMIT = 100_000


def check_problem(X: Any, y: Any, w: Any, b: Any) -> tuple[View, Names, Numbers, Array, float]:
    view, names = as_matrix(X)
    if names:
        check_aligned(X, y=y)
    return view, names, as_column(y, view.rows), as_coefficients(w, view.cols), as_number(b, "b")


def evaluate(X: Any, y: Any, w: Any, b: Any) -> tuple[Array, float]:
    """[dj_dw, dj_db] and the cost."""
    view, names, y, w, b = check_problem(X, y, w, b)
    gradient, cost = backend().gradient(view, y, w, b)
    if not math.isfinite(cost):
        explain_not_finite(view, names, y=y, w=w)
    return gradient, cost


def start_descent(X: Any, y: Any, w: Any, b: Any, alpha: float | None, steps: int) -> Descent:
    view, names, y, w, b = check_problem(X, y, w, b)
    theta = np.empty(len(w) + 1)
    theta[:-1], theta[-1] = w, b
    rate = None if alpha is None else as_nonnegative(alpha, "alpha")
    try:
        return Descent(Objective(view, y), theta, rate, steps)
    except NotFinite:
        explain_not_finite(view, names, y=y, w=w)


def compute_cost(X: ArrayLike, y: ArrayLike, w: ArrayLike, b: float) -> np.float64:
    """Compute the cost J = Σ(w·x + b − y)² / 2m.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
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
    return np.float64(evaluate(X, y, w, b)[1])


def compute_gradient(
    X: ArrayLike, y: ArrayLike, w: ArrayLike, b: float
) -> tuple[np.float64, Array]:
    """Compute the gradient of the cost.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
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
    if not hasattr(X, "shape"):
        X = as_numbers(X, "X")
    if len(X.shape) == 1:
        raise ValueError(
            "X must be 2-D. For 1-D x use steepest.course.univariate.compute_gradient, whose "
            "results come in the other order: (dj_dw, dj_db)"
        )
    gradient, _ = evaluate(X, y, w, b)
    if not np.isfinite(gradient).all():
        raise OverflowError("the gradient is too large for float64; scale the data first")
    return gradient[-1], gradient[:-1]


def gradient_step(
    X: ArrayLike, y: ArrayLike, w: ArrayLike, b: float, alpha: float
) -> tuple[Array, np.float64, np.float64]:
    """Take one step of gradient descent, in one read of X.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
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
    view, names, targets, old_w, b = check_problem(X, y, w, b)
    alpha = as_nonnegative(alpha, "alpha")
    new_w, new_b, cost, finite = backend().step(view, targets, old_w, b, alpha)
    if not finite:
        try:
            explain_not_finite(view, names, y=targets, w=old_w)
        except OverflowError:
            limit = 2 * safe_rate(Objective(view, targets))
            raise DivergenceError(f"the step overflowed: {advice(alpha, limit)}") from None
    return new_w, np.float64(new_b), np.float64(cost)


def predict(x: ArrayLike, w: ArrayLike, b: float) -> Any:
    """Predict w·x + b for one example or for many.

    Parameters
    ----------
    x : array_like of shape (n,), or array_like or data frame of shape (m, n)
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
    if not (is_frame(x) and hasattr(type(x), "columns")):
        x = as_numbers(x, "x")
    one_row = isinstance(x, np.ndarray) and x.ndim < 2 and (w.size > 1 or x.size == 1)
    view, names = as_matrix(np.reshape(x, (1, -1)) if one_row else x, "x")
    w = as_coefficients(w, view.cols)
    values, finite = backend().predict(view, w[None], np.array([as_number(b, "b")]))
    if not finite:
        check_finite(view, "x", names)
        explain_not_finite(view, names, w=w)
    return values[0, 0] if one_row else values[:, 0]


def gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    w_in: ArrayLike,
    b_in: float,
    cost_function: Callable[..., Any] | None = None,
    gradient_function: Callable[..., Any] | None = None,
    alpha: float | None = None,
    num_iters: int = 1000,
    *,
    verbose: bool = True,
) -> tuple[Array, np.float64, list[float]]:
    """Run batch gradient descent.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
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
    every = math.ceil(steps / 10)
    descent: Descent | CalledDescent
    if cost_function in (None, compute_cost) and gradient_function in (None, compute_gradient):
        descent = start_descent(X, y, w_in, b_in, alpha, steps)
    else:
        callables = cost_function or compute_cost, gradient_function or compute_gradient
        descent = CalledDescent(X, y, w_in, b_in, alpha, *callables)
    history: list[float] = []
    done = 0
    with Progress("descent") as progress:
        while done < steps:
            costs = descent.advance(min(steps - done, descent.longest_run))
            history += costs[: HISTORY_LIMIT - len(history)].tolist()
            for i in range(-done % every, len(costs), every) if verbose else ():
                progress.print(f"Iteration {done + i:4d}: Cost {costs[i]:8.2f}   ")
            done += len(costs)
            progress.update(done / steps)
    descent.warn_if_rising()
    if isinstance(descent, CalledDescent):
        return descent.w, descent.b, history
    return descent.theta[:-1], descent.theta[-1], history


class CalledDescent:
    """The lab's own loop, with `Descent`'s methods, for callables that are not ours.

    They get X and y as the user gave them. The gradient is (dj_db, dj_dw).
    """

    longest_run = 1

    def __init__(
        self,
        X: Any,
        y: Any,
        w: Any,
        b: Any,
        alpha: float | None,
        cost_function: Callable[..., Any],
        gradient_function: Callable[..., Any],
    ) -> None:
        self._data = X, y
        self._cost_function, self._gradient_function = cost_function, gradient_function
        self.w, self.b = as_numbers(w, "w_in").astype(np.float64)[()], copy.deepcopy(b)
        self.alpha = self._limit() / 2 if alpha is None else as_nonnegative(alpha, "alpha")
        self._previous_cost = self.cost = math.nan

    def advance(self, steps: int) -> Array:
        costs = np.empty(steps)
        for step in range(steps):
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    dj_db, dj_dw = self._gradient_function(*self._data, self.w, self.b)
                    self.w = self.w - self.alpha * np.asarray(dj_dw)
                    self.b = self.b - self.alpha * dj_db
                    finite = np.isfinite(self.w).all() and np.isfinite(self.b).all()
                    cost = self._cost_function(*self._data, self.w, self.b) if finite else math.nan
            except OverflowError:
                cost = math.inf
            self._previous_cost, self.cost = self.cost, np.asarray(cost, np.float64).item()
            if not math.isfinite(self.cost):
                raise DivergenceError(f"the cost overflowed: {advice(self.alpha, self._limit())}")
            costs[step] = self.cost
        return costs

    def warn_if_rising(self) -> None:
        if self.cost > self._previous_cost * (1 + 1e-12) and self.alpha > (limit := self._limit()):
            warn(f"the cost is rising: {advice(self.alpha, limit)}", DivergenceWarning)

    def _limit(self) -> float:
        """The largest rate at which the squared error is stable. Also checks the data."""
        X, y = self._data
        return 2 * start_descent(X, y, np.zeros(as_matrix(X)[0].cols), 0.0, None, 0).alpha
