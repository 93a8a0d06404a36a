"""More features than rows: w = B'α, where (B B' + ridge) α = y and B is X centred and weighted."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg  # scipy.sparse loads on first use
from scipy.linalg import blas

from steepest._backend import Array, Numbers, Sparse, View, backend
from steepest._backend.conjugate_gradients import dots
from steepest._backend.design_matrix import sparse_block
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers.algebra import (
    can_multiply,
    certain_cholesky,
    check_memory,
    check_range,
    column_norms,
    invert_upper,
    pivoted_cholesky,
    product,
)
from steepest._solvers.direct.own_ridges import OwnRidges
from steepest._solvers.direct.redundant import projection_off
from steepest._solvers.direct.significance import count_needed
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Dependence, Solution
from steepest._solvers.tolerances import (
    DUAL_LEAST_PIVOT,
    DUAL_ONE_SOLVE_CONDITION,
    DUAL_TWO_SOLVES_CONDITION,
    DUAL_WORST_CONDITION,
    GUARD_TOL,
    LARGEST_NORM,
    MOST_NOISE,
    MOST_SPARSE_OFFSET,
    RANK_FLOOR,
    SMALLEST_NORM,
)

# The QR holds X in full. For sparse X, that may take this many numbers, or so many m × m matrices.
_FREE_NUMBERS, _MOST_SQUARES = 1 << 21, 4
_PRODUCT_TARGETS = 12  # fewer do not repay centring a copy of each block
_KERNEL_ROWS = 256  # of the rows' products that are worked on at a time


class CentredRows:
    """B, a few columns at a time, without the rows of no weight. `scale` divides the columns."""

    def __init__(
        self, X: View, weights: Array | None, intercept: bool, scale: Array | None = None
    ) -> None:
        stats = column_statistics(X, weights)
        self.X, self.weights, self.mean = X, weights, stats.mean
        self.weight = float(stats.weight[0])
        self.rows = slice(None) if weights is None else weights > 0
        self.roots = np.ones(X.rows) if weights is None else np.sqrt(weights[self.rows])
        self.count = len(self.roots)
        self.centre = stats.mean if intercept else np.zeros(X.cols)
        self.uncentred_norms = np.hypot(stats.deviation, stats.mean) * np.sqrt(self.weight)
        self.centred_norms = stats.deviation * np.sqrt(self.weight)
        self.norms = (
            np.where(stats.constant, 0, self.centred_norms) if intercept else self.uncentred_norms
        )
        self.scale = scale
        if scale is not None:
            self.norms = self.norms / scale
        # The weighted column of ones, at unit norm. Centred columns are orthogonal to it, but for
        # the rounding of their means.
        self.ones = self.roots / np.sqrt(self.weight) * intercept

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        """Each block overwrites the one before."""
        n = self.X.cols
        step = min(n, max(256, (1 << 18) // self.count))
        buffer, order = np.empty(self.count * step), self.X.order
        with Progress("reading the data") as progress:
            for begin in range(0, n, step):
                at = slice(begin, begin + step)
                source = self.X.take_columns(begin, begin + step).block()[self.rows]
                block = buffer[: source.size].reshape(source.shape, order=order)
                np.subtract(source, self.centre[at], out=block)
                block[:, self.norms[at] == 0] = 0
                if self.scale is not None:
                    block /= self.scale[at]
                if self.weights is not None:
                    block *= self.roots[:, None]
                yield at, block
                progress.update(begin / n)

    def transposed_times(self, a: Array) -> Array:
        """a B, for a row of a for each target."""
        if len(a) >= _PRODUCT_TARGETS and not sparse_block(self.X):
            out = np.empty((len(a), self.X.cols))
            for at, block in self:
                out[:, at] = product(block.T, a.T).T
            return out
        v = np.zeros((len(a), self.X.rows))
        v[:, self.rows] = self.roots * a
        sums = np.array([backend().rmatvec(self.X, each, self.centre) for each in v])
        return np.where(self.norms > 0, self.unscaled(sums), 0)

    def unscaled(self, rows: Array) -> Array:
        return rows if self.scale is None else rows / self.scale

    def times(self, w: Array) -> Array:
        slopes = np.ascontiguousarray(self.unscaled(w.T))
        values, _ = backend().predict(self.X, slopes, np.zeros(len(slopes)), self.centre)
        return self.project(values[self.rows] * self.roots[:, None])

    def project(self, a: Array) -> Array:
        return project_off(self.ones, a)

    def as_csr(self, X: Sparse) -> Any:
        """The rows that have weight, not yet centred, weighted or scaled. X is the sparse block."""
        arrays = X.data[X.stored], X.indices[X.stored], X.indptr - X.stored.start
        return scipy.sparse.csr_array(arrays, (X.rows, X.cols), np.float64)[self.rows]

    def dense(self) -> Array:
        out = np.empty((self.count, self.X.cols))
        for at, block in self:
            out[:, at] = self.project(block)
        return out


def project_off(u: Array, a: Array) -> Array:
    """(I - uu') a."""
    along: Array = np.outer(u, product(u[None], a))
    return a - along


class _DualFit(NamedTuple):
    w: Array  # (n, k)
    fitted: Array  # B w
    rank: int
    above_noise: bool  # whether `tol` cut more than rounding noise


def solve_dual(
    data: Dataset, options: SolverOptions, scale: Array | None = None, ridges: Array | None = None
) -> Solution | None:
    """None if only a dense copy of a large sparse matrix could settle the rank.

    The ridge acts on scale * w. `ridges` gives each target its own, and the options then have
    the least of them. With those, any doubt gives None.
    """
    check_memory(data.rows)
    B = CentredRows(data.X, data.weights, options.intercept, scale)
    targets = CentredRows(View.of(data.Y), data.weights, options.intercept)
    y = targets.dense()
    noise = data.X.noise() * B.uncentred_norms * (B.norms > 0) * (options.ridge == 0)
    with np.errstate(over="ignore", invalid="ignore"):
        found = _by_cholesky(B, y, noise, options, ridges)
        if found is None:
            room = max(_FREE_NUMBERS, _MOST_SQUARES * B.count**2)
            if ridges is not None or (sparse_block(data.X) and B.count * data.X.cols > room):
                return None
            found = _by_pivoted_cholesky(B, y, noise, options) or _by_qr(B, y, noise, options)
    w, fitted, rank, above_noise = found
    w = B.unscaled(w.T).T
    check_range(w)
    if options.ridge:  # as in the primal, the penalty leaves only constant columns redundant
        rank = min(int(np.count_nonzero(B.norms)), B.count - options.intercept)
    return Solution(
        theta=np.column_stack([w.T, targets.centre - product(B.centre[None], w)[0]]),
        solver="dual",
        rank=rank,
        rows=B.count,
        weight=B.weight,
        mean=np.append(B.mean, targets.mean),
        norms=np.append(B.centred_norms, targets.centred_norms),
        residual_norm=column_norms(y - fitted),
        dependence=Dependence(above_noise=above_noise),
    )


def _by_cholesky(
    B: CentredRows, y: Array, noise: Array, options: SolverOptions, ridges: Array | None
) -> _DualFit | None:
    """Cholesky of B B' + ridge, with refinement. None if the condition or the rank is in doubt."""
    m = B.count
    if not SMALLEST_NORM < B.norms.max() < LARGEST_NORM:
        return None
    K, mean_eigenvalue = _centred_products(B, options.ridge)
    own = None if ridges is None else OwnRidges.of(K, ridges)
    if own is None and ridges is not None:
        return None
    K[np.diag_indices(m)] += options.ridge
    factor = certain_cholesky(K, mean_eigenvalue, DUAL_WORST_CONDITION)
    if factor is None or not (condition := factor.vif.sum()) < DUAL_WORST_CONDITION:
        return None
    may_be_cut = condition / mean_eigenvalue * _cut(B, noise, options) >= MOST_NOISE**2
    if may_be_cut and (options.ridge or not _has_independent_rows(B, noise, options)):
        return None
    solves = solves_needed(condition, m)
    T = factor.inverse_root
    solve = own.solve if own else lambda g: product(product(g, T), T.T)
    w, fitted = solve_and_refine(B, y, solve, options.ridge if ridges is None else ridges, solves)
    return _DualFit(w, fitted, m - options.intercept, above_noise=False)


def _has_independent_rows(B: CentredRows, noise: Array, options: SolverOptions) -> bool:
    """Beyond doubt, once the columns are unit-scaled. That is where the rank is decided."""
    sizes = np.where(B.norms > 0, B.norms, 1)
    if not can_multiply(sizes):
        return False
    unit = CentredRows(B.X, B.weights, options.intercept, sizes)
    K, mean_eigenvalue = _centred_products(unit, 0.0)
    cut = _cut(unit, noise / sizes, options)
    return certain_cholesky(K, mean_eigenvalue, DUAL_WORST_CONDITION, cut) is not None


def _centred_products(B: CentredRows, ridge: float) -> tuple[Array, float]:
    """B B', and the mean eigenvalue with the ridge, which also fills the direction of the ones."""
    K = row_products(B)
    mean_eigenvalue = K.trace() / B.count + ridge
    centre_products(K, B.ones, mean_eigenvalue)
    return K, mean_eigenvalue


def _cut(B: CentredRows, noise: Array, options: SolverOptions) -> float:
    """The part of a row's squares that is rounding, or that `tol` cuts."""
    cutoff = np.maximum(noise, options.tol * B.norms * np.sqrt(B.count))
    return float(np.square(cutoff).sum() / B.count)


def _by_pivoted_cholesky(
    B: CentredRows, y: Array, noise: Array, options: SolverOptions
) -> _DualFit | None:
    """For rows that are well conditioned but for exact dependencies, as when some are repeated.

    The residual is y's part in the null space of B'. The independent rows fit the rest exactly.
    """
    m = B.count
    if options.ridge or not SMALLEST_NORM < B.norms.max() < LARGEST_NORM:
        return None
    K, mean_eigenvalue = _centred_products(B, 0.0)
    U, order, rank = pivoted_cholesky(K, DUAL_LEAST_PIVOT * mean_eigenvalue)
    if not options.intercept < rank < m:
        return None
    kept, T = order[:rank], invert_upper(U[:rank, :rank])
    variance = np.einsum("ij,ij", T, T)
    condition = variance * mean_eigenvalue
    if not (
        condition < DUAL_WORST_CONDITION and variance * _cut(B, noise, options) < MOST_NOISE**2
    ):
        return None
    null = np.zeros((m, m - rank))
    null[kept] = -product(T, U[:rank, rank:])
    null[order[rank:], np.arange(m - rank)] = 1
    remove = projection_off(null)

    def solve(g: Array) -> Array:
        """K⁺ g, for each row g."""
        alpha = np.zeros(g.shape)
        alpha[:, kept] = product(product(remove(g)[:, kept], T), T.T)
        return remove(alpha)

    # A random vector's part stands for all the null space, and is found like the residuals.
    both = np.column_stack([y, np.random.default_rng(0).standard_normal(m)])
    left = both - remove(both.T).T
    solves = solves_needed(condition, m)
    for _ in range(solves):  # K's rounding has left some of the rows' span in them
        left -= solve(B.times(B.transposed_times(left.T).T).T).T
    slopes = B.transposed_times(left.T[-1:])[0] / np.where(B.norms > 0, B.norms, 1)
    largest = np.sqrt(np.count_nonzero(B.norms) / rank)  # <= the first unit-scaled singular value
    # That part's length is about the root of the nullity, and each direction has a share near 1.
    if not np.linalg.norm(slopes) <= RANK_FLOOR * largest:
        return None
    w, fitted = solve_and_refine(B, y - left[:, :-1], solve, 0.0, solves + 1)
    return _DualFit(w, fitted, rank - options.intercept, above_noise=False)


def row_products(B: CentredRows) -> Array:
    """The upper triangle of B B'. Sparse rows are not yet centred: `centre_products` does that."""
    m = B.count
    K = np.zeros((m, m), order="F")
    sparse = sparse_block(B.X)
    for block in (block for _, block in B) if sparse is None else [_add_sparse(K, B, sparse)]:
        if m <= _KERNEL_ROWS:  # half the work is not worth waking BLAS's threads
            K += product(block, block.T)
        elif block.size:
            flip = block.flags.c_contiguous
            a = block.T if flip else block
            blas.dsyrk(alpha=1.0, a=a, beta=1.0, c=K, trans=flip, overwrite_c=True)
    return K


def centre_products(K: Array, u: Array, s: float) -> None:
    """K = (I - uu') K (I - uu') + s uu', in place in the upper triangle of a column-major K.

    Centring empties the direction u of the ones, and s fills it. BLAS could do this, but its
    threads would then spin while the pool factors K.
    """
    panels = [slice(begin, begin + _KERNEL_ROWS) for begin in range(0, len(u), _KERNEL_ROWS)]
    Ku = np.zeros(len(u))
    for at in panels:
        before, corner = slice(at.start), K[at, at]
        corner = np.where(np.tri(len(corner), dtype=bool), corner.T, corner)
        Ku[at] = np.einsum("ij,j", corner, u[at]) + np.einsum("i,ij", u[before], K[before, at])
        Ku[before] += np.einsum("ij,j", K[before, at], u[at])
    pair = np.array([u, (s + dots(Ku, u)) / 2 * u - Ku])
    for at in panels:
        K[: at.stop, at] += product(pair[:, : at.stop].T, pair[::-1, at].copy())


def _add_sparse(K: Array, B: CentredRows, X: Sparse) -> Array:
    """Add the products of the rows uncentred, which the projection mends.

    Columns that would cancel in it are left out, and returned centred.
    """
    S = B.as_csr(X)
    if B.scale is not None:
        S.data = S.data / B.scale[S.indices]
    live: Numbers = B.norms > 0
    full = live & (B.unscaled(B.uncentred_norms) > MOST_SPARSE_OFFSET * B.norms)
    centre = B.unscaled(B.centre)[full]
    centred: Array = (S[:, np.flatnonzero(full)].toarray() - centre) * B.roots[:, None]
    S = S[:, np.flatnonzero(live & ~full)]
    S.data *= np.repeat(B.roots, np.diff(S.indptr))
    transposed = S.T.tocsr()
    for begin in range(0, B.count, _KERNEL_ROWS):
        rows = slice(begin, begin + _KERNEL_ROWS)
        K[:, rows] = (S[rows] @ transposed).toarray().T
    return centred


def solves_needed(condition: float, m: int) -> int:
    if condition < DUAL_ONE_SOLVE_CONDITION * m:
        return 1
    return 2 if condition < DUAL_TWO_SOLVES_CONDITION else 3


def solve_and_refine(
    B: CentredRows, y: Array, solve: Callable[[Array], Array], ridge: Array | float, solves: int
) -> tuple[Array, Array]:
    """w and B w, by steps α += solve(y - B w - ridge α) from α = 0.

    These correct the residual of the m equations, in float64, and take no gradient.
    """
    w = np.zeros((y.shape[1], B.X.cols)).T
    alpha, fitted = np.zeros(y.shape), np.zeros(y.shape)
    for _ in range(solves):
        residual = y - fitted - ridge * alpha
        step = B.project(solve(residual.T).T)
        alpha += step
        w += B.transposed_times(step.T).T
        fitted = B.times(w)
    return w, fitted


def _by_qr(B: CentredRows, y: Array, noise: Array, options: SolverOptions) -> _DualFit:
    """For dependent rows, or columns of very different sizes. Holds copies of X."""
    dense, live = B.dense(), B.norms > 0
    w = np.zeros((B.X.cols, y.shape[1]))
    if not live.any():
        return _DualFit(w, np.zeros(y.shape), rank=0, above_noise=False)
    U, above_noise = _column_space(B, dense, y, noise, options)
    w[live] = _minimum_norm(U @ dense, U @ y, options.ridge)[live]
    return _DualFit(w, dense @ w, len(U), above_noise)


def _column_space(
    B: CentredRows, dense: Array, y: Array, noise: Array, options: SolverOptions
) -> tuple[Array, bool]:
    """Orthonormal rows U that span the unit-scaled columns, and whether more than noise was cut."""
    live = B.norms > 0
    R = np.linalg.qr((dense[:, live] / B.norms[live]).T, mode="r")
    _, singular, directions = np.linalg.svd(R, full_matrices=False)
    relative = np.minimum(noise[live] / B.norms[live], MOST_NOISE)
    rounding = np.linalg.norm(relative) / np.sqrt(min(B.count, len(relative)))
    rounding = max(rounding, RANK_FLOOR * singular[0])
    rank = max(1, int((singular > max(rounding, options.tol * singular[0])).sum()))
    if options.tol <= GUARD_TOL and rank < (resolved := int((singular > rounding).sum())):
        relative = y / np.where(y.any(axis=0), column_norms(y), 1)
        z = directions @ relative
        df = B.count - options.intercept - rank
        rank += count_needed(z[rank:resolved], column_norms(z[resolved:]), df)
    return directions[:rank], bool((singular[rank:] > rounding).any())


def _minimum_norm(A: Array, b: Array, ridge: float) -> Array:
    """The w of least norm with A w = b, by a QR of A'. A ridge adds √ridge I as more columns."""
    rank, n = A.shape
    G = A.T
    if ridge:
        G = np.vstack([G, np.sqrt(ridge) * np.eye(rank)])
    by_size = np.argsort(-np.abs(G).max(axis=1))  # Householder QR wants its large rows first
    Q, R, order = scipy.linalg.qr(G[by_size], mode="economic", pivoting=True, overwrite_a=True)
    w = np.empty((len(G), b.shape[1]))
    w[by_size] = Q @ scipy.linalg.solve_triangular(R, b[order], trans="T")
    return w[:n]
