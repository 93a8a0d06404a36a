"""The answers of many fits, as arrays with a leading axis of fits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from steepest._backend import Array, Numbers

# Gives the null vectors of all the rows, as `SmallDependence` takes them.
CommonNull: TypeAlias = Callable[[], Array | None]


@dataclass(slots=True, kw_only=True)
class Factors:
    """What the statistics read beyond `Solutions`, in each fit's own basis."""

    weight: Array  # (g,)
    mean: Array  # (g, n + k)
    norms: Array  # (g, n + k)
    # (g, n, n). The first `rank` columns are the inverse root. The others span the null space,
    # with a unit vector for each constant feature. The former are NaN if there is no inverse.
    roots: Array
    weight_unit: Array  # (g,): that of the arrays here, as in `Solution`
    # With a half-life and no ridge, as `Decay` has them. The meat has a row and a column for each
    # of `roots`, and then for the intercept.
    meat: Array | None = None  # (g, n + 1, n + 1)
    decay_counts: Array | None = None  # (g, 3): the rows, the divisor and the degrees of freedom

    def inverse_roots(self, rank: Numbers) -> Array:
        """(g, n, n), filled up with columns of zeros."""
        n = self.roots.shape[1]
        if (rank == n).all():
            return self.roots
        kept: Array = self.roots * (np.arange(n) < rank[:, None, None])
        return kept

    def null_spaces(self, rank: Numbers, which: Numbers | slice) -> Array:
        """(s, n, d): those of some of the fits, filled up with columns of zeros."""
        n, rank = self.roots.shape[1], rank[which]
        least = int(rank.min(initial=n))
        is_null = np.arange(least, n) >= rank[:, None, None]
        return np.where(is_null, self.roots[which, :, least:], 0)


@dataclass(slots=True, kw_only=True)
class Details(Factors):
    """All that a `Solution` needs beyond `Solutions`."""

    theta: Array  # (g, k, n + 1), in each fit's own basis
    scale: Array | None  # (g, inputs): each fit's `Basis`. None without terms.
    shift: Array | None
    log_weights: Array  # (g,)
    uniform_weights: Numbers  # (g,)
    excess: Numbers  # (g,): the inverse root's columns beyond `rank`, which only a ridge gives


@dataclass(slots=True)
class Solutions:
    """g fits of k targets on n features. A fit that has too few rows is NaN, and of rank 0."""

    theta: Array  # (g, k, n + 1) in the user's units, the intercepts last
    rows: Numbers  # (g,): those that counted
    rank: Numbers  # (g,), not counting the intercept
    r2: Array  # (g, k)
    residual_norm: Array  # (g, k)
    weight_unit: float = 1.0  # as in `Solution`
    plain: Numbers | None = None  # (g,): whether it is known that only constants lower its rank
    stderr: Array | None = None  # (g, k, n + 1), if it was asked for
    details: Details | None = None  # likewise
    df: Array | None = None  # (g,): that of `stderr`, if decay keeps it from being a count of rows
    divisor: Array | None = None  # (g,): with `df`, the mean of the residual squares, in σ²
    undetermined: Numbers | None = None  # (g, n + 1): as in `Solution`; `theta` has numbers there
    full_rank: bool = False  # whether that is known of every fit that is not NaN

    @property
    def features(self) -> int:
        return int(self.theta.shape[2]) - 1

    def shows_a_dependence(self, intercept: bool) -> bool:
        """Whether the first fit is of short rank, and not merely for want of rows."""
        rows, rank = int(self.rows[0]), int(self.rank[0])
        return rank < self.features <= rows and rank + intercept < rows


class FitStatistics(Protocol):
    """A solver hands over each run of fits at once, so that it need not keep all their roots.

    M is (g, n + 1, n + 1), from each fit's basis to the user's coefficients, or None without terms.
    """

    def r2(self, fits: Solutions, factors: Factors, M: Array | None) -> Array:
        """(g, k). With an intercept, this does not read the roots."""

    def stderr(self, fits: Solutions, factors: Factors, M: Array | None) -> Array:
        """(g, k, n + 1)."""


def are_unit_vectors(columns: Array) -> Numbers:
    """Which null directions are those of constant features."""
    found: Numbers = (np.count_nonzero(columns, axis=-2) == 1) & (columns.sum(axis=-2) == 1)
    return found
