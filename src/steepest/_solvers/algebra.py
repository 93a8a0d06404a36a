"""Small pieces of dense algebra, and the limit on its size."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from steepest._backend import Array, Numbers, backend_info
from steepest._backend.machine import memory
from steepest._backend.pools import threadpoolctl
from steepest._cached import cached_property

CHOLESKY_MATRICES, QR_MATRICES = 6, 12  # that an exact fit holds at its peak, on any threads
_SERIAL_SIZES = range(24, 700)  # BLAS starts threads for these, which gain little or nothing
_SMALL_PRODUCT = 4096  # numbers, below which no BLAS starts threads


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside. The limit is process-wide."""

    def __init__(self) -> None:
        self._lock, self._callers, self._limit = threading.Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> threadpoolctl.ThreadpoolController:
        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


serial_blas = _SerialBlas()


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """One thread for mid-sized algebra between native passes.

    BLAS's threads wait for each other at every step, which is slow on a busy machine, and then
    spin on the cores that the next pass needs.
    """
    serial = size in _SERIAL_SIZES and backend_info().backend == "native"
    return serial_blas() if serial else nullcontext()


def check_memory(size: int, matrices: int = CHOLESKY_MATRICES) -> None:
    """Refuse an exact fit whose size × size matrices would not fit in memory."""
    needed = matrices * 8 * size * size
    if needed > memory():
        raise MemoryError(
            f"an exact fit needs {size:,} × {size:,} matrices, about {needed / 1e9:,.0f} GB, and "
            f"this machine has {memory() / 1e9:,.0f} GB; name a category of many levels in absorb "
            "or, if there is no lasso or bound, use fit(method='cg'), which needs none"
        )


def check_range(*results: Array) -> None:
    if not all(np.isfinite(result).all() for result in results):
        raise OverflowError("the coefficients are too large for float64; scale the data first")


def product(a: Array, b: Array) -> Array:
    """a @ b. Large ones go to SciPy's BLAS, beside its LAPACK: numpy ships a second BLAS, and the
    idle threads of one spin while the other works."""
    if b.size < _SMALL_PRODUCT:
        return a.dot(b)  # type: ignore[no-any-return]
    flip_a, flip_b = a.flags.c_contiguous, b.flags.c_contiguous
    if len(a) == 1:  # dgemm would copy all of b first
        row: Array = blas.dgemv(1.0, b.T if flip_b else b, a[0], trans=not flip_b)
        return row[None]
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


def inverse_cholesky(A: Array) -> Array | None:
    """R⁻¹ for A = R'R, or None unless A is positive definite. Overwrites A's upper triangle."""
    R, failed = lapack.dpotrf(A, lower=False, clean=True, overwrite_a=True)
    if failed:
        return None
    inverse: Array = lapack.dtrtri(R, lower=False, overwrite_c=True)[0]
    return inverse


def solve_transposed(U: Array, B: Array) -> Array:
    """U'⁻¹ B for an upper triangle U. If X = Q U, that is Q'Y from X'Y."""
    if not len(U):
        return B
    found: Array = scipy.linalg.solve_triangular(U, B, trans="T", check_finite=False)
    return found


def root_of_cross_products(cross: Array, squares: Array, tolerance: float) -> tuple[Array, Array]:
    """Q'[X Y] and the norms of Y outside Q's span, from a possibly singular X'[X Y] and |Y|²."""
    n = len(cross)
    U, order, rank = pivoted_cholesky(cross[:, :n], tolerance)
    root = np.zeros(cross.shape)
    root[:, order] = U
    root[:rank, n:] = solve_transposed(U[:rank, :rank], cross[order[:rank], n:])
    explained = np.square(root[:, n:]).sum(axis=0)
    return root, np.sqrt(np.maximum(squares - explained, 0))


def triangular_root(rows: Array) -> Array:
    """The square upper triangular R with R'R = rows' rows."""
    p = rows.shape[1]
    R = np.zeros((p, p))
    R[: len(rows)] = scipy.linalg.qr(rows, mode="raw", check_finite=False)[1]
    return R


def reduce_rows(rows: Array, n: int) -> tuple[Array, Array]:
    """[R Q'Y] from rows = [X Y] with X = Q R of n columns, and the norms of Y outside Q's span."""
    reduced = np.zeros((n, rows.shape[1]))
    if not (n and len(rows)):
        return reduced, column_norms(rows[:, n:])
    (reflectors, tau), R = scipy.linalg.qr(rows[:, :n], mode="raw", check_finite=False)
    reflectors = reflectors[:, : len(tau)]
    rotated, _, _ = lapack.dormqr(
        side="L", trans="T", a=reflectors, tau=tau, c=rows[:, n:], lwork=64 * rows.shape[1]
    )
    reduced[: len(R), :n] = R
    reduced[: len(R), n:] = rotated[:n]
    return reduced, column_norms(rotated[n:])
