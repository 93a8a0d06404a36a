"""Runs of conjugate gradients on a matrix of sparse and categorical blocks."""

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, backend
from steepest._backend.conjugate_gradients import dots
from steepest._backend.design_matrix import sparse_block

# To sift a stored number costs about as much as a run of steps spends on a tenth of a column.
_ENTRIES_PER_DROPPED_COLUMN = 10


class SparseSteps:
    """The pass `sparse_conjugate_steps`, for steps that move only the `live` features.

    Each step sweeps over all the columns, so if many are empty it reads a copy without them.
    """

    def __init__(self, X: DesignMatrix, weights: Array | None, live: Numbers) -> None:
        if weights is not None and not weights.all() and not backend().all_finite(X):
            X = X.muted(weights)
        self._X, self._weights = X, weights
        self._kept: Numbers | None = None
        block, dead = sparse_block(X), len(live) - np.count_nonzero(live)
        if block is not None and live.any():
            entries = block.stored.stop - block.stored.start
            if dead * _ENTRIES_PER_DROPPED_COLUMN > entries:
                self._kept = np.flatnonzero(live)
                self._X = DesignMatrix(X.dense, [block.select(self._kept)])

    def take(
        self, columns: Array, null: Array, b: Array, goal: float, flat: float, most: int
    ) -> tuple[Array, Array]:
        X, kept = self._X, self._kept
        vectors = (X.to_stored(v) if kept is None else v.take(kept, -1) for v in (columns, null, b))
        columns, null, stored_b = vectors
        x, log = backend().sparse_conjugate_steps(
            X, self._weights, columns, null, stored_b, goal, flat, most
        )
        if kept is None:
            return X.to_features(x), log
        whole = np.zeros(len(b))
        whole[kept] = x
        return whole, log


def wide_ridge_diagonal(norms: Array, ridge: Array, rows: int) -> Array:
    """What to precondition with under a ridge, when there are more features than rows.

    Most eigenvalues of the Hessian are then the ridge, and scaling the columns would spread them.
    So only a column that outweighs the mean row is scaled.
    """
    diagonal: Array = np.maximum(norms**2, dots(norms, norms) / rows) + ridge
    return diagonal
