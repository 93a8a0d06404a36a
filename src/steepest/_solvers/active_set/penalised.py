"""A lasso or bounds from a Gram: descent, the active-set method, and refinement."""

import numpy as np

from steepest._backend import Array
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.cholesky_face import solve_by_cholesky
from steepest._solvers.active_set.coordinate_descent import ScaledProducts
from steepest._solvers.active_set.face import Face, Program
from steepest._solvers.active_set.face_refinement import FaceRefinement
from steepest._solvers.algebra import (
    QR_MATRICES,
    can_multiply,
    check_memory,
    check_range,
    column_norms,
    product,
)
from steepest._solvers.direct.cholesky import by_cholesky
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import UserSystem
from steepest._solvers.result import Solution
from steepest._solvers.roots import root_from_rows
from steepest._solvers.tolerances import CHOLESKY_VIF, LEAST_TERM_SINGULAR_VALUE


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
    quick, declined = solve_by_cholesky(gram, options, data, start)
    if quick and not declined:
        return quick
    n, k, norms = gram.features, len(gram.corner), gram.norms()
    system = user_system(gram, options, data)
    if not can_multiply(norms):
        data = None
    start = np.tile(system.origin, (k, 1)) if start is None else start
    ridges, lassos = np.array([[options.ridge], [options.lasso]], float)
    products, coef = ScaledProducts.of_system(system), np.empty((k, n))
    theta, residual_norm, rank = np.empty((k, n + 1)), np.empty(k), 0
    if quick:
        theta, residual_norm, rank = quick.theta, quick.residual_norm, quick.rank or 0
    for target in declined:
        program = Program.of(system, target, options.ridge, options.lasso)
        (near,), _ = products.descend(target, ridges, lassos, start[target])
        face = Face(program, near).minimise()
        with np.errstate(over="ignore"):
            check_range(face.coef)
        _check_terms(system, face)
        refinement = FaceRefinement(system, face, target)
        theta[target], residual_norm[target] = refinement.refine(data)
        coef[target] = np.clip(face.coef, system.low, system.high) + 0.0  # no -0
        rank = max(rank, len(face.free))
    if options.M is None:
        theta[declined, :n] = coef[declined]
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


class GramPath:
    """Paths of penalties on one Gram. They are as good as it is: no row refines them."""

    def __init__(self, gram: Gram, options: SolverOptions, data: Dataset | None) -> None:
        self.gram, self.options, self.data = gram, options, data
        self._plain = ScaledProducts.of_gram(gram, options, gram.norms())

    @cached_property
    def system(self) -> UserSystem:
        return user_system(self.gram, self.options, self.data)

    @cached_property
    def _of_root(self) -> ScaledProducts:
        return ScaledProducts.of_system(self.system)

    def follow(self, target: int, ridges: Array, lassos: Array, start: Array) -> Array:
        """θ (L, n + 1) in the fitted basis, from the user's coefficients `start`."""
        coef, exact = (self._plain or self._of_root).descend(target, ridges, lassos, start)
        thetas = self._thetas(target, coef)
        for i in np.flatnonzero(~exact).tolist():
            system = self.system
            program = Program.of(system, target, ridges[i], lassos[i])
            face = Face(program, coef[max(i - 1, 0)]).minimise()
            thetas[i], _ = FaceRefinement(system, face, target).refine(None)
            coef[i] = np.clip(face.coef, system.low, system.high)
            if system.N is None:
                thetas[i, :-1] = coef[i]
        return thetas

    def _thetas(self, target: int, coef: Array) -> Array:
        n, mean = self.gram.features, self.gram.shift + self.gram.offset
        N = None if self._plain else self.system.N
        w = coef if N is None else product(coef, N.T)
        thetas = np.column_stack([w, np.zeros(len(w))])
        if self.options.intercept:
            thetas[:, n] = mean[n + target] - np.einsum("ij,j->i", w, mean[:n])
        return thetas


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
