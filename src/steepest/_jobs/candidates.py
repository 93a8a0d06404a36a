"""The degrees and penalties that cross-validation tries, and the choice among them."""

import math
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._inputs.arrays import as_count, as_nonnegative
from steepest._solvers import tolerances
from steepest._solvers.algebra import check_range
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import deviations
from steepest._solvers.problem import Problem
from steepest._solvers.selection.held_out import gram_of_targets
from steepest._solvers.selection.path import largest_lasso

Rule: TypeAlias = Literal["best", "1se"]

MOST_CANDIDATES = 100_000

_LASSOS = np.geomspace(1, 1e-4, 100)  # as shares of the least lasso that leaves no feature
_WIDE_LASSOS = np.geomspace(1, 1e-2, 100)  # less would only interpolate, as glmnet has it
_RIDGE_DECADES = 2, -8  # from the largest and from the least sum of squares of a feature
_RIDGES, _RIDGES_BESIDE_LASSOS = 51, 11


class Grid(NamedTuple):
    """Every combination is a candidate, and the lasso varies fastest."""

    degree: Numbers
    ridge: Array
    lasso: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self))

    def combinations(self) -> "Grid":
        """The values of each candidate."""
        return Grid(*(values.ravel() for values in np.meshgrid(*self, indexing="ij")))

    def path_through(self, ridge: float, lasso: float) -> tuple[Array, Array]:
        """The ridges and the lassos along `Selection.path`. Only one of the two varies."""
        if len(self.lasso) > 1:
            return np.full(len(self.lasso), ridge), self.lasso
        return self.ridge, np.full(len(self.ridge), lasso)

    def best(self, errors: Array, rounding: float) -> int:
        """The simplest candidate of those with the least error."""
        check_range(errors)
        return self._simplest(errors <= errors.min() * (1 + tolerances.TIED_ERRORS) + rounding)

    def chosen(self, errors: Array, rounding: float, choose: Rule) -> int:
        """From the errors of each candidate on each fold."""
        means = errors.mean(axis=1)
        best = self.best(means, rounding)
        if choose == "best":
            return best
        if errors.shape[1] < 2:
            raise ValueError("choose='1se' needs a standard error, and so at least two splits")
        return self._simplest(means <= means[best] + standard_errors(errors[[best]]))

    def _simplest(self, mask: Numbers) -> int:
        """The lowest degree, then the largest lasso, and then the largest ridge."""
        (degree, ridge, lasso), among = self.combinations(), np.flatnonzero(mask)
        return int(among[np.lexsort((-ridge[among], -lasso[among], degree[among]))[0]])


def checked_rule(choose: Any) -> Rule:
    if not (isinstance(choose, str) and choose in ("best", "1se")):
        raise ValueError(f"choose must be 'best' or '1se', not {choose!r:.40}")
    return "best" if choose == "best" else "1se"


def standard_errors(errors: Array) -> Array:
    """Of each candidate's mean over the folds. With one fold they are NaN."""
    if (folds := errors.shape[1]) < 2:
        return np.full(len(errors), np.nan)
    means = errors.mean(axis=1)
    scale = np.where(means > 0, means, 1)  # the squares of errors could overflow
    spread: Array = (errors / scale[:, None]).std(axis=1, ddof=1) * scale
    return spread / math.sqrt(folds)


class Candidates(NamedTuple):
    """As they were asked for. None stands for "auto", which waits for the data."""

    degree: list[int]
    ridge: list[float] | None
    lasso: list[float] | None

    @classmethod
    def checked(cls, degree: Any, ridge: Any, lasso: Any) -> Self:
        degrees = [as_count(value, "degree", least=1) for value in _listed(degree, "degree")]
        self = cls(degrees, _penalties(ridge, "ridge"), _penalties(lasso, "lasso"))
        _check_count(self.size)
        return self

    @property
    def size(self) -> int:
        return len(self.degree) * self._ridge_count * len(self.lasso or _LASSOS)

    @property
    def _ridge_count(self) -> int:
        if self.ridge is not None:
            return len(self.ridge)
        return _RIDGES if self.lasso and len(self.lasso) == 1 else _RIDGES_BESIDE_LASSOS

    def grid(self, whole: Problem, options: SolverOptions) -> Grid:
        """`whole` is all the rows, at the highest degree."""
        ridge, lasso = np.array(self.ridge), np.array(self.lasso)
        if self.ridge is None:
            ridge = _ridges(whole, options, self._ridge_count)
        if self.lasso is None:
            question, largest = whole.question(options), largest_lasso(whole, options) or 1.0
            lasso = largest * (_LASSOS if question.features < question.rows else _WIDE_LASSOS)
        return Grid(np.array(self.degree), ridge, lasso)


def _check_count(count: int) -> None:
    if count > MOST_CANDIDATES:
        raise ValueError(f"there are {count:,} candidates, and the limit is {MOST_CANDIDATES:,}")


def _listed(given: Any, name: str) -> list[Any]:
    if isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0:
        return [given]
    if not len(given):
        raise ValueError(f"{name} lists no values")
    _check_count(len(given))
    return list(given)


def _penalties(given: Any, name: str) -> list[float] | None:
    if isinstance(given, str):
        if given != "auto":
            raise ValueError(f"{name} must be a number, a list or 'auto', not {given!r:.40}")
        return None
    return [0.0] if given is None else [as_nonnegative(v, name) for v in _listed(given, name)]


def feature_deviations(whole: Problem, options: SolverOptions) -> Array:
    """Of the user's features, and 1 for a constant one."""
    if whole.formed is not None:
        return deviations(whole.gram, options.M)
    sizes = whole.ridge_scale(options._replace(ridge=1.0, standardize=True))
    assert sizes is not None
    return sizes


def _with_targets(whole: Problem) -> Gram:
    """A Gram whose last columns are the targets."""
    return whole.formed or gram_of_targets(whole.rows)


def _ridges(whole: Problem, options: SolverOptions, count: int) -> Array:
    """From a ridge that leaves little of any coefficient, to one that hardly changes any."""
    sizes = np.ones(1)
    if not options.standardize and whole.question(options).features:
        sizes = feature_deviations(whole, options)
    root_weight = _with_targets(whole).root_weight
    ends = 2 * (np.log10([sizes.max(), sizes.min()]) + math.log10(root_weight))
    first, last = np.clip(ends + _RIDGE_DECADES, -300, 300).tolist()
    return np.logspace(float(first), float(last), count)


def error_rounding(whole: Problem) -> float:
    """The mean squared error that rounding alone may leave a perfect fit of these targets."""
    gram = _with_targets(whole)
    n = gram.features
    spreads, means = gram.norms()[n:] / math.sqrt(gram.weight), gram.shift[n:]
    if (
        size := np.hypot(spreads, means).max()
    ) and not 1 / tolerances.LARGEST_TARGET < size < tolerances.LARGEST_TARGET:
        raise OverflowError("the squares of y are beyond float64's range; scale y first")
    return float(np.mean((tolerances.CANDIDATE_ROUNDING * spreads) ** 2 + (2 * EPS * means) ** 2))
