"""An active set that is too large to factor. Descent finds it, and conjugate gradients finish.

Nothing here is larger than the columns themselves.
"""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._backend.conjugate_gradients import ConjugateGradients, dots
from steepest._backend.reference.coordinate import PenalisedColumns
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.cholesky_face import free_of
from steepest._solvers.active_set.face import descents, segments
from steepest._solvers.algebra import can_multiply
from steepest._solvers.refinement import Centre, Iterate, Step
from steepest._solvers.tolerances import FALL_PER_ROUND, GRADIENT_ROUNDING

_MOST_SWEEPS = 6  # between two runs of conjugate gradients
_STEPS_PER_LOOK = 8  # of conjugate gradients, after which they stop if they have left the face
# Of a step that left the face. On nearly dependent features it is long, and only a little may help.
_SHARES = 0.25 ** np.arange(10)
_REFINING_FALL = 1e-4  # of a gradient that is already near its rounding
_MOST_OFFSET = 1e3  # in deviations. Centring by algebra loses as many digits.


class FeatureSummary(NamedTuple):
    """What is known of each feature without a Gram."""

    centre: Array  # the means, or zeros without an intercept
    sizes: Array  # the norms about those, and zero for a constant
    scale: Array  # the penalties act on scale * w
    low: Array
    high: Array
    copies: Array  # how many equal features each stands for

    def take(self, columns: Numbers) -> "FeatureSummary":
        return FeatureSummary(*(each[columns] for each in self))


class ColumnDescent:
    """One target's point `x`, which moves from one penalty to the next."""

    def __init__(
        self, data: Dataset, features: FeatureSummary, target_centre: float, start: Array
    ) -> None:
        X, y, weights = data.arrays
        self.data, self.features, self.target_centre = data, features, target_centre
        self.x, self.y = start.copy(), y - np.float64(target_centre)
        self.passes = 0  # over the columns, so far
        self.X, starts, indices, values, mean = _by_columns(X, features.centre)
        weights = np.ones(X.rows) if weights is None else weights
        self.y[weights == 0] = 0
        self.weight = float(weights.sum())
        _, sizes, scale, low, high, _ = features
        self.q = PenalisedColumns(
            starts, indices, values, weights, mean, sizes**2, 0 * scale, 0 * scale, low, high
        )
        self._stored_norms = np.hypot(sizes, math.sqrt(self.weight) * mean)
        self._target_squares = float(dots(self.y, weights * self.y))

    @staticmethod
    def suits(X: View, features: FeatureSummary, target_size: float, weight: float) -> bool:
        """Whether plain sums of products keep their digits and stay in range."""
        sizes = features.sizes
        if not (sizes.all() and can_multiply(np.append(sizes, target_size)) and X.rows < 2**31):
            return False
        offsets = np.abs(features.centre) * math.sqrt(weight) / sizes
        return not isinstance(X, DesignMatrix) or bool((offsets < _MOST_OFFSET).all())

    def approach(self, ridge: float, lasso: float) -> None:
        """A few sweeps, which are enough to show the features that are missing."""
        scale, ridges = self.features.scale, ridge / self.features.copies
        self.q = self.q._replace(ridge=ridges * scale**2, lasso=lasso * self.weight * scale)
        self._sweep()

    def minimise(self, ridge: float, lasso: float, most_passes: float) -> bool:
        """False if the optimality conditions do not hold to rounding after so many passes."""
        self.approach(ridge, lasso)
        q, last = self.q, self.passes + most_passes
        waited, is_swept = np.zeros(len(self.x), bool), True
        while self.passes < last:
            gradient = self._gradient(self.y, self.x) + q.ridge * self.x
            slack = self._slack()
            falls = descents(gradient, self.x, q.lasso, q.low, q.high)
            if (falls <= slack).all():
                return True
            if not np.isfinite(gradient).all():
                break
            if is_swept:  # at the minimum of a face, none that is wanted need wait
                waited |= self._settle(gradient + q.lasso * np.sign(self.x), slack, last)
            else:
                waited = self._free_waiting(waited, falls, slack) if ridge else waited
                self._sweep()
            is_swept = not is_swept
        return False

    @property
    def free(self) -> Numbers:
        return free_of(self.x, self.q.low, self.q.high, self.q.lasso.max())

    def refine(self, intercept: bool) -> tuple[Array, float]:
        """θ and the residual norm, after a Newton step whose gradient has twice the digits."""
        q, x, centre = self.q, self.x, self.features.centre
        theta = np.append(x, self.target_centre - dots(x, centre))
        point = Iterate(theta[None], Centre(centre, 0 * centre, self.weight, intercept))
        gradient = point.measure(self.data)
        slopes = gradient.slopes[0]
        search = self._search(slopes + q.ridge * x + q.lasso * np.sign(x))
        enough = _REFINING_FALL * self._largest(search.residual)
        last = 2 * self.passes + _STEPS_PER_LOOK
        while self.passes < last and self._largest(search.residual) > enough and search.step():
            pass
        # On dependent features the minimum is not unique, and the steps follow mere rounding.
        is_sound = self._largest(search.residual) <= enough and self._stays(search.x)
        step = search.x * is_sound
        fall = -dots(step, 2 * slopes + self._gradient(0 * self.y, step))
        point.move(Step(step[None], fall), gradient)
        return point.theta[0], point.residual_norm()[0]

    def _sweep(self) -> None:
        fitted, _ = backend().predict(self.X, self.x[None], np.zeros(1), self.q.mean)
        residuals = np.where(self.q.weights > 0, self.y - fitted[:, 0], 0) * self.q.weights
        sweeps = backend().sweep_columns(self.q, self._slack(), _MOST_SWEEPS, self.x, residuals)
        self.passes += 1 + sweeps

    def _free_waiting(self, waited: Numbers, falls: Array, slack: Array) -> Numbers:
        """Free those that are held against their pull and have waited. Returns all so held.

        A ridge spreads a coefficient over all the columns that are alike, but the first that a
        sweep moves takes the pull off the others. This step is too small for it to take back.
        """
        q, (up, down) = self.q, falls
        wanted: Numbers = (np.maximum(up, down) > slack) & ~self.free
        step = np.where(up > down, slack, -slack) / (q.squares + q.ridge) / 2
        self.x = np.clip(self.x + step * (wanted & waited), q.low, q.high)
        return wanted

    def _settle(self, uphill: Array, slack: Array, last: float) -> bool:
        """Go towards the minimum of this face. False if it lies outside: x then stops at a side."""
        search, first = self._search(uphill), self.passes
        enough = np.maximum(slack / 2, FALL_PER_ROUND * self._largest(uphill) * self.features.sizes)
        while self.passes < last and (np.abs(search.residual) > enough).any() and search.step():
            if (self.passes - first) % _STEPS_PER_LOOK == 0 and not self._stays(search.x):
                break
        low, high = self._segments()
        if self._stays(search.x):
            self.x = self.x + search.x
            return True
        for share in _SHARES:
            moved = np.clip(self.x + share * search.x, low, high)
            step = moved - self.x
            if dots(step, 2 * uphill + self._hessian_times(step)) < 0:
                self.x = moved
                break
        return False

    def _search(self, uphill: Array) -> ConjugateGradients:
        """For the Newton step of the free coefficients."""
        free = self.free
        inverse = free / (self.q.squares + self.q.ridge)
        return ConjugateGradients(
            lambda v: self._hessian_times(v) * free,
            lambda residual: residual * inverse,
            np.zeros(len(free)),
            -uphill * free,
        )

    def _segments(self) -> tuple[Array, Array]:
        return segments(self.x, self.q.lasso, self.q.low, self.q.high)

    def _stays(self, step: Array) -> bool:
        (low, high), moved = self._segments(), self.x + step
        return bool(((low <= moved) & (moved <= high)).all())

    def _largest(self, gradient: Array) -> float:
        return float(np.abs(gradient * self.free / self.features.sizes).max())

    def _slack(self) -> Array:
        """The rounding of the gradient."""
        terms = self.x * self._stored_norms
        size = math.sqrt(self._target_squares + dots(terms, terms))
        slack: Array = GRADIENT_ROUNDING * size * self._stored_norms
        return slack

    def _hessian_times(self, v: Array) -> Array:
        return self._gradient(np.zeros(len(self.y)), v) + self.q.ridge * v

    def _gradient(self, y: Array, w: Array) -> Array:
        """Of half the squared residuals."""
        self.passes += 1
        found, _ = backend().gradient(self.X, y, w, 0.0, self.data.weights, self.q.mean)
        gradient: Array = found[:-1] * len(y)
        return gradient


def _by_columns(X: View, centre: Array) -> tuple[View, Numbers, Numbers | None, Array, Array]:
    """A view, the starts, indices and values of its columns, and the means that are still in it."""
    if not isinstance(X, DesignMatrix):
        centred = np.subtract(X.block(), centre, order="F")
        starts = X.rows * np.arange(X.cols + 1, dtype=np.int64)
        return View.of(centred), starts, None, centred.ravel("F"), np.zeros(X.cols)
    from scipy.sparse import csc_array, hstack

    pieces = [csc_array(X.dense.block())] if X.dense.cols else []
    for block in X.sparse:
        rows, columns, values = block.entries()
        pieces.append(csc_array((values, (rows, columns)), (X.rows, block.cols)))
    S = hstack(pieces, format="csc") if len(pieces) > 1 else pieces[0]
    S = S if X.columns is None else S[:, X.columns]
    return X, S.indptr.astype(np.int64), S.indices.astype(np.int32, copy=False), S.data, centre
