"""Coordinate descent on a Gram or on columns, to find the active set of a lasso or of bounds."""

from typing import NamedTuple

import numpy as np

from steepest._backend.matrix import Array, Numbers


class PenalisedQuadratic(NamedTuple):
    """x'G x / 2 - c'x + sum(ridge x² / 2 + lasso |x|), with low <= x <= high.

    G is (n, n), with a diagonal near 1 or of 0. The other arrays are (n,).
    """

    G: Array
    c: Array
    ridge: Array
    lasso: Array
    low: Array
    high: Array
    target_norm: float  # with the size of x, it sets the rounding of the gradient


class PathLimits(NamedTuple):
    """When an answer is exact, and when to give up. See csrc/passes/coordinate/coordinate.hpp."""

    gradient_rounding: float
    most_vif: float
    most_rounds: int
    most_sweeps: int  # in a round


def descend_coordinates(
    q: PenalisedQuadratic, ridges: Array, lassos: Array, limits: PathLimits, start: Array
) -> tuple[Array, Numbers]:
    """Minimise q with its penalties times each of L pairs in turn, from a feasible start.

    Returns feasible points (L, n), and a mask (L,) of those that meet the optimality conditions
    to rounding on well-conditioned columns. A backend may decline any of them.
    """
    # Declines: in numpy there is no quicker way than the active-set method's.
    return np.tile(start, (len(ridges), 1)), np.zeros(len(ridges), bool)


class PenalisedColumns(NamedTuple):
    """The same objective with G = Z'W Z, for Z = X - mean.

    Column j of X has the `values` from starts[j] to starts[j + 1], in the rows `indices`, or in
    every row if that is None. The indices must be in range: the passes do not check.
    """

    starts: Numbers  # int64
    indices: Numbers | None  # int32
    values: Array
    weights: Array
    mean: Array  # the weighted one, or zeros
    squares: Array  # G's diagonal, which is positive
    ridge: Array
    lasso: Array
    low: Array
    high: Array


def sweep_columns(
    q: PenalisedColumns, slack: Array, most_sweeps: int, x: Array, residuals: Array
) -> int:
    """Minimise along each coordinate whose gradient is more than its `slack` from optimal.

    x and the weighted residuals W (y - X x) change in place. It sweeps until no coordinate comes
    to or leaves a bound or zero, and returns the number of sweeps.
    """
    weight = q.weights.sum()
    for done in range(1, most_sweeps + 1):
        changed, total = False, residuals.sum()
        for j, old in enumerate(x.tolist()):
            entries = slice(q.starts[j], q.starts[j + 1])
            rows = slice(None) if q.indices is None else q.indices[entries]
            alone = q.values[entries] @ residuals[rows] - q.mean[j] * total + q.squares[j] * old
            curvature, ends = q.squares[j] + q.ridge[j], (q.low[j], q.high[j])
            best = np.sign(alone) * max(abs(alone) - q.lasso[j], 0) / curvature
            best = min(max(best, ends[0]), ends[1])
            if abs(best - old) * curvature > slack[j]:
                changed |= best * old <= 0 or best in ends or old in ends
                x[j] = best
                residuals[rows] -= (best - old) * q.values[entries] * q.weights[rows]
                total -= (best - old) * q.mean[j] * weight
        if not changed:
            return done
    return most_sweeps
