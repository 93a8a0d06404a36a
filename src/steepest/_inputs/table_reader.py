"""From a table to a `Dataset`: find the columns, read the keys, leave out gaps, and encode."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.reference.gram import CrossProducts
from steepest._backend.skipping import skipping, skips_of
from steepest._inputs import arrays
from steepest._inputs.dataset import Dataset
from steepest._inputs.gaps import SOME_TARGETS, Gaps
from steepest._inputs.input_table import InputTable
from steepest._inputs.key import Key
from steepest._inputs.key_columns import key_names, missing_rows, read_keys
from steepest._inputs.lazy_targets import SummedTargets
from steepest._inputs.read import NO_TARGET, Reader
from steepest._inputs.row_groups import read_groups
from steepest._inputs.row_times import read_times
from steepest._inputs.values import Names

_NO_FEATURES, _NO_TARGETS = View.of(np.empty((0, 0))), np.empty((0, 0))
# A row that lacks one of these keys is incomplete. The others only describe rows that were fitted.
_NEEDED_ROLES = ("absorb", "folds")
# The search for gaps also takes the cross-products of so few columns, which adds little to the
# read. It leaves those of small data to the fit, which has a quicker way.
_MOST_SUMMED_COLUMNS, _FEWEST_SUMMED_NUMBERS = 64, 1 << 17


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
    is_chunk: bool = False
    is_linear: bool = False  # whether the inputs are to be fitted as they are, with no terms
    own_rows: bool = False  # whether a row is complete with any one of the targets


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
            data.weigh(found.weights, inputs.rows)
        data.unseen = {} if allow_unseen else None
        self.encode(found, inputs, data)
        return data


def _read_keys(found: Columns, missing: str, data: Dataset) -> Numbers | None:
    """Set the keys and the groups, and give a mask of the rows that are incomplete for them."""
    roles = [role for role in found.keys if role not in ("groups", "times")]
    known: dict[str, Key] = {}
    data.keys = {role: read_keys(found.table, found.keys[role], role, known) for role in roles}
    masks = [missing_rows(data.keys.get(role, ()), missing, role) for role in _NEEDED_ROLES]
    if "groups" in found.keys:
        data.groups = read_groups(found.table, found.keys["groups"], missing)
        masks.append(data.groups.lacking)
    if "times" in found.keys:
        data.times = read_times(found.table, found.keys["times"], missing)
        masks.append(data.times.lacking)
    lacking = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(lacking) if lacking else None


def _read_complete_rows(
    found: Columns, missing: str, unlabelled: Numbers | None, data: Dataset
) -> InputTable:
    """Set the targets, the weights and the account of the gaps, and give those rows' inputs."""
    inputs, weights = found.inputs, found.weights
    arrays.check_aligned(found.table.source, y=found.y, weights=weights)
    data.Y = arrays.as_targets(found.y, inputs.rows)
    if weights is not None:
        weights = arrays.as_column(weights, inputs.rows, "weights")
    if missing == "drop" and inputs.rows:
        inputs = _leave_out_gaps(found, weights, unlabelled, data)
    elif weights is not None:
        data.weigh(weights, inputs.rows)
    if inputs.view is None and data.weights is not None and not data.weights.all():
        inputs = _forget_levels(inputs, data.weights)
    return inputs


def _leave_out_gaps(
    found: Columns, weights: Numbers | None, unlabelled: Numbers | None, data: Dataset
) -> InputTable:
    """The weights of the complete rows are copied, and their targets if need be."""
    inputs, Y = found.inputs, data.Y
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    incomplete, products = _find_gaps(found, Y, weights)
    if unlabelled is not None:
        incomplete |= unlabelled
    dropped, targets = np.flatnonzero(incomplete), View.of(Y)
    if not len(dropped):
        if weights is not None:
            data.weigh(weights, inputs.rows)
    else:
        data.kept, skips = np.logical_not(incomplete, out=incomplete), skips_of(dropped)
        inputs, targets = inputs.keeping(data.kept, skips), skipping(targets, skips)
        if weights is not None:
            try:
                data.weigh(backend().skip_rows(weights, skips), inputs.rows)
            except ValueError:  # name the row as the user counts
                arrays.refuse_weights(np.where(data.kept, weights, 0.0))
        if products is None:
            data.Y = backend().skip_rows(Y, skips)
        data.gaps = Gaps(len(dropped))
        fitted = inputs.rows if weights is None else data.rows
        # The counts serve only the warnings, and a chunk cannot tell whether those will be due.
        if found.input_names is not None and (
            found.is_chunk or Y.ndim == 2 or len(dropped) > fitted
        ):
            data.gaps = _count_gaps(found, Y, weights, dropped, unlabelled)
    if products is not None and inputs.view is not None:
        data.take_lazy(SummedTargets(targets, Y.shape[1:], inputs.view, data.weights, products))
    return inputs


def _find_gaps(
    found: Columns, Y: Numbers, weights: Array | None
) -> tuple[Numbers, CrossProducts | None]:
    """A mask of the incomplete rows, and the others' cross-products if a fit gets them cheaply."""
    inputs, targets = found.inputs, View.of(Y)
    is_plain = found.is_linear and not found.keys and inputs.width and not inputs.is_sparse
    keeps_gaps = found.own_rows and targets.cols > 1
    if is_plain and inputs.view is not None and not found.own_rows:
        is_large = inputs.rows * inputs.width > _FEWEST_SUMMED_NUMBERS
        if is_large and inputs.width + targets.cols <= _MOST_SUMMED_COLUMNS:
            incomplete = np.zeros(inputs.rows, bool)
            return incomplete, backend().complete_cross_products(
                inputs.view, Y, weights, incomplete
            )
    incomplete = inputs.incomplete()
    incomplete |= np.isnan(Y).all(axis=1) if keeps_gaps else backend().nan_rows(targets)
    if weights is not None:
        incomplete |= backend().nan_rows(View.of(weights))
    return incomplete, None


def _count_gaps(
    found: Columns,
    Y: Numbers,
    weights: Numbers | None,
    dropped: Numbers,
    unlabelled: Numbers | None,
) -> Gaps:
    """How many values each column lacks."""
    lacks_target = np.isnan(Y[dropped].reshape(len(dropped), -1))
    of_targets, of_inputs = lacks_target.sum(axis=0).tolist(), found.inputs.count_missing(dropped)
    targets, inputs = found.target_names or (), found.input_names or ()
    labels = [f"the target {name!r}" for name in targets]
    if not targets:
        count = len(of_targets)
        labels = ["y"] if count == 1 else [f"column {k} of y" for k in range(count)]
    labels += [f"column {name!r} of X" for name in inputs]
    counts = Counter(dict(zip(labels, of_targets + of_inputs, strict=True)))
    if weights is not None:
        counts["weights"] = int(np.isnan(weights[dropped]).sum())
    lacks_some = lacks_target.any(axis=1) & ~lacks_target.all(axis=1)
    if lacks_some.any():
        rows = dropped[lacks_some]
        usable = ~found.inputs.incomplete()[rows]  # for the other targets
        if unlabelled is not None:
            usable &= ~unlabelled[rows]
        if weights is not None:
            usable &= (weights[rows] != 0) & ~np.isnan(weights[rows])
        counts[SOME_TARGETS] = int(usable.sum())
    return Gaps.of(len(dropped), counts)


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
