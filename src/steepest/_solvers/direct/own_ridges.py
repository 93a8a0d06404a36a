"""A ridge for each target. With A = V Λ V', one decomposition inverts every A + ridge."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._solvers.algebra import product
from steepest._solvers.tolerances import GRAM_ROUNDING, SPECTRUM_CONDITION


class OwnRidges(NamedTuple):
    A: Array
    values: Array  # Λ, rising
    vectors: Array  # V
    ridges: Array  # (k, 1)

    @classmethod
    def of(cls, A: Array, ridges: Array) -> "OwnRidges | None":
        """From the upper triangle of A. None if the least ridge leaves it too ill conditioned."""
        A = np.triu(A) + np.triu(A, 1).T
        values, vectors = np.linalg.eigh(A)
        if not values[-1] + ridges.min() < SPECTRUM_CONDITION * (values[0] + ridges.min()):
            return None
        return cls(A, values, vectors, ridges[:, None])

    def select(self, targets: Numbers) -> "OwnRidges":
        return self._replace(ridges=self.ridges[targets])

    def rough_solve(self, g: Array) -> Array:
        """g (A + ridge)⁻¹ for each row of g, with an error at the size of A's largest entries."""
        return product(product(g, self.vectors) / (self.values + self.ridges), self.vectors.T)

    def solve(self, g: Array) -> Array:
        """The same, corrected until columns of any size have the digits of a Cholesky factor."""
        least = self.ridges.min()
        condition = (self.values[-1] + least) / (self.values[0] + least)
        solves = math.log(EPS / math.sqrt(condition)) / math.log(GRAM_ROUNDING * condition)
        x = self.rough_solve(g)
        for _ in range(math.ceil(solves) - 1):
            x += self.rough_solve(g - product(x, self.A) - self.ridges * x)
        return x
