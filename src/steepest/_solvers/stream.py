"""Summaries of chunks, and their sum. The rows are gone afterwards, so no digit may be lost.

Cross-products are kept while they are well conditioned, and otherwise a triangular root.
No function here changes its arguments.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from steepest._backend import Array
from steepest._backend.slicing import two_sum
from steepest._errors import NotFinite
from steepest._solvers.algebra import check_room, triangular_root
from steepest._solvers.statistics import LARGEST_SQUARE, SMALLEST_SQUARE
from steepest._solvers.summary import Data, Summary, sharpen, summarise

_MOST_INFLATION = 1e4  # a condition of about 100, at which cross-products hold 12 digits
_FEW_NUMBERS = 2048  # up to here a QR of the rows costs no more than the pass and its test
# Here a Cholesky factor wakes OpenBLAS's threads, whose spinning would slow the next chunk's pass.
_QUIET_WIDTHS = range(100, 700)


def summarise_chunk(data: Data) -> Summary:
    """One pass, or two if the chunk is ill conditioned. Raises NotFinite on NaN or infinity.

    A chunk with no rows, or no weight, gives a summary of weight 0, which `merge` skips.
    """
    width = data.X.cols + math.prod(data.Y.shape[1:])
    rows = data.rows
    if rows <= 2 * width or rows * width <= _FEW_NUMBERS:
        return _summarise_few(data, width)
    summary = summarise(data)
    if summary.is_root or _is_well_conditioned(summary.matrix):
        return summary
    return sharpen(summary, data)


def _summarise_few(data: Data, width: int) -> Summary:
    """A QR of the centred rows that have weight."""
    X, Y, weights = data
    check_room(width)
    if weights is None:
        weights = np.ones(X.rows)
    elif not weights.all():
        if not (np.isfinite(Y).all() and all(np.isfinite(b).all() for _, b in X.blocks())):
            raise NotFinite
        kept = weights > 0
        X, Y, weights = X.take_rows(kept), Y[kept], weights[kept]
    weight = float(weights.sum())
    shares = weights / weight
    z = np.column_stack([X.block(), Y])
    with np.errstate(all="ignore"):
        shift = shares @ z
        z -= shift
        offset = shares @ z
        z -= offset
        z *= np.sqrt(weights)[:, None]
    if not np.isfinite(z).all():
        raise NotFinite
    root = triangular_root(z) if len(z) > 1 else np.zeros((width, width))
    return Summary(X.cols, len(z), weight, shift, offset, root, True, X.noise())


def _is_well_conditioned(cross: Array) -> bool:
    """Whether no column is nearly explained by the others. A close fit fails by its target."""
    A = cross.copy()
    squares = A.reshape(-1)[:: len(A) + 1]
    squares += squares == 0  # a constant column has no digits to lose
    if len(A) in _QUIET_WIDTHS and _inflation_bound(A) < _MOST_INFLATION:
        return True
    R, failed = lapack.dpotrf(A.T, 0, 1, 1)  # upper, cleaned, in place
    if failed:
        return False
    T = lapack.dtrtri(R, 0, 0, 1)[0]
    return bool((np.einsum("ij,ij->i", T, T) * cross.diagonal()).max() < _MOST_INFLATION)


def _inflation_bound(cross: Array) -> float:
    """LAPACK's estimate of the 1-norm of the unit-scaled inverse, by routines with no threads."""
    norms = np.sqrt(np.abs(cross.diagonal()))
    packed = (cross / norms / norms[:, None])[np.tri(len(cross), dtype=bool)]
    U, failed = lapack.dpptrf(len(cross), packed, overwrite_ap=True)
    reciprocal = 0.0 if failed else lapack.dppcon(len(cross), U, 1.0)[0]
    return 1 / reciprocal if reciprocal else math.inf


def merge(a: Summary, b: Summary) -> Summary:
    """The summary of both sets of rows: C = Ca + Cb + (wa wb / w) d d', d between the means."""
    if a.weight < b.weight:
        a, b = b, a
    if not b.weight:
        return a
    weight = a.weight + b.weight
    share = b.weight / weight
    d = (b.shift - a.shift) + (b.offset - a.offset)
    shift, offset = two_sum(a.shift, a.offset + share * d)
    drift = math.sqrt(a.weight * share) * d
    cross = None if a.is_root or b.is_root else _add_cross_products(a, b, drift, share)
    matrix = _add_roots(a, b, drift) if cross is None else cross
    eps = np.maximum(a.eps, b.eps)
    return Summary(a.features, a.rows + b.rows, weight, shift, offset, matrix, cross is None, eps)


def _add_cross_products(a: Summary, b: Summary, drift: Array, share: float) -> Array | None:
    """None if the drift of the means would cost the sum its digits."""
    sizes = np.abs(drift)
    if sizes.max() > LARGEST_SQUARE**0.5 or sizes[sizes < SMALLEST_SQUARE**0.5].any():
        return None
    cross: Array = drift[:, None] * drift
    cross += a.matrix
    cross += b.matrix
    # A sum is no worse conditioned than its parts, but for the drift. Means within a quarter of a
    # deviation at every merge raise the inflation at most 4 times while the rows grow 1e9 times.
    steady = (drift * drift <= share / 16 * cross.diagonal()).all()
    return cross if steady or _is_well_conditioned(cross) else None


def _add_roots(a: Summary, b: Summary, drift: Array) -> Array:
    """Fold b's rows into a's triangle, at O(n²) a row."""
    R, rows = a.root(), b.root()
    if np.tril(R, -1).any():
        R = triangular_root(R)
    rows = np.vstack([rows[rows.any(axis=1)], drift])
    root: Array = lapack.dtpqrt(0, min(len(R), 32), R, rows, overwrite_b=True)[0]
    return root


def as_root(summary: Summary) -> Summary:
    return replace(summary, matrix=summary.root(), is_root=True)


def transform(summary: Summary, features: int, L: Array, constant: Array | float = 0.0) -> Summary:
    """The summary of the columns Z L + constant. `eps` is left for the caller to set."""
    return replace(
        summary,
        features=features,
        shift=summary.shift @ L + constant,
        offset=summary.offset @ L,
        matrix=triangular_root(summary.root() @ L),
        is_root=True,
        eps=0.0,
    )
