"""Which absorbed categories are so tightly linked that they make conjugate gradients slow.

A direction is slow if effects of one category nearly cancel those of another, as when workers
seldom change firm, or only for a neighbouring one. Smoothing random effects, by averaging them over
the other category's levels and back, leaves just such effects.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import TypeAlias

import numpy as np

from steepest._backend import EPS, Array, Numbers, backend
from steepest._backend.conjugate_gradients import dots
from steepest._backend.reference.effects import EFFECT_COLUMNS
from steepest._solvers.absorb.products import Products

# Categories by their indices, in rising order. Each but the first is in exactly one block.
Blocks: TypeAlias = tuple[tuple[int, ...], ...]

# The few slow directions that so many smoothings miss cost conjugate gradients only a step each.
_SMOOTHINGS = 3
# A tight pair leaves less than this share of what links at random would leave unexplained.
_TIGHT = 0.4


def coarser_blocks(products: Products) -> list[Blocks]:
    """The blocks to precondition with, from the cheapest to the one of all the categories.

    Tight pairs join the categories into groups. In the first's group, the others are at first taken
    one at a time, since their links with each other fill a factor in, and are seldom slow.
    """
    count = len(products.categories)
    whole = (tuple(range(count)),)
    if count == 2:
        return [whole]
    group_of: list[tuple[int, ...]] = [(i,) for i in range(count)]
    for i, j in _tight_pairs(products):
        joined = tuple(sorted({*group_of[i], *group_of[j]}))
        group_of = [joined if k in joined else group for k, group in enumerate(group_of)]
    if len(set(group_of)) == count:
        return [whole]
    groups = set(group_of[1:])
    apart = (groups - {group_of[0]}) | {(0, j) for j in group_of[0][1:]}
    return list(dict.fromkeys([tuple(sorted(apart)), tuple(sorted(groups)), whole]))


def _tight_pairs(products: Products) -> Iterator[tuple[int, int]]:
    counts, weights = [levels.count for levels in products.categories], products.weights
    rows = len(products.categories[0].codes) if weights is None else np.count_nonzero(weights)
    limits = [_TIGHT * (1 - count / rows) for count in counts]
    varied = [j for j in range(1, len(counts)) if counts[j] > 1]
    category, totals = np.repeat(np.arange(1, len(counts)), counts[1:]), products.totals
    # A product with S smooths over the first category, for another category in each column.
    for begin in range(0, len(varied), EFFECT_COLUMNS):
        others = varied[begin : begin + EFFECT_COLUMNS]
        members = category[:, None] == others
        left = _unexplained(lambda e: e - products.times(e) / totals[:, None], totals, members)
        yield from ((0, j) for j, share in zip(others, left, strict=True) if share < limits[0])
    for i, j in combinations(varied, 2):
        if _unexplained_in_pair(products, i, j) < limits[i]:
            yield i, j


def _unexplained_in_pair(products: Products, i: int, j: int) -> float:
    table = products.table(i, [j])
    own, totals = (products.totals[products.levels_of([k])] for k in (i, j))

    def smooth(effects: Array) -> Array:
        return backend().eliminate(table, own, None, effects) / -totals[:, None]

    return float(_unexplained(smooth, totals, np.ones((len(totals), 1), bool))[0])


def _unexplained(smooth: Callable[[Array], Array], totals: Array, members: Numbers) -> Array:
    """For each column of `members`, which marks the levels of a category, the share of its smooth
    effects that one more smoothing loses.
    """
    weights = members * totals[:, None]
    weights /= weights.sum(axis=0)
    smoothed = np.random.default_rng(0).standard_normal(members.shape)
    for _ in range(_SMOOTHINGS):
        effects = members * (smoothed - dots(weights, smoothed))
        smoothed = smooth(effects)
    # In a balanced panel nothing is left to smooth but the rounding of a constant.
    whole = dots(weights * effects, effects) + EPS
    return np.asarray(1 - dots(weights * effects, smoothed) / whole)
