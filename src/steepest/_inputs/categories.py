"""Text and categorical columns: their levels, and what is not a category after all."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.arrays import date_advice

MOST_LEVELS = 1_000

_NUMBER = r"\s*[-+(]?[$€£]?\s*[-+]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%€)]?\s*"
_DAY = r"\d{4}[-/]\d\d|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?"
_DATE = rf"\s*({_DAY}|[A-Za-z]{{3,9}} \d\d?, \d{{4}}|\d\d? [A-Za-z]{{3,9}} \d{{4}})([ T].*)?"
_BLANKS = frozenset({"", "-", "--", ".", "?", "na", "n/a", "nan", "none", "null", "missing"})


class Category(NamedTuple):
    levels: Sequence[str]
    codes: Numbers  # each row's index in `levels`, -1 where it is missing
    declared: bool = False  # by a categorical type; else it is plain text

    @classmethod
    def of(cls, numbers: Numbers) -> "Category":
        """Numbers as the levels that they spell."""
        values, codes = np.unique(numbers, return_inverse=True)
        return cls(list(map(level_name, values.tolist())), np.where(np.isnan(numbers), -1, codes))

    @classmethod
    def in_order(cls, values: Sequence[Any], codes: Numbers, declared: bool) -> "Category":
        """The rows that these codes describe, with the values sorted into levels."""
        order = sorted(range(len(values)), key=lambda k: (values[k] is None, values[k]))
        levels = [level_name(values[k]) for k in order]
        return cls(levels, np.append(np.argsort(order), -1)[codes], declared)

    def present(self) -> tuple[str, ...]:
        """The levels that occur."""
        occurs = np.zeros(len(self.levels) + 1, bool)
        occurs[self.codes] = True
        return tuple(self.levels[k] for k in np.flatnonzero(occurs[:-1]).tolist())


def level_name(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value % 1 == 0 else value)


def check_is_category(column: Category, label: str) -> None:
    """Refuse plain text that is really numbers or dates."""
    if column.declared:
        return
    sample = column.levels[:: len(column.levels) // 1000 + 1]
    texts = [text for text in sample if text.strip().lower() not in _BLANKS]
    if sum(bool(re.fullmatch(_DATE, text)) for text in texts) > 0.7 * len(texts):
        raise TypeError(date_advice(label))
    numbers = [text for text in texts if re.fullmatch(_NUMBER, text)]
    if len(numbers) > 0.7 * len(texts):
        other = next((f" (beside {text!r:.40})" for text in sample if text not in numbers), "")
        raise TypeError(
            f"{label} holds numbers stored as text, such as {numbers[0]!r}{other}; convert it to "
            "a numeric type, or to a categorical type if they are codes"
        )


def require_numbers(column: Numbers | Category, label: str) -> Numbers:
    if isinstance(column, Category):
        check_is_category(column, label)
        raise TypeError(f"{label} holds text or categories, but must hold numbers")
    return column


def learn_levels(column: Category, label: str) -> tuple[str, ...]:
    """The levels to fit, the reference first."""
    levels, rows = column.present(), len(column.codes)
    check_is_category(column._replace(levels=levels), label)
    count = len(levels)
    if count > MOST_LEVELS or count > max(20, rows / 2) or count == rows > 3:
        limit = f" (the limit is {MOST_LEVELS:,})" if count > MOST_LEVELS else ""
        raise ValueError(
            f"{label} looks like an identifier: it has {count:,} levels in {rows:,} rows{limit}; "
            "drop it, or group its levels"
        )
    return levels
