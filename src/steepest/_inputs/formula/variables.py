"""Columns computed from those of a table. An expression is plain data, and never code."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steepest._backend import Array, Numbers
from steepest._cached import cached_property
from steepest._inputs.categories import require_numbers, sort_levels
from steepest._inputs.formula import conditions
from steepest._inputs.formula.conditions import CONDITIONS, IS_LEVEL, LOGIC, compared_texts
from steepest._inputs.formula.integers import COMPARISONS, OPERATIONS, exactly, integers_in
from steepest._inputs.formula.piecewise import (
    CUT,
    SPLINES,
    interval_names,
    interval_numbers,
    spline_basis,
)
from steepest._inputs.input_table import InputTable, boolean_columns, find_by_name
from steepest._inputs.key import Key
from steepest._inputs.key_reading import read_key
from steepest._inputs.levels import as_objects
from steepest._inputs.values import may_be_rounded

# A column's name, a number, or a key of FUNCTIONS followed by its arguments.
Expression: TypeAlias = str | float | tuple[Any, ...]

ELEMENTARY = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("abs", "sign", "floor", "ceil", "power", "minimum", "maximum"),
)
_ARITHMETIC = ("negative", "add", "subtract", "multiply", "divide", "floor_divide", "remainder")
FUNCTIONS: dict[str, np.ufunc] = {
    name: getattr(np, name) for name in (*ELEMENTARY, *_ARITHMETIC, *COMPARISONS, *LOGIC)
}
POLY = "poly"  # (POLY, x, *recurrence): see `orthonormal_polynomial`


class Variable(NamedTuple):
    name: str
    expression: Expression
    categorical: bool = False  # whether C() makes it a category, whatever its type
    reference: str | None = None  # the level that goes first
    labels: tuple[str, ...] | None = None  # of the intervals of cut(), if not R's own
    omitted: tuple[str, ...] | None = None  # of i(): its references, whatever the other terms are


def sources(expressions: Iterable[Expression]) -> list[str]:
    """The columns that the expressions read, each once."""
    found: list[str] = []
    for item in expressions:
        if isinstance(item, tuple) and item[0] == IS_LEVEL:
            found.append(item[1])
        elif not isinstance(item, float):
            found += [item] if isinstance(item, str) else sources(item[1:])
    return list(dict.fromkeys(found))


def orthonormal_polynomial(x: Array, *recurrence: float) -> Array:
    """p_k(x) from (b_0, a_0, b_1, ..., a_{k-1}, b_k), by the three-term recurrence.

    p_0 = 1 / b_0, and b_{j+1} p_{j+1} = (x - a_j) p_j - b_j p_{j-1}.
    """
    a, b = recurrence[1::2], recurrence[::2]
    previous: Any = 0.0
    current: Any = 1 / b[0]
    for j in range(len(a)):
        following = x - a[j]
        following *= current
        following -= b[j] * previous
        following /= b[j + 1]
        previous, current = current, following
    return np.asarray(current)


def learn_recurrence(x: Array, degree: int, name: str) -> tuple[float, ...]:
    """Stieltjes' procedure, for the polynomials that are orthonormal on these finite values."""
    if len(np.unique(x[:1000])) <= degree and (count := len(np.unique(x))) <= degree:
        raise ValueError(f"{name} needs more than {degree} distinct values, but has {count}")
    found = [float(np.sqrt(len(x)))]
    previous: Any = 0.0
    current = np.full(len(x), 1 / found[0])
    for _ in range(degree):
        a = float(np.einsum("i,i,i", x, current, current))
        following = (x - a) * current - found[-1] * previous
        largest = np.abs(following).max()  # so that no square overflows
        b = float(largest * np.sqrt(np.square(following / largest).sum()))
        previous, current = current, following / b
        found += [a, b]
    return tuple(found)


class Evaluator:
    """Variables on the rows of a table.

    An undefined value, such as log(0), is an error in the rows that `among` masks. In any other
    it is infinite, so that it cannot pass for a missing one.
    """

    def __init__(self, table: InputTable, among: Numbers | bool = True) -> None:
        table.require_dense("formulas and names of columns")
        if not table.names:
            raise ValueError(
                "a formula or a column's name needs a table with named columns, such as a data "
                "frame or a dict"
            )
        self._table, self._names, self._among = table, table.names, among
        self._positions = {name: j for j, name in enumerate(table.names)}
        self._read: dict[str, Array] = {}
        self._large: dict[str, bool] = {}
        self._keys: dict[str, Key] = {}
        self._bases: dict[Expression, tuple[Array, list[Numbers]]] = {}

    @cached_property
    def _columns(self) -> Sequence[Any]:
        return self._table.unread or self._table.columns()

    def table(self, variables: Sequence[Variable]) -> InputTable:
        self.require(variables)
        names, rows = tuple(variable.name for variable in variables), self._table.rows
        return InputTable(names, rows, len(names), unread=list(map(self._column, variables)))

    def targets(self, variables: Sequence[Variable]) -> Array:
        """(m,) for one, else (m, k)."""
        self.require(variables)
        columns = list(map(self.numbers, variables))
        return columns[0] if len(columns) == 1 else np.array(columns).T

    def require(self, variables: Sequence[Variable]) -> None:
        find_by_name("the table", sources(v.expression for v in variables), self._names)

    def key(self, name: str) -> Key:
        """A column as labels."""
        if name not in self._keys:
            self._keys[name] = read_key(self._columns[self._position(name)], name)
        return self._keys[name]

    def is_boolean(self, variable: Variable) -> bool:
        """Whether it is a condition, or a column of that type."""
        expression = variable.expression
        if not isinstance(expression, str):
            return isinstance(expression, tuple) and expression[0] in CONDITIONS
        column = self._columns[self._positions[expression]]
        if isinstance(column, np.ndarray) and column.dtype != object:
            return bool(column.dtype == bool)
        return boolean_columns(column, InputTable(None, self._table.rows, 1, unread=[column]))[0]

    def numbers(self, variable: Variable) -> Array:
        undefined: list[Numbers] = []
        with np.errstate(all="ignore"):
            values: Array = self._evaluate(variable.expression, undefined.append)
        if not undefined:
            return values
        bad = np.any([np.broadcast_to(mask, len(values)) for mask in undefined], axis=0)
        if (bad & self._among).any():
            row = int(np.argmax(bad & self._among))
            given = (f"{n!r} is {self._value(n, row)}" for n in sources([variable.expression]))
            raise ValueError(
                f"{variable.name} has no finite value in row {row}, where {' and '.join(given)}"
            ) from None
        return np.where(bad, np.inf, values)

    def _value(self, name: str, row: int) -> str:
        if name in self._read:
            return f"{self._read[name][row]:g}"
        return repr(self.key(name).name_at(row)) if self.key(name).codes[row] >= 0 else "missing"

    def _column(self, variable: Variable) -> Any:
        if not isinstance(variable.expression, str):
            if not variable.categorical:
                return self.numbers(variable)
            if isinstance(variable.expression, tuple) and variable.expression[0] == CUT:
                labels = variable.labels or interval_names(*variable.expression[2:])
                return _labelled(self.numbers(variable), labels)
            values = Evaluator(self._table).numbers(variable)  # infinity is no level
            exact = self._exactly(variable.expression)
            return _declared(values if exact is None else np.ma.array(exact, mask=np.isnan(values)))
        column = self._columns[self._positions[variable.expression]]
        return _declared(column) if variable.categorical else column

    def _position(self, name: str) -> int:
        """Without a search where it can, since there may be thousands of targets."""
        if name in self._positions and len(self._positions) == len(self._names):
            return self._positions[name]
        return find_by_name("the table", [name], self._names)[0]

    def _source(self, name: str) -> Array:
        if name not in self._read:
            column = self._table.select([self._position(name)]).columns()[0]
            self._read[name] = np.asarray(require_numbers(column, f"column {name!r}"), np.float64)
        return self._read[name]

    def _exactly(self, expression: Expression) -> Numbers | None:
        """Its values as integers, if it has such values and floats may have rounded its columns."""
        if not (isinstance(expression, tuple) and expression[0] in OPERATIONS):
            return None
        if any(compared_texts(expression)) or not any(map(self._is_large, sources([expression]))):
            return None
        return exactly(expression, self._integers)

    def _is_large(self, name: str) -> bool:
        if name not in self._large:
            column = self._columns[self._positions[name]]
            is_float = str(getattr(column, "dtype", "")).lower().startswith("float")
            self._large[name] = not is_float and may_be_rounded(self._source(name))
        return self._large[name]

    def _integers(self, name: str) -> Numbers | None:
        if self._is_large(name):
            return integers_in(self._columns[self._positions[name]])
        values = np.nan_to_num(self._source(name))
        is_whole = not may_be_rounded(values) and (values == np.floor(values)).all()
        return values.astype(np.int64) if is_whole else None

    def _evaluate(self, expression: Expression, report: Callable[[Numbers], None]) -> Any:
        if not isinstance(expression, tuple):
            return self._source(expression) if isinstance(expression, str) else expression
        if expression[0] in SPLINES:
            return self._spline(expression, report)
        if expression[0] == CUT:
            return self._intervals(expression)
        if expression[0] == IS_LEVEL:
            return conditions.is_level(self.key(expression[1]), expression[2])
        name, arguments = expression[0], [self._evaluate(e, report) for e in expression[1:]]
        if name in LOGIC:
            return conditions.logic(name, *arguments)
        values = orthonormal_polynomial(*arguments) if name == POLY else FUNCTIONS[name](*arguments)
        if name in COMPARISONS or name == "power":  # these can make a number of a NaN
            values = np.where(np.isnan(arguments[0]) | np.isnan(arguments[1]), np.nan, values)
        if (exact := self._exactly(expression)) is not None:
            values = np.where(np.isfinite(values), exact.astype(np.float64), values)
        if not np.isfinite(values).all():
            undefined = ~np.isfinite(values)
            for argument in arguments:
                undefined &= ~np.isnan(argument)
            if undefined.any():
                report(undefined)
        return values

    def _spline(self, expression: tuple[Any, ...], report: Callable[[Numbers], None]) -> Array:
        """All the columns of a basis are computed together."""
        kind, inner, column, *shape = expression
        if (key := (kind, inner, *shape)) not in self._bases:
            undefined: list[Numbers] = []
            x = self._evaluate(inner, undefined.append)
            self._bases[key] = spline_basis(kind, x, *shape), undefined
        basis, undefined = self._bases[key]
        for mask in undefined:
            report(mask)
        values: Array = basis[int(column)]
        return values

    def _intervals(self, expression: tuple[Any, ...]) -> Array:
        """As in R, a value beyond the breaks is missing. So it is an error where a gap would be."""
        _, inner, *shape = expression
        name = f"cut() of {', '.join(map(repr, sources([inner])))}"
        x = Evaluator(self._table).numbers(Variable(f"the argument of {name}", inner))
        numbers = interval_numbers(x, *shape)
        outside = np.isnan(numbers) & ~np.isnan(x) & self._among
        if (outside := outside | np.isinf(x)).any():
            row, names = int(outside.argmax()), interval_names(*shape)
            raise ValueError(
                f"{name} has no interval for {x[row]:g} in row {row}: they run from {names[0]} "
                f"to {names[-1]}. Give wider breaks, such as -Inf and Inf, or include.lowest=True; "
                "missing='drop' takes such a value as missing"
            ) from None
        return numbers


def _labelled(numbers: Array, labels: Sequence[str]) -> Numbers | Key:
    """Intervals as a categorical type. Those that share a label are one level."""
    if np.isnan(numbers).all():
        return numbers
    places = {label: k for k, label in enumerate(dict.fromkeys(labels))}
    codes = np.array([-1, *map(places.get, labels)], np.int32)
    rows = codes.take(np.fmax(numbers, 0).astype(np.intp))
    return Key("", as_objects(list(places)), rows, declared=True)


def _declared(column: Any) -> Numbers | Key:
    """As a categorical type, whose levels have one order however the rows are cut into chunks."""
    key = read_key(column)
    if not key.occurring().any():
        return np.full(len(key.codes), np.nan)
    if key.declared:
        return key
    if key.levels.dtype == bool:
        key = key._replace(levels=key.levels.astype(np.int8))
    if key.levels.dtype.kind not in "iufM":
        index = {name: k for k, name in enumerate(key.names())}
        key = key.reordered(np.array([index[name] for name in sort_levels(index, True)]))
    return key._replace(declared=True)
