"""`fit_groups`: a fit for each group of rows."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from steepest._api.fits import Fits
from steepest._api.habits import points_keywords
from steepest._api.many import (
    check_in_memory,
    fits_of,
    key_columns_named,
    read_many,
    solved,
    subject_of,
)
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import backend_info
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.deferred import Batch
from steepest._inputs.arrays import as_count, as_nonnegative
from steepest._inputs.dataset import Dataset
from steepest._inputs.in_use import columns_in_use
from steepest._inputs.key import Key
from steepest._inputs.row_groups import RowGroups
from steepest._inputs.schema import DesignSettings
from steepest._inputs.sources import Lazy, LazySource
from steepest._inputs.stacks import as_stack, unstacked
from steepest._inputs.values import is_source, split_formula
from steepest._jobs.fitting import for_chunks
from steepest._jobs.grouping import GroupsJob
from steepest._jobs.source_route import sum_over_source
from steepest._report.shortfalls import warn_of_groups
from steepest._solvers.options import SolverOptions


@short_signature
@points_keywords
def fit_groups(
    X: DataLike | Lazy,
    y: DataLike | Lazy,
    by: Any = None,
    *,
    min_rows: int = 1,
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    weights: DataLike | None = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit a linear model to each group of rows.

    Parameters
    ----------
    X, y
        As in `fit`, in any of its three spellings. Or, with no `by`, a stack: X of shape (g, m, n),
        and y of shape (g, m) or (g, m, k). A lazy source is read once, a batch at a time, and `by`
        must then name its columns.
    by : str, array_like or a list of those
        The key, by column name or as a label for each row, of any type and in any order. With
        several, each combination that occurs is a group. A column so named is no feature.
    min_rows : int, default 1
        A group with fewer rows that count gets NaN.
    degree, terms, ridge, weights, intercept, missing
        As in `fit`. Categories are coded once, so all groups have the same features.

    Returns
    -------
    Fits
        One for each key, in sorted order.

    Warns
    -----
    RankWarning
        Once, if any groups have too few rows, or features that depend on each other. A
        coefficient that a group's rows do not determine is NaN.

    Examples
    --------
    >>> import steepest
    >>> table = {"shop": list("ababab"), "price": [1, 1, 2, 2, 4, 3], "sold": [9, 7, 8, 5, 6, 3]}
    >>> fits = steepest.fit_groups(table, "sold", by="shop")
    >>> fits.keys.tolist(), fits.coef.round(9).tolist()
    (['a', 'b'], [[-1.0], [-2.0]])
    """
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    ridge, min_rows = as_nonnegative(ridge, "ridge"), as_count(min_rows, "min_rows", least=1)
    formula, table, target = split_formula(X, y)
    if is_source(table):
        job = GroupsJob(for_chunks(settings, formula), key_columns_named(by), ridge, min_rows)
        source = LazySource(table)
        columns = columns_in_use(source.names, formula, settings.terms, target, weights, by=by)
        return fits_of(job, sum_over_source(job, source, columns, y=target, weights=weights))
    check_in_memory("fit_groups", X, y)
    stack = as_stack(X)
    if (stack is None) == (by is None):
        raise TypeError("pass rows and their key as `by`, or a stack of shape (g, m, n) and no key")
    if stack is None:
        return _fit_groups(read_many(settings, X, y, weights, by), ridge, min_rows)

    g, m, _ = shape = stack.shape
    weights = None if weights is None else unstacked(weights, shape, "weights")
    X, y = unstacked(stack, shape, "X"), unstacked(y, shape, "y")
    groups = RowGroups(
        ("group",),
        (Key.of_levels("group", np.arange(g)),),
        Grouping(np.arange(g + 1, dtype=np.int64) * m, None),
    )
    try:
        data = read_many(settings, X, y, weights)
        data.groups = groups
        return _fit_groups(data, ridge, min_rows)
    except ValueError as error:
        error.add_note(f"Rows are counted through the stack: row r of group i is row {m} i + r.")
        raise


def _fit_groups(data: Dataset, ridge: float, min_rows: int) -> Fits:
    assert data.groups is not None
    grouping, dropped = data.groups.take_rows(data.kept).grouping, None
    if data.kept is not None:
        dropped = np.diff(data.groups.grouping.bounds) - np.diff(grouping.bounds)
    subject = subject_of(data, ridge, None, dropped)
    options, rows = SolverOptions(ridge, subject.intercept), Dataset(*data.arrays)
    batch = Batch(rows, subject.span, grouping, options, None, min_rows, backend_info())
    with data:
        fits = solved(batch, subject)
    warn_of_groups(subject, fits._found, min_rows)
    return fits
