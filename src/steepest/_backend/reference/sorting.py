"""Passes that bring the rows of each key together."""

from typing import NamedTuple

import numpy as np

from steepest._backend.matrix import Numbers


class Grouping(NamedTuple):
    """Group i has the rows order[bounds[i] : bounds[i + 1]], in the order of the data."""

    bounds: Numbers  # int64 (g + 1,)
    order: Numbers | None  # int64; None where the rows are already in their groups' order


def ranked(codes: Numbers, values: Numbers) -> tuple[Numbers, Numbers]:
    """The same labels, as int64 indexes into values that are sorted and distinct. -1 stays."""
    levels, ranks = np.unique(values, return_inverse=True)
    return np.append(ranks, -1).astype(np.int64, copy=False).take(codes), levels


def group_rows(keys: Numbers) -> Grouping:
    """A group for each distinct key, in rising order. The keys are contiguous int32 or int64."""
    order = None
    if (keys[1:] < keys[:-1]).any():
        order = keys.argsort(kind="stable").astype(np.int64, copy=False)
        keys = keys[order]
    is_bound = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_bound[1:-1])
    return Grouping(np.flatnonzero(is_bound).astype(np.int64, copy=False), order)


def factorize(items: Numbers) -> tuple[Numbers, Numbers]:
    """Each row's index among the distinct integers or strings, and those, in any order."""
    distinct, codes = np.unique(items, return_inverse=True)
    return codes, distinct
