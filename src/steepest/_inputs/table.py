"""Arrays and frames behind one face, so that only the columns in use are ever read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, View
from steepest._inputs import arrays


class Category(NamedTuple):
    levels: Sequence[str]
    codes: Numbers  # each row's index in `levels`, -1 where it is missing

    @classmethod
    def of(cls, numbers: Numbers) -> "Category":
        """Numbers as the levels that they spell."""
        values, codes = np.unique(numbers, return_inverse=True)
        return cls(list(map(level_name, values.tolist())), np.where(np.isnan(numbers), -1, codes))


def level_name(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value % 1 == 0 else value)


@dataclass(slots=True)
class Table:
    """Plain numbers as a `view`; else a `frame` not yet read, or the `read` columns of one."""

    names: arrays.Names
    rows: int
    width: int
    view: View | None = None
    frame: Any = None
    read: list[Numbers | Category] | None = None

    @classmethod
    def of(cls, columns: list[Numbers | Category], names: arrays.Names, rows: int) -> "Table":
        numbers = [column for column in columns if not isinstance(column, Category)]
        view = View.of(*numbers) if len(numbers) == len(columns) else None
        return cls(names, rows, len(columns), view, None, columns)

    def select(self, positions: Sequence[int]) -> "Table":
        """These columns, read."""
        if self.frame is None and positions == range(self.width):
            return self
        names = self.names and tuple(self.names[j] for j in positions)
        if self.frame is None:
            columns = self.columns()
            return Table.of([columns[j] for j in positions], names, self.rows)
        labels = self.frame.columns
        read = [_read(self.frame.get_column(labels[j])) for j in positions]
        return Table.of(read, names, self.rows)

    def columns(self) -> list[Numbers | Category]:
        if self.read is not None:
            return self.read
        assert self.view is not None
        return [column for part in self.view.parts for column in part.T]

    def binary(self) -> list[bool]:
        return [isinstance(c, Category) or c.dtype == bool for c in self.columns()]

    def incomplete(self) -> Numbers:
        flags = np.zeros(self.rows, bool)
        if self.view is not None:
            for rows, block in self.view.blocks():
                flags[rows] = np.isnan(block).any(axis=1)
        else:
            for column in self.columns():
                flags |= column.codes < 0 if isinstance(column, Category) else np.isnan(column)
        return flags

    def take_rows(self, kept: Numbers) -> "Table":
        rows = int(kept.sum())
        if self.view is not None:
            return Table(self.names, rows, self.width, self.view.take_rows(kept))
        columns = [
            Category(c.levels, c.codes[kept]) if isinstance(c, Category) else c[kept]
            for c in self.columns()
        ]
        return Table.of(columns, self.names, rows)


def read_table(X: Any, as_row: bool = False) -> Table:
    """1-D input is one column or, with `as_row`, one row. A mapping holds columns by name."""
    if as_row and hasattr(X, "to_frame") and hasattr(getattr(X, "index", None), "equals"):
        labelled = all(isinstance(label, str) for label in X.index)
        X = X.to_dict() if labelled else X.to_numpy()
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if arrays.is_frame(X) and not (as_row and not hasattr(type(X), "columns")):
        from steepest._inputs import frames

        if (block := frames.single_block(X)) is not None and X.columns.is_unique:
            return Table(tuple(map(str, X.columns.tolist())), len(block), block.shape[1], View.of(block))
        frame = frames.as_frame(X, "X")
        named = hasattr(type(X), "columns") or getattr(X, "name", None) not in (None, "")
        names = frames.names_of(frame) if named else None
        return Table(names, len(frame), len(frame.columns), frame=frame)
    array = arrays.as_numbers(X, "X")
    if array.ndim < 2:
        array = array.reshape((1, array.size) if as_row else (array.size, 1))
    elif array.ndim > 2:
        raise ValueError(f"X must be 1-D or 2-D, but has shape {array.shape}")
    half = getattr(X, "dtype", None) == np.float16
    m, n = array.shape
    return Table(None, m, n, View((array,), m, n, None, 2.0**-10 if half else None))


def _read(series: Any) -> Numbers | Category:
    from steepest._inputs import frames

    if not frames.is_text(series):
        return frames.numeric(series, "X")
    levels, codes = frames.codes_of(series)
    if not levels:
        return np.full(len(codes), np.nan)
    frames.check_is_category(series, levels, f"column {series.name!r} of X")
    return Category(list(map(level_name, levels)), codes.astype(np.intp))


def _from_mapping(X: Mapping[Any, Any]) -> Table:
    columns: list[Numbers | Category] = []
    lengths = set()
    for name, values in X.items():
        array = np.atleast_1d(values)
        lengths.add(array.shape)
        if array.dtype.kind == "U":
            levels, codes = np.unique(array, return_inverse=True)
            columns.append(Category(levels.tolist(), codes))
        else:
            columns.append(arrays.as_numbers(array, f"column {name!r} of X"))
    if len(lengths) != 1 or len(shape := lengths.pop()) != 1:
        raise ValueError("the columns of X must be 1-D and of one length")
    return Table.of(columns, tuple(map(str, X)), shape[0])
