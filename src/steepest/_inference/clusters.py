"""Ways to divide the rows into clusters."""

from collections.abc import Sequence

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.reference.effects import Levels
from steepest._solvers.absorb.projection import level_weights

Coded = tuple[Numbers, int]  # each row's code, and the number of codes


def _as_levels(codes: Numbers, count: int) -> Levels:
    return Levels(np.ascontiguousarray(codes, np.int32), count)


def sizes(codes: Numbers, count: int) -> Array:
    """The rows that have each code."""
    return level_weights(_as_levels(codes, count), None)


def _compact(codes: Numbers, count: int) -> Coded:
    """Renumbered so that each code occurs."""
    ranks = np.cumsum(sizes(codes, count) > 0, dtype=np.int32) - 1
    occurring = int(ranks[-1]) + 1
    return codes if occurring == count else ranks.take(codes), occurring


def count_clusters(clusters: Sequence[Coded], weights: Array | None) -> tuple[int, ...]:
    """For each way, its clusters, less those whose rows all have weight zero."""
    if weights is None or weights.all():
        return tuple(count for _, count in clusters)
    totals = (level_weights(_as_levels(*way), weights) for way in clusters)
    return tuple(int(np.count_nonzero(each)) for each in totals)


def count_without(way: Coded, left_out: Numbers) -> int:
    """How many of the codes occur in the other rows."""
    codes, count = way
    return int(np.count_nonzero(sizes(*way) > np.bincount(codes[left_out], minlength=count)))


def without_rows(way: Coded, left_out: Numbers | None) -> Coded:
    """The codes of the other rows, renumbered so that each occurs."""
    return way if left_out is None else _compact(way[0][~left_out], way[1])


def intersection(first: Coded, second: Coded) -> Coded:
    """The clusters that are the pairs that occur."""
    return backend().number_pairs(_as_levels(*first), _as_levels(*second), len(first[0]))[:2]


def shared_pairs(first: Coded, second: Coded, weights: Array | None) -> tuple[Coded, int]:
    """The `intersection`, and how many of its clusters count.

    If most rows are a pair by themselves, as in a panel, they get the code -1 and need no sum kept.
    """
    if weights is not None and not weights.all():
        (counted,) = count_clusters([pairs := intersection(first, second)], weights)
        return pairs, counted
    ways = _as_levels(*first), _as_levels(*second)
    codes, count, distinct = backend().number_pairs(*ways, len(first[0]) // 2)
    return (codes, count), distinct
