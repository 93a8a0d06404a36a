"""The tables of `Model.estimate` and `Model.means`, and the notes that explain them."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._fitted.fitted import Fitted
from steepest._fitted.reference_grid import ReferenceGrid, reference_grid
from steepest._fitted.term_tests import INTERCEPT, read_hypothesis
from steepest._inference.combinations import Estimates, at_rows, between_rows, of_coefficients
from steepest._inference.restrictions import read_combinations
from steepest._inference.statistics import p_values, t_quantile, t_values
from steepest._inference.studentized_range import Tukey
from steepest._inference.wald import Restriction
from steepest._inputs.terms import listing
from steepest._report.coefficients import robust_notes
from steepest._report.descriptions import Targets
from steepest._report.table import T_STYLES, Table, show_figure

_MOST_SHOWN = 12  # of the numbers that are held fixed


def estimate(fitted: Fitted, combination: Any, level: float) -> Table:
    _check_is_least_squares(fitted, "estimate")
    fit, features = fitted.inference, (*fitted.design.feature_names, INTERCEPT)
    texts, names = read_hypothesis(fit, fitted.design, combination)
    sums: list[Restriction] = []
    labels: list[str] = []
    for text, read in zip(texts, read_combinations(texts, names), strict=True):
        sums += read
        is_plain = len(read) == 1 and "=" not in text and text not in fitted.design.term_groups
        labels += [text.strip()] if is_plain else [_spelled(each, features) for each in read]
    found = of_coefficients(fit, sums)
    return _table(fitted, {"combination": np.array(labels)}, found, level, [])


def _spelled(combination: Restriction, features: Sequence[str]) -> str:
    """Such as "a - 2 * b - 1"."""
    parts = [
        (factor, features[j] if abs(factor) == 1 else f"{abs(factor):g} * {features[j]}")
        for j, factor in combination.factors.items()
    ]
    if combination.value:
        parts.append((-combination.value, f"{abs(combination.value):g}"))
    text = " ".join(f"{'-' if factor < 0 else '+'} {part}" for factor, part in parts)
    return text.removeprefix("+ ")


def means(fitted: Fitted, categories: Any, pairs: bool, level: float) -> Table:
    if not isinstance(pairs, bool | np.bool_):
        raise TypeError(f"pairs is True or False, not {pairs!r:.60}; put categories in one list")
    _check_is_least_squares(fitted, "means")
    fit = fitted.inference
    if fit.absorbed and not pairs:
        raise ValueError(
            "a mean includes the absorbed effects, whose uncertainty is not estimated. "
            "pairs=True gives the differences, in which they cancel"
        )
    grid = reference_grid(fitted, categories, pairs)
    notes = list(_grid_notes(grid))
    if not pairs:
        return _table(fitted, grid.levels, at_rows(fit, grid.rows), level, notes)

    names = map(" ".join, zip(*grid.levels.values(), strict=True))
    cells = [f"({name})" if "-" in name else name for name in names]
    labels = np.array([f"{a} - {b}" for a, b in itertools.combinations(cells, 2)])
    found, tukey = between_rows(fit, grid.rows), None
    compared = np.count_nonzero(~np.isnan(found.value[0]))
    if compared > 1 and fit.df_tests:
        family = (1 + math.sqrt(1 + 8 * compared)) / 2  # so many means have so many pairs
        tukey = Tukey(family, fit.df_tests)
        notes.append(f"p and the intervals allow for all {compared:,} comparisons (Tukey).")
    return _table(fitted, {"pair": labels}, found, level, notes, tukey)


def _grid_notes(grid: ReferenceGrid) -> Iterator[str]:
    if grid.averaged:
        yield f"The levels of {listing(grid.averaged)} are averaged with equal weights."
    if grid.held:
        held = [f"{name} = {show_figure(mean)}" for name, mean in grid.held.items()]
        more = ", ..." * (len(held) > _MOST_SHOWN)
        yield f"Numbers are held at their means: {', '.join(held[:_MOST_SHOWN])}{more}."


def _check_is_least_squares(fitted: Fitted, method: str) -> None:
    if why := fitted.inference.why_no_inverse:
        raise ValueError(f"{method} needs standard errors, and this model has none: {why}")


def _table(
    fitted: Fitted,
    labels: Mapping[str, Numbers],
    found: Estimates,
    level: float,
    notes: Sequence[str],
    tukey: Tukey | None = None,
) -> Table:
    fit, (value, stderr) = fitted.inference, found
    t, df = t_values(value, stderr, fit.perfect), fit.df_tests or math.nan
    margin = stderr * (tukey.quantile(level) if tukey else t_quantile(df, level))
    statistics = {
        "estimate": value,
        "stderr": stderr,
        "t": t,
        "p": tukey.p_values(t) if tukey else p_values(t, df),
        "low": value - margin,
        "high": value + margin,
    }
    taken = {"target", *statistics}
    labels = {f"{name} level" if name in taken else name: each for name, each in labels.items()}
    columns = Targets.of(fitted).stack(labels | statistics)
    return Table(columns, [*notes, *_error_notes(fitted, found)], T_STYLES)


def _error_notes(fitted: Fitted, found: Estimates) -> Iterator[str]:
    fit, undetermined = fitted.inference, np.isnan(found.value)
    yield from robust_notes(fitted)
    if undetermined.any():
        yield (
            "An estimate is undefined where the data do not determine it: it rests on redundant "
            "features, or on a combination of levels that no row has."
        )
    if fit.why_no_stderr:
        yield f"The errors are undefined: {fit.why_no_stderr}."
    elif (np.isnan(found.stderr) & ~undetermined).any():
        yield (
            "An error is undefined where it rests on a row of leverage 1, or on residuals that "
            "cancel in every cluster."
        )
    elif fit.perfect.any():
        yield "t and p are undefined for a perfect fit, whose residuals are only rounding."
