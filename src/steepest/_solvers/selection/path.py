"""The fits for a list of penalties, each of which starts from the one before."""

import sys

import numpy as np

from steepest._backend import Array
from steepest._solvers.active_set.coordinate_descent import descend
from steepest._solvers.active_set.face import Face, Program
from steepest._solvers.active_set.face_refinement import FaceRefinement
from steepest._solvers.active_set.penalised import user_system
from steepest._solvers.active_set.working_set import WorkingSet
from steepest._solvers.algebra import product
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import UserSystem
from steepest._solvers.problem import Problem, Source
from steepest._solvers.selection.ridge_path import ridge_path


def penalty_path(source: Source, options: SolverOptions, ridges: Array, lassos: Array) -> Array:
    """(L, k, n + 1): θ in the fitted basis for each pair of penalties, in place of the options'.

    The fits are as good as the Gram: they are not refined against the rows.
    """
    ridges, lassos = np.asarray(ridges, float), np.asarray(lassos, float)
    problem = Problem.of(source)
    with np.errstate(over="ignore"):
        scaled = np.minimum(ridges / problem.unit / problem.unit, sys.float_info.max)
    found: dict[int, Array] = {}
    if problem.without_gram(options):
        data = problem.rows
        shape = data.targets, data.X.cols + 1
        working = WorkingSet(data, options)
        coef = working.origin
        for i in np.flatnonzero(lassos).tolist():
            found[i] = working.solve(scaled[i], lassos[i], coef).theta
            coef = np.ascontiguousarray(found[i][:, :-1])
    else:
        gram = problem.gram
        shape = len(gram.corner), gram.features + 1
        if gram.features:
            found = _from_gram(user_system(gram, options, problem.data), options, scaled, lassos)
    thetas = np.empty((len(ridges), *shape))
    for i, theta in enumerate(thetas):
        if i not in found:
            alone = options._replace(ridge=float(ridges[i]), lasso=float(lassos[i]))
            found[i] = least_squares(problem, alone, coef_only=True).theta
        theta[:] = found[i]
    return thetas


def largest_lasso(source: Source, options: SolverOptions) -> float:
    """The least lasso at which all coefficients are zero, or as near to it as the bounds allow."""
    problem = Problem.of(source)
    system: WorkingSet | UserSystem
    if problem.without_gram(options):
        system = WorkingSet(problem.rows, options)
        pull = -system.gradient(system.origin) / system.scale / system.weight
    elif (gram := problem.gram).features:
        system = user_system(gram, options, problem.data)
        residuals = system.B.T - product(system.origin[None], system.A.T)
        pull = product(residuals / gram.weight, system.A / system.scale)
    else:
        return 0.0
    rises = np.where(system.high > np.maximum(system.low, 0), pull, 0)
    drops = np.where(system.low < np.minimum(system.high, 0), -pull, 0)
    return float(max(0, rises.max(), drops.max()))


def _from_gram(
    system: UserSystem, options: SolverOptions, ridges: Array, lassos: Array
) -> dict[int, Array]:
    """θ by the candidate's index, for all but those that are better fitted alone."""
    smooth = (lassos == 0) & (options.bounds is None)
    found = ridge_path(system, ridges, np.flatnonzero(smooth).tolist()) if smooth.any() else {}
    others = np.flatnonzero(~smooth & ((lassos > 0) | (ridges > 0)))
    if len(others):
        thetas = _active_set_path(system, ridges[others], lassos[others])
        found.update(zip(others.tolist(), thetas, strict=True))
    return found


def _active_set_path(system: UserSystem, ridges: Array, lassos: Array) -> Array:
    start = np.tile(system.origin, (len(system.outside), 1))
    coef, exact = descend(system, ridges, lassos, start)
    thetas = system.theta(coef)
    for i, target in np.argwhere(~exact).tolist():
        program = Program.of(system, target, ridges[i], lassos[i])
        face = Face(program, coef[max(i - 1, 0), target]).minimise()
        thetas[i, target], _ = FaceRefinement(system, face, target).refine(None)
        coef[i, target] = face.coef
        if system.N is None:
            thetas[i, target, :-1] = np.clip(face.coef, system.low, system.high)
    return thetas
