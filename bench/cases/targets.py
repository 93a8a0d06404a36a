"""Targets that have gaps of their own, such as the pixels of a cube."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import steepest
from bench.case import Call, Case, Peer
from bench.data import PLAIN, Problem, Spec

GAPS = 0.05


def _with_gaps(p: Problem) -> Any:
    gaps = np.random.default_rng(0).random(p.y.shape, np.float32) < GAPS
    return np.where(gaps, np.nan, p.y)


def ours(p: Problem) -> Call:
    return Call(partial(steepest.fit_targets, p.X, _with_gaps(p)), lambda fits: fits.coef)


def masked_sums(p: Problem) -> Call:
    """The normal equations of all the targets from two matrix products, with no statistics."""
    X, Y = p.X, _with_gaps(p)

    def run() -> Any:
        A = np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])
        size, present = A.shape[1], ~np.isnan(Y)
        products = (A[:, :, None] * A[:, None]).reshape(len(A), -1)
        grams = (products.T @ present.astype(Y.dtype)).reshape(size, size, -1)
        sums = A.T @ np.where(present, Y, 0)
        if size > 2:
            return np.linalg.solve(grams.T, sums.T[..., None])[:, 1:, 0]
        (count, x), (_, xx) = grams
        return ((count * sums[1] - x * sums[0]) / (count * xx - x * x))[:, None]

    return Call(run)


def polyfit(p: Problem) -> Call:
    import xarray

    cube = xarray.DataArray(_with_gaps(p), {"time": p.X[:, 0]}, ("time", "pixel"))
    return Call(partial(cube.polyfit, "time", 1), lambda fit: fit.polyfit_coefficients.values[:1].T)


_PIXELS = Spec(480, 1, targets=50_000, noise=0.5, **PLAIN)
_BY_HAND = Peer("masked sums by hand", masked_sums)

CASES = [
    Case("targets.pixels", _PIXELS, ours, [_BY_HAND, Peer("xarray", polyfit)], 2),
    Case("targets.genes", replace(_PIXELS, features=20, targets=10_000), ours, [_BY_HAND]),
    Case("targets.stocks", replace(_PIXELS, rows=20_000, features=5, targets=50), ours, [_BY_HAND]),
]
