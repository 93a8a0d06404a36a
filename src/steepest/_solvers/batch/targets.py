"""A fit for each column of a table Y, on the rows where it is not NaN.

To the solver of groups, each such target is a group. It has all the rows of X, which stay where
they are, and its gaps have no weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.reference.groups import GroupRuns
from steepest._backend.reference.sorting import Grouping
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.batch.general import of_fits
from steepest._solvers.batch.group_pass import MOST_FEATURES
from steepest._solvers.batch.groups import GroupSolver, describe_weights, written_out
from steepest._solvers.batch.solutions import Details

# Of a run: the numbers in its rows and in its Grams, and the targets that keep all threads busy.
_RUN_NUMBERS, _GRAM_NUMBERS, _RUN_TARGETS = 1 << 28, 1 << 20, 512
_COPIED_NUMBERS = 1 << 18  # at a time
# Few targets leave most lanes and threads idle. That costs more than to read X once for each of
# them, if it has so many features for each, and so many numbers that a call's own time is small.
_FEW_TARGETS, _FEATURES_PER_READ, _LONG_NUMBERS = 8, 4, 1 << 18


def own_rows(shared: Dataset, y: Numbers) -> Dataset:
    """Those in which this target is present."""
    X, weights, rows = shared.X, shared.weights, np.flatnonzero(~np.isnan(y))
    if len(rows) == len(y):
        return Dataset(X, y, weights)
    own = X.rows_at(rows) if len(rows) * X.cols > _COPIED_NUMBERS else X.take_rows(rows)
    return Dataset(own, y[rows], None if weights is None else weights[rows])


def row_weights(Y: Numbers, weights: Array | None, which: Numbers) -> Iterator[tuple[slice, Array]]:
    """Runs of these targets: their places in `which`, and their (g, m) weights, 0 at a gap."""
    for run, some in _in_runs(Y, which):
        yield run, np.where(np.isnan(some), 0.0, 1.0 if weights is None else weights)


def _in_runs(Y: Numbers, which: Numbers) -> Iterator[tuple[slice, Numbers]]:
    step = max(1, _COPIED_NUMBERS // len(Y))
    for begin in range(0, len(which), step):
        yield slice(begin, begin + step), Y.T[which[begin : begin + step]]


def one_column_each(count: int) -> Grouping:
    return Grouping(np.arange(count + 1, dtype=np.int64), None)


@dataclass(frozen=True)
class TargetSolver(GroupSolver):
    """`grouping` gives each fit a column of Y. The data have a finite X, and a blank target."""

    Y: Numbers

    @cached_property
    def _columns(self) -> Numbers:
        bounds, order = self.grouping
        return bounds[:-1] if order is None else order

    @cached_property
    def _shared(self) -> Dataset:
        X = written_out(self.data.X.take_rows(slice(None)))
        return Dataset(X, self.Y, self._in_unit(self.data.weights))

    def runs(self) -> Iterator[tuple[int, int, bool]]:
        X, count = self.data.X, len(self._columns)
        n = X.cols if self.span is None else len(self.span)
        numbers = X.rows * (max(n, X.cols) + 1)
        are_few = count < min(_FEW_TARGETS, n / _FEATURES_PER_READ)
        if max(n, X.cols) > MOST_FEATURES or (are_few and numbers > _LONG_NUMBERS):
            yield 0, count, False
            return
        most = min(_RUN_NUMBERS // numbers, _GRAM_NUMBERS // (n + 2) ** 2)
        step = max(1, most // _RUN_TARGETS) * _RUN_TARGETS
        for begin in range(0, count, step):
            yield begin, min(begin + step, count), True

    def rows_of(self, i: int) -> Dataset:
        return own_rows(self.data, self.Y[:, self._columns[i]])

    def _for_the_pass(self, begin: int, end: int) -> tuple[Dataset, GroupRuns]:
        bounds = np.arange(end - begin + 1, dtype=np.int64) * len(self.Y)
        return self._shared, GroupRuns(bounds, targets=self._columns[begin:end])

    def _describe_weights(self, details: Details, begin: int, end: int) -> None:
        for run, weights in row_weights(self.Y, self.data.weights, self._columns[begin:end]):
            bounds = np.arange(len(weights) + 1) * len(self.Y)
            describe_weights(of_fits(details, run), bounds, weights.ravel())

    def _check_groups(self, which: Numbers, counted: Numbers) -> None:
        if self.data.weights is None:
            which = which[counted > 0]
        if any(np.isinf(some).any() for _, some in _in_runs(self.Y, self._columns[which])):
            raise NotFinite
