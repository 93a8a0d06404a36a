"""Which rows each rolling fit has, and with what weights."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.dataset import Dataset

_HALVINGS = 1075  # after so many, a weight of 1 has left the range of float64
_LEAST_WEIGHT = float(np.finfo(np.float64).smallest_subnormal)


class Window(NamedTuple):
    """The last `rows` rows, or all of them, or all with weights that halve every `half_life`."""

    rows: int | None
    half_life: float | None
    min_rows: int

    def reach(self, longest: int) -> int:
        """The most rows that a fit has, in groups of at most so many."""
        if self.half_life is not None:
            return max(1, math.ceil(min(_HALVINGS * self.half_life, longest)))
        return max(1, min(self.rows or longest, longest))


def leading_positions(bounds: Numbers, count: int) -> tuple[Numbers, Numbers]:
    """The first so many of each group, and how many precede each in its group."""
    sizes = np.minimum(np.diff(bounds), min(count, bounds[-1]))
    earlier = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.repeat(bounds[:-1], sizes) + earlier, earlier


class Series(NamedTuple):
    """Rows in the order of their groups. A position is an index into that order."""

    data: Dataset
    grouping: Grouping
    window: Window
    slots: Numbers | None = None  # each position's index among the fits, if only some are wanted

    @property
    def reach(self) -> int:
        return self.window.reach(self.data.X.rows)

    @property
    def all_count(self) -> bool:
        return self.data.weights is None or bool(self.data.weights.all())

    def places(self, positions: Numbers) -> Numbers:
        """Where the fits that end there are among the results."""
        order = self.grouping.order if self.slots is None else self.slots
        return positions if order is None else order[positions]

    def position(self, row: int) -> int:
        """That of a row of the data. One in no group is past the last."""
        order = self.grouping.order
        return (
            row if order is None else next(iter(np.flatnonzero(order == row).tolist()), len(order))
        )

    def only(self, positions: Numbers) -> "Series":
        """With results for these positions alone."""
        slots = np.zeros(self.grouping.bounds[-1], np.int64)
        slots[positions] = np.arange(len(positions))
        return self._replace(slots=slots)

    def group(self, position: int) -> range:
        bounds = self.grouping.bounds
        after = int(np.searchsorted(bounds, position, side="right"))
        return range(bounds[after - 1], bounds[after])

    def first(self, last: int) -> int:
        """The first position of the window that ends at `last`."""
        return max(self.group(last).start, last + 1 - self.reach)

    def undecayed(self, positions: slice | Numbers) -> Dataset:
        order = self.grouping.order
        return self.data.take_rows(positions if order is None else order[positions])

    def take(self, positions: slice | Numbers, last: int) -> Dataset:
        """These rows, with the weights that they have in the window that ends at `last`."""
        X, Y, weights = self.undecayed(positions).arrays
        if self.window.half_life is not None:
            is_run = isinstance(positions, slice)
            ages = last - (np.r_[positions] if is_run else np.asarray(positions))
            weights = self._aged(np.ones(len(ages)) if weights is None else weights, ages)
        return Dataset(X, Y, weights)

    def window_at(self, last: int) -> Dataset:
        return self.take(slice(self.first(last), last + 1), last)

    def _aged(self, weights: Array, ages: Numbers) -> Array:
        """A row within reach counts, however little."""
        assert self.window.half_life is not None
        with np.errstate(under="ignore"):
            aged = weights * np.exp2(-ages / self.window.half_life)
        return np.maximum(aged, np.minimum(weights, _LEAST_WEIGHT))

    def lengths(self) -> Numbers:
        """Of the window at each position."""
        bounds = self.grouping.bounds
        lengths = np.arange(1, bounds[-1] + 1)
        if len(bounds) > 2:
            lengths -= np.repeat(bounds[:-1], np.diff(bounds))
        return np.minimum(lengths, self.reach, out=lengths)

    def counts(self) -> Numbers:
        """The rows that count in the window at each position."""
        weights = self._weights()
        return self.lengths() if weights is None or weights.all() else self._totals(weights > 0)

    def unfilled(self) -> tuple[Numbers, Numbers]:
        """The positions whose windows have too few rows for a fit, and how many they have."""
        least, bounds = max(self.window.min_rows, 1), self.grouping.bounds
        if not self.all_count or least > self.reach:
            positions = np.flatnonzero((counts := self.counts()) < least)
            return positions, counts[positions]
        positions, earlier = leading_positions(bounds, least - 1)
        return positions, earlier + 1

    def decayed_counts(self, power: int) -> Array:
        """At each position, the sum of this power of the decays of the rows that count."""
        assert self.window.half_life is not None
        rate, lengths = power * math.log(2) / self.window.half_life, self.lengths()
        weights = self._weights()
        if weights is None or weights.all():
            return np.expm1(-rate * lengths) / math.expm1(-rate) if rate else lengths * 1.0
        totals = (weights > 0).astype(np.float64)
        for bit in range(int(lengths.max() - 1).bit_length()):  # over 2, 4, 8, ... rows
            back = 1 << bit
            totals[back:] += totals[:-back] * math.exp(-rate * back) * (lengths[back:] > back)
        return totals

    def weight_tallies(self, counts: Numbers) -> tuple[Array, Numbers]:
        """For each window, Σ log w over the rows that count, and whether their weights agree.

        Decay is no part of the weights, and leaves no likelihood to which that sum would belong.
        """
        weights = self._weights()
        if weights is None:
            weights = np.ones(len(counts))
        counted = weights > 0
        logs = self._totals(np.log(weights, where=counted, out=np.zeros(len(counts))))
        if self.window.half_life is not None:
            logs[:] = np.nan
        # Number the runs of equal weights, and compare each window's first with its last.
        runs = np.append(np.cumsum(np.diff(weights[counted], prepend=0) != 0), 0)
        seen = np.cumsum(counted)
        return logs, runs[seen - 1] == runs[seen - counts]

    def _weights(self) -> Array | None:
        weights, order = self.data.weights, self.grouping.order
        if weights is None:
            return None
        end = self.grouping.bounds[-1]
        return weights[:end] if order is None else weights[order[:end]]

    def _totals(self, values: Numbers) -> Numbers:
        """Over each window, of integers or of logarithms, which no spike can swamp."""
        running = np.append(0, np.cumsum(values))
        totals: Numbers = running[1:] - running[np.arange(1, len(running)) - self.lengths()]
        return totals
