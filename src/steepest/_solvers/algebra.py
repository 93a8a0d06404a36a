"""Small pieces of dense algebra, and the limit on its size."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.machine import memory
from steepest._backend.reference import dense_algebra
from steepest._solvers.tolerances import LARGEST_NORM, MOST_NOISE, SMALLEST_NORM

if TYPE_CHECKING:
    from steepest._backend.passes import Backend

_LAPACK = cast("Backend", dense_algebra)  # the numpy forms of these passes

CHOLESKY_MATRICES, QR_MATRICES = 6, 12  # that an exact fit holds at its peak, on any threads
_SMALL_PRODUCT = 4096  # numbers in each factor, below which no BLAS starts threads
# Below these sizes LAPACK starts no threads, and above them its blocked reflections are quicker.
_OWN_REFLECTIONS = range(24, 700)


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


def can_multiply(sizes: Array) -> bool:
    """Whether products of numbers of these sizes stay well within the range of float64."""
    return not (sizes.max() > LARGEST_NORM or sizes[sizes < SMALLEST_NORM].any())


def product(a: Array, b: Array) -> Array:
    """a @ b, without waking the threads of numpy's BLAS."""
    if (a.size < _SMALL_PRODUCT and b.size < _SMALL_PRODUCT) or not (a.size and b.size):
        return a.dot(b)  # type: ignore[no-any-return]
    return backend().multiply(a, b)


def power_of_two(sizes: Array) -> Array:
    """The greatest one that is not above each size. To divide by it rounds nothing."""
    unit: Array = np.ldexp(1.0, np.frexp(sizes)[1] - 1)
    return unit


def column_norms(a: Array) -> Array:
    """Euclidean norms that neither overflow nor underflow."""
    unit = power_of_two(np.abs(a).max(axis=0, initial=0))
    norms: Array = np.sqrt(np.square(a / unit).sum(axis=0)) * unit
    return norms


def pivoted_cholesky(gram: Array, tolerance: float) -> tuple[Array, Numbers, int]:
    """(U, order, rank) with gram[order][:, order] = U'U. U's rows from `rank` on are zero."""
    if not gram.size:
        return gram, np.zeros(0, np.int64), 0
    return backend().pivoted_cholesky(gram, tolerance)


def gram_root(gram: Array, tolerance: float) -> Array:
    """F with F'F = gram, for a matrix that may be singular."""
    U, order, _ = pivoted_cholesky(gram, tolerance)
    return U[:, np.argsort(order)]


def invert_upper(U: Array) -> Array:
    return backend().invert_upper(U) if U.size else U


class Cholesky(NamedTuple):
    inverse_root: Array  # T = R⁻¹, for A = R'R
    vif: Array  # the diagonal of T T', times each column's squares


def certain_cholesky(
    A: Array,
    squares: Array | float,
    most_vif: float,
    noise_squares: Array | float | None = None,
    diagonal: Array | None = None,
) -> Cholesky | None:
    """None unless A is positive definite beyond doubt. It reads A's upper half.

    Every VIF must be below `most_vif`. `noise_squares` is the part of each column's `squares` that
    may be rounding, which must not be what keeps the columns apart. A is overwritten, unless a
    `diagonal` stands in for its own.
    """
    found = backend().inverse_cholesky(A, diagonal) if A.size else (A, np.zeros(0))
    if found is None:
        return None
    T, variances = found
    vif = variances * squares
    if not vif.max(initial=0) < most_vif:
        return None
    if noise_squares is not None and (variances * noise_squares).sum() >= MOST_NOISE**2:
        return None
    return Cholesky(T, vif)


def solve_transposed(U: Array, B: Array) -> Array:
    """U'⁻¹ B for an upper triangle U. If X = Q U, that is Q'Y from X'Y."""
    return backend().solve_transposed(U, B) if B.size else B


def solve_upper(U: Array, B: Array) -> Array:
    """U⁻¹ B. With the rows and columns in reverse order, U' is an upper triangle too."""
    return solve_transposed(U[::-1, ::-1].T, B[::-1])[::-1].copy()


def root_of_cross_products(cross: Array, squares: Array, tolerance: float) -> tuple[Array, Array]:
    """Q'[X Y] and the norms of Y outside Q's span, from a possibly singular X'[X Y] and |Y|²."""
    n = len(cross)
    U, order, rank = pivoted_cholesky(cross[:, :n], tolerance)
    root = np.zeros(cross.shape)
    root[:, order] = U
    root[:rank, n:] = solve_transposed(U[:rank, :rank], cross[order[:rank], n:])
    explained = np.square(root[:, n:]).sum(axis=0)
    return root, np.sqrt(np.maximum(squares - explained, 0))


def _reflections(columns: int) -> "Backend":
    return backend() if columns in _OWN_REFLECTIONS else _LAPACK


def triangular_root(rows: Array) -> Array:
    """The square upper triangular R with R'R = rows' rows."""
    return reduce_rows(rows, rows.shape[1])[0]


def reduce_rows(rows: Array, n: int) -> tuple[Array, Array]:
    """[R Q'Y] from rows = [X Y] with X = Q R of n columns, and the norms of Y outside Q's span."""
    reduced = np.zeros((n, rows.shape[1]))
    if not (n and len(rows)):
        return reduced, column_norms(rows[:, n:])
    reduced[: len(rows)], outside = _reflections(n).reduce_rows(rows, n)
    return reduced, column_norms(outside)


def reduce_blocks(
    blocks: Iterable[tuple[Array, Array | None]], n: int, targets: int
) -> tuple[Array, Array]:
    """`reduce_rows` of [1 X Y], from blocks of [X Y] with their weights. X has n columns."""
    R, outside = np.zeros((0, 1 + n + targets)), np.zeros(targets)
    for block, weights in blocks:
        rows = np.column_stack([np.ones(len(block)), block])
        if weights is not None:
            if not weights.all():  # a row of no weight may hold anything
                rows, weights = rows[weights > 0], weights[weights > 0]
            rows *= np.sqrt(weights)[:, None]
        R, more = reduce_rows(np.vstack([R, rows]), 1 + n)
        outside = np.hypot(outside, more)
    return R, outside


def fold_rows(R: Array, rows: Array) -> tuple[Array, Array]:
    """[R Q'Y] with more rows of [X Y] taken in, and what is left of their Y."""
    return _reflections(len(R)).fold_rows(R, rows)


def pivoted_qr(A: Array, B: Array | None = None) -> tuple[Array, Array, Numbers]:
    """(R, Q'B, order) with A[:, order] = Q R. Without B, that is Q' itself."""
    return _reflections(A.shape[1]).pivoted_qr(A, B)


def bidiagonalize(A: Array, B: Array) -> tuple[Array, Array, Array, Array]:
    """(d, e, U'B, V) with A = U (diag(d) + diag(e, 1)) V', for an A that is not wide."""
    return _reflections(A.shape[1]).bidiagonalize(A, B)
