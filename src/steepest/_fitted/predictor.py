"""What a model does with rows: read them, predict them, and hold that against their targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._cached import cached_property
from steepest._fitted.fixed_effects import FixedEffects
from steepest._fitted.prediction import (
    Observations,
    mean_r2,
    predict_rows,
    rows_that_count,
    where_predicted,
)
from steepest._fitted.unseen import Unseen, allows_unseen, averaged_rows, in_any
from steepest._inference.estimable import open_rows
from steepest._inference.inference import Inference
from steepest._inputs.arrays import as_count, as_level
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.key_columns import Recalled, missing_rows
from steepest._inputs.read import NO_TARGET, read
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis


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

    def _where_estimable(self, values: Array, columns: View) -> Array:
        """One of many fits gives NaN for a row about which its own rows say nothing."""
        if self.solution.undetermined is not None and self.solution.dependence is not None:
            values[open_rows(self.solution, self.expand(columns))] = np.nan
        return values

    def _averaged(self, columns: View, masks: dict[int, Numbers]) -> Iterator[tuple[Numbers, View]]:
        means = self.solution.mean if self.effects is None else self.effects.feature_means
        return averaged_rows(self.design, self.basis, means, columns, masks)

    def _by_features(self, data: Dataset, unseen: Unseen = "raise") -> Array:
        """Predictions without the effects."""
        values = self._where_estimable(predict_rows(data, self.basis, *self._linear), data.X)
        if data.unseen and unseen == "nan":
            values[in_any(data.unseen)] = np.nan
        elif data.unseen and data.X.cols:
            for run, averaged in self._averaged(data.X, data.unseen):
                predicted = backend().predict(self.expand(averaged), *self._linear)[0]
                values[run] = self._where_estimable(predicted, averaged)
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
        return self.predicted(self.read(X, absorb=absorb, unseen=unseen), unseen)

    def score(self, X: Any, y: Any, weights: Any, unseen: Unseen, absorb: Any) -> float:
        with self.read_observed(X, y, weights, absorb, unseen) as data:
            residuals = self.predicted(data, unseen)
            if unseen != "raise":
                data, residuals = where_predicted(data, residuals, " to score")
            elif self.solution.undetermined is not None and np.isnan(residuals).any():
                return np.nan
            residuals -= data.Y
            return mean_r2(data, residuals)

    def observations(
        self, X: Any, y: Any, target: int, unseen: Unseen, absorb: Any
    ) -> Observations:
        if as_count(target, "target") >= (targets := len(self.solution.theta)):
            raise ValueError(f"target must be below {targets}, but is {target}")
        data = self.read_observed(X, y, absorb=absorb, unseen=unseen)
        predicted = self.predicted(data, unseen)
        if not np.isfinite(data.Y).all():
            data.fail()
        return Observations(X, *where_predicted(data, predicted), target)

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
