"""Arguments by scikit-learn's rules, without its pass over the data or its cost per call.

The readers raise on all that the solvers do not take. An estimator with a parent class wraps them
in `attempt`, and leaves the parent to handle such input or to reject it in its own words.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
import sklearn
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from steepest._backend import Array, DesignMatrix, Numbers, View
from steepest._inputs import arrays, frames
from steepest._inputs.dataset import Dataset
from steepest._inputs.values import is_readable, is_sparse, unmasked

Result = TypeVar("Result")

VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))  # of scikit-learn

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Matrix(NamedTuple):
    view: View
    dtype: np.dtype[Any]  # of the array that scikit-learn would make of it
    names: list[str] | None = None


def are_flags(*values: object) -> bool:
    return {bool, np.bool_}.issuperset(map(type, values))


def is_nonnegative(value: Any) -> bool:
    return isinstance(value, (float, Real)) and 0 <= float(value) < math.inf


def is_integer_or_none(value: Any, least: float = -math.inf) -> bool:
    return value is None or (isinstance(value, Integral) and int(value) >= least)


def is_seed(value: Any) -> bool:
    if isinstance(value, Integral):
        return 0 <= int(value) < 2**32
    return value is None or isinstance(value, np.random.RandomState)


def attempt(read: Callable[..., Result], *arguments: Any) -> Result | None:
    try:
        return read(*arguments)
    except (TypeError, ValueError):
        return None


def read_matrix(X: Any) -> Matrix:
    """Dense real numbers, not yet checked for NaN."""
    if is_readable(X) and X.ndim == 2 and X.size:
        return Matrix(View((X,), *X.shape), X.dtype)
    names = None
    if hasattr(type(X), "columns"):
        names = _feature_names(X)
        if (block := frames.single_block(X)) is not None:
            return Matrix(View((block,), *block.shape), block.dtype, names)
        if not _has_sparse_columns(X) and (found := attempt(frames.as_matrix, X, "X")):
            return Matrix(found[0], _frame_type(X, found[0]), names)
    array = check_array(unmasked(X), ensure_all_finite=False, input_name="X")
    if not isinstance(array, np.ndarray):
        raise TypeError(f"X must be in main memory, as a numpy array is, not a {type(X).__name__}")
    return Matrix(arrays.as_matrix(array)[0], array.dtype.newbyteorder("="), names)


def read_features(X: Any) -> Matrix:
    """As `read_matrix`, for those that only make passes over X, so that it may be sparse."""
    if type(X) is np.ndarray or not is_sparse(X):
        return read_matrix(X)
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, but has shape {X.shape}")
    return Matrix(arrays.as_features(X)[0], X.dtype)


def _has_sparse_columns(frame: Any) -> bool:
    return hasattr(type(frame), "sparse") and any(hasattr(t, "fill_value") for t in frame.dtypes)


def _feature_names(frame: Any) -> list[str] | None:
    columns = getattr(frame, "column_names" if hasattr(type(frame), "column_names") else "columns")
    labels = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    kinds = set(map(type, labels))
    if str not in kinds:
        return None
    if len(kinds) > 1:
        raise TypeError("the column names of X must all be strings, or none of them")
    if len(set(labels)) < len(labels):
        raise ValueError("X has columns of the same name")
    return labels


def _frame_type(frame: Any, view: View) -> np.dtype[Any]:
    if all(part.dtype != FLOAT32 for part in view.parts):
        return FLOAT64
    declared = list(getattr(frame, "dtypes", [None]))
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in declared):
        return np.result_type(*set(declared))
    if hasattr(frame, "iloc"):  # pandas' extension types all become float64
        return FLOAT64
    return np.result_type(*{part.dtype for part in view.parts})


def read_weights(weights: Any, rows: int) -> Array | None:
    if weights is None:
        return None
    array = arrays.as_numbers(weights, "sample_weight")
    if array.ndim > 1:
        raise ValueError(f"sample_weight must be 1-D or a number, but has shape {array.shape}")
    checked = arrays.as_weights(
        array if array.ndim else np.full(rows, array), rows, "sample_weight"
    )
    if not checked.any():
        raise ValueError("sample_weight must contain at least one non-zero weight")
    return checked


def read_samples(X: Any, y: Any, weights: Any, sparse: bool = False) -> tuple[Matrix, Dataset]:
    matrix = read_features(X) if sparse else read_matrix(X)
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    rows = matrix.view.rows
    targets = arrays.as_targets(y, rows)
    return matrix, Dataset(matrix.view, targets, read_weights(weights, rows))


def record_features(estimator: Any, matrix: Matrix) -> None:
    estimator.n_features_in_ = matrix.view.cols
    if matrix.names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(matrix.names, object)


def check_features(estimator: Any, matrix: Matrix, X: Any) -> None:
    """scikit-learn's warning or error, if the columns are not those seen by `fit`."""
    fitted = getattr(estimator, "feature_names_in_", None)
    names = None if fitted is None else list(fitted)
    if names != matrix.names or getattr(estimator, "n_features_in_", 0) != matrix.view.cols:
        validate_data(estimator, X, reset=False, skip_check_array=True)


def check_finite(estimator: Any, matrix: Matrix, name: str = "X", allow_nan: bool = False) -> None:
    """scikit-learn's error, with the row and column added. Call it once a pass has shown cause."""
    view = matrix.view
    try:
        values = view.parts[0][:, 0] if name == "y" and view.cols == 1 else view
        arrays.check_finite(values, name, tuple(matrix.names or ()), allow_nan)
    except ValueError as place:
        owner = type(estimator).__name__
        try:
            for part in _stored_numbers(view):
                assert_all_finite(part, allow_nan=allow_nan, estimator_name=owner, input_name=name)
        except ValueError as error:
            raise ValueError(f"{error}\nThe first: {place}.") from None


def _stored_numbers(view: View) -> Sequence[Numbers]:
    if isinstance(view, DesignMatrix):
        return [block.entries()[2] for block in view.sparse]
    return view.parts


def reject_not_finite(
    estimator: Any, matrix: Matrix, data: Dataset | None = None, allow_nan: bool = False
) -> NoReturn:
    """Say why a fit met NaN or infinity."""
    check_finite(estimator, matrix, allow_nan=allow_nan)
    if data is not None:
        check_finite(estimator, Matrix(View.of(data.Y), data.Y.dtype), "y")
    raise ValueError("the data contain NaN or infinity, or are too large for float64") from None
