"""The numerical rank, by QR with column pivoting (Businger and Golub).

Each column is measured in units of its own cut-off, which is its rounding noise or else `tol`.
A direction v is then cut if |X v| <= |v|.
"""

from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers.algebra import (
    column_norms,
    invert_upper,
    pivoted_qr,
    product,
    reduce_rows,
    solve_upper,
)
from steepest._solvers.direct.augmented import AugmentedSystem
from steepest._solvers.direct.significance import needed_columns
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.tolerances import (
    GUARD_TOL,
    MOST_NOISE,
    NULL_VECTOR_MARGIN,
    NULL_VECTOR_ROUNDING,
    RANK_FLOOR,
)


class PivotedQR(NamedTuple):
    """The QR of columns in units of their cut-offs. The first `rank` of them are kept."""

    R: Array
    z: Array  # Q'B
    order: Numbers
    cutoff: Array  # in that order
    inverse: Array  # of R's leading triangle

    @property
    def rank(self) -> int:
        return len(self.inverse)


def reveal_rank(
    system: AugmentedSystem, gram: Gram, options: SolverOptions
) -> tuple[PivotedQR, bool]:
    """The QR of the live columns, and whether `tol` cut more than rounding noise."""
    live = system.live
    unit = system.A[:, live] / system.norms[live]
    noise, cutoff = _cutoffs(unit, system, gram, options)
    R, z, order = pivoted_qr(unit / cutoff, system.B)
    qr = PivotedQR(R, z, order, cutoff[order], _invert_leading(R))
    if not options.tol or qr.rank == len(live):
        return qr, False
    above_noise = _cuts_above_noise(qr, noise)
    if options.tol > GUARD_TOL or not above_noise:
        return qr, above_noise

    df = gram.rows - options.intercept - qr.rank
    needed = _needed_cut_columns(qr, unit, noise, system, df)
    if not needed:
        return qr, True
    qr = _keep_also(needed, qr, unit, noise, system.B)
    return qr, qr.rank < len(live) and _cuts_above_noise(qr, noise)


def _cutoffs(
    unit: Array, system: AugmentedSystem, gram: Gram, options: SolverOptions
) -> tuple[Array, Array]:
    """The rounding noise of each unit-scaled column, and its cut-off, which `tol` may raise."""
    live = system.live
    bounded = np.clip(unit, -1, 1)  # leaves out the excess of a penalty in other variables
    largest = np.sqrt(np.abs(product(bounded.T, bounded)).sum(axis=0).max())  # >= singular values
    eps = np.where(system.constant, 0, gram.eps)
    noise = (eps * system.uncentred_norms)[live] / system.norms[live] * (options.ridge == 0)
    noise = np.clip(noise, min(RANK_FLOOR * largest, MOST_NOISE), MOST_NOISE)
    return noise, np.maximum(noise, min(options.tol * largest, MOST_NOISE))


def _noise_of_cuts(qr: PivotedQR, noise: Array) -> Array:
    """For each cut direction v, the |X v| that the columns' rounding alone would give."""
    return column_norms(null_vectors(qr) * (noise[qr.order] / qr.cutoff)[:, None])


def _cuts_above_noise(qr: PivotedQR, noise: Array) -> bool:
    R22 = qr.R[qr.rank :, qr.rank :]
    return bool((column_norms(R22) > _noise_of_cuts(qr, noise)).any())


def _needed_cut_columns(
    qr: PivotedQR, unit: Array, noise: Array, system: AugmentedSystem, df: int
) -> list[int]:
    """Among the cut columns, the positions of those that explain a significant part of a target."""
    scale = np.where(system.target_norms > 0, system.target_norms, 1)
    _, unexplained = reduce_rows(np.hstack([unit, system.B]), unit.shape[1])
    outside = np.hypot(system.outside, unexplained)
    R22, z2 = qr.R[qr.rank :, qr.rank :], qr.z[qr.rank :]
    return needed_columns(R22, z2 / scale, _noise_of_cuts(qr, noise), outside / scale, df)


def _keep_also(needed: list[int], qr: PivotedQR, unit: Array, noise: Array, B: Array) -> PivotedQR:
    """Factor again, in units of the noise, with the needed columns after those that were kept."""
    kept, cut = qr.order[: qr.rank], qr.order[qr.rank :]
    order = np.concatenate([kept, cut[needed], np.delete(cut, needed)])
    rank = qr.rank + len(needed)
    reduced, _ = reduce_rows(np.hstack([(unit / noise)[:, order], B]), len(order))
    R, z = np.hsplit(reduced[: len(unit)], [len(order)])
    return PivotedQR(R, z, order, noise[order], invert_upper(R[:rank, :rank]))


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


def null_vectors(qr: PivotedQR) -> Array:
    """[-R₁₁⁻¹ R₁₂; I], the cut columns made from the kept, with entries of mere noise zeroed.

    Unscaling would blow such an entry up if its column is small.
    """
    R, inverse, rank = qr.R, qr.inverse, qr.rank
    R11_inv_R12 = solve_upper(R[:rank, :rank], R[:rank, rank:])
    left_over = column_norms(R[rank:, rank:])
    rounding = NULL_VECTOR_ROUNDING * (column_norms(R[:, :rank]) @ np.abs(R11_inv_R12))
    error = NULL_VECTOR_MARGIN * left_over + rounding
    doubtful = np.abs(R11_inv_R12) <= np.outer(np.linalg.norm(inverse, axis=1), error)
    prediction_change = column_norms(product(R[:rank, :rank], R11_inv_R12 * doubtful))
    can_drop = prediction_change <= NULL_VECTOR_MARGIN * error
    slight = np.abs(R11_inv_R12) * column_norms(R[:, :rank])[:, None] <= error
    for j in np.flatnonzero(~can_drop):
        # Rounding in a nearly parallel pair cancels, so the other entries must be found again.
        support = np.flatnonzero(~doubtful[:, j])
        refitted, outside = reduce_rows(R[:, np.append(support, rank + j)], len(support))
        if outside[0] <= NULL_VECTOR_MARGIN * error[j]:
            R11_inv_R12[support, j] = solve_upper(refitted[:, :-1], refitted[:, -1:])[:, 0]
            can_drop[j] = True
    R11_inv_R12[np.where(can_drop, doubtful, slight)] = 0
    return np.vstack([-R11_inv_R12, np.eye(R11_inv_R12.shape[1])])
