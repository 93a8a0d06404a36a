"""Small pieces of dense algebra, and the limit on its size."""

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from steepest._backend import Array, Numbers
from steepest._backend.machine import memory

_SQUARE_MATRICES = 6  # that an exact fit holds at its peak


def check_room(size: int) -> None:
    """Refuse an exact fit whose size × size matrices would not fit in memory."""
    needed = _SQUARE_MATRICES * 8 * size * size
    if needed > memory():
        raise MemoryError(
            f"an exact fit needs {size:,} × {size:,} matrices, about {needed / 1e9:,.0f} GB, and "
            f"this machine has {memory() / 1e9:,.0f} GB; use fit(method='cg'), which needs none"
        )


def check_range(*results: Array) -> None:
    if not all(np.isfinite(result).all() for result in results):
        raise OverflowError("the coefficients are too large for float64; scale the data first")


def product(a: Array, b: Array) -> Array:
    """a @ b. Large ones go to SciPy's BLAS, beside its LAPACK: numpy ships a second BLAS, and the
    idle threads of one spin while the other works."""
    if b.size < 4096:
        return a.dot(b)  # type: ignore[no-any-return]
    flip_a, flip_b = a.flags.c_contiguous, b.flags.c_contiguous
    result: Array = blas.dgemm(
        1.0, a.T if flip_a else a, b.T if flip_b else b, trans_a=flip_a, trans_b=flip_b
    )
    return result


def column_norms(a: Array) -> Array:
    """Euclidean norms that neither overflow nor underflow."""
    unit = np.ldexp(1.0, np.frexp(np.abs(a).max(axis=0, initial=0))[1] - 1)
    norms: Array = np.sqrt(np.square(a / unit).sum(axis=0)) * unit
    return norms


def pivoted_cholesky(gram: Array, tolerance: float) -> tuple[Array, Numbers, int]:
    """(U, order, rank) with gram[order][:, order] = U'U. U's rows from `rank` on are zero."""
    U, pivots, rank, _ = lapack.dpstrf(gram, tol=tolerance)
    U = np.triu(U)
    U[rank:] = 0
    return U, pivots.astype(np.int64) - 1, rank


def gram_root(gram: Array, tolerance: float) -> Array:
    """F with F'F = gram, for a matrix that may be singular."""
    U, order, _ = pivoted_cholesky(gram, tolerance)
    return U[:, np.argsort(order)]


def invert_upper(U: Array) -> Array:
    inverse: Array = lapack.dtrtri(U)[0] if U.size else U
    return inverse


def triangular_root(rows: Array) -> Array:
    """The square upper triangular R with R'R = rows' rows."""
    p = rows.shape[1]
    R = np.zeros((p, p))
    R[: len(rows)] = scipy.linalg.qr(rows, mode="raw", check_finite=False)[1]
    return R
