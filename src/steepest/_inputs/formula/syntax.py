"""A formula as a tree. Terms and arithmetic share one grammar, which gives no symbol a meaning."""

import ast
import re
from typing import NamedTuple, NoReturn, TypeAlias

_LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"  # many scripts write words with marks that \w lacks
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_KINDS = {
    "space": r"\s+",
    "number": rf"(?>(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!{_LETTER})",
    "name": rf"{_LETTER}+",
    "quoted": r"`[^`]*`",
    "text": r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""",
    "symbol": r"%in%|\*\*|//|[<>=!]=|.",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))


class Token(NamedTuple):
    kind: str  # a key of _KINDS, or "end"
    text: str
    position: int


def tokenize(text: str) -> list[Token]:
    """Any character that belongs to nothing else is a symbol, so none is passed over."""
    found = (Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text))
    return [*(token for token in found if token.kind != "space"), Token("end", "", len(text))]


# From the loosest to the tightest, as in R.
TILDE, BAR, AND, NOT, COMPARISON, SUM, PRODUCT, WITHIN, COLON, SIGN, POWER, ATOM = range(12)
_LEVELS = {
    "~": TILDE,
    "|": BAR,
    "&": AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], COMPARISON),
    **dict.fromkeys(["+", "-"], SUM),
    **dict.fromkeys(["*", "/", "//", "%"], PRODUCT),
    "%in%": WITHIN,
    ":": COLON,
    **dict.fromkeys(["**", "^"], POWER),
}
_CLOSING = {"(": ")", "{": "}", "[": "]"}
_DEEPEST = 100  # so that no walk of the tree exhausts Python's stack


class Name(NamedTuple):
    text: str
    quoted: bool = False


class Literal(NamedTuple):
    value: int | float | str


class Signed(NamedTuple):
    sign: str
    operand: "Node"


class Negated(NamedTuple):
    operand: "Node"


class Chain(NamedTuple):
    """Operands with operators of one level between them. A long sum is thus wide, and not deep."""

    level: int
    operands: tuple["Node", ...]
    operators: tuple[str, ...]


class Call(NamedTuple):
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


class Group(NamedTuple):
    bracket: str  # ( or {
    inner: "Node"


class Vector(NamedTuple):
    items: tuple["Node", ...]


Node: TypeAlias = Name | Literal | Signed | Negated | Chain | Call | Group | Vector


def read_tree(text: str) -> Node:
    parser = _FormulaParser(text)
    tree = parser.expression(TILDE, 0)
    parser.expect("")
    return tree


class _FormulaParser:
    """By precedence climbing."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._unread = tokenize(text)[::-1]

    @property
    def _next(self) -> Token:
        return self._unread[-1]

    def expression(self, loosest: int, depth: int) -> Node:
        """As far as its operators bind at least as tightly as `loosest`."""
        node = self._operand(depth)
        while (level := _LEVELS.get(self._next.text, -1)) >= loosest:
            operands, operators = [node], []
            while _LEVELS.get(self._next.text) == level:
                operators.append(self._unread.pop().text)
                # Only powers group from the right.
                operands.append(self.expression(min(level + 1, POWER), depth + 1))
            node = Chain(level, tuple(operands), tuple(operators))
        return node

    def expect(self, symbol: str) -> None:
        if not self._take(symbol):
            self._fail(f"an operator or {symbol!r}" if symbol else "an operator")

    def _take(self, symbol: str) -> bool:
        return self._next.text == symbol and bool(self._unread.pop())

    def _operand(self, depth: int) -> Node:
        if depth > _DEEPEST:
            raise ValueError(f"the formula {self._text!r:.200} is nested too deeply")
        kind, text, _ = self._next
        if kind in ("symbol", "end") and text not in ("+", "-", "!", *_CLOSING):
            self._fail("a name or a number")
        if kind in ("number", "text"):
            return self._literal()
        self._unread.pop()
        if kind == "quoted":
            return Name(text[1:-1], quoted=True)
        if kind == "name":
            return Call(text, *self._arguments(depth)) if self._take("(") else Name(text)
        if text in ("+", "-"):
            return Signed(text, self.expression(SIGN, depth + 1))
        if text == "!":
            return Negated(self.expression(NOT, depth + 1))
        if text == "[":
            return Vector(self._items(depth))
        inner = self.expression(TILDE, depth + 1)
        self.expect(_CLOSING[text])
        return Group(text, inner)

    def _literal(self) -> Literal:
        try:
            value = ast.literal_eval(self._next.text)
        except (SyntaxError, ValueError):
            self._fail("a number or a text as Python writes them")
        self._unread.pop()
        return Literal(value)

    def _arguments(self, depth: int) -> tuple[tuple[Node, ...], tuple[tuple[str, Node], ...]]:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self._take(")"):
            if self._next.kind == "name" and self._unread[-2].text == "=":
                name = self._unread.pop().text
                self.expect("=")
                keywords.append((name, self.expression(BAR, depth + 1)))
            elif keywords:
                self._fail("another named argument or ')'")
            else:
                arguments.append(self.expression(BAR, depth + 1))
            self._end_item(")")
        return tuple(arguments), tuple(keywords)

    def _items(self, depth: int) -> tuple[Node, ...]:
        items = []
        while not self._take("]"):
            items.append(self.expression(BAR, depth + 1))
            self._end_item("]")
        return tuple(items)

    def _end_item(self, closing: str) -> None:
        if not self._take(",") and self._next.text != closing:
            self._fail(f"an operator, a comma or {closing!r}")

    def _fail(self, expected: str) -> NoReturn:
        kind, text, position = self._next
        found = "it ends" if kind == "end" else f"character {position + 1} starts {text!r:.40}"
        advice = "" if kind == "end" else ". Put a name that is no plain word between backticks"
        raise ValueError(
            f"the formula {self._text!r:.200} cannot be read: {found}, where {expected} should "
            f"follow{advice}"
        ) from None


def ungrouped(node: Node, brackets: str = "({") -> Node:
    while isinstance(node, Group) and node.bracket in brackets:
        node = node.inner
    return node


def operands_at(level: int, node: Node) -> tuple[Node, ...]:
    """Those of a chain of this level, or else the node alone."""
    return node.operands if isinstance(node, Chain) and node.level == level else (node,)


def written(node: Node, backticks: bool = True, loosest: int = TILDE) -> str:
    """With Python's spaces and no needless brackets, so that a feature has one name.

    It is in parentheses if it binds less tightly than `loosest`.
    """

    def write(inner: Node, loosest: int = TILDE) -> str:
        return written(inner, backticks, loosest)

    level = ATOM
    match node:
        case Name(name, quoted):
            text = name if not quoted else f"`{name}`" if backticks else f"Q({name!r})"
        case Literal(value):
            text = repr(value)
        case Group(_, inner):
            text = write(inner, loosest)
        case Vector(items):
            text = f"[{', '.join(map(write, items))}]"
        case Call(function, arguments, keywords):
            named = (f"{name}={write(value)}" for name, value in keywords)
            text = f"{function}({', '.join([*map(write, arguments), *named])})"
        case Signed(sign, operand):
            level, text = SIGN, sign + write(operand, SIGN)
        case Negated(operand):
            level, text = NOT, "!" + write(operand, SIGN)
        case Chain(level, (first, *others), operators):
            pieces = [write(first, level + (level in (COMPARISON, POWER)))]
            for operator, operand in zip(operators, others, strict=True):
                pieces.append(operator if operator in ("^", ":") else f" {operator} ")
                pieces.append(write(operand, min(level + 1, POWER)))
            text = "".join(pieces)
    return f"({text})" if level < loosest else text
