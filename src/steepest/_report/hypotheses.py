"""`Model.test` and `Model.anova`: from names to restrictions, and from their F to a result."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._fitted.fitted import Fitted
from steepest._inference.inference import Inference
from steepest._inference.restrictions import read_restrictions
from steepest._inference.wald import Restriction, Wald, zeros
from steepest._inputs.encoding import Design
from steepest._inputs.terms import listing
from steepest._report.coefficients import INTERCEPT, robust_notes
from steepest._report.table import Report, Style, Table, show_cell, show_probability, show_ratio
from steepest._report.targets import Targets

F_STYLES: dict[str, Style] = {"F": "ratio", "p": "probability"}


@dataclass(frozen=True, eq=False, repr=False)
class FTest:
    """What `Model.test` returns.

    Attributes
    ----------
    fvalue, pvalue : float or ndarray of shape (k,)
    df : int
        The number of independent restrictions.
    df_denom : int, float or None
        The degrees of freedom of F's denominator.
    hypothesis : str
    targets : tuple or None
        What the k targets are called, or None if y was 1-D.
    notes : tuple of str
        Which covariance was used, why anything is NaN, and at which levels a term was tested.

    Examples
    --------
    >>> import steepest
    >>> result = steepest.fit([0, 1, 2, 3, 4], [1, 4, 4, 8, 9]).test("x0 = 1")
    >>> round(result.fvalue, 3), result.df, result.df_denom
    (10.714, 1, 3)
    """

    __module__ = "steepest"  # the address in a pickle

    fvalue: Any
    pvalue: Any
    df: int
    df_denom: float | None
    hypothesis: str
    targets: tuple[str | int, ...] | None
    notes: tuple[str, ...]

    def _report(self) -> Report:
        name = f"F({self.df}, {round(self.df_denom, 1)})" if self.df_denom else "F"
        labels = [f" for target {target}" for target in self.targets or ()] or [""]
        lines = [
            f"Test of {self.hypothesis}{label}: "
            f"{name} = {show_cell(f, show_ratio)}, p = {show_cell(p, show_probability)}"
            for label, f, p in zip(
                labels, np.ravel(self.fvalue), np.ravel(self.pvalue), strict=True
            )
        ]
        return Report([*lines, *self.notes])

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def f_test(fitted: Fitted, hypothesis: Any) -> FTest:
    fit, design, targets = fitted.inference, fitted.design, Targets.of(fitted)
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
    fvalue, df, why = Wald(fit).test(restrictions)
    notes = _covariance_notes(fitted)
    if why:
        notes.append(f"F is undefined: {why}.")
    elif df < len(restrictions):
        notes.append(f"Features are redundant, so only {df} of {len(restrictions)} can be tested.")
    notes += _conditions(design, restrictions)
    pvalue = fit.f_probability(df, fvalue)
    f, p = (float(each[0]) if targets.is_one else each for each in (fvalue, pvalue))
    labels = None if targets.is_one else targets.labels
    return FTest(f, p, df, fit.df_tests, ", ".join(texts), labels, tuple(notes))


def _conditions(design: Design, restrictions: Sequence[Restriction]) -> Iterator[str]:
    """What a term's coefficients mean if it is also part of interactions that go untested."""
    used = {j for each in restrictions for j in each.factors}
    tested = {term for term, group in design.term_groups.items() if not used.isdisjoint(group)}
    factors = design.term_factors
    references = {item.name: item.levels[0] for item in design.inputs or () if item.levels}
    for term in sorted(tested):
        above = [other for other in factors if factors[term] < factors[other]]
        if above and tested.isdisjoint(above):
            others = sorted(
                {factor for other in above for factor in factors[other] - factors[term]}
            )
            where = " and ".join(f"{name} is {references.get(name, 0)}" for name in others)
            yield (
                f"{term!r} is also part of {listing(above)}, so this tests it only where {where}. "
                "anova() tests it over all the rows."
            )


def _covariance_notes(fitted: Fitted) -> list[str]:
    fit, robust = fitted.inference, fitted.robust
    return list(robust_notes(fit, robust.kind, robust.lags)) if robust else []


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


def anova(fitted: Fitted) -> Table:
    """Type II: each term is tested in the model without the terms that contain it."""
    fit, design, targets = fitted.inference, fitted.design, Targets.of(fitted)
    groups, wald = design.term_groups, Wald(fit)
    outcomes = {
        term: wald.test(zeros(groups[term]), zeros(j for other in above for j in groups[other]))
        for term, above in _containing(design.term_factors)
    }
    df = np.array([each.df for each in outcomes.values()], int)
    F: Array = np.reshape([each.fvalue for each in outcomes.values()], (len(df), fit.targets)).T
    reasons: dict[str, list[str]] = {}
    for term, each in outcomes.items():
        if each.why_undefined:
            reasons.setdefault(each.why_undefined, []).append(term)
    notes = [f"F is undefined for {listing(terms)}: {why}." for why, terms in reasons.items()]
    columns = {
        "term": np.array(list(outcomes), str),
        "df": df,
        "F": F,
        "p": fit.f_probability(df, F),
    }
    return Table(targets.stack(columns), [*_covariance_notes(fitted), *notes], F_STYLES)


def _containing(factors: Mapping[str, frozenset[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each term, with those that have all its factors and more."""
    having: dict[str, list[str]] = {}
    for term, own in factors.items():
        for factor in own:
            having.setdefault(factor, []).append(term)
    for term, own in factors.items():
        yield term, [other for other in having[min(own)] if own < factors[other]]
