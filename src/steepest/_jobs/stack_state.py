"""The state of a stream that has a Gram for each key.

Keys may lie far apart, as the times of different days do. So each has variables of its own, and
the arrays of its `Variables` have a row for each key.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.reference.group_roots import at_places
from steepest._backend.reference.groups import GroupRuns
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import Design
from steepest._inputs.row_groups import GroupKeys
from steepest._inputs.schema import Schema
from steepest._jobs.stream_state import (
    StreamState,
    Variables,
    column_noise,
    column_starts,
    converted,
    per_column,
    recoded,
    reordered_like,
    stored_terms,
)
from steepest._solvers.algebra import check_memory
from steepest._solvers.batch.groups import written_out
from steepest._solvers.batch.stacked import Bases
from steepest._solvers.gram_stack import GramStack
from steepest._solvers.moments import Moments, pool
from steepest._solvers.shifted_basis import Basis, choose_bases, term_noise
from steepest._solvers.span import Span
from steepest._solvers.tolerances import SUBSTITUTION_ROUNDING

StackState: TypeAlias = StreamState[GramStack]


def stack_of_chunk(data: Dataset, keys: GroupKeys, groups: GroupRuns) -> StackState:
    """The groups list only rows that count, and none is empty."""
    schema, X, variables = data.schema, written_out(data.X), None
    if schema.stored.terms is not None:
        check_memory(len(schema.stored.terms))
        variables = _chosen(schema, *_moments(data, X, groups))
        scale, shift = (per_column(each, schema.stored) for each in variables[2:])
        X = Basis(X.cols, stored_terms(schema)).expand(X)
        groups = groups._replace(scale=scale, shift=shift)
    stack = GramStack.of(data.with_features(X), keys, groups)
    return StreamState(schema, stack, column_noise(schema, data.X), variables)


@np.errstate(all="ignore")
def _moments(data: Dataset, X: View, groups: GroupRuns) -> tuple[Array, Array]:
    """Each key's mean and deviation of each column in use."""
    weight, mean, norms = backend().group_moments(X, data.Y, data.ordinary.weights, groups)
    starts = column_starts(data.schema)
    mean, deviation = mean[:, starts], norms[:, starts] / np.sqrt(weight)[:, None]
    is_known = np.isfinite(mean) & np.isfinite(deviation)  # if not, the variable stays x
    return np.where(is_known, mean, 0), np.where(is_known, deviation, 0)


def _chosen(schema: Schema, mean: Array, deviation: Array) -> Variables:
    """The variables that suit keys which lie there."""
    wide = (per_column(each, schema.stored) for each in (mean, deviation))
    scale, shift = choose_bases(stored_terms(schema), *wide)
    starts = column_starts(schema)
    return Variables(mean, deviation, scale.take(starts, axis=1), shift.take(starts, axis=1))


def add_stacks(a: StackState, b: StackState) -> StackState:
    """The state of both sets of rows, with its columns in a's order."""
    b = reordered_like(b, a.schema)
    schema, variables = a.schema.merge(b.schema), None
    keys, ours, theirs = a.gram.keys.union(b.gram.keys)
    if a.variables is not None and b.variables is not None:
        first, second = _spread(a, ours, keys.count), _spread(b, theirs, keys.count)
        total = np.hypot(first.weight, second.weight)
        shares = (each._replace(weight=(each.weight / total) ** 2) for each in (first, second))
        variables = _chosen(schema, *pool(*shares))
        a, b = _in_variables(a, variables, ours), _in_variables(b, variables, theirs)
    stack = converted(a, schema, None).merge(converted(b, schema, None), keys, ours, theirs)
    return StreamState(schema, stack, np.maximum(a.noise, b.noise), variables)


def _spread(state: StackState, places: Numbers, count: int) -> Moments:
    """At their places among so many keys, with the roots of the weights. The others weigh 0."""
    assert state.variables is not None
    sources = np.full(count, -1)
    sources[places] = np.arange(len(places))
    roots = at_places(state.gram.root_weights, sources)[:, None]
    return Moments(roots, state.variables.mean[sources], state.variables.deviation[sources])


def _in_variables(state: StackState, variables: Variables, places: Numbers) -> StackState:
    """Key i takes those at places[i]."""
    old, new = state.variables, Variables(*(each.take(places, axis=0) for each in variables))
    assert old is not None
    steps = (per_column(each, state.schema.stored) for each in old.change_to(new))
    stack = state.gram.substituted(stored_terms(state.schema), *steps)
    return replace(state, gram=stack, variables=new)


def pooled(state: StackState) -> StackState:
    """With a single key, which has the rows of all."""
    if (variables := state.variables) is not None:
        shares = np.square(state.gram.root_weights / state.gram.root_weight)[None]
        mean = variables.mean[:1] + shares @ (variables.mean - variables.mean[:1])
        spreads = np.hypot(variables.deviation, variables.mean - mean) * np.sqrt(shares.T)
        variables = _chosen(state.schema, mean, np.hypot.reduce(spreads, keepdims=True))
        state = _in_variables(state, variables, np.zeros(shares.size, np.intp))
    return replace(state, gram=state.gram.pooled(), variables=variables)


def coded_stack(state: StackState, design: Design) -> tuple[GramStack, Bases | None]:
    """As `StreamState.coded`."""
    schema, stack, bases = state.schema, state.gram, None
    if design != schema.stored:
        stack = recoded(stack, schema, design)
    noise = per_column(state.noise, design)
    if state.variables is not None and design.terms is not None:
        terms = Span(design.terms, schema.settings.intercept, design.dummies)
        bases = Bases(terms, *(per_column(each, design) for each in state.variables[2:]))
        noise = term_noise(terms, View((), 0, len(noise), None, noise), bases.shift)
        noise = np.maximum(noise, _noise_of_substitutions(stack, terms))
    return replace(stack, eps=np.broadcast_to(noise, (len(stack.rows), stack.features))), bases


@np.errstate(all="ignore")
def _noise_of_substitutions(stack: GramStack, terms: Span) -> Array:
    """(g, n). Shifted variables are of the order of 1, and a term that is far smaller in a key,
    such as u times the dummy of one row, has kept the rounding of numbers of that order."""
    dummies, freedoms = set[int]().union(*terms.dummies), terms.freedoms
    shifts = [[freedoms[j].can_shift for j, _ in term if j not in dummies] for term in terms]
    is_shifted = np.array([bool(each) and all(each) for each in shifts])
    sizes = stack.root_mean_squares()[:, : stack.features]
    return np.where(is_shifted & (sizes > 0), SUBSTITUTION_ROUNDING / sizes, 0)
