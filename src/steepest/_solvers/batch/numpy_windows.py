"""Rolling fits from the sums of the numpy backend: csrc/kernels/window_solve.hpp in numpy."""

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.reference.small import SmallSolutions, solve_grams
from steepest._backend.reference.window_grams import Grams, in_parts, plus, times, window_grams
from steepest._backend.reference.windows import WindowFits, Windows, WindowSystem
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers.batch.solutions import (
    Factors,
    Solutions,
    Statistics,
)
from steepest._solvers.tolerances import WINDOW_STEPS


@np.errstate(all="ignore")
def fit_windows(
    data: Dataset,
    windows: Windows,
    system: WindowSystem,
    statistics: Statistics,
    unit: float,
    fits: WindowFits,
) -> None:
    """As the backend's verb of this name."""
    _attempt(data, windows, system, statistics, unit, fits, precise=False)
    if windows.pending.any():
        system = system._replace(small=system.small._replace(most_vif=system.limits.precise_vif))
        _attempt(data, windows, system, statistics, unit, fits, precise=True)


def _attempt(
    data: Dataset,
    windows: Windows,
    system: WindowSystem,
    statistics: Statistics,
    unit: float,
    fits: WindowFits,
    precise: bool,
) -> None:
    with Progress("fitting the windows") as progress:
        for last, grams in window_grams(*data.arrays, windows, precise):
            places = last if windows.places is None else windows.places[last]
            found, certain = _solve(grams, data, system)
            certain &= fits.rows[places] >= data.X.cols + system.intercept
            found = SmallSolutions(*(each[certain] for each in found))
            _write(
                found,
                grams.take(np.flatnonzero(certain)),
                system,
                statistics,
                unit,
                places[certain],
                fits,
            )
            windows.pending[last[certain]] = False
            progress.update(last.max() / data.X.rows)


def _solve(grams: Grams, data: Dataset, system: WindowSystem) -> tuple[SmallSolutions, Numbers]:
    n, P, small = data.X.cols, system.penalty, system.small
    weight, mean, cross = grams.weight[0], grams.mean[0].T, grams.cross[0].T.copy()
    of_means = weight[:, None] * mean**2
    squares = np.einsum("gjj->gj", cross) + (0 if system.intercept else of_means)
    varies = (squares > of_means * small.constant_share + small.smallest_square)[:, :n]
    plain = varies | ((squares[:, :n] == 0) & (system.may_be_constant != 0))
    if P is not None:
        cross[:, :n, :n] += P * varies[:, :, None]
        squares[:, :n] += P.diagonal()
    found = solve_grams(weight, mean, cross, n, 0.0, system.intercept, data.X.noise(), small)
    w = found.theta[:, :, :n]
    if precise := len(grams.weight) == 2:
        _refine(found, grams, system)
    elif P is not None:
        found.squares[:] -= np.einsum("gkj,gkj->gk", w @ P, w)
    size = squares[:, n:] + np.einsum("gkj,gj->gk", w * w, squares[:, :n])
    accurate = _are_accurate(found, weight, mean, size, system, precise)
    return found, found.certain & plain.all(axis=1) & accurate.all(axis=1)


def _refine(found: SmallSolutions, grams: Grams, system: WindowSystem) -> None:
    """Iterative refinement on the normal equations, in two doubles. The fits lie side by side."""
    T, P, (weight, mean, cross) = found.inverse_root, system.penalty, grams
    n = T.shape[1]

    def less_terms(total: Array, columns: Array, w: Array) -> Array:
        for j in range(n):
            total = plus(total, -times(columns[:, j], w[:, j]))
        return total

    for y in range(n, mean.shape[1]):
        w = in_parts(found.theta[:, y - n, :n].T)
        for _ in range(WINDOW_STEPS):
            gradient = less_terms(cross[:, y, :n], cross[:, :, :n], w)
            if not system.intercept:
                pull = times(less_terms(mean[:, y], mean, w), weight)
                gradient = plus(gradient, times(mean[:, :n], pull))
            if P is not None:
                gradient = less_terms(gradient, in_parts(P[:, :, None]), w)
            step = np.einsum("gij,gj->ig", T, np.einsum("gij,ig->gj", T, gradient[0]))
            w = plus(w, in_parts(step))
        with_residuals, left = less_terms(cross[:, y], cross, w), less_terms(mean[:, y], mean, w)[0]
        squares = np.maximum(less_terms(with_residuals[:, y], with_residuals, w)[0], 0)
        found.theta[:, y - n] = np.column_stack([w[0].T, left * system.intercept])
        found.squares[:, y - n] = squares + (0 if system.intercept else weight[0] * left**2)


def _are_accurate(
    found: SmallSolutions,
    weight: Array,
    mean: Array,
    size: Array,
    system: WindowSystem,
    precise: bool,
) -> Numbers:
    """Rounding the sums moves the predictions by about rounding √(Σ vif × size)."""
    T, M, limits = found.inverse_root, system.to_user, system.limits
    n = T.shape[1]
    moves = np.concatenate([T, -(mean[:, None, :n] * system.intercept) @ T], axis=1)
    variances = np.square(moves if M is None else M @ moves).sum(axis=2)
    of_slopes = variances[:, :n].sum(axis=1, keepdims=True)
    of_all = of_slopes + (variances[:, n] + system.intercept / weight)[:, None]
    squares = np.square(found.theta if M is None else found.theta @ M.T)
    slopes, whole = squares[:, :, :n].sum(axis=2), squares.sum(axis=2)
    ratio = (limits.rounding * (EPS if precise else 1) / limits.error) ** 2
    moved = ratio * size * found.vif.sum(axis=1, keepdims=True)
    accurate: Numbers = moved * of_all + ratio * mean[:, n:] ** 2 <= whole
    accurate &= whole <= system.small.largest_square
    if not precise:
        accurate &= (moved * of_slopes <= slopes) & (size * limits.least_residual <= found.squares)
    return accurate


def _write(
    found: SmallSolutions,
    grams: Grams,
    system: WindowSystem,
    statistics: Statistics,
    unit: float,
    places: Numbers,
    fits: WindowFits,
) -> None:
    M, T, norms = system.to_user, found.inverse_root, np.sqrt(np.einsum("jjg->gj", grams.cross[0]))
    weight, mean = grams.weight[0], grams.mean[0].T
    theta = found.theta if M is None else found.theta @ M.T
    rank, residual_norm = np.count_nonzero(found.vif, axis=1), np.sqrt(found.squares)
    fits.theta[places], fits.rank[places], fits.residual_norm[places] = theta, rank, residual_norm
    own = found.theta, weight, mean, norms, T
    for array, values in zip(fits[-len(own) :], own, strict=True):
        if array is not None:
            array[places] = values

    unread, roots = np.empty(0), T.copy()
    move_constants_last(roots, np.flatnonzero(rank < T.shape[1]))
    batch = Solutions(theta, fits.rows[places], rank, unread, residual_norm, unit)
    details = Factors(
        weight=weight, mean=mean, norms=norms, roots=roots, weight_unit=np.full(len(rank), unit)
    )
    each = None if M is None else np.broadcast_to(M, (len(places), *M.shape))
    fits.r2[places] = statistics.r2(batch, details, each)
    if fits.stderr is not None:
        fits.stderr[places] = statistics.stderr(batch, details, each)


def move_constants_last(roots: Array, fits: Numbers) -> None:
    """In these fits, each column of zeros becomes a unit vector after the others."""
    T = roots[fits]
    diagonal = np.einsum("gjj->gj", T)
    is_constant = diagonal == 0
    diagonal[is_constant] = 1
    order = is_constant.argsort(axis=1, kind="stable")
    roots[fits] = np.take_along_axis(T, order[:, None], axis=2)
