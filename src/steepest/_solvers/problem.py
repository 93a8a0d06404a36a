"""What the solvers start from: the rows, their Gram, or both."""

import math
from typing import TypeAlias

import numpy as np

from steepest._backend import Array, DesignMatrix
from steepest._backend.design_matrix import sparse_block
from steepest._backend.machine import memory
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._solvers.cost import Work
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import Question, Solver, plan
from steepest._solvers.result import Solution


class Problem:
    """Several fits to the same rows can share one, and the Gram is then formed at most once."""

    __slots__ = ("data", "formed", "heaviest", "unit")

    def __init__(self, data: Dataset | None, gram: Gram | None = None) -> None:
        source = data or gram
        assert source is not None
        self.heaviest = source.heaviest
        self.unit = weight_unit(self.heaviest)  # the weights here are the user's over its square
        self.data = data if data is None or self.unit == 1 else data.ordinary  # None for a stream
        self.formed = gram  # None until a solver needs it

    @classmethod
    def of(cls, source: "Source") -> "Problem":
        if isinstance(source, Dataset):
            return cls(source)
        return cls(None, source) if isinstance(source, Gram) else source

    @property
    def rows(self) -> Dataset:
        """For a solver that the plan chooses only where they are at hand."""
        assert self.data is not None
        return self.data

    @property
    def gram(self) -> Gram:
        if self.formed is None:
            self.formed = form_gram(self.rows)
        return self.formed

    def question(
        self, options: SolverOptions, iterative: bool = False, statistics: bool = True
    ) -> Question:
        """What `plan` needs to know of this problem."""
        data, bounds = self.data, options.bounds
        nonzeros, sparse, absorbed = None, False, False
        if data is None:
            rows, features, targets = self.gram.rows, self.gram.features, len(self.gram.corner)
        else:
            X = data.X
            rows, features, targets, absorbed = data.rows, X.cols, data.targets, bool(X.effects)
            if isinstance(X, DesignMatrix):
                nonzeros, sparse = Work.of(X).stored, sparse_block(X) is not None
        has_rows, has_gram = data is not None, self.formed is not None
        shifted, has_bounds = options.M is not None, bounds is not None
        starts_at_bounds = bounds is not None and _start_at(*bounds)
        # In the order of the fields: keywords would add a tenth to the time of a small fit.
        return Question._make((
            rows, features, targets, nonzeros, sparse, has_rows, has_gram, shifted, absorbed,
            options.intercept, bool(options.ridge), options.standardize, bool(options.lasso),
            has_bounds, starts_at_bounds, iterative, statistics, memory(), 1,
        ))  # fmt: skip

    def without_gram(self, options: SolverOptions, candidates: int = 1) -> bool:
        """Whether a path of so many lassos on this problem is solved on a working set."""
        question = self.question(options)._replace(lasso=True, penalties=candidates)
        return plan(question).solvers == (Solver.WORKING_SET,)

    def in_its_unit(self, options: SolverOptions) -> SolverOptions:
        """With the ridge scaled as the weights were."""
        if (unit := self.unit) == 1:
            return options
        return options._replace(ridge=options.ridge_in(unit))

    def ridge_scale(self, options: SolverOptions) -> Array | None:
        """For a solver without a Gram: the ridge acts on this times w. None is all ones."""
        if not (options.standardize and options.ridge):
            return None
        statistics = column_statistics(self.rows.X, self.rows.weights)
        return np.where(statistics.constant, 1, statistics.deviation)

    def record_weights(self, solution: Solution) -> Solution:
        if self.data is not None and self.data.weights is None:
            return solution  # whose defaults are those of unweighted rows
        solution.weight_unit = unit = self.unit
        if_uniform = self.heaviest / unit / unit * solution.rows
        solution.uniform_weights = math.isclose(if_uniform, solution.weight)
        solution.log_weights = (self.data or self.gram).log_weights
        return solution

    def select_targets(self, targets: list[int]) -> "Problem":
        data = self.data and self.data.with_targets(self.data.Y[:, targets])
        return Problem(data, self.formed and self.formed.select(targets=targets))


def _start_at(low: Array, high: Array) -> bool:
    """Whether the coefficients that are nearest to zero all lie on a bound."""
    return bool(((low >= 0) | (high <= 0)).all())


Source: TypeAlias = Dataset | Gram | Problem
