"""From scikit-learn's `cv` to folds."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from sklearn.model_selection import KFold, check_cv

from steepest._inputs.dataset import Dataset
from steepest._inputs.splits import read_splits
from steepest._solvers.selection.folds import Folds, consecutive_codes, suits_codes


def read_splitter(cv: Any) -> Any:
    """As `check_cv`, which also turns a generator into something that can be read twice."""
    if not (cv is None or isinstance(cv, Integral | Iterable) or hasattr(cv, "split")):
        raise TypeError("cv is not a number of folds, a splitter or a list of splits")
    return check_cv(cv)


def folds_of(data: Dataset, cv: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Folds:
    rows = data.X.rows
    is_plain = type(cv) is KFold and not cv.shuffle and cv.n_splits <= rows
    if is_plain and suits_codes(data, cv.n_splits):
        return Folds.of_codes(data, consecutive_codes(rows, cv.n_splits), cv.n_splits)  # no indexes
    if not (splits := read_splits(cv.split(X, y, **metadata), rows)):
        raise ValueError("cv gave no splits; if it is a generator, it may be used up")
    return Folds.of_splits(data, splits)
