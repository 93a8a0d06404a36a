"""Predictions of every row by every fit, where each fit is of a target."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest._backend import EPS, Array, Expansion, Numbers
from steepest._fitted.fits_predictions import Equations
from steepest._inference.dependence import breaks_dependence
from steepest._inference.estimable import NullSpaces
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.read import read
from steepest._inputs.values import check_not_empty, refuse_source

_CENTRED_NUMBERS = 1 << 20  # of the rows, once for each of some fits of short rank


@np.errstate(all="ignore")
def predict_targets(design: Design, equations: Equations, X: Any, allow_unseen: bool) -> Array:
    """(m, g)."""
    refuse_source(X, "X")
    data = read(DesignReader(design), X, allow_unseen=allow_unseen)
    columns, terms, theta = data.X, design.terms, equations.theta[:, 0]
    check_not_empty(columns.rows, 1, "X")
    values, fitted = np.empty((len(theta), columns.rows)), ~np.isnan(theta[:, -1])
    noise, explained = columns.noise() if terms is None else EPS, False
    for rows, given in columns.blocks():
        complete = ~np.isnan(given).any(axis=1)
        for which, scale, shift in _by_basis(equations):
            block = given
            if terms is not None:
                block = Expansion(columns.cols, terms, scale, shift).apply(given)
            with_ones = np.column_stack([block, np.ones(len(block))])
            if len(which) == len(theta):
                some = np.matmul(theta, with_ones.T, out=values[:, rows])
            else:
                some = values[which, rows] = theta[which] @ with_ones.T
            largest = np.abs(with_ones) @ np.abs(theta[which[fitted[which]]]).max(axis=0, initial=0)
            if not np.isfinite(largest).all():
                if not explained:
                    data.explain()
                    explained = True
                if not np.isfinite(some[fitted[which]][:, complete]).all():
                    raise OverflowError("a prediction is too large for float64")
            if equations.null_spaces is not None and equations.places is not None:
                short = which[equations.places[which] >= 0]
                spaces = equations.null_spaces
                for run, is_open in _open_rows(spaces, equations.places[short], block, noise):
                    values[short[run], rows] = np.where(is_open, np.nan, values[short[run], rows])
        values[:, rows][:, ~complete] = np.nan
    for mask in (data.unseen or {}).values():
        values[:, mask] = np.nan
    return values.T


def _by_basis(equations: Equations) -> Iterator[tuple[Numbers, Array | None, Array | None]]:
    """The fits that share a basis, with its scale and its shift."""
    if equations.scale is None or equations.shift is None:
        yield np.arange(len(equations.theta)), None, None
        return
    bases = np.hstack([equations.scale, equations.shift])
    order = np.lexsort(bases.T)
    starts = 1 + np.flatnonzero((bases[order[1:]] != bases[order[:-1]]).any(axis=1))
    for which in np.split(order, starts):
        yield which, equations.scale[which[0]], equations.shift[which[0]]


def _open_rows(
    spaces: NullSpaces, places: Numbers, block: Array, noise: Array | float
) -> Iterator[tuple[slice, Numbers]]:
    """Runs of these fits, and for each fit the rows that break a dependence of its own rows."""
    step = max(1, _CENTRED_NUMBERS // max(1, block.size))
    for begin in range(0, len(places), step):
        run = slice(begin, begin + step)
        null, mean, deviation = (each[places[run]] for each in spaces)
        yield run, breaks_dependence(block - mean[:, None], null, mean, deviation, noise)
