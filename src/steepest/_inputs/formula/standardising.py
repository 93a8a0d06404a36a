"""center(x) and scale(x), which become arithmetic once they have their two numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array
from steepest._inputs.formula.arguments import Arguments, as_flag, as_number
from steepest._inputs.formula.learning import Lesson
from steepest._inputs.formula.syntax import Call, Node
from steepest._inputs.formula.variables import Expression


def read_scaling(call: Call, read: Callable[[Node], Expression]) -> Expression:
    divides = call.function == "scale"
    arguments = Arguments(call, "x", "center", *["scale"] * divides)
    inner = read(arguments.x)
    centre = _setting(arguments, "center", neutral=0.0)
    spread = _setting(arguments, "scale", neutral=1.0) if divides else 1.0
    if spread == 0:
        raise arguments.error("scale cannot be 0")
    if centre is None or spread is None:
        return _Scaling(arguments.text, centre, spread).unlearnt(inner)[0]
    return _scaled(inner, centre, spread)


def _setting(arguments: Arguments, name: str, neutral: float) -> float | None:
    """None if it is to be learnt."""
    if name not in arguments.given:
        return None
    node = arguments.given[name]
    if (flag := as_flag(node)) is not None:
        return None if flag else neutral
    if (number := as_number(node)) is None or math.isinf(number):
        raise arguments.error(f"{name} must be True, False or a finite number")
    return number


def _scaled(inner: Expression, centre: float, spread: float) -> Expression:
    centred = ("subtract", inner, centre)
    return centred if spread == 1 else ("divide", centred, spread)


@dataclass(frozen=True)
class _Scaling(Lesson):
    centre: float | None
    spread: float | None

    def columns(self, inner: Expression, x: Array) -> list[Expression]:
        centre, spread = self.centre, self.spread
        if centre is None:
            centre = float(x[0] + (x - x[0]).mean())  # exact for a constant
        if spread is None:
            deviations = x - centre
            largest = np.abs(deviations).max()  # so that no square overflows
            if not largest or len(x) < 2:
                raise ValueError(f"{self.text:.200} needs values that vary")
            spread = float(largest * np.sqrt(np.square(deviations / largest).sum() / (len(x) - 1)))
        return [_scaled(inner, centre, spread)]

    def advice(self) -> str:
        return "give the numbers, as in center(x, 50) or scale(x, center=50, scale=10)"
