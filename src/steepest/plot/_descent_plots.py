"""Pictures of gradient descent."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from steepest._api.fit import fit
from steepest._api.lab_problem import start_descent
from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array, Numbers, View
from steepest._errors import DivergenceError
from steepest._inputs import arrays
from steepest._inputs.input_table import read_table
from steepest._inputs.terms import default_names, listing
from steepest._inputs.values import Names, check_not_empty
from steepest._solvers.algebra import triangular_root
from steepest._solvers.moments import column_statistics
from steepest.plot import _drawing as draw

_DIVERGED = 1e3  # times the first cost


@short_signature
def cost_history(history: Any, *, log: bool = True, ax: Axes | None = None) -> Axes:
    """Plot the cost after each step.

    Parameters
    ----------
    history : array_like of shape (steps,), Model, or dict of them
        A `J_history`, or a model fitted by an iterative method. A dict's keys label its curves.
    log : bool, default True
        Use a logarithmic cost axis, if any cost is positive.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import steepest
    >>> model = steepest.fit([[0, 1], [1, 3], [2, 2], [3, 7]], [1, 4, 4, 8], method="descent")
    >>> steepest.plot.cost_history(model).get_ylabel()
    'cost'
    """
    named = history if isinstance(history, Mapping) else {"": history}
    curves = [_costs_of(each) for each in named.values()]
    ax = draw.one_axes(ax)
    lines = [draw.steps(ax, np.arange(1, len(costs) + 1), costs) for costs in curves]
    draw.cost_axes(ax, log and any((costs > 0).any() for costs in curves))
    if named is history:
        draw.legend(ax, list(zip(lines, map(str, named), strict=True)), loc="upper right")
    return ax


def _costs_of(history: Any) -> Array:
    if isinstance(history, Model):
        if history.history is None:
            raise ValueError("an exact fit has no history; fit with method='descent' or 'cg'")
        return history.history
    costs = arrays.as_numbers(history, "history")
    if costs.ndim != 1 and costs.shape[1:] != (1,):
        raise ValueError(f"history must hold one cost for each step, but has shape {costs.shape}")
    return costs.astype(np.float64).ravel()


def _numbers(X: Any) -> tuple[Any, Names]:
    """A dict of columns as an array and its keys. The lab's functions read all else themselves."""
    if not isinstance(X, Mapping):
        return X, None
    table = read_table(X)
    check_not_empty(table.rows, table.width, "X")
    if (view := table.select(range(table.width)).view) is None:
        raise TypeError("X holds text or categories, but must hold numbers")
    return view.block(), table.names


@short_signature
def learning_rates(
    X: DataLike, y: DataLike, alphas: ArrayLike, num_iters: int = 100, *, ax: Axes | None = None
) -> Axes:
    """Descend from zeros at several learning rates, and plot their costs together.

    A rate that is too large is dashed and marked as diverging, and leaves the top of the plot.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
        As for `gradient_descent`: it is not scaled.
    y : array_like of shape (m,)
    alphas : array_like of shape (rates,)
    num_iters : int, default 100
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import steepest
    >>> ax = steepest.plot.learning_rates([-1, 0, 1], [1, 4, 5], [0.1, 3])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['α = 0.1', 'α = 3, diverges']
    """
    steps = arrays.as_count(num_iters, "num_iters", least=1)
    rates = [arrays.as_nonnegative(a, "alphas") for a in arrays.as_numbers(alphas, "alphas").flat]
    if not rates:
        raise ValueError("alphas is empty")
    X, _ = _numbers(X)
    runs = []
    for rate in rates:
        descent = start_descent(X, y, None, 0.0, rate, steps)
        costs = [descent.cost]
        try:
            # Runs that double in length stop a diverging descent long before it overflows.
            while len(costs) <= steps and costs[-1] <= _DIVERGED * costs[0]:
                costs += descent.advance(min(len(costs), steps + 1 - len(costs))).tolist()
        except DivergenceError:
            costs.append(math.inf)
        runs.append(np.minimum(costs, _DIVERGED**2 * costs[0]))
    limit, first = descent.limit(), runs[0][0]

    ax, entries = draw.one_axes(ax), []
    for rate, run in zip(rates, runs, strict=True):
        line = draw.steps(ax, np.arange(len(run)), run, linestyle="--" if rate > limit else "-")
        entries.append((line, f"α = {rate:g}{', diverges' if rate > limit else ''}"))
    draw.cost_axes(ax, first > 0)
    if first > 0:
        lowest = min(run[run > 0].min() for run in runs)
        room = max(first / lowest, 2) ** 0.05
        ax.set_ylim(lowest / room, first * room * (4 if max(rates) > limit else 1))
    ax.set_xlim(-0.02 * steps, 1.02 * steps)
    draw.legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set_title(f"Descent is stable for α below {limit:.3g}", fontsize="medium")
    return ax


@short_signature
def contour(
    X: DataLike,
    y: DataLike,
    columns: Sequence[str | int] | None = None,
    *,
    alphas: Sequence[float | None] = (None, None),
    num_iters: int = 30,
    ax: Any = None,
) -> Numbers:
    """Plot the cost's contours and a descent across them, before and after z-scoring X.

    Two weights start from zero. The other weights and b stay at their best values, so the
    path lies in the plane that is drawn.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n)
    y : array_like of shape (m,)
    columns : pair of names or indexes, optional
        Whose weights to draw: by default the first two. With a single feature, its weight and b.
    alphas : pair of float or None
        The learning rates before and after scaling. None is half the largest stable rate.
    num_iters : int, default 30
    ax : two Axes, optional

    Returns
    -------
    ndarray of two Axes

    Examples
    --------
    >>> import steepest
    >>> X = {"size": [850, 1400, 2100, 1600], "rooms": [2, 3, 5, 3]}
    >>> before, after = steepest.plot.contour(X, [180, 230, 460, 310])
    >>> after.get_xlabel()
    'weight of size'
    """
    steps = arrays.as_count(num_iters, "num_iters", least=1)
    if np.shape(np.array(alphas, object)) != (2,):
        raise ValueError("alphas must be a pair: the rates before and after scaling")
    rates = [None if a is None else arrays.as_nonnegative(a, "alphas") for a in alphas]
    numbers, keys = _numbers(X)
    view, given = arrays.as_matrix(numbers), arrays.matrix_names(numbers)
    n, names = view.cols, keys or given or default_names(view.cols)
    pair = [0, 1] if columns is None else draw.find(columns, names)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError("columns must name two different columns")
    arrays.check_aligned(X, y=y)
    best = fit(X, arrays.as_column(y, view.rows))

    # b is the weight of a column of ones, which scaling leaves alone.
    ones = np.ones(view.rows)
    Z = np.array([view.take_columns(j, j + 1).block()[:, 0] if j < n else ones for j in pair]).T
    stats, weights = column_statistics(View.of(Z)), np.append(best.coef, best.intercept)[pair]
    is_b = np.equal(pair, n)
    spread = np.where(stats.constant, 1, stats.deviation)
    scaled = (Z - np.where(is_b, 0, stats.mean)) / spread
    scaled_weights = weights * spread + is_b * weights[0] * stats.mean[0]
    if not np.linalg.eigvalsh(scaled.T @ scaled / view.rows)[0] > 1e-12:
        shown = listing([names[j] for j in pair if j < n])
        raise ValueError(f"the cost has no single minimum in the weights of {shown}")
    if not 1e-100 < np.abs(Z).max() < 1e100:
        raise ValueError("X is too large or too small for any learning rate; change its units")

    axes = draw.many_axes(ax, 2, (4.2, 3.9))
    panels = ("Before", Z, weights), ("After", scaled, scaled_weights)
    for panel, rate, (when, A, minimum) in zip(axes, rates, panels, strict=True):
        root = triangular_root(A) / math.sqrt(view.rows)
        limit = 2 / np.linalg.norm(root, 2) ** 2
        rate = limit / 2 if rate is None else rate
        path = _path(root, minimum, min(rate, 1e6 * limit), steps)
        _valley(panel, root, minimum, path, len(path) - bool(rate > limit))
        outcome = "diverges" if rate > limit else f"{steps:,} steps"
        panel.set_title(f"{when} scaling: α = {rate:.3g}, {outcome}", fontsize="medium")
        draw.label(panel, *(f"weight of {names[j]}" if j < n else "b" for j in pair))
    return axes


def _path(root: Array, minimum: Array, rate: float, steps: int) -> Array:
    """Descend |root (w - minimum)|² / 2 from zero; stop early if it grows tenfold."""
    path, most = [np.zeros(2)], 10 * np.square(root @ minimum).sum()
    while len(path) <= steps and np.square(error := root @ (path[-1] - minimum)).sum() <= most:
        path.append(path[-1] - rate * error @ root)
    return np.array(path)


def _valley(ax: Axes, root: Array, minimum: Array, path: Array, inside: int) -> None:
    """Draw the contours of |root (w - minimum)| and a path, with its first `inside` points."""
    # The window is square, unless one weight's part of the picture would then vanish.
    reach = np.abs(path[:inside] - minimum).max(axis=0)
    reach = reach if reach.any() else np.ones(2)
    sizes = np.linalg.norm(root, axis=0)
    least = reach.max() if sizes.max() < 1.5 * sizes.min() else (reach * sizes).max() / sizes / 2
    reach = 1.25 * np.maximum(reach, least)

    # The contours are ellipses, drawn as such: a grid would miss a thin valley.
    turn = np.linspace(0, 2 * np.pi, 721)
    start = float(np.linalg.norm(root @ minimum)) or 1.0
    ellipse = start * np.linalg.solve(root, [np.cos(turn), np.sin(turn)])
    for radius in 0.05, *np.linspace(0.2, 3, 15):
        shade = colormaps["Blues"](0.85 - 0.2 * radius)
        ax.plot(*(minimum[:, None] + radius * ellipse), color=shade, linewidth=0.9)
    ax.plot(*path.T, color=draw.MODEL, marker="o", markersize=3.5, linewidth=1.2, label="descent")
    ax.plot(*path[0], color=draw.MODEL, marker="o", markerfacecolor="white", ls="", label="start")
    ax.plot(*minimum, color="black", marker="+", markersize=11, ls="", label="minimum")
    low, high = minimum - reach, minimum + reach
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), box_aspect=1)
    ax.legend(fontsize="small", loc="upper right" if minimum[1] > 0 else "lower left")
