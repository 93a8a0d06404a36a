"""Hestenes and Stiefel's recurrence for H x = b, where H is symmetric and positive.

b is one vector, or a block with a system in each column. When to stop is for the caller to say.
"""

from collections.abc import Callable

import numpy as np

from steepest._backend.matrix import Array, Numbers


def dots(a: Array, b: Array) -> Array:
    """Column by column, and without BLAS, whose threads would spin and change the last bits."""
    sums: Array = np.einsum("i...,i...->...", a, b)
    return sums


class ConjugateGradients:
    """Starts from x, where b - H x is `residual`. A step changes no array in place."""

    length: Array  # the multiple of the last direction that was taken
    carried: Array  # the multiple of the direction before that is part of the last
    fall: Array  # of x'H x - 2 b'x, in the last step

    def __init__(
        self,
        times: Callable[[Array], Array],
        precondition: Callable[[Array], Array],
        x: Array,
        residual: Array,
    ) -> None:
        self._times, self._precondition = times, precondition
        self.x, self._direction = x, np.zeros(x.shape)
        self.restart(residual)

    def restart(self, residual: Array) -> None:
        """Forget the directions so far, as a new residual or a new preconditioner requires."""
        self.residual = residual
        self._energy: Array | float = np.inf

    def step(
        self, solved: Numbers | None = None, flat: Callable[[Array], float] | None = None
    ) -> bool:
        """One product with H. False, with x as it was, if there is no curvature to go by.

        A block needs `solved`, the mask of the columns that are to stay. For one vector, `flat` may
        give the curvature of a direction that is mere rounding.
        """
        preconditioned = self._precondition(self.residual)
        energy = dots(self.residual, preconditioned)
        if solved is None and not energy > 0:
            return False
        self.carried = energy / self._energy
        self._direction = direction = preconditioned + self.carried * self._direction
        product = self._times(direction)
        curvature = dots(direction, product)
        if solved is None:
            curves = bool(curvature > (flat(direction) if flat else 0))
        else:
            curvature = np.where(solved, np.inf, curvature)
            curves = bool((curvature > 0).all())
        if not curves:
            return False
        self.length = energy / curvature
        self.fall = self.length * energy
        self.x = self.x + self.length * direction
        self.residual = self.residual - self.length * product
        self._energy = energy if solved is None else np.where(solved, np.inf, energy)
        return True
