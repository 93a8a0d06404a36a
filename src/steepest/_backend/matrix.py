"""A matrix as its owner holds it, and its rows as float64 blocks."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from steepest._backend import tuning
from steepest._progress import Progress

Array: TypeAlias = NDArray[np.float64]
Numbers: TypeAlias = NDArray[Any]
Term: TypeAlias = tuple[tuple[int, float], ...]  # (column, exponent) pairs, by column

EPS = float(np.finfo(np.float64).eps)
EPS32 = float(np.finfo(np.float32).eps)
# Sums about a shift lose more than a digit once offset² exceeds this multiple of the variance.
MAX_OFFSET_SQ_RATIO = 8

# The types that the passes read in place, if aligned.
READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "u1", "?")))

_LONGEST_CHAIN = 32  # higher powers come from pow, not from repeated products
FEW_TERMS = 128  # what follows from so few is worth remembering, and takes little memory

_Result = TypeVar("_Result")


def mute(values: Numbers, weights: Array | None) -> Numbers:
    """A copy in which the finite numbers in rows of weight zero are 1, if there are such rows.

    Those rows count for nothing, but a huge number there could overflow, and 0 × inf is NaN.
    """
    if weights is None or weights.all():
        return values
    return np.where((weights == 0) & np.isfinite(values.T), 1, values.T).T


def cached_for_few_terms(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """For a pure function whose first argument is a tuple of terms. Callers share the result."""
    cached = lru_cache(maxsize=32)(function)

    def call(terms: tuple[Term, ...], *others: Hashable) -> _Result:
        return (cached if len(terms) <= FEW_TERMS else function)(terms, *others)

    return call


@cached_for_few_terms
def _compile(terms: tuple[Term, ...], inputs: int) -> tuple[Numbers, Numbers, Array, Numbers]:
    """An `Expansion`'s left, right, exponent and outputs."""
    slots: dict[Term, int] = {((j, 1),): j for j in range(inputs)}
    operations: list[tuple[int, int, float]] = []

    def slot(term: Term) -> int:
        if term not in slots:
            column, power = term[-1] if term else (0, 0)
            if power % 1 == 0 and 1 < power <= _LONGEST_CHAIN:
                operation = slot((*term[:-1], (column, power - 1))), column, 0.0
            elif len(term) > 1:
                operation = slot(term[:-1]), slot(term[-1:]), 0.0
            else:
                operation = column, -1, power
            slots[term] = inputs + len(operations)
            operations.append(operation)
        return slots[term]

    outputs = np.array([slot(term) for term in terms], np.int64)
    left, right, exponent = np.array(operations, float).reshape(-1, 3).T.copy()
    return left.astype(np.int64), right.astype(np.int64), exponent, outputs


class Expansion:
    """Terms in u = x * scale - shift, compiled to a list of operations on slots.

    The first slots are the input columns. Operation k adds the slot `left[k] * right[k]`, or
    `left[k] ** exponent[k]` where `right[k]` is negative. `outputs` holds each term's slot.
    """

    __slots__ = ("exponent", "inputs", "left", "outputs", "right", "scale", "shift", "terms")

    def __init__(
        self,
        inputs: int,
        terms: Sequence[Term],
        scale: Array | None = None,
        shift: Array | None = None,
    ) -> None:
        self.inputs, self.terms, self.scale, self.shift = inputs, terms, scale, shift
        self.left, self.right, self.exponent, self.outputs = _compile(tuple(terms), inputs)

    def apply(self, block: Array) -> Array:
        inputs = block.shape[1]
        slots = np.empty((inputs + len(self.left), len(block)))
        if self.scale is not None and self.shift is not None:
            block = block * self.scale - self.shift
        slots[:inputs] = block.T
        operations = zip(self.left, self.right, self.exponent, slots[inputs:], strict=True)
        for left, right, exponent, out in operations:
            if right >= 0:
                np.multiply(slots[left], slots[right], out=out)
            else:
                # The difference keeps an infinite input visible under a negative exponent.
                out[:] = slots[left] ** exponent + (slots[left] - slots[left] if exponent else 0)
        return slots[self.outputs].T


class Effects(NamedTuple):
    """What a category takes from each row of a view: `values[codes]`."""

    codes: NDArray[np.int32]  # contiguous, and in range: the passes do not check
    values: Array  # (levels, columns), with contiguous rows


class View:
    """2-D arrays of `READABLE` types side by side, perhaps expanded. Nothing is copied.

    `eps` is the machine epsilon that each column was rounded to, where its type does not tell.
    `muting` holds weights by which the parts are read through `mute`, before any expansion.
    `effects` are subtracted in their order, after any expansion.
    """

    __slots__ = ("cols", "effects", "eps", "expansion", "muting", "parts", "rows")
    index: Numbers | None = None  # only an `IndexedView` has one
    skips: Numbers | None = None  # only a `SkippingView` has them
    pieces: tuple[Any, ...] | None = None  # only a `ChunkedView` has them

    def __init__(
        self,
        parts: tuple[Numbers, ...],
        rows: int,
        cols: int,
        expansion: Expansion | None = None,
        eps: Array | float | None = None,
        muting: Array | None = None,
        effects: tuple[Effects, ...] = (),
    ) -> None:
        self.parts = parts
        self.rows = rows
        self.cols = cols
        self.expansion = expansion
        self.eps = eps
        self.muting = muting
        self.effects = effects

    @classmethod
    def of(cls, *arrays: Numbers) -> "View":
        """The arrays side by side; a 1-D array is a column."""
        parts = tuple(a[:, None] if a.ndim == 1 else a for a in arrays)
        return cls(parts, len(parts[0]), sum(part.shape[1] for part in parts))

    @property
    def by_rows(self) -> bool:
        """Whether a row's numbers lie closer together in memory than a column's."""
        row_step, column_step = self.parts[0].strides
        return len(self.parts) == 1 and abs(column_step) <= abs(row_step)

    @property
    def order(self) -> Literal["C", "F"]:
        return "C" if self.by_rows else "F"

    def noise(self) -> Array | float:
        """The relative rounding error that the columns arrive with: one for all, or one each."""
        if self.eps is not None:
            return self.eps
        each = [EPS32 if part.dtype == np.float32 else EPS for part in self.parts]
        return each[0] if len(each) == 1 else np.repeat(each, [p.shape[1] for p in self.parts])

    def of_same_parts(
        self,
        cols: int,
        expansion: Expansion | None = None,
        eps: Array | float | None = None,
        muting: Array | None = None,
        effects: tuple[Effects, ...] = (),
    ) -> "View":
        """The same stored numbers, read in another way."""
        return View(self.parts, self.rows, cols, expansion, eps, muting, effects)

    def muted(self, weights: Array | None) -> "View":
        """This view, with nothing that could overflow in the rows of weight zero."""
        if weights is None or weights.all():
            return self
        return self.of_same_parts(self.cols, self.expansion, self.eps, weights, self.effects)

    def take_rows(self, rows: slice | Numbers) -> "View":
        parts = tuple(part[rows] for part in self.parts)
        return View(parts, len(parts[0]), self.cols, self.expansion, self.eps, *self._by_row(rows))

    def _by_row(self, rows: slice | Numbers) -> tuple[Array | None, tuple[Effects, ...]]:
        """The `muting` and the `effects` of these rows."""
        muting = None if self.muting is None else np.ascontiguousarray(self.muting[rows])
        return muting, tuple(Effects(np.ascontiguousarray(c[rows]), v) for c, v in self.effects)

    def _by_column(self, begin: int, end: int) -> tuple[Array | float | None, tuple[Effects, ...]]:
        """The `eps` and the `effects` of these columns."""
        eps = self.eps[begin:end] if isinstance(self.eps, np.ndarray) else self.eps
        return eps, tuple(Effects(codes, values[:, begin:end]) for codes, values in self.effects)

    def rows_at(self, index: Numbers | None) -> "View":
        """These rows, uncopied, or all for None. The passes do not check that they are in range."""
        if index is None:
            return self
        index = np.require(index, np.int64, ["C", "A"])
        return IndexedView(self, index, *self._by_row(index))

    def take_columns(self, begin: int, end: int) -> "View":
        eps, effects = self._by_column(begin, end)
        if (old := self.expansion) is not None:
            new = Expansion(old.inputs, old.terms[begin:end], old.scale, old.shift)
            return self.of_same_parts(len(new.terms), new, eps, self.muting, effects)
        parts = []
        for part in self.parts:
            if end > 0 and begin < part.shape[1]:
                parts.append(part[:, max(begin, 0) : end])
            begin, end = begin - part.shape[1], end - part.shape[1]
        cols = sum(part.shape[1] for part in parts)
        return View(tuple(parts), self.rows, cols, None, eps, self.muting, effects)

    def block(self, rows: slice = slice(None)) -> Array:
        """These rows as float64. It may be the owner's memory: do not write to it."""
        if len(self.parts) == 1:
            block = self.parts[0][rows].astype(np.float64, copy=False)
        else:
            block = np.concatenate([part[rows].T for part in self.parts], dtype=np.float64).T
        if self.muting is not None:
            block = mute(block, self.muting[rows])
        if self.expansion is None and not self.effects:
            return block
        with np.errstate(all="ignore"):
            if self.expansion is not None:
                block = self.expansion.apply(block)
            for codes, values in self.effects:
                block = block - values[codes[rows]]
        return block

    def blocks(
        self, numbers: int = tuning.BLOCK_NUMBERS, least_rows: int = tuning.MIN_BLOCK_ROWS
    ) -> Iterator[tuple[slice, Array]]:
        """Each run of rows with its `block`, of about so many numbers."""
        step = max(least_rows, numbers // max(1, self.cols))
        with Progress("reading the data") as progress:
            for begin in range(0, self.rows, step):
                rows = slice(begin, begin + step)
                yield rows, self.block(rows)
                progress.update(begin / self.rows)


class IndexedView(View):
    """The rows `index` of the parts of `whole`, which the passes gather a tile at a time.

    `muting` and `effects` go by this view's own rows. `parts` makes a copy of those rows, so that
    nothing can take the whole for them.
    """

    __slots__ = ("index", "whole")
    index: Numbers

    def __init__(
        self, whole: View, index: Numbers, muting: Array | None, effects: tuple[Effects, ...]
    ) -> None:
        self.whole = whole.of_same_parts(whole.cols, whole.expansion, whole.eps)
        self.index, self.rows, self.cols = index, len(index), whole.cols
        self.expansion, self.eps = whole.expansion, whole.eps
        self.muting, self.effects = muting, effects

    @property
    def parts(self) -> tuple[Numbers, ...]:  # type: ignore[override]
        return tuple(part[self.index] for part in self.whole.parts)

    @property
    def by_rows(self) -> bool:
        return self.whole.by_rows

    def noise(self) -> Array | float:
        return self.whole.noise()

    def muted(self, weights: Array | None) -> View:
        if weights is None or weights.all():
            return self
        return IndexedView(self.whole, self.index, weights, self.effects)

    def take_rows(self, rows: slice | Numbers) -> View:
        """A plain view of a copy."""
        return View.take_rows(self._at(rows), slice(None))

    def rows_at(self, index: Numbers | None) -> View:
        return self if index is None else self._at(index)

    def take_columns(self, begin: int, end: int) -> View:
        _, effects = self._by_column(begin, end)
        return IndexedView(self.whole.take_columns(begin, end), self.index, self.muting, effects)

    def block(self, rows: slice = slice(None)) -> Array:
        return self.take_rows(rows).block()

    def _at(self, rows: slice | Numbers) -> "IndexedView":
        return IndexedView(self.whole, np.ascontiguousarray(self.index[rows]), *self._by_row(rows))
