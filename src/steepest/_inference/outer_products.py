"""Products for each of many targets, with no call for each where it would take the time."""

import numpy as np

from steepest._backend import Array, View, backend
from steepest._solvers.algebra import product

_SMALL_WORK = 1 << 17  # multiplications, for which no BLAS starts threads


def times(a: Array, stack: Array) -> Array:
    """a @ each matrix of the stack."""
    if a.size * stack.shape[2] <= _SMALL_WORK:
        return a @ stack
    return np.array([product(a, each) for each in stack]).reshape(-1, len(a), stack.shape[2])


def outer_products(s: Array) -> Array:
    """(k, q, q): Σ s s' over the rows of s, (rows, k, q).

    Large sums are left to the backend, whose bits do not depend on the thread count.
    """
    rows, k, q = s.shape
    if rows * q * q <= _SMALL_WORK:
        return s.transpose(1, 2, 0) @ s.transpose(1, 0, 2)
    products = np.empty((k, q, q))
    for out, each in zip(products, s.swapaxes(0, 1), strict=True):
        count, shift, offset, centred, _ = backend().cross_products(
            View.of(each), each[:, :1], None
        )
        mean = (shift + offset)[:q]
        np.add(centred[:, :q], count * np.outer(mean, mean), out=out)
    return products
