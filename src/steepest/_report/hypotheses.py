"""What `Model.test` and `Model.anova` return, and the notes that explain it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._fitted.fitted import Fitted
from steepest._fitted.term_tests import hypothesis_test, partly_tested, type_two_tests
from steepest._inference.wald import Restriction
from steepest._inputs.encoding import Design
from steepest._inputs.terms import listing
from steepest._report.coefficients import robust_notes
from steepest._report.descriptions import Targets
from steepest._report.table import Report, Style, Table, show_cell, show_probability, show_ratio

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


def _covariance_notes(fitted: Fitted) -> list[str]:
    fit, robust = fitted.inference, fitted.robust
    return list(robust_notes(fit, robust.kind, robust.lags)) if robust else []


def f_test(fitted: Fitted, hypothesis: Any) -> FTest:
    fit, design, targets = fitted.inference, fitted.design, Targets.of(fitted)
    texts, restrictions, (fvalue, df, why) = hypothesis_test(fit, design, hypothesis)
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
    factors = design.term_factors
    references = {item.name: item.levels[0] for item in design.inputs or () if item.levels}
    for term, above in partly_tested(design, restrictions):
        others = sorted({factor for other in above for factor in factors[other] - factors[term]})
        where = " and ".join(f"{name} is {references.get(name, 0)}" for name in others)
        yield (
            f"{term!r} is also part of {listing(above)}, so this tests it only where {where}. "
            "anova() tests it over all the rows."
        )


def anova(fitted: Fitted) -> Table:
    fit, design, targets = fitted.inference, fitted.design, Targets.of(fitted)
    outcomes = type_two_tests(fit, design)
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
