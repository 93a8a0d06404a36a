"""What a model does with rows: read them, predict them, and hold that against their targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._backend.dummies import stored_numbers
from steepest._cached import cached_property
from steepest._fitted.fixed_effects import FixedEffects
from steepest._fitted.r_squared import mean_r2, mean_r2_without
from steepest._inference.estimable import open_rows
from steepest._inference.inference import Inference
from steepest._inputs.arrays import as_level
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design, column_ranges
from steepest._inputs.key_columns import Recalled, missing_rows
from steepest._inputs.read import NO_TARGET, read
from steepest._inputs.stored_product import product_as_stored
from steepest._inputs.structs import is_struct, predict_struct
from steepest._inputs.values import check_not_empty, is_sparse
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, user_moments

Unseen: TypeAlias = Literal["raise", "nan", "average"]

_DENSE_RUN = 1 << 20  # numbers written out at a time
_FEW_GAPS = 1_000  # rows; so few are looked up in all the columns at once


@dataclass(frozen=True)
class Predictor:
    """`Model` documents the arguments. Values for m rows are (m, k), even for one target."""

    design: Design
    basis: Basis | None
    solution: Solution
    effects: FixedEffects | None

    @cached_property
    def _linear(self) -> tuple[Array, Array]:
        """Slopes and intercepts in the fitted basis, where predictions do not cancel."""
        return self.solution.theta[:, :-1].copy(), self.solution.theta[:, -1].copy()

    @property
    def feature_means(self) -> Array:
        """In the fitted basis, before anything was absorbed. Those of the targets may follow."""
        return self.solution.mean if self.effects is None else self.effects.feature_means

    @property
    def _is_a_product(self) -> bool:
        """Whether a prediction is nothing but the columns of X times the slopes."""
        parts = self.design.inputs, self.basis, self.effects, self.solution.undetermined
        return not self.design.formula and all(part is None for part in parts)

    @cached_property
    def _reader(self) -> DesignReader:
        return DesignReader(self.design)

    def read(
        self,
        X: Any,
        y: Any = NO_TARGET,
        weights: Any = None,
        absorb: Any = None,
        unseen: Unseen = "raise",
        **keys: Any,
    ) -> Dataset:
        """All the rows, of which none need count."""
        if self.effects is not None:
            keys["absorb"] = Recalled(self.effects.absorbed.names, absorb)
        return read(self._reader, X, y, weights, allow_unseen=allows_unseen(unseen), **keys)

    def read_observed(self, X: Any, y: Any, *others: Any, **keys: Any) -> Dataset:
        """As `read`, but only the rows that count, with Y as (m, k)."""
        return rows_that_count(self.read(X, y, *others, **keys), len(self.solution.theta))

    def expand(self, columns: View) -> View:
        return columns if self.basis is None else self.basis.expand(columns)

    def codes(self, data: Dataset, needed: Numbers | bool = True) -> list[Numbers]:
        """Each row's absorbed levels. One that the fit did not see is an error where `needed`."""
        if self.effects is None:
            return []
        among = np.broadcast_to(needed, data.X.rows)
        if data.kept is None:
            return self.effects.codes(data.keys["absorb"], None if needed is True else among)
        given = data.kept.copy()  # so that an error counts the rows as the user does
        given[data.kept] = among
        return [each[data.kept] for each in self.effects.codes(data.keys["absorb"], given)]

    def as_fitted(self, data: Dataset, codes: list[Numbers]) -> Dataset:
        """The rows as the solver saw them: expanded, with its weights, and less any effects."""
        unit = self.solution.weight_unit
        weights = data.weights if data.weights is None or unit == 1 else data.weights / unit / unit
        rows = Dataset(self.expand(data.X), data.Y, weights)
        return rows if self.effects is None else self.effects.within(rows, codes)

    def where_estimable(self, values: Array, columns: View) -> Array:
        """One of many fits gives NaN for a row about which its own rows say nothing."""
        if self.solution.undetermined is not None and self.solution.dependence is not None:
            values[open_rows(self.solution, self.expand(columns))] = np.nan
        return values

    def _averaged(self, columns: View, masks: dict[int, Numbers]) -> Iterator[tuple[Numbers, View]]:
        return _averaged_rows(self.design, self.basis, self.feature_means, columns, masks)

    def _by_features(self, data: Dataset, unseen: Unseen = "raise") -> Array:
        """Predictions without the effects."""
        values = self.where_estimable(_predict_rows(data, self.basis, *self._linear), data.X)
        if data.unseen and unseen == "nan":
            values[in_any(data.unseen)] = np.nan
        elif data.unseen and data.X.cols:
            for run, averaged in self._averaged(data.X, data.unseen):
                predicted = backend().predict(self.expand(averaged), *self._linear)[0]
                values[run] = self.where_estimable(predicted, averaged)
        return values

    def predicted(self, data: Dataset, unseen: Unseen = "raise") -> Array:
        values = self._by_features(data, unseen)
        if self.effects is not None:
            lacking = missing_rows(data.keys_of("absorb"), self.design.missing, "absorb")
            if lacking is not None:
                values[lacking] = np.nan
            codes = self.codes(data, unseen == "raise" and ~np.isnan(values[:, 0]))
            unknown = {"average": 0.0, "nan": np.nan}.get(unseen)  # the effects have a mean of zero
            self.effects.add_to(values, codes, unknown)
        return values

    def predict(self, X: Any, unseen: Unseen, absorb: Any) -> Array:
        if type(X) is np.ndarray:  # a single row takes microseconds, so each question counts
            return self.predicted(self.read(X, absorb=absorb, unseen=unseen), unseen)
        if is_struct(X):
            predict = partial(self.predict, unseen=unseen, absorb=absorb)
            return predict_struct(predict, X, len(self.solution.theta))
        if is_sparse(X) and self._is_a_product and unseen == "raise" and absorb is None:
            values = product_as_stored(X, *self._linear)
            if values is not None:
                return values
        return self.predicted(self.read(X, absorb=absorb, unseen=unseen), unseen)

    def score(self, X: Any, y: Any, weights: Any, unseen: Unseen, absorb: Any) -> float:
        is_bare = weights is None and absorb is None and unseen == "raise"
        if is_bare and (score := self._score_in_one_read(X, y)) is not None:
            return score
        with self.read_observed(X, y, weights, absorb, unseen) as data:
            residuals = self.predicted(data, unseen)
            if unseen != "raise":
                data, residuals = where_predicted(data, residuals, " to score")
            elif self.solution.undetermined is not None and np.isnan(residuals).any():
                return np.nan
            residuals -= data.Y
            return mean_r2(data, residuals)

    @cached_property
    def _reader_of_all_rows(self) -> DesignReader | None:
        """For a design that drops gaps, if the only sign of one is a NaN in the row's residual."""
        design = self.design
        others = design.terms, self.basis, self.effects, self.solution.undetermined
        has_more = design.has_categories or any(part is not None for part in others)
        features = design.formula.variables if design.formula else ()
        variables = *features, *(design.spelling.targets or ())
        is_computed = any(not isinstance(variable.expression, str) for variable in variables)
        if design.missing != "drop" or has_more or is_computed:
            return None
        return DesignReader(replace(design, missing="raise"))

    def _score_in_one_read(self, X: Any, y: Any) -> float | None:
        """The residuals show the gaps, which spares the search. None leaves errors to `score`."""
        if self._reader_of_all_rows is None:
            return None
        data = rows_that_count(read(self._reader_of_all_rows, X, y), len(self.solution.theta))
        if not data.X.cols:
            return None
        residuals = backend().predict(data.X, *self._linear)[0]
        with np.errstate(all="ignore"):
            residuals -= data.Y
        dropped = _rows_not_finite(residuals)
        unexplained = _complete_among(View.of(data.Y), _complete_among(data.X, dropped))
        if len(unexplained) or len(dropped) == data.X.rows:
            return None
        return mean_r2_without(dropped, data.Y, residuals)

    def interval(
        self, fit: Inference, X: Any, level: float, kind: str, weights: Any, unseen: Unseen
    ) -> tuple[Array, Array]:
        if kind not in ("prediction", "confidence"):
            raise ValueError(f"kind must be 'prediction' or 'confidence', not {kind!r}")
        if kind == "prediction" and unseen == "average":
            raise ValueError(
                "the fit cannot tell how far a new level lies from the average, so it has no "
                "prediction interval there: pass unseen='nan', or kind='confidence' for the "
                "uncertainty of the average itself"
            )
        level = as_level(level)
        data = read(self._reader, X, weights=weights, allow_unseen=allows_unseen(unseen))
        values, columns, masks = self._by_features(data, unseen), data.X, data.unseen
        noise: Array | float | None = fit.row_noise
        if data.weights is not None:
            unit = self.solution.weight_unit
            with np.errstate(divide="ignore"):
                noise = unit / data.weights * unit
        if kind == "confidence":
            noise = 0.0
        if noise is None:
            raise ValueError(
                "the fitted rows had unequal weights, so a prediction interval needs those of the "
                "new rows: pass weights= on the same scale, or kind='confidence' for their mean"
            )
        if not (masks and unseen == "average" and columns.cols):
            return fit.interval(columns, values, level, noise)
        lower, upper = fit.interval(columns, values.copy(), level, noise)
        for run, averaged in self._averaged(columns, masks):
            lower[run], upper[run] = fit.interval(averaged, values[run], level, noise)
        return lower, upper


def _predict_rows(data: Dataset, basis: Basis | None, slopes: Array, intercepts: Array) -> Array:
    """(m, k), with NaN for a row that has a gap, if the design allows those."""
    columns = data.X
    check_not_empty(columns.rows, 1, "X")
    if not columns.cols:
        return np.tile(intercepts, (columns.rows, 1))
    features = columns if basis is None else basis.expand(columns)
    values, finite = backend().predict(features, slopes, intercepts)
    if finite:
        return values
    allows_gaps = data.design.missing == "drop"
    if allows_gaps and not len(_complete_among(columns, _rows_not_finite(values))):
        return values
    data.explain()
    raise OverflowError("a prediction is too large for float64")


def _rows_not_finite(values: Array) -> Numbers:
    is_finite = np.isfinite(values)
    is_finite = is_finite[:, 0] if values.shape[1] == 1 else np.asarray(is_finite.all(axis=1))
    return np.flatnonzero(np.logical_not(is_finite, out=is_finite))


def _complete_among(X: View, rows: Numbers) -> Numbers:
    """Those of these rows that hold no NaN."""
    if len(rows) > _FEW_GAPS and not isinstance(X, DesignMatrix) and not X.by_rows:
        # Each column costs a cache line a row, and the first gap's column often explains most.
        j = int(np.isnan(X.block(slice(rows[0], rows[0] + 1))).argmax())
        rows = rows[~backend().nan_rows(X.take_columns(j, j + 1).rows_at(rows))]
    return rows[~backend().nan_rows(X.rows_at(rows))] if len(rows) else rows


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


def where_predicted(data: Dataset, predicted: Array, purpose: str = "") -> tuple[Dataset, Array]:
    """Less the rows whose prediction is NaN."""
    used = ~np.isnan(predicted[:, 0])
    if used.all():
        return data, predicted
    if not used.any():
        raise ValueError(f"no row is left{purpose}: each has an unseen level, a gap or no weight")
    return data.keeping(used), predicted[used]


def allows_unseen(unseen: str) -> bool:
    if unseen not in get_args(Unseen):
        raise ValueError(f"unseen must be 'raise', 'nan' or 'average', not {unseen!r}")
    return unseen != "raise"


def _level_shares(design: Design, basis: Basis | None, means: Array, j: int) -> Array:
    """The fitted rows' mean of each dummy of input j, from the `means` of the fitted features."""
    assert design.inputs is not None
    dummies = column_ranges(design.inputs)[j]
    features = columns = [column for column in dummies if column not in design.unused]
    if design.terms is not None:
        index = {term: k for k, term in enumerate(design.terms)}
        features = [index.get(((column, 1),), -1) for column in columns]
    if -1 in features:
        raise ValueError(
            f"unseen='average' needs the levels' shares in {design.inputs[j].name!r}, which the "
            "model has only if that column is also a term by itself; use unseen='nan'"
        )
    used, _ = user_moments(basis, columns, means[features])
    shares = np.zeros(len(dummies))  # those of the references of i() do not matter
    shares[np.isin(dummies, columns)] = used
    return shares


def in_any(masks: dict[int, Numbers]) -> Numbers:
    """The rows that have an unseen level of some category."""
    mask: Numbers = np.logical_or.reduce([*masks.values()])
    return mask


def _averaged_rows(
    design: Design, basis: Basis | None, means: Array, columns: View, masks: dict[int, Numbers]
) -> Iterator[tuple[Numbers, View]]:
    """Runs of the masked rows, and their columns with the fitted levels' shares as dummies.

    A prediction is linear in each category's dummies, so theirs is the mean over those levels.
    """
    assert design.inputs is not None
    ranges = column_ranges(design.inputs)
    shares = {j: _level_shares(design, basis, means, j) for j in masks}
    rows = np.flatnonzero(in_any(masks))
    step = max(1, _DENSE_RUN // columns.cols)
    for begin in range(0, len(rows), step):
        run = rows[begin : begin + step]
        block = np.array(columns.take_rows(run).block())
        for j, mask in masks.items():
            # 0 × the old value keeps the NaN of a row that lacks something else.
            part = block[:, ranges[j].start : ranges[j].stop]
            part[mask[run]] = 0 * part[mask[run]] + shares[j]
        yield run, View.of(block)
