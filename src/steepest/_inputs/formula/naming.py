"""The terms of a model as a user names them, and the features that belong to each."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from steepest._backend import Term
from steepest._inputs.formula.compiled import Formula
from steepest._inputs.terms import term_name


class Origin(NamedTuple):
    """A feature's name, and the factors of its term."""

    feature: str
    factors: tuple[str, ...]


class PeriodTerm(NamedTuple):
    """A term that is one i(), as in an event study."""

    time: str
    periods: tuple[str, ...]  # all the levels, in their order
    features: tuple[int | None, ...]  # the index of each period's, or None for a reference


def factors_of(term: Term, inputs: Sequence[str], input_of: Sequence[int]) -> tuple[str, ...]:
    """Of a feature without a formula. Number or dummy j comes from input `input_of[j]`."""
    return tuple(term_name(((input_of[j], power),), inputs) for j, power in term)


def origins(
    formula: Formula,
    features: Sequence[Term],
    columns: Sequence[str],
    input_of: Sequence[int],
    categories: Container[int],
) -> list[Origin]:
    """A feature may lack some of its term's categories. It goes where `code_categories` put it."""

    def split(term: Term) -> tuple[Term, set[int]]:
        coded = {j for j, _ in term if j in categories and formula.variables[j].omitted is None}
        return tuple(factor for factor in term if factor[0] not in coded), coded

    candidates: dict[Term, list[tuple[int, int, set[int]]]] = {}
    for at, (numbers, within) in enumerate(map(split, formula.terms)):
        candidates.setdefault(numbers, []).append((len(within), at, within))
    found = []
    for feature in features:
        numbers, within = split(tuple((input_of[j], power) for j, power in feature))
        _, at, _ = min(each for each in candidates[numbers] if within <= each[2])
        dummies = {input_of[j]: columns[j] for j, _ in feature if input_of[j] in categories}
        product = formula.products[at]
        parts = (
            dummies.get(factor.variable) if factor.variable in categories else factor.column
            for factor in product
        )
        factors = tuple(factor.name for factor in product if factor.column)
        found.append(Origin(":".join(filter(None, parts)), factors))
    return found
