"""Targets that stay a view until something asks for them as an array, which saves a copy."""

from abc import ABC, abstractmethod

import numpy as np

from steepest._backend import Array, Numbers, View, backend, backend_info
from steepest._backend.reference.gram import CrossProducts

# The passes read so few targets as they read X. More go in strips, which take no effects.
_MOST_TARGETS = 8
# Targets that take less than one part in so many of X are written out at once.
_FEATURES_PER_TARGET = 20


class LazyTargets(ABC):
    def __init__(self, view: View, shape: tuple[int, ...]) -> None:
        self.view, self.shape = view, shape  # () or (k,)

    @abstractmethod
    def written_out(self) -> Numbers: ...

    def can_pass_beside(self, X: View) -> bool:
        """Whether a pass that loads X in tiles should take the view for its Y."""
        return False


class SummedTargets(LazyTargets):
    """Those of the complete rows, with the sums that the search for gaps took on its way."""

    array: Numbers | None = None  # once they are written out. The sums still hold for that one

    def __init__(
        self,
        view: View,
        shape: tuple[int, ...],
        X: View,
        weights: Array | None,
        products: CrossProducts,
    ) -> None:
        super().__init__(view, shape)
        self.X, self.weights, self.products = X, weights, products

    def written_out(self) -> Numbers:
        if self.array is None:
            self.array = self.view.parts[0].reshape(self.view.rows, *self.shape)
        return self.array


class WithinTargets(LazyTargets):
    """They lose their absorbed effects as they are read."""

    def written_out(self) -> Array:
        Y = np.empty((self.view.rows, self.view.cols))
        backend().affine(self.view, Y)
        return Y.reshape(self.view.rows, *self.shape)

    def can_pass_beside(self, X: View) -> bool:
        k = self.view.cols
        suits = type(X) is View and k <= _MOST_TARGETS and 0 < X.cols < _FEATURES_PER_TARGET * k
        return suits and backend_info().backend == "native"
