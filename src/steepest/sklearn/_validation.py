"""Arguments by scikit-learn's rules, without its pass over the data or its cost per call.

The readers raise on all that the solvers do not take. An estimator with a parent class wraps them
in `attempt`, and leaves the parent to handle such input or to reject it in its own words.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral, Real
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
import sklearn
from narwhals import dependencies
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from steepest._backend import Array, DesignMatrix, Numbers, View
from steepest._errors import NotInMemory
from steepest._inputs import arrays, frames
from steepest._inputs.matrix_reader import NO_VALUES, Matrix
from steepest._inputs.read import NO_TARGET, Reader, read
from steepest._inputs.values import Names, is_readable, is_sparse, refuse_source, unmasked

Result = TypeVar("Result")

VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))  # of scikit-learn

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

_FLAG_TYPES = frozenset({bool, np.bool_})


def are_flags(*values: object) -> bool:
    return _FLAG_TYPES.issuperset(map(type, values))


def is_nonnegative(value: Any) -> bool:
    return isinstance(value, (float, Real)) and 0 <= float(value) < math.inf


def is_integer_or_none(value: Any, least: float = -math.inf) -> bool:
    return value is None or (isinstance(value, Integral) and int(value) >= least)


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def is_share(value: Any) -> bool:
    return is_nonnegative(value) and value <= 1


def is_one_of(value: Any, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


def is_seed(value: Any) -> bool:
    if value is None or isinstance(value, np.random.RandomState):
        return True
    return isinstance(value, Integral) and 0 <= int(value) < 2**32


def attempt(reading: Callable[..., Result], *arguments: Any) -> Result | None:
    try:
        return reading(*arguments)
    except NotInMemory:  # which no parent takes, or explains
        raise
    except (TypeError, ValueError):
        return None


class Samples(Matrix):
    """A `Matrix` whose errors are scikit-learn's, with the row and column added."""

    dtype: np.dtype[Any]  # of the array that scikit-learn would make of X
    owner: type  # the estimator's class
    allow_nan = False

    def explain(self) -> None:
        self._check_finite(self.X, "X", self.names)
        if self.Y.size:
            self._check_finite(View.of(self.Y), "y", None)

    def fail(self) -> NoReturn:
        self.explain()
        raise ValueError("the data contain NaN or infinity, or are too large for float64") from None

    def _check_finite(self, view: View, name: str, names: Names) -> None:
        values = view.parts[0][:, 0] if name == "y" and view.cols == 1 else view
        try:
            arrays.check_finite(values, name, names, self.allow_nan)
        except ValueError as place:
            wording = {"estimator_name": self.owner.__name__, "input_name": name}
            try:
                for part in _stored_numbers(view):
                    assert_all_finite(part, allow_nan=self.allow_nan, **wording)
            except ValueError as error:
                raise ValueError(f"{error}\nThe first: {place}.") from None

    def without_unit(self) -> Self:
        """With weights of an ordinary size, for an objective that only their ratios enter."""
        ordinary = self.ordinary
        return self if ordinary is self else self._with_weights(ordinary.weights)


class SampleReader(Reader[Samples]):
    """It follows scikit-learn's rules for names and types. X is not yet checked for NaN."""

    def __init__(self, *, sparse: bool) -> None:
        self._takes_sparse = sparse

    def read_plain(self, X: Any, y: Any, weights: Any) -> Samples:
        if is_readable(X) and X.ndim == 2 and X.size:
            view, dtype, names = View((X,), len(X), X.shape[1]), X.dtype, None
        elif self._takes_sparse and is_sparse(X):
            view, dtype, names = _read_sparse(X)
        else:
            view, dtype, names = _READ_DENSE.get()(X)
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        data = Samples(view, NO_VALUES if y is NO_TARGET else arrays.as_targets(y, view.rows))
        data.dtype, data.names = dtype, names
        if weights is not None:
            data.weights = _read_weights(weights, view.rows)
        return data


_DENSE, _DENSE_OR_SPARSE = SampleReader(sparse=False), SampleReader(sparse=True)


def read_samples(
    estimator: Any, X: Any, y: Any = NO_TARGET, weights: Any = None, sparse: bool = False
) -> Samples:
    """`sparse` is for those that only make passes over X."""
    data = read(_DENSE_OR_SPARSE if sparse else _DENSE, X, y, weights)
    data.owner = type(estimator)
    return data


def read_if_dense(estimator: Any, X: Any) -> Samples | None:
    """None for what a parent takes or rejects. Sparse X is not worth wording an error for."""
    return None if is_sparse(X) else attempt(read_samples, estimator, X)


def _read_dense(X: Any) -> tuple[View, np.dtype[Any], Names]:
    refuse_source(X, "X")
    names = None
    if hasattr(type(X), "columns"):
        names = _feature_names(X)
        if (whole := frames.read_whole(X)) is not None:
            return whole, _frame_type(X, whole), names
        if not _has_sparse_columns(X) and (found := attempt(frames.as_matrix, X, "X")):
            return found, _frame_type(X, found), names
    array = check_array(unmasked(X), ensure_all_finite=False, input_name="X")
    if not isinstance(array, np.ndarray):
        raise TypeError(f"X must be in main memory, as a numpy array is, not a {type(X).__name__}")
    return arrays.as_matrix(array), array.dtype.newbyteorder("="), names


_READ_DENSE: ContextVar[Callable[[Any], tuple[View, np.dtype[Any], Names]]]
_READ_DENSE = ContextVar("read_dense", default=_read_dense)


@contextmanager
def reading_once(X: Any) -> Iterator[None]:
    """Within this, X is converted only once, so it must not change.

    To convert a list or a wide frame costs more than a pass, and `fit_transform` would do it twice.
    """
    converted = cache(partial(_read_dense, X))
    token = _READ_DENSE.set(lambda given: converted() if given is X else _read_dense(given))
    try:
        yield
    finally:
        _READ_DENSE.reset(token)


def _read_sparse(X: Any) -> tuple[View, np.dtype[Any], Names]:
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, but has shape {X.shape}")
    return arrays.as_features(X), X.dtype, None


def _has_sparse_columns(frame: Any) -> bool:
    return hasattr(type(frame), "sparse") and any(hasattr(t, "fill_value") for t in frame.dtypes)


def _feature_names(frame: Any) -> Names:
    columns = getattr(frame, "column_names" if hasattr(type(frame), "column_names") else "columns")
    if dependencies.is_polars_dataframe(frame):  # whose names are always distinct strings
        return tuple(columns)
    labels = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    kinds = set(map(type, labels))
    if str not in kinds:
        return None
    if len(kinds) > 1:
        raise TypeError("the column names of X must all be strings, or none of them")
    if len(set(labels)) < len(labels):
        raise ValueError("X has columns of the same name")
    return tuple(labels)


def _frame_type(frame: Any, view: View) -> np.dtype[Any]:
    if all(part.dtype != FLOAT32 for part in view.parts):
        return FLOAT64
    if not hasattr(frame, "iloc"):
        return np.result_type(*{part.dtype for part in view.parts})
    declared = set(frame.dtypes.tolist())
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in declared):
        return np.result_type(*declared)
    return FLOAT64  # as all of pandas' extension types become


def _read_weights(weights: Any, rows: int) -> Array:
    array = arrays.as_numbers(weights, "sample_weight")
    if array.ndim > 1:
        raise ValueError(f"sample_weight must be 1-D or a number, but has shape {array.shape}")
    checked = arrays.as_weights(
        array if array.ndim else np.full(rows, array), rows, "sample_weight"
    )
    if not checked.any():
        raise ValueError("sample_weight must contain at least one non-zero weight")
    return checked


def record_features(estimator: Any, data: Samples) -> None:
    estimator.n_features_in_ = data.X.cols
    if data.names is None:
        estimator.__dict__.pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(data.names, object)


def check_features(estimator: Any, data: Samples, X: Any) -> None:
    """scikit-learn's warning or error, if the columns are not those seen by `fit`."""
    fitted = getattr(estimator, "feature_names_in_", None)
    names = None if fitted is None else tuple(fitted)
    if names != data.names or getattr(estimator, "n_features_in_", 0) != data.X.cols:
        validate_data(estimator, X, reset=False, skip_check_array=True)


def _stored_numbers(view: View) -> Sequence[Numbers]:
    if isinstance(view, DesignMatrix):
        return [block.entries()[2] for block in view.sparse]
    return view.parts
