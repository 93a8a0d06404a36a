"""The time of each row, which the argument `on` gives, and the rows in the order of time."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, backend
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.input_table import InputTable
from steepest._inputs.key import Key, ordinals
from steepest._inputs.key_columns import key_columns
from steepest._inputs.key_reading import plain_values, read_key
from steepest._inputs.times import Zone, ZonedTimes, from_objects

_NAT = np.iinfo(np.int64).min
OWN_INDEX: Any = object()  # for `on`: the index of a pandas table, which must hold times


class Times(NamedTuple):
    """As a result shows them."""

    name: str
    values: Numbers  # of eight bytes each; NaN or NaT where one is missing
    zone: Zone

    def column(self) -> Any:
        return ZonedTimes(self.values, self.zone) if self.zone else self.values


class RowTimes(NamedTuple):
    ticks: Numbers  # int64, which sort as the times do. For dates, they count the type's unit.
    lacking: Numbers | None  # a mask of the rows that have no time
    shown: Times | None  # None for labels that have only an order


def read_times(table: InputTable, on: Any, missing: str) -> RowTimes:
    name, column = _column(table, on)
    if (plain := plain_values(column)) is None:
        times = _from_labels(in_order_of_time(read_key(column, name)))
    else:
        values = _widened(plain[0])
        ticks, lacking = ordinals(values), None
        if values.dtype.kind != "f":  # NaT is the least int64, which is quicker to look for
            has_gaps = values.dtype.kind in "mM" and ticks.min(initial=0) == _NAT
        else:
            has_gaps = np.isnan(values.min(initial=0))
        if has_gaps:
            lacking = np.isnan(values)
        times = RowTimes(ticks, lacking, Times(name, values, plain[1]))
    if times.lacking is not None and missing != "drop":
        raise ValueError(
            f"on has a missing value in row {times.lacking.argmax()}, column {name!r}; pass "
            "missing='drop' to leave such rows out"
        )
    return times


def in_order_of_time(time: Key) -> Key:
    """Numbers, times and periods go by value, and text by the order that its type declares."""
    is_text = len(time.levels) and isinstance(time.levels[0], str | bytes)
    if is_text and not time.ordered:
        raise ValueError(
            f"on must hold numbers or dates, but {time.name!r} has labels such as "
            f"{str(time.levels[0])!r}, whose order in time is unknown; convert them to dates"
        )
    return time if is_text else time.in_order()


def sorted_in_time(grouping: Grouping, times: RowTimes) -> tuple[Grouping, Numbers]:
    """Each group's rows by time, with ties in the order of the data, and their ticks.

    The rows that have no time must form a group of their own.
    """
    bounds, order = grouping
    ticks = times.ticks if order is None else times.ticks[order]
    falls = np.flatnonzero(ticks[1:] < ticks[:-1]) + 1
    if len(falls) < len(bounds) and np.isin(falls, bounds).all():
        return grouping, ticks
    moves = backend().group_rows(ticks).order
    assert moves is not None
    if len(bounds) > 2:
        groups = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
        by_group = backend().group_rows(groups[moves]).order
        moves = moves if by_group is None else moves[by_group]
    return Grouping(bounds, moves if order is None else order[moves]), ticks[moves]


def _column(table: InputTable, on: Any) -> tuple[str, Any]:
    if on is OWN_INDEX:
        index = table.source.index if hasattr(table.source, "iloc") else None
        if index is None or index.dtype.kind not in "mM":
            raise ValueError(
                "a length of time needs each row's time: pass on=, a column's name or the times "
                "themselves, or give X a pandas DatetimeIndex"
            )
        return "time" if index.name is None else str(index.name), index
    (name, column), *others = key_columns(table, on, "on").items()
    if others:
        raise ValueError(f"on must give one column of times, not {1 + len(others)}")
    return "time" if name == "on0" else name, column


def _widened(values: Numbers) -> Numbers:
    """A copy, which a result may keep. A month or a year becomes its first day."""
    kind = values.dtype.kind
    if kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
        return values.astype("M8[D]")
    return values.astype(values.dtype if kind in "mM" else "i8" if kind == "b" else f"{kind}8")


def _from_labels(key: Key) -> RowTimes:
    levels, zone, codes = key.levels, key.zone, key.codes
    lacking = codes < 0 if codes.min(initial=0) < 0 else None
    if levels.dtype == object and len(levels):
        starts = [getattr(level, "start_time", level) for level in levels]  # of pandas' periods
        if all(isinstance(start, date) for start in starts):
            levels, zone = from_objects(starts)
    if levels.dtype.kind not in "biufmM":
        return RowTimes(ordinals(codes), lacking, None)
    levels = _widened(levels)
    if lacking is not None:
        levels = levels if levels.dtype.kind in "mM" else levels.astype(np.float64)
        levels = np.append(levels, np.array([None], levels.dtype))
    values = levels[codes]
    ticks = ordinals(values if values.dtype.kind in "mM" else codes)
    return RowTimes(ticks, lacking, Times(key.name, values, zone))
