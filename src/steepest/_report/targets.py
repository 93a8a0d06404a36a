"""What a model's targets are called, and how their results share one table."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steepest._fitted.fitted import Fitted


class Targets(NamedTuple):
    given: tuple[str, ...] | None  # the names that came with the data
    size: int
    is_one: bool  # y was 1-D

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        return cls(fitted.design.target_names, len(fitted.solution.theta), fitted.one_target)

    @property
    def names(self) -> tuple[str, ...]:
        return self.given or (("y",) if self.is_one else tuple(f"y{j}" for j in range(self.size)))

    @property
    def labels(self) -> tuple[str | int, ...]:
        """For tables: the names given, or numbers if there are none that tell the targets apart."""
        if self.given and len(set(self.given)) == self.size:
            return self.given
        return tuple(range(self.size))

    def stack(self, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Columns that are (k, m), or (m,) if shared, with one target below another."""
        if self.is_one:
            return {name: values.ravel() for name, values in columns.items()}
        columns = {"target": np.array(self.labels)[:, None], **columns}
        full = np.broadcast_arrays(*columns.values())
        return {name: values.flatten() for name, values in zip(columns, full, strict=True)}

    def stack_rows(self, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """The same for columns that are (m, k) or (m,). Several targets number their rows."""
        rows = {} if self.is_one else {"row": np.arange(len(next(iter(columns.values()))))}
        return self.stack(rows | {name: values.T for name, values in columns.items()})
