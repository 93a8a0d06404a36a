"""Stochastic gradient descent, one row to a step."""

from typing import NamedTuple

from steepest._backend.matrix import Array, View


class StochasticPlan(NamedTuple):
    """The steps of a stochastic descent, and when they end.

    Step k, from 0, has the rate r = rate / (time + k) ** power. With its row's error e clipped to
    ±max_error, it does w = max(0, 1 - r l2) w - r weight e x, and then takes the cumulative L1
    penalty, which grows by r l1. With `shuffle`, each epoch first applies the permutation that
    `seed` draws to the last epoch's order.

    An epoch's cost is the mean of e² / 2, unweighted, and perhaps of the penalty. Once `patience`
    epochs in a row fail to beat the best cost by `tol`, a rate above `min_rate` is divided by
    `rate_divisor`, and any other ends the descent.
    """

    l1: float
    l2: float
    max_error: float
    fit_intercept: bool
    rate: float
    time: float
    power: float
    shuffle: bool
    seed: int
    max_epochs: int
    tol: float
    patience: int
    cost_has_penalty: bool
    min_rate: float
    rate_divisor: float


def descend_stochastic(
    X: View, y: Array, weights: Array | None, plan: StochasticPlan, theta: Array
) -> int:
    """Move theta = (w, b), and return the number of epochs. It stops early on overflow.

    y is contiguous float64. To be shuffled, X must be one array, with no expansion.
    """
    raise NotImplementedError(
        "the steps wait for each other, so only the native backend takes them"
    )
