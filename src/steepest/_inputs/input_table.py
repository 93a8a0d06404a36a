"""Arrays, frames and mappings behind one interface, so that only the columns in use are read."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import DesignMatrix, Numbers, View, backend
from steepest._backend.chunks import ChunkedColumn, Piece, joined, view_of
from steepest._backend.skipping import skipping
from steepest._inputs import arrays
from steepest._inputs.key import Key
from steepest._inputs.key_reading import as_series, read_key
from steepest._inputs.terms import listing
from steepest._inputs.values import (
    Names,
    check_distinct,
    float16_eps,
    is_frame,
    is_missing,
    is_readable,
    is_sparse,
    is_xarray,
    may_be_rounded,
)


@dataclass(slots=True)
class InputTable:
    """Plain numbers as a `view`; else columns that are `unread`, or those that have been `read`."""

    names: Names
    rows: int
    width: int
    view: View | None = None
    unread: list[Any] | None = None
    read: Sequence[Piece | Key] | None = None
    source: Any = None  # what the user gave, if this is all of it
    skips: Numbers | None = None  # rows that the numbers in `read` still hold, but the keys do not

    @classmethod
    def of(cls, columns: Sequence[Piece | Key], names: Names, rows: int) -> "InputTable":
        numbers = [column for column in columns if not isinstance(column, Key)]
        view = view_of(numbers) if len(numbers) == len(columns) else None
        return cls(names, rows, len(columns), view, None, columns)

    @classmethod
    def without_columns(cls, rows: int) -> "InputTable":
        return cls(None, rows, 0, View.of(np.empty((rows, 0))))

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.view, DesignMatrix)

    def require_dense(self, purpose: str) -> None:
        if self.is_sparse:
            raise TypeError(
                f"X is a sparse matrix, but {purpose} need dense columns; pass X.toarray(), or "
                "make the products with scikit-learn's PolynomialFeatures, which keeps them sparse"
            )

    def select(self, positions: Sequence[int], categorical: Container[int] = ()) -> "InputTable":
        """These columns, read. At the positions known to be `categorical`, any value is a label."""
        if not len(positions):
            return InputTable.without_columns(self.rows)
        if self.unread is None and positions == range(self.width):
            return self
        self.require_dense("terms")
        names = self.names and tuple(self.names[j] for j in positions)
        if self.unread is not None:
            read = [self.unread[j] for j in positions]
            for i, j in enumerate(positions):
                if j in categorical:
                    read[i] = read_key(read[i], names[i] if names else f"x{j}")
                elif not is_readable(read[i]):
                    read[i] = _read(read[i], f"column {names[i] if names else j!r} of X")
            return InputTable.of(read, names, self.rows)
        if self.view is None or self.view.pieces or len(self.view.parts) > 1:
            columns = self._pieces()
            return InputTable.of([columns[j] for j in positions], names, self.rows)
        parts = tuple(self.view.parts[0][:, run] for run in _runs(positions))
        view = View(parts, self.rows, len(positions), None, self.view.eps)
        return InputTable(names, self.rows, len(positions), view)

    def without(self, hidden: Container[str | None]) -> "InputTable":
        """The other columns, read no further than they are."""
        kept = [j for j, name in enumerate(self.names or ()) if name not in hidden]
        if not self.names or len(kept) == self.width:
            return self
        if self.unread is None and kept:
            return self.select(kept)
        columns = self.unread or ()
        names = tuple(self.names[j] for j in kept)
        return InputTable(names, self.rows, len(kept), unread=[columns[j] for j in kept])

    def columns(self) -> list[Numbers | Key]:
        """The numbers as arrays, for which chunks are joined."""
        return [c.joined() if isinstance(c, ChunkedColumn) else c for c in self._pieces()]

    def _pieces(self) -> Sequence[Piece | Key]:
        if (skips := self.skips) is not None:
            stored, skip = self.stored_columns(), backend().skip_rows
            self.read = [c if isinstance(c, Key) else skip(joined(c), skips) for c in stored]
            self.skips = None
        return self.stored_columns()

    def stored_columns(self) -> Sequence[Piece | Key]:
        """Beside categories, the numbers are not copied, and so still hold the rows of `skips`."""
        if self.read is not None:
            return self.read
        assert self.view is not None
        if self.is_sparse:
            return list(self.view.block().T)
        return [column for part in self.view.parts for column in part.T]

    def column(self, j: int) -> View:
        """One that holds numbers."""
        if self.view is not None:
            return self.view.take_columns(j, j + 1)
        column = self.stored_columns()[j]
        assert not isinstance(column, Key)
        view = view_of([column])
        return view if self.skips is None else skipping(view, self.skips)

    def incomplete(self) -> Numbers:
        """A mask of the rows that have a missing value."""
        if not self.width:
            return np.zeros(self.rows, bool)
        if self.view is not None:
            return backend().nan_rows(self.view)
        numbers = [column for column in self._pieces() if not isinstance(column, Key)]
        flags = backend().nan_rows(view_of(numbers)) if numbers else np.zeros(self.rows, bool)
        for column in self._pieces():
            if isinstance(column, Key):
                flags |= column.codes < 0
        return flags

    def count_missing(self, rows: Numbers) -> list[int]:
        """How many values each column lacks, given the indexes of all the rows that lack any."""
        if isinstance(self.view, DesignMatrix) and self.width:
            _, columns, values = self.view.sparse[0].entries()
            counts: list[int] = np.bincount(columns[np.isnan(values)], None, self.width).tolist()
            return counts
        return [int(np.count_nonzero(_missing_at(column, rows))) for column in self._pieces()]

    def keeping(self, kept: Numbers, skips: Numbers) -> "InputTable":
        """The rows in this mask, of which `skips` lists the others. Numbers stay where they are."""
        rows = self.rows - len(skips)
        if isinstance(self.view, DesignMatrix):
            return InputTable(self.names, rows, self.width, self.view.take_rows(kept))
        if self.view is not None:
            return InputTable(self.names, rows, self.width, skipping(self.view, skips))
        columns = [c.take_rows(kept) if isinstance(c, Key) else c for c in self._pieces()]
        return InputTable(self.names, rows, self.width, read=columns, skips=skips)


def _missing_at(column: Piece | Key, rows: Numbers) -> Numbers:
    if isinstance(column, ChunkedColumn):
        return backend().nan_rows(view_of([column]).rows_at(rows))
    return column.codes[rows] < 0 if isinstance(column, Key) else np.isnan(column[rows])


def find_by_name(owner: str, wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    index = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in index]:
        if len(wanted) == 1 and "~" in absent[0]:
            advice = f"if that is a formula, it goes first, as in fit({absent[0]!r:.80}, df)"
        else:
            advice = f"it has {listing(names)}"
        raise ValueError(f"{owner} lacks {listing(absent)}; {advice}")
    if len(index) < len(names):
        check_distinct(list(filter(set(wanted).__contains__, names)), owner)
    return [index[name] for name in wanted]


def _runs(positions: Sequence[int]) -> list[slice]:
    """The positions as slices of neighbours."""
    runs: list[slice] = []
    for j in positions:
        if runs and runs[-1].stop == j:
            runs[-1] = slice(runs[-1].start, j + 1)
        else:
            runs.append(slice(j, j + 1))
    return runs


def read_table(X: Any, as_row: bool = False) -> InputTable:
    """1-D input is one column or, with `as_row`, one row. A mapping holds columns by name."""
    if isinstance(X, InputTable):  # its caller had to see the names before it could choose a reader
        return X
    table = _read_table(X, as_row)
    table.source = X
    return table


def _read_table(X: Any, as_row: bool) -> InputTable:
    if type(X) is not np.ndarray:
        if is_frame(X) and hasattr(type(X), "columns"):
            return _from_frame(X)
        if is_sparse(X):
            view = arrays.read_sparse(X, "X", as_row)
            return InputTable(None, view.rows, view.cols, view)
        if has_fields(X):
            return _from_fields(X)
        if is_xarray(X) and X.ndim == 2 and X.dims[1] in X.indexes:  # named columns
            return _from_frame(X.to_pandas())
        if is_frame(X) and not as_row:
            return _from_frame(X)
    array = arrays.as_numbers(X, "X")
    if array.ndim < 2:
        array = array.reshape((1, array.size) if as_row else (array.size, 1))
    elif array.ndim > 2:
        raise ValueError(f"X must be 1-D or 2-D, but has shape {array.shape}")
    m, n = array.shape
    integers = type(X) in (np.ndarray, np.ma.MaskedArray) and X.dtype.kind in "iu"
    if integers and may_be_rounded(array):
        return InputTable(None, m, n, unread=list(X.reshape(m, n).T))
    return InputTable(None, m, n, View((array,), m, n, eps=float16_eps(X)))


def read_rows(X: Any, as_row: bool) -> InputTable:
    """Rows that mix numbers and text, as a list or an array of objects."""
    if has_fields(X):
        return read_table(X)
    array = np.array(X.tolist() if np.ma.is_masked(X) else X, object)  # masked becomes None
    array = array.reshape((1, -1) if as_row else (-1, 1)) if array.ndim < 2 else array
    if array.ndim > 2:
        raise ValueError(f"X must be 1-D or 2-D, but has shape {array.shape}")
    return InputTable(None, len(array), array.shape[1], unread=list(array.T), source=X)


def target_names(y: Any) -> Names:
    if not is_frame(y):
        return None
    if hasattr(type(y), "columns"):
        return read_table(y).names
    name = getattr(y, "name", None)
    return None if name is None or name == "" else (str(name),)


def _from_frame(X: Any) -> InputTable:
    from steepest._inputs import frames

    if (whole := frames.read_whole(X)) is not None:
        return InputTable(frames.names_of(X), whole.rows, whole.cols, whole)
    names, rows, columns = frames.columns_of(X, "X")
    return InputTable(names, rows, len(columns), unread=columns)


def _from_mapping(X: Mapping[Any, Any]) -> InputTable:
    columns = [c if is_frame(c) else _as_column(c) for c in X.values()]
    if len(set(map(len, columns))) > 1 or any(getattr(c, "ndim", 1) != 1 for c in columns):
        raise ValueError("the columns of X must be 1-D and of one length")
    names = tuple(map(str, X))
    arrays.check_indexes({f"X[{name!r}]": c for name, c in zip(names, columns, strict=True)})
    return InputTable(names, len(columns[0]) if columns else 0, len(columns), unread=columns)


def has_fields(X: Any) -> bool:
    """Whether this is a mapping or a named tuple, or a list with one of those for each row."""
    is_rows = isinstance(X, list | tuple) and bool(X) and _fields(X[0]) is not None
    return is_rows or _fields(X) is not None


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, tuple) and (names := getattr(value, "_fields", None)):
        return dict(zip(names, value, strict=True))
    return value if isinstance(value, Mapping) else None


def _from_fields(X: Any) -> InputTable:
    columns = _fields(X)
    return _from_records(X) if columns is None else _from_mapping(columns)


def _from_records(records: Sequence[Any]) -> InputTable:
    """A mapping or a named tuple for each row. A name that a row lacks is a missing value."""
    rows = []
    for at, record in enumerate(records):
        if (row := _fields(record)) is None:
            first = "mapping" if isinstance(records[0], Mapping) else "named tuple"
            raise TypeError(f"row 0 of X is a {first}, but row {at} is a {type(record).__name__}")
        rows.append(row)
    names = dict.fromkeys(name for row in rows for name in row)
    return _from_mapping({name: [row.get(name) for row in rows] for name in names})


def boolean_columns(X: Any, table: InputTable) -> list[bool]:
    """A table's boolean columns are dummies. An array is numbers, whatever its type."""
    table.require_dense("degree and terms")  # which alone ask this
    if is_frame(X):
        from steepest._inputs import frames

        return frames.booleans(X)
    return list(map(_is_boolean, table.unread or ())) or [False] * table.width


def _is_boolean(column: Any) -> bool:
    values = np.asarray(column)
    if values.dtype != object:
        return bool(values.dtype == bool)
    return all(isinstance(v, bool | np.bool_) or is_missing(v) for v in values.tolist())


def _as_column(values: Any) -> Any:
    if hasattr(values, "null_count"):  # an array of Arrow
        return as_series(values)
    # As objects, a NaN in a list of text stays a NaN, and no integer is rounded.
    typed = isinstance(values, np.ndarray) or is_xarray(values)
    return np.atleast_1d(values if typed else np.array(values, object))


def _read(column: Any, label: str) -> Piece | Key:
    if isinstance(column, Key | ChunkedColumn):
        return column
    if not isinstance(column, np.ndarray):
        from steepest._inputs import frames

        in_place = frames.borrow(column, label)
        return frames.read(column, label) if in_place is None else in_place
    if column.dtype.kind == "U" and len(column):
        return read_key(column)
    if column.dtype.kind in "OT":
        items = column.tolist()
        has_text = any(issubclass(kind, str) for kind in set(map(type, items)))
        if has_text and all(isinstance(item, str) or is_missing(item) for item in items):
            return read_key(items)
    return arrays.as_numbers(column, label)
