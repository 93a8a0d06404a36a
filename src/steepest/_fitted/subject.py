"""What many fits are of: their features, and their groups or windows."""

from typing import NamedTuple

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.encoding import Design
from steepest._inputs.row_groups import GroupKeys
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
