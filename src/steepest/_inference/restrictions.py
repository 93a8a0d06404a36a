"""Hypotheses such as "TV = 2 * radio, town", read as linear restrictions. Nothing is run as code.

hypothesis  = restriction {"," restriction}
restriction = term ["=" 0] | sum {"=" sum}
sum         = product {("+" | "-") product}
product     = factor {("*" | "/") factor}
factor      = ("+" | "-") factor | "(" sum ")" | number | name
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from steepest._inference.wald import Restriction
from steepest._inputs.terms import listing

# Factors by coefficient, none of them zero. Exact, so that a repeated restriction is known for one.
_Sum: TypeAlias = dict[int, Fraction]
_CONSTANT = -1  # the key of a sum's number

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_QUOTED = re.compile(r"`([^`]*)`")
_OPERATOR = re.compile(r"==?|[-+*/(),]")
_WORD = re.compile(r"[\w.]+(\[[^]]*\])?|.", re.DOTALL)


class _Name(NamedTuple):
    text: str
    indexes: Sequence[int]


_Token: TypeAlias = _Name | Fraction | str


def read_restrictions(
    hypotheses: Sequence[str], names: Mapping[str, Sequence[int]]
) -> list[Restriction]:
    """Independent restrictions, given the coefficients that each name stands for.

    A reference level stands for none, and so for zero.
    """
    with _within_limits():
        sums = [each for text in hypotheses for each in _sums(text, names)]
        return _rounded(list(_independent(sums)))


def read_combinations(
    texts: Sequence[str], names: Mapping[str, Sequence[int]]
) -> list[list[Restriction]]:
    """All the restrictions of each text, even those that repeat or contradict others."""
    if not texts:
        raise ValueError("there is nothing to estimate: the list is empty")
    with _within_limits():
        return [_rounded(list(_sums(text, names))) for text in texts]


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ValueError("the hypothesis is nested too deeply") from None
    except OverflowError:
        raise ValueError("a number in the hypothesis is too large for float64") from None


def _sums(text: str, names: Mapping[str, Sequence[int]]) -> Iterator[_Sum]:
    tokens = list(_tokens(text, names))
    for is_comma, part in itertools.groupby(tokens, lambda token: token == ","):
        if not is_comma:
            yield from _Parser(text, list(part)).restriction()


def _rounded(sums: Sequence[_Sum]) -> list[Restriction]:
    restrictions = [
        Restriction(
            {j: float(factor) for j, factor in each.items() if j != _CONSTANT},
            -float(each.get(_CONSTANT, 0)),
        )
        for each in sums
    ]
    if not restrictions or not all(any(each.factors.values()) for each in restrictions):
        raise ValueError("the hypothesis restricts no coefficient")
    return restrictions


def _tokens(text: str, names: Mapping[str, Sequence[int]]) -> Iterator[_Token]:
    """The longest name that fits comes first, so that `log(x)` or `a*b` needs no quotes."""

    def name(word: str) -> _Name:
        if word not in names:
            raise ValueError(f"the model has no {word!r} to test; it has {listing(list(names))}")
        return _Name(word, names[word])

    def fits(start: int, end: int) -> bool:
        inside_word = re.fullmatch(r"\w[\w\[]", text[end - 1 : end + 1])
        return end <= len(text) and text[start:end] in names and not inside_word

    if text in names:
        yield name(text)
        return
    lengths = sorted({len(each) for each in names} - {0}, reverse=True)
    at = 0
    while at < len(text):
        end = next((at + n for n in lengths if fits(at, at + n)), at)
        number = _NUMBER.match(text, at)
        if quoted := _QUOTED.match(text, at):
            yield name(quoted[1])
            end = quoted.end()
        elif number and number.end() >= end:
            if math.isinf(value := float(number[0])):
                raise OverflowError
            yield Fraction(repr(value))
            end = number.end()
        elif end > at:
            yield name(text[at:end])
        elif operator := _OPERATOR.match(text, at):
            yield operator[0][0]
            end = operator.end()
        elif text[at].isspace():
            end = at + 1
        elif word := _WORD.match(text, at):
            yield name(word[0])
            end = word.end()
        at = end


class _Parser:
    def __init__(self, text: str, tokens: list[_Token]) -> None:
        self._text, self._left = text, tokens[::-1]

    def _error(self, why: str) -> ValueError:
        return ValueError(f"cannot read the hypothesis {self._text!r:.200}: {why}")

    def _take(self, *operators: str) -> _Token | None:
        return self._left.pop() if self._left and self._left[-1] in operators else None

    def restriction(self) -> list[_Sum]:
        """Sums that must be zero."""
        *rest, first = self._left
        named = [token for token in self._left if isinstance(token, _Name)]
        if named and not any(name.indexes for name in named):
            raise self._error(
                f"{named[-1].text!r} is a reference level, whose coefficient is 0 by definition. "
                "Compare it with another level"
            )
        if isinstance(first, _Name) and rest in ([], [0, "="]):
            return [{j: Fraction(1)} for j in first.indexes]
        sides = [self._sum()]
        while self._take("="):
            sides.append(self._sum())
        if self._left:
            raise self._error("an operator or a bracket is missing")
        sums = [_add(a, b, -1) for a, b in itertools.pairwise(sides)] or sides
        if not any(side.keys() - {_CONSTANT} for side in sides):
            raise self._error("it names no coefficient. Put a name like 2020 in `back quotes`")
        return sums

    def _sum(self) -> _Sum:
        total = self._product()
        while sign := self._take("+", "-"):
            total = _add(total, self._product(), 1 if sign == "+" else -1)
        return total

    def _product(self) -> _Sum:
        total = self._factor()
        while operator := self._take("*", "/"):
            other = self._factor()
            if operator == "*" and other.keys() - {_CONSTANT}:
                total, other = other, total
            if other.keys() - {_CONSTANT}:
                raise self._error("it is not linear in the coefficients")
            number = other.get(_CONSTANT, Fraction(0))
            if operator == "/" and not number:
                raise self._error("it divides by zero")
            total = _add({}, total, number if operator == "*" else 1 / number)
        return total

    def _factor(self) -> _Sum:
        if sign := self._take("+", "-"):
            return _add({}, self._factor(), 1 if sign == "+" else -1)
        if self._take("("):
            inside = self._sum()
            if not self._take(")"):
                raise self._error("an operator or a bracket is missing")
            return inside
        token = self._left.pop() if self._left else ""
        if isinstance(token, str):
            raise self._error("a name or a number is missing")
        if isinstance(token, Fraction):
            return {_CONSTANT: token} if token else {}
        if len(token.indexes) > 1:
            raise self._error(
                f"{token.text!r} has {len(token.indexes)} coefficients. Test it alone, or name one "
                "of them as in feature_names"
            )
        return {j: Fraction(1) for j in token.indexes}


def _add(a: _Sum, b: _Sum, times: Fraction | int) -> _Sum:
    total = a | {j: a.get(j, 0) + times * factor for j, factor in b.items()}
    return {j: factor for j, factor in total.items() if factor}


def _independent(sums: Sequence[_Sum]) -> Iterator[_Sum]:
    """Those that do not follow from the earlier ones, by Gaussian elimination."""
    pivots: dict[int, _Sum] = {}
    for each in sums:
        left = each
        while left and (j := max(left)) in pivots:
            left = _add(left, pivots[j], -left[j] / pivots[j][j])
        if left.keys() == {_CONSTANT}:
            raise ValueError("the restrictions contradict each other")
        if left:
            pivots[max(left)] = left
            yield each
