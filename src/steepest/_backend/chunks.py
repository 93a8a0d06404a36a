"""Columns in several pieces of memory, or with a mask of nulls, which the loader reads in place."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from steepest._backend.matrix import EPS, EPS32, Array, Effects, Expansion, Numbers, View

Join: TypeAlias = Callable[[], Numbers]

# As many rows can be joined in the time it takes to pick one out, and to turn to a chunk for that.
_PICK_COST, _VISIT_COST = 50, 5_000


class Chunk(NamedTuple):
    """Row i is null if bit `first_bit` + i of `valid` is 0, counted as Arrow does."""

    values: Numbers  # 1-D, contiguous and not empty
    valid: Numbers | None = None  # bytes
    first_bit: int = 0

    def run(self, begin: int, end: int) -> "Chunk":
        return Chunk(self.values[begin:end], self.valid, self.first_bit + begin)

    def at(self, rows: Numbers) -> Numbers:
        if self.valid is None:
            return self.values[rows]
        byte, bit = np.divmod(self.first_bit + rows, 8)
        return np.where(self.valid[byte] >> bit & 1, self.values[rows], np.nan)

    def nulls(self) -> Numbers:
        assert self.valid is not None
        byte, bit = divmod(self.first_bit, 8)
        end = bit + len(self.values)
        bits = np.unpackbits(~self.valid[byte : byte + (end + 7) // 8], bitorder="little")
        return np.flatnonzero(bits[bit:end].view(bool))


class ChunkedColumn:
    """Chunks of one `READABLE` type, end to end. A null reads as NaN.

    `join` is their library's way to make one array of them, which is quicker than numpy's.
    """

    __slots__ = ("_join", "_joined", "_spent", "_starts", "chunks", "dtype")

    def __init__(self, chunks: Sequence[Chunk], join: Join | None) -> None:
        self.chunks, self._starts = chunks, [0, *accumulate(len(c.values) for c in chunks)]
        self.dtype = chunks[0].values.dtype  # of the joined column
        if self.dtype.kind != "f" and any(chunk.valid is not None for chunk in chunks):
            self.dtype = np.dtype(np.float64)
        self._join, self._spent = join, 0
        self._joined: Numbers | None = None

    def __len__(self) -> int:
        return self._starts[-1]

    def joined(self) -> Numbers:
        """A copy, which is made once."""
        if self._joined is None:
            self._joined = (self._join or self._concatenate)()
        return self._joined

    def _concatenate(self) -> Numbers:
        joined = np.concatenate([chunk.values for chunk in self.chunks], dtype=self.dtype)
        for start, chunk in zip(self._starts, self.chunks, strict=False):
            if chunk.valid is not None:
                joined[start:][chunk.nulls()] = np.nan
        return joined

    def take_rows(self, rows: slice | Numbers) -> "Piece":
        """Only a run of rows is taken without a copy."""
        if self._joined is not None:
            return self._joined[rows]
        if not isinstance(rows, slice):
            return self._pick(np.asarray(rows))
        run = range(len(self))[rows]
        if not run or run.step != 1:
            return self._pick(np.arange(run.start, run.stop, run.step))
        if len(run) == len(self):
            return self
        first, last = bisect_right(self._starts, run.start) - 1, bisect_left(self._starts, run.stop)
        touched = zip(self._starts[first:last], self.chunks[first:last], strict=True)
        return column_of([c.run(max(run.start - at, 0), run.stop - at) for at, c in touched])

    def _pick(self, rows: Numbers) -> Numbers:
        """From the chunks themselves, until that has cost as much as joining them would."""
        self._spent += _PICK_COST * rows.size + _VISIT_COST * min(rows.size, len(self.chunks))
        if self._spent > len(self) or rows.dtype == bool:
            return self.joined()[rows]
        rows = np.where(rows < 0, rows + len(self), rows)
        owners = np.searchsorted(self._starts, rows, "right") - 1
        order = owners.argsort()
        present, firsts = np.unique(owners[order], return_index=True)
        picked = np.empty(len(rows), self.dtype)
        for k, places in zip(present.tolist(), np.split(order, firsts)[1:], strict=True):
            picked[places] = self.chunks[k].at(rows[places] - self._starts[k])
        return picked


Piece: TypeAlias = Numbers | ChunkedColumn


def column_of(chunks: Sequence[Chunk], join: Join | None = None) -> Piece:
    is_plain = len(chunks) == 1 and chunks[0].valid is None
    return chunks[0].values if is_plain else ChunkedColumn(chunks, join)


def joined(piece: Piece) -> Numbers:
    return piece.joined() if isinstance(piece, ChunkedColumn) else piece


def view_of(pieces: Sequence[Piece]) -> View:
    """As `View.of`. A chunked column comes only beside other single columns."""
    arrays = [piece for piece in pieces if not isinstance(piece, ChunkedColumn)]
    return View.of(*arrays) if len(arrays) == len(pieces) else ChunkedView(pieces, len(pieces))


class ChunkedView(View):
    """Single columns side by side, some of them chunked.

    Whatever asks for `parts` gets those joined. So does a pass that is made many times.
    """

    __slots__ = ("pieces",)
    pieces: tuple[Piece, ...]

    def __init__(
        self,
        pieces: Sequence[Piece],
        cols: int,
        expansion: Expansion | None = None,
        eps: Array | float | None = None,
        muting: Array | None = None,
        effects: tuple[Effects, ...] = (),
    ) -> None:
        self.pieces, self.rows, self.cols = tuple(pieces), len(pieces[0]), cols
        self.expansion, self.eps, self.muting, self.effects = expansion, eps, muting, effects

    @property
    def parts(self) -> tuple[Numbers, ...]:  # type: ignore[override]
        return View.of(*map(joined, self.pieces)).parts

    @property
    def by_rows(self) -> bool:
        return len(self.pieces) == 1

    def noise(self) -> Array | float:
        if self.eps is not None:
            return self.eps
        each = [EPS32 if piece.dtype == np.float32 else EPS for piece in self.pieces]
        return each[0] if len(each) == 1 else np.array(each)

    def of_same_parts(
        self,
        cols: int,
        expansion: Expansion | None = None,
        eps: Array | float | None = None,
        muting: Array | None = None,
        effects: tuple[Effects, ...] = (),
    ) -> View:
        return ChunkedView(self.pieces, cols, expansion, eps, muting, effects)

    def take_rows(self, rows: slice | Numbers) -> View:
        taken = [p[rows] if isinstance(p, np.ndarray) else p.take_rows(rows) for p in self.pieces]
        return view_of(taken).of_same_parts(
            self.cols, self.expansion, self.eps, *self._by_row(rows)
        )

    def take_columns(self, begin: int, end: int) -> View:
        if self.expansion is not None or not (pieces := self.pieces[begin:end]):
            return super().take_columns(begin, end)
        eps, effects = self._by_column(begin, end)
        return view_of(pieces).of_same_parts(len(pieces), None, eps, self.muting, effects)

    def block(self, rows: slice = slice(None)) -> Array:
        return View.block(self.take_rows(rows))
