"""What `folds` asks for, and the training rows and test rows of a splitter's splits."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.arrays import as_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.input_table import read_table
from steepest._inputs.key_columns import is_name, key_names
from steepest._inputs.values import is_frame

# Some rows: a few runs of them in rising order, or else their indexes, which may repeat.
Side: TypeAlias = tuple[range, ...] | Numbers
Split: TypeAlias = tuple[Side, Side]  # the training rows and the test rows

MOST_FOLDS = 10_000
_MOST_RUNS = 8  # of one side
_FIRST_LOOK = 1024  # rows
_SEEDS = 1 << 32


class Splitting(NamedTuple):
    """Exactly one of the first four is given."""

    dealt: int | None = None  # the number of folds
    labels: Any = None  # or the name of their column
    splitter: Any = None  # or its splits
    leaves_one_out: bool = False
    seed: int = 0

    @classmethod
    def checked(cls, folds: Any, seed: Any) -> Self:
        if (seed := as_count(seed, "seed")) >= _SEEDS:
            raise ValueError(f"seed must be below 2**32, but is {seed}")
        if isinstance(folds, type):
            raise TypeError(f"folds is the class {folds.__name__}; call it to make a splitter")
        if _is_loo(folds) or _is_leave_one_out(folds):
            self = cls(leaves_one_out=True)
        elif _gives_splits(folds):
            self = cls(splitter=folds)
        elif hasattr(folds, "__len__") and getattr(folds, "ndim", 1) > 0:
            self = cls(labels=folds)
        elif isinstance(folds, int | float | np.number | np.ndarray):
            check_fold_limit(count := as_count(folds, "folds", least=2))
            return cls(dealt=count, seed=seed)
        else:
            raise TypeError(
                "folds must be a count, 'loo', a splitter, a list of (train, test) pairs, a label "
                f"for each row or a column's name, not {folds!r:.60}"
            )
        if seed:
            raise ValueError(
                "seed shuffles the rows only if folds is a count; a splitter has its own "
                "random_state"
            )
        return self

    def check_suits_chunks(self, kind: str) -> None:
        if self.leaves_one_out:
            raise ValueError(
                f"leave-one-out needs the rows in memory, so with {kind} give folds a count or a "
                "column of labels; if 'loo' is the name of that column, rename it"
            )
        if self.splitter is not None:
            raise TypeError(
                f"splits list rows by their positions, which {kind} does not have; give folds a "
                "count or a column of labels, or bring the rows into memory"
            )


def _is_loo(folds: Any) -> bool:
    return isinstance(folds, str) and folds == "loo"


def _is_leave_one_out(folds: Any) -> bool:
    kind = type(folds)
    return kind.__name__ == "LeaveOneOut" and kind.__module__.startswith("sklearn.")


def _is_splitter(folds: Any) -> bool:
    return callable(getattr(folds, "split", None)) and not isinstance(folds, str | bytes)


def _gives_splits(folds: Any) -> bool:
    if isinstance(folds, list | tuple):
        return bool(folds) and isinstance(folds[0], list | tuple)
    return _is_splitter(folds) or isinstance(folds, Iterator)


def check_fold_limit(count: int) -> None:
    if count > MOST_FOLDS:
        raise ValueError(f"there are {count:,} folds, and the limit is {MOST_FOLDS:,}")


def check_no_loo_column(folds: Any, X: Any) -> None:
    has_names = is_frame(X) or isinstance(X, Mapping)
    if _is_loo(folds) and has_names and "loo" in key_names(read_table(X)):
        raise ValueError(
            "folds='loo' could mean leave-one-out or the column 'loo'; write folds=['loo'] for "
            "the column's labels, or rename the column to leave one row out"
        )


def splits_of(splitter: Any, data: Dataset, X: Any, y: Any) -> list[Split]:
    """A splitter counts the rows that the user gave, and the result counts those of `data`."""
    rows = data.X.rows if data.kept is None else len(data.kept)
    pairs = _ask(splitter, data, X, y, rows) if _is_splitter(splitter) else splitter
    splits = read_splits(_limited(pairs), rows)
    if not splits:
        raise ValueError("folds gave no splits; if it is a generator, it may be used up")
    if (kept := data.kept) is not None:
        before = np.append(0, np.cumsum(kept))
        splits = [(_kept(a, kept, before), _kept(b, kept, before)) for a, b in splits]
    return splits


def _ask(splitter: Any, data: Dataset, X: Any, y: Any, rows: int) -> Iterator[Any]:
    name = type(splitter).__name__
    if (labelled := len(getattr(splitter, "test_fold", range(rows)))) != rows:
        raise ValueError(f"X has {rows} rows, but the test_fold of {name} has {labelled}")
    if y is None or is_name(y) or np.shape(y)[:1] != (rows,):  # it names its columns
        y = np.full((rows, *data.target_shape), np.nan)
        y[slice(None) if data.kept is None else data.kept] = data.Y
    try:
        yield from splitter.split(X if hasattr(X, "shape") else np.empty((rows, 0)), y)
    except (ValueError, TypeError) as error:
        if "groups" not in str(error) and "Group" not in name:
            raise
        raise ValueError(
            f"{name} needs groups: pass their labels as folds, to hold out each group in turn, or "
            "pass folds=splitter.split(X, y, groups)"
        ) from error


def _limited(pairs: Iterable[Any]) -> Iterator[Any]:
    for count, pair in enumerate(pairs):
        if count == MOST_FOLDS:
            raise ValueError(f"folds gives more splits than the limit, which is {MOST_FOLDS:,}")
        yield pair


def read_splits(pairs: Iterable[Any], rows: int) -> list[Split]:
    """Each side may be indexes or a mask, as in numpy."""
    splits = []
    for j, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise TypeError(f"split {j} must be a (train, test) pair, not {pair!r:.60}")
        training, test = pair
        splits.append((_read_side(training, rows, j), _read_side(test, rows, j)))
    return splits


def _read_side(given: Any, rows: int, split: int) -> Side:
    listed = np.arange(rows)[given] if isinstance(given, slice) else np.asarray(given)
    if listed.ndim != 1 or (listed.size and listed.dtype.kind not in "biu"):
        raise TypeError(f"each side of split {split} must list row numbers, not {given!r:.60}")
    if listed.dtype == bool:
        if len(listed) != rows:
            raise IndexError(f"X has {rows} rows, but a mask of split {split} has {len(listed)}")
        listed = np.flatnonzero(listed)
    if not len(listed):
        return ()
    rises = bool((listed[1:] > listed[:-1]).all())
    low, high = map(int, (listed[0], listed[-1]) if rises else (listed.min(), listed.max()))
    if low < -rows or high >= rows:
        row = high if high >= rows else low
        raise IndexError(f"split {split} lists row {row}, but X has {rows} rows")
    if rises and low >= 0 and high - low + 1 == len(listed):
        return (range(low, high + 1),)
    listed = listed.astype(np.intp, copy=listed.base is not None)  # its owner may be reshuffled
    if low < 0 or not rises:
        return listed % rows if low < 0 else listed
    # The first few rows of a shuffled side show that it has many runs.
    for some in (listed[:_FIRST_LOOK], listed):
        if len(jumps := np.flatnonzero(np.diff(some) > 1)) >= _MOST_RUNS:
            return listed
    return tuple(range(run[0], run[-1] + 1) for run in np.split(listed, jumps + 1))


def _kept(side: Side, kept: Numbers, before: Numbers) -> Side:
    """`before` has the number of kept rows before each row, and before the end."""
    if isinstance(side, tuple):
        return tuple(range(before[run.start], before[run.stop]) for run in side)
    places: Numbers = before[side[kept[side]]]
    return places


def size_of(side: Side) -> int:
    return sum(map(len, side)) if isinstance(side, tuple) else len(side)


def mark(side: Side, marks: Numbers, value: int) -> None:
    for rows in (slice(r.start, r.stop) for r in side) if isinstance(side, tuple) else [side]:
        marks[rows] = value


def counts_of(side: Side, rows: int) -> Numbers:
    """How often it lists each row."""
    if not isinstance(side, tuple):
        return np.bincount(side, minlength=rows)
    counts = np.zeros(rows, np.intp)
    mark(side, counts, 1)
    return counts
