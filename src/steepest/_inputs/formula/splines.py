"""bs(x) and ns(x): their arguments, and the knots that R would choose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array
from steepest._inputs.formula.arguments import Arguments
from steepest._inputs.formula.arithmetic import read_expression
from steepest._inputs.formula.learning import Lesson
from steepest._inputs.formula.piecewise import (
    BS,
    HIGHEST_DEGREE,
    MOST_COLUMNS,
    are_knots,
    column_count,
)
from steepest._inputs.formula.syntax import Call
from steepest._inputs.formula.variables import Expression, sources


def read_spline(call: Call) -> list[Expression]:
    """The columns of its basis."""
    kind = call.function
    options = ["degree"] * (kind == BS)
    arguments = Arguments(call, "x", "df", "knots", *options, "intercept", "Boundary.knots")
    inner = read_expression(arguments.x)
    degree = arguments.count("degree", 1, HIGHEST_DEGREE, default=3)
    intercept = arguments.flag("intercept", False)
    knots, boundary = arguments.numbers("knots"), arguments.numbers("Boundary.knots")
    fewest = column_count(kind, degree, intercept, 0)
    implied = fewest + len(knots or ())
    count = arguments.count("df", fewest, MOST_COLUMNS, default=implied)
    if implied > MOST_COLUMNS:
        raise arguments.error(f"the knots make more than {MOST_COLUMNS} columns")
    if knots is not None and count != implied:
        raise arguments.error(f"the knots make df={implied}; give df or knots")
    if boundary is not None and (len(boundary) != 2 or not are_knots(boundary)):
        raise arguments.error("Boundary.knots must be two different finite numbers")
    knots = () if count == fewest else knots
    spline = _Spline(arguments.text, kind, degree, intercept, count, knots, boundary)
    if knots is None or boundary is None or not sources([inner]):
        return spline.unlearnt(inner, count)
    return spline.with_knots(inner, knots, *boundary)


@dataclass(frozen=True)
class _Spline(Lesson):
    kind: str
    degree: int
    intercept: bool
    count: int  # of columns
    knots: tuple[float, ...] | None
    boundary: tuple[float, ...] | None

    def columns(self, inner: Expression, x: Array) -> list[Expression]:
        low, high = self.boundary or (float(x.min()), float(x.max()))
        if low == high:
            raise ValueError(f"{self.text:.200} needs values that vary")
        if self.knots is not None:
            return self.with_knots(inner, self.knots, low, high)
        within = x[(low <= x) & (x <= high)] if self.boundary else x.copy()
        if not len(within):
            raise ValueError(f"{self.text:.200} has no value between its Boundary.knots")
        inner_knots = self.count - column_count(self.kind, self.degree, self.intercept, 0)
        knots = _quantiles(within, np.linspace(0, 1, inner_knots + 2)[1:-1].tolist())
        if set(knots) in ({low}, {high}):
            raise ValueError(
                f"so many values are {knots[0]:g} that every knot of {self.text:.200} falls on "
                "its boundary; give the knots"
            )
        return self.with_knots(inner, _moved_inside(knots, low, high), low, high)

    def with_knots(
        self, inner: Expression, knots: Sequence[float], low: float, high: float
    ) -> list[Expression]:
        if not are_knots([low, *knots, high]):
            raise ValueError(
                f"the knots of {self.text:.200} must lie strictly between its Boundary.knots, "
                f"which are {low:g} and {high:g}"
            )
        shape = float(self.degree), float(self.intercept), low, *knots, high
        return [(self.kind, inner, float(column), *shape) for column in range(self.count)]

    def advice(self) -> str:
        return (
            f"give knots and Boundary.knots, as in {self.kind}(x, knots=c(25, 40), "
            "Boundary.knots=c(18, 80))"
        )


def _quantiles(x: Array, shares: Sequence[float]) -> list[float]:
    """As R interpolates them. It reorders x, one rank at a time, which is numpy's fastest way."""

    def place(ranks: Sequence[int], start: int, stop: int) -> None:
        if not ranks:
            return
        half = len(ranks) // 2
        rank = ranks[half]
        x[start:stop].partition(rank - start)
        place(ranks[:half], start, rank)
        place(ranks[half + 1 :], rank + 1, stop)

    positions = [1 + (len(x) - 1) * share for share in shares]  # from 1, for R's rounding
    ranks = sorted({math.floor(position) - 1 for position in positions})
    place(ranks, 0, len(x))
    stops = dict(zip(ranks, [*ranks[1:], len(x)], strict=True))
    found = []
    for position in positions:
        rank, part = math.floor(position) - 1, position % 1
        below = float(x[rank])
        above = float(x[rank + 1 : stops[rank] + 1].min()) if part else below
        found.append(below if above == below else (1 - part) * below + part * above)
    return sorted(found)


def _moved_inside(knots: Sequence[float], low: float, high: float) -> list[float]:
    """A knot on the boundary goes an eighth of the way to the next one."""
    step = (min(knot for knot in knots if knot > low) - low) / 8
    knots = [low + step if knot == low else knot for knot in knots]
    step = (high - max(knot for knot in knots if knot < high)) / 8
    return [high - step if knot == high else knot for knot in knots]
