"""The fits to make where each target has its own rows."""

from dataclasses import dataclass, field

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.deferred import Batch, largest_in_columns
from steepest._inputs.dataset import Dataset
from steepest._solvers.batch.general import Want
from steepest._solvers.batch.solutions import Solutions
from steepest._solvers.batch.targets import TargetSolver, own_rows, row_weights

_SAMPLED_NUMBERS = 1 << 12  # of Y


@dataclass(frozen=True)
class TargetBatch(Batch):
    """`data`, `grouping` and Y are as `TargetSolver` takes them."""

    Y: Numbers = field(kw_only=True)

    def _largest_targets(self) -> Array:
        return largest_in_columns(self.Y)[:, None]

    def _solve(
        self, grouping: Grouping, want: Want, may_be_redundant: bool, only: Numbers | None = None
    ) -> Solutions:
        common = (lambda: self.redundancy.null_vectors()) if may_be_redundant else None
        data, span, options, statistics = self.data, self.span, self.options, self.statistics
        solver = TargetSolver(
            data, span, grouping, options, statistics, self.min_rows, common, self.Y
        )
        return solver.solve(want)

    def _last_rows(self, which: Numbers) -> Numbers:
        runs = row_weights(self.Y, self.data.weights, which)
        from_end = np.concatenate([(weights[:, ::-1] > 0).argmax(axis=1) for _, weights in runs])
        return np.asarray(len(self.Y) - 1 - from_end)

    def sample(self) -> bytes:
        """Also some numbers of Y, which go down its rows again and again on their way across."""
        (rows, targets), steps = self.Y.shape, np.arange(min(self.Y.size, _SAMPLED_NUMBERS))
        some: Numbers = self.Y[steps % rows, steps * targets // len(steps)]
        return super().sample() + some.tobytes()

    def rows_of(self, i: int) -> Dataset:
        return own_rows(self.data, self.Y[:, i])
