"""Read X, y and the weights as complete rows and their `Schema`. To `fit`, all is one chunk."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from steepest._backend import Numbers, View
from steepest._backend.matrix import FEW_TERMS
from steepest._inputs.categories import check_level_count
from steepest._inputs.encoding import Design
from steepest._inputs.formula import AS_VALUES, Spelling
from steepest._inputs.formula.learning import with_boolean_categories
from steepest._inputs.formula.variables import Evaluator
from steepest._inputs.key import Key
from steepest._inputs.rows import Labels, Rows, complete_rows, no_columns, select, target_names
from steepest._inputs.schema import NUMBERS, Column, DesignSettings, Schema, check_plain_text
from steepest._inputs.spellings import Arguments
from steepest._inputs.strays import check_no_row_numbers, copies_of_targets
from steepest._inputs.table import Table, boolean_columns, read_table
from steepest._inputs.terms import choose_terms
from steepest._inputs.values import check_distinct, is_readable

_MOST_UNIQUE_ROWS = 1_000  # beyond this, a stream would toil long before it judged such text


def read_plain(settings: DesignSettings, X: Any, y: Any) -> tuple[Design, View] | None:
    """A short cut for bare arrays in a few terms, whose design follows from their width alone."""
    if settings.terms is not None or settings.missing != "raise":
        return None
    if not (is_readable(X) and is_readable(y) and X.ndim in (1, 2) and X.size):
        return None
    matrix = X if X.ndim == 2 else X[:, None]
    rows, width = matrix.shape
    design = _plain_design(width, settings.degree, settings.intercept)
    return None if design is None else (design, View((matrix,), rows, width))


@lru_cache(maxsize=32)
def _plain_design(width: int, degree: int, intercept: bool) -> Design | None:
    if max(width, degree) > FEW_TERMS or math.comb(width + degree, degree) > FEW_TERMS:
        return None
    settings = DesignSettings(degree, None, intercept, "raise")
    schema = Schema(settings, None, width, range(width), None, (NUMBERS,) * width, None, ())
    return schema.design(rows=1)  # only text is judged by the number of rows


def read_chunk(
    settings: DesignSettings,
    known: Schema | None,
    given: Arguments,
    also_missing: Numbers | None = None,
) -> tuple[Schema | None, Rows]:
    """The rows, and their schema merged into the `known` one. It is None if no row counts.

    The reserved columns of X are no features, unless the terms name them. The rows that are
    `also_missing` count as incomplete.
    """
    X, y, weights, spelling, reserved, *_ = given
    table = given.table or read_table(X)
    if known is None and spelling.formula:
        formula = with_boolean_categories(spelling.formula, table, settings.intercept)
        spelling = spelling._replace(formula=formula)
    whole = table if spelling is AS_VALUES else _features(table, spelling, settings)
    if not whole.rows:
        # A dict or a Polars frame with no columns cannot tell its length.
        whole = no_columns(0 if whole.width else len(np.atleast_1d(y)))
        if not whole.rows:
            return None, complete_rows(whole, None, y, None, "raise")
    names, width = whole.names or None, whole.width
    if names:
        check_distinct(names, "X")
    positions: Sequence[int]
    here: Sequence[int]
    if known is None and spelling.formula:
        chosen = None if spelling.formula.is_plain else spelling.formula.terms
        here = positions = range(width)
    elif known is None:
        chosen, positions = choose_terms(names, width, settings.degree, settings.terms)
        if names and chosen is None:
            if reserved:
                positions = [j for j in positions if names[j] not in reserved]
            check_no_row_numbers(table, (names[j] for j in positions))
        here = positions
    else:
        here = known.locate(names, width, reserved)
        chosen, positions = known.chosen, known.positions
        names, width = known.names or names, known.width
    targets = tuple(t.name for t in spelling.targets) if spelling.targets else target_names(y)
    labels = None
    if settings.missing == "drop":
        labels = Labels([names[j] if names else f"x{j}" for j in positions], targets)
    rows = complete_rows(select(whole, here), X, y, weights, settings.missing, labels, also_missing)
    if not rows.weighted:
        return None, rows

    source, table, Y = table, rows.table, rows.Y
    columns = [NUMBERS] * table.width
    if table.view is None:
        columns = list(map(_describe, table.columns()))
    if (chosen is not None or settings.degree > 1) and not spelling.formula:
        booleans = boolean_columns(X, source)
        if source is not whole:
            by_name = dict(zip(source.names or (), booleans, strict=True))
            booleans = [by_name[name] for name in whole.names or ()]
        columns = [c._replace(boolean=booleans[j]) for c, j in zip(columns, here, strict=True)]
    if whole.names and table.width and not spelling.targets:
        for j in copies_of_targets(table, Y):
            columns[j] = columns[j]._replace(is_target=True)
    schema = Schema(
        settings, names, width, positions, chosen, tuple(columns), targets, Y.shape[1:], spelling
    )
    for j in schema.categories if table.view is None else ():
        levels, declared = columns[j].levels or (), columns[j].declared
        if not declared and len(levels) == table.rows > _MOST_UNIQUE_ROWS:
            check_plain_text(levels, table.rows, schema.label(j))
        check_level_count(levels, declared, schema.label(j))
    if known is None:
        return schema, rows
    order = known.locate_targets(targets, Y.shape[1:])
    if settings.missing == "raise":
        _check_values(known, table)
    return known.merge(schema), rows if order == sorted(order) else rows._replace(Y=Y[:, order])


def _features(table: Table, spelling: Spelling, settings: DesignSettings) -> Table:
    """A formula's variables, or else the table less its targets and weights."""
    if spelling.formula:
        return Evaluator(table, settings.missing == "raise").table(spelling.formula.variables)
    hidden = {target.name for target in spelling.targets or ()}
    asked = {str(key) for term in settings.terms or () for key in term}
    if both := hidden & asked:
        raise ValueError(f"terms names {min(both)!r}, which is the target")
    return table.without(hidden | ({spelling.weights} - asked))


def _describe(column: Numbers | Key) -> Column:
    if not isinstance(column, Key):
        return NUMBERS
    names = tuple(column.names())
    levels = tuple(itertools.compress(names, column.occurring()))
    return Column(levels, names if column.declared else levels, column.declared)


def _check_values(known: Schema, table: Table) -> None:
    """A category with no value in a chunk reads as numbers, but its fault is that it is missing."""
    for j in known.categories:
        column = table.columns()[j]
        if not isinstance(column, Key) and np.isnan(column).all():
            raise ValueError(
                f"X has only missing values in column {known.name(j)!r}; missing='drop' leaves "
                "incomplete rows out"
            )
