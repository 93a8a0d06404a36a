"""Cross-validation in which each row is a fold. Few rows, if any, need a fit of their own."""

import math
from collections.abc import Iterator

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.reference.leverage import RidgePath, centred_blocks
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import column_norms
from steepest._solvers.grams_by_code import rows_of
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import deviations, inverse_of
from steepest._solvers.problem import Problem
from steepest._solvers.selection.folds import Folds, of_finite, whole_gram
from steepest._solvers.selection.held_out import first_features
from steepest._solvers.selection.leave_one_out import LeaveOneOut, ridge_paths
from steepest._solvers.tolerances import (
    DECADES_PER_FACTOR,
    LEAST_SPARE_LEVERAGE,
    MOST_RESCALING,
    RESCALING_ERROR,
)

# Beyond these a call would take minutes. Work is counted in multiplications, roughly.
_MOST_REFITS, _MOST_REFIT_WORK, _MOST_RESCALING_WORK = 1000, 5e10, 5e11
_CANDIDATES_PER_FIT = 100  # along a path, so many cost about as much as its Gram and factor


class RowByRow:
    """It stands in for `Folds`. Only the rows that have weight are folds."""

    def __init__(self, data: Dataset, is_shifted: bool) -> None:
        self.by_grams = is_shifted or data.rows > data.X.cols + 1
        self.whole = Problem(data, whole_gram(data)) if self.by_grams else of_finite(data)
        if data.weights is not None and not data.weights.all():
            data = rows_of(data, np.flatnonzero(data.weights))
        self.data = data

    def __len__(self) -> int:
        return self.data.X.rows

    def errors(self, features: int, options: SolverOptions, ridges: Array, lassos: Array) -> Array:
        """As `Folds.errors`, times each row's weight over the mean weight."""
        data, m = self.data, len(self)
        if features < data.X.cols:
            data = data.with_features(data.X.take_columns(0, features))
        has_formula = (lassos == 0) & (options.bounds is None)
        is_tall = self.by_grams and m > features + 1
        if not is_tall:
            has_formula &= (ridges > 0) & (options.M is None and not options.standardize)
        errors = np.empty((len(ridges), m))
        if (rest := ~has_formula).any():
            errors[rest] = _refitted(data, np.arange(m), options, ridges[rest], lassos[rest])
        if len(at := np.flatnonzero(has_formula)) and is_tall:
            problem = Problem(data, first_features(self.whole.gram, features))
            if len(doubtful := _fill_by_leverages(errors, at, problem, options, ridges[at])):
                found = _refitted(data, doubtful, options, ridges[at], lassos[at])
                errors[np.ix_(at, doubtful)] = found
        elif len(at):
            each = LeaveOneOut(data, options.intercept).residuals(ridges[at])
            errors[at] = [np.square(residuals).mean(axis=1) for residuals in each]
        if (weights := data.ordinary.weights) is not None:
            errors *= weights / weights.mean()
        return errors


def _refitted(
    data: Dataset, rows: Numbers, options: SolverOptions, ridges: Array, lassos: Array
) -> Array:
    m, n = data.X.rows, data.X.cols
    work = len(rows) * min(m, n) ** 2 * n * max(1, len(ridges) / _CANDIDATES_PER_FIT)
    if len(rows) > _MOST_REFITS or work > _MOST_REFIT_WORK:
        raise ValueError(
            f"leave-one-out would take {len(rows):,} separate fits of {n:,} features, which is too "
            "many. It has no short cut for a lasso, for bounds, for a row that alone decides a "
            "coefficient, or for as many features as rows unless there is a ridge and "
            "standardize=False. Give folds a count, such as 10"
        )
    splits = [((range(i), range(i + 1, m)), (range(i, i + 1),)) for i in rows.tolist()]
    return Folds.of_splits(data, splits, options.M is not None).errors(n, options, ridges, lassos)


@np.errstate(all="ignore")
def _fill_by_leverages(
    errors: Array, at: Numbers, problem: Problem, options: SolverOptions, ridges: Array
) -> Numbers:
    """Write (r / (1 - h))² to errors[at]. Returns the rows for which that is in doubt."""
    (X, Y, weights), n = problem.rows.arrays, problem.gram.features
    scales = None
    if options.standardize and ridges.any() and n:
        _check_rescaling(X.rows, n, int(np.count_nonzero(ridges)))
        scales = _TrainingScales(problem, options)
    weights = np.ones(X.rows) if weights is None else weights
    doubtful = np.zeros(X.rows, bool)
    # Each row's error is reported, and not only their mean, so the bands are narrow.
    for band, path in ridge_paths(problem, options, ridges, DECADES_PER_FACTOR / 2):
        own = ridges[band] / problem.unit / problem.unit
        for rows, z in centred_blocks(X, Y, path.shift, path.offset, len(band) * Y[0].size):
            x, y = z[:n], z[n:]
            scores = path.whitening @ x
            reach = path.shrink @ np.square(scores) + path.base_leverage  # h over the weight
            residuals = y - (path.slopes.reshape(len(band) * len(y), n) @ x).reshape(-1, *y.shape)
            if scales is not None and own.any():
                changes = scales.changes(x, weights[rows])
                is_large = ~(np.abs(changes).max(axis=0) <= MOST_RESCALING)
                doubtful[rows] |= is_large
                changes[:, is_large] = 0
                for a, (of_r, of_h) in enumerate(scales.corrections(path, own, scores, changes)):
                    residuals[a] += of_r
                    reach[a] -= of_h
            spare = 1 - reach * weights[rows]
            doubtful[rows] |= ~(spare.min(axis=0) > LEAST_SPARE_LEVERAGE)
            residuals /= spare[:, None]
            errors[at[band], rows] = np.square(residuals, out=residuals).mean(axis=1)
    return np.flatnonzero(doubtful)


def _check_rescaling(rows: int, features: int, ridges: int) -> None:
    if rows * features**2 * ridges > _MOST_RESCALING_WORK:
        raise ValueError(
            f"leave-one-out would take too long to scale {features:,} features anew for each of "
            f"{rows:,} rows and {ridges:,} ridges; pass standardize=False, or give folds a count"
        )


class _TrainingScales:
    """What changes in r and h because the row that is left out has no part in the scale.

    In features z-scored by all the rows, leaving out row x turns the penalty α I into α (I + D),
    where the diagonal D is about 1 / m. With G = (A + α I)⁻¹ and u = (A + α I + α D)⁻¹ x,
    r gains α w'D u and h loses α (G x)'D u, times the weight. The series
    u = Σ (-α G D)ʲ G x converges at least as fast as the powers of D.
    """

    def __init__(self, problem: Problem, options: SolverOptions) -> None:
        gram, n = problem.gram, problem.gram.features
        scale, N = deviations(gram, options.M), inverse_of(options.M)
        self.weight = gram.weight
        self.mean = ((gram.shift + gram.offset)[:n] * (not options.intercept))[:, None]
        self.to_coef = scale[:, None] * (np.eye(n) if options.M is None else options.M)
        self.to_scores = ((np.eye(n) if N is None else N) / scale).T
        spreads = column_norms(gram.as_root().matrix[:, :n] @ self.to_scores.T)
        # A constant feature has the scale 1, whichever row is left out.
        self.varies = np.isclose(spreads / math.sqrt(gram.weight), 1, rtol=0.01)

    def changes(self, x: Array, weights: Array) -> Array:
        """(n, rows): D, which is each variance without the row over that with it, less 1."""
        z, others = self.to_scores @ (x - self.mean), self.weight - weights
        changes: Array = weights / others * (1 - self.weight / others * z * z)
        changes[~self.varies] = 0
        return changes

    def corrections(
        self, path: RidgePath, ridges: Array, scores: Array, changes: Array
    ) -> Iterator[tuple[Array, Array]]:
        """For each ridge, what r gains and what h loses."""
        B, largest = self.to_coef @ path.whitening.T, float(np.abs(changes).max())
        for ridge, shrink, slopes in zip(ridges, path.shrink, path.slopes, strict=True):
            shrunk = B * shrink
            step, start = -ridge * shrunk @ B.T, shrunk @ scores  # -α G, and G x
            rate = largest * min(1, -step.trace())
            term = total = changes * start
            left = largest * rate
            while left > RESCALING_ERROR:
                term = step @ term
                term *= changes
                total += term
                left *= rate
            gain = ridge * (slopes @ self.to_coef.T) @ total
            yield gain, ridge * np.einsum("ji,ji->i", start, total)
