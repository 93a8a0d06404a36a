"""What the statistics must know of categories that were absorbed as fixed effects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._inference.clusters import Coded, sizes
from steepest._solvers.absorb.projection import grouping

_RUN_ROWS = 1 << 15  # numpy copies the codes that it indexes by, and so many stay in the cache


class Absorbed(NamedTuple):
    """Beside it, the `Solution` is that of the within regression, which has no intercept."""

    names: tuple[str, ...]
    counts: tuple[int, ...]  # of levels
    rank: int  # of all their dummies, the constant included
    # Of each target before absorbing, with the weights scaled as the solver had them.
    total_norms: Array  # (k,), about the mean
    total_means: Array  # (k,)


class Singletons(NamedTuple):
    """The rows that are alone in a level, or are so once those are gone.

    Each is fitted exactly by an effect of its own, and says nothing of the slopes.
    """

    mask: Numbers
    levels_left: list[int]  # of each category, in the other rows


def singletons(categories: Sequence[Coded]) -> Singletons | None:
    counts = [sizes(*each) for each in categories]
    if not any((each == 1).any() for each in counts):
        return None
    alone = np.zeros(len(categories[0][0]), bool)
    for count, (codes, _) in zip(counts, categories, strict=True):
        if (single := count == 1).any():
            for rows in _runs(len(alone)):
                alone[rows] |= single.take(codes[rows])
    found = np.flatnonzero(alone)
    for count, (codes, _) in zip(counts, categories, strict=True):
        np.subtract.at(count, codes[found], 1.0)
    if any((each == 1).any() for each in counts):
        _peel(categories, counts, alone)
    return Singletons(alone, [int(np.count_nonzero(each)) for each in counts])


def _runs(rows: int) -> Iterator[slice]:
    return (slice(begin, min(begin + _RUN_ROWS, rows)) for begin in range(0, rows, _RUN_ROWS))


def _peel(categories: Sequence[Coded], counts: Sequence[Array], alone: Numbers) -> None:
    """Move rows from the `counts` of their levels to `alone`, until no level has just one."""
    # Where one row is left in a level, the sum of its rows' numbers is that row's.
    sums = [np.zeros(count, np.int64) for _, count in categories]
    for run in _runs(len(alone)):
        numbers = np.where(alone[run], 0, np.arange(run.start, run.stop))
        for total, (codes, _) in zip(sums, categories, strict=True):
            np.add.at(total, codes[run], numbers)
    found = [total[count == 1] for total, count in zip(sums, counts, strict=True)]
    while (rows := np.unique(np.concatenate(found))).size:
        alone[rows], found = True, []
        for total, count, (codes, _) in zip(sums, counts, categories, strict=True):
            levels = codes[rows]
            np.subtract.at(count, levels, 1.0)
            np.subtract.at(total, levels, rows)
            found.append(total[levels[count[levels] == 1]])


def nested_rank(
    categories: Sequence[Coded], clusters: Sequence[Coded], rank: int, alone: Numbers | None = None
) -> int:
    """How much of the absorbed `rank` clustered errors do not pay for, as in fixest.

    They pay for a constant, and for the other levels of each category that is not nested in a
    cluster. The rows that `alone` masks are left out, and each count is of the codes that occur in
    the others.
    """
    free = [each for each in categories if not any(_is_nested(each, c, alone) for c in clusters)]
    return max(0, rank - 1 - sum(count - 1 for _, count in free))


def _is_nested(category: Coded, cluster: Coded, alone: Numbers | None) -> bool:
    """Whether all the rows of each level lie in one cluster."""
    (levels, level_count), (codes, cluster_count) = category, cluster
    if level_count < cluster_count:
        return False
    if np.array_equal(levels, codes):
        return True
    counted = None if alone is None else ~alone
    return grouping(levels, int(levels.max()) + 1, codes, counted) is not None
