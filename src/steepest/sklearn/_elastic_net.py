"""What the lassos share: when a Gram pays, the grid of penalties, and the duality gap."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.gram import Gram
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.problem import Problem
from steepest._solvers.selection.path import largest_lasso, penalty_path
from steepest.sklearn._linear import gram_pays, nonnegative, read_alphas, record_ridge_fit
from steepest.sklearn._validation import (
    FLOAT32,
    FLOAT64,
    VERSION,
    Samples,
    are_flags,
    attempt,
    is_integer_or_none,
    is_nonnegative,
    is_seed,
    read_samples,
)

# What the parent spends on easy data, counted in passes over X.
FIT_PASSES, PATH_PASSES = 60, 1_000

_SMALLEST_ALPHA = float(np.finfo(np.float64).resolution)  # the parent's grid if no feature helps


def has_plain_settings(model: Any) -> bool:
    """Whether the parameters that all four classes have are valid, and give no Gram."""
    return (
        are_flags(model.fit_intercept, model.copy_X, model.positive)
        and is_nonnegative(model.tol)
        and is_count(model.max_iter)
        and is_seed(model.random_state)
        and isinstance(model.selection, str)
        and model.selection in ("cyclic", "random")
    )


def is_count(value: Any) -> bool:
    return value is not None and is_integer_or_none(value, least=1)


def is_share(value: Any) -> bool:
    return is_nonnegative(value) and value <= 1


def read_if_gram_pays(model: Any, X: Any, y: Any, weights: Any, passes: int) -> Samples | None:
    """The samples, unless the parent must reject them or would be done before the Gram is."""
    data = attempt(read_samples, model, X, y, weights, True)
    if data is None or not gram_pays(data, passes):
        return None
    return data.without_unit()  # the objective is a weighted mean


def read_grid(n_alphas: Any, alphas: Any, counts_since: tuple[int, int]) -> int | Array | None:
    """How many alphas to make, or the given ones, largest first. None is for the parent to judge.

    From version `counts_since` on, `alphas` holds the count, and the older spelling gets a warning.
    """
    if counts_since > VERSION:
        if not is_count(n_alphas) or isinstance(alphas, Integral):
            return None
        if alphas is None:
            return int(n_alphas)
    elif not (isinstance(n_alphas, str) and n_alphas == "deprecated"):
        return None
    elif isinstance(alphas, str):
        return 100 if alphas == "warn" else None
    elif is_count(alphas):
        return int(alphas)
    if not isinstance(alphas, list | tuple | np.ndarray) or attempt(read_alphas, alphas) is None:
        return None
    return np.sort(np.asarray(alphas))[::-1]


def alpha_grid(
    gram: Gram, options: SolverOptions, l1_ratio: float, eps: float, count: int
) -> Array:
    """Down from the least alpha that zeroes every coefficient, to `eps` times that."""
    if VERSION < (1, 9):  # until then the grid took no notice of `positive`
        options = options._replace(bounds=None)
    largest = largest_lasso(gram, options) / l1_ratio
    if largest <= _SMALLEST_ALPHA:
        return np.full(count, _SMALLEST_ALPHA)
    return largest * eps ** np.linspace(0, 1, count)


def plain_options(data: Dataset, intercept: Any, positive: Any) -> SolverOptions:
    bounds = nonnegative(data) if positive else None
    return SolverOptions(intercept=bool(intercept), bounds=bounds)


def fit_path(gram: Gram, options: SolverOptions, alphas: Numbers, l1_ratio: float) -> Array:
    """(alphas, k, n + 1). The ridge of an elastic net grows with the total weight."""
    alphas = np.asarray(alphas, FLOAT64)
    ridges = alphas * (1 - l1_ratio) * gram.root_weight**2
    return penalty_path(gram, options, ridges, alphas * l1_ratio)


def fit_and_record(
    model: Any, data: Samples, problem: Problem, alpha: float, l1_ratio: float
) -> None:
    """Solve for one penalty, and set the attributes that all four classes have."""
    gram = problem.gram
    if not math.isfinite(float(np.abs(gram.shift).max()) * math.sqrt(gram.weight)):
        raise NotFinite  # a column's norm overflows, though about its mean it may not
    lasso, ridge = alpha * l1_ratio, alpha * (1 - l1_ratio)
    options = plain_options(data, model.fit_intercept, model.positive)
    options = options._replace(lasso=lasso, ridge=ridge * gram.weight)
    theta = least_squares(problem, options, coef_only=True).theta
    gaps = duality_gaps(gram, options, theta[:, :-1], lasso, ridge).astype(result_type(data))
    record_ridge_fit(model, data, theta, data.Y.ndim == 1)
    model.dual_gap_, model.n_iter_ = (gaps[0], 1) if len(gaps) == 1 else (gaps, [1] * len(gaps))


def result_type(data: Samples) -> np.dtype[Any]:
    return FLOAT32 if data.dtype == FLOAT32 else FLOAT64


@np.errstate(all="ignore")  # a gradient may be zero, and the square of one may overflow
def duality_gaps(
    gram: Gram, options: SolverOptions, coef: Array, lasso: Array | float, ridge: Array | float
) -> Array:
    """How far each row w of `coef` can be above the least mean(r²) / 2 + lasso |w| + ridge w² / 2.

    The rows go with the targets, or all with the only one. The dual point is the residual r,
    shrunk until it is feasible (Kim et al., 2007).
    """
    n = gram.features
    A, B = gram.matrix[:, :n], gram.matrix[:, n:].T
    if gram.is_root:
        residuals = B - coef @ A.T
        slope, misfit = residuals @ A, np.square(residuals).sum(axis=1) + gram.corner**2
    else:
        slope = B - coef @ A
        misfit = gram.corner - (coef * (B + slope)).sum(axis=1)
    slope = slope / gram.weight - np.reshape(ridge, (-1, 1)) * coef
    misfit = misfit / gram.weight + (ridge * coef.T * coef.T).sum(axis=0)  # mean(r²) + ridge w²
    if not options.intercept:
        mean = gram.shift + gram.offset
        bias = mean[n:] - coef @ mean[:n]
        slope, misfit = slope + np.outer(bias, mean[:n]), misfit + bias**2
    pull = np.abs(slope) if options.bounds is None else np.maximum(slope, 0)
    shrink = np.fmin(1, lasso / pull.max(axis=1))
    gaps = (1 - shrink) ** 2 * misfit / 2 + lasso * np.abs(coef).sum(axis=1)
    gaps -= shrink * (coef * slope).sum(axis=1)
    # Without a lasso no shrinking helps, and the parent too measures the gradient.
    smooth = np.square(pull).sum(axis=1) / np.where(ridge, 2 * ridge, 1)
    found: Array = np.where(lasso, np.maximum(gaps, 0), smooth)
    return found
