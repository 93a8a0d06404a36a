"""What kind of thing a value is, and its numbers as an array. No frame library is loaded."""

import datetime
import math
import numbers
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from steepest._backend import READABLE, Array, Numbers
from steepest._errors import NotInMemory
from steepest._inputs.engines import engine_of
from steepest._inputs.times import ZonedTimes

Names: TypeAlias = tuple[str, ...] | None

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64)
_COLLECTING = ("collect", "to_arrow_table", "to_table", "read_all")  # each engine has one


def is_readable(value: object) -> TypeGuard[Numbers]:
    """Whether this is a plain array that the passes can read as it is."""
    return type(value) is np.ndarray and value.dtype in READABLE and value.flags.aligned


class _Kind(NamedTuple):
    frame: bool
    sparse: bool
    xarray: bool
    source: bool


def _find_kind(kind: type) -> _Kind:
    xarray = hasattr(kind, "coords") and hasattr(kind, "to_series")
    marks = ("columns", "to_frame", "__arrow_c_stream__", "num_chunks")  # the last for pyarrow 15
    frame = kind is not ZonedTimes and not xarray and any(hasattr(kind, name) for name in marks)
    is_iterator = issubclass(kind, Iterator) and kind is not np.flatiter
    source = is_iterator or engine_of(kind) is not None
    return _Kind(frame, hasattr(kind, "tocsr") and hasattr(kind, "toarray"), xarray, source)


# A type is slow to say that it lacks an attribute, so it is asked only once.
_kind_of: Callable[[type], _Kind] = lru_cache(maxsize=64)(_find_kind)


def is_of(library: str, kind: str, value: object) -> bool:
    """Whether it is of a library's class, judged without importing the library."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def is_frame(value: object) -> bool:
    """Whether this is a data frame or a series, judged without importing any frame library."""
    return _kind_of(type(value)).frame


def is_sparse(value: object) -> bool:
    """Whether this is one of SciPy's sparse matrices or arrays, judged without importing SciPy."""
    return _kind_of(type(value)).sparse


def is_xarray(value: object) -> bool:
    return _kind_of(type(value)).xarray


def is_source(value: object) -> bool:
    """Whether this is a lazy query, a dataset of files or an iterator."""
    return _kind_of(type(value)).source


def split_formula(X: Any, y: Any) -> tuple[str | None, Any, Any]:
    """The formula, the table and the target. A formula stands first, and names its own target."""
    return (X, y, None) if isinstance(X, str) else (None, X, y)


def refuse_source(value: object, name: str) -> None:
    if not is_source(value):
        return
    calls = (f"Call its {method}()" for method in _COLLECTING if hasattr(type(value), method))
    advice = next(calls, "Join its items into one array or table")
    raise NotInMemory(
        f"{name} is a lazy source ({type(value).__name__}), but is needed in memory here. "
        f"{advice}, or work on a batch at a time. Only "
        "the table of steepest.fit, cross_validate and fit_groups, and of a model's predict, "
        "score and robust, may be lazy"
    )


def is_dask(value: object) -> bool:
    """Whether this is a Dask collection, or an xarray that holds one. Dask is not imported."""
    graph = getattr(type(value), "__dask_graph__", None)
    return graph is not None and (not hasattr(type(value), "coords") or graph(value) is not None)


def unmasked(values: Any) -> Any:
    """A masked value is a missing one."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "biufO" and values.mask.any():
        return np.where(values.mask, np.nan, values.data)
    return values


def may_be_rounded(values: Numbers) -> bool:
    """Whether these floats reach 2**53, from where neighbouring integers become one float."""
    return values.dtype.kind == "f" and bool((np.abs(values) >= np.float64(2**53)).any())


def as_real_array(value: Any, name: str) -> Numbers:
    """Anything but a frame, as an aligned array of a type that the passes read."""
    refuse_source(value, name)
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{name} is on a GPU, which is not supported; copy it to a numpy array")
    try:
        array = np.asarray(unmasked(value))
    except ValueError as error:
        if _is_from_scaler(value):
            raise ValueError(
                f"{name} is a tuple, as the scalers return; unpack it and pass its first part, as "
                "in X_norm, mu, sigma = zscore_normalize_features(X)"
            ) from None
        raise ValueError(f"{name} must be rectangular: its rows differ in length") from error
    if array.dtype.kind in "mM":
        raise TypeError(date_advice(name))
    if array.dtype.kind == "O":
        return _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "V": "records"}.get(array.dtype.kind, "text")
        if kind == "text" and not isinstance(value, np.ndarray):
            _from_objects(np.array(value, object), name)  # names the first text among numbers
        raise TypeError(f"{name} must hold real numbers, not {kind}")
    if is_readable(array):
        return array
    short_float = array.dtype.kind == "f" and array.itemsize <= 4
    with np.errstate(over="ignore"):
        return array.astype(np.float32 if short_float else np.float64)


def _is_from_scaler(value: Any) -> bool:
    """Whether it is a table with one or two statistics of its columns."""
    if not (isinstance(value, tuple) and len(value) in (2, 3)):
        return False
    table, *statistics = (getattr(part, "shape", None) for part in value)
    return table is not None and all(shape == table[1:] for shape in statistics)


def _from_objects(array: Numbers, name: str) -> Array:
    real = (numbers.Real, Decimal, np.bool_, type(None))  # None becomes NaN
    if not all(issubclass(kind, real) for kind in set(map(type, array.flat))):
        array = array.copy()
        for where, item in np.ndenumerate(array):
            if is_missing(item):
                array[where] = None
            elif isinstance(item, _TIMES) or hasattr(item, "to_timestamp"):
                raise TypeError(date_advice(name))
            elif not isinstance(item, real):
                what = f"the text {item!r:.40}" if isinstance(item, str) else f"{item!r:.40}"
                raise TypeError(f"{name} must hold real numbers, but has {what}{place(where)}")
    return array.astype(np.float64)


def is_missing(item: object) -> bool:
    """None, NaN, or pandas' NA."""
    if isinstance(item, float | np.floating):
        return math.isnan(item)
    return item is None or type(item).__name__ == "NAType"


def date_advice(label: str) -> str:
    return f"{label} holds dates or times; convert it to a number, such as days since a start date"


def float16_eps(X: Any) -> float | None:
    """The machine epsilon of float16, which widening it hides from a `View`."""
    return 2.0**-10 if isinstance(X, np.ndarray) and X.dtype.char == "e" else None


def place(index: Any, names: Names = None) -> str:
    """Where an entry lies, for the end of a message."""
    if len(index) == 2:
        return f" in row {index[0]}, column {repr(names[index[1]]) if names else index[1]}"
    return f" in row {index[0]}" if len(index) == 1 else ""


def check_not_empty(rows: int, cols: int, name: str) -> None:
    if not rows or not cols:
        raise ValueError(f"{name} has no {'columns' if rows else 'rows'}")


def check_distinct(names: Sequence[str], owner: str) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"{owner} has {count} columns called {name!r}; rename them")
