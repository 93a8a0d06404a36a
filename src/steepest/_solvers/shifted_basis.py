"""Terms in shifted and scaled variables, and the way back to the user's coefficients.

Powers of calendar years are nearly parallel; powers of (year - 2010) / 16 are not. With a
short-mantissa shift and a power-of-two scale, the change of variable rounds nothing.
"""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from steepest._backend import EPS, Array, Expansion, View
from steepest._backend.design_matrix import DesignMatrix
from steepest._backend.dummies import numbers_of, places_of_numbers, with_dummies
from steepest._backend.matrix import FEW_TERMS, cached_for_few_terms
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import check_memory
from steepest._solvers.coded_terms import CodedTerms
from steepest._solvers.moments import is_constant, statistics_table
from steepest._solvers.result import Solution
from steepest._solvers.span import Freedom, Span
from steepest._solvers.tolerances import LEAST_SHIFT, MOST_EXPONENT_BITS, SHIFT_BITS

# A variable, a binomial coefficient, and the powers of its scale and of its shift.
_Factor: TypeAlias = tuple[int, int, float, int]
# A place in the substitution, and what adds to it: a count times these factors.
_Product: TypeAlias = tuple[tuple[int, int], int, tuple[_Factor, ...]]

_FREE = Freedom()
_MOST_SHIFTED_TERMS = 2_000  # beyond this, more terms than rows go to the dual, unshifted


@dataclass(frozen=True)
class Basis:
    """Terms in u = x * scale - shift. Without a scale, u is x."""

    inputs: int
    terms: Span
    scale: Array | None = None
    shift: Array | None = None

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self.inputs, self.terms, self.scale, self.shift)

    @cached_property
    def _coded(self) -> CodedTerms:
        scale = np.ones(self.inputs) if self.scale is None else self.scale
        shift = np.zeros(self.inputs) if self.shift is None else self.shift
        return CodedTerms(self.terms, self.terms.dummies, scale, shift)

    def expand(self, X: View) -> View:
        if isinstance(X, DesignMatrix):
            if self._coded.keeps_codes:
                return self._coded.expand(X)
            X = with_dummies(X, self.terms.dummies)
        return X.of_same_parts(len(self.terms), self._expansion, EPS)

    def expand_to_fit(self, X: View) -> View:
        """`expand`, with each term's rounding noise for the decision on rank."""
        view = self.expand(X)
        view.eps = term_noise(self.terms, X, self.shift)
        return view

    def expand_rows(self, data: Dataset) -> Dataset:
        """The same rows with the terms as their features, ready for a solver."""
        return data.with_features(self.expand_to_fit(data.X))

    @cached_property
    def to_user(self) -> Array | None:
        """M, (p + 1, p + 1): [coef intercept] = M [a a₀]. None if u is x."""
        if self.scale is None or self.shift is None:
            return None
        return substitution(self.terms, self.scale, self.shift)

    def in_user_units(self, theta: Array) -> Array:
        return theta if self.to_user is None else theta.dot(self.to_user.T)


def user_theta(solution: Solution, basis: Basis | None) -> Array:
    """(k, n + 1), the intercepts last. A lasso's zeros and active bounds stay exact."""
    theta = solution.theta
    if basis is not None:
        theta = basis.in_user_units(theta)
        if solution.user_coef is not None:
            theta[:, :-1] = solution.user_coef
    if solution.undetermined is not None:
        theta = np.where(solution.undetermined, np.nan, theta)
    return theta


def user_moments(
    basis: Basis | None, inputs: int | list[int], mean: Any, deviation: Any = 0.0
) -> tuple[Any, Any]:
    """The mean and the deviation of these inputs x, from those of u = x * scale - shift."""
    if basis is None or basis.scale is None or basis.shift is None:
        return mean, deviation
    scale = basis.scale[inputs]
    return (mean + basis.shift[inputs]) / scale, deviation / scale


def term_noise(terms: Span, X: View, shift: Array | None) -> Array:
    """The relative rounding of the terms of X. `shift` may have a leading axis of bases."""
    if X.cols == 1:
        # Rounding x hides a dependence between inputs, but makes none among one input's powers.
        return terms.rounding
    noise = X.noise() * (np.ones(X.cols) if shift is None else 1 + 2 * np.abs(shift))
    of_inputs = noise.tolist() if noise.ndim == 1 else noise.T
    return np.array([sum([abs(e) * of_inputs[j] for j, e in term]) for term in terms]).T


def substitution(terms: Span, scale: Array, shift: Array) -> Array:
    """Column t holds term t of u = x * scale - shift as a sum of the terms of x; 1 comes last.

    With a leading axis of bases, the result has one too.
    """
    size = len(terms) + 1
    if scale.ndim == 1:
        matrix = np.zeros((size, size))
        scales, offsets = scale.tolist(), [-each for each in shift.tolist()]
        shifted = tuple(map(bool, offsets))
    else:
        matrix = np.zeros((size, size, len(scale)))
        scales, offsets = list(map(_Powers, scale.T)), list(map(_Powers, -shift.T))
        shifted = tuple(bool(column.any()) for column in shift.T)
    if len(terms) <= FEW_TERMS:
        products = _few_products(terms, shifted, terms.intercept, terms.categories, terms.growing)
    else:
        products = multiplied_out(terms, shifted)
    matrix[-1, -1] = 1
    for place, count, factors in products:
        product = 1.0
        for j, ways, of_scale, of_shift in factors:
            product *= ways * scales[j] ** of_scale * offsets[j] ** of_shift
        matrix[place] += count * product
    return matrix if scale.ndim == 1 else np.ascontiguousarray(matrix.transpose(2, 0, 1))


class _Powers:
    """An array that is raised to each power only once."""

    def __init__(self, values: Array) -> None:
        self._values = values
        self._known: dict[float, Array] = {}

    def __pow__(self, power: float) -> Array:
        if power not in self._known:
            self._known[power] = self._values**power
        return self._known[power]


def multiplied_out(terms: Span, shifted: tuple[bool, ...]) -> Iterable[_Product]:
    """The terms multiplied out by the binomial theorem."""

    def binomial(j: int, power: float) -> list[_Factor]:
        if not shifted[j]:
            return [(j, 1, power, 0)]
        e = int(power)
        return [(j, math.comb(e, k), k, e - k) for k in range(e + 1)]

    for column, term in enumerate(terms):
        for factors in itertools.product(*(binomial(j, power) for j, power in term)):
            multiples = terms.express(tuple((j, k) for j, _, k, _ in factors if k))
            assert multiples is not None
            for row, count in multiples.items():
                yield (row, column), count, factors


@lru_cache(maxsize=32)
def _few_products(terms: Span, shifted: tuple[bool, ...], *_: Hashable) -> Iterable[_Product]:
    """Its key is made as `_shared_basis` makes its own."""
    return tuple(multiplied_out(terms, shifted))


def basis_for(data: Dataset, terms: Span, ridge: float, exact: bool = True) -> Basis:
    """The basis of one fit: shifted, unless that would cost more than the fit."""
    # A change of basis is a p × p matrix, and makes the ridge one too.
    many = len(terms) > _MOST_SHIFTED_TERMS and (not exact or len(terms) > data.rows)
    if many or (ridge and not exact):
        return Basis(data.X.cols, terms)
    check_memory(len(terms))
    return choose_basis(data.X, terms, data.ordinary.weights)


def choose_basis(X: View, terms: Span, weights: Array | None) -> Basis:
    """Centre and scale each variable as far as that leaves the terms' span unchanged."""
    changes = [(1.0, 0.0)] * X.cols
    numbers = numbers_of(X)
    if numbers.cols:
        places = range(X.cols) if numbers is X else places_of_numbers(X.cols, terms.dummies)
        columns = statistics_table(numbers, weights).T.tolist()
        for j, (_, mean, deviation, low, high) in zip(places, columns, strict=True):
            freedom = terms.freedoms.get(j, _FREE)
            changes[j] = _scale_and_shift(_FLOATS, freedom, mean, deviation, low, high)
    return _shared_basis(terms, tuple(changes), terms.intercept, terms.categories, terms.growing)


@cached_for_few_terms
def _shared_basis(terms: Span, changes: tuple[tuple[float, float], ...], *_: Hashable) -> Basis:
    """Scales and shifts are round numbers, so fits to similar data meet the same few bases.

    Spans compare by their terms alone, so their other fields must join the cache's key.
    """
    scale, shift = np.array(changes).reshape(-1, 2).T.copy()
    return Basis(len(changes), terms, scale, shift)


@np.errstate(all="ignore")
def choose_bases(terms: Span, mean: Array, deviation: Array) -> tuple[Array, Array]:
    """The scales and the shifts of many fits, from the inputs' moments. All are (g, inputs)."""
    scale, shift = np.empty(mean.shape), np.empty(mean.shape)
    for j, (middle, spread) in enumerate(zip(mean.T, deviation.T, strict=True)):
        low, high = middle - 2 * spread, middle + 2 * spread  # for want of the true extremes
        freedom = terms.freedoms.get(j, _FREE)
        scale[:, j], shift[:, j] = _scale_and_shift(_ARRAYS, freedom, middle, spread, low, high)
    return scale, shift


# The same operations for one fit and for many. On a single number, numpy's are far slower.
_FLOATS = SimpleNamespace(
    where=lambda condition, a, b: a if condition else b,
    nearest_multiple=lambda x, grid: x - math.remainder(x, grid) if grid else x,
    any=bool,
    maximum=max,
    frexp=math.frexp,
    ldexp=math.ldexp,
    log2=math.log2,
)
_ARRAYS = SimpleNamespace(
    where=np.where,
    nearest_multiple=lambda x, grid: np.rint(x / grid) * grid,
    any=np.any,
    maximum=np.maximum,
    frexp=np.frexp,
    ldexp=np.ldexp,
    log2=np.log2,
)


def _scale_and_shift(
    ops: SimpleNamespace, freedom: Freedom, mean: Any, deviation: Any, low: Any, high: Any
) -> tuple[Any, Any]:
    """Of one variable, from floats or from arrays over fits."""
    if not freedom.can_scale:
        return 1.0, 0.0
    constant = is_constant(mean, deviation)
    centre = 0.0
    is_far = abs(mean) > LEAST_SHIFT * deviation
    if freedom.can_shift and ops.any(is_far):
        grid = ops.ldexp(1.0, ops.frexp(deviation)[1] - SHIFT_BITS)  # for a short mantissa
        centre = ops.where(constant, mean, ops.nearest_multiple(mean, grid))
        centre = ops.where(is_far, centre, 0.0)
    reach = ops.where(constant, mean, ops.maximum(high - centre, centre - low))
    exponent = ops.frexp(reach)[1]
    shift = ops.ldexp(centre, -exponent)

    # The way back holds powers of the scale and the shift, which must stay in range.
    bits = ops.maximum(abs(exponent), ops.log2(1 + abs(shift))) + 1
    in_range = (bits * freedom.degree < MOST_EXPONENT_BITS) & (abs(reach) < math.inf)
    return ops.ldexp(1.0, ops.where(in_range, -exponent, 0)), ops.where(in_range, shift, 0.0)
