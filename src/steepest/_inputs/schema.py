"""What is known of the columns and their levels. Schemas merge, and `fit` has that of one chunk."""

import numbers
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from steepest._backend import Term
from steepest._cached import cached_property
from steepest._errors import warn
from steepest._inputs import arrays
from steepest._inputs.categories import check_is_text, check_level_count, sort_levels
from steepest._inputs.coding import Block, code_categories, spread
from steepest._inputs.encoding import Design, Input, column_ranges
from steepest._inputs.formula import AS_VALUES, Spelling
from steepest._inputs.formula.variables import Variable
from steepest._inputs.input_table import find_by_name
from steepest._inputs.levels import find_times_by_name
from steepest._inputs.terms import (
    all_terms,
    choose_terms,
    label_of,
    listing,
    parse_terms,
    plain_terms,
)
from steepest._inputs.times import spell_times
from steepest._inputs.values import Names, check_distinct


class DesignSettings(NamedTuple):
    degree: int
    terms: tuple[dict[str | int, float], ...] | None
    intercept: bool
    missing: str
    formula: str | None = None  # of a stream

    def for_formula(self, intercept: bool) -> "DesignSettings":
        """The settings beside a formula that has an `intercept`, or none."""
        if self.degree != 1 or self.terms is not None:
            raise ValueError("a formula lists its own terms, so it takes no degree or terms")
        return self._replace(intercept=self.intercept and intercept)

    @classmethod
    def checked(cls, degree: int, terms: Any, intercept: bool, missing: str) -> "DesignSettings":
        """Check all that can be checked before any data, and copy `terms` as plain values."""
        if missing not in ("raise", "drop"):
            raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
        degree = arrays.as_count(degree, "degree", least=1)
        if terms is not None:
            items = terms if hasattr(terms, "__len__") else ()
            keys = [k for item in items for k in (item if isinstance(item, Mapping) else [item])]
            labels = tuple(map(label_of, keys))
            choose_terms(labels, len(labels), degree, terms)
            plain = [int(k) if isinstance(k, numbers.Integral) else label_of(k) for k in keys]
            terms = tuple({plain[j]: e for j, e in term} for term in parse_terms(terms, labels))
        return cls(degree, terms, bool(intercept), missing)


class Column(NamedTuple):
    """What the rows so far have shown of a column in use."""

    levels: tuple[str, ...] | None = None  # of a category: those that occurred
    order: tuple[str, ...] = ()  # all that its type lists
    declared: bool = False  # by a categorical type; else it is plain text
    boolean: bool = False
    is_target: bool = False  # it has the values of a column of y

    def merge(self, other: "Column", label: str) -> "Column":
        if (self.levels is None) != (other.levels is None):
            raise TypeError(
                f"{label} holds numbers in some rows and text or categories in others; give it "
                "one type in every chunk"
            )
        if self.levels is None or other.levels is None:
            return Column(
                boolean=self.boolean and other.boolean, is_target=self.is_target and other.is_target
            )
        other = other.spelled_like(self, label)
        assert other.levels is not None
        order, declared = self.order, self.declared or other.declared
        if order != other.order:
            order = sort_levels({*order, *other.order}, by_value=declared)
        seen = {*self.levels, *other.levels}
        levels = tuple(level for level in order if level in seen)
        check_level_count(levels, declared, label)
        return Column(levels, order, declared)

    def spelled_like(self, other: "Column", label: str) -> "Column":
        """With the other's names for the times that both have, which may be of different zones."""
        if not (self.levels and other.levels and self.declared) or self.order == other.order:
            return self
        ours = sorted(set(self.order) - set(other.order))
        theirs = sorted(set(other.order) - set(self.order))
        if not (ours and theirs and spell_times(ours + theirs)):
            return self
        places = find_times_by_name(ours, theirs, label)
        names = {name: theirs[k] for name, k in zip(ours, places, strict=True) if k >= 0}
        if len(set(names.values())) < len(names):  # text that the user keeps apart
            return self
        levels, order = (tuple(names.get(n, n) for n in each) for each in (self.levels, self.order))
        return self._replace(levels=levels, order=order)


NUMBERS = Column()


@dataclass(frozen=True)
class Schema:
    settings: DesignSettings
    names: Names
    width: int
    positions: Sequence[int]  # of the inputs, which are the columns in use
    chosen: list[Term] | None  # the terms asked for, over the inputs
    columns: tuple[Column, ...]  # of the inputs
    target_names: Names
    target_shape: tuple[int, ...]  # () or (k,)
    spelling: Spelling = AS_VALUES

    def with_columns(
        self, columns: tuple[Column, ...], target_names: Names, target_shape: tuple[int, ...]
    ) -> "Schema":
        """As `replace`, which would take a tenth of a small fit."""
        outline = self.settings, self.names, self.width, self.positions, self.chosen
        return Schema(*outline, columns, target_names, target_shape, self.spelling)

    def name(self, j: int) -> str:
        """Of input j."""
        return self.names[self.positions[j]] if self.names else f"x{self.positions[j]}"

    def label(self, j: int) -> str:
        return f"column {self.name(j)!r} of X"

    @cached_property
    def widths(self) -> list[int]:
        return [len(column.levels) if column.levels else 1 for column in self.columns]

    @cached_property
    def categories(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.levels]

    # The features.

    def design(self, rows: int) -> Design:
        """The features to fit, once all of the `rows` are in and the columns can be judged."""
        degree, intercept = self.settings.degree, self.settings.intercept
        if not intercept and not self.columns:
            raise ValueError("there is nothing to fit: X has no features, and intercept is False")
        for column, text in self.spelling.unmet:
            raise ValueError(
                f"the formula compares column {column!r} with {text!r:.80}, but no row has that "
                "level; check its spelling, its case and its spaces"
            )
        self._warn_of_namesakes()
        if degree == 1 and self.chosen is None and self.columns.count(NUMBERS) == self.width:
            return self._design(None, None)  # plain numbers, which a tiny fit must pass quickly
        self._judge(rows)
        binary = [column.boolean or column.levels is not None for column in self.columns]
        self._check_powers(binary)
        terms = all_terms([1] * len(binary), binary, degree) if degree > 1 else self.chosen
        return self._coded(terms) if self.categories else self._design(None, terms)

    @cached_property
    def stored(self) -> Design:
        """The columns of a stream's Gram. Each level has a dummy: the reference may yet turn up."""
        degree, full = self.settings.degree, frozenset(self.categories)
        binary = [column.levels is not None for column in self.columns]
        self._check_powers(binary)
        inputs = self._inputs(full) if full else None
        terms: Sequence[Term] | None = self.chosen
        if degree > 1:
            terms = all_terms(self.widths, binary, degree)
        elif terms and inputs:
            terms = spread([Block(term, full) for term in terms], column_ranges(inputs), set())
        return self._design(inputs, terms)

    def _coded(self, terms: Sequence[Term] | None) -> Design:
        asked = terms or plain_terms(len(self.columns))
        variables = self.spelling.formula.variables if self.spelling.formula else ()
        omitted = {j: v.omitted for j, v in enumerate(variables) if v.omitted is not None}
        names = {j: self.name(j) for j in self.categories if j not in omitted}
        ordered = self.chosen is not None or self.spelling.formula is not None
        blocks = code_categories(asked, names, self.settings.intercept, ordered)
        full = frozenset[int]().union(*(block.full for block in blocks))
        inputs = self._inputs(full.union(omitted))
        if variables:
            inputs = tuple(map(_with_reference, inputs, variables))
        if terms is None:
            return self._design(inputs, None)
        columns: list[Sequence[int]] = list(column_ranges(inputs))
        for j, references in omitted.items():
            columns[j] = _without_references(inputs[j], columns[j], references)
        features = spread(blocks, columns, set(full))
        if self.chosen is None:  # scikit-learn's order
            features.sort(key=lambda term: (sum(e for _, e in term), [(j, -e) for j, e in term]))
        return self._design(inputs, features)

    def _inputs(self, full: frozenset[int]) -> tuple[Input, ...]:
        return tuple(
            Input(self.name(j), self.positions[j], column.levels, j not in full)
            for j, column in enumerate(self.columns)
        )

    def _design(self, inputs: tuple[Input, ...] | None, terms: Sequence[Term] | None) -> Design:
        if inputs is None and len(self.columns) < self.width:
            inputs = self._inputs(frozenset())
        features, missing = tuple(terms) if terms else None, self.settings.missing
        return Design(
            self.names, self.width, inputs, features, missing, self.target_names, self.spelling
        )

    def _judge(self, rows: int) -> None:
        """The checks that depend on all of the rows, and so on no way of cutting them."""
        for j, column in enumerate(self.columns):
            if column.is_target:
                raise ValueError(
                    f"{self.label(j)} is y itself; drop it from X, or list the features in terms"
                )
            if column.levels and not column.declared:
                check_plain_text(column.levels, rows, self.label(j))

    def _warn_of_namesakes(self) -> None:
        """A series keeps its name through np.log. A number is only a position, and no name."""
        if not (self.names and self.target_names) or self.chosen or self.spelling.targets:
            return
        for name in filter(set(self.target_names).__contains__, self.names):
            position = self.names.index(name)
            if name.isdecimal() or position not in self.positions:
                continue
            if not self.columns[self.positions.index(position)].is_target:  # which is an error
                warn(
                    f"column {name!r} of X has the name of y, and is fitted as a feature. If y was "
                    "computed from it, drop it from X; otherwise rename one of them",
                    UserWarning,
                )

    def _check_powers(self, binary: Sequence[bool]) -> None:
        for j, power in (factor for term in self.chosen or () for factor in term):
            if binary[j] and power != 1:
                raise ValueError(
                    f"{'the formula' if self.spelling.formula else 'terms'} raises "
                    f"{self.name(j)!r} to the power {power:g}, but a category or a "
                    "boolean column takes only the power 1"
                )

    # Other chunks, which may order their columns differently and may lack some levels.

    def locate(self, names: Names, width: int, reserved: Collection[str] = ()) -> Sequence[int]:
        """Where another table holds the columns in use: by name if both sides have names."""
        if not (self.names and names) or names == self.names:
            if width != self.width:
                raise ValueError(f"X has {width} columns, but earlier rows had {self.width}")
            return self.positions
        wanted = [self.names[j] for j in self.positions]
        unused = {*self.names, *reserved}.difference(wanted)
        return _by_name("X", wanted, names, spare=unused if self.chosen is None else names)

    def locate_targets(self, names: Names, shape: tuple[int, ...]) -> list[int]:
        (count,), (theirs,) = self.target_shape or (1,), shape or (1,)
        if theirs != count:
            raise ValueError(f"y has {theirs} columns, but earlier rows had {count}")
        if count == 1 or not (self.target_names and names) or names == self.target_names:
            return list(range(count))
        return _by_name("y", self.target_names, names, spare=())

    def match(self, other: "Schema") -> tuple[list[int], list[int]]:
        """For each of our columns in use, and each target, its index among the other's."""
        index = {position: j for j, position in enumerate(other.positions)}
        unused = [name for j, name in enumerate(other.names or ()) if j not in index]
        order = [index.get(j, -1) for j in self.locate(other.names, other.width, unused)]
        ours = {frozenset((order[j], power) for j, power in term) for term in self.chosen or ()}
        if self.chosen is None and sorted(order) != list(range(len(other.positions))):
            raise ValueError("the two tables have different columns as their features")
        if ours != set(map(frozenset, other.chosen or ())):
            raise ValueError("the terms name different columns in the two tables; key them by name")
        return order, self.locate_targets(other.target_names, other.target_shape)

    def merge(self, other: "Schema") -> "Schema":
        """The schema of both sets of rows, whose columns stand in one order."""
        if other is self or other == self:
            return self
        names = self.names or (other.names if other.width == self.width else None)
        named = replace(self, names=names)
        labels = map(named.label, range(len(self.columns)))
        joint = replace(
            named,
            columns=tuple(map(Column.merge, self.columns, other.columns, labels)),
            target_names=self.target_names or other.target_names,
            target_shape=self.target_shape or other.target_shape,
            spelling=self.spelling.merge(other.spelling),
        )
        return self if joint == self else joint


def _with_reference(item: Input, variable: Variable) -> Input:
    """With the level first that a formula chose."""
    first = variable.reference
    if first is None or item.levels is None:
        return item
    first = _reference_level(item, first)
    return item._replace(levels=(first, *(level for level in item.levels if level != first)))


def _without_references(
    item: Input, dummies: Sequence[int], references: Collection[str]
) -> list[int]:
    """Of an i(), which has a dummy for every level."""
    references = {_reference_level(item, each) for each in references}
    pairs = zip(dummies, item.levels or (), strict=True)
    if kept := [dummy for dummy, level in pairs if level not in references]:
        return kept
    raise ValueError(f"every level of {item.name} is a reference, so it has no feature")


def _reference_level(item: Input, written: str) -> str:
    """A day also stands for its midnight, as in a column of timestamps."""
    levels = item.levels or ()
    if written in levels:
        return written
    midnight = re.compile(re.escape(written) + r" 00:00:00([-+][\d:]+)?")
    if found := next(filter(midnight.fullmatch, levels), None):
        return found
    raise ValueError(
        f"the reference level {written!r} of {item.name} is in no fitted row; the levels are "
        f"{listing(levels)}"
    )


def _by_name(
    owner: str, wanted: Sequence[str], names: Sequence[str], spare: Collection[str]
) -> list[int]:
    """Where the wanted names are. Any other must be `spare`."""
    check_distinct(names, owner)
    found = find_by_name(owner, wanted, names)
    if new := sorted(set(names).difference(wanted, spare)):
        raise ValueError(f"{owner} has {listing(new)}, which earlier rows lacked")
    return found


def check_plain_text(levels: Sequence[str], rows: int, label: str) -> None:
    """Judge, from all of the rows, whether text that no type declares a category is one."""
    check_is_text(levels, label)
    count = len(levels)
    # A panel has two rows a level, less a few that went missing.
    if count > max(20, 2 * rows / 3) or count == rows > 3:
        raise ValueError(
            f"{label} looks like an identifier: it has {count:,} levels in {rows:,} rows; drop "
            "it, group its levels, or give it a categorical type if it is one"
        )
    spellings: dict[str, list[str]] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level)  # an accent may be stored by itself
        spellings.setdefault(" ".join(plain.casefold().split()), []).append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"{label} has levels that differ only in case, spaces or encoding: {listing(alike)}. "
            "Each is fitted on its own; clean the text, or give it a categorical type if they do "
            "differ",
            UserWarning,
        )
