"""How the numpy passes cut their data into blocks, and when they must mute rows."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import tuning
from steepest._backend.matrix import Array, View


def part_of(values: Array | None, where: slice) -> Array | None:
    return None if values is None else values[where]


def column_groups(X: View) -> list[tuple[slice, View]]:
    """Wide data stored by columns, a few columns at a time. Other data give an empty list."""
    width = tuning.COLUMN_GROUP
    if X.by_rows or X.cols <= width or X.expansion is not None:
        return []
    return [(slice(j, j + width), X.take_columns(j, j + width)) for j in range(0, X.cols, width)]


def matvec_blocks(X: View, shift: Array | None, numbers: int) -> Iterator[tuple[slice, Array]]:
    if shift is not None:
        return ((rows, block - shift) for rows, block in X.blocks())
    is_plain = X.index is None and X.skips is None and X.expansion is None
    uncopied = is_plain and len(X.parts) == 1 and X.parts[0].dtype == np.float64
    least_rows = tuning.MIN_BLOCK_ROWS if X.by_rows else tuning.MATVEC_COLUMN_ROWS
    return X.blocks(numbers, least_rows) if uncopied else X.blocks()


def must_mute(X: View, weights: Array | None, sums: Array | float) -> bool:
    """Whether a row of weight zero may have overflowed. Muting costs a copy, so it comes second."""
    if weights is None or X.muting is not None:
        return False
    return not np.isfinite(sums).all() and not weights.all()
