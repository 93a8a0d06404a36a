"""A picture of coefficients with their confidence intervals."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from steepest._api.fits import Fits
from steepest._api.model import Model
from steepest._api.signatures import short_signature
from steepest._backend import Array, Numbers
from steepest._inputs.arrays import as_level
from steepest._inputs.formula.naming import PeriodTerm
from steepest.plot import _drawing as draw
from steepest.plot._many_fits_plots import draw_fits

_MOST_ROWS = 100
_MOST_TICKS = 16
_MOST_UNEVEN = 4  # the mean gap between periods over the least, beyond which they are evenly spaced


@short_signature
def coefficients(
    model: Model | Fits,
    columns: Sequence[str | int] | None = None,
    level: float = 0.95,
    *,
    target: int = 0,
    ax: Any = None,
) -> Any:
    """Plot each coefficient with its confidence interval. The intercept is left out.

    A coefficient that the data do not determine, or that was dropped, is marked and has no point.
    A model with an ``i()`` term is drawn as an event study of that term, with time across and a
    ring at each reference period.

    Parameters
    ----------
    model : Model or Fits
        A model's intervals are robust if its errors are. `Fits` get a panel for each feature: with
        a point for each of up to 40 groups, a histogram of more, or the line of a rolling fit.
    columns : list of names or indexes, optional
        Which features to draw, if not all. The limit is 100, or 24 for `Fits`. It may instead name
        ``i()`` terms, as in `steepest.Model.period_terms`.
    level : float, default 0.95
    target : int, default 0
        Which column of a 2-D y.
    ax : Axes, optional
        For `Fits`, one for each feature.

    Returns
    -------
    Axes, or for `Fits` an array of them

    Examples
    --------
    >>> import steepest
    >>> X = {"size": [8, 14, 21, 16, 11], "town": ["a", "b", "a", "b", "b"]}
    >>> ax = steepest.plot.coefficients(steepest.fit(X, [18, 23, 46, 31, 20]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['size', 'town[b]']
    """
    if isinstance(model, Fits):
        return draw_fits(model, columns, as_level(level), target, ax)
    draw.check_model(model)
    level, name = as_level(level), draw.target_name(model, target)
    found, names = _Estimates.of(model, level, target), model.feature_names
    effect = f"effect on {name}"
    if not model.why_no_stderr:
        effect += f", with its {100 * level:g}% interval"

    if terms := _period_terms(model, columns):
        ax = draw.one_axes(ax)
        entries = _event_study(ax, terms, found)
        # Matplotlib keeps a legend off points, but not off intervals.
        draw.legend(ax, entries, above=not model.why_no_stderr, ncols=min(3, len(entries)))
        draw.label(ax, next(iter(terms.values())).time, effect)
    else:
        chosen = draw.choose(columns, names, _MOST_ROWS)
        ax = draw.one_axes(ax, height=1.2 + 0.26 * len(chosen))
        labels = [draw.shortened(names[j], 32) for j in chosen]
        draw.intervals(ax, labels, *(each[chosen] for each in found))
        draw.label(ax, effect, "")
    if model.why_no_stderr:
        draw.note(ax, f"No intervals: {model.why_no_stderr}")
    return ax


class _Estimates(NamedTuple):
    """One target's coefficients. One that has no meaning is NaN, and its mark says why."""

    coef: Array
    lower: Array
    upper: Array
    marks: Numbers

    @classmethod
    def of(cls, model: Model, level: float, target: int) -> "_Estimates":
        table, count = model.table(level), len(model.feature_names)

        def column(name: str) -> Any:  # less the intercept
            values = table[name].reshape(len(model.target_names), -1)[target]
            return values[len(values) - count :]

        marks = np.full(count, "", object)
        lacks_error = np.isnan(column("stderr"))
        if not model.why_no_stderr:
            marks[lacks_error] = "no interval"
        # Only plain least squares tells which features are redundant: they have no VIF either.
        is_open = lacks_error & np.isnan(column("vif")) & (model.df_residual is not None)
        marks[is_open] = draw.NOT_DETERMINED
        if "dropped" in table:
            marks[column("dropped")] = "dropped"
            is_open |= column("dropped")
        return cls(
            np.where(is_open, np.nan, column("coef")), column("lower"), column("upper"), marks
        )


def _period_terms(model: Model, columns: Sequence[str | int] | None) -> dict[str, PeriodTerm]:
    """The i() terms that `columns` names, or by default all of them if they share one time."""
    terms = model.period_terms
    if columns is None:
        return terms if len({term.time for term in terms.values()}) == 1 else {}
    keys = [columns] if isinstance(columns, str | int) else list(columns)
    named = {name: term for name, term in terms.items() if name in keys}
    if named and (set(keys) != set(named) or len({term.time for term in named.values()}) > 1):
        raise ValueError("columns must name either features, or i() terms that share one time")
    return named


def _event_study(
    ax: Axes, terms: dict[str, PeriodTerm], found: _Estimates
) -> list[tuple[Artist, str]]:
    """Draw the terms side by side in each period, and give the entries of the legend."""
    places = _time_axis(ax, [*dict.fromkeys(p for term in terms.values() for p in term.periods)])
    step = np.diff(np.unique([*places.values()])).min() if len(places) > 1 else 1
    shifts = 0.4 * step / len(terms) * (np.arange(len(terms)) - (len(terms) - 1) / 2)
    ax.set_xlim(min(places.values()) - 0.6 * step, max(places.values()) + 0.6 * step)
    ax.axhline(0, color=draw.GUIDE, linewidth=1)
    entries: list[tuple[Artist, str]] = []
    marks: list[tuple[str, float, float]] = []
    references: dict[str, None] = {}
    for k, (name, term) in enumerate(terms.items()):
        x = np.array([places[period] for period in term.periods]) + shifts[k]
        is_fitted = np.array([j is not None for j in term.features])
        features = [j for j in term.features if j is not None]
        coef, lower, upper, words = (each[features] for each in found)
        style: dict[str, Any] = {"color": f"C{k}", "marker": "o", "markersize": 5, "linestyle": ""}
        ax.vlines(x[is_fitted], lower, upper, color=f"C{k}", linewidth=1.8)
        entries.append((ax.plot(x[is_fitted], coef, **style)[0], draw.shortened(name, 40)))
        ax.plot(x[~is_fitted], 0 * x[~is_fitted], markerfacecolor="white", zorder=3, **style)
        marks += zip(words, x[is_fitted], np.nan_to_num(coef), strict=True)
        references |= dict.fromkeys(compress(term.periods, ~is_fitted))
    for period in references:
        ax.axvline(places[period], color=draw.GUIDE, linewidth=0.8, linestyle="--", zorder=1)
    for mark in marks:
        if mark[0]:
            draw.mark(ax, *mark, upright=True)
    if references:
        ring = Line2D([], [], color="0.3", marker="o", markerfacecolor="white", linestyle="")
        entries.append((ring, f"reference: {draw.key_label(tuple(references))}"))
    ax.grid(axis="y", alpha=0.25)
    return entries


def _time_axis(ax: Axes, periods: list[str]) -> dict[str, float]:
    """Tick the periods, and give their places: numbers at their values, and others in turn."""
    try:
        places = np.array(periods, np.float64)
    except ValueError:
        places = np.full(len(periods), np.nan)
    if not _are_well_spread(places):
        places = np.arange(len(periods), dtype=np.float64)
    every = math.ceil(len(periods) / _MOST_TICKS)
    shown = [draw.key_label(period, 20) for period in periods[::every]]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, shown)) > 48 else {}
    ax.set_xticks(places[::every], shown, parse_math=False, **slant)
    return dict(zip(periods, places.tolist(), strict=True))


def _are_well_spread(places: Array) -> bool:
    """A code such as -1000 for "never treated" would squeeze all the true periods together."""
    if len(places) < 2 or not np.isfinite(places).all():
        return False
    gaps = np.diff(np.sort(places))
    return bool(gaps.mean() < _MOST_UNEVEN * gaps.min())
