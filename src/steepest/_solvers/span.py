"""Terms, and the other products that they span because a category's dummies add up to 1.

With the features 1, g[b], x·g[a] and x·g[b], shifting x brings up g[a], which is 1 - g[b].
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from steepest._backend import EPS, Array, Term
from steepest._backend.matrix import cached_for_few_terms
from steepest._cached import cached_property


class Freedom(NamedTuple):
    """How a variable may change without changing the span."""

    can_shift: bool = True
    can_scale: bool = True
    degree: float = 1  # the highest of a term that it is in, and at least 1


class Span(tuple[Term, ...]):
    """A tuple of terms. One that has a category's first dummy comes with all its other dummies."""

    intercept: bool
    categories: tuple[tuple[range, bool], ...]  # the dummies of each, and whether all are there
    growing: bool  # whether levels may yet turn up, so that no dummy is 1 less the others

    def __new__(
        cls,
        terms: Iterable[Term],
        intercept: bool = False,
        categories: Sequence[tuple[range, bool]] = (),
        growing: bool = False,
    ) -> Self:
        span = super().__new__(cls, terms)
        span.intercept, span.categories, span.growing = intercept, tuple(categories), growing
        return span

    def express(self, product: Term) -> Mapping[int, int] | None:
        """The product as {term's index: multiple}, or None. The intercept comes after the terms."""
        if product in self._index:
            return {self._index[product]: 1}
        if product in self._sums:
            cells = itertools.product(*self._sums[product])
            return {self._index[_times(product, cell)]: 1 for cell in cells}
        first = next((j for j, _ in product if j in self._by_first), None)
        if first is None or self.growing:
            return None
        rest = tuple(factor for factor in product if factor[0] != first)
        total: Counter[int] = Counter()
        for sign, dummy in [(1, ()), *((-1, (j,)) for j in self._by_first[first][1:])]:
            if (multiples := self.express(_times(rest, dummy))) is None:
                return None
            total.update({index: sign * count for index, count in multiples.items()})
        return total

    @cached_property
    def dummies(self) -> list[range]:
        """Of each category that has any."""
        return [dummies for dummies, _ in self.categories if dummies]

    @cached_property
    def rounding(self) -> Array:
        """The relative rounding of each term's own products."""
        return np.array([sum(abs(power) for _, power in term) * EPS for term in self])

    def null_vectors(self) -> list[dict[int, int]]:
        """Sums of terms that are constant whatever the data, each as {term's index: multiple}.

        Summed over the levels of g, both x·g and x·g·h give what other terms give: x, and x·h.
        """
        known: dict[Term, list[int]] = {(): []} | {term: [i] for i, term in enumerate(self)}
        vectors = []
        for rest, categories in self._all_sums():
            total = [self._index[_times(rest, cell)] for cell in itertools.product(*categories)]
            if rest in known:
                vectors.append(dict.fromkeys(total, 1) | dict.fromkeys(known[rest], -1))
            else:
                known[rest] = total
        return vectors

    @cached_property
    def freedoms(self) -> Mapping[int, Freedom]:
        """Of the variables in terms or categories. Any other has the default."""
        # Dummies stay 0 and 1, and so still add up to 1.
        found = {j: Freedom(False, False) for dummies, _ in self.categories for j in dummies}
        for term in self:
            degree = sum(abs(power) for _, power in term)
            for at, (j, power) in enumerate(term):
                can_shift, can_scale, highest = found.get(j, Freedom())
                lower = (*term[:at], *([(j, power - 1)] if power != 1 else []), *term[at + 1 :])
                can_scale = can_scale and power % 1 == 0 and power >= 0
                can_shift = can_shift and can_scale and self.express(lower) is not None
                found[j] = Freedom(can_shift, can_scale, max(highest, degree))
        return found

    @cached_property
    def _index(self) -> dict[Term, int]:
        return {term: i for i, term in enumerate([*self, ()] if self.intercept else self)}

    @cached_property
    def _by_first(self) -> dict[int, range]:
        return {dummies[0]: dummies for dummies, complete in self.categories if complete}

    @cached_property
    def _sums(self) -> dict[Term, list[range]]:
        """Products that are sums of terms over all the levels of some categories."""
        return dict(self._all_sums())

    def _all_sums(self) -> Iterable[tuple[Term, list[range]]]:
        for term in self:
            firsts = [j for j, _ in term if j in self._by_first]
            for count in range(1, len(firsts) + 1):
                for summed in itertools.combinations(firsts, count):
                    rest = tuple(factor for factor in term if factor[0] not in summed)
                    yield rest, [self._by_first[j] for j in summed]


shared_span = cached_for_few_terms(Span)  # which keeps what it has worked out, from fit to fit


def _times(term: Term, dummies: Iterable[int]) -> Term:
    return tuple(sorted([*term, *((j, 1) for j in dummies)]))
