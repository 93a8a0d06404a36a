"""The passes over the data: the only logic that exists twice, in C++ and in numpy.

X is an (m, n) `View` with at least one row. y is (m,), and Y is (m,) or (m, k), of any readable
type and layout. Every other array is contiguous float64. Weights of None are ones.
No pass raises or warns on NaN or infinity: they show in its result, even from a row of weight
zero. Finite numbers in such a row count for nothing, however large they or their terms are.
"""

from typing import NamedTuple, Protocol

from steepest._backend.algebra import AlgebraPasses
from steepest._backend.coordinate import CoordinatePasses
from steepest._backend.effects import EffectsPasses
from steepest._backend.grouped import GroupedPasses
from steepest._backend.groups import GroupsPasses
from steepest._backend.leverage import LeveragePasses
from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.scores import ScoresPasses
from steepest._backend.small import SmallSystemPasses
from steepest._backend.sorting import SortingPasses
from steepest._backend.sparse import SparsePasses
from steepest._backend.windows import WindowsPasses


class Backend(
    AlgebraPasses,
    SortingPasses,
    WindowsPasses,
    GroupsPasses,
    CoordinatePasses,
    GroupedPasses,
    ScoresPasses,
    EffectsPasses,
    SparsePasses,
    LeveragePasses,
    SmallSystemPasses,
    Protocol,
):
    def statistics(self, X: View, weights: Array | None, skip_nan: bool) -> Array:
        """(5, n): total weight, mean, variance, and the extremes of the rows that have weight."""

    def affine(
        self,
        X: View,
        out: Numbers,
        shift: Array | None = None,
        divisor: Array | None = None,
        factor: Array | None = None,
        offset: Array | None = None,
    ) -> bool:
        """out = (X - shift) / divisor * factor + offset; True if all of it is finite.

        The last pair, or both pairs, may be left out. `out` is float64 or float32, has contiguous
        rows or columns, and is either X's own memory or apart from it.
        """

    def predict(
        self, X: View, w: Array, b: Array, shift: Array | None = None
    ) -> tuple[Array, bool]:
        """(X - shift) w' + b as (m, k), for w (k, n) and b (k,), and whether it is all finite."""

    def rmatvec(self, X: View, v: Numbers, shift: Array | None = None) -> Array:
        """(X - shift)'v as (n,), for v (m,) of any readable type and layout."""

    def nan_rows(self, X: View) -> Numbers:
        """A boolean mask (m,) of the rows that hold a NaN. Infinity does not count."""

    def all_finite(self, X: View) -> bool:
        """Whether X holds neither NaN nor infinity."""

    def gradient(
        self,
        X: View,
        y: Numbers,
        w: Array,
        b: float,
        weights: Array | None = None,
        shift: Array | None = None,
    ) -> tuple[Array, float]:
        """[dJ/dw, dJ/db] and J = sum(weights r²) / 2m, where r = (X - shift) w + b - y."""

    def cost(
        self,
        X: View,
        y: Numbers,
        w: Array,
        b: float,
        weights: Array | None = None,
        shift: Array | None = None,
    ) -> float:
        """J alone, with the bits that `gradient` gives it."""

    def step(
        self, X: View, y: Numbers, w: Array, b: float, rate: float
    ) -> tuple[Array, float, float, bool]:
        """w and b after a descent step, J before it, and whether all of them are finite."""

    def compensated_gradient(
        self, X: View, Y: Numbers, weights: Array | None, high: Array, low: Array, centre: Array
    ) -> Array:
        """(k, n + 2): the sums of weights r (X - centre), weights r and weights r².

        r = X w + b - Y, for [w b] = high + low, each (k, n + 1). The arithmetic has about 100
        bits until the sums are rounded.
        """

    def cross_products(
        self, X: View, Y: Numbers, weights: Array | None
    ) -> tuple[float, Array, Array, Array, Array]:
        """Of Z = [X Y]: total weight, means as shift + offset, and centred products.

        Those are X' diag(weights) Z, and the diagonal of Y' diag(weights) Y.
        """

    def transformed_cross_products(
        self,
        X: View,
        Y: Numbers,
        weights: Array | None,
        shift: Array,
        offset: Array,
        order: Numbers,
        T: Array,
    ) -> Array:
        """The centred cross-products of ([X Y] - shift - offset)[:, order] T; T is upper."""

    def descend(
        self,
        X: View,
        y: Numbers,
        weights: Array | None,
        shift: Array | None,
        penalty: Array | None,
        theta: Array,
        gradient: Array,
        rates: Array,
        grad_tol_sq: float,
        costs: Array,
    ) -> int:
        """Descend J + sum(penalty theta²) / 2, and return the number of steps taken.

        Each step does theta -= rates * gradient, then renews `gradient` and fills an entry of
        `costs`. It stops early on overflow, or once sum(rates gradient²) <= grad_tol_sq.
        """

    def descend_quadratic(
        self,
        hessian: Array,
        slope: Array,
        cost: float,
        cancellation_tol: float,
        d: Array,
        gradient: Array,
        rates: Array,
        grad_tol_sq: float,
        costs: Array,
    ) -> int:
        """The same for J(d) = cost + d·(slope + H d / 2).

        Unless `cancellation_tol` is 0, it also stops once
        J < cancellation_tol (cost + sum(H_jj d_j²)), where J has begun to cancel.
        """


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


class StochasticBackend(Backend, Protocol):
    """What only the native backend can do."""

    def descend_stochastic(
        self, X: View, y: Array, weights: Array | None, plan: StochasticPlan, theta: Array
    ) -> int:
        """Move theta = (w, b), and return the number of epochs. It stops early on overflow.

        y is contiguous float64. To be shuffled, X must be one array, with no expansion.
        """
