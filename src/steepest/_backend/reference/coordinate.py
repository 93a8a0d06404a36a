"""Coordinate descent on a Gram, which finds the active set of a lasso or of bounds."""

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
