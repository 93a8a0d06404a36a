"""Tests of a model's terms and coefficients by name: hypotheses, and analysis of variance."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from steepest._inference.inference import Inference
from steepest._inference.restrictions import read_restrictions
from steepest._inference.wald import Effect, Outcome, Restriction, Wald
from steepest._inputs.encoding import Design, column_ranges
from steepest._inputs.terms import listing

INTERCEPT = "(intercept)"


class Tested(NamedTuple):
    texts: list[str]  # of the hypotheses
    restrictions: list[Restriction]
    outcome: Outcome


def hypothesis_test(fit: Inference, design: Design, hypothesis: Any) -> Tested:
    texts, names = read_hypothesis(fit, design, hypothesis)
    restrictions = read_restrictions(texts, names)
    return Tested(texts, restrictions, Wald(fit).test(restrictions))


def read_hypothesis(
    fit: Inference, design: Design, hypothesis: Any
) -> tuple[list[str], dict[str, Sequence[int]]]:
    """Its texts, and the coefficients that each name in them may stand for."""
    texts = list(hypothesis) if isinstance(hypothesis, Iterable) else [hypothesis]
    texts = [hypothesis] if isinstance(hypothesis, str) else texts
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(
            f"a hypothesis is text such as 'a = b', or a list of those, not {hypothesis!r:.60}"
        )
    names = _names(fit, design)
    if absorbed := [name for name in texts if fit.absorbed and name in fit.absorbed.names]:
        raise ValueError(
            f"{listing(absorbed)} was absorbed; compare() tests it against a model without it"
        )
    return texts, names


def partly_tested(
    design: Design, restrictions: Sequence[Restriction]
) -> Iterator[tuple[str, list[str]]]:
    """Each tested term that is also part of interactions which all go untested, with those."""
    used = {j for each in restrictions for j in each.factors}
    tested = {term for term, group in design.term_groups.items() if not used.isdisjoint(group)}
    factors = design.term_factors
    for term in sorted(tested):
        above = [other for other in factors if factors[term] < factors[other]]
        if above and tested.isdisjoint(above):
            yield term, above


def _names(fit: Inference, design: Design) -> dict[str, Sequence[int]]:
    """The coefficients that each name stands for: a term's, a feature's or the intercept."""
    features: dict[str, list[int]] = {}
    for j, name in enumerate(design.feature_names):
        features.setdefault(name, []).append(j)
    names: dict[str, Sequence[int]] = {**design.term_groups, **features}
    if fit.intercept:
        for name in (INTERCEPT, "Intercept"):
            names.setdefault(name, [fit.features])
    for name in _reference_names(design):
        names.setdefault(name, [])
    for term, group in design.term_groups.items():  # "b:a" for "a:b", and "zip" for "C(zip)"
        names.setdefault(":".join(reversed(term.split(":"))), group)
        names.setdefault(re.sub(r"\b(?:C|(?:as\.)?factor)\(([^()]+)\)", r"\1", term), group)
    return names


def _reference_names(design: Design) -> list[str]:
    """What the features would be called with a reference in place of another level, as "g[a]"."""
    names = list(design.feature_names)
    for item in design.inputs or ():
        references = design.references.get(item.name, ())
        if others := [level for level in item.levels or () if level not in references]:
            factor = re.compile(rf"(?<![^:*]){re.escape(f'{item.name}[{others[0]}]')}(?![^:*])")
            pieces = [factor.split(name) for name in names if factor.search(name)]
            names += [f"{item.name}[{level}]".join(each) for level in references for each in pieces]
    return names[len(design.feature_names) :]


def term_effects(fit: Inference, design: Design, type: int) -> dict[str, Effect]:
    """The rows of an analysis of variance of type 1, 2 or 3."""
    if isinstance(type, bool) or not isinstance(type, Integral) or type not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, not {type!r:.60}")
    groups, wald = design.term_groups, Wald(fit)
    if type == 1:
        terms = list(groups) if design.formula else _in_order_of_coding(design)
        return dict(zip(terms, wald.in_turn([groups[term] for term in terms]), strict=True))
    contrasts = _sum_contrasts(design)
    own = {term: [contrasts[j] for j in group] for term, group in groups.items()}
    if type == 3:
        return {term: wald.effect(own[term]) for term in groups}
    return {
        term: wald.effect(own[term], given=[each for other in above for each in own[other]])
        for term, above in _containing(design.term_factors)
    }


def _in_order_of_coding(design: Design) -> list[str]:
    """The terms, each after those that stand in for its reference levels, as in a formula.

    Otherwise what it adds would depend on those levels. Only terms with the same numbers swap.
    """
    levels = {item.name: len(item.levels) for item in design.all_inputs if item.levels}
    categories = frozenset(levels)
    numbers = {term: factors - categories for term, factors in design.term_factors.items()}

    def coded_categories(term: str) -> int:
        counts = [levels[name] for name in design.term_factors[term] - numbers[term]]
        has_every_level = counts == [len(design.term_groups[term])]
        return len(counts) - has_every_level

    families: dict[frozenset[str], list[str]] = {}
    for term in sorted(numbers, key=coded_categories):
        families.setdefault(numbers[term], []).append(term)
    queues = {key: iter(terms) for key, terms in families.items()}
    return [next(queues[key]) for key in numbers.values()]


def _containing(factors: Mapping[str, frozenset[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each term, with those that have all its factors and more."""
    having: dict[str, list[str]] = {}
    for term, own in factors.items():
        for factor in own:
            having.setdefault(factor, []).append(term)
    for term, own in factors.items():
        yield term, [other for other in having[min(own)] if own < factors[other]]


def crossed_numbers(design: Design) -> list[str]:
    """The numeric factors by which an interaction exceeds another term."""
    factors = design.term_factors
    categories = {item.name for item in design.all_inputs if item.levels}
    pairs = ((term, other) for term, above in _containing(factors) for other in above)
    return sorted({f for term, other in pairs for f in factors[other] - factors[term]} - categories)


def _sum_contrasts(design: Design) -> list[Restriction]:
    """For each feature, that its counterpart is zero where the levels' effects add up to zero.

    A dummy of one of L levels is 1 / L plus a centred part, which is written as its differences
    from the first level. Multiplying a feature's dummies out shows what it gives to each
    counterpart. That of a first level is the mean over the levels.
    """
    parts: dict[int, dict[int | None, float]] = {}  # by column; None stands for the mean
    firsts = set()
    for item, columns in zip(design.all_inputs, column_ranges(design.all_inputs), strict=True):
        if item.levels and columns:
            used = [j for j in columns if j not in design.unused]
            has_reference = item.reference or len(used) < len(columns)  # those of i() are one level
            mean: dict[int | None, float] = {None: 1 / (len(used) + has_reference)}
            parts |= {j: mean | {j: 1.0} for j in used}
            if not has_reference:
                firsts.add(columns[0])
                parts[columns[0]] = mean | dict.fromkeys(columns[1:], -1.0)
    features = design.features
    rows: list[dict[int, float]] = [{} for _ in features]
    row_of = {
        frozenset(factor for factor in feature if factor[0] not in firsts): row
        for feature, row in zip(features, rows, strict=True)
    }
    for at, feature in enumerate(features):
        choices = [
            [((k, power), share) for k, share in parts.get(j, {j: 1.0}).items()]
            for j, power in feature
        ]
        for picked in itertools.product(*choices):
            name = frozenset((k, power) for (k, power), _ in picked if k is not None)
            if name in row_of:  # the intercept's is not tested
                row_of[name][at] = math.prod(share for _, share in picked)
    return [Restriction(row) for row in rows]
