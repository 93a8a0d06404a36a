"""A shifted basis for each of many fits. shifted_basis.py does the same for one."""

from collections.abc import Callable
from functools import cache

import numpy as np

from steepest._backend import EPS, Array
from steepest._solvers.moments import is_constant
from steepest._solvers.shifted_basis import multiplied_out
from steepest._solvers.span import Freedom, Span
from steepest._solvers.tolerances import LEAST_SHIFT, MOST_EXPONENT_BITS, SHIFT_BITS


@np.errstate(all="ignore")
def choose_bases(span: Span, mean: Array, deviation: Array) -> tuple[Array, Array]:
    """The scales and the shifts, from the inputs' moments. All are (g, inputs)."""
    freedoms = [span.freedoms.get(j, Freedom()) for j in range(mean.shape[1])]
    can_shift, can_scale, degree = map(np.array, zip(*freedoms, strict=True))
    constant = is_constant(mean, deviation)
    grid = np.ldexp(1.0, np.frexp(deviation)[1] - SHIFT_BITS)
    centre = np.where(constant, mean, np.rint(mean / grid) * grid)
    centre = np.where(can_shift & (np.abs(mean) > LEAST_SHIFT * deviation), centre, 0)
    reach = np.where(constant, mean, np.abs(mean - centre) + 2 * deviation)
    exponent = np.frexp(reach)[1]
    shift = np.ldexp(centre, -exponent)
    # The way back holds powers of the scale and the shift, which must stay in range.
    bits = np.maximum(np.abs(exponent), np.log2(1 + np.abs(shift))) + 1
    free = can_scale & (bits * degree < MOST_EXPONENT_BITS) & np.isfinite(reach)
    return np.where(free, np.ldexp(1.0, -exponent), 1), np.where(free, shift, 0)


def substitutions(span: Span, scale: Array, shift: Array) -> Array:
    """Each basis's `to_user`: (g, p + 1, p + 1)."""
    matrices = np.zeros((len(span) + 1, len(span) + 1, len(scale)))
    matrices[-1, -1] = 1
    scales, shifts = _powers(scale), _powers(-shift)
    for place, count, factors in multiplied_out(
        span, tuple(bool(column.any()) for column in shift.T)
    ):
        size: Array | float = 1.0
        for j, ways, of_scale, of_shift in factors:
            size = size * (ways * scales(j, of_scale) * shifts(j, of_shift))
        matrices[place] += count * size
    return np.ascontiguousarray(matrices.transpose(2, 0, 1))


def term_noise(span: Span, noise: Array | float, shift: Array) -> Array:
    """(g, p): the terms' relative rounding, as `Basis.expand_to_fit` has it, from the inputs'."""
    powers = np.zeros((shift.shape[1], len(span)))
    for t, term in enumerate(span):
        for j, power in term:
            powers[j, t] = abs(power)
    each = np.full(shift.shape, EPS) if len(powers) == 1 else noise * (1 + 2 * np.abs(shift))
    found: Array = np.einsum("gj,jt->gt", each, powers)
    return found


def _powers(values: Array) -> Callable[[int, float], Array]:
    return cache(lambda j, power: values[:, j] ** power)
