"""Which rows form each fold: dealt at random, or as the user labels them."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steepest._backend import Array, Numbers
from steepest._inputs.arrays import as_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.key import Key

MOST_FOLDS = 10_000
_DECK = 4096  # about so many labels are shuffled, however many rows there are


def fold_count(folds: Any) -> int | None:
    """None if `folds` gives labels, or names their column."""
    splits = isinstance(folds, list | tuple) and folds and isinstance(folds[0], list | tuple)
    if hasattr(folds, "__len__") and getattr(folds, "ndim", 1) > 0 and not splits:
        return None
    if not isinstance(folds, int | float | np.number | np.ndarray):
        raise TypeError(
            f"folds must be a count, a label for each row or a column's name, not {folds!r:.60}"
        )
    count = as_count(folds, "folds", least=2)
    check_fold_limit(count)
    return count


def check_fold_limit(count: int) -> None:
    if count > MOST_FOLDS:
        raise ValueError(f"there are {count:,} folds, and the limit is {MOST_FOLDS:,}")


def check_rows_suffice(count: int, rows: int) -> None:
    if count > rows:
        raise ValueError(f"{count:,} folds need as many rows, but there are {rows:,} to fit")


def labelled_folds(data: Dataset) -> Key:
    """The folds that have a row which counts, in the sorted order of their labels."""
    key, *others = data.keys_of("folds")
    if others:
        raise ValueError(f"folds must be one column of labels, not {len(others) + 1}")
    return key.compact(data.weights).in_order()


def deal(rows: int, count: int, weights: Array | None = None) -> Numbers:
    """A random fold for each row, with sizes that differ by at most 1, the larger ones first.

    To shuffle every row would take longer than a fit. So one deck is shuffled, and then dealt again
    and again, each time from a random cut. Rows of weight zero take no card.
    """
    if weights is not None and not weights.all():
        codes = np.zeros(rows, np.int32)
        codes[weights > 0] = deal(int(np.count_nonzero(weights)), count)
        return codes
    random = np.random.RandomState(0)  # whose numbers numpy promises never to change
    size = count * -(-_DECK // count)
    rounds, rest = divmod(rows, size)
    last = random.permutation(np.arange(rest, dtype=np.int32) % count)
    if not rounds:
        return last
    deck = random.permutation(np.arange(size, dtype=np.int32) % count)
    cuts = sliding_window_view(np.tile(deck, 2), size)[random.randint(size, size=rounds)]
    return np.append(cuts, last)
