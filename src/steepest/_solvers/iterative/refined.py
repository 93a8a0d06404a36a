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
from steepest._backend.double_double import two_sum
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Dependence, Solution
from steepest._solvers.tolerances import (
    FALL_PER_ROUND,
    GRAM_RESOLUTION,
    GRAM_ROUNDING,
    LARGEST_NORM,
    LOOSEST_RIDGE_BOUND,
    PROBE_LEFT,
    PROMISED_ERROR,
    SMALL_TERM,
    SMALLEST_NORM,
)

# Two rounds are the rule. These leave room for products that hold only a digit or two.
_MOST_ROUNDS = 12


class _Step(NamedTuple):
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
    if max(uncentred.max(), math.sqrt(options.ridge)) > LARGEST_NORM:
        return None
    if uncentred[uncentred < SMALLEST_NORM].any():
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
    thetas, squares, histories, converged = zip(*fits, strict=True)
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
        residual_norm=np.sqrt(np.maximum(squares, 0)),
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
        """θ, its squared residuals, the objective from the start on, and whether θ is exact."""
        high = np.append(np.zeros(len(self.scale)), y_centre)
        low = np.zeros(len(high))
        gradient, squares = self._product(y, high[:-1], y_centre), y_norm**2
        mean_residual, history = 0.0, [squares]
        for done in range(_MOST_ROUNDS):
            d, exact = self._solve(gradient, high[:-1], y_norm, history, passes)
            exact &= done > 0  # the first gradient is a plain one
            spent = len(history) > passes
            change = np.append(-d, _dot(self.centre, d) - mean_residual)
            high, low = two_sum(high, low + change)
            if exact or spent:
                break
            gradient, mean_residual, squares = self._measure(y, high, low)
            history[-1] = squares + _dot(self.ridge * high[:-1], high[:-1])
        # The last step is tiny if the answer is exact, and moves the squares by its first order.
        squares += 2 * _dot(self.ridge * d, high[:-1]) - _dot(d, gradient)
        return high, squares - self.weight * mean_residual**2, history, exact

    def _solve(
        self, gradient: Array, w: Array, y_norm: float, history: list[float], passes: int
    ) -> tuple[Array, bool]:
        """One round's step d, and whether w - d is exact. It adds to the `history`."""
        best = _Step(np.zeros(len(w)), _norm(gradient * self.scale), 0.0, 0.0)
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

    def _is_exact(self, step: _Step, w: Array, y_norm: float) -> bool:
        if not self.is_definite:  # there is no bound, so the gradient must be down to rounding
            return step.residual <= EPS * y_norm
        largest = max(float(np.abs((w - step.x) * self.sizes).max()), EPS * y_norm)
        left = step.residual + self.rounding * _norm(step.x * self.sizes)
        return bool(left <= PROMISED_ERROR * SMALL_TERM * largest / max(self.inverse_norm, 1))

    def _measure(self, y: Numbers, high: Array, low: Array) -> tuple[Array, float, float]:
        """The gradient of half the objective, the mean residual, and the squared residuals."""
        X, _, weights = self.data.arrays
        sums = backend().compensated_gradient(X, y, weights, high[None], low[None], self.centre)[0]
        gradient = (sums[:-2] + self.ridge * high[:-1]) + self.ridge * low[:-1]
        return gradient * self.live, sums[-2] / self.weight * self.intercept, sums[-1]

    def _product(self, y: Numbers, w: Array, b: float) -> Array:
        X, _, weights = self.data.arrays
        shift = self.centre if self.intercept else None
        gradient, _ = backend().gradient(X, y, w, b, weights, shift)
        product: Array = (gradient[:-1] * X.rows + self.ridge * w) * self.live
        return product

    def _times(self, v: Array) -> Array:
        return self._product(self.zeros, v, 0.0)

    def _steps(self, b: Array) -> Iterator[_Step]:
        """Hestenes and Stiefel's method from x = 0, for as long as it finds curvature."""
        x, direction, residual = np.zeros(len(b)), np.zeros(len(b)), b
        previous, gain, direction_at_zero = math.inf, 0.0, 0.0
        while (norm_sq := _dot(residual, self.preconditioner * residual)) > 0:
            direction = self.preconditioner * residual + norm_sq / previous * direction
            direction_at_zero = 1 + norm_sq / previous * direction_at_zero
            Hp = self._times(direction)
            flat = 0 if self.is_definite else GRAM_RESOLUTION * _norm(direction * self.sizes) ** 2
            if not (curvature := _dot(direction, Hp)) > flat:
                return
            length, previous = norm_sq / curvature, norm_sq
            x, residual = x + length * direction, residual - length * Hp
            gain += length * direction_at_zero
            yield _Step(x, _norm(residual * self.scale), gain, length * norm_sq)


def _dot(a: Array, b: Array) -> float:
    """Without BLAS, whose threads would spin beside the passes and change the last bits."""
    return float(np.einsum("i,i", a, b))


def _norm(v: Array) -> float:
    return math.sqrt(_dot(v, v))
