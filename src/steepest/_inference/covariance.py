"""Robust covariances, as roots S in whitened coordinates: cov(g) = σ² S S'.

A row of leverage 1 is fitted exactly, so nothing is known of its noise. Its z is at right angles to
every other row's. S has a column of NaN for each such lone row, and the others span the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from steepest._backend import EPS, Array, Numbers, View, backend
from steepest._inference.scores import Scores
from steepest._solvers import tolerances
from steepest._solvers.algebra import column_norms, gram_root

# The length of the column of S for a direction of negative variance. No other column is so short.
_CLIPPED = EPS**2


def heteroskedastic(found: Scores, correction: float) -> Array:
    """S S' = correction Σ e² z z' / (1 - h)^power (MacKinnon and White), for `Sandwich.of`."""
    return _stored(correction * found.sums.meat, found)


def clustered(found: Scores, corrections: Sequence[float]) -> Array:
    """S S' = correction Σ s s', where s is a cluster's Σ e z (Liang and Zeger).

    Two ways add, less their intersection (Cameron, Gelbach and Miller). That difference can have
    negative eigenvalues, which are set to zero, as those authors advise. In whitened coordinates
    the result does not depend on the features' units.
    """
    meats = [
        correction * np.array([sum_of_outer_products(s) for s in sums.swapaxes(0, 1)])
        for correction, sums in zip(corrections, found.sums.by_cluster, strict=True)
    ]
    if len(meats) == 1:
        return _stored(meats[0], found)
    first, second, both = meats
    if len(found.sums.meat):  # of the rows that are alone in the intersection
        both += corrections[-1] * found.sums.meat
    size = np.trace(first + second + both, axis1=1, axis2=2)
    return _stored(first + second - both, found, tolerances.SINGULAR_COVARIANCE**2 * size)


def sum_of_outer_products(s: Array) -> Array:
    """s's, by the backend, whose bits do not depend on the thread count as a BLAS's may."""
    q = s.shape[1]
    if not s.size:
        return np.zeros((q, q))
    count, shift, offset, centred, _ = backend().cross_products(View.of(s), s[:, :1], None)
    mean = (shift + offset)[:q]
    products: Array = centred[:, :q] + count * np.outer(mean, mean)
    return products


def _stored(meat: Array, found: Scores, rounding: Array | None = None) -> Array:
    """Each target's S, with S S' its meat, above its g.

    A meat that may be indefinite comes with the `rounding` of its eigenvalues.
    """
    roots, lone = np.full(meat.shape, np.nan), found.lone
    if lone.size or rounding is not None:
        rest = scipy.linalg.null_space(lone.T) if lone.size else np.eye(len(lone))
        variances, V = np.linalg.eigh(rest.T @ meat @ rest)
        # No column may vanish, since its direction would be lost.
        lengths = np.sqrt(np.maximum(variances, EPS**2))
        if rounding is not None:
            lengths[variances < -rounding[:, None]] = _CLIPPED
        roots[:, :, : rest.shape[1]] = rest @ V * lengths[:, None]
    elif meat.size:
        roots[:] = [gram_root(each, EPS**2 * each.trace()).T for each in meat]
    return np.concatenate([roots, found.sums.g[:, None]], axis=1)


class Sandwich(NamedTuple):
    roots: Array  # (k, q, q - lone rows): the known columns of each S
    g: Array  # (k, q): the whitened coefficients, over σ
    lone: Array  # (q, lone rows): an orthonormal basis of those rows' z

    @classmethod
    def of(cls, stored: Array) -> "Sandwich":
        """From (k, q + 1, q): each target's S, above a row with its g."""
        roots, g = stored[:, :-1], stored[:, -1]
        known = ~np.isnan(roots[0]).any(axis=0)
        if known.all():
            return cls(roots, g, np.zeros((len(known), 0)))
        roots = roots[:, :, known]
        return cls(roots, g, np.linalg.qr(roots[0], mode="complete")[0][:, known.sum() :])

    @property
    def is_clipped(self) -> bool:
        """For two-way clusters: whether a negative eigenvalue was set to zero."""
        return any((column_norms(S) < 2 * _CLIPPED).any() for S in self.roots)

    def rests_on_lone_rows(self, z: Array, leverage_error: float) -> Numbers:
        """For each column of z, whether z'g moves with the target of such a row."""
        reach = column_norms(self.lone.T @ z)
        return reach > max(tolerances.NEGLIGIBLE_SHARE, leverage_error) * column_norms(z)

    def wald(self, target: int, tested: Array, least: float = 0) -> float:
        """Wald's statistic for tested' g = 0. It is NaN if their covariance is singular.

        It is so too if an error is under `least` times the classical one.
        """
        U, singular, _ = np.linalg.svd(tested.T @ self.roots[target], full_matrices=False)
        if not singular[-1] > max(least, tolerances.SINGULAR_COVARIANCE * singular[0]):
            return np.nan
        return float(np.square(self.g[target] @ tested @ U / singular).sum())
