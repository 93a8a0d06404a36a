"""When an iterative fit is done.

A small gradient is not enough: along a flat direction of the cost, as between two columns that
nearly coincide, it is small far from the minimum too. So the curvature has the last word. Where
the Hessian is not at hand, the gradient is judged against the residual, as in LSQR.
"""

import math
from collections.abc import Callable

import numpy as np

from steepest._backend import EPS, Array
from steepest._solvers import tolerances
from steepest._solvers.iterative.lanczos import norm
from steepest._solvers.iterative.objective import Objective


def curvature_exceeds(hessian: Array, scale: Array, least: Array | float) -> bool:
    """Whether the features' standardised Hessian, less diag(least), is positive definite."""
    lowered = hessian[:-1, :-1] * scale
    lowered *= scale[:, None]
    np.fill_diagonal(lowered, 1 - np.maximum(least, tolerances.RESOLVED_CURVATURE))
    try:
        np.linalg.cholesky(lowered)
    except np.linalg.LinAlgError:
        return False
    return True


class StoppingCriterion:
    """The test for one target, on the squared norm of the standardised gradient.

    `inverse_root` gives, on demand, the exact solver's T: T T' inverts the features' Hessian on
    the directions that are not redundant.
    """

    def __init__(
        self,
        objective: Objective,
        scale: Array,
        tol: float,
        inverse_root: Callable[[], Array],
    ) -> None:
        self._objective, self._scale, self._inverse_root = objective, scale, inverse_root
        self._tol = tol
        self._grad_norm_sq = math.nan
        self._grad_tol_sq = math.nan  # at which to check next
        self._first_norm_sq = self._first_residual = math.nan
        self._doubted_norm_sq = math.inf  # at which the residual last left a doubt
        self._distance = math.inf
        self.met = False
        self.stalled = False  # the gradient is rounding noise, and yet the answer may be far off

    @property
    def over(self) -> bool:
        return self.met or self.stalled

    @property
    def goal(self) -> float:
        """The norm at which to check next."""
        return math.sqrt(self._grad_tol_sq)

    @property
    def shortfall(self) -> float:
        """The factor by which the squared norm has yet to fall before the next check."""
        return self._grad_tol_sq / self._grad_norm_sq if self._grad_norm_sq else 0.0

    @property
    def fraction(self) -> float:
        """The share of the digits to be won that has been."""
        first, now, last = self._first_norm_sq, self._grad_norm_sq, self._grad_tol_sq
        return math.log(first / now) / math.log(first / last) if 0 < last < now < first else 0.0

    def is_near(self, gradient: Array) -> bool:
        """Note the latest gradient, and say whether it is time to `check`."""
        scaled = self._scale * gradient
        self._grad_norm_sq = float(np.einsum("i,i", scaled, scaled))
        return self._grad_norm_sq <= self._grad_tol_sq

    def check(self, theta: Array) -> tuple[Array, float]:
        """Decide by a real pass, since recurrences drift. Returns its gradient and cost."""
        gradient, cost = self._objective.evaluate(theta)
        self.is_near(gradient)
        now, residual = self._grad_norm_sq, math.sqrt(2 * cost)
        if math.isnan(self._first_norm_sq):
            self._first_norm_sq, self._first_residual = now, residual
            self._grad_tol_sq = self._tol**2 * now
        terms = np.divide(theta, self._scale, out=np.zeros(len(theta)), where=self._scale > 0)
        rounding_sq = (4 * EPS * (norm(terms) + residual)) ** 2
        self._grad_tol_sq = max(self._grad_tol_sq, rounding_sq)
        due = now <= self._grad_tol_sq or now <= 4 * self._doubted_norm_sq < math.inf
        if not due or self._goes_on_in_doubt(residual, rounding_sq):
            return gradient, cost

        self._doubted_norm_sq = math.inf
        size = norm(terms[:-1]) + residual
        allowed = math.sqrt(max(self._tol, tolerances.ITERATIVE_TOL)) * size
        before = self._distance
        self._distance = self._distance_to_minimum(gradient[:-1], allowed)
        self.met = self._distance <= allowed
        self.stalled = not self.met and now <= rounding_sq and self._distance > before / 2
        self._grad_tol_sq = now * tolerances.FALL_BETWEEN_CHECKS
        return gradient, cost

    def _goes_on_in_doubt(self, residual: float, rounding_sq: float) -> bool:
        """With no Hessian, go on until the residual is gone or at right angles to the features."""
        f, now = self._objective, self._grad_norm_sq
        if f.hessian is not None or f.X.cols <= tolerances.ALWAYS_FORM_HESSIAN:
            return False
        gone = residual <= max(self._tol, tolerances.VANISHED_RESIDUAL) * self._first_residual
        orthogonal_sq = (self._tol * residual) ** 2
        if gone or now <= orthogonal_sq:
            return False
        if rounding_sq < now < self._doubted_norm_sq / 4:
            self._doubted_norm_sq = now
            next_check = now * tolerances.FALL_BETWEEN_CHECKS
            self._grad_tol_sq = max(next_check, orthogonal_sq / 4, rounding_sq)
            return True
        # The gradient can fall no further. If that leaves real doubt, ask the curvature.
        doubtful = now > (tolerances.NEGLIGIBLE_SHARE * residual) ** 2
        if doubtful and f.X.cols <= f.X.rows and f.work.has_room:
            f.form_hessian()
        return False

    def _distance_to_minimum(self, gradient: Array, allowed: float) -> float:
        """The standardised distance to a minimum, or just `allowed` if it is no more than that."""
        f, scale = self._objective, self._scale[:-1]
        if not allowed or not scale.any():  # a perfect fit at zero, or nothing to fit
            return allowed
        if f.hessian is None and f.X.cols <= tolerances.ALWAYS_FORM_HESSIAN:
            f.form_hessian()
        if f.hessian is None:
            return allowed  # the gradient is all there is to go by

        # The distance is at most the slope over the least curvature.
        needed = float(np.linalg.norm(scale * gradient)) / allowed
        if curvature_exceeds(f.hessian, scale, needed):
            return allowed
        T = self._inverse_root()
        newton_step = T @ (gradient @ T)
        return float(np.linalg.norm(newton_step[scale > 0] / scale[scale > 0]))
