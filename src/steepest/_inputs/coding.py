"""Which levels of each category get a feature in each term: the rule of patsy and formulaic.

With a dummy for every level, x·g·h spans four parts: x, x·g', x·h' and x·g'·h', where g' is g
without its first level. Each part goes to the first term that spans it. So the features span all
that the terms would, and none is redundant by construction. Nothing here reads a row.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from steepest._backend import Term
from steepest._inputs.terms import check_count


class Block(NamedTuple):
    """A feature for each combination of the levels of the categories in a term."""

    term: Term  # over the inputs
    full: frozenset[int]  # the categories that keep their first level


def code_categories(
    terms: Sequence[Term], categories: Mapping[int, str], intercept: bool, ordered: bool
) -> list[Block]:
    """The blocks of each term in turn. `categories` names the inputs that are such.

    Terms with fewer categories choose their parts first. Ties go by the order of the terms if the
    user `ordered` them, and otherwise by name, so that the order of the columns decides nothing.
    """
    within = [
        sorted((j for j, _ in t if j in categories), key=categories.__getitem__) for t in terms
    ]

    def priority(at: int) -> tuple[int, list[str]]:
        return len(within[at]), [] if ordered else [categories[j] for j in within[at]]

    taken: set[Term] = {()} if intercept else set()
    blocks: dict[int, list[Block]] = {}
    for at in sorted(range(len(terms)), key=priority):
        check_count(2 ** len(within[at]), "terms")
        parts = [part for part in _parts(terms[at], within[at]) if part not in taken]
        taken.update(parts)
        blocks[at] = _joined(parts, within[at])
    return [block for at in range(len(terms)) for block in blocks[at]]


def _parts(term: Term, categories: Sequence[int]) -> list[Term]:
    """The term with each subset of its categories left out, the shortest first."""
    return [
        tuple(factor for factor in term if factor[0] not in absent)
        for count in range(len(categories), -1, -1)
        for absent in itertools.combinations(categories, count)
    ]


def _joined(parts: Sequence[Term], categories: Sequence[int]) -> list[Block]:
    """The parts in few blocks: t and t·g' together are t·g with all of g's levels."""
    blocks = dict.fromkeys(parts, frozenset[int]())
    for j in reversed(categories):
        for term in [term for term in blocks if (j, 1) in term]:
            without = tuple(factor for factor in term if factor[0] != j)
            if blocks.get(without) == blocks[term]:
                blocks[term] = blocks.pop(without) | {j}
    return [Block(term, full) for term, full in blocks.items()]


def spread(blocks: Sequence[Block], columns: Sequence[Sequence[int]], skip: set[int]) -> list[Term]:
    """The blocks as terms over numbers and dummies. Input j has `columns[j]`.

    An input in `skip` leaves out the first of them, except in a block that has it in full.
    """

    def choices(block: Block) -> list[Sequence[int]]:
        return [columns[j][j in skip and j not in block.full :] for j, _ in block.term]

    check_count(sum(math.prod(map(len, choices(block))) for block in blocks), "terms")
    return [
        tuple((k, power) for k, (_, power) in zip(picked, block.term, strict=True))
        for block in blocks
        for picked in itertools.product(*choices(block))
    ]
