"""`fit_rolling`: a fit at each row, to a window of the rows up to it."""

from collections.abc import Sequence
from datetime import timedelta
from fractions import Fraction
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from steepest._api.fits import Fits
from steepest._api.habits import points_keywords
from steepest._api.many import check_in_memory, read_many, solved, subject_of
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import backend_info
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.deferred import Batch
from steepest._fitted.own_rows import count_dropped, held_apart, in_place
from steepest._fitted.positions import first_rows
from steepest._fitted.subject import Rolling
from steepest._inputs.arrays import as_count, as_nonnegative, as_number
from steepest._inputs.dataset import Dataset
from steepest._inputs.durations import as_seconds, is_duration, spell_seconds, tick_of
from steepest._inputs.row_times import OWN_INDEX, RowTimes, sorted_in_time
from steepest._inputs.schema import DesignSettings
from steepest._report.shortfalls import warn_of_windows
from steepest._solvers.batch.window_rows import Window
from steepest._solvers.options import SolverOptions


@short_signature
@points_keywords
def fit_rolling(
    X: DataLike,
    y: DataLike,
    window: int | str | timedelta | np.timedelta64 | None = None,
    *,
    half_life: float | str | timedelta | np.timedelta64 | None = None,
    on: Any = None,
    min_rows: int | None = None,
    by: Any = None,
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    weights: DataLike | None = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit a linear model at each row, to that row and those before it.

    Parameters
    ----------
    X, y
        As in `fit`, in any of its three spellings.
    window : int, str or timedelta, optional
        Fit i uses so many rows, of which row i is the last. By default it uses all up to row i.
        A fixed length of time, such as "60D" or "1h30min", takes the rows in (t - window, t],
        where t is the time of row i. As in pandas, later rows of the same time are left out.
    half_life : float, str or timedelta, optional
        In place of a window: a row's weight halves with every so many rows that follow it, or
        with every such length of time. Old rows matter less, but are not taken to be noisier, and
        the standard errors allow for that.
    on : str or array_like, optional
        Each row's time: the name of a column or of an index level, or the times themselves. The
        rows are taken in that order, and ties in the order of the data. Without it, a length of
        time uses X's pandas DatetimeIndex, and other windows take the rows as they come.
    min_rows : int, optional
        A fit with fewer rows that count is NaN. By default, each needs as many rows as it has
        coefficients, and fits in a window of so many rows begin once it is full.
    by : str, array_like or a list of those, optional
        As in `fit_groups`. Each group then has windows of its own rows.
    degree, terms, ridge, weights, intercept, missing
        As in `fit`. A row that is dropped, or has no weight, keeps its place in the windows,
        unless it lacks its time or its key.
        With several targets and ``missing="drop"``, each loses only its own gaps, and gets the fits
        that it would get alone. `n_rows` and `rank` then have an axis of targets.

    Returns
    -------
    Fits
        One for each row of X, in the same order.

    Warns
    -----
    RankWarning
        Once, if any windows after the first fit have too few rows, or any have features that
        depend on each other. A coefficient that a window's rows do not determine is NaN.

    Examples
    --------
    >>> import steepest
    >>> fits = steepest.fit_rolling([0, 1, 2, 3, 4], [0, 1, 2, 5, 8], window=3)
    >>> fits.coef[:, 0].round(9)
    array([nan, nan,  1.,  2.,  3.])
    >>> import numpy as np
    >>> days = np.datetime64("2024-03-01") + np.array([0, 1, 2, 7, 8], "m8[D]")
    >>> steepest.fit_rolling([0, 1, 2, 3, 4], [0, 1, 2, 5, 8], "7D", on=days).n_rows
    array([1, 2, 3, 3, 3])
    """
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    ridge = as_nonnegative(ridge, "ridge")
    rows, halving_rows, seconds = _checked_lengths(window, half_life)
    min_rows = _checked_min_rows(min_rows, rows)
    check_in_memory("fit_rolling", X, y)
    on = OWN_INDEX if on is None and seconds else on
    given = read_many(settings, X, y, weights, by, on=on, own_rows=True)
    data, intercept = in_place(given), given.schema.settings.intercept
    own_rows = missing == "drop" and data.Y.ndim == 2
    apart = data.targets if own_rows and np.isnan(data.Y).any() else 0
    grouping, times = _of_all_rows(given, data.X.rows), given.times
    if times is not None:
        grouping, ticks = sorted_in_time(grouping, times)

    unfitted = None
    if min_rows is None:
        min_rows = max(1, len(given.design.feature_names) + intercept)
        if rows is not None and data.rows == data.X.rows and not apart:
            min_rows = rows
        elif rows is not None:  # a gap should not cost every window that holds it
            min_rows, unfitted = min(min_rows, rows), first_rows(grouping, rows - 1)
    windows = Window(rows, halving_rows, min_rows)
    if seconds and times is not None:
        length = seconds / _tick(times)
        windows = Window.in_time(length, half_life is not None, min_rows, ticks, grouping.bounds)

    duration = spell_seconds(seconds) if seconds else None
    rolling = Rolling(rows, windows.half_life, grouping, duration, times and times.shown)
    subject, options = subject_of(given, ridge, rolling, None), SolverOptions(ridge, intercept)
    batch = Batch(
        data, subject.span, grouping, options, windows, min_rows, backend_info(), unfitted
    )
    if apart:
        batch = held_apart(batch, given.design)
    if apart or given.kept is not None:
        subject = subject._replace(dropped=cache(partial(count_dropped, batch, given.kept)))
    subject = subject._replace(own_rows=own_rows, apart=apart)
    with given:
        fits = solved(batch, subject)
    warn_of_windows(subject, fits._found, batch)
    return fits


def _checked_lengths(
    window: Any, half_life: Any
) -> tuple[int | None, float | None, Fraction | None]:
    """The rows of a window, those of a half-life, or the seconds of either."""
    if window is not None and half_life is not None:
        raise ValueError("give a window or a half_life, not both")
    if is_duration(window):
        return None, None, as_seconds(window, "window")
    if is_duration(half_life):
        return None, None, as_seconds(half_life, "half_life")
    if window is not None:
        window = as_count(window, "window", least=1)
    if half_life is not None and (half_life := float(as_number(half_life, "half_life"))) <= 0:
        raise ValueError(f"half_life must be above 0, but is {half_life:g}")
    return window, half_life, None


def _checked_min_rows(min_rows: Any, window: int | None) -> int | None:
    if min_rows is None:
        return None
    least = as_count(min_rows, "min_rows", least=1)
    if window is not None and least > window:
        raise ValueError(f"min_rows is {least:,}, but a window has only {window:,} rows")
    return least


def _tick(times: RowTimes) -> Fraction:
    """The seconds in one of their ticks."""
    if times.shown is None or times.shown.values.dtype.kind not in "mM":
        raise ValueError(
            "a length of time needs dates, times or durations in `on`; convert them, as by "
            "values.astype('datetime64[s]'), or give a number of rows"
        )
    return tick_of(times.shown.values.dtype, "on")


def _of_all_rows(data: Dataset, rows: int) -> Grouping:
    """The rows without a key or a time, which have no weight, form a last group."""
    groups, whole = data.groups, Grouping(np.array([0, rows], np.int64), None)
    bounds, order = grouping = whole if groups is None else groups.grouping
    masks = [key.lacking for key in (groups, data.times) if key and key.lacking is not None]
    if not masks:
        return grouping
    lacking, order = np.logical_or.reduce(masks), np.arange(rows) if order is None else order
    leaves = lacking[order]
    bounds = bounds - np.flatnonzero(leaves).searchsorted(bounds)
    return Grouping(np.append(bounds, rows), np.append(order[~leaves], np.flatnonzero(lacking)))
