"""The least-squares cost, its gradient, and steps down it."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from steepest._backend import tuning
from steepest._backend.blocks import matvec_blocks, must_mute
from steepest._backend.matrix import Array, Numbers, View, mute


def gradient(
    X: View,
    y: Numbers,
    w: Array,
    b: float,
    weights: Array | None = None,
    shift: Array | None = None,
) -> tuple[Array, float]:
    """[dJ/dw, dJ/db] and J = sum(weights r²) / 2m, where r = (X - shift) w + b - y."""
    sums, squares = np.zeros(X.cols + 1), 0.0
    with np.errstate(all="ignore"):
        for rows, block, r in _residuals(X, y, w, b, shift):
            weighted = r if weights is None else r * weights[rows]
            sums[:-1] += weighted @ block
            sums[-1] += weighted.sum()
            squares += float(weighted @ r)
    if must_mute(X, weights, squares):
        return gradient(X.muted(weights), mute(y, weights), w, b, weights, shift)
    return sums / X.rows, squares / (2 * X.rows)


def cost(
    X: View,
    y: Numbers,
    w: Array,
    b: float,
    weights: Array | None = None,
    shift: Array | None = None,
) -> float:
    """J alone, with the bits that `gradient` gives it."""
    squares = 0.0
    with np.errstate(all="ignore"):
        for rows, _, r in _residuals(X, y, w, b, shift):
            weighted = r if weights is None else r * weights[rows]
            squares += float(weighted @ r)  # as `gradient` rounds it; the built-in sum may not
    if must_mute(X, weights, squares):
        return cost(X.muted(weights), mute(y, weights), w, b, weights, shift)
    return squares / (2 * X.rows)


def step(X: View, y: Numbers, w: Array, b: float, rate: float) -> tuple[Array, float, float, bool]:
    """w and b after a descent step, J before it, and whether all of them are finite."""
    return moved(w, b, rate, *gradient(X, y, w, b))


def descend(
    X: View,
    y: Numbers,
    weights: Array | None,
    shift: Array | None,
    penalty: Array | None,
    theta: Array,
    gradient: Array,
    rates: Array,
    grad_tol_sq: float,
    costs: Array,
) -> int:
    """Descend J + sum(penalty theta²) / 2, and return the number of steps taken.

    Each step does theta -= rates * gradient, then renews `gradient` and fills an entry of
    `costs`. It stops early on overflow, or once sum(rates gradient²) <= grad_tol_sq.
    """
    measure = partial(_gradient_pass, X, y, weights=weights, shift=shift)
    return take_steps(measure, penalty, theta, gradient, rates, grad_tol_sq, costs)


_gradient_pass = gradient  # which an argument of `descend` hides


def moved(
    w: Array, b: float, rate: float, gradient: Array, cost: float
) -> tuple[Array, float, float, bool]:
    """What `step` returns, given the gradient and the cost at w and b."""
    with np.errstate(all="ignore"):
        theta = np.append(w, b) - rate * gradient
    return theta[:-1], theta[-1], cost, math.isfinite(cost) and bool(np.isfinite(theta).all())


def take_steps(
    measure: Callable[[Array, float], tuple[Array, float]],
    penalty: Array | None,
    theta: Array,
    gradient: Array,
    rates: Array,
    grad_tol_sq: float,
    costs: Array,
) -> int:
    """The loop of `descend`, where measure(w, b) gives the gradient and the cost."""
    with np.errstate(all="ignore"):
        for step in range(len(costs)):
            theta -= rates * gradient
            gradient[:], cost = measure(theta[:-1], theta[-1])
            if penalty is not None:
                gradient += penalty * theta
                cost += float(penalty @ theta**2) / 2
            costs[step] = cost
            if not math.isfinite(cost) or rates @ gradient**2 <= grad_tol_sq:
                return step + 1
    return len(costs)


def _residuals(
    X: View, y: Numbers, w: Array, b: float, shift: Array | None
) -> Iterator[tuple[slice, Array, Array]]:
    for rows, block in matvec_blocks(X, shift, tuning.MATVEC_NUMBERS):
        r = block @ w
        r += b
        r -= y[rows]
        yield rows, block, r
