"""The Gram of each window of rows, in numpy.

A first axis holds the parts of each number: one double, or a high and a low one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import tuning
from steepest._backend.double_double import two_product, two_sum
from steepest._backend.matrix import EPS, Array, Numbers, View
from steepest._backend.reference.windows import WindowMoments, Windows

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

    def then(self, newer: "Grams", decay: float = 1.0) -> "Grams":
        """With more rows, and its own weights times `decay` (Chan, Golub and LeVeque).

        The mean moves from that of the heavier part, so a constant column's squares stay exactly
        zero. Those of any other get a trace, lest they underflow to zero.
        """
        parts, a, b, cross = len(self.weight), self.weight, newer.weight, self.cross
        if decay != 1:
            a, cross = (times(each, in_parts(decay, parts)) for each in (a, cross))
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
        suffixes = blocks.suffixes(batch)
        total = blocks.empty(len(begin)) if cores is None else cores.take(batch)
        found = []
        for row in blocks.read(last, last < end):
            total = total.then(row, blocks.decay(1))
            found.append(suffixes.pop().then(total) if suffixes else total)
        yield last[wanted], Grams.joined(found).take(np.flatnonzero(wanted))


def whiten_windows(X: View, weights: Array | None, windows: Windows, fits: WindowMoments) -> None:
    """As the backend's verb of this name. It may warn of overflow."""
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
        errors, diagonal = (
            (fits.rounding * reach + EPS * of_centre) * reach,
            np.einsum("gjj->gj", S),
        )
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
        self.p, self.half_life = X.cols + self.Y.shape[1], windows.half_life
        bounds, reach, sizes = windows.bounds, windows.reach, np.diff(windows.bounds)
        longest = int(sizes.max(initial=1))
        if self.half_life or reach >= longest:
            self.rows = min(tuning.WINDOW_BLOCK_ROWS, longest)
            self.core_blocks, self.tail_rows = -(-min(reach, longest - self.rows) // self.rows), 0
        else:
            self.rows = reach // -(-reach // tuning.WINDOW_BLOCK_ROWS)
            self.core_blocks = reach // self.rows - 1
            self.tail_rows = reach - 1 - self.core_blocks * self.rows
        counts = -(-sizes // self.rows)
        self.first = np.repeat(bounds[:-1], counts)
        self.before = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        self.begin = self.first + self.before * self.rows
        self.end = np.minimum(self.begin + self.rows, np.repeat(bounds[1:], counts))

    def empty(self, count: int) -> Grams:
        parts, p = 1 + self.precise, self.p
        return Grams(*(np.zeros((*shape, count)) for shape in [(parts,), (2, p), (parts, p, p)]))

    def decay(self, rows: int) -> float:
        return 2 ** (-rows / self.half_life) if self.half_life else 1.0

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

    def suffixes(self, batch: slice) -> list[Grams]:
        """Of the rows before the cores, from the shortest to the longest."""
        ends = self.begin[batch] - self.core_blocks * self.rows
        rows = ends - np.arange(1, self.tail_rows + 1)[:, None]
        found = [self.empty(len(ends))]
        if (kept := rows >= self.first[batch]).any():
            for row in self.read(rows, kept):
                found.append(found[-1].then(row))
        return found[1:]

    def cores(self) -> Grams | None:
        """From sums of 1, 2, 4, ... blocks."""
        if not self.core_blocks:
            return None
        sums = Grams.joined([self._sums(batch) for batch in self.batches()])
        cores, taken = self.empty(len(self.begin)), 0
        for bit in range(self.core_blocks.bit_length()):
            size = 1 << bit
            if self.core_blocks & size:
                cores = self._earlier(sums, taken + 1).then(cores, self.decay(taken * self.rows))
                taken += size
            sums = self._earlier(sums, size).then(sums, self.decay(size * self.rows))
        return cores

    def _sums(self, batch: slice) -> Grams:
        rows = self.begin[batch] + np.arange(self.rows)[:, None]
        total = self.empty(rows.shape[1])
        for row in self.read(rows, rows < self.end[batch]):
            total = total.then(row, self.decay(1))
        return total

    def _earlier(self, grams: Grams, blocks: int) -> Grams:
        moved = grams.take(np.maximum(np.arange(len(self.begin)) - blocks, 0))
        return Grams(*(np.where(self.before >= blocks, each, 0) for each in moved))
