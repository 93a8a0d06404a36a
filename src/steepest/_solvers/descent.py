"""Batch gradient descent, over the data or over its n × n summary, with the same iterates.

The cost is quadratic. From an anchor θ₀, whose cost J₀ and gradient g₀ come from a real pass,
g = g₀ + H d and J = J₀ + d·(g₀ + g) / 2, with d = θ - θ₀. That sum cancels as J falls, so the
anchor moves up whenever four digits have gone, until J is down to the rounding of the data.
"""

import math

import numpy as np

from steepest._backend import EPS, Array, backend
from steepest._errors import DivergenceError, DivergenceWarning, NotFinite, warn
from steepest._solvers.objective import Objective

TRUST = 1e-4
_WORK_PER_CALL = 1 << 24  # numbers; keeps Ctrl-C and the progress bar prompt


class Descent:
    """θ -= rates * gradient, a run of steps at a time. `rates` is alpha times `scale`²."""

    def __init__(
        self,
        objective: Objective,
        theta: Array,
        alpha: float | None,
        expected_steps: int,
        scale: Array | float = 1.0,
    ) -> None:
        self.objective, self.theta, self.scale = objective, theta, scale
        self.gradient, self.cost = objective.evaluate(theta)
        if not math.isfinite(self.cost):
            raise NotFinite
        if objective.hessian is None and objective.summary_pays(expected_steps + 20 * (not alpha)):
            objective.summarise()
        self.alpha = safe_rate(objective, scale) if alpha is None else alpha
        self.rates = np.empty(len(theta))
        self.rates[:] = self.alpha * scale * scale
        self._previous_cost = self.cost
        self._drop_anchor()

    @property
    def longest_run(self) -> int:
        size = len(self.theta)
        work = size * (self.objective.X.rows if self.objective.hessian is None else size)
        return max(4, _WORK_PER_CALL // (work + 200))

    def advance(self, steps: int, enough: float = -1.0) -> Array:
        """The cost after each step; fewer if sum(rates * gradient²) falls to `enough`."""
        costs, taken, before = np.empty(steps), 0, self.cost
        while taken < steps:
            taken += self._run(costs[taken:], enough)
            if not math.isfinite(self.cost):
                raise DivergenceError(f"the cost overflowed: {advice(self.alpha, self._limit())}")
            if enough >= 0 and self.steepness() <= enough:
                break
        self._previous_cost = costs[taken - 2] if taken > 1 else before
        return costs[:taken]

    def steepness(self) -> float:
        return float(np.einsum("i,i,i", self.rates, self.gradient, self.gradient))

    def warn_if_rising(self) -> None:
        """The cost is convex in the step number, so the last step tells."""
        if self.cost > self._previous_cost * (1 + 1e-12) and self.alpha > (limit := self._limit()):
            warn(f"the cost is rising: {advice(self.alpha, limit)}", DivergenceWarning)

    def _limit(self) -> float:
        return 2 / self.objective.largest_curvature(self.scale)

    def _drop_anchor(self) -> None:
        self._anchor = self.theta, self.gradient.copy(), self.cost
        self._d = np.zeros(len(self.theta))
        self._trust = TRUST

    def _run(self, costs: Array, enough: float) -> int:
        f = self.objective
        if f.hessian is None:
            self.theta = self.theta.copy()
            taken = backend().descend(
                f.X, f.y, f.weights, f.shift, f.penalty,
                self.theta, self.gradient, self.rates, enough, costs,
            )  # fmt: skip
            self.cost = float(costs[taken - 1])
            return taken

        origin, slope, cost = self._anchor
        taken = backend().descend_quadratic(
            f.hessian, slope, cost, self._trust, self._d, self.gradient, self.rates, enough, costs
        )
        self.cost = float(costs[taken - 1])
        if not math.isfinite(self.cost):
            return taken
        self.theta = origin + self._d
        if not self._trust:
            np.maximum(costs[:taken], 0, out=costs[:taken])
            self.cost = max(self.cost, 0)
        elif taken < len(costs) or self.cost < TRUST * (cost + _size(f.hessian, self._d)):
            self.gradient, self.cost = f.evaluate(self.theta)
            costs[taken - 1] = self.cost
            self._drop_anchor()
            if self.cost <= EPS**2 * _size(f.hessian, self.theta):
                self._trust = 0
        return taken


def _size(hessian: Array, v: Array) -> float:
    """The mean square of the terms of [X 1] v, before they cancel."""
    return float(np.einsum("ii,i,i", hessian, v, v))


def safe_rate(objective: Objective, scale: Array | float = 1.0) -> float:
    """Half the largest stable rate: the cost falls at every step, and nothing oscillates."""
    curvature = objective.largest_curvature(scale)
    if not math.isfinite(curvature):
        raise DivergenceError("the features are too large for any learning rate; scale them first")
    return 1 / curvature if curvature > 0 else 1.0


def advice(alpha: float, limit: float) -> str:
    if alpha <= limit:
        return "the numbers are too large; scale the features with zscore_normalize_features"
    stated = f"{limit:.4g}".replace("e-0", "e-")
    return (
        f"the learning rate {alpha:g} is too large. On these data it must be below {stated}; "
        "scaling the features (zscore_normalize_features) allows a larger one"
    )
