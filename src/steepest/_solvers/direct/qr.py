"""Least squares by a rank-revealing QR: the basic solution R₁₁⁻¹ Q₁'y, moved to the least norm."""

import numpy as np

from steepest._backend import EPS, Array
from steepest._solvers.algebra import column_norms, product, solve_upper
from steepest._solvers.direct.augmented import AugmentedSystem, augment
from steepest._solvers.direct.minimum_norm import take_minimum_norm
from steepest._solvers.direct.rank import PivotedQR, null_vectors, reveal_rank
from steepest._solvers.direct.seminormal import Factor
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Dependence
from steepest._solvers.tolerances import MOST_PENALTY_ERROR, NEAR_DEPENDENCE


def by_qr(gram: Gram, mean: Array, options: SolverOptions) -> Factor:
    """Cut the directions v for which |X v| is within the columns' noise, and solve on the rest."""
    n, M = gram.features, options.M
    system = augment(gram.as_root(), mean, options)
    dependence = Dependence(constant=tuple(np.flatnonzero(system.constant).tolist()))
    k = len(system.outside)
    T, w, prediction_tol = np.zeros((n, 0)), np.zeros((k, n)), np.zeros(k)
    null = np.eye(n)[:, system.norms == 0] if M is not None else np.zeros((n, 0))

    if len(system.live):
        qr, dependence.above_noise = reveal_rank(system, gram, options)
        T, w, prediction_tol = _basic_solution(qr, system)
        if options.ridge and M is None:
            _restore_small_coefficients(w, T, system)
        if qr.rank < len(system.live):
            dependence.null, dependence.groups = _cut_directions(qr, system)
            null = np.hstack([null, dependence.null])

    vif = np.square(T * system.norms[:, None]).sum(axis=1)
    dependence.near = tuple(np.flatnonzero(vif > NEAR_DEPENDENCE).tolist())
    factor = Factor(T, w, system.norms, vif, "qr", dependence)
    if null.size:
        factor = take_minimum_norm(factor, null, M, system, prediction_tol)
    if options.ridge and M is not None:
        _check_penalty(factor.w, system, options.ridge, M)
    return factor


def _basic_solution(qr: PivotedQR, system: AugmentedSystem) -> tuple[Array, Array, Array]:
    """T and w, both 0 in the cut columns, and what the cut-off leaves uncertain in X w."""
    n, rank = len(system.norms), qr.rank
    kept = system.live[qr.order[:rank]]
    units = system.norms[kept] * qr.cutoff[:rank]
    T = np.zeros((n, rank))
    T[kept] = qr.inverse / units[:, None]
    scaled = solve_upper(qr.R[:rank, :rank], qr.z[:rank])
    w = np.zeros((len(system.outside), n))
    w[:, kept] = scaled.T / units
    return T, w, column_norms(scaled)


def _cut_directions(
    qr: PivotedQR, system: AugmentedSystem
) -> tuple[Array, tuple[tuple[int, ...], ...]]:
    """The null vectors in the features' own units, and the columns that each one combines."""
    columns = system.live[qr.order]
    units = system.norms[columns] * qr.cutoff
    scaled = null_vectors(qr)
    vectors = np.zeros((len(system.norms), scaled.shape[1]))
    vectors[columns] = scaled / units[:, None]
    groups = tuple(tuple(sorted(columns[v != 0].tolist())) for v in scaled.T)
    return vectors, groups


def _restore_small_coefficients(w: Array, T: Array, system: AugmentedSystem) -> None:
    """One that the ridge all but removes is lost in the others' rounding. The gradient shows it."""
    live = system.live
    norms = system.norms[live]
    unit, scaled = system.A[:, live] / norms, T[live] * norms[:, None]
    gradient = product(product(w[:, live] * norms, unit.T) - system.B.T, unit)
    w[:, live] -= product(product(gradient, scaled), scaled.T) / norms


def _check_penalty(w: Array, system: AugmentedSystem, ridge: float, M: Array) -> None:
    """The user's coefficients M w cancel. Refuse if their rounding would move the fit."""
    error = EPS * np.sqrt(ridge) * column_norms(np.abs(M) @ np.abs(w).T)
    if not (error <= MOST_PENALTY_ERROR * system.target_norms).all():
        raise ValueError(
            "a ridge on these terms is beyond float64: the columns lie so far from zero that the "
            "coefficients of their powers cancel. Centre the columns, or lower the degree"
        )
