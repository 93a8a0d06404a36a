"""A fitted `Design`: it finds its columns in a table, and makes them numbers and codes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from steepest._backend import Numbers, Term, View, backend
from steepest._backend.design_matrix import Categorical
from steepest._backend.dummies import FEW_DUMMIES, assemble, dummies, places_of_numbers
from steepest._cached import cached_property
from steepest._inputs import arrays
from steepest._inputs.categories import require_numbers
from steepest._inputs.formula import AS_VALUES, Formula, Spelling, column_names, read_weights
from steepest._inputs.formula.naming import Origin, factors_of, origins
from steepest._inputs.formula.variables import Evaluator, Variable
from steepest._inputs.key import Key, read_key
from steepest._inputs.levels import as_objects
from steepest._inputs.rows import (
    Rows,
    Sample,
    complete_rows,
    incomplete_rows,
    no_columns,
    select,
    target_names,
)
from steepest._inputs.table import Table, read_rows, read_table
from steepest._inputs.table import find_by_name as find_by_name
from steepest._inputs.terms import check_domain, default_names, listing, term_name
from steepest._inputs.values import Names, check_distinct, is_frame

_NO_TARGET: Any = object()  # where None stands for the model's own
_DROP_HINT = "; missing='drop' leaves incomplete rows out"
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
    def _origins(self) -> list[Origin]:
        inputs = self._inputs
        input_of = [i for i, columns in enumerate(column_ranges(inputs)) for _ in columns]
        features = self.terms or [((j, 1),) for j in range(len(input_of))]
        if self.formula:
            categories = {i for i, item in enumerate(inputs) if item.levels}
            return origins(self.formula, features, self.columns, input_of, categories)
        names = [item.name for item in inputs]
        factors = (factors_of(term, names, input_of) for term in features)
        return list(map(Origin, self.feature_names, factors))

    @cached_property
    def dummies(self) -> tuple[tuple[range, bool], ...]:
        """The `columns` of each category, and whether its first level is among them."""
        pairs = zip(self.inputs or (), column_ranges(self.inputs or ()), strict=True)
        return tuple((columns, not item.reference) for item, columns in pairs if item.levels)

    def encode(self, X: Any, unseen: dict[int, Numbers] | None = None) -> View:
        """New data as `columns`. A missing category gives NaN, as a missing number does.

        A level that the fit did not see is an error, unless `unseen` is given. Then it has no
        dummy, and `unseen` gains a mask of such rows for each input that has any.
        """
        return self.encode_table(self._select(X), None, unseen)

    def sample(
        self, X: Any, y: Any = None, weights: Any = None, also_missing: Numbers | None = None
    ) -> Sample:
        """New data with their targets, less the incomplete rows if the design drops them."""
        return self.encode_rows(self.rows(X, y, weights, also_missing))

    def rows(
        self, X: Any, y: Any = None, weights: Any = None, also_missing: Numbers | None = None
    ) -> Rows:
        """The rows of `sample` before they are encoded, which tell which were `kept`.

        y and the weights may be names of columns. None stands for the model's own target.
        """
        theirs, y = self._targets(X, y, self.missing == "raise")
        weights = self.weights(X, weights)
        rows = complete_rows(self._select(X), X, y, weights, self.missing, None, also_missing)
        ours = self.target_names or ()
        if len(ours) > 1 and (theirs := theirs or target_names(y)) and theirs != ours:
            check_distinct(ours, "the y that was fitted")
            rows = rows._replace(Y=rows.Y[:, find_by_name("y", ours, theirs)])
        return rows

    def weights(self, X: Any, weights: Any) -> Any:
        """The values, if `weights` names a column of X."""
        return read_weights(self._read(X), weights) if isinstance(weights, str) else weights

    def _targets(self, X: Any, y: Any, among: Numbers | bool) -> tuple[Names, Any]:
        """The values of y, and the names of the variables if it takes any from X."""
        names = column_names(y)
        if y is not None and names is None:
            return None, y
        targets = self.spelling.targets_called(names)
        return tuple(t.name for t in targets), Evaluator(self._read(X), among).targets(targets)

    def encode_rows(self, rows: Rows, unseen: dict[int, Numbers] | None = None) -> Sample:
        return Sample(self.encode_table(rows.table, rows.kept, unseen), rows.Y, rows.weights)

    def source(self, X: Any, name: str) -> Numbers:
        """A numeric column that the formula reads, before any transform."""
        return Evaluator(self._named(self._read(X))).numbers(Variable(name, name))

    def explain(self, X: Any, y: Any = _NO_TARGET) -> None:
        """Raise the error that accounts for a NaN or infinity met in these data, if they do."""
        table = self._select(X)
        given, targets, Y = y, None, None
        if y is not _NO_TARGET and (y is not None or self.spelling.targets):
            targets, y = self._targets(X, given, among=False)
            Y = arrays.as_targets(y, table.rows)
        among: Numbers | bool = True
        if self.missing == "drop":
            among = ~(incomplete_rows(table) | (Y is not None and backend().nan_rows(View.of(Y))))
        if self.formula:  # for their own errors, which name the expression
            self._variables(self._read(X), among)
        if Y is not None:
            self._targets(X, given, among)
        # Only numbers can be at fault here.
        view, names = table.view, self.columns
        if view is None or self._has_categories:
            numeric = [j for j, item in enumerate(self._inputs) if not item.levels]
            view = _side_by_side([self._numbers(table, j) for j in numeric], table.rows)
            names = tuple(self._inputs[j].name for j in numeric)
        try:
            if view.cols:
                labels = names if self.names or self.inputs else None
                arrays.check_finite(view, "X", labels, among=among)
            if Y is not None:
                labels = targets or target_names(y)
                Y = Y.reshape(len(Y), -1) if labels else Y
                arrays.check_finite(Y, "y", labels, among=among)
        except ValueError as error:
            raise ValueError(f"{error}{_DROP_HINT * ('contains NaN' in str(error))}") from None
        index = {place: j for j, place in enumerate(self._places_of_numbers)}
        factors = [tuple((index[j], e) for j, e in term if j in index) for term in self.terms or ()]
        check_domain(view, factors, names, among)

    def fail(self, X: Any, y: Any = _NO_TARGET) -> NoReturn:
        self.explain(X, y)
        what = "X or y" if self.terms is None else "a term of X"
        raise OverflowError(f"{what} is too large for float64; scale the data first") from None

    @cached_property
    def _positions(self) -> Sequence[int]:
        if self.inputs is None or len(self.inputs) == self.width:
            return range(self.width)
        return [item.position for item in self.inputs]

    @cached_property
    def _inputs(self) -> Sequence[Input]:
        return self.inputs or [Input(name, j) for j, name in enumerate(self.columns)]

    @cached_property
    def _places_of_numbers(self) -> list[int]:
        return places_of_numbers(len(self.columns), [columns for columns, _ in self.dummies])

    @cached_property
    def _has_categories(self) -> bool:
        return any(item.levels for item in self.inputs or ())

    def _select(self, X: Any) -> Table:
        """The columns of X that the model reads: by name if both sides have names."""
        table, positions = self._read(X), self._positions
        if self.formula:
            table = self._variables(table, self.missing == "raise")
        if self.terms is not None or self._has_categories:
            table.require_dense("terms and categories")
        if self.names and table.names and table.names != self.names:
            positions = find_by_name("X", self._wanted, table.names)
        elif table.width != self.width and len(positions):
            raise ValueError(
                f"X has {table.width} columns, but the model was fitted on {self.width}"
            )
        if not (self.inputs and self._has_categories and table.unread):
            return select(table, positions)
        # Where the fit saw a category, any object is a label: an interval, a period, a boolean.
        pairs = zip(self.inputs, positions, strict=True)
        return select(table, positions, {j for item, j in pairs if item.levels})

    def _variables(self, table: Table, among: Numbers | bool) -> Table:
        assert self.formula is not None
        if not self.formula.variables:
            return no_columns(table.rows)
        return Evaluator(self._named(table), among).table(self.formula.variables)

    def _named(self, table: Table) -> Table:
        """For a formula. Only a lone column that is used as it is needs no name."""
        if not table.names and table.width == 1 and self.names == tuple(self._wanted[:1]):
            return replace(table, names=self.names)
        return table

    @cached_property
    def _width(self) -> int:
        """Of a row without names."""
        return len(self._wanted) if self.formula else self.width

    @cached_property
    def _wanted(self) -> list[str]:
        """The names of the columns in use, if they had any."""
        if self.formula:
            return self.formula.sources
        return [self.names[j] for j in self._positions] if self.names else []

    def _read(self, X: Any) -> Table:
        """A series is the one column in use if it has its name, or a row if it has its labels."""
        if self.names and is_frame(X) and not hasattr(type(X), "columns"):
            if self._wanted == [str(getattr(X, "name", None))]:
                return read_table(X)
            if self._is_labelled_row(X):
                values = X.to_numpy()
                row = (
                    read_rows(values, True) if values.dtype == object else read_table(values, True)
                )
                return replace(row, names=tuple(map(str, X.index.tolist())))
        if self._has_categories and (
            X.dtype.kind in "OU" if isinstance(X, np.ndarray) else isinstance(X, list | tuple | str)
        ):
            return read_rows(X, as_row=self._width > 1)
        return read_table(X, as_row=self._width > 1)

    def _is_labelled_row(self, series: Any) -> bool:
        index: Any = getattr(series, "index", None)
        if not hasattr(index, "equals"):
            return False
        by_text = index.inferred_type == "string"
        if self._width == 1:  # a column's row numbers may happen to hold an integer label
            return bool(by_text and all(name in index for name in self._wanted))
        return by_text or set(self._wanted) <= set(map(str, index.tolist()))

    def encode_table(
        self, table: Table, kept: Numbers | None = None, unseen: dict[int, Numbers] | None = None
    ) -> View:
        """`kept` tells which of the user's rows the table holds, for the sake of messages."""
        if table.view is not None and not self._has_categories:
            return table.view
        numbers: dict[int, Numbers] = {}
        blocks: dict[int, Categorical] = {}
        gaps: list[Numbers] = []
        for j, (item, column) in enumerate(zip(self._inputs, table.columns(), strict=True)):
            if item.levels is None:
                numbers[j] = self._numbers(table, j)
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
        if table.rows * sum(block.cols for block in blocks.values()) <= FEW_DUMMIES:
            parts = {j: [x] for j, x in numbers.items()} | {
                j: dummies(b) for j, b in blocks.items()
            }
            return _side_by_side([part for j in sorted(parts) for part in parts[j]], table.rows)
        places = [*self._places_of_numbers, *(j for columns, _ in self.dummies for j in columns)]
        return assemble(_side_by_side([*numbers.values()], table.rows), [*blocks.values()], places)

    def _numbers(self, table: Table, j: int) -> Numbers:
        return require_numbers(table.columns()[j], f"column {self._inputs[j].name!r} of X")

    def _codes(
        self,
        item: Input,
        column: Numbers | Key,
        table: Table,
        kept: Numbers | None,
        allow_unseen: bool,
    ) -> tuple[Numbers, Numbers | None, Numbers | None]:
        """Each row's index among the dummies, or -1. Also masks of missing and of unseen levels."""
        assert item.levels is not None
        column = read_key(column, item.name)
        names = tuple(column.names())
        if names == item.levels and column.codes.min(initial=0) >= 0:
            return np.subtract(column.codes, int(item.reference), dtype=np.int32), None, None
        index = {level: k for k, level in enumerate(item.levels)}
        places = [index.get(name, -1) for name in names]
        if -1 in places:  # the same value may have another name, as in another time zone
            places = column.places_in(Key.of_levels(item.name, as_objects(item.levels))).tolist()
        recode = np.array([k - item.reference if k >= 0 else -2 for k in (*places, -1)], np.int32)
        codes: Numbers = recode[column.codes]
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
            raise ValueError(
                f"X has a missing value in row {row}, column {item.name!r}{_DROP_HINT}"
            )
        raise ValueError(
            f"column {item.name!r} of X has the level {column.name_at(at)!r} in row "
            f"{row}, which the fit did not see; it saw {listing(item.levels)}. {UNSEEN_HINT}"
        )


def _if_any(mask: Numbers | None) -> Numbers | None:
    return mask if mask is not None and mask.any() else None


def _side_by_side(parts: Sequence[Numbers], rows: int) -> View:
    return View.of(*parts) if parts else View.of(np.empty((rows, 0)))
