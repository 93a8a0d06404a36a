"""A factor of a formula, such as log(x) or C(town), as variables."""

from typing import NamedTuple

from steepest._inputs.formula.arithmetic import read_expression
from steepest._inputs.formula.syntax import Call, Literal, Name, Node, Signed, ungrouped, written
from steepest._inputs.formula.variables import POLY, Variable, sources
from steepest._inputs.levels import level_name

_HIGHEST_DEGREE = 100
_TRUE, _FALSE = Name("True"), Name("False")


class FactorPart(NamedTuple):
    """One of a factor's columns: a power of a variable."""

    name: str
    variable: Variable
    power: int = 1


class WrittenFactor(NamedTuple):
    name: str
    parts: tuple[FactorPart, ...]


def plain_factor(name: str) -> WrittenFactor:
    return WrittenFactor(name, (FactorPart(name, Variable(name, name)),))


def read_factor(node: Node) -> WrittenFactor:
    if isinstance(node, Name):
        return plain_factor(node.text)
    node = ungrouped(node)
    text = written(node)
    if isinstance(node, Call) and node.function == "C":
        return _category(node)
    if isinstance(node, Call) and node.function == "poly":
        return WrittenFactor(text, _polynomial(node, text))
    variable = _variable(node, text)
    match variable.expression:
        case str(name):
            return plain_factor(name)
        case ("power", str(name), float(power)) if power in range(2, _HIGHEST_DEGREE + 1):
            # As a term it is fitted about the column's mean, which loses no digits.
            return WrittenFactor(text, (FactorPart(text, Variable(name, name), int(power)),))
    return WrittenFactor(text, (FactorPart(text, variable),))


def read_target(node: Node) -> Variable:
    text = written(node)
    match ungrouped(node):
        case Call("C" | "poly"):
            raise ValueError(f"{text:.200} cannot be a target, which is one column of numbers")
    return _variable(node, text)


def _variable(node: Node, text: str | None = None) -> Variable:
    expression = read_expression(node)
    if not sources([expression]):
        raise ValueError(
            f"{written(node):.200} is a constant, where a formula needs a column; to add a number "
            "to a column, put the sum inside I()"
        )
    name = expression if isinstance(expression, str) else text or written(node, backticks=False)
    return Variable(name, expression)


def _arguments(call: Call, *names: str) -> dict[str, Node]:
    """By name. The first is required."""
    given = dict(zip(names, call.arguments, strict=False)) | dict(call.keywords)
    count = len(call.arguments) + len(call.keywords)
    if len(given) < count or names[0] not in given or given.keys() - set(names):
        raise ValueError(f"in {written(call):.200}, the arguments can be {', '.join(names)}")
    return {name: ungrouped(node) for name, node in given.items()}


def _category(call: Call) -> WrittenFactor:
    given = _arguments(call, "data", "contrasts")
    inner = _variable(given["data"])
    reference = _reference(given["contrasts"]) if "contrasts" in given else None
    name = f"C({inner.name})"
    return WrittenFactor(
        name, (FactorPart(name, Variable(name, inner.expression, True, reference)),)
    )


def _reference(node: Node) -> str | None:
    call = Call(node.text, ()) if isinstance(node, Name) else node
    if isinstance(call, Call) and call.function in ("contr.treatment", "Treatment"):
        named = [value for name, value in call.keywords if name in ("base", "reference")]
        if len(named) == len(call.keywords):
            match [*call.arguments, *named]:
                case []:
                    return None
                case [Literal(level)]:
                    return level_name(level)
                case [Signed("-", Literal(int(number) | float(number)))]:
                    return level_name(-number)
                case [Name("True" | "False" as word, False)]:
                    return level_name(int(word == "True"))
    raise ValueError(
        f"C() takes a reference level, as in C(town, contr.treatment('Ely')), and no other "
        f"coding such as {written(node):.200}"
    )


def _polynomial(call: Call, text: str) -> tuple[FactorPart, ...]:
    given = _arguments(call, "x", "degree", "raw")
    inner = _variable(given["x"])
    raw = given.get("raw", _FALSE)
    match given.get("degree", Literal(1)):
        case Literal(int(degree)) if 0 < degree <= _HIGHEST_DEGREE and raw in (_TRUE, _FALSE):
            names = {k: f"{text}[{k}]" for k in range(1, degree + 1)}
        case _:
            raise ValueError(
                f"in {text:.200}, the degree must be from 1 to {_HIGHEST_DEGREE}, and raw True or "
                "False"
            )
    if raw == _TRUE:
        return tuple(FactorPart(name, inner, k) for k, name in names.items())
    # The degree holds the place of the recurrence, until that is learnt from the rows.
    return tuple(
        FactorPart(n, Variable(n, (POLY, inner.expression, float(k)))) for k, n in names.items()
    )
