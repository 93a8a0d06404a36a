"""What the transformers share: the type of their output, and the pass that writes it."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from steepest._backend import Numbers, View, backend
from steepest._inputs.values import is_readable
from steepest.sklearn._validation import FLOAT32, FLOAT64, Samples, reading_once


class Transformer:
    """Each method that users call is ours, since what a parent delegates to varies by version."""

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to X of shape (m, n), and return it transformed."""
        may_change_x = not type(self).__module__.startswith("steepest.")  # a subclass's `fit`
        with nullcontext() if may_change_x or is_readable(X) else reading_once(X):
            return TransformerMixin.fit_transform(self, X, y, **fit_params)


def float_type(data: Samples) -> np.dtype[Any]:
    """Short floats stay as they are, and all else becomes float64."""
    return data.dtype if data.dtype.char in "ef" else FLOAT64


def write_out(data: Samples, view: View, order: Any, *maps: Any) -> tuple[Numbers, bool]:
    """`view` through the backend's affine map, in the matrix's type, and whether it is finite."""
    dtype = float_type(data)
    out = np.empty((view.rows, view.cols), np.promote_types(dtype, FLOAT32), order)
    finite = backend().affine(view, out, *[np.ascontiguousarray(p, FLOAT64) for p in maps])
    return out.astype(dtype, copy=False), finite


def mapped(data: Samples, *maps: Any) -> Numbers:
    """(X - shift) / divisor, perhaps times a factor plus an offset. Infinity is refused."""
    out, finite = write_out(data, data.X, data.X.order, *maps)
    if not finite:
        data.explain()
    return out
