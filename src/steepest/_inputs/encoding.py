"""A `Design`: the features of a model, and how its columns become numbers and codes."""

import itertools
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest._backend import Numbers, Term, View, backend
from steepest._backend.chunks import Piece, joined, view_of
from steepest._backend.design_matrix import Categorical
from steepest._backend.dummies import FEW_DUMMIES, assemble, dummies, places_of_numbers
from steepest._backend.skipping import skipping
from steepest._cached import cached_property
from steepest._inputs.categories import require_numbers
from steepest._inputs.formula import AS_VALUES, Formula, Spelling
from steepest._inputs.formula.naming import Origin, PeriodTerm, factors_of, origins
from steepest._inputs.formula.variables import sources
from steepest._inputs.input_table import InputTable
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key
from steepest._inputs.levels import as_objects
from steepest._inputs.terms import default_names, listing, plain_terms, term_name

DROP_HINT = "; missing='drop' leaves incomplete rows out"
UNSEEN_HINT = "To predict or score such rows, pass unseen='nan' or unseen='average'"


class Input(NamedTuple):
    """A column that the model reads."""

    name: str
    position: int
    levels: tuple[str, ...] | None = None  # of a category
    reference: bool = True  # whether the first level goes without a dummy

    @property
    def columns(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,)
        return tuple(f"{self.name}[{level}]" for level in self.levels[self.reference :])


def column_ranges(inputs: Sequence[Input]) -> list[range]:
    """Where each input lies among the numbers and dummies."""
    widths = (1 if item.levels is None else len(item.levels) - item.reference for item in inputs)
    return list(itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(widths)])))


@dataclass(frozen=True)
class Design:
    names: tuple[str, ...] | None  # of all the columns of the frame that was fitted
    width: int
    inputs: tuple[Input, ...] | None  # None: all columns, as plain numbers
    terms: tuple[Term, ...] | None  # over `columns`; None: the columns themselves
    missing: str
    target_names: tuple[str, ...] | None = None
    spelling: Spelling = AS_VALUES  # with a formula, `names` are those of its variables

    @property
    def formula(self) -> Formula | None:
        return self.spelling.formula

    @property
    def weights_name(self) -> str | None:
        return self.spelling.weights

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if self.inputs is None:
            return self.names or default_names(self.width)
        return tuple(name for item in self.inputs for name in item.columns)

    @property
    def features(self) -> Sequence[Term]:
        """`terms`, written out if they are the columns themselves."""
        return self.terms or plain_terms(len(self.columns))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        if self.terms is None:
            return self.columns
        if self.formula:
            return tuple(origin.feature for origin in self._origins)
        return tuple(term_name(term, self.columns) for term in self.terms)

    @cached_property
    def term_groups(self) -> dict[str, tuple[int, ...]]:
        """The features of each term, such as "town" or "size:town"."""
        groups: dict[str, list[int]] = {}
        for j, origin in enumerate(self._origins):
            groups.setdefault(":".join(origin.factors), []).append(j)
        return {name: tuple(features) for name, features in groups.items()}

    @cached_property
    def term_factors(self) -> dict[str, frozenset[str]]:
        """The factors of each term. A power of x is a factor of its own."""
        return {":".join(factors): frozenset(factors) for _, factors in self._origins}

    @cached_property
    def period_terms(self) -> dict[str, PeriodTerm]:
        """The terms that are one i(), by name."""
        found, variables = {}, self.formula.variables if self.formula else ()
        for (name, expression, *_), item in zip(variables, self.inputs or (), strict=False):
            if item.levels and name.startswith("i(") and name in self.term_groups:
                index = {self.feature_names[j]: j for j in self.term_groups[name]}
                features = tuple(index.get(f"{name}[{level}]") for level in item.levels)
                found[name] = PeriodTerm(", ".join(sources([expression])), item.levels, features)
        return found

    @cached_property
    def _origins(self) -> list[Origin]:
        inputs = self.all_inputs
        input_of = [i for i, columns in enumerate(column_ranges(inputs)) for _ in columns]
        features = self.features
        if self.formula:
            categories = {i for i, item in enumerate(inputs) if item.levels}
            return origins(self.formula, features, self.columns, input_of, categories)
        names = [item.name for item in inputs]
        factors = (factors_of(term, names, input_of) for term in features)
        return list(map(Origin, self.feature_names, factors))

    @cached_property
    def dummies(self) -> tuple[tuple[range, bool], ...]:
        """The `columns` of each category, and whether each of its levels has features."""
        pairs = zip(self.inputs or (), column_ranges(self.inputs or ()), strict=True)
        return tuple(
            (columns, not item.reference and self.unused.isdisjoint(columns))
            for item, columns in pairs
            if item.levels
        )

    @cached_property
    def unused(self) -> set[int]:
        """The `columns` that are in no feature, because i() leaves them out."""
        if not (self.formula and self.terms and any(v.omitted for v in self.formula.variables)):
            return set()
        pairs = zip(self.formula.variables, column_ranges(self.all_inputs), strict=True)
        dummies = {j for variable, columns in pairs if variable.omitted for j in columns}
        return dummies - {j for term in self.terms for j, _ in term}

    @cached_property
    def all_inputs(self) -> Sequence[Input]:
        """`inputs`, written out if they are all the columns."""
        return self.inputs or [Input(name, j) for j, name in enumerate(self.columns)]

    @cached_property
    def places_of_numbers(self) -> list[int]:
        return places_of_numbers(len(self.columns), [columns for columns, _ in self.dummies])

    @cached_property
    def has_categories(self) -> bool:
        return any(item.levels for item in self.inputs or ())

    @cached_property
    def references(self) -> dict[str, tuple[str, ...]]:
        """For each category, the levels that the others are measured from."""
        found = {}
        for item, columns in zip(self.inputs or (), column_ranges(self.inputs or ()), strict=True):
            if levels := item.levels:
                omitted = tuple(levels[k] for k, j in enumerate(columns) if j in self.unused)
                found[item.name] = omitted or levels[:1]
        return found

    def encode(
        self,
        table: InputTable,
        kept: Numbers | None = None,
        unseen: dict[int, Numbers] | None = None,
    ) -> View:
        """`kept` tells which of the user's rows the table holds, for the sake of messages."""
        if table.view is not None and not (self.inputs and self.has_categories):
            return table.view
        numbers: dict[int, Piece] = {}
        blocks: dict[int, Categorical] = {}
        gaps: list[Numbers] = []
        # Few dummies go between the numbers, and a category that reads as numbers needs its rows.
        pairs = zip(self.all_inputs, table.stored_columns(), strict=True)
        count = sum(len(item.levels) - item.reference for item in self.all_inputs if item.levels)
        are_few = table.rows * count <= FEW_DUMMIES
        must_copy = table.skips is not None and (
            are_few or any(item.levels and not isinstance(c, Key) for item, c in pairs)
        )
        columns = table.columns() if must_copy else table.stored_columns()
        skips = table.skips
        for j, (item, column) in enumerate(zip(self.all_inputs, columns, strict=True)):
            if item.levels is None:
                numbers[j] = self.numbers(table, j) if isinstance(column, Key) else column
                continue
            codes, lacking, new = self._codes(item, column, table, kept, unseen is not None)
            if unseen is not None and new is not None:
                unseen[j] = new
            if count := len(item.levels) - item.reference:
                blocks[j] = Categorical(codes, count)
                gaps += [] if lacking is None else [lacking]
        if gaps:  # the first block carries the NaN of all
            first = min(blocks)
            values = View.of(np.where(np.logical_or.reduce(gaps), np.nan, 1.0))
            blocks[first] = replace(blocks[first], values=values)
        if are_few:
            inputs, parts = list(numbers), list(map(joined, numbers.values()))
            for j in reversed(blocks):
                at = bisect_left(inputs, j)
                parts[at:at] = dummies(blocks[j])
            return side_by_side(parts, table.rows)
        places = [*self.places_of_numbers, *(j for columns, _ in self.dummies for j in columns)]
        dense = side_by_side([*numbers.values()], table.rows)
        if skips is not None and numbers:
            dense = skipping(dense, skips)
        return assemble(dense, [*blocks.values()], places)

    def numbers(self, table: InputTable, j: int) -> Numbers:
        """Of input j, which is no category."""
        return require_numbers(table.columns()[j], f"column {self.all_inputs[j].name!r} of X")

    def _codes(
        self,
        item: Input,
        column: Piece | Key,
        table: InputTable,
        kept: Numbers | None,
        allow_unseen: bool,
    ) -> tuple[Numbers, Numbers | None, Numbers | None]:
        """Each row's index among the dummies, or -1. Also masks of missing and of unseen levels."""
        assert item.levels is not None
        column = read_key(column if isinstance(column, Key) else joined(column), item.name)
        names = tuple(column.names())
        if names == item.levels and column.codes.min(initial=0) >= 0:
            return column.counted_from(int(item.reference)), None, None
        index = {level: k for k, level in enumerate(item.levels)}
        places = [index.get(name, -1) for name in names]
        if -1 in places:  # the same value may have another name, as in another time zone
            places = column.places_in(Key.of_levels(item.name, as_objects(item.levels))).tolist()
        recode = np.array([k - item.reference if k >= 0 else -2 for k in (*places, -1)], np.int32)
        codes: Numbers = backend().recode(column.codes, recode)
        if codes.min(initial=0) > -2:
            return codes, None, None
        lacking, new = codes == -2, None
        if allow_unseen:
            new = lacking & (column.codes >= 0)
            lacking &= ~new
        wrong = lacking
        if self.missing == "drop":
            wrong = lacking & ~table.incomplete()
        if not wrong.any():
            return np.maximum(codes, -1), _if_any(lacking), _if_any(new)
        at = int(wrong.argmax())
        row = at if kept is None else np.flatnonzero(kept)[at]
        if column.codes[at] < 0:
            raise ValueError(f"X has a missing value in row {row}, column {item.name!r}{DROP_HINT}")
        raise ValueError(
            f"column {item.name!r} of X has the level {column.name_at(at)!r} in row "
            f"{row}, which the fit did not see; it saw {listing(item.levels)}. {UNSEEN_HINT}"
        )


def _if_any(mask: Numbers | None) -> Numbers | None:
    return mask if mask is not None and mask.any() else None


def side_by_side(parts: Sequence[Piece], rows: int) -> View:
    return view_of(parts) if parts else View.of(np.empty((rows, 0)))
