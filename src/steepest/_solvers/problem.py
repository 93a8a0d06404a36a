"""What the solvers start from: the rows, their Gram, or both."""

import math
import sys
from typing import TypeAlias

import numpy as np

from steepest._backend import Array, DesignMatrix
from steepest._backend.machine import memory
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._solvers.cost import Work
from steepest._solvers.direct.dual import sparse_block
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import Question, Solver, plan
from steepest._solvers.result import Solution


class Problem:
    """Several fits to the same rows can share one, and the Gram is then formed at most once."""

    __slots__ = ("data", "formed", "heaviest")

    def __init__(self, data: Dataset | None, gram: Gram | None = None) -> None:
        source = data or gram
        assert source is not None
        self.data = data and data.ordinary  # None for a stream
        self.formed = gram  # None until a solver needs it
        self.heaviest = source.heaviest

    @classmethod
    def of(cls, source: "Source") -> "Problem":
        if isinstance(source, Problem):
            return source
        return cls(None, source) if isinstance(source, Gram) else cls(source)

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
        if self.data is None:
            rows, features, targets = self.gram.rows, self.gram.features, len(self.gram.corner)
            nonzeros, sparse, absorbed = None, False, False
        else:
            X = self.data.X
            rows, features, targets = self.data.rows, X.cols, self.data.targets
            nonzeros = Work.of(X).stored if isinstance(X, DesignMatrix) else None
            sparse, absorbed = sparse_block(X) is not None, bool(X.effects)
        bounds = options.bounds
        return Question(
            rows=rows,
            features=features,
            targets=targets,
            nonzeros=nonzeros,
            sparse=sparse,
            has_rows=self.data is not None,
            has_gram=self.formed is not None,
            shifted=options.M is not None,
            absorbed=absorbed,
            intercept=options.intercept,
            ridge=bool(options.ridge),
            standardize=options.standardize,
            lasso=bool(options.lasso),
            bounds=bounds is not None,
            starts_at_bounds=bounds is not None and _start_at(*bounds),
            iterative=iterative,
            statistics=statistics,
            memory=memory(),
        )

    def without_gram(self, options: SolverOptions) -> bool:
        """Whether a lasso on this problem is solved on a working set."""
        question = self.question(options)._replace(lasso=True)
        return plan(question).solvers == (Solver.WORKING_SET,)

    @property
    def unit(self) -> float:
        """The weights here are the user's over the square of this."""
        return weight_unit(self.heaviest)

    def in_its_unit(self, options: SolverOptions) -> SolverOptions:
        """With the ridge scaled as the weights were."""
        if (unit := self.unit) == 1:
            return options
        return options._replace(ridge=min(options.ridge / unit / unit, sys.float_info.max))

    def ridge_scale(self, options: SolverOptions) -> Array | None:
        """For a solver without a Gram: the ridge acts on this times w. None is all ones."""
        if not (options.standardize and options.ridge):
            return None
        statistics = column_statistics(self.rows.X, self.rows.weights)
        return np.where(statistics.constant, 1, statistics.deviation)

    def record_weights(self, solution: Solution) -> Solution:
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
