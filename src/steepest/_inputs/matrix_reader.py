"""Plain numeric matrices, for the functions that have no design: no terms, levels or gaps."""

from typing import Any, NoReturn

import numpy as np

from steepest._cached import cached_property
from steepest._inputs import arrays
from steepest._inputs.dataset import Dataset
from steepest._inputs.read import NO_TARGET, Reader
from steepest._inputs.values import Names

NO_VALUES = np.empty((0, 0))  # the Y of a matrix that has no targets


class Matrix(Dataset):
    """A `Dataset` that holds the user's own numbers, and so can itself say where a NaN is."""

    source: Any = None  # X as the user gave it

    @cached_property
    def names(self) -> Names:
        return arrays.matrix_names(self.source)

    def explain(self) -> None:
        arrays.check_finite(self.X, "X", self.names)
        if self.Y.size:
            arrays.check_finite(self.Y, "y")

    def fail(self) -> NoReturn:
        self.explain()
        raise OverflowError("the result is too large for float64; scale the data first") from None


class MatrixReader(Reader[Matrix]):
    """It takes X and one target, and no weights. 1-D X is one column."""

    def __init__(self, *, sparse: bool) -> None:
        self._read_features = arrays.as_features if sparse else arrays.as_matrix

    def read_plain(self, X: Any, y: Any, weights: Any) -> Matrix:
        assert weights is None
        view = self._read_features(X)
        data = Matrix(view, NO_VALUES)
        data.source = X
        if y is not NO_TARGET:
            arrays.check_aligned(X, y=y)
            data.Y = arrays.as_column(y, view.rows)
        return data


# Those that only make passes over X take it sparse, too.
DENSE, DENSE_OR_SPARSE = MatrixReader(sparse=False), MatrixReader(sparse=True)
