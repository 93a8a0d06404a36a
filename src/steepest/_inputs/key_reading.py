"""A `Key` from a list, an array, or a series of pandas, Polars or Arrow."""

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from steepest._backend import Numbers, backend
from steepest._inputs import levels as _levels
from steepest._inputs import times
from steepest._inputs.key import RUN_ROWS, Key, from_plain, recoded, with_gaps
from steepest._inputs.times import Zone
from steepest._inputs.values import is_frame, is_missing, is_of


def read_key(column: Any, name: str = "") -> Key:
    if isinstance(column, Key):
        return column._replace(name=name)
    column = as_series(column)
    if isinstance(column, list | tuple):
        key = _from_objects(column)
    elif (plain := plain_values(column)) is not None:
        key = from_plain(plain[0])._replace(zone=plain[1])
    elif not is_frame(column):
        key = _from_array(column)
    elif hasattr(column, "iloc"):
        key = _from_pandas(column)
    elif is_of("polars", "Series", column):
        key = _from_polars(column)
    else:
        key = _from_arrow(column)
    return key._replace(name=name)


def as_series(column: Any) -> Any:
    """A library's array or index as its series, since numpy would round it or drop its type."""
    if type(column) in (np.ndarray, list):
        return column
    if is_of("pyarrow", "Array", column):
        return sys.modules["pyarrow"].chunked_array([column])
    if is_of("pandas", "Index", column) or is_of("pandas.api.extensions", "ExtensionArray", column):
        return sys.modules["pandas"].Series(column)
    return column


def plain_values(column: Any) -> tuple[Numbers, Zone] | None:
    """A column of numbers or times as an array with its zone, unless a mask marks gaps in it."""
    column, zone = as_series(column), None
    if type(column) is np.ndarray:
        values = column
    elif is_of("polars", "Series", column):
        kind = column.dtype
        is_number = kind.is_float() or (kind.is_integer() and not str(kind).endswith("128"))
        is_plain = is_number or str(kind).startswith(("Boolean", "Date", "Duration"))
        if not is_plain or column.null_count():
            return None
        values, zone = column.to_numpy(), getattr(kind, "time_zone", None)
    elif is_of("pyarrow", "ChunkedArray", column):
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


def _from_codes(codes: Numbers, values: Key, all_occur: bool = True) -> Key:
    """Rows that are indexes into the rows of `values`, or -1."""
    return values._replace(codes=recoded(codes, values.codes), all_occur=all_occur)


def _from_categories(codes: Numbers, categories: Key, keep_order: bool = True) -> Key:
    """Those of a categorical type, which may be unused, repeated or missing."""
    if keep_order:
        present = categories.codes[categories.codes >= 0]
        categories = categories.reordered(np.unique(present, return_index=True)[1].argsort())
    return _from_codes(codes, categories, all_occur=False)._replace(declared=True)


def _from_array(column: Any) -> Key:
    if isinstance(column, np.ma.MaskedArray) and column.mask.any():
        return with_gaps(read_key(column.compressed()), np.ma.getmaskarray(column))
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
            return with_gaps(from_plain(values), gaps)._replace(zone=zone)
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
    if len(codes) > RUN_ROWS:
        codes = recoded(codes, np.arange(len(names)))  # widens them on the pool
    return Key("", _levels.as_objects(names), codes.astype(np.int32, copy=False), declared=True)


def _from_polars(column: Any) -> Key:
    polars, kind = sys.modules["polars"], column.dtype
    if kind == polars.Object:
        return _from_objects(column.to_list())
    if kind.is_nested():
        raise _nested()
    if kind == polars.Enum:
        key = _from_names(_physical_codes(column), kind.categories.to_list())
        return key._replace(ordered=True)
    if kind == polars.Categorical:  # all of them share one numbering, in the order of arrival
        numbers = from_plain(_physical_codes(column))
        names = _from_text(column.gather(_a_row_of_each(numbers)).cast(polars.String))
        return _from_codes(numbers.codes, names)._replace(declared=True)
    if kind == polars.String:
        return _from_text(column)
    if column.null_count():
        return with_gaps(read_key(column.drop_nulls()), column.is_null().to_numpy())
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
    rows, step = np.full(len(key.levels), -1), max(RUN_ROWS, len(key.levels))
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
        return with_gaps(read_key(column.drop_null()), column.is_null().to_numpy())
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
