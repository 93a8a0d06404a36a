"""The coordinates in which a fit's coefficients are uncorrelated.

With T the solver's inverse root, a row becomes z = [(x - mean) T, 1 / sqrt(total weight)], less the
centring and the last entry if there is no intercept. The columns of z are orthonormal, so their
coefficients g have covariance σ² I. Only roots are formed, never variances, so any magnitude stays
in range.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steepest._backend import EPS, Array, Numbers, View
from steepest._cached import cached_property
from steepest._solvers import tolerances
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis

_WIDE = 16  # columns; numpy is quickest along the rows of narrower data, whatever their order


@dataclass(frozen=True)
class Whitening:
    """For n features as the solver saw them, k targets, and q = rank + intercept coordinates."""

    solution: Solution
    basis: Basis | None
    intercept: bool

    @property
    def features(self) -> int:
        return len(self.solution.theta[0]) - 1

    @property
    def T(self) -> Array:
        assert self.solution.inverse_root is not None
        return self.solution.inverse_root

    @property
    def size(self) -> int:
        """q."""
        return int(self.T.shape[1]) + self.intercept

    @property
    def to_user(self) -> Array | None:
        return None if self.basis is None else self.basis.to_user

    @cached_property
    def raw_norms(self) -> Array:
        """The norms of the columns of [X Y] about zero."""
        found = self.solution
        return np.hypot(found.norms, math.sqrt(found.weight) * found.mean)

    @property
    def norms(self) -> Array:
        """The norms of the columns of [X Y] as they were fitted: centred, given an intercept."""
        return self.solution.norms if self.intercept else self.raw_norms

    @cached_property
    def centre(self) -> Array:
        return self.solution.mean * self.intercept

    @cached_property
    def leverage_error(self) -> float:
        """A bound on the rounding of a leverage. Cholesky loses twice the digits that QR does."""
        scaled = self.T * self.norms[: self.features, None]
        vif = 1 + float(np.square(scaled).sum(axis=1).max(initial=0))
        # An iterative fit does not record which factor it borrowed from the exact method.
        cheap = self.solution.rows * self.features <= tolerances.CHEAP_PASS
        limit = tolerances.CHOLESKY_VIF_WHEN_CHEAP if cheap else tolerances.CHOLESKY_VIF
        by_qr = self.solution.solver == "qr" or vif > 1 + limit
        growth = math.sqrt(vif) if by_qr else vif
        return min(tolerances.MOST_LEVERAGE_ERROR, tolerances.LEVERAGE_ROUNDINGS * EPS * growth)

    @cached_property
    def B(self) -> Array:
        """(n + 1, q), with [coef intercept] = B g in the user's units."""
        n, rank = self.T.shape
        B = np.zeros((n + 1, self.size))
        B[:n, :rank] = self.T
        if self.intercept:
            B[n, :rank] = -np.einsum("i,ij", self.centre[:n], self.T)
            B[n, rank] = 1 / math.sqrt(self.solution.weight)
        return B if self.to_user is None else self.to_user @ B

    @cached_property
    def coefficients(self) -> Array:
        """(k, q): g. The slopes are T g, and a move along `null`."""
        found, rank = self.solution, self.T.shape[1]
        norms = self.norms[: self.features, None]
        norms = np.where(norms > 0, norms, 1)
        slopes = found.theta[:, :-1].T
        g = np.linalg.solve(np.hstack([self.T, self.null]) * norms, slopes * norms)[:rank]
        of_mean = math.sqrt(found.weight) * found.mean[self.features :]
        return np.vstack([g, of_mean])[: self.size].T

    @cached_property
    def null(self) -> Array:
        """(n, n - rank): the directions in which the slopes can move without changing the fit."""
        found = self.solution.dependence
        if found is None:
            return np.zeros((self.features, 0))
        constant = np.equal.outer(range(self.features), found.constant).astype(float)
        return constant if found.null is None else np.hstack([constant, found.null])

    @cached_property
    def redundant(self) -> Numbers:
        """(n + 1,): the coefficients that those directions move, by more than rounding."""
        null, centre = self.null, self.centre[: self.features]
        moves = np.vstack([null, -centre @ null])
        terms = np.vstack([np.abs(null), np.abs(centre) @ np.abs(null)])
        if self.to_user is not None:
            moves = self.to_user @ moves
            terms = np.abs(self.to_user) @ terms
        elif self.solution.dependence:
            moves[-1, : len(self.solution.dependence.constant)] = 0  # their slopes are held at zero
        moved: Numbers = np.any(np.abs(moves) > tolerances.ESTIMABLE * terms, axis=1)
        return moved

    def centred_blocks(self, X: View) -> Iterator[tuple[slice, Array]]:
        """Runs of rows of X, which is expanded in the fitted basis, as (X - mean)'."""
        centre = self.centre[: X.cols, None]
        by_rows = X.by_rows and X.cols >= _WIDE
        for rows, block in X.blocks(least_rows=min(1024, X.rows // 64 + 64)):
            yield rows, np.subtract(block.T, centre, order="F" if by_rows else "C")

    def whiten(self, centred: Array) -> Array:
        """z', a column for each row of a centred block."""
        rank = self.T.shape[1]
        z = np.empty((self.size, centred.shape[1]))
        np.matmul(self.T.T, centred, out=z[:rank])
        z[rank:] = 1 / math.sqrt(self.solution.weight)
        return z
