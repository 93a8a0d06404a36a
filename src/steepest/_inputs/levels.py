"""The distinct labels of a column: how they are held, how they are spelled, and when two are equal.

Numbers, times and durations are arrays of their own type. Text and all else are arrays of objects.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._inputs import times
from steepest._inputs.times import UNRECORDED, Zone

_FEW_IN_MANY = 32  # with so many known levels to a new one, bisection beats indexing them all
_BOOLEANS = {"False": "0", "True": "1", "0": "False", "1": "True"}
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def as_objects(items: Sequence[Any]) -> Numbers:
    """One item to an element, even if it is a tuple."""
    return np.fromiter(items, object, len(items))


def from_objects(items: Sequence[Any]) -> tuple[Numbers, Zone]:
    """In numpy's type for them if it has one that loses nothing, and else as they are."""
    kinds = set(map(type, items))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    if kinds <= {str} or kinds == {date}:
        return as_objects(items), None
    if all_are(date, np.datetime64) or all_are(timedelta, np.timedelta64):
        return times.from_objects(items)
    plain = [item.item() if isinstance(item, np.generic) else item for item in items]
    if all_are(*_NUMBERS):
        array = np.array(items)
        if array.dtype != object and array.tolist() == plain:  # no integer was rounded
            return array, None
    return as_objects(plain), None


def ranks(values: Numbers) -> tuple[Numbers, Numbers]:
    """The sorted levels, and each value's index among them. Objects are distinct already.

    Objects that have no order among them go by their names, so that 7 and "7" are one level.
    """
    if values.dtype != object:
        return np.unique(values, return_inverse=True)
    items = values.tolist()
    try:
        order = np.array(sorted(range(len(items)), key=items.__getitem__), np.intp)
    except TypeError:
        names = as_objects(spell(values))
        _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
        return values[firsts], places
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return values[order], places


def level_name(value: Any) -> str:
    """A number has one name, whatever its type."""
    if isinstance(value, Decimal) and value.is_finite():
        if value == int(value):
            value = int(value)
        elif Decimal(str(float(value))) == value:
            value = float(value)
    return str(int(value) if isinstance(value, float) and value % 1 == 0 else value)


def spell(levels: Numbers, zone: Zone = None) -> list[str]:
    if levels.dtype.kind in "mM":
        return times.spell(levels, zone)
    return [item if type(item) is str else level_name(item) for item in levels.tolist()]


def find(new: Numbers, new_zone: Zone, known: Numbers, zone: Zone, name: str) -> Numbers:
    """The index of each new level among the known ones, or -1. Levels match by value.

    So 7 is 7.0, and an instant is the same in any zone and unit. Text matches what it spells.
    """
    if not (len(new) and len(known)):
        return np.full(len(new), -1)
    kinds = {new.dtype.kind, known.dtype.kind}
    if kinds <= set("biuf"):
        return _find_numbers(new, known)
    if kinds <= set("mO") and "m" in kinds:
        new, known = (
            times.parse_durations(spell(x)) if x.dtype == object else x for x in (new, known)
        )
        return _find_times(new, known)
    if kinds <= set("MO") and "M" in kinds:
        return _find_instants(new, new_zone, known, zone, name)
    found = _find_objects(new, new_zone, known, zone)
    if kinds == {"O"} and found.min() < 0 and date in (type(new[0]), type(known[0])):
        return np.where(found < 0, _find_instants(new, None, known, None, name), found)
    return found


def find_times_by_name(new: Sequence[str], known: Sequence[str], label: str) -> Numbers:
    """As `find`, for the names of times."""
    (ours, zoned), (theirs, also_zoned) = (times.parse_times(each, None) for each in (new, known))
    if zoned != also_zoned:
        raise TypeError(f"{label} has times with a zone in some rows, and without one in others")
    return _find_times(ours, theirs)


def _search(new: Numbers, known: Numbers) -> Numbers:
    if (found := _search_sorted(new, known)) is not None:
        return found
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known, new, sorter=order).clip(max=len(known) - 1)]
    return np.where(known[found] == new, found, -1)


def _search_sorted(new: Numbers, known: Numbers) -> Numbers | None:
    """A short cut for the same levels, or a few among many that are sorted. None if it fails."""
    if len(new) == len(known) and (new == known).all():
        return np.arange(len(new))
    if len(new) * _FEW_IN_MANY > len(known):
        return None
    try:
        found = np.minimum(known.searchsorted(new), len(known) - 1)
    except TypeError:  # objects that have no order among them
        return None
    return found if (known[found] == new).all() else None


def _find_numbers(new: Numbers, known: Numbers) -> Numbers:
    """No integer is rounded, but 0.1 finds the float32 that stands for it."""
    if new.dtype == known.dtype:
        return _search(new, known)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = new.astype(known.dtype)
        exact = (cast.astype(new.dtype) == new) & ((cast < 0) == (new < 0))
    if new.dtype.kind == known.dtype.kind == "f":
        exact |= np.isfinite(cast) & (cast != np.floor(cast))
    return np.where(exact, _search(cast, known), -1)


def _find_times(new: Numbers, known: Numbers) -> Numbers:
    """In the coarser unit, which cannot overflow. A time that it cannot hold matches nothing."""
    if new.dtype == known.dtype:
        return _search(new, known)
    unit = known.dtype if np.promote_types(new.dtype, known.dtype) == new.dtype else new.dtype
    new, known = (
        np.where(each.astype(unit) == each, each.astype(unit), np.array("NaT", unit))
        for each in (new, known)
    )
    return _search(new, known)


def _find_instants(new: Numbers, new_zone: Zone, known: Numbers, zone: Zone, name: str) -> Numbers:
    if known.dtype == object:
        are_days = type(known[0]) is date
        known, zoned = times.parse_times(spell(known), None)
        zone = "UTC" if zoned else None if are_days else UNRECORDED
    if new.dtype == object:
        new, zoned = times.parse_times(spell(new), zone)
        new_zone = "UTC" if zoned else None
    differ = UNRECORDED not in (zone, new_zone) and bool(zone) != bool(new_zone)
    if differ and not np.isnat(new).all():
        raise ValueError(
            f"the times in column {name!r} have {'a' if new_zone else 'no'} time zone, but those "
            f"that they must match have {'one' if zone else 'none'}; give a zone to both or neither"
        )
    return _find_times(new, known)


def _find_objects(new: Numbers, new_zone: Zone, known: Numbers, zone: Zone) -> Numbers:
    """By equality, and failing that by name."""
    if new.dtype == known.dtype and (found := _search_sorted(new, known)) is not None:
        return found
    if {new.dtype.kind, known.dtype.kind} & set("mM"):
        places = [-1] * len(new)
    else:
        places = _look_up(new.tolist(), known.tolist())
    if -1 not in places or {*map(type, new), *map(type, known)} == {str}:
        return np.array(places)
    index = dict(zip(spell(known, zone), range(len(known)), strict=True))
    if new.dtype != object or known.dtype != object:  # booleans may have been read as numbers
        for name, other in _BOOLEANS.items():
            index.setdefault(name, index.get(other, -1))
    for k, name in enumerate(spell(new, new_zone)):
        if places[k] < 0:  # a decimal also goes by its own digits, such as 0.10
            places[k] = index.get(name, index.get(str(new[k]), -1) if new.dtype == object else -1)
    return np.array(places)


def _look_up(new: list[Any], known: list[Any]) -> list[int]:
    if len(new) == 1:
        return [known.index(new[0]) if new[0] in known else -1]
    index = dict(zip(known, range(len(known)), strict=True))
    return [index.get(item, -1) for item in new]
