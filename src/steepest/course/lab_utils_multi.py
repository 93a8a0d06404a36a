"""The numerical routines that the feature-scaling and feature-engineering labs import.

`load_house_data` and the plot helpers are not here: keep importing them from the lab's own file.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steepest._api import scaling
from steepest._api.lab import compute_cost, compute_gradient, printing_steps
from steepest._api.lab_problem import start_descent
from steepest._api.signatures import short_signature
from steepest._backend import Array
from steepest._inputs.arrays import as_count
from steepest._solvers.iterative.stepper import Run

__all__ = [
    "compute_cost",
    "compute_gradient",
    "run_gradient_descent",
    "run_gradient_descent_feng",
    "zscore_normalize_features",
]

_MOST_RECORDS = 10_000
_MOST_SHOWN = 4  # weights in a printed row


@short_signature
def run_gradient_descent(
    X: ArrayLike, y: ArrayLike, iterations: int = 1000, alpha: float = 1e-6
) -> tuple[Array, np.float64, dict[str, list[Any]]]:
    """Descend from zeros, recording the path and printing ten rows of it.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
        The printed rows show the first four features.
    y : array_like of shape (m,) or (m, 1)
    iterations : int, default 1000
    alpha : float, default 1e-6
        The learning rate. One too large warns or raises, as in `steepest.gradient_descent`.

    Returns
    -------
    w : ndarray of shape (n,)
    b : numpy.float64
    hist : dict of lists
        One entry every ceil(iterations / 10000) steps: "iter", the step; "cost" and "params",
        [w, b], after it; and "grads", [dj_dw, dj_db], before it.

    Examples
    --------
    >>> from steepest.course.lab_utils_multi import run_gradient_descent
    >>> w, b, hist = run_gradient_descent([[-1], [1]], [1, 5], 2, alpha=0.5)
    Iteration Cost          w0       b       djdw0    djdb
    ---------------------|--------|--------|--------|--------|
            0 1.62500e+00  1.0e+00  1.5e+00 -2.0e+00 -3.0e+00
            1 4.06250e-01  1.5e+00  2.2e+00 -1.0e+00 -1.5e+00
    w,b found by gradient descent: w: [1.5], b: 2.25
    >>> hist["iter"], hist["cost"]
    ([0, 1], [1.625, 0.40625])
    """
    steps = as_count(iterations, "iterations")
    descent = start_descent(X, y, None, 0.0, alpha, steps)
    printed = printing_steps(steps)
    recorded = range(0, steps, math.ceil(steps / _MOST_RECORDS) or 1)
    shown = min(len(descent.theta) - 1, _MOST_SHOWN)
    hist: dict[str, list[Any]] = {"cost": [], "params": [], "grads": [], "iter": []}
    print(_heading(shown))
    with Run(descent, steps) as run:
        for step in sorted({*printed, *recorded}):
            run.until(step)
            dj_dw, dj_db = descent.gradient[:-1].copy(), descent.gradient[-1]
            run.until(step + 1)
            w, b = descent.parameters()
            if step in recorded:
                hist["cost"].append(descent.cost)
                hist["params"].append([w.copy(), b])
                hist["grads"].append([dj_dw, dj_db])
                hist["iter"].append(step)
            if step in printed:
                cells = " ".join(f"{v: .1e}" for v in (*w[:shown], b, *dj_dw[:shown], dj_db))
                run.print(f"{step:9d} {descent.cost:.5e} {cells}")
    w, b = descent.parameters()
    print(_result_line(w, b, decimals=2))
    return w, b, hist


@short_signature
def run_gradient_descent_feng(
    X: ArrayLike, y: ArrayLike, iterations: int = 1000, alpha: float = 1e-6
) -> tuple[Array, np.float64]:
    """Descend from zeros, printing the cost ten times.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, 1)
    iterations : int, default 1000
    alpha : float, default 1e-6
        The learning rate. One too large warns or raises, as in `steepest.gradient_descent`.

    Returns
    -------
    w : ndarray of shape (n,)
    b : numpy.float64

    Examples
    --------
    >>> from steepest.course.lab_utils_multi import run_gradient_descent_feng
    >>> w, b = run_gradient_descent_feng([[-1], [1]], [1, 5], iterations=2, alpha=0.5)
    Iteration         0, Cost: 1.62500e+00
    Iteration         1, Cost: 4.06250e-01
    w,b found by gradient descent: w: [1.5], b: 2.2500
    """
    steps = as_count(iterations, "iterations")
    descent = start_descent(X, y, None, 0.0, alpha, steps)
    with Run(descent, steps) as run:
        for step in printing_steps(steps):
            run.until(step + 1)
            run.print(f"Iteration {step:9d}, Cost: {descent.cost:.5e}")
    w, b = descent.parameters()
    print(_result_line(w, b, decimals=4))
    return w, b


@short_signature
def zscore_normalize_features(X: ArrayLike, rtn_ms: bool = False) -> Any:
    """Scale each column to mean 0 and standard deviation 1.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
    rtn_ms : bool, default False
        Return the means and deviations too.

    Returns
    -------
    X_norm : ndarray of shape (m, n), or a frame if X is one
    mu, sigma : ndarray of shape (n,)
        Only with `rtn_ms`.

    Examples
    --------
    >>> from steepest.course.lab_utils_multi import zscore_normalize_features
    >>> zscore_normalize_features([[1], [5]])
    array([[-1.],
           [ 1.]])
    """
    scaled = scaling.zscore_normalize_features(X)
    return scaled if rtn_ms else scaled[0]


def _heading(shown: int) -> str:
    weights, slopes = ("".join(f"{f'{name}{j}':9}" for j in range(shown)) for name in ("w", "djdw"))
    rule = "|".join(["-" * 21, *["-" * 8] * (2 * shown + 2), ""])
    return f"{'Iteration Cost':24}{weights}{'b':8}{slopes}djdb  \n{rule}"


def _result_line(w: Array, b: np.float64, decimals: int) -> str:
    return f"w,b found by gradient descent: w: {w}, b: {b:.{decimals}f}"
