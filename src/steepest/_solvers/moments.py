"""Column statistics that hold at any magnitude, and how those of two sets of rows merge."""

from typing import Any, NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers, View, backend
from steepest._errors import NotFinite
from steepest._solvers.tolerances import LARGEST_SQUARE, SMALLEST_SQUARE

_FEW_SQUARES = 100


def are_ordinary(squares: Array) -> bool:
    """Whether these sums of squares are safe from overflow and underflow."""
    if squares.size > _FEW_SQUARES:
        return bool(squares.max() < LARGEST_SQUARE and squares.min() > SMALLEST_SQUARE)
    values = squares.ravel().tolist()  # on a few numbers, quicker than numpy's reductions
    return not values or (sum(values) < LARGEST_SQUARE and min(values) > SMALLEST_SQUARE)


def is_constant(mean: Any, deviation: Any) -> Any:
    """Whether a column varies by no more than its own rounding. For numbers or for arrays."""
    return deviation <= EPS * abs(mean)


def merge_terms(
    weight_a: Array | float, weight_b: Array | float, gap: Array
) -> tuple[Array, Array]:
    """The update of Chan, Golub and LeVeque, for two sets of rows with gap = mean_b - mean_a.

    Returns (step, drift). Together the rows have the mean mean_a + step, and the centred
    cross-products C_a + C_b + drift drift'. The step rounds least if a is the heavier set.
    """
    share_b = weight_b / (weight_a + weight_b)
    return share_b * gap, np.sqrt(weight_a * share_b) * gap


class Moments(NamedTuple):
    weight: Array | float
    mean: Array
    deviation: Array | float  # with ddof 0


def pool(a: Moments, b: Moments) -> tuple[Array, Array]:
    """Each column's mean and deviation over both sets of rows. A set of no weight may hold NaN."""
    a_is_heavier = a.weight >= b.weight
    heavy = Moments(*(np.where(a_is_heavier, x, y) for x, y in zip(a, b, strict=True)))
    light = Moments(*(np.where(a_is_heavier, y, x) for x, y in zip(a, b, strict=True)))
    total = heavy.weight + light.weight
    with np.errstate(invalid="ignore"):
        heavy_share, light_share = heavy.weight / total, light.weight / total
        step, drift = merge_terms(heavy_share, light_share, light.mean - heavy.mean)
        within = np.hypot(
            np.sqrt(heavy_share) * heavy.deviation, np.sqrt(light_share) * light.deviation
        )
        mean = np.where(light_share == 0, heavy.mean, heavy.mean + step)
        deviation = np.where(light_share == 0, heavy.deviation, np.hypot(within, drift))
    return mean, deviation


class Statistics(NamedTuple):
    weight: Array
    mean: Array
    deviation: Array  # with ddof 0
    low: Array
    high: Array

    @property
    def span(self) -> Array:
        with np.errstate(over="ignore"):
            return self.high - self.low

    @property
    def constant(self) -> Numbers:
        mask: Numbers = is_constant(self.mean, self.deviation)
        return mask


def column_statistics(X: View, weights: Array | None = None, skip_nan: bool = False) -> Statistics:
    """One pass. With `skip_nan`, a column of only NaN has weight 0 and a NaN mean."""
    return Statistics._make(statistics_table(X, weights, skip_nan))


def statistics_table(X: View, weights: Array | None, skip_nan: bool = False) -> Array:
    """(5, n): the same, with a row for each field."""
    table = backend().statistics(X, weights, skip_nan)
    variance = table[2]
    if are_ordinary(variance):
        np.sqrt(variance, variance)
        return table

    weight, mean, _, low, high = table
    ordinary = (variance > SMALLEST_SQUARE) & (variance < LARGEST_SQUARE)
    extreme = ~(ordinary | (weight == 0) | ((low == high) & (variance == 0)))
    deviation = np.sqrt(variance, variance)
    if extreme.any():
        # Measure those columns again, scaled by a power of two.
        exponent = np.frexp(np.maximum(-low, high)[extreme])[1]
        columns = np.concatenate([block[:, extreme] for _, block in X.blocks()])
        if weights is not None:
            columns[np.isfinite(columns) & (weights == 0)[:, None]] = 0  # they could overflow
        with np.errstate(over="ignore"):
            np.ldexp(columns, -exponent, out=columns)
        _, scaled_mean, variance, _, _ = backend().statistics(View.of(columns), weights, skip_nan)
        if not np.isfinite(variance).all():
            raise NotFinite
        mean[extreme] = np.ldexp(scaled_mean, exponent)
        deviation[extreme] = np.ldexp(np.sqrt(variance), exponent)
    return table
