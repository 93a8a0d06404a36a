"""`Model.residuals` and `Model.influence`: a result for each row given, NaN if it was left out."""

from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._fitted.fitted import Fitted
from steepest._fitted.predictor import Predictor
from steepest._fitted.robust import classical, fitted_data, refuse_dask
from steepest._fitted.unseen import Unseen, in_any
from steepest._inference.inference import Inference
from steepest._inference.influence import measure_influence
from steepest._inputs.dataset import Dataset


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
    if not np.isfinite(values if unseen == "raise" else data.Y).all():
        data.fail()
    if accurate is not None and data.unseen:  # the other rows get the bits that they would alone
        seen = ~in_any(data.unseen)[..., None]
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
        return np.subtract(data.Y - found.mean[n:], values, out=values)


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


def _spread(values: Array, kept: Numbers | None) -> Array:
    """The values of the rows that were `kept`, in their places among all."""
    if kept is None:
        return values
    spread = np.full((len(kept), *values.shape[1:]), np.nan)
    spread[kept] = values
    return spread
