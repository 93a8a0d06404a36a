"""Which rows each rolling fit has, and with what weights."""

import math
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.reference.sorting import Grouping
from steepest._backend.reference.windows import Windows, ages
from steepest._inputs.dataset import Dataset

_HALVINGS = 1075  # after so many, a weight of 1 has left the range of float64
_OLDEST = 2**64 - 1  # no two times are further apart
_LEAST_WEIGHT = float(np.finfo(np.float64).smallest_subnormal)


class Window(NamedTuple):
    """The last `rows` rows, or all of them, or all with weights that halve every `half_life`.

    One that is measured in time has `spans`. Its arrays are by position, as in `Series`.
    """

    rows: int | None
    half_life: float | None
    min_rows: int
    spans: Numbers | None = None  # the rows of each window
    times: Numbers | None = None  # with a half-life that is in their unit

    @classmethod
    def in_time(
        cls, length: Fraction, decays: bool, min_rows: int, times: Numbers, bounds: Numbers
    ) -> "Window":
        """The rows in (t - length, t] up to the row at t, or else a half-life of that length."""
        oldest = math.ceil(_HALVINGS * length if decays else length) - 1
        spans = backend().window_lengths(times, bounds, min(oldest, _OLDEST))
        if decays:
            return cls(None, float(length), min_rows, spans, times)
        return cls(None, None, min_rows, spans)

    def within(self, run: slice) -> "Window":
        """For these positions alone, which then count from 0."""
        if self.spans is None:
            return self
        spans = self.spans[run]
        return self._replace(
            spans=np.minimum(spans, np.arange(1, len(spans) + 1)) if run.start else spans,
            times=None if self.times is None else self.times[run],
        )

    def lengths(self, bounds: Numbers) -> Numbers:
        """Of the window at each position."""
        if self.spans is not None:
            return self.spans
        lengths = np.arange(1, bounds[-1] + 1)
        if len(bounds) > 2:
            lengths -= np.repeat(bounds[:-1], np.diff(bounds))
        return np.minimum(lengths, self.reach(len(lengths)), out=lengths)

    def reach(self, longest: int) -> int:
        """The most rows that a fit has, in groups of at most so many."""
        if self.half_life is not None and self.spans is None:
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
        if self.window.spans is not None:
            return last + 1 - int(self.window.spans[last])
        return max(self.group(last).start, last + 1 - self.reach)

    def halvings(self, positions: Numbers | int, later: Numbers | int) -> Array:
        """The half-lives from positions to later ones of their groups."""
        return ages(self.window.times, positions, later) / (self.window.half_life or math.inf)

    def end_of_run(self, begin: int, rows: int, halvings: float) -> int:
        """Where the fits from `begin` on have gained or lost so many rows, or aged so much."""
        stop = min(begin + rows, self.group(begin).stop)
        stop = bisect_left(range(stop), self.first(begin) + rows, begin, key=self.first)
        if self.window.half_life is None:
            return stop
        return bisect_left(
            range(stop), halvings, begin, key=lambda last: float(self.halvings(begin, last))
        )

    def for_pass(
        self, run: slice, bounds: Numbers, places: Numbers | None, pending: Numbers
    ) -> Windows:
        """The other arguments are those of this run of positions."""
        window = self.window.within(run)
        return Windows(
            bounds, self.reach, window.half_life, places, pending, window.spans, window.times
        )

    def undecayed(self, positions: slice | Numbers) -> Dataset:
        order = self.grouping.order
        return self.data.take_rows(positions if order is None else order[positions])

    def take(self, positions: slice | Numbers, last: int) -> Dataset:
        """These rows, with the weights that they have in the window that ends at `last`."""
        X, Y, weights = self.undecayed(positions).arrays
        if self.window.half_life is not None:
            is_run = isinstance(positions, slice)
            halvings = self.halvings(np.r_[positions] if is_run else np.asarray(positions), last)
            weights = _aged(np.ones(X.rows) if weights is None else weights, halvings)
        return Dataset(X, Y, weights)

    def window_at(self, last: int) -> Dataset:
        return self.take(slice(self.first(last), last + 1), last)

    def lengths(self) -> Numbers:
        return self.window.lengths(self.grouping.bounds)

    def counts(self) -> Numbers:
        """The rows that count in the window at each position."""
        weights = self._weights()
        return self.lengths() if weights is None or weights.all() else self._totals(weights > 0)

    def unfilled(self, counts: Callable[[], Numbers]) -> tuple[Numbers, Numbers]:
        """The positions whose windows have too few rows for a fit, and how many they have."""
        least, bounds = max(self.window.min_rows, 1), self.grouping.bounds
        if not self.all_count or least > self.reach or self.window.spans is not None:
            positions = np.flatnonzero(counts() < least)
            return positions, counts()[positions]
        positions, earlier = leading_positions(bounds, least - 1)
        return positions, earlier + 1

    def decayed_counts(self, power: int) -> Array:
        """At each position, the sum of this power of the decays of the rows that count."""
        assert self.window.half_life is not None
        weights, bounds = self._weights(), self.grouping.bounds
        if self.window.times is None and self.all_count:
            rate, lengths = power * math.log(2) / self.window.half_life, self.lengths()
            return np.expm1(-rate * lengths) / math.expm1(-rate) if rate else lengths * 1.0
        from scipy.linalg.blas import dtbsv

        # totalᵢ - decayᵢ totalᵢ₋₁ is 1 if row i counts, which is a system with two diagonals.
        positions, bands = np.arange(bounds[-1]), np.zeros((2, bounds[-1]), order="F")
        with np.errstate(under="ignore"):
            bands[1, :-1] = -np.exp2(-power * self.halvings(positions[:-1], positions[1:]))
        bands[1, bounds[1:] - 1] = 0
        counted = np.ones(len(positions)) if weights is None else (weights > 0) * 1.0
        totals: Array = dtbsv(1, bands, counted, lower=True, diag=True, overwrite_x=True)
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
        counter = np.int32 if len(values) < 1 << 31 else np.int64  # half the memory to touch
        running: Numbers = values.astype(np.result_type(values, counter))
        np.cumsum(running, out=running)
        if self.window.spans is None and len(self.grouping.bounds) == 2:
            running[self.reach :] -= running[: -self.reach].copy()
            return running
        starts = np.arange(1, len(running) + 1) - self.lengths()
        running -= np.insert(running, 0, 0).take(starts)
        return running


@np.errstate(under="ignore")
def _aged(weights: Array, halvings: Array) -> Array:
    """A row within reach counts, however little."""
    return np.maximum(weights * np.exp2(-halvings), np.minimum(weights, _LEAST_WEIGHT))
