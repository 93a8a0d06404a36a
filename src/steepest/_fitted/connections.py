"""Which combinations of absorbed levels the fitted rows determine.

Some sets of effects add up to zero in every fitted row, as when a constant moves from the workers
to the firms of a group that no worker leaves. Adding such a set changes no fitted value. So a new
row's total effect is known only if they all add up to zero in it too. A few random ones stand for
them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.reference.effects import Levels
from steepest._solvers.absorb.plain import within
from steepest._solvers.tolerances import CONNECTED

_RUN_ROWS = 1 << 13  # whose sums stay in the cache


class Connections(NamedTuple):
    """Each field has an entry for each category. In codes, -1 stands for the average level."""

    null: tuple[Array, ...]  # (levels, probes): those random effects, with a weighted mean of zero
    shares: tuple[Array, ...]  # (levels,): of the weight of the fitted rows

    @classmethod
    def of(cls, null: Sequence[Array], totals: Sequence[Array]) -> "Connections":
        shares = [each / each.sum() for each in totals]
        pairs = zip(null, shares, strict=True)
        centred = (each - np.einsum("i,ij->j", share, each) for each, share in pairs)
        return cls(tuple(centred), tuple(shares))

    def _gaps(self, codes: Sequence[Numbers]) -> Array:
        gaps = gather(self.null[0], codes[0], 0)
        for null, each in zip(self.null[1:], codes[1:], strict=True):
            gaps += gather(null, each, 0)
        return gaps

    def _are_all_determined(self, codes: Sequence[Numbers]) -> bool:
        """In one pass. False also if a row has no code."""
        if min(each.min() for each in codes) < 0:
            return False
        zeros = View.of(np.broadcast_to(0.0, (len(codes[0]), self.null[0].shape[1])))
        categories = [Levels(each, len(null)) for each, null in zip(codes, self.null, strict=True)]
        gaps = within(zeros, categories, self.null)
        low, high = backend().statistics(gaps, None, False)[3:]
        return bool(max(-low.min(), high.max()) <= CONNECTED)

    def undetermined(self, codes: Sequence[Numbers]) -> Numbers:
        """A mask of the rows whose effects have no known sum."""
        apart = np.zeros(len(codes[0]), bool)
        if len(apart) > _RUN_ROWS and self._are_all_determined(codes):
            return apart
        for begin in range(0, len(apart), _RUN_ROWS):
            rows = slice(begin, begin + _RUN_ROWS)
            gaps = self._gaps([each[rows] for each in codes])
            if np.abs(gaps, out=gaps).max() > CONNECTED:
                apart[rows] = (gaps > CONNECTED).any(axis=1)
        return apart

    def average(self, effects: Sequence[Array], codes: Sequence[Numbers]) -> Array:
        """The total effect of rows that are `undetermined`.

        An unseen level gets the mean effect of the levels that are connected with the row's others.
        If there are none, the total is that of the average row, which is zero.
        """
        known = sum(gather(values, each, 0) for values, each in zip(effects, codes, strict=True))
        wanted = -self._gaps(codes)
        totals = np.zeros((len(wanted), effects[0].shape[1]))
        for values, each, null, shares in zip(effects, codes, self.null, self.shares, strict=True):
            if not (rows := np.flatnonzero(each < 0)).size:
                continue
            of_levels, of_rows = np.split(_classes(np.vstack([null, wanted[rows]])), [len(null)])
            count = len(null) + len(rows)
            weight = np.bincount(of_levels, shares, count)[of_rows]
            sums = np.transpose([np.bincount(of_levels, shares * v, count) for v in values.T])
            met = weight > 0
            totals[rows[met]] = (
                np.asarray(known)[rows[met]] + sums[of_rows[met]] / weight[met, None]
            )
        return totals


def gather(effects: Array, codes: Numbers, unknown: float) -> Array:
    """Each row's effect, and `unknown` where it has no code."""
    found: Array = effects.take(codes, axis=0)
    if codes.min(initial=0) < 0:
        found[codes < 0] = unknown
    return found


def _classes(points: Array) -> Numbers:
    """A label for each point, shared by those that round to the same multiples of CONNECTED."""
    cells = np.round(points / CONNECTED)
    order = np.lexsort(cells.T)
    labels = np.zeros(len(points), np.intp)
    labels[order[1:]] = np.cumsum(np.diff(cells[order], axis=0).any(axis=1))
    return labels
