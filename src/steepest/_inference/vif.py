"""Variance inflation factors: a column's squared norm times its entry on the inverse's diagonal."""

import math

import numpy as np

from steepest._backend import Array
from steepest._inference.whitening import Whitening
from steepest._solvers import tolerances
from steepest._solvers.algebra import column_norms
from steepest._solvers.shifted_basis import substitution


def variance_inflation(fit: Whitening, ones: Array | None) -> Array:
    """(p,). `ones` is the combination of the features that stands in for an intercept."""
    found, n = fit.solution, fit.features
    norms, centred = fit.norms[:n], found.norms[:n]
    if ones is not None:
        ones = fit.without_dropped(ones[:, None])[:, 0]
    if fit.to_user is not None:
        from_user = _from_user(fit)
        norms = _norms_in_user_units(fit, from_user)
        if ones is not None:
            ones = fit.to_user[:-1, :-1] @ ones
            of_mean = math.sqrt(found.weight) * np.abs(found.mean[:n] @ from_user)
            centred = np.sqrt(np.maximum(norms - of_mean, 0)) * np.sqrt(norms + of_mean)
    if ones is not None:
        # A feature's VIF is about its mean if the other features span the constant.
        least = max(tolerances.NEGLIGIBLE_SHARE, fit.leverage_error) * math.sqrt(found.weight)
        norms = np.where(np.abs(ones) * norms > least, norms, centred)
    norms = np.where(fit.redundant[:-1], np.nan, norms)
    return np.square(norms * column_norms(fit.B[:-1].T))


def _from_user(fit: Whitening) -> Array:
    """The inverse of `to_user`, less the intercept."""
    basis = fit.basis
    assert basis is not None and basis.scale is not None and basis.shift is not None
    return substitution(basis.terms, 1 / basis.scale, -basis.shift / basis.scale)[:-1, :-1]


def _norms_in_user_units(fit: Whitening, from_user: Array) -> Array:
    """The user's terms are the fitted ones times `from_user`.

    The fitted ones are z A, where A T = I and A is zero on the null directions.
    """
    norms = fit.norms[: fit.features, None]
    scale = np.where(norms > 0, norms, 1)
    whitened = np.asarray(np.linalg.solve(np.hstack([fit.T, fit.null]) * scale, from_user * scale))
    return column_norms(whitened[: fit.T.shape[1]])
