"""The four classical pictures of a fit's residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from scipy.special import ndtri

from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array, Numbers
from steepest.plot import _drawing as draw

_MARKED = 3  # rows that are labelled for each reason
_LETTER, _LINE = 0.02, 0.045  # a label's width for each letter and its height, as shares of a panel
_LEADER = {"arrowstyle": "-", "color": draw.GUIDE, "linewidth": 0.5, "shrinkA": 0}
_COOKS_DISTANCES = (0.5, 1.0)
_T = "studentized residual"


@short_signature
def diagnostics(
    model: Model,
    X: DataLike,
    y: DataLike | None = None,
    *,
    weights: DataLike | None = None,
    target: int = 0,
    absorb: Any = None,
    ax: Any = None,
) -> Numbers:
    """Plot the residuals in four ways, to see whether the model's assumptions hold.

    A bend in the first panel calls for more terms. Points that leave the line in the second show
    noise that is not normal. A slope in the third calls for `Model.robust` or weights. Rows beyond
    the dashed curves of the fourth move the fit a great deal. The three rows of the largest
    studentized residuals and the three of the largest Cook's distance are labelled: by the index
    of a pandas frame, and otherwise by their positions in X.

    Parameters
    ----------
    model : Model
    X, y, weights : array_like or data frame
        The data that were fitted, as for `steepest.Model.influence`.
    target : int, default 0
        Which column of a 2-D y.
    absorb
        As for `steepest.Model.influence`.
    ax : sequence of four Axes, optional

    Returns
    -------
    ndarray of four Axes

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 3, 4, 5], [1, 2, 4, 11, 16, 27]
    >>> [ax.get_title() for ax in steepest.plot.diagnostics(steepest.fit(x, y), x, y)]
    ['Residuals', 'Normal quantiles', 'Scale', 'Leverage']
    """
    draw.check_model(model)
    name = f"fitted {draw.target_name(model, target)}"
    table = model.influence(X, y, weights=weights, absorb=absorb)
    targets = len(model.target_names)
    rows, (fitted, residual, leverage, t, cook) = _defined_rows(table, targets, target)
    marked = np.union1d(np.argsort(np.abs(t))[-_MARKED:], np.argsort(cook)[-_MARKED:])
    labels = _row_labels(X, y, rows[marked])

    def show(panel: Axes, title: str, x: Array, y: Array, x_name: str, y_name: str) -> None:
        draw.scatter(panel, x, y, draw.DATA)
        panel.margins(0.08)  # room for the labels
        _annotate(panel, x[marked], y[marked], labels)
        panel.set_title(title, fontsize="medium")
        draw.label(panel, x_name, y_name)

    axes = draw.many_axes(ax, 4, (3.8, 3.1), most_columns=2)
    of_residuals, of_quantiles, of_scale, of_leverage = axes
    of_residuals.axhline(0, color=draw.GUIDE, linewidth=1)
    show(of_residuals, "Residuals", fitted, residual, name, "residual")
    draw.local_mean(of_residuals, fitted, residual)

    of_quantiles.axline((0, 0), slope=1, color=draw.GUIDE, linewidth=1)
    show(of_quantiles, "Normal quantiles", _normal_scores(t), t, "normal quantile", _T)

    scale = np.sqrt(np.abs(t))
    show(of_scale, "Scale", fitted, scale, name, f"√|{_T}|")
    draw.local_mean(of_scale, fitted, scale)

    of_leverage.axhline(0, color=draw.GUIDE, linewidth=1)
    show(of_leverage, "Leverage", leverage, t, "leverage", _T)
    _cooks_contours(of_leverage, model)
    return axes


def _defined_rows(table: dict[str, Any], targets: int, target: int) -> tuple[Numbers, Array]:
    """The positions of the rows that have every statistic, and those five statistics."""
    names = ("fitted", "residual", "leverage", "studentized", "cooks_distance")
    values = np.array([table[name].reshape(targets, -1)[target] for name in names])
    rows = np.flatnonzero(np.isfinite(values).all(axis=0))
    if not len(rows):
        raise ValueError("no row has a studentized residual: the fit is perfect, or too short")
    return rows, values[:, rows]


def _row_labels(X: Any, y: Any, rows: Numbers) -> list[str]:
    """From the index of whichever comes from pandas, or else the positions."""
    indexes = (data.index for data in (X, y) if hasattr(data, "iloc"))
    index = next(indexes, None)
    return [draw.key_label(key, 20) for key in (rows if index is None else index[rows])]


def _annotate(ax: Axes, x: Array, y: Array, labels: list[str]) -> None:
    """Ring the points. A label goes on the inner side, and below any that it would cover."""
    ax.scatter(x, y, s=30, facecolors="none", edgecolors="0.15", linewidths=0.7, zorder=3)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
    taken: list[tuple[float, float, float]] = []  # each label's ends and height, as shares of ax
    for i in np.argsort(-up):
        side, width = (1 if across[i] < 0.6 else -1), _LETTER * (len(labels[i]) + 1)
        start, end = sorted([across[i], across[i] + side * width])
        above = [height for low, high, height in taken if low < end and start < high]
        height = min([up[i], *(each - _LINE for each in above)])
        taken.append((start, end, height))
        is_moved = up[i] - height > _LINE / 2
        gap = side * (0.05 if is_moved else 0.02)
        ax.annotate(
            labels[i],
            (x[i], y[i]),
            (x[i] + gap * (right - left), bottom + height * (top - bottom)),
            arrowprops=_LEADER if is_moved else None,
            ha="left" if side > 0 else "right",
            va="center",
            size="x-small",
            path_effects=[withStroke(linewidth=2, foreground="white")],
            parse_math=False,
        )


def _normal_scores(values: Array) -> Array:
    """The normal quantile that goes with each value's rank, at (rank + ½) / m."""
    scores = np.empty(len(values))
    scores[np.argsort(values)] = ndtri((np.arange(len(values)) + 0.5) / len(values))
    return scores


def _cooks_contours(ax: Axes, model: Model) -> None:
    """D = r² h / (q (1 - h)) for the internally studentized r, and t² = r² (df - 1) / (df - r²)."""
    df = model.df_residual or 0
    ax.set_xlim(left=0)
    ax.set_autoscale_on(False)
    h = np.linspace(0, min(1, ax.get_xlim()[1]), 400)[1:]
    visible = False
    for distance in _COOKS_DISTANCES:
        r2 = distance * (model.n_rows - df) * (1 - h) / h
        t = np.sqrt(r2 * (df - 1) / np.where(r2 < df, df - r2, np.nan))
        line, _ = ax.plot(h, t, h, -t, color=draw.MODEL, linewidth=0.8, linestyle="--")
        visible |= bool((t < np.abs(ax.get_ylim()).max()).any())
    if visible:
        draw.legend(ax, [(line, "Cook's distance of 0.5 and 1")])
