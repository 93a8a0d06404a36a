"""The columns of a stream, whose chunks may order them differently and may lack some levels."""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, Term
from steepest._inputs import arrays
from steepest._inputs.categories import MOST_LEVELS, Category, check_is_category
from steepest._inputs.design import (
    Design,
    Input,
    Sample,
    boolean_columns,
    choose_terms,
    complete_rows,
    default_names,
    learn_terms,
    spread_terms,
)
from steepest._inputs.table import Table, read_table
from steepest._inputs.terms import all_terms, listing, parse_terms


class Settings(NamedTuple):
    degree: int
    terms: tuple[dict[str | int, float], ...] | None
    intercept: bool
    missing: str

    @classmethod
    def checked(cls, degree: int, terms: Any, intercept: bool, missing: str) -> "Settings":
        """Check all that can be checked before any data, and copy `terms` as plain values."""
        if missing not in ("raise", "drop"):
            raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
        degree = arrays.as_count(degree, "degree", least=1)
        if terms is not None:
            items = terms if hasattr(terms, "__len__") else ()
            keys = [k for item in items for k in (item if isinstance(item, Mapping) else [item])]
            labels = tuple(map(str, keys))
            choose_terms(labels, len(labels), degree, terms)
            plain = [int(k) if isinstance(k, numbers.Integral) else str(k) for k in keys]
            terms = tuple({plain[j]: e for j, e in term} for term in parse_terms(terms, labels))
        return cls(degree, terms, bool(intercept), missing)


class Column(NamedTuple):
    """What the chunks so far have shown of a column in use."""

    levels: tuple[str, ...] | None = None  # of a category: those that occurred
    order: tuple[str, ...] = ()  # all that its type lists
    boolean: bool = False


_NUMBERS = Column()


@dataclass(frozen=True)
class Layout:
    settings: Settings
    names: arrays.Names
    width: int
    positions: Sequence[int]  # of the columns in use
    chosen: list[Term] | None  # the terms asked for, over the columns in use
    columns: tuple[Column, ...]
    target_names: arrays.Names
    target_shape: tuple[int, ...]  # () or (k,)

    @cached_property
    def widths(self) -> list[int]:
        return [len(column.levels) if column.levels else 1 for column in self.columns]

    @cached_property
    def categories(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.levels]

    @cached_property
    def stored(self) -> Design:
        """What is summarised. Every level has a dummy, since the reference may yet turn up."""
        degree, terms = self.settings.degree, None
        if degree == 1 and self.chosen is None and not self.categories:
            return Design(self.names, self.width, None, None, self.settings.missing)
        if self.chosen is not None:
            terms = spread_terms(self.chosen, self.widths)
        elif degree > 1:
            terms = all_terms(self.widths, [bool(c.levels) for c in self.columns], degree)
        return self._design(self._inputs([False] * len(self.columns)), terms)

    @cached_property
    def fitted(self) -> Design:
        """What `fit` would learn from all the rows. Its features are among the stored ones."""
        if self.stored.inputs is None and self.stored.terms is None:
            return self.stored
        degree, _, intercept, _ = self.settings
        first = self.categories[:1]
        inputs = self._inputs([intercept or j not in first for j in range(len(self.columns))])
        terms = None
        if self.chosen is not None or degree > 1:
            booleans = [False] * self.width
            for position, column in zip(self.positions, self.columns, strict=True):
                booleans[position] = column.boolean
            terms = learn_terms(inputs, booleans, degree, self.chosen)
        return self._design(inputs, terms)

    def _inputs(self, references: list[bool]) -> tuple[Input, ...]:
        names = self.names or default_names(self.width)
        return tuple(
            Input(names[j], j, column.levels, reference or not column.levels)
            for j, column, reference in zip(self.positions, self.columns, references, strict=True)
        )

    def _design(self, inputs: tuple[Input, ...], terms: tuple[Term, ...] | None) -> Design:
        plain = len(inputs) == self.width and not self.categories
        missing = self.settings.missing
        return Design(self.names, self.width, None if plain else inputs, terms, missing)

    def locate(self, names: arrays.Names, width: int) -> Sequence[int]:
        """Where another table holds the columns in use: by name if both sides have names."""
        if not (self.names and names) or names == self.names:
            if width != self.width:
                raise ValueError(f"X has {width} columns, but earlier rows had {self.width}")
            return self.positions
        wanted = [self.names[j] for j in self.positions]
        return _by_name("X", wanted, names, others=self.chosen is not None)

    def locate_targets(self, names: arrays.Names, shape: tuple[int, ...]) -> list[int]:
        (count,), (theirs,) = self.target_shape or (1,), shape or (1,)
        if theirs != count:
            raise ValueError(f"y has {theirs} columns, but earlier rows had {count}")
        if not (self.target_names and names) or names == self.target_names:
            return list(range(count))
        return _by_name("y", self.target_names, names, others=False)

    def match(self, other: "Layout") -> tuple[list[int], list[int]]:
        """For each of our columns in use, and each target, its index among the other's."""
        index = {position: j for j, position in enumerate(other.positions)}
        order = [index.get(position, -1) for position in self.locate(other.names, other.width)]
        ours = {frozenset((order[j], power) for j, power in term) for term in self.chosen or ()}
        if ours != set(map(frozenset, other.chosen or ())):
            raise ValueError("the terms name different columns in the two tables; key them by name")
        return order, self.locate_targets(other.target_names, other.target_shape)

    def join(self, other: "Layout") -> "Layout":
        """The layout of both sets of rows, whose columns stand in one order."""
        if other is self or other == self:
            return self
        names = self.names or (other.names if other.width == self.width else None)
        labels = [(names or default_names(self.width))[j] for j in self.positions]
        joint = replace(
            self,
            names=names,
            columns=tuple(map(_join, self.columns, other.columns, labels)),
            target_names=self.target_names or other.target_names,
            target_shape=self.target_shape or other.target_shape,
        )
        return self if joint == self else joint


def _by_name(owner: str, wanted: Sequence[str], names: Sequence[str], others: bool) -> list[int]:
    arrays.check_distinct(names, owner)
    index = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in index]:
        raise ValueError(f"{owner} lacks {listing(absent)}; it has {listing(names)}")
    if not others and (new := sorted(set(names) - set(wanted))):
        raise ValueError(f"{owner} has {listing(new)}, which earlier rows lacked")
    return [index[name] for name in wanted]


def _join(a: Column, b: Column, name: str) -> Column:
    if (a.levels is None) != (b.levels is None):
        raise TypeError(
            f"column {name!r} of X holds numbers in some rows and text or categories in others; "
            "give it one type in every chunk"
        )
    if a.levels is None or b.levels is None:
        return Column(boolean=a.boolean and b.boolean)
    order = a.order if a.order == b.order else tuple(sorted({*a.order, *b.order}))
    seen = {*a.levels, *b.levels}
    return _category(tuple(level for level in order if level in seen), order, name)


def _category(levels: tuple[str, ...], order: tuple[str, ...], name: str) -> Column:
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"column {name!r} of X looks like an identifier: it has {len(levels):,} levels (the "
            f"limit is {MOST_LEVELS:,}); drop it, or group its levels"
        )
    return Column(levels, order)


def feature_keys(design: Design, order: Sequence[int] | None = None) -> list[Hashable]:
    """Each feature as its factors (input, level, power). Input `order[i]` goes by the number i."""
    inputs = design.inputs or [Input("", j) for j in range(design.width)]
    number = range(len(inputs)) if order is None else np.argsort(order).tolist()
    columns = [
        (number[j], level)
        for j, item in enumerate(inputs)
        for level in (item.levels[item.reference :] if item.levels else [None])
    ]
    terms = [((j, 1),) for j in range(len(columns))] if design.terms is None else design.terms
    return [frozenset((*columns[j], power) for j, power in term) for term in terms]


def read_chunk(
    settings: Settings, known: Layout | None, X: Any, y: Any, weights: Any
) -> tuple[int, tuple[Layout, Sample] | None]:
    """How many rows were dropped and, if any row counts, the rows in the layout that they make."""
    whole = read_table(X)
    if not whole.rows:
        arrays.as_targets(y, 0)
        return 0, None
    arrays.check_not_empty(whole.rows, whole.width, "X")
    names, width = whole.names, whole.width
    if names:
        arrays.check_distinct(names, "X")
    if known is None:
        chosen, positions = choose_terms(names, width, settings.degree, settings.terms)
        here = positions
    else:
        here = known.locate(names, width)
        chosen, positions = known.chosen, known.positions
        names, width = known.names or names, known.width
    table, Y, weights, kept = complete_rows(whole.select(here), X, y, weights, settings.missing)
    dropped = whole.rows - table.rows
    if not table.rows or (weights is not None and not weights.any()):
        return dropped, None

    columns = (_NUMBERS,) * table.width
    if table.view is None:
        columns = tuple(map(_describe, table.columns(), table.names or default_names(1)))
    if chosen is not None or settings.degree > 1:
        booleans = boolean_columns(X, whole.width)
        columns = tuple(c._replace(boolean=booleans[j]) for c, j in zip(columns, here, strict=True))
    targets = read_table(y).names if Y.ndim == 2 and Y.shape[1] > 1 else None
    layout = Layout(settings, names, width, positions, chosen, columns, targets, Y.shape[1:])
    if known is not None:
        order = known.locate_targets(targets, Y.shape[1:])
        Y = Y if order == sorted(order) else Y[:, order]
        if known.categories and settings.missing == "raise":
            _check_values(known, table)
        layout = known.join(layout)
    if table.view is None and layout is not known:
        for item, column in zip(layout.fitted.inputs or (), table.columns(), strict=True):
            if item.levels and isinstance(column, Category):
                check_is_category(column._replace(levels=item.levels), f"column {item.name!r} of X")
    return dropped, (layout, Sample(layout.stored.encode_table(table, kept), Y, weights, kept))


def _describe(column: Numbers | Category, name: str) -> Column:
    if not isinstance(column, Category):
        return _NUMBERS
    return _category(column.present(), tuple(column.levels), name)


def _check_values(known: Layout, table: Table) -> None:
    """A category with no value in a chunk reads as numbers, but its fault is that it is missing."""
    for j, item in enumerate(known.stored.inputs or ()):
        column = table.columns()[j]
        if item.levels and not isinstance(column, Category) and np.isnan(column).all():
            raise ValueError(
                f"X has only missing values in column {item.name!r}; missing='drop' leaves "
                "incomplete rows out"
            )
