"""What the rows given show: their residuals, tests of those, influence, or values for a plot."""

from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.dummies import categorical_blocks, numbers_of
from steepest._fitted.fitted import Fitted
from steepest._fitted.predictor import Predictor, Unseen, in_any, where_predicted
from steepest._fitted.robust import classical, fitted_data, refuse_dask
from steepest._inference.inference import Inference
from steepest._inference.influence import measure_influence
from steepest._inference.residual_checks import Check, check_residuals
from steepest._inputs.arrays import as_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import column_ranges
from steepest._inputs.values import is_source


def residuals(fitted: Fitted, X: Any, y: Any, unseen: Unseen, absorb: Any) -> Array:
    """(m, k): y less its prediction, on any data."""
    refuse_dask("subtract steepest.dask.predict(model, X) from y, or compute() the data", X, y)
    predictor, fit = fitted.predictor, fitted.inference
    data = predictor.read_observed(X, y, absorb=absorb, unseen=unseen)
    accurate = _about_the_means(predictor, fit, data)
    if accurate is not None and not data.unseen and np.isfinite(accurate).all():
        return _spread(accurate, data.kept)
    with np.errstate(all="ignore"):
        values = data.Y - predictor.predicted(data, unseen)
    predicts_all = unseen == "raise" and fitted.solution.undetermined is None
    if not np.isfinite(values if predicts_all else data.Y).all():
        data.fail()
    if accurate is not None:  # the other rows get the bits that they would alone
        seen = ~in_any(data.unseen)[..., None] if data.unseen else True
        np.copyto(values, accurate, where=seen & np.isfinite(accurate))
    return _spread(values, data.kept)


def _about_the_means(predictor: Predictor, fit: Inference, data: Dataset) -> Array | None:
    """If the fit goes through the means, residuals about them, in which no offset cancels."""
    found, n = fit.solution, fit.features
    if not (n and fit.intercept) or found.history is not None:
        return None
    slopes, X = np.ascontiguousarray(found.theta[:, :n]), predictor.expand(data.X)
    values, _ = backend().predict(X, slopes, np.zeros(fit.targets), found.mean[:n].copy())
    with np.errstate(all="ignore"):
        np.subtract(data.Y - found.mean[n:], values, out=values)
    return predictor.where_estimable(values, data.X)


def influence(fitted: Fitted, X: Any, y: Any, weights: Any, absorb: Any) -> dict[str, Numbers]:
    """Columns of (m, k) values, but for the leverage, which the targets share."""
    refuse_dask("compute() the data first, if they fit there", X, y, weights)
    predictor, weights = fitted.predictor, fitted.weights_or_own(weights)
    fit = classical(fitted.inference, "influence is")
    if fit.absorbed and len(fit.absorbed.names) > 1:
        raise ValueError(
            "influence needs each row's leverage, which is not computed for several absorbed "
            "categories. Absorb the largest alone and fit the others as features, or use residuals"
        )
    with predictor.read_observed(X, y, weights, absorb) as data, fitted_data():
        codes = predictor.codes(data)
        found = measure_influence(fit, predictor.as_fitted(data, codes), codes)
    columns = {"fitted": predictor.predicted(data), **found._asdict()}
    return {name: _spread(values, data.kept) for name, values in columns.items()}


def residual_tests(fitted: Fitted, X: Any, y: Any, weights: Any) -> dict[str, Check]:
    refuse_dask("compute() the data first, if they fit there", X, y, weights)
    if is_source(X):
        raise TypeError("check needs the rows in memory and in their order, so collect X first")
    fit = classical(fitted.inference, "tests of the residuals are")
    if fit.absorbed:
        raise ValueError(
            "these tests do not hold after absorbing categories, which makes the residuals within "
            "each level correlated and unequal in variance. Use robust(cluster=...), which needs "
            "neither assumption, or fit a category of few levels as a term"
        )
    if fit.df_residual == 1:
        raise ValueError(
            "tests of the residuals need at least 2 residual degrees of freedom; with 1, the "
            "features alone decide the residuals' pattern"
        )
    predictor = fitted.predictor
    with predictor.read_observed(X, y, fitted.weights_or_own(weights)) as data, fitted_data():
        rows = predictor.as_fitted(data, [])
        if fit.basis is not None:  # with the terms' rounding, which decides their rank
            rows = rows.with_features(fit.basis.expand_to_fit(data.X))
        return check_residuals(fit, rows)


def _spread(values: Array, kept: Numbers | None) -> Array:
    """The values of the rows that were `kept`, in their places among all."""
    if kept is None:
        return values
    spread = np.full((len(kept), *values.shape[1:]), np.nan)
    spread[kept] = values
    return spread


class Observations:
    """What `Model.observations` returns."""

    def __init__(self, X: Any, data: Dataset, predicted: Array, target: int) -> None:
        self._design = design = data.design
        self._X, self._columns, self._kept = X, data.X, data.kept
        self._inputs, self._unseen = design.all_inputs, data.unseen or {}
        self.names = tuple(item.name for item in self._inputs)
        self.sources = tuple(design.formula.sources) if design.formula else self.names
        self.levels = tuple(
            (*item.levels, "(unseen)") if item.levels and j in self._unseen else item.levels
            for j, item in enumerate(self._inputs)
        )
        self.observed = data.Y[:, target].astype(np.float64)
        self.predicted = predicted[:, target]

    def source(self, j: int) -> Array:
        """The values of the numeric column `sources[j]`, before any transform."""
        if not self._design.formula:
            return self.column(j)
        values, kept = DesignReader(self._design).source(self._X, self.sources[j]), self._kept
        return values.copy() if kept is None else values[kept]

    def column(self, j: int) -> Array:
        """The values of input j. For a category, each row's index among its levels."""
        values = self._decoded(j)
        if j in self._unseen:
            values[self._unseen[j]] = len(self._inputs[j].levels or ())
        return values

    def _decoded(self, j: int) -> Array:
        item, earlier = self._inputs[j], self._inputs[:j]
        if blocks := categorical_blocks(self._columns):
            if item.levels is None:
                k = sum(other.levels is None for other in earlier)
                return numbers_of(self._columns).take_columns(k, k + 1).block()[:, 0].copy()
            if item.columns:
                k = sum(bool(other.levels and other.columns) for other in earlier)
                return np.add(blocks[k].codes, item.reference, dtype=float)
        values = np.zeros(self._columns.rows)
        # A category's dummies, each times the index of its level, add up to that index.
        first_level = int(item.reference)
        for level, k in enumerate(column_ranges(self._inputs)[j], first_level):
            values += level * self._columns.take_columns(k, k + 1).block()[:, 0]
        return values


def observations(
    fitted: Fitted, X: Any, y: Any, target: int, unseen: Unseen, absorb: Any
) -> Observations:
    if as_count(target, "target") >= (targets := len(fitted.solution.theta)):
        raise ValueError(f"target must be below {targets}, but is {target}")
    data = fitted.predictor.read_observed(X, y, absorb=absorb, unseen=unseen)
    predicted = fitted.predictor.predicted(data, unseen)
    if not np.isfinite(data.Y).all():
        data.fail()
    return Observations(X, *where_predicted(data, predicted), target)
