"""The fits for a list of penalties, each of which starts from the one before."""

import sys

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers.active_set.coordinate_descent import ScaledProducts
from steepest._solvers.active_set.penalised import GramPath, user_system
from steepest._solvers.active_set.working_set import WorkingSet
from steepest._solvers.algebra import product
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import limits
from steepest._solvers.problem import Problem, Source
from steepest._solvers.selection.ridge_path import ridge_path


def penalty_path(source: Source, options: SolverOptions, ridges: Array, lassos: Array) -> Array:
    """(L, k, n + 1): θ in the fitted basis for each pair of penalties, in place of the options'.

    The fits are as good as the Gram: they are not refined against the rows.
    """
    problem = Problem.of(source)
    n = problem.question(options).features
    columns, found = sparse_path(problem, options, ridges, lassos)
    if len(columns) == n:
        return found
    thetas = np.zeros((*found.shape[:2], n + 1))
    thetas[..., np.append(columns, n)] = found
    return thetas


def sparse_path(
    source: Source, options: SolverOptions, ridges: Array, lassos: Array
) -> tuple[Numbers, Array]:
    """The same for c features in rising order, as (L, k, c + 1). The others are always zero."""
    ridges, lassos = np.asarray(ridges, float), np.asarray(lassos, float)
    problem = Problem.of(source)
    question = problem.question(options)
    n, k = question.features, question.targets
    scaled = ridges_in(ridges, problem.unit)
    if lassos.any() and problem.without_gram(options, int(np.count_nonzero(lassos))):
        solved = lassos > 0
        working = WorkingSet(problem.rows, options)
        columns, found = _from_rows(working, scaled[solved], lassos[solved])
        if solved.all():
            return columns, found
        thetas = np.zeros((len(ridges), k, n + 1))
        thetas[np.ix_(solved, np.arange(k), np.append(columns, n))] = found
    else:
        thetas, solved = np.empty((len(ridges), k, n + 1)), np.zeros(len(ridges), bool)
        is_large = question.is_wide or question.sparse
        if n and not (is_large and problem.without_gram(options, len(lassos))):
            path = GramPath(problem.gram, options, problem.data)
            solved = _from_gram(path, scaled, lassos, thetas)
    for i in np.flatnonzero(~solved).tolist():
        alone = options._replace(ridge=float(ridges[i]), lasso=float(lassos[i]))
        thetas[i] = least_squares(problem, alone, coef_only=True).theta
    return np.arange(n), thetas


def largest_lasso(source: Source, options: SolverOptions) -> float:
    """The least lasso at which all coefficients are zero, or as near to it as the bounds allow."""
    problem = Problem.of(source)
    if problem.without_gram(options):
        working = WorkingSet(problem.rows, options)
        gradients = np.array([working.gradient_at_origin(j) for j in range(problem.rows.targets)])
        pull = -gradients / working.features.scale / working.weight
    elif not (gram := problem.gram).features:
        return 0.0
    elif p := ScaledProducts.of_gram(gram, options, gram.norms()):
        fitted = product((p.origin * p.unit)[None], p.G)
        pull = (p.cross * p.sizes[:, None] - fitted) * (p.unit / p.scale / p.weight)
    else:
        system = user_system(gram, options, problem.data)
        residuals = system.B.T - product(system.origin[None], system.A.T)
        pull = product(residuals / gram.weight, system.A / system.scale)
    low, high = limits(options, pull.shape[1])
    rises = np.where(high > np.maximum(low, 0), pull, 0)
    drops = np.where(low < np.minimum(high, 0), -pull, 0)
    return float(max(0, rises.max(), drops.max()))


@np.errstate(over="ignore")
def ridges_in(ridges: Array, unit: float) -> Array:
    """As `SolverOptions.ridge_in`, for many."""
    return np.minimum(ridges / unit / unit, sys.float_info.max)


def _from_rows(working: WorkingSet, ridges: Array, lassos: Array) -> tuple[Numbers, Array]:
    """As `sparse_path`, for lassos above zero."""
    k, stretches = working.data.targets, []
    working, copies = working.merged()
    for target in range(k):
        done = 0
        for subset, found in working.follow(target, ridges, lassos):
            used = np.append(found[:, :-1].any(axis=0), True)
            own, found = subset.columns[used[:-1]], found[:, used]
            if copies is not None:
                own, found = copies.spread(own, found, ridges[done : done + len(found)])
            stretches.append((target, done, own, found))
            done += len(found)
    columns = np.unique(np.concatenate([own for _, _, own, _ in stretches]))
    thetas = np.zeros((len(ridges), k, len(columns) + 1))
    for target, first, own, found in stretches:
        places = np.append(np.searchsorted(columns, own), len(columns))
        thetas[first : first + len(found), target, places] = found
    return columns, thetas


def _from_gram(path: GramPath, ridges: Array, lassos: Array, thetas: Array) -> Numbers:
    """Fill in θ for all candidates but those that are better fitted alone. Returns their mask."""
    smooth = (lassos == 0) & (path.options.bounds is None)
    solved: Numbers = ~smooth & ((lassos > 0) | (ridges > 0))
    if solved.any():
        origin = np.clip(0.0, *limits(path.options, path.gram.features))
        for target in range(thetas.shape[1]):
            thetas[solved, target] = path.follow(target, ridges[solved], lassos[solved], origin)
    if smooth.any():
        for i, theta in ridge_path(path.system, ridges, np.flatnonzero(smooth).tolist()).items():
            thetas[i], solved[i] = theta, True
    return solved
