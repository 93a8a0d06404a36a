"""Equal sparse columns, which a lasso fits as one.

A ridge gives each of c copies the same coefficient. Their sum then bears the whole lasso, and 1 / c
of the ridge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers.active_set.column_descent import FeatureSummary

# Of the stored numbers, and in all. Fewer in copies do not repay taking them out.
_LEAST_SHARE, _FEWEST_NUMBERS = 0.25, 1 << 17
# Columns that agree in every bit of so many random sums differ by no more than their rounding.
_PROBES = 3


class Copies(NamedTuple):
    first: Numbers  # (n,): the first feature that each is equal to

    @classmethod
    def among(cls, features: FeatureSummary, probe: Callable[[], Array]) -> "Copies":
        """`probe` gives a new random sum of each column."""
        sums = [probe() for _ in range(_PROBES)]
        order = np.argsort(sums[0], kind="stable")
        is_first = ~_as_before(order, *sums, *features)
        first = np.empty_like(order)
        first[order] = order[is_first][np.cumsum(is_first) - 1]
        return cls(first)

    def kept(self) -> tuple[Numbers, Numbers]:
        """One feature of each kind, and how many it stands for."""
        counts = np.bincount(self.first)
        return np.flatnonzero(counts), counts[counts > 0]

    def spread(self, places: Numbers, thetas: Array, ridges: Array) -> tuple[Numbers, Array]:
        """The features and their θ for each ridge, from those of some places among the kept.

        Without a ridge the first copy takes all, so that the fit stays sparse.
        """
        kept, counts = (each[places] for each in self.kept())
        columns = np.flatnonzero(np.isin(self.first, kept))
        source = np.searchsorted(kept, self.first[columns])
        sums = thetas[:, source]
        coef = np.where(columns == self.first[columns], sums, 0)
        coef[ridges > 0] = sums[ridges > 0] / counts[source]
        return columns, np.column_stack([coef, thetas[:, -1]])


def may_be_many(gradient: Array, entries: Array, stored: int) -> bool:
    """Copies have the same gradient, and store as many `entries`."""
    enough = max(_LEAST_SHARE * stored, _FEWEST_NUMBERS)
    ordered = np.sort(entries)  # which is quicker than to find an order
    if ordered[1:][ordered[1:] == ordered[:-1]].sum() < enough:
        return False
    order = np.argsort(gradient)
    return bool(entries[order][_as_before(order, gradient, entries)].sum() >= enough)


def _as_before(order: Numbers, *keys: Array) -> Numbers:
    """Whether each feature in this order has all the keys of the one before it."""
    return np.append(False, np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0))
