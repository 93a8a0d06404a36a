"""A stack of g matrices as one matrix whose rows lie in g equal groups."""

from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.values import is_frame


def as_stack(X: Any) -> Numbers | None:
    """X as an array, if it has three axes."""
    has_items = isinstance(X, list | tuple) and X
    if has_items and np.ndim(X[0]) == np.ndim(X[-1]) == 2 and not is_frame(X[0]):
        X = np.array(X)
    return np.asanyarray(X) if getattr(X, "ndim", None) == 3 else None


def unstacked(values: Any, shape: tuple[int, ...], name: str) -> Numbers:
    """With its first two axes as one. That is a view, unless the strides forbid it."""
    array: Numbers = np.asanyarray(values)
    if array.shape[:2] != shape[:2]:
        raise ValueError(
            f"X is a stack of shape {shape}, so {name} must have the shape {shape[:2]}, not "
            f"{array.shape}"
        )
    return array.reshape(shape[0] * shape[1], *array.shape[2:])
