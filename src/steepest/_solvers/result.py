"""What a solver returns."""

from dataclasses import dataclass, replace

import numpy as np

from steepest._backend import Array, Numbers


@dataclass(slots=True)
class Dependence:
    """Columns, by index, that the data could not tell apart."""

    constant: tuple[int, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()  # the columns of each direction that was cut
    null: Array | None = None  # (n, len(groups)): those directions
    above_noise: bool = False  # a cut direction was more than rounding noise: `tol` cut it
    near: tuple[int, ...] = ()  # kept, with a variance inflation above 1e12


def null_directions(found: Dependence | None, features: int) -> Array:
    """Of one fit, with a unit vector for each constant feature."""
    if found is None:
        return np.zeros((features, 0))
    constant = np.equal.outer(range(features), found.constant).astype(float)
    return constant if found.null is None else np.hstack([constant, found.null])


@dataclass(slots=True)
class Decay:
    """For rows that were weighted by their age, which says nothing of their noise.

    _solvers/batch/decay.py has the formulas. What is not known is NaN.
    """

    root: Array  # (q, q): the whitened coefficients have the covariance σ² root root'
    rows: float  # each counted by what is left of its weight
    divisor: float  # the residual squares over this are an unbiased σ²
    df: float


@dataclass(slots=True)
class Solution:
    """A fit of k targets on the n columns that the solver saw."""

    theta: Array  # (k, n + 1), the intercepts last
    solver: str
    rank: int | None  # not counting the intercept; None if the solver does not find it
    rows: int
    weight: float
    mean: Array  # (n + k,): the columns', then the targets'
    norms: Array  # (n + k,): centred Euclidean norms, likewise
    residual_norm: Array  # (k,)
    # (n, rank): T T' inverts the cross-products, centred if there is an intercept, plus the ridge.
    inverse_root: Array | None = None
    dependence: Dependence | None = None
    history: Array | None = None  # the cost after each step of an iterative solver
    converged: bool = True
    stalled: bool = False  # rounding stopped an iterative solver short of the minimum
    uniform_weights: bool = True  # whether every row that counted had the same weight
    weight_unit: float = 1.0  # all sums here are in the weights given, over the square of this
    log_weights: float = 0.0  # Σ log w over the rows that counted, as given; NaN if not known
    # (k, n): M w with its zeros and bounds exact, which the product would round. None without M.
    user_coef: Array | None = None
    decay: Decay | None = None
    # (n + 1,): the user's coefficients that read as NaN. Only one of many fits has this, and it
    # predicts NaN for a row that breaks its `dependence`.
    undetermined: Numbers | None = None
    # (n,): the user's features that redundant="drop" holds at zero. None if it dropped none.
    dropped_features: Numbers | None = None

    def of_target(self, j: int) -> "Solution":
        n, one = self.theta.shape[1] - 1, slice(j, j + 1)
        columns = [*range(n), n + j]
        return replace(
            self,
            theta=self.theta[one],
            mean=self.mean[columns],
            norms=self.norms[columns],
            residual_norm=self.residual_norm[one],
            user_coef=None if self.user_coef is None else self.user_coef[one],
        )
