"""A Polars series of structs, which is what `map_batches` hands to `predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest._backend import Array

_MADE_UP_ROWS = 2  # Polars learns a function's type by calling it on so many equal rows


def is_struct(value: Any) -> bool:
    """Judged without importing Polars."""
    return type(value).__name__ == "Series" and type(value.dtype).__name__ == "Struct"


def predict_struct(predict: Callable[[Any], Array], batch: Any, targets: int) -> Array:
    """(m, k), with the fields as the columns. A query may send a batch of no rows."""
    if not len(batch):
        return np.empty((0, targets))
    try:
        return predict(batch.struct.unnest())
    except ValueError as error:
        if len(batch) == _MADE_UP_ROWS and batch[0] == batch[1]:
            error.add_note(
                "Polars may have made these rows up, to learn the type of the result. Give "
                "map_batches return_dtype=pl.Float64, or pl.Array(pl.Float64, k) for k targets."
            )
        raise
