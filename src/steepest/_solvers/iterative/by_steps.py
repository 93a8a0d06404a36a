"""Fits by plain descent and by conjugate gradients, in standardised units, with no copy of X.

The passes subtract the means as they read, and the scaling goes into per-coordinate rates.
Where many answers fit equally well, the steps lead to the shortest in the units that they take. If
the Hessian is at hand to show that, the exact solver names the dependence and chooses among them.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, Sparse, View, backend
from steepest._backend.conjugate_gradients import ConjugateGradients, dots
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers import tolerances
from steepest._solvers.iterative.gradient_descent import Descent
from steepest._solvers.iterative.objective import Objective
from steepest._solvers.iterative.sparse_steps import SparseSteps, wide_ridge_diagonal
from steepest._solvers.iterative.stopping import StoppingCriterion, curvature_exceeds
from steepest._solvers.moments import Statistics, column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution

_LONGEST_RUN = 1 << 16  # of conjugate gradients, which bounds the memory of its log


class IterationSettings(NamedTuple):
    method: str  # "descent" or "cg"
    max_iter: int
    tol: float
    learning_rate: float | None = None
    # Called after each step with (step, [w b], cost); a true result stops the fit.
    callback: Callable[[int, Array, float], object] | None = None


# Runs of steps: their costs, and θ after the last.
Runs = Iterator[tuple[Array, Array]]
# The exact fit to the same data; given True, one with an `inverse_root`.
Exact = Callable[[bool], Solution]


class _Outcome(NamedTuple):
    """One target's fit, in the user's units."""

    theta: Array
    history: Array
    residual_norm: float
    converged: bool
    stalled: bool


def fit_iterative(
    data: Dataset, options: SolverOptions, iteration: IterationSettings, exact: Exact
) -> Solution:
    """A fit that stalls or runs out of steps is for the caller to report."""
    Y = data.Y.reshape(data.X.rows, -1)
    features, targets = (column_statistics(part, data.weights) for part in (data.X, View.of(Y)))
    problem = _Problem(data, features, options, iteration, exact)
    outcomes = [
        problem.fit(y, Statistics(*(figure[j : j + 1] for figure in targets)))
        for j, y in enumerate(Y.T)
    ]
    found = Solution(
        theta=np.array([outcome.theta for outcome in outcomes]),
        solver=iteration.method,
        rank=None,
        rows=data.rows,
        weight=problem.weight,
        mean=np.append(features.mean, targets.mean),
        norms=np.append(features.deviation, targets.deviation) * np.sqrt(problem.weight),
        residual_norm=np.array([outcome.residual_norm for outcome in outcomes]),
        history=_total_history(outcomes, problem.weight),
        converged=all(outcome.converged for outcome in outcomes),
        stalled=any(outcome.stalled for outcome in outcomes),
    )
    return problem.with_rank(found) if found.converged else found


class _Problem:
    """The features as the solvers see them, shared by all targets."""

    def __init__(
        self,
        data: Dataset,
        features: Statistics,
        options: SolverOptions,
        iteration: IterationSettings,
        exact: Exact,
    ) -> None:
        X, Y, weights = data.arrays
        ridge, intercept = options.ridge, options.intercept
        self.intercept, self.iteration = intercept, iteration
        self.weight = float(features.weight[0])
        self.units = _units(features, least=(ridge / self.weight) ** 0.5)
        if (self.units != 1).any():
            X = _divided(X, self.units)
            features = column_statistics(X, weights)
        self.centre = features.mean * intercept
        spread = np.hypot(features.deviation, features.mean - self.centre)
        varies = ~features.constant if intercept else spread > 0
        penalty = ridge / self.weight / self.units / self.units
        size = np.sqrt(np.where(varies, spread**2 + penalty, 1))
        # Convergence is judged in standardised units, whatever the scale of the steps.
        self.standard = self.scale = np.append(varies / size, intercept)
        # The rounding of each column, as a share of its standardised size.
        self.rounding = data.X.noise() * np.hypot(features.deviation, features.mean) / size
        # With one scale for all columns, every step lies in the span of the rows. So does the
        # answer, and no steps go to the many directions that only the ridge curves.
        wide = np.count_nonzero(varies) > data.rows - intercept
        if wide and (ridge or iteration.method == "cg"):
            self.scale = np.append(varies / size[varies].max(), intercept)
            # Unless the ridge curves them enough to bound the error there.
            is_firm = size**2 <= tolerances.LOOSEST_RIDGE_BOUND * penalty
            if iteration.method == "cg" and is_firm[varies].all():
                diagonal = wide_ridge_diagonal(np.where(varies, spread, 0), penalty, data.rows)
                self.scale[:-1] = varies / np.sqrt(np.where(varies, diagonal, 1))
        self.objective = Objective(
            X,
            Y,
            None if weights is None else weights * (X.rows / self.weight),
            self.centre if intercept else None,
            np.append(penalty, 0) if ridge else None,
        )
        self.conjugate_gradients = _ConjugateRuns(self.objective, self.scale, self.standard)

        units, weight = self.units, self.weight  # a closure over self would keep X alive

        self.exact = exact = cache(exact)

        @cache
        def inverse_root() -> Array:
            T = exact(data.X.cols > data.rows).inverse_root
            assert T is not None
            scaled: Array = T * units[:, None] * np.sqrt(weight)
            return scaled

        self.inverse_root = inverse_root

    def with_rank(self, found: Solution) -> Solution:
        """A converged fit, with what the exact method says of its features, if that is at hand."""
        hessian, n, scale = self.objective.hessian, self.objective.X.cols, self.standard[:-1]
        if hessian is None and n > tolerances.ALWAYS_FORM_HESSIAN:
            return found
        # With no intercept, R² needs the factor to tell whether the features span a constant.
        plain = (
            self.intercept
            and n <= found.rows
            and scale.all()
            and (self.rounding < tolerances.MOST_NOISE).all()
        )
        if (
            plain
            and hessian is not None
            and curvature_exceeds(hessian, scale, 16 * self.rounding**2)
        ):
            return replace(found, rank=n)
        exact = self.exact(False)
        if exact.rank != n:
            found = replace(found, theta=exact.theta, residual_norm=exact.residual_norm)
        root = None if self.intercept else exact.inverse_root
        return replace(found, rank=exact.rank, dependence=exact.dependence, inverse_root=root)

    def fit(self, y: Numbers, target: Statistics) -> _Outcome:
        unit, mean = _units(target).item(), target.mean.item() * self.intercept
        y_shift = (
            mean if abs(mean) / tolerances.MOST_TARGET_OFFSET > target.deviation.item() else 0.0
        )
        f, iteration = self.objective, self.iteration
        f.y = np.subtract(y, y_shift, dtype=np.float64) / unit if y_shift or unit != 1 else y

        def in_user_units(theta: Array) -> Array:
            w, b = theta[:-1], theta[-1]
            return np.append(w * (unit / self.units), (b - dots(self.centre, w)) * unit + y_shift)

        start = theta = np.append(np.zeros(f.X.cols), (mean - y_shift) / unit)
        criterion = StoppingCriterion(f, self.standard, iteration.tol, self.inverse_root)
        if iteration.method == "descent":
            runs = _descend(f, start, self.scale, criterion, iteration)
        else:
            runs = self.conjugate_gradients(start, criterion, iteration)
        history, steps = [np.empty(0)], 0
        with Progress(iteration.method) as progress:
            for costs, theta in runs:
                with np.errstate(over="ignore"):
                    history.append(costs * unit * unit)
                steps += len(costs)
                progress.update(max(steps / iteration.max_iter, criterion.fraction))
                report = iteration.callback
                if report and report(steps - 1, in_user_units(theta), history[-1].item(-1)):
                    break
        stalled = criterion.stalled and steps < iteration.max_iter
        cost = f.squared_error(theta)
        residual_norm = np.sqrt(2 * self.weight * cost) * unit
        return _Outcome(
            in_user_units(theta), np.concatenate(history), residual_norm, criterion.met, stalled
        )


def _units(columns: Statistics, least: float = 0.0) -> Array:
    """Ones, or powers of two to divide by if the columns' squares would leave the range."""
    exponents = np.frexp(np.maximum(-columns.low, columns.high).clip(least))[1]
    units: Array = np.ldexp(
        1.0, np.where(np.abs(exponents) < tolerances.MOST_PLAIN_EXPONENT, 0, exponents - 1)
    )
    return units


def _divided(X: View, units: Array) -> View:
    """A copy with each column over its unit, as sparse as X is."""
    if not isinstance(X, DesignMatrix):
        return View.of(X.block() / units)
    units, blocks = X.to_stored(units), []
    for span, block in X.spans():
        rows, columns, values = block.entries()
        indptr = np.searchsorted(rows, np.arange(X.rows + 1))
        blocks.append(Sparse(indptr, columns, values / units[span][columns], block.cols))
    dense = _divided(X.dense, units[: X.dense.cols]) if X.dense.cols else X.dense
    return DesignMatrix(dense, blocks, X.columns)


def _total_history(outcomes: list[_Outcome], weight: float) -> Array:
    """The sum of the targets' costs. One that is done early stays at its last."""
    total = np.zeros(max(len(outcome.history) for outcome in outcomes))
    with np.errstate(over="ignore"):
        for _, history, residual_norm, *_ in outcomes:
            total[: len(history)] += history
            total[len(history) :] += history[-1] if len(history) else residual_norm**2 / weight / 2
    return total


def _descend(
    f: Objective,
    theta: Array,
    scale: Array,
    criterion: StoppingCriterion,
    iteration: IterationSettings,
) -> Runs:
    left = iteration.max_iter
    descent = Descent(f, theta, iteration.learning_rate, min(left, 500), scale)
    descent.remedy = "leave learning_rate out for a safe one"
    criterion.check(theta)
    while left and not criterion.over:
        # The loop stops by its own norm of the gradient, which must fall by the same factor.
        descent.grad_tol_sq = criterion.shortfall * descent.grad_norm_sq()
        costs = descent.advance(1 if iteration.callback else left)
        left -= len(costs)
        if criterion.is_near(descent.gradient):
            criterion.check(descent.theta)
        yield costs, descent.theta
    descent.warn_if_rising()


class _ConjugateRuns:
    """Conjugate gradients, with `scale`² as the preconditioner.

    On the Hessian and on sparse rows, one pass takes all the steps from one check to the next.
    """

    def __init__(self, f: Objective, scale: Array, standard: Array) -> None:
        self._f, self._scale, self._standard = f, scale, standard

    def __call__(
        self, theta: Array, criterion: StoppingCriterion, iteration: IterationSettings
    ) -> Runs:
        f, done = self._f, 0
        is_sparse = isinstance(f.X, DesignMatrix) and not f.X.dense.cols
        gradient, cost = criterion.check(theta)
        while done < iteration.max_iter and not criterion.over:
            most = self._steps_on_one_matrix(done, min(iteration.max_iter - done, _LONGEST_RUN))
            if iteration.callback or (f.hessian is None and not is_sparse):
                for after in self._one_by_one(theta, gradient, cost, criterion, most):
                    (cost, theta, gradient), done = after, done + 1
                    yield np.array([cost]), theta
                continue
            run = self._on_sparse_rows if f.hessian is None else self._on_hessian
            step, log = run(gradient, criterion.goal, most)
            if not len(log):
                criterion.stalled = True
                return
            is_flat = len(log) < most and bool(log[-1, 2] > criterion.goal)
            theta, done = theta + step, done + len(log)
            gradient, cost = criterion.check(theta)
            criterion.stalled |= is_flat and not criterion.met
            # Each cost is the last plus the falls that follow it, a sum in which nothing cancels.
            falls = np.append(log[1:, 0] * log[1:, 1] / 2, 0)
            yield cost + np.cumsum(falls[::-1])[::-1], theta

    def _steps_on_one_matrix(self, done: int, most: int) -> int:
        """Once the passes made have cost as much as the Hessian, expect as many again."""
        f, expected = self._f, range(done + 5, done + 5 + most)
        if f.hessian is not None:
            return most
        if steps := bisect_left(expected, True, key=f.work.hessian_pays):
            return steps
        f.form_hessian()
        return most

    def _one_by_one(
        self, theta: Array, gradient: Array, cost: float, criterion: StoppingCriterion, most: int
    ) -> Iterator[tuple[float, Array, Array]]:
        """The cost, θ and the gradient after each step, up to the next check."""
        f, scale, anchor_cost = self._f, self._scale, cost
        cg = ConjugateGradients(f.hessp, lambda r: scale * (scale * r), theta, -gradient)
        for _ in range(most):
            if not cg.step():
                criterion.stalled = True
                return
            if criterion.is_near(cg.residual):
                gradient, cost = criterion.check(cg.x)
                yield cost, cg.x, gradient
                return
            cost -= float(cg.fall) / 2
            if cost < tolerances.COST_FALL_PER_ANCHOR * anchor_cost:
                cost = anchor_cost = f.cost(cg.x)
            yield cost, cg.x, -cg.residual

    def _on_hessian(self, gradient: Array, goal: float, most: int) -> tuple[Array, Array]:
        H, zeros = self._f.hessian, np.zeros(len(gradient))
        assert H is not None
        columns = np.array([zeros, zeros, self._scale**2, self._standard**2])
        return backend().sparse_conjugate_steps(
            H, None, columns, columns[:0], -gradient, goal, 0.0, most
        )

    def _on_sparse_rows(self, gradient: Array, goal: float, most: int) -> tuple[Array, Array]:
        """The pass sums over the rows where the cost takes their mean."""
        (steps, columns), m = self._sparse_system, self._f.X.rows
        w, log = steps.take(columns, columns[:0], -m * gradient[:-1], goal, 0.0, most)
        log[:, 1] /= m
        # Beside centred features, the intercept stands alone, with a curvature of 1.
        return np.append(w, -gradient[-1] * self._scale[-1]), log

    @cached_property
    def _sparse_system(self) -> tuple[SparseSteps, Array]:
        f, scale = self._f, self._scale[:-1]
        X, zeros = f.X, np.zeros(len(scale))
        assert isinstance(X, DesignMatrix)
        centre = zeros if f.shift is None else f.shift
        ridge = zeros if f.penalty is None else X.rows * f.penalty[:-1]
        columns = np.array([centre, ridge, scale**2, (self._standard[:-1] / X.rows) ** 2])
        return SparseSteps(X, f.weights, scale > 0), columns
