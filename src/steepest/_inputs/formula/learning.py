"""What a transform learns from the first table that it meets, and then keeps.

Until then, the place of its function in an expression is held by an `Unlearnt`. As in R, it learns
from every row that has its argument, whatever else the row lacks and whatever it weighs.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array
from steepest._inputs.formula.variables import (
    POLY,
    Evaluator,
    Expression,
    Variable,
    learn_recurrence,
    sources,
)
from steepest._inputs.input_table import InputTable


@dataclass(frozen=True)
class Lesson(ABC):
    text: str  # the call, as it is written

    @abstractmethod
    def columns(self, inner: Expression, x: Array) -> Sequence[Expression]:
        """The transform of `inner`, whose finite values are x."""

    @abstractmethod
    def advice(self) -> str:
        """What to write where the rows come in chunks."""

    def unlearnt(self, inner: Expression, count: int = 1) -> list[Expression]:
        if not sources([inner]):
            raise ValueError(f"{self.text:.200} transforms a constant, where it needs a column")
        return [(Unlearnt(self, column), inner) for column in range(count)]


@dataclass(frozen=True)
class Unlearnt:
    lesson: Lesson
    column: int


@dataclass(frozen=True)
class Orthonormal(Lesson):
    degree: int

    def columns(self, inner: Expression, x: Array) -> list[Expression]:
        recurrence = learn_recurrence(x, self.degree, self.text)
        return [(POLY, inner, *recurrence[: 2 * k + 1]) for k in range(1, self.degree + 1)]

    def advice(self) -> str:
        return (
            "poly(x, 2, raw=True) spans the same curves as orthogonal polynomials, beside an "
            "intercept"
        )


def lessons(expressions: Iterable[Expression]) -> Iterator[Lesson]:
    """Those that are yet to be learnt."""
    for expression in expressions:
        if isinstance(expression, tuple):
            if isinstance(expression[0], Unlearnt):
                yield expression[0].lesson
            yield from lessons(expression[1:])


def learnt(variables: tuple[Variable, ...], table: InputTable) -> tuple[Variable, ...]:
    if not any(lessons(variable.expression for variable in variables)):
        return variables
    evaluator = Evaluator(table, among=False)
    evaluator.require(variables)
    found: dict[Lesson, Sequence[Expression]] = {}

    def learn(expression: Expression) -> Expression:
        if not isinstance(expression, tuple):
            return expression
        head, *arguments = expression
        if not isinstance(head, Unlearnt):
            return (head, *map(learn, arguments))
        lesson = head.lesson
        if lesson not in found:
            inner = learn(arguments[0])
            x = evaluator.numbers(Variable(lesson.text, inner))
            if not (finite := np.isfinite(x)).all():
                x = x[finite]
            if not len(x):
                raise ValueError(f"{lesson.text:.200} has no finite value to learn from")
            found[lesson] = lesson.columns(inner, x)
        return found[lesson][head.column]

    return tuple(each._replace(expression=learn(each.expression)) for each in variables)
