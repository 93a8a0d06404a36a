"""Robust covariances, as roots S in whitened coordinates: cov(g) = σ² S S'.

A row of leverage 1 is fitted exactly, so nothing is known of its noise. Its z is at right angles to
every other row's. S has a column of NaN for each such lone row, and the others span the rest.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._inference.outer_products import times
from steepest._inference.scores import Scores
from steepest._inference.statistics import complement, row_norms
from steepest._solvers import tolerances
from steepest._solvers.algebra import column_norms, pivoted_cholesky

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
    meats = [c * meat for c, meat in zip(corrections, found.cluster_meats, strict=True)]
    if len(meats) == 1:
        return _stored(meats[0], found)
    first, second, both = meats
    if len(found.sums.meat):  # of the rows that are alone in the intersection
        both += corrections[-1] * found.sums.meat
    size = np.trace(first + second + both, axis1=1, axis2=2)
    return _stored(first + second - both, found, tolerances.SINGULAR_COVARIANCE**2 * size)


def _stored(meat: Array, found: Scores, rounding: Array | None = None) -> Array:
    """Each target's S, with S S' its meat, above its g.

    A meat that may be indefinite comes with the `rounding` of its eigenvalues.
    """
    (k, q, _), lone = meat.shape, found.lone.shape[1]
    stored = np.full((k, q + 1, q), np.nan)
    stored[:, q] = found.sums.g
    if lone:
        rest = complement(found.lone)
        roots = _roots(times(rest.T, times(rest.T, meat).swapaxes(1, 2)), rounding, True)
        stored[:, :q, : q - lone] = times(rest, roots)
    else:
        stored[:, :q] = _roots(meat, rounding, False)
    return stored


def _roots(meat: Array, rounding: Array | None, every_direction: bool) -> Array:
    """With `every_direction`, no column vanishes, since its direction would be lost."""
    k, q, _ = meat.shape
    is_plain = rounding is None and not every_direction
    if k > q or not q:  # a call for each target would take longer than its arithmetic
        with suppress(np.linalg.LinAlgError):
            if is_plain:
                return np.asarray(np.linalg.cholesky(meat), float)
        return _by_eigenvalues(meat, rounding)
    roots = np.empty(meat.shape)
    for root, each in zip(roots, meat, strict=True):
        least = EPS**2 if is_plain else tolerances.GRAM_RESOLUTION
        U, order, rank = pivoted_cholesky(each, least * each.trace())
        if rank < q and not is_plain:
            return _by_eigenvalues(meat, rounding)
        root[order] = U.T
    return roots


def _by_eigenvalues(meat: Array, rounding: Array | None) -> Array:
    variances, V = np.linalg.eigh(meat)
    lengths = np.sqrt(np.maximum(variances, EPS**2))
    if rounding is not None:
        lengths[variances < -rounding[:, None]] = _CLIPPED
    roots: Array = V * lengths[:, None]
    return roots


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
        return cls(roots, g, complement(roots[0]))

    @property
    def is_clipped(self) -> bool:
        """For two-way clusters: whether a negative eigenvalue was set to zero."""
        return bool((row_norms(self.roots.swapaxes(1, 2)) < 2 * _CLIPPED).any())

    def rests_on_lone_rows(self, z: Array, leverage_error: float) -> Numbers:
        """For each column of z, whether z'g moves with the target of such a row."""
        reach = column_norms(self.lone.T @ z)
        return reach > max(tolerances.NEGLIGIBLE_SHARE, leverage_error) * column_norms(z)

    def wald(self, target: int, tested: Array, least: float = 0) -> float:
        """Wald's statistic for tested' g = 0. It is NaN if their covariance is singular.

        It is so too if an error is under `least` times the classical one.
        """
        return float(self.walds(slice(target, target + 1), tested, least)[0])

    def walds(self, targets: slice | Numbers, tested: Array, least: float = 0) -> Array:
        """`wald` for each of these targets."""
        U, singular, _ = np.linalg.svd(times(tested.T, self.roots[targets]), full_matrices=False)
        floor = np.maximum(least, tolerances.SINGULAR_COVARIANCE * singular[:, 0])
        singular[~(singular[:, -1] > floor)] = np.nan
        along = np.einsum("ti,tij->tj", self.g[targets] @ tested, U)
        statistics: Array = np.square(along / singular).sum(axis=1)
        return statistics
