"""The cost that the iterative solvers descend, and its curvature."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.conjugate_gradients import dots
from steepest._solvers.cost import Work
from steepest._solvers.iterative.lanczos import Lanczos, largest_ritz_pair, matvec
from steepest._solvers.tolerances import CHEAP_PASS, LARGEST_SQUARE, START_CANCELLATION

_LANCZOS_STEPS = 40
_DENSE_EIGENVALUES = 100  # up to this order, finding them all is quicker than Lanczos


class _Origin(NamedTuple):
    """The gradient and the cost where w = 0 and b is the mean of y. A Hessian's pass finds them."""

    y: Numbers
    y_shift: float
    y_offset: float
    gradient: Array
    cost: float


@dataclass(slots=True)
class Objective:
    """J(θ) = sum(weights r²) / 2m + sum(penalty θ²) / 2, r = (X - shift) w + b - y, θ = [w b]."""

    X: View
    y: Numbers
    weights: Array | None = None
    shift: Array | None = None
    penalty: Array | None = None
    hessian: Array | None = None  # (n + 1, n + 1), once `form_hessian` has run
    _origin: _Origin | None = None

    @property
    def work(self) -> Work:
        return Work.of(self.X)

    def evaluate(self, theta: Array) -> tuple[Array, float]:
        """The gradient and the cost, from one pass."""
        return self._evaluate(theta, self.y)

    def evaluate_start(self, theta: Array) -> tuple[Array, float]:
        """The same far from the minimum, where the Hessian's pass may have told enough."""
        origin, H = self._origin, self.hessian
        cheap = self.X.rows * self.X.cols <= CHEAP_PASS
        if cheap or origin is None or H is None or origin.y is not self.y:
            return self.evaluate(theta)
        d = np.append(theta[:-1], (theta[-1] - origin.y_shift) - origin.y_offset)
        with np.errstate(all="ignore"):
            gradient = origin.gradient + self.hessp(d)
            cost = origin.cost + float(((origin.gradient + gradient) * d).sum()) / 2
            terms = origin.cost + float((H.diagonal() * d * d).sum())
            slope_terms = np.abs(origin.gradient) + H.diagonal() * np.abs(d)
            steep = np.abs(gradient).sum() > START_CANCELLATION * slope_terms.sum()
        if steep and START_CANCELLATION * terms < cost < np.inf:
            return gradient, cost
        return self.evaluate(theta)

    def cost(self, theta: Array) -> float:
        penalty = 0.0 if self.penalty is None else float(dots(self.penalty, theta**2))
        return self.squared_error(theta) + penalty / 2

    def squared_error(self, theta: Array) -> float:
        """The cost without the penalty."""
        w, b = theta[:-1], theta.item(-1)
        return backend().cost(self.X, self.y, w, b, self.weights, self.shift)

    def _evaluate(self, theta: Array, y: Numbers) -> tuple[Array, float]:
        gradient, cost = backend().gradient(
            self.X, y, theta[:-1], theta.item(-1), self.weights, self.shift
        )
        if self.penalty is not None:
            gradient += self.penalty * theta
            cost += float(np.einsum("i,i,i", self.penalty, theta, theta)) / 2
        return gradient, cost

    def hessp(self, v: Array) -> Array:
        """The Hessian times v."""
        if self.hessian is not None:
            return matvec(self.hessian, v)
        return self._evaluate(v, np.broadcast_to(0.0, self.X.rows))[0]

    def hessian_pays(self, products: float) -> bool:
        """Whether to form the Hessian now, with so many products to come."""
        return self.hessian is None and self.work.hessian_pays(products)

    def form_hessian(self) -> None:
        """Form the Hessian, [X 1]' diag(weights) [X 1] / m plus the penalty, in one pass.

        It stays None if it would come near overflow.
        """
        weight, shift, offset, cross, corner = backend().cross_products(
            self.X, self.y, self.weights
        )
        spread = np.append(cross.diagonal(), corner)
        if not (np.vdot(spread, spread) < np.inf and np.vdot(shift, shift) < LARGEST_SQUARE):
            return
        m = self.X.rows
        gradient, cost = np.append(-cross[:, -1] / m, 0), corner.item() / (2 * m)
        self._origin = _Origin(self.y, shift.item(-1), offset.item(-1), gradient, cost)
        mean = shift + offset
        if self.shift is not None:
            mean[:-1] = (shift[:-1] - self.shift) + offset[:-1]
        # y's row and column become the intercept's.
        mean[-1] = 1.0
        H = (weight * mean)[:, None] * mean
        H[:-1, :-1] += cross[:, :-1]
        H /= m
        if self.penalty is not None:
            H.flat[:: len(H) + 1] += self.penalty
        self.hessian = H

    def largest_curvature(self, scale: Array | float = 1.0) -> float:
        """The largest eigenvalue of diag(scale) H diag(scale); descent is stable below 2 / it."""
        size = self.X.cols + 1
        if self.hessian is not None and size <= _DENSE_EIGENVALUES:
            return float(np.linalg.eigvalsh(scale * (scale * self.hessian).T)[-1])
        # No structure in the data is likely to be orthogonal to this start.
        start = np.cos(np.arange(1.0, size + 1) ** 2)
        most = min(self.work.most_vectors, _LANCZOS_STEPS)
        with np.errstate(all="ignore"):
            for _ in range(math.ceil(_LANCZOS_STEPS / most)):
                largest, start, converged = largest_ritz_pair(
                    Lanczos(lambda v: scale * self.hessp(scale * v), start, most), most
                )
                if converged:
                    break
        return largest
