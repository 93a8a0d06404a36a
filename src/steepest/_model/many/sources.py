"""Where `Fits` gets what it was not given at once: from the rows again, or from a saved file."""

from dataclasses import dataclass

import numpy as np

from steepest._backend import Array, BackendInfo, Numbers, config
from steepest._backend.machine import memory
from steepest._backend.sorting import Grouping
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._solvers.gram import Data
from steepest._solvers.many.general import Want, solve_one, take
from steepest._solvers.many.groups import solve_groups
from steepest._solvers.many.solutions import Solutions
from steepest._solvers.many.windows import Window, solve_windows, window_data
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span
from steepest._solvers.tolerances import SAME_FIT
from steepest._solvers.user_units import user_theta

_CHANGED = (
    "the data have changed since they were fitted, and Fits reads them again for standard errors, "
    "whole models, predictions with terms, and saving; fit again, or fit a copy of the data"
)


def check_room(fits: int, features: int, targets: int, want: Want) -> None:
    """Refuse `Solutions` that would not fit in memory."""
    thetas = {"coef": 1, "stderr": 2, "details": 3}[want]
    numbers = targets * (thetas * (features + 1) + 2) + 2
    if want == "details":
        numbers += features * (features + 4) + 2 * targets + 3
    if (needed := 8 * fits * numbers) > memory():
        raise MemoryError(
            f"the results of {fits:,} fits of {features:,} features need about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory() / 1e9:,.0f} GB; fit a part "
            "of the data at a time"
        )


@dataclass(frozen=True)
class Batch:
    """The fits to make: one for each group or, with a `window`, one for each row."""

    data: Data
    span: Span | None
    grouping: Grouping
    options: SolverOptions
    window: Window | None
    min_rows: int
    backend: BackendInfo  # of the first solve, since the last bits depend on it
    unfitted: Numbers | None = None  # indexes of rows that get no fit, whatever their window holds

    @property
    def features(self) -> int:
        return self.data.X.cols if self.span is None else len(self.span)

    def solve(self, want: Want) -> Solutions:
        data, span, grouping, options = self.data, self.span, self.grouping, self.options
        count = len(grouping.bounds) - 1 if self.window is None else data.X.rows
        check_room(count, self.features, data.targets, want)
        if self.window is None:
            return solve_groups(data, span, grouping, options, want, self.min_rows)
        found = solve_windows(data, span, grouping, self.window, options, want)
        if self.unfitted is not None:
            found.rank[self.unfitted] = 0
            for values in (found.theta, found.r2, found.residual_norm, found.stderr):
                if values is not None:
                    values[self.unfitted] = np.nan
        return found

    def rows_of(self, i: int) -> Data:
        if self.window is not None:
            return window_data(self.data, self.grouping, self.window, i)
        (X, Y, weights), (bounds, order) = self.data, self.grouping
        run = slice(bounds[i], bounds[i + 1])
        rows = run if order is None else order[run]
        return Data(X.take_rows(rows), Y[rows], None if weights is None else weights[rows])


@dataclass(frozen=True)
class Live:
    """A reference to the rows, which their owner may overwrite."""

    batch: Batch
    first: Solutions

    def _again(self, want: Want) -> Solutions:
        pinned = self.batch.backend
        try:
            with config(backend=pinned.backend, isa=pinned.isa):
                found = self.batch.solve(want)
        except NotFinite:
            raise RuntimeError(_CHANGED) from None
        if not np.array_equal(found.theta, self.first.theta, equal_nan=True):
            raise RuntimeError(_CHANGED)
        return found

    @cached_property
    def stderr(self) -> Array:
        stderr = self._again("stderr").stderr
        assert stderr is not None
        return stderr

    def detailed(self) -> Solutions:
        return self._again("details")

    def one(self, i: int) -> tuple[Solution, Basis | None]:
        """From that fit's rows alone. Only if it then differs are all the others solved again."""
        try:
            found = solve_one(self.batch.rows_of(i), self.batch.span, self.batch.options)
        except NotFinite:
            raise RuntimeError(_CHANGED) from None
        if not np.allclose(user_theta(*found), self.first.theta[i], rtol=SAME_FIT, atol=0):
            self._again("coef")
        return found


@dataclass(frozen=True)
class Saved:
    """Solutions that have their errors and their `Details`."""

    found: Solutions
    span: Span | None

    @property
    def stderr(self) -> Array:
        assert self.found.stderr is not None
        return self.found.stderr

    def detailed(self) -> Solutions:
        return self.found

    def one(self, i: int) -> tuple[Solution, Basis | None]:
        return take(self.found, i, self.span)
