"""Pictures of a cross-validation: the errors of its candidates, and the coefficients' path."""

from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steepest._api.selection import Selection
from steepest._api.signatures import short_signature
from steepest._backend import Numbers
from steepest.plot import _drawing as draw

_MOST_NAMED = 10  # features, which is as many as there are colours
_MOST_MARKED = 30  # candidates
_MOST_FOLDS_DRAWN = 50


@short_signature
def selection(
    selection: Selection,
    against: Literal["degree", "ridge", "lasso"] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the error on held-out rows against a penalty or the degree, and mark the choice.

    Each fold has a thin line, unless there are over 50. Their mean has a band of one standard
    error on either side. After `choose="1se"`, the least error is marked too, and a level line
    lies one standard error above it.

    Parameters
    ----------
    selection : Selection
    against : {"degree", "ridge", "lasso"}, optional
        By default the lasso, or else the ridge, or else the degree: the first that varied. The
        other two are held as chosen.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import steepest
    >>> x, y = range(10), [1, 0, 2, 5, 9, 15, 26, 35, 50, 63]
    >>> steepest.plot.selection(steepest.cross_validate(x, y, degree=[1, 2, 3])).get_xlabel()
    'degree'
    """
    varied = _varied(selection)
    if not varied:
        raise ValueError("there is only one candidate; give cross_validate a list to choose from")
    name = varied[-1] if against is None else against
    if name not in varied:
        raise ValueError(f"against must be one of those that varied, {varied}, not {against!r}")
    grid, table = selection.grid, selection.table()
    axis = grid._fields.index(name)
    order = np.argsort(grid[axis])
    place = list(np.unravel_index(selection.best, grid.shape))
    rows = np.ravel_multi_index([*place[:axis], order, *place[axis + 1 :]], grid.shape)
    x, error, stderr = (table[column][rows] for column in (name, "error", "stderr"))

    ax = draw.one_axes(ax)
    entries: list[tuple[Artist, str]] = []
    if selection.errors.shape[1] <= _MOST_FOLDS_DRAWN:
        folds = ax.plot(x, selection.errors[rows], color=draw.GUIDE, linewidth=0.6, alpha=0.6)
        entries.append((folds[0], "each fold"))
    ax.fill_between(x, error - stderr, error + stderr, color=draw.DATA, alpha=0.2, linewidth=0)
    marker = "o" if len(x) <= _MOST_MARKED else ""
    (mean,) = ax.plot(x, error, color=draw.DATA, linewidth=2, marker=marker, markersize=4)
    chosen = getattr(selection, name)
    ax.axvline(chosen, color=draw.MODEL, linewidth=1, linestyle="--")
    (mark,) = ax.plot(chosen, table["error"][selection.best], "o", color=draw.MODEL, markersize=8)
    choice = ", ".join(f"{each} {getattr(selection, each):.3g}" for each in varied)
    entries += [(mean, "mean ± standard error"), (mark, choice)]
    if selection.choose == "1se":
        at, least, margin = (table[column][selection.least] for column in (name, "error", "stderr"))
        (ring,) = ax.plot(at, least, "o", color=draw.MODEL, markersize=11, fillstyle="none")
        limit = ax.axhline(least + margin, color=draw.MODEL, linewidth=1, linestyle=":")
        entries += [(ring, "least error"), (limit, "least + standard error")]
    if error.max() > 10 * error.min() > 0:
        draw.log_y(ax)
    _x_axis(ax, name, x)
    draw.label(ax, name, "mean squared error, held out")
    draw.legend(ax, entries, above=True, ncols=3)
    return ax


@short_signature
def path(selection: Selection, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Plot each coefficient against the lasso, or else the ridge, and mark the choice.

    The coefficients are those of z-scored features, so that they can be compared. The ten largest
    in the chosen model are named.

    Parameters
    ----------
    selection : Selection
    target : int, default 0
        Which column of a 2-D y.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import steepest
    >>> X = {"size": [8, 14, 21, 16, 11, 9], "age": [30, 5, 12, 40, 22, 8]}
    >>> chosen = steepest.cross_validate(X, [18, 29, 46, 31, 22, 21], lasso="auto", folds=3)
    >>> steepest.plot.path(chosen).get_xlabel()
    'lasso'
    """
    name = (_varied(selection) or ["degree"])[-1]
    if name == "degree":
        raise ValueError("a path needs several penalties, as from cross_validate(lasso='auto')")
    model, x = selection.model, getattr(selection.grid, name)
    y_name, names = draw.target_name(model, target), model.feature_names
    order, shape = np.argsort(x), (len(model.target_names), len(names))
    effects = selection.path.reshape(len(x), *shape)[order, target] * selection.deviations
    sizes = np.abs(model.coef.reshape(shape)[target]) * selection.deviations
    ranked = np.lexsort((-np.abs(effects).sum(axis=0), -sizes))
    count = len(names) if len(names) <= _MOST_NAMED else min(_MOST_NAMED, np.count_nonzero(sizes))

    ax = draw.one_axes(ax)
    ax.plot(x[order], effects[:, ranked[count:]], color=draw.GUIDE, linewidth=0.6, alpha=0.6)
    ax.axhline(0, color="0.3", linewidth=0.8)
    entries = [
        (ax.plot(x[order], effects[:, j], color=f"C{i}")[0], draw.shortened(names[j], 20))
        for i, j in enumerate(ranked[:count])
    ]
    mark = ax.axvline(getattr(selection, name), color="0.2", linewidth=1, linestyle="--")
    _x_axis(ax, name, x)
    draw.label(ax, name, f"effect on {y_name} of one standard deviation")
    draw.legend(ax, [*entries, (mark, "chosen")], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _varied(selection: Selection) -> list[str]:
    if not isinstance(selection, Selection):
        raise TypeError(
            f"selection must be what cross_validate returns, not {type(selection).__name__}"
        )
    return [name for name, values in selection.grid._asdict().items() if len(values) > 1]


def _x_axis(ax: Axes, name: str, values: Numbers) -> None:
    ax.grid(alpha=0.3)
    if name == "degree":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif values.all():
        ax.set_xscale("log")
    elif values.any():  # zero gets a place to the left of the least penalty
        least = values[values > 0].min()
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        ax.set_xlim(-0.1 * 10 ** np.floor(np.log10(least)), 1.3 * values.max())
