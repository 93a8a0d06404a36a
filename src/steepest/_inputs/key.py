"""A column of labels: a category, an absorbed effect, a cluster, a group or a fold.

`read_key` makes one of any column, and is the only code that numbers labels.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, backend
from steepest._inputs import levels as _levels
from steepest._inputs import times
from steepest._inputs.times import Zone
from steepest._inputs.values import is_frame, is_missing

_RUN_ROWS = 1 << 14  # numpy indexes fastest by intp, and so many of those stay in the cache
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
        step = max(_RUN_ROWS, len(occurs))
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
        codes = _recoded(self.codes, places)
        return self._replace(levels=self.levels[occurs], codes=codes, all_occur=True)

    def reordered(self, order: Numbers) -> "Key":
        """The same labels, with `levels[order]` as the levels."""
        return self._replace(levels=self.levels[order], codes=_recoded(self.codes, order.argsort()))

    def in_order(self) -> "Key":
        """With the levels sorted, whatever order their type declares."""
        levels, places = _levels.ranks(self.levels)
        return self._replace(levels=levels, codes=_recoded(self.codes, places))

    def counted_from(self, first: int) -> Numbers:
        """The codes less `first`, if no row is missing."""
        if len(self.codes) <= _RUN_ROWS:
            return np.subtract(self.codes, first, dtype=np.int32)
        return _recoded(self.codes, np.arange(len(self.levels)) - first)

    def places_in(self, other: "Key") -> Numbers:
        """Each level's index among the levels of another key, -1 where it has none."""
        if self.parts or other.parts:
            return _places_of_combinations(self, other)
        return _levels.find(self.levels, self.zone, other.levels, other.zone, self.name)

    def among(self, other: "Key") -> Numbers:
        """Each row's index among the levels of another key, -1 where it has none."""
        return _recoded(self.codes, self.places_in(other))


def crossed(keys: Sequence[Key], name: str = "") -> Key:
    """a^b: a level for each combination that occurs, in sorted order. A gap in any is a gap."""
    first, *others = keys
    codes, parts = first.codes, [first.distinct()]
    for key in others:
        count = max(len(key.levels), 1)
        pairs = np.multiply(codes, count, dtype=np.int64) + key.codes
        gaps = np.minimum(codes, key.codes) < 0
        found = _with_gaps(_from_plain(pairs[~gaps]), gaps) if gaps.any() else _from_plain(pairs)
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
    return _recoded(both.codes[count:], places)


def joined(first: Key, second: Key) -> Key:
    """The rows of one and then of the other. Equal levels become one, and all are sorted."""
    if first.parts:
        pairs = crossed(list(map(joined, first.parts_by_level(), second.parts_by_level())))
        ours, theirs = np.split(pairs.codes, [len(first.levels)])
        codes = np.append(_recoded(first.codes, ours), _recoded(second.codes, theirs))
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
    codes = np.append(first.codes, _recoded(second.codes, places))
    return Key(first.name, levels, codes, zone=zone).in_order()


def read_key(column: Any, name: str = "") -> Key:
    """From an array, a list, or a series of pandas, Polars or Arrow."""
    if isinstance(column, Key):
        return column._replace(name=name)
    column = as_series(column)
    if isinstance(column, list | tuple):
        key = _from_objects(column)
    elif (plain := plain_values(column)) is not None:
        key = _from_plain(plain[0])._replace(zone=plain[1])
    elif not is_frame(column):
        key = _from_array(column)
    elif hasattr(column, "iloc"):
        key = _from_pandas(column)
    elif _is_of("polars", "Series", column):
        key = _from_polars(column)
    else:
        key = _from_arrow(column)
    return key._replace(name=name)


def as_series(column: Any) -> Any:
    """A library's array or index as its series, since numpy would round it or drop its type."""
    if type(column) in (np.ndarray, list):
        return column
    if _is_of("pyarrow", "Array", column):
        return sys.modules["pyarrow"].chunked_array([column])
    if _is_of("pandas", "Index", column) or _is_of(
        "pandas.api.extensions", "ExtensionArray", column
    ):
        return sys.modules["pandas"].Series(column)
    return column


def plain_values(column: Any) -> tuple[Numbers, Zone] | None:
    """A column of numbers or times as an array with its zone, unless a mask marks gaps in it."""
    column, zone = as_series(column), None
    if type(column) is np.ndarray:
        values = column
    elif _is_of("polars", "Series", column):
        kind = column.dtype
        is_number = kind.is_float() or (kind.is_integer() and not str(kind).endswith("128"))
        is_plain = is_number or str(kind).startswith(("Boolean", "Date", "Duration"))
        if not is_plain or column.null_count():
            return None
        values, zone = column.to_numpy(), getattr(kind, "time_zone", None)
    elif _is_of("pyarrow", "ChunkedArray", column):
        if not _is_plain_arrow(column.type) or column.null_count:
            return None
        values, zone = column.to_numpy(), getattr(column.type, "tz", None)
    elif hasattr(column, "iloc") and getattr(column.dtype, "tz", None) is not None:
        values, zone = column.dt.tz_convert(None).to_numpy(), times.zone_name(column.dtype.tz)
    elif isinstance(getattr(column, "dtype", None), np.dtype):
        if isinstance(column, np.ma.MaskedArray) and column.mask.any():
            return None
        values = np.asarray(column)
    else:
        return None
    if values.dtype.kind not in "biufmM":
        return None
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("=")), zone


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


def _is_of(library: str, kind: str, column: Any) -> bool:
    """Judged without importing the library."""
    return isinstance(column, getattr(sys.modules.get(library), kind, ()))


def _recoded(codes: Numbers, places: Numbers) -> Numbers:
    """places[codes] as int32, where -1 stays."""
    is_large = len(codes) > _RUN_ROWS
    if is_large and codes.dtype == np.int32 and np.array_equal(places, np.arange(len(places))):
        return codes
    table = np.empty(len(places) + 1, np.int32)
    table[:-1], table[-1] = places, -1
    return backend().recode(codes, table) if is_large else table.take(codes)


def _from_codes(codes: Numbers, values: Key, all_occur: bool = True) -> Key:
    """Rows that are indexes into the rows of `values`, or -1."""
    return values._replace(codes=_recoded(codes, values.codes), all_occur=all_occur)


def _from_categories(codes: Numbers, categories: Key, keep_order: bool = True) -> Key:
    """Those of a categorical type, which may be unused, repeated or missing."""
    if keep_order:
        present = categories.codes[categories.codes >= 0]
        categories = categories.reordered(np.unique(present, return_index=True)[1].argsort())
    return _from_codes(codes, categories, all_occur=False)._replace(declared=True)


def _with_gaps(present: Key, gaps: Numbers) -> Key:
    """The rows outside a mask, spread over all rows."""
    codes = np.full(len(gaps), -1, np.int32)
    codes[~gaps] = present.codes
    return present._replace(codes=codes)


def _from_plain(values: Numbers) -> Key:
    if values.dtype.kind in "fmM" and (gaps := np.isnan(values)).any():
        return _with_gaps(_from_plain(values[~gaps]), gaps)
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


def _from_array(column: Any) -> Key:
    if isinstance(column, np.ma.MaskedArray) and column.mask.any():
        return _with_gaps(read_key(column.compressed()), np.ma.getmaskarray(column))
    values = np.asarray(column)
    if values.dtype.kind in "US" and len(values):
        codes, distinct = backend().factorize(values)
        return _from_codes(codes, _from_distinct(distinct.tolist()))
    if values.dtype.kind in "cV":
        raise TypeError(f"a key must hold real numbers, text or dates, not {values.dtype}")
    return _from_objects(values if values.dtype == object else values.tolist())


def _from_objects(items: Sequence[Any] | Numbers) -> Key:
    """Most often they are text, with a few gaps."""
    objects = items if isinstance(items, np.ndarray) else _levels.as_objects(items)
    text = read_text(objects, _is_gap)
    return _from_any_objects(objects.tolist()) if text is None else text


def read_text(objects: Numbers, is_gap: Callable[[Any], bool]) -> Key | None:
    """None unless some of the objects are plain text, and all the others are gaps."""
    text = _from_text(objects)
    if not len(text.levels):
        return None
    others = objects[text.codes < 0].tolist()
    distinct = dict(zip(map(id, others), others, strict=True)).values()
    return text if all(map(is_gap, distinct)) else None


def _from_any_objects(items: Sequence[Any]) -> Key:
    try:
        index = dict.fromkeys(items, -1)
    except TypeError:
        raise _nested() from None
    present = [item for item in index if not _is_gap(item)]
    if any(map(times.is_zoned, present[:1])):  # Python equates the two passes of a repeated hour
        gaps = np.array(list(map(_is_gap, items)))
        values, zone = _levels.from_objects([item for item in items if not _is_gap(item)])
        if zone:
            return _with_gaps(_from_plain(values), gaps)._replace(zone=zone)
    index.update(zip(present, range(len(present)), strict=True))
    codes = np.fromiter(map(index.__getitem__, items), np.int32, len(items))
    return _from_codes(codes, _from_distinct(present))


def _from_text(column: Any) -> Key:
    codes, names = backend().factorize_text(column)
    return Key("", _levels.as_objects(names), codes, all_occur=True)


def _is_gap(item: Any) -> bool:
    return is_missing(item) or (isinstance(item, Hashable) and bool(item != item))


def _from_distinct(items: Sequence[Any]) -> Key:
    values, zone = _levels.from_objects(items)
    levels, places = _levels.ranks(values)
    return Key("", levels, places.astype(np.int32), all_occur=True, zone=zone)


def _nested() -> TypeError:
    return TypeError("a key holds lists or records; give each part a column of its own")


def _from_pandas(column: Any) -> Key:
    kind = column.dtype
    if kind.name == "category":
        categories = kind.categories
        if categories.inferred_type == "string":
            key = _from_names(column.array.codes, categories.tolist())
        else:
            key = _from_categories(column.array.codes, read_key(categories))
        return key._replace(ordered=bool(kind.ordered))
    storage = getattr(kind, "storage", "")
    if storage.startswith("pyarrow"):
        return read_key(column.array.__arrow_array__())
    if isinstance(kind, np.dtype) or storage == "python":
        return _from_array(np.asarray(column.array))
    codes, values = column.array.factorize()
    if kind.kind in "biuf" and hasattr(kind, "numpy_dtype"):
        return _from_codes(codes, read_key(values.to_numpy(kind.numpy_dtype)))
    return _from_codes(codes, _from_distinct(np.asarray(values, object).tolist()))


def _from_names(codes: Numbers, names: Sequence[str]) -> Key:
    """A categorical type that lists distinct text."""
    if len(codes) > _RUN_ROWS:
        codes = _recoded(codes, np.arange(len(names)))  # widens them on the pool
    return Key("", _levels.as_objects(names), codes.astype(np.int32, copy=False), declared=True)


def _from_polars(column: Any) -> Key:
    polars, kind = sys.modules["polars"], column.dtype
    if kind == polars.Object:
        return _from_objects(column.to_list())
    if kind.is_nested():
        raise _nested()
    if kind == polars.Enum:
        return _from_names(_physical_codes(column), kind.categories.to_list())._replace(
            ordered=True
        )
    if kind == polars.Categorical:  # all of them share one numbering, in the order of arrival
        numbers = _from_plain(_physical_codes(column))
        names = _from_text(column.gather(_a_row_of_each(numbers)).cast(polars.String))
        return _from_codes(numbers.codes, names)._replace(declared=True)
    if kind == polars.String:
        return _from_text(column)
    if column.null_count():
        return _with_gaps(read_key(column.drop_nulls()), column.is_null().to_numpy())
    return _from_objects(column.to_list())


def _physical_codes(column: Any) -> Numbers:
    """Of a categorical type of Polars, with -1 for a null."""
    physical = column.to_physical()
    if physical.null_count():
        physical = physical.cast(sys.modules["polars"].Int32).fill_null(-1)
    codes: Numbers = physical.to_numpy()
    return codes.view(np.int32) if codes.itemsize == 4 else codes.astype(np.int32)


def _a_row_of_each(key: Key) -> Numbers:
    """For levels that all occur, and no missing row."""
    rows, step = np.full(len(key.levels), -1), max(_RUN_ROWS, len(key.levels))
    for begin in range(0, len(key.codes), step):
        codes = key.codes[begin : begin + step]
        rows[codes.astype(np.intp)] = np.arange(begin, begin + len(codes))
        if rows.min() >= 0:
            break
    return rows


def _is_plain_arrow(kind: Any) -> bool:
    plain = ("int", "uint", "halffloat", "float", "double", "bool", "date", "timestamp", "duration")
    return str(kind).startswith(plain)


def _from_arrow(column: Any) -> Key:
    import pyarrow

    if not isinstance(column, pyarrow.ChunkedArray):
        column = pyarrow.chunked_array(column)
    if pyarrow.types.is_dictionary(column.type):
        return _from_dictionaries(column)
    if pyarrow.types.is_nested(column.type):
        raise _nested()
    if str(column.type) in ("string", "large_string", "string_view"):
        return _from_text(column)
    if _is_plain_arrow(column.type):
        return _with_gaps(read_key(column.drop_null()), column.is_null().to_numpy())
    return _from_objects(column.to_pylist())


def _from_dictionaries(column: Any) -> Key:
    """Each chunk has its own, which Arrow cannot unify if it holds a null."""
    import pyarrow

    dictionaries: list[Any] = []
    codes, start = [np.empty(0, np.int32)], 0
    for chunk in column.chunks:
        if not (dictionaries and dictionaries[-1].equals(chunk.dictionary)):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        own = _indices(chunk)
        codes.append(np.where(own < 0, own, own + start) if start else own)
    values = read_key(pyarrow.chunked_array(dictionaries, column.type.value_type))
    ordered = column.type.ordered
    return _from_categories(np.concatenate(codes), values, ordered)._replace(ordered=ordered)


def _indices(encoded: Any) -> Numbers:
    codes: Numbers = encoded.indices.cast("int32").fill_null(-1).to_numpy()
    return codes
