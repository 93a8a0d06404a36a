"""pandas, Polars and Arrow data. Plain numeric columns are read in place, the rest by narwhals."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from narwhals import dependencies

from steepest._backend import READABLE, Numbers, View
from steepest._inputs.categories import require_numbers
from steepest._inputs.key import Key, read_key
from steepest._inputs.values import (
    Names,
    as_real_array,
    check_distinct,
    check_not_empty,
    date_advice,
    may_be_rounded,
)

Frame: TypeAlias = nw.DataFrame[Any]
Series: TypeAlias = nw.Series[Any]

# Polars and Arrow types that `to_numpy` gives as they are, with NaN for a null. Wrapping such a
# column in narwhals would cost ten times as much as reading it.
_PLAIN = frozenset({"Float64", "Float32", "Int64", "Int32", "double", "float", "int64", "int32"})
_LIKE_FLOAT64 = frozenset(map(np.dtype, ("f8", "i8", "i4", "u1")))  # with its rounding noise
_INT64 = np.dtype(np.int64)
_SHORT = 8_000  # rows; copying that much of a column costs no more than taking it out


def as_frame(data: Any, name: str) -> Frame:
    """An eager frame; a series is its one column."""
    if _is_arrow(data, "RecordBatch"):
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
        raise TypeError(f"{name} is a lazy frame; collect it first, or see steepest.Accumulator")
    return frame


def _is_arrow(data: Any, kind: str) -> bool:
    return isinstance(data, getattr(dependencies.get_pyarrow(), kind, ()))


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


def single_block(data: Any) -> Numbers | None:
    """A frame's values as one array, where that beats reading it column by column."""
    is_pandas = _is_pandas(data)
    if not is_pandas and dependencies.is_polars_dataframe(data):
        plain = 0 < len(data) <= _SHORT and set(data.dtypes) == {dependencies.get_polars().Float64}
        return data.to_numpy() if plain else None
    if not is_pandas or is_series(data) or 0 in (shape := data.shape):
        return None
    is_short, kinds = shape[0] <= _SHORT, set(data.dtypes.tolist())
    if is_short and kinds <= _LIKE_FLOAT64:
        block = as_real_array(data.to_numpy(np.float64), "X")
        if _INT64 not in kinds or not may_be_rounded(block):
            return block
    if len(kinds) > 1 or kinds.pop() not in READABLE:
        return None
    if not is_short and not _is_one_array(data):
        return None
    return as_real_array(data.to_numpy(), "X")


def _is_one_array(frame: Any) -> bool:
    """Whether pandas gives the values without copying them, as tried on the first row."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())


def _numeric_columns(data: Any, name: str) -> tuple[Names, int, list[Numbers]]:
    names, rows, columns = split(data, name)
    labels = [f"column {label!r} of {name}" for label in names] if names else [name] * len(columns)
    return names, rows, list(map(require_numbers, map(read, columns, labels), labels))


def as_matrix(data: Any, name: str) -> tuple[View, tuple[str, ...]]:
    if (block := single_block(data)) is not None:
        return View.of(block), names_of(data)
    names, rows, columns = _numeric_columns(data, name)
    check_not_empty(rows, len(columns), name)
    return View.of(*columns), names or (name,)


def as_numbers(data: Any, name: str) -> Numbers:
    """1-D from a series, 2-D from a frame."""
    if (block := single_block(data)) is not None:
        return block
    _, rows, columns = _numeric_columns(data, name)
    if is_series(data) and len(columns) == 1:
        return columns[0]
    return np.array(columns).T if columns else np.empty((rows, 0))


def _type_of(column: Any) -> Any:
    return column.dtype if hasattr(type(column), "dtype") else column.type


def _objects_in(column: Any) -> str:
    """What a pandas column of objects holds, apart from missing values."""
    return str(dependencies.get_pandas().api.types.infer_dtype(column))


def read(column: Any, label: str) -> Numbers | Key:
    """A series as numbers, with NaN where one is missing, or as a category."""
    kind = _type_of(column)
    if isinstance(kind, np.dtype):
        if kind.kind == "O" and _objects_in(column) == "string":
            return _category(column)
        return as_real_array(column.to_numpy(), label)
    if _is_pandas(column) and kind.name in ("category", "str", "string"):
        return _category(column)
    if not _is_pandas(column) and str(kind) in _PLAIN:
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
    columns = split(data, "X")[2]
    kinds = (str(_type_of(column)).lower() for column in columns)
    return [
        (_objects_in(column) if kind == "object" and _is_pandas(column) else kind).startswith(
            "bool"
        )
        for column, kind in zip(columns, kinds, strict=True)
    ]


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
    frame = nw.from_numpy(matrix, labels, backend=source.implementation)
    if values.ndim == 2:
        return frame.to_native()
    return frame[labels[0]].alias(getattr(original, "name", "")).to_native()
