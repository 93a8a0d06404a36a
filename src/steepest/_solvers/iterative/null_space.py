"""The few directions in which a sparse X is flat, kept as vectors of coefficients."""

import math
from collections.abc import Iterator

import numpy as np

from steepest._backend import Array, Numbers
from steepest._solvers.algebra import (
    invert_upper,
    pivoted_cholesky,
    pivoted_qr,
    product,
    solve_upper,
)
from steepest._solvers.moments import Statistics
from steepest._solvers.tolerances import NULL_ENTRY, WHOLE_SHARE


class NullSpace:
    """The span of the rows of `vectors`, which are independent."""

    def __init__(self, vectors: Array) -> None:
        self.vectors = self.basis = vectors
        for _pass in range(2 if len(vectors) else 0):  # CholeskyQR2 makes the basis orthonormal
            U, order, _ = pivoted_cholesky(product(self.basis, self.basis.T), 0.0)
            self.basis = np.ascontiguousarray(product(invert_upper(U).T, self.basis[order]))

    def __len__(self) -> int:
        return len(self.vectors)

    def remove(self, w: Array) -> Array:
        """The shortest coefficients that predict as w does."""
        if not len(self):
            return w
        along: Array = product(product(w[None], self.basis.T), self.basis)[0]
        return w - along

    def stretch(self, sizes: Array, scale: Array) -> float:
        """A bound on the norm of `remove`, in standardised units. `scale` is 1 / sizes."""
        norms = (np.square(self.basis * unit).sum(axis=1) for unit in (sizes, scale))
        return 1 + float(np.sqrt(math.prod(norms)).sum())

    def separated(self, sizes: Array, scale: Array) -> "NullSpace":
        """With a column of its own for each vector, and without the entries that are noise."""
        R, _, order = pivoted_qr(self.basis * sizes)
        echelon = solve_upper(R[:, : len(self)], R)[:, np.argsort(order)]
        return NullSpace(np.where(np.abs(echelon) > NULL_ENTRY, echelon, 0) * scale)


def full_sets_of_dummies(columns: Statistics, live: Numbers, intercept: bool) -> Array:
    """A guess at null vectors, from runs of columns of 0 and 1 whose means add up to 1.

    The columns of such a run may add up to the ones. Without an intercept, two runs then cancel.
    """
    runs = list(_whole_runs(columns, live))
    vectors = np.zeros((len(runs), len(live)))
    for vector, run in zip(vectors, runs, strict=True):
        vector[run] = live[run]
    return vectors if intercept else vectors[1:] - vectors[:1]


def _whole_runs(columns: Statistics, live: Numbers) -> Iterator[slice]:
    is_dummy = live & (columns.low >= 0) & (columns.high == 1)
    shares = np.append(0, np.cumsum(np.where(is_dummy, columns.mean, 0)))
    others = np.flatnonzero(~is_dummy & (columns.span + np.abs(columns.mean) > 0))
    begins, ends = np.append(0, others + 1), np.append(others, len(live))
    long_enough = shares[ends] - shares[begins] >= 1 - WHOLE_SHARE
    for begin, last in zip(begins[long_enough], ends[long_enough], strict=True):
        while (end := np.searchsorted(shares, shares[begin] + 1 - WHOLE_SHARE)) <= last:
            if shares[end] > shares[begin] + 1 + WHOLE_SHARE:
                break
            yield slice(begin, end)
            begin = end
