"""The rows of X, y and the weights that count, and an account of those that were left out."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._errors import warn
from steepest._inputs import arrays
from steepest._inputs.key import Key
from steepest._inputs.table import Table, read_table
from steepest._inputs.values import Names, is_frame

# Counted beside the columns: the rows that were complete but for some of several targets.
_SOME_TARGETS = "some targets"


class Sample(NamedTuple):
    """The rows to fit or score. X has a column for each number or dummy, not yet expanded."""

    X: View
    Y: Numbers
    weights: Array | None


class Labels(NamedTuple):
    """The names under which to count the gaps."""

    columns: Sequence[str]
    targets: Names


class Gaps(NamedTuple):
    """How many rows were dropped, and how many values each column lacked."""

    rows: int = 0
    counts: tuple[tuple[str, int], ...] = ()  # the most first

    @classmethod
    def of(cls, rows: int, counts: Counter[str]) -> "Gaps":
        return cls(rows, tuple(sorted((+counts).items(), key=lambda item: (-item[1], item[0]))))

    def merge(self, other: "Gaps") -> "Gaps":
        if not other.rows:
            return self
        counts = Counter(dict(self.counts)) + Counter(dict(other.counts))
        return Gaps.of(self.rows + other.rows, counts)

    def no_rows_left(self) -> ValueError:
        return ValueError(
            f"no rows are left to fit: {self.rows:,} had a missing value{self._worst(self.rows)}"
        )

    def warn_of_losses(self, fitted: int) -> None:
        if shared := dict(self.counts).get(_SOME_TARGETS):
            warn(
                f"missing='drop' left out {shared:,} row{'s' * (shared > 1)} for every target, "
                f"though only some targets lack a value there{self._worst(self.rows + fitted)}. "
                "To keep such rows for the others, fit each target on its own",
                UserWarning,
            )
        if self.rows > fitted:
            warn(
                f"missing='drop' left out most of the rows: {self.rows:,} had a missing value, and "
                f"{fitted:,} were fitted{self._worst(self.rows + fitted)}",
                UserWarning,
            )

    def _worst(self, rows: int) -> str:
        columns = [item for item in self.counts if item[0] != _SOME_TARGETS]
        return "".join(
            f"; {label} is empty" if count == rows else f"; {label} lacks {count:,}"
            for label, count in columns[:3]
        )


class Rows(NamedTuple):
    """The complete rows, with each category still a column of codes."""

    table: Table
    Y: Numbers
    weights: Array | None
    kept: Numbers | None  # a mask over the rows given; None if all were kept
    gaps: Gaps

    @property
    def weighted(self) -> int:
        """How many rows have weight."""
        return self.table.rows if self.weights is None else int(np.count_nonzero(self.weights))


def no_columns(rows: int) -> Table:
    return Table(None, rows, 0, View.of(np.empty((rows, 0))))


def select(table: Table, positions: Sequence[int], categorical: Container[int] = ()) -> Table:
    """These columns, of which there may be none."""
    return table.select(positions, categorical) if len(positions) else no_columns(table.rows)


def incomplete_rows(table: Table) -> Numbers:
    return table.incomplete() if table.width else np.zeros(table.rows, bool)


def target_names(y: Any) -> Names:
    if not is_frame(y):
        return None
    if hasattr(type(y), "columns"):
        return read_table(y).names
    name = getattr(y, "name", None)
    return None if name is None or name == "" else (str(name),)


def complete_rows(
    table: Table,
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    labels: Labels | None = None,
    also_missing: Numbers | None = None,
) -> Rows:
    """Given the `labels` of the columns, also count their gaps.

    `also_missing` marks rows that lack a value in some other column, such as a cluster's label.
    """
    arrays.check_aligned(X, y=y, weights=weights)
    Y = arrays.as_targets(y, table.rows)
    kept, gaps = None, Gaps()
    if missing == "drop":
        unusable = incomplete_rows(table)  # for any target
        if also_missing is not None:
            unusable = unusable | also_missing
        if weights is not None:
            weights = arrays.as_column(weights, table.rows, "weights")
            unusable = unusable | np.isnan(weights)
        incomplete = unusable | backend().nan_rows(View.of(Y))
        if incomplete.any():
            kept = ~incomplete
            if labels is not None:
                counts = _count_gaps(table.take_rows(incomplete), Y[incomplete], labels)
                if weights is not None:
                    counts["weights"] = int(np.isnan(weights).sum())
                    unusable = unusable | (weights == 0)
                if Y.ndim == 2:
                    some_present = ~np.isnan(Y[incomplete & ~unusable]).all(axis=1)
                    counts[_SOME_TARGETS] = int(some_present.sum())
                gaps = Gaps.of(int(incomplete.sum()), counts)
            weights = None if weights is None else np.where(incomplete, 0, weights)
    checked = None if weights is None else arrays.as_weights(weights, table.rows)
    if kept is not None:
        table, Y = table.take_rows(kept), Y[kept]
        checked = None if checked is None else checked[kept]
    if table.view is None and checked is not None and not checked.all():
        table = _forget_levels(table, checked == 0)
    return Rows(table, Y, checked, kept, gaps)


def _count_gaps(dropped: Table, Y: Numbers, labels: Labels) -> Counter[str]:
    """How many values each column lacks in these rows."""
    lacking = np.isnan(Y.reshape(len(Y), -1)).sum(axis=0).tolist()
    if labels.targets:
        targets = [f"the target {name!r}" for name in labels.targets]
    else:
        targets = ["y"] if len(lacking) == 1 else [f"column {k} of y" for k in range(len(lacking))]
    columns = [f"column {name!r} of X" for name in labels.columns]
    return Counter(dict(zip(targets + columns, lacking + dropped.count_missing(), strict=True)))


def _forget_levels(table: Table, weightless: Numbers) -> Table:
    """Rows of weight zero bring no level of their own: they borrow that of a row that counts."""
    columns = list(table.columns())
    for j, column in enumerate(columns):
        if isinstance(column, Key):
            codes = column.codes
            borrowed = np.where(
                weightless & (codes >= 0), codes[~weightless].max(initial=-1), codes
            )
            columns[j] = column._replace(codes=borrowed, all_occur=False)
    return Table.of(columns, table.names, table.rows)
