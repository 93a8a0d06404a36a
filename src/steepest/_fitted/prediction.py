"""Predictions on new rows, and their comparison with the targets."""

from typing import Any

import numpy as np

from steepest._backend import Array, View, backend
from steepest._backend.dummies import categorical_blocks, numbers_of, stored_numbers
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import column_ranges
from steepest._inputs.values import check_not_empty
from steepest._solvers.moments import column_statistics
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.tolerances import CONSTANT_TARGET_ERROR


def predict_rows(data: Dataset, basis: Basis | None, slopes: Array, intercepts: Array) -> Array:
    """(m, k), with NaN for a row that has a gap, if the design allows those."""
    columns = data.X
    check_not_empty(columns.rows, 1, "X")
    if not columns.cols:
        return np.tile(intercepts, (columns.rows, 1))
    features = columns if basis is None else basis.expand(columns)
    values, finite = backend().predict(features, slopes, intercepts)
    if finite:
        return values
    if data.design.missing == "drop":
        suspects = columns.take_rows(np.flatnonzero(~np.isfinite(values).all(axis=1)))
        if backend().nan_rows(suspects).all():
            return values
    data.explain()
    raise OverflowError("a prediction is too large for float64")


def rows_that_count(data: Dataset, targets: int) -> Dataset:
    """Those that have weight, with Y as (m, k)."""
    check_not_empty(data.X.rows, 1, "X")
    if data.targets != targets:
        raise ValueError(f"y has {data.targets} columns, but the model has {targets}")
    data = data.with_targets(data.Y.reshape(data.X.rows, targets))
    if data.weights is None or data.rows == data.X.rows:
        return data
    if not data.rows:
        raise ValueError("weights are all zero")
    # A row of weight zero may hold numbers whose prediction would overflow.
    counts = data.weights > 0
    if not all(np.isfinite(part[~counts]).all() for part in (*stored_numbers(data.X), data.Y)):
        data.fail()
    return data.keeping(counts)


def mean_r2(data: Dataset, residuals: Array) -> float:
    """R² = 1 − mean(residual²) / var(y), averaged over the targets. May raise `NotFinite`."""
    data = data.ordinary
    target = column_statistics(View.of(data.Y), data.weights)
    error = column_statistics(View.of(residuals), data.weights)
    rms_error = np.hypot(error.mean, error.deviation)
    deviation = np.where(target.constant, np.inf, target.deviation)
    unexplained = (rms_error / deviation) ** 2
    missed = rms_error > CONSTANT_TARGET_ERROR * np.abs(target.mean)
    return float(1 - np.where(target.constant, missed, unexplained).mean())


def where_predicted(data: Dataset, predicted: Array, purpose: str = "") -> tuple[Dataset, Array]:
    """Less the rows whose prediction is NaN."""
    used = ~np.isnan(predicted[:, 0])
    if used.all():
        return data, predicted
    if not used.any():
        raise ValueError(f"no row is left{purpose}: each has an unseen level, a gap or no weight")
    return data.keeping(used), predicted[used]


class Observations:
    """What `Model.observations` returns."""

    def __init__(self, X: Any, data: Dataset, predicted: Array, target: int) -> None:
        self._design = design = data.design
        self._X, self._columns, self._kept = X, data.X, data.kept
        self._inputs, self._unseen = design.all_inputs, data.unseen or {}
        self.names = tuple(item.name for item in self._inputs)
        self.sources = tuple(design.formula.sources) if design.formula else self.names
        self.levels = tuple(
            (*item.levels, "(unseen)") if item.levels and j in self._unseen else item.levels
            for j, item in enumerate(self._inputs)
        )
        self.observed = data.Y[:, target].astype(np.float64)
        self.predicted = predicted[:, target]

    def source(self, j: int) -> Array:
        """The values of the numeric column `sources[j]`, before any transform."""
        if not self._design.formula:
            return self.column(j)
        values, kept = DesignReader(self._design).source(self._X, self.sources[j]), self._kept
        return values.copy() if kept is None else values[kept]

    def column(self, j: int) -> Array:
        """The values of input j. For a category, each row's index among its levels."""
        values = self._decoded(j)
        if j in self._unseen:
            values[self._unseen[j]] = len(self._inputs[j].levels or ())
        return values

    def _decoded(self, j: int) -> Array:
        item, earlier = self._inputs[j], self._inputs[:j]
        if blocks := categorical_blocks(self._columns):
            if item.levels is None:
                k = sum(other.levels is None for other in earlier)
                return numbers_of(self._columns).take_columns(k, k + 1).block()[:, 0].copy()
            if item.columns:
                k = sum(bool(other.levels and other.columns) for other in earlier)
                return np.add(blocks[k].codes, item.reference, dtype=float)
        values = np.zeros(self._columns.rows)
        # A category's dummies, each times the index of its level, add up to that index.
        first_level = int(item.reference)
        for level, k in enumerate(column_ranges(self._inputs)[j], first_level):
            values += level * self._columns.take_columns(k, k + 1).block()[:, 0]
        return values
