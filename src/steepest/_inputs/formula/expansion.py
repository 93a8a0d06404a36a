"""What a tree means right of the ~: terms, by the algebra of Wilkinson and Rogers."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from steepest._inputs.formula.arithmetic import read_expression
from steepest._inputs.formula.factors import WrittenFactor, plain_factor, read_factor
from steepest._inputs.formula.syntax import (
    POWER,
    SUM,
    Call,
    Chain,
    Group,
    Literal,
    Name,
    Node,
    Signed,
    ungrouped,
    written,
)
from steepest._inputs.formula.variables import Variable, sources
from steepest._inputs.terms import MOST_TERMS, check_count, listing

# A term is a set of factors, given by their numbers. It keeps the order that they first had.
Terms: TypeAlias = dict[frozenset[int], tuple[int, ...]]

_DOT = Name(".")
_PRODUCTS = frozenset({":", "*", "/", "%in%"})


class TermAlgebra:
    """The terms of a right side, with the shortest first.

    A dot stands for the columns that are `free`, and leaves out those that are `taken`. If the
    free ones are not known yet, whatever depends on them goes unchecked.
    """

    def __init__(self, side: Node, free: Sequence[str] | None, taken: Collection[str]) -> None:
        self._free, self._taken = free, taken
        self._factors: list[WrittenFactor] = []
        self._numbers: dict[Any, int] = {}
        self._has_dot = False
        self.named: set[str] = set()  # the columns that stand in the text
        self.intercept = True
        terms = sorted(self._sum(self._without_intercept(side)).values(), key=len)
        self.terms = [[self._factors[j] for j in term] for term in terms]

    @property
    def _is_known(self) -> bool:
        return self._free is not None or not self._has_dot

    def _without_intercept(self, side: Node) -> Iterator[tuple[str, Node]]:
        for sign, node in _summands(side):
            match sign, node:
                case ("+", Literal(0)) | ("-", Literal(1)):
                    self.intercept = False
                case "+", Literal(1):
                    if not self.intercept:
                        raise ValueError("the formula removes the intercept, and then adds it")
                case _:
                    yield sign, node

    def _expand(self, node: Node) -> Terms:
        node = ungrouped(node, "(")
        match node:
            case Name() if node == _DOT:
                self._has_dot = True
                return _terms((self._number(plain_factor(name)),) for name in self._free or ())
            case Name() | Call() | Group():
                return self._single(node)
            case Signed():
                return self._sum(_summands(node))
            case Chain(level) if level == SUM:
                return self._sum(_summands(node))
            case Chain(level) if level == POWER:
                return self._power(node)
            case Chain(_, _, operators) if _PRODUCTS.issuperset(operators):
                return self._product(node)
            case Literal(int() | float()):
                raise ValueError(
                    f"the number {written(node):.40} is no term; put arithmetic inside I(), and a "
                    "column's name between backticks. For the intercept, write + 1, + 0 or - 1 "
                    "outside any parentheses"
                )
        raise ValueError(
            f"{written(node):.200} is no term; put arithmetic and comparisons inside I(), a "
            "column's name between backticks, and categories to absorb after one | at the end"
        )

    def _single(self, node: Node) -> Terms:
        factor = read_factor(node)
        variables = [each for part in factor.parts for each in (part.variable, part.times) if each]
        self.named.update(sources(variable.expression for variable in variables))
        return _terms([(self._number(factor),)])

    def _number(self, factor: WrittenFactor) -> int:
        """One for all spellings of the same columns, such as x^2 and I(x**2)."""
        columns = tuple((_unnamed(part.variable), part.power, part.times) for part in factor.parts)
        if columns not in self._numbers:
            self._numbers[columns] = len(self._factors)
            self._factors.append(factor)
        return self._numbers[columns]

    def _sum(self, summands: Iterable[tuple[str, Node]]) -> Terms:
        total: Terms = {}
        for sign, node in summands:
            for key, term in self._expand(node).items():
                if sign == "+":
                    total.setdefault(key, term)
                elif total.pop(key, None) is None:
                    self._check_absent(term, total)
            check_count(len(total), "the formula")
        return total

    def _check_absent(self, removed: tuple[int, ...], total: Terms) -> None:
        """Removing what is not there is a mistake, unless it is a column that a dot left out."""
        name = self._name(removed)
        if not self._is_known or (self._has_dot and name in self._taken):
            return
        before = listing(list(map(self._name, total.values()))) or "none"
        raise ValueError(
            f"the formula removes {name!r:.200}, but the terms before it are {before}. To subtract "
            "numbers, put the difference inside I()"
        )

    def _name(self, term: tuple[int, ...]) -> str:
        return ":".join(self._factors[j].name for j in term)

    def _product(self, chain: Chain) -> Terms:
        left, *others = operands = list(map(self._expand, chain.operands))
        if set(chain.operators) == {"*"} and not _share_factors(operands):
            _check_size(math.prod(len(terms) + 1 for terms in operands) - 1, may_repeat=False)
        for operator, right in zip(chain.operators, others, strict=True):
            result = _multiply(left, operator, right)
            if self._is_known and result.keys() in (left.keys(), right.keys()):
                raise ValueError(
                    f"in {written(chain):.200}, one side of the {operator} has no effect. A factor "
                    "counts once in a product; write x^2 for a square"
                )
            left = result
        return left

    def _power(self, chain: Chain) -> Terms:
        base, exponent = chain.operands
        power = read_expression(exponent)
        if power == 1:
            return self._expand(base)
        if sources([power]) or power == 0:
            raise ValueError(
                f"in {written(chain):.200}, the power must be a number other than 0; put other "
                "arithmetic inside I()"
            )
        inner = ungrouped(base, "(")
        if isinstance(inner, Name | Call | Group) and inner != _DOT:
            return self._single(chain._replace(operators=("^",)))
        if not (isinstance(power, float) and power.is_integer()):
            raise ValueError(
                f"in {written(chain):.200}, the power of several terms must be a whole number "
                "above 0; put arithmetic inside I()"
            )
        terms = self._expand(base)
        result = _interactions(list(terms.values()), int(power))
        if self._is_known and len(result) == len(terms):
            raise ValueError(
                f"in {written(chain):.200}, the power has no effect: it makes products of "
                "different terms, and finds no new one. Put arithmetic inside I()"
            )
        return result


def _unnamed(variable: Variable) -> Variable:
    """C(g) and factor(g) are one."""
    return variable._replace(name="") if variable.categorical else variable


def _summands(node: Node) -> Iterator[tuple[str, Node]]:
    """Each with its sign."""
    pairs: Iterable[tuple[str, Node]] = [("+", node)]
    if isinstance(node, Chain) and node.level == SUM:
        pairs = zip(("+", *node.operators), node.operands, strict=True)
    for sign, operand in pairs:
        if not isinstance(operand, Signed):
            yield sign, operand
        elif sign == "+":
            yield operand.sign, operand.operand
        else:
            raise ValueError(f"the formula has two signs before {written(operand.operand):.200}")


def _terms(products: Iterable[Iterable[int]]) -> Terms:
    terms: Terms = {}
    for product in products:
        factors = tuple(dict.fromkeys(product))
        terms.setdefault(frozenset(factors), factors)
    return terms


def _multiply(left: Terms, operator: str, right: Terms) -> Terms:
    """a * b is a + b + a:b, and a / b is a + a:b. What nests a term counts as one product."""
    ours, theirs = list(left.values()), list(right.values())
    kept = {"*": ours + theirs, "/": ours}.get(operator, [])
    if operator == "/":
        ours = [tuple(dict.fromkeys(itertools.chain(*ours)))]
    elif operator == "%in%":
        theirs = [tuple(dict.fromkeys(itertools.chain(*theirs)))]
    _check_size(len(kept) + len(ours) * len(theirs), may_repeat=_share_factors([left, right]))
    return _terms([*kept, *(a + b for a in ours for b in theirs)])


def _interactions(terms: Sequence[tuple[int, ...]], most: int) -> Terms:
    """The products of up to `most` different terms, in the order of multiplying the power out."""
    most = min(most, len(terms))
    sizes = range(1, most + 1)
    shared = sum(map(len, terms)) > len(set().union(*terms))
    for count in itertools.accumulate(math.comb(len(terms), size) for size in sizes):
        _check_size(count, may_repeat=shared)
    choices = [each for size in sizes for each in itertools.combinations(range(len(terms)), size)]
    choices.sort(key=lambda choice: choice[:1] * (most - len(choice)) + choice)
    return _terms((j for k in choice for j in terms[k]) for choice in choices)


def _share_factors(operands: Sequence[Terms]) -> bool:
    factors = [set[int]().union(*terms) for terms in operands]
    return sum(map(len, factors)) > len(set[int]().union(*factors))


def _check_size(count: int, may_repeat: bool) -> None:
    """Before the products are written out. A square such as .:. has each pair twice."""
    if not may_repeat:
        check_count(count, "a part of the formula")
    elif count > 2 * MOST_TERMS:
        check_count(count, "before repeats are removed, a part of the formula")
