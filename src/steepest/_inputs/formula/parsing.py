"""The text of a formula as its targets, its compiled right side, and the categories to absorb."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from steepest._backend import Term
from steepest._inputs.formula.compiled import Formula, FormulaFactor, as_term
from steepest._inputs.formula.expansion import TermAlgebra
from steepest._inputs.formula.factors import FactorPart, WrittenFactor, read_factor, read_target
from steepest._inputs.formula.syntax import (
    BAR,
    POWER,
    SUM,
    TILDE,
    Call,
    Chain,
    Group,
    Name,
    Node,
    operands_at,
    read_tree,
    tokenize,
    ungrouped,
    written,
)
from steepest._inputs.formula.variables import Expression, Variable, sources
from steepest._inputs.terms import check_count
from steepest._inputs.values import check_distinct

_NO_INSTRUMENTS = "instrumental variables are not supported"


class Parsed(NamedTuple):
    targets: tuple[Variable, ...]
    formula: Formula
    intercept: bool
    absorbed: list[str]
    named: Collection[str]  # the columns that the terms name, if only to remove them

    @property
    def sources(self) -> list[str]:
        """The columns that the targets and the features read."""
        return sources(each.expression for each in (*self.targets, *self.formula.variables))


def parse(
    text: str, columns: Sequence[str] | None = None, reserved: Collection[str] = ()
) -> Parsed:
    """A dot stands for those of the `columns` that are no targets, nor absorbed, nor `reserved`.

    Without them it stands for none, which serves to check the rest.
    """
    if not isinstance(text, str):
        raise TypeError(f"a formula is text, such as 'y ~ a + b', not a {type(text).__name__}")
    left, right, after_bar = _sides(text)
    targets = tuple(map(read_target, _listed(left)))
    check_distinct([target.name for target in targets], "the left side of the formula")
    categories = [each for node in after_bar for each in _absorbed(node)]
    absorbed = [_category_name(parts, columns or ()) for parts in categories]
    taken = {*sources(target.expression for target in targets), *reserved}.union(*categories)
    free = None if columns is None else [name for name in columns if name not in taken]
    algebra = TermAlgebra(right, free, taken)
    _check_sides_differ(targets, algebra.terms)
    formula = _compile(text, algebra.terms)
    return Parsed(targets, formula, algebra.intercept, absorbed, algebra.named)


def _sides(text: str) -> tuple[Node, Node, list[Node]]:
    """The last is what follows the bar, if there is one."""
    if sum(token.text == "~" for token in tokenize(text)) > 1:
        raise ValueError(f"a formula takes one ~; {_NO_INSTRUMENTS}")
    has_left = text.lstrip()[:1] not in ("", "~")
    sides = operands_at(TILDE, read_tree(text)) if has_left else ()
    if len(sides) < 2:
        raise ValueError(f"a formula has a target, a ~ and terms, as in 'y ~ x', not {text!r:.200}")
    right, *after_bar = operands_at(BAR, sides[1])
    if len(after_bar) > 1 or len(operands_at(BAR, sides[0])) > 1:
        raise ValueError(
            f"a formula takes one |, before the categories to absorb; {_NO_INSTRUMENTS}"
        )
    return sides[0], right, after_bar


def _listed(node: Node) -> list[Node]:
    """What each + outside any brackets separates: a - b + c lists a - b and c."""
    if not (isinstance(node, Chain) and node.level == SUM):
        return [node]
    starts = [at + 1 for at, operator in enumerate(node.operators) if operator == "+"]
    return [
        Chain(SUM, node.operands[start:stop], node.operators[start : stop - 1])
        if stop - start > 1
        else node.operands[start]
        for start, stop in itertools.pairwise([0, *starts, len(node.operands)])
    ]


def _absorbed(side: Node) -> Iterator[list[str]]:
    """The columns of each category."""
    for node in _listed(ungrouped(side, "(")):
        if isinstance(node, Group) and node.bracket == "(":
            yield from _absorbed(node)
        elif None in (columns := list(_crossed_columns(node))):
            raise ValueError(
                f"{written(node):.200} cannot be absorbed: after the |, a formula takes only "
                "columns with + between them, and a^b for the pairs of two. Make it a column"
            )
        else:
            yield list(map(str, columns))


def _crossed_columns(node: Node) -> Iterator[str | None]:
    """Those of a^b^c, with None for anything that is no plain column."""
    node = ungrouped(node, "(")
    if isinstance(node, Chain) and node.level == POWER:
        for operand in node.operands:
            yield from _crossed_columns(operand)
    elif isinstance(node, Name | Call | Group) and node != Name("."):
        (_, variable, power, _), *others = read_factor(node).parts
        has_coding = variable.reference is not None or variable.omitted is not None
        is_plain = not others and power == 1 and not has_coding
        yield variable.expression if is_plain and isinstance(variable.expression, str) else None
    else:
        yield None


def _category_name(parts: Sequence[str], columns: Collection[str]) -> str:
    """As `absorb` takes it."""
    name = "^".join(parts)
    if len(parts) > 1 and (name in columns or any("^" in part for part in parts)):
        raise ValueError(f"{name:.200} is ambiguous, as a column has ^ in its name; rename that")
    return name


def _check_sides_differ(
    targets: Sequence[Variable], terms: Sequence[Sequence[WrittenFactor]]
) -> None:
    alone = {_as_expression(part) for term in terms if len(term) == 1 for part in term[0].parts}
    for target in targets:
        if target.expression in alone:
            raise ValueError(f"{target.name} is on both sides of the formula")


def _as_expression(part: FactorPart) -> Expression:
    expression = part.variable.expression
    return expression if part.power == 1 else ("power", expression, float(part.power))


def _compile(text: str, terms: Sequence[Sequence[WrittenFactor]]) -> Formula:
    variables: dict[str, tuple[int, Variable]] = {}

    def number(variable: Variable) -> int:
        j, known = variables.setdefault(variable.name, (len(variables), variable))
        if known != variable:
            raise ValueError(f"{known.name} has two meanings in the formula")
        return j

    def factors(name: str, part: FactorPart) -> list[FormulaFactor]:
        first = FormulaFactor(name, part.name, number(part.variable), part.power)
        return [first, FormulaFactor(name, "", number(part.times))] if part.times else [first]

    check_count(sum(math.prod(len(parts) for _, parts in term) for term in terms), "the formula")
    products: dict[Term, tuple[FormulaFactor, ...]] = {}
    for term in terms:
        columns = ([factors(name, part) for part in parts] for name, parts in term)
        for chosen in itertools.product(*columns):
            product = tuple(itertools.chain(*chosen))
            # Equal products, such as x and the first column of a raw poly(x), are one feature.
            products.setdefault(as_term(product), product)
    return Formula(text, tuple(v for _, v in variables.values()), tuple(products.values()))
