"""Factor a summary: by Cholesky when that is safe, else by a QR that reveals the rank."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from steepest._backend import EPS, Array, Numbers
from steepest._solvers.algebra import column_norms, invert_upper, product
from steepest._solvers.solution import Dependence
from steepest._solvers.summary import Summary

RANK_FLOOR = 1e-13  # of the largest singular value, with columns scaled to unit norm
MOST_NOISE = 0.25  # of a column's norm, so that no column is cut for its own noise alone
NEAR_DEPENDENCE = 1e12  # variance inflation


class Options(NamedTuple):
    """Minimise the weighted squared residuals plus ridge |M w|²."""

    ridge: float = 0.0
    intercept: bool = True
    M: Array | None = None  # from the fitted coefficients to the user's; None is the identity
    tol: float = 0.0  # also cut unit-scaled singular values below this share of the largest


@dataclass(slots=True)
class Factor:
    inverse_root: Array  # T, (n, rank), with T T' the inverse on the columns that are kept
    w: Array  # (k, n), the minimum-norm solution before refinement
    norms: Array  # (n,), of the columns as factored
    inflation: Array  # (n,), the diagonal of the unit-scaled inverse
    solver: str
    dependence: Dependence | None = None
    null: tuple[Array, Array] | None = None  # (N, P): w - w P' N' has the least |M w|

    def solve(self, g: Array) -> Array:
        """g T T', on the columns that are kept."""
        return product(product(g, self.inverse_root), self.inverse_root.T)

    def shortest(self, w: Array) -> Array:
        """The equivalent coefficients of least norm."""
        return w if self.null is None else w - w @ self.null[1].T @ self.null[0].T


def by_cholesky(summary: Summary, mean: Array, options: Options, limit: float) -> Factor | None:
    """None unless every variance inflation is below `limit` and the rank is beyond doubt."""
    n = summary.features
    ridge, intercept, M, tol = options
    cross = summary.matrix
    if not intercept:
        cross = cross + np.outer(summary.weight * mean, mean)
    A, right = cross[:n, :n].copy(), cross[n:, :n]
    squares = A.reshape(-1)[:: n + 1]
    sizes = squares + summary.weight * mean[:n] ** 2 if intercept else squares.copy()
    varies = squares > EPS**2 * sizes
    constant = None if np.count_nonzero(varies) == n else np.flatnonzero(~varies)
    if constant is not None:
        if M is not None:
            return None
        A[constant] = A[:, constant] = sizes[constant] = 0
        squares[constant] = 1
    if ridge and M is not None:
        A += ridge * product(M.T, M)
    elif ridge:
        squares += ridge
    squares = squares.copy()

    R, failed = lapack.dpotrf(A.T, 0, 1, 1)  # upper, cleaned, in place
    if failed:
        return None
    T = lapack.dtrtri(R, 0, 0, 1)[0]
    variances = np.einsum("ij,ij->i", T, T)
    inflation = variances * squares
    each = inflation.tolist()
    if not (max(each) < limit and sum(each) * n * tol**2 < 1):
        return None
    if not ridge and variances.dot(sizes * summary.eps**2) >= MOST_NOISE**2:
        return None
    dependence = None
    if constant is not None:
        T = T[:, varies]
        dependence = Dependence(constant=tuple(constant.tolist()))
    w = product(product(right, T), T.T)
    return Factor(T, w, np.sqrt(squares), inflation, "cholesky", dependence)


def by_qr(summary: Summary, mean: Array, options: Options) -> Factor:
    """Cut the directions v for which |X v| is within the columns' noise, and solve on the rest."""
    n = summary.features
    ridge, intercept, M, tol = options
    F = summary.root().copy()
    level = np.sqrt(summary.weight) * mean
    sizes = np.hypot(column_norms(F), level)[:n]
    if not intercept:
        F = np.vstack([level, F])
    constant = column_norms(F[:, :n]) <= EPS * sizes
    F[:, :n][:, constant] = 0
    if ridge:
        penalty = np.zeros((n, F.shape[1]))
        penalty[:, :n] = np.sqrt(ridge) * (np.eye(n) if M is None else M)
        F = np.vstack([F, penalty])
    norms = column_norms(F[:, :n])
    live = np.flatnonzero(norms)
    dependence = Dependence(constant=tuple(np.flatnonzero(constant).tolist()))
    T, w = np.zeros((n, 0)), np.zeros((F.shape[1] - n, n))
    blur = np.zeros(len(w))
    null = np.eye(n)[:, norms == 0] if M is not None else np.zeros((n, 0))

    if len(live):
        unit = F[:, live] / norms[live]
        largest = np.sqrt(np.abs(product(unit.T, unit)).sum(axis=0).max())  # >= any singular value
        noise = 0 if ridge else (summary.eps * sizes)[live] / norms[live]
        noise = np.clip(noise, min(RANK_FLOOR * largest, MOST_NOISE), MOST_NOISE)
        cutoff = np.clip(noise, min(tol * largest, MOST_NOISE), None) * np.ones(len(live))
        # In units of the cut-off, a direction is cut if |X v| <= |v|.
        z, R, order = scipy.linalg.qr_multiply(unit / cutoff, F[:, n:].T, pivoting=True)
        inverse = _invert_leading(R)
        rank, columns = len(inverse), live[order]
        units = (norms[live] * cutoff)[order]
        T = np.zeros((n, rank))
        T[columns[:rank]] = inverse / units[:rank, None]
        basic = scipy.linalg.solve_triangular(R[:rank, :rank], z.T[:rank])
        w[:, columns[:rank]] = basic.T / units[:rank]
        if ridge:
            # A coefficient that the ridge all but removes is lost among the others' rounding, but
            # the gradient still shows it.
            scaled = T[live] * norms[live, None]
            gradient = product(product(w[:, live] * norms[live], unit.T) - F[:, n:].T, unit)
            w[:, live] -= product(product(gradient, scaled), scaled.T) / norms[live]
        blur = column_norms(basic)  # what the cut-off leaves uncertain in the predictions
        if rank < len(live):
            vectors = _null_vectors(R, inverse)
            left_over = column_norms(R[rank:, rank:])
            allowed = column_norms(vectors * (noise / cutoff)[order, None])
            dependence.above_noise = bool(tol) and bool((left_over > allowed).any())
            dependence.groups = tuple(tuple(sorted(columns[v != 0].tolist())) for v in vectors.T)
            cut = np.zeros((n, len(live) - rank))
            cut[columns] = vectors / units[:, None]
            dependence.null, null = cut, np.hstack([null, cut])

    inflation = np.square(T * norms[:, None]).sum(axis=1)
    dependence.near = tuple(np.flatnonzero(inflation > NEAR_DEPENDENCE).tolist())
    factor = Factor(T, w, norms, inflation, "qr", dependence)
    if null.size:
        _shorten(factor, w, null, M)
        # The cut directions are null only to within the cut-off, and a very long step along them
        # spoils the fit. In unit-scaled columns the way to the shortest answer is never long.
        harm = column_norms(product(F[:, :n], (factor.w - w).T))
        if (harm > np.maximum(10 * blur, 1e-8 * column_norms(F[:, n:]))).any():
            _shorten(factor, w, null, np.diag(np.where(norms > 0, norms, 1)))
    return factor


def _shorten(factor: Factor, w: Array, null: Array, M: Array | None) -> None:
    """Move w along the null vectors to the least |M w|."""
    # Elimination with pivoting in M's units gives a well-conditioned basis L of their span.
    L, U = scipy.linalg.lu(null if M is None else M @ null, permute_l=True)
    P = np.linalg.solve(L.T @ L, L.T)
    if M is None:
        factor.null = L, P
    else:
        factor.null = scipy.linalg.solve_triangular(U, null.T, trans="T").T, P @ M
    # Columns of very different sizes make the first projection cancel; the next ones mend it.
    for _ in range(3):
        w = factor.shortest(w)
    factor.w = w


def _invert_leading(R: Array) -> Array:
    """The inverse of R's leading columns, up to the first that the earlier ones explain.

    Column j of R⁻¹ is v / |R v|, for the v that makes column j from the earlier ones.
    """
    size = _leading(np.abs(R.diagonal()) > 1)
    inverse = invert_upper(R[:size, :size])
    rank = max(1, _leading(np.linalg.norm(inverse, axis=0) < 1))
    return inverse[:rank, :rank]


def _leading(flags: Numbers) -> int:
    return len(flags) if flags.all() else int(flags.argmin())


def _null_vectors(R: Array, inverse: Array) -> Array:
    """Each cut column made from the kept ones, with entries that are only noise set to zero.

    Unscaling would blow such an entry up if its column is small.
    """
    rank = len(inverse)
    recipe = scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    left_over = column_norms(R[rank:, rank:])
    error = 4 * left_over + 16 * EPS * (column_norms(R[:, :rank]) @ np.abs(recipe))
    doubtful = np.abs(recipe) <= np.outer(np.linalg.norm(inverse, axis=1), error)
    harmless = column_norms(R[:rank, :rank] @ (recipe * doubtful)) <= 4 * error
    slight = np.abs(recipe) * column_norms(R[:, :rank])[:, None] <= error
    recipe[np.where(harmless, doubtful, slight)] = 0
    return np.vstack([-recipe, np.eye(recipe.shape[1])])
