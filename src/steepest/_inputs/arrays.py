"""Arrays, frames and scalars as checked arguments. Clean input is not copied or scanned.

`frames` loads narwhals, so it is imported only once a frame has been seen.
"""

import math
import operator
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, Sparse, View
from steepest._inputs.values import (
    Names,
    as_real_array,
    check_not_empty,
    float16_eps,
    is_frame,
    is_readable,
    is_sparse,
    is_xarray,
    place,
)

_FLOAT64 = np.dtype(np.float64)


def as_numbers(value: Any, name: str) -> Numbers:
    """An aligned array of a type that the passes read."""
    if is_readable(value):
        return value
    if is_frame(value):
        from steepest._inputs import frames

        return frames.as_numbers(value, name)
    return as_real_array(value, name)


def bare_view(X: Any) -> View | None:
    """Of an array that the passes read as it is, else None. 1-D input is one column."""
    if not (is_readable(X) and X.size):
        return None
    if X.ndim == 2:
        return View((X,), len(X), X.shape[1])
    return View((X[:, None],), len(X), 1) if X.ndim == 1 else None


def matrix_names(X: Any, name: str = "X") -> Names:
    """Those of a frame's columns. They are slow to list, so `as_matrix` leaves them."""
    if not is_frame(X):
        return None
    from steepest._inputs import frames

    return frames.matrix_names(X, name)


def as_matrix(X: Any, name: str = "X") -> View:
    """A numeric matrix. 1-D input is one column."""
    if (bare := bare_view(X)) is not None:
        return bare
    if is_frame(X):
        from steepest._inputs import frames

        return frames.as_matrix(X, name)
    array = as_numbers(X, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, but has shape {array.shape}")
    view = View.of(array)
    check_not_empty(view.rows, view.cols, name)
    view.eps = float16_eps(X)
    return view


def as_features(X: Any, name: str = "X") -> View:
    """As `as_matrix`, for those that only make passes over X, so that it may be sparse."""
    if type(X) is np.ndarray or not is_sparse(X):
        return as_matrix(X, name)
    view = read_sparse(X, name)
    check_not_empty(view.rows, view.cols, name)
    return view


def as_targets(y: Any, rows: int, name: str = "y") -> Numbers:
    """(m,) or (m, k)."""
    if is_readable(y) and y.shape == (rows,):
        return y
    array = as_numbers(y, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, but has shape {array.shape}")
    if len(array) != rows:
        raise ValueError(f"X has {rows} rows, but {name} has {len(array)}")
    check_not_empty(1, array.shape[-1] if array.ndim == 2 else 1, name)
    return array


def as_column(y: Any, rows: int, name: str = "y") -> Numbers:
    """(m,), also from (m, 1)."""
    if is_readable(y) and y.shape == (rows,):
        return y
    array = as_targets(y, rows, name)
    if array.size != rows:
        raise ValueError(f"{name} must have one column, but has shape {array.shape}")
    return array if array.ndim == 1 else array[:, 0]


def as_weights(weights: Any, rows: int, name: str = "weights") -> Array:
    """Contiguous, finite and not negative."""
    array = np.ascontiguousarray(as_column(weights, rows, name), np.float64)
    if not (array.min(initial=0) >= 0 and array.max(initial=0) < np.inf):
        refuse_weights(array, name)
    return array


def refuse_weights(weights: Array, name: str = "weights") -> NoReturn:
    """Name one that is not finite, or else one that is negative."""
    check_finite(weights, name)
    row = int(weights.argmin())
    raise ValueError(f"{name} must not be negative, but row {row} has {weights[row]:g}") from None


def as_coefficients(w: Any, count: int, name: str = "w") -> Array:
    """Contiguous (n,), also from a row, a column or a scalar."""
    if type(w) is np.ndarray and w.shape == (count,) and w.dtype is _FLOAT64 and w.flags.carray:
        return w
    array = as_numbers(w, name)
    if array.size != count or max(array.shape, default=1) != count:
        raise ValueError(f"X has {count} columns, but {name} has shape {array.shape}")
    return np.ascontiguousarray(array.reshape(count), np.float64)


def as_number(value: Any, name: str) -> float:
    if not isinstance(value, float):
        array = as_numbers(value, name)
        if array.size != 1:
            raise ValueError(f"{name} must be a single number, but has shape {array.shape}")
        value = float(array.item())
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return value  # type: ignore[no-any-return]


def as_nonnegative(value: Any, name: str) -> float:
    if type(value) is float and 0 <= value < math.inf:
        return value
    number = as_number(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number:g}")
    return number


def as_level(level: Any) -> float:
    """A confidence level."""
    number = as_number(level, "level")
    if not 0 < number < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, but is {number:g}")
    if number < 0.5:
        raise ValueError(
            f"level is the chance that an interval covers the truth, so it must be at least 0.5. "
            f"For an alpha of {number:g}, pass {1 - number:.15g}"
        )
    return number


def as_count(value: Any, name: str, least: int = 0) -> int:
    """An integer; a whole float such as 1e4 will do."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, but is {count}")
    return count


def check_finite(
    data: View | Numbers,
    name: str,
    names: Names = None,
    allow_nan: bool = False,
    among: Numbers | bool = True,
) -> None:
    """Name the first NaN or infinity in the rows that `among` masks.

    A full scan, so call it only once a sum has shown one.
    """
    flat = isinstance(data, np.ndarray) and data.ndim == 1
    view = data if isinstance(data, View) else View.of(data)
    if isinstance(view, DesignMatrix):
        found = _not_finite_stored(view, allow_nan, among)
    else:
        found = _not_finite_entry(view, allow_nan, among)
    if found is not None:
        row, column, value = found
        what = "NaN" if np.isnan(value) else f"{value}"
        where = (row,) if flat else (row, column)
        raise ValueError(f"{name} contains {what}{place(where, names)}") from None


def _not_finite_entry(
    view: View, allow_nan: bool, among: Numbers | bool
) -> tuple[int, int, float] | None:
    for rows, block in view.blocks():
        bad = np.isinf(block) if allow_nan else ~np.isfinite(block)
        if isinstance(among, np.ndarray):
            bad &= among[rows, None]
        if bad.any():
            row, column = np.argwhere(bad)[0]
            return rows.start + row, column, block[row, column]
    return None


def check_aligned(X: Any, **others: Any) -> None:
    """Rows are matched by position, so indexes that disagree are a mistake."""
    if type(X) is not np.ndarray or others.get("weights") is not None:
        by_name = isinstance(X, Mapping) and not is_sparse(X)  # the DOK format is a dict
        columns = {f"X[{k!r}]": v for k, v in X.items()} if by_name else {"X": X}
        check_indexes(columns | others)


def check_indexes(data: Mapping[str, Any]) -> None:
    indexes = {name: at for name, value in data.items() if (at := _index_of(value)) is not None}
    if len(indexes) < 2:
        return
    first, *others = indexes
    for name in others:
        index = indexes[name]
        if len(index) == len(indexes[first]) and not _same_labels(index, indexes[first]):
            raise ValueError(
                f"the indexes of {first} and {name} disagree; align them, as with "
                f"{name}.loc[{first}.index], or pass {name}.to_numpy() to match rows by position"
            )


def _index_of(data: Any) -> Any:
    """The pandas index that labels the rows, or None."""
    if data is None or type(data) is np.ndarray:
        return None
    if is_xarray(data):
        return data.indexes.get(data.dims[0]) if data.dims else None
    index = getattr(data, "index", None)
    return index if hasattr(index, "equals") else None


def _same_labels(a: Any, b: Any) -> bool:
    """Whatever types hold them: to pandas, an int64 index never equals an Int64 one."""
    if a.equals(b):
        return True
    if a.nlevels != b.nlevels:
        return False
    levels = ((a.get_level_values(k), b.get_level_values(k)) for k in range(a.nlevels))
    return all(
        np.array_equal(ours.isna(), theirs.isna())
        and ours.dropna().astype(object).equals(theirs.dropna().astype(object))
        for ours, theirs in levels
    )


# SciPy's sparse matrices and arrays. The caller's data never change.


def read_sparse(X: Any, name: str = "X", as_row: bool = False) -> DesignMatrix:
    """Canonical CSR of floats is read in place. 1-D input is a column or, with `as_row`, a row."""
    if X.ndim > 2:
        raise ValueError(f"{name} must be 1-D or 2-D, but has shape {X.shape}")
    if X.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {X.dtype}")
    if X.ndim == 1:
        X = X.tocoo().reshape((1, X.shape[0]) if as_row else (X.shape[0], 1))
    csr = X.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy() if csr is X else csr
        csr.check_format()
        csr.sum_duplicates()  # in the type of X, as `toarray` sums them
    rows, cols = csr.shape
    indptr, indices = _contiguous(csr.indptr), _contiguous(csr.indices[: csr.nnz])
    if not are_below(indices, cols):
        raise ValueError(f"{name} has {cols} columns, but stores a number outside them")
    with np.errstate(over="ignore"):
        data = _contiguous(csr.data[: csr.nnz], np.float32 if X.dtype.char == "f" else np.float64)
    return DesignMatrix(View.of(np.empty((rows, 0))), [Sparse(indptr, indices, data, cols)])


def are_below(indices: Numbers, stop: int) -> bool:
    """SciPy takes its indices on trust. Read as unsigned, a negative one is too large as well."""
    return not len(indices) or bool(indices.view(f"u{indices.itemsize}").max() < stop)


def _contiguous(values: Numbers, dtype: Any = None) -> Numbers:
    return np.require(values, dtype, ("C", "A"))


def _not_finite_stored(
    X: DesignMatrix, allow_nan: bool, among: Numbers | bool
) -> tuple[int, int, float] | None:
    """The row, column and value of the first NaN or infinity, in the rows that `among` masks."""
    is_bad = np.isinf if allow_nan else lambda values: ~np.isfinite(values)
    suspect = np.zeros(X.rows, bool)
    for rows, dense in X.dense.blocks() if X.dense.cols else ():
        suspect[rows] = is_bad(dense).any(axis=1)
    for block in X.sparse:
        i, _, values = block.entries()
        suspect[i[is_bad(values)]] = True
    suspect &= among
    if not suspect.any():
        return None
    row = int(suspect.argmax())
    values = X.block(slice(row, row + 1))[0]
    column = int(is_bad(values).argmax())
    return row, column, values[column]
