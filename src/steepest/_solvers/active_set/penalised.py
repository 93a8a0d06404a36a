"""A lasso or bounds from a Gram: descent, the active-set method, and refinement."""

import numpy as np

from steepest._backend import Array
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.coordinate_descent import descend
from steepest._solvers.active_set.face import Face, Program
from steepest._solvers.active_set.face_refinement import FaceRefinement
from steepest._solvers.active_set.small_face import solve_small_face
from steepest._solvers.algebra import (
    QR_MATRICES,
    can_multiply,
    check_memory,
    check_range,
    column_norms,
)
from steepest._solvers.direct.cholesky import by_cholesky
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import UserSystem
from steepest._solvers.result import Solution
from steepest._solvers.roots import root_from_rows
from steepest._solvers.tolerances import (
    CHOLESKY_VIF,
    LEAST_TERM_SINGULAR_VALUE,
)


def user_system(gram: Gram, options: SolverOptions, data: Dataset | None) -> UserSystem:
    """From a root that has read the rows again if the cross-products are ill conditioned."""
    check_memory(gram.features, QR_MATRICES)
    if data is not None and not gram.is_root:
        mean = gram.shift + gram.offset
        if by_cholesky(gram, mean, SolverOptions(), CHOLESKY_VIF) is None:
            gram = root_from_rows(gram, data, CHOLESKY_VIF).gram
    return UserSystem.of(gram, options)


def solve_active_set(
    gram: Gram, options: SolverOptions, data: Dataset | None, start: Array | None = None
) -> Solution:
    """`start` holds the user's coefficients (k, n). `rank` is the most that any target has free."""
    if data is not None and (small := solve_small_face(gram, options, data)):
        return small
    n, k, norms = gram.features, len(gram.corner), gram.norms()
    system = user_system(gram, options, data)
    if not can_multiply(norms):
        data = None
    start = np.tile(system.origin, (k, 1)) if start is None else start
    ridges, lassos = np.array([[options.ridge], [options.lasso]], float)
    (coef,), _ = descend(system, ridges, lassos, start)
    theta, residual_norm, rank = np.empty((k, n + 1)), np.empty(k), 0
    for target in range(k):
        program = Program.of(system, target, options.ridge, options.lasso)
        face = Face(program, coef[target]).minimise()
        with np.errstate(over="ignore"):
            check_range(face.coef)
        _check_terms(system, face)
        refinement = FaceRefinement(system, face, target)
        theta[target], residual_norm[target] = refinement.refine(data)
        coef[target] = np.clip(face.coef, system.low, system.high) + 0.0  # no -0
        rank = max(rank, len(face.free))
    if options.M is None:
        theta[:, :n] = coef
    return Solution(
        theta=theta,
        solver="active-set",
        rank=rank,
        rows=gram.rows,
        weight=gram.weight,
        mean=gram.shift + gram.offset,
        norms=norms,
        residual_norm=residual_norm,
        user_coef=None if options.M is None else coef,
    )


def _check_terms(system: UserSystem, face: Face) -> None:
    """Refuse if the answer hangs on terms that only the shifted basis can tell apart."""
    if system.N is None:
        return
    A = face.program.A
    movable = np.union1d(face.free, face.undecided)
    movable = movable[A[:, movable].any(axis=0)]
    if _rank(A[:, movable]) < len(movable) and _rank(system.A) < _rank(system.fitted):
        raise ValueError(
            "a lasso or bounds on these terms are beyond float64: the columns lie so far from zero "
            "that the coefficients of their powers cancel. Centre the columns, or lower the degree"
        )


def _rank(columns: Array) -> int:
    if not columns.size:
        return 0
    norms = column_norms(columns)
    unit = columns / np.where(norms > 0, norms, 1)
    return int(np.linalg.matrix_rank(unit, LEAST_TERM_SINGULAR_VALUE))
