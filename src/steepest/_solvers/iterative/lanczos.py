"""The Lanczos process, with full reorthogonalisation: A Q = Q T + β q e', for a symmetric A."""

import math
from collections.abc import Callable

import numpy as np

from steepest._backend import Array, View, backend
from steepest._solvers.tolerances import LARGEST_SQUARE, RITZ_RESIDUAL, SMALLEST_SQUARE


class Lanczos:
    """An orthonormal basis Q of span{v, A v, A² v, ...}, in which A is the tridiagonal T.

    Products with Q are passes too. They avoid BLAS, whose idle threads would spin beside them.
    """

    def __init__(self, product: Callable[[Array], Array], v: Array, most: int) -> None:
        """There is room to `extend` at most so many times."""
        self._product = product
        self._diagonal: list[float] = []
        self._below = [norm(v)]  # the length of v, then T's subdiagonal, then β
        self._vectors = np.empty((min(most, len(v)) + 1, len(v)))
        self._vectors[0] = v / self._below[0] if self._below[0] else 0

    @property
    def size(self) -> int:
        return len(self._diagonal)

    @property
    def start_norm(self) -> float:
        return self._below[0]

    @property
    def beta(self) -> float:
        """How much of A times the last vector lies outside the basis."""
        return self._below[-1]

    def extend(self) -> None:
        """One product with A. If it overflows, β is not finite."""
        j = self.size
        u = self._product(self._vectors[j])
        self._diagonal.append(float(np.einsum("i,i", u, self._vectors[j])))
        with np.errstate(all="ignore"):
            u = u - self._diagonal[j] * self._vectors[j]
            if j:
                u -= self._below[j] * self._vectors[j - 1]
        beta = norm(u)
        # Twice is enough (Kahan and Parlett): what the second pass halves was only rounding.
        for _ in range(2):
            before, u = beta, u - self.expand(self.project(u))
            if (beta := norm(u)) > before / 2:
                break
        exhausted = beta <= before / 2 < math.inf or j + 1 == len(u)
        self._below.append(0.0 if exhausted and math.isfinite(beta) else beta)
        self._vectors[j + 1] = u / beta if self.beta else 0

    def tridiagonal(self) -> Array:
        beside = self._below[1:-1]
        T: Array = np.diag(self._diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        return T

    def project(self, v: Array) -> Array:
        """Q'v."""
        return matvec(self._vectors[: self.size], v)

    def expand(self, coordinates: Array) -> Array:
        """Q c."""
        return backend().rmatvec(View.of(self._vectors[: len(coordinates)]), coordinates)


def largest_ritz_pair(basis: Lanczos, steps: int) -> tuple[float, Array, bool]:
    """The largest eigenvalue and its vector after so many steps, and whether they converged."""
    for _ in range(steps):
        basis.extend()
        if not math.isfinite(basis.beta):
            return math.inf, np.zeros(0), True
        values, vectors = np.linalg.eigh(basis.tridiagonal())
        residual = basis.beta * abs(vectors[-1, -1])
        if converged := bool(residual <= RITZ_RESIDUAL * abs(values[-1])):
            break
    return float(values[-1]), basis.expand(vectors[:, -1]), converged


def matvec(A: Array, v: Array) -> Array:
    return backend().predict(View.of(A), np.ascontiguousarray(v)[None], np.zeros(1))[0][:, 0]


def norm(v: Array) -> float:
    """The Euclidean norm, at any magnitude."""
    squares = float(np.einsum("i,i", v, v))
    if SMALLEST_SQUARE < squares < LARGEST_SQUARE:
        return math.sqrt(squares)
    return float(np.hypot.reduce(v, initial=0))
