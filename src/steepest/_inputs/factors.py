"""A factor of a formula, such as log(x), as variables. Its syntax is read, and never evaluated."""

import ast
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from steepest._inputs.levels import level_name
from steepest._inputs.variables import ELEMENTARY, FUNCTIONS, POLY, Expression, Variable, sources

_HIGHEST_DEGREE = 100
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_CONSTANTS = {"np.pi": math.pi, "np.e": math.e, "numpy.pi": math.pi, "numpy.e": math.e}
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")


class Part(NamedTuple):
    """One of a factor's columns: a power of a variable."""

    name: str
    variable: Variable
    power: int = 1


def plain_factor(name: str) -> tuple[str, list[Part]]:
    return name, [Part(name, Variable(name, name))]


def read_factor(text: str) -> tuple[str, list[Part]]:
    """The factor's name and its columns."""
    source = _QUOTED.sub(lambda match: match[1] or f"Q({match[2]!r})", text)
    node = ast.parse(source.strip(), mode="eval").body
    if isinstance(node, ast.Call) and _dotted(node.func) == "C":
        return _category(node)
    if isinstance(node, ast.Call) and _dotted(node.func) == "poly":
        return text, _polynomial(node, text)
    match _expression(node):
        case str(name):
            return plain_factor(name)
        case ("power", str(name), float(power)) if power in range(2, _HIGHEST_DEGREE + 1):
            # As a term it is fitted about the column's mean, which loses no digits.
            return text, [Part(text, Variable(name, name), int(power))]
    return text, [Part(text, _variable(node, text))]


def read_target(text: str, parts: Sequence[Part]) -> Variable:
    (_, variable, power), *others = parts
    if others or variable.categorical or variable.expression[:1] == (POLY,):  # type: ignore[index]
        raise ValueError(f"{text} cannot be a target, which is one column of numbers")
    return variable if power == 1 else Variable(text, ("power", variable.expression, float(power)))


def _variable(node: ast.expr, text: str | None = None) -> Variable:
    expression = _expression(node)
    if not sources([expression]):
        raise ValueError(f"{ast.unparse(node)} is a constant, which the intercept covers")
    name = expression if isinstance(expression, str) else text or ast.unparse(node)
    return Variable(name, expression)


def _arguments(call: ast.Call, *names: str) -> dict[str, ast.expr]:
    """By name. The first is required."""
    given = dict(zip(names, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    count = len(call.args) + len(call.keywords)
    if len(given) < count or names[0] not in given or given.keys() - set(names):
        raise ValueError(f"in {ast.unparse(call)}, the arguments can be {', '.join(names)}")
    return given


def _category(call: ast.Call) -> tuple[str, list[Part]]:
    given = _arguments(call, "data", "contrasts")
    inner = _variable(given["data"])
    reference = _reference(given["contrasts"]) if "contrasts" in given else None
    name = f"C({inner.name})"
    return name, [Part(name, Variable(name, inner.expression, True, reference))]


def _reference(node: ast.expr) -> str | None:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if _dotted(call.func) in ("contr.treatment", "Treatment"):
        named = [each.value for each in call.keywords if each.arg in ("base", "reference")]
        if len(named) == len(call.keywords):
            match [*call.args, *named]:
                case []:
                    return None
                case [ast.Constant(str(level))]:
                    return level
                case [ast.Constant(int(number) | float(number))]:
                    return level_name(number + 0)  # True is read as 1
                case [ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number)))]:
                    return level_name(-number)
    raise ValueError(
        f"C() takes a reference level, as in C(town, contr.treatment('Ely')), and no other "
        f"coding such as {ast.unparse(node)}"
    )


def _polynomial(call: ast.Call, text: str) -> list[Part]:
    given = _arguments(call, "x", "degree", "raw")
    inner = _variable(given["x"])
    match given.get("degree", ast.Constant(1)), given.get("raw", ast.Constant(False)):
        case ast.Constant(int(degree)), ast.Constant(bool(raw)) if 0 < degree <= _HIGHEST_DEGREE:
            names = {k: f"{text}[{k}]" for k in range(1, degree + 1)}
        case _:
            raise ValueError(
                f"in {text}, the degree must be from 1 to {_HIGHEST_DEGREE}, and raw True or False"
            )
    if raw:
        return [Part(name, inner, k) for k, name in names.items()]
    # The degree holds the place of the recurrence, until that is learnt from the rows.
    return [Part(n, Variable(n, (POLY, inner.expression, float(k)))) for k, n in names.items()]


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _expression(node: ast.expr) -> Expression:
    if name := _dotted(node):  # a column may be called Sepal.Length
        return _CONSTANTS.get(name, name)
    match node:
        case ast.Constant(int(number) | float(number)) if abs(number) < 1e308:
            return float(number)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _expression(operand)
        case ast.UnaryOp(ast.USub(), operand):
            return ("negative", _expression(operand))
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
            return (_OPERATORS[type(op)], _expression(a), _expression(b))
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError(f"write a power with ** in place of ^ in {ast.unparse(node)}")
        case ast.Call(ast.Name("Q"), [ast.Constant(str(column))], []):
            return column
        case ast.Call(ast.Name("I"), [inner], []):
            return _expression(inner)
        case ast.Call(function, arguments, []):
            name = re.sub(r"^(np|numpy)\.", "", _dotted(function) or "")
            if name in ELEMENTARY and len(arguments) == FUNCTIONS[name].nin:
                return (name, *map(_expression, arguments))
    raise ValueError(
        f"a formula cannot compute {ast.unparse(node):.200}; add it to the table as a column. A "
        f"formula knows C() and poly() as whole factors, I(), Q(), arithmetic and comparisons of "
        f"numbers, and {', '.join(ELEMENTARY)}"
    )
