"""`SGDRegressor`."""

import math
import sys
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d

from steepest._backend import Array, View, backend
from steepest._backend.reference.stochastic import StochasticPlan
from steepest._errors import warn
from steepest._solvers.iterative.stochastic_descent import can_descend, descend_stochastic
from steepest.sklearn._regressor import FastPredict
from steepest.sklearn._validation import (
    FLOAT32,
    FLOAT64,
    VERSION,
    Samples,
    are_flags,
    attempt,
    check_features,
    is_nonnegative,
    is_one_of,
    is_seed,
    read_samples,
    record_features,
)

# scikit-learn's conventions, on which the same result for the same `random_state` depends.
_MAX_SEED = 2**31 - 1
_MAX_ERROR = 1e12
_ADAPTIVE_DIVISOR, _ADAPTIVE_MIN_RATE = 5.0, 1e-6
_COST_HAS_PENALTY = VERSION >= (1, 8)


class SGDRegressor(FastPredict, linear_model.SGDRegressor):  # type: ignore[misc]
    """Stochastic gradient descent, as `sklearn.linear_model.SGDRegressor`.

    The same `random_state` visits the rows in scikit-learn's order, and gives its result up to
    rounding. Scale the features first.

    Parameters
    ----------
    loss : str, default "squared_error"
        The other losses, like sparse or float32 X, are fitted by scikit-learn.
    penalty : {"l2", "l1", "elasticnet", None}, default "l2"
    learning_rate : {"invscaling", "constant", "optimal", "adaptive"}, default "invscaling"
    shuffle : bool, default True
        To be shuffled, X that is stored by columns is copied once.
    average, early_stopping, verbose
        With any of these on, scikit-learn fits.
    alpha, l1_ratio, fit_intercept, max_iter, tol, epsilon, random_state, eta0, power_t
        As in scikit-learn.
    validation_fraction, n_iter_no_change, warm_start
        As in scikit-learn.

    Attributes
    ----------
    coef_ : ndarray of shape (n,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the number of steps taken.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n,)

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If `fit` has a `tol` and takes all `max_iter` epochs.

    Examples
    --------
    >>> from steepest.sklearn import SGDRegressor
    >>> model = SGDRegressor(tol=None, random_state=0).fit([[-1], [0], [1]] * 9, [1, 3, 5] * 9)
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([2.]), array([3.]))
    """

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to X of shape (m, n), and y and weights of shape (m,), from an optional start."""
        resumes = _has_coef(self) and bool(self.warm_start)
        data = _native_samples(self, X, y, sample_weight, resumes)
        start = (coef_init, intercept_init)
        if not data or (theta := attempt(_start, self, data, resumes, *start)) is None:
            super().fit(X, y, coef_init, intercept_init, sample_weight)
            return self
        if resumes:
            check_features(self, data, X)
        _descend(self, data, theta, resumes, time=1.0, max_epochs=self.max_iter)
        if self.tol is not None and self.n_iter_ == self.max_iter:
            warn(
                "Maximum number of iteration reached before convergence. "
                "Consider increasing max_iter to improve the fit.",
                ConvergenceWarning,
            )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one epoch over these rows, from where the last call ended."""
        resumes = _has_coef(self)
        data = _native_samples(self, X, y, sample_weight, resumes)
        if not data or (theta := attempt(_start, self, data, resumes)) is None:
            super().partial_fit(X, y, sample_weight)
            return self
        if resumes:
            check_features(self, data, X)
        _descend(self, data, theta, resumes, time=getattr(self, "t_", 1.0), max_epochs=1)
        return self


def _has_coef(model: SGDRegressor) -> bool:
    return getattr(model, "coef_", None) is not None


def _is_integer(value: Any, least: int, most: int = sys.maxsize) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _has_native_parameters(model: SGDRegressor) -> bool:
    """Whether they are all valid, and ask for nothing that only the parent does."""
    flags = model.fit_intercept, model.shuffle, model.warm_start
    numbers = model.alpha, model.l1_ratio, model.epsilon, model.eta0, model.power_t
    return bool(
        are_flags(*flags, model.average, model.early_stopping)
        and not (model.average or model.early_stopping)
        and _is_integer(model.verbose, 0, 0)
        and is_one_of(model.loss, "squared_error")
        and (model.penalty is None or is_one_of(model.penalty, "l2", "l1", "elasticnet"))
        and is_one_of(model.learning_rate, "constant", "optimal", "invscaling", "adaptive")
        and all(map(is_nonnegative, (*numbers, model.validation_fraction)))
        and model.l1_ratio <= 1
        and model.eta0 > 0
        and 0 < model.validation_fraction < 1
        and (model.alpha > 0 or model.learning_rate != "optimal")
        and (model.tol is None or is_nonnegative(model.tol))
        and _is_integer(model.max_iter, 1)
        and _is_integer(model.n_iter_no_change, 1)
        and is_seed(model.random_state)
    )


def _native_samples(
    model: SGDRegressor, X: Any, y: Any, weights: Any, resumes: bool
) -> Samples | None:
    """The samples, or None if the call is the parent's."""
    if not (
        _has_native_parameters(model) and (data := attempt(read_samples, model, X, y, weights))
    ):
        return None
    if data.Y.size != data.X.rows:
        return None
    is_native = data.dtype != FLOAT32 and can_descend(data.X)
    # The native steps show NaN and infinity in X, but they clip an infinite error.
    unchecked = [View.of(data.Y)] if is_native else [View.of(data.Y), data.X]
    if not all(map(backend().all_finite, unchecked)):
        if resumes:
            check_features(model, data, X)  # wrong names are the likelier cause
        data.fail()
    return data if is_native else None


def _start(
    model: SGDRegressor, data: Samples, resumes: bool, coef: Any = None, intercept: Any = None
) -> Array:
    """A new array of the slopes and the intercept. As in the parent, a warm start comes first."""
    n = data.X.cols
    if resumes:
        coef, intercept = model.coef_, getattr(model, "intercept_", None)
        if getattr(coef, "dtype", None) != FLOAT64 or np.shape(intercept) != (1,):
            raise TypeError("the last fit was not in float64")
    slopes = np.zeros(n) if coef is None else np.asarray(coef, FLOAT64).ravel()
    if slopes.size != n or np.shape(intercept) not in ((), (1,)):
        raise ValueError("the start does not match X")
    return np.append(slopes, np.asarray(0 if intercept is None else intercept, FLOAT64))


def _plan(model: SGDRegressor, time: float, max_epochs: int) -> StochasticPlan:
    generator = check_random_state(model.random_state)
    seed = generator.randint(0, _MAX_SEED)
    generator.randint(1, _MAX_SEED)  # the parent draws this too, and a shared generator moves on
    alpha = 0.0 if model.penalty is None else float(model.alpha)
    l1_share = {"l1": 1.0, "elasticnet": float(model.l1_ratio)}.get(model.penalty, 0.0)
    rate, power = model.eta0, model.power_t if model.learning_rate == "invscaling" else 0.0
    if model.learning_rate == "optimal":
        # Bottou's 1 / (alpha (t0 + t - 1)), where t0 makes the first rate alpha ** -0.25.
        rate, power = 1 / float(model.alpha), 1.0
        time += float(model.alpha) ** -0.75 - 1
    return StochasticPlan(
        l1=alpha * l1_share,
        l2=alpha * (1 - l1_share),
        max_error=_MAX_ERROR,
        fit_intercept=bool(model.fit_intercept),
        rate=rate,
        time=time,
        power=power,
        shuffle=bool(model.shuffle),
        seed=seed,
        max_epochs=max_epochs,
        tol=-math.inf if model.tol is None else model.tol,
        patience=model.n_iter_no_change,
        cost_has_penalty=_COST_HAS_PENALTY,
        min_rate=_ADAPTIVE_MIN_RATE if model.learning_rate == "adaptive" else math.inf,
        rate_divisor=_ADAPTIVE_DIVISOR,
    )


def _descend(
    model: SGDRegressor,
    data: Samples,
    theta: Array,
    resumes: bool,
    time: float,
    max_epochs: int,
) -> None:
    """Run the epochs, and record them only if they succeed."""
    y = data.Y if data.Y.ndim == 1 else column_or_1d(data.Y, warn=True)
    plan = _plan(model, time, max_epochs)
    epochs = descend_stochastic(data.X, np.ascontiguousarray(y, FLOAT64), data.weights, plan, theta)
    if not np.isfinite(theta).all():
        data.explain()
        raise ValueError(
            f"Floating-point under-/overflow occurred at epoch #{epochs}. "
            "Scaling input data with StandardScaler or MinMaxScaler might help."
        )
    model.coef_, model.intercept_ = theta[:-1].copy(), theta[-1:].copy()
    model.n_iter_, model.t_ = epochs, time + epochs * data.X.rows
    if not resumes:
        record_features(model, data)
