"""The coefficients of many fits, in a panel for each feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter

from steepest._api.fits import Fits
from steepest._backend import Array, Numbers
from steepest._inputs.row_times import Times
from steepest._inputs.times import zone_called
from steepest.plot import _drawing as draw

_MOST_KEYS = 40  # that get a line each; more become a histogram
_MOST_LINES = 10  # groups of a rolling fit, which is as many as there are colours
_MOST_STEPS = 1_000  # along a line; a longer one keeps the extremes of each stretch
_BARS = 60
_FENCE = 5  # interquartile ranges beyond the quartiles, past which a value is off the scale
_WIDEST_BAND = 5  # times the median width; a wider band may leave the plot


def draw_fits(
    fits: Fits, columns: Sequence[str | int] | None, level: float, target: int, ax: Any
) -> Numbers:
    names, name = fits.feature_names, draw.target_name(fits, target)
    chosen = draw.choose(columns, names, draw.MOST_PANELS)
    shape, count = (len(fits), -1, len(names)), len(chosen)
    coef = fits.coef.reshape(shape)[:, target]
    titles = [draw.shortened(names[j], 32) for j in chosen]
    effect = f"effect on {draw.shortened(name, 24)}"

    if not fits.is_rolling and len(fits) > _MOST_KEYS:
        axes = draw.many_axes(ax, count, (3.4, 2.8), most_columns=3)
        for panel, j, title in zip(axes, chosen, titles, strict=True):
            _histogram(panel, coef[:, j], title, effect)
        return axes

    lines = _lines(fits) if fits.is_rolling else []
    ends = fits.conf_int(level).reshape(*shape, 2)[:, target]
    if not fits.ridge:
        effect += f", {100 * level:g}% interval"
    if (rolling := fits._subject.rolling) is not None:
        times = rolling.times and _drawable(rolling.times)
        along = "row of the group" if fits.key_names else "row"
        along = along if times is None else draw.shortened(times.name, 48)
        axes = draw.many_axes(ax, count, (6.4, 2.4), most_columns=1 if count <= 4 else 2)
        for panel, j, title in zip(axes, chosen, titles, strict=True):
            _bands(panel, lines, times, coef[:, j], ends[:, j], with_legend=panel is axes[0])
            draw.label(panel, along, title)
        axes[0].set_title(effect, loc="right", fontsize="medium", parse_math=False)
    else:
        axes = draw.many_axes(ax, count, (3.2, 1.3 + 0.24 * len(fits)), sharey=True)
        labels = [draw.key_label(key) for key in fits]
        for panel, j, title in zip(axes, chosen, titles, strict=True):
            marks = np.where(np.isnan(coef[:, j]), draw.NOT_DETERMINED, "")
            lower, upper = ends[:, j].T
            draw.intervals(panel, labels, coef[:, j], lower, upper, marks)
            panel.set_title(title, fontsize="medium", parse_math=False)
            draw.label(panel, effect, "")
    return axes


def _histogram(ax: Axes, coef: Array, title: str, effect: str) -> None:
    coef = coef[~np.isnan(coef)]
    if len(coef):
        low, high = _usual_range(coef)
        counts, edges = np.histogram(coef, _edges(low, high))
        ax.stairs(counts, edges, fill=True, color=draw.DATA)
        ax.axvline(float(np.median(coef)), color=draw.MODEL, linewidth=1.2)
        if beyond := len(coef) - counts.sum():
            title += f" ({beyond:,} off the scale)"
    ax.set_title(title, fontsize="medium", parse_math=False)
    draw.label(ax, f"{effect}, and its median", "groups")


def _edges(low: float, high: float) -> Array:
    """Values that differ only by rounding share a bar."""
    margin = max(0, 1e-6 * (max(abs(low), abs(high)) or 1) - (high - low))
    return np.linspace(low - margin, high + margin, _BARS + 1)


def _usual_range(values: Array) -> tuple[float, float]:
    """Without the wild coefficients of fits to very few rows."""
    first, third = np.quantile(values, [0.25, 0.75])
    reach = _FENCE * (third - first) or np.inf
    usual = values[(first - reach <= values) & (values <= third + reach)]
    return usual.min(), usual.max()


def _lines(fits: Fits) -> list[tuple[str, slice | Numbers]]:
    """The label of each group of a rolling fit, and its rows in the order of time."""
    if not fits.key_names:
        assert fits._subject.rolling is not None
        bounds, order = fits._subject.rolling.grouping
        return [("", slice(None) if order is None else order[: bounds[1]])]
    if len(groups := fits.groups) > _MOST_LINES:
        raise ValueError(
            f"a rolling fit is drawn for up to {_MOST_LINES} groups, and this has {len(groups):,}; "
            "fit the rows of fewer"
        )
    return [(draw.key_label(key), rows) for key, rows in groups.items()]


def _drawable(times: Times) -> Times:
    """Matplotlib has no axis for durations."""
    if times.values.dtype.kind != "m":
        return times
    return Times(f"{times.name}, in seconds", times.values / np.timedelta64(1, "s"), None)


def _bands(
    ax: Axes,
    lines: list[tuple[str, slice | Numbers]],
    times: Times | None,
    coef: Array,
    ends: Array,
    with_legend: bool,
) -> None:
    entries = []
    reach: list[float] = []
    for i, (label, rows) in enumerate(lines):
        x, least, greatest = _extremes(coef[rows], coef[rows])
        x = x if times is None else times.values[rows][x]
        _, lower, upper = _extremes(*ends[rows].T)
        ax.fill_between(x, lower, upper, color=f"C{i}", alpha=0.22, linewidth=0)
        zigzag = np.column_stack([least, greatest]).ravel()
        reach += _reach_of_narrow_bands(lower, upper) or zigzag[~np.isnan(zigzag)].tolist()
        entries.append((ax.plot(x.repeat(2), zigzag, color=f"C{i}", linewidth=1.1)[0], label))
    if with_legend and len(lines) > 1:
        draw.legend(ax, entries, ncols=min(5, len(lines)))
    if reach and (margin := 0.05 * np.ptp(reach)):
        ax.set_ylim(min(reach) - margin, max(reach) + margin)
    if times is None:
        ax.xaxis.set_major_formatter(EngFormatter(sep="") if len(coef) >= 1e5 else "{x:,g}")
    elif times.values.dtype.kind == "M":
        zone = zone_called(times.zone or "UTC")
        ticks = AutoDateLocator(zone)  # type: ignore[no-untyped-call]
        labels = ConciseDateFormatter(ticks, zone)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=ticks, major_formatter=labels)
    ax.grid(alpha=0.25)


def _extremes(lower: Array, upper: Array) -> tuple[Numbers, Array, Array]:
    """The first row, the least and the greatest of each stretch, so that no spike is lost."""
    starts = np.arange(0, len(lower), max(1, -(-len(lower) // _MOST_STEPS)))
    return starts, np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)


def _reach_of_narrow_bands(lower: Array, upper: Array) -> list[float]:
    """The first few fits of an expanding window have bands that would flatten all the others."""
    widths = upper - lower
    if not (known := widths > 0).any():
        return []
    narrow = widths <= _WIDEST_BAND * np.median(widths[known])
    return [lower[narrow].min(), upper[narrow].max()]
