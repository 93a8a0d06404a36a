"""Rows whose columns are yet to be learnt: all those of a fit, or one chunk of a stream."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from steepest._backend import Numbers, View
from steepest._backend.matrix import FEW_TERMS
from steepest._inputs.arrays import as_targets
from steepest._inputs.categories import check_level_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.formula import (
    AS_VALUES,
    Spelling,
    column_names,
    plain_variables,
    read_weights,
)
from steepest._inputs.formula.compiled import with_boolean_categories, with_recurrences
from steepest._inputs.formula.parsing import parse
from steepest._inputs.formula.variables import Evaluator
from steepest._inputs.input_table import InputTable, boolean_columns, read_table, target_names
from steepest._inputs.key import Key
from steepest._inputs.key_columns import copies_in, names_in
from steepest._inputs.read import Columns
from steepest._inputs.schema import NUMBERS, Column, DesignSettings, Schema, check_plain_text
from steepest._inputs.strays import check_no_row_numbers, copies_of_targets
from steepest._inputs.terms import choose_terms
from steepest._inputs.values import check_distinct, is_readable

_MOST_UNIQUE_ROWS = 1_000  # beyond this, a stream would toil long before it judged such text


class SchemaReader:
    """A `Reader` for one call. It takes X and y, a table and a name, or a formula and a table.

    The rows of a chunk are matched with what is `known`, and get a dummy for every level, since
    the reference may yet turn up. A chunk may also have no row that counts, and then no schema.
    """

    def __init__(
        self,
        settings: DesignSettings,
        *,
        is_chunk: bool = False,
        known: Schema | None = None,
        why_no_absorb: str | None = None,
    ) -> None:
        self.settings, self.missing = settings, settings.missing
        self.is_chunk, self.known, self.why_no_absorb = is_chunk, known, why_no_absorb

    def read_bare(self, X: Any, y: Any) -> Dataset | None:
        """In a few terms, the design of bare arrays follows from their width alone."""
        degree, terms, intercept, missing, _ = self.settings
        if self.is_chunk or terms is not None or missing != "raise":
            return None
        if not (is_readable(X) and is_readable(y) and X.ndim in (1, 2) and X.size):
            return None
        matrix = X if X.ndim == 2 else X[:, None]
        rows, width = matrix.shape
        if (plain := _plain(width, degree, intercept)) is None:
            return None
        data = Dataset(View((matrix,), rows, width), as_targets(y, rows))
        data.schema, data.design = plain
        data.explain = partial(_explain, data.design, X, y)
        return data

    def find(self, X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Columns:
        if y is None:
            raise TypeError("pass X and y, a table and its target's name, or a formula and a table")
        formula, X, y = (X, y, None) if isinstance(X, str) else (None, X, y)
        if isinstance(X, str):
            raise TypeError("a formula needs a table beside it, as in fit('y ~ x', df)")
        table = read_table(X)
        reserved = _reserved(table, weights, keys)
        spelling, absorbed = self._spelling(table, formula, y, weights, reserved)
        keys = self._with_absorbed(keys, absorbed)
        if spelling.formula and self.known is None:
            coded = with_boolean_categories(spelling.formula, table, self.settings.intercept)
            spelling = spelling._replace(formula=coded)
        weights, values, names = read_weights(table, weights), y, target_names(y)
        if targets := spelling.targets:
            values = Evaluator(table, among=self.missing == "raise").targets(targets)
            if isinstance(y, list | tuple):
                values = values.reshape(len(values), len(targets))
            y, names = None, tuple(target.name for target in targets)

        self._candidates = (
            table if spelling is AS_VALUES else _features(table, spelling, self.settings)
        )
        if not self._candidates.rows:
            # A dict or a Polars frame with no columns cannot tell its length.
            rows = 0 if self._candidates.width else len(np.atleast_1d(values))
            self._candidates = InputTable.without_columns(rows)
            if not rows:
                return Columns(self._candidates, self._candidates, values, None, {})
        self._outline, self._places = self._choose(table, spelling, reserved)
        inputs = self._candidates.select(self._places)
        labels = (
            list(map(self._outline.name, range(inputs.width))) if self.missing == "drop" else None
        )
        return Columns(table, inputs, values, weights, keys, y, names, labels)

    def _spelling(
        self, table: InputTable, formula: str | None, y: Any, weights: Any, reserved: list[str]
    ) -> tuple[Spelling, Sequence[str]]:
        """Also the columns after a formula's bar. A stream compiles its formula only once."""
        weights = weights if isinstance(weights, str) else None
        if (names := column_names(y)) is not None:
            check_distinct(names, "y")
            return Spelling(plain_variables(names), weights), ()
        if formula is None:
            return AS_VALUES if weights is None else Spelling(weights=weights), ()
        if self.known is not None and self.known.spelling.targets:
            return self.known.spelling._replace(weights=weights), ()
        Evaluator(table)  # which refuses a table without names
        taken = reserved if weights is None else [*reserved, weights]
        parsed = parse(formula, table.names or (), taken)
        unnamed = (name for name in parsed.formula.sources if name not in parsed.named)
        check_no_row_numbers(table, unnamed)
        self.settings = self.settings.for_formula(parsed.intercept)
        compiled = with_recurrences(parsed.formula, table)
        return Spelling(parsed.targets, weights, compiled), parsed.absorbed

    def _with_absorbed(self, keys: Mapping[str, Any], named: Sequence[str]) -> Mapping[str, Any]:
        if not (named or "absorb" in keys):
            return keys
        if self.why_no_absorb:
            raise ValueError(self.why_no_absorb)
        if named and "absorb" in keys:
            raise ValueError("give the absorbed categories after the | or as absorb, not both")
        self.settings = self.settings._replace(intercept=True)  # the effects hold a constant
        return {"absorb": list(named), **keys}

    def _choose(
        self, table: InputTable, spelling: Spelling, reserved: Collection[str]
    ) -> tuple[Schema, Sequence[int]]:
        """A schema that knows only which columns are in use, and their places in this table."""
        settings, known = self.settings, self.known
        names, width = self._candidates.names or None, self._candidates.width
        if names:
            check_distinct(names, "X")
        if known is not None:
            places = known.locate(names, width, reserved)
            return replace(known, names=known.names or names, spelling=spelling), places
        if formula := spelling.formula:
            chosen = None if formula.is_plain else formula.terms
            places = range(width)
        else:
            chosen, places = choose_terms(names, width, settings.degree, settings.terms)
            if names and chosen is None:
                places = [j for j in places if names[j] not in reserved] if reserved else places
                check_no_row_numbers(table, (names[j] for j in places))
        return Schema(settings, names, width, places, chosen, (), None, (), spelling), places

    def encode(self, found: Columns, inputs: InputTable, data: Dataset) -> None:
        data.X = View.of(np.empty((inputs.rows, 0)))
        if not data.rows:
            if self.is_chunk:
                return
            if inputs.rows:
                raise ValueError("weights are all zero")
            raise data.gaps.no_rows_left() if data.gaps.rows else ValueError("X has no rows")
        schema = self._learn(found, inputs, data.Y)
        if (known := self.known) is not None:
            order = known.locate_targets(schema.target_names, schema.target_shape)
            data.Y = data.Y if order == sorted(order) else data.Y[:, order]
            if self.missing == "raise":
                _check_values(known, inputs)
            schema = known.merge(schema)
        data.schema = schema
        data.design = schema.stored if self.is_chunk else schema.design(data.rows)
        if not self.is_chunk:
            data.gaps.warn_of_losses(data.rows)
        data.X = data.design.encode(inputs, data.kept)
        y = found.given_y if data.design.spelling.targets else found.y
        data.explain = partial(_explain, data.design, found.table.source, y)

    def _learn(self, found: Columns, inputs: InputTable, Y: Numbers) -> Schema:
        """What the complete rows show of each column in use."""
        outline, names = self._outline, self._candidates.names
        columns = [NUMBERS] * inputs.width
        if inputs.view is None:
            columns = list(map(_describe, inputs.columns()))
        has_powers = outline.chosen is not None or self.settings.degree > 1
        if has_powers and not outline.spelling.formula:
            booleans = boolean_columns(found.table.source, found.table)
            if found.table is not self._candidates:
                by_name = dict(zip(found.table.names or (), booleans, strict=True))
                booleans = [by_name[name] for name in names or ()]
            pairs = zip(columns, self._places, strict=True)
            columns = [column._replace(boolean=booleans[j]) for column, j in pairs]
        if names and inputs.width and not outline.spelling.targets:
            for j in copies_of_targets(inputs, Y):
                columns[j] = columns[j]._replace(is_target=True)
        schema = outline.with_columns(tuple(columns), found.target_names, Y.shape[1:])
        for j in schema.categories if inputs.view is None else ():
            levels, declared = columns[j].levels or (), columns[j].declared
            if not declared and len(levels) == inputs.rows > _MOST_UNIQUE_ROWS:
                check_plain_text(levels, inputs.rows, schema.label(j))
            check_level_count(levels, declared, schema.label(j))
        return schema


@lru_cache(maxsize=32)
def _plain(width: int, degree: int, intercept: bool) -> tuple[Schema, Design] | None:
    if max(width, degree) > FEW_TERMS or math.comb(width + degree, degree) > FEW_TERMS:
        return None
    settings = DesignSettings(degree, None, intercept, "raise")
    schema = Schema(settings, None, width, range(width), None, (NUMBERS,) * width, None, ())
    return schema, schema.design(rows=1)  # only text is judged by the number of rows


def _explain(design: Design, X: Any, y: Any) -> None:
    DesignReader(design).explain(X, y)


def _reserved(table: InputTable, weights: Any, keys: Mapping[str, Any]) -> list[str]:
    """The columns that are keys or weights, and so no features unless a term names them."""
    has_copy = (
        weights is not None and not isinstance(weights, str) and _may_hold(table.source, weights)
    )
    reserved = copies_in([weights], table) if has_copy else []
    for given in keys.values():
        reserved += names_in(given, table) + copies_in(given, table)
    return reserved


def _may_hold(X: Any, weights: Any) -> bool:
    """pandas is slow to hand out its columns, so the name is looked for first."""
    if hasattr(type(X), "iloc") and hasattr(type(X), "columns"):
        return hasattr(weights, "columns") or getattr(weights, "name", None) in X.columns
    return not isinstance(X, np.ndarray)


def _features(table: InputTable, spelling: Spelling, settings: DesignSettings) -> InputTable:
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


def _check_values(known: Schema, table: InputTable) -> None:
    """A category with no value in a chunk reads as numbers, but its fault is that it is missing."""
    for j in known.categories:
        column = table.columns()[j]
        if not isinstance(column, Key) and np.isnan(column).all():
            raise ValueError(
                f"X has only missing values in column {known.name(j)!r}; missing='drop' leaves "
                "incomplete rows out"
            )
