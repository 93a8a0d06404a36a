"""The minimum-norm fits of many small groups whose rank is plain to see, by a stack of SVDs.

Such are a group with fewer rows than features, and one whose dummies add up to 1. Nothing is
refined, so any fit whose error bound is too large is left to the general solver.
"""

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.reference.groups import GroupFits, GroupRuns, of_like_length, stacked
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
    small = lengths * (n + data.targets) <= _MOST_NUMBERS
    for alike in of_like_length(lengths[small], n + data.targets):
        chosen = which[small][alike]
        stack = _Stack(*stacked(*data.arrays, groups, chosen), n, intercept)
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
    stack = _Stack(rows.T[None], shares[None, None], n, intercept)
    norms = column_norms(stack.A[0])
    varies = norms > EPS * np.abs(stack.centre[0]) * np.sqrt(shares.sum())
    _, s, Vt = np.linalg.svd(stack.A[0][:, varies] / norms[varies])
    error = tolerances.SVD_ROUNDING * s[0] / s[rank - 1] if 0 < rank <= len(s) else 0
    cut = np.zeros((n, len(Vt[rank:])))
    cut[varies] = np.where(np.abs(Vt[rank:]) > error, Vt[rank:], 0).T / norms[varies, None]
    return np.hstack([np.eye(n)[:, ~varies], cut])[:, : n - rank]


class _Stack:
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
        norms, Y = self.norms[at][:, live], self.A[at, :, n:]
        unit = self.A[at][:, :, live] / norms[:, None]
        U, s, Vt = np.linalg.svd(unit, full_matrices=unit.shape[1] < len(live))
        ranks = np.count_nonzero(s > tolerances.PLAINLY_SINGULAR * s[:, :1], axis=1)
        rounding = (noise * self.uncentred[at, :n])[:, live] / norms

        done = [places[:0]]
        for rank in np.unique(ranks[ranks < len(live)]).tolist():
            of = np.flatnonzero(ranks == rank)
            least, scale, V = s[of, rank - 1], norms[of, :, None], Vt[of].swapaxes(1, 2)
            error = tolerances.SVD_ROUNDING * s[of, 0] / least
            null = np.where(np.abs(V[..., rank:]) > error[:, None, None], V[..., rank:], 0) / scale
            T = V[..., :rank] / s[of, None, :rank] / scale
            explained = U[of, :, :rank].swapaxes(1, 2) @ Y[of]
            left = np.linalg.norm(Y[of] - U[of, :, :rank] @ explained, axis=1)
            basic, Q = T @ explained, np.linalg.qr(null)[0]
            w = basic - Q @ (Q.swapaxes(1, 2) @ basic)
            centre, total = self.centre[at[of]], self.norms[at[of], n:]
            b = centre[:, n:] - np.einsum("gj,gjk->gk", centre[:, live], w)

            # Wedin's bound, and the turn of the null space once it is in the user's units.
            size, smallest = np.linalg.norm(w, axis=1), scale.min(axis=1)
            spread = np.where(null.any(axis=2, keepdims=True), scale, 0).max(axis=1) / smallest
            scaled = np.linalg.norm(basic * scale, axis=1) + left / least[:, None]
            moved = error[:, None] * (scaled / smallest + spread * size)
            of_intercept = moved * np.linalg.norm(centre[:, live], axis=1, keepdims=True)
            exact = moved <= tolerances.PROMISED_ERROR * size
            exact &= of_intercept <= tolerances.PROMISED_ERROR * np.hypot(size, b)
            saturated = (out.rows[places[of]] == rank + self.intercept)[:, None]
            exact &= saturated | (error[:, None] * total <= tolerances.GROUP_SQUARES_ERROR * left)
            plain = np.linalg.norm(rounding[of], axis=1) < tolerances.PLAIN_NOISE * least
            good = plain & exact.all(axis=1)

            to, left = places[of][good], np.where(saturated, 0, left)[good]
            theta = np.zeros((len(to), *out.theta.shape[1:]))
            theta[..., live], theta[..., n] = w[good].swapaxes(1, 2), b[good]
            out.theta[to], out.rank[to], out.residual_norm[to] = theta, rank, left
            out.r2[to] = 1 - np.square(left / total[good])
            if out.roots is not None:
                roots = np.zeros((len(to), n, n))
                roots[:, live, : len(live)] = np.concatenate([T, null], axis=2)[good]
                roots[:, :, len(live) :] = np.eye(n)[:, ~varies]
                out.roots[to] = roots
            done.append(to)
        return np.concatenate(done)
