"""What is no category after all: text that holds numbers or dates, and too many levels."""

import math
import re
from collections.abc import Collection, Sequence
from decimal import Decimal

from steepest._backend import Numbers
from steepest._backend.machine import memory
from steepest._inputs.key import Key
from steepest._inputs.times import zoned_instants
from steepest._inputs.values import date_advice

_BYTES_PER_PAIR = 48  # of levels: an exact fit holds six square matrices
_FEW_LEVELS = 12  # so many numbers with a unit, such as "36 months", are a scale of choices

_SIGN = r"[-+\u2010-\u2015\u2212\ufe63\uff0d]"  # typeset minus signs and dashes too
_DIGITS = rf"[.,]?\d[\d.,'\s]*([eE]{_SIGN}?\d+)?"
_NUMBER = rf"\s*({_SIGN}|\()?[$€\xa3]?\s*{_SIGN}?{_DIGITS}\s*([%€)]|{_SIGN})?\s*"
_MEASURE = rf"\s*{_SIGN}?{_DIGITS}\s*(?P<unit>(?:[^\W\d]|[°%])(?:[^\W\d]|[ ./])*[23]?)\s*"
_MONTH = r"\d{4}[-/](0[1-9]|1[0-2])"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?"
_IN_WORDS = r"[A-Za-z]{3,9} \d\d?, \d{4}|\d\d? [A-Za-z]{3,9} \d{4}"
_DATE = rf"\s*({_MONTH}|{_DAY}|{_IN_WORDS})([ T].*)?"
_BLANKS = frozenset({"", "-", "--", ".", "?", "na", "n/a", "nan", "none", "null", "missing"})


def sort_levels(levels: Collection[str], by_value: bool) -> tuple[str, ...]:
    """As text or, `by_value`, as numbers or as instants if they all spell one."""
    if by_value and all(re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", level) for level in levels):
        return tuple(sorted(sorted(levels), key=Decimal))
    if by_value and (instants := zoned_instants(names := sorted(levels))) is not None:
        return tuple(names[k] for k in instants.argsort(kind="stable"))
    return tuple(sorted(levels))


def _is_date(text: str) -> bool:
    """A season or a fiscal year, such as 2010-11, is a label and no month."""
    season = re.fullmatch(r"\s*(\d{4})[-/](\d\d)\s*", text)
    if season and (int(season[1]) + 1) % 100 == int(season[2]):
        return False
    return bool(re.fullmatch(_DATE, text))


def _measures(texts: Sequence[str]) -> list[str]:
    """Those that are a number with the commonest unit. Seats such as 12A and 12B share none."""
    by_unit: dict[str, list[str]] = {}
    for text in texts:
        if match := re.fullmatch(_MEASURE, text):
            by_unit.setdefault(match["unit"].casefold().strip(" ."), []).append(text)
    by_unit.pop("th", None)  # a rank, as in "12th", is a label
    return max(by_unit.values(), key=len, default=[])


def check_is_text(levels: Sequence[str], label: str) -> None:
    """Refuse plain text that is really numbers or dates."""
    sample = levels[:: len(levels) // 1000 + 1]
    texts = [text for text in sample if text.strip().lower() not in _BLANKS]
    if sum(map(_is_date, texts)) > 0.7 * len(texts):
        raise TypeError(date_advice(label))
    numbers = [text for text in texts if re.fullmatch(_NUMBER, text)]
    if len(numbers) <= 0.7 * len(texts) and len(levels) > _FEW_LEVELS:
        numbers += _measures(texts)
    if len(numbers) > 0.7 * len(texts):
        other = next((f" (beside {text!r:.40})" for text in sample if text not in numbers), "")
        raise TypeError(
            f"{label} holds numbers stored as text, such as {numbers[0]!r}{other}; convert it to "
            "a numeric type, or to a categorical type if they are codes"
        )


def require_numbers(column: Numbers | Key, label: str) -> Numbers:
    if isinstance(column, Key):
        if not column.declared:
            check_is_text(column.names(), label)
        raise TypeError(f"{label} holds text or categories, but must hold numbers")
    return column


def check_level_count(levels: Sequence[str], declared: bool, label: str) -> None:
    """More rows cannot mend this, so a stream need not wait for them."""
    if _BYTES_PER_PAIR * len(levels) ** 2 > memory():
        if not declared:
            check_is_text(levels, label)
        most = int(math.sqrt(memory() / _BYTES_PER_PAIR))
        raise ValueError(
            f"{label} {'is too large a category' if declared else 'looks like an identifier'}: it "
            f"has {len(levels):,} levels, and this machine has the memory to solve for "
            f"{most:,}; name it in fit(absorb=...), drop it, or group its levels"
        )
