"""Columns that become features only by an oversight: the target, and the numbers of the rows."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from steepest._backend import View
from steepest._inputs.input_table import InputTable
from steepest._inputs.key import Key

# What pandas calls an index that it reads back from a CSV file, and Arrow one that it was given.
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


def check_no_row_numbers(table: InputTable, features: Iterable[str]) -> None:
    """`features` are the columns of the table that are in use although no term names them."""
    for name in features:
        if (not name or _INDEX_NAME.fullmatch(name)) and _holds_row_numbers(table, name):
            raise ValueError(
                f"the column {name!r} holds the row numbers that pandas wrote beside the table, "
                "as to_csv does without index=False; drop it, or name it in a formula or in terms "
                "if it is a feature"
            )


def _holds_row_numbers(table: InputTable, name: str) -> bool:
    assert table.names is not None
    if table.width == 1 or not table.rows:
        return False
    position = table.names.index(name)
    column = table.select([position]).columns()[0]
    if isinstance(column, Key) or not (np.floor(column) == column).all():
        return False
    # Polars and Arrow leave the name empty. That says less, so the values must say more.
    return bool(name) or (position == 0 and len(np.unique(column)) == table.rows)


def copies_of_targets(table: InputTable, Y: View) -> list[int]:
    """The columns that have the values of a column of Y. The first row rules out nearly all."""
    if table.view is None:
        columns = enumerate(table.stored_columns())
        first = [None if isinstance(c, Key) else _first_row(table.column(j))[0] for j, c in columns]
    else:
        first = _first_row(table.view)
    of_targets = _first_row(Y)
    distinct = set(of_targets)
    return [
        j
        for j, value in enumerate(first)
        if value in distinct
        and any(
            _is_same(table.column(j), Y.take_columns(k, k + 1))
            for k, target in enumerate(of_targets)
            if target == value
        )
    ]


def _first_row(view: View) -> list[Any]:
    is_plain = view.skips is None and view.pieces is None
    parts = view.parts if is_plain else view.take_rows(slice(1)).parts
    return [value for part in parts for value in part[0].tolist()]


def _is_same(a: View, b: View) -> bool:
    runs = slice(100), slice(None)
    return all(np.array_equal(a.take_rows(run).parts[0], b.take_rows(run).parts[0]) for run in runs)
