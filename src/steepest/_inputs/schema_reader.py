"""Rows whose columns are yet to be learnt: all those of a fit, or one chunk of a stream."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from steepest._backend import View, backend
from steepest._backend.chunks import Piece
from steepest._backend.matrix import FEW_TERMS
from steepest._inputs.arrays import as_targets, bare_view
from steepest._inputs.categories import check_level_count
from steepest._inputs.column_means import measure_columns
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import DROP_HINT, Design
from steepest._inputs.formula import (
    AS_VALUES,
    Spelling,
    column_names,
    plain_variables,
    read_weights,
)
from steepest._inputs.formula.compiled import with_boolean_categories, with_unmet_texts
from steepest._inputs.formula.learning import learnt
from steepest._inputs.formula.parsing import parse
from steepest._inputs.formula.variables import Evaluator
from steepest._inputs.input_table import InputTable, boolean_columns, read_table, target_names
from steepest._inputs.key import Key
from steepest._inputs.key_columns import copies_in, names_in
from steepest._inputs.schema import NUMBERS, Column, DesignSettings, Schema, check_plain_text
from steepest._inputs.strays import check_no_row_numbers, copies_of_targets
from steepest._inputs.table_reader import Columns, TableReader
from steepest._inputs.terms import choose_terms
from steepest._inputs.values import check_distinct, is_readable, split_formula

_NO_WEIGHT = "weights are all zero"
_MOST_UNIQUE_ROWS = 1_000  # beyond this, a stream would toil long before it judged such text


@dataclass(slots=True)
class _ColumnChoice:
    """What `SchemaReader.find` decides from the names alone, and `encode` builds on."""

    candidates: InputTable  # a formula's variables, or the table less its targets and weights
    places: Sequence[int]  # of the columns in use, among those
    outline: Schema  # with no account yet of what the columns hold


class SchemaReader(TableReader):
    """It takes X and y, a table and a name, or a formula and a table.

    The rows of a chunk are matched with what is `known`, and get a dummy for every level, since
    the reference may yet turn up. A chunk may also have no row that counts, and then no schema.
    With `own_rows`, a row that has any of the targets is not dropped, and Y keeps its NaN.
    """

    def __init__(
        self,
        settings: DesignSettings,
        *,
        is_chunk: bool = False,
        known: Schema | None = None,
        why_no_absorb: str | None = None,
        own_rows: bool = False,
    ) -> None:
        self.settings, self.missing = settings, settings.missing
        self.is_chunk, self.known, self.why_no_absorb = is_chunk, known, why_no_absorb
        self.own_rows = own_rows

    def read_plain(self, X: Any, y: Any, weights: Any) -> Dataset | None:
        """In a few terms, the design of bare arrays follows from their width alone.

        A chunk must have the very schema that is known.
        """
        degree, terms, intercept, missing, _ = self.settings
        if terms is not None or missing != "raise" or (self.is_chunk and self.known is None):
            return None
        if (view := bare_view(X)) is None or not is_readable(y):
            return None
        if (plain := _plain(view.cols, degree, intercept, y.shape[1:])) is None:
            return None
        if self.known is not None and self.known != plain[0]:
            return None
        data = Dataset(view, as_targets(y, view.rows))
        if weights is not None:
            if not is_readable(weights):
                return None
            data.weigh(weights, view.rows)
            if not (data.rows or self.is_chunk):
                raise ValueError(_NO_WEIGHT)
        data.schema, data.design = plain
        if (known := self.known) is not None:
            data.schema, data.design = known, known.stored
        data.explain = partial(_explain, data.design, X, y)
        return data

    def find(self, X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Columns:
        if y is None:
            raise TypeError("pass X and y, a table and its target's name, or a formula and a table")
        formula, X, y = split_formula(X, y)
        if isinstance(X, str):
            raise TypeError("a formula needs a table beside it, as in fit('y ~ x', df)")
        table = read_table(X)
        reserved = _reserved(table, weights, keys)
        spelling, settings, absorbed = self._spelling(table, formula, y, weights, reserved)
        if absorbed or "absorb" in keys:
            keys = self._with_absorbed(keys, absorbed)
            settings = settings._replace(intercept=True)  # the effects hold a constant
        if spelling.formula and self.known is None:
            coded = with_boolean_categories(spelling.formula, table, settings.intercept)
            spelling = spelling._replace(formula=coded)
        if spelling.formula and (self.known is None or self.known.spelling.unmet):
            spelling = with_unmet_texts(spelling, table)
        weights, values, names = read_weights(table, weights), y, target_names(y)
        if targets := spelling.targets:
            values = Evaluator(table, among=self.missing == "raise").targets(targets)
            if isinstance(y, list | tuple):
                values = values.reshape(len(values), len(targets))
            y, names = None, tuple(target.name for target in targets)

        candidates = table if spelling is AS_VALUES else _features(table, spelling, settings)
        if not candidates.rows:
            # A dict or a Polars frame with no columns cannot tell its length.
            rows = 0 if candidates.width else len(np.atleast_1d(values))
            candidates = InputTable.without_columns(rows)
            if not rows:
                return Columns(candidates, candidates, values, None, {})
        outline, places = self._choose(table, candidates, spelling, settings, reserved)
        inputs, choice = candidates.select(places), _ColumnChoice(candidates, places, outline)
        labels = list(map(outline.name, range(inputs.width))) if self.missing == "drop" else None
        found = Columns(table, inputs, values, weights, keys, y, names, labels, choice)
        found.is_chunk, found.own_rows = self.is_chunk, self.own_rows
        found.is_linear = outline.chosen is None and settings.degree == 1
        return found

    def _spelling(
        self, table: InputTable, formula: str | None, y: Any, weights: Any, reserved: list[str]
    ) -> tuple[Spelling, DesignSettings, Sequence[str]]:
        """Also the settings as a formula leaves them, and the columns after its bar.

        A stream compiles its formula only once.
        """
        settings, weights = self.settings, weights if isinstance(weights, str) else None
        if (names := column_names(y)) is not None:
            check_distinct(names, "y")
            return Spelling(plain_variables(names), weights), settings, ()
        if formula is None:
            return AS_VALUES if weights is None else Spelling(weights=weights), settings, ()
        if self.known is not None and self.known.spelling.targets:
            return self.known.spelling._replace(weights=weights), settings, ()
        Evaluator(table)  # which refuses a table without names
        taken = reserved if weights is None else [*reserved, weights]
        parsed = parse(formula, table.names or (), taken)
        unnamed = (name for name in parsed.formula.sources if name not in parsed.named)
        check_no_row_numbers(table, unnamed)
        settings = settings.for_formula(parsed.intercept)
        compiled = parsed.formula._replace(variables=learnt(parsed.formula.variables, table))
        return Spelling(learnt(parsed.targets, table), weights, compiled), settings, parsed.absorbed

    def _with_absorbed(self, keys: Mapping[str, Any], named: Sequence[str]) -> Mapping[str, Any]:
        if self.why_no_absorb:
            raise ValueError(self.why_no_absorb)
        if named and "absorb" in keys:
            raise ValueError("give the absorbed categories after the | or as absorb, not both")
        return {"absorb": list(named), **keys}

    def _choose(
        self,
        table: InputTable,
        candidates: InputTable,
        spelling: Spelling,
        settings: DesignSettings,
        reserved: Collection[str],
    ) -> tuple[Schema, Sequence[int]]:
        """A schema that knows only which columns are in use, and their places in this table."""
        known, names, width = self.known, candidates.names or None, candidates.width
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
                check_no_row_numbers(table, [names[j] for j in places])
        return Schema(settings, names, width, places, chosen, (), None, (), spelling), places

    def encode(self, found: Columns, inputs: InputTable, data: Dataset) -> None:
        rows = inputs.rows if data.weights is None else data.rows
        if not rows:
            data.X = View.of(np.empty((inputs.rows, 0)))
            if self.is_chunk:
                return
            if inputs.rows:
                raise ValueError(_NO_WEIGHT)
            raise data.gaps.no_rows_left() if data.gaps.rows else ValueError("X has no rows")
        schema = self._learn(found, inputs, data)
        if (known := self.known) is not None:
            order = known.locate_targets(schema.target_names, schema.target_shape)
            if order != sorted(order):
                data.Y = data.Y[:, order]
            if self.missing == "raise":
                _check_values(known, inputs)
            schema = known.merge(schema)
        data.schema = schema
        data.design = schema.stored if self.is_chunk else schema.design(rows)
        if not self.is_chunk:
            data.gaps.warn_of_losses(rows)
        data.X = data.design.encode(inputs, data.kept)
        y = found.given_y if data.design.spelling.targets else found.y
        data.explain = partial(_explain, data.design, found.table.source, y, self.own_rows)
        if schema.spelling.formula:
            data.measure_columns = partial(measure_columns, table=found.table)

    def _learn(self, found: Columns, inputs: InputTable, data: Dataset) -> Schema:
        """What the complete rows show of each column in use."""
        choice: _ColumnChoice = found.choice
        candidates, outline, names = choice.candidates, choice.outline, choice.candidates.names
        columns = [NUMBERS] * inputs.width
        if inputs.view is None:
            columns = list(map(_describe, inputs.stored_columns()))
        has_powers = outline.chosen is not None or outline.settings.degree > 1
        if has_powers and not outline.spelling.formula:
            booleans = boolean_columns(found.table.source, found.table)
            if found.table is not candidates:
                by_name = dict(zip(found.table.names or (), booleans, strict=True))
                booleans = [by_name[name] for name in names or ()]
            pairs = zip(columns, choice.places, strict=True)
            columns = [column._replace(boolean=booleans[j]) for column, j in pairs]
        if names and inputs.width and not outline.spelling.targets:
            for j in copies_of_targets(inputs, data.target_view):
                columns[j] = columns[j]._replace(is_target=True)
        schema = outline.with_columns(tuple(columns), found.target_names, data.target_shape)
        for j in schema.categories if inputs.view is None else ():
            levels, declared = columns[j].levels or (), columns[j].declared
            if not declared and len(levels) == inputs.rows > _MOST_UNIQUE_ROWS:
                check_plain_text(levels, inputs.rows, schema.label(j))
            check_level_count(levels, declared, schema.label(j))
        return schema


@lru_cache(maxsize=32)
def _plain(
    width: int, degree: int, intercept: bool, target_shape: tuple[int, ...]
) -> tuple[Schema, Design] | None:
    if max(width, degree) > FEW_TERMS or math.comb(width + degree, degree) > FEW_TERMS:
        return None
    settings = DesignSettings(degree, None, intercept, "raise")
    schema = Schema(
        settings, None, width, range(width), None, (NUMBERS,) * width, None, target_shape
    )
    return schema, schema.design(rows=1)  # only text is judged by the number of rows


def _explain(design: Design, X: Any, y: Any, own_rows: bool = False) -> None:
    DesignReader(design).explain(X, y, own_rows)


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


def _describe(column: Piece | Key) -> Column:
    if not isinstance(column, Key):
        return NUMBERS
    names = tuple(column.names())
    levels = tuple(itertools.compress(names, column.occurring()))
    return Column(levels, names if column.declared else levels, column.declared)


def _check_values(known: Schema, table: InputTable) -> None:
    """A category with no value in a chunk reads as numbers, but its fault is that it is missing."""
    for j in known.categories:
        column = table.stored_columns()[j]
        if not isinstance(column, Key) and backend().nan_rows(table.column(j)).all():
            raise ValueError(f"X has only missing values in column {known.name(j)!r}{DROP_HINT}")
