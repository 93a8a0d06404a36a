"""Columns that become features only by an oversight: the target, and the numbers of the rows."""

import re
from collections.abc import Iterable

import numpy as np

from steepest._backend import Numbers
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


def copies_of_targets(table: InputTable, Y: Numbers) -> list[int]:
    """The columns that have the values of a column of Y. The first row rules out nearly all."""
    Y = Y.reshape(len(Y), -1)
    if table.view is None:
        first = [None if isinstance(c, Key) else float(c[0]) for c in table.columns()]
    else:
        first = [
            value for part in table.view.take_rows(slice(1)).parts for value in part[0].tolist()
        ]
    first_of_targets = set(Y[0].tolist())
    suspects = [j for j, value in enumerate(first) if value in first_of_targets]
    return [
        j
        for j in suspects
        if any(_is_same(table, j, Y[:, k]) for k in np.flatnonzero(Y[0] == first[j]))
    ]


def _is_same(table: InputTable, j: int, values: Numbers) -> bool:
    column = table.column(j)
    head = column.take_rows(slice(100)).parts[0][:, 0]
    return np.array_equal(head, values[:100]) and np.array_equal(column.parts[0][:, 0], values)
