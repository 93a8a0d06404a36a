"""Functions that change their rule at given points: splines, and the intervals of cut().

(BS or NS, x, column, degree, intercept, *knots) is a column of a basis. The knots rise, and the
first and last are the boundary. (CUT, x, right, closed, digits, *breaks) is the number of x's
interval, from 1. `closed` tells whether the outermost open end belongs to its interval after all.
"""

import itertools
import math
import sys
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.machine import memory

BS, NS, CUT = "bs", "ns", "cut"
SPLINES = (BS, NS)
HIGHEST_DEGREE = 10  # a piece of degree d is evaluated to about 3ᵈ roundings
MOST_COLUMNS = 500  # each is saved with all the knots
MOST_INTERVALS = 10_000
MOST_DIGITS = 17
ENDLESS = sys.float_info.max  # stands for an infinite break, which a file cannot hold


def column_count(kind: str, degree: int, intercept: bool, inner_knots: int) -> int:
    return inner_knots + intercept + (degree if kind == BS else 1)


def are_knots(knots: Sequence[float]) -> bool:
    """Inner knots may be repeated, but lie strictly within the boundary."""
    return (
        len(knots) > 1
        and math.isfinite(knots[-1] - knots[0])
        and all(a <= b for a, b in itertools.pairwise(knots))
        and knots[0] < knots[1]
        and knots[-2] < knots[-1]
    )


def are_breaks(breaks: Sequence[float]) -> bool:
    return len(breaks) > 1 and all(a < b for a, b in itertools.pairwise(breaks))


def check_parameters(name: str, *parameters: float) -> None:
    """Of an expression from a file."""
    first, second, third, *points = parameters
    valid = all(map(math.isfinite, parameters))
    if name == CUT:
        valid &= {first, second} <= {0, 1} and third in range(1, MOST_DIGITS + 1)
        valid &= are_breaks(points) and len(points) <= MOST_INTERVALS + 1
    elif valid:
        degrees = range(1, HIGHEST_DEGREE + 1) if name == BS else [3]
        count = column_count(name, int(second), bool(third), len(points) - 2)
        valid = second in degrees and third in (0, 1) and are_knots(points)
        valid = valid and count <= MOST_COLUMNS and first in range(count)
    if not valid:
        raise ValueError(f"the numbers of its {name}() are not valid")


def spline_basis(kind: str, x: Array, degree: float, intercept: float, *knots: float) -> Array:
    """(columns, rows). A value that is not finite stays as it is, in every column."""
    count = column_count(kind, int(degree), bool(intercept), len(knots) - 2)
    if 8 * count * len(x) > memory():
        raise MemoryError(f"a spline of {count} columns on {len(x):,} rows does not fit in memory")
    pieces = _pieces(kind, int(degree), bool(intercept), knots)
    return backend().evaluate_pieces(x, *pieces, count)


@lru_cache(maxsize=32)
def _pieces(
    kind: str, degree: int, intercept: bool, knots: tuple[float, ...]
) -> tuple[Array, Numbers, Array]:
    """The distinct knots, the columns that are not 0 in each piece, and their coefficients.

    A piece is a polynomial in (x - the knot on its left) / the boundary's width, so that a column
    is exactly 0 where it should be. The piece before the first knot starts from that knot too.
    """
    from scipy.interpolate import BSpline

    points = np.unique(knots)
    unit = 2.0 ** math.frexp(knots[-1] - knots[0])[1]  # divides exactly; no derivative overflows
    width = (knots[-1] - knots[0]) / unit
    padded = np.pad(knots, degree, mode="edge") / unit
    basis = BSpline(padded, np.eye(len(padded) - degree - 1)[:, not intercept :], degree)
    origins = np.append(points[0], points) / unit
    taylor = [basis(origins, nu=k) * width**k / math.factorial(k) for k in range(degree + 1)]
    coefficients = np.stack(taylor, axis=-1)
    if kind == NS:
        # The combinations with no curvature at the boundary. Householder's QR picks those of R.
        curvature = coefficients[[0, -1], :, 2].T
        combinations = np.linalg.qr(curvature, mode="complete")[0][:, 2:]
        coefficients = combinations.T @ coefficients
        coefficients[[0, -1], :, 2:] = 0  # straight lines beyond it
    is_zero = ~coefficients.any(axis=-1)
    active = max(1, (~is_zero).sum(axis=1).max())
    columns = is_zero.argsort(axis=1, kind="stable")[:, :active].astype(np.int32, order="C")
    chosen = np.take_along_axis(coefficients, columns[:, :, None], axis=1)
    return points, columns, np.ascontiguousarray(chosen)


def interval_numbers(x: Array, right: float, closed: float, _: float, *breaks: float) -> Array:
    """NaN for a value in no interval."""
    numbers = np.searchsorted(breaks, x, side="left" if right else "right").astype(np.float64)
    if closed:
        numbers[x == breaks[0 if right else -1]] = 1 if right else len(breaks) - 1
    numbers[(numbers == 0) | (numbers == len(breaks))] = np.nan
    return numbers


def interval_names(right: float, closed: float, digits: float, *breaks: float) -> list[str]:
    """As R writes them, with more digits if those do not tell the breaks apart."""
    endless = {-ENDLESS: "-Inf", ENDLESS: " Inf"}
    for shown in range(int(digits), max(12, int(digits)) + 1):
        ends = [endless.get(each, f"{each:.{shown}g}") for each in breaks]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{k}" for k in range(1, len(breaks))]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if closed and right:
        names[0] = f"[{names[0][1:]}"
    elif closed:
        names[-1] = f"{names[-1][:-1]}]"
    return names
