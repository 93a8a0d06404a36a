"""Extended precision on numpy: sums, products and predictions that do not cancel.

numpy has no fused multiply-add, but BLAS multiplies without error when both factors are cut into
slices of few bits on a common grid (Ozaki's scheme). The few exact partial products are then
added in two doubles.
"""

from collections.abc import Iterable

import numpy as np

from steepest._backend.matrix import Array

_MATRIX_BITS = 26  # per slice of X; two slices and a remainder carry 52 + 53 bits


def weigh(high: Array, low: Array, weights: Array | None) -> tuple[Array, Array]:
    """weights * (high + low), in two doubles."""
    if weights is None:
        return high, low
    product, error = two_product(weights, high)
    error += weights * low
    return product, error


def about_centre(total: Array, error: Array, centre: Array) -> Array:
    """r'(X - centre), from r'X and then Σ r in two doubles."""
    n = len(centre)
    r, r_low = total[:, n : n + 1], error[:, n : n + 1]
    pieces = [total[:, :n], *two_product(-centre, r), error[:, :n] - centre * r_low]
    return compensated_sum(pieces)[0]


def exact_predict(block: Array, theta: Array) -> Array:
    """theta [block 1]', as (k, m), rounded once however much it cancels."""
    slices, unit = cut_into_slices(block)
    return compensated_sum(sliced_products(theta * unit.T, np.zeros(theta.shape), slices))[0]


def cut_into_slices(block: Array, weights: Array | None = None) -> tuple[list[Array], Array]:
    """Slices that add up to [block 1]' / unit, and those units: powers of two above each column."""
    x = np.empty((block.shape[1] + 1, len(block)))
    x[:-1], x[-1] = block.T, 1
    if weights is not None:
        x[:, np.flatnonzero(weights == 0)] *= 0  # so that they set no unit; NaN and inf still show
    unit = _power_of_two_above(x)
    x /= unit
    return [extract(x, 2.0**-_MATRIX_BITS), extract(x, 4.0**-_MATRIX_BITS), x], unit


def _power_of_two_above(a: Array) -> Array:
    """A power of two above the magnitudes in each row."""
    largest = np.maximum(a.max(axis=1, keepdims=True), -a.min(axis=1, keepdims=True))
    ceiling: Array = np.ldexp(1.0, np.frexp(largest)[1])
    return ceiling


def extract(a: Array, grid: Array | float) -> Array:
    """Take out of `a`, and return, its nearest multiples of `grid`."""
    pivot = grid * 1.5 * 2.0**52
    top = a + pivot
    top -= pivot
    a -= top
    return top


def sliced_products(high: Array, low: Array, slices: list[Array]) -> list[Array]:
    """Arrays that add up to (high + low) @ sum(slices), the large ones exact."""
    bits = 53 - _MATRIX_BITS - high.shape[1].bit_length()
    rest, grid = high.copy(), _power_of_two_above(high)
    tops = []
    for _ in range(-(-2 * _MATRIX_BITS // bits)):
        grid = grid * 2.0**-bits
        tops.append(extract(rest, grid))
    rest += low
    # Against the second slice, half as many bits need to be exact.
    half = -(-_MATRIX_BITS // bits)
    first = np.split(np.concatenate([*tops, rest]) @ slices[0], len(tops) + 1)
    second = np.split(np.concatenate([*tops[:half], sum(tops[half:], rest)]) @ slices[1], half + 1)
    return [*first[:-1], *second[:-1], first[-1] + second[-1] + high @ slices[2]]


def compensated_sum(pieces: Iterable[Array]) -> tuple[Array, Array]:
    """The rounded sum and its error."""
    total, *others = pieces
    error = np.zeros_like(total)
    for piece in others:
        total, lost = two_sum(total, piece)
        error += lost
    return two_sum(total, error)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b and its rounding error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _split(a: Array) -> tuple[Array, Array]:
    """The upper and lower halves of each number's bits (Veltkamp)."""
    spread = a * (2.0**27 + 1)
    upper = spread - (spread - a)
    return upper, a - upper


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """a * b and its rounding error, from halves of 26 bits (Dekker)."""
    a1, a2 = _split(a)
    b1, b2 = _split(b)
    product = a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
