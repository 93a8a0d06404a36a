"""The exact answer without a Gram: conjugate gradients inside iterative refinement.

Each round takes the gradient g in double-double arithmetic, and solves H d = g in float64, with
Jacobi's preconditioner. In units that give H a unit diagonal, the error that is left is at most
|H⁻¹| |g - H d|. The ridge bounds |H⁻¹|, or else a probe measures it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers, View, backend
from steepest._backend.conjugate_gradients import ConjugateGradients, dots
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers.algebra import can_multiply
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.refinement import Centre, Gradient, Iterate, Step, promised_error
from steepest._solvers.result import Dependence, Solution
from steepest._solvers.tolerances import (
    FALL_PER_ROUND,
    GRAM_RESOLUTION,
    GRAM_ROUNDING,
    LARGEST_NORM,
    LOOSEST_RIDGE_BOUND,
    PROBE_LEFT,
)

# Two rounds are the rule. These leave room for products that hold only a digit or two.
_MOST_ROUNDS = 12


class _Approximation(NamedTuple):
    """Where conjugate gradients stand on H x = b. Then x = q(H) b, for a polynomial q."""

    x: Array
    residual: float  # the standardised norm of b - H x
    gain: float  # q(0), the sum of the inverse Ritz values
    decrease: float  # of the objective, in this step


def solve_refined(
    data: Dataset, options: SolverOptions, passes: int, ridge_scale: Array | None = None
) -> Solution | None:
    """In about so many passes for each target. None if the products would leave float64's range.

    The ridge acts on `ridge_scale` times w. The rank is None if the probe finds directions too
    flat to resolve. The steps then stay in the span of the rows, which leads to the minimum norm.
    """
    Y = data.Y.reshape(data.X.rows, -1)
    features, targets = (column_statistics(part, data.weights) for part in (data.X, View.of(Y)))
    weight, n = float(features.weight[0]), data.X.cols
    mean = np.append(features.mean, targets.mean)
    norms = np.append(features.deviation, targets.deviation) * math.sqrt(weight)
    uncentred = np.hypot(norms, mean * math.sqrt(weight))
    if not can_multiply(uncentred) or math.sqrt(options.ridge) > LARGEST_NORM:
        return None
    sizes = norms if options.intercept else uncentred
    varies = ~features.constant if options.intercept else sizes[:n] > 0
    centre = mean * options.intercept

    with Progress("conjugate gradients") as progress:
        live_sizes = np.where(varies, sizes[:n], 0.0)
        ridge = options.ridge * (np.ones(n) if ridge_scale is None else ridge_scale**2)
        system = _NormalEquations(
            data, ridge, options.intercept, weight, centre[:n], live_sizes, progress
        )
        system.bound_inverse(passes)
        fits = [system.fit(y, centre[n + j], sizes[n + j], passes) for j, y in enumerate(Y.T)]
    thetas, residual_norms, histories, converged = zip(*fits, strict=True)
    steps = max(map(len, histories))
    history = sum(np.pad(costs, (0, steps - len(costs)), "edge") for costs in histories)
    rank = min(int(varies.sum()), data.rows - options.intercept) if system.is_definite else None
    constant = () if rank is None else tuple(np.flatnonzero(~varies).tolist())
    return Solution(
        theta=np.array(thetas),
        solver="cg",
        rank=rank,
        rows=data.rows,
        weight=weight,
        mean=mean,
        norms=norms,
        residual_norm=np.array(residual_norms),
        dependence=Dependence(constant, null=np.zeros((n, 0))) if constant else None,
        history=np.maximum(history, 0)[1:] / (2 * weight),
        converged=all(converged),
    )


class _NormalEquations:
    """H = B'B + diag(ridge), where B is X centred and weighted. Columns of norm 0 are left out."""

    def __init__(
        self,
        data: Dataset,
        ridge: Array,
        intercept: bool,
        weight: float,
        centre: Array,
        norms: Array,
        progress: Progress,
    ) -> None:
        self.data, self.ridge, self.intercept = data, ridge, intercept
        self.weight, self.centre, self.progress = weight, centre, progress
        self.live = norms > 0
        self.sizes = np.sqrt(norms**2 + self.ridge) * self.live
        self.scale = np.divide(1, self.sizes, out=np.zeros(len(norms)), where=self.live)
        self.preconditioner = self.scale**2
        # Of a product. Means that are taken out after the sums cost it their digits.
        self.rounding = GRAM_ROUNDING * (1 + weight * np.square(centre * self.scale).max())
        self.zeros = np.zeros(data.X.rows)
        self.inverse_norm = math.inf
        self.is_definite = True

    def bound_inverse(self, passes: int) -> None:
        """Set `inverse_norm`, or find that H is singular, as far as float64 can tell."""
        penalised = self.ridge.all()
        if penalised or not self.live.any():
            self.inverse_norm = float((self.sizes**2 / (self.ridge if penalised else 1)).max())
        if self.inverse_norm <= LOOSEST_RIDGE_BOUND:
            return
        if not penalised and self.live.sum() > self.data.rows - self.intercept:
            return self._stay_in_row_space()
        # Solve H x = H z. Along an eigenvalue below 1 / 2q(0), half of z would still be missing.
        z = np.random.default_rng(0).standard_normal(len(self.scale)) * self.scale
        for _, step in zip(range(passes), self._steps(self._times(z)), strict=False):
            missing = _norm((z - step.x) * self.sizes)
            if missing <= PROBE_LEFT:
                self.inverse_norm = min(self.inverse_norm, 2 * step.gain)
                return
            if step.residual <= GRAM_RESOLUTION * math.sqrt(self.live.sum()):
                return self._stay_in_row_space()

    def _stay_in_row_space(self) -> None:
        self.is_definite = False
        self.preconditioner = self.live / self.sizes.max() ** 2

    def fit(
        self, y: Numbers, y_centre: float, y_norm: float, passes: int
    ) -> tuple[Array, float, list[float], bool]:
        """θ, its residual norm, the objective from the start on, and whether θ is exact."""
        n, rows = len(self.scale), self.data.with_targets(y)
        centre = Centre(self.centre, np.zeros(n), self.weight, self.intercept)
        point = Iterate(np.append(np.zeros(n), y_centre)[None], centre)
        history, rounds, exact = [y_norm**2], 0, False

        def measure() -> Gradient:
            w = point.high[0, :-1]
            if not rounds:  # so far from the answer, a plain gradient will do
                slopes = self._product(y, w, y_centre)
                return Gradient(slopes[None], np.zeros(1), np.array([y_norm**2]))
            gradient = point.measure(rows)
            assert gradient.squares is not None
            history[-1] = gradient.squares[0] + _dot(self.ridge * w, w)
            return gradient

        def solve(gradient: Gradient) -> Step:
            nonlocal rounds, exact
            w, low = point.high[0, :-1], point.low[0, :-1]
            slopes = ((gradient.slopes[0] + self.ridge * w) + self.ridge * low) * self.live
            d, exact = self._solve(slopes, w, y_norm, history, passes)
            exact &= rounds > 0
            rounds += 1
            # The last step is tiny if the answer is exact. This is its first order.
            return Step(-d[None], _dot(d, slopes) - 2 * _dot(self.ridge * d, w - d))

        point.refine(measure, solve, lambda: exact or len(history) > passes, _MOST_ROUNDS)
        return point.theta[0], point.residual_norm()[0], history, exact

    def _solve(
        self, gradient: Array, w: Array, y_norm: float, history: list[float], passes: int
    ) -> tuple[Array, bool]:
        """One round's step d, and whether w - d is exact. It adds to the `history`."""
        best = _Approximation(np.zeros(len(w)), _norm(gradient * self.scale), 0.0, 0.0)
        enough, steps = FALL_PER_ROUND * best.residual, self._steps(gradient)
        while not self._is_exact(best, w, y_norm):
            if len(history) > passes or best.residual <= enough:
                return best.x, False
            if (step := next(steps, None)) is None:
                # What is left lies in the null space, where the rounding of X may have put it.
                noise = float(np.max(self.data.X.noise())) * math.sqrt(len(w)) * y_norm
                return best.x, not self.is_definite and best.residual <= noise
            if self.is_definite or step.residual < best.residual:
                best = step
            history.append(history[-1] - step.decrease)
            self.progress.update(len(history) / passes)
        return best.x, True

    def _is_exact(self, step: _Approximation, w: Array, y_norm: float) -> bool:
        if not self.is_definite:  # there is no bound, so the gradient must be down to rounding
            return step.residual <= EPS * y_norm
        largest = max(float(np.abs((w - step.x) * self.sizes).max()), EPS * y_norm)
        left = step.residual + self.rounding * _norm(step.x * self.sizes)
        return bool(left <= promised_error(0, largest) / max(self.inverse_norm, 1))

    def _product(self, y: Numbers, w: Array, b: float) -> Array:
        X, _, weights = self.data.arrays
        shift = self.centre if self.intercept else None
        gradient, _ = backend().gradient(X, y, w, b, weights, shift)
        product: Array = (gradient[:-1] * X.rows + self.ridge * w) * self.live
        return product

    def _times(self, v: Array) -> Array:
        return self._product(self.zeros, v, 0.0)

    def _steps(self, b: Array) -> Iterator[_Approximation]:
        """From x = 0, for as long as there is curvature."""
        cg = ConjugateGradients(self._times, self._precondition, np.zeros(len(b)), b)
        gain = direction_at_zero = 0.0
        while cg.step(flat=None if self.is_definite else self._flat):
            direction_at_zero = 1 + float(cg.carried) * direction_at_zero
            gain += float(cg.length) * direction_at_zero
            yield _Approximation(cg.x, _norm(cg.residual * self.scale), gain, float(cg.fall))

    def _precondition(self, residual: Array) -> Array:
        preconditioned: Array = self.preconditioner * residual
        return preconditioned

    def _flat(self, direction: Array) -> float:
        return GRAM_RESOLUTION * _norm(direction * self.sizes) ** 2


def _dot(a: Array, b: Array) -> float:
    return float(dots(a, b))


def _norm(v: Array) -> float:
    return math.sqrt(_dot(v, v))
