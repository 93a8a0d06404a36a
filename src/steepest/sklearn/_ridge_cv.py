"""`RidgeCV`: the penalty chosen by leave-one-out or by any other split."""

from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import process_routing

from steepest._backend import Array
from steepest._inputs.dataset import Dataset
from steepest._inputs.values import is_sparse
from steepest._solvers.least_squares import theta_per_target
from steepest._solvers.moments import is_constant
from steepest._solvers.options import SolverOptions
from steepest._solvers.selection.folds import Folds
from steepest._solvers.selection.leave_one_out import LeaveOneOut
from steepest.sklearn._linear import Ridge, read_alphas, record_ridge_fit
from steepest.sklearn._regressor import FastPredict
from steepest.sklearn._splitters import folds_of, read_splitter
from steepest.sklearn._validation import (
    VERSION,
    Samples,
    are_flags,
    attempt,
    read_samples,
    record_features,
)

_SCORES_OF_SQUARES = (None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error")


class RidgeCV(FastPredict, linear_model.RidgeCV):  # type: ignore[misc]
    """Ridge with `alpha` chosen by cross-validation, as `sklearn.linear_model.RidgeCV`.

    Parameters
    ----------
    alphas : array_like of shape (a,), default (0.1, 1.0, 10.0)
    cv : int, splitter or iterable, optional
        By default leave-one-out, which takes two passes over X for all the alphas together.
        Folds that partition the rows take one, if the score is R² or a squared error.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Has no effect, except that "svd" on sparse X goes to scikit-learn, which warns of it.
    fit_intercept, scoring, store_cv_results, alpha_per_target
        As in scikit-learn.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (k,) with `alpha_per_target`
    coef_ : ndarray of shape (n,) or (k, n)
    intercept_ : float or ndarray of shape (k,)
    cv_results_ : ndarray of shape (m, a) or (m, k, a)
        With `store_cv_results`: the squared errors or, with `scoring`, the predictions.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import RidgeCV
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit([[0], [1], [2], [3], [4]], [0, 2, 1, 4, 3]).alpha_
    1.0
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to X of shape (m, n) and y of shape (m,) or (m, k). `params` are routed."""
        routing = get_config()["enable_metadata_routing"]
        alphas = attempt(read_alphas, self.alphas)
        recognised = self._is_recognised(X) and (routing or not params)
        data = attempt(read_samples, self, X, y, sample_weight, True) if recognised else None
        if data and alphas is not None:
            metadata = (
                params if sample_weight is None else params | {"sample_weight": sample_weight}
            )
            if self.cv is None and alphas.all() and data.rows > 1:
                if routing:
                    metadata = process_routing(self, "fit", **metadata).scorer.score
                return self._leave_one_out(data, alphas, metadata)
            searches = not (self.cv is None or self.store_cv_results or self.alpha_per_target)
            if searches and (cv := attempt(read_splitter, self.cv)) is not None:
                routed = self._splitter_metadata(data, routing, metadata)
                if routed is not None:
                    with data:
                        folds = folds_of(data, cv, X, y, routed)
                    if self._search_folds(data, alphas, folds):
                        return self
                self._search(X, y, cv, routing, metadata)
                record_features(self, data)
                return self
        super().fit(X, y, sample_weight, **params)
        return self

    def _is_recognised(self, X: Any) -> bool:
        return (
            are_flags(self.fit_intercept, self.alpha_per_target)
            and (self.store_cv_results is None or are_flags(self.store_cv_results))
            and getattr(self, "store_cv_values", "deprecated") == "deprecated"  # version 1.6
            and self.gcv_mode in (None, "auto", "svd", "eigen")
            and not (self.gcv_mode == "svd" and is_sparse(X))  # which the parent is withdrawing
            and (
                self.scoring is None or callable(self.scoring) or self.scoring in get_scorer_names()
            )
        )

    def _splitter_metadata(
        self, data: Dataset, routing: bool, metadata: dict[str, Any]
    ) -> dict[str, Any] | None:
        """What the splitter is given. None if the score is not one that the Grams can give."""
        if self.scoring not in _SCORES_OF_SQUARES:
            return None
        if not routing:  # before version 1.7, the parent scores without the weights
            return {} if data.weights is None or VERSION >= (1, 7) else None
        routed = process_routing(self, "fit", **metadata)
        weighted = routed.scorer.score.get("sample_weight") is not None
        return dict(routed.splitter.split) if weighted == (data.weights is not None) else None

    def _search_folds(self, data: Samples, alphas: Array, folds: Folds) -> bool:
        """False, with nothing set, if a split has no score. The parent has its ways with those."""
        options, scores = SolverOptions(intercept=bool(self.fit_intercept)), []
        for fold in folds:
            if fold.is_empty:
                return False
            errors = fold.errors(options, alphas, 0 * alphas)
            if self.scoring in (None, "r2"):
                test = fold.test_targets
                deviations = test.norms()[test.features :] / np.sqrt(test.weight)
                if is_constant(test.shift[test.features :], deviations).any():
                    return False
                errors = errors / deviations**2 - 1
            elif self.scoring == "neg_root_mean_squared_error":
                errors = np.sqrt(errors)
            scores.append(-errors.mean(axis=1))
        means = np.mean(scores, axis=0)
        best = int(means.argmax())
        theta = theta_per_target(folds.whole, alphas[[best]], options.intercept)
        record_ridge_fit(self, data, theta, data.Y.ndim == 1)
        self.alpha_, self.best_score_ = np.atleast_1d(self.alphas)[best], means[best]
        return True

    def _search(self, X: Any, y: Any, cv: Any, routing: bool, metadata: dict[str, Any]) -> None:
        """As the parent does, which however names its own `Ridge`."""
        ridge, scoring = Ridge(fit_intercept=self.fit_intercept), self.scoring
        if routing:
            ridge.set_fit_request(sample_weight=True)
            if scoring is None:
                scoring = get_scorer("r2").set_score_request(sample_weight=True)
        grid = {"alpha": np.atleast_1d(self.alphas)}
        search = GridSearchCV(ridge, grid, cv=cv, scoring=scoring).fit(X, y, **metadata)
        best = search.best_estimator_
        self.alpha_, self.best_score_ = best.alpha, search.best_score_
        self.coef_, self.intercept_ = best.coef_, best.intercept_

    def _leave_one_out(self, data: Samples, alphas: Array, metadata: dict[str, Any]) -> Self:
        with data:
            path = LeaveOneOut(data, bool(self.fit_intercept))
        each = bool(self.alpha_per_target) and data.Y.ndim == 2
        results = np.empty((len(alphas), *data.Y.shape)) if self.store_cv_results else None
        if self.scoring is None:
            errors = path.mean_squared_errors(alphas, results)
            scores = -errors if each else -errors.mean(axis=1)
        else:
            scores = np.empty((len(alphas), data.Y.shape[1]) if each else len(alphas))
            for index, predicted in enumerate(path.predictions(alphas)):
                scores[index] = self._score(predicted, data, each, metadata)
                if results is not None:
                    results[index] = predicted

        chosen = np.atleast_1d(alphas[np.fmax(scores, -np.inf).argmax(axis=0)])  # NaN never wins
        record_ridge_fit(self, data, path.theta(chosen), data.Y.ndim == 1)
        self.alpha_ = chosen if len(chosen) > 1 else float(chosen[0])
        self.best_score_ = np.fmax.reduce(scores)
        if results is not None:
            self.cv_results_ = np.moveaxis(results, 0, -1).astype(self.coef_.dtype, copy=False)
        return self

    def _score(self, predicted: Array, data: Dataset, each: bool, metadata: dict[str, Any]) -> Any:
        scorer, model = get_scorer(self.scoring), _Identity()
        if not each:
            return scorer(model, predicted, data.Y, **metadata)
        return [scorer(model, p, y, **metadata) for p, y in zip(predicted.T, data.Y.T, strict=True)]


class _Identity(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer the predictions that were passed in the place of X."""

    def predict(self, X: Array) -> Array:
        return X

    decision_function = predict
