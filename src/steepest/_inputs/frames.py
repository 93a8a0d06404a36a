"""pandas, Polars and Arrow data. Plain numeric columns are read in place, the rest by narwhals."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from narwhals import dependencies

from steepest._backend import Numbers, View, backend
from steepest._backend.chunks import Chunk, Piece, column_of
from steepest._inputs.categories import require_numbers
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key, read_text
from steepest._inputs.values import (
    Names,
    as_real_array,
    check_distinct,
    check_not_empty,
    date_advice,
    is_missing,
    is_of,
    is_readable,
    may_be_rounded,
    refuse_source,
)

Frame: TypeAlias = nw.DataFrame[Any]
Series: TypeAlias = nw.Series[Any]

# Polars and Arrow types that `to_numpy` gives as they are, with NaN for a null. Wrapping such a
# column in narwhals would cost ten times as much as reading it.
_PLAIN = {name: np.dtype(name.lower()) for name in ("Float64", "Float32", "Int64", "Int32")}
_PLAIN |= dict(zip(("double", "float", "int64", "int32"), _PLAIN.values(), strict=True))
_SMALL = ("Int8", "Int16", "UInt8", "UInt16", "UInt32")
_PLAIN_IF_COMPLETE = frozenset({*_SMALL, *map(str.lower, _SMALL), "Boolean", "bool"})
_POLARS_NUMBERS = {
    name: np.dtype(name.lower()) for name in ("Float64", "Float32", "Int64", "Int32", *_SMALL)
} | {"Boolean": np.dtype(bool)}
_SHORT = 8_000  # rows; copying that much of a column costs no more than taking it out
_SHORT_CHUNK = 4_096  # rows; shorter chunks cost less to join than to list
_MANY_COLUMNS = 16  # pandas hands out fewer one by one as quickly as it does together
_LEAST_SHARE = 2 / 3  # of the columns; to pick out each other one costs as much as to list three


def as_frame(data: Any, name: str) -> Frame:
    """An eager frame; a series is its one column."""
    refuse_source(data, name)
    if is_of("pyarrow", "RecordBatch", data):
        return nw.from_arrow(data, backend="pyarrow")
    try:
        frame = nw.from_native(data, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has columns of the same name: {error}") from None
    except TypeError:
        raise TypeError(
            f"{name} is a {type(data).__name__}; pass an array, or a pandas, Polars or Arrow table"
        ) from None
    if isinstance(frame, nw.Series):
        return (frame.alias(name) if frame.name in (None, "") else frame).to_frame()
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    return frame


def _is_pandas(data: Any) -> bool:
    library = dependencies.get_pandas()
    return library is not None and isinstance(data, (library.DataFrame, library.Series))


def is_series(data: Any) -> bool:
    return not hasattr(type(data), "columns")


def names_of(frame: Any) -> tuple[str, ...]:
    """Of a narwhals or pandas frame."""
    labels = frame.columns
    return tuple(map(str, labels if isinstance(labels, list) else labels.tolist()))


def split(data: Any, name: str) -> tuple[Names, int, list[Any]]:
    """The names, the number of rows, and each column as its own library's series."""
    if dependencies.is_pandas_index(data):
        data = data.to_frame() if data.nlevels > 1 else data.to_series()
    if _is_pandas(data) and not is_series(data):
        return names_of(data), len(data), [column for _, column in data.items()]
    if _is_pandas(data) or dependencies.is_into_series(data):
        label = getattr(data, "name", None)
        return None if label is None or label == "" else (str(label),), len(data), [data]
    frame = as_frame(data, name)
    if dependencies.is_polars_dataframe(data):
        columns = data.get_columns()
    elif frame.implementation.is_pyarrow():
        columns = frame.to_native().columns
    else:
        columns = [column.to_native() for column in frame.iter_columns()]
    return names_of(frame), len(frame), columns


def columns_of(data: Any, name: str) -> tuple[Names, int, list[Any]]:
    """As `split`, but a short pandas frame gives the numbers of each type at once, as arrays."""
    if not _is_pandas(data) or is_series(data) or len(data) > _SHORT:
        return split(data, name)
    if len(data.columns) < _MANY_COLUMNS:
        return split(data, name)
    by_type: dict[Any, list[int]] = {}
    for j, kind in enumerate(data.dtypes.tolist()):
        by_type.setdefault(kind if isinstance(kind, np.dtype) else None, []).append(j)
    groups = [places for kind, places in by_type.items() if _number_type(kind) is not None]
    groups = [places for places in groups if len(places) >= _MANY_COLUMNS // 2]
    if sum(map(len, groups)) < _LEAST_SHARE * len(data.columns):
        return split(data, name)
    read: dict[int, Numbers] = {}
    for places in groups:
        read.update(zip(places, data.take(places, axis=1).to_numpy().T, strict=True))
    columns = [read[j] if j in read else data.iloc[:, j] for j in range(len(data.columns))]
    return names_of(data), len(data), columns


def read_whole(data: Any) -> View | None:
    """A frame of plain numbers in one step, where that beats reading it column by column."""
    is_pandas = _is_pandas(data)
    if not (is_pandas or dependencies.is_polars_dataframe(data)) or is_series(data):
        return None
    if 0 in (shape := data.shape):
        return None
    if not is_pandas and ((in_place := _polars_in_place(data)) or shape[0] > _SHORT):
        return in_place
    if is_pandas and _is_one_array(data) and is_readable(block := data.to_numpy()):
        return View((block,), *shape)
    declared = data.dtypes.tolist() if is_pandas else list(map(type, data.dtypes))
    kinds = {kind: _number_type(kind) for kind in set(declared)}
    for kind in kinds.values():
        if kind is None:  # `None in` would not do, since numpy equates None with float64
            return None
    is_uniform = len(kinds) == 1 and isinstance(declared[0], np.dtype)
    if is_uniform and (shape[0] <= _SHORT or _shares_memory(data)):
        block = data.to_numpy()
        if not is_readable(block):
            block = as_real_array(block, "X")
        is_rounded = kinds[declared[0]].kind == "u" and may_be_rounded(block)
        return None if is_rounded else View((block,), *shape)
    if shape[0] > _SHORT:
        return None
    block = _pandas_floats(data, kinds) if is_pandas else data.to_numpy()
    codes = {kind.str[1:] for kind in kinds.values()}
    if codes & {"i8", "u8"} and may_be_rounded(block):
        return None
    if len(codes) == 1 or not codes & {"f4", "b1"}:
        return View.of(_in_own_type(block, kinds[declared[0]]))
    parts, start = [], 0
    for kind, run in groupby(map(kinds.get, declared)):
        stop = start + len(list(run))
        parts.append(_in_own_type(block[:, start:stop], kind))
        start = stop
    return View.of(*parts)


def _polars_in_place(frame: Any) -> View | None:
    """Columns that lie end to end, as those made from one array do."""
    try:
        block = frame.to_numpy(allow_copy=False)
    except RuntimeError:
        return None
    return View.of(block) if is_readable(block) and frame.to_series().dtype.is_numeric() else None


def _number_type(kind: Any) -> Any:
    """The numpy type of a pandas type or of a Polars class, or None unless it is a plain number."""
    if isinstance(kind, type):
        return _POLARS_NUMBERS.get(kind.__name__)
    kind = getattr(kind, "numpy_dtype", kind)  # of a type that masks its missing values
    is_plain = isinstance(kind, np.dtype) and (kind.kind in "biu" or kind.char in "fd")
    return kind if is_plain else None


def _pandas_floats(data: Any, kinds: Iterable[Any]) -> Any:
    """A frame or a series of these types as float64, with NaN where a value is missing."""
    if all(isinstance(kind, np.dtype) for kind in kinds):
        return data.to_numpy(np.float64)
    return data.to_numpy(np.float64, na_value=np.nan)


def _in_own_type(values: Numbers, kind: Any) -> Numbers:
    """Undo a conversion where it matters: float32 has its own rounding, and flags are dummies."""
    if kind.char == "f" or (kind.char == "?" and (values.dtype == kind or _is_complete(values))):
        return values.astype(kind, copy=False)
    is_integer = values.dtype.kind in "iu"
    return as_real_array(values if is_integer else values.astype(np.float64, copy=False), "X")


def _is_complete(values: Numbers) -> bool:
    return not np.isnan(values.astype(np.float64, copy=False)).any()


def _is_one_array(frame: Any) -> bool:
    """Whether pandas holds one numpy array. Its public `dtypes` takes longer than a small pass."""
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", ())
    return len(blocks) == 1 and all(type(block.values) is np.ndarray for block in blocks)


def _shares_memory(frame: Any) -> bool:
    """Whether pandas gives the values without copying them, as tried on the first row."""
    row = frame.iloc[:1]
    return np.may_share_memory(row.to_numpy(), row.to_numpy())


def _numeric_columns(data: Any, name: str) -> tuple[int, list[Numbers]]:
    names, rows, columns = split(data, name)
    labels = [f"column {label!r} of {name}" for label in names] if names else [name] * len(columns)
    return rows, list(map(require_numbers, map(read, columns, labels), labels))


def matrix_names(data: Any, name: str) -> tuple[str, ...]:
    is_listed = (_is_pandas(data) or dependencies.is_polars_dataframe(data)) and not is_series(data)
    return names_of(data) if is_listed else split(data, name)[0] or (name,)


def as_matrix(data: Any, name: str) -> View:
    if (whole := read_whole(data)) is not None:
        return whole
    rows, columns = _numeric_columns(data, name)
    check_not_empty(rows, len(columns), name)
    return View.of(*columns)


def as_numbers(data: Any, name: str) -> Numbers:
    """1-D from a series, 2-D from a frame."""
    if (whole := read_whole(data)) is not None:
        return whole.parts[0] if len(whole.parts) == 1 else np.hstack(whole.parts)
    rows, columns = _numeric_columns(data, name)
    if is_series(data) and len(columns) == 1:
        return columns[0]
    return np.array(columns).T if columns else np.empty((rows, 0))


def _type_of(column: Any) -> Any:
    return column.dtype if hasattr(type(column), "dtype") else column.type


def _nulls_in(column: Any) -> int:
    """Polars has a method for this, and Arrow a property."""
    return int(column.null_count() if callable(column.null_count) else column.null_count)


def _objects_in(column: Any) -> str:
    """What a pandas column of objects holds, apart from missing values."""
    return str(dependencies.get_pandas().api.types.infer_dtype(column))


def borrow(column: Any, label: str) -> Piece | None:
    """A long numeric series that has chunks or nulls, uncopied. None leaves it to `read`."""
    if len(column) <= _SHORT:
        return None
    chunks = _pandas_chunks(column.array) if _is_pandas(column) else _arrow_chunks(column)
    are_readable = all(is_readable(c.values) and c.values.flags.c_contiguous for c in chunks)
    if not (chunks and are_readable):
        return None
    return column_of(chunks, lambda: require_numbers(read(column, label), label))


def _pandas_chunks(array: Any) -> list[Chunk]:
    kinds = dependencies.get_pandas().arrays
    if isinstance(array, kinds.ArrowExtensionArray):
        return _arrow_chunks(array.__arrow_array__())
    if not isinstance(array, kinds.FloatingArray | kinds.IntegerArray):
        return []
    # The public ways to these two make copies.
    values, nulls = getattr(array, "_data", None), getattr(array, "_mask", None)
    if values is None or nulls is None:
        return []
    return [Chunk(values, ~np.packbits(nulls, bitorder="little") if nulls.any() else None)]


def _arrow_chunks(column: Any) -> list[Chunk]:
    """Of Polars or Arrow."""
    if is_of("pyarrow", "ChunkedArray", column):
        count = column.num_chunks
    elif dependencies.is_polars_series(column):
        count = column.n_chunks()
    else:
        return []
    dtype = _PLAIN.get(str(_type_of(column)))
    if (
        dtype is None
        or count * _SHORT_CHUNK > len(column)
        or (count == 1 and not _nulls_in(column))
    ):
        return []
    return [Chunk(*fields) for fields in backend().arrow_chunks(column, dtype)]


def read(column: Any, label: str) -> Numbers | Key:
    """A series as numbers, with NaN where one is missing, or as a category."""
    kind = _type_of(column)
    if isinstance(kind, np.dtype):
        values = column.to_numpy()
        if kind.kind == "O" and (text := read_text(values, is_missing)) is not None:
            return text
        if kind.kind == "O" and _objects_in(column) == "string":  # such as a subclass of str
            return _category(column)
        return as_real_array(values, label)
    if _is_pandas(column) and kind.name in ("category", "str", "string"):
        return _category(column)
    if _is_pandas(column):
        plain = _number_type(kind)
        if plain is not None and plain.kind == "f":
            return as_real_array(column.to_numpy(plain, na_value=np.nan), label)
        if plain is not None and not column.array.isna().any():
            return as_real_array(column.to_numpy(plain), label)
    elif (name := str(kind)) in _PLAIN or (name in _PLAIN_IF_COMPLETE and not _nulls_in(column)):
        if name.startswith("Float") and _nulls_in(column):  # Polars fills them quicker by itself
            column = column.fill_null(np.nan)
        return as_real_array(column.to_numpy(), label)

    series = nw.from_native(column, series_only=True)
    kind, nulls = series.dtype, series.null_count()
    if nulls == len(series):
        return np.full(nulls, np.nan)
    if kind.is_temporal():
        raise TypeError(date_advice(label))
    if kind in (nw.String, nw.Categorical, nw.Enum):
        return _category(column)
    if kind.is_decimal() or kind == nw.Int128 or (kind == nw.Boolean and nulls):
        series = series.cast(nw.Float64)
    elif kind.is_integer() and nulls:  # Arrow refuses a cast that rounds
        return np.where(series.is_null().to_numpy(), np.nan, series.fill_null(0).to_numpy())
    elif kind.is_nested():
        raise TypeError(f"{label} holds lists or records; give each number a column of its own")
    return as_real_array(series.to_numpy(), label)


def _category(column: Any) -> Numbers | Key:
    """A column without any value is numbers, all of them missing."""
    key = read_key(column)
    is_empty = not len(key.codes) or (key.codes[0] < 0 and key.codes.max() < 0)
    return np.full(len(key.codes), np.nan) if is_empty else key


def booleans(data: Any) -> list[bool]:
    """Which columns have a boolean type."""
    return list(map(_is_boolean, columns_of(data, "X")[2]))


def _is_boolean(column: Any) -> bool:
    kind = str(_type_of(column)).lower()
    if kind == "object" and _is_pandas(column):
        kind = _objects_in(column)
    return kind.startswith("bool")


def like(original: Any, values: Numbers, names: Sequence[str] | None = None) -> Any:
    """`values` in the same kind of frame or series as `original`, with its index."""
    if dependencies.is_pandas_index(original):
        original = original.to_frame() if original.nlevels > 1 else original.to_series()
    if _is_pandas(original):
        library = dependencies.get_pandas()
        if values.ndim == 1:
            return library.Series(values, index=original.index, name=original.name, copy=False)
        columns = original.columns if names is None else list(names)
        return library.DataFrame(values, index=original.index, columns=columns, copy=False)
    source = as_frame(original, "X")
    labels = list(source.columns if names is None else names)
    check_distinct(labels, "the result")
    matrix = np.asfortranarray(values.reshape(len(values), -1))
    if source.implementation.is_polars():  # slices of one series are quicker to make than series
        library, rows = dependencies.get_polars(), len(matrix)
        whole = library.Series(matrix.ravel("F"))
        columns = [whole.slice(j * rows, rows).alias(label) for j, label in enumerate(labels)]
        frame = nw.from_native(library.DataFrame(columns))
    else:
        frame = nw.from_numpy(matrix, labels, backend=source.implementation)
    if values.ndim == 2:
        return frame.to_native()
    return frame[labels[0]].alias(getattr(original, "name", "")).to_native()
