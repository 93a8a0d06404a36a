"""What the plots share: axes, colours, literal text, and a scatter that suits any size."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, MaxNLocator
from scipy.spatial import KDTree

from steepest._api.fits import Fits
from steepest._api.model import Model
from steepest._backend import Array, Numbers
from steepest._inputs.arrays import as_count, matrix_names
from steepest._inputs.terms import listing

DATA, MODEL, GUIDE = "C0", "C1", "0.55"
NOT_DETERMINED = "not determined"
MOST_PANELS = 24

_MOST_POINTS = 2_000  # that are all drawn
_CELLS = 120  # along each side of a larger cloud


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be what steepest.fit returns, not {type(model).__name__}")


def target_name(model: Model | Fits, target: int) -> str:
    names = model.target_names
    if as_count(target, "target") >= len(names):
        raise ValueError(f"target must be below {len(names)}, but is {target}")
    return names[target]


def observed_name(model: Model, y: Any, target: int) -> str:
    names = matrix_names(y, "y")
    return names[target] if names else target_name(model, target)


def shortened(name: str, length: int) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"


def key_label(key: Any, length: int = 32) -> str:
    """Of a group or a row, which may be a tuple. A time at midnight is only its date."""
    parts = key if isinstance(key, tuple) else [key]
    spelled = (
        np.datetime_as_string(part, "auto") if isinstance(part, np.datetime64) else str(part)
        for part in parts
    )
    return shortened(", ".join(each.removesuffix(" 00:00:00") for each in spelled), length)


def one_axes(ax: Axes | None, height: float = 4) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax or plt.subplots(figsize=(6.4, height), layout="constrained")[1]


def many_axes(
    ax: Any, count: int, size: tuple[float, float], sharey: bool = False, most_columns: int = 4
) -> Numbers:
    """(count,) axes: those given, or a new grid of panels of this size."""
    if ax is not None:
        if len(given := np.ravel(ax)) < count:
            raise ValueError(f"this plot needs {count} axes, but ax has {len(given)}")
        return given[:count]
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    inches = size[0] * columns + 0.6, size[1] * rows
    _, grid = plt.subplots(
        rows, columns, figsize=inches, sharey=sharey, squeeze=False, layout="constrained"
    )
    for spare in grid.ravel()[count:]:
        spare.remove()
    return grid.ravel()[:count]


def label(ax: Axes, x: str, y: str) -> None:
    """Column names are text, even between dollar signs."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def note(ax: Axes, *sentences: str) -> None:
    """A small title. Matplotlib's own wrapping would read dollar signs as mathematics."""
    letters = max(30, int(14 * ax.bbox.width / ax.figure.dpi))
    unbroken = (sentence.replace(" = ", "\xa0=\xa0") for sentence in sentences)
    if lines := [line for sentence in unbroken for line in textwrap.wrap(sentence, letters)]:
        ax.set_title("\n".join(lines).replace("\xa0", " "), fontsize="small", parse_math=False)


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], above: bool = False, **options: Any
) -> None:
    """The labels are set afterwards, since matplotlib hides one that starts with an underscore."""
    if above:  # where it covers no point
        options |= {"loc": "lower left", "bbox_to_anchor": (0, 1)}
        options.setdefault("ncols", len(entries))
        options |= {"frameon": False, "borderaxespad": 0, "handletextpad": 0.3, "columnspacing": 1}
    artists = [artist for artist, _ in entries]
    box = ax.legend(artists, ["-"] * len(entries), fontsize="small", **options)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set(text=words, parse_math=False)


def intervals(
    ax: Axes, labels: Sequence[str], points: Array, lower: Array, upper: Array, marks: Numbers
) -> None:
    """A point on its interval for each label, from the top down, and any words that mark it."""
    places = np.arange(len(labels))
    ax.axvline(0, color=GUIDE, linewidth=1)
    ax.hlines(places, lower, upper, color=DATA, linewidth=1.8)
    ax.plot(points, places, color=DATA, marker="o", markersize=5, linestyle="")
    ax.set_yticks(places, labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(axis="y", alpha=0.25)
    for k in np.flatnonzero(marks != ""):
        mark(ax, marks[k], np.nan_to_num(points[k]), int(k))


def mark(ax: Axes, words: str, x: float, y: float, upright: bool = False) -> None:
    """Write beside a place, on the side that has more room."""
    side = (
        1 if (y if upright else x) <= np.mean(ax.get_ylim() if upright else ax.get_xlim()) else -1
    )
    ax.annotate(
        words,
        (x, y),
        (0, 6 * side) if upright else (6 * side, 0),
        textcoords="offset points",
        annotation_clip=False,
        rotation=90 * upright,
        rotation_mode="anchor",
        ha="left" if side > 0 else "right",
        va="center",
        color="C3",
        size="small",
        style="italic",
    )


def bins(values: Array, count: int) -> Numbers:
    """Each value's place among so many equal parts of their range."""
    low, high = values.min(), values.max()
    if low == high:
        return np.zeros(len(values), np.intp)
    places: Numbers = ((values - low) / (high - low) * (count - 1e-6)).astype(np.intp)
    return places


def scatter(ax: Axes, x: Array, y: Array, colour: str, size: float = 8) -> Artist:
    """Draw the points, and return a key for the legend. `size` is a point's area in a crowd.

    Of a large cloud, one point is drawn for each occupied cell of a fine grid, and is the darker
    the more it stands for. Unlike a random sample, that keeps every outlier; those are drawn bold.
    """
    if len(x) <= _MOST_POINTS:
        area, alpha = (18, 0.8) if len(x) <= 200 else (size + 2, 0.6)
        ax.scatter(x, y, s=area, color=colour, alpha=alpha, linewidths=0)
    else:
        cells = bins(x, _CELLS) * _CELLS + bins(y, _CELLS)
        counts = np.bincount(cells)
        chosen = np.empty(len(counts), np.intp)
        chosen[cells] = np.arange(len(x))
        x, y, counts = x[chosen[counts > 0]], y[chosen[counts > 0]], counts[counts > 0]
        # A point is alone if few others lie within a few cells of it.
        places = np.column_stack([bins(x, _CELLS), bins(y, _CELLS)])
        alone = (KDTree(places).query(places, [3])[0][:, 0] > 8) & (counts < 3)
        colours = np.tile(to_rgba(colour), (len(x), 1))
        colours[:, 3] = np.where(alone, 0.9, 0.35 + 0.65 * np.sqrt((counts - 1) / counts.max()))
        ax.scatter(x, y, s=np.where(alone, 14, size), c=colours, linewidths=0)
    return Line2D([], [], color=colour, marker="o", markersize=4, linestyle="")


def local_mean(ax: Axes, x: Array, y: Array) -> Artist | None:
    """Join the means of narrow bands of x, if there are enough points for that."""
    if (groups := min(30, math.isqrt(len(x)))) <= 5:
        return None
    places = bins(x, groups)
    counts = np.bincount(places)
    full = counts >= 5
    means = [np.bincount(places, values)[full] / counts[full] for values in (x, y)]
    return ax.plot(*means, color=MODEL, marker="o", markersize=3)[0]


def strips(ax: Axes, codes: Array, levels: Sequence[str], first: int = 0) -> tuple[Array, Array]:
    """Tick the levels, and spread the rows over a strip on either side of their level's tick."""
    every = math.ceil(len(levels) / 12)
    shown = [shortened(name, 16) for name in levels[::every]]
    crowded = sum(map(len, shown)) > 16
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
    ax.set_xticks(range(first, first + len(levels), every), shown, parse_math=False, **slant)
    ax.set_xlim(first - 0.6, first + len(levels) - 0.4)
    # Data simulated from the same seed would line up with the jitter, so it is not a common one.
    jitter = np.random.default_rng(0x5712_1B5E).uniform(0.03, 0.3, len(codes))
    return codes - jitter, codes + jitter


def steps(ax: Axes, counts: Numbers, costs: Array, **style: Any) -> Artist:
    return ax.plot(counts, costs, marker="o" if len(costs) <= 20 else "", markersize=3, **style)[0]


class _PlainLog(LogFormatter):
    """Labels the ticks that matplotlib would, as 300 and not as 3 × 10²."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def cost_axes(ax: Axes, log: bool) -> None:
    label(ax, "iteration", "cost")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.grid(alpha=0.3)
    if log:
        log_y(ax)


def log_y(ax: Axes) -> None:
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(_PlainLog())
    ax.yaxis.set_minor_formatter(_PlainLog(minor_thresholds=(1, 0.4)))


def choose(
    columns: Sequence[str | int] | None, names: Sequence[str], most: int, noun: str = "features"
) -> list[int]:
    """As `find`, but all of them by default, and within a limit."""
    chosen = list(range(len(names))) if columns is None else find(columns, names)
    if not 0 < len(chosen) <= most:
        raise ValueError(f"choose 1 to {most} {noun} with `columns`, not {len(chosen):,}")
    return chosen


def find(
    columns: Sequence[str | int], names: Sequence[str], subject: str = "columns has"
) -> list[int]:
    """The positions of columns given by name or index."""
    found = []
    for key in [columns] if isinstance(columns, str | int) else columns:
        if key not in (names if isinstance(key, str) else range(len(names))):
            raise ValueError(f"{subject} {key!r}, but the choices are {listing(names)}")
        found.append(names.index(key) if isinstance(key, str) else int(key))
    return found
