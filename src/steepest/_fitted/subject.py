"""What many fits are of: their features, and their groups or windows."""

import operator
from typing import Any, NamedTuple

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.fitted import Fitted
from steepest._fitted.penalty import Penalty
from steepest._inputs.encoding import Design
from steepest._inputs.row_groups import GroupKeys
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span, shared_span


class Rolling(NamedTuple):
    window: int | None
    half_life: float | None
    grouping: Grouping  # of every row. Any that lack a key form a last group


class Subject(NamedTuple):
    design: Design
    intercept: bool
    ridge: float
    one_target: bool
    keys: GroupKeys | None  # None for a rolling fit without `by`
    rolling: Rolling | None
    dropped: Numbers | None  # (g,): the incomplete rows of each fit, if there were any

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

    def fitted(self, i: int, solution: Solution, basis: Basis | None) -> Fitted:
        """Fit i, as a `Model` holds it."""
        dropped = 0 if self.dropped is None else int(self.dropped[i])
        penalty = Penalty(self.ridge)
        return Fitted(
            self.design, basis, solution, penalty, self.intercept, self.one_target, dropped
        )
