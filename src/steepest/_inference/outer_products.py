"""Products for each of many targets, with no call for each where it would take the time."""

import numpy as np

from steepest._backend import Array, View, backend
from steepest._solvers.algebra import product

_SMALL_WORK = 1 << 18  # multiplications, for which no BLAS starts threads


def times(a: Array, stack: Array) -> Array:
    """a @ each matrix of the stack."""
    if a.size * stack.shape[2] <= _SMALL_WORK:
        return a @ stack
    return np.array([product(a, each) for each in stack]).reshape(-1, len(a), stack.shape[2])


def outer_products(s: Array) -> Array:
    """(k, q, q): Σ s s' over the rows of s, (rows, k, q).

    Large sums are left to the backend, whose bits do not depend on the thread count.
    """
    rows, _, q = s.shape
    if rows * q * q <= _SMALL_WORK:
        return s.transpose(1, 2, 0) @ s.transpose(1, 0, 2)
    return np.array([sum_of_products(each) for each in s.swapaxes(0, 1)])


def sum_of_products(a: Array, b: Array | None = None) -> Array:
    """a'b, or else a'a, for tall matrices."""
    n, beside = a.shape[1], a[:, :1] if b is None else b
    count, shift, offset, centred, _ = backend().cross_products(View.of(a), beside, None)
    mean, columns = shift + offset, slice(n) if b is None else slice(n, None)
    products: Array = centred[:, columns] + count * np.outer(mean[:n], mean[columns])
    return products
