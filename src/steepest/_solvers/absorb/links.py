"""Which absorbed categories are so tightly linked that they make conjugate gradients slow.

A direction is slow if effects of one category nearly cancel those of another, as when workers
seldom change firm, or only for a neighbouring one. Smoothing random effects, by averaging them over
the other category's levels and back, leaves just such effects.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from steepest._backend import EPS, Array, Numbers, backend
from steepest._backend.conjugate_gradients import dots
from steepest._backend.reference.effects import EFFECT_COLUMNS, Table

# Sets of categories, by their indices. Each but the first is in exactly one.
Blocks: TypeAlias = frozenset[frozenset[int]]

# The few slow directions that so many smoothings miss cost conjugate gradients only a step each.
_SMOOTHINGS = 3
# A tight pair leaves less than this share of what links at random would leave unexplained.
_TIGHT = 0.4


def coarser_blocks(tables: Sequence[Table], totals: Array, rows: int) -> list[Blocks]:
    """The blocks to precondition with, from the cheapest to the one of all the categories.

    Tight pairs join the categories into groups. In the first's group, the others are at first taken
    one at a time, since their links with each other fill a factor in, and are seldom slow.
    Each category but the last has a table against all the later ones. `totals` has every level.
    """
    whole = frozenset({frozenset(range(len(tables) + 1))})
    if len(tables) == 1:
        return [whole]
    group_of = [frozenset({i}) for i in range(len(tables) + 1)]
    for i, j in _tight_pairs(tables, totals, rows):
        joined = group_of[i] | group_of[j]
        group_of = [joined if group <= joined else group for group in group_of]
    if all(len(group) == 1 for group in group_of):
        return [whole]
    groups = frozenset(group_of[1:])
    apart = groups - {group_of[0]} | {frozenset({0, j}) for j in group_of[0] - {0}}
    return list(dict.fromkeys([apart, groups, whole]))


def _tight_pairs(tables: Sequence[Table], totals: Array, rows: int) -> Iterator[tuple[int, int]]:
    counts = [*(table.shape[0] for table in tables), tables[-1].shape[1]]
    starts = np.cumsum([0, *counts])
    for i, table in enumerate(tables):
        own, later = totals[starts[i] : starts[i + 1]], totals[starts[i + 1] :]
        category = np.repeat(np.arange(i + 1, len(counts)), counts[i + 1 :])
        varied = [j for j in range(i + 1, len(counts)) if counts[j] > 1]
        for begin in range(0, len(varied), EFFECT_COLUMNS):
            partners = np.array(varied[begin : begin + EFFECT_COLUMNS])
            left = _unexplained(table, own, later, category[:, None] == partners)
            yield from ((i, int(j)) for j in partners[left < _TIGHT * (1 - counts[i] / rows)])


def _unexplained(table: Table, own: Array, later: Array, members: Numbers) -> Array:
    """For each column of `members`, which marks the levels of a later category, the share of its
    smooth effects that the table's own category cannot explain.
    """
    weights = members * later[:, None]
    weights /= weights.sum(axis=0)
    smoothed = np.random.default_rng(0).standard_normal(members.shape)
    for _ in range(_SMOOTHINGS):
        effects = members * (smoothed - dots(weights, smoothed))
        smoothed = backend().eliminate(table, own, None, effects) / -later[:, None]
    # In a balanced panel nothing is left to smooth but the rounding of a constant.
    whole = dots(weights * effects, effects) + EPS
    return np.asarray(1 - dots(weights * effects, smoothed) / whole)
