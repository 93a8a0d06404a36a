"""Cross-validation from one Gram for each fold."""

from collections.abc import Sequence
from itertools import accumulate
from operator import add

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.double_double import exact_predict
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import product
from steepest._solvers.gram import Gram
from steepest._solvers.grams_by_code import grams_by_code


def fold_grams(data: Dataset, codes: Numbers, count: int) -> list[Gram]:
    """The Gram of the rows of each code below `count`, as accurate as a stream's.

    Rows of a negative code are left out. Raises NotFinite on NaN or infinity in the others.
    """
    return grams_by_code(data, codes, count)


def training_grams(folds: Sequence[Gram]) -> tuple[list[Gram], Gram]:
    """For each of two or more folds the sum of the others, and the sum of all.

    To subtract a fold from the total would lose the digits of whatever that fold dominates.
    """
    *before, total = accumulate(folds)
    after = list(accumulate(folds[:0:-1]))[::-1]
    return [after[0], *map(add, before, after[1:]), before[-1]], total


def held_out_errors(fold: Gram, thetas: Array) -> Array:
    """(L, k): the fold's weighted mean squared errors under (L, k, n + 1) slopes and intercepts.

    Each is the residuals' variance, as a sum of squares from the root, plus their squared mean.
    A fold without rows gives NaN.
    """
    n, (fits, k, _) = fold.features, thetas.shape
    if not fold.rows:
        return np.full((fits, k), np.nan)
    thetas = thetas.reshape(fits * k, n + 1)
    slopes, targets = thetas[:, :n], np.tile(np.arange(k), fits)
    root = fold.as_root()
    inside = product(root.matrix[:, :n], slopes.T) - root.matrix[:, n + targets]
    # The intercept cancels against the means of offset data, so that sum is exact.
    terms = np.column_stack([slopes, -np.eye(k)[targets], thetas[:, n]])
    mean = exact_predict(fold.shift[None], terms)[:, 0] + terms[:, :-1].dot(fold.offset)
    deviations = np.vstack([inside, root.corner[targets]]) / np.sqrt(fold.weight)
    errors: Array = np.square(deviations).sum(axis=0) + np.square(mean)
    return errors.reshape(fits, k)
