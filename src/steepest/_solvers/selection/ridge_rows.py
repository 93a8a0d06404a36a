"""Many ridges on the rows themselves, from whichever is smaller: X'X, or the rows' products XX'.

Where both are too large, a Krylov basis stands in for them. Each function gives only the fits that
it is sure of, by their indexes, and its caller fits the others.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from steepest._backend import Array, Numbers, View
from steepest._backend.design_matrix import sparse_block
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import (
    Cholesky,
    can_multiply,
    certain_cholesky,
    product,
    triangular_root,
)
from steepest._solvers.cost import FACTORS_PER_SPECTRUM
from steepest._solvers.direct.dual import (
    CentredRows,
    centre_products,
    project_off,
    row_products,
    solve_and_refine,
    solves_needed,
)
from steepest._solvers.gram import Gram
from steepest._solvers.iterative.lanczos import Lanczos
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import deviations
from steepest._solvers.tolerances import PATH_VIF, RIDGE_PATH_RESIDUAL, RIDGE_SPECTRUM_CONDITION

Found = Iterator[tuple[int, Array]]
_Map = Callable[[Array], Array]

_MOST_STEPS = 320  # beyond, to keep a basis orthogonal costs more than a fit for each ridge
# With no more stored numbers in a column, most of a pass goes on its vectors of n numbers.
_SHORT_COLUMN = 32


def solve_ridges(A: Array, squares: Array, B: Array, ridges: Array) -> Found:
    """(A + ridge I)⁻¹ B, from A's upper triangle. Its rounding is that of sums of `squares`."""
    if not np.isfinite(squares).all():
        return
    left = np.ones(len(ridges), bool)
    if len(ridges) > FACTORS_PER_SPECTRUM:
        values, U = spectrum(A)
        rotated = product(B.T, U)
        left = max(values[-1], squares.max()) >= RIDGE_SPECTRUM_CONDITION * (values[0] + ridges)
        for i in np.flatnonzero(~left).tolist():
            yield i, product(rotated / (values + ridges[i]), U.T).T
    # Cholesky's factor does not mind columns of very different sizes.
    for i in sorted(np.flatnonzero(left).tolist(), key=lambda i: -ridges[i]):
        if (factor := _factor(A, squares, ridges[i])) is None:
            return
        yield i, product(product(B.T, factor.inverse_root), factor.inverse_root.T).T


def _factor(A: Array, squares: Array, ridge: float) -> Cholesky | None:
    return certain_cholesky(A, squares + ridge, PATH_VIF, diagonal=A.diagonal() + ridge)


def spectrum(A: Array) -> tuple[Array, Array]:
    """The rising eigenvalues and their vectors, from A's upper triangle."""
    values, vectors = scipy.linalg.eigh(A, lower=False, driver="evd", check_finite=False)
    return values, vectors


def ridges_by_columns(gram: Gram, options: SolverOptions, ridges: Array) -> Found:
    """θ as (k, n + 1), from cross-products that need not be well conditioned."""
    if gram.is_root:
        return
    n, mean = gram.features, gram.shift + gram.offset
    cross = gram.matrix
    if not options.intercept:
        cross = cross + gram.weight * np.outer(mean[:n], mean)
    scale = deviations(gram, None) if options.standardize else np.ones(n)
    A, B = cross[:, :n] / scale / scale[:, None], cross[:, n:] / scale[:, None]
    for i, scaled in solve_ridges(A, A.diagonal(), B, ridges):
        coef = scaled.T / scale
        yield i, np.column_stack([coef, (mean[n:] - coef.dot(mean[:n])) * options.intercept])


def ridges_by_lanczos(data: Dataset, intercept: bool, scale: Array | None, ridges: Array) -> Found:
    """θ as (k, n + 1), for sparse X. A ridge does not change a Krylov space, so one serves all."""
    B = CentredRows(data.X, data.weights, intercept, scale)
    targets = CentredRows(View.of(data.Y), data.weights, intercept)
    if not can_multiply(B.norms.max(keepdims=True)):
        return
    least_size = float((B.unscaled(B.uncentred_norms) * B.norms).max())  # of what is rounded
    forward, back = _products_with(B)
    each = []
    for y in targets.dense().T:
        if B.count < data.X.cols:
            duals = _solve_in_basis(lambda a: forward(back(a)), y, ridges, least_size)
            each.append({i: back(a) for i, a in duals})
        else:
            each.append(
                dict(_solve_in_basis(lambda w: back(forward(w)), back(y), ridges, least_size))
            )
    for i in sorted(set(each[0]).intersection(*each)):
        yield i, _theta(B, targets, np.array([found[i] for found in each]))


def _theta(B: CentredRows, targets: CentredRows, scaled: Array) -> Array:
    """(k, n + 1), from the slopes of B's scaled columns."""
    w = B.unscaled(scaled)
    return np.column_stack([w, targets.centre - np.einsum("kj,j", w, B.centre)])


def _products_with(B: CentredRows) -> tuple[_Map, _Map]:
    """w to B w, and a to B'a.

    A matrix of short columns is weighted and scaled once, and centred by a projection of the rows.
    """
    X = sparse_block(B.X)
    if X is None or X.stored.stop - X.stored.start > _SHORT_COLUMN * X.cols:
        return lambda w: B.times(w[:, None])[:, 0], lambda a: B.transposed_times(a[None]).ravel()
    S = B.as_csr(X)
    of_columns = B.unscaled(np.where(B.norms > 0, 1.0, 0.0))
    S.data = S.data * of_columns[S.indices] * np.repeat(B.roots, np.diff(S.indptr))
    transposed = S.T

    def centred(a: Array) -> Array:
        along: Array = B.ones * np.einsum("i,i", B.ones, a)
        return a - along

    return lambda w: centred(S @ w), lambda a: transposed @ centred(a)


def _solve_in_basis(times: _Map, b: Array, ridges: Array, least_size: float) -> Found:
    """(A + ridge I)⁻¹ b, where `times` multiplies by A."""
    basis = Lanczos(times, b, _MOST_STEPS)
    hardest, decomposed = float(ridges.min()), 0
    while True:
        basis.extend()
        is_last = basis.size == _MOST_STEPS or not basis.beta
        if not is_last and basis.size % (2 + basis.size // 16):
            continue
        T = basis.tridiagonal()
        # A solve shows whether the least ridge has settled. Eigenvalues show which are safe.
        is_recent = not is_last and basis.size < 2 * decomposed
        if is_recent and basis.beta * _last_coordinate(T, hardest) > RIDGE_PATH_RESIDUAL:
            continue
        values, V = scipy.linalg.eigh_tridiagonal(T.diagonal(), T.diagonal(1))
        safe = max(values[-1], least_size) / RIDGE_SPECTRUM_CONDITION < values[0] + ridges
        coordinates = product(V[0] / (values + ridges[safe, None]), V.T)
        settled = basis.beta * np.abs(coordinates[:, -1]) <= RIDGE_PATH_RESIDUAL
        if is_last or settled.all():
            break
        hardest, decomposed = float(ridges[safe].min()), basis.size
    for i, own in zip(np.flatnonzero(safe)[settled].tolist(), coordinates[settled], strict=True):
        yield i, basis.expand(own) * basis.start_norm


def _last_coordinate(T: Array, ridge: float) -> float:
    """The size of the last entry in the first column of (T + ridge I)⁻¹, for a tridiagonal T."""
    first = np.eye(len(T), 1)
    solution = scipy.linalg.lapack.dptsv(T.diagonal() + ridge, T.diagonal(1), first)[2]
    return abs(float(solution[-1, 0]))


class RowProducts:
    """K = B B' for the rows that have weight, where B is X centred, weighted and scaled.

    A ridge is w = B'a, so that K a gives its predictions, for the rows held out as well.
    """

    def __init__(self, data: Dataset, intercept: bool, scale: Array | None = None) -> None:
        self.intercept = intercept
        self.B = CentredRows(data.X, data.weights, intercept, scale)
        self.targets = CentredRows(View.of(data.Y), data.weights, intercept)
        self.y = self.targets.dense()
        self.in_range = can_multiply(self.B.norms.max(keepdims=True))

    @cached_property
    def matrix(self) -> Array:
        K = self._upper
        return np.where(np.tri(len(K), dtype=bool), K.T, K)

    @cached_property
    def _upper(self) -> Array:
        return row_products(self.B)

    def inverse_root(self, ridge: float) -> Cholesky | None:
        """T, centred, with T T' = (K + ridge I)⁻¹ on centred vectors. None if that is in doubt."""
        if not self.in_range:
            return None
        squares = self._upper.diagonal()
        factor = _factor(self._centred, np.maximum(squares, squares.mean()), ridge)
        return factor and factor._replace(inverse_root=self.B.project(factor.inverse_root))

    def singular_pairs(self, least_root: float) -> tuple[Array, Array]:
        """S and U with K = U S² U' once centred, as accurate as ridges from `least_root`² need.

        U is centred, so one direction in its span is lost, and has no effect.
        """
        if self.in_range:
            values, U = self._spectrum
            largest = max(values[-1], self._upper.diagonal().max())
            if largest / RIDGE_SPECTRUM_CONDITION - values[0] < least_root * least_root:
                return np.sqrt(np.maximum(values, 0)), U
        return self._svd

    def refined_theta(self, ridge: float) -> Array | None:
        """(k, n + 1), as `solve_dual` would find it. None if that is in doubt."""
        if (factor := self.inverse_root(ridge)) is None:
            return None
        T, solves = factor.inverse_root, solves_needed(factor.vif.sum(), self.B.count)
        w, _ = solve_and_refine(
            self.B, self.y, lambda g: product(product(g, T), T.T), ridge, solves
        )
        return _theta(self.B, self.targets, w.T)

    @cached_property
    def _centred(self) -> Array:
        K = self._upper.copy(order="F")
        centre_products(K, self.B.ones, K.trace() / len(K))
        return K

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        values, U = spectrum(self._centred)
        return values, self.B.project(U)

    @cached_property
    def _svd(self) -> tuple[Array, Array]:
        """From a QR of some columns of B at a time, which does not square the condition."""
        B = self.B
        waiting = [B.ones[None] * B.norms.max()]
        for _, block in B:
            waiting.append(B.project(block).T)
            if sum(map(len, waiting)) >= 4 * B.count:
                waiting = [triangular_root(np.vstack(waiting))]
        _, S, Ut = scipy.linalg.svd(triangular_root(np.vstack(waiting)))
        return S, B.project(Ut.T)

    def thetas(self, ridges: Array) -> Found:
        """θ as (k, n + 1), of the fits to all the rows."""
        B, (m, k) = self.B, self.y.shape
        if not (found := dict(self._solve(np.ones(m), ridges))):
            return
        coef = B.transposed_times(np.hstack(list(found.values())).T)
        for i, scaled in zip(found, coef.reshape(len(found), k, -1), strict=True):
            yield i, _theta(B, self.targets, scaled)

    def residuals(self, training: Numbers, test: Numbers, ridges: Array) -> Found:
        """Of the rows that `test` counts, as (rows, k), under the fits to those `training` does."""
        training, test = training[self.B.rows], test[self.B.rows]
        trained, tested = np.flatnonzero(training), np.flatnonzero(test)
        if not self.in_range:
            return
        roots, K = self.B.roots, self.matrix
        shares = (training * roots)[trained] / training.dot(roots**2) * self.intercept
        # Both are taken about the training rows' mean, which leaves no intercept.
        cross = K[np.ix_(tested, trained)] / roots[tested, None]
        cross -= product(shares[None], K[np.ix_(trained, trained)])
        y = self.y[tested] / roots[tested, None] - product(shares[None], self.y[trained])
        cross *= np.sqrt(training[trained])
        for i, a in self._solve(training, ridges):
            yield i, y - product(a.T, cross.T).T

    def _solve(self, counts: Numbers, ridges: Array) -> Found:
        """The a of the rows that count, each of them so many times."""
        if not self.in_range:
            return
        rows = np.flatnonzero(counts)
        repeats = np.sqrt(counts[rows], dtype=np.float64)
        K = np.asfortranarray((self.matrix[np.ix_(rows, rows)] * repeats * repeats[:, None]).T)
        squares, ones = K.diagonal().copy(), self.B.roots[rows] * repeats
        ones *= self.intercept / np.linalg.norm(ones)
        centre_products(K, ones, squares.mean())

        y = project_off(ones, self.y[rows] * repeats[:, None])
        for i, a in solve_ridges(K, np.maximum(squares, squares.mean()), y, ridges):
            yield i, project_off(ones, a)
