"""Where each row stands in its group. Arguments and results are in the order of the data."""

import numpy as np

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._solvers.batch.window_rows import Window, leading_positions


def first_rows(grouping: Grouping, count: int) -> Numbers:
    """The indexes of the first so many rows of each group."""
    positions, _ = leading_positions(grouping.bounds, count)
    return positions if grouping.order is None else np.sort(grouping.order[positions])


def group_of_rows(grouping: Grouping) -> Numbers:
    bounds, order = grouping
    return _in_data_order(np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), order)


def running_count(mask: Numbers, grouping: Grouping, window: Window) -> Numbers:
    """How many rows are masked among each row and those before it, in its group and window."""
    bounds, order = grouping
    total = np.append(0, np.cumsum(mask if order is None else mask[order]))
    if window.half_life is not None:
        begins = np.repeat(bounds[:-1], np.diff(bounds))
    else:
        begins = np.arange(1, len(total)) - window.lengths(bounds)
    return _in_data_order(total[1:] - total[begins], order)


def earlier_rows(grouping: Grouping, lag: int) -> Numbers:
    """The index of the row so far back in the same group, or -1."""
    bounds, order = grouping
    places = np.arange(bounds[-1]) - min(lag, bounds[-1])
    exists = places >= np.repeat(bounds[:-1], np.diff(bounds))
    return _in_data_order(np.where(exists, places if order is None else order[places], -1), order)


def _in_data_order(values: Numbers, order: Numbers | None) -> Numbers:
    if order is None:
        return values
    result = np.empty_like(values)
    result[order] = values
    return result
