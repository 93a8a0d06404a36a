"""From a table to a `Dataset`: find the columns, read the keys, leave out gaps, and encode."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._inputs import arrays
from steepest._inputs.dataset import Dataset
from steepest._inputs.gaps import SOME_TARGETS, Gaps
from steepest._inputs.input_table import InputTable
from steepest._inputs.key import Key
from steepest._inputs.key_columns import key_names, missing_rows, read_keys
from steepest._inputs.read import NO_TARGET, Reader
from steepest._inputs.row_groups import read_groups
from steepest._inputs.values import Names

_NO_FEATURES, _NO_TARGETS = View.of(np.empty((0, 0))), np.empty((0, 0))
# A row that lacks one of these keys is incomplete. The others only describe rows that were fitted.
_NEEDED_ROLES = ("absorb", "folds")


@dataclass(slots=True)
class Columns:
    """Where a `TableReader` found the data, whichever way they were spelled."""

    table: InputTable  # all of X
    inputs: InputTable  # the columns in use, read
    y: Any  # values
    weights: Any  # values, or None
    keys: Mapping[str, Any]  # the arguments by role, with any that a formula adds
    given_y: Any = NO_TARGET  # as `DesignReader.explain` takes it
    target_names: Names = None
    input_names: Sequence[str] | None = None  # if their gaps are to be counted
    choice: Any = None  # whatever else the reader's `find` has to tell its `encode`


class TableReader(Reader[Dataset]):
    """The steps that all tables share. A subclass knows the first and the last."""

    missing: str

    @abstractmethod
    def find(self, X: Any, y: Any, weights: Any, keys: Mapping[str, Any]) -> Columns: ...

    @abstractmethod
    def encode(self, found: Columns, inputs: InputTable, data: Dataset) -> None:
        """Give `data` its X from the complete rows of the inputs, and say what its columns are."""

    def read_table(
        self,
        X: Any,
        y: Any,
        weights: Any,
        keys: Mapping[str, Any],
        allow_unseen: bool,
        usual_groups: Sequence[str],
    ) -> Dataset:
        found, data = self.find(X, y, weights, keys), Dataset(_NO_FEATURES, _NO_TARGETS)
        if usual_groups and set(usual_groups) <= set(key_names(found.table)):
            found.keys = {"groups": list(usual_groups), **found.keys}
        unlabelled = _read_keys(found, self.missing, data) if found.keys else None
        inputs = found.inputs
        if y is not NO_TARGET:
            inputs = _read_complete_rows(found, self.missing, unlabelled, data)
        elif weights is not None:
            arrays.check_aligned(X, weights=found.weights)
            data.weights = arrays.as_weights(found.weights, inputs.rows)
        data.unseen = {} if allow_unseen else None
        self.encode(found, inputs, data)
        return data


def _read_keys(found: Columns, missing: str, data: Dataset) -> Numbers | None:
    """Set the keys and the groups, and give a mask of the rows that are incomplete for them."""
    roles = [role for role in found.keys if role != "groups"]
    known: dict[str, Key] = {}
    data.keys = {role: read_keys(found.table, found.keys[role], role, known) for role in roles}
    masks = [missing_rows(data.keys.get(role, ()), missing, role) for role in _NEEDED_ROLES]
    if "groups" in found.keys:
        data.groups = read_groups(found.table, found.keys["groups"], missing)
        masks.append(data.groups.lacking)
    lacking = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(lacking) if lacking else None


def _read_complete_rows(
    found: Columns, missing: str, unlabelled: Numbers | None, data: Dataset
) -> InputTable:
    """Set the targets, the weights and the account of the gaps, and give those rows' inputs."""
    inputs, weights = found.inputs, found.weights
    arrays.check_aligned(found.table.source, y=found.y, weights=weights)
    data.Y = arrays.as_targets(found.y, inputs.rows)
    if missing == "drop" and inputs.rows:
        unusable = inputs.incomplete()  # for any target
        if unlabelled is not None:
            unusable = unusable | unlabelled
        if weights is not None:
            weights = arrays.as_column(weights, inputs.rows, "weights")
            unusable = unusable | np.isnan(weights)
        incomplete = unusable | backend().nan_rows(View.of(data.Y))
        if incomplete.any():
            data.kept = ~incomplete
            data.gaps = _count_gaps(found, data.Y, weights, incomplete, unusable)
            weights = None if weights is None else np.where(incomplete, 0, weights)
    data.weights = None if weights is None else arrays.as_weights(weights, inputs.rows)
    if data.kept is not None:
        inputs, data.Y = inputs.take_rows(data.kept), data.Y[data.kept]
        data.weights = None if data.weights is None else data.weights[data.kept]
    if inputs.view is None and data.weights is not None and not data.weights.all():
        inputs = _forget_levels(inputs, data.weights)
    return inputs


def _count_gaps(
    found: Columns, Y: Numbers, weights: Numbers | None, incomplete: Numbers, unusable: Numbers
) -> Gaps:
    """How many values each column lacks."""
    if found.input_names is None:
        return Gaps()
    dropped = int(incomplete.sum())
    of_targets = np.isnan(Y[incomplete].reshape(dropped, -1)).sum(axis=0).tolist()
    of_inputs = found.inputs.take_rows(incomplete).count_missing()
    targets, inputs = found.target_names or (), found.input_names
    labels = [f"the target {name!r}" for name in targets]
    if not targets:
        count = len(of_targets)
        labels = ["y"] if count == 1 else [f"column {k} of y" for k in range(count)]
    labels += [f"column {name!r} of X" for name in inputs]
    counts = Counter(dict(zip(labels, of_targets + of_inputs, strict=True)))
    if weights is not None:
        counts["weights"] = int(np.isnan(weights).sum())
        unusable = unusable | (weights == 0)
    if Y.ndim == 2:
        some_present = ~np.isnan(Y[incomplete & ~unusable]).all(axis=1)
        counts[SOME_TARGETS] = int(some_present.sum())
    return Gaps.of(dropped, counts)


def _forget_levels(table: InputTable, weights: Array) -> InputTable:
    """Rows of weight zero bring no level of their own: they borrow that of a row that counts."""
    columns, weightless = list(table.columns()), weights == 0
    for j, column in enumerate(columns):
        if isinstance(column, Key):
            codes = column.codes
            borrowed = np.where(
                weightless & (codes >= 0), codes[~weightless].max(initial=-1), codes
            )
            columns[j] = column._replace(codes=borrowed, all_occur=False)
    return InputTable.of(columns, table.names, table.rows)
