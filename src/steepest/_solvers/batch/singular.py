"""The minimum-norm fits of many small groups whose rank is plain to see, by a stack of SVDs.

Such are a group with fewer rows than features, and one whose dummies add up to 1. Nothing is
refined, so any fit whose error bound is too large is left to the general solver.
"""

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.reference.groups import (
    GroupFits,
    GroupRuns,
    of_like_length,
    r2_about_mean,
    stacked,
)
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.algebra import column_norms

_MOST_NUMBERS = 1 << 14  # of a group. Beyond, the general solver is about as quick.


@np.errstate(all="ignore")
def solve_singular(
    data: Dataset, groups: GroupRuns, which: Numbers, intercept: bool, out: GroupFits
) -> Numbers:
    """Fill in what the pass left of these groups, without terms or ridge. Returns those done."""
    n, done = data.X.cols, [which[:0]]
    lengths = groups.bounds[which + 1] - groups.bounds[which]
    width = n + groups.target_count(data.Y)
    small = lengths * width <= _MOST_NUMBERS
    for alike in of_like_length(lengths[small], width):
        chosen = which[small][alike]
        stack = _CentredRows(*stacked(*data.arrays, groups, chosen), n, intercept)
        usable = np.flatnonzero(stack.is_ordinary())
        varying = stack.norms[usable, :n] > 0
        keys = np.packbits(varying, axis=1)
        _, patterns = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_inverse=True)
        by_pattern = np.split(usable[np.argsort(patterns)], np.bincount(patterns).cumsum()[:-1])
        for at in filter(len, by_pattern):
            done.append(stack.solve(at, data.X.noise(), chosen[at], out))
    return np.concatenate(done)


@np.errstate(all="ignore")
def null_space(data: Dataset, intercept: bool, rank: int) -> Array:
    """(n, n - rank), of a fit of few rows, with a unit vector for each constant feature."""
    n, weights = data.X.cols, np.ones(data.X.rows) if data.weights is None else data.weights
    counted = weights > 0
    rows, shares = data.X.block()[counted], weights[counted] / weights.max()
    stack = _CentredRows(rows.T[None], shares[None, None], n, intercept)
    norms = column_norms(stack.A[0])
    varies = norms > EPS * np.abs(stack.centre[0]) * np.sqrt(shares.sum())
    _, s, Vt = np.linalg.svd(stack.A[0][:, varies] / norms[varies])
    error = tolerances.SINGULAR_VECTOR_ROUNDING * s[0] / s[rank - 1] if 0 < rank <= len(s) else 0
    cut = np.zeros((n, len(Vt[rank:])))
    cut[varies] = np.where(np.abs(Vt[rank:]) > error, Vt[rank:], 0).T / norms[varies, None]
    return np.hstack([np.eye(n)[:, ~varies], cut])[:, : n - rank]


class _CentredRows:
    """Weighted rows of [X Y], centred if there is an intercept."""

    def __init__(self, Z: Array, weights: Array, n: int, intercept: bool) -> None:
        self.n, self.intercept = n, intercept
        weight = weights.sum(axis=2, keepdims=True)
        # About the heaviest row, so that a constant is found exactly.
        shift = np.take_along_axis(Z, weights.argmax(axis=2, keepdims=True), axis=2) * intercept
        offset = (Z - shift) @ (weights / weight).swapaxes(1, 2) * intercept
        self.A = ((Z - shift - offset) * np.sqrt(weights)).swapaxes(1, 2)
        self.centre = (shift + offset)[..., 0]
        self.norms = np.linalg.norm(self.A, axis=1)
        self.uncentred = np.hypot(self.norms, np.sqrt(weight[:, 0]) * self.centre)

    def is_ordinary(self) -> Numbers:
        varies = self.norms > np.maximum(tolerances.SMALLEST_NORM, EPS * self.uncentred)
        ordinary = (varies | ~self.A.any(axis=1)) & (self.uncentred < tolerances.LARGEST_NORM)
        found: Numbers = ordinary.all(axis=1) & varies[:, : self.n].any(axis=1)
        return found

    def solve(self, at: Numbers, noise: Array | float, places: Numbers, out: GroupFits) -> Numbers:
        """For fits in which the same features vary. Returns the places that were filled in."""
        n, varies = self.n, self.norms[at[0], : self.n] > 0
        live = np.flatnonzero(varies)
        norms = self.norms[at][:, live]
        unit = self.A[at][:, :, live] / norms[:, None]
        U, s, Vt = np.linalg.svd(unit, full_matrices=unit.shape[1] < len(live))
        ranks = np.count_nonzero(s > tolerances.PLAINLY_SINGULAR * s[:, :1], axis=1)
        rounding = np.linalg.norm((noise * self.uncentred[at, :n])[:, live] / norms, axis=1)

        done = [places[:0]]
        for rank in np.unique(ranks[ranks < len(live)]).tolist():
            alike = np.flatnonzero(ranks == rank)
            chosen, to = at[alike], places[alike]
            fits = _Shortest(
                U[alike], s[alike], Vt[alike], rank, norms[alike], self.A[chosen, :, n:]
            )
            means, total = self.centre[chosen][:, live], self.norms[chosen, n:]
            intercepts = self.centre[chosen, n:] - np.einsum("gj,gjk->gk", means, fits.slopes)

            saturated = (out.rows[to] == rank + self.intercept)[:, None]
            squares_error = fits.error[:, None] * total
            exact = saturated | (squares_error <= tolerances.GROUP_SQUARES_ERROR * fits.left)
            exact &= fits.are_exact(means, intercepts)
            good = exact.all(axis=1) & (rounding[alike] < tolerances.PLAIN_NOISE * fits.least)

            to, residual_norm = to[good], np.where(saturated, 0, fits.left)[good]
            theta = np.zeros((len(to), *out.theta.shape[1:]))
            theta[..., live], theta[..., n] = fits.slopes[good].swapaxes(1, 2), intercepts[good]
            out.theta[to], out.rank[to], out.residual_norm[to] = theta, rank, residual_norm
            out.r2[to] = r2_about_mean(residual_norm**2, total[good] ** 2, of_mean=0)
            if out.roots is not None:
                roots = np.zeros((len(to), n, n))
                roots[:, live, : len(live)] = np.concatenate([fits.T, fits.null], axis=2)[good]
                roots[:, :, len(live) :] = np.eye(n)[:, ~varies]
                out.roots[to] = roots
            done.append(to)
        return np.concatenate(done)


class _Shortest:
    """The minimum-norm slopes of fits of one rank, from the SVDs of their unit-scaled features."""

    def __init__(self, U: Array, s: Array, Vt: Array, rank: int, norms: Array, Y: Array) -> None:
        U, V = U[:, :, :rank], Vt.swapaxes(1, 2)
        self.scale = norms[:, :, None]
        self.least = s[:, rank - 1]
        condition = s[:, 0] / self.least
        self.error = tolerances.SVD_ROUNDING * condition

        rounding = tolerances.SINGULAR_VECTOR_ROUNDING * condition
        is_real = np.abs(V[..., rank:]) > rounding[:, None, None]
        self.null = np.where(is_real, V[..., rank:], 0) / self.scale
        self.T = V[..., :rank] / s[:, None, :rank] / self.scale

        explained = U.swapaxes(1, 2) @ Y
        self.left = np.linalg.norm(Y - U @ explained, axis=1)  # the residuals' norms
        self.basic = self.T @ explained  # shortest in the scaled units, but not in the user's
        Q = np.linalg.qr(self.null)[0]
        self.slopes = self.basic - Q @ (Q.swapaxes(1, 2) @ self.basic)

    def are_exact(self, means: Array, intercepts: Array) -> Numbers:
        """By Wedin's bound, and the turn of the null space once it is in the user's units."""
        size, smallest = np.linalg.norm(self.slopes, axis=1), self.scale.min(axis=1)
        in_null = self.null.any(axis=2, keepdims=True)
        spread = np.where(in_null, self.scale, 0).max(axis=1) / smallest
        scaled = np.linalg.norm(self.basic * self.scale, axis=1) + self.left / self.least[:, None]
        moved = self.error[:, None] * (scaled / smallest + spread * size)
        of_intercept = moved * np.linalg.norm(means, axis=1, keepdims=True)
        exact: Numbers = moved <= tolerances.PROMISED_ERROR * size
        exact &= of_intercept <= tolerances.PROMISED_ERROR * np.hypot(size, intercepts)
        return exact
