"""A Gram for the training rows and for the test rows of each of a splitter's splits."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, check_cv

from steepest._backend import Numbers
from steepest._inputs.dataset import Dataset
from steepest._solvers.gram import Gram
from steepest._solvers.problem import Problem
from steepest._solvers.selection.folds import fold_grams, training_grams

Split = tuple[Any, Any]  # the indexes of the training rows and of the test rows

_FREE_NUMBERS = 1 << 20  # Grams may always take so many


def read_splitter(cv: Any) -> Any:
    """As `check_cv`, which also turns a generator into something that can be read twice."""
    if not (cv is None or isinstance(cv, Integral | Iterable) or hasattr(cv, "split")):
        raise TypeError("cv is not a number of folds, a splitter or a list of splits")
    return check_cv(cv)


class Folds:
    """Folds that partition the rows take one pass in all, and other splits about one each.

    `whole` is the problem of all the rows.
    """

    def __init__(self, data: Dataset, cv: Any, X: Any, y: Any, metadata: dict[str, Any]) -> None:
        rows, n = data.X.rows, data.X.cols
        # More folds would have Grams that take more room than the data.
        most = max(rows // n, _FREE_NUMBERS // n**2)
        self._data, self._splits = data, []
        self._pairs: list[tuple[Gram, Gram]] = []
        codes: Numbers | None
        if type(cv) is KFold and not cv.shuffle and cv.n_splits <= min(rows, most):
            codes, count = _consecutive_codes(rows, cv.n_splits), cv.n_splits
        else:
            self._splits = list(cv.split(X, y, **metadata))
            if not (count := len(self._splits)):
                raise ValueError("cv gave no splits; if it is a generator, it may be used up")
            codes = _partition_codes(self._splits, rows) if 1 < count <= most else None
        if codes is None:
            total = whole_gram(data)
        else:
            tests = fold_grams(data, codes, count)
            trainings, total = training_grams(tests)
            self._pairs = list(zip(trainings, tests, strict=True))
        self.whole = Problem(data, total)

    def __iter__(self) -> Iterator[tuple[Gram, Gram]]:
        """The training Gram and the test Gram of each split."""
        if self._pairs:
            return iter(self._pairs)
        return ((self._gram_of(train), self._gram_of(test)) for train, test in self._splits)

    def _gram_of(self, indexes: Any) -> Gram:
        """A row counts as often as it is listed, which in a bootstrap is more than once."""
        data, rows = self._data, self._data.X.rows
        counts = np.bincount(np.arange(rows)[indexes], minlength=rows)
        if counts.max() > 1:
            weights = counts.astype(np.float64)
            if data.weights is not None:
                weights *= data.weights
            data = Dataset(data.X, data.Y, weights)
        return fold_grams(data, np.minimum(counts, 1).astype(np.int32) - 1, 1)[0]


def whole_gram(data: Dataset) -> Gram:
    """Accurate enough to solve from without the data, as a fold's is."""
    return fold_grams(data, np.zeros(data.X.rows, np.int32), 1)[0]


def _consecutive_codes(rows: int, count: int) -> Numbers:
    """`KFold`'s folds, without its indexes: the first few have one row more."""
    folds = np.arange(count, dtype=np.int32)
    return np.repeat(folds, rows // count + (folds < rows % count))


def _partition_codes(splits: list[Split], rows: int) -> Numbers | None:
    """Each row's fold, if it is tested once and is a training row of every other split."""
    if sum(len(test) for _, test in splits) != rows:
        return None
    codes = np.full(rows, -1, np.int32)
    for fold, (train, test) in enumerate(splits):
        listed = np.zeros(rows, bool)
        listed[train] = listed[test] = True
        if len(train) + len(test) != rows or not listed.all():
            return None
        codes[test] = fold
    return codes if codes.min() >= 0 else None
