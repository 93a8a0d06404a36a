"""A view of all but some rows, such as those with a gap. The others stay where they are."""

import numpy as np

from steepest._backend.choice import backend
from steepest._backend.matrix import Array, Effects, Expansion, Numbers, View

_SMALL_SHARE = 1 / 20  # of the rows; more are quicker to pick from the copy than to look up


def skips_of(dropped: Numbers) -> Numbers:
    """For each of these rows, which come in order, how many of the other rows lie ahead."""
    return dropped - np.arange(len(dropped), dtype=np.int64)


def skipping(whole: View, skips: Numbers) -> View:
    """The parts of a plain view, less the rows that `skips_of` lists."""
    rows = whole.rows - len(skips)
    if not whole.cols:
        return View.of(np.empty((rows, 0)))
    view = SkippingView(whole, skips, [], whole.cols, eps=whole.eps)
    # With most rows gone, every pass would fetch memory only to pass over it.
    return view if rows > len(skips) else View(view.parts, rows, whole.cols, eps=whole.eps)


class SkippingView(View):
    """The rows of the parts of `whole`, less some that the loader passes over unread.

    `muting` and `effects` go by this view's own rows. Whatever asks for `parts` gets a copy of
    those rows, which is made once and serves from then on. So does a pass that is made many times.
    """

    __slots__ = ("_copy", "_skips", "whole")

    def __init__(
        self,
        whole: View,
        skips: Numbers,
        copy: list[Numbers],  # empty until it is made; the views of the same parts share it
        cols: int,
        expansion: Expansion | None = None,
        eps: Array | float | None = None,
        muting: Array | None = None,
        effects: tuple[Effects, ...] = (),
    ) -> None:
        self.whole, self._skips, self._copy = whole, skips, copy
        self.rows, self.cols = whole.rows - len(skips), cols
        self.expansion, self.eps, self.muting, self.effects = expansion, eps, muting, effects

    @property
    def skips(self) -> Numbers | None:  # type: ignore[override]
        return None if self._copy else self._skips

    @property
    def parts(self) -> tuple[Numbers, ...]:  # type: ignore[override]
        if not self._copy:
            self._copy[:] = [backend().skip_rows(part, self._skips) for part in self.whole.parts]
        return tuple(self._copy)

    @property
    def by_rows(self) -> bool:
        return self.whole.by_rows

    def noise(self) -> Array | float:
        return self.whole.noise() if self.eps is None else self.eps

    def of_same_parts(
        self,
        cols: int,
        expansion: Expansion | None = None,
        eps: Array | float | None = None,
        muting: Array | None = None,
        effects: tuple[Effects, ...] = (),
    ) -> View:
        stored = self.whole, self._skips, self._copy
        return SkippingView(*stored, cols, expansion, eps, muting, effects)

    def take_rows(self, rows: slice | Numbers) -> View:
        if self._copy:
            return super().take_rows(rows)
        if isinstance(rows, slice):
            chosen = range(self.rows)[rows]
            if chosen.step == 1 and chosen:
                return self._run(chosen.start, chosen.stop)
            rows = np.arange(chosen.start, chosen.stop, chosen.step)
        rows = np.asarray(rows)
        if rows.dtype == bool or rows.size > max(1, _SMALL_SHARE * self.rows):
            return super().take_rows(rows)
        own = np.where(rows < 0, rows + self.rows, rows).astype(np.int64)
        parts = self.whole.take_rows(own + self._skips.searchsorted(own, "right")).parts
        return View(parts, len(own), self.cols, self.expansion, self.eps, *self._by_row(own))

    def refilled(self) -> View:
        """All the rows. Unless those skipped are finite, a copy in which each repeats another."""
        skipped = self._skips + np.arange(len(self._skips))
        if backend().all_finite(self.whole.take_rows(skipped)):
            return self.whole.of_same_parts(self.cols, self.expansion, self.eps)
        neighbours = np.maximum(self._skips - 1, 0)
        neighbours += self._skips.searchsorted(neighbours, "right")
        parts = tuple(part.copy("K") for part in self.whole.parts)
        for part in parts:
            part[skipped] = part[neighbours]
        return View(parts, self.whole.rows, self.cols, self.expansion, self.eps)

    def _run(self, begin: int, end: int) -> View:
        if end - begin == self.rows:
            return self
        first, last = self._skips.searchsorted([begin, end - 1], "right").tolist()
        whole = self.whole.take_rows(slice(begin + first, end + last))
        reading = self.cols, self.expansion, self.eps, *self._by_row(slice(begin, end))
        if first == last:
            return whole.of_same_parts(*reading)
        return SkippingView(whole, self._skips[first:last] - begin, [], *reading)

    def take_columns(self, begin: int, end: int) -> View:
        if self._copy or self.expansion is not None:
            return super().take_columns(begin, end)
        whole = self.whole.take_columns(begin, end)
        eps, effects = self._by_column(begin, end)
        return SkippingView(whole, self._skips, [], whole.cols, None, eps, self.muting, effects)

    def block(self, rows: slice = slice(None)) -> Array:
        return View.block(self.take_rows(rows))
