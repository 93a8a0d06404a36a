"""The rows of each key, or of each combination of several keys, and the look-up of a key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers, backend
from steepest._backend.reference.sorting import Grouping
from steepest._cached import cached_property
from steepest._inputs.input_table import InputTable
from steepest._inputs.key import Key, joined, ordinals
from steepest._inputs.key_columns import key_columns
from steepest._inputs.key_reading import plain_values, read_key
from steepest._inputs.terms import listing
from steepest._inputs.times import Zone

_MOST_COMBINATIONS = 1 << 62  # they are numbered in int64


@dataclass(frozen=True, eq=False)
class GroupKeys:
    """The groups without their rows, which is all that a result keeps of them."""

    names: tuple[str, ...]
    keys: tuple[Key, ...]  # for each name, with a row for each group

    @property
    def count(self) -> int:
        return len(self.keys[0].codes)

    def labels(self) -> dict[str, Numbers]:
        """For each name, each group's label in the type that it came in."""
        return {name: key.labels() for name, key in zip(self.names, self.keys, strict=True)}

    def find(self, key: Any) -> int:
        """The group of a label, or of a tuple with one for each name. KeyError if there is none."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) != len(self.names):
            raise KeyError(f"a key has one label for each of {listing(self.names)}, not {key!r}")
        matches = np.ones(self.count, bool)
        for ours, part in zip(self.keys, parts, strict=True):
            try:
                matches &= ours.codes == read_key([part], ours.name).among(ours)[0]
            except ValueError as error:  # only one side has a time zone
                raise KeyError(f"{key!r}: {error}") from None
        if not matches.any():
            raise KeyError(key)
        return int(matches.argmax())

    def take(self, which: Numbers) -> "GroupKeys":
        return GroupKeys(self.names, tuple(key.take_rows(which).compact() for key in self.keys))

    def union(self, other: "GroupKeys") -> tuple["GroupKeys", Numbers, Numbers]:
        """The groups of both, and the places there of ours and of the other's."""
        if self.names != other.names:
            raise ValueError(
                f"some rows are grouped by {listing(self.names)}, and others by "
                f"{listing(other.names)}"
            )
        if all(map(_are_same, self.keys, other.keys)):
            return self, np.arange(self.count), np.arange(self.count)
        both = list(map(joined, self.keys, other.keys))
        if len(both) == 1:  # its levels are the groups
            keys, codes = [both[0].distinct()], both[0].codes
        else:
            bounds, order = grouping = _group([key.codes for key in both])
            firsts = bounds[:-1] if order is None else order[bounds[:-1]]
            keys, codes = [key.take_rows(firsts) for key in both], _codes(grouping)
        return GroupKeys(self.names, tuple(keys)), codes[: self.count], codes[self.count :]

    def in_order(self, orders: Sequence[Numbers | None]) -> tuple["GroupKeys", Numbers]:
        """Sorted as `RowGroups` are, given its `orders`. Also the former place of each group."""
        keys = list(map(_in_order, self.keys, orders))
        order = _group([key.codes for key in keys]).order
        order = np.arange(self.count) if order is None else order
        return GroupKeys(self.names, tuple(key.take_rows(order) for key in keys)), order

    def match(self, new: "RowGroups") -> Numbers:
        """The group here of each of those rows, or -1 if its key is unseen or missing."""
        if len(new.names) != len(self.names):
            raise ValueError(
                f"by has {len(new.names)} columns, but the groups are by {listing(self.names)}"
            )
        theirs = new.keys
        if set(new.names) == set(self.names):
            theirs = tuple(new.keys[new.names.index(name)] for name in self.names)
        # Old and new keys are grouped together, so that equal ones get the same code.
        pairs = zip(self.keys, theirs, strict=True)
        both = [np.append(ours.codes, key.among(ours)) for ours, key in pairs]
        codes = _codes(_group(list(map(ordinals, both))))
        old = np.full(len(codes), -1)
        old[codes[: self.count]] = np.arange(self.count)
        found: Numbers = np.append(old[codes[self.count :]], -1)[new.codes]
        return found


@dataclass(frozen=True, eq=False)
class RowGroups(GroupKeys):
    """The groups that occur, sorted by key. A categorical sorts in the order that it declares."""

    grouping: Grouping
    lacking: Numbers | None = None  # a mask of the rows without a key, which are in no group
    orders: tuple[Numbers | None, ...] = ()  # for each name, all the levels if its type has them

    @cached_property
    def codes(self) -> Numbers:
        """Each row's group, or -1 if it lacks a key."""
        return _codes(self.grouping, None if self.lacking is None else len(self.lacking))

    def take_rows(self, kept: Numbers | None) -> "RowGroups":
        """The same groups, even if empty, for data that have only the rows in this mask."""
        if kept is None:
            return self
        bounds, order = self.grouping
        stays = kept if order is None else kept[order]
        bounds = bounds - np.flatnonzero(~stays).searchsorted(bounds)
        lacking = None if self.lacking is None else self.lacking[kept]
        if lacking is not None and not lacking.any():
            lacking = None
        if order is not None:
            order = (np.cumsum(kept, dtype=np.int64) - 1)[order[stays]]
            if lacking is None and (order[1:] > order[:-1]).all():
                order = None
        return RowGroups(self.names, self.keys, Grouping(bounds, order), lacking, self.orders)


class _Column(NamedTuple):
    """Numbers and times sort as they are, so only each group's first row needs a code."""

    values: Numbers  # those, or else the codes of `key`
    zone: Zone = None
    key: Key | None = None

    @classmethod
    def of(cls, column: Any, name: str) -> "_Column":
        if (plain := plain_values(column)) is not None:
            return cls(*plain)
        key = read_key(column, name)
        return cls(key.codes, key=key)

    def gaps(self) -> Numbers | None:
        if self.key is not None:
            return self.values < 0 if self.values.min(initial=0) < 0 else None
        if self.values.dtype.kind in "fmM" and (mask := np.isnan(self.values)).any():
            return np.asarray(mask)
        return None

    def digits(self) -> Numbers:
        """Integers that sort as the labels do."""
        if self.values.dtype == np.int32:
            return np.require(self.values, requirements=["C", "A"])
        return ordinals(self.values)

    def at(self, rows: Numbers) -> Key:
        if self.key is not None:
            return self.key.take_rows(rows).compact()
        return read_key(self.values[rows])._replace(zone=self.zone)


def read_groups(table: InputTable, by: Any, missing: str = "raise") -> RowGroups:
    """`by` is a column's name, a label for each row, a table of such labels, or a list of those."""
    columns = {
        name: _Column.of(column, name) for name, column in key_columns(table, by, "by").items()
    }
    gaps = {name: mask for name, each in columns.items() if (mask := each.gaps()) is not None}
    if gaps and missing != "drop":
        name, mask = next(iter(gaps.items()))
        raise ValueError(f"by has a missing value in row {mask.argmax()}, column {name!r}")
    digits = [each.digits() for each in columns.values()]
    lacking = np.logical_or.reduce(list(gaps.values())) if gaps else None
    if lacking is None:
        bounds, order = _group(digits)
    else:
        present = np.flatnonzero(~lacking)
        bounds, order = _group([each[present] for each in digits])
        order = present if order is None else present[order]
    firsts = bounds[:-1] if order is None else order[bounds[:-1]]
    keys = tuple(each.at(firsts)._replace(name=name) for name, each in columns.items())
    orders = (
        each.key.levels if each.key and each.key.declared else None for each in columns.values()
    )
    return RowGroups(tuple(columns), keys, Grouping(bounds, order), lacking, tuple(orders))


def _are_same(a: Key, b: Key) -> bool:
    if a.zone != b.zone or a.levels.dtype != b.levels.dtype:
        return False
    return np.array_equal(a.codes, b.codes) and np.array_equal(a.levels, b.levels)


def _in_order(key: Key, order: Numbers | None) -> Key:
    if order is None:
        return key.in_order() if key.declared else key
    places = key.places_in(Key.of_levels(key.name, order, key.zone))
    return key.reordered(places.argsort())._replace(declared=True)


def _group(columns: Sequence[Numbers]) -> Grouping:
    """In lexicographic order: each column is a digit of one number."""
    combined = columns[0]
    for column in columns[1:] if len(combined) else ():
        if _span(combined) * _span(column) > _MOST_COMBINATIONS:
            combined, column = (_codes(backend().group_rows(each)) for each in (combined, column))
        combined = np.subtract(combined, combined.min(), dtype=np.int64)
        combined *= _span(column)
        combined += np.subtract(column, column.min(), dtype=np.int64)
    return backend().group_rows(combined)


def _span(values: Numbers) -> int:
    return int(values.max()) - int(values.min()) + 1


def _codes(grouping: Grouping, rows: int | None = None) -> Numbers:
    bounds, order = grouping
    in_order = np.repeat(np.arange(len(bounds) - 1, dtype=np.int64), np.diff(bounds))
    if order is None:
        return in_order
    codes = np.full(len(order) if rows is None else rows, -1, np.int64)
    codes[order] = in_order
    return codes
