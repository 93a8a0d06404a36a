"""R² = 1 − mean(residual²) / var(y), averaged over the targets, of rows that may come in parts."""

from dataclasses import dataclass

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._backend.skipping import skipping, skips_of
from steepest._inputs.dataset import Dataset
from steepest._solvers.moments import Moments, Statistics, column_statistics, is_constant, pool
from steepest._solvers.tolerances import CONSTANT_TARGET_ERROR


def mean_r2(data: Dataset, residuals: Array) -> float:
    """May raise `NotFinite`."""
    weights = data.ordinary.weights
    target = column_statistics(View.of(data.Y), weights)
    return _of_moments(target, column_statistics(View.of(residuals), weights))


def mean_r2_without(dropped: Numbers, Y: Numbers, residuals: Array) -> float:
    """Of the other rows, which have equal weights."""
    skips = skips_of(dropped)
    return _of_moments(*(column_statistics(skipping(View.of(v), skips)) for v in (Y, residuals)))


def _of_moments(target: Moments | Statistics, error: Moments | Statistics) -> float:
    constant = is_constant(target.mean, target.deviation)
    rms_error = np.hypot(error.mean, error.deviation)
    unexplained = (rms_error / np.where(constant, np.inf, target.deviation)) ** 2
    missed = rms_error > CONSTANT_TARGET_ERROR * np.abs(target.mean)
    return float(1 - np.where(constant, missed, unexplained).mean())


@dataclass(frozen=True, slots=True)
class Misses:
    """The moments of the targets and of the residuals, in some rows.

    Those of the targets are about an origin near their mean, so that the gap between the means of
    two parts keeps its digits under any offset.
    """

    unit: float  # the weights are over its square
    origin: Array
    target: Moments
    error: Moments

    @classmethod
    def of(cls, data: Dataset, residuals: Array) -> "Misses":
        """May raise `NotFinite`."""
        weights = data.ordinary.weights
        origin = column_statistics(View.of(data.Y), weights).mean
        target = column_statistics(View.of(data.Y - origin), weights)
        error = column_statistics(View.of(residuals), weights)
        return cls(data.unit, origin, Moments(*target[:3]), Moments(*error[:3]))

    def __add__(self, other: "Misses") -> "Misses":
        unit = max(self.unit, other.unit)
        ours, theirs = (part.target.weight * (part.unit / unit) ** 2 for part in (self, other))
        origin = np.where(ours >= theirs, self.origin, other.origin)

        def pooled(a: Moments, b: Moments) -> Moments:
            return Moments(ours + theirs, *pool(a._replace(weight=ours), b._replace(weight=theirs)))

        target = pooled(self._target_about(origin), other._target_about(origin))
        return Misses(unit, origin, target, pooled(self.error, other.error))

    def _target_about(self, origin: Array | float) -> Moments:
        return self.target._replace(mean=self.target.mean + (self.origin - origin))

    @property
    def r2(self) -> float:
        return _of_moments(self._target_about(0.0), self.error)
