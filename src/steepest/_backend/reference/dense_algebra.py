"""Dense algebra on matrices that are not empty, in any layout.

The native backend has its own, so that BLAS's threads stay asleep between its passes.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from steepest._backend.matrix import Array, Numbers

_QR_BLOCK = 32  # columns that LAPACK reflects at a time


def multiply(a: Array, b: Array) -> Array:
    """a @ b."""
    # By SciPy's BLAS, beside its LAPACK: numpy ships a second BLAS, and the idle threads of one
    # spin while the other works.
    flip_a, flip_b = a.flags.c_contiguous, b.flags.c_contiguous
    if len(a) == 1:  # dgemm would copy all of b first
        row: Array = blas.dgemv(1.0, b.T if flip_b else b, a[0], trans=not flip_b)
        return row[None]
    result: Array = blas.dgemm(
        1.0, a.T if flip_a else a, b.T if flip_b else b, trans_a=flip_a, trans_b=flip_b
    )
    return result


def invert_upper(U: Array) -> Array:
    """U⁻¹, for an upper triangle without a zero on its diagonal."""
    inverse: Array = lapack.dtrtri(U)[0]
    return inverse


def inverse_cholesky(A: Array, diagonal: Array | None = None) -> tuple[Array, Array] | None:
    """T = R⁻¹ for A = R'R, and the diagonal of T T'. None unless A is positive definite.

    Only A's upper triangle is read. A `diagonal` is read in place of A's own, and A is then left
    as it is. Otherwise all of A may be overwritten.
    """
    if diagonal is not None:
        A = A.copy(order="F")
        np.fill_diagonal(A, diagonal)
    R, failed = lapack.dpotrf(A, lower=False, clean=True, overwrite_a=True)
    if failed:
        return None
    T: Array = lapack.dtrtri(R, lower=False, overwrite_c=True)[0]
    return T, np.einsum("ij,ij->i", T, T)


def pivoted_cholesky(A: Array, tolerance: float) -> tuple[Array, Numbers, int]:
    """(U, order, rank) with A[order][:, order] = U'U, from A's upper triangle.

    It stops when no squared pivot is above the tolerance. U's rows from `rank` on are zero.
    """
    U, pivots, rank, _ = lapack.dpstrf(A, tol=tolerance)
    U = np.triu(U)
    U[rank:] = 0
    return U, pivots.astype(np.int64) - 1, rank


def solve_transposed(U: Array, B: Array) -> Array:
    """U'⁻¹ B, for an upper triangle without a zero on its diagonal."""
    found: Array = scipy.linalg.solve_triangular(U, B, trans="T", check_finite=False)
    return found


def reduce_rows(rows: Array, n: int) -> tuple[Array, Array]:
    """[R Q'Y], and Y in a basis of what lies outside Q, for rows = [X Y] and X = Q R.

    X has n columns. R is upper triangular, with n rows or as many as X if that is fewer.
    """
    (reflectors, tau), R = scipy.linalg.qr(rows[:, :n], mode="raw", check_finite=False)
    Y = rows[:, n:]
    if Y.size:
        reflectors = reflectors[:, : len(tau)]
        Y, _, _ = lapack.dormqr(
            side="L", trans="T", a=reflectors, tau=tau, c=Y, lwork=64 * rows.shape[1]
        )
    return np.hstack([R, Y[:n]]), Y[n:]


def fold_rows(R: Array, rows: Array) -> tuple[Array, Array]:
    """`reduce_rows` of R over the rows, where R starts with a square upper triangle."""
    n = len(R)
    triangle, V, T, _ = lapack.dtpqrt(l=0, nb=min(n, _QR_BLOCK), a=R[:, :n], b=rows[:, :n])
    inside, outside, _ = lapack.dtpmqrt(l=0, v=V, t=T, a=R[:, n:], b=rows[:, n:], trans="T")
    return np.hstack([triangle, inside]), outside


def pivoted_qr(A: Array, B: Array | None) -> tuple[Array, Array, Numbers]:
    """(R, Q'B, order) with A[:, order] = Q R and a falling diagonal. None is the identity."""
    if B is None:
        z, R, order = scipy.linalg.qr(A, mode="economic", pivoting=True, check_finite=False)
    else:
        z, R, order = scipy.linalg.qr_multiply(A, B.T, pivoting=True)
    return R, z.T, order


def bidiagonalize(A: Array, B: Array) -> tuple[Array, Array, Array, Array]:
    """(d, e, U'B, V) with A = U (diag(d) + diag(e, 1)) V', for an A that is not wide."""
    # SciPy offers only the SVD, which goes further than is needed.
    U, S, Vt = scipy.linalg.svd(A, full_matrices=False)
    return S, np.zeros(len(S) - 1), multiply(B.T, U).T, Vt.T
