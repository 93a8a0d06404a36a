"""All that is kept of rows that came in chunks. A state never changes: adding two makes a third."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from steepest._backend import Array, Numbers, Term, View
from steepest._backend.dummies import numbers_of
from steepest._inputs.column_means import pooled_means
from steepest._inputs.dataset import ColumnMeans, Dataset
from steepest._inputs.encoding import Design, Input
from steepest._inputs.formula.compiled import check_same_reading
from steepest._inputs.schema import Schema
from steepest._solvers.algebra import check_memory
from steepest._solvers.gram import Gram
from steepest._solvers.gram_stack import GramStack
from steepest._solvers.grams_by_code import grams_by_code
from steepest._solvers.moments import Moments, column_statistics, pool
from steepest._solvers.shifted_basis import Basis, choose_basis, substitution
from steepest._solvers.span import Span
from steepest._solvers.streaming import chunk_gram
from steepest._solvers.tolerances import (
    CONSTANT_RESIDUE,
    LEAST_VARIABLE_DEVIATION,
    MOST_VARIABLE_DEVIATION,
    MOST_VARIABLE_MEAN,
)

Grams = TypeVar("Grams", Gram, GramStack)  # of all the rows, or of those of each key


class Variables(NamedTuple):
    """Where each column in use lies, and its variable u = x * scale - shift in the terms.

    A category has mean and deviation 0, which leaves its dummies as they are.
    """

    mean: Array
    deviation: Array
    scale: Array
    shift: Array

    def basis(self, design: Design, terms: Span) -> Basis:
        scale, shift = per_column(self.scale, design), per_column(self.shift, design)
        return Basis(len(scale), terms, scale, shift)

    def change_to(self, new: "Variables") -> tuple[Array, Array]:
        """The new u is this u * ratio - shift. The ratio is a power of two."""
        ratio = new.scale / self.scale
        return ratio, new.shift - self.shift * ratio


@dataclass(frozen=True, slots=True)
class StreamState(Generic[Grams]):
    schema: Schema
    gram: Grams  # of the features of `schema.stored`
    noise: Array  # the relative rounding noise of each column in use
    variables: Variables | None  # None without terms
    means: ColumnMeans = ()  # none are kept by key

    def coded(self: "StreamState[Gram]", design: Design) -> tuple[Basis | None, Gram]:
        """In the features of the design that the schema gives once all the rows are in."""
        schema, gram, variables = self.schema, _with_null(self.gram, self.schema), self.variables
        if variables is not None:
            variables = _chosen(variables, schema)  # as `fit` would, whatever the chunks were
            gram = _without_residue(converted(self, schema, variables), schema, variables)
        if design != schema.stored:
            gram = recoded(gram, schema, design)
        basis, noise = None, per_column(self.noise, design)
        if variables is not None and design.terms is not None:
            terms = Span(design.terms, schema.settings.intercept, design.dummies)
            basis = variables.basis(design, terms)
            noise = np.asarray(basis.expand_to_fit(View((), 0, len(noise), None, noise)).eps)
        return basis, replace(gram, eps=noise)


def state_of_chunk(data: Dataset, earlier: StreamState[Gram] | None) -> StreamState[Gram]:
    """The state of a chunk, in the variables that will suit it and the earlier rows together."""
    schema = data.schema
    X, variables = _stored_features(data, earlier)
    gram = chunk_gram(data.with_features(X), _null_vectors(schema))
    return StreamState(schema, gram, column_noise(schema, data.X), variables, data.column_means())


def states_by_code(data: Dataset, codes: Numbers, count: int) -> tuple[StreamState[Gram], ...]:
    """Of the rows of each code, from one pass. All have the whole chunk's variables and means."""
    schema = data.schema
    X, variables = _stored_features(data, None)
    grams = grams_by_code(data.with_features(X), codes, count, _null_vectors(schema))
    noise, means = column_noise(schema, data.X), data.column_means()
    return tuple(StreamState(schema, gram, noise, variables, means) for gram in grams)


def _stored_features(
    data: Dataset, earlier: StreamState[Gram] | None
) -> tuple[View, Variables | None]:
    schema, X, variables = data.schema, data.X, None
    if schema.stored.terms is not None:
        check_memory(len(schema.stored.terms))
        ordinary = data.ordinary
        mean, deviation = np.zeros((2, len(schema.columns)))
        numeric = np.array([not column.levels for column in schema.columns])
        if numeric.any():
            numbers = numbers_of(X)
            stats = column_statistics(numbers, ordinary.weights)
            among = np.array(column_starts(schema))[numeric] if numbers is X else slice(None)
            mean[numeric], deviation[numeric] = stats.mean[among], stats.deviation[among]
        variables = Variables(mean, deviation, np.ones(len(mean)), np.zeros(len(mean)))
        if earlier is None or earlier.variables is None:
            suited = _suited(variables, schema)
        else:
            weight = X.rows if ordinary.weights is None else ordinary.weights.sum()
            root_weight = math.sqrt(weight) * data.unit
            pooled = _pool(earlier.variables, earlier.gram.root_weight, variables, root_weight)
            suited = _suited(pooled, schema)
        variables = variables._replace(scale=suited.scale, shift=suited.shift)
        X = variables.basis(schema.stored, stored_terms(schema)).expand(X)
    return X, variables


def column_noise(schema: Schema, X: View) -> Array:
    noise = np.full(X.cols, X.noise())
    return noise if X.cols == len(schema.columns) else noise[column_starts(schema)]


def reordered_like(state: StreamState[Grams], like: Schema) -> StreamState[Grams]:
    """`reordered`, once it is known that both read their tables alike."""
    if state.schema is like:
        return state
    if like.settings.formula:
        check_same_reading(like.spelling, state.schema.spelling)
    return reordered(state, like)


def add(a: StreamState[Gram], b: StreamState[Gram]) -> StreamState[Gram]:
    """The state of both sets of rows, with its columns in a's order."""
    b = reordered_like(b, a.schema)
    schema, variables = a.schema.merge(b.schema), None
    if a.variables is not None and b.variables is not None:
        pooled = _pool(a.variables, a.gram.root_weight, b.variables, b.gram.root_weight)
        variables = _suited(pooled, schema)
    gram = converted(a, schema, variables) + converted(b, schema, variables)
    means = a.means and pooled_means(a.means, a.gram.root_weight, b.means, b.gram.root_weight)
    return StreamState(schema, gram, np.maximum(a.noise, b.noise), variables, means)


def stored_terms(schema: Schema) -> Span:
    return _span(schema.stored, schema.settings.intercept)


def _span(stored: Design, intercept: bool) -> Span:
    return Span(stored.features, intercept, stored.dummies, growing=True)


def _null_vectors(schema: Schema) -> Array | None:
    """`Gram.null` for the stored features, which have a dummy for every level."""
    return _null_matrix(schema.stored) if schema.categories else None


@lru_cache(maxsize=4)
def _null_matrix(stored: Design) -> Array:
    terms = _span(stored, intercept=False)
    check_memory(len(terms))
    vectors = terms.null_vectors()
    matrix = np.zeros((len(vectors), len(terms)))
    for row, vector in zip(matrix, vectors, strict=True):
        row[list(vector)] = list(vector.values())
    return matrix


def _with_null(gram: Grams, schema: Schema) -> Grams:
    """Null vectors follow from the schema, so they are neither saved nor converted."""
    if isinstance(gram, GramStack):  # roots need none
        return gram
    null = _null_vectors(schema)
    return gram if null is gram.null else replace(gram, null=null)


def column_starts(schema: Schema) -> list[int]:
    """Of each column in use, among the stored numbers and dummies."""
    return np.cumsum([0, *schema.widths[:-1]]).tolist()  # type: ignore[no-any-return]


def per_column(values: Array, design: Design) -> Array:
    """A category's value for each of its dummies."""
    if not design.inputs:
        return values
    return values.repeat([len(item.columns) for item in design.inputs], axis=-1)


def _pool(a: Variables, a_root: float, b: Variables, b_root: float) -> Variables:
    """The place of both sets of rows, in a's variables, given the roots of their weights."""
    total = math.hypot(a_root, b_root)
    mean, deviation = pool(
        Moments((a_root / total) ** 2, a.mean, a.deviation),
        Moments((b_root / total) ** 2, b.mean, b.deviation),
    )
    return a._replace(mean=mean, deviation=deviation)


def _suited(variables: Variables, schema: Schema) -> Variables:
    """Choose again those variables that the data have left behind. Each change rounds a little."""
    mean, deviation, scale, shift = variables
    spread = deviation * scale
    centred = np.abs(mean * scale - shift) <= MOST_VARIABLE_MEAN * spread
    good = centred & (spread > LEAST_VARIABLE_DEVIATION) & (spread < MOST_VARIABLE_DEVIATION)
    if good.all():
        return variables
    new = _chosen(variables, schema)
    return variables._replace(
        scale=np.where(good, scale, new.scale), shift=np.where(good, shift, new.shift)
    )


def _chosen(variables: Variables, schema: Schema) -> Variables:
    """The variables that suit data which lie where these do."""
    mean, deviation = (per_column(each, schema.stored) for each in variables[:2])
    alike = View.of(np.array([mean - deviation, mean + deviation]))
    new, starts = choose_basis(alike, stored_terms(schema), None), column_starts(schema)
    assert new.scale is not None and new.shift is not None
    return variables._replace(scale=new.scale[starts], shift=new.shift[starts])


def _without_residue(gram: Gram, schema: Schema, variables: Variables) -> Gram:
    """Make exactly constant the terms that vary only by the rounding of changes of variable.

    (x - 1/2)² is constant for a binary x, but was not in the variables of the first chunks. Its
    natural size is the product of its factors' deviations, on the rows of its dummies.
    """
    terms, means = stored_terms(schema), np.append(gram.shift[: gram.features], 1)
    spreads = per_column(variables.deviation * variables.scale, schema.stored)
    is_dummy = per_column(np.array([bool(c.levels) for c in schema.columns]), schema.stored)

    def natural_size(term: Term) -> float:
        powers = [(spreads[j], e) for j, e in term if not is_dummy[j]]
        if not powers or any(
            e % 1 or e < 0 or spread > MOST_VARIABLE_DEVIATION for spread, e in powers
        ):
            return 0.0  # no such term is shifted
        dummies = tuple(factor for factor in term if is_dummy[factor[0]])
        share = sum(means[i] for i in terms.express(dummies) or ()) if dummies else 1.0
        return float(math.sqrt(abs(share)) * math.prod(spread**e for spread, e in powers))

    floor = np.zeros(len(gram.shift))
    floor[: len(terms)] = [CONSTANT_RESIDUE * natural_size(term) for term in terms]
    constant = gram.norms() < floor * math.sqrt(gram.weight)
    zero = constant & (np.abs(gram.shift) < floor)
    if not constant.any():
        return gram
    root = gram.as_root()
    shift, offset = root.shift * ~zero, root.offset * ~zero
    return replace(root, shift=shift, offset=offset, matrix=root.matrix * ~constant)


def recoded(gram: Grams, schema: Schema, design: Design) -> Grams:
    """The design's features. Each is a stored one, or the sum of those over a category's levels."""
    stored = stored_terms(schema)
    index = {column: j for j, column in enumerate(_columns(schema.stored))}
    places = [index[column] for column in _columns(design)]
    features = design.features
    L = np.zeros((gram.features, len(features)))
    for column, term in enumerate(features):
        multiples = stored.express(tuple((places[j], power) for j, power in term))
        assert multiples is not None
        L[list(multiples), column] = 1
    return gram.transform(L)


def _columns(design: Design) -> list[tuple[int, str | None]]:
    """The input and the level of each number or dummy."""
    inputs = design.inputs or [Input("", j) for j in range(len(design.columns))]
    return [
        (j, level)
        for j, item in enumerate(inputs)
        for level in (item.levels[item.reference :] if item.levels else [None])
    ]


def _feature_keys(design: Design, order: Sequence[int] | None = None) -> list[Hashable]:
    """Each feature as its factors (input, level, power). Input `order[i]` goes by the number i."""
    columns = _columns(design)
    if order is not None:
        number = np.argsort(order).tolist()
        columns = [(number[j], level) for j, level in columns]
    return [frozenset((*columns[j], power) for j, power in term) for term in design.features]


def reordered(state: StreamState[Grams], like: Schema) -> StreamState[Grams]:
    """With the columns and the targets in another schema's order."""
    old = state.schema
    order, targets = like.match(old)
    columns = list(old.columns)
    for i in like.categories:
        columns[order[i]] = columns[order[i]].spelled_like(like.columns[i], like.label(i))
    if tuple(columns) != old.columns:
        old = replace(old, columns=tuple(columns))
        state = replace(state, schema=old)
    schema = replace(
        like,
        names=like.names or old.names,
        columns=tuple(old.columns[j] for j in order),
        target_names=like.target_names or old.target_names,
        target_shape=old.target_shape,
        spelling=like.spelling.merge(old.spelling),
    )
    if schema == old:
        return state
    keys = _feature_keys(old.stored, order), _feature_keys(schema.stored)
    variables = state.variables and Variables(*(each[..., order] for each in state.variables))
    gram = _select(state.gram, *keys, targets)
    return StreamState(schema, gram, state.noise[order], variables, state.means)


def converted(state: StreamState[Grams], schema: Schema, variables: Variables | None) -> Grams:
    """The Gram in other variables, and with columns of zeros for the levels that it lacks."""
    gram, design = _with_null(state.gram, state.schema), state.schema.stored
    if variables is not None and state.variables is not None:
        ratio, shift = state.variables.change_to(variables)
        if shift.any() or (ratio != 1).any():
            steps = per_column(ratio, design), per_column(shift, design)
            S = substitution(stored_terms(state.schema), *steps)
            gram = gram.transform(S[:-1, :-1], S[-1, :-1])
    if schema is not state.schema:
        gram = _select(gram, _feature_keys(design), _feature_keys(schema.stored))
    return _with_null(gram, schema)


def _select(
    gram: Grams, have: list[Hashable], want: list[Hashable], targets: Sequence[int] = ()
) -> Grams:
    """The features that are wanted, zero where absent, and the targets in this order."""
    index = {key: j for j, key in enumerate(have)}
    features = None if have == want else [index.get(key) for key in want]
    return gram.select(features, targets or None)
