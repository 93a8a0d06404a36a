"""Many steps of descent at once, from the eigenvectors of the scaled Hessian.

Along an eigenvalue λ, each step multiplies the gradient z by q = 1 - αλ, and lowers the cost by
α z² (1 + q) / 2. Vectors here are in scaled coordinates: θ / scale, and the gradient times scale.
"""

import math

import numpy as np

from steepest._backend import Array
from steepest._solvers.iterative.lanczos import matvec

_LEAST_LOG = -300.0  # a mode that has shrunk so far is gone, and its products do not underflow


def moved_by(steps: Array | int, rates: Array) -> Array:
    """How far so many steps move a mode, in units of the first: (1 - qᵏ) / (1 - q), for αλ."""
    with np.errstate(all="ignore"):
        share = np.where(rates < 1, -np.expm1(steps * np.log1p(-rates)), 1 - (1 - rates) ** steps)
        return np.where(rates == 0, steps, share / rates)


class Modes:
    def __init__(self, hessian: Array, alpha: float) -> None:
        values, self._vectors = np.linalg.eigh(hessian)
        self._alpha, self._rates = alpha, alpha * values
        self.are_stable = bool(self._rates[-1] < 2)

    def foresee(self, gradient: Array, steps: int) -> tuple[Array, Array]:
        """After each step: the cost's whole fall, and α times the gradient's square."""
        from steepest._solvers.algebra import product  # late, so that the lab loads no SciPy

        rates = self._rates
        squares = self._alpha * matvec(self._vectors.T, gradient) ** 2
        with np.errstate(divide="ignore"):
            logs = np.maximum(np.log1p(rates * (rates - 2)), _LEAST_LOG)  # of q²
        # With k = side i + j, the sums over the modes for all k are one matrix product.
        side = math.isqrt(steps) + 1
        exponents = np.arange(side)[:, None] * logs
        fine, coarse = (np.exp(np.maximum(n * exponents, _LEAST_LOG)) for n in (1, side))
        falls = product(coarse * (squares * (1 - rates / 2)), fine.T).ravel()[:steps]
        return np.cumsum(falls), product(coarse * squares, fine.T).ravel()[1 : steps + 1]

    def move(self, gradient: Array, steps: int) -> Array:
        """The change of θ in so many steps."""
        along = matvec(self._vectors.T, gradient) * moved_by(steps, self._rates)
        return matvec(self._vectors, -self._alpha * along)
