"""Tests of a model's terms and coefficients by name: hypotheses, and analysis of variance."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from steepest._inference.inference import Inference
from steepest._inference.restrictions import read_restrictions
from steepest._inference.wald import Outcome, Restriction, Wald, zeros
from steepest._inputs.encoding import Design
from steepest._inputs.terms import listing

INTERCEPT = "(intercept)"


class Tested(NamedTuple):
    texts: list[str]  # of the hypotheses
    restrictions: list[Restriction]
    outcome: Outcome


def hypothesis_test(fit: Inference, design: Design, hypothesis: Any) -> Tested:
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
    restrictions = read_restrictions(texts, names)
    return Tested(texts, restrictions, Wald(fit).test(restrictions))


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
        names.setdefault(re.sub(r"\bC\(([^()]+)\)", r"\1", term), group)
    return names


def _reference_names(design: Design) -> list[str]:
    """What the features would be called with a first level in place of a second, as "g[a]"."""
    names = list(design.feature_names)
    for item in design.inputs or ():
        if item.levels and len(item.levels) > 1:
            first, second = (f"{item.name}[{level}]" for level in item.levels[:2])
            factor = re.compile(rf"(?<![^:*]){re.escape(second)}(?![^:*])")
            names += [first.join(factor.split(name)) for name in names if factor.search(name)]
    return names[len(design.feature_names) :]


def type_two_tests(fit: Inference, design: Design) -> dict[str, Outcome]:
    """Each term is tested in the model without the terms that contain it."""
    groups, wald = design.term_groups, Wald(fit)
    return {
        term: wald.test(zeros(groups[term]), zeros(j for other in above for j in groups[other]))
        for term, above in _containing(design.term_factors)
    }


def _containing(factors: Mapping[str, frozenset[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each term, with those that have all its factors and more."""
    having: dict[str, list[str]] = {}
    for term, own in factors.items():
        for factor in own:
            having.setdefault(factor, []).append(term)
    for term, own in factors.items():
        yield term, [other for other in having[min(own)] if own < factors[other]]
