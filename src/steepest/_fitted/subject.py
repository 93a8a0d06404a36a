"""What many fits are of: their features, and their groups or windows."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.fitted import Fitted
from steepest._fitted.penalty import Penalty
from steepest._inputs.encoding import Design
from steepest._inputs.row_groups import GroupKeys
from steepest._inputs.row_times import Times
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span, shared_span


class Rolling(NamedTuple):
    window: int | None
    half_life: float | None  # in rows or, with a `duration`, in the unit of the times
    grouping: Grouping  # of every row. Any that lack a key or a time form a last group
    duration: str | None = None  # of a window or a half-life in time, such as "60 days"
    times: Times | None = None


class Subject(NamedTuple):
    design: Design
    intercept: bool
    ridge: float
    one_target: bool
    keys: GroupKeys | None  # None for a rolling fit without `by`
    rolling: Rolling | None
    # (g,): the incomplete rows of each fit, if there were any, or a function that counts them.
    dropped: Numbers | Callable[[], Numbers] | None
    own_rows: bool = False  # whether each target of a window counts its own rows
    apart: int = 0  # the number of targets, if they are held apart as own_rows.py says
    of_targets: bool = False  # whether each fit is of another of the design's targets

    @property
    def dropped_counts(self) -> Numbers | None:
        return self.dropped() if callable(self.dropped) else self.dropped

    def by_target(self, values: Numbers) -> Numbers:
        """(g, k, ...), from an array that is shaped as in `Solutions`."""
        if not self.apart:
            return values
        shape = self.apart, len(values) // self.apart, *values.shape[2:]
        return values.reshape(shape).swapaxes(0, 1)

    def by_rows(self, values: Numbers, targets: int) -> Numbers:
        """(g,) or, with `own_rows`, (g, k), from a number for each of the `Solutions`."""
        if not self.own_rows:
            return values
        by_target = self.by_target(values[:, None])
        return np.broadcast_to(by_target, (len(by_target), targets))

    @property
    def span(self) -> Span | None:
        terms = self.design.terms
        return None if terms is None else shared_span(terms, self.intercept, self.design.dummies)

    def index_of(self, key: Any) -> int:
        """The place of a group's fit by its key, or of a window's by its row."""
        if self.rolling is None:
            assert self.keys is not None
            fields = getattr(getattr(key, "dtype", None), "names", None)  # of an item of Fits.keys
            return self.keys.find(tuple(key) if fields else key)
        if not hasattr(key, "__index__"):
            raise TypeError(f"a rolling fit is chosen by its row's position, not by {key!r:.60}")
        row, rows = operator.index(key), int(self.rolling.grouping.bounds[-1])
        if not -rows <= row < rows:
            raise IndexError(f"there is no row {row} among {rows:,}")
        return row % rows

    def of_target(self, j: int) -> "Subject":
        """With a design that names this target alone."""
        names, spelling = self.design.target_names, self.design.spelling
        spelling = spelling._replace(targets=spelling.targets and spelling.targets[j : j + 1])
        design = replace(self.design, target_names=names and names[j : j + 1], spelling=spelling)
        return self._replace(design=design, one_target=True)

    def fitted(self, i: int, solution: Solution, basis: Basis | None) -> Fitted:
        """Fit i, as a `Model` holds it."""
        dropped = 0 if (counts := self.dropped_counts) is None else int(counts[i])
        penalty = Penalty(self.ridge)
        design = self.of_target(i).design if self.of_targets else self.design
        return Fitted(design, basis, solution, penalty, self.intercept, self.one_target, dropped)
