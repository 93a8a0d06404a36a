"""Very many features: solve on a few, and add those that a pass shows to be wanted."""

import math

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._backend.design_matrix import sparse_block
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.face import descents
from steepest._solvers.active_set.penalised import solve_active_set
from steepest._solvers.algebra import QR_MATRICES, check_memory
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import limits
from steepest._solvers.plan import FEWEST_WORKING_FEATURES
from steepest._solvers.result import Solution
from steepest._solvers.tolerances import GRADIENT_ROUNDING


class WorkingSet:
    """The data have ordinary weights. No Gram is larger than a few times the non-zero features'."""

    def __init__(self, data: Dataset, options: SolverOptions) -> None:
        self.data, self.options = data, options
        X, Y, weights = data.arrays
        self.Y = Y.reshape(X.rows, -1)
        features, targets = column_statistics(X, weights), column_statistics(View.of(Y), weights)
        self.weight = float(targets.weight[0])
        self.mean = np.append(features.mean, targets.mean)
        deviation = np.append(features.deviation, targets.deviation)
        self.norms = math.sqrt(self.weight) * deviation
        if options.intercept:
            self.sizes = self.norms * ~np.append(features.constant, targets.constant)
        else:
            self.sizes = math.sqrt(self.weight) * np.hypot(deviation, self.mean)
        self.scale = np.where(features.constant | (not options.standardize), 1, features.deviation)
        self.low, self.high = limits(options, X.cols)
        self.origin = np.tile(np.clip(0.0, self.low, self.high), (data.targets, 1))

    def at_bounds(self, coef: Array) -> Numbers:
        mask: Numbers = (coef == self.low) | (coef == self.high)
        return mask

    def gradient(self, coef: Array) -> Array:
        """(k, n), of half the squared residuals, with the best intercept."""
        (X, _, weights), n = self.data.arrays, self.data.X.cols
        centre = self.mean * self.options.intercept
        residuals, _ = backend().predict(X, coef, np.zeros(len(coef)), centre[:n])
        residuals -= self.Y - centre[n:]
        if weights is not None:
            residuals[weights == 0] = 0
        if self.options.intercept:
            residuals -= np.average(residuals, axis=0, weights=weights)
        if weights is not None:
            residuals *= weights[:, None]
        gradient = np.array([backend().rmatvec(X, r, centre[:n]) for r in residuals.T])
        return np.where(self.sizes[:n] > 0, gradient, 0)

    def solve(self, ridge: float, lasso: float, start: Array) -> Solution:
        """A feature leaves the set at most once, so the rounds end."""
        n = self.data.X.cols
        coef, solution = start.copy(), None
        chosen, dropped = coef.any(axis=0), np.zeros(n, bool)
        while True:
            excess = np.where(chosen, -np.inf, self._excess(coef, lasso))
            wanted = int((excess > 0).sum())
            if solution is not None and not wanted:
                break
            used = coef.any(axis=0)
            leaving = chosen & ~used & ~dropped
            chosen, dropped = chosen & ~leaving, dropped | leaving
            count = max(1, min(wanted, max(FEWEST_WORKING_FEATURES, int(used.sum()))))
            chosen[np.argpartition(-excess, count - 1)[:count]] = True
            columns = np.flatnonzero(chosen)
            _check_room(len(columns))
            data = self.data.with_features(_select(self.data.X, columns))
            bounds = self.low[columns], self.high[columns]
            options = self.options._replace(ridge=ridge, lasso=lasso, bounds=bounds)
            solution = solve_active_set(form_gram(data), options, data, coef[:, columns])
            coef[:, columns] = solution.theta[:, :-1]
        solution.theta = np.column_stack([coef, solution.theta[:, -1]])
        solution.mean, solution.norms = self.mean, self.norms
        return solution

    def _excess(self, coef: Array, lasso: float) -> Array:
        """How far each feature at zero breaks the optimality conditions, over its norm."""
        n = self.data.X.cols
        slopes = lasso * self.weight * self.scale
        falls = descents(self.gradient(coef), coef, slopes, self.low, self.high).max(axis=0)
        falls /= np.where(self.sizes[:n] > 0, self.sizes[:n], 1)
        excess: Array = (falls - GRADIENT_ROUNDING * self.sizes[n:, None]).max(axis=0)
        return excess


def _check_room(features: int) -> None:
    try:
        check_memory(features, QR_MATRICES)
    except MemoryError:
        raise MemoryError(
            f"this fit needs {features:,} features at once, whose cross-products do not fit in "
            "memory; use a larger lasso, or fewer features"
        ) from None


def _select(X: View, columns: Numbers) -> View:
    if block := sparse_block(X):
        return DesignMatrix(View.of(np.empty((X.rows, 0))), [block.select(columns)])
    values = np.vstack([rows[:, columns] for _, rows in X.blocks()])
    return View((values,), X.rows, len(columns), eps=np.broadcast_to(X.noise(), X.cols)[columns])
