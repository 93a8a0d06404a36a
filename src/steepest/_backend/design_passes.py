"""The passes over a `DesignMatrix`, for either backend. `reference` has the formulas.

The dense columns go to the backend's dense passes, and the blocks to the sparse ones. Blocks
are centred by algebra, which keeps them sparse.
"""

import math
from functools import partial

import numpy as np

from steepest._backend.blocks import must_mute
from steepest._backend.design_matrix import Categorical, DesignMatrix, Sparse
from steepest._backend.double_double import about_centre
from steepest._backend.matrix import MAX_OFFSET_SQ_RATIO, Array, Numbers, View, mute
from steepest._backend.passes import Backend
from steepest._backend.reference.gradient import moved, take_steps
from steepest._backend.reference.gram import CrossProducts


class DesignPasses(Backend):
    """What it inherits reads a few dense rows at a time."""

    def __init__(self, passes: Backend) -> None:
        self.passes = passes

    def statistics(self, X: View, weights: Array | None, skip_nan: bool) -> Array:
        assert isinstance(X, DesignMatrix)
        d = X.dense.cols
        found = np.empty((5, X.cols))
        if d:
            found[:, :d] = self.passes.statistics(X.dense, weights, skip_nan)
        if X.sparse:
            found[:, d:] = self._sparse_statistics(X, weights, skip_nan)
        if must_mute(X, weights, found[:3, d:]):
            return self.statistics(X.muted(weights), weights, skip_nan)
        return X.to_features(found)

    def predict(
        self, X: View, w: Array, b: Array, shift: Array | None = None
    ) -> tuple[Array, bool]:
        assert isinstance(X, DesignMatrix)
        w, shift = X.to_stored(w), None if shift is None else X.to_stored(shift)
        out = self._predict_dense(X, w, b, shift)
        if X.sparse:
            self.passes.sparse_predict(X, w[:, X.dense.cols :].copy(), out)
        return out, self.passes.all_finite(View.of(out))

    def rmatvec(self, X: View, v: Numbers, shift: Array | None = None) -> Array:
        assert isinstance(X, DesignMatrix)
        d = X.dense.cols
        shift = None if shift is None else X.to_stored(shift)
        found = np.empty(X.cols)
        if d:
            found[:d] = self.passes.rmatvec(X.dense, v, None if shift is None else shift[:d])
        if X.sparse:
            nothing = View.of(np.empty((X.rows, 0)))
            sums = self.passes.sparse_products(X, nothing, v, np.zeros(1), None)[:, 0]
            with np.errstate(all="ignore"):
                found[d:] = sums - (0 if shift is None else shift[d:]) * v.sum(dtype=np.float64)
        return X.to_features(found)

    def nan_rows(self, X: View) -> Numbers:
        assert isinstance(X, DesignMatrix)
        flags = np.zeros(X.rows, bool)
        for view in _dense_views(X):
            flags |= self.passes.nan_rows(view)
        for block, data in _sparse_data(X):
            if not self.passes.all_finite(data):
                entries = block.stored.start + np.flatnonzero(self.passes.nan_rows(data))
                flags[np.searchsorted(block.indptr, entries, "right") - 1] = True
        return flags

    def all_finite(self, X: View) -> bool:
        assert isinstance(X, DesignMatrix)
        views = _dense_views(X) + [data for _, data in _sparse_data(X)]
        return all(map(self.passes.all_finite, views))

    def gradient(
        self,
        X: View,
        y: Numbers,
        w: Array,
        b: float,
        weights: Array | None = None,
        shift: Array | None = None,
    ) -> tuple[Array, float]:
        assert isinstance(X, DesignMatrix)
        d = X.dense.cols
        slopes, centre = X.to_stored(w), None if shift is None else X.to_stored(shift)
        r = self._predict_dense(X, slopes[None], np.array([b], float), centre)[:, 0]
        found = np.empty(X.cols + 1)
        with np.errstate(all="ignore"):
            r -= y
            if X.sparse:
                found[d:-1] = self.passes.sparse_gradient(X, slopes[d:].copy(), weights, r)
            weighted = r if weights is None else r * weights
            squares = float(self.passes.rmatvec(View.of(r), weighted)[0])
            if must_mute(X, weights, squares):
                return self.gradient(X.muted(weights), mute(y, weights), w, b, weights, shift)
            if d:
                dense_centre = None if centre is None else centre[:d]
                found[:d] = self.passes.rmatvec(X.dense, weighted, dense_centre)
            found[-1] = weighted.sum()
            found[d:-1] -= (0 if centre is None else centre[d:]) * found[-1]
            return X.to_features(found) / X.rows, squares / (2 * X.rows)

    def cost(
        self,
        X: View,
        y: Numbers,
        w: Array,
        b: float,
        weights: Array | None = None,
        shift: Array | None = None,
    ) -> float:
        return self.gradient(X, y, w, b, weights, shift)[1]

    def step(
        self, X: View, y: Numbers, w: Array, b: float, rate: float
    ) -> tuple[Array, float, float, bool]:
        return moved(w, b, rate, *self.gradient(X, y, w, b))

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
        measure = partial(self.gradient, X, y, weights=weights, shift=shift)
        return take_steps(measure, penalty, theta, gradient, rates, grad_tol_sq, costs)

    def compensated_gradient(
        self, X: View, Y: Numbers, weights: Array | None, high: Array, low: Array, centre: Array
    ) -> Array:
        assert isinstance(X, DesignMatrix)
        if not X.sparse:
            stored = X.to_stored(high), X.to_stored(low), X.to_stored(centre)
            return X.to_features(self.passes.compensated_gradient(X.dense, Y, weights, *stored))
        n = X.cols
        targets = zip(Y.reshape(X.rows, -1).T, X.to_stored(high), X.to_stored(low), strict=True)
        each = [self.passes.sparse_compensated_gradient(X, y, weights, *w) for y, *w in targets]
        total, error = X.to_features(np.stack(each, axis=1))
        if must_mute(X, weights, total + error):
            X, Y = X.muted(weights), mute(Y, weights)
            return self.compensated_gradient(X, Y, weights, high, low, centre)
        with np.errstate(all="ignore"):
            centred = about_centre(total, error, centre)
            return np.column_stack([centred, total[:, n:] + error[:, n:]])

    def cross_products(self, X: View, Y: Numbers, weights: Array | None) -> CrossProducts:
        assert isinstance(X, DesignMatrix)
        if not X.sparse:
            return self._reordered_cross_products(X, Y, weights)
        found = weight, _, offset, cross, _ = self._centred_by_algebra(X, Y, weights)
        squares = cross.diagonal()
        if must_mute(X, weights, np.append(squares, offset)):
            return self.cross_products(X.muted(weights), mute(Y, weights), weights)
        far = X.to_stored(_cancels(offset[: X.cols], squares / weight))
        far[: X.dense.cols] = False
        if not far.any():
            return found
        del found, cross, squares
        return self.cross_products(X.with_dense(np.flatnonzero(far)), Y, weights)

    def _reordered_cross_products(
        self, X: DesignMatrix, Y: Numbers, weights: Array | None
    ) -> CrossProducts:
        weight, shift, offset, cross, corner = self.passes.cross_products(X.dense, Y, weights)
        cross = cross if X.columns is None else X.to_features(cross[X.columns])
        return weight, X.to_features(shift), X.to_features(offset), cross, corner

    def _centred_by_algebra(
        self, X: DesignMatrix, Y: Numbers, weights: Array | None
    ) -> CrossProducts:
        """S'W(Z - mean) = S'W(Z - shift) - S'W1 offset', where the shift of S itself is zero."""
        n, d = X.cols, X.dense.cols
        Y = Y.reshape(X.rows, -1)
        p = n + Y.shape[1]
        places = np.append(X.stored_features(), np.arange(n, p))
        dense, sparse = np.append(places[:d], places[n:]), places[d:n]

        beside = X.dense if d else View.of(Y[:, :1])  # the dense pass needs a column
        found, sums = self.passes.sparse_cross_products(X, beside, Y, weights)
        weight, dense_shift, dense_offset, dense_cross, corner = found
        own = slice(beside.cols - d, None)
        products, totals = sums[:, own][:, :-1], sums[:, -1]
        shift, offset = np.zeros(p), np.zeros(p)
        shift[dense], offset[dense] = dense_shift[own], dense_offset[own]
        with np.errstate(all="ignore"):
            offset[sparse] = totals / weight
            scaled = offset * math.sqrt(weight)
            cross = np.einsum("i,j->ij", -scaled[:n], scaled)
            if _is_one_category(X):  # a dummy is its own square, and no two share a row
                cross[sparse, sparse] += totals
            else:
                self.passes.sparse_gram(X, weights, sparse, cross)
            mixed = products - totals[:, None] * offset[dense]
        cross[sparse[:, None], dense] = mixed
        if d:
            cross[dense[:d, None], sparse] = mixed[:, :d].T
            cross[dense[:d, None], dense] = dense_cross
        return weight, shift, offset, cross, corner

    def _sparse_statistics(self, X: DesignMatrix, weights: Array | None, skip_nan: bool) -> Array:
        count, skipped, total, squares, low, high = self.passes.sparse_moments(X, weights, skip_nan)
        rows = X.rows if weights is None else np.count_nonzero(weights)
        with np.errstate(all="ignore"):
            weight = (X.rows if weights is None else weights.sum()) - skipped
            mean = total / weight
            variance = np.maximum(squares / weight - mean**2, 0)
        found = np.array([weight, mean, variance, low, high])
        has_zeros = count < rows
        np.minimum(found[3], 0, out=found[3], where=has_zeros)
        np.maximum(found[4], 0, out=found[4], where=has_zeros)
        # Sums do not settle these columns, so each is read as a dense one.
        for j in np.flatnonzero(_cancels(mean, variance) | (skipped > 0)):
            column = View.of(X.dense_column(X.dense.cols + int(j)))
            found[:, j] = self.passes.statistics(column, weights, skip_nan)[:, 0]
        return found

    def _predict_dense(self, X: DesignMatrix, w: Array, b: Array, shift: Array | None) -> Array:
        """The predictions less S w', for w and the shift in stored order."""
        d = X.dense.cols
        with np.errstate(all="ignore"):
            # The product with zero shows a slope that is not finite, as a dense zero would.
            b = b - (w[:, d:] * (0 if shift is None else shift[d:])).sum(axis=1)
        if not d:
            return np.repeat(b[None], X.rows, axis=0)  # np.full is slow to broadcast a short row
        dense_shift = None if shift is None else shift[:d]
        return self.passes.predict(X.dense, w[:, :d].copy(), b, dense_shift)[0]


def _cancels(mean: Array, variance: Array) -> Numbers:
    """Where centring by algebra loses over a digit: only in columns that are eight ninths full."""
    with np.errstate(all="ignore"):
        return np.asarray(mean**2 > MAX_OFFSET_SQ_RATIO * variance)


def _is_one_category(X: DesignMatrix) -> bool:
    first, *others = X.sparse
    return not others and isinstance(first, Categorical) and first.values is None


def _dense_views(X: DesignMatrix) -> list[View]:
    values = [block.values for block in X.sparse if isinstance(block, Categorical)]
    return [view for view in (X.dense, *values) if view is not None and view.cols]


def _sparse_data(X: DesignMatrix) -> list[tuple[Sparse, View]]:
    each = [(block, block.data[block.stored]) for block in X.sparse if isinstance(block, Sparse)]
    return [(block, View.of(data)) for block, data in each if len(data)]
