"""Ways to divide the rows into clusters."""

from collections.abc import Sequence

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers.absorb.projection import Levels, level_weights

Coded = tuple[Numbers, int]  # each row's code, and the number of codes


def sizes(codes: Numbers, count: int) -> Array:
    """The rows that have each code."""
    return level_weights(Levels(np.ascontiguousarray(codes, np.int32), count), None)


def _compact(codes: Numbers, count: int) -> Coded:
    """Renumbered so that each code occurs."""
    ranks = np.cumsum(sizes(codes, count) > 0, dtype=np.int32) - 1
    occurring = int(ranks[-1]) + 1
    return codes if occurring == count else ranks.take(codes), occurring


def count_clusters(clusters: Sequence[Coded], weights: Array | None) -> tuple[int, ...]:
    """For each way, its clusters, less those whose rows all have weight zero."""
    if weights is None or weights.all():
        return tuple(count for _, count in clusters)
    return tuple(int(np.count_nonzero(np.bincount(codes, weights))) for codes, _ in clusters)


def count_without(way: Coded, left_out: Numbers) -> int:
    """How many of the codes occur in the other rows."""
    codes, count = way
    return int(np.count_nonzero(sizes(*way) > np.bincount(codes[left_out], minlength=count)))


def without_rows(way: Coded, left_out: Numbers | None) -> Coded:
    """The codes of the other rows, renumbered so that each occurs."""
    return way if left_out is None else _compact(way[0][~left_out], way[1])


def with_intersection(clusters: Sequence[Coded]) -> list[Coded]:
    """One way as it is. Two are followed by a third, whose clusters are the pairs that occur."""
    if len(clusters) == 1:
        return list(clusters)
    (first, first_count), (second, second_count) = clusters
    bound = first_count * second_count
    by_table = bound <= min(len(first), np.iinfo(np.int32).max)  # which spares the sort
    pairs = np.multiply(first, second_count, dtype=np.int32 if by_table else np.int64)
    pairs += second
    return [*clusters, _compact(pairs, bound) if by_table else _ranks(pairs, bound)]


def _ranks(values: Numbers, bound: int) -> Coded:
    """Each value's rank among the distinct ones. They lie in range(bound), and are overwritten."""
    row_bits = len(values).bit_length()
    if bound.bit_length() + row_bits > 63:
        distinct, inverse = np.unique(values, return_inverse=True)
        return inverse.astype(np.int32), len(distinct)
    # With its row in its low bits, a value needs a plain sort, which is far quicker than argsort.
    values <<= row_bits
    values |= np.arange(len(values), dtype=np.uint32)
    values.sort()
    rows = values & ((1 << row_bits) - 1)
    values >>= row_bits
    ranks, codes = np.zeros((2, len(values)), np.int32)
    np.cumsum(values[1:] != values[:-1], out=ranks[1:], dtype=np.int32)
    codes[rows] = ranks
    return codes, int(ranks[-1]) + 1


def without_singletons(way: Coded) -> Coded:
    """With the code -1 for each row that is a cluster by itself, and so needs no sum kept."""
    codes, count = way
    shared = sizes(codes, count) > 1
    recode = np.cumsum(shared, dtype=np.int32) * shared - 1
    return recode.take(codes), int(np.count_nonzero(shared))
