"""A source is a table that is read a batch at a time: a lazy query, files, or an iterator."""

import inspect
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from typing import Any, Protocol, TypeAlias

import numpy as np

from steepest._inputs.engines import Batches, engine_of
from steepest._inputs.formula import column_names
from steepest._inputs.in_use import InUse
from steepest._inputs.input_table import find_by_name, has_fields, read_table
from steepest._inputs.key_columns import columns_called
from steepest._inputs.values import is_frame, is_source

_BATCH_NUMBERS = 1 << 23  # 64 MB, beside which the fixed cost of a batch is slight
_FEWEST_ROWS, _MOST_ROWS = 1 << 12, 1 << 20  # of a batch
_AGAIN = "make a new one, or pass a LazyFrame, a DuckDB relation or a pyarrow Dataset"
_END: Any = object()

# By id, the iterators that a call began and did not finish. Most cannot tell that themselves.
_begun: dict[int, Any] = {}


class _Query(Protocol):
    def explain(self) -> str: ...


Lazy: TypeAlias = _Query | Iterator[Any]  # pyarrow has no annotations


def check_named(**arguments: Any) -> None:
    """Beside a source, an argument with a value for each row must be one of its columns."""
    for role, given in arguments.items():
        if given is not None and column_names(given) is None:
            raise TypeError(
                f"with a lazy source, {role} must name its columns, and not be a "
                f"{type(given).__name__}: a source may give its rows in any order, so values "
                "from elsewhere cannot be matched with them"
            )


class LazySource:
    """Make one for each call. That reads no rows, but for the first table of a plain iterator."""

    def __init__(self, given: Any) -> None:
        self._given, self._engine = given, engine_of(type(given))
        self.is_repeatable = self._engine is not None and self._engine.is_repeatable
        self._first: list[Any] = []
        self._is_read = False
        if not self.is_repeatable and (id(given) in _begun or _has_moved(given)):
            raise ValueError(
                f"the iterator is used up, or partly so, and is read only once; {_AGAIN}"
            )
        if self._engine is not None:
            self.names = tuple(self._engine.names(given))
            return
        _note_begun(given)
        if (first := next(given, _END)) is _END:
            raise self._no_rows()
        self._first.append(first)
        self.names = read_table(_checked(first)).names or ()

    def batches(self, columns: InUse | None = None) -> Batches:
        """One pass, as tables in memory that have at least these columns, and at least one row.

        Close it when done. A source without rows is an error.
        """
        if not self.is_repeatable:
            if self._is_read:
                raise ValueError(f"this takes two passes, but an iterator is read once; {_AGAIN}")
            _note_begun(self._given)
        self._is_read, is_empty = True, True
        with closing(self._tables(columns or InUse(self.names))) as tables:
            for table in tables:
                if rows_in(table):
                    is_empty = False
                    yield table
        _begun.pop(id(self._given), None)
        if is_empty:
            raise self._no_rows()

    def _tables(self, columns: InUse) -> Batches:
        if self._engine is None:
            yield _copied(self._first.pop())
            yield from map(_copied, map(_checked, self._given))
            return
        wanted = [part for name in columns.read for part in columns_called(name, self.names)]
        find_by_name("the table", wanted, self.names)
        read, blank = set(wanted or self.names[:1]), set(columns.blank)
        projection = {name: name in read for name in self.names if name in read or name in blank}
        rows = min(max(_BATCH_NUMBERS // max(len(read), 1), _FEWEST_ROWS), _MOST_ROWS)
        yield from self._engine.batches(self._given, projection, rows)

    def _no_rows(self) -> ValueError:
        if self.is_repeatable:
            return ValueError("the source has no rows")
        return ValueError(f"the iterator has no rows, or is used up; {_AGAIN}")


def rows_in(table: Any) -> int:
    return len(table) if is_frame(table) else read_table(table).rows


def _checked(table: Any) -> Any:
    is_frame_in_memory = (
        is_frame(table) and hasattr(type(table), "columns") and not is_source(table)
    )
    if not (is_frame_in_memory or has_fields(table)):
        raise TypeError(
            f"an iterator must give tables with named columns, not a {type(table).__name__}; "
            "steepest.Accumulator takes chunks of arrays"
        )
    return table


def _copied(table: Any) -> Any:
    """An iterator may refill the arrays of one table for the next, while the first is in use."""
    if isinstance(table, Mapping):
        return {name: _copied_column(column) for name, column in table.items()}
    # The tables of Polars and Arrow never change, but their numbers may lie in such arrays.
    kind = type(table)
    if hasattr(kind, "get_columns"):
        return kind(list(map(_copied_column, table.get_columns())))
    if hasattr(kind, "from_arrays"):
        return kind.from_arrays(list(map(_copied_column, table.columns)), schema=table.schema)
    return deepcopy(table)


def _copied_column(column: Any) -> Any:
    if hasattr(type(column), "gather"):  # of Polars
        return column.gather(np.arange(len(column))) if column.dtype.is_numeric() else column
    if hasattr(type(column), "null_count"):  # of Arrow
        types = sys.modules["pyarrow"].types
        is_number = types.is_integer(column.type) or types.is_floating(column.type)
        return column.take(np.arange(len(column))) if is_number else column
    return column.copy() if hasattr(column, "copy") else column


def _has_moved(iterator: Any) -> bool:
    """Whether it is known to have given something already."""
    if inspect.isgenerator(iterator):
        return inspect.getgeneratorstate(iterator) != inspect.GEN_CREATED
    if isinstance(iterator, type(iter([])) | type(iter(()))):
        return iterator.__reduce__()[2:] != (0,)  # its position, unless it has ended
    return bool(getattr(iterator, "_currow", 0))  # of pandas.read_csv


def _note_begun(iterator: Any) -> None:
    key = id(iterator)
    if type(iterator).__weakrefoffset__:
        _begun[key] = weakref.ref(iterator, lambda _: _begun.pop(key, None))
    elif not _has_moved(iterator):
        _begun[key] = iterator  # kept, so that no other object gets its id
