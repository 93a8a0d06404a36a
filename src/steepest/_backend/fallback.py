"""The numpy backend. It works in blocks that stay in cache; protocol.py has the formulas."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import tuning
from steepest._backend.algebra import NumpyAlgebra
from steepest._backend.blocks import column_groups, matvec_blocks, part_of
from steepest._backend.centred import NumpyCentred
from steepest._backend.coordinate import NumpyCoordinate
from steepest._backend.descent import NumpyDescent
from steepest._backend.effects import NumpyEffects
from steepest._backend.grouped import NumpyGrouped
from steepest._backend.groups import NumpyGroups
from steepest._backend.leverage import NumpyLeverage
from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.scores import NumpyScores
from steepest._backend.small import NumpySmallSystem
from steepest._backend.sorting import NumpySorting
from steepest._backend.sparse import NumpySparse
from steepest._backend.windows import NumpyWindows


class Numpy(
    NumpyCentred,
    NumpyDescent,
    NumpyAlgebra,
    NumpySorting,
    NumpyWindows,
    NumpyGroups,
    NumpyCoordinate,
    NumpyGrouped,
    NumpyScores,
    NumpyEffects,
    NumpySparse,
    NumpyLeverage,
    NumpySmallSystem,
):
    def affine(
        self,
        X: View,
        out: Numbers,
        shift: Array | None = None,
        divisor: Array | None = None,
        factor: Array | None = None,
        offset: Array | None = None,
    ) -> bool:
        maps = shift, divisor, factor, offset
        if groups := column_groups(X):
            each_finite = [
                self.affine(part, out[:, columns], *(part_of(values, columns) for values in maps))
                for columns, part in groups
            ]
            return all(each_finite)
        functions = np.subtract, np.divide, np.multiply, np.add
        steps = [(f, a[None]) for f, a in zip(functions, maps, strict=True) if a is not None]
        finite = True
        with np.errstate(all="ignore"):
            for rows, block in X.blocks():
                if X.by_rows and rows.start == 0:
                    # numpy broadcasts slowly over short rows.
                    steps = [(f, np.tile(values, (len(block), 1))) for f, values in steps]
                result = out[rows] if out.dtype == np.float64 else np.empty_like(block)
                for function, values in steps:
                    block = function(block, values[: len(block)], out=result)
                finite = finite and bool(np.isfinite(block).all())
                if not steps or out.dtype != np.float64:
                    out[rows] = block
        return finite

    def predict(
        self, X: View, w: Array, b: Array, shift: Array | None = None
    ) -> tuple[Array, bool]:
        out = np.empty((X.rows, len(b)))
        finite = True
        growth = max(1, tuning.PREDICT_CACHED_TARGETS // len(b))
        with np.errstate(all="ignore"):
            for rows, block in matvec_blocks(X, shift, tuning.MATVEC_NUMBERS * growth):
                values = np.matmul(block, w.T, out=out[rows])
                values += b
                finite = finite and bool(np.isfinite(values).all())
        return out, finite

    def rmatvec(self, X: View, v: Numbers, shift: Array | None = None) -> Array:
        total = np.zeros(X.cols)
        with np.errstate(all="ignore"):
            for rows, block in matvec_blocks(X, shift, tuning.MATVEC_NUMBERS):
                total += np.ascontiguousarray(v[rows], np.float64) @ block
        return total

    def nan_rows(self, X: View) -> Numbers:
        flags = np.zeros(X.rows, bool)
        for rows, block in _suspect_rows(X):
            flags[rows] = np.isnan(block).any(axis=1)
        return flags

    def all_finite(self, X: View) -> bool:
        return all(np.isfinite(block).all() for _, block in _suspect_rows(X))


def _suspect_rows(X: View) -> Iterator[tuple[Numbers, Array]]:
    """The indices and values of the rows whose sum is not finite. BLAS sums faster than isnan."""
    ones = np.ones(X.cols)
    for rows, block in matvec_blocks(X, None, tuning.MATVEC_NUMBERS):
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(block @ ones))
        if len(suspects):
            yield rows.start + suspects, block[suspects]
