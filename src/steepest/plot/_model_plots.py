"""Pictures of a model beside its data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Numbers
from steepest._fitted.diagnostics import Observations
from steepest._fitted.predictor import Unseen
from steepest.plot import _drawing as draw


@short_signature
def features(
    model: Model,
    X: DataLike,
    y: DataLike | None = None,
    columns: Sequence[str | int] | None = None,
    *,
    target: int = 0,
    unseen: Unseen = "raise",
    absorb: Any = None,
    ax: Any = None,
) -> Numbers:
    """Plot the target and the prediction against each column that the model reads.

    Parameters
    ----------
    model : Model
    X : array_like or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, k), or str, optional
        By default, the column of X that the model was fitted to.
    columns : list of names or indexes, optional
        Which of the model's columns to draw, if not all. The limit is 24.
    target : int, default 0
        Which column of a 2-D y.
    unseen, absorb
        As for `steepest.Model.score`.
    ax : sequence of Axes, optional
        One for each column.

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> import steepest
    >>> X, y = {"size": [8, 14, 21, 16], "town": ["a", "b", "a", "b"]}, [18, 23, 46, 31]
    >>> [ax.get_xlabel() for ax in steepest.plot.features(steepest.fit(X, y), X, y)]
    ['size', 'town']
    """
    rows = _observe(model, X, y, target, unseen, absorb)
    names = rows.names
    chosen = draw.choose(columns, names, draw.MOST_PANELS, "columns")
    axes = draw.many_axes(ax, len(chosen), (2.5, 2.7), sharey=True)
    for panel, j in zip(axes, chosen, strict=True):
        x = rows.column(j)
        levels = rows.levels[j]
        left = right = x
        if levels is not None:
            left, right = draw.strips(panel, x, levels)
        elif np.ptp(x) < 8 and np.abs(x).max() < 1e4 and (x == x.round()).all():
            first, last = int(x.min()), int(x.max())  # a count, whose points would pile up
            left, right = draw.strips(panel, x, list(map(str, range(first, last + 1))), first)
        entries = [
            (draw.scatter(panel, left, rows.observed, draw.DATA), "target"),
            (draw.scatter(panel, right, rows.predicted, draw.MODEL, size=2.5), "prediction"),
        ]
        place = panel.get_subplotspec()
        is_first = not place or place.is_first_col()
        draw.label(panel, names[j], draw.observed_name(model, y, target) if is_first else "")
    draw.legend(axes[0], entries, above=True)
    return axes


@short_signature
def residuals(
    model: Model,
    X: DataLike,
    y: DataLike | None = None,
    *,
    target: int = 0,
    unseen: Unseen = "raise",
    absorb: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the residuals against the predictions, with their local mean.

    A residual is y minus its prediction. If the residuals follow a curve, add more terms. If they
    spread out like a funnel, use `steepest.Model.robust` or weights.

    Parameters
    ----------
    model : Model
    X : array_like or data frame of shape (m, n)
    y : array_like of shape (m,) or (m, k), or str, optional
        By default, the column of X that the model was fitted to.
    target : int, default 0
        Which column of a 2-D y.
    unseen, absorb
        As for `steepest.Model.score`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 3, 4, 5], [1, 2, 4, 11, 16, 27]
    >>> steepest.plot.residuals(steepest.fit(x, y), x, y).get_xlabel()
    'predicted y'
    """
    rows = _observe(model, X, y, target, unseen, absorb)
    predicted = rows.predicted
    errors = rows.observed - predicted
    ax = draw.one_axes(ax)
    ax.axhline(0, color=draw.GUIDE, linewidth=1)
    draw.scatter(ax, predicted, errors, draw.DATA)
    if line := draw.local_mean(ax, predicted, errors):
        draw.legend(ax, [(line, "local mean")], above=True)
    draw.label(ax, f"predicted {draw.observed_name(model, y, target)}", "residual")
    return ax


def _observe(
    model: Model, X: Any, y: Any, target: int, unseen: Unseen, absorb: Any
) -> Observations:
    draw.check_model(model)
    return model.observations(X, y, target, unseen=unseen, absorb=absorb)
