"""A picture of a model against one of its raw columns."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array
from steepest._inputs.arrays import as_level
from steepest._inputs.levels import level_name
from steepest._inputs.terms import listing
from steepest.plot import _drawing as draw
from steepest.plot._slices import (
    Kind,
    RawColumn,
    Slice,
    absorbed_levels,
    held_values,
    raw_columns,
    rows_used,
)

Bands: TypeAlias = dict[Kind, tuple[Array, Array]]

_CURVE_POINTS = 1_000  # more than the pixels, so that a step looks upright
_MOST_STATED = 8  # values at which the other columns are held
_MEANINGS = {"confidence": "the mean", "prediction": "a new observation"}


@short_signature
def curve(
    model: Model,
    X: DataLike,
    y: DataLike | None = None,
    level: float = 0.95,
    *,
    column: str | int | None = None,
    at: Mapping[str, Any] | None = None,
    target: int = 0,
    absorb: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a model against one column of its data, with its bands.

    The model may have any terms in that column, such as ``ns(x, 4)`` or ``x + sqrt(x)``. Its other
    columns are held at values that the title states, and each row is then drawn as the curve plus
    its residual. The inner band is for the mean, and the outer one for a new observation. A
    weighted fit has no outer band, since that would depend on the observation's weight.

    Parameters
    ----------
    model : Model
    X : array_like or data frame of shape (m,) or (m, n)
    y : array_like of shape (m,) or (m, k), or str, optional
        By default, the column of X that the model was fitted to.
    level : float, default 0.95
    column : str or int, optional
        Which of the model's columns goes across, if it has several. A category gets a point and
        an interval for each level.
    at : dict, optional
        Values for the other columns. By default, a number is held at its median in X, and a
        category at its commonest level.
    target : int, default 0
        Which column of a 2-D y.
    absorb
        As for `steepest.Model.score`. Absorbed effects are held at their mean, and there is no
        band.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import steepest
    >>> X, y = {"dose": [0, 1, 2, 3, 4, 5], "sex": list("fmffmf")}, [1, 2, 4, 11, 16, 27]
    >>> ax = steepest.plot.curve(steepest.fit(X, y), X, y, column="dose")
    >>> ax.get_xlabel(), ax.get_title()
    ('dose', 'At sex = f')
    """
    level = as_level(level)
    draw.check_model(model)
    rows = model.observations(X, y, target, absorb=absorb)
    used = rows_used(model, X, y, absorb)
    chosen = _choose(column, rows.sources)
    others = raw_columns(rows, X, used)
    along, held = others.pop(chosen), held_values(others, at)
    line = Slice(model, target, along, held, absorbed_levels(model, X, absorb, int(used.argmax())))
    grid, has_levels = _grid(line, along)
    fitted = line.mean(grid)
    if np.isnan(fitted).all():
        line.refuse(grid)
    is_adjusted = bool(held or model.effects)
    heights = rows.observed
    if is_adjusted:
        distinct, places = np.unique(along.values, return_inverse=True)
        heights = line.mean(distinct)[places] + (rows.observed - rows.predicted)
    bands = {kind: line.band(grid, level, kind) for kind in _kinds(model)}

    ax = draw.one_axes(ax)
    show = _draw_levels if has_levels else _draw_line
    points, fit, *shades = show(ax, along, heights, grid, fitted, bands)
    entries = [(points, "fit + residual" if is_adjusted else "data"), (fit, "fit")]
    entries += zip(shades, (f"{100 * level:g}% for {_MEANINGS[k]}" for k in bands), strict=True)
    draw.note(ax, _where_held(model, held), _why_no_band(model, fitted, bands))
    draw.label(ax, along.name, draw.observed_name(model, y, target))
    draw.legend(ax, entries, ncols=2 if has_levels else 1)
    return ax


def _choose(column: str | int | None, names: tuple[str, ...]) -> int:
    if not names:
        raise ValueError("the model reads no column, so it has no curve")
    if column is None and len(names) > 1:
        raise ValueError(f"the model reads {listing(names)}; name one of them with column=")
    if not isinstance(column, str | int | np.integer | None):
        raise TypeError(f"column must be one name or index, not {type(column).__name__}")
    return 0 if column is None else draw.find([column], names, "column is")[0]


def _grid(line: Slice, along: RawColumn) -> tuple[Array, bool]:
    """Where to evaluate the model, and whether it treats the column's values as levels."""
    x = along.values
    if along.levels is not None:
        return np.unique(x), True
    grid = np.linspace(x.min(), x.max(), _CURVE_POINTS)
    try:
        # With C(x), the model knows the values that occur, and nothing just beside them.
        is_category = np.isnan(line.mean(grid + 1e-6 * (x.max() - grid))[:-1]).all()
    except (ValueError, OverflowError):  # a term has no value somewhere between the rows
        return np.unique(np.quantile(x, np.linspace(0, 1, _CURVE_POINTS), method="nearest")), False
    return (np.unique(x), True) if is_category else (grid, False)


def _kinds(model: Model) -> list[Kind]:
    if model.why_no_stderr or model.effects:
        return []
    return ["confidence", "prediction"] if model.has_equal_weights else ["confidence"]


def _draw_line(
    ax: Axes, along: RawColumn, y: Array, grid: Array, fitted: Array, bands: Bands
) -> list[Artist]:
    """Give the keys of the rows, the fit and each band."""
    keys = [draw.scatter(ax, along.values, y, draw.DATA)]
    keys += ax.plot(grid, fitted, color=draw.MODEL)
    for kind, ends in bands.items():
        # The band of the mean is narrow, and would be lost beneath a cloud.
        shade, depth = (0.4, 1.5) if kind == "confidence" else (0.12, 0)
        style: dict[str, Any] = {"alpha": shade, "zorder": depth, "linewidth": 0}
        keys.append(ax.fill_between(grid, *ends, color=draw.MODEL, **style))
        if kind == "prediction":  # its edges show above a cloud that covers it
            ax.plot(grid, np.column_stack(ends), color=draw.MODEL, linewidth=0.7, linestyle="--")
    return keys


def _draw_levels(
    ax: Axes, along: RawColumn, y: Array, grid: Array, fitted: Array, bands: Bands
) -> list[Artist]:
    """As `_draw_line`, with a strip of rows to the left of each level's point."""
    labels = [_spelled(label) for label in along.as_given(grid)]
    x, _ = draw.strips(ax, np.searchsorted(grid, along.values).astype(np.float64), labels)
    places = np.arange(len(grid)) + 0.1
    keys = [draw.scatter(ax, x, y, draw.DATA)]
    keys += ax.plot(places, fitted, color=draw.MODEL, marker="o", markersize=5, linestyle="")
    for kind, ends in bands.items():
        width = 2.5 if kind == "confidence" else 0.7
        keys.append(ax.vlines(places, *ends, color=draw.MODEL, linewidth=width))
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.18 * (top - bottom))  # strips leave no corner for the legend
    return keys


def _spelled(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return level_name(value) if float(value).is_integer() else f"{value:.6g}"
    return draw.key_label(value)


def _where_held(model: Model, held: dict[str, Any]) -> str:
    parts = [
        f"{draw.shortened(name, 32)} = {_spelled(value)}"
        for name, value in list(held.items())[:_MOST_STATED]
    ]
    if len(held) > _MOST_STATED:
        parts.append(f"{len(held) - _MOST_STATED:,} more at their median or commonest level")
    if model.effects:
        parts.append(f"the mean effect of {' and '.join(model.effects)}")
    return f"At {', '.join(parts)}" if parts else ""


def _why_no_band(model: Model, fitted: Array, bands: Bands) -> str:
    if not bands:
        reason = model.why_no_stderr or "the uncertainty of absorbed effects is not estimated"
        return f"No band: {reason}"
    if (np.isnan(bands["confidence"][0]) & ~np.isnan(fitted)).any():
        return "No band where the data do not determine the mean or its error"
    return ""
