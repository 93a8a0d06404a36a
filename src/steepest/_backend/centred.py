"""How the numpy passes sum about the mean, which they do not know at first."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from steepest._backend import tuning
from steepest._backend.matrix import MAX_OFFSET_SQ_RATIO, Array, View

Result = TypeVar("Result")

# Sums about a distant shift are taken again about the mean, which may itself be inexact at first.
_CENTRING_TRIES = 4


def sample_shifts(X: View, weights: Array | None) -> Array:
    """From a few spaced rows that have weight."""
    step = max(1, X.rows // tuning.SHIFT_SAMPLE_ROWS)
    while math.gcd(step, 2 * 3 * 5 * 7) > 1:  # out of phase with data that repeat
        step -= 1
    rows = slice(step // 2, tuning.SHIFT_SAMPLE_ROWS * step, step)
    sample = X.block(rows)
    if weights is not None:
        sample = sample[weights[rows] > 0]
        if not len(sample):
            heaviest = int(weights.argmax())
            sample = X.block(slice(heaviest, heaviest + 1))
    return median_or_zero(np.where(np.isfinite(sample), sample, 0))


def median_or_zero(sample: Array) -> Array:
    """Along the first axis: the median, or zero if that is among the middle values."""
    sample = np.sort(sample, axis=0)
    quarter = len(sample) // 4
    return np.where((sample[quarter] < 0) & (sample[-1 - quarter] > 0), 0, sample[len(sample) // 2])


def about_the_mean(
    measure: Callable[[Array], tuple[Result, Array, Array]], shift: Array
) -> tuple[Result, Array, Array]:
    """Measure (result, offset, variance) about a shift, and again if that proves far off."""
    for _ in range(_CENTRING_TRIES):
        found = _, offset, variance = measure(shift)
        if not (offset**2 > MAX_OFFSET_SQ_RATIO * variance).any():
            break
        shift = shift + offset
    return found
