"""Fixed lengths of time, in exact seconds."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

# From the longest: each unit's seconds, and its spellings. numpy's is the first.
_UNITS = (
    (Fraction(604_800), "W w week weeks"),
    (Fraction(86_400), "D d day days"),
    (Fraction(3_600), "h H hr hour hours"),
    (Fraction(60), "m min minute minutes"),
    (Fraction(1), "s S sec second seconds"),
    (Fraction(1, 10**3), "ms millisecond milliseconds"),
    (Fraction(1, 10**6), "us microsecond microseconds"),
    (Fraction(1, 10**9), "ns nanosecond nanoseconds"),
    (Fraction(1, 10**12), "ps picosecond picoseconds"),
    (Fraction(1, 10**15), "fs femtosecond femtoseconds"),
    (Fraction(1, 10**18), "as attosecond attoseconds"),
)
_SECONDS = {name: seconds for seconds, names in _UNITS for name in names.split()}
_PART = re.compile(r"(\d{1,30}(?:\.\d{1,30})?)? *([A-Za-z]+) *")
_UNFIXED = re.compile(r"B?[MQYA][ES]?|B|mo|q|y|(?i:month|quarter|year)s?")


def is_duration(value: Any) -> bool:
    """Text, a timedelta of Python, numpy or pandas, or one of pandas' offsets."""
    return isinstance(value, str | timedelta | np.timedelta64) or hasattr(value, "freqstr")


def as_seconds(value: Any, argument: str) -> Fraction:
    if isinstance(value, timedelta):
        whole = value.days * 86_400 + value.seconds
        nanoseconds = 1000 * value.microseconds + getattr(value, "nanoseconds", 0)
        seconds = whole + Fraction(nanoseconds, 10**9)
    elif isinstance(value, np.timedelta64):
        if np.isnat(value) or np.datetime_data(value.dtype)[0] == "generic":
            raise ValueError(f"{argument} must be a length of time with a unit, not {value!r}")
        seconds = int(value.astype(np.int64)) * tick_of(value.dtype, argument)
    else:
        seconds = _parsed(getattr(value, "freqstr", value), argument)
    if seconds <= 0:
        raise ValueError(f"{argument} must be above 0, but is {value!r}")
    return seconds


def tick_of(dtype: np.dtype[Any], argument: str) -> Fraction:
    """The seconds in a step of this type of times or durations."""
    unit, count = np.datetime_data(dtype)
    return count * _unit(unit, argument)


def spell_seconds(seconds: Fraction) -> str:
    """In the longest unit, up to days, of which it is a whole number."""
    for size, names in _UNITS[1:]:
        if (count := seconds / size) == math.floor(count):
            return f"{int(count):,} {names.split()[-2 if count == 1 else -1]}"
    return f"{float(seconds):g} seconds"


def _parsed(text: str, argument: str) -> Fraction:
    parts = list(_PART.finditer(text))
    if not parts or "".join(part[0] for part in parts) != text.lstrip():
        raise ValueError(
            f"{argument} must be a number of rows, or a length of time above 0 such as '60D' or "
            f"'1h30min', not {text!r:.40}"
        )
    return sum((Fraction(part[1] or 1) * _unit(part[2], argument) for part in parts), Fraction())


def _unit(name: str, argument: str) -> Fraction:
    if name in _SECONDS:
        return _SECONDS[name]
    if _UNFIXED.fullmatch(name):
        raise ValueError(
            f"{argument} is in {name!r}, but months, quarters, years and business days have no "
            "fixed length; give days, such as '30D' or '365D', or a number of rows"
        )
    raise ValueError(
        f"{argument} has the unknown unit {name!r:.20}; use W, D, h, min, s, ms, us or ns"
    )
