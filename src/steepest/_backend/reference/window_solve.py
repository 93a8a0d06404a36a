"""From the Gram of each window to its fit and the verdict on it, in numpy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend.matrix import EPS, Array, Numbers, View
from steepest._backend.reference.small import SmallSolutions, newton_step, solve_grams
from steepest._backend.reference.window_grams import Grams, in_parts, plus, times, window_grams
from steepest._backend.reference.windows import Windows, WindowSystem

_STEPS = 3  # within `precise_vif`, a step of refinement gains seven digits


class SolvedWindows(NamedTuple):
    """Fits that are beyond doubt, in the basis of X."""

    places: Numbers  # in `WindowFits`
    solved: SmallSolutions
    weight: Array
    mean: Array
    norms: Array
    progress: float  # the share of the rows that this attempt has passed


def solved_windows(
    X: View,
    Y: Numbers,
    weights: Array | None,
    windows: Windows,
    system: WindowSystem,
    rows: Numbers,
) -> Iterator[SolvedWindows]:
    """What `fit_windows` finds, less the statistics, for some windows at a time.

    `rows` are as in `WindowFits`. Windows that one double leaves in doubt are summed again in two.
    """
    for precise in False, True:
        if precise:
            if not windows.pending.any():
                return
            small = system.small._replace(most_vif=system.limits.precise_vif)
            system = system._replace(small=small)
        for last, grams in window_grams(X, Y, weights, windows, precise):
            places = last if windows.places is None else windows.places[last]
            solved, certain = _solve(grams, X, system, precise)
            certain &= rows[places] >= X.cols + system.intercept
            windows.pending[last[certain]] = False
            kept = grams.take(np.flatnonzero(certain))
            yield SolvedWindows(
                places=places[certain],
                solved=SmallSolutions._make(each[certain] for each in solved),
                weight=kept.weight[0],
                mean=kept.mean[0].T,
                norms=np.sqrt(np.einsum("jjg->gj", kept.cross[0])),
                progress=last.max() / X.rows,
            )


def _solve(
    grams: Grams, X: View, system: WindowSystem, precise: bool
) -> tuple[SmallSolutions, Numbers]:
    n, P, limits = X.cols, system.penalty, system.small
    weight, mean, cross = grams.weight[0], grams.mean[0].T, grams.cross[0].T.copy()

    # Each feature must clearly vary, or else be exactly constant where that is allowed.
    of_means = weight[:, None] * mean**2
    squares = np.einsum("gjj->gj", cross) + (0 if system.intercept else of_means)
    varies = (squares > of_means * limits.constant_share + limits.smallest_square)[:, :n]
    plain = varies | ((squares[:, :n] == 0) & (system.may_be_constant != 0))

    if P is not None:
        cross[:, :n, :n] += P * varies[:, :, None]
        squares[:, :n] += P.diagonal()
    solved = solve_grams(weight, mean, cross, n, 0.0, system.intercept, X.noise(), limits)
    if precise:
        _refine(solved, grams, system)
    elif P is not None:
        slopes = solved.theta[:, :, :n]
        solved.squares[:] -= np.einsum("gkj,gkj->gk", slopes @ P, slopes)

    accurate = _are_accurate(solved, weight, mean, solved.term_squares(squares), system, precise)
    return solved, solved.certain & plain.all(axis=1) & accurate.all(axis=1)


def _refine(solved: SmallSolutions, grams: Grams, system: WindowSystem) -> None:
    """Iterative refinement on the normal equations, in two doubles. The fits lie side by side."""
    T, P, (weight, mean, cross) = solved.inverse_root, system.penalty, grams
    n = T.shape[1]

    def less_terms(total: Array, columns: Array, w: Array) -> Array:
        for j in range(n):
            total = plus(total, -times(columns[:, j], w[:, j]))
        return total

    for target, y in enumerate(range(n, mean.shape[1])):
        w = in_parts(solved.theta[:, target, :n].T)
        for _ in range(_STEPS):
            downhill = less_terms(cross[:, y, :n], cross[:, :, :n], w)
            if not system.intercept:
                residual_sum = times(less_terms(mean[:, y], mean, w), weight)
                downhill = plus(downhill, times(mean[:, :n], residual_sum))
            if P is not None:
                downhill = less_terms(downhill, in_parts(P[:, :, None]), w)
            step, _ = newton_step(T, downhill[0].T[:, None])
            w = plus(w, in_parts(step[:, 0].T))

        with_residuals = less_terms(cross[:, y], cross, w)
        squares = np.maximum(less_terms(with_residuals[:, y], with_residuals, w)[0], 0)
        mean_residual = less_terms(mean[:, y], mean, w)[0]
        if not system.intercept:
            squares += weight[0] * mean_residual**2
        solved.theta[:, target] = np.column_stack([w[0].T, mean_residual * system.intercept])
        solved.squares[:, target] = squares


def _are_accurate(
    solved: SmallSolutions,
    weight: Array,
    mean: Array,
    size: Array,
    system: WindowSystem,
    precise: bool,
) -> Numbers:
    """Rounding the sums moves the predictions by about rounding √(Σ vif × size)."""
    T, M, limits = solved.inverse_root, system.to_user, system.limits
    n = T.shape[1]
    moves = np.concatenate([T, -(mean[:, None, :n] * system.intercept) @ T], axis=1)
    variances = np.square(moves if M is None else M @ moves).sum(axis=2)
    of_slopes = variances[:, :n].sum(axis=1, keepdims=True)
    of_all = of_slopes + (variances[:, n] + system.intercept / weight)[:, None]
    squares = np.square(solved.theta if M is None else solved.theta @ M.T)
    slopes, whole = squares[:, :, :n].sum(axis=2), squares.sum(axis=2)
    ratio = (limits.rounding * (EPS if precise else 1) / limits.error) ** 2
    moved = ratio * size * solved.vif.sum(axis=1, keepdims=True)
    accurate: Numbers = moved * of_all + ratio * mean[:, n:] ** 2 <= whole
    accurate &= whole <= system.small.largest_square
    if not precise:
        accurate &= (moved * of_slopes <= slopes) & (size * limits.least_residual <= solved.squares)
    return accurate
