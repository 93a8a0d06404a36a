"""Iterative refinement (Björck), and the digits that an exact fit promises.

θ is held, and the gradient is summed, in double-double arithmetic. Each step solves for that
gradient in plain float64, so a solve that gains any digits at all leads to every digit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.double_double import two_sum
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import product
from steepest._solvers.gram import Gram
from steepest._solvers.tolerances import (
    CHEAP_PASS,
    CHEAP_REFINEMENT,
    FLOAT32_PROMISED_ERROR,
    GRAM_ROUNDING,
    MOST_REFINEMENT_STEPS,
    PROMISED_ERROR,
    SMALL_TERM,
)

# A copy of some targets may hold one number in so many of X and Y, or else this many numbers.
_COPIED_SHARE, _FREE_COPY = 20, 1 << 19


def refinement_is_cheap(rows: int, features: int, targets: int) -> bool:
    """Whether a fit is refined until every digit is right, and not only as far as the promise."""
    return rows * features <= CHEAP_PASS and rows * features * targets <= CHEAP_REFINEMENT


def promised_error(terms: Array | float, largest: Array | float, to_float32: bool = False) -> Array:
    """The error allowed to each term, which is |coefficient| times the norm of its column.

    A small term is held to the digits of the largest, and not to its own.
    """
    share = FLOAT32_PROMISED_ERROR if to_float32 else PROMISED_ERROR
    allowed: Array = share * np.maximum(terms, SMALL_TERM * largest)
    return allowed


def keeps_residual(share: Array | float, is_root: bool) -> Numbers:
    """Whether a Gram holds the promised digits of a residual that is this share of the terms."""
    left = share if is_root else share**2
    return np.asarray(PROMISED_ERROR * left >= GRAM_ROUNDING)


def in_groups(data: Dataset, targets: Numbers) -> Iterator[tuple[Numbers, Dataset]]:
    """These targets, and the rows with only those, in groups that are small beside the data."""
    size = max(1, (data.X.cols + data.targets) // _COPIED_SHARE, _FREE_COPY // data.X.rows)
    if len(targets) == data.targets:
        yield targets, data
        return
    for first in range(0, len(targets), size):
        group = targets[first : first + size]
        is_run = group[-1] - group[0] < len(group)
        Y = data.Y[:, group[0] : group[-1] + 1] if is_run else data.Y[:, group]
        yield group, data.with_targets(Y)


class Centre(NamedTuple):
    """The features' means, each as `shift + offset`. Without an intercept they are zero."""

    shift: Array
    offset: Array
    weight: float  # of all the rows
    intercept: bool

    @classmethod
    def of(cls, gram: Gram, intercept: bool) -> "Centre":
        n = gram.features
        if intercept:
            return cls(gram.shift[:n], gram.offset[:n], gram.weight, True)
        return cls(np.zeros(n), np.zeros(n), gram.weight, False)


class Gradient(NamedTuple):
    """Of Σ r² / 2, for k targets. The penalty is for the solve to add."""

    slopes: Array  # (k, n), of the centred features
    mean_residual: Array  # (k,), or zeros without an intercept
    squares: Array | None  # (k,): Σ r², if it was measured


class Step(NamedTuple):
    """What a solve makes of a gradient. The intercept's step follows from it."""

    slopes: Array  # (k, n), to be added
    fall: Array | float  # of Σ r², through these slopes


class Iterate:
    """θ = [w b] for k targets. It is held as `high + low`, and `theta` is that sum rounded."""

    def __init__(self, theta: Array, centre: Centre) -> None:
        self.centre = centre
        self.settle(theta, None)

    def settle(self, theta: Array, squares: Array | None) -> None:
        self.theta = self.high = theta
        self.low = np.zeros(theta.shape)
        self.squares = squares  # Σ r², once it has been measured

    def refine(
        self,
        measure: Callable[[], Gradient],
        solve: Callable[[Gradient], Step | None],
        is_done: Callable[[], bool],
        most_steps: int = MOST_REFINEMENT_STEPS,
    ) -> bool:
        """Step until `solve` declines or `is_done`. False if the steps ran out before that."""
        for _ in range(most_steps):
            gradient = measure()
            step = solve(gradient)
            if step is None:
                return True
            self.move(step, gradient)
            if is_done():
                return True
            self.renormalise()
        return False

    def measure(self, data: Dataset) -> Gradient:
        """One pass over the rows."""
        shift = self.centre.shift
        parts = [
            backend().compensated_gradient(
                data.X, Y, data.weights, self.high[j], self.low[j], shift
            )
            for j, Y in data.target_groups()
        ]
        return self._gradient(parts[0] if len(parts) == 1 else np.vstack(parts))

    def measure_plainly(self, data: Dataset, target_shift: Array) -> Gradient:
        """The same from matrix products in float64, whose residuals have `RESIDUAL_ROUNDING`."""
        shift, n = self.centre.shift, len(self.centre.shift)
        theta = self.theta.copy()
        theta[:, n] += product(theta[:, :n], shift[:, None])[:, 0] - target_shift
        shifts = np.append(shift, target_shift)
        return self._gradient(backend().residual_products(*data.arrays, shifts, theta).T)

    def _gradient(self, sums: Array) -> Gradient:
        _, offset, weight, intercept = self.centre
        n = len(offset)
        slopes, residual_sum, self.squares = sums[:, :n], sums[:, n], sums[:, n + 1]
        if not intercept:
            return Gradient(slopes, np.zeros(len(sums)), self.squares)
        centred = slopes - residual_sum[:, None] * offset
        return Gradient(centred, residual_sum / weight, self.squares)

    def move(self, step: Step, gradient: Gradient) -> None:
        """Take the step, with the intercept that leaves the residuals a mean of zero."""
        shift, offset, weight, _ = self.centre
        at_mean = product(step.slopes, (shift + offset)[:, None])
        self.low += np.concatenate(
            [step.slopes, -gradient.mean_residual[:, None] - at_mean], axis=1
        )
        self.theta = self.high + self.low
        if gradient.squares is not None:
            self.squares = gradient.squares - step.fall - weight * gradient.mean_residual**2

    def renormalise(self) -> None:
        """Leave in `low` only what `high` cannot hold, as the next pass needs."""
        self.high, self.low = two_sum(self.high, self.low)

    def residual_norm(self) -> Array:
        """(k,), after a pass."""
        assert self.squares is not None
        return np.sqrt(np.maximum(self.squares, 0))
