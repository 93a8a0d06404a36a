"""Between a `DesignMatrix` of numbers and codes, and the columns that it stands for."""

from collections.abc import Sequence

import numpy as np

from steepest._backend.design_matrix import Categorical, DesignMatrix
from steepest._backend.matrix import Array, Numbers, View

# Up to this many, dummies are written out as bytes. They stay in cache, and are quicker to set up.
FEW_DUMMIES = 1 << 16


def assemble(dense: View, blocks: Sequence[Categorical], places: Sequence[int]) -> DesignMatrix:
    """`places` says where each column goes: those of `dense`, then those of each block."""
    return DesignMatrix(dense, blocks, np.argsort(places))


def categorical_blocks(X: View) -> list[Categorical]:
    blocks = X.sparse if isinstance(X, DesignMatrix) else ()
    return [block for block in blocks if isinstance(block, Categorical)]


def numbers_of(X: View) -> View:
    """The columns that are no dummies."""
    return X.dense if isinstance(X, DesignMatrix) else X


def centre_numbers(X: DesignMatrix, shift: Array) -> tuple[DesignMatrix, Array]:
    """A copy with the shift taken from its dense columns, and what is left of the shift."""
    places = X.stored_features()[: X.dense.cols]
    dense = View.of(X.dense.block() - shift[places]) if X.dense.cols else X.dense
    left = shift.copy()
    left[places] = 0
    return DesignMatrix(dense, X.sparse, X.columns), left


def stored_numbers(X: View) -> list[Numbers]:
    """The arrays that its dense columns and the values of its codes are made from."""
    views = [numbers_of(X), *(block.values for block in categorical_blocks(X))]
    return [part for view in views if view is not None for part in view.parts]


def places_of_numbers(columns: int, categories: Sequence[range]) -> list[int]:
    return sorted(set(range(columns)).difference(*categories))


def dummies(block: Categorical) -> list[Numbers]:
    """A byte per row and level. The first column alone carries the NaN of a missing row."""
    ones = (np.arange(block.cols, dtype=np.int32)[:, None] == block.codes).T
    parts = [ones] if block.values is None else [ones[:, :1] * block.values.block(), ones[:, 1:]]
    return [part for part in parts if part.shape[1]]


def with_dummies(X: DesignMatrix, categories: Sequence[range]) -> View:
    """The same columns, written out."""
    starts = [each.start for each in categories]
    parts = dict(zip(starts, map(dummies, categorical_blocks(X)), strict=True))
    for j, place in enumerate(places_of_numbers(X.cols, categories)):
        parts[place] = list(X.dense.take_columns(j, j + 1).parts)
    return View.of(*(part for place in sorted(parts) for part in parts[place]))
