"""Targets that each have gaps of their own: a wide table, or an array whose first axis is rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, View, backend
from steepest._inputs import arrays
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.formula import column_names
from steepest._inputs.formula.variables import Evaluator
from steepest._inputs.input_table import InputTable, find_by_name, read_table, target_names
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key
from steepest._inputs.levels import as_objects
from steepest._inputs.row_groups import GroupKeys
from steepest._inputs.schema import Schema
from steepest._inputs.schema_reader import SchemaReader
from steepest._inputs.table_reader import Columns
from steepest._inputs.terms import listing
from steepest._inputs.values import Names, check_distinct, check_not_empty, is_xarray


class WideTargets(NamedTuple):
    values: Numbers  # (m, k)
    names: Names
    labels: Any = None  # a pandas index of the columns, whose labels need not be text

    @classmethod
    def of(cls, Y: Any, X: Any, rows: int, weights: Any = None) -> "WideTargets":
        """X and the weights are as the user gave them, and must have the rows of Y."""
        if isinstance(Y, Mapping):
            arrays.check_aligned(X, weights=weights, **{f"Y[{k!r}]": v for k, v in Y.items()})
            columns = [arrays.as_column(v, rows, f"Y[{k!r}]") for k, v in Y.items()]
            check_not_empty(1, len(columns), "Y")
            return cls(np.array(columns).T, tuple(map(str, Y)))
        names, labels = target_names(Y), Y.columns if hasattr(type(Y), "iterrows") else None
        if is_xarray(Y) and Y.ndim:
            Y = Y.transpose(_dimension_of_rows(Y, X, rows), ...)
            if Y.ndim == 2 and (labels := Y.indexes.get(Y.dims[1])) is not None:
                names = tuple(map(str, labels.tolist()))
        arrays.check_aligned(X, Y=Y, weights=weights)
        values = arrays.as_numbers(Y, "Y")
        if values.shape[:1] != (rows,):
            raise ValueError(
                f"X has {rows} rows, so the first axis of Y must have that length, but Y has shape "
                f"{values.shape}"
            )
        check_not_empty(1, values.size, "Y")
        check_distinct(names or (), "Y")
        return cls(values.reshape(rows, -1), names, labels)

    def keys(self) -> GroupKeys:
        """The names, or the positions if there are none. Each level of an index is a key."""
        if self.names is None:
            keys = [Key.of_levels("target", np.arange(self.values.shape[1]))]
        elif self.labels is None:
            keys = [read_key(as_objects(self.names), "target")]
        elif self.labels.nlevels == 1:
            keys = [read_key(self.labels, "target")]
        else:
            levels = map(self.labels.get_level_values, range(self.labels.nlevels))
            keys = [read_key(level, f"target{k}") for k, level in enumerate(levels)]
        if any((key.codes < 0).any() for key in keys):
            raise ValueError("a column of Y has a missing value for its name")
        return GroupKeys(tuple(key.name for key in keys), tuple(keys))

    def refuse_infinity(self, among: Numbers | None = None) -> None:
        rows = True if among is None else among
        arrays.check_finite(self.values, "Y", self.names, allow_nan=True, among=rows)


def _dimension_of_rows(Y: Any, X: Any, rows: int) -> Any:
    """That of the rows of X, if they name one. Else the first, unless another might be meant."""
    column: Any = next(iter(X.values()), None) if isinstance(X, Mapping) else X
    dimensions = listing(list(map(str, Y.dims)))
    if is_xarray(column) and column.ndim:
        if column.dims[0] not in Y.dims:
            raise ValueError(
                f"the rows of X lie along {column.dims[0]!r}, but Y has the dimensions {dimensions}"
            )
        return column.dims[0]
    if (name := getattr(getattr(column, "index", None), "name", None)) in Y.dims:
        return name
    if Y.shape[0] != rows or rows in Y.shape[1:]:
        raise ValueError(
            f"X does not tell which of the dimensions {dimensions} of Y holds its {rows} rows; "
            "pass X as a DataArray along that dimension, or Y as an array with that axis first"
        )
    return Y.dims[0]


class TargetsReader(SchemaReader):
    """It sets the `targets` aside, so that their gaps cost no row. The data get a blank target."""

    targets: WideTargets

    def read_plain(self, X: Any, y: Any, weights: Any) -> None:
        return None

    def find(self, X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Columns:
        found = super().find(X, y, weights, keys)
        rows = found.inputs.rows
        if rows:
            wide = WideTargets.of(found.y, found.table.source, rows, found.weights)
            self.targets = wide._replace(names=wide.names or found.target_names)
        found.y, found.target_names, found.is_linear = np.zeros(rows), None, False
        return found

    def _learn(self, found: Columns, inputs: InputTable, data: Dataset) -> Schema:
        """A feature of zeros is no copy of a target."""
        schema = super()._learn(found, inputs, data)
        columns = tuple(column._replace(is_target=False) for column in schema.columns)
        return schema.with_columns(columns, None, ())

    def encode(self, found: Columns, inputs: InputTable, data: Dataset) -> None:
        super().encode(found, inputs, data)
        design = data.design = replace(data.design, target_names=self.targets.names)

        def explain() -> None:
            DesignReader(design).explain(found.table.source)
            if design.spelling.targets:  # for the errors that name an expression
                among = True if data.kept is None else data.kept
                Evaluator(found.table, among).targets(design.spelling.targets)
            self.targets.refuse_infinity(data.kept)

        data.explain = explain
        if data.X.cols and not backend().all_finite(data.X):  # even in a row that no target has
            data.fail()


def observed_targets(design: Design, X: Any, Y: Any, shape: tuple[int, ...]) -> Numbers:
    """Of this (m, k) shape, and in the order of the fits. Y is values, names of columns or None."""
    if Y is None or (names := column_names(Y)) is not None:
        own = design.spelling.targets_called(None if Y is None else names)
        wide = WideTargets.of(Evaluator(read_table(X)).targets(own), None, shape[0])
        wide = wide._replace(names=tuple(target.name for target in own))
    else:
        wide = WideTargets.of(Y, X, shape[0])
    if not backend().all_finite(View.of(wide.values)):
        wide.refuse_infinity()
    values, ours = wide.values, design.target_names
    if ours and len(ours) > 1 and wide.names and wide.names != ours:
        values = values[:, find_by_name("y", ours, wide.names)]
    if values.shape != shape:
        raise ValueError(f"y has {values.shape[1]:,} targets, but {shape[1]:,} were fitted")
    return values
