"""Many small least-squares systems, each solved whole."""

from typing import NamedTuple, TypeAlias

import numpy as np

from steepest._backend import tuning
from steepest._backend.matrix import Array, Numbers, View

# theta, weight, mean, norms, residual_norm and inverse_root, as a `Solution` holds them.
SmallFit: TypeAlias = tuple[Array, float, Array, Array, Array, Array]


class SmallLimits(NamedTuple):
    """When a system is doubtful, and when its refinement is done. See csrc/passes/small."""

    smallest_square: float
    largest_square: float
    constant_share: float
    most_vif: float
    most_noise: float
    gram_rounding: float
    negligible_error: float
    unchecked_step: float
    most_steps: int


class SmallDependence(NamedTuple):
    """Asks a pass for the shortest slopes of systems whose features depend on each other.

    The roots then hold their null vectors. A backend may leave all such systems in doubt.
    """

    # (n, n): null vectors of all the rows, which need no proof. Row j has a 1 at j, or is zeros.
    common: Array | None
    singular: float  # the largest unit-scaled singular value that counts as zero
    rounding: float  # of a null vector, relative
    error: float  # the most that this may move the coefficients, relative


class SmallSolutions(NamedTuple):
    """The answers of g systems. Those of a doubtful one mean nothing."""

    certain: Numbers  # (g,)
    inverse_root: Array  # (g, n, n), upper: T T' inverts X'X + ridge I
    vif: Array  # (g, n)
    theta: Array  # (g, k, n + 1), the intercepts last
    squares: Array  # (g, k): of the residuals, less the digits that y'y - w'X'y cancels

    @property
    def rank(self) -> Numbers:
        rank: Numbers = np.count_nonzero(self.vif, axis=1)
        return rank

    def term_squares(self, squares: Array) -> Array:
        """(g, k): the sum of those of y and of each term of X w, from those of [X Y]."""
        n = self.vif.shape[1]
        slopes = np.square(self.theta[..., :n])
        total: Array = squares[:, n:] + np.einsum("gkj,gj->gk", slopes, squares[:, :n])
        return total


@np.errstate(all="ignore")
def solve_grams(
    weight: Array,
    mean: Array,
    cross: Array,
    features: int,
    ridge: float,
    intercept: bool,
    noise: Array | float,
    limits: SmallLimits,
) -> SmallSolutions:
    """small_kernel.hpp in numpy, for g centred Grams of [X Y]: (g,), (g, p) and (g, p, p).

    Centred squares of exactly 0 are taken for a constant column. A feature that then adds nothing
    gets a coefficient and a VIF of 0, and zeros in its row and column of T.
    """
    n, centred = features, np.einsum("gjj->gj", cross)
    of_means = weight[:, None] * mean**2
    uncentred, constant = centred + of_means, centred == 0
    if not intercept:
        cross = cross + weight[:, None, None] * mean[:, :, None] * mean[:, None]
    squares = centred if intercept else uncentred
    idle = (constant & (intercept | (mean == 0)))[:, :n]

    T = _inverse_cholesky(cross[:, :n, :n] + ridge * np.eye(n), idle)
    explained = cross[:, n:, :n] @ T
    w = explained @ T.swapaxes(1, 2)
    b = (mean[:, n:] - np.einsum("gkj,gj->gk", w, mean[:, :n])) * intercept
    left = squares[:, n:] - np.square(explained).sum(axis=2) - ridge * np.square(w).sum(axis=2)

    variance = np.einsum("gij,gij->gi", T, T)
    vif = variance * (squares[:, :n] + ridge)
    ordinary_mean = (mean == 0) | (of_means > limits.smallest_square)
    ordinary = (centred > limits.smallest_square) | (constant & ordinary_mean)
    certain = (ordinary & (uncentred < limits.largest_square)).all(axis=1)
    varies = (squares > uncentred * limits.constant_share)[:, :n]
    certain &= ((vif < limits.most_vif) & (varies | idle)).all(axis=1)
    if not ridge:
        certain &= (variance * uncentred[:, :n] * noise**2).sum(axis=1) < limits.most_noise**2
    return SmallSolutions(certain, T, vif, np.concatenate([w, b[..., None]], axis=2), left)


def bundles(features: int, targets: int) -> list[slice]:
    """The targets that a pass takes together, so that no matrix grows with all of them.

    Each bundle repeats the work on the features, so it has about as many targets.
    """
    size = max(features, tuning.BUNDLE_TARGETS)
    return [slice(first, min(first + size, targets)) for first in range(0, targets, size)]


def newton_step(T: Array, gradient: Array) -> tuple[Array, Array]:
    """T T' times each of (g, k, n) gradients, and how far that step lowers the objective."""
    whitened = np.einsum("gki,gij->gkj", gradient, T)
    step = np.einsum("gij,gkj->gki", T, whitened)
    return step, np.einsum("gkj,gkj->gk", whitened, whitened)


def move_idle_last(roots: Array, which: Numbers) -> None:
    """In these inverse roots, each column with a diagonal of 0 gets a 1 there, and goes last."""
    T = roots[which]
    diagonal = np.einsum("gjj->gj", T)
    idle = diagonal == 0
    diagonal[idle] = 1
    order = idle.argsort(axis=1, kind="stable")
    roots[which] = np.take_along_axis(T, order[:, None], axis=2)


def _inverse_cholesky(A: Array, idle: Numbers) -> Array:
    """A column at a time, since LAPACK would give up all the systems for one that is singular."""
    A = np.ascontiguousarray(A.transpose(1, 2, 0))  # the systems side by side
    T = np.zeros_like(A)
    for j in range(len(A)):
        row = np.einsum("ikg,ig->kg", T[:j, :j], A[j, :j])  # of L
        pivot = A[j, j] - np.einsum("kg,kg->g", row, row)
        T[j, j] = np.where(idle[:, j], 0, 1 / np.sqrt(pivot))
        T[:j, j] = -np.einsum("ikg,kg->ig", T[:j, :j], row) * T[j, j]
    return np.ascontiguousarray(T.transpose(2, 0, 1))


def fit_small(
    X: View,
    Y: Numbers,
    weights: Array | None,
    ridge: float,
    intercept: bool,
    tol: float,
    limits: SmallLimits,
) -> SmallFit | None:
    """Minimise sum(weights r²) + ridge |w|² by Cholesky, refined to the last digit.

    None if the data are not finite, break the limits, or may have a unit-scaled singular value
    below `tol` of the largest. A backend may decline any other system too.
    """
    # Declines: in numpy there is no quicker way than the general solver's.
    return None
