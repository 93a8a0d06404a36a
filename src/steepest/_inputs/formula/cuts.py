"""cut(x, breaks): its arguments, and the breaks that R would choose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array
from steepest._inputs.formula.arguments import Arguments, as_flag, as_number, listed_items
from steepest._inputs.formula.arithmetic import read_expression
from steepest._inputs.formula.learning import Lesson
from steepest._inputs.formula.piecewise import CUT, ENDLESS, MOST_DIGITS, MOST_INTERVALS, are_breaks
from steepest._inputs.formula.syntax import Call, Literal
from steepest._inputs.formula.variables import Expression, Variable, sources
from steepest._inputs.levels import level_name


def read_cut(call: Call) -> Variable:
    arguments = Arguments(call, "x", "breaks", "labels", "include.lowest", "right", "dig.lab")
    inner = read_expression(arguments.x)
    if not (breaks := arguments.numbers("breaks")):
        raise arguments.error("breaks must be a count of intervals, or their ends as in c(0, 5, 9)")
    count = len(breaks) - 1 or arguments.count("breaks", 2, MOST_INTERVALS)
    if count > MOST_INTERVALS:
        raise arguments.error(f"the breaks make more than {MOST_INTERVALS:,} intervals")
    right, closed = arguments.flag("right", True), arguments.flag("include.lowest", False)
    digits = arguments.count("dig.lab", 1, MOST_DIGITS, default=3)
    cut = _Cut(arguments.text, count, right, closed, digits)
    is_given = len(breaks) > 1 and sources([inner])
    expression = cut.at(inner, breaks) if is_given else cut.unlearnt(inner)[0]
    if as_flag(arguments.given.get("labels")) is False:
        numbers = tuple(map(str, range(1, count + 1)))  # its levels, if C() asks for any
        return Variable(arguments.text, expression, labels=numbers)
    return Variable(arguments.text, expression, categorical=True, labels=_labels(arguments, count))


def _labels(arguments: Arguments, count: int) -> tuple[str, ...] | None:
    if "labels" not in arguments.given:
        return None
    items = listed_items(arguments.given["labels"])
    labels = [item.value if isinstance(item, Literal) else as_number(item) for item in items]
    if len(labels) != count or None in labels:
        raise arguments.error(f"labels must be False, or {count} texts: one for each interval")
    return tuple(map(level_name, labels))


@dataclass(frozen=True)
class _Cut(Lesson):
    count: int
    right: bool
    closed: bool
    digits: int

    def columns(self, inner: Expression, x: Array) -> list[Expression]:
        """Intervals of one length. The outer two are longer by a thousandth of the range."""
        low, high = float(x.min()), float(x.max())
        if low == high:
            raise ValueError(f"{self.text:.200} needs values that vary")
        margin = (high - low) / 1000
        between = np.linspace(low, high, self.count + 1)[1:-1].tolist()
        return [self.at(inner, [low - margin, *between, high + margin])]

    def at(self, inner: Expression, breaks: Sequence[float]) -> Expression:
        breaks = np.clip(breaks, -ENDLESS, ENDLESS).tolist()
        if not are_breaks(breaks):
            raise ValueError(f"the breaks of {self.text:.200} must all differ")
        return (CUT, inner, float(self.right), float(self.closed), float(self.digits), *breaks)

    def advice(self) -> str:
        return "give the breaks, as in cut(x, c(0, 25, 40, Inf))"
