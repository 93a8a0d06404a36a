"""A picture of coefficients with their confidence intervals."""

from collections.abc import Sequence
from typing import Any

from steepest._api.fits import Fits
from steepest._api.model import Model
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
    level, names = as_level(level), model.feature_names
    chosen = list(range(len(names))) if columns is None else draw.find(columns, names)
    if not 0 < len(chosen) <= MOST_ROWS:
        raise ValueError(f"choose 1 to {MOST_ROWS} features with `columns`, not {len(chosen):,}")
    name = draw.target_name(model, target)
    coef = model.coef.reshape(-1, len(names))[target, chosen]
    lower, upper = model.conf_int(level).reshape(-1, len(names), 2)[target, chosen].T

    ax = draw.one_axes(ax, height=1.2 + 0.26 * len(chosen))
    draw.intervals(ax, [draw.shortened(names[j], 32) for j in chosen], coef, lower, upper)
    if model.why_no_stderr:
        ax.set_title(f"No intervals: {model.why_no_stderr}", fontsize="small", wrap=True)
        draw.label(ax, f"effect on {name}", "")
    else:
        draw.label(ax, f"effect on {name}, with its {100 * level:g}% interval", "")
    return ax
