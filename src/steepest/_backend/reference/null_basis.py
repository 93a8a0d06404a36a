"""The null space of the dummies, by Gaussian elimination modulo a prime, which rounds nothing.

Effects are null if they add up to zero in every row. Take two rows of one level of the first
category: the other categories' effects must have the same sum in both. Each such relation closes
one level, which then equals a combination of the levels that are still open.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from steepest._backend.matrix import Array, Numbers
from steepest._backend.reference.effects import Compressed, Levels, compressed, growing_rows

_PRIME = 2**61 - 1
# Of a numerator times its denominator. One residue in a million has such a fraction by chance.
_LARGEST_FRACTION = 2**36
# A batch then takes longer to read than its random effects take to work out.
_BATCH_ROWS_PER_LEVEL = 4

_Combination = dict[int, int]  # the factor of each level


def null_basis(
    categories: Sequence[Levels], weights: Array | None, ranks: Numbers, most_work: float
) -> Compressed | None:
    """A square N, over the levels of all categories but the first, whose columns span the null
    effects. An open level has a column, and its row is that of the identity. The others have none.

    A relation closes its level of least rank. The result is None if that takes more than about
    `most_work` multiplications, or if N's entries are not small fractions.
    """
    from scipy.sparse import csr_array

    later, earlier = _levels_of_pairs(categories, weights)
    # Most relations just equate two levels. Those are merged at once, into the one of most rank.
    merged, kept = np.arange(len(ranks)), np.arange(len(ranks), dtype=np.int32)
    for _ in categories[1:]:
        groups, leaders = _equal_levels(later, earlier, ranks[kept])
        later, earlier, merged, kept = groups[later], groups[earlier], groups[merged], kept[leaders]
    batch = _BATCH_ROWS_PER_LEVEL * len(ranks)
    if (basis := _eliminated(later, earlier, ranks[kept], batch, most_work)) is None:
        return None
    values, columns, starts = compressed(csr_array(basis, (len(kept), len(kept)))[merged])
    return values, kept[columns], starts


def _equal_levels(later: Numbers, earlier: Numbers, ranks: Numbers) -> tuple[Numbers, Numbers]:
    """Each level's group, as joined by the pairs that differ in one category, and their leaders."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    links = later != earlier
    links &= links.sum(axis=0) == 1
    ends = later[links], earlier[links]
    graph = csr_array((np.ones(len(ends[0])), ends), (len(ranks), len(ranks)))
    groups = connected_components(graph, directed=False)[1]
    descending = np.argsort(ranks)[::-1]
    return groups, descending[np.unique(groups[descending], return_index=True)[1]]


def _eliminated(
    later: Numbers, earlier: Numbers, ranks: Numbers, batch: int, most_work: float
) -> Compressed | None:
    relations = _Relations(ranks.tolist())
    levels = range(len(ranks))
    # Random effects that meet the relations so far. A pair of rows that they fit says nothing new.
    effects = np.random.default_rng(0).integers(_PRIME, size=len(ranks))
    seeds = effects.tolist()
    for begin in range(0, later.shape[1], batch):
        ours, theirs = later[:, begin : begin + batch], earlier[:, begin : begin + batch]
        gaps = np.zeros(ours.shape[1], np.int64)
        for a, b in zip(ours, theirs, strict=True):
            gaps = (gaps + effects[a] - effects[b]) % _PRIME
        if not gaps.any():
            continue
        pairs = zip(ours.T[gaps > 0].tolist(), theirs.T[gaps > 0].tolist(), strict=True)
        if not relations.impose_all([_difference(*pair) for pair in pairs], most_work):
            return None
        for j in levels:
            effects[j] = sum(f * seeds[i] for i, f in relations.expression(j).items()) % _PRIME
            if relations.work > most_work:
                return None
    rows = [{i: _as_fraction(f) for i, f in relations.expression(j).items()} for j in levels]
    basis = growing_rows(rows)
    return basis if basis[0].all() else None


def _levels_of_pairs(
    categories: Sequence[Levels], weights: Array | None
) -> tuple[Numbers, Numbers]:
    """(other categories, pairs): the levels of each row, and of the last one in its first level."""
    first, *others = categories
    rows = np.argsort(first.codes, kind="stable")
    rows = rows if weights is None else rows[weights[rows] > 0]
    paired = np.flatnonzero(np.diff(first.codes[rows]) == 0)
    starts = np.cumsum([0, *(count for _, count in others)], dtype=np.int32)
    places = np.array([c[rows] + start for (c, _), start in zip(others, starts, strict=False)])
    return places[:, paired + 1], places[:, paired]


def _difference(ours: Iterable[int], theirs: Iterable[int]) -> _Combination:
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return {a: 1 for a, _ in pairs} | {b: _PRIME - 1 for _, b in pairs}


class _Relations:
    def __init__(self, ranks: list[int]) -> None:
        self._ranks, self.work = ranks, 0
        self._equals: dict[int, _Combination] = {}  # in levels that were open at the last look

    def impose_all(self, waiting: list[_Combination], most_work: float) -> bool:
        """Short relations go first, since they often make the long ones short."""
        longest = 2
        while waiting:
            left = []
            for each in waiting:
                for level in each:
                    self.expression(level)
                relation = self._substituted(each)
                if len(relation) > longest:
                    left.append(each)
                elif relation:
                    level = min(relation, key=self._ranks.__getitem__)
                    scale = pow(-relation.pop(level), -1, _PRIME)
                    self._equals[level] = {i: f * scale % _PRIME for i, f in relation.items()}
                if self.work > most_work:
                    return False
            if 8 * len(left) > 7 * len(waiting):
                longest *= 2
            waiting = left
            # To close a level, about `longest` others are replaced by as many terms each.
            closings = min(len(left), len(self._ranks) - len(self._equals))
            if self.work + closings * longest**2 > most_work:
                return False
        return True

    def expression(self, level: int) -> _Combination:
        """In open levels. It goes depth first, on a stack of its own, since chains may be long."""
        if level not in self._equals:
            return {level: 1}
        path = [level]
        while path:
            if not self._is_stale(last := path[-1]):
                path.pop()
            elif stale := [inner for inner in self._equals[last] if self._is_stale(inner)]:
                path += stale
            else:
                self._equals[last] = self._substituted(self._equals[path.pop()])
        return self._equals[level]

    def _is_stale(self, level: int) -> bool:
        terms = self._equals.get(level, ())
        self.work += len(terms)
        return not self._equals.keys().isdisjoint(terms)

    def _substituted(self, combination: _Combination) -> _Combination:
        """With each closed level replaced by what it equals."""
        sums: _Combination = {}
        for level, factor in combination.items():
            terms = self._equals.get(level, {level: 1})
            self.work += len(terms)
            for inner, multiple in terms.items():
                sums[inner] = (sums.get(inner, 0) + factor * multiple) % _PRIME
        return {level: factor for level, factor in sums.items() if factor}


def _as_fraction(residue: int) -> float:
    """The small fraction that has this residue, by Euclid's algorithm, or 0 if there is none."""
    above, numerator, below, denominator = _PRIME, residue, 0, 1
    while numerator * abs(denominator) >= _LARGEST_FRACTION:
        quotient = above // numerator
        above, numerator = numerator, above - quotient * numerator
        below, denominator = denominator, below - quotient * denominator
    return numerator / denominator
