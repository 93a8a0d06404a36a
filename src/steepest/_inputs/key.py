"""A column of labels: a category, an absorbed effect, a cluster, a group or a fold.

`key_reading` makes one of any column. Here is what can be done with keys, and how numbers and
times become one.
"""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, backend
from steepest._inputs import levels as _levels
from steepest._inputs import times
from steepest._inputs.times import Zone

RUN_ROWS = 1 << 14  # numpy indexes fastest by intp, and so many of those stay in the cache
_FIRST_ROWS = 100  # which show at once that most floats are no whole numbers
_LARGEST = np.iinfo(np.int64).max


class Key(NamedTuple):
    """A key may have millions of levels, so they stay an array."""

    name: str
    levels: Numbers  # distinct; sorted, unless their type declares another order
    codes: Numbers  # int32: each row's index in `levels`, -1 where it is missing
    all_occur: bool = False  # whether each level is known to have a row
    declared: bool = False  # by a categorical type
    ordered: bool = False  # whether that type says that its order is a ranking
    zone: Zone = None  # of times, which `levels` then holds in UTC
    parts: tuple["Key", ...] = ()  # of a^b: a and b, whose rows are what `levels` then indexes

    @classmethod
    def of_levels(cls, name: str, levels: Numbers, zone: Zone = None) -> "Key":
        """With one row for each of these distinct levels."""
        return cls(name, levels, np.arange(len(levels), dtype=np.int32), True, zone=zone)

    @classmethod
    def of_parts(cls, name: str, parts: Sequence["Key"]) -> "Key":
        """With one level for each row of the parts, whose combinations are distinct."""
        return cls.of_levels(name, np.arange(len(parts[0].codes)))._replace(parts=tuple(parts))

    @property
    def coded(self) -> tuple[Numbers, int]:
        return self.codes, len(self.levels)

    def distinct(self) -> "Key":
        """With one row for each level, which is all that a result keeps."""
        if self.parts:
            return Key.of_parts(self.name, [part.compact() for part in self.parts_by_level()])
        return Key.of_levels(self.name, self.levels, self.zone)

    def parts_by_level(self) -> list["Key"]:
        return [part.take_rows(self.levels) for part in self.parts]

    def names(self) -> list[str]:
        """The levels as text."""
        if self.parts:
            texts = (_levels.as_objects(part.names())[part.codes] for part in self.parts_by_level())
            return list(map("^".join, zip(*texts, strict=True)))
        return _levels.spell(self.levels, self.zone)

    def name_at(self, row: int) -> str:
        if self.parts:
            return "^".join(part.name_at(self.levels[self.codes[row]]) for part in self.parts)
        return _levels.spell(self.levels[[self.codes[row]]], self.zone)[0]

    def labels(self) -> Numbers:
        """Each row's label, in the type that it came in. No row may be missing."""
        levels = self.levels
        if self.zone:
            levels = _levels.as_objects(times.to_objects(levels, self.zone))
        labels: Numbers = levels[self.codes]
        return labels

    def column(self) -> Any:
        """Each row's label, in a form from which any library makes a column of their type."""
        if self.parts:
            return self._replace(levels=_levels.as_objects(self.names()), parts=()).column()
        levels = self.levels
        if self.codes.min(initial=0) < 0:
            levels = levels if levels.dtype.kind in "fmM" else levels.astype(object)
            levels = np.append(levels, np.array([None], levels.dtype))
        labels = levels[self.codes]
        if self.zone:
            return times.ZonedTimes(labels, self.zone)
        are_days = len(levels) and type(levels[0]) is date  # which Polars knows only in a list
        return labels.tolist() if are_days else labels

    def take_rows(self, kept: Numbers | None) -> "Key":
        """The rows in a mask or at some positions."""
        return self if kept is None else self._replace(codes=self.codes[kept], all_occur=False)

    def occurring(self, weights: Numbers | None = None) -> Numbers:
        """A mask of the levels that have a row with weight."""
        if self.all_occur and (weights is None or weights.all()):
            return np.ones(len(self.levels), bool)
        occurs = np.zeros(len(self.levels) + 1, bool)  # the last is for the missing rows
        step = max(RUN_ROWS, len(occurs))
        for begin in range(0, len(self.codes), step):
            rows = slice(begin, begin + step)
            codes = self.codes[rows] if weights is None else self.codes[rows][weights[rows] > 0]
            occurs[codes.astype(np.intp)] = True
            if occurs[:-1].all():
                break
        return occurs[:-1]

    def compact(self, weights: Numbers | None = None) -> "Key":
        """With only the levels of rows that have weight. Rows of other levels get the first."""
        occurs = self.occurring(weights)
        if occurs.all():
            return self._replace(all_occur=True)
        places = np.where(occurs, np.cumsum(occurs, dtype=np.int32) - 1, 0)
        codes = recoded(self.codes, places)
        return self._replace(levels=self.levels[occurs], codes=codes, all_occur=True)

    def reordered(self, order: Numbers) -> "Key":
        """The same labels, with `levels[order]` as the levels."""
        return self._replace(levels=self.levels[order], codes=recoded(self.codes, order.argsort()))

    def in_order(self) -> "Key":
        """With the levels sorted, whatever order their type declares."""
        levels, places = _levels.ranks(self.levels)
        return self._replace(levels=levels, codes=recoded(self.codes, places))

    def counted_from(self, first: int) -> Numbers:
        """The codes less `first`, if no row is missing."""
        if len(self.codes) <= RUN_ROWS:
            return np.subtract(self.codes, first, dtype=np.int32)
        return recoded(self.codes, np.arange(len(self.levels)) - first)

    def places_in(self, other: "Key") -> Numbers:
        """Each level's index among the levels of another key, -1 where it has none."""
        if self.parts or other.parts:
            return _places_of_combinations(self, other)
        return _levels.find(self.levels, self.zone, other.levels, other.zone, self.name)

    def among(self, other: "Key") -> Numbers:
        """Each row's index among the levels of another key, -1 where it has none."""
        return recoded(self.codes, self.places_in(other))


def crossed(keys: Sequence[Key], name: str = "") -> Key:
    """a^b: a level for each combination that occurs, in sorted order. A gap in any is a gap."""
    first, *others = keys
    codes, parts = first.codes, [first.distinct()]
    for key in others:
        count = max(len(key.levels), 1)
        pairs = np.multiply(codes, count, dtype=np.int64) + key.codes
        gaps = np.minimum(codes, key.codes) < 0
        found = with_gaps(from_plain(pairs[~gaps]), gaps) if gaps.any() else from_plain(pairs)
        earlier, last = np.divmod(found.levels, count)
        parts = [*(part.take_rows(earlier) for part in parts), key.distinct().take_rows(last)]
        codes = found.codes
    return Key.of_parts(name, parts)._replace(codes=codes)


def _places_of_combinations(new: Key, known: Key) -> Numbers:
    """Part by part. A key that has no such parts is matched by its text."""
    ours, theirs = new.parts_by_level(), known.parts_by_level()
    if len(ours) != len(theirs):
        spelt = (Key.of_levels(key.name, _levels.as_objects(key.names())) for key in (new, known))
        return Key.places_in(*spelt)
    by_name = {part.name: part for part in ours}
    if by_name.keys() == {part.name for part in theirs}:
        ours = [by_name[part.name] for part in theirs]
    pairs = zip(ours, theirs, strict=True)
    both = crossed([old._replace(codes=np.append(old.codes, key.among(old))) for key, old in pairs])
    count = len(known.levels)
    places = np.full(len(both.levels), -1)
    places[both.codes[:count]] = np.arange(count)
    return recoded(both.codes[count:], places)


def joined(first: Key, second: Key) -> Key:
    """The rows of one and then of the other. Equal levels become one, and all are sorted."""
    if first.parts:
        pairs = crossed(list(map(joined, first.parts_by_level(), second.parts_by_level())))
        ours, theirs = np.split(pairs.codes, [len(first.levels)])
        codes = np.append(recoded(first.codes, ours), recoded(second.codes, theirs))
        return pairs._replace(name=first.name, codes=codes, all_occur=False)
    places = second.places_in(first)
    is_new = places < 0
    places[is_new] = len(first.levels) + np.arange(np.count_nonzero(is_new))
    added, zone = second.levels[is_new], first.zone
    if not len(added):
        levels = first.levels
    elif added.dtype == first.levels.dtype:
        levels = np.concatenate([first.levels, added])
    else:
        both = (first.distinct(), Key.of_levels("", added, second.zone))
        levels, zone = _levels.from_objects([label for key in both for label in key.labels()])
    codes = np.append(first.codes, recoded(second.codes, places))
    return Key(first.name, levels, codes, zone=zone).in_order()


def ordinals(values: Numbers) -> Numbers:
    """Numbers or times as contiguous int64, which are equal or less where those are."""
    if values.dtype.kind == "f":
        # Floats sort as their bits do, but backwards if negative. Adding zero removes -0.
        bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)
        return np.bitwise_xor(bits, _LARGEST, out=bits, where=bits < 0)
    if values.dtype == np.uint64:
        return values.view(np.int64) ^ ~_LARGEST
    if values.dtype.kind in "mM":
        values = values.view(np.int64)
    return np.require(values, np.int64, ["C", "A"])


def recoded(codes: Numbers, places: Numbers) -> Numbers:
    """places[codes] as int32, where -1 stays."""
    is_large = len(codes) > RUN_ROWS
    if is_large and codes.dtype == np.int32 and np.array_equal(places, np.arange(len(places))):
        return codes
    table = np.empty(len(places) + 1, np.int32)
    table[:-1], table[-1] = places, -1
    return backend().recode(codes, table) if is_large else table.take(codes)


def with_gaps(present: Key, gaps: Numbers) -> Key:
    """The rows outside a mask, spread over all rows."""
    codes = np.full(len(gaps), -1, np.int32)
    codes[~gaps] = present.codes
    return present._replace(codes=codes)


def from_plain(values: Numbers) -> Key:
    if values.dtype.kind in "fmM" and (gaps := np.isnan(values)).any():
        return with_gaps(from_plain(values[~gaps]), gaps)
    if _rises(values[:_FIRST_ROWS]) and _rises(values):
        return Key.of_levels("", values.copy())
    if (whole := _as_integers(values)) is not None:
        codes, distinct = backend().factorize(whole)
        return Key("", distinct.astype(values.dtype, copy=False), codes, all_occur=True)
    is_float = values.dtype.kind == "f"
    bits = np.add(values, 0.0, dtype=np.float64) if is_float else values  # which removes -0
    codes, distinct = backend().factorize(bits.view(np.int64))
    levels = distinct.view(bits.dtype).astype(values.dtype, copy=False)
    key = Key("", levels, codes, all_occur=True)
    return key if _rises(levels) else key.in_order()


def _rises(values: Numbers) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _as_integers(values: Numbers) -> Numbers | None:
    """The same numbers as int32 or int64, if they are such."""
    for kind in (np.int32, np.int64):
        if values.dtype.kind in "biu" and np.can_cast(values.dtype, kind):
            return values.astype(kind, copy=False)
    if values.dtype.kind != "f" or not np.array_equal(first := values[:_FIRST_ROWS], first.round()):
        return None
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    return whole if np.array_equal(whole, values) else None
