"""The one way to a solver, for every interface: make a `Plan`, and follow it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array
from steepest._errors import ConvergenceWarning, RankWarning, warn
from steepest._solvers.active_set.penalised import solve_active_set
from steepest._solvers.active_set.working_set import WorkingSet
from steepest._solvers.direct.dropping import drop_redundant
from steepest._solvers.direct.dual import solve_dual
from steepest._solvers.direct.primal import solve, solve_each_ridge
from steepest._solvers.direct.small_fit import solve_small
from steepest._solvers.iterative.by_steps import IterationSettings, fit_iterative
from steepest._solvers.iterative.refined import solve_refined
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import without_standardize
from steepest._solvers.plan import MOST_PASSES, Plan, Solver, for_own_ridges, plan
from steepest._solvers.problem import Problem, Source
from steepest._solvers.result import Solution


def least_squares(
    source: Source,
    options: SolverOptions,
    iteration: IterationSettings | None = None,
    coef_only: bool = False,
) -> Solution:
    """Minimise the weighted squared residuals plus the penalties: exactly, or by iteration.

    With `coef_only`, no statistic will be asked of the solution.
    """
    problem = Problem.of(source)
    if coef_only:
        options = options._replace(residual_norms=False)
    question = problem.question(options, iteration is not None, not coef_only)
    if options.drop:  # only a factor of the Gram gives every null vector
        question = question._replace(has_gram=True)
    solution = _follow(_Task(problem, problem.in_its_unit(options), iteration, plan(question)))
    return problem.record_weights(drop_redundant(solution, options) if options.drop else solution)


def theta_per_target(
    source: Source,
    ridges: Array,
    intercept: bool,
    bounds: tuple[Array, Array] | None = None,
    to_float32: bool = False,
) -> Array:
    """(k, n + 1) coefficients, under one ridge or under one for each target."""
    options = SolverOptions(float(ridges.max()), intercept, bounds=bounds, to_float32=to_float32)
    distinct = np.unique(ridges) if len(ridges) > 1 else ridges
    if len(distinct) == 1:
        return least_squares(source, options, coef_only=True).theta
    problem = Problem.of(source)
    question = problem.question(options, statistics=False)
    if {Solver.GRAM, Solver.ACTIVE_SET} & set(plan(question).solvers[:2]):
        problem = Problem(problem.data, problem.gram)  # one Gram serves every ridge
    theta = np.empty((len(ridges), question.features + 1))
    solver = None if bounds else for_own_ridges(question, len(distinct))
    positive = np.flatnonzero(ridges)
    if solver and (found := _each_ridge(solver, problem, options, ridges)) is not None:
        theta[positive], distinct = found, distinct[distinct == 0]
    for ridge in distinct.tolist():
        targets = np.flatnonzero(ridges == ridge).tolist()
        alike = problem.select_targets(targets)
        theta[targets] = least_squares(alike, options._replace(ridge=ridge), coef_only=True).theta
    return theta


def _each_ridge(
    solver: Solver, problem: Problem, options: SolverOptions, ridges: Array
) -> Array | None:
    """θ of the targets whose ridge is not zero, from one eigendecomposition. None in any doubt."""
    if problem.unit != 1:
        return None
    if not ridges.all():
        problem = problem.select_targets(np.flatnonzero(ridges).tolist())
        ridges = ridges[ridges > 0]
    options = options._replace(ridge=float(ridges.min()), residual_norms=False)
    if solver is Solver.GRAM:
        return solve_each_ridge(problem.gram, options, ridges, problem.rows)
    solution = solve_dual(problem.rows, options, ridges=ridges)
    return None if solution is None else solution.theta


@dataclass(slots=True)
class _Task:
    problem: Problem
    options: SolverOptions  # in the problem's unit of weight
    iteration: IterationSettings | None
    plan: Plan


def _follow(task: _Task) -> Solution:
    for solver in task.plan.solvers:
        if (solution := _SOLVERS[solver](task)) is not None:
            return solution
    raise AssertionError("the last solver of a plan declined")


def _small(task: _Task) -> Solution | None:
    return solve_small(task.problem.rows, task.options)


def _gram(task: _Task) -> Solution:
    gram, data = task.problem.gram, task.problem.data
    if data is None and not task.options.intercept:
        # Adding the means back to cross-products costs digits that no pass could win back.
        gram = gram.as_root()
    return solve(gram, without_standardize(gram, task.options), data)


def _dual(task: _Task) -> Solution | None:
    return solve_dual(task.problem.rows, task.options, task.problem.ridge_scale(task.options))


def _conjugate_gradients(task: _Task, passes: int, may_decline: bool = False) -> Solution | None:
    scale = task.problem.ridge_scale(task.options)
    return solve_refined(task.problem.rows, task.options, passes, scale, may_decline)


def _trial_cg(task: _Task) -> Solution | None:
    return _conjugate_gradients(task, task.plan.passes, may_decline=True)


def _last_cg(task: _Task) -> Solution:
    """Nothing can take over, so every interface must hear of a doubt."""
    solution = _conjugate_gradients(task, MOST_PASSES)
    if solution is None:
        raise OverflowError("X or y is too large or too small for float64; scale the data first")
    if not solution.converged:
        warn(
            "X is too wide for a direct solve, and conjugate gradients did not reach the exact "
            "answer: some features nearly depend on each other; use more ridge",
            ConvergenceWarning,
        )
    elif solution.rank is None:
        warn(
            "redundant features: X is too wide to name them or to find its rank. The coefficients "
            "are the minimum-norm answer, in which features that agree to about 7 digits count "
            "as equal",
            RankWarning,
        )
    return solution


def _iteration(task: _Task) -> Solution:
    problem, options, iteration = task.problem, task.options, task.iteration
    assert iteration is not None

    def exactly(factored: bool) -> Solution:
        """What an iterative fit asks when the rank is in doubt. The dual has no factor to give."""
        question = problem.question(options)._replace(has_gram=factored)
        return _follow(_Task(problem, options, None, plan(question)))

    return fit_iterative(problem.rows, options, iteration, exactly)


def _unbounded(task: _Task) -> Solution | None:
    problem, options, chosen = task.problem, task.options, task.plan
    assert options.bounds is not None and chosen.unbounded is not None
    solution = _follow(_Task(problem, options._replace(bounds=None), None, chosen.unbounded))
    (low, high), coef = options.bounds, solution.theta[:, :-1]
    if options.M is not None:
        solution.user_coef = coef = coef.dot(options.M.T)
    return solution if ((low <= coef) & (coef <= high)).all() else None


def _active_set(task: _Task) -> Solution:
    return solve_active_set(task.problem.gram, task.options, task.problem.data)


def _working_set(task: _Task) -> Solution:
    working = WorkingSet(task.problem.rows, task.options)
    return working.solve(task.options.ridge, task.options.lasso)


def _bounded_set(task: _Task) -> Solution | None:
    assert task.options.bounds is not None
    solution = _working_set(task)
    (low, high), coef = task.options.bounds, solution.theta[:, :-1]
    return solution if ((coef == low) | (coef == high)).any() else None


_SOLVERS: dict[Solver, Callable[[_Task], Solution | None]] = {
    Solver.SMALL: _small,
    Solver.GRAM: _gram,
    Solver.DUAL: _dual,
    Solver.TRIAL_CG: _trial_cg,
    Solver.CG: _last_cg,
    Solver.ITERATION: _iteration,
    Solver.UNBOUNDED: _unbounded,
    Solver.ACTIVE_SET: _active_set,
    Solver.WORKING_SET: _working_set,
    Solver.BOUNDED_SET: _bounded_set,
}
