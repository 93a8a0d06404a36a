"""Newton steps on the last face, with the gradient from the rows."""

import math

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.double_double import exact_predict
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.face import Face
from steepest._solvers.algebra import column_norms, invert_upper, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.refinement import (
    Centre,
    Gradient,
    Iterate,
    Step,
    keeps_residual,
    promised_error,
)
from steepest._solvers.tolerances import CHEAP_PASS, GRAM_ROUNDING


class FaceRefinement:
    """One target's θ in the fitted basis, which moves with the face's point."""

    def __init__(self, system: UserSystem, face: Face, target: int) -> None:
        self.system, self.face, self.target = system, face, target
        root = system.root
        n, mean = root.features, root.shift + root.offset
        self.mean, self.target_mean = mean[:n], mean[n + target]
        w = face.coef if system.N is None else _exact_product(system.N, face.coef)
        b = self.target_mean - w @ self.mean if system.intercept else 0
        self.point = Iterate(np.append(w, b)[None], Centre.of(root, system.intercept))
        self._longest = math.inf  # the next step must be shorter than this to be taken
        self._is_done = False

    def refine(self, data: Dataset | None) -> tuple[Array, float]:
        """θ and the residual norm. Without the rows, only the change of basis can be mended."""
        point = self.point
        if data is not None and self._is_doubtful():
            rows = data.with_targets(data.Y.reshape(data.X.rows, -1)[:, self.target])
            point.refine(lambda: self._gradient_of_rows(rows), self._solve, lambda: self._is_done)
            return point.theta[0], point.residual_norm()[0]
        if self.system.N is not None and len(self.face.free):
            point.refine(self._gradient_of_root, self._solve, lambda: self._is_done)
        return point.theta[0], self._residual_norm()

    def _residuals(self) -> Array:
        system = self.system
        fitted: Array = product(self.point.theta[:, :-1], system.fitted.T)[0]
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
        if not keeps_residual(self._residual_norm() / p.size / size, is_root=False):
            return True
        means = self.mean / p.unit * system.intercept
        intercept = self.point.theta[0, -1] / p.size
        T = invert_upper(face.R)
        return may_break_promise(T, face.free, terms, size, means, intercept, system.root.weight)

    def _solve(self, gradient: Gradient) -> Step | None:
        """None once the steps no longer shrink. It is done once they no longer show in θ."""
        system, face, p = self.system, self.face, self.face.program
        free, slopes = face.free, gradient.slopes[0]
        if system.N is not None:
            slopes = _exact_product(system.N.T, slopes)
        slopes = (slopes / p.unit / p.size)[free]
        penalty = p.ridge_root[free] ** 2 * face.x[free] + face.slopes
        z = face.solve(slopes + penalty, transposed=True)
        length = float(np.linalg.norm(z))
        if not length < self._longest:
            return None
        step = -face.solve(z)
        step *= face.advance(step)
        blocked = len(face.free) < len(free)
        unseen = np.abs(step) <= promised_error(np.abs(face.x[free]), largest=0)
        self._is_done = not blocked and bool(unseen.all())
        self._longest = math.inf if blocked else length / 2

        moved = np.zeros(len(p.unit))
        moved[free] = step * p.size / p.unit[free]
        w = moved if system.N is None else _exact_product(system.N, moved)
        if gradient.squares is None:
            return Step(w[None], 0.0)
        image = product(w[None], system.fitted.T)[0]
        return Step(w[None], -2 * (step @ slopes) * p.size**2 - image @ image)

    def _gradient_of_rows(self, data: Dataset) -> Gradient:
        gradient = self.point.measure(data)
        return gradient._replace(slopes=gradient.slopes * self.system.fitted.any(axis=0))

    def _gradient_of_root(self) -> Gradient:
        """Without the squares, which may be out of range where there are no rows to read."""
        return Gradient(product(self._residuals()[None], self.system.fitted), np.zeros(1), None)


def may_break_promise(
    T: Array, free: Numbers, terms: Array, size: float, means: Array, b: float, weight: float
) -> bool:
    """Whether a Gram's rounding may move θ by more than `PROMISED_ERROR`.

    T T' inverts the free columns' products. Everything is scaled so that columns have norms near 1,
    and `size` is the norm of the terms and the target together.
    """
    # Independent roundings of the cross-products move the coefficients by T T' times them.
    inverse = product(T, T.T) * (GRAM_ROUNDING * size)
    largest = terms.max()
    if (column_norms(inverse) > promised_error(terms[free], largest)).any():
        return True
    moved = product(means[None, free], inverse)
    error = np.linalg.norm(moved) + EPS * (np.abs(means) * terms).sum()
    return bool(error > promised_error(abs(b), largest / math.sqrt(weight)))


def _exact_product(A: Array, v: Array) -> Array:
    """A v, rounded once."""
    found: Array = exact_predict(A, np.append(v, 0)[None])[0]
    return found
