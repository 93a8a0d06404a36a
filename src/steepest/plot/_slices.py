"""A model along one of its raw columns, with the others held still."""

from collections.abc import Mapping
from itertools import compress
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from steepest._api.model import Model
from steepest._backend import Array, Numbers
from steepest._fitted.diagnostics import Observations
from steepest._inputs.input_table import (
    InputTable,
    boolean_columns,
    find_by_name,
    has_fields,
    read_table,
)
from steepest._inputs.key import Key
from steepest._inputs.key_columns import Recalled, read_keys
from steepest._inputs.key_reading import read_key
from steepest._inputs.levels import as_objects
from steepest._inputs.terms import default_names, listing
from steepest._inputs.values import is_frame, is_missing

Kind: TypeAlias = Literal["confidence", "prediction"]

_RUN = 1 << 22  # numbers written out at a time
_TRUTH = Key.of_levels("", np.array([False, True]))


class RawColumn(NamedTuple):
    """A column of X before any transform, on the rows that the model can use."""

    name: str
    values: Array  # of a category, each row's index among the levels
    levels: Key | None = None  # with one row for each

    def as_given(self, values: Array) -> Numbers:
        return values if self.levels is None else self.levels.labels()[values.astype(np.intp)]

    def typical(self) -> Any:
        """The median, or the commonest level. Some row has it, so that it is valid in any term."""
        if self.levels is None:
            return np.quantile(self.values, 0.5, method="lower")
        return self.levels.labels()[np.bincount(self.values.astype(np.intp)).argmax()]


def rows_used(model: Model, X: Any, y: Any, absorb: Any) -> Numbers:
    """A mask of the rows of X that are complete and have a prediction."""
    residuals = model.residuals(X, y, absorb=absorb)
    return np.isfinite(residuals.reshape(len(residuals), -1)[:, 0])


def raw_columns(rows: Observations, X: Any, used: Numbers) -> list[RawColumn]:
    """Those that the model reads. `used` masks the rows of X that `rows` holds."""
    booleans = _booleans(X)
    if rows.sources == rows.names:
        return [_as_read(rows, j, name in booleans) for j, name in enumerate(rows.names)]
    table = read_table(X)
    places = find_by_name("X", rows.sources, table.names or ())
    return [
        _read(table, j, name in booleans or _is_declared(name, rows), used)
        for name, j in zip(rows.sources, places, strict=True)
    ]


def _booleans(X: Any) -> set[str]:
    if not (is_frame(X) or has_fields(X)):
        return set()
    table = read_table(X)
    return set(compress(table.names or (), boolean_columns(X, table)))


def _is_declared(name: str, rows: Observations) -> bool:
    """Whether the formula makes a category of this column as it is."""
    return any(f"{call}({name})" in rows.names for call in ("C", "factor", "as.factor"))


def _as_read(rows: Observations, j: int, is_boolean: bool) -> RawColumn:
    name, levels = rows.names[j], rows.levels[j]
    if levels is None:
        return RawColumn(name, rows.column(j), _TRUTH if is_boolean else None)
    return RawColumn(name, rows.column(j), Key.of_levels(name, as_objects(levels)))


def _read(table: InputTable, j: int, is_category: bool, used: Numbers) -> RawColumn:
    assert table.names is not None
    try:
        (column,) = table.select([j], [j] if is_category else ()).columns()
    except (TypeError, ValueError):  # dates and other objects, which can only be labels
        (column,) = table.select([j], [j]).columns()
    if not isinstance(column, Key):
        return RawColumn(table.names[j], column[used].astype(np.float64))
    key = column.take_rows(used).compact()
    return RawColumn(table.names[j], key.codes.astype(np.float64), key.distinct())


def held_values(others: list[RawColumn], at: Mapping[str, Any] | None) -> dict[str, Any]:
    """The user's values first, and then the typical ones."""
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at must be a dict of columns' names and values, not {type(at).__name__}")
    held, names = dict(at or {}), [column.name for column in others]
    for name, value in held.items():
        if name not in names:
            raise ValueError(
                f"at has {name!r}, but the other columns are {listing(names) or 'none'}"
            )
        if is_missing(value):
            raise ValueError(f"at has a missing value for {name!r}")
        if np.ndim(value):
            raise ValueError(f"at must hold one value of {name!r}; draw a curve for each")
    return held | {column.name: column.typical() for column in others if column.name not in held}


class Slice:
    """One target's prediction as a function of one column. Absorbed effects are at their mean."""

    def __init__(
        self, model: Model, target: int, along: RawColumn, held: dict[str, Any], absorbed: list[Key]
    ) -> None:
        """`absorbed` has the levels of any one fitted row, whose effects are taken off again."""
        self._model, self._target, self._along, self._held = model, target, along, held
        self._absorbed = absorbed
        self._effect = sum(
            self._of_target(each["effect"])[key.among(read_key(each["level"]))[0]]
            for key, each in zip(absorbed, model.effects.values(), strict=True)
        )

    def mean(self, values: Array) -> Array:
        """NaN where the value makes a level that the fit did not see."""
        step = max(1, _RUN // self._model.n_columns)
        runs = (values[begin : begin + step] for begin in range(0, len(values), step))
        return np.concatenate([self._predict(run, "nan") for run in runs])

    def refuse(self, values: Array) -> None:
        """Raise the error that says why none of these values has a prediction."""
        self._predict(values, "raise")
        raise ValueError("the model has no prediction at these values of the other columns")

    def band(self, values: Array, level: float, kind: Kind) -> tuple[Array, Array]:
        ends = self._model.predict_interval(self._table(values), level, kind=kind, unseen="nan")
        return self._of_target(ends[0]), self._of_target(ends[1])

    def _predict(self, values: Array, unseen: Literal["raise", "nan"]) -> Array:
        first = np.zeros(len(values), np.intp)
        absorb = {key.name: key.take_rows(first) for key in self._absorbed} or None
        predicted = self._model.predict(self._table(values), unseen=unseen, absorb=absorb)
        return self._of_target(predicted) - self._effect

    def _table(self, values: Array) -> Any:
        columns = {name: np.full(len(values), value) for name, value in self._held.items()}
        columns[self._along.name] = self._along.as_given(values)
        unnamed = default_names(self._model.n_columns)
        if columns.keys() <= set(unnamed):  # an array's model needs all its columns, in order
            return dict.fromkeys(unnamed, np.zeros(len(values))) | columns
        return columns

    def _of_target(self, values: Array) -> Array:
        return values.reshape(len(values), -1)[:, self._target]


def absorbed_levels(model: Model, X: Any, absorb: Any, row: int) -> list[Key]:
    """Those of one row of X."""
    if not model.effects:
        return []
    keys = read_keys(read_table(X), Recalled(tuple(model.effects), absorb), "absorb")
    return [key.take_rows(np.array([row])) for key in keys]
