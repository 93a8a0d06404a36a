"""The Gram of each window of rows, in numpy.

A first axis holds the parts of each number: one double, or a high and a low one.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import tuning
from steepest._backend.double_double import two_product, two_sum
from steepest._backend.matrix import EPS, Array, Numbers, View
from steepest._backend.reference.windows import WindowMoments, Windows, ages

_TRACE = 1e-290  # as in csrc/passes/windows/window_grams_kernel.hpp


def plus(a: Array, b: Array) -> Array:
    if len(a) == 1:
        return a + b
    high, error = two_sum(a[0], b[0])
    return np.stack(two_sum(high, error + (a[1] + b[1])))


def times(a: Array, b: Array) -> Array:
    if len(a) == 1:
        return a * b
    high, error = two_product(a[0], b[0])
    return np.stack([high, error + (a[0] * b[1] + a[1] * b[0])])


def in_parts(a: Array | float, parts: int = 2) -> Array:
    return np.stack([a, np.zeros_like(a)][:parts])


def _over(a: Array, b: Array) -> Array:
    guess = in_parts(a[0] / b[0], len(a))
    return guess if len(a) == 1 else plus(guess, plus(a, -times(guess, b)) / b[0])


class Grams(NamedTuple):
    """Of [X Y], side by side along the last axis. All zeros is the Gram of no rows."""

    weight: Array  # (parts, g)
    mean: Array  # (2, p, g)
    cross: Array  # (parts, p, p, g), centred

    @classmethod
    def joined(cls, grams: list["Grams"]) -> "Grams":
        return cls(*(np.concatenate(each, axis=-1) for each in zip(*grams, strict=True)))

    def take(self, index: Numbers | slice) -> "Grams":
        return Grams(*(each[..., index] for each in self))

    def then(self, newer: "Grams", decay: Array | None = None) -> "Grams":
        """With more rows, and its own weights times `decay` (Chan, Golub and LeVeque).

        The mean moves from that of the heavier part, so a constant column's squares stay exactly
        zero. Those of any other get a trace, lest they underflow to zero.
        """
        parts, a, b, cross = len(self.weight), self.weight, newer.weight, self.cross
        if decay is not None:
            factor = in_parts(decay, parts)
            a, cross = times(a, factor), times(cross, factor[:, None, None])
        weight, from_b = plus(a, b), b[0] > a[0]
        step = np.where(weight[0] > _TRACE, _over(np.where(from_b, -a, b), weight), 0)
        share = times(step, np.where(from_b, -b, a))
        mean = np.where(from_b, newer.mean, self.mean)
        if parts == 1:
            gap = (newer.mean - self.mean).sum(axis=0, keepdims=True)
            move = gap * step
            mean = np.stack(two_sum(mean[0], mean[1] + move[0]))
        else:
            gap = plus(newer.mean, -self.mean)
            move = times(gap, step)
            mean = plus(mean, move)
        drift = times(times(gap, share)[:, :, None], gap[:, None])
        np.einsum("jjg->jg", drift[0])[:] += _TRACE * (move[0] != 0)
        cross = plus(drift, cross)
        return Grams(weight, mean, plus(cross, newer.cross) if newer.cross.ndim > 1 else cross)


def window_grams(
    X: View, Y: Numbers, weights: Array | None, windows: Windows, precise: bool
) -> Iterator[tuple[Numbers, Grams]]:
    """Batches of the pending windows' last rows, each with their Grams. It may warn of overflow.

    As in csrc/passes/windows, a window is a suffix sum of its oldest rows, a core of whole
    blocks, and a prefix sum of the block that it ends in.
    """
    blocks = _Blocks(X, Y, weights, windows, precise)
    cores = blocks.cores()
    for batch in blocks.batches():
        begin, end = blocks.begin[batch], blocks.end[batch]
        last = begin + np.arange((end - begin).max())[:, None]
        wanted = (last < end) & windows.pending[np.minimum(last, end - 1)]
        if not wanted.any():
            continue
        total = blocks.empty(len(begin)) if cores is None else cores.take(batch)
        prefixes, within = [], np.minimum(last, end - 1)
        for row, own in zip(blocks.read(last, last < end), within, strict=True):
            total = total.then(row, blocks.decay(np.maximum(own - 1, 0), own))
            prefixes.append(total)
        found = Grams.joined(prefixes).take(np.flatnonzero(wanted))
        tails = blocks.core[batch] - blocks.starts(blocks.first[batch], within)
        if (longest := int(tails.max())) > 0:
            chosen = (tails * len(begin) + np.arange(len(begin)))[wanted]
            found = blocks.suffixes(batch, longest).take(chosen).then(found)
        yield last[wanted], found


def whiten_windows(X: View, weights: Array | None, windows: Windows, fits: WindowMoments) -> None:
    """As the backend's pass of this name. It may warn of overflow."""
    for last, (weight, mean, cross) in window_grams(
        X, np.empty((X.rows, 0)), weights, windows, False
    ):
        places = last if windows.places is None else windows.places[last]
        V, centre = fits.axes(places)
        gap = np.column_stack([mean[0].T - centre + mean[1].T, np.ones(len(last))])
        G = (weight[0, :, None] * gap)[:, :, None] * gap[:, None]
        G[:, :-1, :-1] += cross[0].T
        S = V.swapaxes(1, 2) @ G @ V
        # Each entry of a Gram is rounded relative to its columns' norms, and the centre to itself.
        norms = np.sqrt(np.einsum("gjj->gj", G))
        reach = np.einsum("gi,gij->gj", norms, np.abs(V))
        of_centre = np.einsum("gi,gij->gj", np.abs(centre) * norms[:, -1:], np.abs(V[:, :-1]))
        errors = (fits.rounding * reach + EPS * of_centre) * reach
        diagonal = np.einsum("gjj->gj", S)
        worst = np.fmax.reduce(errors / np.where(diagonal > 0, diagonal, 0), axis=1, initial=0)
        sums = diagonal.sum(axis=1), np.square(S).sum(axis=(1, 2)), errors.sum(axis=1)
        fits.summaries[places] = np.column_stack([*sums, worst])
        if fits.moments is not None and fits.variances is not None:
            V[:, -1] -= np.einsum("gi,gij->gj", centre, V[:, :-1])
            fits.moments[places], fits.variances[places] = S, np.einsum("gij,gij->gi", V @ S, V)


class _Blocks:
    def __init__(
        self, X: View, Y: Numbers, weights: Array | None, windows: Windows, precise: bool
    ) -> None:
        self.precise = precise
        self.X, self.Y, self.weights = X, Y if Y.ndim > 1 else Y[:, None], weights
        self.p, self.windows = X.cols + self.Y.shape[1], windows
        bounds, reach = windows.bounds, windows.reach
        longest = int(np.diff(bounds).max(initial=1))
        self.rows = min(tuning.WINDOW_BLOCK_ROWS, longest)
        if windows.lengths is None and not windows.half_life and reach < longest:
            self.rows = reach // -(-reach // self.rows)
        is_even = windows.lengths is None or windows.half_life
        self.begin = self._even_cuts() if is_even else self._uneven_cuts()
        self.end = np.append(self.begin[1:], bounds[-1])
        self.first = bounds[bounds.searchsorted(self.begin, "right") - 1]
        if windows.half_life:  # the core has all the earlier rows, and no tail is needed
            oldest = self.begin.searchsorted(self.starts(self.first, self.begin), "right") - 1
        else:
            oldest = self.begin.searchsorted(self.starts(self.first, self.end - 1))
        self.core, self.core_blocks = self.begin[oldest], np.arange(len(oldest)) - oldest

    def _even_cuts(self) -> Numbers:
        bounds = self.windows.bounds
        counts = -(-np.diff(bounds) // self.rows)
        before = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        cuts: Numbers = np.repeat(bounds[:-1], counts) + before * self.rows
        return cuts

    def _uneven_cuts(self) -> Numbers:
        """Each window must hold its block's core, and the tail must stay short."""
        lengths, cuts, begin = self.windows.lengths, [], 0
        assert lengths is not None
        starts = np.arange(1, len(lengths) + 1) - lengths
        while begin < len(starts):
            cuts.append(begin)
            furthest = cuts[bisect_right(cuts, starts[begin] + 2 * self.rows) - 1]
            begin += int(starts[begin : begin + self.rows].searchsorted(furthest, "right"))
        return np.array(cuts, np.int64)

    def starts(self, first: Numbers, rows: Numbers) -> Numbers:
        lengths = self.windows.lengths
        starts: Numbers = rows + 1 - (self.windows.reach if lengths is None else lengths[rows])
        return np.maximum(first, starts)

    def empty(self, count: int) -> Grams:
        parts, p = 1 + self.precise, self.p
        return Grams(*(np.zeros((*shape, count)) for shape in [(parts,), (2, p), (parts, p, p)]))

    def decay(self, rows: Numbers, later: Numbers) -> Array | None:
        half_life, times = self.windows.half_life, self.windows.times
        return np.exp2(-ages(times, rows, later) / half_life) if half_life else None

    def batches(self) -> list[slice]:
        step = max(1, tuning.WINDOW_BATCH_NUMBERS // (self.rows * self.p**2))
        return [slice(i, i + step) for i in range(0, len(self.begin), step)]

    def read(self, rows: Numbers, kept: Numbers) -> list[Grams]:
        """For each line of this table of rows, their Grams."""
        index = np.where(kept, rows, 0)
        weights = kept * (1.0 if self.weights is None else self.weights[index])
        flat = index.ravel()
        z = np.hstack([self.X.take_rows(flat).block(), self.Y[flat]]).reshape(*rows.shape, self.p)
        z = np.where(weights[:, None] > 0, np.ascontiguousarray(z.swapaxes(1, 2)), 0)
        no_cross, parts = np.zeros(0), 1 + self.precise
        lines = zip(weights, z, strict=True)
        return [Grams(in_parts(w, parts), in_parts(x), no_cross) for w, x in lines]

    def suffixes(self, batch: slice, longest: int) -> Grams:
        """Of the last 0, 1, 2, ... rows before the cores."""
        rows = self.core[batch] - np.arange(1, longest + 1)[:, None]
        found = [self.empty(rows.shape[1])]
        for row in self.read(rows, rows >= self.starts(self.first[batch], self.begin[batch])):
            found.append(found[-1].then(row))
        return Grams.joined(found)

    def cores(self) -> Grams | None:
        """From sums of 1, 2, 4, ... blocks, each of which ends with a block of its own."""
        if not self.core_blocks.any():
            return None
        sums = Grams.joined([self._sums(batch) for batch in self.batches()])
        own, last = np.arange(len(self.begin)), self.end - 1
        cores, before = self.empty(len(own)), np.maximum(own - 1, 0)
        for bit in range(int(self.core_blocks.max()).bit_length()):
            size = 1 << bit
            older = np.maximum(before - self.core_blocks % size, 0)
            part = _only(sums.take(older), self.core_blocks & size > 0)
            cores = part.then(cores, self.decay(last[older], last[before]))
            older = np.maximum(own - size, 0)
            part = _only(sums.take(older), self.begin[older] >= self.first)
            sums = part.then(sums, self.decay(last[older], last))
        return cores

    def _sums(self, batch: slice) -> Grams:
        begin, end = self.begin[batch], self.end[batch]
        rows = begin + np.arange((end - begin).max())[:, None]
        total, within = self.empty(len(begin)), np.minimum(rows, end - 1)
        for row, own in zip(self.read(rows, rows < end), within, strict=True):
            total = total.then(row, self.decay(np.maximum(own - 1, 0), own))
        return total


def _only(grams: Grams, kept: Numbers) -> Grams:
    return Grams(*(np.where(kept, each, 0) for each in grams))
