"""`Model.residuals` and `Model.influence`: a result for each row given, NaN if it was left out."""

from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._inference.influence import measure_influence
from steepest._inputs.rows import Sample
from steepest._model.prediction import Compared
from steepest._model.predictor import Predictor
from steepest._model.robust import Fitted, as_fitted, classical, explaining, refuse_dask
from steepest._model.unseen import Unseen, in_any


def residuals(
    model: Fitted, predictor: Predictor, X: Any, y: Any, unseen: Unseen, absorb: Any
) -> Array:
    """y less its prediction, on any data: (m,) or (m, k)."""
    refuse_dask("subtract steepest.dask.predict(model, X) from y, or compute() the data", X, y)
    if unseen != "raise":
        rows = predictor.compare(X, y, unseen, absorb)
        return model._per_row(_spread(_with_unseen_levels(model, rows), rows.kept))
    sample, codes, kept = model._sample(X, y, None, absorb)
    values = _about_the_means(model, sample)
    if values is None or not np.isfinite(values).all():
        with np.errstate(all="ignore"):
            values = sample.Y - model._fitted(sample, codes, X)
        if not np.isfinite(values).all():
            model._design.fail(X, y)
    return model._per_row(_spread(values, kept))


def _with_unseen_levels(model: Fitted, rows: Compared) -> Array:
    """The other rows get the same bits as they would alone."""
    values: Array = rows.sample.Y - rows.predicted
    accurate = _about_the_means(model, rows.sample)
    if accurate is not None:
        seen = ~in_any(rows.unseen)[..., None]
        np.copyto(values, accurate, where=seen & np.isfinite(accurate))
    return values


def _about_the_means(model: Fitted, sample: Sample) -> Array | None:
    """If the fit goes through the means, residuals about them, in which no offset cancels."""
    fit = model._inference
    found, n = fit.solution, fit.features
    if not (n and fit.intercept) or found.history is not None:
        return None
    slopes, X = np.ascontiguousarray(found.theta[:, :n]), model._expand(sample.X)
    values, _ = backend().predict(X, slopes, np.zeros(fit.targets), found.mean[:n].copy())
    with np.errstate(all="ignore"):
        return np.subtract(sample.Y - found.mean[n:], values, out=values)


def influence(
    model: Fitted, X: Any, y: Any, weights: Any = None, absorb: Any = None
) -> dict[str, Numbers]:
    """Columns of m values. If y was 2-D, each is (m, k), but for the leverage, which they share."""
    refuse_dask("compute() the data first, if they fit there", X, y, weights)
    fit = classical(model, "influence is")
    if fit.absorbed and len(fit.absorbed.names) > 1:
        raise ValueError(
            "influence needs each row's leverage, which is not computed for several absorbed "
            "categories. Absorb the largest alone and fit the others as features, or use residuals"
        )
    sample, codes, kept = model._sample(X, y, weights, absorb)
    with explaining(model, X, y):
        found = measure_influence(fit, as_fitted(model, sample, codes), codes)
    columns = {"fitted": model._fitted(sample, codes, X), **found._asdict()}
    return {
        name: _spread(values if values.ndim == 1 else model._per_row(values), kept)
        for name, values in columns.items()
    }


def _spread(values: Array, kept: Numbers | None) -> Array:
    """The values of the rows that were `kept`, in their places among all."""
    if kept is None:
        return values
    spread = np.full((len(kept), *values.shape[1:]), np.nan)
    spread[kept] = values
    return spread
