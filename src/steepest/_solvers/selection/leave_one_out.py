"""The leave-one-out errors of a ridge at many penalties, from one Gram."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import Array, backend
from steepest._backend.reference.leverage import RidgePath
from steepest._inputs.dataset import Dataset
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.problem import Problem
from steepest._solvers.tolerances import DECADES_PER_FACTOR

_MOST_TARGETS = 256  # the Gram is square in the targets


def suits_leave_one_out(data: Dataset) -> bool:
    """With no more rows than coefficients every leverage is near 1, and 1 - h cancels."""
    return data.rows > data.X.cols + 1 and data.targets <= max(_MOST_TARGETS, data.X.cols)


class LeaveOneOut:
    """Each row's residual under the ridge fit to the other rows, r / (1 - h), without refitting.

    Let T T' = (A + α₀ I)⁻¹, where A is the centred X'X, and let T = U S V'. With B = T V and
    δ = α - α₀, (A + α I)⁻¹ = B (I + δ S²)⁻¹ B', so one pass over X B serves every α. T comes from
    a factor that ignores the columns' scales, and S matters only where δ S² is not small beside 1.
    An eigendecomposition of A would instead lose the small columns to the large ones' rounding.
    """

    def __init__(self, data: Dataset, intercept: bool) -> None:
        self.problem, self.intercept = Problem(data), intercept
        self.data, self.gram = self.problem.rows, self.problem.gram
        self.targets = data.targets

    def mean_squared_errors(self, alphas: Array, each: Array | None = None) -> Array:
        """(alphas, k): the means of weight × residual², which also go to `each` if it is given."""
        (X, _, weights), unit = self.data.arrays, self.problem.unit
        errors = None if each is None else each.reshape(len(alphas), X.rows, -1)
        totals = self._sum_squares(alphas, errors)
        if errors is not None:
            if weights is not None:
                errors[:, weights == 0] = 0  # these may have overflowed
                errors *= np.sqrt(weights)[:, None] * unit
            np.square(errors, out=errors)
        return totals / X.rows * unit * unit

    def predictions(self, alphas: Array) -> Iterator[Array]:
        """For each α, the predictions in Y's shape. About as many are held as X has columns."""
        X, Y, _ = self.data.arrays
        step = max(4, X.cols // self.targets)
        for begin in range(0, len(alphas), step):
            some = alphas[begin : begin + step]
            found = np.empty((len(some), X.rows, self.targets))
            self._sum_squares(some, found)
            yield from (Y - residuals.reshape(Y.shape) for residuals in found)

    def _sum_squares(self, alphas: Array, residuals: Array | None) -> Array:
        """(alphas, k), from one pass for each band of alphas that one factor serves.

        It fills `residuals`, of shape (alphas, m, k), if that is given.
        """
        totals = np.empty((len(alphas), self.targets))
        bands = (np.log10(alphas) - np.log10(alphas.min())) // DECADES_PER_FACTOR
        for band in (np.flatnonzero(bands == number) for number in np.unique(bands)):
            path = self._ridge_path(alphas[band])
            totals[band] = backend().leave_one_out(*self.data.arrays, path, residuals, band)
        return totals

    def _ridge_path(self, alphas: Array) -> RidgePath:
        """Its whitening is B', and its shrinkage is each α's diagonal of (I + δ S²)⁻¹."""
        gram, least = self.gram, float(alphas.min())
        start = least_squares(self.problem, SolverOptions(least, self.intercept))
        assert start.inverse_root is not None
        unit = self.problem.unit
        T, w = start.inverse_root, start.theta[:, : gram.features]
        _, S, Vt = np.linalg.svd(T, full_matrices=False)
        B = T @ Vt.T
        delta = (alphas - least)[:, None] / unit / unit
        shrink = 1 / (1 + delta * S**2)
        # w(α) = w(α₀) - δ (A + α I)⁻¹ w(α₀)
        slopes = w - ((delta * shrink)[:, None] * (w @ B)) @ B.T
        return RidgePath(
            shift=gram.shift * self.intercept,
            offset=gram.offset * self.intercept,
            slopes=np.ascontiguousarray(slopes),
            whitening=np.ascontiguousarray(B.T),
            shrink=shrink,
            base_leverage=self.intercept / gram.weight,
        )
