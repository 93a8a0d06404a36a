"""Conditions: comparisons with text, and logic. Each is 1, 0, or NaN where that is not known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._inputs.formula.integers import COMPARISONS
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key

IS_LEVEL = "is_level"  # (IS_LEVEL, a column's name, a text)
LOGIC = ("logical_and", "logical_or", "logical_not")
CONDITIONS = frozenset({*COMPARISONS, *LOGIC, IS_LEVEL})


def compared_texts(expression: Any) -> Iterator[tuple[str, str]]:
    """Each column that the expression compares with a text, and that text."""
    match expression:
        case (name, column, text) if name == IS_LEVEL:
            yield column, text
        case (_, *arguments):
            for argument in arguments:
                yield from compared_texts(argument)


def place_of(text: str, key: Key) -> int:
    """The index of the level that the text spells, or -1."""
    return int(read_key([text], key.name).places_in(key)[0])


def is_level(key: Key, text: str) -> Array:
    return np.where(key.codes < 0, np.nan, key.codes == place_of(text, key))


def logic(name: str, *arguments: Any) -> Array:
    """As in R, a gap leaves the answer open only if it matters: FALSE & NA is FALSE."""
    function = getattr(np, name)
    if_true = function(*arguments)  # NaN counts as true
    if_false = function(*(np.where(np.isnan(each), 0.0, each) for each in arguments))
    return np.where(if_true == if_false, if_true, np.nan)
