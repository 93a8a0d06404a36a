"""The exact answer without a Gram: conjugate gradients inside iterative refinement.

Each round takes the gradient g in double-double arithmetic, and solves H d = g in float64, with
Jacobi's preconditioner. In units that give H a unit diagonal, the error that is left is at most
|H⁻¹| |g - H d|. The ridge bounds |H⁻¹|, or else a probe measures it.

A few null vectors are found and taken out of each step, which leads to the minimum norm. If there
are many, the features in them share one entry of the preconditioner. That is slower, but keeps the
steps in the rows' span.
"""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, DesignMatrix, Numbers, View, backend
from steepest._backend.conjugate_gradients import dots
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers.algebra import can_multiply, product
from steepest._solvers.iterative.null_space import NullSpace, full_sets_of_dummies
from steepest._solvers.iterative.sparse_steps import SparseSteps, wide_ridge_diagonal
from steepest._solvers.moments import Statistics, column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.refinement import Centre, Gradient, Iterate, Step, promised_error
from steepest._solvers.result import Dependence, Solution
from steepest._solvers.tolerances import (
    FALL_PER_ROUND,
    GRAM_RESOLUTION,
    GRAM_ROUNDING,
    LARGEST_NORM,
    LOOSEST_RIDGE_BOUND,
    MOST_NULL_SIZE_RATIO,
    MOST_ROW_SPACE_GAIN,
    NULL_ENTRY,
    PROBE_GOALS,
    PROBE_LEFT,
    RANK_FLOOR,
    ROW_SPACE_MARGIN,
)

# Two rounds are the rule. These leave room for products that hold only a digit or two.
_MOST_ROUNDS = 12
# Each costs a solve. So many take about as long as doing without a preconditioner.
_MOST_PROBED_VECTORS = 8


class _Approximation(NamedTuple):
    """Where conjugate gradients ended on H x = b. Then x = q(H) b, for a polynomial q."""

    x: Array
    residual: float  # the norm of b - H x, in the units of the gauge
    gain: float  # q(0), the sum of the inverse Ritz values
    falls: Array  # of the objective, in each step


def solve_refined(
    data: Dataset,
    options: SolverOptions,
    passes: int,
    ridge_scale: Array | None = None,
    may_decline: bool = False,
) -> Solution | None:
    """For X without dense columns, in about so many passes for each target.

    The ridge acts on `ridge_scale` times w. The rank is None if the steps stayed in the rows' span.
    The result is None if the products would leave float64's range and, with `may_decline`, unless
    it is beyond doubt what a direct solver would find.
    """
    Y = data.Y.reshape(data.X.rows, -1)
    features, targets = (column_statistics(part, data.weights) for part in (data.X, View.of(Y)))
    weight, n = float(features.weight[0]), data.X.cols
    mean = np.append(features.mean, targets.mean)
    norms = np.append(features.deviation, targets.deviation) * math.sqrt(weight)
    if not can_multiply(np.maximum(norms, np.abs(mean) * math.sqrt(weight))):
        return None
    if math.sqrt(options.ridge) > LARGEST_NORM:
        return None
    sizes = norms if options.intercept else np.sqrt(norms**2 + weight * mean**2)
    varies = ~features.constant if options.intercept else sizes[:n] > 0
    centre = mean * options.intercept

    ridge = options.ridge * (np.ones(n) if ridge_scale is None else ridge_scale**2)
    live_sizes = np.where(varies, sizes[:n], 0.0)
    system = _NormalEquations(data, ridge, options, weight, centre[:n], live_sizes)
    fits = []
    with Progress("conjugate gradients") as progress:
        if ridge_scale is None:
            system.guess_null_space(features)
        system.bound_inverse(passes)
        for j, y in enumerate(Y.T):
            if may_decline and system.is_in_doubt():
                return None
            fits.append(system.fit(y, centre[n + j], sizes[n + j], passes))
            progress.update(len(fits) / data.targets)
    if may_decline and system.is_in_doubt():
        return None
    thetas, residual_norms, histories = zip(*fits, strict=True)
    steps = max(map(len, histories))
    history = sum(np.pad(costs, (0, steps - len(costs)), "edge") for costs in histories)
    rank, dependence = system.rank_and_dependence()
    return Solution(
        theta=np.array(thetas),
        solver="cg",
        rank=rank,
        rows=data.rows,
        weight=weight,
        mean=mean,
        norms=norms,
        residual_norm=np.array(residual_norms),
        dependence=dependence,
        history=np.maximum(history, 0)[1:] / (2 * weight),
        converged=system.converged,
    )


class _NormalEquations:
    """H = B'B + diag(ridge), where B is X centred and weighted. Columns of norm 0 are left out.

    The known null vectors of B are left out too, since no answer has a part along them.
    """

    def __init__(
        self,
        data: Dataset,
        ridge: Array,
        options: SolverOptions,
        weight: float,
        centre: Array,
        norms: Array,
    ) -> None:
        X = data.X
        assert isinstance(X, DesignMatrix) and not X.dense.cols and X.columns is None
        self.X, self.data, self.options, self.weight = X, data, options, weight
        self.norms, self.live = norms, norms > 0
        self.steps = SparseSteps(X, data.weights, self.live)
        self.is_wide = np.count_nonzero(self.live) > data.rows - options.intercept
        self.columns = np.empty((4, len(norms)))  # as the pass takes them
        self.centre, self.ridge, self.preconditioner, self.gauge = self.columns
        self.centre[:], self.ridge[:] = centre, ridge
        self.sizes = np.sqrt(norms**2 + ridge) * self.live
        self.scale = self.live / (self.sizes + ~self.live)
        self.preconditioner[:] = self.gauge[:] = self.scale**2
        # Of a product. Means that are taken out after the sums cost it their digits.
        self.rounding = GRAM_ROUNDING * (1 + weight * np.square(centre * self.scale).max())
        self.null = NullSpace(np.zeros((0, len(norms))))
        self.dependent = self.live  # the features that may be part of a null vector
        self.inverse_norm = math.inf  # in standardised units
        self.error_per_residual = math.inf  # of a term, for a residual in the gauge's units
        self.in_row_space, self.converged, self.doubt = False, True, False

    def guess_null_space(self, features: Statistics) -> None:
        """Full sets of dummies need no probe. Under a ridge, they would slow the steps."""
        if self.is_wide:
            return
        guess = NullSpace(full_sets_of_dummies(features, self.live, self.options.intercept))
        if len(guess) and self._are_null(guess.vectors):
            self.null = guess

    def bound_inverse(self, passes: int) -> None:
        """Bound the error that goes with a residual, or find that H is singular."""
        penalised = self.ridge.all()
        if not self.live.any():
            self.inverse_norm = self.error_per_residual = 0.0
            return
        if penalised:
            self.inverse_norm = float((self.sizes**2 / self.ridge).max())
        if self.inverse_norm <= LOOSEST_RIDGE_BOUND:
            # H >= diag(ridge), so the error e of a residual r has |√ridge e| <= |r / √ridge|.
            self.gauge[:] = self.live / self.ridge
            self.error_per_residual = math.sqrt(self.inverse_norm)
            if self.is_wide:
                diagonal = wide_ridge_diagonal(self.norms, self.ridge, self.data.rows)
                self.preconditioner[:] = self.live / diagonal
        elif (self.is_wide and not penalised) or not self._probe(passes):
            self.in_row_space, self.inverse_norm = True, 1.0
            self.preconditioner[:] = self._even_on(self.dependent)
            self.null = NullSpace(self.null.vectors[:0])
        else:
            self.error_per_residual = self.inverse_norm * self.null.stretch(self.sizes, self.scale)

    def _probe(self, passes: int) -> bool:
        """Set `inverse_norm` and complete the null space. False if that is large or in doubt.

        Solve H x = H z for a random z. Along an eigenvalue below 1 / 2q(0), half of z would still
        be missing. What no step removes is a null vector.
        """
        random = np.random.default_rng(0)
        for found in range(_MOST_PROBED_VECTORS + 1):
            z, gain = self.null.remove(random.standard_normal(len(self.scale)) * self.scale), 0.0
            for goal in PROBE_GOALS:
                step = self._steps(self._times(z), goal, passes)
                z = self.null.remove(z - step.x)
                gain, passes = gain + step.gain, passes - len(step.falls)
                missing = _norm(z * self.sizes)
                if missing <= PROBE_LEFT:
                    self.inverse_norm = min(self.inverse_norm, 2 * gain)
                    return not found or self._separate_null_space()
                if passes <= 0:
                    self.doubt = True
                    return not found
            if self.options.ridge or not self._are_null(z[None]):
                self.doubt = True
                return False
            if not found:
                self._find_dependent(z)
            if found + missing**2 > 2 * _MOST_PROBED_VECTORS:  # that square is about the nullity
                return False
            self.null = NullSpace(np.vstack([self.null.vectors, z]))
        return False

    def _find_dependent(self, z: Array) -> None:
        """z is a random null vector, so it has a part in every one that was not known."""
        terms = np.abs(z * self.sizes)
        in_z = terms > NULL_ENTRY * terms.max()
        if self._are_null((z * in_z)[None]):
            self.dependent = in_z | self.null.vectors.any(axis=0)

    def _even_on(self, features: Numbers) -> Array:
        """Jacobi's preconditioner, but with one entry for these features. No column exceeds 1.

        It then only scales a null vector of theirs, so the steps stay orthogonal to that.
        """
        own = self.sizes[features]
        usual = np.median(own)
        sizes = np.where(features, own.max(), self.sizes * (own.max() / usual))
        inverse: Array = self.live / (sizes + ~self.live) ** 2
        return inverse

    def _separate_null_space(self) -> bool:
        """False if the vectors' rounding would show in the minimum norm."""
        self.null = self.null.separated(self.sizes, self.scale)
        sizes = self.sizes[self.null.vectors.any(axis=0)]
        is_even = sizes.max() <= MOST_NULL_SIZE_RATIO * sizes.min()
        return bool(is_even) and self._are_null(self.null.vectors)

    def _are_null(self, vectors: Array) -> bool:
        """Whether B v is mere rounding for each row v. A random sum stands for all."""
        mix = np.random.default_rng(0).uniform(1, 2, (1, len(vectors)))
        v, X = product(mix, vectors)[0].copy(), self.X
        cost = backend().cost(X, np.zeros(X.rows), v, 0.0, self.data.weights, self.centre)
        return math.sqrt(2 * X.rows * cost) <= RANK_FLOOR * _norm(v * self.norms)

    def is_in_doubt(self) -> bool:
        """Whether the steps fell short, or a direct solver might cut what they keep."""
        if self.doubt or not self.converged:
            return True
        cutoff = 0 if self.options.ridge else max(self.options.tol, np.max(self.X.noise()))
        return not self.inverse_norm * len(self.live) * cutoff**2 < 1

    def rank_and_dependence(self) -> tuple[int | None, Dependence | None]:
        """As in the direct solvers, a ridge leaves only constant columns redundant."""
        if self.in_row_space:
            return None, None
        vectors = self.null.vectors[: 0 if self.options.ridge else None]
        rank = int(np.count_nonzero(self.live)) - len(vectors)
        rank = min(rank, self.data.rows - self.options.intercept)
        constant = tuple(np.flatnonzero(~self.live).tolist())
        groups = tuple(tuple(np.flatnonzero(v).tolist()) for v in vectors)
        return rank, Dependence(constant, groups, vectors.T.copy()) if constant or groups else None

    def fit(
        self, y: Numbers, y_centre: float, y_norm: float, passes: int
    ) -> tuple[Array, float, list[float]]:
        """θ, its residual norm, and the objective from the start on."""
        n, rows = len(self.scale), self.data.with_targets(y)
        centre = Centre(self.centre, np.zeros(n), self.weight, self.options.intercept)
        point = Iterate(np.append(np.zeros(n), y_centre)[None], centre)
        history, rounds, exact = [y_norm**2], 0, False

        def measure() -> Gradient:
            w = point.high[0, :-1]
            if not rounds:  # so far from the answer, a plain gradient will do
                slopes = self._gradient(y, w, y_centre)
                return Gradient(slopes[None], np.zeros(1), np.array([y_norm**2]))
            gradient = point.measure(rows)
            assert gradient.squares is not None
            history[-1] = gradient.squares[0] + _dot(self.ridge * w, w)
            return gradient

        def solve(gradient: Gradient) -> Step:
            nonlocal rounds, exact
            w, low = point.high[0, :-1], point.low[0, :-1]
            slopes = ((gradient.slopes[0] + self.ridge * w) + self.ridge * low) * self.live
            step, exact = self._solve(slopes, w, y_norm, passes + 1 - len(history))
            history.extend(history[-1] - np.cumsum(step.falls))
            exact &= rounds > 0
            rounds += 1
            # The last step is tiny if the answer is exact. This is its first order.
            d = step.x
            return Step(-d[None], _dot(d, slopes) - 2 * _dot(self.ridge * d, w - d))

        point.refine(measure, solve, lambda: exact or len(history) > passes, _MOST_ROUNDS)
        self.converged &= exact
        return point.theta[0], point.residual_norm()[0], history

    def _solve(
        self, gradient: Array, w: Array, y_norm: float, passes: int
    ) -> tuple[_Approximation, bool]:
        """One round's step, and whether w less that step is exact."""
        gradient = self.null.remove(gradient)
        start = self._measure(gradient)
        goal = max(FALL_PER_ROUND * start, self._allowed_residual(w, y_norm) / 2)
        step = self._steps(gradient, goal, passes)
        step = step._replace(x=self.null.remove(step.x))
        if self.in_row_space:
            self.doubt |= step.gain > MOST_ROW_SPACE_GAIN
            if len(step.falls):  # there is no bound, but the step itself shows how H⁻¹ stretches
                stretch = _norm(step.x * self.sizes) / start
                self.inverse_norm = max(self.inverse_norm, ROW_SPACE_MARGIN * stretch)
            if step.residual > goal and len(step.falls) < passes:
                # What is left lies in the null space, where the rounding of X may have put it.
                roundings = step.residual / (math.sqrt(len(w)) * y_norm)
                if roundings <= np.max(self.X.noise()):
                    self.doubt |= roundings > EPS
                    return step, True
        rounding = self.rounding * self._measure(step.x * self.sizes**2)
        return step, bool(step.residual + rounding <= self._allowed_residual(w - step.x, y_norm))

    def _allowed_residual(self, w: Array, y_norm: float) -> float:
        largest = max(float(np.abs(w * self.sizes).max()), EPS * y_norm)
        promised = float(promised_error(0, largest, self.options.to_float32))
        if self.in_row_space:
            return min(EPS * y_norm, promised / self.inverse_norm)
        return promised / max(self.error_per_residual, 1)

    def _measure(self, residual: Array) -> float:
        return math.sqrt(_dot(self.gauge * residual, residual))

    def _gradient(self, y: Numbers, w: Array, b: float) -> Array:
        shift = self.centre if self.options.intercept else None
        gradient, _ = backend().gradient(self.X, y, w, b, self.data.weights, shift)
        slopes: Array = gradient[:-1] * self.X.rows
        return slopes

    def _times(self, v: Array) -> Array:
        """H v, for a v that has no part in the null space."""
        return (self._gradient(np.zeros(self.X.rows), v, 0.0) + self.ridge * v) * self.live

    def _steps(self, b: Array, goal: float, passes: int) -> _Approximation:
        """From x = 0 to the goal, or else to the least residual before the curvature ends."""
        start, ridge, basis = self._measure(b), self.options.ridge, self.null.basis
        unpenalised = math.sqrt(ridge) * basis if ridge else basis[:0]
        system = self.columns, unpenalised, b, goal, GRAM_RESOLUTION
        passes = max(passes, 0) if start > goal else 0
        x, log = self.steps.take(*system, passes)
        residuals = np.append(start, log[:, 2])
        if (best := int(residuals.argmin())) < len(log) < passes:
            x, log = self.steps.take(*system, best)
        lengths, energies, _ = log.T
        # At zero, the polynomial of direction k has the value Σ energy_k / energy_j, for j <= k.
        gain = float((lengths * energies * np.cumsum(1 / energies)).sum())
        return _Approximation(x, float(residuals[len(log)]), gain, lengths * energies)


def _dot(a: Array, b: Array) -> float:
    return float(dots(a, b))


def _norm(v: Array) -> float:
    return math.sqrt(_dot(v, v))
