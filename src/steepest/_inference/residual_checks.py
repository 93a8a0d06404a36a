"""Tests of whether the noise has one variance, and is independent from row to row.

A weighted fit is the ordinary fit of rows that were multiplied by the roots of their weights. The
tests are of that fit's residuals e, which have one variance if the weights are right.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from steepest._backend import Array, Numbers
from steepest._inference.durbin_watson import durbin_watson
from steepest._inference.inference import Inference
from steepest._inference.scores import scores
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.algebra import column_norms
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions


class Check(NamedTuple):
    statistic: Array  # (k,)
    p: Array  # (k,)
    why: str | None = None  # it is undefined for any of the targets

    def undefined(self, targets: Numbers, why: str) -> "Check":
        if not targets.any():
            return self
        statistic, p = np.where(targets, np.nan, [self.statistic, self.p])
        return Check(statistic, p, why)


def check_residuals(fit: Inference, data: Dataset) -> dict[str, Check]:
    """From the fitted rows in their order, which all have weight."""
    with np.errstate(all="ignore"):
        e = scores(fit.whitening, data, fit.sigma, per_row=True).residuals
    assert e is not None
    norms = column_norms(e)
    e /= np.where(norms > 0, norms, 1)
    tests = {
        "Breusch-Pagan": _breusch_pagan(data, e),
        "Breusch-Godfrey": _breusch_godfrey(data, e, fit.intercept),
        "Durbin-Watson": Check(*durbin_watson(fit.whitening, data, e)),
    }
    why = "the fit is perfect, and its residuals are only rounding"
    return {name: test.undefined(fit.perfect, why) for name, test in tests.items()}


def _breusch_pagan(data: Dataset, e: Array) -> Check:
    """Koenker's form: m R² of e² on the features and a constant, without weights."""
    m, k = e.shape
    found = least_squares(Dataset(data.X, e * e), SolverOptions()) if data.X.cols else None
    if found is None or not found.rank:
        return Check(np.full(k, np.nan), np.full(k, np.nan), "the model has no feature that varies")
    total = found.norms[-k:]
    are_equal = total <= tolerances.SAME_DATA / np.sqrt(m)  # e² has the mean 1 / m
    r2 = 1 - np.square(found.residual_norm / np.where(are_equal, np.nan, total))
    test = _chi_squared(m * np.maximum(r2, 0), found.rank)
    return test.undefined(are_equal, "all the residuals have one size")


def _breusch_godfrey(data: Dataset, e: Array, intercept: bool) -> Check:
    """m R² of e on the model and e's lag, which starts with a zero.

    e has length 1 and is at right angles to the model. So R is e'lag over the length of what the
    model leaves of the lag.
    """
    lag = np.zeros(e.shape)
    lag[1:] = e[:-1]
    products = np.einsum("ij,ij->j", e, lag)
    if data.weights is not None:
        lag /= np.sqrt(data.weights)[:, None]
    found = least_squares(data.with_targets(lag), SolverOptions(intercept=intercept))
    left = found.residual_norm * found.weight_unit
    is_spanned = left <= tolerances.SAME_DATA
    test = _chi_squared(len(e) * np.square(products / np.where(is_spanned, np.nan, left)), 1)
    return test.undefined(is_spanned, "the features already span the residuals' lag")


def _chi_squared(statistic: Array, df: int) -> Check:
    return Check(statistic, scipy.special.chdtrc(df, statistic))
