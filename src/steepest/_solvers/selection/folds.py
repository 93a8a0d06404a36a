"""Folds: which rows form each, and whether they are kept as Grams or as row weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Self, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.machine import memory
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._inputs.key import Key
from steepest._inputs.splits import Split, counts_of, mark, size_of
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.grams_by_code import grams_by_code, rows_by_code, rows_of
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import GRAMS_PER_FOLD, folds_by_grams
from steepest._solvers.problem import Problem
from steepest._solvers.selection.held_out import Fold, GramFold, RowFold, SharedProducts, counted
from steepest._solvers.selection.run_grams import RunGrams

_FREE_NUMBERS = 1 << 20  # Grams may always take so many
_MOST_COPIES = 8  # of the size of X, that the cross-products of folds of rows may take
_DECK = 4096  # about so many labels are shuffled, however many rows there are


def check_rows_suffice(count: int, rows: int) -> None:
    if count > rows:
        raise ValueError(f"{count:,} folds need as many rows, but there are {rows:,} to fit")


def labelled_folds(data: Dataset) -> Key:
    """The folds that have a row which counts, in the sorted order of their labels."""
    key, *others = data.keys_of("folds")
    if others:
        raise ValueError(f"folds must be one column of labels, not {len(others) + 1}")
    return key.compact(data.weights).in_order()


def deal(rows: int, count: int, weights: Array | None = None, seed: int = 0) -> Numbers:
    """A random fold for each row, with sizes that differ by at most 1, the larger ones first.

    To shuffle every row would take longer than a fit. So one deck is shuffled, and then dealt again
    and again, each time from a random cut. Rows of weight zero take no card.
    """
    if weights is not None and not weights.all():
        codes = np.zeros(rows, np.int32)
        codes[weights > 0] = deal(int(np.count_nonzero(weights)), count, seed=seed)
        return codes
    random = np.random.RandomState(seed)  # whose numbers numpy promises never to change
    size = count * -(-_DECK // count)
    rounds, rest = divmod(rows, size)
    last = random.permutation(np.arange(rest, dtype=np.int32) % count)
    if not rounds:
        return last
    deck = random.permutation(np.arange(size, dtype=np.int32) % count)
    cuts = sliding_window_view(np.tile(deck, 2), size)[random.randint(size, size=rounds)]
    return np.append(cuts, last)


def consecutive_codes(rows: int, count: int) -> Numbers:
    """Each fold is a run of rows, and the first few have one row more."""
    folds = np.arange(count, dtype=np.int32)
    return np.repeat(folds, rows // count + (folds < rows % count))


def _partition_codes(splits: Sequence[Split], rows: int) -> Numbers | None:
    """Each row's fold, if it is tested once and is a training row of every other split."""
    if sum(size_of(test) for _, test in splits) != rows:
        return None
    codes = np.full(rows, -1, np.int32)
    for fold, (train, test) in enumerate(splits):
        listed = np.zeros(rows, bool)
        mark(train, listed, True)
        mark(test, listed, True)
        if size_of(train) + size_of(test) != rows or not listed.all():
            return None
        mark(test, codes, fold)
    return codes if codes.min() >= 0 else None


def _cuts(data: Dataset, splits: Sequence[Split]) -> list[int] | None:
    """The ends of the splits' runs, if they are all runs and there is room for `RunGrams`."""
    cuts, n = {0, data.X.rows}, data.X.cols
    for side in (side for split in splits for side in split):
        if not isinstance(side, tuple):
            return None
        cuts.update(end for run in side for end in (run.start, run.stop))
    return sorted(cuts) if 2 * len(cuts) * 8 * n * (n + data.targets) < memory() / 2 else None


@dataclass(frozen=True)
class Folds:
    """Gives each split in turn. What is made from the rows for one split is not kept."""

    whole: Problem  # of all the rows
    pairs: Sequence[tuple[Gram, Gram]] = ()  # the training Grams and the test Grams
    rows: Dataset | None = None  # with `splits`, or with `codes` and their `count`
    splits: Sequence[Split] = ()
    codes: Numbers | None = None
    count: int = 0
    by_grams: bool = True
    runs: RunGrams | None = None  # if every side of the splits is a few runs of rows

    @classmethod
    def of_grams(cls, tests: Sequence[Gram], data: Dataset | None = None) -> Self:
        trainings, total = training_grams(tests)
        return cls(Problem(data, total), list(zip(trainings, tests, strict=True)))

    @classmethod
    def of_codes(cls, data: Dataset, codes: Numbers, count: int, is_shifted: bool = False) -> Self:
        """Grams take one pass. Shifted terms always have them."""
        if not (is_shifted or are_grams(data, count)):
            return cls(of_finite(data), rows=data, codes=codes, count=count, by_grams=False)
        return cls.of_grams(grams_by_code(data, codes, count), data)

    @classmethod
    def of_splits(cls, data: Dataset, splits: Sequence[Split], is_shifted: bool = False) -> Self:
        """Grams take one pass in all if the splits partition the rows or consist of runs."""
        if len(splits) > 1 and suits_codes(data, len(splits)):
            codes = _partition_codes(splits, data.X.rows)
            if codes is not None:
                return cls.of_codes(data, codes, len(splits), is_shifted)
        if not (is_shifted or are_grams(data, len(splits))):
            return cls(of_finite(data), rows=data, splits=splits, by_grams=False)
        if (cuts := _cuts(data, splits)) is None:
            return cls(Problem(data, whole_gram(data)), rows=data, splits=splits)
        runs = RunGrams(data, cuts)
        return cls(Problem(data, runs.of([range(data.X.rows)])), splits=splits, runs=runs)

    def errors(self, features: int, options: SolverOptions, ridges: Array, lassos: Array) -> Array:
        """(L, folds): of fits to so many first features, as the mean over the targets."""
        errors, order = np.empty((len(ridges), len(self))), falling(ridges, lassos)
        for j, fold in enumerate(self):
            if fold.is_empty:
                raise ValueError(
                    f"split {j} has no training rows or no test rows that are complete and have "
                    "weight"
                )
            found = fold.first(features).errors(options, ridges[order], lassos[order])
            errors[order, j] = found.mean(axis=1)
        return errors

    def __len__(self) -> int:
        return len(self.pairs or self.splits) or self.count

    def __iter__(self) -> Iterator[Fold]:
        if (runs := self.runs) is not None:
            sides = cast("Sequence[tuple[Sequence[range], Sequence[range]]]", self.splits)
            return (GramFold(runs.of(training), runs.of(test)) for training, test in sides)
        if (data := self.rows) is None:
            return (GramFold(*pair) for pair in self.pairs)
        if self.by_grams:
            return (GramFold(*(_gram_of(data, c) for c in pair)) for pair in self._counts(data))
        shared: SharedProducts = {}
        return (
            RowFold(data, *pair, shared, partial(self._training_products, j))
            for j, pair in enumerate(self._counts(data))
        )

    def _training_products(self, split: int) -> Gram | None:
        sums = self._summed_products
        return None if sums is None or sums[split].is_root else sums[split]

    @cached_property
    def _summed_products(self) -> list[Gram] | None:
        """The cross-products of all the training sets from one pass, if that is the quicker way.

        A fold's own may be singular, so a root made of them would lack digits. Whoever solves from
        a sum tests its condition.
        """
        data, codes = self.rows, self.codes
        if data is None or codes is None or data.unit != 1:
            return None
        question, n = self.whole.question(SolverOptions()), data.X.cols
        needed = GRAMS_PER_FOLD * self.count * n * (n + data.targets)
        room = min(_MOST_COPIES * data.X.rows * n, question.memory / 8 / 2)
        if question.nonzeros is not None or needed > room:
            return None
        folds = [rows_of(data, rows) for rows in rows_by_code(codes, self.count)]
        if not all(fold.rows and fold.unit == 1 for fold in folds):
            return None
        return training_grams([form_gram(fold) for fold in folds], keep_digits=False)[0]

    def _counts(self, data: Dataset) -> Iterator[tuple[Numbers, Numbers]]:
        """How often each split trains on each row, and tests it. A bootstrap repeats rows."""
        for code in range(self.count):
            is_tested = np.asarray(self.codes == code)
            yield ~is_tested, is_tested
        for training, test in self.splits:
            yield counts_of(training, data.X.rows), counts_of(test, data.X.rows)


def falling(ridges: Numbers, lassos: Numbers) -> Numbers:
    """From the largest penalties down, each fit starts near its answer."""
    return np.lexsort((-lassos, -ridges))


def are_grams(data: Dataset, folds: int) -> bool:
    return folds_by_grams(Problem(data).question(SolverOptions()), folds)


def of_finite(data: Dataset) -> Problem:
    """No pass over a fold need meet every number."""
    if not (backend().all_finite(data.X) and backend().all_finite(View.of(data.Y))):
        raise NotFinite
    return Problem(data)


def suits_codes(data: Dataset, folds: int) -> bool:
    """Not if each of so many folds would keep a Gram, and those take more room than the data."""
    n = max(data.X.cols, 1)
    most = max(data.X.rows // n, _FREE_NUMBERS // n**2)
    return folds <= most or not are_grams(data, folds)


def _gram_of(data: Dataset, counts: Numbers) -> Gram:
    if counts.max() > 1:
        data = counted(data, counts)
    return grams_by_code(data, np.minimum(counts, 1).astype(np.int32) - 1, 1)[0]


def whole_gram(data: Dataset) -> Gram:
    """Accurate enough to solve from without the data, as a fold's is."""
    return grams_by_code(data, np.zeros(data.X.rows, np.int32), 1)[0]


def training_grams(folds: Sequence[Gram], keep_digits: bool = True) -> tuple[list[Gram], Gram]:
    """For each of two or more folds the sum of the others, and the sum of all.

    To subtract a fold from the total would lose the digits of whatever that fold dominates.
    """
    add = partial(Gram.merge, keep_digits=keep_digits)
    *before, total = accumulate(folds, add)
    after = list(accumulate(folds[:0:-1], add))[::-1]
    return [after[0], *map(add, before, after[1:]), before[-1]], total
