"""`fit_rolling`: a fit at each row, to a window of the rows up to it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from steepest._api.fits import Fits
from steepest._api.many import check_in_memory, read_many, solved, subject_of
from steepest._backend import backend_info
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.deferred import Batch
from steepest._fitted.positions import first_rows, running_count
from steepest._fitted.subject import Rolling
from steepest._inputs.arrays import as_count, as_nonnegative, as_number
from steepest._inputs.dataset import Dataset
from steepest._inputs.row_groups import RowGroups
from steepest._inputs.schema import DesignSettings
from steepest._report.shortfalls import warn_of_windows
from steepest._solvers.batch.windows import Window
from steepest._solvers.options import SolverOptions


def fit_rolling(
    X: ArrayLike | str,
    y: ArrayLike | str | Sequence[str],
    window: int | None = None,
    *,
    half_life: float | None = None,
    min_rows: int | None = None,
    by: Any = None,
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    weights: ArrayLike | str | None = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit a linear model at each row, to that row and those before it.

    Parameters
    ----------
    X, y
        As in `fit`, in any of its three spellings, with the rows in the order of time.
    window : int, optional
        Fit i uses so many rows, of which row i is the last. By default it uses all up to row i.
    half_life : float, optional
        In place of a window: a row's weight halves with every so many rows that follow it. Old
        rows matter less, but are not taken to be noisier, and the standard errors allow for that.
    min_rows : int, optional
        A fit with fewer rows that count is NaN. By default, fits begin once the window is full,
        and each needs as many rows as it has coefficients.
    by : str, array_like or a list of those, optional
        As in `fit_groups`. Each group then has windows of its own rows.
    degree, terms, ridge, weights, intercept, missing
        As in `fit`. A row that is dropped, or has no weight, keeps its place in the windows.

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
    """
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    ridge = as_nonnegative(ridge, "ridge")
    window, half_life, min_rows = _checked_window(window, half_life, min_rows)
    check_in_memory("fit_rolling", X, y)
    given = read_many(settings, X, y, weights, by)
    data, intercept = _in_place(given), given.schema.settings.intercept
    grouping = _of_all_rows(given.groups, data.X.rows)

    unfitted = None
    if min_rows is None:
        min_rows = max(1, len(given.design.feature_names) + intercept)
        if window is not None and data.rows == data.X.rows:
            min_rows = window
        elif window is not None:  # a gap should not cost every window that holds it
            min_rows, unfitted = min(min_rows, window), first_rows(grouping, window - 1)
    dropped = None if given.kept is None else running_count(~given.kept, grouping, window)
    subject = subject_of(given, ridge, Rolling(window, half_life, grouping), dropped)
    options, windows = SolverOptions(ridge, intercept), Window(window, half_life, min_rows)
    batch = Batch(
        data, subject.span, grouping, options, windows, min_rows, backend_info(), unfitted
    )
    with given:
        fits = solved(batch, subject)
    warn_of_windows(subject, fits._found, batch)
    return fits


def _checked_window(
    window: Any, half_life: Any, min_rows: Any
) -> tuple[int | None, float | None, int | None]:
    if window is not None and half_life is not None:
        raise ValueError("give a window or a half_life, not both")
    if window is not None:
        window = as_count(window, "window", least=1)
    if half_life is not None and (half_life := float(as_number(half_life, "half_life"))) <= 0:
        raise ValueError(f"half_life must be above 0, but is {half_life:g}")
    if min_rows is not None:
        min_rows = as_count(min_rows, "min_rows", least=1)
        if window is not None and min_rows > window:
            raise ValueError(f"min_rows is {min_rows:,}, but a window has only {window:,} rows")
    return window, half_life, min_rows


def _in_place(data: Dataset) -> Dataset:
    """The rows that were dropped come back with no weight, as copies of a row that was kept."""
    if (kept := data.kept) is None:
        return Dataset(*data.arrays)
    rows = np.maximum(np.cumsum(kept) - 1, 0)
    weights = np.zeros(len(kept))
    weights[kept] = 1 if data.weights is None else data.weights
    return Dataset(data.X.take_rows(rows), data.Y[rows], weights)


def _of_all_rows(groups: RowGroups | None, rows: int) -> Grouping:
    """The rows without a key, which have no weight, form a last group."""
    if groups is None:
        return Grouping(np.array([0, rows], np.int64), None)
    bounds, order = groups.grouping
    if groups.lacking is None:
        return groups.grouping
    assert order is not None
    return Grouping(np.append(bounds, rows), np.append(order, np.flatnonzero(groups.lacking)))
