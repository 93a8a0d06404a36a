"""A whole small fit for each group of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import tuning
from steepest._backend.double_double import two_product, two_sum
from steepest._backend.matrix import EPS, Array, Numbers, View
from steepest._backend.reference.small import (
    SmallDependence,
    SmallLimits,
    SmallSolutions,
    bundles,
    move_idle_last,
    newton_step,
    solve_grams,
)


class GroupRuns(NamedTuple):
    """Group i has the rows order[bounds[i] : bounds[i + 1]]."""

    bounds: Numbers  # int64 (g + 1,)
    order: Numbers | None = None  # int64 (bounds[g],), in range. None is the order of the data.
    scale: Array | None = None  # (g, inputs): each group's own, which an expansion needs
    shift: Array | None = None
    penalty: Array | None = None  # (g, n, n): w' penalty w joins the squares
    # int64 (g,), rising and in range. With these, each group has all the rows, and this column of Y
    # as its one target, whose NaN have no weight. The bounds then step by the rows, with no order.
    targets: Numbers | None = None

    def target_count(self, Y: Numbers) -> int:
        """Of each group."""
        return Y[:1].size if self.targets is None else 1


class GroupLimits(NamedTuple):
    small: SmallLimits
    promised_error: float  # relative, of the coefficients by norm. At 0, every fit is refined.
    squares_error: float  # relative, of the residual squares
    # A backend may go on from `most_vif` up to here, if it refines the inverse root too.
    refined_vif: float = 0.0
    # Only with no ridge or penalty, no promised error, and no refined VIF.
    dependence: SmallDependence | None = None
    # Whether a backend may leave the moments and roots of certain fits of full rank unwritten.
    spares_factors: bool = False


class GroupFits(NamedTuple):
    """Room for g fits, as `Solutions` and `Details` hold them."""

    rows: Numbers
    rank: Numbers
    theta: Array
    residual_norm: Array
    r2: Array  # about the mean
    weight: Array | None = None  # these three are wanted together, or not at all
    mean: Array | None = None
    norms: Array | None = None
    roots: Array | None = None
    stderr: Array | None = None  # it means something only at full rank, with no ridge or penalty


@np.errstate(all="ignore")
def fit_groups(
    X: View,
    Y: Numbers,
    weights: Array | None,
    groups: GroupRuns,
    ridge: float,
    intercept: bool,
    limits: GroupLimits,
    out: GroupFits,
) -> Numbers:
    """Minimise sum(weights r²) + ridge |w|² in each group, by Cholesky and refinement.

    The result marks the fits that are beyond doubt, as `fit_small` has it. Of the others, only
    the rows, weight, means and norms mean anything. A feature that adds nothing because it is
    exactly constant gets 0 and lowers the rank. X is a plain `View`.
    """
    n, k, count = X.cols, out.r2.shape[1], len(groups.bounds) - 1
    if limits.dependence is not None:  # declines: in numpy the caller's stack of SVDs is as quick
        return np.zeros(count, bool)
    certain = np.ones(count, bool)
    for targets in bundles(n, k):
        some = Y if Y.ndim == 1 or groups.targets is not None else Y[:, targets]
        # Groups of like length are padded to one, with rows of weight zero, and stacked.
        for chosen in of_like_length(np.diff(groups.bounds), n + targets.stop - targets.start):
            penalty = None if groups.penalty is None else groups.penalty[chosen]
            stack = _Stack(*stacked(X, some, weights, groups, chosen), n, ridge, intercept, penalty)
            solved = stack.solve(X.noise(), limits)
            certain[chosen] &= solved.certain
            _write(stack, solved, chosen, targets, out)
    return certain


def _write(
    stack: "_Stack", solved: SmallSolutions, chosen: Numbers, targets: slice, out: GroupFits
) -> None:
    n = stack.n
    out.rows[chosen] = np.count_nonzero(stack.weights, axis=(1, 2))
    out.rank[chosen] = solved.rank
    out.theta[chosen, targets] = solved.theta
    left, total = np.maximum(solved.squares, 0), stack.squares[:, n:]
    of_mean = stack.weight[:, None] * stack.mean[:, n:] ** 2
    out.residual_norm[chosen, targets] = np.sqrt(left)
    out.r2[chosen, targets] = r2_about_mean(left, total, of_mean)
    if out.weight is not None and out.mean is not None and out.norms is not None:
        out.weight[chosen] = stack.weight
        for whole, part in (out.mean, stack.mean), (out.norms, np.sqrt(stack.squares)):
            whole[chosen, :n], whole[:, n:][chosen, targets] = part[:, :n], part[:, n:]
    if out.roots is not None:
        out.roots[chosen] = solved.inverse_root
        move_idle_last(out.roots, chosen[solved.rank < n])
    if out.stderr is not None:
        divisor = out.rows[chosen, None] - n - stack.intercept
        sigma = np.sqrt(left) / np.sqrt(np.where(divisor > 0, divisor, np.nan))
        out.stderr[chosen, targets] = sigma[..., None] * stack.spreads(solved.inverse_root)[:, None]


@np.errstate(all="ignore")
def group_moments(
    X: View, Y: Numbers, weights: Array | None, groups: GroupRuns
) -> tuple[Array, Array, Array]:
    """Each group's total weight, and the means and the centred norms of its [X Y].

    X is a plain `View`, with at least one row.
    """
    count, p = len(groups.bounds) - 1, X.cols + groups.target_count(Y)
    weight, mean, norms = np.empty(count), np.empty((count, p)), np.empty((count, p))
    for chosen in of_like_length(np.diff(groups.bounds), p):
        rows = stacked(X, Y, weights, groups, chosen)
        stack = _Stack(*rows, X.cols, ridge=0, intercept=True, penalty=None)
        weight[chosen], mean[chosen] = stack.weight, stack.mean
        norms[chosen] = np.sqrt(stack.squares)
    return weight, mean, norms


def r2_about_mean(residual: Array, total: Array, of_mean: Array | float) -> Array:
    """The pass's R², from sums of squares. It is NaN for a constant target."""
    return np.where(total > EPS**2 * of_mean, 1 - residual / total, np.nan)


def of_like_length(lengths: Numbers, width: int) -> Iterator[Numbers]:
    """The indexes of some groups at a time, whose lengths are within a factor of two."""
    bits = np.frexp(lengths)[1]
    for each in np.flatnonzero(np.bincount(bits)).tolist():
        alike = np.flatnonzero(bits == each)
        step = max(1, tuning.GROUPED_BLOCKS * tuning.BLOCK_NUMBERS // (width * (2**each + width)))
        yield from (alike[i : i + step] for i in range(0, len(alike), step))


def stacked(
    X: View, Y: Numbers, weights: Array | None, groups: GroupRuns, chosen: Numbers
) -> tuple[Array, Array]:
    """[X Y]' of shape (g, p, rows), and the weights of shape (g, 1, rows)."""
    starts, ends = groups.bounds[chosen, None], groups.bounds[chosen + 1, None]
    places = starts + np.arange(max(1, (ends - starts).max()))
    real = places < ends
    shape, rows = real.shape, np.where(real, places, 0).ravel()
    if groups.order is not None:
        rows = groups.order[rows]
    if groups.targets is None:
        y = Y[rows].reshape(*shape, -1).swapaxes(1, 2)
    else:
        rows, y = rows % len(Y), Y.T[groups.targets[chosen], None]
        real = ~np.isnan(y[:, 0])
    w: Array = np.where(real, 1.0 if weights is None else weights[rows].reshape(shape), 0.0)
    x = View(X.parts, X.rows, X.cols).take_rows(rows).block()
    if X.expansion is not None:
        assert groups.scale is not None and groups.shift is not None
        u = x.reshape(*shape, -1) * groups.scale[chosen, None] - groups.shift[chosen, None]
        x = X.expansion.apply(np.where(w[..., None] == 0, u * 0 + 1, u).reshape(x.shape))
    Z = np.empty((shape[0], X.cols + groups.target_count(Y), shape[1]))
    Z[:, : X.cols] = x.reshape(*shape, X.cols).swapaxes(1, 2)
    Z[:, X.cols :] = y
    if not real.all():
        np.copyto(Z, 0, where=~real[:, None])
    return Z, w[:, None]


class _Stack:
    """The Grams of some groups, with their rows. csrc/passes/groups explains the steps."""

    def __init__(
        self,
        Z: Array,
        weights: Array,
        n: int,
        ridge: float,
        intercept: bool,
        penalty: Array | None,
    ) -> None:
        self.Z, self.weights, self.n = Z, weights, n
        self.ridge, self.intercept, self.penalty = ridge, intercept, penalty
        self.weight = weights.sum(axis=(1, 2))
        shares = (weights / self.weight[:, None, None]).swapaxes(1, 2)
        # About the heaviest row, so that a constant is found exactly.
        self.shift = np.take_along_axis(Z, weights.argmax(axis=2, keepdims=True), axis=2)
        centred = Z - self.shift
        self.offset = centred @ shares
        centred -= self.offset
        centred *= np.sqrt(weights)
        self.mean = (self.shift + self.offset)[..., 0]
        self.cross = centred @ centred.swapaxes(1, 2)
        self.squares = np.einsum("gjj->gj", self.cross).copy()
        flat = np.nonzero(self.squares == 0)
        self.underflowed = flat[0][centred[flat].any(axis=1)]
        if penalty is not None:
            self.cross[:, :n, :n] += penalty

    def solve(self, noise: Array | float, limits: GroupLimits) -> SmallSolutions:
        small, n = limits.small, self.n
        solved = solve_grams(
            self.weight, self.mean, self.cross, n, self.ridge, self.intercept, noise, small
        )
        solved.certain[self.underflowed] = False
        squares = self.squares + (not self.intercept) * self.weight[:, None] * self.mean**2
        condition = np.sqrt(2 * (solved.vif.sum(axis=1) + 1))
        error, low = small.gram_rounding * condition, np.zeros(solved.theta.shape)
        at = np.flatnonzero(solved.certain & ~self._are_exact(solved, squares, error, limits))
        for _ in range(small.most_steps):
            if not len(at):
                break
            decrease = self._step(solved, low, at)
            change = np.sqrt(np.where(decrease == 0, 0, decrease / squares[at, n:])).max(axis=1)
            error[at] = small.gram_rounding * condition[at] ** 2 * np.minimum(error[at], change)
            accurate = error[at] * condition[at] <= small.negligible_error
            at = at[~(accurate & (change <= small.unchecked_step))]
        solved.certain[at] = False
        return solved

    def spreads(self, T: Array) -> Array:
        """The standard errors for residuals of variance 1. An intercept that is absent has NaN."""
        spreads = np.full((len(T), self.n + 1), np.nan)
        spreads[:, :-1] = np.sqrt(np.einsum("gij,gij->gi", T, T))
        if self.intercept:
            distance = np.square(self.mean[:, None, : self.n] @ T).sum(axis=(1, 2))
            spreads[:, -1] = np.sqrt(1 + self.weight * distance) / np.sqrt(self.weight)
        return spreads

    def _are_exact(
        self, solved: SmallSolutions, squares: Array, error: Array, limits: GroupLimits
    ) -> Numbers:
        n, T, rounding = self.n, solved.inverse_root, limits.small.gram_rounding
        slopes, mean = np.square(solved.theta[..., :n]), np.square(self.mean[:, :n])
        size = solved.term_squares(squares)
        moved, variance = error[:, None] ** 2 * size, np.einsum("gij,gij->gi", T, T)
        allowed = limits.promised_error**2
        exact = moved * variance.sum(axis=1)[:, None] <= allowed * slopes.sum(axis=2)
        if self.intercept:
            leverage = n * (mean * variance).sum(axis=1) + 1 / self.weight
            cancelled = rounding**2 * np.einsum("gkj,gj->gk", slopes, mean)
            whole = np.square(solved.theta).sum(axis=2)
            exact &= moved * leverage[:, None] + cancelled <= allowed * whole
        exact &= size * rounding <= solved.squares * limits.squares_error
        found: Numbers = exact.all(axis=1)
        return found

    def _step(self, solved: SmallSolutions, low: Array, at: Numbers) -> Array:
        """A Newton step for these fits. Returns how far each objective falls."""
        n, Z, weights, theta = self.n, self.Z[at], self.weights[at], solved.theta[at]
        r, r_low = two_sum(theta[..., n:], -Z[:, n:])
        r_low += low[at, :, :n] @ Z[:, :n] + low[at, :, n:]
        for j in range(n):
            term, lost = two_product(theta[..., j, None], Z[:, None, j])
            r, rounded = two_sum(r, term)
            r_low += lost + rounded
        r, r_low = two_sum(r, r_low)
        weighted, lost = two_product(weights, r)
        weighted_low = lost + weights * r_low

        gradient = np.empty((*r.shape[:2], n))
        for j in range(n):
            x, x_low = two_sum(Z[:, None, j], -self.shift[at, None, j] * self.intercept)
            term, lost = two_product(x, weighted)
            gradient[..., j] = _total(term, lost + x * weighted_low + x_low * weighted)
        total = _total(weighted, weighted_low) * self.intercept
        pull = self.ridge * theta[..., :n]
        if self.penalty is not None:
            pull += theta[..., :n] @ self.penalty[at]
        gradient += pull - total[..., None] * self.offset[at, None, :n, 0]

        mean_residual = total / self.weight[at, None]
        step, decrease = newton_step(solved.inverse_root[at], gradient)
        decrease += mean_residual * total
        solved.squares[at] = (weighted * r).sum(axis=2) - decrease + 2 * (step * pull).sum(axis=2)
        of_intercept = (mean_residual[..., None] - step @ self.mean[at, :n, None]) * self.intercept
        whole_step = np.concatenate([step, of_intercept], axis=2)
        solved.theta[at], low[at] = two_sum(theta, low[at] - whole_step)
        return decrease


def _total(high: Array, low: Array) -> Array:
    """The sum of high + low along the last axis. On a coarse grid, the leading bits add exactly."""
    pivot = np.ldexp(3.0, np.frexp(np.abs(high).sum(axis=-1, keepdims=True))[1])
    top = high + pivot - pivot
    total: Array = top.sum(axis=-1) + (high - top + low).sum(axis=-1)
    return total
