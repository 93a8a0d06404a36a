"""Exact arithmetic on integers that float64 would round, such as ids and nanoseconds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.key_reading import plain_values, read_key

_GROWING = ("add", "subtract", "multiply", "negative", "abs")
_DIVIDING = ("floor_divide", "remainder")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
OPERATIONS = frozenset({*_GROWING, *_DIVIDING, *COMPARISONS, "minimum", "maximum"})
_SAFE = 2**62  # int64 holds twice this, so an estimate in floats that is below it cannot mislead


def integers_in(column: Any) -> Numbers | None:
    """As int64 or Python's own integers, with 0 in a gap. None if it holds other numbers."""
    if (plain := plain_values(column)) is not None:
        values = plain[0]
    else:
        key = read_key(column)
        if key.levels.dtype == object and not all(type(level) is int for level in key.levels):
            return None
        values = np.append(key.levels, np.zeros(1, key.levels.dtype))[key.codes]
    if values.dtype.kind == "f":
        return None
    return values.astype(np.int64 if np.can_cast(values.dtype, np.int64) else object, copy=False)


def exactly(expression: Any, column: Callable[[str], Numbers | None]) -> Numbers | None:
    """Its values if it is all integers, and else None. A division by 0 gives a value of no use."""
    if isinstance(expression, str):
        return column(expression)
    if not isinstance(expression, tuple):
        kind = np.int64 if abs(expression) < _SAFE else object
        return np.array([int(expression)], kind) if expression % 1 == 0 else None
    name, arguments = expression[0], []
    if name not in OPERATIONS:
        return None
    for part in expression[1:]:
        if (values := exactly(part, column)) is None:
            return None
        arguments.append(values)
    function = getattr(np, name)
    if name in _DIVIDING:
        arguments[1] = np.where(arguments[1] == 0, 1, arguments[1])
    if name in _GROWING and (np.abs(function(*(x.astype(float) for x in arguments))) > _SAFE).any():
        arguments = [x.astype(object) for x in arguments]
    found: Numbers = function(*arguments)
    return found.astype(np.int64) if found.dtype == bool else found
