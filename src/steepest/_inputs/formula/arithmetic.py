"""What a tree means inside a call, or left of the ~: an `Expression`."""

import math
import re
from collections.abc import Sequence

from steepest._inputs.formula.arguments import TRUTH
from steepest._inputs.formula.conditions import IS_LEVEL
from steepest._inputs.formula.standardising import read_scaling
from steepest._inputs.formula.syntax import (
    COMPARISON,
    SUM,
    Call,
    Chain,
    Group,
    Literal,
    Name,
    Negated,
    Node,
    Signed,
    ungrouped,
    written,
)
from steepest._inputs.formula.variables import ELEMENTARY, FUNCTIONS, Expression

_OPERATORS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "//": "floor_divide",
    "%": "remainder",
    "**": "power",
    "^": "power",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
    "&": "logical_and",
    "|": "logical_or",
}
_CONSTANTS = {
    **dict.fromkeys(["np.pi", "numpy.pi"], math.pi),
    **dict.fromkeys(["np.e", "numpy.e"], math.e),
    **{word: float(truth) for word, truth in TRUTH.items()},
}
_LONGEST_RUN = 64  # of a sum that is added from left to right; a longer one is added by halves
_DEEPEST = 300  # an expression is evaluated and saved by recursion


def read_expression(node: Node) -> Expression:
    expression = _expression(node)
    layer = [expression]
    for _ in range(_DEEPEST):
        layer = [inner for each in layer if isinstance(each, tuple) for inner in each[1:]]
        if not layer:
            return expression
    raise ValueError(f"{written(node):.200} is nested too deeply; add it to the table as a column")


def _expression(node: Node) -> Expression:
    match node:
        case Name(".", False):
            raise ValueError("a dot stands for columns only among the terms of a formula")
        case Name(name, quoted):
            return name if quoted else _CONSTANTS.get(name, name)
        case Literal(int(number)) if abs(number) < 2**100 and float(number) != number:
            return ("add", float(number), float(number - int(float(number))))  # with every digit
        case Literal(int(number) | float(number)) if abs(number) < 1e308:
            return float(number)
        case Group(_, inner) | Signed("+", inner) | Call("I", [inner], []):
            return _expression(inner)
        case Signed("-", inner):
            return ("negative", _expression(inner))
        case Negated(inner):
            return ("logical_not", _expression(inner))
        case Chain(level, operands) if level == COMPARISON and any(map(_is_text, operands)):
            return _comparison_with_text(node)
        case Chain(level, operands, operators) if _is_arithmetic(node):
            values = list(map(_expression, operands))
            return _sum(values, operators) if level == SUM else _from_left(values, operators)
        case Call("Q", [Literal(str(column))], []):
            return column
        case Call("center" | "scale"):
            return read_scaling(node, _expression)
        case Call(function, arguments, []):
            name = re.sub(r"^(np|numpy)\.", "", function)
            if name in ELEMENTARY and len(arguments) == FUNCTIONS[name].nin:
                return (name, *map(_expression, arguments))
    raise ValueError(
        f"a formula cannot compute {written(node):.200}; add it to the table as a column. A "
        f"formula knows C(), factor(), i(), poly(), bs(), ns() and cut() as whole factors, I(), "
        f"Q(), center(), scale(), arithmetic, comparisons, &, | and !, and {', '.join(ELEMENTARY)}"
    )


def _is_text(node: Node) -> bool:
    return isinstance(node := ungrouped(node), Literal) and isinstance(node.value, str)


def _comparison_with_text(chain: Chain) -> Expression:
    operands = list(map(ungrouped, sorted(chain.operands, key=_is_text)))
    match operands, chain.operators:
        case [other, Literal(text)], ["==" | "!=" as operator] if not _is_text(other):
            if isinstance(column := _expression(other), str):
                is_level = (IS_LEVEL, column, text)
                return is_level if operator == "==" else ("logical_not", is_level)
    raise ValueError(
        f"a formula cannot compute {written(chain):.200}: text is compared with one column, by == "
        "or !=. Put a column's name between backticks, and not between quotes"
    )


def _is_arithmetic(chain: Chain) -> bool:
    """Not so a < b < c, which Python and numpy read differently."""
    if chain.level == COMPARISON:
        return len(chain.operators) == 1
    return all(operator in _OPERATORS for operator in chain.operators)


def _from_left(values: Sequence[Expression], operators: Sequence[str]) -> Expression:
    result = values[0]
    for operator, value in zip(operators, values[1:], strict=True):
        result = (_OPERATORS[operator], result, value)
    return result


def _sum(values: Sequence[Expression], signs: Sequence[str]) -> Expression:
    if len(values) <= _LONGEST_RUN:
        return _from_left(values, signs)
    half = len(values) // 2
    middle = values[half] if signs[half - 1] == "+" else ("negative", values[half])
    first = _sum(values[:half], signs[: half - 1])
    second = _sum([middle, *values[half + 1 :]], signs[half:])
    return ("add", first, second)
