"""The uncertainty of a least-squares fit.

Everything is done in whitened coordinates. With T the solver's inverse root, a row becomes
z = [(x - mean) T, 1 / sqrt(total weight)], less the centring and the last entry if there is no
intercept. The columns of z are orthonormal, so the coefficients g of z have covariance σ² I, or
σ² S S' if it is robust. Only roots are formed, never variances, so any magnitude stays in range.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # which loads scipy.special on first use

from steepest._backend import EPS, Array, Numbers, View, backend
from steepest._errors import NotFinite
from steepest._solvers.algebra import column_norms, gram_root
from steepest._solvers.basis import Basis, substitution
from steepest._solvers.solution import Solution
from steepest._solvers.summary import Data

_SAME = 1e-5  # a relative difference from the fitted data that counts as none


class OtherData(ValueError):
    """These are not the data that were fitted."""


@dataclass(frozen=True)
class Inference:
    """Arrays over coefficients are (k, p + 1), in the user's units, with the intercept last.

    What is undefined is NaN. `sandwich` is what `measure_sandwich` returned.
    """

    solution: Solution
    basis: Basis | None
    intercept: bool
    ridge: float
    sandwich: Array | None = None

    @property
    def features(self) -> int:
        return len(self.solution.theta[0]) - 1

    @property
    def targets(self) -> int:
        return len(self.solution.theta)

    @cached_property
    def unfactored(self) -> str | None:
        """Why there is no inverse of the cross-products, if there is none."""
        if self.ridge:
            return "a ridge fit is biased on purpose, so the usual formulas do not hold"
        if self.solution.solver == "dual":
            return "there are more features than rows"
        if self.solution.inverse_root is None:
            return "an iterative fit does not find them, and method='exact' does"
        return None

    @cached_property
    def obstacle(self) -> str | None:
        """Why no coefficient has a standard error, if none has."""
        if self.unfactored:
            return self.unfactored
        if not self.df_residual:
            return "there are no residual degrees of freedom"
        if self.sandwich is not None and np.isnan(self.sandwich).any():
            return "a row has leverage 1, where HC3 divides by zero and HC1 does not"
        return None

    @property
    def df_residual(self) -> int | None:
        if self.ridge or self.solution.rank is None:
            return None
        return max(0, self.solution.rows - self.solution.rank - self.intercept)

    @property
    def _df(self) -> float:
        return self.df_residual or math.nan

    @property
    def _T(self) -> Array:
        assert self.solution.inverse_root is not None
        return self.solution.inverse_root

    @property
    def _M(self) -> Array | None:
        return None if self.basis is None else self.basis.to_user

    @cached_property
    def _sizes(self) -> Array:
        """The norms of the columns of [X Y] about zero."""
        found = self.solution
        return np.hypot(found.norms, math.sqrt(found.weight) * found.mean)

    @cached_property
    def _norms(self) -> Array:
        """The norms of the columns of [X Y] as they were fitted: centred, given an intercept."""
        return self.solution.norms if self.intercept else self._sizes

    @cached_property
    def _centre(self) -> Array:
        return self.solution.mean * self.intercept

    # The fit as a whole: each result is (k,).

    @cached_property
    def sigma(self) -> Array:
        return self.solution.residual_norm / math.sqrt(self._df)

    @cached_property
    def constant_target(self) -> Numbers:
        return self._norms[self.features :] <= EPS * self._sizes[self.features :]

    @cached_property
    def perfect(self) -> Numbers:
        """Whether the residuals are only rounding, which no test may divide by."""
        return self.solution.residual_norm <= 4 * EPS * self._sizes[self.features :]

    @cached_property
    def _unexplained(self) -> Array:
        total = np.where(self.constant_target, np.nan, self._norms[self.features :])
        return np.square(self.solution.residual_norm / total)

    @property
    def r2(self) -> Array:
        return 1 - self._unexplained

    @property
    def adjusted_r2(self) -> Array:
        return 1 - self._unexplained * (self.solution.rows - self.intercept) / self._df

    @cached_property
    def fvalue(self) -> Array:
        """Wald's statistic for all slopes being zero, over their number."""
        f, rank = np.full(self.targets, np.nan), self.solution.rank
        if self.obstacle or not rank:
            return f
        for target in np.flatnonzero(~self.perfect):
            if self.sandwich is None:
                f[target] = max(0, 1 / self._unexplained[target] - 1) * self._df / rank
                continue
            S, g = self.sandwich[target, :rank], self.sandwich[target, -1, :rank]
            U, singular, _ = np.linalg.svd(S, full_matrices=False)
            if singular[-1] > 1e-7 * singular[0]:
                f[target] = np.square(g @ U / singular).sum() / rank
        return f

    @property
    def f_pvalue(self) -> Array:
        p: Array = scipy.special.fdtrc(self.solution.rank or math.nan, self._df, self.fvalue)
        return p

    # The coefficients.

    @cached_property
    def _null(self) -> Array:
        """(n, n - rank): the directions in which the slopes can move without changing the fit."""
        found = self.solution.dependence
        if self.unfactored or found is None:
            return np.zeros((self.features, 0))
        constant = np.equal.outer(range(self.features), found.constant).astype(float)
        return constant if found.null is None else np.hstack([constant, found.null])

    @cached_property
    def redundant(self) -> Numbers:
        """(p + 1,): the coefficients that those directions move, by more than rounding."""
        null, centre = self._null, self._centre[: self.features]
        moves = np.vstack([null, -centre @ null])
        terms = np.vstack([np.abs(null), np.abs(centre) @ np.abs(null)])
        if self._M is not None:
            moves, terms = self._M @ moves, np.abs(self._M) @ terms
        elif self.solution.dependence:
            moves[-1, : len(self.solution.dependence.constant)] = 0  # their slopes are held at zero
        moved: Numbers = np.any(np.abs(moves) > 1e-6 * terms, axis=1)
        return moved

    @cached_property
    def _root(self) -> Array:
        """B, with [coef intercept] = B g."""
        n, rank = self._T.shape
        B = np.zeros((n + 1, rank + self.intercept))
        B[:n, :rank] = self._T
        if self.intercept:
            B[n, :rank] = -np.einsum("i,ij", self._centre[:n], self._T)
            B[n, rank] = 1 / math.sqrt(self.solution.weight)
        return B if self._M is None else self._M @ B

    @cached_property
    def stderr(self) -> Array:
        if self.obstacle:
            return np.full(self.solution.theta.shape, np.nan)
        B = self._root
        roots = [B] if self.sandwich is None else (B @ S for S in self.sandwich[:, :-1])
        errors: Array = self.sigma[:, None] * np.array([column_norms(root.T) for root in roots])
        errors[:, self.redundant] = np.nan
        if not self.intercept:
            errors[:, -1] = np.nan
        return errors

    @cached_property
    def theta(self) -> Array:
        theta = self.solution.theta
        return theta if self.basis is None else self.basis.in_user_units(theta)

    @cached_property
    def tvalues(self) -> Array:
        return self.theta / np.where(
            self.perfect[:, None] | (self.stderr == 0), np.nan, self.stderr
        )

    @property
    def pvalues(self) -> Array:
        p: Array = 2 * scipy.special.stdtr(self._df, -np.abs(self.tvalues))
        return p

    def _quantile(self, level: float) -> float:
        return -float(scipy.special.stdtrit(self._df, (1 - level) / 2))

    def conf_int(self, level: float) -> Array:
        """(k, p + 1, 2)."""
        margin = self._quantile(level) * self.stderr
        return np.stack([self.theta - margin, self.theta + margin], axis=-1)

    @cached_property
    def vif(self) -> Array:
        """(p,): a column's squared norm times its diagonal entry of the inverse."""
        if self.unfactored:
            return np.full(self.features, np.nan)
        norms = self._norms[: self.features] if self._M is None else self._norms_in_user_units()
        rows = self._root[:-1]
        return np.square(np.where(self.redundant[:-1], np.nan, norms) * column_norms(rows.T))

    def _norms_in_user_units(self) -> Array:
        """The user's terms are the fitted ones times M⁻¹, and the fitted ones are z T⁻¹."""
        basis = self.basis
        assert basis is not None and basis.scale is not None and basis.shift is not None
        back = substitution(basis.terms, 1 / basis.scale, -basis.shift / basis.scale)[:-1, :-1]
        kept = self._T.any(axis=1)
        norms = self._norms[: self.features][kept, None]
        found = column_norms(np.asarray(np.linalg.solve(self._T[kept] * norms, back[kept] * norms)))
        return np.where(back[~kept].any(axis=0), np.nan, found)

    # Passes over rows. X is expanded in the fitted basis, and `columns` are not.

    def _centred(self, X: View, offset: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Blocks of (X - mean)', whose long rows suit numpy when X is narrow."""
        centre, order = self._centre[: X.cols, None], X.by_rows and X.cols >= 16
        for rows, block in X.blocks(least_rows=min(1024, X.rows // 64 + 64)):
            centred = np.subtract(block.T, centre, order="F" if order else "C")
            if offset is not None:
                centred -= offset[:, None]
            yield rows, centred

    def _whiten(self, centred: Array) -> Array:
        """z', a column for each row."""
        rank = self._T.shape[1]
        z = np.empty((rank + self.intercept, centred.shape[1]))
        np.matmul(self._T.T, centred, out=z[:rank])
        z[rank:] = 1 / math.sqrt(self.solution.weight)
        return z

    def interval(
        self, columns: View, predictions: Array, level: float, noise: Array | float
    ) -> tuple[Array, Array]:
        """The ends of an interval round each of the (m, k) predictions, which are overwritten.

        `noise` is each row's own variance in units of σ²: 0 for the band of the mean.
        """
        lower, upper = np.full(predictions.shape, np.nan), predictions
        if self.obstacle:
            return lower, lower.copy()
        X = columns if self.basis is None else self.basis.expand_to_fit(columns)  # with its eps
        factor, noises = self._quantile(level) * self.sigma[:, None], np.broadcast_to(noise, X.rows)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, centred in self._centred(X):
                z = self._whiten(centred)
                roots = [z] if self.sandwich is None else (S.T @ z for S in self.sandwich[:, :-1])
                variance = np.array([np.einsum("ij,ij->j", root, root) for root in roots])
                if self._null.size:
                    variance[:, self._unsupported(centred, X.noise())] = np.nan
                margin = (factor * np.sqrt(variance + noises[rows])).T
                np.subtract(upper[rows], margin, out=lower[rows])
                upper[rows] += margin
        return lower, upper

    def _unsupported(self, centred: Array, eps: Array | float) -> Numbers:
        """The rows that break a dependence of the fitted rows, which thus say nothing of them."""
        found, n = self.solution, self.features
        slack = (_SAME * found.norms[:n] + 32 * eps * self._sizes[:n]) / math.sqrt(found.weight)
        allowed = np.abs(self._null.T) @ (_SAME * np.abs(centred) + slack[:, None])
        broken: Numbers = np.any(np.abs(self._null.T @ centred) > allowed, axis=0)
        return broken

    def measure_sandwich(self, data: Data, kind: str) -> Array:
        """(k, q + 1, q) for q whitened coordinates: each target's S, above a row with its g / σ.

        σ² S S' = Σ c (weight e)² z z', over the rows' residuals e. HC1 has c = rows / df, and HC3
        has c = 1 / (1 - h)², with h = weight |z|² the leverage. Leverage 1 makes all of it NaN.
        """
        X, Y, weights = data
        n, k, q = self.features, self.targets, self._T.shape[1] + self.intercept
        Y, w = Y.reshape(X.rows, k), self.solution.theta[:, :n]
        offset = self._offsets(data) * self.intercept
        # Residuals are measured in σ, unless that is zero.
        floor = 1e3 * EPS * (np.abs(w) @ self._norms[:n] + self._norms[n:])
        unit = np.where(self.sigma > 0, self.sigma, np.where(floor > 0, floor, 1))[:, None]
        meat, g, slope = np.zeros((k, q, q)), np.zeros((k, q)), np.zeros((k, q))
        squares, leverage, least_room = np.zeros(k), 0.0, 1.0
        with np.errstate(all="ignore"):
            for rows, centred in self._centred(X, offset[:n]):
                z = self._whiten(centred)
                y = (Y[rows].T - self._centre[n:, None] - offset[n:, None]) / unit
                e = y - w @ centred / unit
                if weights is not None:
                    for values in z, y, e:
                        values *= np.sqrt(weights[rows])
                h = np.einsum("ij,ij->j", z, z)
                g += y @ z.T
                slope += e @ z.T
                squares += np.einsum("ij,ij->i", e, e)
                leverage, least_room = leverage + h.sum(), min(least_room, 1 - h.max())
                e *= 1 / (1 - h) if kind == "HC3" else math.sqrt(self.solution.rows / self._df)
                for target in range(k):
                    scaled = z * e[target]
                    meat[target] += scaled @ scaled.T

        # The fitted data have these residuals, at right angles to the columns, and Σh = q.
        expected = self.solution.residual_norm / unit[:, 0]
        allowed = (_SAME + self._rounding) * expected + floor / unit[:, 0]
        if not abs(leverage - q) <= (_SAME + self._rounding) * q:
            raise OtherData("the spread of X differs")
        # The step to the shortest coefficients tilts the residuals, by the noise that was cut.
        tilt = 0 if self._null.size else column_norms(slope.T)
        if not (np.hypot(np.sqrt(squares) - expected, tilt) <= allowed).all():
            raise OtherData("the residuals differ")
        sandwich = np.full((k, q + 1, q), np.nan)
        if q and (kind != "HC3" or least_room > self._rounding):
            sandwich[:, :q] = [gram_root(each, EPS**2 * each.trace()).T for each in meat]
            sandwich[:, q] = g
        return sandwich

    @cached_property
    def _rounding(self) -> float:
        """A bound on the error of a leverage. Cholesky loses twice the digits that QR does."""
        scaled = self._T * self._norms[: self.features, None]
        inflation = 1 + float(np.square(scaled).sum(axis=1).max())
        lost = inflation if self.solution.solver == "cholesky" else math.sqrt(inflation)
        return min(0.01, 1e3 * EPS * lost)

    def _offsets(self, data: Data) -> Array:
        """The means of [X Y] less the stored ones, which lack a timestamp's last digits."""
        X, Y, weights = data
        found = self.solution
        if data.rows != found.rows:
            raise OtherData(f"they have {data.rows:,} rows that count, not {found.rows:,}")
        weight = X.rows if weights is None else float(weights.sum())
        if not math.isclose(weight, found.weight, rel_tol=_SAME):
            raise OtherData(f"their weights add up to {weight:g}, not {found.weight:g}")

        def offsets(Z: View, mean: Array) -> Array:
            # Where every residual is 1, the gradient is the mean of weights (Z - mean).
            y, w = np.broadcast_to(0.0, Z.rows), np.zeros(Z.cols)
            return backend().gradient(Z, y, w, 1.0, weights, mean.copy())[0][:-1] * Z.rows / weight

        of_X, of_Y = np.split(found.mean, [X.cols])
        offset = np.append(offsets(X, of_X), offsets(View.of(Y), of_Y))
        if not np.isfinite(offset).all():
            raise NotFinite
        allowed = _SAME * found.norms / math.sqrt(weight) + 16 * EPS * np.abs(found.mean)
        if (moved := np.abs(offset) > allowed).any():
            raise OtherData(f"the mean of {'X' if moved[: X.cols].any() else 'y'} differs")
        return offset
