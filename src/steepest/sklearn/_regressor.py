"""What the regressors share: scikit-learn's shapes and types for a solution, and `predict`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steepest._backend import Array, Numbers, backend
from steepest._errors import RankWarning, warn
from steepest._inputs.read import NO_TARGET
from steepest._inputs.stored_product import product_as_stored
from steepest._inputs.values import is_sparse
from steepest._solvers.result import Solution
from steepest.sklearn._validation import (
    FLOAT32,
    FLOAT64,
    Samples,
    are_flags,
    attempt,
    check_features,
    read_samples,
    record_features,
)

_SMALL_PREDICTION = 8192  # products, which take no time and for which no BLAS starts threads
_FLOAT32_TARGETS = 32  # fewer take longer to read X for than to multiply


def record_fit(estimator: Any, data: Samples, theta: Array, flat: bool) -> None:
    """Set `coef_`, `intercept_` and the features. `flat` says that y was 1-D."""
    if data.dtype == FLOAT32:
        theta = theta.astype(FLOAT32)
    estimator.coef_ = (theta[0, :-1] if flat else theta[:, :-1]).copy()
    intercept = theta[0, -1] if flat else theta[:, -1].copy()
    estimator.intercept_ = intercept if estimator.fit_intercept else 0.0
    record_features(estimator, data)


def warn_of_cut(solution: Solution, tol: float) -> None:
    """Exact dependence is cut silently, as in scikit-learn; more than that is worth a word."""
    if solution.dependence is not None and solution.dependence.above_noise:
        warn(
            f"some features nearly depend on each other, and tol={tol:g} cut the rank to "
            f"{solution.rank} of {solution.theta.shape[1] - 1}; tol=0 keeps every direction "
            "that is more than rounding noise",
            RankWarning,
        )


def predict(estimator: Any, data: Samples, X: Any) -> Numbers:
    check_features(estimator, data, X)
    coef, intercept = estimator.coef_, estimator.intercept_
    if data.X.rows * coef.size <= _SMALL_PREDICTION or _is_float32_product(data, X, coef):
        # scikit-learn's own expression, for its very bits: a course compares them with ==.
        if not backend().all_finite(data.X):
            data.explain()
        array = X if is_sparse(X) else np.asarray(X, data.dtype)
        dots: Numbers = array @ coef.T
        in_place = np.result_type(dots, intercept) == dots.dtype and dots.size > _SMALL_PREDICTION
        predicted: Numbers = np.add(dots, intercept, out=dots if in_place else None)
        return predicted
    w = np.ascontiguousarray(coef, FLOAT64)
    b = np.empty(1 if w.ndim == 1 else len(w))
    b[:] = intercept
    values, finite = backend().predict(data.X, w if w.ndim == 2 else w[None], b)
    if not finite:
        data.explain()
    if coef.dtype == FLOAT32:
        values = values.astype(np.result_type(data.dtype, coef, intercept), copy=False)
    return values[:, 0] if w.ndim == 1 else values


def _is_float32_product(data: Samples, X: Any, coef: Numbers) -> bool:
    """Whether arithmetic is most of the work, and float32, which is twice as quick, is enough."""
    many = coef.ndim == 2 and len(coef) >= _FLOAT32_TARGETS
    return many and coef.dtype == data.dtype == FLOAT32 and not is_sparse(X)


class FastPredict:
    """`predict` for a subclass of one of scikit-learn's linear models."""

    def predict(self, X: Any) -> Any:
        """Predict from X of shape (m, n): (m,), or (m, k) for several targets."""
        coef = getattr(self, "coef_", None)
        if is_sparse(X) and type(coef) is np.ndarray and not hasattr(self, "feature_names_in_"):
            values = product_as_stored(X, coef, self.intercept_)  # type: ignore[attr-defined]
            if values is not None:
                return values
        if (
            type(coef) is np.ndarray
            and coef.dtype in (FLOAT64, FLOAT32)
            and (data := attempt(read_samples, self, X, NO_TARGET, None, True))
            and coef.shape[-1:] == (data.X.cols,)
        ):
            return predict(self, data, X)
        return super().predict(X)  # type: ignore[misc]


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the regressors that scikit-learn lacks."""

    coef_: Numbers
    intercept_: Any

    def predict(self, X: Any) -> Numbers:
        """Predict from X of shape (m, n): (m,), or (m, k) for several targets."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        return predict(self, read_samples(self, X, sparse=True), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def check_flag(value: Any, name: str) -> bool:
    if not are_flags(value):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)
