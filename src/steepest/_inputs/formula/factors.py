"""A factor of a formula, such as log(x) or C(town), as variables."""

from typing import NamedTuple

from steepest._inputs.formula.arguments import as_flag, listed_items, named_arguments
from steepest._inputs.formula.arithmetic import read_expression
from steepest._inputs.formula.cuts import read_cut
from steepest._inputs.formula.learning import Orthonormal
from steepest._inputs.formula.splines import read_spline
from steepest._inputs.formula.syntax import (
    Call,
    Literal,
    Name,
    Node,
    Signed,
    ungrouped,
    written,
)
from steepest._inputs.formula.variables import Expression, Variable, sources
from steepest._inputs.levels import level_name

_HIGHEST_DEGREE = 100
_CATEGORIES = ("C", "factor", "as.factor")


class FactorPart(NamedTuple):
    """One of a factor's columns: a power of a variable."""

    name: str
    variable: Variable
    power: int = 1
    times: Variable | None = None  # the second variable of i()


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
    if isinstance(node, Call) and node.function in _CATEGORIES:
        return _category(node)
    if isinstance(node, Call) and node.function == "i":
        return _periods(node)
    if isinstance(node, Call) and node.function == "poly":
        return WrittenFactor(text, _polynomial(node, text))
    if isinstance(node, Call) and node.function in ("bs", "ns"):
        return WrittenFactor(text, _numbered(text, read_spline(node)))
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
        case Call("C" | "factor" | "as.factor" | "i" | "poly" | "bs" | "ns" | "cut"):
            raise ValueError(f"{text:.200} cannot be a target, which is one column of numbers")
    return _variable(node, text)


def _variable(node: Node, text: str | None = None) -> Variable:
    if isinstance(node, Call) and node.function == "cut":
        return read_cut(node)
    expression = read_expression(node)
    if not sources([expression]):
        raise ValueError(
            f"{written(node):.200} is a constant, where a formula needs a column; to add a number "
            "to a column, put the sum inside I()"
        )
    name = expression if isinstance(expression, str) else text or written(node, backticks=False)
    return Variable(name, expression)


def _category(call: Call) -> WrittenFactor:
    # The second argument of R's factor() lists its levels, and is no coding.
    names = ("data", "contrasts") if call.function == "C" else ("x",)
    given = named_arguments(call, *names)
    inner = _labels(given[names[0]])
    reference = _reference(given["contrasts"]) if "contrasts" in given else None
    name = f"{call.function}({inner.name})"
    variable = inner._replace(name=name, categorical=True, reference=reference)
    return WrittenFactor(name, (FactorPart(name, variable),))


def _labels(node: Node) -> Variable:
    """What is to be a category, and so may say that itself, as in C(factor(year), ...)."""
    match node:
        case Call(function, [inner], []) if function in _CATEGORIES:
            return _variable(inner)
    return _variable(node)


def _periods(call: Call) -> WrittenFactor:
    """fixest's i(): a dummy for each level but the references, times a second variable if any."""
    given = named_arguments(call, "factor_var", "var", "ref")
    time = _labels(given["factor_var"])
    omitted = _omitted(given["ref"]) if "ref" in given else None
    if "var" not in given:
        name, times = f"i({time.name})", None
    elif None not in map(_level, listed_items(given["var"])):
        raise ValueError(f"in {written(call):.200}, write ref= before the reference level")
    else:
        second = _variable(given["var"])
        if second.categorical:
            raise ValueError(f"in {written(call):.200}, the second variable must hold numbers")
        name, omitted = f"i({time.name}, {second.name})", omitted or ()
        # Times 1, it is a number even if it is boolean, and whatever other terms make of it.
        times = Variable(f"{second.name} in {name}", ("multiply", second.expression, 1.0))
    variable = time._replace(name=name, categorical=True, omitted=omitted)
    return WrittenFactor(name, (FactorPart(name, variable, times=times),))


def _omitted(node: Node) -> tuple[str, ...]:
    levels = list(map(_level, listed_items(node)))
    if not levels or None in levels or len(set(levels)) < len(levels):
        raise ValueError(
            f"ref takes a level or several different ones, as in ref=2019, ref='Ely' or "
            f"ref=c(2018, 2019), and not {written(node):.200}"
        )
    return tuple(sorted(map(str, levels)))


def _level(node: Node) -> str | None:
    """Its name, if the node is one."""
    match node:
        case Literal(level):
            return level_name(level)
        case Signed("-", Literal(int(number) | float(number))):
            return level_name(-number)
        case Name() if (flag := as_flag(node)) is not None:
            return level_name(int(flag))
    return None


def _reference(node: Node) -> str | None:
    call = Call(node.text, ()) if isinstance(node, Name) else node
    if isinstance(call, Call) and call.function in ("contr.treatment", "Treatment"):
        named = [value for name, value in call.keywords if name in ("base", "reference")]
        if len(named) == len(call.keywords):
            match [*call.arguments, *named]:
                case []:
                    return None
                case [given] if (level := _level(given)) is not None:
                    return level
    raise ValueError(
        f"C() takes a reference level, as in C(town, contr.treatment('Ely')), and no other "
        f"coding such as {written(node):.200}"
    )


def _polynomial(call: Call, text: str) -> tuple[FactorPart, ...]:
    given = named_arguments(call, "x", "degree", "raw")
    inner = _variable(given["x"])
    raw = as_flag(given["raw"]) if "raw" in given else False
    match given.get("degree", Literal(1)):
        case Literal(int(degree)) if 0 < degree <= _HIGHEST_DEGREE and raw is not None:
            if inner.categorical:
                raise ValueError(f"in {text:.200}, {inner.name:.200} is a category, not a number")
            if raw:
                return tuple(FactorPart(f"{text}[{k}]", inner, k) for k in range(1, degree + 1))
            return _numbered(text, Orthonormal(text, degree).unlearnt(inner.expression, degree))
    raise ValueError(
        f"in {text:.200}, the degree must be from 1 to {_HIGHEST_DEGREE}, and raw True or False"
    )


def _numbered(text: str, columns: list[Expression]) -> tuple[FactorPart, ...]:
    variables = (Variable(f"{text}[{k}]", column) for k, column in enumerate(columns, 1))
    return tuple(FactorPart(variable.name, variable) for variable in variables)
