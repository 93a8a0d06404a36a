"""What a model does with rows: read them, predict them, and hold that against their targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inference.inference import Inference
from steepest._inputs.arrays import as_count, as_level, as_weights, check_aligned
from steepest._inputs.encoding import Design
from steepest._inputs.key_columns import missing_rows
from steepest._inputs.rows import Sample
from steepest._model.fixed_effects import FixedEffects
from steepest._model.prediction import (
    Compared,
    Observations,
    mean_r2,
    predict_rows,
    r2_where_predicted,
    usable_rows,
)
from steepest._model.unseen import Unseen, averaged_rows, collector, in_any
from steepest._solvers.many.estimable import open_rows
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

    def _without_effects(self, columns: View, X: Any) -> Array:
        """From the encoded columns of X."""
        values = predict_rows(self.design, self.basis, *self._linear, columns, X)
        return self._where_estimable(values, columns)

    def _where_estimable(self, values: Array, columns: View) -> Array:
        """One of many fits gives NaN for a row about which its own rows say nothing."""
        if self.solution.undetermined is not None and self.solution.dependence is not None:
            features = columns if self.basis is None else self.basis.expand(columns)
            values[open_rows(self.solution, features)] = np.nan
        return values

    def _averaged(self, columns: View, masks: dict[int, Numbers]) -> Iterator[tuple[Numbers, View]]:
        means = self.solution.mean if self.effects is None else self.effects.feature_means
        return averaged_rows(self.design, self.basis, means, columns, masks)

    def _by_features(self, X: Any, unseen: Unseen) -> tuple[Array, View, dict[int, Numbers]]:
        """Predictions without the effects, the encoded columns, and masks of unseen levels."""
        masks = collector(unseen)
        columns = self.design.encode(X, masks)
        values = self._without_effects(columns, X)
        if masks and unseen == "nan":
            values[in_any(masks)] = np.nan
        elif masks and columns.cols:
            for run, averaged in self._averaged(columns, masks):
                features = averaged if self.basis is None else self.basis.expand(averaged)
                predicted = backend().predict(features, *self._linear)[0]
                values[run] = self._where_estimable(predicted, averaged)
        return values, columns, masks or {}

    def predict(self, X: Any, unseen: Unseen, absorb: Any) -> Array:
        values, *_ = self._by_features(X, unseen)
        if self.effects is not None:
            keys = self.effects.read(X, absorb)
            lacking = missing_rows(keys, self.design.missing, "absorb")
            if lacking is not None:
                values[lacking] = np.nan
            needed = ~np.isnan(values[:, 0]) & (unseen == "raise")
            unknown = {"average": 0.0, "nan": np.nan}.get(unseen)  # the effects have a mean of zero
            self.effects.add_to(values, self.effects.codes(keys, needed), unknown)
        return values

    def sample(
        self, X: Any, y: Any, weights: Any = None, absorb: Any = None
    ) -> tuple[Sample, list[Numbers], Numbers | None]:
        """The usable rows, their absorbed levels, and their mask among the rows given."""
        design, effects = self.design, self.effects
        keys = [] if effects is None else effects.read(X, absorb)
        lacking = missing_rows(keys, design.missing, "absorb")
        sample, kept = usable_rows(design, len(self.solution.theta), X, y, weights, lacking)
        codes = [] if effects is None else effects.codes(keys, kept)
        return sample, codes if kept is None else [each[kept] for each in codes], kept

    def fitted(self, sample: Sample, codes: list[Numbers], X: Any) -> Array:
        values = self._without_effects(sample.X, X)
        if self.effects is not None:
            self.effects.add_to(values, codes)
        return values

    def score(self, X: Any, y: Any, weights: Any, unseen: Unseen, absorb: Any) -> float:
        try:
            if unseen != "raise":
                predicted = self.predict(X, unseen, absorb)
                return r2_where_predicted(self.design.rows(X, y, weights), predicted)
            sample, codes, _ = self.sample(X, y, weights, absorb)
            residuals = self.fitted(sample, codes, X)
            if self.solution.undetermined is not None and np.isnan(residuals).any():
                return np.nan
            residuals -= sample.Y
            return mean_r2(sample.Y, sample.weights, residuals)
        except NotFinite:
            self.design.fail(X, y)

    def compare(self, X: Any, y: Any, unseen: Unseen, absorb: Any) -> Compared:
        masks = collector(unseen)
        if masks is None:
            sample, codes, kept = self.sample(X, y, None, absorb)
            predicted = self.fitted(sample, codes, X)
        else:
            sample, kept = usable_rows(self.design, len(self.solution.theta), X, y, unseen=masks)
            predicted = self.predict(X, unseen, absorb)
            predicted = predicted if kept is None else predicted[kept]
        if not np.isfinite(sample.Y).all():
            self.design.fail(X, y)
        return Compared(sample, predicted, kept, masks or {})

    def observations(
        self, X: Any, y: Any, target: int, unseen: Unseen, absorb: Any
    ) -> Observations:
        if as_count(target, "target") >= (targets := len(self.solution.theta)):
            raise ValueError(f"target must be below {targets}, but is {target}")
        rows = self.compare(X, y, unseen, absorb).where_predicted()
        return Observations(self.design, X, rows, target)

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
        values, columns, masks = self._by_features(X, unseen)
        noise: Array | float | None = fit.row_noise
        if weights is not None:
            weights = self.design.weights(X, weights)
            check_aligned(X, weights=weights)
            unit = self.solution.weight_unit
            with np.errstate(divide="ignore"):
                noise = unit / as_weights(weights, columns.rows) * unit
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
