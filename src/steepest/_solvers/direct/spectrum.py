"""What the singular values of X need, kept from a fit to find them only if asked."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from steepest._backend import Array
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import gram_root, invert_upper
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.problem import Problem
from steepest._solvers.result import Solution
from steepest._solvers.tolerances import GRAM_RESOLUTION


class Spectrum(NamedTuple):
    """A matrix with the singular values of X, weighted, and centred if there is an intercept."""

    matrix: Array  # a root F, or F'F
    is_root: bool
    length: int  # min(m, n)
    unit: float = 1.0
    mean_row: Array | None = None  # √weight × mean: one more row of F, which undoes the centring

    def values(self) -> Array:
        root = self.matrix
        if not self.is_root:
            norms = np.sqrt(np.maximum(root.diagonal(), 0))
            norms[norms == 0] = 1
            root = gram_root(root / norms / norms[:, None], GRAM_RESOLUTION) * norms
        if self.mean_row is not None:
            root = np.vstack([self.mean_row, root])
        found = scipy.linalg.svdvals(root)[: self.length] * self.unit
        return np.pad(found, (0, self.length - len(found)))


class InverseSpectrum(NamedTuple):
    """The same from T, the inverse of a Cholesky factor, which is all that a small fit leaves."""

    T: Array
    unit: float

    def values(self) -> Array:
        return Spectrum(invert_upper(self.T), True, len(self.T), self.unit).values()


def fit_with_spectrum(
    data: Dataset, options: SolverOptions
) -> tuple[Solution, Spectrum | InverseSpectrum]:
    """For options without a ridge."""
    problem = Problem(data)
    solution = least_squares(problem, options)
    if solution.solver == "dual":
        return solution, _of_rows(problem.rows, solution, options.intercept)
    if problem.formed is None:
        assert solution.inverse_root is not None
        return solution, InverseSpectrum(solution.inverse_root, solution.weight_unit)
    return solution, _of_gram(problem, solution, options.intercept)


def _of_gram(problem: Problem, solution: Solution, intercept: bool) -> Spectrum:
    gram = problem.gram
    n = gram.features
    mean_row = None if intercept else math.sqrt(gram.weight) * solution.mean[:n]
    return Spectrum(gram.matrix[:, :n].copy(), gram.is_root, n, problem.unit, mean_row)


def _of_rows(data: Dataset, solution: Solution, intercept: bool) -> Spectrum:
    """For more features than rows, the products of the rows are the smaller matrix."""
    X, _, weights = data.arrays
    mean = solution.mean[: X.cols]
    kept = slice(None) if weights is None else weights > 0
    roots = 1.0 if weights is None else np.sqrt(weights[kept, None])
    size = max(solution.norms[: X.cols].max(), 0 if intercept else np.abs(mean).max())
    unit = math.ldexp(0.5, math.frexp(size)[1])  # keeps the products in range
    products = np.zeros((data.rows, data.rows))
    step = max(256, min(X.cols // 32, 2048))
    for begin in range(0, X.cols, step):
        block = X.take_columns(begin, begin + step).block()[kept]
        block = block - mean[begin : begin + step] * intercept
        block *= roots / unit
        products += block @ block.T
    return Spectrum(products, False, min(X.rows, X.cols), unit * solution.weight_unit)
