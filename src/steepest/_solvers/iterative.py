"""Fits by plain descent and by conjugate gradients, in standardised units, with no copy of X.

The passes subtract the means as they read, and the scaling goes into per-coordinate rates.
Both methods stop when the standardised gradient has fallen to `tol` times its first size.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers, View
from steepest._progress import Progress
from steepest._solvers.descent import TRUST, Descent
from steepest._solvers.objective import Objective
from steepest._solvers.solution import Solution
from steepest._solvers.statistics import Statistics, column_statistics
from steepest._solvers.summary import Data


class Schedule(NamedTuple):
    method: str  # "descent" or "cg"
    max_iter: int
    tol: float
    learning_rate: float | None = None
    # Called after each step with (step, [w b], cost); a true result stops the fit.
    callback: Callable[[int, Array, float], object] | None = None


# A run of steps: their costs, θ after the last, and whether the test of convergence is met.
Run = tuple[Array, Array, bool]


def fit_iterative(data: Data, ridge: float, intercept: bool, schedule: Schedule) -> Solution:
    X, Y, weights = data
    Y = Y.reshape(X.rows, -1)
    features, targets = column_statistics(X, weights), column_statistics(View.of(Y), weights)
    weight = float(features.weight[0])
    X, Y, units, features_in_units = _in_range(X, Y, features, targets, weights)
    spread = features_in_units.deviation
    centre = features_in_units.mean if intercept else np.zeros(X.cols)
    if not intercept:
        spread = np.hypot(spread, features_in_units.mean)
    varies = ~features.constant if intercept else spread > 0
    penalty = ridge / weight / units[: X.cols] / units[: X.cols]
    scale = np.append(varies / np.sqrt(np.where(varies, spread**2 + penalty, 1)), intercept)
    objective = Objective(
        X,
        Y[:, 0],
        None if weights is None else weights * (X.rows / weight),
        centre if intercept else None,
        np.append(penalty, 0) if ridge else None,
    )

    def in_user_units(theta: Array, target_unit: float) -> Array:
        w = theta[:-1]
        return np.append(
            w * (target_unit / units[: X.cols]), (theta[-1] - centre @ w) * target_unit
        )

    thetas, histories, residuals, converged = [], [], [], True
    for y, unit, mean in zip(Y.T, units[X.cols :], targets.mean, strict=True):
        objective.y = y
        theta = np.append(np.zeros(X.cols), intercept * mean / unit)
        method = _descend if schedule.method == "descent" else _conjugate_gradients
        runs, steps = [], 0
        with Progress(schedule.method) as progress:
            for costs, theta, met in method(objective, theta, scale, schedule):  # noqa: B007, B020
                with np.errstate(over="ignore"):
                    runs.append(costs * unit * unit)
                steps += len(costs)
                progress.update(steps / schedule.max_iter)
                report = schedule.callback if len(costs) else None
                if report and report(steps - 1, in_user_units(theta, unit), float(runs[-1][-1])):
                    break
        converged &= met
        thetas.append(in_user_units(theta, unit))
        histories.append(np.concatenate(runs))
        plain = Objective(X, y, objective.weights, objective.shift)
        residuals.append(np.sqrt(2 * weight * plain.evaluate(theta)[1]) * unit)

    longest = max(map(len, histories))
    return Solution(
        theta=np.array(thetas),
        solver=schedule.method,
        rank=None,
        rows=data.rows,
        weight=weight,
        mean=np.append(features.mean, targets.mean),
        norms=np.append(features.deviation, targets.deviation) * np.sqrt(weight),
        residual_norm=np.array(residuals),
        history=sum(
            (np.pad(h, (0, longest - len(h)), "edge") for h in histories if len(h)),
            np.zeros(longest),
        ),
        converged=converged,
    )


def _in_range(
    X: View, Y: Numbers, features: Statistics, targets: Statistics, weights: Array | None
) -> tuple[View, Numbers, Array, Statistics]:
    """The data, their units and X's statistics; scaled copies if squares would leave the range."""
    sizes = np.concatenate([np.maximum(-s.low, s.high) for s in (features, targets)])
    exponents = np.frexp(sizes)[1]
    if np.abs(exponents).max() < 200:
        return X, Y, np.ones(len(sizes)), features
    units = np.ldexp(1.0, exponents - 1)
    X = View.of(X.block() / units[: X.cols])
    return X, Y / units[X.cols :], units, column_statistics(X, weights)


def _enough(gradient: Array, scale: Array, theta: Array, cost: float, tol: float) -> float:
    """The squared standardised gradient that counts as converged, or is rounding noise."""
    noise = 4 * EPS * (np.sqrt(2 * cost) + abs(theta[-1]))
    return float(max(tol**2 * np.square(scale * gradient).sum(), noise**2))


def _descend(objective: Objective, theta: Array, scale: Array, schedule: Schedule) -> Iterator[Run]:
    descent = Descent(objective, theta, schedule.learning_rate, min(schedule.max_iter, 500), scale)
    enough = descent.alpha * _enough(descent.gradient, scale, theta, descent.cost, schedule.tol)
    left = schedule.max_iter
    yield np.empty(0), theta, (met := descent.steepness() <= enough)
    while left and not met:
        costs = descent.advance(1 if schedule.callback else min(left, descent.longest_run), enough)
        left -= len(costs)
        yield costs, descent.theta, (met := descent.steepness() <= enough)
    descent.warn_if_rising()


def _conjugate_gradients(
    objective: Objective, theta: Array, scale: Array, schedule: Schedule
) -> Iterator[Run]:
    gradient, cost = objective.evaluate(theta)
    enough = _enough(gradient, scale, theta, cost, schedule.tol)
    steepness, anchor_cost = np.square(scale * gradient).sum(), cost
    direction = -(scale**2) * gradient
    yield np.empty(0), theta, bool(steepness <= enough)
    for step in range(schedule.max_iter):
        if steepness <= enough:
            return
        # Once the passes made have cost as much as a summary, expect as many again.
        if objective.hessian is None and objective.summary_pays(step + 5):
            objective.summarise()
        bend = objective.curve(direction)
        curvature = (direction * bend).sum()
        if not curvature > 0:
            return
        length = steepness / curvature
        theta = theta + length * direction
        gradient = gradient + length * bend
        cost -= length * steepness / 2
        previous, steepness = steepness, np.square(scale * gradient).sum()
        # The recurrences drift: only a real pass may declare convergence, or give a small cost.
        restart = steepness <= enough
        if restart:
            gradient, cost = objective.evaluate(theta)
            steepness, anchor_cost = np.square(scale * gradient).sum(), cost
            terms = np.linalg.norm(theta[scale > 0] / scale[scale > 0])
            enough = max(enough, (4 * EPS * terms) ** 2)
        elif cost < TRUST * anchor_cost:
            cost = anchor_cost = objective.evaluate(theta)[1]
        direction = (0 if restart else steepness / previous) * direction - scale**2 * gradient
        yield np.array([cost]), theta, bool(steepness <= enough)
