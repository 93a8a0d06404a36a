"""pandas, Polars and Arrow data, through narwhals. Numeric columns are read in place."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from steepest._backend import READABLE, Numbers, View
from steepest._inputs import arrays

Frame: TypeAlias = nw.DataFrame[Any]
Series: TypeAlias = nw.Series[Any]

_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*(\d[\d,_ ]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_DATE = re.compile(r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?")


def as_frame(data: Any, name: str) -> Frame:
    """An eager frame; a series is its one column."""
    try:
        frame = nw.from_native(data, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has columns of the same name: {error}") from None
    except TypeError:
        raise TypeError(f"{name} is a {type(data).__name__}, which cannot be read") from None
    if isinstance(frame, nw.Series):
        return (frame.alias(name) if frame.name in (None, "") else frame).to_frame()
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first, or see steepest.Accumulator")
    return frame


def names_of(frame: Frame) -> tuple[str, ...]:
    return tuple(map(str, frame.columns))


def single_block(data: Any) -> Numbers | None:
    """A pandas frame's values as one array, where that beats reading it column by column."""
    if not nw.dependencies.is_pandas_dataframe(data) or not data.size:
        return None
    kinds = set(data.dtypes.tolist())
    if len(kinds) > 1 or kinds.pop() not in READABLE:
        return None
    # Taking out a column costs about as much as copying this many rows of it.
    if len(data) > 20_000:
        owner = data.iloc[:, 0].to_numpy().base
        if getattr(owner, "size", 0) < data.size:
            return None
    return arrays.as_numbers(data.to_numpy(), "X")


def as_matrix(data: Any, name: str) -> tuple[View, tuple[str, ...]]:
    if (block := single_block(data)) is not None:
        return View.of(block), tuple(map(str, data.columns.tolist()))
    frame = as_frame(data, name)
    arrays.check_not_empty(len(frame), len(frame.columns), name)
    return View.of(*(numeric(column, name) for column in frame.iter_columns())), names_of(frame)


def as_numbers(data: Any, name: str) -> Numbers:
    """1-D from a series, 2-D from a frame."""
    if nw.dependencies.is_pandas_series(data) and data.dtype in READABLE:
        return arrays.as_numbers(data.to_numpy(), name)
    frame = as_frame(data, name)
    columns = [numeric(column, name) for column in frame.iter_columns()]
    if not hasattr(type(data), "columns"):
        return columns[0]
    return np.array(columns).T if columns else np.empty((len(frame), 0))


def is_text(column: Series) -> bool:
    return column.dtype in (nw.String, nw.Categorical, nw.Enum)


def numeric(column: Series, name: str) -> Numbers:
    """The column's numbers, with NaN where one is missing."""
    kind, label = column.dtype, f"column {column.name!r} of {name}"
    if kind.is_temporal():
        raise TypeError(_date_advice(label))
    if is_text(column) and column.null_count() < len(column):
        check_is_category(column, levels_of(column), label)
        raise TypeError(f"{label} holds text or categories, which only a feature of `fit` may")
    if kind == nw.Object:
        values = np.where(column.is_null().to_numpy(), np.array(None), column.to_numpy())
        return arrays.as_numbers(values, label)
    if not (kind.is_numeric() or kind == nw.Boolean):
        if column.null_count() == len(column):
            return np.full(len(column), np.nan)
        return arrays.as_numbers(column.to_numpy(), label)
    plain = kind.is_float() or not (kind.is_decimal() or kind == nw.Int128 or column.null_count())
    return arrays.as_numbers((column if plain else column.cast(nw.Float64)).to_numpy(), label)


def levels_of(column: Series) -> list[Any]:
    """The values that occur, in the order that the column declares, or else sorted."""
    present = column.drop_nulls().unique().to_list()
    declared: Sequence[Any] = ()
    if isinstance(column.dtype, nw.Enum):
        declared = column.dtype.categories
    elif column.dtype == nw.Categorical and column.implementation.is_pandas_like():
        declared = column.cat.get_categories().to_list()
    occurs = set(present)
    return [level for level in declared if level in occurs] or sorted(present, key=str)


def check_is_category(column: Series, levels: Sequence[Any], label: str) -> None:
    """Refuse plain text that is really numbers or dates."""
    if column.dtype != nw.String:
        return
    sample = [str(level) for level in levels[:: len(levels) // 1000 + 1]]
    numbers = [text for text in sample if _NUMBER.fullmatch(text)]
    if len(numbers) > 0.7 * len(sample):
        raise TypeError(
            f"{label} holds numbers stored as text, such as {numbers[0]!r}; convert it to a "
            "numeric type, or to a categorical type if they are codes"
        )
    if sum(bool(_DATE.fullmatch(text)) for text in sample) > 0.7 * len(sample):
        raise TypeError(_date_advice(label))


def _date_advice(label: str) -> str:
    return f"{label} holds dates or times; convert it to a number, such as days since a start date"


def codes_of(column: Series) -> tuple[list[Any], Numbers]:
    """`levels_of`, and each row's index among them, -1 where it is missing."""
    levels = levels_of(column)
    if not levels:
        return levels, np.full(len(column), -1)
    if column.implementation.is_pandas_like():
        native = column.to_native().astype("category").cat
        return levels, native.set_categories(levels).cat.codes.to_numpy()
    text = column.cast(nw.String)
    codes = text.replace_strict(list(map(str, levels)), range(len(levels)), return_dtype=nw.Int64)
    return levels, codes.fill_null(-1).to_numpy()


def like(original: Any, values: Numbers, names: Sequence[str] | None = None) -> Any:
    """`values` in the same kind of frame or series as `original`, with its index."""
    source = as_frame(original, "X")
    labels = list(source.columns if names is None else names)
    if source.implementation.is_pandas_like():
        library = nw.get_native_namespace(source)
        if values.ndim == 1:
            return library.Series(values, index=original.index, name=original.name, copy=False)
        columns = original.columns if names is None else labels
        return library.DataFrame(values, index=original.index, columns=columns, copy=False)
    columns = dict(zip(labels, values.reshape(len(values), -1).T, strict=True))
    frame = nw.from_dict(columns, backend=source.implementation)
    return (frame if values.ndim == 2 else frame[labels[0]]).to_native()
