"""New rows for a fitted `Design`: where its columns are, and why one of them is not finite."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest._backend import Numbers, View, backend
from steepest._cached import cached_property
from steepest._inputs import arrays
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import DROP_HINT, Design, side_by_side
from steepest._inputs.formula import column_names, read_weights
from steepest._inputs.formula.variables import Evaluator, Variable
from steepest._inputs.input_table import (
    InputTable,
    find_by_name,
    read_rows,
    read_table,
    target_names,
)
from steepest._inputs.read import NO_TARGET
from steepest._inputs.table_reader import Columns, TableReader
from steepest._inputs.terms import check_domain
from steepest._inputs.values import Names, check_distinct, is_frame, is_readable


class DesignReader(TableReader):
    """y and the weights may be names of columns, and None is its own y."""

    def __init__(self, design: Design) -> None:
        self.design, self.missing = design, design.missing

    def read_plain(self, X: Any, y: Any, weights: Any) -> Dataset | None:
        """Bare rows, or one such row, for a design that takes its columns as they are."""
        design = self.design
        if y is not NO_TARGET or weights is not None or design.inputs is not None or design.formula:
            return None
        if not (is_readable(X) and X.size):
            return None
        matrix = X if X.ndim != 1 else X[None] if design.width > 1 else X[:, None]
        if matrix.shape[1:] != (design.width,):
            return None
        data = Dataset(View((matrix,), *matrix.shape), matrix[:, :0])
        data.design, data.explain = design, partial(self.explain, X)
        return data

    def find(self, X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Columns:
        table = self._read(X)
        if y is NO_TARGET:
            return Columns(table, self._select(table), y, read_weights(table, weights), keys)
        names, values = self._targets(table, y, self.missing == "raise")
        weights = read_weights(table, weights)
        names = names or target_names(y)
        return Columns(table, self._select(table), values, weights, keys, y, names)

    def encode(self, found: Columns, inputs: InputTable, data: Dataset) -> None:
        if found.target_names:
            data.Y = self._in_fitted_order(data.Y, found.target_names)
        data.X = self.design.encode(inputs, data.kept, data.unseen)
        data.design = self.design
        data.explain = partial(self.explain, found.table.source, found.given_y)

    def _in_fitted_order(self, Y: Numbers, names: Names) -> Numbers:
        ours = self.design.target_names or ()
        if len(ours) <= 1 or not names or names == ours:
            return Y
        check_distinct(ours, "the y that was fitted")
        places = find_by_name("y", ours, names)
        return Y[:, places]

    def observed(self, X: Any, y: Any) -> Numbers:
        """(m, k): the targets of every row, gaps and all."""
        table = self._read(X)
        names, values = self._targets(table, y, self.missing == "raise")
        arrays.check_aligned(table.source, y=values)
        Y = arrays.as_targets(values, table.rows).reshape(table.rows, -1)
        return self._in_fitted_order(Y, names or target_names(y))

    def source(self, X: Any, name: str) -> Numbers:
        """A numeric column that the formula reads, before any transform."""
        return Evaluator(self._named(self._read(X))).numbers(Variable(name, name))

    def explain(self, X: Any, y: Any = NO_TARGET, own_rows: bool = False) -> None:
        """Raise the error that accounts for a NaN or infinity met in these data, if they do.

        `own_rows` is as for `SchemaReader`.
        """
        design, table = self.design, self._read(X)
        inputs, targets, Y = self._select(table), None, None
        if y is not NO_TARGET:
            targets, values = self._targets(table, y, among=False)
            Y = arrays.as_targets(values, inputs.rows)
        among: Numbers | bool = True
        if self.missing == "drop":
            among = ~(inputs.incomplete() | (Y is not None and backend().nan_rows(View.of(Y))))
        complete = among
        if self.missing == "drop" and own_rows and Y is not None:
            among = ~(inputs.incomplete() | np.isnan(Y.reshape(len(Y), -1)).all(axis=1))
        if design.formula:  # for their own errors, which name the expression
            self._variables(table, among)
        if Y is not None:
            self._targets(table, y, complete)
        # Only numbers can be at fault here.
        view, names = inputs.view, design.columns
        if view is None or design.has_categories:
            numeric = [j for j, item in enumerate(design.all_inputs) if not item.levels]
            view = side_by_side([design.numbers(inputs, j) for j in numeric], inputs.rows)
            names = tuple(design.all_inputs[j].name for j in numeric)
        try:
            if view.cols:
                labels = names if design.names or design.inputs else None
                arrays.check_finite(view, "X", labels, among=among)
            if Y is not None:
                labels = targets or target_names(y)
                Y = Y.reshape(len(Y), -1) if labels else Y
                arrays.check_finite(Y, "y", labels, self.missing == "drop", among)
        except ValueError as error:
            raise ValueError(f"{error}{DROP_HINT * ('contains NaN' in str(error))}") from None
        index = {place: j for j, place in enumerate(design.places_of_numbers)}
        terms = design.terms or ()
        factors = [tuple((index[j], e) for j, e in term if j in index) for term in terms]
        check_domain(view, factors, names, among)

    def _targets(self, table: InputTable, y: Any, among: Numbers | bool) -> tuple[Names, Any]:
        """The values of y, and the names of the variables if it takes any from the table."""
        names = column_names(y)
        if y is not None and names is None:
            return None, y
        targets = self.design.spelling.targets_called(names)
        return tuple(t.name for t in targets), Evaluator(table, among).targets(targets)

    @cached_property
    def _positions(self) -> Sequence[int]:
        inputs, width = self.design.inputs, self.design.width
        if inputs is None or len(inputs) == width:
            return range(width)
        return [item.position for item in inputs]

    def _select(self, table: InputTable) -> InputTable:
        """The columns of X that the model reads: by name if both sides have names."""
        positions = self._positions
        if self.design.formula:
            table = self._variables(table, self.missing == "raise")
        if self.design.terms is not None or self.design.has_categories:
            table.require_dense("terms and categories")
        if self.design.names and table.names and table.names != self.design.names:
            positions = find_by_name("X", self.wanted, table.names)
        elif table.width != self.design.width and len(positions):
            raise ValueError(
                f"X has {table.width} columns, but the model was fitted on {self.design.width}"
            )
        if not (self.design.inputs and self.design.has_categories and table.unread):
            return table.select(positions)
        # Where the fit saw a category, any object is a label: an interval, a period, a boolean.
        pairs = zip(self.design.inputs, positions, strict=True)
        return table.select(positions, {j for item, j in pairs if item.levels})

    def _variables(self, table: InputTable, among: Numbers | bool) -> InputTable:
        assert self.design.formula is not None
        if not self.design.formula.variables:
            return InputTable.without_columns(table.rows)
        return Evaluator(self._named(table), among).table(self.design.formula.variables)

    def _named(self, table: InputTable) -> InputTable:
        """For a formula. Only a lone column that is used as it is needs no name."""
        if not table.names and table.width == 1 and self.design.names == tuple(self.wanted[:1]):
            return replace(table, names=self.design.names)
        return table

    @cached_property
    def _width(self) -> int:
        """Of a row without names."""
        return len(self.wanted) if self.design.formula else self.design.width

    @cached_property
    def wanted(self) -> list[str]:
        """The names of the columns in use, if they had any."""
        if self.design.formula:
            return self.design.formula.sources
        return [self.design.names[j] for j in self._positions] if self.design.names else []

    def _read(self, X: Any) -> InputTable:
        """A series is the one column in use if it has its name, or a row if it has its labels."""
        if self.design.names and is_frame(X) and not hasattr(type(X), "columns"):
            if self.wanted == [str(getattr(X, "name", None))]:
                return read_table(X)
            if self._is_labelled_row(X):
                values = X.to_numpy()
                row = (
                    read_rows(values, True) if values.dtype == object else read_table(values, True)
                )
                return replace(row, names=tuple(map(str, X.index.tolist())), source=X)
        if self.design.has_categories and (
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
            return bool(by_text and all(name in index for name in self.wanted))
        return by_text or set(self.wanted) <= set(map(str, index.tolist()))
