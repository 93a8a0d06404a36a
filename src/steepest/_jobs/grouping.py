"""The job of a fit for each group. A part is a stack of Grams, with the schema of its columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from steepest._backend import Numbers, View, backend
from steepest._backend.reference.groups import GroupRuns
from steepest._errors import NotFinite
from steepest._fitted.deferred import check_room
from steepest._fitted.subject import Subject
from steepest._inference.estimable import common_moves, shorten_along, undetermined
from steepest._inference.many_statistics import ManyStatistics
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import Design
from steepest._inputs.gaps import Gaps
from steepest._inputs.row_groups import GroupKeys
from steepest._inputs.schema import DesignSettings, Schema
from steepest._inputs.values import is_sparse
from steepest._jobs.fitting import no_rows, read_chunk
from steepest._jobs.stack_state import StackState, add_stacks, coded_stack, pooled, stack_of_chunk
from steepest._jobs.stream_state import reordered_like
from steepest._solvers.batch.general import placed
from steepest._solvers.batch.solutions import Solutions
from steepest._solvers.batch.stacked import solve_stack
from steepest._solvers.gram_stack import GramStack
from steepest._solvers.options import SolverOptions

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Absences:
    """Keys that had rows which did not count, and how many of those were incomplete."""

    keys: GroupKeys
    dropped: Numbers

    def __add__(self, other: "Absences") -> "Absences":
        keys, ours, theirs = self.keys.union(other.keys)
        dropped = np.zeros(keys.count, np.int64)
        dropped[ours] = self.dropped
        dropped[theirs] += other.dropped
        return Absences(keys, dropped)


@dataclass(frozen=True, eq=False)
class GroupsPart:
    """A key may be in several layers. Only those of like size merge, so a chunk that joins millions
    of keys costs time for its own keys alone, times a logarithm."""

    schema: Schema | None = None  # of all the layers; None until a row counts
    layers: tuple[StackState, ...] = ()  # each has over twice the size of the next
    absences: tuple[Absences, ...] = ()  # likewise
    orders: tuple[Numbers | None, ...] = ()  # as in `RowGroups`, where all the chunks agree
    gaps: Gaps = Gaps()  # noqa: RUF009 (a tuple)

    @property
    def rows(self) -> int:
        return sum(int(layer.gram.rows.sum()) for layer in self.layers)

    def __add__(self, other: "GroupsPart") -> "GroupsPart":
        """What could keep two layers from merging later is refused now."""
        schema, theirs = self.schema or other.schema, other.layers
        if self.schema is not None and theirs:
            theirs = tuple(reordered_like(layer, self.schema) for layer in theirs)
            for layer in theirs:
                schema = (schema or layer.schema).merge(layer.schema)
        if (known := self._some_keys()) and (new := other._some_keys()):
            known.union(new)
        return GroupsPart(
            schema,
            _piled(self.layers + theirs, add_stacks, lambda layer: layer.gram.size),
            _piled(self.absences + other.absences, Absences.__add__, lambda each: each.keys.count),
            tuple(map(_agreed, self.orders, other.orders)) or self.orders or other.orders,
            self.gaps.merge(other.gaps),
        )

    def _some_keys(self) -> GroupKeys | None:
        """One, which shows the types of all."""
        holders: list[GramStack | Absences] = [layer.gram for layer in self.layers]
        holders += self.absences
        fewest = min((each.keys for each in holders), key=lambda keys: keys.count, default=None)
        return fewest and fewest.take(np.array([0]))

    def merged(self) -> "GroupsPart":
        """With at most one layer, and one set of absences."""
        layers = _piled(self.layers, add_stacks, lambda _: 0)
        absences = _piled(self.absences, Absences.__add__, lambda _: 0)
        schema = layers[0].schema if layers else None
        return replace(self, schema=schema, layers=layers, absences=absences)


def _piled(
    items: tuple[_Item, ...], plus: Callable[[_Item, _Item], _Item], size: Callable[[_Item], int]
) -> tuple[_Item, ...]:
    """Neighbours are added up until each is over twice the size of the next."""
    pile: list[_Item] = []
    for item in items:
        pile.append(item)
        while len(pile) > 1 and size(pile[-2]) <= 2 * size(pile[-1]):
            pile[-2:] = [plus(*pile[-2:])]
    return tuple(pile)


def _agreed(ours: Numbers | None, theirs: Numbers | None) -> Numbers | None:
    return (
        ours if ours is not None and theirs is not None and np.array_equal(ours, theirs) else None
    )


class GroupsJob(NamedTuple):
    settings: DesignSettings
    by: tuple[str, ...]  # the keys' columns, unless `read` is given `groups`
    ridge: float = 0.0
    min_rows: int = 1
    earlier: GroupsPart | None = None  # as in `FitJob`

    @property
    def empty(self) -> GroupsPart:
        return GroupsPart()

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        if is_sparse(X):
            raise TypeError("fits by group need dense columns, not a sparse matrix")
        known = None if self.earlier is None else self.earlier.schema
        return read_chunk(self.settings, known, X, y, weights, **{"groups": list(self.by)} | keys)

    def reduce(self, data: Dataset) -> GroupsPart:
        if (given := data.groups) is None or not given.count:
            return GroupsPart(gaps=data.gaps)
        complete = given.take_rows(data.kept).grouping
        bounds, order = complete
        if data.weights is not None and data.rows < data.X.rows:
            if not all(map(backend().all_finite, [data.X, View.of(data.Y)])):
                raise NotFinite
            counts = data.weights > 0 if order is None else data.weights[order] > 0
            order = np.flatnonzero(counts) if order is None else order[counts]
            bounds = np.append(0, counts.cumsum())[bounds]

        rows, dropped = np.diff(bounds), np.diff(given.grouping.bounds) - np.diff(complete.bounds)
        keys, absences = GroupKeys(given.names, given.keys), []
        if len(absent := np.flatnonzero((dropped > 0) | (rows == 0))):
            absences.append(Absences(keys.take(absent), dropped[absent]))
        if not data.rows:
            return GroupsPart(None, (), tuple(absences), given.orders, data.gaps)
        if not rows.all():
            keys, bounds = keys.take(np.flatnonzero(rows)), np.append(0, bounds[1:][rows > 0])

        layer = stack_of_chunk(data, keys, GroupRuns(bounds, order))
        return GroupsPart(data.schema, (layer,), tuple(absences), given.orders, data.gaps)

    def finish(self, part: GroupsPart) -> tuple[Subject, Solutions]:
        """The fits have their errors and their details."""
        part = part.merged()
        if part.schema is None:
            raise no_rows(part.gaps)
        design, intercept = part.schema.design(part.rows), part.schema.settings.intercept
        part.gaps.warn_of_losses(part.rows)
        found = self._solve(part.layers[0], design)

        keys, dropped = part.layers[0].gram.keys, np.zeros(0, np.int64)
        places = np.arange(keys.count)
        for absences in part.absences:
            keys, places, absent = keys.union(absences.keys)
            dropped = np.zeros(keys.count, np.int64)
            dropped[absent] = absences.dropped
        keys, order = keys.in_order(part.orders)
        found = placed(found, order.argsort()[places], keys.count)
        lost = dropped[order] if dropped.any() else None
        one_target = not part.schema.target_shape
        return Subject(design, intercept, self.ridge, one_target, keys, None, lost), found

    def _solve(self, state: StackState, design: Design) -> Solutions:
        """As `Batch` does, this tells what all the rows leave open from what only a key's do."""
        (stack, bases), intercept = coded_stack(state, design), state.schema.settings.intercept
        n, span = stack.features, None if bases is None else bases.terms
        check_room(len(stack.rows), n, stack.root.shape[1] - n, "details")
        options = SolverOptions(self.ridge, intercept)
        statistics = ManyStatistics(intercept, self.ridge)
        found = solve_stack(stack, bases, options, statistics, self.min_rows)
        if self.ridge:  # it settles every coefficient
            return found
        common = np.zeros((n + 1, 0))
        if found.rank.max() < n:
            whole = solve_stack(*coded_stack(pooled(state), design), options, statistics)
            if whole.shows_a_dependence(intercept):
                common = common_moves(whole, span, intercept)
                if span is not None:
                    shorten_along(found, span, intercept, common)
        found.undetermined = np.zeros((len(found.rank), n + 1), bool)
        is_short = (found.rank < n - common.shape[1]) & (found.rows >= self.min_rows)
        if is_short.any():
            found.undetermined = undetermined(found, span, intercept, common) & is_short[:, None]
        return found
