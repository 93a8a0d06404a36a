"""How a table's columns become features: by name, with categories, terms and missing values."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from steepest._backend import Array, Numbers, Term, View
from steepest._inputs import arrays
from steepest._inputs.categories import Category, learn_levels, require_numbers
from steepest._inputs.table import Table, read_rows, read_table, rows_with_nan
from steepest._inputs.terms import (
    all_terms,
    check_count,
    check_domain,
    listing,
    parse_terms,
    term_name,
)

_DROP_HINT = "; missing='drop' leaves incomplete rows out"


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
        table, Y, checked, kept = complete_rows(self._select(X), X, y, weights, self.missing)
        return Sample(self.encode_table(table, kept), Y, checked, kept)

    def explain(self, X: Any, y: Any = None) -> None:
        """Raise the error that accounts for a NaN or infinity met in these data, if they do."""
        table = self._select(X)
        Y = None if y is None else arrays.as_targets(y, table.rows)
        among: Numbers | bool = True
        if self.missing == "drop":
            among = ~(table.incomplete() | (Y is not None and rows_with_nan(View.of(Y))))
        # Only numbers can be at fault here, so each category reads as its first level.
        if self.inputs and self._has_categories:
            first = np.zeros(table.rows, np.int8)
            pairs = zip(self.inputs, table.columns(), strict=True)
            columns = [Category(i.levels, first) if i.levels else c for i, c in pairs]
            table = Table.of(columns, table.names, table.rows)
        view = self.encode_table(table)
        try:
            names = self.columns if self.names or self.inputs else None
            arrays.check_finite(view, "X", names, among=among)
            if Y is not None:
                names = arrays.as_matrix(y, "y")[1] if Y.ndim == 2 else None
                arrays.check_finite(Y, "y", names, among=among)
        except ValueError as error:
            raise ValueError(f"{error}{_DROP_HINT * ('contains NaN' in str(error))}") from None
        check_domain(view, self.terms or (), self.columns, among)

    def fail(self, X: Any, y: Any = None) -> NoReturn:
        self.explain(X, y)
        what = "X or y" if self.terms is None else "a term of X"
        raise OverflowError(f"{what} is too large for float64; scale the data first") from None

    @cached_property
    def _positions(self) -> Sequence[int]:
        if self.inputs is None or len(self.inputs) == self.width:
            return range(self.width)
        return [item.position for item in self.inputs]

    @cached_property
    def _has_categories(self) -> bool:
        return any(item.levels for item in self.inputs or ())

    def _select(self, X: Any) -> Table:
        """The columns of X that the model reads: by name if both sides have names."""
        table = self._read(X)
        if not (self.names and table.names) or table.names == self.names:
            if table.width != self.width:
                raise ValueError(
                    f"X has {table.width} columns, but the model was fitted on {self.width}"
                )
            return table.select(self._positions)
        index = {name: j for j, name in enumerate(table.names)}
        wanted = [self.names[j] for j in self._positions]
        if absent := [name for name in wanted if name not in index]:
            raise ValueError(f"X lacks {listing(absent)}; it has {listing(table.names)}")
        if len(index) < table.width:
            arrays.check_distinct([name for name in table.names if name in wanted], "X")
        return table.select([index[name] for name in wanted])

    def _read(self, X: Any) -> Table:
        """A series is the one column in use if it has its name, or a row if it has its labels."""
        if self.names and arrays.is_frame(X) and not hasattr(type(X), "columns"):
            wanted = [self.names[j] for j in self._positions]
            if wanted == [str(getattr(X, "name", None))]:
                return read_table(X)
            if self._is_labelled_row(X, wanted):
                arrays.check_distinct([k for k in map(str, X.index) if k in wanted], "X")
                return read_table(dict(zip(X.index.tolist(), X.tolist(), strict=True)))
        if self._has_categories and (
            X.dtype.kind in "OU" if isinstance(X, np.ndarray) else isinstance(X, list | tuple | str)
        ):
            return read_rows(X, as_row=self.width > 1)
        return read_table(X, as_row=self.width > 1)

    def _is_labelled_row(self, series: Any, wanted: list[str]) -> bool:
        index: Any = getattr(series, "index", None)
        if not hasattr(index, "equals"):
            return False
        by_text = index.inferred_type == "string"
        if self.width == 1:  # a column's row numbers may happen to hold an integer label
            return bool(by_text and wanted[0] in index)
        return by_text or set(wanted) <= set(map(str, index.tolist()))

    def encode_table(self, table: Table, kept: Numbers | None = None) -> View:
        """`kept` tells which of the user's rows the table holds, for the sake of messages."""
        if table.view is not None and not self._has_categories:
            return table.view
        inputs = self.inputs or [Input(name, j) for j, name in enumerate(self.columns)]
        parts: list[Numbers] = []
        for item, column in zip(inputs, table.columns(), strict=True):
            if item.levels is not None:
                codes = self._codes(item, column, table, kept)
                parts += _dummies(codes, range(item.reference, len(item.levels)))
            else:
                parts.append(require_numbers(column, f"column {item.name!r} of X"))
        return View.of(*parts)

    def _codes(
        self, item: Input, column: Numbers | Category, table: Table, kept: Numbers | None
    ) -> Numbers:
        """Each row's index among the fitted levels, negative where it has none."""
        assert item.levels is not None
        if not isinstance(column, Category):
            column = Category.of(column)
        index = {level: k for k, level in enumerate(item.levels)}
        recode = np.array([*(index.get(level, -1) for level in column.levels), -1], np.int16)
        codes: Numbers = recode.take(column.codes)
        wrong = codes < 0
        if self.missing == "drop" and wrong.any():
            wrong &= ~table.incomplete()
        if not wrong.any():
            return codes
        at = int(wrong.argmax())
        row = at if kept is None else np.flatnonzero(kept)[at]
        if column.codes[at] < 0:
            raise ValueError(
                f"X has a missing value in row {row}, column {item.name!r}{_DROP_HINT}"
            )
        raise ValueError(
            f"column {item.name!r} of X has the level {column.levels[column.codes[at]]!r} in row "
            f"{row}, which the fit did not see; it saw {listing(item.levels)}"
        )


def _dummies(codes: Numbers, levels: range) -> list[Numbers]:
    """A byte per row and level. The first column alone carries the NaN of a missing row."""
    dummies = (np.array(levels, codes.dtype)[:, None] == codes).T
    parts = [dummies]
    if len(levels) and codes.min(initial=0) < 0:
        parts = [np.where(codes[:, None] < 0, np.nan, dummies[:, :1]), dummies[:, 1:]]
    return [part for part in parts if part.shape[1]]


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
    if whole.names:
        arrays.check_distinct(whole.names, "X")
    degree = arrays.as_count(degree, "degree", least=1)
    chosen, positions = choose_terms(whole.names, whole.width, degree, terms)
    table, Y, checked, kept = complete_rows(whole.select(positions), X, y, weights, missing)
    if not table.rows:
        raise ValueError(
            f"no rows are left: every row has a missing value{_empty(whole, positions)}"
        )
    if checked is not None and not checked.any():
        raise ValueError("weights are all zero")

    inputs = None
    if table.view is None or table.width < whole.width:
        inputs = _learn_inputs(whole, positions, table, intercept)
    found: tuple[Term, ...] | None = None
    if chosen is not None or degree > 1:
        plain = [Input(name, j) for j, name in enumerate(whole.names or default_names(whole.width))]
        found = learn_terms(inputs or plain, boolean_columns(X, whole.width), degree, chosen)
    design = Design(whole.names, whole.width, inputs, found, missing)
    if inputs is not None and not design.feature_names:
        raise ValueError("X has no features: each of its categories has a single level")
    return design, Sample(design.encode_table(table, kept), Y, checked, kept)


def choose_terms(
    names: arrays.Names, width: int, degree: int, terms: Any
) -> tuple[list[Term] | None, Sequence[int]]:
    """The positions of the columns in use, and `terms`, if given, over just those."""
    if terms is None:
        return None, range(width)
    if degree != 1:
        raise ValueError("give degree or terms, not both")
    parsed = parse_terms(terms, names or default_names(width))
    positions = sorted({j for term in parsed for j, _ in term})
    index = {position: j for j, position in enumerate(positions)}
    return [tuple((index[j], power) for j, power in term) for term in parsed], positions


def _empty(whole: Table, positions: Sequence[int]) -> str:
    """Names a column that has no values at all, if there is one."""
    names = whole.names or default_names(whole.width)
    empty = (names[j] for j in positions if whole.select([j]).incomplete().all())
    return next((f", and column {name!r} of X is empty" for name in empty), "")


def boolean_columns(X: Any, width: int) -> list[bool]:
    """A frame's boolean columns are dummies. An array is numbers, whatever its type."""
    if isinstance(X, Mapping):
        return [np.asarray(column).dtype == bool for column in X.values()]
    if not arrays.is_frame(X):
        return [False] * width
    from steepest._inputs import frames

    return frames.booleans(X)


def learn_terms(
    inputs: Sequence[Input], booleans: list[bool], degree: int, chosen: list[Term] | None
) -> tuple[Term, ...]:
    widths = [len(item.columns) for item in inputs]
    binary = [item.levels is not None or booleans[item.position] for item in inputs]
    for j, power in itertools.chain.from_iterable(chosen or ()):
        if binary[j] and power != 1:
            raise ValueError(
                f"terms raises {inputs[j].name!r} to the power {power:g}, but a category or a "
                "boolean column takes only the power 1"
            )
    found = all_terms(widths, binary, degree) if chosen is None else spread_terms(chosen, widths)
    # A first level that stands in for the intercept joins no product, as the intercept joins none.
    extra = next((sum(widths[:j]) for j, item in enumerate(inputs) if not item.reference), None)
    return tuple(term for term in found if len(term) == 1 or (extra, 1) not in term)


def spread_terms(terms: list[Term], widths: list[int]) -> tuple[Term, ...]:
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


def complete_rows(
    table: Table, X: Any, y: Any, weights: Any, missing: str
) -> tuple[Table, Numbers, Array | None, Numbers | None]:
    arrays.check_aligned(X, y=y, weights=weights)
    Y = arrays.as_targets(y, table.rows)
    kept = None
    if missing == "drop":
        incomplete = table.incomplete() | rows_with_nan(View.of(Y))
        if weights is not None:
            weights = arrays.as_column(weights, table.rows, "weights")
            incomplete |= np.isnan(weights)
            weights = np.where(incomplete, 0, weights)
        kept = ~incomplete if incomplete.any() else None
    checked = None if weights is None else arrays.as_weights(weights, table.rows)
    if kept is not None:
        table, Y, checked = (
            table.take_rows(kept),
            Y[kept],
            None if checked is None else checked[kept],
        )
    if table.view is None and checked is not None and not checked.all():
        table = _forget_levels(table, checked == 0)
    return table, Y, checked, kept


def _forget_levels(table: Table, weightless: Numbers) -> Table:
    """Rows of weight zero bring no level of their own: they borrow that of a row that counts."""
    columns = list(table.columns())
    for j, column in enumerate(columns):
        if isinstance(column, Category):
            codes = column.codes
            borrowed = np.where(
                weightless & (codes >= 0), codes[~weightless].max(initial=-1), codes
            )
            columns[j] = column._replace(codes=borrowed)
    return Table.of(columns, table.names, table.rows)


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
        levels = learn_levels(column, f"column {name!r} of X")
        # Without an intercept, the first category's dummies stand in for one.
        inputs.append(Input(name, position, levels, intercept))
        intercept = True
    return tuple(inputs)
