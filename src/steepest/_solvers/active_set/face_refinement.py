"""Newton steps on the last face, with the gradient from the rows: Björck's refinement again."""

import math

import numpy as np

from steepest._backend import EPS, Array, backend
from steepest._backend.double_double import exact_predict, two_sum
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.face import Face
from steepest._solvers.algebra import column_norms, invert_upper, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.tolerances import (
    CHEAP_PASS,
    GRAM_ROUNDING,
    MOST_REFINEMENT_STEPS,
    PROMISED_ERROR,
    SMALL_TERM,
)


class FaceRefinement:
    """One target's θ = high + low in the fitted basis, which moves with the face's point."""

    def __init__(self, system: UserSystem, face: Face, target: int) -> None:
        self.system, self.face, self.target = system, face, target
        root = system.root
        n, mean = root.features, root.shift + root.offset
        self.mean, self.target_mean = mean[:n], mean[n + target]
        w = face.coef if system.N is None else _exact_product(system.N, face.coef)
        self.high = np.append(w, self.target_mean - w @ self.mean if system.intercept else 0)
        self.low = np.zeros(n + 1)

    def refine(self, data: Dataset | None) -> tuple[Array, float]:
        """θ and the residual norm. Without the rows, only the change of basis can be mended."""
        if data is not None and self._is_doubtful():
            Y = data.Y.reshape(data.X.rows, -1)[:, self.target]
            return self._iterate(data.with_targets(Y))
        if self.system.N is not None and len(self.face.free):
            return self._iterate(None)
        return self.high, self._residual_norm()

    def _residuals(self) -> Array:
        system = self.system
        fitted: Array = product(self.high[None, :-1], system.fitted.T)[0]
        return fitted - system.B[:, self.target]

    def _residual_norm(self) -> float:
        return math.hypot(column_norms(self._residuals()), self.system.outside[self.target])

    def _is_doubtful(self) -> bool:
        """Whether a pass is nearly free, or the Gram's rounding may break `PROMISED_ERROR`."""
        system, face, p = self.system, self.face, self.face.program
        if system.root.rows * system.root.features <= CHEAP_PASS or system.N is not None:
            return True
        terms = np.abs(face.x)
        size = math.hypot(*terms, *p.b, system.outside[self.target] / p.size)
        if PROMISED_ERROR * (self._residual_norm() / p.size / size) ** 2 < GRAM_ROUNDING:
            return True
        T = invert_upper(face.R)
        # Independent roundings of the cross-products move the coefficients by T T' times them.
        inverse = product(T, T.T) * (GRAM_ROUNDING * size)
        least = SMALL_TERM * terms.max()
        if (column_norms(inverse) > PROMISED_ERROR * np.maximum(terms[face.free], least)).any():
            return True
        means = self.mean / p.unit * system.intercept
        error = np.linalg.norm(means[face.free] @ inverse) + EPS * (np.abs(means) @ terms)
        intercept = max(abs(self.high[-1]) / p.size, least / math.sqrt(system.root.weight))
        return bool(error > PROMISED_ERROR * intercept)

    def _iterate(self, data: Dataset | None) -> tuple[Array, float]:
        """Until the steps no longer show in θ, or no longer shrink."""
        system, face, p = self.system, self.face, self.face.program
        last = math.inf
        for _ in range(MOST_REFINEMENT_STEPS):
            gradient, mean_residual, squares = self._measure(data)
            free = face.free
            if system.N is not None:
                gradient = _exact_product(system.N.T, gradient)
            gradient = (gradient / p.unit / p.size)[free]
            penalty = p.ridge_root[free] ** 2 * face.x[free] + face.slopes
            z = face.solve(gradient + penalty, transposed=True)
            change = float(np.linalg.norm(z))
            if not change < last:
                break
            step = -face.solve(z)
            step *= face.advance(step)
            moved = np.zeros(len(p.unit))
            moved[free] = step * p.size / p.unit[free]
            w = moved if system.N is None else _exact_product(system.N, moved)
            b = -mean_residual - w @ self.mean if system.intercept else 0
            self.high, self.low = two_sum(self.high, self.low + np.append(w, b))
            if data is not None:
                image = product(w[None], system.fitted.T)[0]
                squares += 2 * (step @ gradient) * p.size**2 + image @ image
                squares -= system.root.weight * mean_residual**2
            blocked = len(face.free) < len(free)
            if not blocked and (np.abs(step) <= PROMISED_ERROR * np.abs(face.x[free])).all():
                break
            last = math.inf if blocked else change / 2
        return self.high, self._residual_norm() if data is None else math.sqrt(max(squares, 0))

    def _measure(self, data: Dataset | None) -> tuple[Array, float, float]:
        """The gradient of Σ r² / 2, the mean residual if there is an intercept, and Σ r²."""
        system, root = self.system, self.system.root
        n = root.features
        if data is None:
            return product(self._residuals()[None], system.fitted)[0], 0.0, 0.0
        centre = root.shift[:n] * system.intercept
        sums = backend().compensated_gradient(
            *data.arrays, self.high[None], self.low[None], centre
        )[0]
        total = sums[n] * system.intercept
        gradient = (sums[:n] - total * root.offset[:n]) * system.fitted.any(axis=0)
        return gradient, total / root.weight, sums[n + 1]


def _exact_product(A: Array, v: Array) -> Array:
    """A v, rounded once."""
    found: Array = exact_predict(A, np.append(v, 0)[None])[0]
    return found
