"""The cross-products of the rows of each code, from one read."""

from typing import NamedTuple

import numpy as np

from steepest._backend import tuning
from steepest._backend.matrix import Array, Numbers, View


class Preconditioner(NamedTuple):
    """z → (z - offset)[order] T, for an upper triangle T. Several stack along a first axis."""

    offset: Array
    order: Numbers
    T: Array


def grouped_numbers(count: int, columns: int) -> int:
    """About what one thread of the pass holds, for so many codes and columns of [X Y]."""
    return count * (columns + 8) * (columns // 2 + tuning.GROUPED_ROWS)


def grouped_products(
    X: View,
    Y: Numbers,
    weights: Array | None,
    codes: Numbers,
    shifts: Array,
    preconditioners: Preconditioner | None = None,
) -> tuple[Array, Array]:
    """For each code c, Σ weight [z 1]'[z 1] over its rows, and a tally of their weights.

    z is a row of [X Y] - shifts[c], taken through the code's preconditioner if there is one.
    A tally is the count of the weights above zero, the sum of their logarithms, and the
    largest. The codes are contiguous int32, and a row whose code has no shift is left out.
    X is dense. Memory grows with the codes, so they must be few: see `grouped_numbers`.
    """
    (count, p), n = shifts.shape, X.cols
    Y = Y.reshape(X.rows, p - n)
    products, tallies = np.zeros((count, p + 1, p + 1)), np.zeros((count, 3))
    numbers = tuning.BLOCK_NUMBERS * min(count, tuning.GROUPED_BLOCKS)
    with np.errstate(all="ignore"):
        for rows, block in X.blocks(numbers, least_rows=count * tuning.GROUPED_ROWS):
            for code in range(count):
                own = np.flatnonzero(codes[rows] == code)
                z = np.ones((len(own), p + 1), order="F" if n < tuning.GRAM_SHORT_ROW else "C")
                np.subtract(block[own], shifts[code, :n], out=z[:, :n])
                np.subtract(Y[rows][own], shifts[code, n:], out=z[:, n:p])
                if preconditioners is not None:
                    offset, order, T = (each[code] for each in preconditioners)
                    z[:, :p] = (z[:, order] - offset[order]) @ T
                if weights is None:
                    tallies[code, 0] += len(own)
                    tallies[code, 2] = tallies[code, 0] > 0
                else:
                    z *= np.sqrt(w := weights[rows][own])[:, None]
                    tallies[code, :2] += np.count_nonzero(w), np.log(w[w > 0]).sum()
                    tallies[code, 2] = w.max(initial=tallies[code, 2])
                products[code] += z.T @ z
    return products, tallies
