"""The three spellings of the data: X and y, a table and a target's name, a formula and a table."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest._inputs.formula import (
    AS_VALUES,
    Spelling,
    column_names,
    plain_variables,
    read_weights,
)
from steepest._inputs.formula.learning import with_recurrences
from steepest._inputs.formula.parsing import parse
from steepest._inputs.formula.variables import Evaluator
from steepest._inputs.key_columns import copies_in, names_in
from steepest._inputs.strays import check_no_row_numbers
from steepest._inputs.table import Table, read_table
from steepest._inputs.values import check_distinct


class Arguments(NamedTuple):
    """The data, whichever way they were spelled."""

    X: Any  # the array or the table, as it was given
    y: Any  # values
    weights: Any  # values, or None
    spelling: Spelling = AS_VALUES
    reserved: Collection[str] = ()  # the columns that are keys or weights, and so no features
    intercept: bool = True  # False if a formula removes it
    absorbed: Sequence[str] = ()  # the columns after a formula's bar
    table: Table | None = None  # X, if it has been read

    @property
    def asked_y(self) -> Any:
        """For `Design.fail`, which can name the expression if it finds the target by itself."""
        return None if self.spelling.targets else self.y


def resolve(
    X: Any,
    y: Any,
    weights: Any = None,
    keys: Sequence[Any] = (),
    missing: str = "raise",
    known: Spelling | None = None,
    folds: Any = None,
) -> Arguments:
    """`keys` are the arguments, such as `absorb`, that may name or hold columns of X.

    A stream passes the spelling that it has `known`, so that its formula is compiled once.
    """
    text, names = (X, None) if isinstance(X, str) else (None, column_names(y))
    if y is None:
        raise TypeError("pass X and y, a table and its target's name, or a formula and a table")
    X = X if text is None else y
    reserved = copies_in([weights], X) if _may_be_a_column(weights, X) else []
    for key in (*keys, folds):
        if key is not None:
            reserved += names_in(key, X) + copies_in(key, X)
    if text is None and names is None and not isinstance(weights, str):
        return Arguments(X, y, weights, reserved=reserved)
    if isinstance(X, str):
        raise TypeError("a formula needs a table beside it, as in fit('y ~ x', df)")
    table = read_table(X)
    evaluator = Evaluator(table, among=missing == "raise")
    spelling = Spelling(weights=weights if isinstance(weights, str) else None)
    given = Arguments(X, y, read_weights(table, weights), spelling, reserved, table=table)
    if text is None and names is None:
        return given
    if names is not None:
        check_distinct(names, "y")
        targets, formula = plain_variables(names), None
    elif known is not None and known.targets:
        targets, formula = known.targets, known.formula
    else:
        taken = reserved if spelling.weights is None else [*reserved, spelling.weights]
        parsed = parse(str(text), table.names or (), taken)
        unnamed = (name for name in parsed.formula.sources if name not in parsed.named)
        check_no_row_numbers(table, unnamed)
        targets, formula = parsed.targets, with_recurrences(parsed.formula, table)
        given = given._replace(intercept=parsed.intercept, absorbed=parsed.absorbed)
    Y = evaluator.targets(targets)
    Y = Y.reshape(len(Y), len(targets)) if isinstance(y, list | tuple) and names else Y
    return given._replace(y=Y, spelling=Spelling(targets, spelling.weights, formula))


def _may_be_a_column(weights: Any, X: Any) -> bool:
    """pandas is slow to hand out its columns, so the name is looked for first."""
    if weights is None or isinstance(weights, str) or isinstance(X, np.ndarray):
        return False
    if hasattr(type(X), "iloc") and hasattr(type(X), "columns"):
        return hasattr(weights, "columns") or getattr(weights, "name", None) in X.columns
    return True
