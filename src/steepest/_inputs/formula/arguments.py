"""The arguments of a call in a formula, and the constants that they spell."""

import math

from steepest._inputs.formula.syntax import (
    Call,
    Literal,
    Name,
    Node,
    Signed,
    Vector,
    ungrouped,
    written,
)

TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}


def named_arguments(call: Call, *names: str) -> dict[str, Node]:
    """By name. The first is required."""
    given = dict(zip(names, call.arguments, strict=False)) | dict(call.keywords)
    count = len(call.arguments) + len(call.keywords)
    if len(given) < count or names[0] not in given or given.keys() - set(names):
        raise ValueError(f"in {written(call):.200}, the arguments can be {', '.join(names)}")
    return {name: ungrouped(node) for name, node in given.items()}


def as_flag(node: Node | None) -> bool | None:
    return TRUTH.get(node.text) if isinstance(node, Name) and not node.quoted else None


def as_number(node: Node) -> float | None:
    match node:
        case Literal(int(number) | float(number)) if abs(number) < 1e308:
            return float(number)
        case Name("Inf" | "np.inf" | "numpy.inf", False):
            return math.inf
        case Signed(sign, operand) if (size := as_number(operand)) is not None:
            return 0.0 - size if sign == "-" else size
    return None


def listed_items(node: Node) -> tuple[Node, ...]:
    """Of c(1, 2) or [1, 2]. Anything else is a list of one."""
    match node:
        case Vector(items) | Call("c", items, []):
            return items
    return (node,)


class Arguments:
    """Those of a transform: an expression, and then constants. NULL leaves one out."""

    def __init__(self, call: Call, *names: str) -> None:
        self.text = written(call)
        given = named_arguments(call, *names)
        self.x = given.pop(names[0])
        absent = (Name("NULL"), Name("None"))
        self.given = {name: node for name, node in given.items() if node not in absent}

    def error(self, reason: str) -> ValueError:
        return ValueError(f"in {self.text:.200}, {reason}")

    def flag(self, name: str, default: bool) -> bool:
        if name not in self.given:
            return default
        if (flag := as_flag(self.given[name])) is None:
            raise self.error(f"{name} must be True or False")
        return flag

    def count(self, name: str, least: int, most: int, default: int = 0) -> int:
        if name not in self.given:
            return default
        number = as_number(self.given[name])
        if number is None or not (least <= number <= most and number.is_integer()):
            raise self.error(f"{name} must be a whole number from {least} to {most:,}")
        return int(number)

    def numbers(self, name: str) -> tuple[float, ...] | None:
        """In rising order."""
        if name not in self.given:
            return None
        items = list(map(as_number, listed_items(self.given[name])))
        numbers = [item for item in items if item is not None]
        if len(numbers) < len(items):
            raise self.error(f"{name} must be written out as numbers, as in c(1, 2) or [1, 2]")
        return tuple(sorted(numbers))
