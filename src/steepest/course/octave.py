"""The classic exercise's theta form: X carries its own column of ones, and there is no b."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steepest._api import lab, scaling
from steepest._api.lab_problem import start_descent
from steepest._api.signatures import short_signature
from steepest._backend import Array
from steepest._inputs.arrays import (
    as_coefficients,
    as_count,
    as_features,
    as_matrix,
)
from steepest._inputs.matrix_reader import DENSE_OR_SPARSE
from steepest._inputs.read import read
from steepest._solvers.iterative.stepper import Run

__all__ = [
    "computeCost",
    "computeCostMulti",
    "featureNormalize",
    "gradientDescent",
    "gradientDescentMulti",
    "normalEqn",
]


@short_signature
def computeCost(X: ArrayLike, y: ArrayLike, theta: ArrayLike) -> np.float64:
    """Compute the cost J = Σ(X theta − y)² / 2m.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
        With its column of ones.
    y : array_like of shape (m,) or (m, 1)
    theta : array_like of shape (n,) or (n, 1)

    Returns
    -------
    numpy.float64

    Examples
    --------
    >>> from steepest.course.octave import computeCost
    >>> float(computeCost([[1, 1], [1, 2]], [3, 5], [0, 2]))
    0.5
    """
    return lab.compute_cost(X, y, _as_theta(theta, X), 0.0)


@short_signature
def gradientDescent(
    X: ArrayLike, y: ArrayLike, theta: ArrayLike, alpha: float, num_iters: int
) -> tuple[Array, Array]:
    """Run batch gradient descent.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
        With its column of ones.
    y : array_like of shape (m,) or (m, 1)
    theta : array_like of shape (n,) or (n, 1)
        Where to start. It is not changed.
    alpha : float
        The learning rate. One too large warns or raises, as in `steepest.gradient_descent`.
    num_iters : int

    Returns
    -------
    theta : ndarray shaped like the one given
    J_history : ndarray of shape (num_iters,), or (num_iters, 1) if theta is a column
        The cost after each step.

    Examples
    --------
    >>> from steepest.course.octave import gradientDescent
    >>> gradientDescent([[1, -1], [1, 1]], [1, 5], [0, 0], 0.5, 2)
    (array([2.25, 1.5 ]), array([1.625  , 0.40625]))
    """
    steps = as_count(num_iters, "num_iters")
    descent = start_descent(X, y, _as_theta(theta, X), 0.0, alpha, steps, intercept=False)
    descent.remedy = "scaling the features (featureNormalize) allows a larger one"
    with Run(descent, steps, keep=steps) as run:
        pass
    shape, history = np.shape(theta), np.array(run.history)
    if shape[1:] == (1,):
        history = history[:, None]
    return _like(descent.parameters()[0].reshape(shape), X, y, theta), history


computeCostMulti = computeCost
gradientDescentMulti = gradientDescent


@short_signature
def normalEqn(X: ArrayLike, y: ArrayLike) -> Array:
    """Solve the normal equation. Where columns are redundant, theta is the shortest, as by pinv.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
        With its column of ones.
    y : array_like of shape (m,) or (m, 1)

    Returns
    -------
    ndarray of shape (n,), or (n, 1) if y is a column

    Examples
    --------
    >>> from steepest.course.octave import normalEqn
    >>> normalEqn([[1, 1], [1, 2], [1, 3]], [3, 5, 7])
    array([1., 2.])
    """
    # Imported here, so that the other functions do not wait for SciPy.
    from steepest._solvers.least_squares import least_squares
    from steepest._solvers.options import SolverOptions

    with read(DENSE_OR_SPARSE, X, y) as data:
        solution = least_squares(data, SolverOptions(intercept=False))
    theta = solution.theta[0, :-1]
    return _like(theta[:, None], X, y) if np.ndim(y) == 2 else theta


@short_signature
def featureNormalize(X: ArrayLike) -> tuple[Any, Array, Array]:
    """Scale each column to mean 0 and sample standard deviation 1, dividing by m − 1.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
        Without a column of ones: add that afterwards.

    Returns
    -------
    X_norm : ndarray of shape (m, n), or a frame if X is one
    mu, sigma : ndarray of shape (n,)
        If X is an `np.matrix`, so are all three, and mu and sigma are rows.

    Examples
    --------
    >>> from steepest.course.octave import featureNormalize
    >>> X_norm, mu, sigma = featureNormalize([[1], [3], [5]])
    >>> X_norm.T, mu, sigma
    (array([[-1.,  0.,  1.]]), array([3.]), array([2.]))
    """
    X_norm, mu, sigma = scaling.zscore_normalize_features(X, ddof=1)
    # A constant column is given sigma 1, but so is one that has been normalised before.
    for j in np.flatnonzero((mu == 1) & (sigma == 1)).tolist():
        if (as_matrix(X).take_columns(j, j + 1).block() == 1).all():
            raise ValueError(
                f"column {j} of X is all ones, and would become zeros; "
                "add the column of ones after featureNormalize"
            )
    if isinstance(X, np.matrix):
        return _like(X_norm, X), _like(mu[None], X), _like(sigma[None], X)
    return X_norm, mu, sigma


def _like(result: Array, *given: ArrayLike) -> Array:
    """A port that works in `np.matrix` goes on to use * as the matrix product."""
    is_matrix = result.ndim == 2 and any(isinstance(value, np.matrix) for value in given)
    return result.view(np.matrix) if is_matrix else result


def _as_theta(theta: ArrayLike, X: ArrayLike) -> Array:
    """Checked here, so that errors call it theta."""
    vector = as_coefficients(theta, as_features(X).cols, "theta")
    if not np.isfinite(vector).all():
        raise ValueError(f"theta must be finite, but is {vector}")
    return vector
