"""The coordinates in which a fit's coefficients are uncorrelated.

With T the solver's inverse root, a row becomes z = [(x - mean) T, 1 / sqrt(total weight)], less the
centring and the last entry if there is no intercept. The columns of z are orthonormal, so their
coefficients g have covariance σ² I. Only roots are formed, never variances, so any magnitude stays
in range.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._cached import cached_property
from steepest._inference.constant import Features, constant_combinations
from steepest._inference.dependence import breaks_dependence, redundant_coefficients
from steepest._inference.statistics import coefficient_root, leverage_error, row_norms
from steepest._solvers.algebra import product
from steepest._solvers.direct.dropping import to_zero
from steepest._solvers.result import Solution, null_directions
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
        found = self.solution
        norms = self.norms[: self.features]
        return float(leverage_error(self.T, norms, found.rows, found.solver == "qr"))

    def without_dropped(self, slopes: Array) -> Array:
        """Columns of slopes, moved along `null` until any dropped features have no part in them."""
        dropped = self.solution.dropped_features
        if dropped is None:
            return slopes
        M = None if self.to_user is None else self.to_user[:-1, :-1]
        return to_zero(slopes.T, dropped, self.null, M).T

    @cached_property
    def slopes_root(self) -> Array:
        """(n, rank): a root of the slopes' covariance, over σ. It is T unless some are dropped."""
        return self.without_dropped(self.T)

    @cached_property
    def B(self) -> Array:
        """(n + 1, q), with [coef intercept] = B g in the user's units."""
        found, root = self.solution, self.slopes_root
        return coefficient_root(root, found.mean, found.weight, self.intercept, self.to_user)

    def spreads(self) -> Array:
        """(n + 1,): the norms of the rows of B. Without terms, only the last needs a product."""
        if self.to_user is not None:
            return row_norms(self.B)
        found, n = self.solution, self.features
        spreads = np.zeros(n + 1)
        spreads[:n] = row_norms(self.slopes_root)
        if self.intercept:
            of_slopes = product(found.mean[None, :n], self.slopes_root)[0].tolist()
            spreads[n] = math.hypot(*of_slopes, 1 / math.sqrt(found.weight))
        return spreads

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
        return null_directions(self.solution.dependence, self.features)

    @cached_property
    def redundant(self) -> Numbers:
        """(n + 1,): the dropped coefficients, or else all that those directions move."""
        if self.solution.dropped_features is not None:
            return np.append(self.solution.dropped_features, False)
        if not self.null.size:
            return np.zeros(self.features + 1, bool)
        return redundant_coefficients(self.null, self.centre[: self.features], self.to_user)

    def is_dropped(self, coefficient: int) -> bool:
        return self.solution.dropped_features is not None and bool(self.redundant[coefficient])

    def null_for(self, coefficients: Iterable[int]) -> Array:
        """The directions in which these can move: none, if only other features were dropped."""
        if self.solution.dropped_features is None or any(map(self.is_dropped, coefficients)):
            return self.null
        return self.null[:, :0]

    def not_estimable(self, centred: Array, noise: Array | float) -> Numbers:
        """The rows of a centred block of which the fitted rows say nothing."""
        found, n = self.solution, self.features
        deviation = found.norms[:n] / math.sqrt(found.weight)
        return breaks_dependence(centred.T, self.null, found.mean[:n], deviation, noise)

    def constant_combination(self, ridge: float, standardize: bool) -> Array | None:
        """The c with X c = 1, if there is one."""
        found, n = self.solution, self.features
        is_plain = found.inverse_root is not None and not (ridge and standardize)
        stack_of_one = Features(
            rows=np.array([found.rows]),
            weight=np.array([found.weight]),
            mean=found.mean[None, :n],
            norms=found.norms[None, :n],
            T=self.T[None] if is_plain else None,
            by_qr=np.array([found.solver == "qr"]),
            M=self.to_user[None] if is_plain and self.to_user is not None else None,
            root_ridge=np.array([math.sqrt(ridge) / found.weight_unit]) if ridge else None,
        )
        exists, combinations = constant_combinations(stack_of_one)
        return combinations[0] if exists[0] else None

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
