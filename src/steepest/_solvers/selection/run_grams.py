"""The Gram of any run of rows between given cuts, from one pass over the data."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import add

from steepest._inputs.dataset import Dataset
from steepest._solvers.gram import Gram
from steepest._solvers.grams_by_code import rows_of
from steepest._solvers.streaming import chunk_gram


class RunGrams:
    """The pieces between the cuts are summed in twos, fours and so on, and a run adds a few sums.

    To subtract one running total from another would leave the rounding of the earlier rows behind.
    """

    def __init__(self, data: Dataset, cuts: Sequence[int]) -> None:
        """The cuts rise from 0 to the number of rows."""
        self._places = {cut: place for place, cut in enumerate(cuts)}
        self._nothing = chunk_gram(rows_of(data, slice(0)))
        level = [chunk_gram(rows_of(data, slice(*ends))) for ends in pairwise(cuts)]
        self._levels = [level]
        while len(level) > 1:
            level = list(map(add, level[::2], level[1::2]))
            self._levels.append(level)

    def of(self, runs: Sequence[range]) -> Gram:
        return reduce(add, (gram for run in runs for gram in self._covering(run)), self._nothing)

    def _covering(self, run: range) -> Iterator[Gram]:
        """At most two sums of each level."""
        begin, end = self._places[run.start], self._places[run.stop]
        for level in self._levels:
            if begin < end and begin % 2:
                yield level[begin]
            if begin < end and end % 2:
                yield level[end - 1]
            begin, end = (begin + 1) // 2, end // 2
