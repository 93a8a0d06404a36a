"""Predictions on new rows, and their comparison with the targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.dummies import categorical_blocks, numbers_of, stored_numbers
from steepest._inputs.encoding import Design, Input, column_ranges
from steepest._inputs.rows import Rows, Sample
from steepest._inputs.values import check_not_empty
from steepest._solvers.gram import Data
from steepest._solvers.moments import column_statistics
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.tolerances import CONSTANT_TARGET_ERROR


def predict_rows(
    design: Design, basis: Basis | None, slopes: Array, intercepts: Array, columns: View, X: Any
) -> Array:
    """(m, k) from the encoded `columns` of X. X itself serves only to explain a NaN."""
    check_not_empty(columns.rows, 1, "X")
    if not columns.cols:
        return np.tile(intercepts, (columns.rows, 1))
    features = columns if basis is None else basis.expand(columns)
    values, finite = backend().predict(features, slopes, intercepts)
    if finite:
        return values
    if design.missing == "drop":
        suspects = columns.take_rows(np.flatnonzero(~np.isfinite(values).all(axis=1)))
        if backend().nan_rows(suspects).all():
            return values
    design.explain(X)
    raise OverflowError("a prediction is too large for float64")


def usable_rows(
    design: Design,
    n_targets: int,
    X: Any,
    y: Any,
    weights: Any = None,
    also_missing: Numbers | None = None,
    unseen: dict[int, Numbers] | None = None,
) -> tuple[Sample, Numbers | None]:
    """The rows that are not dropped and have weight, with Y as (m, k). Also their mask, if any."""
    rows = design.rows(X, y, weights, also_missing)
    sample = design.encode_rows(rows, unseen)
    check_not_empty(sample.X.rows, 1, "X")
    Y = _as_columns(sample.Y, n_targets)
    if sample.weights is None or sample.weights.all():
        return sample._replace(Y=Y), rows.kept
    if not sample.weights.any():
        raise ValueError("weights are all zero")
    # A row of weight zero may hold numbers whose prediction would overflow.
    kept = sample.weights > 0
    if not all(np.isfinite(part[~kept]).all() for part in (*stored_numbers(sample.X), Y)):
        design.fail(X, y)
    used = _narrowed(rows.kept, kept)
    return Sample(sample.X.take_rows(kept), Y[kept], sample.weights[kept]), used


def _as_columns(Y: Numbers, n_targets: int) -> Numbers:
    Y = Y[:, None] if Y.ndim == 1 else Y
    if Y.shape[1] != n_targets:
        raise ValueError(f"y has {Y.shape[1]} columns, but the model has {n_targets}")
    return Y


def r2_where_predicted(rows: Rows, predicted: Array) -> float:
    """`mean_r2` of the rows that have a prediction. `predicted` covers the dropped rows too."""
    predicted = predicted if rows.kept is None else predicted[rows.kept]
    Y, used = _as_columns(rows.Y, predicted.shape[1]), ~np.isnan(predicted[:, 0])
    if rows.weights is not None:
        used &= rows.weights > 0
    if not used.any():
        raise ValueError("no row is left to score: each has an unseen level, a gap or no weight")
    weights = None if rows.weights is None else rows.weights[used]
    return mean_r2(Y[used], weights, predicted[used] - Y[used])


def mean_r2(Y: Numbers, weights: Array | None, residuals: Array) -> float:
    """R² = 1 − mean(residual²) / var(y), averaged over the targets. May raise `NotFinite`."""
    data, *_ = Data(View.of(Y), Y, weights).with_ordinary_weights()
    target = column_statistics(View.of(Y), data.weights)
    error = column_statistics(View.of(residuals), data.weights)
    rms_error = np.hypot(error.mean, error.deviation)
    deviation = np.where(target.constant, np.inf, target.deviation)
    unexplained = (rms_error / deviation) ** 2
    missed = rms_error > CONSTANT_TARGET_ERROR * np.abs(target.mean)
    return float(1 - np.where(target.constant, missed, unexplained).mean())


class Compared(NamedTuple):
    """Usable rows beside their predictions."""

    sample: Sample
    predicted: Array
    kept: Numbers | None  # their mask among the rows given
    unseen: dict[int, Numbers]  # by input, a mask of those with a level that the fit did not see

    def where_predicted(self) -> "Compared":
        used = ~np.isnan(self.predicted[:, 0])
        if used.all():
            return self
        if not used.any():
            raise ValueError("no row is left: each has an unseen level or a gap")
        sample = Sample(self.sample.X.take_rows(used), self.sample.Y[used], None)
        unseen = {j: mask[used] for j, mask in self.unseen.items() if mask[used].any()}
        return Compared(sample, self.predicted[used], _narrowed(self.kept, used), unseen)


def _narrowed(kept: Numbers | None, still_kept: Numbers) -> Numbers:
    """A mask of all the rows, from one of those that were `kept`."""
    if kept is None:
        return still_kept
    narrowed = kept.copy()
    narrowed[kept] = still_kept
    return narrowed


class Observations:
    """What `Model.observations` returns."""

    def __init__(self, design: Design, X: Any, rows: Compared, target: int) -> None:
        self._design, self._X, self._rows = design, X, rows
        self._inputs: Sequence[Input] = design.inputs or [
            Input(name, j) for j, name in enumerate(design.columns)
        ]
        self._columns = rows.sample.X
        self.names = tuple(item.name for item in self._inputs)
        self.sources = tuple(design.formula.sources) if design.formula else self.names
        self.levels = tuple(
            (*item.levels, "(unseen)") if item.levels and j in rows.unseen else item.levels
            for j, item in enumerate(self._inputs)
        )
        self.observed = rows.sample.Y[:, target].astype(np.float64)
        self.predicted = rows.predicted[:, target]

    def source(self, j: int) -> Array:
        """The values of the numeric column `sources[j]`, before any transform."""
        if not self._design.formula:
            return self.column(j)
        values, kept = self._design.source(self._X, self.sources[j]), self._rows.kept
        return values.copy() if kept is None else values[kept]

    def column(self, j: int) -> Array:
        """The values of input j. For a category, each row's index among its levels."""
        values = self._decoded(j)
        if j in self._rows.unseen:
            values[self._rows.unseen[j]] = len(self._inputs[j].levels or ())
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
