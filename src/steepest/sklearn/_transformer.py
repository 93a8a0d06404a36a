"""What the transformers share: the type of their output, and the pass that writes it."""

from typing import Any

import numpy as np

from steepest._backend import Numbers, View, backend
from steepest.sklearn._validation import FLOAT32, FLOAT64, Matrix, check_finite


def float_type(matrix: Matrix) -> np.dtype[Any]:
    """Short floats stay as they are, and all else becomes float64."""
    return matrix.dtype if matrix.dtype.char in "ef" else FLOAT64


def write_out(matrix: Matrix, view: View, order: Any, *maps: Any) -> tuple[Numbers, bool]:
    """`view` through the backend's affine map, in the matrix's type, and whether it is finite."""
    dtype = float_type(matrix)
    out = np.empty((view.rows, view.cols), np.promote_types(dtype, FLOAT32), order)
    finite = backend().affine(view, out, *(np.ascontiguousarray(p, FLOAT64) for p in maps))
    return out.astype(dtype, copy=False), finite


def mapped(scaler: Any, matrix: Matrix, *maps: Any) -> Numbers:
    """(X - shift) / divisor, perhaps times a factor plus an offset. Infinity is refused."""
    out, finite = write_out(matrix, matrix.view, "C" if matrix.view.by_rows else "F", *maps)
    if not finite:
        check_finite(scaler, matrix, allow_nan=True)
    return out
