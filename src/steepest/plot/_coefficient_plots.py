"""A picture of coefficients with their confidence intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest._api.fits import Fits
from steepest._api.model import Model
from steepest._backend import Array, Numbers
from steepest._inputs.arrays import as_level
from steepest.plot import _drawing as draw
from steepest.plot._many_fits_plots import draw_fits

MOST_ROWS = 100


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

    Parameters
    ----------
    model : Model or Fits
        A model's intervals are robust if its errors are. `Fits` get a panel for each feature: with
        a point for each of up to 40 groups, a histogram of more, or the line of a rolling fit.
    columns : list of names or indexes, optional
        Which features to draw, if not all. The limit is 100, or 24 for `Fits`.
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

    chosen = list(range(len(names))) if columns is None else draw.find(columns, names)
    if not 0 < len(chosen) <= MOST_ROWS:
        raise ValueError(f"choose 1 to {MOST_ROWS} features with `columns`, not {len(chosen):,}")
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
