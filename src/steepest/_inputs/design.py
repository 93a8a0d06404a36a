"""How a table's columns become features: by name, with categories, terms and missing values."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from steepest._backend import Array, Numbers, Term, View
from steepest._inputs import arrays
from steepest._inputs.table import Category, Table, read_table
from steepest._inputs.terms import (
    all_terms,
    check_count,
    check_domain,
    listing,
    parse_terms,
    term_name,
)

MOST_LEVELS = 1_000


class Input(NamedTuple):
    """A column that the model reads."""

    name: str
    position: int
    levels: tuple[str, ...] | None = None  # of a category
    reference: bool = True  # whether the first level goes without a dummy

    @property
    def columns(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,)
        return tuple(f"{self.name}[{level}]" for level in self.levels[self.reference :])


class Sample(NamedTuple):
    """The rows to fit or score. X has a column for each number or dummy, not yet expanded."""

    X: View
    Y: Numbers
    weights: Array | None
    kept: Numbers | None  # a mask over the rows given; None if all were kept

    @property
    def dropped(self) -> int:
        return 0 if self.kept is None else len(self.kept) - self.X.rows


@dataclass(frozen=True)
class Design:
    names: tuple[str, ...] | None  # of all the columns of the frame that was fitted
    width: int
    inputs: tuple[Input, ...] | None  # None: all columns, as plain numbers
    terms: tuple[Term, ...] | None  # over `columns`; None: the columns themselves
    missing: str

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if self.inputs is None:
            return self.names or default_names(self.width)
        return tuple(name for item in self.inputs for name in item.columns)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        if self.terms is None:
            return self.columns
        return tuple(term_name(term, self.columns) for term in self.terms)

    def encode(self, X: Any) -> View:
        """New data as `columns`. A missing category gives NaN, as a missing number does."""
        return self.encode_table(self._select(X))

    def sample(self, X: Any, y: Any, weights: Any = None) -> Sample:
        """New data with their targets, less the incomplete rows if the design drops them."""
        table, Y, checked, kept = _complete(self._select(X), X, y, weights, self.missing)
        return Sample(self.encode_table(table), Y, checked, kept)

    def explain(self, X: Any, y: Any = None) -> None:
        """Raise the error that accounts for a NaN or infinity met in these data, if they do."""
        view, dropping = self.encode(X), self.missing == "drop"
        names = self.columns if self.names or self.inputs else None
        try:
            arrays.check_finite(view, "X", names, allow_nan=dropping)
            if y is not None:
                arrays.check_finite(arrays.as_targets(y, view.rows), "y", allow_nan=dropping)
        except ValueError as error:
            hint = "; missing='drop' leaves incomplete rows out" if "NaN in" in str(error) else ""
            raise ValueError(f"{error}{hint}") from None
        check_domain(view, self.terms or (), self.columns)

    def fail(self, X: Any, y: Any = None) -> NoReturn:
        self.explain(X, y)
        raise OverflowError("a term of X is too large for float64; scale the data first") from None

    def _select(self, X: Any) -> Table:
        table = read_table(X, as_row=self.width > 1)
        positions: Sequence[int] = [i.position for i in self.inputs or ()] or range(self.width)
        if self.names and table.names and table.names != self.names:
            index = {name: j for j, name in enumerate(table.names)}
            wanted = [self.names[j] for j in positions]
            if absent := [name for name in wanted if name not in index]:
                raise ValueError(f"X lacks {listing(absent)}; it has {listing(table.names)}")
            positions = [index[name] for name in wanted]
        elif table.width != self.width:
            raise ValueError(f"X has {table.width} columns, but the model has {self.width} inputs")
        return table.select(positions)

    def encode_table(self, table: Table) -> View:
        if table.view is not None and not any(item.levels for item in self.inputs or ()):
            return table.view
        inputs = self.inputs or [Input(name, j) for j, name in enumerate(self.columns)]
        parts = []
        for item, column in zip(inputs, table.columns(), strict=True):
            if item.levels is not None:
                parts.append(_dummies(item, column, self.missing))
            elif not isinstance(column, Category):
                parts.append(column)
            else:
                raise TypeError(f"column {item.name!r} of X holds text, but must hold numbers")
        return View.of(*(part for part in parts if part.ndim == 1 or part.shape[1]))


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def learn_design(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    degree: int = 1,
    terms: Any = None,
    intercept: bool = True,
    missing: str = "raise",
) -> tuple[Design, Sample]:
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    whole = read_table(X)
    arrays.check_not_empty(whole.rows, whole.width, "X")
    chosen, positions = choose_terms(whole.names, whole.width, degree, terms)
    table, Y, checked, kept = _complete(whole.select(positions), X, y, weights, missing)
    if not table.rows:
        raise ValueError("no rows are left: every row has a missing value")
    if checked is not None and not checked.any():
        raise ValueError("weights are all zero")

    inputs = None
    if table.view is None or table.width < whole.width:
        inputs = _learn_inputs(whole, positions, table, intercept)
    found: tuple[Term, ...] | None = None
    if chosen is not None or degree > 1:
        widths = [len(item.columns) for item in inputs or ()] or [1] * table.width
        binary = table.binary()
        found = all_terms(widths, binary, degree) if chosen is None else _spread(chosen, widths)
    design = Design(whole.names, whole.width, inputs, found, missing)
    if inputs is not None and not design.feature_names:
        raise ValueError("X has no features: each of its categories has a single level")
    return design, Sample(design.encode_table(table), Y, checked, kept)


def choose_terms(
    names: arrays.Names, width: int, degree: int, terms: Any
) -> tuple[list[Term] | None, Sequence[int]]:
    """The positions of the columns in use, and `terms`, if given, over just those."""
    arrays.as_count(degree, "degree", least=1)
    if terms is None:
        return None, range(width)
    if degree != 1:
        raise ValueError("give degree or terms, not both")
    parsed = parse_terms(terms, names or default_names(width))
    positions = sorted({j for term in parsed for j, _ in term})
    index = {position: j for j, position in enumerate(positions)}
    return [tuple((index[j], power) for j, power in term) for term in parsed], positions


def _spread(terms: list[Term], widths: list[int]) -> tuple[Term, ...]:
    """Terms over inputs as terms over columns: a category stands for each of its dummies."""
    starts = [0, *itertools.accumulate(widths)]
    check_count(sum(math.prod(widths[j] for j, _ in term) for term in terms), "terms")
    return tuple(
        product
        for term in terms
        for product in itertools.product(
            *([(starts[j] + k, power) for k in range(widths[j])] for j, power in term)
        )
    )


def _complete(
    table: Table, X: Any, y: Any, weights: Any, missing: str
) -> tuple[Table, Numbers, Array | None, Numbers | None]:
    arrays.check_aligned(X, y=y, weights=weights)
    Y = arrays.as_targets(y, table.rows)
    kept = None
    if missing == "drop":
        incomplete = table.incomplete() | np.isnan(Y if Y.ndim == 2 else Y[:, None]).any(axis=1)
        if weights is not None:
            weights = arrays.as_column(weights, table.rows, "weights")
            incomplete |= np.isnan(weights)
            weights = np.where(incomplete, 0, weights)
        kept = ~incomplete if incomplete.any() else None
    checked = None if weights is None else arrays.as_weights(weights, table.rows)
    if kept is None:
        return table, Y, checked, None
    return table.take_rows(kept), Y[kept], None if checked is None else checked[kept], kept


def _learn_inputs(
    whole: Table, positions: Sequence[int], table: Table, intercept: bool
) -> tuple[Input, ...]:
    names = whole.names or default_names(whole.width)
    inputs = []
    for position, column in zip(positions, table.columns(), strict=True):
        name = names[position]
        if not isinstance(column, Category):
            inputs.append(Input(name, position))
            continue
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        levels = tuple(level for level, n in zip(column.levels, counts, strict=True) if n)
        count, rows = len(levels), table.rows
        if count > MOST_LEVELS or count > max(20, rows / 2) or count == rows > 3:
            raise ValueError(
                f"column {name!r} of X looks like an identifier: it has {count:,} levels in "
                f"{rows:,} rows (the limit is {MOST_LEVELS:,}); drop it, or group its levels"
            )
        # Without an intercept, the first category's dummies stand in for one.
        inputs.append(Input(name, position, levels, intercept))
        intercept = True
    return tuple(inputs)


def _dummies(item: Input, column: Numbers | Category, missing: str) -> Numbers:
    assert item.levels is not None
    if not isinstance(column, Category):
        column = Category.of(column)
    index = {level: k for k, level in enumerate(item.levels)}
    codes = np.array([*(index.get(level, -2) for level in column.levels), -1])[column.codes]
    if (codes == -2).any():
        row = int(np.argmax(codes == -2))
        raise ValueError(
            f"column {item.name!r} of X has the level {column.levels[column.codes[row]]!r} in row "
            f"{row}, which the fit did not see; it saw {listing(item.levels)}"
        )
    dummies: Numbers = (np.arange(item.reference, len(index))[:, None] == codes).T
    if not (codes == -1).any():
        return dummies
    if missing == "raise":
        raise ValueError(
            f"X has a missing value in row {np.argmax(codes == -1)}, column {item.name!r}; "
            "missing='drop' leaves incomplete rows out"
        )
    return np.where((codes == -1)[:, None], np.float32("nan"), dummies)
