"""Which solvers to try, and in what order. Nothing here reads a row.

A quick solver may decline when it is in doubt, and the next one then takes over. The last solver
of a plan always answers, or raises an error that says why nothing can.
"""

import math
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from steepest._solvers.algebra import CHOLESKY_MATRICES, QR_MATRICES
from steepest._solvers.cost import FACTORS_PER_SPECTRUM, Work
from steepest._solvers.refinement import refinement_is_cheap

# Of X and Y together. Beyond this, a blocked factor wins back the cost of calling it.
MOST_SMALL_COLUMNS = 80
# Conjugate gradients need about so many passes on the easiest data. A cheaper Gram wins outright.
_FEWEST_PASSES = 16
# Enough for a condition of about a million in the standardised normal equations.
MOST_PASSES = 20_000
# Up to so many features, a working set would hold them all from its first round.
FEWEST_WORKING_FEATURES = 64
# Conjugate gradients take about so many passes for a ridge of a useful size.
_USUAL_PASSES = 60
GRAMS_PER_FOLD = 4  # its own, the sums before and after it, and the sum of those


class Solver(IntEnum):  # which is quicker to look up than an Enum
    SMALL = auto()  # the Gram, its Cholesky factor and refinement, in one native call
    GRAM = auto()  # Cholesky or QR of the Gram, refined against the rows if there are any
    DUAL = auto()  # the same from the rows' products with each other
    TRIAL_CG = auto()  # conjugate gradients, until they have cost as much as a direct solve
    CG = auto()  # conjugate gradients, where nothing else has room
    ITERATION = auto()  # the descent or the conjugate gradients that the user asked for
    UNBOUNDED = auto()  # the fit without the bounds, which stands if it is within them
    ACTIVE_SET = auto()  # a lasso or bounds, on the Gram
    WORKING_SET = auto()  # the same on a few features at a time
    BOUNDED_SET = auto()  # a working set that declines if no bound proves to be active


class Question(NamedTuple):
    """All that the choice depends on."""

    rows: int  # that count
    features: int
    targets: int = 1
    nonzeros: int | None = None  # of X and its column of ones; None if X is dense
    sparse: bool = False  # X is a sparse matrix, and not categories beside dense columns
    has_rows: bool = True  # a stream has kept none
    has_gram: bool = False
    shifted: bool = False  # the features are terms in a shifted basis
    absorbed: bool = False  # only the Gram knows how much of such a column is rounding
    intercept: bool = True
    ridge: bool = False
    standardize: bool = False
    lasso: bool = False
    bounds: bool = False
    starts_at_bounds: bool = False  # no coefficient may be zero without touching a bound
    iterative: bool = False  # the user asked for a method that iterates
    statistics: bool = True  # whether any may be asked of the solution
    memory: float = math.inf  # in bytes
    penalties: int = 1  # along a path of lassos

    @property
    def work(self) -> Work:
        return Work(self.rows, self.features + 1, self.nonzeros)

    @property
    def is_wide(self) -> bool:
        return self.features > self.rows


class Plan(NamedTuple):
    solvers: tuple[Solver, ...]
    passes: int = MOST_PASSES  # that conjugate gradients may take for each target
    unbounded: "Plan | None" = None  # what `Solver.UNBOUNDED` follows


@lru_cache(maxsize=64)  # a small fit takes only a few times as long as planning it
def plan(question: Question) -> Plan:
    if not question.features:
        return Plan((Solver.GRAM,))  # the mean needs no steps, and no penalty reaches it
    if question.iterative:
        return Plan((Solver.ITERATION,))
    if question.lasso:
        return Plan((_penalised_solver(question),))
    if question.bounds:
        return _within_bounds(question)
    return _exact(question)


def folds_by_grams(question: Question, folds: int) -> bool:
    """Whether each fold is kept as a Gram. Otherwise it is a set of row weights."""
    n, k = question.features, question.targets
    if question.shifted or n + 1 < MOST_SMALL_COLUMNS:
        return True
    has_room = (GRAMS_PER_FOLD * folds + QR_MATRICES) * 8 * n * (n + k) < question.memory
    return has_room and question.work.fold_grams_pay(max(folds, 2))


def ridges_solver(question: Question, ridges: int) -> Solver | None:
    """The one matrix that serves so many ridges, or None if each is better fitted alone."""
    if CHOLESKY_MATRICES * 8 * min(question.rows, question.features) ** 2 > question.memory:
        return None
    if question.sparse:
        direct = min(ridges, FACTORS_PER_SPECTRUM) * question.work.passes_per_direct_solve
        if direct > _USUAL_PASSES * ridges * question.targets:
            return None
    return Solver.DUAL if question.is_wide else Solver.GRAM


def for_own_ridges(question: Question, ridges: int) -> Solver | None:
    """The solver whose one eigendecomposition serves targets with so many different ridges.

    None if a fit for each ridge is quicker.
    """
    order = min(question.rows, question.features)
    if not (question.has_rows and order) or QR_MATRICES * 8 * order**2 > question.memory:
        return None
    if order > MOST_SMALL_COLUMNS and ridges <= FACTORS_PER_SPECTRUM and not question.is_wide:
        return None
    direct = FACTORS_PER_SPECTRUM * question.work.passes_per_direct_solve
    if question.sparse and direct > _USUAL_PASSES * question.targets:
        return None
    return Solver.DUAL if question.is_wide else Solver.GRAM


def _exact(question: Question) -> Plan:
    """Least squares, with at most a ridge."""
    small = (Solver.SMALL,) if _is_small(question) else ()
    # The dual knows only a penalty on the fitted coefficients themselves.
    if question.has_gram or question.shifted:
        return Plan((*small, Solver.GRAM))
    if not question.sparse:
        return Plan((*small, Solver.DUAL if question.is_wide else Solver.GRAM))

    # Even if the columns prove to depend on each other, a direct solve needs no more than this.
    if QR_MATRICES * 8 * min(question.rows, question.features) ** 2 > question.memory:
        return Plan((Solver.CG,))
    direct = (Solver.DUAL, Solver.CG) if question.is_wide else (Solver.GRAM,)
    # Giving up at the price of the direct solve wastes a bounded share of the time.
    passes = question.work.passes_per_direct_solve / question.targets
    if passes < _FEWEST_PASSES or _needs_factor(question):
        return Plan(direct)
    return Plan((Solver.TRIAL_CG, *direct), int(min(passes, MOST_PASSES)))


def _is_small(question: Question) -> bool:
    """Whether Python's own time would be most of the fit."""
    m, n, k = question.rows, question.features, question.targets
    if not question.has_rows or question.absorbed:
        return False
    if question.ridge and (question.shifted or question.standardize):
        return False
    return n < m and refinement_is_cheap(m, n, k) and n + k <= MOST_SMALL_COLUMNS


def _needs_factor(question: Question) -> bool:
    """Standard errors do. With a ridge, only R² does, to find a constant among the features."""
    if not question.ridge:
        return question.statistics
    return question.statistics and not (question.intercept or question.is_wide)


def _within_bounds(question: Question) -> Plan:
    """A fit that no bound holds back is the ordinary one, and has its statistics."""
    solver = _penalised_solver(question)
    solvers = Solver.UNBOUNDED, solver
    if solver is Solver.ACTIVE_SET:  # both then share one Gram
        return Plan(solvers, unbounded=_exact(question._replace(has_gram=True)))
    # Where every coefficient starts at a bound, as a rule many stay there.
    first = (Solver.BOUNDED_SET,) if question.starts_at_bounds else ()
    return Plan((*first, *solvers), unbounded=_exact(question))


def _penalised_solver(question: Question) -> Solver:
    """A working set needs no Gram of all the features."""
    if question.has_gram or question.shifted or question.features <= FEWEST_WORKING_FEATURES:
        return Solver.ACTIVE_SET
    # Bounds alone leave a large share of tall data's features free, and first try the whole Gram.
    may_be_few = question.lasso or question.nonzeros is not None
    is_quicker = may_be_few and question.work.working_sets_pay(question.targets, question.penalties)
    return Solver.WORKING_SET if question.is_wide or is_quicker else Solver.ACTIVE_SET
