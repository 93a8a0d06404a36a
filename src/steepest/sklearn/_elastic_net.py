"""What the lassos share: their settings, the grid of penalties, and the duality gap."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.working_set import transposed_products
from steepest._solvers.algebra import product
from steepest._solvers.gram import Gram
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.problem import Problem, Source
from steepest._solvers.selection.path import largest_lasso, penalty_path
from steepest.sklearn._linear import nonnegative, read_alphas, record_ridge_fit
from steepest.sklearn._validation import (
    FLOAT32,
    FLOAT64,
    VERSION,
    Samples,
    are_flags,
    attempt,
    is_count,
    is_nonnegative,
    is_one_of,
    is_seed,
    read_samples,
)

_SMALLEST_ALPHA = float(np.finfo(np.float64).resolution)  # the parent's grid if no feature helps


def has_plain_settings(model: Any) -> bool:
    """Whether the parameters that all four classes have are valid, and give no Gram."""
    return (
        are_flags(model.fit_intercept, model.copy_X, model.positive)
        and is_nonnegative(model.tol)
        and is_count(model.max_iter)
        and is_seed(model.random_state)
        and is_one_of(model.selection, "cyclic", "random")
    )


def read_unless_rejected(model: Any, X: Any, y: Any, weights: Any) -> Samples | None:
    """The samples, unless the parent must reject them."""
    data = attempt(read_samples, model, X, y, weights, True)
    return data and data.without_unit()  # the objective is a weighted mean


def read_grid(n_alphas: Any, alphas: Any, counts_since: tuple[int, int]) -> int | Array | None:
    """How many alphas to make, or the given ones, largest first. None is for the parent to judge.

    From version `counts_since` on, `alphas` holds the count, and the older spelling gets a warning.
    """
    if counts_since > VERSION:
        if not is_count(n_alphas) or isinstance(alphas, Integral):
            return None
        if alphas is None:
            return int(n_alphas)
    elif not is_one_of(n_alphas, "deprecated"):
        return None
    elif isinstance(alphas, str):
        return 100 if alphas == "warn" else None
    elif is_count(alphas):
        return int(alphas)
    if not isinstance(alphas, list | tuple | np.ndarray) or attempt(read_alphas, alphas) is None:
        return None
    return np.sort(np.asarray(alphas))[::-1]


def alpha_grid(
    source: Source, options: SolverOptions, l1_ratio: float, eps: float, count: int
) -> Array:
    """Down from the least alpha that zeroes every coefficient, to `eps` times that."""
    if VERSION < (1, 9):  # until then the grid took no notice of `positive`
        options = options._replace(bounds=None)
    largest = largest_lasso(source, options) / l1_ratio
    if largest <= _SMALLEST_ALPHA:
        return np.full(count, _SMALLEST_ALPHA)
    return largest * eps ** np.linspace(0, 1, count)


def plain_options(data: Dataset, intercept: Any, positive: Any) -> SolverOptions:
    bounds = nonnegative(data) if positive else None
    return SolverOptions(intercept=bool(intercept), bounds=bounds)


def fit_path(source: Source, options: SolverOptions, alphas: Numbers, l1_ratio: float) -> Array:
    """(alphas, k, n + 1). The ridge of an elastic net grows with the total weight."""
    problem, alphas = Problem.of(source), np.asarray(alphas, FLOAT64)
    ridges = alphas * (1 - l1_ratio) * (_total_weight(problem) * problem.unit**2)
    return penalty_path(problem, options, ridges, alphas * l1_ratio)


def fit_and_record(
    model: Any, data: Samples, problem: Problem, alpha: float, l1_ratio: float
) -> None:
    """Solve for one penalty, and set the attributes that all four classes have."""
    lasso, ridge = alpha * l1_ratio, alpha * (1 - l1_ratio)
    options = plain_options(data, model.fit_intercept, model.positive)
    options = options._replace(lasso=lasso, ridge=ridge * _total_weight(problem))
    solution = least_squares(problem, options, coef_only=True)
    if not math.isfinite(float(np.abs(solution.mean).max()) * math.sqrt(solution.weight)):
        raise NotFinite  # a column's norm overflows, though about its mean it may not
    theta = solution.theta
    gaps = duality_gaps(problem, options, theta, lasso, ridge).astype(result_type(data))
    record_ridge_fit(model, data, theta, data.Y.ndim == 1)
    model.dual_gap_, model.n_iter_ = (gaps[0], 1) if len(gaps) == 1 else (gaps, [1] * len(gaps))


def _total_weight(problem: Problem) -> float:
    if problem.formed is not None:
        return problem.formed.weight
    X, _, weights = problem.rows.arrays
    return X.rows if weights is None else float(weights.sum())


def result_type(data: Samples) -> np.dtype[Any]:
    return FLOAT32 if data.dtype == FLOAT32 else FLOAT64


@np.errstate(all="ignore")  # a gradient may be zero, and the square of one may overflow
def duality_gaps(
    source: Source,
    options: SolverOptions,
    theta: Array,
    lasso: Array | float,
    ridge: Array | float,
) -> Array:
    """How far each row of θ can be above the least mean(r²) / 2 + lasso |w| + ridge w² / 2.

    The rows go with the targets, or all with the only one. The dual point is the residual r,
    shrunk until it is feasible (Kim et al., 2007).
    """
    problem, coef = Problem.of(source), theta[:, :-1]
    if problem.formed is None:
        slope, misfit = _misfit_of_rows(problem, theta)
    else:
        slope, misfit = _misfit_of_gram(problem.formed, coef, options.intercept)
    slope = slope - np.reshape(ridge, (-1, 1)) * coef
    misfit = misfit + (ridge * coef.T * coef.T).sum(axis=0)  # mean(r²) + ridge w²
    pull = np.abs(slope) if options.bounds is None else np.maximum(slope, 0)
    shrink = np.fmin(1, lasso / pull.max(axis=1))
    gaps = (1 - shrink) ** 2 * misfit / 2 + lasso * np.abs(coef).sum(axis=1)
    gaps -= shrink * (coef * slope).sum(axis=1)
    # Without a lasso no shrinking helps, and the parent too measures the gradient.
    smooth = np.square(pull).sum(axis=1) / np.where(ridge, 2 * ridge, 1)
    found: Array = np.where(lasso, np.maximum(gaps, 0), smooth)
    return found


def _misfit_of_gram(gram: Gram, coef: Array, intercept: bool) -> tuple[Array, Array]:
    """The means of X'r and of r², for the residuals r of each row of `coef`."""
    n = gram.features
    A, B = gram.matrix[:, :n], gram.matrix[:, n:].T
    if gram.is_root:
        residuals = B - product(coef, A.T)
        slope, misfit = product(residuals, A), np.square(residuals).sum(axis=1) + gram.corner**2
    else:
        slope = B - product(coef, A)
        misfit = gram.corner - (coef * (B + slope)).sum(axis=1)
    slope, misfit = slope / gram.weight, misfit / gram.weight
    if intercept:
        return slope, misfit
    mean = gram.shift + gram.offset
    bias = mean[n:] - coef @ mean[:n]
    return slope + np.outer(bias, mean[:n]), misfit + bias**2


def _misfit_of_rows(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """The same without a Gram."""
    (X, Y, weights), total = problem.rows.arrays, _total_weight(problem)
    fitted, _ = backend().predict(X, theta[:, :-1].copy(), theta[:, -1].copy())
    residuals = Y.reshape(X.rows, -1) - fitted
    weighted = residuals / total if weights is None else residuals * (weights / total)[:, None]
    if weights is not None:
        residuals[weights == 0] = weighted[weights == 0] = 0
    if theta[:, -1].any():  # then the residuals' mean is only the intercept's rounding
        shares = 1 / total if weights is None else weights[:, None] / total
        weighted -= shares * weighted.sum(axis=0)
    return transposed_products(X, weighted), np.einsum("ij,ij->j", residuals, weighted)
