"""Batch gradient descent. Its iterates are the same whichever way `Work.stepping` chooses.

The cost is quadratic. From an anchor θ₀, whose cost J₀ and gradient g₀ come from a real pass,
g = g₀ + H d and J = J₀ + d·(g₀ + g) / 2, with d = θ - θ₀. So steps need no data, only H: the n × n
Hessian, or its small tridiagonal in a Krylov basis. The sum cancels as J falls, so the anchor moves
up whenever four digits have gone, until J is down to the rounding of the data. A long
descent on the Hessian goes over to its eigenvectors, in which a run of steps has a closed form.
"""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, backend
from steepest._errors import DivergenceError, NotFinite
from steepest._solvers.cost import Stepping
from steepest._solvers.iterative.krylov import KrylovSpace
from steepest._solvers.iterative.modes import Modes
from steepest._solvers.iterative.objective import Objective
from steepest._solvers.iterative.stepper import Stepper
from steepest._solvers.tolerances import COST_FALL_PER_ANCHOR

_WORK_PER_CALL = 1 << 24  # numbers; keeps Ctrl-C and the progress bar prompt
_KRYLOV_RUN = 1 << 12  # steps, likewise


class _Anchor(NamedTuple):
    theta: Array
    gradient: Array
    cost: float


class Descent(Stepper):
    """θ -= rates * gradient, in the backend's loops. `rates` is alpha times `scale`².

    Without alpha it takes half the largest stable rate, at which nothing oscillates.
    """

    grad_tol_sq = -1.0  # a run ends early once `grad_norm_sq` has fallen to this

    def __init__(
        self,
        objective: Objective,
        theta: Array,
        alpha: float | None,
        expected_steps: int,
        scale: Array | float = 1.0,
    ) -> None:
        self.objective, self.theta = objective, theta
        self.scale = np.full(len(theta), scale, float)
        self._space: KrylovSpace | None = None
        self._modes: Modes | None = None
        self._work, self._steps_on_hessian = objective.work, 0
        self._steps_in_space, self._expected_steps = 0, expected_steps
        has_hessian = objective.hessian is not None
        self._follow(self._work.stepping(expected_steps, alpha is None, has_hessian))
        self._set_anchor(*objective.evaluate_start(theta))
        if not math.isfinite(self.cost):
            raise NotFinite
        self.alpha = _safe_rate(self.limit()) if alpha is None else alpha
        self.rates = self.alpha * self.scale * self.scale

    def _follow(self, stepping: Stepping) -> None:
        f = self.objective
        if stepping.hessian and f.hessian is None:
            f.form_hessian()
        self._in_krylov = stepping.krylov
        step_work = f.work.product(f.hessian is not None)
        self.longest_run = (
            _KRYLOV_RUN if stepping.krylov else max(4, int(_WORK_PER_CALL / step_work))
        )

    def parameters(self) -> tuple[Array, np.float64]:
        return self.theta[:-1], self.theta[-1]

    def limit(self) -> float:
        curvature = self.objective.largest_curvature(self.scale)
        return 2 / curvature if curvature > 0 else math.inf

    def grad_norm_sq(self) -> float:
        return float(np.einsum("i,i,i", self.rates, self.gradient, self.gradient))

    def _drop_anchor(self) -> None:
        self._set_anchor(*self.objective.evaluate(self.theta))

    def _set_anchor(self, gradient: Array, cost: float) -> None:
        self.gradient, self.cost = gradient, cost
        self._anchor = _Anchor(self.theta, self.gradient, self.cost)
        self._d = np.zeros(0)  # from the anchor, in the coordinates of the steps
        self._cancellation_tol = COST_FALL_PER_ANCHOR
        if self._space is not None and not self._space.holds(self.scale * self.gradient):
            self._space = None

    def _run(self, costs: Array) -> int:
        if self._in_krylov and (served := self._prepare_space(len(costs))):
            return self._run_in_krylov_basis(costs[:served])
        costs = costs[: self.longest_run]
        if self.objective.hessian is not None:
            return self._run_on_hessian(self.objective.hessian, costs)
        f = self.objective
        self.theta, self.gradient = self.theta.copy(), self.gradient.copy()
        taken = backend().descend(
            f.X, f.y, f.weights, f.shift, f.penalty,
            self.theta, self.gradient, self.rates, self.grad_tol_sq, costs,
        )  # fmt: skip
        self.cost = costs.item(taken - 1)
        return taken

    def _run_on_hessian(self, H: Array, costs: Array) -> int:
        # Once the steps taken have cost as much as the eigenvectors, expect as many again.
        left = self._work.steps_per_modes(len(costs)) - self._steps_on_hessian
        if left <= 0 and (modes := self._stable_modes(H)):
            taken = self._run_in_modes(H, modes, costs)
        else:
            if 0 < left < len(costs):
                costs = costs[: math.ceil(left)]
            self.gradient = self.gradient.copy()
            taken = self._run_quadratic(H, self._anchor.gradient, self.gradient, self.rates, costs)
        self._steps_on_hessian += taken
        if math.isfinite(self.cost):
            self.theta = self._anchor.theta + self._d
            self._keep_digits(H, self.theta, costs, taken)
        return taken

    def _stable_modes(self, H: Array) -> Modes | None:
        if self._modes is None:
            self._modes = Modes(self.scale * (self.scale * H).T, self.alpha)
        if not self._modes.are_stable:
            return None
        self.longest_run = max(self.longest_run, _KRYLOV_RUN)
        return self._modes

    def _run_in_modes(self, H: Array, modes: Modes, costs: Array) -> int:
        d = self._d if len(self._d) else np.zeros(len(H))
        gradient = self.scale * self.gradient
        falls, grad_norms_sq = modes.foresee(gradient, len(costs))
        costs[:] = self.cost - falls
        cancels = costs < self._cancellation_tol * (self._anchor.cost + _mean_square(H, d))
        ends = (cancels & (self._cancellation_tol > 0)) | (grad_norms_sq <= self.grad_tol_sq)
        taken = int(ends.argmax()) + 1 if ends.any() else len(costs)
        self._d, self.cost = d + self.scale * modes.move(gradient, taken), costs.item(taken - 1)
        self.gradient = self._anchor.gradient + self.objective.hessp(self._d)
        return taken

    def _run_in_krylov_basis(self, costs: Array) -> int:
        assert self._space is not None
        basis = self._space.basis
        T, slope = basis.tridiagonal(), basis.project(self.scale * self._anchor.gradient)
        with np.errstate(all="ignore"):
            gradient = slope + np.einsum("ij,j->i", T[:, : len(self._d)], self._d)
        taken = self._run_quadratic(T, slope, gradient, np.full(len(T), self.alpha), costs)
        self._steps_in_space += taken
        if math.isfinite(self.cost):
            self.theta = self._anchor.theta + self.scale * basis.expand(self._d)
            self.gradient = self._unscaled(basis.expand(gradient))
            self._keep_digits(T, basis.project(self._unscaled(self.theta)), costs, taken)
        return taken

    def _prepare_space(self, steps: int) -> int:
        """How many of the next steps a Krylov space serves. 0 if another way is now better."""
        if self._space is not None:
            if left := self._space.cover(self._steps_in_space + steps) - self._steps_in_space:
                return left
            self._follow(self._stepping_after(self._space, steps))
            self._space = None
            self._drop_anchor()
            if not self._in_krylov:
                return 0
        start = self._unscaled(self.theta), self.scale * self.gradient
        self._space = KrylovSpace(self.objective, self.scale, self.alpha, *start)
        self._steps_in_space = 0
        return self._space.cover(steps)

    def _stepping_after(self, spent: KrylovSpace, steps: int) -> Stepping:
        """For a space that was full, or grew too slowly."""
        f, steps = self.objective, max(steps, self._expected_steps - self._steps_in_space)
        if f.hessian is not None or f.hessian_pays(spent.to_come):
            return f.work.stepping(steps, needs_rate=False, has_hessian=True)
        # A restart forgets the basis, but the steps taken have damped the quick directions.
        vectors = spent.basis.size
        nearly_done = spent.to_come < 2 * vectors
        served = steps // 4 if nearly_done else self._steps_in_space
        return Stepping(hessian=False, krylov=f.work.restart_pays(vectors, served))

    def _unscaled(self, v: Array) -> Array:
        """v / scale, and zero for a parameter that is held fixed."""
        quotient: Array = np.divide(v, self.scale, out=np.zeros(len(v)), where=self.scale > 0)
        return quotient

    def _run_quadratic(
        self, H: Array, slope: Array, gradient: Array, rates: Array, costs: Array
    ) -> int:
        d = np.zeros(len(H))
        d[: len(self._d)] = self._d
        taken = backend().descend_quadratic(
            H, slope, self._anchor.cost, self._cancellation_tol,
            d, gradient, rates, self.grad_tol_sq, costs,
        )  # fmt: skip
        self._d, self.cost = d, costs.item(taken - 1)
        return taken

    def _keep_digits(self, H: Array, position: Array, costs: Array, taken: int) -> None:
        """Anchor again if the cost has begun to cancel. `position` is θ in H's coordinates."""
        np.maximum(costs[:taken], 0, out=costs[:taken])
        self.cost = max(self.cost, 0.0)
        terms = self._anchor.cost + _mean_square(H, self._d)
        if taken < len(costs) or self.cost < self._cancellation_tol * terms:
            self._drop_anchor()
            costs[taken - 1] = self.cost
            if self.cost <= EPS**2 * _mean_square(H, position):
                self._cancellation_tol = 0


def _mean_square(H: Array, v: Array) -> float:
    """Of the terms of [X 1] v, before they cancel."""
    return float(np.einsum("i,i,i", H.diagonal(), v, v))


def _safe_rate(limit: float) -> float:
    if not limit:
        raise DivergenceError("the features are too large for any learning rate; scale them first")
    return limit / 2 if limit < math.inf else 1.0
