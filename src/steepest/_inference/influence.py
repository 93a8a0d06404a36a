"""How much each row sways the fit (Belsley, Kuh and Welsch; Cook)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._inference.inference import Inference
from steepest._inference.scores import residual_unit, scores
from steepest._inputs.dataset import Dataset


class Influence(NamedTuple):
    residual: Array  # (m, k), in y's units
    leverage: Array  # (m,)
    studentized: Array  # (m, k)
    cooks_distance: Array  # (m, k)


@np.errstate(all="ignore")
def measure_influence(fit: Inference, data: Dataset, absorbed: Sequence[Numbers]) -> Influence:
    """From the fitted rows, which all have weight, and their levels of at most one category."""
    df, found = fit.df_residual, scores(fit.whitening, data, fit.sigma, per_row=True)
    e, h = found.residuals, found.leverages
    assert df and e is not None and h is not None
    for codes in absorbed:  # within data are orthogonal to the dummies, so the leverages add
        weights = 1 if data.weights is None else data.weights
        h += weights / np.bincount(codes, data.weights)[codes]
    lone = 1 - h <= fit.whitening.leverage_error
    h[lone] = 1
    left = (1 - h)[:, None]
    left[lone] = np.nan

    squared = e * e  # of the internally studentized residual, r² = e² / (1 - h)
    squared /= left
    squared[:, fit.perfect] = np.nan
    # Without the row, the noise has the variance σ² (df - r²) / (df - 1).
    studentized = np.subtract(df, squared)
    np.maximum(studentized, 0, out=studentized)
    studentized *= left / (df - 1 or np.nan)
    np.divide(e, np.sqrt(studentized, out=studentized), out=studentized)
    # D = r² h / (1 - h) / parameters
    squared *= h[:, None]
    squared /= np.multiply(left, fit.solution.rows - df, out=left)

    e *= residual_unit(fit.whitening, fit.sigma)
    if data.weights is not None:
        e /= np.sqrt(data.weights)[:, None]
    return Influence(e, h, studentized, squared)
