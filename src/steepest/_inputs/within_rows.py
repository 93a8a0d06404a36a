"""Rows whose targets lose their absorbed effects as they are read, and so need no copy."""

from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View, backend, backend_info
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset

# The passes read so few targets as they read X. More go in strips, which take no effects.
_MOST_TARGETS = 8
# Targets that take less than one part in so many of X are written out at once.
_FEATURES_PER_TARGET = 20


class WithinRows(Dataset):
    """`Y` is written out only when something asks for it as an array."""

    _view: View
    _shape: tuple[int, ...]

    @classmethod
    def of(cls, data: Dataset, X: View, Y: View) -> "WithinRows":
        """These rows, with X and Y less their effects."""
        rows = object.__new__(cls)
        rows.__dict__ = data.__dict__ | {"X": X, "_view": Y, "_shape": data.Y.shape}
        del rows.__dict__["Y"]
        return rows

    @cached_property
    def Y(self) -> Array:
        Y = np.empty((self._view.rows, self._view.cols))
        backend().affine(self._view, Y)
        return Y.reshape(self._shape)

    @property
    def targets(self) -> int:
        return super().targets if "Y" in self.__dict__ else self._view.cols

    @property
    def stays_a_view(self) -> bool:
        X, k = self.X, self.targets
        suits = type(X) is View and k <= _MOST_TARGETS and 0 < X.cols < _FEATURES_PER_TARGET * k
        return suits and "Y" not in self.__dict__ and backend_info().backend == "native"

    def target_groups(self) -> list[tuple[slice, Numbers]]:
        if self.stays_a_view:
            return [(slice(0, self.targets), targets_to_read(self))]
        return super().target_groups()


def targets_to_read(data: Dataset) -> Any:
    """Y for a pass that loads it in tiles. On the native backend, that may be a `View`."""
    return data._view if isinstance(data, WithinRows) and data.stays_a_view else data.Y
