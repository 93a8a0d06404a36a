"""What `Model.test`, `Model.anova` and `Model.check` return, and the notes that explain it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._fitted.diagnostics import residual_tests
from steepest._fitted.fitted import Fitted
from steepest._fitted.term_tests import (
    crossed_numbers,
    hypothesis_test,
    partly_tested,
    term_effects,
)
from steepest._inference.wald import Effect, Restriction
from steepest._inputs.encoding import Design
from steepest._inputs.terms import listing
from steepest._report.coefficients import robust_notes
from steepest._report.descriptions import Targets, targets_shown
from steepest._report.table import Report, Style, Table, show_cell, show_probability, show_ratio

F_STYLES: dict[str, Style] = {"F": "ratio", "p": "probability"}
RESIDUAL = "(residual)"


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
        shown = targets_shown(len(labels))
        each = zip(labels, np.ravel(self.fvalue), np.ravel(self.pvalue), strict=True)
        lines = [
            f"Test of {self.hypothesis}{label}: "
            f"{name} = {show_cell(f, show_ratio)}, p = {show_cell(p, show_probability)}"
            for label, f, p in itertools.islice(each, shown)
        ]
        if shown < len(labels):
            lines.append(
                f"These are the first {shown} targets. fvalue and pvalue hold all {len(labels):,}."
            )
        return Report([*lines, *self.notes])

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def f_test(fitted: Fitted, hypothesis: Any) -> FTest:
    fit, design, targets = fitted.inference, fitted.design, Targets.of(fitted)
    texts, restrictions, (fvalue, df, why) = hypothesis_test(fit, design, hypothesis)
    notes = list(robust_notes(fitted))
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
    references = {name: " or ".join(levels) for name, levels in design.references.items()}
    for term, above in partly_tested(design, restrictions):
        others = sorted({factor for other in above for factor in factors[other] - factors[term]})
        where = " and ".join(f"{name} is {references.get(name, 0)}" for name in others)
        yield (
            f"{term!r} is also part of {listing(above)}, so this tests it only where {where}. "
            "anova() tests it over all the rows."
        )


def anova(fitted: Fitted, type: int) -> Table:
    fit, targets = fitted.inference, Targets.of(fitted)
    effects = term_effects(fit, fitted.design, type)
    outcomes = [each.outcome for each in effects.values()]
    df_residual = np.nan if fit.df_residual is None else fit.df_residual
    df = np.array([*(each.df for each in outcomes), df_residual])
    F = np.column_stack([*(each.fvalue for each in outcomes), np.full(fit.targets, np.nan)])
    norms = np.column_stack([*(each.norm for each in effects.values()), fit.solution.residual_norm])
    with np.errstate(over="ignore"):
        squares: Array = np.square(norms * fit.solution.weight_unit)
        mean_squares = squares / np.where(df > 0, df, np.nan)
        mean_squares[:, -1] = np.square(fit.unit_sigma)
    columns = {
        "term": np.array([*effects, RESIDUAL]),
        "df": df,
        "sum_sq": squares,
        "mean_sq": mean_squares,
        "F": F,
        "p": fit.f_probability(df, F),
    }
    notes = _anova_notes(fitted, type, effects)
    styles: dict[str, Style] = {**F_STYLES, "df": "hundredths"}  # if it is not whole
    return Table(targets.stack(columns), notes, styles, in_full=targets.are_few)


def _anova_notes(fitted: Fitted, type: int, effects: Mapping[str, Effect]) -> Iterator[str]:
    fit, design = fitted.inference, fitted.design
    yield {
        1: "Type I: each term is tested after those above it.",
        2: "Type II: each term is tested after all the others that do not contain it.",
        3: "Type III: each term is tested after all the others, with every level counted alike.",
    }[type]
    if type == 3 and (numbers := crossed_numbers(design)):
        yield f"A term that interacts with {listing(numbers)} is tested where that is 0."
    if fit.absorbed:
        yield f"Every term comes after the absorbed {listing(fit.absorbed.names)}."
    yield from robust_notes(fitted)
    if fit.robust is not None:
        yield "F allows for the errors' covariance, so it is not a ratio of the mean squares."
    reasons: dict[str, list[str]] = {}
    short = []
    for term, ((_, df, why), _) in effects.items():
        if why:
            reasons.setdefault(why, []).append(term)
        if 0 < df < len(design.term_groups[term]):
            short.append(term)
    if short:
        yield (
            f"Cells are empty or features are redundant, so only a part of {listing(short)} "
            "can be tested."
        )
    yield from (f"F is undefined for {listing(terms)}: {why}." for why, terms in reasons.items())


def check(fitted: Fitted, X: Any, y: Any, weights: Any) -> Table:
    tests = residual_tests(fitted, X, y, weights)
    columns = {
        "test": np.array(list(tests)),
        "statistic": np.column_stack([each.statistic for each in tests.values()]),
        "p": np.column_stack([each.p for each in tests.values()]),
    }
    notes = [
        "A small p is evidence that the noise's variance changes with the features "
        "(Breusch-Pagan), or that each row's noise is correlated with that of the row before it "
        "(Breusch-Godfrey), and positively so (Durbin-Watson). The last two mean something only "
        "if the rows are in the order of time."
    ]
    notes += [f"{name} is undefined: {each.why}." for name, each in tests.items() if each.why]
    return Table(Targets.of(fitted).stack(columns), notes, {"p": "probability"})
